#include "copy/cpu/runs.h"

/* Bytes. A longer row gains nothing, and would take axes that the other run could use. */
enum { LONG_RUN = 1024 };

static void join(tsi_run *run, int64_t extent, int64_t row_stride) {
    run->extent *= extent;
    run->extents[run->count] = extent;
    run->row_strides[run->count++] = row_stride;
}

static void start(tsi_run *run, int64_t extent, int64_t row_stride) {
    run->extent = 1;
    run->count = 0;
    join(run, extent, row_stride);
}

/* Joins the free axis that continues one of the two runs, if there is one. */
static bool extend(const tsi_sweep *sweep, tsi_runs *runs, tsi_run *run) {
    if (run->count == TSI_MOST_JOINED || run->extent * sweep->cell >= LONG_RUN) {
        return false;
    }
    for (int32_t i = 0; i < sweep->ndim; i++) {
        const tsi_axis axis = sweep->axes[i];
        const int64_t stride = run == &runs->y ? axis.source : axis.destination;
        if (!(runs->taken >> i & 1) && stride == run->extent * sweep->cell) {
            join(run, axis.extent, run == &runs->y ? axis.destination : axis.source);
            runs->taken |= UINT64_C(1) << i;
            return true;
        }
    }
    return false;
}

bool tsi_runs_find(const tsi_sweep *sweep, tsi_runs *runs) {
    const int32_t last = sweep->ndim - 1;
    const tsi_axis x = sweep->axes[last];
    const int32_t closer = tsi_sweep_find_closer(sweep, last, x.source);
    if (closer < 0 || x.destination != sweep->cell ||
        tsi_abs(sweep->axes[closer].source) != sweep->cell) {
        return false;
    }
    const tsi_axis y = sweep->axes[closer];
    start(&runs->x, x.extent, x.source);
    start(&runs->y, y.extent, y.source < 0 ? -y.destination : y.destination);
    runs->taken = UINT64_C(1) << last | UINT64_C(1) << closer;
    runs->reversed = y.source < 0 ? closer : -1;
    for (bool grew = sweep->ndim > 2; grew;) {
        /* The shorter run grows first, but a kernel needs a lane of y and can pad x. */
        const bool y_lacks =
            runs->y.extent * sweep->cell < TSI_LANE && runs->x.extent * sweep->cell >= TSI_LANE / 2;
        const bool x_first = runs->x.extent <= runs->y.extent && !y_lacks;
        grew = extend(sweep, runs, x_first ? &runs->x : &runs->y) ||
               extend(sweep, runs, x_first ? &runs->y : &runs->x);
    }
    return true;
}

void tsi_runs_take(tsi_sweep *sweep, const tsi_runs *runs) {
    for (int32_t i = sweep->ndim - 1; i >= 0; i--) {
        if (runs->taken >> i & 1) {
            const tsi_axis axis = tsi_sweep_take(sweep, i);
            if (i == runs->reversed) {
                sweep->source += (axis.extent - 1) * axis.source;
                sweep->destination += (axis.extent - 1) * axis.destination;
            }
        }
    }
}

int64_t tsi_run_find_row(const tsi_run *run, int64_t row) {
    int64_t offset = 0;
    const int32_t last = run->count - 1;
    for (int32_t i = 0; i < last; row /= run->extents[i++]) {
        offset += row % run->extents[i] * run->row_strides[i];
    }
    return offset + row * run->row_strides[last];
}

void tsi_run_list_rows(const tsi_run *run, int64_t first, int64_t count, int64_t *offsets) {
    int64_t index[TSI_MOST_JOINED];
    int64_t offset = 0;
    const int32_t last = run->count - 1;
    for (int32_t i = 0; i < last; first /= run->extents[i++]) {
        index[i] = first % run->extents[i];
        offset += index[i] * run->row_strides[i];
    }
    index[last] = first;
    offset += first * run->row_strides[last];
    const int64_t stride = run->row_strides[0];
    for (const int64_t *end = offsets + count; offsets < end;) {
        const int64_t rows = tsi_min(run->extents[0] - index[0], end - offsets);
        for (int64_t row = 0; row < rows; row++) {
            *offsets++ = offset + row * stride;
        }
        offset -= index[0] * stride;
        index[0] = 0;
        for (int32_t i = 1; i <= last; i++) {
            if (++index[i] < run->extents[i]) {
                offset += run->row_strides[i];
                break;
            }
            offset -= (index[i] - 1) * run->row_strides[i];
            index[i] = 0;
        }
    }
}
