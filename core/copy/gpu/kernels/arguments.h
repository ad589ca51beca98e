/* What the host and the kernels agree on. Both C and CUDA compile this. */
#ifndef TSI_COPY_GPU_KERNELS_ARGUMENTS_H
#define TSI_COPY_GPU_KERNELS_ARGUMENTS_H

#ifdef __CUDACC_RTC__ /* which has no standard headers */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif

enum {
    TSI_BLOCK_THREADS = 256, /* a small tile has fewer */
    TSI_CHUNK = 16,          /* bytes in the widest access */
    TSI_TILE_TURNS = 4,      /* chunks of a tile for each thread */

    /* The most that one launch copies. It keeps every index within 31 bits, and as an axis has at
     * least two items, it also bounds their number. */
    TSI_LAUNCH_BYTES = 1 << 30,
    TSI_MOST_DIGITS = 30,

    TSI_ROW_STEPS = 2,
    TSI_DECODE_STEPS = 4,
};

/* Loads that a thread has in flight: narrow ones must be many to keep the memory busy. */
#define TSI_GATHER_STEPS(unit) ((unit) <= 2 ? 16 : (unit) <= 8 ? 8 : 4)

/* Bytes of padding after each group of a tile's rows. */
#define TSI_TILE_PAD(unit) ((unit) <= 4 ? 4 : 8)

/* For n below 2^31, n / value is (n + (n * magic >> 32)) >> shift. */
typedef struct tsi_divisor {
    uint32_t value;
    uint32_t magic;
    uint32_t shift;
} tsi_divisor;

/* An axis, as one digit of an index. Lists of them start with the fastest. */
typedef struct tsi_digit {
    tsi_divisor extent;
    int64_t source;
    int64_t destination;
} tsi_digit;

typedef struct tsi_operands {
    const char *source;
    char *destination;
    uint64_t safe; /* two chunks that start in these bytes stay within the source's span */
    uint64_t safe_bytes;
    uint32_t flips[4]; /* the sign bits to invert in 16 bytes of whole items */
} tsi_operands;

/* A loop nest whose digits are spread over threads. Each thread then takes a few steps along one
 * axis, to the positions digits[stepped] * scale + step * spacing that are below `limit`. */
typedef struct tsi_nest {
    tsi_operands operands;
    int64_t step_source;
    int64_t step_destination;
    uint32_t threads;
    int32_t stepped;
    uint32_t scale;
    uint32_t limit;
    tsi_divisor spacing;
    int32_t row_bytes; /* for rows.cu */
    int32_t ndigits;
    tsi_digit digits[TSI_MOST_DIGITS];
} tsi_nest;

/* A batch of transpositions, cut into one tile a block. The axes that make up x are contiguous in
 * the source, and those of y in the destination. See tile.cuh. */
typedef struct tsi_tiling {
    tsi_operands operands;
    int32_t threads;      /* in a block */
    int32_t table_offset; /* where in shared memory the tile's bytes end */
    int32_t width;        /* units along x */
    int32_t height;       /* units along y */
    tsi_divisor tiles_across;
    tsi_divisor tiles_down;
    int32_t across_first;     /* 1 if successive blocks go across, 0 if they go down */
    tsi_divisor group_chunks; /* which is also the units in one row of the tile */
    tsi_divisor groups;       /* in a tile, besides the halo */
    tsi_divisor row_chunks;   /* in one row of the tile, unless it is flat */
    int32_t runs;             /* contiguous runs of the source that a tile takes from */
    int32_t run_bytes;        /* in the whole of such a run */
    int32_t flat;             /* 1 if the source's rows follow each other, and so make one run */
    int32_t halo;             /* 1 if the destination's rows may start off a multiple of 16 */
    int32_t x_digits;
    int32_t y_digits;
    int32_t batch_digits;
    tsi_digit digits[TSI_MOST_DIGITS]; /* in that order */
} tsi_tiling;

enum tsi_negation {
    TSI_FLIP_SIGNS,
    TSI_FLIP_NONZERO_SIGNS, /* the fnuz types, whose "minus zero" is their NaN */
    TSI_SUBTRACT_FROM_ZERO,
};

/* Undoes an encoding in place. The nest runs over the destination's items, and a part is one real
 * number or integer. */
typedef struct tsi_decoding {
    tsi_nest nest;
    int32_t parts; /* in an item */
    int32_t part_bytes;
    int32_t in_words; /* 1 if each part is an aligned word of 1, 2, 4 or 8 bytes */
    int32_t swapped;
    int32_t negated;  /* bit 0 for the even parts, bit 1 for the odd ones */
    int32_t negation; /* a tsi_negation */
} tsi_decoding;

#endif
