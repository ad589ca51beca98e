/* The kernels that are written once, for any vector made of 16-byte lanes. The including file
 * defines:
 *
 *   KERNEL, KERNEL_TARGET        how to declare an inlined function, and the instruction set
 *   vector                       the type
 *   load_lanes(from, rows, gap)  lane i from `from + rows[i * gap]`
 *   zip_low, zip_high(a, b, n)   in each lane, half of the n-byte cells of a and b, alternating
 */
#ifndef TSI_COPY_CPU_ANY_WIDTH_H
#define TSI_COPY_CPU_ANY_WIDTH_H

enum { VECTOR = sizeof(vector) };

typedef uint64_t words __attribute__((vector_size(VECTOR)));

KERNEL vector load(const void *from) {
    vector loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

KERNEL void store(char *to, vector value) {
    memcpy(to, &value, sizeof value);
}

/* A store that crosses a cache line costs two, so in a long run only the first and the last may. */
KERNEL void move_run(char *to, const char *from, int64_t bytes, bool aligns) {
    store(to, load(from));
    int64_t at = VECTOR - (aligns ? (int64_t)((uintptr_t)to % VECTOR) : 0);
    for (; aligns && at + 2 * VECTOR < bytes; at += 2 * VECTOR) {
        store(to + at, load(from + at));
        store(to + at + VECTOR, load(from + at + VECTOR));
    }
    for (; at + VECTOR < bytes; at += VECTOR) {
        store(to + at, load(from + at));
    }
    store(to + bytes - VECTOR, load(from + bytes - VECTOR));
}

KERNEL void move_runs(tsi_cells cells, bool aligns) {
    for (int64_t y = 0; y < cells.height; y++) {
        const char *from = cells.source + cells.rows[y].source;
        char *to = cells.destination + cells.rows[y].destination;
        for (int64_t x = 0; x < cells.x.extent; x++) {
            move_run(to + x * cells.x.destination, from + x * cells.x.source, cells.size, aligns);
        }
    }
}

KERNEL_TARGET static void move(const tsi_cells *cells) {
    if (cells->size > 4 * VECTOR) {
        move_runs(*cells, true);
    } else {
        move_runs(*cells, false);
    }
}

KERNEL vector repeat(const char *from, int64_t cell) {
    if (cell == TSI_LANE) {
        return load_lanes(from, &(int64_t){0}, 0);
    }
    const uint64_t ones = UINT64_MAX / (UINT64_MAX >> (64 - 8 * cell)); /* a 1 in each cell */
    const uint64_t word = tsi_load_cell(from, cell) * ones;
    return (vector)((words){0} + word);
}

KERNEL void fill_rows(tsi_cells cells, int64_t cell) {
    const int64_t bytes = cells.x.extent * cell;
    for (int64_t y = 0; y < cells.height; y++) {
        const vector full = repeat(cells.source + cells.rows[y].source, cell);
        char *to = cells.destination + cells.rows[y].destination;
        store(to, full);
        int64_t at = VECTOR;
        if (bytes > 8 * VECTOR) {
            at -= (int64_t)((uintptr_t)to % VECTOR) / cell * cell;
            for (; at + 4 * VECTOR < bytes; at += 4 * VECTOR) {
#pragma GCC unroll 4
                for (int64_t i = 0; i < 4; i++) {
                    store(to + at + i * VECTOR, full);
                }
            }
        }
        for (; at + VECTOR < bytes; at += VECTOR) {
            store(to + at, full);
        }
        store(to + bytes - VECTOR, full);
    }
}

KERNEL_TARGET static void fill(const tsi_cells *cells) {
    TSI_WITH_CONSTANT_CELL(cells->size, fill_rows, *cells);
}

/* Transposes one square of cells in each lane. A perfect shuffle rotates the bits of (row, column)
 * by one, so as many shuffles as the side has bits swap the two. */
KERNEL void transpose_block(const char *from, const int64_t *restrict source_rows, char *to,
                            const int64_t *restrict destination_rows, int64_t cell) {
    const int64_t side = TSI_LANE / cell;
    vector rows[TSI_LANE];
    vector zipped[TSI_LANE];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++) {
        rows[i] = load_lanes(from, source_rows + i, side);
    }
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctzll((uint64_t)side); round++) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++) {
            zipped[2 * i] = zip_low(rows[i], rows[i + side / 2], cell);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + side / 2], cell);
        }
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++) {
            rows[i] = zipped[i];
        }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++) {
        store(to + destination_rows[i], rows[i]);
    }
}

/* The last block of a row or column steps back to overlap its neighbour. */
KERNEL void transpose_blocks(tsi_transposition tile, int64_t cell) {
    const int64_t across = VECTOR / cell;
    const int64_t down = TSI_LANE / cell;
    for (int64_t left = 0; left < tile.width; left += across) {
        const int64_t x = left < tile.width - across ? left : tile.width - across;
        for (int64_t top = 0; top < tile.height; top += down) {
            const int64_t y = top < tile.height - down ? top : tile.height - down;
            transpose_block(tile.source + y * cell, tile.source_rows + x,
                            tile.destination + x * cell, tile.destination_rows + y, cell);
        }
    }
}

KERNEL_TARGET static void transpose(const tsi_transposition *tile, int64_t cell) {
    TSI_WITH_CONSTANT_CELL(cell, transpose_blocks, *tile);
}

#endif
