/* One copy on the CPU, cut into tiles.
 *
 * A method takes from the plan the axes that it can serve well and makes a plane of them, x along
 * the destination's rows and y across. The sweep repeats that plane along the axes that are left,
 * cuts it into tiles, and deals the tiles to threads.
 */
#ifndef TSI_COPY_CPU_SWEEP_H
#define TSI_COPY_CPU_SWEEP_H

#include <stddef.h>

#include "copy/cpu/kernels.h"
#include "copy/cpu/tuning.h"

/* Bytes. Streaming a shorter row gains less than the partial lines at its ends cost. */
enum { TSI_STREAMED_ROW = 1024 };

typedef struct tsi_sweep {
    const char *source;
    char *destination;
    int64_t item_size;
    int64_t cell; /* bytes that are adjacent on both sides */
    int64_t bytes;
    const tsi_decoder *decoder; /* NULL for plain values */
    tsi_tuning tuning;
    int32_t ndim;
    tsi_axis axes[TSPAN_MAX_NDIM]; /* in the plan's order, counting cells */
} tsi_sweep;

typedef struct tsi_tile {
    const char *source; /* these two are the plane's first cell, not the tile's */
    char *destination;
    int64_t x;
    int64_t y;
    int64_t width;
    int64_t height;
    int64_t thread; /* below the tuning's `threads`; no two tiles at once have the same */
    const struct tsi_tile *next; /* that this thread will copy; NULL if it may not have another */
} tsi_tile;

/* Pieces of `step`, except that the last takes in a remainder shorter than `least`. So a kernel can
 * overlap its last block with the one before and stay within its own tile. */
typedef struct tsi_cut {
    int64_t extent;
    int64_t step;
    int64_t least;
} tsi_cut;

typedef void tsi_tile_copier(const tsi_sweep *sweep, const void *method, const tsi_tile *tile);

typedef struct tsi_plane {
    tsi_cut x;
    tsi_cut y;
    tsi_tile_copier *copy_tile;
    const void *method;
} tsi_plane;

void tsi_sweep_run(const tsi_sweep *sweep, const tsi_plane *plane);

/* Removes an axis and returns it. */
tsi_axis tsi_sweep_take(tsi_sweep *sweep, int32_t index);

/* Of the axes before `end`, the one with the shortest source stride other than 0, if that is
 * shorter than `stride`; else -1. */
int32_t tsi_sweep_find_closer(const tsi_sweep *sweep, int32_t end, int64_t stride);

/* The methods, in the order in which they are tried. One that returns false has changed nothing.
 * Those after tsi_copy_rows are given at least one axis. */
bool tsi_copy_few(tsi_sweep *sweep);
bool tsi_copy_streamed(tsi_sweep *sweep);
bool tsi_copy_rows(tsi_sweep *sweep);
bool tsi_copy_repeats(tsi_sweep *sweep);
bool tsi_copy_channels(tsi_sweep *sweep);
bool tsi_copy_transposed(tsi_sweep *sweep);
bool tsi_copy_shuffled(tsi_sweep *sweep);
void tsi_copy_gathered(tsi_sweep *sweep);

static inline int64_t tsi_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t tsi_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t tsi_abs(int64_t value) {
    return value < 0 ? -value : value;
}

/* A streamed run that starts or ends within a line has to read that line. Inlined by force, since
 * GCC drops calls to a function that only prefetches. */
TSI_INLINE void tsi_prefetch_partial_line(const char *boundary) {
    if ((uintptr_t)boundary % TSI_CACHE_LINE != 0) {
        __builtin_prefetch(boundary, 1);
    }
}

/* How many units make up `bytes`, and at least one. */
static inline int64_t tsi_units_in(int64_t bytes, int64_t unit) {
    return unit < bytes ? bytes / tsi_max(unit, 1) : 1;
}

#endif
