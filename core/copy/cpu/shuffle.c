/* Layouts whose destination rows draw on a few places in the source, in a pattern that repeats:
 * reversals, steps, small matrices, and channels that are reordered, dropped or repeated.
 * The pattern is worked out once, as byte shuffles, and replayed along the rows. */
#include <stdlib.h>
#include <string.h>

#include "copy/cpu/listing.h"

enum {
    VECTOR = 2 * TSI_LANE,
    SHORT_ROW = 2 * VECTOR, /* bytes; shorter axes become part of the pattern */
    LONGEST_PERIOD = 512,   /* bytes */
    REPAYING_CELLS = 1024,  /* that repay working out one vector of a pattern */
    LONG_ROW = 16384,       /* bytes of the source */
    PREFETCH_BYTES = 2048,
};

/* A period is `steps` steps along x, and gives `bytes` adjacent bytes of the destination. */
typedef struct pattern {
    tsi_listing listing; /* whose cells are steps along x */
    int64_t steps;
    int64_t bytes;
    int64_t picks_each;
    int64_t origins[LONGEST_PERIOD]; /* the source offset of each byte */
    tsi_pick picks[];
} pattern;

/* Processors fetch ahead by themselves only along long rows that run forwards and are read once. */
static void aim_prefetches(const tsi_listing *listing, int64_t width, tsi_shuffle *run) {
    const tsi_cells *periods = &run->periods;
    const int64_t row_bytes = width * tsi_abs(listing->x.source);
    run->ahead = periods->x.source < 0 ? -PREFETCH_BYTES : PREFETCH_BYTES;
    run->ahead_x = periods->x.source;
    if (listing->share_lines && width < listing->x.extent) {
        run->ahead = width * listing->x.source; /* each row asks for its share of the next tile */
        run->ahead_x /= periods->height;
        run->ahead_y = run->ahead_x * periods->x.extent;
    } else if (!listing->share_lines && row_bytes <= LONG_ROW) {
        const int64_t later = tsi_units_in(PREFETCH_BYTES, row_bytes) + 1;
        run->ahead = periods->rows[tsi_min(later, periods->height - 1)].source;
    }
}

static void shuffle_tile(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const pattern *period = method;
    const tsi_cells steps = tsi_listing_cells(&period->listing, tile);
    const int64_t last = tile->width - period->steps;
    tsi_shuffle run = {
        .periods = steps,
        .last = {last * steps.x.source, last * steps.x.destination},
        .unit = steps.size,
        .picks = period->picks,
        .picks_each = period->picks_each,
    };
    run.periods.size = period->bytes;
    run.periods.x = (tsi_axis){(tile->width - 1) / period->steps, period->steps * steps.x.source,
                               period->bytes};
    aim_prefetches(&period->listing, tile->width, &run);
    sweep->tuning.kernels->shuffle(&run);
    for (int64_t y = 0; sweep->decoder && y < steps.height; y++) {
        char *to = steps.destination + steps.rows[y].destination;
        sweep->tuning.kernels->decode(sweep->decoder, to, to, tile->width * steps.size);
    }
}

/* The pattern can then do the decoding too. */
static bool only_swaps(const tsi_decoder *decoder) {
    return decoder && (decoder->signs[0] | decoder->signs[1]) == 0;
}

/* A period takes in the axes after `along`, and some steps of that one. */
static void trace_origins(const tsi_sweep *sweep, int32_t along, pattern *period) {
    const int64_t mirror = only_swaps(sweep->decoder) ? sweep->decoder->swapped_bytes - 1 : 0;
    int64_t listed = 0;
    for (; listed < sweep->cell; listed++) {
        period->origins[listed] = listed ^ mirror;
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
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): trace_origins has set them all */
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

/* The fewest that fill whole vectors and cross a lane of the source, or else as many as fit. */
static int64_t choose_steps(tsi_axis x) {
    const int64_t most = tsi_min(x.extent, LONGEST_PERIOD / x.destination);
    int64_t steps = VECTOR / tsi_min(x.destination & -x.destination, VECTOR);
    while (steps < most && steps * tsi_abs(x.source) < TSI_LANE) {
        steps *= 2;
    }
    return tsi_min(steps, most);
}

/* Plain moves take about a cycle for each cell. A pick takes one, or two if it is not held. */
static bool beats_plain_moves(const pattern *period, int64_t cell) {
    const bool held = period->bytes == VECTOR && period->picks_each <= TSI_HELD_PICKS;
    return (held ? 2 : 4) * period->picks_each <= VECTOR / cell;
}

static void run(tsi_sweep *sweep, int32_t along, pattern *period) {
    const tsi_axis x = sweep->axes[along];
    sweep->ndim = along;
    if (only_swaps(sweep->decoder)) {
        sweep->decoder = NULL;
    } else if (sweep->decoder) { /* which passes over each tile again */
        sweep->tuning.tile_bytes = tsi_min(sweep->tuning.tile_bytes, TSI_SHARED_BYTES / 2);
    }
    tsi_listing_make(sweep, x.destination, x, &period->listing);
    const int64_t read = period->steps * tsi_min(tsi_abs(x.source), TSI_CACHE_LINE);
    const int64_t periods = period->listing.share_lines
                                ? tsi_units_in(TSI_SHARED_BYTES / 2, read)
                                : tsi_units_in(sweep->tuning.tile_bytes, period->bytes);
    tsi_listing_run(sweep, &period->listing, periods * period->steps, period->steps, shuffle_tile,
                    period);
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
    /* With a load for each cell, plain moves do as well. */
    if (along == sweep->ndim - 1 && tsi_abs(axes[along].source) > TSI_LANE - cell) {
        return false;
    }
    const int64_t steps = choose_steps(axes[along]);
    const int64_t bytes = steps * axes[along].destination;
    const int64_t vectors = (bytes + VECTOR - 1) / VECTOR;
    if (bytes < VECTOR || sweep->bytes < REPAYING_CELLS * vectors * cell) {
        return false;
    }
    pattern *period = malloc(sizeof *period + (size_t)vectors * TSI_LANE * sizeof(tsi_pick));
    if (!period) {
        return false;
    }
    period->steps = steps;
    period->bytes = bytes;
    trace_origins(sweep, along, period);
    const bool covered = cover_period(period, vectors) && beats_plain_moves(period, cell);
    if (covered) {
        run(sweep, along, period);
    }
    free(period);
    return covered;
}
