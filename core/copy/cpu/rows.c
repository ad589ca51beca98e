/* Long rows: runs that are adjacent on both sides, and runs that repeat one cell. */
#include <string.h>

#include "copy/cpu/sweep.h"

enum {
    LONG_ROW = 256,       /* from here on, a call for each row costs little */
    STREAMED_ROW = 1024,  /* in shorter ones, the partial lines at the ends undo the gain */
    SEED_BYTES = 1 << 14, /* the start of a repeated row, copied from the first-level cache */
};

typedef struct rows {
    tsi_axis x;
    tsi_axis y;
} rows;

static void run(tsi_sweep *sweep, tsi_axis x,
                void (*copy_tile)(const tsi_sweep *, const void *, const tsi_tile *)) {
    const rows method = {x, tsi_sweep_take(sweep, sweep->ndim - 1)};
    const int64_t width = sweep->tuning.threads > 1
                              ? tsi_units_in(sweep->tuning.tile_bytes, x.destination)
                              : x.extent;
    const tsi_plane plane = {
        .x = {x.extent, width, tsi_min(tsi_units_in(LONG_ROW, x.destination), x.extent)},
        .y = {method.y.extent, tsi_units_in(sweep->tuning.tile_bytes, x.extent * x.destination), 1},
        .copy_tile = copy_tile,
        .method = &method,
    };
    tsi_sweep_run(sweep, &plane);
}

static void copy_run(const tsi_sweep *sweep, char *to, const char *from, int64_t bytes) {
    if (sweep->tuning.streaming && bytes >= STREAMED_ROW) {
        sweep->tuning.kernels->stream(to, from, bytes);
    } else {
        memcpy(to, from, (size_t)bytes);
    }
}

static void copy_rows(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const rows plane = *(const rows *)method;
    const int64_t bytes = tile->width * plane.x.destination;
    for (int64_t y = tile->y; y < tile->y + tile->height; y++) {
        const char *from = tile->source + tile->x * plane.x.source + y * plane.y.source;
        char *to = tile->destination + tile->x * plane.x.destination + y * plane.y.destination;
        if (sweep->decoder) {
            sweep->tuning.kernels->decode(sweep->decoder, to, from, bytes);
        } else {
            copy_run(sweep, to, from, bytes);
        }
    }
}

bool tsi_copy_rows(tsi_sweep *sweep) {
    if (sweep->cell < (sweep->decoder ? 2 * TSI_LANE : LONG_ROW) && sweep->ndim > 0) {
        return false;
    }
    const int64_t size = sweep->item_size;
    run(sweep, (tsi_axis){sweep->cell / size, size, size}, copy_rows);
    return true;
}

/* A word full of a cell of 1, 2, 4 or 8 bytes. */
static uint64_t spread(const char *from, int64_t cell) {
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    switch (cell) {
    case 1:
        return (uint8_t)*from * UINT64_C(0x0101010101010101);
    case 2:
        memcpy(&two, from, sizeof two);
        return two * UINT64_C(0x0001000100010001);
    case 4:
        memcpy(&four, from, sizeof four);
        return four * UINT64_C(0x0000000100000001);
    default:
        memcpy(&eight, from, sizeof eight);
        return eight;
    }
}

/* Starts a row of at least two lanes, and returns how many bytes of it are done. */
static int64_t seed_row(const tsi_sweep *sweep, char *to, const char *from, int64_t bytes) {
    const int64_t cell = sweep->cell;
    if (sweep->decoder) {
        tsi_decoder_run(sweep->decoder, to, from, cell);
        from = to;
    }
    if (cell > 8 || (cell & (cell - 1))) {
        memmove(to, from, (size_t)cell);
        return cell;
    }
    const uint64_t word = spread(from, cell);
    const uint64_t words[4] = {word, word, word, word};
    const int64_t seeded = tsi_min(bytes, SEED_BYTES);
    for (int64_t at = 0; at < seeded - (int64_t)sizeof words; at += sizeof words) {
        memcpy(to + at, words, sizeof words);
    }
    memcpy(to + seeded - sizeof words, words, sizeof words);
    return seeded;
}

static void repeat_cells(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const rows plane = *(const rows *)method;
    const int64_t bytes = tile->width * sweep->cell;
    for (int64_t y = tile->y; y < tile->y + tile->height; y++) {
        const char *from = tile->source + y * plane.y.source;
        char *to = tile->destination + tile->x * sweep->cell + y * plane.y.destination;
        if (sweep->cell == 1 && !sweep->decoder) {
            memset(to, *from, (size_t)bytes);
            continue;
        }
        int64_t done = seed_row(sweep, to, from, bytes);
        int64_t seed = done;
        for (; done < bytes; done += seed, seed = seed < SEED_BYTES ? done : seed) {
            memcpy(to + done, to, (size_t)tsi_min(seed, bytes - done));
        }
    }
}

bool tsi_copy_repeats(tsi_sweep *sweep) {
    const tsi_axis x = sweep->axes[sweep->ndim - 1];
    const int64_t cell = sweep->cell;
    const int64_t least = cell > 8 || (cell & (cell - 1)) ? 64 * cell : 2 * TSI_LANE;
    if (x.source != 0 || x.destination != cell || x.extent * cell < least) {
        return false;
    }
    run(sweep, tsi_sweep_take(sweep, sweep->ndim - 1), repeat_cells);
    return true;
}
