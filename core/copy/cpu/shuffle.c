/* Layouts whose destination rows draw on a few places in the source, in a pattern that repeats:
 * channels interleaved or split, reversals, steps, dropped or repeated channels, small matrices.
 * The pattern is worked out once, as byte shuffles, and replayed along the rows. */
#include <stdlib.h>
#include <string.h>

#include "copy/cpu/sweep.h"

enum {
    VECTOR = 2 * TSI_LANE,
    SHORT_ROW = 2 * VECTOR, /* bytes; shorter axes become part of the pattern */
    LONGEST_PERIOD = 512,   /* bytes */
    REPAYING_PERIODS = 64,  /* replays that repay working a pattern out */
    MOST_SHARING_ROWS = 16, /* that read the same source lines, and so take turns */
    TURN_BYTES = 2048,      /* of the source, which stay in the first-level cache meanwhile */
    PREFETCH_BYTES = 4096,
    STREAMED_ROW = 2048, /* bytes; in shorter ones, the partial lines at the ends undo the gain */
};

/* A period is `steps` steps along x, and gives `bytes` adjacent bytes of the destination. */
typedef struct pattern {
    tsi_axis x;
    tsi_axis y;
    bool rows_share_lines;
    int64_t steps;
    int64_t bytes;
    int64_t picks_each;
    int64_t origins[LONGEST_PERIOD]; /* the source offset of each byte */
    tsi_pick picks[];
} pattern;

/* The periods at `first`, `first + steps` and so on, `count` in all, of one row of a tile. */
static tsi_shuffle along_row(const pattern *period, const tsi_tile *tile, int64_t row,
                             int64_t first, int64_t count) {
    const int64_t x = tile->x + first;
    const int64_t y = tile->y + row;
    const char *from = tile->source + x * period->x.source + y * period->y.source;
    const int64_t step = period->steps * period->x.source;
    return (tsi_shuffle){
        .source = from,
        .source_step = step,
        .destination = tile->destination + x * period->x.destination + y * period->y.destination,
        .destination_step = period->bytes,
        .count = count,
        .period_bytes = period->bytes,
        .picks = period->picks,
        .picks_each = period->picks_each,
        .prefetch = (uintptr_t)from + (uintptr_t)(step < 0 ? -PREFETCH_BYTES : PREFETCH_BYTES),
        .prefetch_step = step,
    };
}

/* Covers the steps from `first` to `end` of every row, a column of periods at a time. */
static void shuffle_columns(const tsi_sweep *sweep, const pattern *period, const tsi_tile *tile,
                            int64_t first, int64_t end) {
    for (int64_t x = first; x < end; x += period->steps) {
        tsi_shuffle run =
            along_row(period, tile, 0, tsi_min(x, tile->width - period->steps), tile->height);
        run.source_step = run.prefetch_step = period->y.source;
        run.destination_step = period->y.destination;
        sweep->tuning.kernels->shuffle(&run);
    }
}

/* The steps from a row's start to a cache line's, or -1 if it cannot be streamed. */
static int64_t steps_to_line(const pattern *period, const tsi_tile *tile, int64_t row) {
    const int64_t stride = period->x.destination;
    if (period->bytes % VECTOR != 0 || tile->width * stride < STREAMED_ROW) {
        return -1;
    }
    const uintptr_t start = (uintptr_t)along_row(period, tile, row, 0, 0).destination;
    for (int64_t steps = 0; steps < tsi_min(TSI_CACHE_LINE, tile->width - period->steps); steps++) {
        if ((start + (uintptr_t)(steps * stride)) % TSI_CACHE_LINE == 0) {
            return steps;
        }
    }
    return -1;
}

/* Covers the ends of a row, around its whole periods from `lead` on. */
static void shuffle_ends(const tsi_sweep *sweep, const pattern *period, tsi_tile tile, int64_t row,
                         int64_t lead) {
    tile.y += row;
    tile.height = 1;
    shuffle_columns(sweep, period, &tile, 0, lead);
    shuffle_columns(sweep, period, &tile, tile.width - (tile.width - lead) % period->steps,
                    tile.width);
}

/* At most MOST_SHARING_ROWS rows take turns, and each prefetches its share of a later turn. */
static void shuffle_rows(const tsi_sweep *sweep, const pattern *period, const tsi_tile *tile) {
    const bool streaming = sweep->tuning.streaming && !sweep->decoder;
    int64_t leads[MOST_SHARING_ROWS];
    int64_t periods[MOST_SHARING_ROWS];
    for (int64_t row = 0; row < tile->height; row++) {
        leads[row] = streaming ? steps_to_line(period, tile, row) : -1;
        periods[row] = (tile->width - tsi_max(leads[row], 0)) / period->steps;
        shuffle_ends(sweep, period, *tile, row, tsi_max(leads[row], 0));
    }
    const int64_t step = period->steps * period->x.source;
    const int64_t most = tile->width / period->steps;
    const int64_t turn =
        tile->height > 1 ? tsi_max(tsi_units_in(TURN_BYTES, tsi_abs(step)), 8) & ~1 : most;
    for (int64_t done = 0; done < most; done += turn) {
        for (int64_t row = 0; row < tile->height; row++) {
            const int64_t count = tsi_min(turn, periods[row] - done);
            if (count <= 0) {
                continue;
            }
            tsi_shuffle run =
                along_row(period, tile, row, tsi_max(leads[row], 0) + done * period->steps, count);
            run.streaming = leads[row] >= 0;
            if (tile->height > 1) {
                run.prefetch_step = step / tile->height;
                run.prefetch += (uintptr_t)(row * turn * run.prefetch_step);
            }
            sweep->tuning.kernels->shuffle(&run);
        }
    }
}

static void shuffle_tile(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const pattern *period = method;
    if (tile->width < 8 * period->steps && tile->height > 1) {
        shuffle_columns(sweep, period, tile, 0, tile->width);
    } else {
        const int64_t together = period->rows_share_lines ? MOST_SHARING_ROWS : 1;
        for (tsi_tile rows = *tile; rows.y < tile->y + tile->height; rows.y += together) {
            rows.height = tsi_min(together, tile->y + tile->height - rows.y);
            shuffle_rows(sweep, period, &rows);
        }
    }
    for (int64_t row = 0; sweep->decoder && row < tile->height; row++) {
        char *to = along_row(period, tile, row, 0, 0).destination;
        sweep->tuning.kernels->decode(sweep->decoder, to, to, tile->width * period->x.destination);
    }
}

/* Lists the origins of a period that takes in the axes after `along`, and some steps of that one.
 */
static void trace_origins(const tsi_sweep *sweep, int32_t along, pattern *period) {
    int64_t listed = 0;
    for (; listed < sweep->cell; listed++) {
        period->origins[listed] = listed;
    }
    for (int32_t axis = sweep->ndim - 1; axis >= along; axis--) {
        const int64_t extent = axis == along ? period->steps : sweep->axes[axis].extent;
        for (int64_t i = listed; i < listed * extent; i++) {
            period->origins[i] = period->origins[i - listed] + sweep->axes[axis].source;
        }
        listed *= extent;
    }
}

/* Covers the origins of one output lane with source lanes that start at `last` or before, lowest
 * first, and returns how many that took. The picks after those supply nothing. */
static int64_t cover_lane(const int64_t *origins, int64_t last, tsi_pick *picks, int lane) {
    for (int i = 0; i < TSI_LANE; i++) {
        picks[i].offsets[lane] = tsi_min(origins[0], last);
        memset(picks[i].bytes[lane], TSI_NO_BYTE, TSI_LANE);
    }
    int64_t count = 0;
    for (uint32_t open = (1U << TSI_LANE) - 1; open; count++) {
        int64_t start = last;
        for (uint32_t rest = open; rest; rest &= rest - 1) {
            start = tsi_min(start, origins[__builtin_ctz(rest)]);
        }
        picks[count].offsets[lane] = start;
        for (uint32_t rest = open; rest; rest &= rest - 1) {
            const int byte = __builtin_ctz(rest);
            if (origins[byte] - start < TSI_LANE) {
                picks[count].bytes[lane][byte] = (uint8_t)(origins[byte] - start);
                open &= ~(1U << byte);
            }
        }
    }
    return count;
}

/* No load may leave the span of the period's own items, so that has to hold a lane. */
static bool cover_period(pattern *period, int64_t vectors) {
    int64_t low = 0;
    int64_t high = 0;
    for (int64_t i = 0; i < period->bytes; i++) {
        low = tsi_min(low, period->origins[i]);
        high = tsi_max(high, period->origins[i] + 1);
    }
    if (high - low < TSI_LANE) {
        return false;
    }
    period->picks_each = 0;
    for (int64_t vector = 0; vector < vectors; vector++) {
        const int64_t *origins = period->origins + tsi_min(vector * VECTOR, period->bytes - VECTOR);
        for (int lane = 0; lane < 2; lane++, origins += TSI_LANE) {
            const int64_t count =
                cover_lane(origins, high - TSI_LANE, period->picks + vector * TSI_LANE, lane);
            period->picks_each = tsi_max(period->picks_each, count);
        }
    }
    for (int64_t vector = 1; vector < vectors; vector++) {
        memmove(period->picks + vector * period->picks_each, period->picks + vector * TSI_LANE,
                (size_t)period->picks_each * sizeof(tsi_pick));
    }
    return true;
}

/* The fewest steps that fill whole vectors and cross a lane of the source, or else as many as fit.
 */
static int64_t choose_steps(tsi_axis x) {
    const int64_t most = tsi_min(x.extent, LONGEST_PERIOD / x.destination);
    int64_t steps = VECTOR / tsi_min(x.destination & -x.destination, VECTOR);
    while (steps < most && steps * tsi_abs(x.source) < TSI_LANE) {
        steps *= 2;
    }
    return tsi_min(steps, most);
}

static void run(tsi_sweep *sweep, int32_t along, pattern *period) {
    const tsi_axis x = period->x;
    const int32_t closer = tsi_sweep_find_closer(sweep, along, x.source);
    sweep->ndim = along;
    period->y = tsi_sweep_take(sweep, closer < 0 ? along - 1 : closer);
    period->rows_share_lines = closer >= 0;

    /* A tile that is visited more than once has to stay in the first-level cache. */
    const bool revisited = sweep->decoder || x.extent < 8 * period->steps;
    const int64_t tile_bytes = revisited ? 4 * TURN_BYTES : sweep->tuning.tile_bytes;
    const int64_t width =
        tsi_min(tsi_units_in(tile_bytes, period->bytes) * period->steps, x.extent);
    const int64_t height = tsi_units_in(tile_bytes, width * x.destination);
    const tsi_plane plane = {
        .x = {x.extent, width, period->steps},
        .y = {period->y.extent, closer < 0 ? height : tsi_max(height, MOST_SHARING_ROWS), 1},
        .copy_tile = shuffle_tile,
        .method = period,
    };
    tsi_sweep_run(sweep, &plane);
}

bool tsi_copy_shuffled(tsi_sweep *sweep) {
    int32_t along = sweep->ndim - 1;
    const tsi_axis *axes = sweep->axes;
    const int64_t cell = sweep->cell;
    if (!sweep->tuning.kernels->shuffle || cell > TSI_LANE || axes[along].destination != cell) {
        return false;
    }
    while (along > 0 && axes[along - 1].destination < SHORT_ROW &&
           axes[along - 1].destination == axes[along].destination * axes[along].extent) {
        along--;
    }
    /* With a load for each small cell, or a line for each cell, plain moves do as well. */
    const int64_t farthest = cell < 4 ? TSI_LANE - cell : TSI_CACHE_LINE;
    if (along == sweep->ndim - 1 && tsi_abs(axes[along].source) > farthest) {
        return false;
    }
    const int64_t steps = choose_steps(axes[along]);
    const int64_t bytes = steps * axes[along].destination;
    if (bytes < VECTOR || sweep->bytes < REPAYING_PERIODS * bytes) {
        return false;
    }
    const int64_t vectors = (bytes + VECTOR - 1) / VECTOR;
    pattern *period = malloc(sizeof *period + (size_t)vectors * TSI_LANE * sizeof(tsi_pick));
    if (!period) {
        return false;
    }
    period->x = axes[along];
    period->steps = steps;
    period->bytes = bytes;
    trace_origins(sweep, along, period);
    const bool covered = cover_period(period, vectors);
    if (covered) {
        run(sweep, along, period);
    }
    free(period);
    return covered;
}
