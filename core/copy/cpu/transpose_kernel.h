/* The transposition, written once for any vector made of 16-byte lanes. The including file defines:
 *
 *   KERNEL, KERNEL_TARGET        how to declare an inlined function, and the instruction set
 *   vector                       the type
 *   load_lanes(from, rows, gap)  lane i from `from + rows[i * gap]`
 *   zip_low, zip_high(a, b, n)   in each lane, half of the n-byte cells of a and b, alternating
 */
#ifndef TSI_COPY_CPU_TRANSPOSE_KERNEL_H
#define TSI_COPY_CPU_TRANSPOSE_KERNEL_H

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
        const vector row = rows[i];
        memcpy(to + destination_rows[i], &row, sizeof row);
    }
}

/* The last block of a row or column steps back to overlap its neighbour. */
KERNEL void transpose_blocks(tsi_transposition tile, int64_t cell) {
    const int64_t across = (int64_t)sizeof(vector) / cell;
    const int64_t down = TSI_LANE / cell;
    const int64_t last_y = tile.height - down;
    const int64_t ahead = tile.width * cell > 2 * TSI_CACHE_LINE ? down : 2 * down;
    for (int64_t top = 0; top < tile.height; top += down) {
        const int64_t y = top < last_y ? top : last_y;
        const int64_t *later_rows =
            tile.destination_rows + (y + ahead < last_y ? y + ahead : last_y);
        for (int64_t left = 0; left < tile.width; left += across) {
            const int64_t x = left < tile.width - across ? left : tile.width - across;
            /* Stores that miss the first-level cache wait for their lines one by one. */
            if (left * cell % TSI_CACHE_LINE == 0) {
#pragma GCC unroll 16
                for (int64_t i = 0; i < down; i++) {
                    __builtin_prefetch(tile.destination + x * cell + later_rows[i], 1);
                }
            }
            transpose_block(tile.source + y * cell, tile.source_rows + x,
                            tile.destination + x * cell, tile.destination_rows + y, cell);
        }
    }
}

KERNEL_TARGET static void transpose(const tsi_transposition *tile, int64_t cell) {
    switch (cell) {
    case 1:
        transpose_blocks(*tile, 1);
        break;
    case 2:
        transpose_blocks(*tile, 2);
        break;
    case 4:
        transpose_blocks(*tile, 4);
        break;
    case 8:
        transpose_blocks(*tile, 8);
        break;
    default:
        transpose_blocks(*tile, TSI_LANE);
    }
}

#endif
