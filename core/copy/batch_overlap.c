/* Which jobs of a batch share bytes. Sorting by address leaves clusters of tensors whose spans
 * touch, and only those within one cluster are compared. */
#include <stdlib.h>

#include "copy/copy.h"
#include "copy/overlap.h"

/* Comparing every two tensors of a larger cluster would take quadratic time. */
enum { LARGEST_COMPARED_CLUSTER = 64 };

/* The addresses from a tensor's first byte to its last. */
typedef struct span {
    uintptr_t start;
    uintptr_t end;
    tsi_copy_job *job;
    bool is_destination;
} span;

static const tspan_info *info_of(const span *self) {
    return &(self->is_destination ? self->job->destination : self->job->source)->info;
}

static span span_of(tsi_copy_job *job, bool is_destination) {
    span made = {.job = job, .is_destination = is_destination};
    tsi_overlap_bounds(info_of(&made), &made.start, &made.end);
    return made;
}

static int by_start(const void *left, const void *right) {
    const uintptr_t first = ((const span *)left)->start;
    const uintptr_t second = ((const span *)right)->start;
    return (first > second) - (first < second);
}

static void mark(const span *self, bool meets_source, bool meets_destination) {
    if (self->is_destination) {
        self->job->hazards |= (meets_source ? TSI_DESTINATION_IS_READ : 0) |
                              (meets_destination ? TSI_DESTINATION_IS_SHARED : 0);
    } else if (meets_destination) {
        self->job->hazards |= TSI_SOURCE_IS_WRITTEN;
    }
}

static void compare_all(const span *cluster, int64_t count) {
    for (const span *first = cluster; first < cluster + count; first++) {
        for (const span *second = first + 1; second < cluster + count; second++) {
            if ((first->is_destination || second->is_destination) &&
                tsi_overlap_between(info_of(first), info_of(second)) != TSI_DISJOINT) {
                mark(first, !second->is_destination, second->is_destination);
                mark(second, !first->is_destination, first->is_destination);
            }
        }
    }
}

static void assume_the_worst(const span *cluster, int64_t count) {
    int64_t destinations = 0;
    for (int64_t i = 0; i < count; i++) {
        destinations += cluster[i].is_destination;
    }
    for (int64_t i = 0; i < count; i++) {
        mark(&cluster[i], destinations<count, destinations> cluster[i].is_destination);
    }
}

int32_t tsi_copy_find_hazards(const tsi_copy_batch *batch, tspan_error *error) {
    if (batch->count == 1) {
        compare_all((span[]){{.job = batch->jobs}, {.job = batch->jobs, .is_destination = true}},
                    2);
        return TSPAN_OK;
    }
    const int64_t count = 2 * batch->count;
    span *spans = malloc((size_t)count * sizeof *spans);
    if (spans == NULL) {
        return tsi_fail_memory(error, "a batch's addresses");
    }
    for (int64_t i = 0; i < count; i++) {
        spans[i] = span_of(&batch->jobs[i / 2], i % 2);
    }
    qsort(spans, (size_t)count, sizeof *spans, by_start);
    for (int64_t first = 0, next; first < count; first = next) {
        uintptr_t end = spans[first].end;
        for (next = first + 1; next < count && spans[next].start < end; next++) {
            end = spans[next].end > end ? spans[next].end : end;
        }
        (next - first <= LARGEST_COMPARED_CLUSTER ? compare_all : assume_the_worst)(&spans[first],
                                                                                    next - first);
    }
    free(spans);
    return TSPAN_OK;
}
