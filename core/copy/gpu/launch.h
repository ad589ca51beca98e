/* From a plan to the kernel that suits it, and that kernel's arguments. No driver is involved. */
#ifndef TSI_COPY_GPU_LAUNCH_H
#define TSI_COPY_GPU_LAUNCH_H

#include <stdbool.h>

#include "base/arithmetic.h"
#include "copy/gpu/kernels/item_arguments.h"
#include "copy/plan.h"

enum {
    TSI_WARP = 32,
    TSI_GPU_LINE = 128, /* bytes in a line of its caches */
};

typedef struct tsi_launch {
    const char *kernel;
    int32_t unit;
    uint32_t blocks;
    uint32_t threads; /* in a block */
    uint32_t shared_bytes;
    union {
        tsi_operands operands; /* with which the others begin */
        tsi_nest nest;
        tsi_tiling tiling;
        tsi_decoding decoding;
        tsi_conversion conversion;
    } arguments;
} tsi_launch;

/* A plan of at most TSI_LAUNCH_BYTES, as bytes: the axes around a run that is contiguous on both
 * sides. */
typedef struct tsi_run_layout {
    int32_t run;  /* bytes */
    int32_t unit; /* the largest power of two, up to 16, to which every run is aligned */
    int32_t ndim;
    tsi_axis axes[TSI_MOST_DIGITS];
} tsi_run_layout;

void tsi_run_layout_make(const tsi_plan *plan, tsi_run_layout *runs);

/* These choose a kernel, and fill in all that its operands, which they read, leave open. */

/* False if the layout is no transposition, or would leave the tiles mostly empty. */
bool tsi_launch_tiles(const tsi_run_layout *runs, tsi_launch *launch);
void tsi_launch_rows(const tsi_run_layout *runs, tsi_launch *launch);
void tsi_launch_gather(const tsi_run_layout *runs, tsi_launch *launch);

/* True if undoing the plan's encoding only inverts fixed bits of each item. */
bool tsi_encoding_is_flips(const tsi_plan *plan);

/* Fills in everything, to undo the plan's encoding in its destination. */
void tsi_launch_decode(const tsi_plan *plan, tsi_launch *launch);

static inline tsi_divisor tsi_divisor_make(int64_t value) {
    const uint32_t shift = value > 1 ? 32 - (uint32_t)__builtin_clz((uint32_t)value - 1) : 0;
    const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
    return (tsi_divisor){(uint32_t)value, (uint32_t)((excess << 32) / (uint64_t)value + 1), shift};
}

static inline tsi_digit tsi_digit_make(tsi_axis axis) {
    return (tsi_digit){tsi_divisor_make(axis.extent), axis.source, axis.destination};
}

#endif
