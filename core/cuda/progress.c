/* Asking whether a stream has passed a release.
 *
 * The invariant: only the driver's own word counts as "passed". Any other failure is "pending", and
 * the memory stays held, because the work may still be running.
 */
#include <stddef.h>

#include "cuda/events.h"
#include "cuda/private_streams.h"

static enum tsi_progress progress_of(CUresult result) {
    return result == CUDA_SUCCESS              ? TSI_PASSED
           : tsi_means_context_is_gone(result) ? TSI_GONE
                                               : TSI_PENDING;
}

/* TSI_PASSED if the scope was entered. */
static enum tsi_progress enter(tsi_scope *scope, tsi_stream_ref ref) {
    tspan_error error;
    if (tsi_scope_enter(scope, ref, &error) == TSPAN_OK) {
        return TSI_PASSED;
    }
    /* Nothing can have been queued with no driver to start, or on a GPU that does not exist. */
    const bool never_ran = !tsi_driver_is_loaded() || error.status == TSPAN_INVALID;
    return never_ran || tsi_means_context_is_gone((CUresult)error.code) ? TSI_GONE : TSI_PENDING;
}

static enum tsi_progress poll_event(tsi_event **event, bool wait) {
    enum tsi_progress progress = TSI_PENDING;
    tsi_scope scope;
    if (tsi_context_is_gone((*event)->context, (*event)->context_id)) {
        progress = TSI_GONE;
    } else if (tsi_scope_enter_context(&scope, (*event)->context, NULL) == TSPAN_OK) {
        CUevent handle = (*event)->handle;
        progress =
            progress_of(wait ? tsi_cu.cuEventSynchronize(handle) : tsi_cu.cuEventQuery(handle));
        tsi_scope_leave(&scope);
    }
    if (progress != TSI_PENDING) {
        (progress == TSI_GONE ? tsi_event_forget : tsi_event_recycle)(*event);
        *event = NULL;
    }
    return progress;
}

static enum tsi_progress poll_stream(tsi_stream_ref ref, tsi_event **event, bool wait) {
    tsi_scope scope;
    enum tsi_progress progress = enter(&scope, ref);
    if (progress != TSI_PASSED) {
        return progress;
    }
    CUstream stream = tsi_cuda_stream(ref.stream);
    if (tsi_stream_is_capturing(ref.stream)) {
        progress = TSI_PENDING;
    } else {
        progress =
            progress_of(wait ? tsi_cu.cuStreamSynchronize(stream) : tsi_cu.cuStreamQuery(stream));
        if (progress == TSI_PENDING) {
            /* Should this fail, the next poll asks the stream again, which only answers later. */
            tsi_event_record(&scope, ref.stream, event, NULL);
        }
    }
    tsi_scope_leave(&scope);
    return progress;
}

enum tsi_progress tsi_gpu_progress(tsi_stream_ref ref, tsi_event **event, bool wait) {
    return *event ? poll_event(event, wait) : poll_stream(ref, event, wait);
}

int32_t tsi_gpu_find_busy(int32_t device_id, const tspan_stream *streams, int32_t first,
                          int32_t count) {
    const tsi_stream_ref ref = {device_id, NULL, TSPAN_STREAM_LEGACY};
    tsi_scope scope;
    if (first < count && tsi_scope_enter(&scope, ref, NULL) == TSPAN_OK) {
        while (first < count && !tsi_stream_is_capturing(streams[first]) &&
               tsi_cu.cuStreamQuery(tsi_cuda_stream(streams[first])) == CUDA_SUCCESS) {
            first++;
        }
        tsi_scope_leave(&scope);
    }
    return first;
}

enum tsi_progress tsi_gpu_capture_progress(tsi_stream_ref ref) {
    tsi_scope scope;
    enum tsi_progress progress = enter(&scope, ref);
    if (progress == TSI_PASSED) {
        progress = tsi_stream_is_capturing(ref.stream) ? TSI_PENDING : TSI_PASSED;
        tsi_scope_leave(&scope);
    }
    return progress;
}

void tsi_gpu_call_after(tsi_stream_ref ref, void (*function)(void *unused)) {
    tsi_scope scope;
    if (tsi_scope_enter(&scope, ref, NULL) == TSPAN_OK) {
        if (!tsi_stream_is_capturing(ref.stream)) {
            (void)tsi_cu.cuLaunchHostFunc(tsi_cuda_stream(ref.stream), function, NULL);
        }
        tsi_scope_leave(&scope);
    }
}

static bool find_relay(const tsi_event *event, tspan_stream stream, CUstream *relay,
                       CUdevice *device) {
    tsi_scope scope;
    if (tsi_scope_enter_context(&scope, event->context, NULL) != TSPAN_OK) {
        return false;
    }
    const bool found = tsi_cu.cuCtxGetDevice(device) == CUDA_SUCCESS &&
                       tsi_relay_stream(&scope, stream, relay, NULL) == TSPAN_OK;
    tsi_scope_leave(&scope);
    return found;
}

/* The owner marks the relay only when it frees the memory, which is after this returns. So the wait
 * can be queued last, and is not queued for an owner that declines. */
bool tsi_gpu_delegate_wait(tsi_event **event, tspan_stream stream,
                           tsi_record_stream_fn *record_stream, void *context) {
    CUstream relay;
    CUdevice device;
    tsi_scope scope;
    if (!find_relay(*event, stream, &relay, &device) ||
        record_stream(context, device, (tspan_stream)(intptr_t)relay) != TSPAN_OK ||
        tsi_scope_enter_context(&scope, (*event)->context, NULL) != TSPAN_OK) {
        return false;
    }
    const bool waits = tsi_cu.cuStreamWaitEvent(relay, (*event)->handle, 0) == CUDA_SUCCESS;
    tsi_scope_leave(&scope);
    if (waits) {
        tsi_event_recycle(*event);
        *event = NULL;
    }
    return waits;
}
