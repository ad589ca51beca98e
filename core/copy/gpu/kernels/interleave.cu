/* Transpositions to short rows that follow each other, such as planes to pixels. The tile's columns
 * are the source's rows, and its rows make one flat run of the destination. */
#include "tile.cuh"

/* The last start is the destination's. */
DEVICE void find_starts(const tsi_tiling *job, corner at, tile *shared, int32_t thread) {
    if (thread <= job->height) {
        const offsets batch = locate_batch(job, at);
        const offsets row = locate(job->digits + job->x_digits, job->y_digits, (uint32_t)thread);
        shared->starts[thread] =
            thread < job->height ? batch.source + row.source : batch.destination;
    }
}

DEVICE void load_columns(const tsi_tiling *job, int32_t x, tile *shared, uint32_t thread) {
    const int32_t row_bytes = job->height * UNIT;
    window views[TURNS] = {0};
    int32_t tops[TURNS];
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        uint32_t column = thread + turn * TSI_BLOCK_THREADS;
        const int32_t group = (int32_t)take_digit(&column, job->groups);
        const int32_t offset = x * UNIT + group * TSI_CHUNK;
        tops[turn] = -1;
        if ((int32_t)column < job->height && offset < job->run_bytes) {
            tops[turn] = group * (ROWS * row_bytes + PAD) + (int32_t)column * UNIT;
            open_window(&job->operands, job->operands.source + shared->starts[column] + offset, 0,
                        least(TSI_CHUNK, job->run_bytes - offset), &views[turn]);
        }
    }
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        if (tops[turn] >= 0) {
            const chunk value = read_window(&views[turn]);
            UNROLLED for (int32_t row = 0; row < ROWS; row++) {
                *(unit *)(shared->bytes + tops[turn] + row * row_bytes) =
                    (unit)piece_of(value, row, UNIT);
            }
        }
    }
}

DEVICE chunk read_chunk(const tsi_tiling *job, const tile *shared, int32_t number) {
    const char *place = shared->bytes + chunk_place(job, (uint32_t)number);
    chunk value = {{0, 0, 0, 0}};
    UNROLLED for (int32_t i = 0; i < TSI_CHUNK / PAD; i++) {
        add_piece(&value, i, PAD, ((const word *)place)[i]);
    }
    return value;
}

DEVICE void store_rows(const tsi_tiling *job, int32_t x, const tile *shared, int32_t thread) {
    const int32_t row_bytes = job->height * UNIT;
    const int32_t bytes = least((int32_t)job->groups.value * ROWS, job->width - x) * row_bytes;
    char *run = job->operands.destination + shared->starts[job->height] + x * row_bytes;
    const int32_t head = misalignment(run);
    ROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        const int32_t number = thread + turn * TSI_BLOCK_THREADS;
        const int32_t offset = number * TSI_CHUNK - head;
        if (offset >= bytes) {
            return;
        }
        chunk value = read_chunk(job, shared, number);
        if (head != 0) {
            const window view = {read_chunk(job, shared, most(0, number - 1)), value,
                                 TSI_CHUNK - head};
            value = read_window(&view);
        }
        store_chunk(run + offset, flip_signs(value, &job->operands), most(0, -offset),
                    least(TSI_CHUNK, bytes - offset));
    }
}

KERNEL(tsi_tiling, TILES_AT_ONCE) {
    SHARED tile shared;
    const corner at = find_corner(job, block);
    const int32_t x = at.across * (int32_t)job->groups.value * ROWS;
    EACH_THREAD(find_starts(job, at, &shared, (int32_t)thread));
    BARRIER();
    EACH_THREAD(load_columns(job, x, &shared, thread));
    BARRIER();
    EACH_THREAD(store_rows(job, x, &shared, (int32_t)thread));
}
