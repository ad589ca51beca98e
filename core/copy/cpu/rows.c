/* Long rows: runs that are adjacent on both sides, and runs that repeat one cell. */
#include <string.h>

#include "copy/cpu/listing.h"

enum {
    LIBRARY_ROW = 4096, /* bytes; from here on memcpy, which knows the processor, beats a loop */
    LIBRARY_REPEAT = 1 << 15, /* the same where the source stays in the first-level cache */
    DECODED_ROW = 256,        /* bytes */
    FILLED_ROW = 4,           /* cells */
    DOUBLED_ROW = 64,         /* cells */
    SEED_BYTES = 1 << 14,     /* the start of a doubled row, copied from the first-level cache */
    ROWS_AHEAD = 2,
    PREFETCH_BYTES = 4096, /* of a row; the processor takes over from there */
};

/* Rows are cut only for threads to share. */
static void run(tsi_sweep *sweep, tsi_axis x, tsi_tile_copier *copy_tile) {
    tsi_listing listing;
    tsi_listing_make(sweep, x.destination, x, &listing);
    const int64_t share =
        tsi_max(tsi_units_in(sweep->tuning.tile_bytes, x.destination), TSI_WIDEST_VECTOR);
    tsi_listing_run(sweep, &listing, sweep->tuning.threads > 1 ? share : x.extent,
                    TSI_WIDEST_VECTOR, copy_tile, &listing);
}

TSI_INLINE void prefetch_row(const tsi_cells *cells, int64_t y, int64_t bytes) {
    for (int64_t at = 0; at < tsi_min(bytes, PREFETCH_BYTES); at += TSI_CACHE_LINE) {
        __builtin_prefetch(cells->source + cells->rows[y].source + at, 0, 2);
    }
    tsi_prefetch_partial_line(cells->destination + cells->rows[y].destination);
    tsi_prefetch_partial_line(cells->destination + cells->rows[y].destination + bytes);
}

static void copy_rows(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_kernels *kernels = sweep->tuning.kernels;
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    const int64_t bytes = tile->width * cells.size;
    for (int64_t y = 0; y < cells.height; y++) {
        const char *from = cells.source + cells.rows[y].source;
        char *to = cells.destination + cells.rows[y].destination;
        if (sweep->decoder) {
            kernels->decode(sweep->decoder, to, from, bytes);
        } else if (sweep->tuning.streaming) {
            prefetch_row(&cells, tsi_min(y + ROWS_AHEAD, cells.height - 1), bytes);
            kernels->stream(to, from, bytes);
        } else {
            memcpy(to, from, (size_t)bytes);
        }
    }
}

static int64_t shortest_row(const tsi_sweep *sweep) {
    if (sweep->decoder || sweep->tuning.streaming) {
        return sweep->decoder ? DECODED_ROW : TSI_STREAMED_ROW;
    }
    return sweep->axes[sweep->ndim - 1].source == 0 ? LIBRARY_REPEAT : LIBRARY_ROW;
}

bool tsi_copy_rows(tsi_sweep *sweep) {
    if (sweep->ndim > 0 && sweep->cell < shortest_row(sweep)) {
        return false;
    }
    const int64_t size = sweep->item_size;
    run(sweep, (tsi_axis){sweep->cell / size, size, size}, copy_rows);
    return true;
}

static void fill_rows(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    if (cells.size > 1 || tile->width < LIBRARY_REPEAT) {
        sweep->tuning.kernels->fill(&cells);
        return;
    }
    for (int64_t y = 0; y < cells.height; y++) {
        memset(cells.destination + cells.rows[y].destination, cells.source[cells.rows[y].source],
               (size_t)tile->width);
    }
}

/* For other sizes and encoded cells: each row doubles what it has. */
static void double_rows(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    const int64_t bytes = tile->width * cells.size;
    for (int64_t y = 0; y < cells.height; y++) {
        char *to = cells.destination + cells.rows[y].destination;
        memcpy(to, cells.source + cells.rows[y].source, (size_t)cells.size);
        if (sweep->decoder) {
            tsi_decoder_run(sweep->decoder, to, to, cells.size);
        }
        int64_t seed = cells.size;
        for (int64_t done = seed; done < bytes;
             done += seed, seed = seed < SEED_BYTES ? done : seed) {
            memcpy(to + done, to, (size_t)tsi_min(seed, bytes - done));
        }
    }
}

bool tsi_copy_repeats(tsi_sweep *sweep) {
    const tsi_axis x = sweep->axes[sweep->ndim - 1];
    const int64_t cell = sweep->cell;
    const bool fills = tsi_divides_lane(cell) && !sweep->decoder;
    const bool is_long =
        fills ? x.extent >= tsi_max(FILLED_ROW, TSI_WIDEST_VECTOR / cell) : x.extent >= DOUBLED_ROW;
    if (x.source != 0 || x.destination != cell || !is_long) {
        return false;
    }
    run(sweep, tsi_sweep_take(sweep, sweep->ndim - 1), fills ? fill_rows : double_rows);
    return true;
}
