/* Querying, awaiting and ordering streams without breaking a graph capture. The driver punishes a
 * forbidden call by invalidating the capture, so each function asks first. */
#include <stddef.h>

#include "cuda/events.h"

enum capture {
    NOT_CAPTURING,
    CAPTURING,
    UNUSABLE, /* the legacy stream while a blocking one captures, or a capture that has failed */
};

/* `id` gets the number of the capture, if there is one. */
static enum capture capture_of(tspan_stream stream, cuuint64_t *id) {
    CUstreamCaptureStatus status;
    CUresult result = tsi_cu.cuStreamIsCapturing(tsi_cuda_stream(stream), &status);
    if (result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        result =
            tsi_cu.stream_get_capture_info(tsi_cuda_stream(stream), &status, id, NULL, NULL, NULL);
        return result == CUDA_SUCCESS ? CAPTURING : UNUSABLE;
    }
    if (result != CUDA_SUCCESS) {
        /* Any other failure is reported by the call that follows. */
        return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ? UNUSABLE : NOT_CAPTURING;
    }
    return status == CU_STREAM_CAPTURE_STATUS_NONE ? NOT_CAPTURING : UNUSABLE;
}

bool tsi_stream_is_capturing(tspan_stream stream) {
    cuuint64_t id;
    return capture_of(stream, &id) != NOT_CAPTURING;
}

bool tsi_gpu_is_in_capture(tsi_stream_ref ref, uint64_t capture_id) {
    tsi_scope scope;
    if (tsi_scope_enter(&scope, ref, NULL) != TSPAN_OK) {
        return false;
    }
    cuuint64_t id;
    const bool is_in = capture_of(ref.stream, &id) == CAPTURING && id == capture_id;
    tsi_scope_leave(&scope);
    return is_in;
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

int32_t tsi_gpu_query(tsi_stream_ref ref, bool *idle, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, ref, error));
    int32_t status = refuse_host_access(ref.stream, error);
    if (status == TSPAN_OK) {
        status = query(ref.stream, idle, error);
    }
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_gpu_wait(tsi_stream_ref ref, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, ref, error));
    int32_t status = refuse_host_access(ref.stream, error);
    if (status == TSPAN_OK) {
        status = TSI_CU(error, cuStreamSynchronize, tsi_cuda_stream(ref.stream));
    }
    tsi_scope_leave(&scope);
    return status;
}

/* The waiting side of an ordering. */
typedef struct waiter {
    tspan_stream stream;
    enum capture capture;
    cuuint64_t capture_id;
    bool *forked; /* see tsi_gpu_order */
} waiter;

static int32_t refuse_order(tspan_error *error) {
    return tsi_fail(error, TSPAN_CAPTURING,
                    "a hand-over cannot order these two streams during CUDA graph capture; put "
                    "producer and consumer on the capturing stream, or let the producer finish "
                    "before the capture begins");
}

static int32_t fork_capture(const waiter *consumer, tspan_error *error) {
    if (consumer->stream == TSPAN_STREAM_LEGACY) {
        return refuse_order(error);
    }
    if (!consumer->forked) {
        return tsi_fail(error, TSPAN_CAPTURING,
                        "the producer's stream is capturing a CUDA graph and the consumer's is not "
                        "part of it, so its work would be left unjoined; put the consumer on the "
                        "capturing stream, or make its stream wait for that one first and join it "
                        "back before the capture ends");
    }
    *consumer->forked = true;
    return TSPAN_OK;
}

/* In the producer's scope: records the event that the consumer must wait for, if there is one. */
static int32_t mark_producer(const tsi_scope *scope, tspan_stream producer, const waiter *consumer,
                             tsi_event **event, tspan_error *error) {
    cuuint64_t capture_id = 0;
    const enum capture capture = capture_of(producer, &capture_id);
    if (capture == UNUSABLE || consumer->capture == UNUSABLE) {
        return refuse_order(error);
    }
    if (consumer->capture == CAPTURING && capture == NOT_CAPTURING) {
        /* A graph cannot depend on work outside it, but work that is done needs no wait. */
        bool idle;
        TSI_TRY(query(producer, &idle, error));
        return idle ? TSPAN_OK : refuse_order(error);
    }
    if (capture == CAPTURING && consumer->capture == NOT_CAPTURING) {
        TSI_TRY(fork_capture(consumer, error));
    } else if (capture_id != consumer->capture_id) {
        return refuse_order(error);
    }
    return tsi_event_record(scope, producer, event, error);
}

int32_t tsi_gpu_order(tsi_stream_ref consumer, tsi_stream_ref producer, bool *forked,
                      tspan_error *error) {
    tsi_scope outer;
    tsi_scope inner;
    tsi_event *event = NULL;
    if (producer.device_id == TSPAN_ANY_GPU && !producer.address) {
        /* The calling thread's GPU is meant, and inside the consumer's scope that has changed. */
        TSI_TRY(tsi_gpu_current(&producer.device_id, error));
    }
    TSI_TRY(tsi_scope_enter(&outer, consumer, error));
    waiter waiting = {.stream = consumer.stream, .forked = forked};
    waiting.capture = capture_of(consumer.stream, &waiting.capture_id);
    int32_t status = tsi_scope_enter(&inner, producer, error);
    if (status == TSPAN_OK) {
        if (inner.context != outer.context || producer.stream != consumer.stream) {
            status = mark_producer(&inner, producer.stream, &waiting, &event, error);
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

/* If `origin` is not capturing, or is in another capture, the ordering is refused. */
void tsi_gpu_join_capture(tsi_stream_ref origin, tsi_stream_ref branch) {
    if (tsi_gpu_capture_progress(branch) == TSI_PENDING) {
        (void)tsi_gpu_order(origin, branch, NULL, NULL);
    }
}
