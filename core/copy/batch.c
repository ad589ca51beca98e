/* Making a batch safe to run in any order. A source that the batch overwrites is first copied to a
 * snapshot, which takes its place. */
#include <stdlib.h>
#include <string.h>

#include "copy/copy.h"
#include "copy/plan.h"
#include "memory/allocate.h"
#include "stream/order.h"
#include "tensor/pending.h"

/* A shift within one dense host array needs no snapshot. */
static bool is_plain_move(const tsi_copy_job *job) {
    const tspan_info *from = &job->source->info;
    const tspan_info *to = &job->destination->info;
    tsi_plan plan;
    tsi_plan_make(from, to, &plan);
    return tsi_is_host(from->device_type) && tsi_is_host(to->device_type) &&
           (from->flags & to->flags & TSPAN_ROW_MAJOR) && !plan.encoding &&
           !tsi_plan_converts(&plan);
}

static int32_t move(const tsi_copy_job *job, tspan_error *error) {
    TSI_TRY(tsi_tensor_wait(job->source, error));
    TSI_TRY(tsi_tensor_wait(job->destination, error));
    const tspan_info *to = &job->destination->info;
    memmove(to->data, job->source->info.data, (size_t)to->nbytes);
    return TSPAN_OK;
}

/* Tensors that share bytes may be bound to different streams. Their jobs are ordered by all going
 * on one. */
static void unite_streams(const tsi_copy_batch *batch) {
    tspan_stream common = TSPAN_STREAM_UNSPECIFIED;
    for (tsi_copy_job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
        if (job->hazards && tsi_stream_is_cuda(job->stream)) {
            common = common ? common : job->stream;
            job->stream = common;
        }
    }
}

/* Makes the job that fills a snapshot, whose destination the caller owns. */
static int32_t plan_snapshot(const tsi_copy_job *job, tsi_copy_job *filling, tspan_error *error) {
    const tspan_info *from = &job->source->info;
    const bool on_host =
        tsi_is_host(from->device_type) ||
        (from->device_type == TSPAN_MANAGED && tsi_is_host(job->destination->info.device_type));
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = from->ndim,
                                 .shape = from->shape,
                                 .dtype = from->dtype,
                                 .device_type = on_host ? TSPAN_CPU : TSPAN_CUDA,
                                 .device_id = on_host ? 0 : from->device_id};
    const tsi_allocation wanted = {layout, from->nbytes, on_host ? TSPAN_STREAM_HOST : job->stream};
    *filling = (tsi_copy_job){.source = job->source, .index = job->index};
    TSI_TRY(tsi_allocate(&tsi_private_allocator, &wanted, NULL, &filling->destination, error));
    filling->stream = tsi_copy_stream(from, &filling->destination->info, job->stream);
    return TSPAN_OK;
}

/* `snapshots` has room for them all, and counts those that were allocated. */
static int32_t copy_through(const tsi_copy_batch *batch, tsi_copy_batch *snapshots,
                            tspan_error *error) {
    for (tsi_copy_job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
        if (job->hazards & TSI_SOURCE_IS_WRITTEN) {
            TSI_TRY(plan_snapshot(job, &snapshots->jobs[snapshots->count], error));
            job->source = snapshots->jobs[snapshots->count++].destination;
            job->stream = tsi_copy_stream(&job->source->info, &job->destination->info, job->stream);
        }
    }
    TSI_TRY(tsi_copy(snapshots, error));
    return tsi_copy(batch, error);
}

static int32_t copy_with_snapshots(const tsi_copy_batch *batch, int64_t wanted,
                                   tspan_error *error) {
    tsi_copy_batch snapshots = {.jobs = malloc((size_t)wanted * sizeof *snapshots.jobs),
                                .failed = batch->failed};
    if (snapshots.jobs == NULL) {
        return tsi_fail_memory(error, "a batch's snapshots");
    }
    const int32_t status = copy_through(batch, &snapshots, error);
    for (int64_t i = 0; i < snapshots.count; i++) {
        tspan_tensor_release(snapshots.jobs[i].destination);
    }
    free(snapshots.jobs);
    return status;
}

int32_t tsi_copy_run_batch(const tsi_copy_batch *batch, tspan_error *error) {
    if (!batch->is_into_new_memory) {
        TSI_TRY(tsi_copy_find_hazards(batch, error));
    }
    if (batch->count == 1 && batch->jobs->hazards && is_plain_move(batch->jobs)) {
        return move(batch->jobs, error);
    }
    unite_streams(batch);
    TSI_TRY(tsi_copy_check_ranges(batch, error));
    int64_t overwritten = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        overwritten += (batch->jobs[i].hazards & TSI_SOURCE_IS_WRITTEN) != 0;
    }
    return overwritten > 0 ? copy_with_snapshots(batch, overwritten, error)
                           : tsi_copy(batch, error);
}
