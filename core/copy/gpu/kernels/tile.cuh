/* A tile in shared memory, through which both sides of a transposition move whole chunks.
 *
 * It is a matrix of units, stored row after row. On one side a thread moves a chunk of a row as it
 * is. On the other its chunk is a piece of a column, ROWS units high. Those rows make a group, and
 * one word of padding after each group puts the threads of a warp, which take one column's
 * successive pieces, in different banks whatever the length of a row.
 */
#ifndef TSI_COPY_GPU_KERNELS_TILE_CUH
#define TSI_COPY_GPU_KERNELS_TILE_CUH

#include "chunk.cuh"

#if UNIT == 8
typedef uint64_t unit, word;
#else
typedef uint32_t word;
#if UNIT == 4
typedef uint32_t unit;
#elif UNIT == 2
typedef uint16_t unit;
#else
typedef uint8_t unit;
#endif
#endif

enum {
    ROWS = TSI_CHUNK / UNIT,
    PAD = sizeof(word),
    TURNS = TSI_TILE_CHUNKS / TSI_BLOCK_THREADS,
    MOST_GROUPS = TSI_TILE_CHUNKS / 2,
    TILES_AT_ONCE = EVEN ? 6 : 4,
};

typedef struct tile {
    ALIGNED(16) char bytes[TSI_TILE_CHUNKS * TSI_CHUNK + MOST_GROUPS * PAD];
    int64_t starts[MOST_GROUPS + 2 * ROWS]; /* of the runs that it reads and writes */
} tile;

typedef struct corner {
    int32_t across;
    int32_t down;
    uint32_t batch;
} corner;

DEVICE corner find_corner(const tsi_tiling *job, uint32_t block) {
    corner at;
    at.down = (int32_t)take_digit(&block, job->tiles_down);
    at.across = (int32_t)take_digit(&block, job->tiles_across);
    at.batch = block;
    return at;
}

DEVICE offsets locate_batch(const tsi_tiling *job, corner at) {
    return locate(job->digits + job->x_digits + job->y_digits, job->batch_digits, at.batch);
}

/* Where the tile's nth chunk lies, counting along its rows. */
DEVICE uint32_t chunk_place(const tsi_tiling *job, uint32_t number) {
    return number * TSI_CHUNK + divide(number, job->group_chunks) * PAD;
}

/* The nth piece of a chunk, for pieces of `size` bytes. */
DEVICE word piece_of(chunk value, int32_t number, int32_t size) {
    const int32_t at = number * size;
    if (size == 8) {
        return (word)((uint64_t)value.words[at / 4 + 1] << 32 | value.words[at / 4]);
    }
    return value.words[at / 4] >> at % 4 * 8;
}

/* Puts it there, where there were zeros. */
DEVICE void add_piece(chunk *value, int32_t number, int32_t size, word piece) {
    const int32_t at = number * size;
    value->words[at / 4] += (uint32_t)piece << at % 4 * 8;
    if (size == 8) {
        value->words[at / 4 + 1] = (uint32_t)((uint64_t)piece >> 32);
    }
}

#endif
