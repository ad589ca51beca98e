/* Launches in which each thread works alone: which axis it steps along, and in which order the
 * threads take the rest. */
#include "copy/gpu/launch.h"

#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "copy/decode.h"
#include "tensor/dtype.h"

/* Threads that share cache lines are well served until what they leave falls out of the cache. */
enum {
    CACHED_UNITS = 4096,    /* copied before that happens */
    LEAST_THREAD_BYTES = 8, /* with fewer, finding the addresses costs more than reading again */
};

void tsi_run_layout_make(const tsi_plan *plan, tsi_run_layout *runs) {
    int64_t run = plan->item_size;
    int32_t ndim = plan->ndim;
    while (ndim > 0 && plan->axes[ndim - 1].source == run &&
           plan->axes[ndim - 1].destination == run) {
        run *= plan->axes[--ndim].extent;
    }
    uint64_t places =
        TSI_CHUNK | (uint64_t)run | (uintptr_t)plan->source | (uintptr_t)plan->destination;
    for (int32_t i = 0; i < ndim; i++) {
        runs->axes[i] = plan->axes[i];
        places |= (uint64_t)(plan->axes[i].source | plan->axes[i].destination);
    }
    runs->run = (int32_t)run;
    runs->unit = (int32_t)(places & -places);
    runs->ndim = ndim;
}

/* Axes with the fastest first. */
typedef struct loops {
    int32_t count;
    tsi_axis axes[TSI_MOST_DIGITS + 1];
} loops;

static void list_loops(const tsi_axis *axes, int32_t ndim, tsi_axis innermost, loops *list) {
    list->count = 0;
    list->axes[list->count++] = innermost;
    for (int32_t i = ndim - 1; i >= 0; i--) {
        list->axes[list->count++] = axes[i];
    }
}

/* Makes digits of the loops from `first` on, of which a thread's steps share out `stepped`. */
static void finish_nest(const loops *list, int32_t first, int32_t stepped, int64_t scale,
                        int64_t spacing, int32_t steps, tsi_nest *nest) {
    const tsi_axis along = list->axes[stepped];
    nest->step_source = along.source * spacing;
    nest->step_destination = along.destination * spacing;
    nest->stepped = stepped - first;
    nest->scale = (uint32_t)scale;
    nest->limit = (uint32_t)along.extent;
    nest->spacing = tsi_divisor_make(spacing);
    nest->threads = 1;
    nest->ndigits = 0;
    for (int32_t i = first; i < list->count; i++) {
        tsi_axis axis = list->axes[i];
        if (i == stepped) {
            axis.extent = scale == 1 ? spacing : tsi_divide_up(axis.extent, steps);
            axis.source *= scale;
            axis.destination *= scale;
        }
        nest->digits[nest->ndigits++] = tsi_digit_make(axis);
        nest->threads *= (uint32_t)axis.extent;
    }
}

/* Neighbouring threads take neighbouring places in the destination, and a thread's steps lie far
 * apart: along the axis that wastes fewest of them and keeps most threads in a row. */
static void spread_steps(const loops *list, int32_t first, int32_t steps, tsi_nest *nest) {
    int32_t best = first;
    int64_t best_spacing = 1;
    double best_score = 0;
    int64_t inside = 1;
    for (int32_t i = first; i < list->count; i++) {
        const int64_t extent = list->axes[i].extent;
        int64_t spacing = tsi_divide_up(extent, steps);
        if (spacing > TSI_BLOCK_THREADS) { /* every step's warps stay aligned */
            spacing = tsi_round_up(spacing, TSI_WARP);
        }
        const double in_a_row = (double)(inside * spacing);
        const double score =
            (double)extent / (double)(spacing * steps) * in_a_row / (in_a_row + TSI_WARP);
        if (score > best_score) {
            best = i;
            best_spacing = spacing;
            best_score = score;
        }
        inside *= extent;
    }
    finish_nest(list, first, best, 1, best_spacing, steps, nest);
}

/* Where threads in a row would leave most of what they fetch for much later, returns the loop along
 * which a thread can use up its cache line, after moving it in far enough that the rest is used
 * soon. Otherwise returns 0. */
static int32_t find_line_loop(loops *list, int32_t run) {
    if (list->count < 3 || run >= TSI_GPU_LINE) {
        return 0;
    }
    const int64_t apart = llabs(list->axes[1].source);
    const bool share_lines = apart < TSI_GPU_LINE / 2;
    int32_t found = 0;
    int64_t shortest = run > TSI_GPU_LINE / 4 ? run + 1 : TSI_GPU_LINE / 4 + 1;
    int64_t inside = list->axes[0].extent * list->axes[1].extent;
    for (int32_t i = 2; i < list->count; i++) {
        const int64_t stride = llabs(list->axes[i].source);
        const bool pays =
            share_lines ? inside >= CACHED_UNITS && list->axes[i].extent * run >= LEAST_THREAD_BYTES
                        : inside >= TSI_WARP;
        if (stride != 0 && stride < shortest && stride < apart && pays) {
            found = i;
            shortest = stride;
        }
        inside *= list->axes[i].extent;
    }
    inside = 1;
    int32_t place = 0;
    for (; place < found && (place < 2 || inside < TSI_BLOCK_THREADS); place++) {
        inside *= list->axes[place].extent;
    }
    const tsi_axis moved = list->axes[found];
    for (int32_t i = found; i > place; i--) {
        list->axes[i] = list->axes[i - 1];
    }
    list->axes[place] = moved;
    return place;
}

static void name_launch(const char *kernel, int32_t unit, const tsi_nest *nest,
                        tsi_launch *launch) {
    launch->kernel = kernel;
    launch->unit = unit;
    launch->blocks = (uint32_t)tsi_divide_up(nest->threads, TSI_BLOCK_THREADS);
    launch->threads = TSI_BLOCK_THREADS;
    launch->shared_bytes = 0;
}

void tsi_launch_gather(const tsi_run_layout *runs, tsi_launch *launch) {
    tsi_nest *nest = &launch->arguments.nest;
    const int32_t unit = runs->unit;
    const int32_t steps = TSI_GATHER_STEPS(unit);
    loops list;
    list_loops(runs->axes, runs->ndim, (tsi_axis){runs->run / unit, unit, unit}, &list);
    const int32_t first = runs->run == unit && runs->ndim > 0;
    const int32_t line_loop = find_line_loop(&list, runs->run);
    if (line_loop != 0) {
        finish_nest(&list, first, line_loop, steps, 1, steps, nest);
    } else {
        spread_steps(&list, first, steps, nest);
    }
    name_launch("gather", unit, nest, launch);
}

void tsi_launch_rows(const tsi_run_layout *runs, tsi_launch *launch) {
    tsi_nest *nest = &launch->arguments.nest;
    uint64_t starts = (uintptr_t)nest->operands.destination;
    for (int32_t i = 0; i < runs->ndim; i++) {
        starts |= (uint64_t)runs->axes[i].destination;
    }
    const int64_t most_head = starts % TSI_CHUNK == 0 ? 0 : TSI_CHUNK - runs->unit;
    const tsi_axis chunks = {tsi_divide_up(most_head + runs->run, TSI_CHUNK), TSI_CHUNK, TSI_CHUNK};
    loops list;
    list_loops(runs->axes, runs->ndim, chunks, &list);
    spread_steps(&list, 0, TSI_ROW_STEPS, nest);
    nest->row_bytes = runs->run;
    name_launch("rows", 1, nest, launch);
}

bool tsi_encoding_is_flips(const tsi_plan *plan) {
    return !(plan->encoding & TSPAN_BYTESWAPPED) && tsi_negation_of(plan->dtype) == TSI_FLIP_SIGNS;
}

void tsi_launch_decode(const tsi_plan *plan, tsi_launch *launch) {
    tsi_decoding *job = &launch->arguments.decoding;
    const uint32_t code = tsi_dtype_code(plan->dtype);
    const int32_t bytes = tsi_dtype_bits(plan->dtype) / (code == kDLComplex ? 16 : 8);
    uint64_t places = (uintptr_t)plan->destination;
    for (int32_t i = 0; i < plan->ndim; i++) {
        places |= (uint64_t)plan->axes[i].destination;
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a type under 8 bits has no encoding */
    job->parts = (int32_t)(plan->item_size / bytes);
    job->part_bytes = bytes;
    job->in_words = 8 % bytes == 0 && places % (uint64_t)bytes == 0;
    job->swapped = (plan->encoding & TSPAN_BYTESWAPPED) != 0;
    job->negated =
        (plan->encoding & TSPAN_NEGATED ? 3 : 0) ^ (plan->encoding & TSPAN_CONJUGATED ? 2 : 0);
    job->negation = tsi_negation_of(plan->dtype);
    job->nest.operands =
        (tsi_operands){.source = plan->destination, .destination = plan->destination};

    loops list;
    list_loops(plan->axes, plan->ndim, (tsi_axis){1, 0, 0}, &list);
    spread_steps(&list, plan->ndim > 0, TSI_DECODE_STEPS, &job->nest);
    name_launch("decode", 1, &job->nest, launch);
}
