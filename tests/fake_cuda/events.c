/* Events, and waiting for them. */
#include <stdlib.h>

#include "streams.h"

struct CUevent_st {
    CUcontext context;
    uint64_t context_id;
    fake_point point;
    bool is_captured; /* last recorded inside a capture */
    uint64_t depends_on;
    CUevent next;
    CUevent *link; /* that points here */
};

/* The live ones, so that those which a reset has orphaned are no leak to a sanitizer. */
static CUevent events;

static bool drops_waits;

void fake_cuda_drop_waits(int32_t drop) {
    FAKE_LOCK();
    drops_waits = drop;
}

static CUresult check_alive(CUevent event) {
    return event->context_id == event->context->id
               ? CUDA_SUCCESS
               : fake_misuse(CUDA_ERROR_INVALID_HANDLE, "an event that went with its context");
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    FAKE_CALL();
    (void)flags;
    if (!fake_current()) {
        return fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "a new event, with no current context");
    }
    *event = calloc(1, sizeof **event);
    (*event)->context = fake_current();
    (*event)->context_id = fake_current()->id;
    (*event)->next = events;
    (*event)->link = &events;
    if (events) {
        events->link = &(*event)->next;
    }
    events = *event;
    fake_tally("events", 1);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    FAKE_CALL();
    check_alive(event);
    *event->link = event->next;
    if (event->next) {
        event->next->link = event->link;
    }
    free(event);
    fake_tally("events", -1);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream || check_alive(event) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (stream->context != event->context) {
        return fake_misuse(CUDA_ERROR_INVALID_HANDLE, "an event recorded in another context");
    }
    event->point = fake_point_now(stream);
    event->depends_on = stream->depends_on;
    event->is_captured = fake_stream_is_capturing(stream);
    return CUDA_SUCCESS;
}

static CUresult check_host_access(CUevent event) {
    if (check_alive(event) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return event->is_captured ? fake_break_capture(event->point.stream) : fake_unsafe_in_capture();
}

CUresult cuEventQuery(CUevent event) {
    FAKE_CALL();
    const CUresult result = check_host_access(event);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    return fake_point_is_passed(event->point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    FAKE_CALL();
    const CUresult result = check_host_access(event);
    if (result == CUDA_SUCCESS) {
        fake_tally("host waits", !fake_point_is_passed(event->point));
        fake_point_reach(event->point);
        fake_pools_synchronize();
    }
    return result;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    FAKE_CALL();
    (void)flags;
    CUstream stream = fake_stream(handle);
    if (!stream || check_alive(event) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (event->is_captured) {
        /* The waiting stream joins the capture, which the legacy stream cannot. */
        if (stream == stream->context->legacy) {
            return fake_break_capture(event->point.stream);
        }
        stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
        stream->depends_on |= event->depends_on;
    } else if (fake_stream_is_capturing(stream)) {
        return fake_break_capture(stream);
    } else if (!drops_waits) {
        fake_enqueue_wait(stream, event->point);
    }
    return CUDA_SUCCESS;
}
