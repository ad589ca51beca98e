/* Querying, awaiting and ordering streams without breaking a graph capture. The driver punishes a
 * forbidden call by invalidating the capture, so each function asks first. */
#include <stddef.h>

#include "cuda/events.h"

enum capture {
    NOT_CAPTURING,
    CAPTURING,
    UNUSABLE, /* the legacy stream while a blocking one captures, or a capture that has failed */
};

static enum capture capture_of(tspan_stream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = tsi_cu.cuStreamIsCapturing(tsi_cuda_stream(stream), &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
        status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
        return UNUSABLE;
    }
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CAPTURING : NOT_CAPTURING;
}

bool tsi_stream_is_capturing(tspan_stream stream) {
    return capture_of(stream) != NOT_CAPTURING;
}

static int32_t refuse_host_access(tspan_stream stream, tspan_error *error) {
    if (tsi_stream_is_capturing(stream)) {
        return tsi_fail(error, TSPAN_CAPTURING,
                        "the host cannot query or wait for a stream during CUDA graph capture; "
                        "stay on the capturing stream, or do this before or after the capture");
    }
    return TSPAN_OK;
}

static int32_t query(tspan_stream stream, bool *idle, tspan_error *error) {
    const CUresult result = tsi_cu.cuStreamQuery(tsi_cuda_stream(stream));
    *idle = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? TSPAN_OK
                                          : tsi_driver_status(result, "cuStreamQuery", error);
}

int32_t tsi_gpu_query(tsi_site site, bool *idle, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, site, error));
    int32_t status = refuse_host_access(site.stream, error);
    if (status == TSPAN_OK) {
        status = query(site.stream, idle, error);
    }
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_gpu_wait(tsi_site site, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, site, error));
    int32_t status = refuse_host_access(site.stream, error);
    if (status == TSPAN_OK) {
        status = TSI_CU(error, cuStreamSynchronize, tsi_cuda_stream(site.stream));
    }
    tsi_scope_leave(&scope);
    return status;
}

/* In the producer's scope: records the event that the consumer must wait for, if there is one. */
static int32_t mark_producer(const tsi_scope *scope, tspan_stream producer, tspan_stream consumer,
                             enum capture consumer_capture, tsi_event **event, tspan_error *error) {
    const enum capture producer_capture = capture_of(producer);
    bool is_possible = producer_capture != UNUSABLE && consumer_capture != UNUSABLE &&
                       !(producer_capture == CAPTURING && consumer == TSPAN_STREAM_LEGACY);
    if (is_possible && consumer_capture == CAPTURING && producer_capture == NOT_CAPTURING) {
        /* A graph cannot depend on work outside it, but work that is done needs no wait. */
        TSI_TRY(query(producer, &is_possible, error));
        if (is_possible) {
            return TSPAN_OK;
        }
    }
    if (!is_possible) {
        return tsi_fail(error, TSPAN_CAPTURING,
                        "a hand-over cannot order these two streams during CUDA graph capture; put "
                        "producer and consumer on the capturing stream, or let the producer finish "
                        "before the capture begins");
    }
    return tsi_event_record(scope, producer, event, error);
}

int32_t tsi_gpu_order(tsi_site consumer, tsi_site producer, tspan_error *error) {
    tsi_scope outer;
    tsi_scope inner;
    tsi_event *event = NULL;
    if (producer.device_id == TSPAN_ANY_GPU && !producer.address) {
        /* The calling thread's GPU is meant, and inside the consumer's scope that has changed. */
        TSI_TRY(tsi_gpu_current(&producer.device_id, error));
    }
    TSI_TRY(tsi_scope_enter(&outer, consumer, error));
    const enum capture consumer_capture = capture_of(consumer.stream);
    int32_t status = tsi_scope_enter(&inner, producer, error);
    if (status == TSPAN_OK) {
        if (inner.context != outer.context || producer.stream != consumer.stream) {
            status = mark_producer(&inner, producer.stream, consumer.stream, consumer_capture,
                                   &event, error);
        }
        tsi_scope_leave(&inner);
    }
    if (event) {
        status =
            TSI_CU(error, cuStreamWaitEvent, tsi_cuda_stream(consumer.stream), event->handle, 0);
        tsi_event_recycle(event);
    }
    tsi_scope_leave(&outer);
    return status;
}

static enum tsi_progress poll_event(tsi_event **event, bool wait) {
    CUevent handle = (*event)->handle;
    const CUresult result = wait ? tsi_cu.cuEventSynchronize(handle) : tsi_cu.cuEventQuery(handle);
    if (result == CUDA_ERROR_NOT_READY) {
        return TSI_PENDING;
    }
    tsi_event_recycle(*event);
    *event = NULL;
    return TSI_PASSED;
}

static enum tsi_progress poll_stream(const tsi_scope *scope, tspan_stream stream, tsi_event **event,
                                     bool wait) {
    if (tsi_stream_is_capturing(stream)) {
        return TSI_PENDING;
    }
    CUstream handle = tsi_cuda_stream(stream);
    if ((wait ? tsi_cu.cuStreamSynchronize(handle) : tsi_cu.cuStreamQuery(handle)) !=
        CUDA_ERROR_NOT_READY) {
        return TSI_PASSED;
    }
    /* Should this fail, the next poll asks the stream again, which can only answer later. */
    tsi_event_record(scope, stream, event, NULL);
    return TSI_PENDING;
}

/* tsi_scope_enter_if_alive without the event's stream, which may have been destroyed since. */
static bool enter_for_event(tsi_scope *scope, const tsi_event *event) {
    int tries = 2;
    while (tries > 0 && tsi_scope_enter_context(scope, event->context, NULL) != TSPAN_OK) {
        tries--;
    }
    return tries > 0;
}

enum tsi_progress tsi_gpu_progress(tsi_site site, tsi_event **event, bool wait) {
    tsi_scope scope;
    if (!(*event ? enter_for_event(&scope, *event) : tsi_scope_enter_if_alive(&scope, site))) {
        if (*event) {
            tsi_event_recycle(*event);
            *event = NULL;
        }
        return TSI_PASSED;
    }
    const enum tsi_progress progress =
        *event ? poll_event(event, wait) : poll_stream(&scope, site.stream, event, wait);
    tsi_scope_leave(&scope);
    return progress;
}
