/* Sorts a batch into groups, so that each pair of streams is ordered once however many tensors are
 * on it, and sends each group to the CPU or the GPU. */
#include <stdlib.h>

#include "copy/convert.h"
#include "copy/copy.h"
#include "stream/order.h"
#include "tensor/pending.h"

tspan_stream tsi_copy_stream(const tspan_info *from, const tspan_info *to, tspan_stream asked) {
    if (tsi_is_host(from->device_type) && tsi_is_host(to->device_type)) {
        return TSPAN_STREAM_HOST;
    }
    if (tsi_stream_is_cuda(asked)) {
        return tsi_stream_settle(asked);
    }
    if (tsi_stream_is_cuda(to->stream)) {
        return to->stream;
    }
    return tsi_stream_is_cuda(from->stream) ? from->stream : TSPAN_STREAM_LEGACY;
}

/* ---- Groups -------------------------------------------------------------------------------- */

static int compare(int64_t left, int64_t right) {
    return (left > right) - (left < right);
}

/* An address counts only where nothing else says whose default stream is meant. */
static int compare_places(const tspan_tensor *left, const tspan_tensor *right) {
    const tspan_info *first = &left->info;
    const tspan_info *second = &right->info;
    int order = compare(first->device_type, second->device_type);
    order = order ? order : compare(first->device_id, second->device_id);
    order = order ? order : compare(first->stream, second->stream);
    if (order == 0 && first->stream == TSPAN_STREAM_LEGACY) {
        order = compare(first->stream_device_id, second->stream_device_id);
        if (order == 0 && first->stream_device_id == TSPAN_ANY_GPU) {
            order = compare((intptr_t)first->data, (intptr_t)second->data);
        }
    }
    return order;
}

static int64_t turn_of(const tsi_copy_job *job) {
    return job->hazards & TSI_DESTINATION_IS_SHARED ? job->index : -1;
}

/* The host's own copies come after the GPU's, which are the ones that can fail. */
static int compare_groups(const tsi_copy_job *left, const tsi_copy_job *right) {
    int order = compare(turn_of(left), turn_of(right));
    order = order ? order : compare(right->stream, left->stream);
    order = order ? order : compare_places(left->source, right->source);
    return order ? order : compare_places(left->destination, right->destination);
}

static int compare_jobs(const void *left, const void *right) {
    const tsi_copy_job *first = left;
    const tsi_copy_job *second = right;
    const int order = compare_groups(first, second);
    return order ? order : compare(first->index, second->index);
}

/* The longest group that starts at a job. */
static tsi_copy_batch group_at(const tsi_copy_batch *batch, int64_t first) {
    tsi_copy_batch group = *batch;
    group.jobs += first;
    group.count = 1;
    while (first + group.count < batch->count &&
           compare_groups(group.jobs, group.jobs + group.count) == 0) {
        group.count++;
    }
    return group;
}

/* Returns true if the batch is one group. */
static bool sort_into_groups(const tsi_copy_batch *batch) {
    if (group_at(batch, 0).count == batch->count) {
        return true;
    }
    qsort(batch->jobs, (size_t)batch->count, sizeof *batch->jobs, compare_jobs);
    return false;
}

/* A capture forbids all the jobs of a group alike, so the first is named as the cause. */
static int32_t each_group(const tsi_copy_batch *batch,
                          int32_t (*step)(const tsi_copy_batch *, tspan_error *),
                          tspan_error *error) {
    for (int64_t first = 0; first < batch->count;) {
        const tsi_copy_batch group = group_at(batch, first);
        const int32_t status = step(&group, error);
        if (status != TSPAN_OK) {
            *batch->failed = status == TSPAN_CAPTURING ? group.jobs->index : *batch->failed;
            return status;
        }
        first += group.count;
    }
    return TSPAN_OK;
}

int32_t tsi_copy_await_side(const tsi_copy_batch *group, enum tsi_side side,
                            tsi_stream_ref consumer, tspan_error *error) {
    TSI_TRY(tsi_order(consumer, tsi_tensor_stream(tsi_job_tensor(group->jobs, side)), error));
    tsi_waiter waiter = {.ref = consumer};
    for (int64_t i = 0; i < group->count && tsi_any_pending(); i++) {
        TSI_TRY(tsi_pending_order(&waiter, tsi_job_tensor(&group->jobs[i], side), error));
    }
    return TSPAN_OK;
}

/* ---- Ranges -------------------------------------------------------------------------------- */

bool tsi_job_may_overflow(const tsi_copy_job *job) {
    const tspan_dtype from = job->source->info.dtype;
    const tspan_dtype to = job->destination->info.dtype;
    return from != to && tsi_convert_may_overflow(from, to);
}

static bool any_may_overflow(const tsi_copy_batch *batch) {
    for (int64_t i = 0; i < batch->count; i++) {
        if (tsi_job_may_overflow(&batch->jobs[i])) {
            return true;
        }
    }
    return false;
}

static int32_t check_ranges(const tsi_copy_batch *group, tspan_error *error) {
    if (!any_may_overflow(group)) {
        return TSPAN_OK;
    }
    if (!tsi_is_host(group->jobs->source->info.device_type)) {
        return tsi_gpu_check_ranges(group, error);
    }
    for (const tsi_copy_job *job = group->jobs; job < group->jobs + group->count; job++) {
        if (tsi_job_may_overflow(job)) {
            TSI_TRY(tsi_tensor_wait(job->source, error));
            tsi_plan plan;
            tsi_plan_make(&job->source->info, &job->destination->info, &plan);
            if (tsi_convert_check_range(&plan, error) != TSPAN_OK) {
                *group->failed = job->index;
                return TSPAN_INVALID;
            }
        }
    }
    return TSPAN_OK;
}

int32_t tsi_copy_check_ranges(const tsi_copy_batch *batch, tspan_error *error) {
    if (!any_may_overflow(batch)) {
        return TSPAN_OK;
    }
    sort_into_groups(batch);
    return each_group(batch, check_ranges, error);
}

/* ---- Copies -------------------------------------------------------------------------------- */

/* Pinned memory can have a stream too. */
static int32_t wait_for_host_memory(const tsi_copy_batch *group, tspan_error *error) {
    TSI_TRY(tsi_copy_await_side(group, TSI_SOURCE, TSI_HOST_REF, error));
    return tsi_copy_await_side(group, TSI_DESTINATION, TSI_HOST_REF, error);
}

static int32_t check_route(const tsi_copy_batch *group, tspan_error *error) {
    return tsi_stream_is_cuda(group->jobs->stream) ? tsi_gpu_check_route(group, error)
                                                   : wait_for_host_memory(group, error);
}

static int32_t copy_group(const tsi_copy_batch *group, tspan_error *error) {
    if (tsi_stream_is_cuda(group->jobs->stream)) {
        return tsi_gpu_copy(group, error);
    }
    TSI_TRY(wait_for_host_memory(group, error));
    tsi_host_copy_group(group);
    return TSPAN_OK;
}

int32_t tsi_copy(const tsi_copy_batch *batch, tspan_error *error) {
    if (!sort_into_groups(batch)) {
        TSI_TRY(each_group(batch, check_route, error));
    }
    return each_group(batch, copy_group, error);
}
