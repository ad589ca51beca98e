#include "copy/cpu/sweep.h"

#include <stdatomic.h>

#include "copy/threads.h"

/* Threads claim tiles in batches, several each, so that one that is held up delays nobody much. */
enum { BATCHES_A_THREAD = 8 };

typedef struct progress {
    const tsi_sweep *sweep;
    const tsi_plane *plane;
    int64_t across;
    int64_t down;
    int64_t tiles;
    int64_t batch;
    atomic_int_fast64_t next_tile;
} progress;

tsi_axis tsi_sweep_take(tsi_sweep *sweep, int32_t index) {
    const tsi_axis taken = sweep->axes[index];
    for (sweep->ndim--; index < sweep->ndim; index++) {
        sweep->axes[index] = sweep->axes[index + 1];
    }
    return taken;
}

int32_t tsi_sweep_find_closer(const tsi_sweep *sweep, int32_t end, int64_t stride) {
    int32_t found = -1;
    for (int32_t i = end - 1; i >= 0; i--) {
        if (sweep->axes[i].source != 0 && tsi_abs(sweep->axes[i].source) < tsi_abs(stride)) {
            stride = sweep->axes[i].source;
            found = i;
        }
    }
    return found;
}

static int64_t count_pieces(tsi_cut cut) {
    return cut.extent - cut.least < cut.step ? 1 : (cut.extent - cut.least) / cut.step + 1;
}

/* Takes the lowest digit off `number`. */
static int64_t take_digit(int64_t *number, int64_t base) {
    if (*number == 0) {
        return 0;
    }
    const int64_t digit = *number % base;
    *number /= base;
    return digit;
}

static void next_plane(const tsi_sweep *sweep, int64_t *index, tsi_tile *tile) {
    for (int32_t i = sweep->ndim - 1; i >= 0; i--) {
        const tsi_axis *axis = &sweep->axes[i];
        if (++index[i] < axis->extent) {
            tile->source += axis->source;
            tile->destination += axis->destination;
            return;
        }
        tile->source -= (axis->extent - 1) * axis->source;
        tile->destination -= (axis->extent - 1) * axis->destination;
        index[i] = 0;
    }
}

static void place_tile(const progress *work, int64_t column, int64_t row, tsi_tile *tile) {
    const tsi_plane *plane = work->plane;
    tile->x = column * plane->x.step;
    tile->y = row * plane->y.step;
    tile->width = column == work->across - 1 ? plane->x.extent - tile->x : plane->x.step;
    tile->height = row == work->down - 1 ? plane->y.extent - tile->y : plane->y.step;
}

static void copy_tiles(const progress *work, int64_t first, int64_t count, int64_t thread) {
    const tsi_sweep *sweep = work->sweep;
    tsi_tile next = {sweep->source, sweep->destination, .thread = thread};
    int64_t column = take_digit(&first, work->across);
    int64_t row = take_digit(&first, work->down);
    int64_t index[TSPAN_MAX_NDIM];
    for (int32_t i = sweep->ndim - 1; i >= 0; i--) {
        index[i] = take_digit(&first, sweep->axes[i].extent);
        next.source += index[i] * sweep->axes[i].source;
        next.destination += index[i] * sweep->axes[i].destination;
    }
    place_tile(work, column, row, &next);
    while (count-- > 0) {
        tsi_tile tile = next;
        tile.next = count > 0 ? &next : NULL;
        if (++column == work->across) {
            column = 0;
            if (++row == work->down) {
                row = 0;
                next_plane(sweep, index, &next);
            }
        }
        place_tile(work, column, row, &next);
        work->plane->copy_tile(sweep, work->plane->method, &tile);
    }
    if (sweep->tuning.streaming) {
        sweep->tuning.kernels->fence();
    }
}

static void take_part(void *context, int64_t thread) {
    progress *work = context;
    int64_t first;
    while ((first = atomic_fetch_add(&work->next_tile, work->batch)) < work->tiles) {
        copy_tiles(work, first, tsi_min(work->batch, work->tiles - first), thread);
    }
}

void tsi_sweep_run(const tsi_sweep *sweep, const tsi_plane *plane) {
    progress work = {sweep, plane, count_pieces(plane->x), count_pieces(plane->y), .tiles = 0};
    work.tiles = work.across * work.down;
    for (int32_t i = 0; i < sweep->ndim; i++) {
        work.tiles *= sweep->axes[i].extent;
    }
    const int64_t threads = tsi_min(sweep->tuning.threads, work.tiles);
    if (threads == 1) {
        copy_tiles(&work, 0, work.tiles, 0);
        return;
    }
    work.batch = tsi_units_in(work.tiles, threads * BATCHES_A_THREAD);
    tsi_threads_run((int32_t)threads, threads, take_part, &work);
}
