/* Launches that transpose through shared memory: which axes make up a tile, and its shape. */
#include "copy/gpu/launch.h"

#include <stdlib.h>

enum {
    MOST_CHUNKS = TSI_BLOCK_THREADS * TSI_TILE_TURNS, /* in a tile */
    MOST_FLAT_UNITS = 128,  /* in a row that is moved as part of a flat run */
    MOST_TILES_ACROSS = 16, /* for successive blocks to go that way */
};

/* Axes that together are contiguous in the source (x) or in the destination (y), fastest first. */
typedef struct side {
    int64_t units;
    int32_t count;
    int8_t axes[TSI_MOST_DIGITS];
} side;

enum method { WIDE, FLAT_SOURCE, FLAT_DESTINATION };

typedef struct candidate {
    enum method method;
    side x;
    side y;
    int64_t pitch; /* units in a row of the tile */
    int64_t groups;
    int32_t skewed; /* 1 if a run of the destination may start off a multiple of 16 */
    int64_t runs;   /* of the source, in a tile */
    int64_t threads;
    int64_t across;
    int64_t down;
    double score; /* about the share of the memory's speed that it should reach */
} candidate;

typedef struct problem {
    const tsi_run_layout *runs;
    const char *destination;
    int32_t rows;   /* in a group */
    int32_t x_axis; /* -1 if the source is contiguous along none */
} problem;

static bool has_axis(const side *part, int32_t axis) {
    for (int32_t i = 0; i < part->count; i++) {
        if (part->axes[i] == axis) {
            return true;
        }
    }
    return false;
}

static side side_of(const tsi_run_layout *runs, int32_t axis) {
    return axis < 0 ? (side){.units = 1} : (side){runs->axes[axis].extent, 1, {(int8_t)axis}};
}

/* Adds the free axis that continues a side, if there is one. The source may run backwards along it,
 * since the destination's rows can be taken in any order. */
static bool extend(const tsi_run_layout *runs, candidate *tile, side *part) {
    for (int32_t i = 0; i < runs->ndim; i++) {
        const tsi_axis *axis = &runs->axes[i];
        const int64_t stride = part == &tile->x ? llabs(axis->source) : axis->destination;
        if (stride == part->units * runs->unit && !has_axis(&tile->x, i) &&
            !has_axis(&tile->y, i)) {
            part->axes[part->count++] = (int8_t)i;
            part->units *= axis->extent;
            return true;
        }
    }
    return false;
}

static int32_t find_skew(const problem *task, const candidate *tile) {
    uint64_t starts = (uintptr_t)task->destination;
    for (int32_t i = 0; i < task->runs->ndim; i++) {
        const bool within_run =
            has_axis(&tile->y, i) || (tile->method == FLAT_DESTINATION && has_axis(&tile->x, i));
        starts |= within_run ? 0 : (uint64_t)task->runs->axes[i].destination;
    }
    return starts % TSI_CHUNK != 0;
}

static int64_t smaller(int64_t left, int64_t right) {
    return left < right ? left : right;
}

/* Short runs waste part of each burst of the memory. */
static double run_yield(int64_t bytes) {
    return (double)bytes / (double)(bytes + TSI_CHUNK);
}

/* Scores a tile that has room for `chunks`, and keeps it if it is the best so far. */
static void consider(const problem *task, candidate *tile, int64_t chunks, int64_t read_units,
                     int64_t written_units, candidate *best) {
    const int32_t unit = task->runs->unit;
    tile->threads = tsi_round_up(tsi_divide_up(chunks, TSI_TILE_TURNS), TSI_WARP);
    const int64_t room = tile->across * tile->down * tile->threads * TSI_TILE_TURNS * task->rows;
    const double filled = (double)(tile->x.units * tile->y.units) / (double)room;
    tile->score = filled * run_yield(read_units * unit) * run_yield(written_units * unit);
    if (tile->score > best->score) {
        *best = *tile;
    }
}

/* Cuts `chunks` into `*count` equal lengths of at most `most`. Where there are several, each starts
 * on a cache line if they are long, and otherwise on a sector if `in_pairs`. */
static int64_t share_out(int64_t chunks, int64_t most, bool in_pairs, int64_t *count) {
    if (chunks <= most) {
        *count = 1;
        return chunks;
    }
    const int64_t multiple = most >= 32 ? 8 : most >= 2 && in_pairs ? 2 : 1;
    *count = tsi_divide_up(chunks, most / multiple * multiple);
    return tsi_round_up(tsi_divide_up(chunks, *count), multiple);
}

/* Makes a tile at most `most_rows` high, halo included. */
static void cut_down(const problem *task, int64_t most_rows, candidate *tile) {
    const int64_t reach = tile->y.units + (tile->skewed ? task->rows - 1 : 0);
    tile->groups = share_out(tsi_divide_up(reach, task->rows),
                             most_rows / task->rows - tile->skewed, !tile->skewed, &tile->down);
}

static void consider_wide(const problem *task, candidate *best) {
    const tsi_run_layout *runs = task->runs;
    candidate tile = {WIDE, side_of(runs, task->x_axis), side_of(runs, runs->ndim - 1), .score = 0};
    for (bool grown = true; grown;) {
        side *shorter = tile.x.units < tile.y.units ? &tile.x : &tile.y;
        side *longer = shorter == &tile.x ? &tile.y : &tile.x;
        grown = extend(runs, &tile, shorter) || extend(runs, &tile, longer);
    }
    tile.skewed = find_skew(task, &tile);
    const int64_t width = tsi_divide_up(tile.x.units, task->rows);
    const int64_t least_rows = tsi_round_up(INT64_C(2) * task->rows, TSI_TILE_TURNS);
    for (int64_t most = 2; most * least_rows <= MOST_CHUNKS && most / 2 <= width; most *= 2) {
        const int64_t chunks = share_out(width, most, true, &tile.across);
        tile.pitch = chunks * task->rows;
        cut_down(task, TSI_BLOCK_THREADS / chunks * TSI_TILE_TURNS, &tile);
        tile.runs = tsi_round_up((tile.groups + tile.skewed) * task->rows, TSI_TILE_TURNS);
        consider(task, &tile, tile.runs * chunks, smaller(tile.pitch, tile.x.units),
                 smaller(tile.groups * task->rows, tile.y.units), best);
    }
}

/* The source's rows may have gaps between them, and may be single units. */
static void consider_flat_source(const problem *task, candidate *best) {
    const tsi_run_layout *runs = task->runs;
    const int64_t stride = runs->axes[runs->ndim - 1].source;
    candidate tile = {
        FLAT_SOURCE, side_of(runs, -1), side_of(runs, runs->ndim - 1), .pitch = stride / runs->unit,
        .runs = 1,   .across = 1};
    if (tile.pitch < 2 || tile.pitch > MOST_FLAT_UNITS ||
        stride * tile.y.units > TSI_LAUNCH_BYTES) {
        return;
    }
    while (tile.x.units < tile.pitch && extend(runs, &tile, &tile.x)) {
    }
    if (tile.x.units <= tile.pitch) {
        tile.skewed = find_skew(task, &tile);
        cut_down(task, MOST_CHUNKS / tile.pitch * task->rows, &tile);
        const int64_t height = smaller(tile.groups * task->rows, tile.y.units);
        consider(task, &tile, (tile.groups + tile.skewed) * tile.pitch, height * tile.pitch, height,
                 best);
    }
}

static void consider_flat_destination(const problem *task, candidate *best) {
    const tsi_run_layout *runs = task->runs;
    const tsi_axis *along = &runs->axes[task->x_axis];
    candidate tile = {FLAT_DESTINATION, side_of(runs, task->x_axis), side_of(runs, runs->ndim - 1),
                      .pitch = along->destination / runs->unit, .down = 1};
    if (along->source < 0 || tile.pitch > MOST_FLAT_UNITS) {
        return;
    }
    while (tile.y.units < tile.pitch && extend(runs, &tile, &tile.y)) {
    }
    if (tile.y.units == tile.pitch) {
        tile.skewed = find_skew(task, &tile);
        /* A run that is not aligned touches one chunk more than it fills. */
        tile.groups = share_out(tsi_divide_up(tile.x.units, task->rows),
                                (MOST_CHUNKS - tile.skewed) / tile.pitch, true, &tile.across);
        tile.runs = tile.pitch;
        const int64_t width = smaller(tile.groups * task->rows, tile.x.units);
        consider(task, &tile, tile.groups * tile.pitch + tile.skewed, width, width * tile.pitch,
                 best);
    }
}

/* Lists the digits of x, of y and of the batch, turning x's so that the source runs forwards. */
static void list_digits(const tsi_run_layout *runs, const candidate *tile, tsi_tiling *job) {
    int32_t count = 0;
    for (int32_t i = 0; i < tile->x.count; i++) {
        tsi_axis axis = runs->axes[tile->x.axes[i]];
        if (axis.source < 0) {
            job->operands.source += (axis.extent - 1) * axis.source;
            job->operands.destination += (axis.extent - 1) * axis.destination;
            axis = (tsi_axis){axis.extent, -axis.source, -axis.destination};
        }
        job->digits[count++] = tsi_digit_make(axis);
    }
    for (int32_t i = 0; i < tile->y.count; i++) {
        job->digits[count++] = tsi_digit_make(runs->axes[tile->y.axes[i]]);
    }
    for (int32_t i = runs->ndim - 1; i >= 0; i--) {
        if (!has_axis(&tile->x, i) && !has_axis(&tile->y, i)) {
            job->digits[count++] = tsi_digit_make(runs->axes[i]);
        }
    }
    job->x_digits = tile->x.count;
    job->y_digits = tile->y.count;
    job->batch_digits = count - tile->x.count - tile->y.count;
}

/* True if every run, on both sides, starts and ends on a multiple of 16. */
static bool is_even(const tsi_tiling *job, const candidate *tile, int32_t unit) {
    uint64_t ends = (uintptr_t)job->operands.source | (uint64_t)job->run_bytes;
    ends |= tile->method == FLAT_DESTINATION ? 0 : (uint64_t)(tile->y.units * unit);
    const int32_t count = job->x_digits + job->y_digits + job->batch_digits;
    for (int32_t i = job->x_digits + (job->flat ? job->y_digits : 0); i < count; i++) {
        ends |= (uint64_t)job->digits[i].source;
    }
    return !tile->skewed && ends % TSI_CHUNK == 0;
}

static void describe(const problem *task, const candidate *tile, tsi_tiling *job) {
    const int32_t unit = task->runs->unit;
    list_digits(task->runs, tile, job);
    job->width = (int32_t)tile->x.units;
    job->height = (int32_t)tile->y.units;
    job->tiles_across = tsi_divisor_make(tile->across);
    job->tiles_down = tsi_divisor_make(tile->down);
    /* Tiles that share sectors should run at about the same time, above all if they write them. */
    job->across_first = tile->across <= MOST_TILES_ACROSS && tile->across < tile->down;
    job->group_chunks = tsi_divisor_make(tile->pitch);
    job->groups = tsi_divisor_make(tile->groups);
    job->flat = tile->method == FLAT_SOURCE;
    job->halo = tile->skewed;
    job->row_chunks = tsi_divisor_make(tsi_divide_up(tile->pitch, task->rows));
    job->runs = (int32_t)tile->runs;
    job->run_bytes =
        (int32_t)((tile->x.units + (job->flat ? (tile->y.units - 1) * tile->pitch : 0)) * unit);
    job->threads = (int32_t)tile->threads;
    const int64_t chunks = tile->threads * TSI_TILE_TURNS;
    job->table_offset = (int32_t)tsi_round_up(
        chunks * TSI_CHUNK + chunks / tile->pitch * TSI_TILE_PAD(unit), sizeof(uint64_t));
}

static void name_launch(const candidate *tile, int32_t unit, tsi_launch *launch) {
    const tsi_tiling *job = &launch->arguments.tiling;
    static const char *const kernels[2][2] = {{"transpose", "transpose_even"},
                                              {"interleave", "interleave_even"}};
    launch->kernel = kernels[tile->method == FLAT_DESTINATION][is_even(job, tile, unit)];
    launch->unit = unit;
    const int64_t starts = tile->runs + (tile->method == FLAT_DESTINATION ? 1 : tile->pitch);
    launch->shared_bytes = (uint32_t)(job->table_offset + starts * (int64_t)sizeof(uint64_t));
    launch->threads = (uint32_t)tile->threads;
    launch->blocks = (uint32_t)(tile->across * tile->down);
    for (int32_t i = 0; i < job->batch_digits; i++) {
        launch->blocks *= job->digits[job->x_digits + job->y_digits + i].extent.value;
    }
}

/* The score below which threads that work alone do better. Their speed falls with the number of
 * cache lines from which a warp's units come. */
static double least_score(const tsi_run_layout *runs) {
    const tsi_axis *innermost = &runs->axes[runs->ndim - 1];
    const int64_t apart = smaller(llabs(innermost->source), TSI_GPU_LINE);
    const int64_t lines = 1 + (smaller(innermost->extent, TSI_WARP) - 1) * apart / TSI_GPU_LINE;
    const double score = 3.0 * runs->unit / (double)lines;
    return score < 0.5 ? score : 0.5;
}

bool tsi_launch_tiles(const tsi_run_layout *runs, tsi_launch *launch) {
    const int32_t last = runs->ndim - 1;
    if (last < 0 || runs->run != runs->unit || runs->axes[last].destination != runs->unit) {
        return false;
    }
    problem task = {runs, launch->arguments.operands.destination, TSI_CHUNK / runs->unit, -1};
    for (int32_t i = 0; i < last; i++) {
        task.x_axis = llabs(runs->axes[i].source) == runs->unit ? i : task.x_axis;
    }
    candidate best = {.score = least_score(runs)};
    consider_flat_source(&task, &best);
    if (task.x_axis >= 0) {
        consider_flat_destination(&task, &best);
        consider_wide(&task, &best);
    }
    if (best.groups == 0) {
        return false;
    }
    describe(&task, &best, &launch->arguments.tiling);
    name_launch(&best, runs->unit, launch);
    return true;
}
