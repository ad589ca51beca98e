/* Large copies of cells that are a few cache lines long and follow one another in the destination:
 * attention heads, blocks, cropped rows. */
#include "copy/cpu/listing.h"

enum { LONGEST_CELL = 8192 }; /* bytes; processors fetch ahead by themselves within longer ones */

static void stream_tile(const tsi_sweep *sweep, const void *listing, const tsi_tile *tile) {
    const tsi_cells cells = tsi_listing_cells(listing, tile);
    sweep->tuning.kernels->stream_cells(&cells);
}

static bool has_aligned_lanes(const tsi_sweep *sweep) {
    uint64_t places = (uintptr_t)sweep->destination;
    for (int32_t i = 0; i < sweep->ndim; i++) {
        places |= (uint64_t)sweep->axes[i].destination;
    }
    return places % TSI_LANE == 0;
}

bool tsi_copy_streamed(tsi_sweep *sweep) {
    const int64_t cell = sweep->cell;
    if (!sweep->tuning.streaming || sweep->decoder || sweep->ndim == 0 || cell <= TSI_LANE ||
        cell > LONGEST_CELL) {
        return false;
    }
    const tsi_axis x = sweep->axes[sweep->ndim - 1];
    if (x.destination != cell || x.extent * cell < TSI_STREAMED_ROW || !has_aligned_lanes(sweep)) {
        return false;
    }
    tsi_listing listing;
    tsi_listing_make(sweep, cell, tsi_sweep_take(sweep, sweep->ndim - 1), &listing);
    const int64_t row_bytes = listing.share_lines ? TSI_SHARED_BYTES : sweep->tuning.tile_bytes;
    tsi_listing_run(sweep, &listing, tsi_units_in(row_bytes, cell), 1, stream_tile, &listing);
    return true;
}
