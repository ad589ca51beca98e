/* Transpositions to short rows that follow each other, such as planes to pixels. The tile's columns
 * are the source's rows, and its rows make one flat run of the destination. */
#include "tile.cuh"

/* The last start is the destination's. */
DEVICE void find_starts(const tsi_tiling *job, corner at, int32_t x, tile shared, int32_t thread) {
    ROLLED for (int32_t i = thread; i <= job->runs; i += job->threads) {
        const offsets batch = locate_batch(job, at);
        shared.starts[i] =
            i < job->runs ? find_source(job, batch, i) : find_destination(job, batch, x);
    }
}

DEVICE void load_columns(const tsi_tiling *job, int32_t x, tile shared, uint32_t thread) {
    const int32_t row_bytes = job->height * UNIT;
    const int32_t last = (job->run_bytes - 1) & -TSI_CHUNK;
    window views[TURNS];
    int32_t tops[TURNS]; /* -1 beyond the tile */
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        uint32_t column = thread + (uint32_t)(turn * job->threads);
        const int32_t group = (int32_t)take_digit(&column, job->groups);
        const int32_t offset = least(x * UNIT + group * TSI_CHUNK, last);
        const uint64_t run = shared.starts[least((int32_t)column, job->runs - 1)];
        views[turn] = window_at(run + (uint32_t)offset, job->run_bytes - offset);
        tops[turn] = (int32_t)column < job->runs
                         ? group * (ROWS * row_bytes + PAD) + (int32_t)column * UNIT
                         : -1;
    }
    chunk values[TURNS];
    load_windows(&job->operands, views, TURNS, values);
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        if (tops[turn] >= 0) {
            UNROLLED for (int32_t i = 0; i < PIECES; i++) {
                *(piece *)(shared.bytes + tops[turn] + piece_place(i, row_bytes)) =
                    (piece)part_of(values[turn], i, PIECE);
            }
        }
    }
}

DEVICE chunk read_chunk(const tsi_tiling *job, tile shared, int32_t number) {
    const char *place = shared.bytes + chunk_place(job, (uint32_t)number);
    chunk value = {{0, 0, 0, 0}};
    UNROLLED for (int32_t i = 0; i < TSI_CHUNK / PAD; i++) {
        add_part(&value, i, PAD, ((const word *)place)[i]);
    }
    return value;
}

DEVICE void store_rows(const tsi_tiling *job, int32_t x, tile shared, int32_t thread) {
    const int32_t rows = least((int32_t)job->groups.value * ROWS, job->width - x);
    const int32_t bytes = rows * job->height * UNIT;
    const uint64_t run = shared.starts[job->runs];
    const int32_t head = misalignment(run);
    ROLLED for (int32_t number = thread; number * TSI_CHUNK - head < bytes;
                number += job->threads) {
        chunk value = read_chunk(job, shared, number);
        if (head != 0) {
            value =
                cut_chunk(read_chunk(job, shared, most(0, number - 1)), value, TSI_CHUNK - head);
        }
        store_chunk(run, bytes, number * TSI_CHUNK - head, flip_signs(value, &job->operands));
    }
}

KERNEL(tsi_tiling, TILES_AT_ONCE) {
    SHARED(memory);
    const tile shared = lay_out_tile(job, memory);
    const corner at = find_corner(job, block);
    const int32_t x = at.across * (int32_t)job->groups.value * ROWS;
    EACH_THREAD(find_starts(job, at, x, shared, (int32_t)thread));
    BARRIER();
    EACH_THREAD(load_columns(job, x, shared, thread));
    BARRIER();
    EACH_THREAD(store_rows(job, x, shared, (int32_t)thread));
}
