/* The method that takes any layout: one cell at a time. */
#include "copy/cpu/cells.h"
#include "copy/cpu/listing.h"

enum {
    SHORT_ROW = 16, /* cells; the loop over fewer costs as much as their moves */
    SHORT_BYTES = 2 * TSI_CACHE_LINE,
    FEW_CELLS = 256,
};

static void gather_tile(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    tsi_cells_move(sweep->tuning.kernels, &cells, sweep->decoder);
}

static void gather_decoded_tile(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    sweep->tuning.kernels->gather_decoded(&cells, sweep->decoder);
}

/* The destination's innermost axis or, if that is short, a much longer one next to it. */
static int32_t choose_x(const tsi_sweep *sweep) {
    const tsi_axis *axes = sweep->axes;
    int32_t chosen = sweep->ndim - 1;
    int64_t passed = axes[chosen].extent;
    for (int32_t i = chosen - 1;
         i >= 0 && passed < SHORT_ROW && passed * sweep->cell <= SHORT_BYTES;
         passed *= axes[i--].extent) {
        chosen = axes[i].extent > 2 * axes[chosen].extent ? i : chosen;
    }
    return chosen;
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
    tsi_listing_run(sweep, &listing, width, SHORT_ROW, copy_tile, &listing);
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
