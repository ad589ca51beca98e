/* The method that takes any layout: one cell at a time. */
#include "copy/cpu/cells.h"

enum {
    SHORT_ROW = 8,       /* cells; the loop over fewer costs more than their moves */
    MOST_LISTED = 64,    /* cells of short axes that are listed as one row */
    SHARED_BYTES = 8192, /* of source lines that later rows will find in the first-level cache */
};

static void gather_tile(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    (void)sweep;
    tsi_cells cells = *(const tsi_cells *)method;
    cells.source = tile->source + tile->x * cells.x.source + tile->y * cells.y.source;
    cells.destination =
        tile->destination + tile->x * cells.x.destination + tile->y * cells.y.destination;
    cells.x.extent = tile->width;
    cells.y.extent = tile->height;
    tsi_cells_move(&cells);
}

/* Takes the innermost axes, all but one at most, and lists their cells. Returns how many. */
static int64_t list_short_axes(tsi_sweep *sweep, int64_t (*offsets)[2]) {
    int64_t listed = 1;
    offsets[0][0] = offsets[0][1] = 0;
    while (sweep->ndim > 1 && sweep->axes[sweep->ndim - 1].extent <= MOST_LISTED / listed) {
        const tsi_axis axis = tsi_sweep_take(sweep, sweep->ndim - 1);
        for (int64_t i = listed; i < listed * axis.extent; i++) {
            offsets[i][0] = offsets[i - listed][0] + axis.source;
            offsets[i][1] = offsets[i - listed][1] + axis.destination;
        }
        listed *= axis.extent;
    }
    return listed;
}

void tsi_copy_gathered(tsi_sweep *sweep) {
    int64_t offsets[MOST_LISTED][2];
    tsi_cells cells = {.size = sweep->cell, .decoder = sweep->decoder};
    int64_t width;
    int32_t closer = -1;
    if (sweep->ndim > 1 && sweep->axes[sweep->ndim - 1].extent < SHORT_ROW) {
        width = list_short_axes(sweep, offsets);
        cells.x = (tsi_axis){width, 0, 0};
        cells.offsets = (const int64_t(*)[2])offsets;
    } else {
        cells.x = tsi_sweep_take(sweep, sweep->ndim - 1);
        closer = tsi_sweep_find_closer(sweep, sweep->ndim, cells.x.source);
        const int64_t read = tsi_min(tsi_abs(cells.x.source), tsi_max(cells.size, TSI_CACHE_LINE));
        width =
            closer < 0 ? tsi_units_in(sweep->tuning.tile_bytes, cells.size) : SHARED_BYTES / read;
    }
    cells.y = tsi_sweep_take(sweep, closer < 0 ? sweep->ndim - 1 : closer);
    const int64_t row_bytes = tsi_min(width, cells.x.extent) * cells.size;
    const tsi_plane plane = {
        .x = {cells.x.extent, width, 1},
        .y = {cells.y.extent, tsi_units_in(sweep->tuning.tile_bytes, row_bytes), 1},
        .copy_tile = gather_tile,
        .method = &cells,
    };
    tsi_sweep_run(sweep, &plane);
}
