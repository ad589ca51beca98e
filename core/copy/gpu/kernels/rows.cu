/* Rows that are contiguous on both sides but start anywhere. The nest's first digit counts the
 * aligned chunks of a row of the destination. */
#include "chunk.cuh"

/* The bytes [first, end) of a chunk belong to the row. */
typedef struct share {
    int32_t head; /* bytes from the chunk's start to the address that the nest gives */
    int32_t first;
    int32_t end;
} share;

DEVICE share find_share(const tsi_nest *nest, walk path, uint32_t column, int32_t step) {
    column += nest->stepped == 0 ? step * nest->spacing.value : 0;
    share part;
    part.head = misalignment(path.destination + step * nest->step_destination);
    const int32_t offset = (int32_t)column * TSI_CHUNK - part.head;
    part.first = most(0, -offset);
    part.end = step < path.steps ? least(TSI_CHUNK, nest->row_bytes - offset) : 0;
    return part;
}

DEVICE void copy_chunks(const tsi_nest *nest, uint32_t index) {
    if (index >= nest->threads) {
        return;
    }
    const walk path = begin_walk(nest, index);
    const uint32_t column = take_digit(&index, nest->digits[0].extent);

    window views[TSI_ROW_STEPS] = {0};
    UNROLLED for (int32_t step = 0; step < TSI_ROW_STEPS; step++) {
        const share part = find_share(nest, path, column, step);
        if (part.end > 0) {
            open_window(&nest->operands, path.source + step * nest->step_source - part.head,
                        part.first, part.end, &views[step]);
        }
    }
    UNROLLED for (int32_t step = 0; step < TSI_ROW_STEPS; step++) {
        const share part = find_share(nest, path, column, step);
        if (part.end > 0) {
            store_chunk(path.destination + step * nest->step_destination - part.head,
                        flip_signs(read_window(&views[step]), &nest->operands), part.first,
                        part.end);
        }
    }
}

KERNEL(tsi_nest, 4) {
    EACH_THREAD(copy_chunks(job, block * TSI_BLOCK_THREADS + thread));
}
