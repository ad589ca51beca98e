/* Chooses a group's route from where its two sides are, and orders the streams around it. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "copy/convert.h"
#include "copy/gpu/links.h"
#include "copy/gpu/local.h"
#include "copy/gpu/modules.h"
#include "memory/allocate.h"
#include "stream/order.h"
#include "tensor/pending.h"

/* ---- Finding the route --------------------------------------------------------------------- */

/* Sets `device_id` to the GPU on which the stream really is. */
static int32_t inspect(tsi_stream_ref *ref, bool *capturing, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, *ref, error));
    *capturing = tsi_stream_is_capturing(ref->stream);
    CUdevice device;
    const int32_t status = TSI_CU(error, cuCtxGetDevice, &device);
    ref->device_id = status == TSPAN_OK ? device : ref->device_id;
    tsi_scope_leave(&scope);
    return status;
}

/* A stream for work on a tensor's memory: the copy's if that can reach it, else the tensor's own if
 * that can, else its GPU's legacy stream. Every GPU reaches managed memory. */
static int32_t find_worker(const tspan_tensor *tensor, tsi_stream_ref work, tsi_stream_ref *worker,
                           tspan_error *error) {
    const int32_t device_id = tensor->info.device_id;
    if (tensor->info.device_type != TSPAN_CUDA || device_id == work.device_id) {
        *worker = work;
        return TSPAN_OK;
    }
    *worker = tsi_tensor_stream(tensor);
    bool capturing;
    if (tsi_stream_is_cuda(worker->stream)) {
        TSI_TRY(inspect(worker, &capturing, error));
    }
    if (!tsi_stream_is_cuda(worker->stream) || worker->device_id != device_id) {
        *worker = (tsi_stream_ref){device_id, tensor->info.data, TSPAN_STREAM_LEGACY};
    }
    return TSPAN_OK;
}

/* Everything whose stream is ordered before and after a copy. The first two are a tsi_side. */
enum { SOURCE, DESTINATION, WORK, ORDERED_STREAMS };

enum route_kind { LOCAL, BETWEEN_GPUS, WITH_HOST };

typedef struct route {
    const tsi_copy_batch *group;
    enum route_kind kind;
    enum tsi_side leader; /* the side whose GPU does the work, or ends it */
    tsi_stream_ref ordered[ORDERED_STREAMS];
    tsi_stream_ref workers[2]; /* on which the work on each side is queued, by tsi_side */
    bool capturing;            /* the group's stream */
} route;

static int32_t find_route(const tsi_copy_batch *group, route *way, tspan_error *error) {
    const tsi_copy_job *job = group->jobs;
    const tspan_info *from = &job->source->info;
    const tspan_info *to = &job->destination->info;
    way->group = group;
    way->kind = tsi_is_host(from->device_type) || tsi_is_host(to->device_type) ? WITH_HOST : LOCAL;
    if (from->device_type == TSPAN_CUDA && to->device_type == TSPAN_CUDA &&
        from->device_id != to->device_id) {
        way->kind = BETWEEN_GPUS;
    }
    way->ordered[SOURCE] = tsi_tensor_stream(job->source);
    way->ordered[DESTINATION] = tsi_tensor_stream(job->destination);

    /* A default stream is that of the destination's GPU, unless only the source is bound to one. */
    const bool at_source = tsi_is_host(to->device_type) ||
                           (to->device_type == TSPAN_MANAGED && from->device_type == TSPAN_CUDA);
    way->leader = at_source ? TSI_SOURCE : TSI_DESTINATION;
    tsi_stream_ref *work = &way->ordered[WORK];
    *work = way->ordered[way->leader];
    work->stream = tsi_stream_settle(job->stream);
    TSI_TRY(inspect(work, &way->capturing, error));
    TSI_TRY(find_worker(job->source, *work, &way->workers[TSI_SOURCE], error));
    return find_worker(job->destination, *work, &way->workers[TSI_DESTINATION], error);
}

static int32_t refuse_capture(const route *way, const char *what, const char *way_out,
                              tspan_error *error) {
    bool capturing = way->capturing;
    for (int32_t i = 0; i < WORK && !capturing; i++) {
        tsi_stream_ref ref = way->ordered[i];
        if (tsi_stream_is_cuda(ref.stream) && ref.stream != way->ordered[WORK].stream) {
            TSI_TRY(inspect(&ref, &capturing, error));
        }
    }
    if (capturing) {
        return tsi_fail(error, TSPAN_CAPTURING,
                        "a copy %s cannot be part of a CUDA graph capture; make it before or after "
                        "the capture, or %s",
                        what, way_out);
    }
    return TSPAN_OK;
}

static int32_t check_route(const route *way, tspan_error *error) {
    const char *what = way->kind == WITH_HOST ? "to or from the host" : "between two GPUs";
    return way->kind == LOCAL ? TSPAN_OK
                              : refuse_capture(way, what, "keep both sides on one GPU", error);
}

int32_t tsi_gpu_check_route(const tsi_copy_batch *group, tspan_error *error) {
    route way;
    TSI_TRY(find_route(group, &way, error));
    return check_route(&way, error);
}

static int32_t preload_kernels(tsi_stream_ref worker, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, worker, error));
    const int32_t status = tsi_kernels_preload(&scope, error);
    tsi_scope_leave(&scope);
    return status;
}

/* ---- Ordering ------------------------------------------------------------------------------ */

static int32_t order_before(const route *way, tsi_stream_ref worker, tspan_error *error) {
    TSI_TRY(tsi_copy_await_side(way->group, TSI_SOURCE, worker, error));
    TSI_TRY(tsi_copy_await_side(way->group, TSI_DESTINATION, worker, error));
    return tsi_order(worker, way->ordered[WORK], error);
}

/* True if no stream of the tensor's own can keep it alive and in order while the copy runs. A host
 * tensor's stream is not enough: its framework reuses the memory without regard to it. */
static bool needs_holding(const tsi_copy_job *job, enum tsi_side side, bool non_blocking) {
    const tspan_info *info = &tsi_job_tensor(job, side)->info;
    if (tsi_is_host(info->device_type)) {
        return job->uses_host_memory;
    }
    return !tsi_stream_is_cuda(info->stream) && (side == TSI_SOURCE || non_blocking);
}

static int32_t hold_tensors(const route *way, tsi_stream_ref worker, bool non_blocking,
                            tspan_error *error) {
    const tsi_copy_batch *group = way->group;
    int64_t count = 0;
    for (int64_t i = 0; i < 2 * group->count; i++) {
        count += needs_holding(&group->jobs[i / 2], i % 2, non_blocking);
    }
    if (count == 0) {
        return TSPAN_OK;
    }
    tsi_hold *hold = tsi_hold_create(count);
    if (hold == NULL) {
        return tsi_fail_memory(error, "the tensors of a queued copy");
    }
    for (int64_t i = 0; i < 2 * group->count; i++) {
        if (needs_holding(&group->jobs[i / 2], i % 2, non_blocking)) {
            tsi_hold_add(hold, tsi_job_tensor(&group->jobs[i / 2], i % 2));
        }
    }
    const tspan_tensor *destination = group->jobs->destination;
    tsi_stream_owner *stream_owner =
        destination->info.stream == worker.stream ? destination->stream_owner : NULL;
    return tsi_hold_start(hold, worker, stream_owner, non_blocking, error);
}

/* For a destination that is bound to no stream the host waits, since it may be used anywhere at
 * once. A non-blocking copy leaves it pending instead. A captured copy runs only when its graph
 * does, which nothing outside the capture can await. */
static int32_t order_after(const route *way, tsi_stream_ref worker, bool captured,
                           tspan_error *error) {
    const bool non_blocking = way->group->non_blocking && !captured;
    TSI_TRY(hold_tensors(way, worker, non_blocking, error));
    for (int32_t i = 0; i < ORDERED_STREAMS; i++) {
        tsi_stream_ref ref = way->ordered[i];
        bool follows =
            !captured && (tsi_stream_is_cuda(ref.stream) || (i == DESTINATION && !non_blocking));
        if (captured && ref.stream > TSPAN_STREAM_PER_THREAD) {
            TSI_TRY(inspect(&ref, &follows, error));
        }
        if (follows) {
            TSI_TRY(tsi_order(way->ordered[i], worker, error));
        }
    }
    return TSPAN_OK;
}

/* After a failure, work may be queued that the tensors' streams know nothing of. */
static int32_t wait_after_failure(tsi_stream_ref worker, int32_t status) {
    if (status != TSPAN_OK) {
        (void)tsi_gpu_wait(worker, NULL);
    }
    return status;
}

/* ---- Copies -------------------------------------------------------------------------------- */

static int32_t launch_copies(const tsi_copy_batch *group, const tsi_scope *scope,
                             tspan_stream stream, tspan_error *error) {
    tsi_launcher gpu;
    tsi_launcher_begin(&gpu, scope, stream, group->count);
    for (const tsi_copy_job *job = group->jobs; job < group->jobs + group->count; job++) {
        tsi_plan plan;
        tsi_gpu_plan_make(&job->source->info, &job->destination->info, &plan);
        TSI_TRY(tsi_launcher_copy(&gpu, &plan, error));
    }
    return tsi_launcher_flush(&gpu, error);
}

static int32_t copy_locally(const route *way, tsi_stream_ref worker, tspan_error *error) {
    TSI_TRY(order_before(way, worker, error));
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, worker, error));
    const bool captured = tsi_stream_is_capturing(worker.stream); /* it may just have joined */
    int32_t status;
    if (captured && worker.stream == TSPAN_STREAM_LEGACY) {
        status = tsi_fail(error, TSPAN_CAPTURING,
                          "a copy on the default stream would break the CUDA graph capture that "
                          "is under way; give it the capturing stream");
    } else {
        status = launch_copies(way->group, &scope, worker.stream, error);
    }
    tsi_scope_leave(&scope);
    return wait_after_failure(worker, status == TSPAN_OK ? order_after(way, worker, captured, error)
                                                         : status);
}

static int32_t copy_between_gpus(const route *way, tsi_stream_ref to, tspan_error *error) {
    const tsi_stream_ref from = way->workers[TSI_SOURCE];
    TSI_TRY(preload_kernels(from, error));
    TSI_TRY(order_before(way, from, error));
    int32_t status = tsi_peer_link_copy(way->group, from, to, error);
    if (status == TSPAN_OK) {
        status = order_after(way, to, false, error);
    }
    return wait_after_failure(from, wait_after_failure(to, status));
}

/* A blocking copy is complete on return, so nothing has to be ordered after it. */
static int32_t copy_with_host(const route *way, tsi_stream_ref worker, tspan_error *error) {
    const tsi_copy_batch *group = way->group;
    const enum tsi_side host = tsi_other_side(way->leader);
    TSI_TRY(tsi_copy_await_side(group, host, group->non_blocking ? worker : TSI_HOST_REF, error));
    TSI_TRY(tsi_copy_await_side(group, way->leader, worker, error));
    TSI_TRY(tsi_order(worker, way->ordered[WORK], error));
    int32_t status = tsi_host_link_copy(group, host, worker, error);
    if (status == TSPAN_OK && group->non_blocking) {
        status = order_after(way, worker, false, error);
    }
    return wait_after_failure(worker, status);
}

static void log_group(const tsi_copy_batch *group) {
    const tspan_info *from = &group->jobs->source->info;
    const tspan_info *to = &group->jobs->destination->info;
    int64_t nbytes = 0;
    for (int64_t i = 0; i < group->count; i++) {
        nbytes += group->jobs[i].source->info.nbytes;
    }
    TSI_LOG(TSI_LOG_COPY,
            "%" PRId64 " bytes from %s to %s on stream 0x%" PRIx64 " (tensors: %" PRId64 ")",
            nbytes, TSI_DEVICE(from->device_type, from->device_id),
            TSI_DEVICE(to->device_type, to->device_id), group->jobs->stream, group->count);
}

int32_t tsi_gpu_copy(const tsi_copy_batch *group, tspan_error *error) {
    if (TSI_UNLIKELY(tsi_log_topics & TSI_LOG_COPY)) {
        log_group(group);
    }
    route way;
    TSI_TRY(find_route(group, &way, error));
    TSI_TRY(check_route(&way, error));
    const tsi_stream_ref worker = way.workers[way.leader];
    TSI_TRY(preload_kernels(worker, error));
    return (way.kind == LOCAL       ? copy_locally
            : way.kind == WITH_HOST ? copy_with_host
                                    : copy_between_gpus)(&way, worker, error);
}

/* ---- Ranges -------------------------------------------------------------------------------- */

static int32_t launch_checks(const tsi_copy_batch *group, const tsi_scope *scope,
                             tspan_stream stream, uint64_t *misfits, tspan_error *error) {
    tsi_launcher gpu;
    tsi_launcher_begin(&gpu, scope, stream, group->count);
    for (int64_t i = 0; i < group->count; i++) {
        if (tsi_job_may_overflow(&group->jobs[i])) {
            tsi_plan plan;
            tsi_plan_make(&group->jobs[i].source->info, &group->jobs[i].destination->info, &plan);
            TSI_TRY(tsi_launcher_check(&gpu, &plan, &misfits[i], error));
        }
    }
    TSI_TRY(tsi_launcher_flush(&gpu, error));
    return TSI_CU(error, cuStreamSynchronize, tsi_cuda_stream(stream));
}

/* `misfits` is pinned, with a zero for each job. */
static int32_t find_misfits(const tsi_copy_batch *group, tsi_stream_ref worker, uint64_t *misfits,
                            tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, worker, error));
    const int32_t status = launch_checks(group, &scope, worker.stream, misfits, error);
    tsi_scope_leave(&scope);
    TSI_TRY(wait_after_failure(worker, status));
    for (int64_t i = 0; i < group->count; i++) {
        const tsi_copy_job *job = &group->jobs[i];
        if (misfits[i] != 0) {
            *group->failed = job->index;
            return tsi_convert_fail_range(misfits[i], job->source->info.dtype,
                                          job->destination->info.dtype, error);
        }
    }
    return TSPAN_OK;
}

int32_t tsi_gpu_check_ranges(const tsi_copy_batch *group, tspan_error *error) {
    route way;
    TSI_TRY(find_route(group, &way, error));
    TSI_TRY(refuse_capture(&way,
                           "to a narrower integer type waits to see that all values fit, so it",
                           "convert the tensor in its own framework", error));
    const tsi_stream_ref worker = way.workers[TSI_SOURCE];
    TSI_TRY(tsi_copy_await_side(group, TSI_SOURCE, worker, error));
    TSI_TRY(tsi_order(worker, way.ordered[WORK], error));
    const size_t bytes = (size_t)group->count * sizeof(uint64_t);
    void *misfits;
    tsi_deleter deleter;
    TSI_TRY(tsi_pinned_allocate((int64_t)bytes, &misfits, &deleter, error));
    const int32_t status = find_misfits(group, worker, memset(misfits, 0, bytes), error);
    deleter.release(deleter.context);
    return status;
}
