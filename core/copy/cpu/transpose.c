/* Layouts in which the source is dense along other axes than the destination: which of them the
 * transposing kernel suits, and how it is used. */
#include "copy/cpu/bands.h"
#include "copy/cpu/listing.h"

enum {
    SMALL_PLANE = 2048,                    /* bytes */
    LONGEST_SIDE = SMALL_PLANE / TSI_LANE, /* of one that the kernel takes */
    FEW_CHANNELS = 8,
    REPAYING_ROW = 14, /* bytes */
    SHORT_RUN = 16,    /* cells */
    FEW_ROWS = 64,     /* that may collide with little harm */
};

/* Each row of the listing is a whole plane. */
typedef struct small_planes {
    const tsi_kernels *kernels;
    tsi_transposition plane;
    tsi_listing listing;
} small_planes;

static void copy_small_planes(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const small_planes *how = method;
    const tsi_cells planes = tsi_listing_cells(&how->listing, tile);
    tsi_transposition plane = how->plane;
    for (int64_t i = 0; i < planes.height; i++) {
        plane.source = planes.source + planes.rows[i].source;
        plane.destination = planes.destination + planes.rows[i].destination;
        how->kernels->transpose(&plane, sweep->cell);
    }
}

static void run_small_planes(tsi_sweep *sweep, const tsi_runs *runs, const tsi_kernels *kernels) {
    const int64_t width = runs->x.extent;
    const int64_t height = runs->y.extent;
    int64_t rows[2][LONGEST_SIDE];
    tsi_run_list_rows(&runs->x, 0, width, rows[0]);
    tsi_run_list_rows(&runs->y, 0, height, rows[1]);
    small_planes how;
    how.kernels = kernels;
    how.plane = (tsi_transposition){NULL, rows[0], NULL, rows[1], width, height};
    tsi_runs_take(sweep, runs);
    tsi_listing_make(sweep, width * height * sweep->cell, (tsi_axis){1, 0, 0}, &how.listing);
    tsi_listing_run(sweep, &how.listing, 1, 1, copy_small_planes, &how);
}

/* Rows that lie nearly a multiple of 512 bytes apart compete for a few sets of the first-level
 * cache. */
static bool rows_collide(const tsi_run *run) {
    const int64_t stride = tsi_abs(run->row_strides[0]);
    return stride > 256 && (stride + 8) % 512 <= 16;
}

static bool suits_another_method(const tsi_sweep *sweep, const tsi_runs *runs) {
    const int64_t cell = sweep->cell;
    const tsi_run *x = &runs->x;
    if (runs->y.extent * cell < TSI_LANE) {
        return true;
    }
    if (x->extent < FEW_CHANNELS && x->extent * cell < TSI_LANE && sweep->tuning.kernels->shuffle) {
        return true;
    }
    /* Tiny rows leave the buffer slowly, unless they are adjacent. */
    const bool adjacent = runs->y.count == 1 && runs->y.row_strides[0] == x->extent * cell;
    if (x->extent * cell < REPAYING_ROW && !adjacent && !sweep->tuning.is_large) {
        return true;
    }
    /* Plain moves of large cells keep up with the kernel, until the caches fail them. */
    const bool thrashes = sweep->tuning.is_large || (rows_collide(x) && x->extent > FEW_ROWS);
    const bool is_short = tsi_min(x->extent, runs->y.extent) < SHORT_RUN;
    return (cell >= 8 && is_short) || (cell >= (sweep->decoder ? 4 : 8) && !thrashes);
}

bool tsi_copy_transposed(tsi_sweep *sweep) {
    const int64_t cell = sweep->cell;
    tsi_runs runs;
    if (!tsi_divides_lane(cell) || !tsi_runs_find(sweep, &runs) ||
        suits_another_method(sweep, &runs)) {
        return false;
    }
    const int64_t row_bytes = runs.x.extent * cell;
    const tsi_kernels *kernels = sweep->tuning.kernels;
    while (kernels->fallback && row_bytes < kernels->vector_bytes) {
        kernels = kernels->fallback;
    }
    const bool needs_buffer = row_bytes < TSI_LANE || sweep->decoder;
    if (row_bytes * runs.y.extent > SMALL_PLANE) {
        const bool buffer_pays =
            sweep->tuning.is_large || sweep->tuning.streaming || rows_collide(&runs.y);
        return tsi_bands_run(sweep, &runs, kernels, needs_buffer || buffer_pays);
    }
    if (!needs_buffer) {
        run_small_planes(sweep, &runs, kernels);
    }
    return !needs_buffer;
}
