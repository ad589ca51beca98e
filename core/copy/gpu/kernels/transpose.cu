/* Transpositions. The tile's rows are the source's, and its columns the destination's rows.
 *
 * A source whose rows are short and follow each other, such as pixels, is read as one flat run.
 * Where the destination's rows are not aligned, each column shifts its pieces up to where they are,
 * and the tile has one more group on top, the halo, for them to reach into.
 */
#include "tile.cuh"

typedef struct frame {
    int32_t x; /* of the tile's first unit */
    int32_t y;
    int32_t columns;
    int32_t runs;      /* of the source */
    int32_t first_run; /* the runs [first_run, end_run) exist */
    int32_t end_run;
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
    area.runs = job->flat ? 1 : (groups + halo(job)) * ROWS;
    area.first_run = job->flat ? 0 : most(0, -area.y);
    area.end_run = least(area.runs, job->height - area.y);
    return area;
}

DEVICE void find_starts(const tsi_tiling *job, corner at, frame area, tile *shared,
                        int32_t thread) {
    ROLLED for (int32_t i = thread; i < area.runs + area.columns; i += TSI_BLOCK_THREADS) {
        const offsets batch = locate_batch(job, at);
        if (i >= area.runs) {
            const uint32_t x = (uint32_t)(area.x + i - area.runs);
            shared->starts[i] =
                batch.destination + locate(job->digits, job->x_digits, x).destination;
        } else {
            const uint32_t y = job->flat ? 0 : (uint32_t)most(0, area.y + i);
            shared->starts[i] =
                batch.source + locate(job->digits + job->x_digits, job->y_digits, y).source;
        }
    }
}

DEVICE void load_rows(const tsi_tiling *job, frame area, tile *shared, uint32_t thread) {
    const int32_t start = (job->flat ? area.y * (int32_t)job->group_chunks.value : area.x) * UNIT;
    window views[TURNS] = {0};
    bool loaded[TURNS];
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        uint32_t run = thread + turn * TSI_BLOCK_THREADS;
        const int32_t offset = start + (int32_t)take_digit(&run, job->run_chunks) * TSI_CHUNK;
        loaded[turn] = (int32_t)run >= area.first_run && (int32_t)run < area.end_run &&
                       (uint32_t)offset < (uint32_t)job->run_bytes;
        if (loaded[turn]) {
            open_window(&job->operands, job->operands.source + shared->starts[run] + offset, 0,
                        least(TSI_CHUNK, job->run_bytes - offset), &views[turn]);
        }
    }
    UNROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        if (loaded[turn]) {
            const chunk value = read_window(&views[turn]);
            char *place = shared->bytes + chunk_place(job, thread + turn * TSI_BLOCK_THREADS);
            UNROLLED for (int32_t i = 0; i < TSI_CHUNK / PAD; i++) {
                ((word *)place)[i] = piece_of(value, i, PAD);
            }
        }
    }
}

/* A piece of a column, whose units from the `above`th on lie `skip` bytes further. */
DEVICE chunk read_column(const char *top, int32_t row_bytes, int32_t above, int32_t skip) {
    chunk value = {{0, 0, 0, 0}};
    UNROLLED for (int32_t row = 0; row < ROWS; row++) {
        const char *place = top + row * row_bytes + (row >= above ? skip : 0);
        add_piece(&value, row, UNIT, *(const unit *)place);
    }
    return value;
}

DEVICE void store_columns(const tsi_tiling *job, frame area, const tile *shared, uint32_t thread) {
    const int32_t row_bytes = (int32_t)job->group_chunks.value * UNIT;
    ROLLED for (int32_t turn = 0; turn < TURNS; turn++) {
        uint32_t column = thread + turn * TSI_BLOCK_THREADS;
        const int32_t group = (int32_t)take_digit(&column, job->groups);
        if ((int32_t)column >= area.columns) {
            return;
        }
        char *line = job->operands.destination + shared->starts[area.runs + (int32_t)column];
        const int32_t above = misalignment(line) / UNIT;
        const int32_t row = (group + halo(job)) * ROWS - above;
        const int32_t y = area.y + row;
        if (y < job->height) {
            const char *top =
                shared->bytes + row * row_bytes + (int32_t)column * UNIT + group * PAD;
            const chunk value = halo(job) ? read_column(top, row_bytes, above, PAD)
                                          : read_column(top, row_bytes, 0, 0);
            store_chunk(line + y * UNIT, flip_signs(value, &job->operands), most(0, -y) * UNIT,
                        least(ROWS, job->height - y) * UNIT);
        }
    }
}

KERNEL(tsi_tiling, TILES_AT_ONCE) {
    SHARED tile shared;
    const corner at = find_corner(job, block);
    const frame area = find_frame(job, at);
    EACH_THREAD(find_starts(job, at, area, &shared, (int32_t)thread));
    BARRIER();
    EACH_THREAD(load_rows(job, area, &shared, thread));
    BARRIER();
    EACH_THREAD(store_columns(job, area, &shared, thread));
}
