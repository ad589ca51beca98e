/* Layouts in which the source runs along other axes than the destination. Three ways, by size:
 *
 *   small planes    one list of rows serves them all
 *   within a cache  tiles go straight to the destination
 *   beyond it       a tile goes through a buffer, so that memory sees long runs on both sides
 */
#include <stdlib.h>
#include <string.h>

#include "copy/cpu/cells.h"
#include "copy/cpu/runs.h"

enum {
    LARGEST_CELL = 64,
    MOST_LISTED = 128, /* rows of either side, with room for a remainder beside them */
    REMAINDER = 2 * TSI_LANE,
    SMALL_PLANE = 16384, /* bytes */
    SCALAR_STRIP = 8,    /* source rows */
    BUFFERED_ROW = 512,  /* bytes of a destination row in one tile */
    ROWS_AHEAD = 4,
    FEW_CHANNELS = 8,
};

typedef struct transposition {
    tsi_runs runs;
    void (*kernel)(const tsi_transposition *tile, int64_t cell); /* NULL: cell by cell */
    int64_t across; /* the least width and height of a block */
    int64_t down;
    /* For small planes. */
    tsi_axis batch;
    tsi_transposition plane;
    /* For buffered tiles: each thread has a list of `most_rows` offsets, then a buffer. */
    char *scratch;
    int64_t scratch_bytes;
    int64_t most_rows;
} transposition;

static int64_t round_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
}

static void copy_small_planes(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const transposition *how = method;
    tsi_transposition plane = how->plane;
    for (int64_t y = tile->y; y < tile->y + tile->height; y++) {
        plane.source = tile->source + y * how->batch.source;
        plane.destination = tile->destination + y * how->batch.destination;
        how->kernel(&plane, sweep->cell);
    }
}

static void run_small_planes(tsi_sweep *sweep, transposition *how) {
    const int64_t width = how->runs.x.extent;
    const int64_t height = how->runs.y.extent;
    int64_t rows[2][MOST_LISTED];
    tsi_run_list_rows(&how->runs.x, 0, width, rows[0]);
    tsi_run_list_rows(&how->runs.y, 0, height, rows[1]);
    how->plane = (tsi_transposition){NULL, rows[0], NULL, rows[1], width, height};
    how->batch = tsi_sweep_take(sweep, sweep->ndim - 1);
    const int64_t planes = tsi_units_in(sweep->tuning.tile_bytes, width * height * sweep->cell);
    tsi_sweep_run(sweep,
                  &(tsi_plane){{1, 1, 1}, {how->batch.extent, planes, 1}, copy_small_planes, how});
}

static void copy_direct(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const transposition *how = method;
    int64_t rows[2][MOST_LISTED + REMAINDER];
    tsi_transposition block = {NULL, rows[0], tile->destination + tile->x * sweep->cell, rows[1],
                               .width = tile->width};
    tsi_run_list_rows(&how->runs.x, tile->x, tile->width, rows[0]);
    for (int64_t y = 0; y < tile->height; y += block.height) {
        block.height = tile->height - y < MOST_LISTED + REMAINDER ? tile->height - y : MOST_LISTED;
        block.source = tile->source + (tile->y + y) * sweep->cell;
        tsi_run_list_rows(&how->runs.y, tile->y + y, block.height, rows[1]);
        how->kernel(&block, sweep->cell);
    }
}

/* Rows that lie a multiple of this apart compete for a few sets of the first-level cache. */
static bool rows_collide(const tsi_run *run) {
    return run->row_strides[0] % 512 == 0;
}

static void run_direct(const tsi_sweep *sweep, const transposition *how) {
    const int64_t width = rows_collide(&how->runs.x) ? 32 : MOST_LISTED;
    const int64_t height =
        round_up(tsi_units_in(sweep->tuning.tile_bytes, width * sweep->cell), TSI_LANE);
    tsi_sweep_run(sweep,
                  &(tsi_plane){{how->runs.x.extent, width, tsi_min(REMAINDER, how->runs.x.extent)},
                               {how->runs.y.extent, height, how->down},
                               copy_direct,
                               how});
}

/* For cells of other sizes, and sources with gaps. The buffer's rows are `pitch` apart. */
static void transpose_cells(const tsi_transposition *strip, int64_t cell, int64_t stride,
                            int64_t pitch) {
    int64_t offsets[2 * SCALAR_STRIP][2];
    for (int64_t x = 0; x < strip->width; x++) {
        offsets[x][0] = strip->source_rows[x];
        offsets[x][1] = x * cell;
    }
    tsi_cells_move(&(tsi_cells){.source = strip->source,
                                .destination = strip->destination,
                                .size = cell,
                                .x = {strip->width, 0, 0},
                                .y = {strip->height, stride, pitch},
                                .offsets = (const int64_t(*)[2])offsets});
}

/* Reads a few source rows at a time, each from end to end, as the prefetchers like it. */
static void fill_buffer(const tsi_sweep *sweep, const transposition *how, const tsi_tile *tile,
                        char *buffer, const int64_t *buffer_rows, int64_t pitch) {
    const int64_t together =
        tsi_max(how->across, tsi_max(SCALAR_STRIP, how->kernel ? TSI_CACHE_LINE / sweep->cell : 0));
    int64_t source_rows[2 * 128];
    tsi_transposition strip = {.source = tile->source + tile->y * how->runs.y.stride,
                               .source_rows = source_rows,
                               .destination_rows = buffer_rows,
                               .height = tile->height};
    for (int64_t x = 0; x < tile->width; x += strip.width) {
        strip.width = tile->width - x < 2 * together ? tile->width - x : together;
        strip.destination = buffer + x * sweep->cell;
        tsi_run_list_rows(&how->runs.x, tile->x + x, strip.width, source_rows);

        /* Too few rows for a block are padded. What that writes past the end of each row in the
         * buffer is covered by the next row, or never read. */
        for (; strip.width < how->across; strip.width++) {
            source_rows[strip.width] = source_rows[0];
        }
        if (how->kernel) {
            how->kernel(&strip, sweep->cell);
        } else {
            transpose_cells(&strip, sweep->cell, how->runs.y.stride, pitch);
        }
    }
}

static void write_row(const tsi_sweep *sweep, char *to, int64_t stride, char *from, int64_t cells) {
    const int64_t bytes = cells * sweep->cell;
    if (sweep->decoder) {
        sweep->tuning.kernels->decode(sweep->decoder, from, from, bytes);
    }
    if (stride != sweep->cell) {
        tsi_cells_move(
            &(tsi_cells){from, to, sweep->cell, .x = {cells, sweep->cell, stride}, .y = {1, 0, 0}});
    } else if (sweep->tuning.streaming) {
        sweep->tuning.kernels->stream(to, from, bytes);
    } else {
        memcpy(to, from, (size_t)bytes);
    }
}

/* Asks for the lines that writing a row will have to read: when streaming, only partial ones. */
static void prefetch_row(const tsi_sweep *sweep, const char *row, int64_t bytes) {
    for (int64_t at = 0; !sweep->tuning.streaming && at < bytes; at += TSI_CACHE_LINE) {
        __builtin_prefetch(row + at, 1);
    }
    if ((uintptr_t)row % TSI_CACHE_LINE != 0) {
        __builtin_prefetch(row, 1);
    }
    if ((uintptr_t)(row + bytes) % TSI_CACHE_LINE != 0) {
        __builtin_prefetch(row + bytes, 1);
    }
}

static void copy_buffered(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const transposition *how = method;
    const int64_t stride = how->runs.x.stride;
    int64_t *rows = (int64_t *)(how->scratch + tile->thread * how->scratch_bytes);
    char *buffer = (char *)(rows + how->most_rows);

    /* Short rows that are adjacent in the destination leave as one. Others are an odd number of
     * lines apart, which spreads a column over all the sets of the cache. */
    const int64_t bytes = tile->width * sweep->cell;
    const bool as_one = how->runs.y.count == 1 && bytes <= BUFFERED_ROW &&
                        how->runs.y.row_strides[0] == tile->width * stride;
    const int64_t pitch = as_one ? bytes : round_up(bytes, TSI_CACHE_LINE) | TSI_CACHE_LINE;
    for (int64_t y = 0; y < tile->height; y++) {
        rows[y] = y * pitch;
    }
    fill_buffer(sweep, how, tile, buffer, rows, pitch);

    char *to = tile->destination + tile->x * stride;
    tsi_run_list_rows(&how->runs.y, tile->y, as_one ? 1 : tile->height, rows);
    if (as_one) {
        write_row(sweep, to + rows[0], stride, buffer, tile->width * tile->height);
        return;
    }
    for (int64_t y = 0; y < tile->height; y++) {
        if (y + ROWS_AHEAD < tile->height) {
            prefetch_row(sweep, to + rows[y + ROWS_AHEAD], bytes);
        }
        write_row(sweep, to + rows[y], stride, buffer + y * pitch, tile->width);
    }
}

static bool run_buffered(tsi_sweep *sweep, transposition *how) {
    const int64_t cell = sweep->cell;
    const int64_t cells = tsi_units_in(tsi_min(sweep->tuning.tile_bytes, sweep->bytes / 16), cell);
    int64_t width = tsi_max(1024 / cell, cells / how->runs.y.extent);
    width = tsi_min(round_up(width, 2 * TSI_LANE), how->runs.x.extent);
    const int64_t tallest = tsi_min(tsi_units_in(cells, width), tsi_units_in(4096, cell));
    const int64_t height = tsi_min(round_up(tallest, TSI_LANE), how->runs.y.extent);
    how->most_rows = round_up(height + how->down, TSI_CACHE_LINE / sizeof(int64_t));
    const int64_t widest = round_up((width + how->across) * cell, TSI_CACHE_LINE) | TSI_CACHE_LINE;
    how->scratch_bytes = how->most_rows * ((int64_t)sizeof(int64_t) + widest);
    char *block = malloc((size_t)(sweep->tuning.threads * how->scratch_bytes + TSI_CACHE_LINE));
    if (!block) {
        return false;
    }
    how->scratch = block + -(uintptr_t)block % TSI_CACHE_LINE;
    tsi_runs_take(sweep, &how->runs);
    tsi_sweep_run(sweep, &(tsi_plane){{how->runs.x.extent, width, tsi_min(how->across, width)},
                                      {how->runs.y.extent, height, how->down},
                                      copy_buffered,
                                      how});
    free(block);
    return true;
}

static void choose_kernel(const tsi_sweep *sweep, transposition *how) {
    const int64_t cell = sweep->cell;
    const tsi_kernels *kernels = sweep->tuning.kernels;
    if (how->runs.x.extent * cell < kernels->vector_bytes) {
        kernels = &tsi_portable_kernels; /* whose blocks are one lane wide */
    }
    const bool fits = cell <= TSI_LANE && (cell & (cell - 1)) == 0 && how->runs.y.stride == cell;
    how->kernel = fits ? kernels->transpose : NULL;
    how->across = fits ? kernels->vector_bytes >> __builtin_ctzll((uint64_t)cell) : SCALAR_STRIP;
    how->down = fits ? TSI_LANE >> __builtin_ctzll((uint64_t)cell) : SCALAR_STRIP;
}

/* A few channels are interleaved or split faster by shuffles, which stream without a buffer. */
static bool suits_shuffles(const tsi_sweep *sweep, const tsi_runs *runs) {
    const int64_t cell = sweep->cell;
    if (!sweep->tuning.kernels->shuffle || runs->x.stride != cell || cell > TSI_LANE) {
        return false;
    }
    const bool splits = runs->y.extent <= FEW_CHANNELS && cell >= 4 && runs->x.count == 1 &&
                        tsi_abs(runs->x.row_strides[0]) <= TSI_CACHE_LINE;
    const bool joins = runs->x.extent < FEW_CHANNELS && runs->x.extent * cell < 2 * TSI_LANE;
    return splits || joins;
}

bool tsi_copy_transposed(tsi_sweep *sweep) {
    const int64_t cell = sweep->cell;
    transposition how;
    if (cell > LARGEST_CELL || !tsi_runs_find(sweep, &how.runs)) {
        return false;
    }
    const tsi_run *x = &how.runs.x;
    const tsi_run *y = &how.runs.y;
    choose_kernel(sweep, &how);
    const bool small = x->extent * y->extent * cell <= SMALL_PLANE;
    const bool padded = x->extent < how.across;
    const bool tiny = x->extent * y->extent * cell < TSI_CACHE_LINE;
    if (y->extent < how.down || (padded && !how.kernel) ||
        ((!small || tiny) && suits_shuffles(sweep, &how.runs))) {
        return false;
    }
    const bool dense = x->stride == cell;
    if (how.kernel && dense && !padded && !sweep->decoder && (small || !sweep->tuning.streaming)) {
        if (cell == TSI_LANE && !small && x->count == 1 && !rows_collide(x) &&
            sweep->bytes < 1 << 20)
            return false;
        tsi_runs_take(sweep, &how.runs);
        if (small && x->extent <= MOST_LISTED && y->extent <= MOST_LISTED) {
            run_small_planes(sweep, &how);
        } else {
            run_direct(sweep, &how);
        }
        return true;
    }
    /* Otherwise the extra pass through the buffer has to earn its cost. */
    const bool repaid =
        (how.kernel && cell <= 4) || x->count > 1 || (dense && sweep->tuning.streaming);
    return !small && repaid && run_buffered(sweep, &how);
}
