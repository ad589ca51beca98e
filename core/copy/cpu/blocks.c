#include "copy/cpu/blocks.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "copy/cpu/float_mode.h"

enum {
    LONG_ROW = 32,      /* items that repay a call of the row function */
    PADDED_ROW = 256,   /* bytes; a buffer's rows of this length are an odd number of lines apart */
    STACK_BYTES = 4096, /* of a block whose buffers are on the stack */
    LONG_RUN = 2048,    /* bytes in a row, from which main memory is as fast as it gets */
    STREAMED_ROW = 512, /* bytes */
    WIDE_GAP = 256,     /* bytes that end such a run */
    ROWS_AHEAD = 2,
    PREFETCH_BYTES = 2048, /* of a row; the processor takes over from there */
};

/* The plan's axes, fastest first, as one side has them in memory. */
typedef struct side {
    int32_t order[TSPAN_MAX_NDIM];
    int64_t item_size;
    int32_t dense_axes; /* how many of the first make a row of adjacent items, */
    int64_t row;        /* and its length */
} side;

typedef struct blocks {
    const tsi_plan *plan;
    tsi_row_function *function;
    void *context;
    side source;
    side destination;
    const side *leader; /* whose order the buffers have */
    bool packs;
    bool unpacks;
    int64_t extents[TSPAN_MAX_NDIM]; /* of a block, along the plan's axes */
    int64_t items;                   /* in a block */
    int32_t x; /* the axes that are cut, or -1; blocks go along the source first */
    int32_t y;
    char *buffers; /* for each thread; NULL if they are on the stack */
} blocks;

/* ---- Choosing the buffers and the blocks ---------------------------------------------------- */

/* A broadcast axis comes last, since a step along it reads nothing new. */
static uint64_t source_rank(const tsi_axis *axis) {
    return (uint64_t)tsi_abs(axis->source) - 1;
}

static void extend_row(const tsi_axis *axis, int32_t place, int64_t stride, side *one) {
    if (one->dense_axes == place && stride == one->row * one->item_size) {
        one->dense_axes++;
        one->row *= axis->extent;
    }
}

static void order_sides(const tsi_plan *plan, side *source, side *destination) {
    for (int32_t place = 0; place < plan->ndim; place++) {
        const int32_t axis = plan->ndim - 1 - place;
        const uint64_t rank = source_rank(&plan->axes[axis]);
        int32_t at = place;
        for (; at > 0 && source_rank(&plan->axes[source->order[at - 1]]) > rank; at--) {
            source->order[at] = source->order[at - 1];
        }
        source->order[at] = destination->order[place] = axis;
    }
    source->item_size = plan->source_item_size;
    destination->item_size = plan->item_size;
    source->dense_axes = destination->dense_axes = 0;
    source->row = destination->row = 1;
    for (int32_t place = 0; place < plan->ndim; place++) {
        const tsi_axis *read = &plan->axes[source->order[place]];
        const tsi_axis *written = &plan->axes[destination->order[place]];
        extend_row(read, place, read->source, source);
        extend_row(written, place, written->destination, destination);
    }
}

/* Where either buffer would do, the narrower items are the cheaper to rearrange or repeat. Before
 * unpacking, what the source broadcasts is converted only once. */
static void choose_buffers(blocks *how) {
    const tsi_plan *plan = how->plan;
    const int64_t enough = tsi_min(LONG_ROW, plan->count);
    const bool can_read = !plan->encoding && how->source.row >= enough;
    const bool can_write = how->destination.row >= enough;
    const bool is_direct = can_read && tsi_plan_row(plan) >= enough;
    const bool repeats =
        plan->ndim > 0 && plan->axes[how->source.order[plan->ndim - 1]].source == 0;
    const bool narrows = plan->item_size < plan->source_item_size;
    how->unpacks = !is_direct && (!can_write || (narrows && (can_read || repeats)));
    how->packs = !is_direct && !(how->unpacks && can_read);
    how->leader = how->unpacks && !how->packs ? &how->source : &how->destination;
}

/* The side's fastest axis that a block does not span. `run` gets the bytes that the block has up to
 * there, or INT64_MAX if more along that axis would not lengthen its runs in memory. */
static int32_t find_cut(const blocks *how, const side *one, int64_t *run) {
    int64_t span = one->item_size;
    *run = one->item_size;
    for (int32_t place = 0; place < how->plan->ndim; place++) {
        const int32_t axis = one->order[place];
        const tsi_axis whole = how->plan->axes[axis];
        const int64_t stride = one == &how->source ? tsi_abs(whole.source) : whole.destination;
        const bool continues = *run < INT64_MAX && stride > 0 && stride - span < WIDE_GAP;
        *run = continues ? *run * how->extents[axis] : INT64_MAX;
        if (how->extents[axis] < whole.extent) {
            return axis;
        }
        span += (whole.extent - 1) * stride;
    }
    return -1;
}

/* Pieces of about one size, so that none is left with very short rows. */
static void even_out(blocks *how, int32_t axis) {
    if (axis >= 0 && how->extents[axis] > LONG_ROW) {
        const int64_t whole = how->plan->axes[axis].extent;
        const int64_t pieces = tsi_divide_up(whole, how->extents[axis]);
        how->extents[axis] = tsi_round_up(tsi_divide_up(whole, pieces), LONG_ROW);
    }
}

/* Doubles the block along the side whose runs in memory are shorter, until it has `least` items and
 * long runs on both sides, or would exceed `most`. Each side cuts at most one axis. */
static void shape_blocks(blocks *how, int64_t least, int64_t most) {
    const tsi_plan *plan = how->plan;
    const bool is_whole = plan->count <= least;
    how->items = is_whole ? plan->count : 1;
    for (int32_t i = 0; i < plan->ndim; i++) {
        how->extents[i] = is_whole ? plan->axes[i].extent : 1;
    }
    for (;;) {
        int64_t read;
        int64_t written;
        how->x = find_cut(how, &how->source, &read);
        how->y = find_cut(how, &how->destination, &written);
        const bool is_enough = how->items >= least && tsi_min(read, written) >= LONG_RUN;
        if (how->x < 0 || is_enough || how->items > most / 2) {
            break;
        }
        const int32_t axis = read < written ? how->x : how->y;
        const int64_t extent = tsi_min(2 * how->extents[axis], plan->axes[axis].extent);
        how->items = how->items / how->extents[axis] * extent;
        how->extents[axis] = extent;
    }
    how->y = how->y == how->x ? -1 : how->y;
    even_out(how, how->x);
    even_out(how, how->y);
}

/* With room for padding, which adds less than two lines to a row of PADDED_ROW bytes or more. */
static int64_t buffer_bytes(const blocks *how, bool is_used, const side *one) {
    return is_used ? tsi_round_up(how->items * one->item_size * 3 / 2, TSI_CACHE_LINE) : 0;
}

static int64_t thread_bytes(const blocks *how) {
    return buffer_bytes(how, how->packs, &how->source) +
           buffer_bytes(how, how->unpacks, &how->destination);
}

/* ---- One block ------------------------------------------------------------------------------ */

/* A block's items, in the plan's memory or in a buffer. */
typedef struct place {
    char *data;
    int64_t strides[TSPAN_MAX_NDIM];
} place;

/* The padding lies where the leader's own rows end, so it shortens none. */
static void place_in_buffer(const blocks *how, const int64_t *extents, int64_t item_size,
                            char *buffer, place *items) {
    const side *leader = how->leader;
    bool may_pad = !(how->packs && how->unpacks);
    int64_t stride = item_size;
    items->data = buffer;
    for (int32_t i = 0; i < how->plan->ndim; i++) {
        const int32_t axis = leader->order[i];
        items->strides[axis] = extents[axis] > 1 ? stride : 0;
        stride *= extents[axis];
        if (may_pad &&
            (i + 1 == leader->dense_axes || extents[axis] < how->plan->axes[axis].extent)) {
            stride = stride < PADDED_ROW ? stride
                                         : tsi_round_up(stride, TSI_CACHE_LINE) | TSI_CACHE_LINE;
            may_pad = false;
        }
    }
}

/* Sets the geometry of a step from one place to another. */
static void plan_step(int32_t ndim, const int64_t *extents, const place *from, const place *to,
                      tsi_plan *step) {
    step->source = from->data;
    step->destination = to->data;
    step->count = 1;
    step->ndim = ndim;
    for (int32_t i = 0; i < ndim; i++) {
        step->axes[i] = (tsi_axis){extents[i], from->strides[i], to->strides[i]};
        step->count *= extents[i];
    }
    tsi_plan_tidy(step);
}

static void move_block(tsi_plan *step, const tsi_plan *plan, bool is_source, tsi_tuning tuning) {
    step->dtype = step->source_dtype = is_source ? plan->source_dtype : plan->dtype;
    step->item_size = step->source_item_size = is_source ? plan->source_item_size : plan->item_size;
    step->encoding = is_source ? plan->encoding : 0;
    tuning.threads = 1;
    tuning.streaming &= !is_source;
    (void)tsi_host_move(step, &tuning);
}

TSI_INLINE void prefetch_row(const char *from, int64_t offset, int64_t bytes) {
    for (int64_t at = 0; at < tsi_min(bytes, PREFETCH_BYTES); at += TSI_CACHE_LINE) {
        __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)(offset + at)), 0, 2);
    }
}

/* The step's last axes, if it has them, are the items of a row and then the rows. */
static void run_rows(const blocks *how, const tsi_tuning *tuning, tsi_plan *step) {
    step->source_item_size = how->plan->source_item_size;
    step->item_size = how->plan->item_size;
    const int64_t row = tsi_plan_row(step);
    step->ndim -= row > 1;
    const tsi_axis y = step->ndim > 0 ? step->axes[--step->ndim] : (tsi_axis){1, 0, 0};
    const int64_t written = row * step->item_size;
    const bool streams = tuning->streaming && !how->unpacks && written >= STREAMED_ROW;
    const bool prefetches = tuning->is_large && !how->packs && y.extent > 1;
    const uint64_t mode = tsi_float_mode_enter();
    for (int64_t plane = 0; plane * y.extent * row < step->count; plane++) {
        const char *from = step->source;
        char *to = step->destination;
        for (int64_t i = step->ndim - 1, rest = plane; rest > 0; rest /= step->axes[i--].extent) {
            from += rest % step->axes[i].extent * step->axes[i].source;
            to += rest % step->axes[i].extent * step->axes[i].destination;
        }
        for (int64_t i = 0; i < y.extent; i++) {
            if (prefetches) {
                prefetch_row(from, (i + ROWS_AHEAD) * y.source, row * step->source_item_size);
            }
            if (streams && i + ROWS_AHEAD < y.extent) {
                tsi_prefetch_partial_line(to + (i + ROWS_AHEAD) * y.destination);
                tsi_prefetch_partial_line(to + (i + ROWS_AHEAD) * y.destination + written);
            }
            how->function(how->context, to + i * y.destination, from + i * y.source, row, streams);
        }
    }
    tsi_float_mode_leave(mode);
}

static void find_block(const blocks *how, const tsi_tile *tile, int64_t *extents, place *source,
                       place *destination) {
    source->data = (char *)tile->source;
    destination->data = tile->destination;
    for (int32_t i = 0; i < how->plan->ndim; i++) {
        const tsi_axis axis = how->plan->axes[i];
        const int64_t first = i == how->x ? tile->x : i == how->y ? tile->y : 0;
        extents[i] = i == how->x ? tile->width : i == how->y ? tile->height : how->extents[i];
        source->strides[i] = axis.source;
        source->data += first * axis.source;
        destination->strides[i] = axis.destination;
        destination->data += first * axis.destination;
    }
}

static void copy_block(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const blocks *how = method;
    const tsi_plan *plan = how->plan;
    _Alignas(TSI_CACHE_LINE) char stack[STACK_BYTES * 3 / 2 + 2 * TSI_CACHE_LINE];
    char *buffer = how->buffers ? how->buffers + tile->thread * thread_bytes(how) : stack;
    int64_t extents[TSPAN_MAX_NDIM];
    int64_t converted[TSPAN_MAX_NDIM]; /* the extents until it is unpacked */
    place source;
    place destination;
    place packed;
    place to_unpack;
    tsi_plan step;
    const int32_t ndim = plan->ndim;
    find_block(how, tile, extents, &source, &destination);
    for (int32_t i = 0; i < ndim; i++) {
        converted[i] = how->unpacks && plan->axes[i].source == 0 ? 1 : extents[i];
    }
    const place *from = &source;
    const place *to = &destination;
    if (how->packs) {
        place_in_buffer(how, converted, plan->source_item_size, buffer, &packed);
        buffer += buffer_bytes(how, true, &how->source);
        plan_step(ndim, converted, &source, &packed, &step);
        move_block(&step, plan, true, sweep->tuning);
        from = &packed;
    }
    if (how->unpacks) {
        place_in_buffer(how, converted, plan->item_size, buffer, &to_unpack);
        to = &to_unpack;
    }
    plan_step(ndim, converted, from, to, &step);
    run_rows(how, &sweep->tuning, &step);
    if (to != &destination) {
        plan_step(ndim, extents, to, &destination, &step);
        move_block(&step, plan, false, sweep->tuning);
    }
}

/* ---- All blocks ----------------------------------------------------------------------------- */

static tsi_cut cut_along(const blocks *how, int32_t axis) {
    return axis < 0 ? (tsi_cut){1, 1, 1}
                    : (tsi_cut){how->plan->axes[axis].extent, how->extents[axis], 1};
}

static void sweep_blocks(const blocks *how, const tsi_tuning *tuning) {
    const tsi_plan *plan = how->plan;
    tsi_sweep sweep; /* not zeroed: its axes would take longer than a small copy */
    sweep.source = plan->source;
    sweep.destination = plan->destination;
    sweep.tuning = *tuning;
    sweep.ndim = 0;
    for (int32_t i = 0; i < plan->ndim; i++) {
        if (how->extents[i] == 1 && i != how->x && i != how->y) {
            sweep.axes[sweep.ndim++] = plan->axes[i];
        }
    }
    tsi_sweep_run(&sweep,
                  &(tsi_plane){cut_along(how, how->x), cut_along(how, how->y), copy_block, how});
}

/* Sizes the blocks, and returns the memory to free. */
static void *make_buffers(blocks *how, const tsi_tuning *tuning) {
    const tsi_plan *plan = how->plan;
    const int64_t buffered = how->packs * plan->source_item_size + how->unpacks * plan->item_size;
    how->buffers = NULL;
    if (buffered == 0) {
        const int64_t items = tsi_units_in(tuning->tile_bytes, plan->item_size);
        shape_blocks(how, items, items);
        return NULL;
    }
    const int64_t most = tuning->tile_bytes / 2 / buffered;
    shape_blocks(how, most / 2, most);
    if (how->items * buffered <= STACK_BYTES) {
        return NULL;
    }
    char *memory = malloc((size_t)(tuning->threads * thread_bytes(how) + TSI_CACHE_LINE));
    if (memory) {
        how->buffers = memory + -(uintptr_t)memory % TSI_CACHE_LINE;
    } else {
        shape_blocks(how, STACK_BYTES / buffered, STACK_BYTES / buffered);
    }
    return memory;
}

void tsi_blocks_copy(const tsi_plan *plan, const tsi_tuning *tuning, tsi_row_function *function,
                     void *context) {
    if (tsi_plan_row(plan) == plan->count && !plan->encoding && tuning->threads == 1 &&
        !tuning->streaming) { /* one row, which may be too short to repay any planning */
        const uint64_t mode = tsi_float_mode_enter();
        function(context, plan->destination, plan->source, plan->count, false);
        tsi_float_mode_leave(mode);
        return;
    }
    blocks how; /* not zeroed, like the sweep */
    how.plan = plan;
    how.function = function;
    how.context = context;
    order_sides(plan, &how.source, &how.destination);
    choose_buffers(&how);
    void *memory = make_buffers(&how, tuning);
    sweep_blocks(&how, tuning);
    free(memory);
}

/* The source stands in for the destination, so that tidying brings its axes into order. The
 * stand-in is then made dense: with that and items of one size, nothing is unpacked into it. */
void tsi_blocks_read(const tsi_plan *plan, const tsi_tuning *tuning, tsi_row_function *function,
                     void *context) {
    tsi_plan reading; /* not copied whole: its axes would take longer than a small search */
    memcpy(&reading, plan, offsetof(tsi_plan, axes));
    reading.destination = (char *)plan->source;
    reading.item_size = plan->source_item_size;
    reading.count = 1;
    for (int32_t i = 0; i < plan->ndim; i++) {
        const tsi_axis axis = plan->axes[i];
        reading.axes[i] = (tsi_axis){axis.source == 0 ? 1 : axis.extent, axis.source, axis.source};
        reading.count *= reading.axes[i].extent;
    }
    tsi_plan_tidy(&reading);
    int64_t dense = reading.item_size;
    for (int32_t i = reading.ndim - 1; i >= 0; dense *= reading.axes[i--].extent) {
        reading.axes[i].destination = dense;
    }
    tsi_blocks_copy(&reading, tuning, function, context);
}
