/* Two items share a byte when their addresses differ by less than the item size. That difference is
 * a sum of strides times bounded integers, so both questions are one search for such a sum. */
#include "copy/overlap.h"

#include "tensor/tensor.h"

/* Steps of the search. Giving up on a destination refuses it, so that one tries for some 50 ms;
 * giving up between two tensors only costs a temporary. */
enum { STEPS_WITHIN = 1 << 22, STEPS_BETWEEN = 1 << 10 };

/* No address space is this large, and below it no sum here can overflow. */
#define LARGEST_SPAN (INT64_C(1) << 59)

/* `stride` times any integer from 0 to `most`. */
typedef struct term {
    int64_t stride;
    int64_t most;
} term;

typedef struct search {
    int64_t steps;
    int32_t count;
    term terms[2 * TSPAN_MAX_NDIM]; /* largest stride first */
} search;

static int64_t magnitude(int64_t value) {
    return value < 0 ? -value : value;
}

static void insert_term(search *sum, term added) {
    int32_t at = sum->count++;
    for (; at > 0 && sum->terms[at - 1].stride < added.stride; at--) {
        sum->terms[at] = sum->terms[at - 1];
    }
    sum->terms[at] = added;
}

static void add_terms(search *sum, const tspan_info *info) {
    for (int32_t i = 0; i < info->ndim; i++) {
        if (info->shape[i] > 1) {
            insert_term(sum, (term){magnitude(info->strides[i]), info->shape[i] - 1});
        }
    }
}

/* Whether the terms from `first` on, whose greatest sum is `reach`, can sum to [low, high]. */
static enum tsi_overlap find_sum(search *sum, int32_t first, int64_t reach, int64_t low,
                                 int64_t high) {
    if (high < 0 || low > reach) {
        return TSI_DISJOINT;
    }
    if (low <= 0 || first == sum->count) {
        return TSI_OVERLAPS;
    }
    const term next = sum->terms[first];
    const int64_t rest = reach - next.stride * next.most;
    int64_t times = low > rest ? (low - rest + next.stride - 1) / next.stride : 0;
    for (; times <= next.most && times * next.stride <= high; times++) {
        if (--sum->steps < 0) {
            return TSI_UNDECIDED;
        }
        const int64_t taken = times * next.stride;
        const enum tsi_overlap found = find_sum(sum, first + 1, rest, low - taken, high - taken);
        if (found != TSI_DISJOINT) {
            return found;
        }
    }
    return TSI_DISJOINT;
}

/* Two different indices first differ on some axis: by 1 to `most` there, and by `-most` to `most`
 * on each later one. Those ranges are shifted to start at 0. */
static enum tsi_overlap find_collision(search *sum, int64_t item_size) {
    int64_t inner = 0; /* from the first item to the last, along the later axes */
    for (int32_t axis = sum->count - 1; axis >= 0; axis--) {
        term *lead = &sum->terms[axis];
        const int64_t most = lead->most;
        const int64_t target = inner - lead->stride;
        lead->most = most - 1;
        const enum tsi_overlap found = find_sum(sum, axis, 2 * inner + lead->stride * lead->most,
                                                target - (item_size - 1), target + (item_size - 1));
        if (found != TSI_DISJOINT) {
            return found;
        }
        lead->most = 2 * most;
        inner += lead->stride * most;
    }
    return TSI_DISJOINT;
}

enum tsi_overlap tsi_overlap_within(const tspan_info *info) {
    if (info->flags & TSPAN_ROW_MAJOR) {
        return TSI_DISJOINT;
    }
    int64_t low;
    int64_t high;
    tsi_layout_span(info, &low, &high);
    if (low < -LARGEST_SPAN / 2 || high > LARGEST_SPAN / 2) {
        return TSI_UNDECIDED;
    }
    if (high - low < info->nbytes) {
        return TSI_OVERLAPS;
    }
    search sum;
    sum.steps = STEPS_WITHIN;
    sum.count = 0;
    add_terms(&sum, info);
    return find_collision(&sum, info->item_size);
}

/* Equal strides become one term, so two windows of one array take a step or two an axis. */
static void merge_terms(search *sum) {
    int32_t kept = 0;
    for (int32_t i = 0; i < sum->count && sum->terms[i].stride > 0; i++) {
        if (kept > 0 && sum->terms[kept - 1].stride == sum->terms[i].stride) {
            sum->terms[kept - 1].most += sum->terms[i].most;
        } else {
            sum->terms[kept++] = sum->terms[i];
        }
    }
    sum->count = kept;
}

void tsi_overlap_bounds(const tspan_info *info, uintptr_t *start, uintptr_t *end) {
    int64_t low = 0;
    int64_t high = info->nbytes;
    if (!(info->flags & TSPAN_ROW_MAJOR)) {
        tsi_layout_span(info, &low, &high);
    }
    *start = (uintptr_t)info->data + (uintptr_t)low;
    *end = (uintptr_t)info->data + (uintptr_t)high;
}

enum tsi_overlap tsi_overlap_between(const tspan_info *first, const tspan_info *second) {
    uintptr_t start[2];
    uintptr_t end[2];
    tsi_overlap_bounds(first, &start[0], &end[0]);
    tsi_overlap_bounds(second, &start[1], &end[1]);
    if (end[0] <= start[1] || end[1] <= start[0]) {
        return TSI_DISJOINT;
    }
    if (end[0] - start[0] > LARGEST_SPAN || end[1] - start[1] > LARGEST_SPAN) {
        return TSI_UNDECIDED;
    }
    search sum;
    sum.steps = STEPS_BETWEEN;
    sum.count = 0;
    add_terms(&sum, first);
    add_terms(&sum, second);
    merge_terms(&sum);

    /* Count up from the first tensor's lowest item and down from the second's highest. */
    const int64_t reach = ((int64_t)(end[0] - start[0]) - first->item_size) +
                          ((int64_t)(end[1] - start[1]) - second->item_size);
    const int64_t target = (int64_t)(end[1] - start[0]) - second->item_size;
    return find_sum(&sum, 0, reach, target - (first->item_size - 1),
                    target + (second->item_size - 1));
}
