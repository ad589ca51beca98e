/* A tile in shared memory, through which both sides of a transposition move whole chunks.
 *
 * It is a matrix of units, stored row after row. On one side a thread moves a chunk of a row as it
 * is. On the other its chunk is a stretch of a column, ROWS units high. Those rows make a group,
 * and one word of padding after each group puts the threads of a warp, which take one column's
 * successive chunks, in different banks whatever the length of a row.
 *
 * Where a tile juts out of the source, its threads load the nearest chunk that exists and nobody
 * stores it. That costs less than a branch around each load.
 */
#ifndef TSI_COPY_GPU_KERNELS_TILE_CUH
#define TSI_COPY_GPU_KERNELS_TILE_CUH

#include "chunk.cuh"

#if TSI_TILE_PAD(UNIT) == 8
typedef uint64_t word;
#else
typedef uint32_t word;
#endif

enum {
    ROWS = TSI_CHUNK / UNIT,
    PAD = sizeof(word),
    TURNS = TSI_TILE_TURNS,
    TILES_AT_ONCE = EVEN ? 5 : 4,
};

typedef struct tile {
    char *bytes;
    uint64_t *starts; /* the addresses of the runs that it reads and writes */
} tile;

DEVICE tile lay_out_tile(const tsi_tiling *job, char *memory) {
    const tile shared = {memory, (uint64_t *)(memory + job->table_offset)};
    return shared;
}

typedef struct corner {
    int32_t across;
    int32_t down;
    uint32_t batch;
} corner;

DEVICE corner find_corner(const tsi_tiling *job, uint32_t block) {
    corner at;
    if (job->across_first) {
        at.across = (int32_t)take_digit(&block, job->tiles_across);
        at.down = (int32_t)take_digit(&block, job->tiles_down);
    } else {
        at.down = (int32_t)take_digit(&block, job->tiles_down);
        at.across = (int32_t)take_digit(&block, job->tiles_across);
    }
    at.batch = block;
    return at;
}

/* The address of position `y` in the source. */
DEVICE uint64_t find_source(const tsi_tiling *job, offsets batch, int32_t y) {
    const offsets at = locate(job->digits + job->x_digits, job->y_digits, (uint32_t)y);
    return (uint64_t)job->operands.source + (uint64_t)(batch.source + at.source);
}

/* The address of position `x` in the destination. */
DEVICE uint64_t find_destination(const tsi_tiling *job, offsets batch, int32_t x) {
    const offsets at = locate(job->digits, job->x_digits, (uint32_t)x);
    return (uint64_t)job->operands.destination + (uint64_t)(batch.destination + at.destination);
}

DEVICE offsets locate_batch(const tsi_tiling *job, corner at) {
    return locate(job->digits + job->x_digits + job->y_digits, job->batch_digits, at.batch);
}

/* Where the tile's nth chunk lies, counting along its rows. */
DEVICE uint32_t chunk_place(const tsi_tiling *job, uint32_t number) {
    return number * TSI_CHUNK + divide(number, job->group_chunks) * PAD;
}

/* How far a column's nth piece lies from its first, not counting padding. */
DEVICE int32_t piece_place(int32_t number, int32_t row_bytes) {
    return number * PIECE / UNIT * row_bytes + number * PIECE % UNIT;
}

#endif
