/* The method that takes any layout: one cell at a time. */
#include "copy/cpu/cells.h"
#include "copy/cpu/listing.h"

enum { SHORT_ROW = 16 }; /* cells; the loop over fewer costs as much as their moves */

static void gather_tile(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    tsi_cells_move(sweep->tuning.kernels, &cells, sweep->decoder);
}

/* The destination's innermost axis or, if that is short, a much longer one next to it. */
static int32_t choose_x(const tsi_sweep *sweep) {
    const tsi_axis *axes = sweep->axes;
    int32_t chosen = sweep->ndim - 1;
    int64_t passed = axes[chosen].extent;
    for (int32_t i = chosen - 1;
         i >= 0 && passed < SHORT_ROW && passed * sweep->cell <= 2 * TSI_CACHE_LINE;
         passed *= axes[i--].extent) {
        chosen = axes[i].extent > 2 * axes[chosen].extent ? i : chosen;
    }
    return chosen;
}

void tsi_copy_gathered(tsi_sweep *sweep) {
    const int64_t cell = sweep->cell;
    const tsi_axis x = tsi_sweep_take(sweep, choose_x(sweep));
    tsi_listing listing;
    tsi_listing_make(sweep, cell, x, &listing);
    const int64_t touched =
        tsi_min(tsi_max(tsi_abs(x.source), x.destination), tsi_max(cell, TSI_CACHE_LINE));
    const int64_t width = listing.share_lines ? tsi_units_in(2 * TSI_SHARED_BYTES, touched)
                                              : tsi_units_in(sweep->tuning.tile_bytes, cell);
    tsi_listing_run(sweep, &listing, width, SHORT_ROW, gather_tile, &listing);
}
