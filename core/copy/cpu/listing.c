#include "copy/cpu/listing.h"

enum {
    LONG_CELL = 256,    /* bytes; such a cell shares little with its neighbours in the source */
    SMALL_PLANE = 8192, /* bytes */
};

/* Lists as many steps along `y` as make at most `most` rows, or one, and returns how many. */
static int64_t list_steps(tsi_listing *listing, int64_t most) {
    const int64_t each = listing->each;
    const tsi_axis y = listing->y;
    const int64_t steps = tsi_min(tsi_units_in(most, each), y.extent);
    for (int64_t i = each; i < steps * each; i++) {
        const tsi_offsets before = listing->rows[i - each];
        listing->rows[i] =
            (tsi_offsets){before.source + y.source, before.destination + y.destination};
    }
    return steps;
}

/* First come the rows that write the same lines, then those that read the same lines, and then,
 * while the plane is small, those that lie next in the destination. */
void tsi_listing_make(tsi_sweep *sweep, int64_t cell, tsi_axis x, tsi_listing *listing) {
    listing->cell = cell;
    listing->x = x;
    listing->y = (tsi_axis){1, 0, 0};
    listing->each = 1;
    listing->share_lines = false;
    listing->rows[0] = (tsi_offsets){0, 0};
    const int64_t near =
        cell >= LONG_CELL ? 0 : tsi_min(tsi_abs(x.source), tsi_max(4 * cell, TSI_CACHE_LINE));
    for (int64_t rows = 1; sweep->ndim > 0 && rows <= TSI_MOST_LISTED / 2;
         rows *= listing->y.extent) {
        const bool is_inner = sweep->axes[sweep->ndim - 1].destination < x.destination;
        const int32_t closer = is_inner ? -1 : tsi_sweep_find_closer(sweep, sweep->ndim, near);
        if (!is_inner && closer < 0 && rows > 1 && rows * x.extent * cell >= SMALL_PLANE) {
            return;
        }
        listing->share_lines |= is_inner || closer >= 0;
        listing->each *= list_steps(listing, TSI_MOST_LISTED);
        listing->y = tsi_sweep_take(sweep, closer < 0 ? sweep->ndim - 1 : closer);
    }
}

void tsi_listing_run(const tsi_sweep *sweep, tsi_listing *listing, int64_t width, int64_t least,
                     tsi_tile_copier *copy_tile, const void *method) {
    const int64_t row_bytes = tsi_min(width, listing->x.extent) * listing->cell;
    const int64_t rows =
        tsi_min(tsi_units_in(sweep->tuning.tile_bytes, row_bytes), TSI_MOST_LISTED);
    const tsi_plane plane = {
        .x = {listing->x.extent, width, least},
        .y = {listing->y.extent, list_steps(listing, rows), 1},
        .copy_tile = copy_tile,
        .method = method,
    };
    tsi_sweep_run(sweep, &plane);
}

tsi_cells tsi_listing_cells(const tsi_listing *listing, const tsi_tile *tile) {
    const tsi_axis x = listing->x;
    const tsi_axis y = listing->y;
    return (tsi_cells){
        .source = tile->source + tile->x * x.source + tile->y * y.source,
        .destination = tile->destination + tile->x * x.destination + tile->y * y.destination,
        .size = listing->cell,
        .x = {tile->width, x.source, x.destination},
        .height = tile->height * listing->each,
        .rows = listing->rows,
    };
}
