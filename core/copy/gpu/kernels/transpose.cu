/* Transpositions. The tile's rows are the source's, and its columns the destination's rows.
 *
 * A source whose rows are short and follow each other, such as pixels, is read as one flat run.
 * Where the destination's rows are not aligned, each column shifts its chunks up to where they are,
 * and the tile has one more group on top, the halo, for them to reach into.
 */
#include "tile.cuh"

typedef struct frame {
    int32_t x; /* of the tile's first unit */
    int32_t y;
    int32_t columns;
} frame;

DEVICE int32_t halo(const tsi_tiling *job) {
    return EVEN ? 0 : job->halo;
}

DEVICE frame find_frame(const tsi_tiling *job, corner at) {
    const int32_t pitch = (int32_t)job->group_chunks.value;
    const int32_t groups = (int32_t)job->groups.value;
    frame area;
    area.x = at.across * pitch;
    area.y = (at.down * groups - halo(job)) * ROWS;
    area.columns = least(pitch, job->width - area.x);
    return area;
}

/* The source's runs come first, then the destination's. */
DEVICE void find_starts(const tsi_tiling *job, corner at, frame area, tile shared, int32_t thread) {
    ROLLED for (int32_t i = thread; i < job->runs + area.columns; i += job->threads) {
        const offsets batch = locate_batch(job, at);
        if (i < job->runs) {
            const int32_t y = job->flat ? 0 : most(0, least(area.y + i, job->height - 1));
            shared.starts[i] = find_source(job, batch, y);
        } else {
            shared.starts[i] = find_destination(job, batch, area.x + i - job->runs);
        }
    }
}

/* What a thread loads, and where in the tile that goes. */
typedef struct errand {
    window views[TURNS];
    uint32_t places[TURNS];
} errand;

DEVICE void plan_flat(const tsi_tiling *job, frame area, tile shared, uint32_t thread,
                      errand *loads) {
    const int32_t start = area.y * (int32_t)job->group_chunks.value * UNIT;
    const int32_t last = (job->run_bytes - 1) & -TSI_CHUNK;
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        const uint32_t number = thread + (uint32_t)(turn * job->threads);
        const int32_t offset = most(0, least(start + (int32_t)number * TSI_CHUNK, last));
        loads->views[turn] =
            window_at(shared.starts[0] + (uint32_t)offset, job->run_bytes - offset);
        loads->places[turn] = chunk_place(job, number);
    }
}

/* A thread takes the same chunk of successive rows. False if there is none for it. */
DEVICE bool plan_wide(const tsi_tiling *job, frame area, tile shared, uint32_t thread,
                      errand *loads) {
    const uint32_t across = take_digit(&thread, job->row_chunks) * TSI_CHUNK;
    const int32_t offset = area.x * UNIT + (int32_t)across;
    if (thread * TURNS >= (uint32_t)job->runs || offset >= job->run_bytes) {
        return false;
    }
    UNROLLED for (uint32_t turn = 0; turn < TURNS; turn++) {
        const uint32_t row = thread * TURNS + turn;
        loads->views[turn] =
            window_at(shared.starts[row] + (uint32_t)offset, job->run_bytes - offset);
        loads->places[turn] = row * job->group_chunks.value * UNIT + across + row / ROWS * PAD;
    }
    return true;
}

DEVICE void load_rows(const tsi_tiling *job, frame area, tile shared, uint32_t thread) {
    errand loads;
    if (job->flat) {
        plan_flat(job, area, shared, thread, &loads);
    } else if (!plan_wide(job, area, shared, thread, &loads)) {
        return;
    }
    chunk values[TURNS];
    load_windows(&job->operands, loads.views, TURNS, values);
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        UNROLLED for (int32_t i = 0; i < TSI_CHUNK / PAD; i++) {
            ((word *)(shared.bytes + loads.places[turn]))[i] = (word)part_of(values[turn], i, PAD);
        }
    }
}

/* A chunk of a column, whose first `above` units belong to the group before. */
DEVICE chunk read_column(const char *bytes, int32_t top, int32_t row_bytes, int32_t above) {
    const uint32_t are_above = (1U << above) - 1;
    chunk value = {{0, 0, 0, 0}};
    UNROLLED for (int32_t i = 0; i < PIECES; i++) {
        const char *start = are_above >> i & 1 ? bytes + top - PAD : bytes + top;
        add_part(&value, i, PIECE, *(const piece *)(start + piece_place(i, row_bytes)));
    }
    return value;
}

DEVICE void store_columns(const tsi_tiling *job, frame area, tile shared, uint32_t thread) {
    const int32_t row_bytes = (int32_t)job->group_chunks.value * UNIT;
    ROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        uint32_t column = thread + (uint32_t)(turn * job->threads);
        const int32_t group = (int32_t)take_digit(&column, job->groups) + halo(job);
        if (column >= (uint32_t)area.columns) {
            return;
        }
        const uint64_t line = shared.starts[(uint32_t)job->runs + column];
        const int32_t above = misalignment(line) / UNIT;
        const int32_t row = group * ROWS - above;
        if (area.y + row < job->height) {
            const int32_t top = row * row_bytes + (int32_t)column * UNIT + group * PAD;
            const chunk value = read_column(shared.bytes, top, row_bytes, above);
            store_chunk(line, job->height * UNIT, (area.y + row) * UNIT,
                        flip_signs(value, &job->operands));
        }
    }
}

KERNEL(tsi_tiling, TILES_AT_ONCE) {
    SHARED(memory);
    const tile shared = lay_out_tile(job, memory);
    const corner at = find_corner(job, block);
    const frame area = find_frame(job, at);
    EACH_THREAD(find_starts(job, at, area, shared, (int32_t)thread));
    BARRIER();
    EACH_THREAD(load_rows(job, area, shared, thread));
    BARRIER();
    EACH_THREAD(store_columns(job, area, shared, thread));
}
