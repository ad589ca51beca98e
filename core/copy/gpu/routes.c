/* Chooses a copy's route from where its two sides are, and orders the streams around it. */
#include <inttypes.h>

#include "base/log.h"
#include "copy/copy.h"
#include "copy/gpu/links.h"
#include "copy/gpu/local.h"
#include "copy/gpu/modules.h"
#include "stream/order.h"
#include "tensor/dtype.h"
#include "tensor/guard.h"

enum { LARGEST_NUMBER = 32 }; /* bytes */

/* The lanes of a large item become an axis, so that any piece of a transfer can hold an item. */
static void make_plan(const tspan_tensor *source, const tspan_tensor *destination, tsi_plan *plan) {
    tsi_plan_make(&source->info, &destination->info, plan);
    const int64_t bits = tsi_dtype_bits(plan->dtype);
    const int64_t lanes = tsi_dtype_lanes(plan->dtype);
    if (plan->item_size > LARGEST_NUMBER && bits % 8 == 0) {
        plan->item_size = bits / 8;
        plan->count *= lanes;
        plan->dtype = tsi_dtype_make(tsi_dtype_code(plan->dtype), (uint32_t)bits, 1);
        plan->source_item_size = plan->item_size;
        plan->source_dtype = plan->dtype;
        plan->axes[plan->ndim++] = (tsi_axis){lanes, plan->item_size, plan->item_size};
        tsi_plan_tidy(plan);
    }
}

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

/* Everything whose stream is ordered before and after a copy. */
enum { SOURCE, DESTINATION, WORK, ORDERED_STREAMS };

typedef struct route {
    const tsi_copy_job *job;
    tsi_plan plan;
    tsi_stream_ref ordered[ORDERED_STREAMS];
    tsi_stream_ref
        workers[2]; /* the streams on which the work on each side is queued, by tsi_side */
    bool capturing; /* the copy's stream */
} route;

static int32_t refuse_capture(const route *way, const char *what, tspan_error *error) {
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
                        "the capture, or keep both sides on one GPU",
                        what);
    }
    return TSPAN_OK;
}

static int32_t order_before(const route *way, tsi_stream_ref worker, tspan_error *error) {
    for (int32_t i = 0; i < ORDERED_STREAMS; i++) {
        TSI_TRY(tsi_order(worker, way->ordered[i], error));
    }
    return TSPAN_OK;
}

/* A source that is bound to no stream has none that could wait for the copy, so it is held until
 * the copy has run. For such a destination the host waits, since it may be used anywhere at once.
 */
static int32_t hold_source(const route *way, tsi_stream_ref worker, tspan_error *error) {
    const tspan_tensor *destination = way->job->destination;
    tsi_stream_owner *stream_owner =
        destination->info.stream == worker.stream ? destination->stream_owner : NULL;
    return tsi_guard_now(way->job->source, worker, stream_owner, error);
}

/* A captured copy runs only when its graph does, which streams outside the capture cannot await. */
static int32_t order_after(const route *way, tsi_stream_ref worker, bool captured,
                           tspan_error *error) {
    const bool holds_source = !tsi_stream_is_cuda(way->ordered[SOURCE].stream);
    if (holds_source) {
        TSI_TRY(hold_source(way, worker, error));
    }
    for (int32_t i = holds_source ? DESTINATION : SOURCE; i < ORDERED_STREAMS; i++) {
        tsi_stream_ref ref = way->ordered[i];
        bool follows = !captured;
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
        status = tsi_local_copy(&scope, &way->plan, worker.stream, error);
    }
    tsi_scope_leave(&scope);
    return wait_after_failure(worker, status == TSPAN_OK ? order_after(way, worker, captured, error)
                                                         : status);
}

static int32_t copy_between_gpus(const route *way, tspan_error *error) {
    const tsi_stream_ref from = way->workers[TSI_SOURCE];
    const tsi_stream_ref to = way->workers[TSI_DESTINATION];
    TSI_TRY(refuse_capture(way, "between two GPUs", error));
    TSI_TRY(order_before(way, from, error));
    int32_t status = tsi_peer_link_copy(&way->plan, from, to, error);
    if (status == TSPAN_OK) {
        status = order_after(way, to, false, error);
    }
    return wait_after_failure(from, wait_after_failure(to, status));
}

/* It is complete on return, so nothing has to be ordered after it. */
static int32_t copy_with_host(const route *way, enum tsi_side host, tspan_error *error) {
    const tsi_stream_ref worker = way->workers[tsi_other_side(host)];
    TSI_TRY(refuse_capture(way, "to or from the host makes the host wait, so it", error));
    TSI_TRY(tsi_order_host(way->ordered[host == TSI_SOURCE ? SOURCE : DESTINATION], NULL, error));
    TSI_TRY(tsi_order(worker, way->ordered[host == TSI_SOURCE ? DESTINATION : SOURCE], error));
    TSI_TRY(tsi_order(worker, way->ordered[WORK], error));
    return tsi_host_link_copy(&way->plan, host, worker, error);
}

static int32_t preload_kernels(tsi_stream_ref worker, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, worker, error));
    const int32_t status = tsi_kernels_preload(&scope, error);
    tsi_scope_leave(&scope);
    return status;
}

static int32_t copy_job(const tsi_copy_job *job, bool only_checks, tspan_error *error) {
    const tspan_tensor *source = job->source;
    const tspan_tensor *destination = job->destination;
    const int32_t from = source->info.device_type;
    const int32_t to = destination->info.device_type;
    TSI_LOG(TSI_LOG_COPY, "%" PRId64 " bytes from %s to %s on stream 0x%" PRIx64,
            source->info.nbytes, TSI_DEVICE(from, source->info.device_id),
            TSI_DEVICE(to, destination->info.device_id), job->stream);
    route way;
    way.job = job;
    make_plan(source, destination, &way.plan);
    way.ordered[SOURCE] = tsi_tensor_stream(source);
    way.ordered[DESTINATION] = tsi_tensor_stream(destination);

    /* A default stream is that of the destination's GPU, unless only the source is bound to one. */
    const bool at_source = tsi_is_host(to) || (to == TSPAN_MANAGED && from == TSPAN_CUDA);
    tsi_stream_ref *work = &way.ordered[WORK];
    *work = way.ordered[at_source ? SOURCE : DESTINATION];
    work->stream = tsi_stream_settle(job->stream);
    TSI_TRY(inspect(work, &way.capturing, error));
    if (source->info.dtype != destination->info.dtype) {
        return tsi_fail(error, TSPAN_REFUSED, "a copy that involves a GPU keeps the type");
    }
    if (only_checks) {
        const bool is_local = !tsi_is_host(from) && !tsi_is_host(to) &&
                              (from != to || from == TSPAN_MANAGED ||
                               source->info.device_id == destination->info.device_id);
        return is_local ? TSPAN_OK
                        : refuse_capture(&way, "that leaves a GPU or reaches one", error);
    }
    TSI_TRY(find_worker(source, *work, &way.workers[TSI_SOURCE], error));
    TSI_TRY(find_worker(destination, *work, &way.workers[TSI_DESTINATION], error));
    TSI_TRY(preload_kernels(way.workers[at_source ? TSI_SOURCE : TSI_DESTINATION], error));

    if (tsi_is_host(from) || tsi_is_host(to)) {
        return copy_with_host(&way, tsi_is_host(from) ? TSI_SOURCE : TSI_DESTINATION, error);
    }
    if (from == TSPAN_CUDA && to == TSPAN_CUDA &&
        source->info.device_id != destination->info.device_id) {
        TSI_TRY(preload_kernels(way.workers[TSI_SOURCE], error));
        return copy_between_gpus(&way, error);
    }
    return copy_locally(&way, way.workers[at_source ? TSI_SOURCE : TSI_DESTINATION], error);
}

int32_t tsi_gpu_check_route(const tsi_batch *group, tspan_error *error) {
    return copy_job(group->jobs, true, error);
}

int32_t tsi_gpu_copy(const tsi_batch *group, tspan_error *error) {
    for (int64_t i = 0; i < group->count; i++) {
        TSI_TRY(copy_job(&group->jobs[i], false, error));
    }
    return TSPAN_OK;
}
