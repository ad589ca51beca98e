/* Rows that are contiguous on both sides but start anywhere. The nest's first digit counts the
 * aligned chunks of a row of the destination. */
#include "chunk.cuh"

enum { STEPS = TSI_ROW_STEPS };

DEVICE void copy_chunks(const tsi_nest *nest, uint32_t index) {
    if (index >= nest->threads) {
        return;
    }
    const walk path = begin_walk(nest, index);
    const uint32_t first_column = take_digit(&index, nest->digits[0].extent);

    window views[STEPS];
    uint64_t rows[STEPS];
    int32_t places[STEPS]; /* of the chunks in their rows, which some lie beyond */
    UNROLLED for (int32_t step = 0; step < STEPS; step++) {
        const int32_t taken = least(step, path.steps - 1);
        const uint32_t column =
            first_column + (nest->stepped == 0 ? (uint32_t)taken * nest->spacing.value : 0);
        const int32_t along = (int32_t)column * TSI_CHUNK;
        const uint64_t source =
            (uint64_t)path.source + (uint64_t)(taken * nest->step_source - along);
        rows[step] =
            (uint64_t)path.destination + (uint64_t)(taken * nest->step_destination - along);
        const int32_t place = along - misalignment(rows[step]);

        /* A step with nothing to do loads the row's last byte, which costs less than a branch. */
        const int32_t offset = least(place, nest->row_bytes - 1);
        views[step] = window_at(source + (uint64_t)(int64_t)offset, nest->row_bytes - offset);
        views[step].first = most(0, -offset);
        places[step] = step < path.steps ? place : nest->row_bytes;
    }
    chunk values[STEPS];
    load_windows(&nest->operands, views, STEPS, values);
    UNROLLED for (int32_t step = 0; step < STEPS; step++) {
        if (places[step] < nest->row_bytes) {
            store_chunk(rows[step], nest->row_bytes, places[step],
                        flip_signs(values[step], &nest->operands));
        }
    }
}

KERNEL(tsi_nest, 6) {
    EACH_THREAD(copy_chunks(job, block * TSI_BLOCK_THREADS + thread));
}
