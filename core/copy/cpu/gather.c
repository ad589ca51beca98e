/* The method that takes any layout: one cell at a time. */
#include "copy/cpu/cells.h"
#include "copy/cpu/listing.h"

enum {
    SHORT_ROW = 16, /* cells; the loop over fewer costs as much as their moves */
    TINY_ROW = 7,
    SHORT_BYTES = 2 * TSI_CACHE_LINE,
    FEW_CELLS = 256,
    BAND_CELLS = 64,        /* in a row of a band */
    LONG_SOURCE_ROW = 1024, /* bytes */
    PREFETCH_BYTES = 3 * TSI_CACHE_LINE,
};

static void gather_tile(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    tsi_cells_move(sweep->tuning.kernels, &cells, sweep->decoder);
}

/* For rows that draw a cell from each of many source rows, far more than a processor can follow.
 * Each band of rows uses up a line of each, and asks for a later one. */
static void gather_in_bands(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const tsi_listing *listing = method;
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    const int64_t stride = listing->y.source;
    const int64_t rows = tsi_units_in(TSI_CACHE_LINE, tsi_abs(stride)) * listing->each;
    const int64_t ahead = stride < 0 ? -PREFETCH_BYTES : PREFETCH_BYTES;
    tsi_cells band = cells;
    for (int64_t y = 0; y < cells.height; y += rows) {
        band.rows = cells.rows + y;
        band.height = tsi_min(rows, cells.height - y);
        const uintptr_t later = (uintptr_t)(cells.source + band.rows->source) + (uintptr_t)ahead;
        for (int64_t x = 0; x < cells.x.extent; x++) {
            __builtin_prefetch((const void *)(later + (uintptr_t)(x * cells.x.source)), 0, 2);
        }
        tsi_cells_move(sweep->tuning.kernels, &band, sweep->decoder);
    }
}

static void gather_decoded_tile(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    sweep->tuning.kernels->gather_decoded(&cells, sweep->decoder);
}

/* The destination's innermost axis or, if that is short, a much longer one next to it. Unless the
 * source is closer along that one too, only a tiny row repays the scattered stores. */
static int32_t choose_x(const tsi_sweep *sweep) {
    const tsi_axis *axes = sweep->axes;
    int32_t chosen = sweep->ndim - 1;
    int64_t passed = axes[chosen].extent;
    for (int32_t i = chosen - 1;
         i >= 0 && passed < SHORT_ROW && passed * sweep->cell <= SHORT_BYTES;
         passed *= axes[i--].extent) {
        const bool is_closer = tsi_abs(axes[i].source) < tsi_abs(axes[chosen].source);
        if (axes[i].extent > 2 * axes[chosen].extent &&
            (is_closer || axes[chosen].extent < TINY_ROW)) {
            chosen = i;
        }
    }
    return chosen;
}

static bool crosses_many_rows(const tsi_listing *listing) {
    return listing->share_lines && listing->x.extent >= BAND_CELLS / 2 &&
           tsi_abs(listing->x.source) > LONG_SOURCE_ROW &&
           tsi_abs(listing->y.source) <= TSI_CACHE_LINE;
}

static void run(tsi_sweep *sweep, int32_t along, tsi_tile_copier *copy_tile) {
    const int64_t cell = sweep->cell;
    const tsi_axis x = tsi_sweep_take(sweep, along);
    tsi_listing listing;
    tsi_listing_make(sweep, cell, x, &listing);
    const int64_t touched =
        tsi_min(tsi_max(tsi_abs(x.source), x.destination), tsi_max(cell, TSI_CACHE_LINE));
    const int64_t width = listing.share_lines ? tsi_units_in(TSI_SHARED_BYTES, touched)
                                              : tsi_units_in(sweep->tuning.tile_bytes, cell);
    if (copy_tile == gather_tile && sweep->tuning.is_large && crosses_many_rows(&listing)) {
        tsi_listing_run(sweep, &listing, BAND_CELLS, SHORT_ROW, gather_in_bands, &listing);
    } else {
        tsi_listing_run(sweep, &listing, width, SHORT_ROW, copy_tile, &listing);
    }
}

/* So few that choosing a method would take longer than moving them. */
bool tsi_copy_few(tsi_sweep *sweep) {
    if (sweep->ndim < 1 || sweep->ndim > 2 || sweep->bytes > FEW_CELLS * tsi_min(sweep->cell, 8)) {
        return false;
    }
    const tsi_axis y = sweep->ndim == 2 ? sweep->axes[0] : (tsi_axis){1, 0, 0};
    tsi_offsets rows[FEW_CELLS / 2];
    for (int64_t i = 0; i < y.extent; i++) {
        rows[i] = (tsi_offsets){i * y.source, i * y.destination};
    }
    const tsi_axis x = sweep->axes[sweep->ndim - 1];
    const tsi_cells cells = {sweep->source, sweep->destination, sweep->cell, x, y.extent, rows};
    tsi_cells_move(sweep->tuning.kernels, &cells, sweep->decoder);
    return true;
}

static bool kernel_can_decode(const tsi_sweep *sweep, tsi_axis x) {
    return sweep->tuning.kernels->gather_decoded && sweep->decoder->negation == TSI_FLIP_SIGNS &&
           tsi_divides_lane(sweep->cell) && x.destination == sweep->cell && x.extent >= SHORT_ROW;
}

/* No two items share an address, so the span tells. */
static bool fills_its_span(const tsi_sweep *sweep) {
    int64_t span = sweep->cell;
    for (int32_t i = 0; i < sweep->ndim; i++) {
        span += (sweep->axes[i].extent - 1) * sweep->axes[i].destination;
    }
    return span == sweep->bytes;
}

void tsi_copy_gathered(tsi_sweep *sweep) {
    const int32_t along = choose_x(sweep);
    const tsi_decoder *decoder = sweep->decoder;
    if (decoder && kernel_can_decode(sweep, sweep->axes[along])) {
        run(sweep, along, gather_decoded_tile);
    } else if (decoder && fills_its_span(sweep)) { /* a second pass beats decoding cell by cell */
        sweep->decoder = NULL;
        run(sweep, along, gather_tile);
        sweep->decoder = decoder;
        sweep->source = sweep->destination;
        sweep->cell = sweep->bytes;
        sweep->ndim = 0;
        tsi_copy_rows(sweep);
    } else {
        run(sweep, along, gather_tile);
    }
}
