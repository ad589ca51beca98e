/* Launches of the kernels that work item by item: one conversion, or many small copies. */
#include "copy/gpu/items.h"

#include <stdlib.h>

#include "copy/convert.h"
#include "copy/gpu/transfer.h"

_Static_assert(sizeof(tsi_many) <= 4096, "the arguments of a launch are limited");

/* A copy of more items keeps the GPU busy for longer than its own launch would take. */
enum { MOST_SMALL_ITEMS = 1 << 18 };

enum { MOST_STEPS = 8, MOST_ROUNDS = 4, LEAST_THREADS_FOR_ROUNDS = 1 << 19 };

/* ---- Rules --------------------------------------------------------------------------------- */

/* Has a bit set for each power of two to which some item of that side is not aligned. */
static uint64_t places_of(const tsi_plan *plan, enum tsi_side side, int32_t ndim) {
    uint64_t places = side == TSI_SOURCE ? (uintptr_t)plan->source : (uintptr_t)plan->destination;
    for (int32_t i = 0; i < ndim; i++) {
        places |= (uint64_t)(side == TSI_SOURCE ? plan->axes[i].source : plan->axes[i].destination);
    }
    return places;
}

/* Calls each `unit` bytes of a run an item. */
static void regroup(const tsi_run_layout *runs, int32_t unit, tsi_plan *plan) {
    plan->count = tsi_plan_bytes(plan) / unit;
    plan->item_size = plan->source_item_size = unit;
    plan->ndim = runs->ndim;
    if (runs->run > unit) {
        plan->axes[plan->ndim++] = (tsi_axis){runs->run / unit, unit, unit};
    }
}

tsi_item_rule tsi_items_prepare(tsi_plan *plan, bool checks) {
    tsi_run_layout runs;
    if (!checks && plan->dtype == plan->source_dtype) {
        tsi_run_layout_make(plan, &runs);
        if (plan->dtype != TSPAN_BOOL) {
            regroup(&runs, runs.unit, plan);
            const uint8_t word = (uint8_t)(TSI_UINT8 + __builtin_ctz((unsigned)runs.unit) % 4);
            return (tsi_item_rule){runs.unit == TSI_CHUNK ? TSI_MOVE_CHUNKS : TSI_CONVERT, word,
                                   word, 0};
        }
        if (runs.unit >= 4) {
            regroup(&runs, 4, plan);
            return (tsi_item_rule){TSI_CONVERT_BOOLS, TSI_UINT32, TSI_UINT32, 0};
        }
    }
    const bool is_aligned =
        places_of(plan, TSI_SOURCE, plan->ndim) % (uint64_t)plan->source_item_size == 0 &&
        (checks || places_of(plan, TSI_DESTINATION, plan->ndim) % (uint64_t)plan->item_size == 0);
    const int flags = (plan->encoding & TSPAN_BYTESWAPPED ? TSI_SWAPPED : 0) |
                      (plan->encoding & TSPAN_NEGATED ? TSI_NEGATED : 0) |
                      (is_aligned ? 0 : TSI_UNALIGNED);
    return (tsi_item_rule){checks ? TSI_CHECK : TSI_CONVERT, tsi_scalar_of(plan->source_dtype),
                           tsi_scalar_of(plan->dtype), (uint8_t)flags};
}

/* ---- One conversion ------------------------------------------------------------------------ */

/* The axis, other than y, that is fastest in the source. */
static int32_t choose_x(const tsi_plan *plan) {
    int32_t best = plan->ndim - 2;
    for (int32_t i = best - 1; i >= 0; i--) {
        best = llabs(plan->axes[i].source) < llabs(plan->axes[best].source) ? i : best;
    }
    return best;
}

static tsi_move move_along(tsi_axis axis, int64_t items) {
    return (tsi_move){axis.source * items, axis.destination * items};
}

/* A digit that counts `extent` moves of `items` each along an axis. One that counts a single move
 * is not kept. */
static tsi_plane_digit *add_digit(tsi_conversion *job, tsi_axis axis, int64_t extent,
                                  int64_t items) {
    tsi_plane_digit *added = &job->digits[job->ndigits];
    *added = (tsi_plane_digit){
        tsi_digit_make((tsi_axis){extent, axis.source * items, axis.destination * items}), 0, 0};
    job->threads *= (uint32_t)extent;
    job->ndigits += extent > 1;
    return added;
}

/* Threads in a row along y. In a transposition they are only enough to fill the sectors that they
 * write, which leaves the rest of a warp to fill those that it reads. */
static int64_t choose_row_threads(const tsi_plan *plan, tsi_axis x, tsi_axis y, bool packs) {
    const int64_t all = tsi_divide_up(y.extent, TSI_LANES);
    if (x.extent > MOST_STEPS && llabs(x.source) < llabs(y.source)) {
        return tsi_clamp(all, 1, packs && plan->item_size > 1 ? 4 : 8);
    }
    return packs ? all : tsi_clamp(all, 1, TSI_WARP);
}

static void lay_out_plane(const tsi_plan *plan, tsi_axis x, tsi_axis y, tsi_conversion *job) {
    const int64_t row = choose_row_threads(plan, x, y, job->packs);
    const int64_t column = tsi_clamp(TSI_WARP / row, 1, x.extent);
    const int64_t blocks_across = tsi_divide_up(x.extent, column * MOST_STEPS);
    const int64_t steps = tsi_divide_up(x.extent, column * blocks_across);
    const int64_t thread_y = job->packs ? TSI_LANES : 1;
    job->width = (uint32_t)x.extent;
    job->height = (uint32_t)y.extent;
    job->steps = (int32_t)steps;
    job->step = move_along(x, column);
    job->step_x = tsi_divisor_make(column);
    job->lane_y = (uint32_t)(job->packs ? 1 : row);
    job->lane = move_along(y, job->lane_y);
    add_digit(job, y, row, thread_y)->y = (uint32_t)thread_y;
    add_digit(job, x, column, 1)->x = 1;
    add_digit(job, y, tsi_divide_up(y.extent, row * TSI_LANES), row * TSI_LANES)->y =
        (uint32_t)(row * TSI_LANES);
    add_digit(job, x, blocks_across, column * steps)->x = (uint32_t)(column * steps);
}

/* After only a few steps, as over the channels of a pixel, a thread has spent more on finding its
 * start than on its items. So it takes over part of a digit that never leads out of the plane. */
static void add_rounds(tsi_conversion *job) {
    const bool has_whole_rows = job->packs && job->height % TSI_LANES == 0;
    for (int32_t i = job->ndigits - 1; i >= 0; i--) {
        tsi_plane_digit *own = &job->digits[i];
        const uint32_t extent = own->digit.extent.value;
        uint32_t rounds = MOST_ROUNDS;
        while (rounds > 1 && extent % rounds != 0) {
            rounds--;
        }
        const bool is_whole_row = has_whole_rows && own->y * extent == job->height;
        if (rounds > 1 && own->x == 0 && (own->y == 0 || is_whole_row)) {
            const int64_t left = extent / rounds;
            own->digit.extent = tsi_divisor_make(left);
            job->threads /= rounds;
            job->rounds = (int32_t)rounds;
            job->round =
                (tsi_move){own->digit.source * left - job->step.source * job->steps,
                           own->digit.destination * left - job->step.destination * job->steps};
            return;
        }
    }
}

void tsi_launch_convert(const tsi_plan *plan, tsi_item_rule rule, tsi_launch *launch) {
    static const tsi_axis missing = {1, 0, 0};
    const int32_t across = choose_x(plan);
    const tsi_axis x = plan->ndim > 1 ? plan->axes[across] : missing;
    const tsi_axis y = plan->ndim > 0 ? plan->axes[plan->ndim - 1] : missing;
    const uint64_t packed_bytes = TSI_LANES * (uint64_t)plan->item_size;

    tsi_conversion *job = &launch->arguments.conversion;
    job->operands = (tsi_operands){.source = plan->source, .destination = plan->destination};
    job->rule = rule;
    job->packs = y.destination == plan->item_size && packed_bytes <= TSI_CHUNK &&
                 (places_of(plan, TSI_DESTINATION, plan->ndim - 1) & (packed_bytes - 1)) == 0;
    job->threads = 1;
    job->rounds = 1;
    job->ndigits = 0;
    lay_out_plane(plan, x, y, job);
    for (int32_t i = plan->ndim - 2; i >= 0; i--) {
        if (i != across) {
            add_digit(job, plan->axes[i], plan->axes[i].extent, 1);
        }
    }
    if (job->steps == x.extent && job->steps <= MOST_STEPS / 2 && rule.action != TSI_CHECK &&
        job->threads >= LEAST_THREADS_FOR_ROUNDS) {
        add_rounds(job);
    }
    launch->kernel = "convert";
    launch->unit = 1;
    launch->blocks = (uint32_t)tsi_divide_up(job->threads, TSI_BLOCK_THREADS);
    launch->threads = TSI_BLOCK_THREADS;
    launch->shared_bytes = 0;
}

/* ---- Many small copies --------------------------------------------------------------------- */

static int32_t count_axes(const tsi_plan *plan) {
    const bool is_dense =
        tsi_plan_is_dense(plan, TSI_SOURCE) && tsi_plan_is_dense(plan, TSI_DESTINATION);
    return is_dense ? 0 : plan->ndim;
}

bool tsi_many_takes(const tsi_plan *plan) {
    bool fits = plan->count <= MOST_SMALL_ITEMS;
    for (int32_t i = 0; i < plan->ndim; i++) {
        fits &= llabs(plan->axes[i].source) <= INT32_MAX && plan->axes[i].destination <= INT32_MAX;
    }
    return fits;
}

bool tsi_many_has_room(const tsi_many *many, const tsi_plan *plan) {
    return many->copy_count < TSI_MANY_COPIES &&
           many->axis_count + count_axes(plan) <= TSI_MANY_AXES;
}

void tsi_many_add(tsi_many *many, const tsi_plan *plan, tsi_item_rule rule) {
    const int32_t ndim = count_axes(plan);
    many->copies[many->copy_count++] = (tsi_small_copy){.source = plan->source,
                                                        .destination = plan->destination,
                                                        .first_block = many->blocks,
                                                        .count = (uint32_t)plan->count,
                                                        .rule = rule,
                                                        .first_axis = (uint16_t)many->axis_count,
                                                        .ndim = (uint16_t)ndim};
    many->blocks += (uint32_t)tsi_divide_up(plan->count, TSI_MANY_BLOCK_ITEMS);
    for (int32_t i = ndim - 1; i >= 0; i--) {
        const tsi_axis axis = plan->axes[i];
        many->axes[many->axis_count++] = (tsi_small_axis){
            (uint32_t)axis.extent, (int32_t)axis.source, (int32_t)axis.destination};
    }
}
