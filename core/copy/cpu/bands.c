#include "copy/cpu/bands.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

enum {
    WIDEST_TILE = 256,
    MOST_COLUMNS = WIDEST_TILE * 3 / 2, /* with a remainder, or an overlap with the next tile */
    MOST_ROWS = 128,                    /* of a band */
    ROW_BYTES = 512,                    /* of a destination row in one tile */
    BAND_BYTES = 8192,
    STRIP_BYTES = 1024,
    AHEAD_BYTES = 16384, /* asked for and not yet used */
};

typedef struct parcel {
    char *to;
    const char *from;
    int64_t bytes;
} parcel;

/* A thread's two buffers, and what the one that was filled last has to write. */
typedef struct outbox {
    int64_t count;
    int64_t sent;
    int64_t turn;
    parcel parcels[MOST_ROWS];
    _Alignas(TSI_CACHE_LINE) char buffers[];
} outbox;

typedef struct bands {
    const tsi_runs *runs;
    const tsi_kernels *kernels;
    int64_t across; /* the least width and height that the kernel takes */
    int64_t down;
    int64_t band;                        /* rows */
    int64_t first_columns[MOST_COLUMNS]; /* offsets in the source */
    int64_t first_rows[MOST_ROWS];       /* in a buffer, or else in the destination */

    char *outboxes; /* one for each thread; or NULL, and then the rest is unused */
    int64_t strip;  /* columns */
    int64_t ahead;  /* rows from a band to the one that it prefetches */
    int64_t buffer_bytes;
    int64_t pitch;
    bool joined;    /* a band is one run in the destination */
    bool staggered; /* rows start at different places in a cache line */
} bands;

/* The columns that a tile transposes. Two buffered tiles divide each row where a cache line starts,
 * so that every line is written at once. The left one needs the columns up to there. */
typedef struct columns {
    int64_t first;
    int64_t count;
    bool cut_before;
    bool cut_after;
} columns;

static outbox *outbox_of(const bands *how, int64_t thread) {
    return (outbox *)(how->outboxes + thread * ((int64_t)sizeof(outbox) + 2 * how->buffer_bytes));
}

static int64_t bytes_to_line(char *address) {
    return (int64_t)(-(uintptr_t)address % TSI_CACHE_LINE);
}

static columns find_columns(const bands *how, const tsi_tile *tile, int64_t cell) {
    const int64_t end = tile->x + tile->width;
    const bool cuts = how->outboxes != NULL;
    columns span = {tile->x, tile->width, cuts && tile->x > 0, cuts && end < how->runs->x.extent};
    if (span.cut_after) {
        const int64_t beyond =
            how->staggered ? TSI_CACHE_LINE - 1 : bytes_to_line(tile->destination + end * cell);
        span.count += (beyond + cell - 1) / cell;
    }
    if (span.cut_before && !how->staggered) {
        const int64_t skipped = bytes_to_line(tile->destination + tile->x * cell) / cell;
        span.first += skipped;
        span.count -= skipped;
    }
    return span;
}

static void post_rows(const bands *how, const tsi_tile *tile, columns span, int64_t cell,
                      const tsi_transposition *band, int64_t y, outbox *box) {
    int64_t rows[MOST_ROWS];
    const int64_t bytes = tile->width * cell;
    const int64_t skipped = (span.first - tile->x) * cell;
    tsi_run_list_rows(&how->runs->y, y, band->height, rows);
    for (int64_t i = 0; i < band->height; i++) {
        char *row = tile->destination + tile->x * cell + rows[i];
        const int64_t start = span.cut_before ? bytes_to_line(row) : 0;
        const int64_t end = bytes + (span.cut_after ? bytes_to_line(row + bytes) : 0);
        box->parcels[i] = (parcel){
            row + start, band->destination + i * how->pitch + (start - skipped), end - start};
        tsi_prefetch_partial_line(row + start);
        tsi_prefetch_partial_line(row + end);
    }
    box->count = band->height;
    box->sent = 0;
}

static void post_joined(const bands *how, const tsi_tile *tile, const tsi_transposition *band,
                        int64_t y, outbox *box) {
    char *to = tile->destination + y * how->pitch;
    const int64_t bytes = band->height * how->pitch;
    tsi_prefetch_partial_line(to);
    tsi_prefetch_partial_line(to + bytes);
    box->count = box->sent = 0;
    for (int64_t start = 0, end = bytes_to_line(to); start < bytes; start = end) {
        end = tsi_min(end + STRIP_BYTES, bytes);
        box->parcels[box->count++] = (parcel){to + start, band->destination + start, end - start};
    }
}

static void deliver(const tsi_sweep *sweep, outbox *box, int64_t most) {
    for (const int64_t end = tsi_min(box->sent + most, box->count); box->sent < end; box->sent++) {
        const parcel next = box->parcels[box->sent];
        if (sweep->tuning.streaming) {
            sweep->tuning.kernels->stream(next.to, next.from, next.bytes);
        } else {
            memcpy(next.to, next.from, (size_t)next.bytes);
        }
    }
}

/* `later` is how far the source of the band to prefetch is from this band's. */
static void fill_buffer(const tsi_sweep *sweep, const bands *how, const tsi_transposition *band,
                        int64_t later, outbox *earlier) {
    const int64_t cell = sweep->cell;
    const int64_t share = (earlier->count * how->strip + band->width - 1) / band->width;
    tsi_transposition strip = *band;
    for (int64_t x = 0; x < band->width; x += strip.width) {
        strip.width = band->width - x < how->strip + how->across ? band->width - x : how->strip;
        strip.source_rows = band->source_rows + x;
        strip.destination = band->destination + x * cell;
        for (int64_t at = 0; at < band->height * cell; at += TSI_CACHE_LINE) {
            const uintptr_t line = (uintptr_t)band->source + (uintptr_t)(later + at);
#pragma GCC unroll 4
            for (int64_t i = 0; i < strip.width; i++) {
                __builtin_prefetch((const void *)(line + (uintptr_t)strip.source_rows[i]), 0, 2);
            }
        }
        /* Too few columns for a block are padded. What that writes past the end of a row in the
         * buffer is covered by the next row, or never sent. */
        strip.width = tsi_max(strip.width, how->across);
        how->kernels->transpose(&strip, cell);
        deliver(sweep, earlier, x + strip.width < band->width ? share : MOST_ROWS);
    }
}

static void copy_band_direct(const tsi_sweep *sweep, const bands *how, const tsi_tile *tile,
                             tsi_transposition band, int64_t y) {
    const tsi_run *run = &how->runs->y;
    int64_t rows[MOST_ROWS];
    band.destination = tile->destination + tile->x * sweep->cell;
    if (run->count == 1) {
        band.destination += y * run->row_strides[0];
    } else {
        tsi_run_list_rows(run, y, band.height, rows);
        band.destination_rows = rows;
    }
    how->kernels->transpose(&band, sweep->cell);
}

static void copy_band_buffered(const tsi_sweep *sweep, const bands *how, const tsi_tile *tile,
                               columns span, tsi_transposition band, int64_t y, int64_t later) {
    outbox *box = outbox_of(how, tile->thread);
    box->turn ^= 1;
    band.destination = box->buffers + box->turn * how->buffer_bytes;
    fill_buffer(sweep, how, &band, later, box);
    if (sweep->decoder) {
        sweep->tuning.kernels->decode(sweep->decoder, band.destination, band.destination,
                                      band.height * how->pitch);
    }
    if (how->joined) {
        post_joined(how, tile, &band, y, box);
    } else {
        post_rows(how, tile, span, sweep->cell, &band, y, box);
    }
}

/* From where the source of the band after a tile's last would be, to the next tile's. */
static int64_t find_leap(const bands *how, const tsi_tile *tile, int64_t cell) {
    const tsi_tile *next = tile->next;
    return next->source - tile->source +
           (next->y - tile->y - tsi_round_up(tile->height, how->band)) * cell +
           tsi_run_find_row(&how->runs->x, next->x) - tsi_run_find_row(&how->runs->x, tile->x);
}

static void copy_tile(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const bands *how = method;
    const tsi_run *x = &how->runs->x;
    const int64_t cell = sweep->cell;
    const columns span = find_columns(how, tile, cell);
    const int64_t leap = how->outboxes && tile->next ? find_leap(how, tile, cell) : 0;
    const char *from = tile->source + (x->count == 1 ? span.first * x->row_strides[0] : 0);
    tsi_transposition band = {NULL, how->first_columns, NULL, how->first_rows, .width = span.count};
    int64_t listed[MOST_COLUMNS];
    if (x->count > 1 && span.first > 0) {
        tsi_run_list_rows(x, span.first, span.count, listed);
        band.source_rows = listed;
    }
    for (int64_t top = 0; top < tile->height; top += how->band) {
        const int64_t y = tile->y + tsi_min(top, tile->height - how->down);
        band.source = from + y * cell;
        band.height = tsi_min(how->band, tile->y + tile->height - y);
        if (how->outboxes) {
            const int64_t later = how->ahead * cell + (top + how->ahead < tile->height ? 0 : leap);
            copy_band_buffered(sweep, how, tile, span, band, y, later);
        } else {
            copy_band_direct(sweep, how, tile, band, y);
        }
    }
    if (how->outboxes && !tile->next) {
        deliver(sweep, outbox_of(how, tile->thread), MOST_ROWS);
    }
}

static tsi_cut cut_columns(const bands *how, int64_t cell) {
    const int64_t extent = how->runs->x.extent;
    const int64_t bytes = tsi_max(ROW_BYTES, BAND_BYTES / how->runs->y.extent);
    const int64_t width = tsi_round_up(tsi_min(bytes / cell, WIDEST_TILE), how->across);
    if (extent <= tsi_min(2 * width, MOST_COLUMNS)) {
        return (tsi_cut){extent, extent, 1};
    }
    return (tsi_cut){extent, width, TSI_CACHE_LINE / cell + how->across};
}

/* Each source row gives whole lines, and only one unless that makes the band smaller than `bytes`:
 * processors fetch ahead poorly when each of many rows gives two at a visit. */
static int64_t choose_band(int64_t cell, tsi_cut x, int64_t bytes) {
    const int64_t lines = tsi_units_in(bytes, x.step * TSI_CACHE_LINE);
    return tsi_min(lines * TSI_CACHE_LINE / cell, MOST_ROWS);
}

/* A row that starts within a line reaches into the next, so one band ahead would be too near. */
static void pace_prefetches(int64_t cell, tsi_cut x, bands *how) {
    const int64_t count = tsi_max(tsi_units_in(AHEAD_BYTES, how->band * x.step * cell), 2);
    how->ahead = tsi_min(count * how->band, tsi_round_up(how->runs->y.extent, how->band));
    how->strip = tsi_round_up(tsi_units_in(STRIP_BYTES, how->band * cell), how->across);
}

/* The buffers' rows are an odd number of lines apart, which spreads a column over the cache. */
static void size_buffers(int64_t cell, tsi_cut x, bands *how) {
    const tsi_run *y = &how->runs->y;
    int64_t strides = 0;
    for (int32_t i = 0; i < y->count; i++) {
        strides |= y->row_strides[i];
    }
    how->staggered = strides % TSI_CACHE_LINE != 0;
    how->joined = x.step == x.extent && y->count == 1 && strides == x.extent * cell;
    how->pitch = how->joined
                     ? x.extent * cell
                     : tsi_round_up((x.step + x.least) * cell, TSI_CACHE_LINE) | TSI_CACHE_LINE;
    how->buffer_bytes = tsi_round_up(how->band * how->pitch + TSI_WIDEST_VECTOR, TSI_CACHE_LINE);
}

/* Returns what to free, or NULL. */
static void *make_outboxes(int32_t threads, bands *how) {
    char *block =
        malloc(threads * (sizeof(outbox) + 2 * (size_t)how->buffer_bytes) + TSI_CACHE_LINE);
    how->outboxes = block ? block + bytes_to_line(block) : NULL;
    for (int32_t thread = 0; block && thread < threads; thread++) {
        outbox *box = outbox_of(how, thread);
        box->count = box->sent = box->turn = 0;
    }
    return block;
}

bool tsi_bands_run(tsi_sweep *sweep, const tsi_runs *runs, const tsi_kernels *kernels,
                   bool buffered) {
    const int64_t cell = sweep->cell;
    bands how; /* not zeroed: the lists are long */
    how.runs = runs;
    how.kernels = kernels;
    how.across = kernels->vector_bytes / cell;
    how.down = TSI_LANE / cell;
    how.outboxes = NULL;
    const tsi_cut x = cut_columns(&how, cell);
    how.band = choose_band(cell, x, buffered ? BAND_BYTES / 2 : BAND_BYTES);
    void *block = NULL;
    if (buffered) {
        pace_prefetches(cell, x, &how);
        size_buffers(cell, x, &how);
        block = make_outboxes(sweep->tuning.threads, &how);
        if (!block) {
            return false;
        }
    }
    memset(how.first_columns, 0, (size_t)how.across * sizeof *how.first_columns);
    tsi_run_list_rows(&runs->x, 0, tsi_min(x.step + x.least, x.extent), how.first_columns);
    for (int64_t i = 0; i < tsi_min(how.band, runs->y.extent); i++) {
        how.first_rows[i] = i * (buffered ? how.pitch : runs->y.row_strides[0]);
    }
    const int64_t height =
        tsi_round_up(tsi_units_in(sweep->tuning.tile_bytes, x.step * cell), how.band);
    tsi_runs_take(sweep, runs);
    tsi_sweep_run(sweep, &(tsi_plane){x, {runs->y.extent, height, how.down}, copy_tile, &how});
    free(block);
    return true;
}
