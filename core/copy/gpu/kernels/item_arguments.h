/* The arguments of the kernels that work item by item. Both C and CUDA compile this. */
#ifndef TSI_COPY_GPU_KERNELS_ITEM_ARGUMENTS_H
#define TSI_COPY_GPU_KERNELS_ITEM_ARGUMENTS_H

#include "scalars.h"

enum tsi_action {
    TSI_CONVERT,       /* by tsi_scalar_convert; between equal integer types that is a plain move */
    TSI_CONVERT_BOOLS, /* an item is a uint32 that holds four bools */
    TSI_MOVE_CHUNKS,   /* an item is 16 aligned bytes. Only many.cu does this */
    /* Writes no item. An integer that would not fit is stored as a uint64 at the destination, whose
     * strides are zero. Zero always fits, so it can stand for "none". */
    TSI_CHECK,
};

enum tsi_item_flag { TSI_SWAPPED = 0x1, TSI_NEGATED = 0x2, TSI_UNALIGNED = 0x4 };

/* What becomes of each item, which is a real number or an integer. */
typedef struct tsi_item_rule {
    uint8_t action; /* a tsi_action */
    uint8_t from;   /* each a tsi_scalar */
    uint8_t to;
    uint8_t flags;
} tsi_item_rule;

/* ---- convert.cu ---------------------------------------------------------------------------- */

enum { TSI_LANES = 4 };

/* In bytes. */
typedef struct tsi_move {
    int64_t source;
    int64_t destination;
} tsi_move;

/* A digit, and how far one of it moves a thread along x and y. */
typedef struct tsi_plane_digit {
    tsi_digit digit;
    uint32_t x;
    uint32_t y;
} tsi_plane_digit;

/* A thread takes TSI_LANES items along y, the destination's fastest axis, at each of a few steps
 * along another axis, x. Its digits say where it starts. */
typedef struct tsi_conversion {
    tsi_operands operands;
    tsi_item_rule rule;
    uint32_t threads;
    int32_t packs; /* 1 if a thread's lanes are adjacent and aligned, so that one store takes all */
    uint32_t width;  /* items along x */
    uint32_t height; /* items along y */
    int32_t steps;
    tsi_divisor step_x; /* items from one step to the next */
    uint32_t lane_y;    /* items from one lane to the next */
    tsi_move step;
    tsi_move lane;
    int32_t rounds; /* times that it takes all its steps */
    tsi_move round; /* from where the steps end to where they begin again */
    int32_t ndigits;
    tsi_plane_digit digits[TSI_MOST_DIGITS + 3];
} tsi_conversion;

/* ---- many.cu ------------------------------------------------------------------------------- */

/* A launch has 4096 bytes for its arguments. */
enum { TSI_MANY_COPIES = 96, TSI_MANY_AXES = 80, TSI_MANY_BLOCK_ITEMS = 4 * TSI_BLOCK_THREADS };

typedef struct tsi_small_axis {
    uint32_t extent;
    int32_t source;
    int32_t destination;
} tsi_small_axis;

typedef struct tsi_small_copy {
    const char *source;
    char *destination;
    uint32_t first_block;
    uint32_t count;
    tsi_item_rule rule;
    uint16_t first_axis; /* the fastest */
    uint16_t ndim;       /* 0 if both sides are dense */
} tsi_small_copy;

typedef struct tsi_many {
    tsi_small_copy copies[TSI_MANY_COPIES];
    tsi_small_axis axes[TSI_MANY_AXES];
    int32_t copy_count;
    int32_t axis_count;
    uint32_t blocks;
} tsi_many;

#endif
