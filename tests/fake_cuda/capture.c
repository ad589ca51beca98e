/* Graph capture, as far as its rules go: one capture at a time, and no graph comes of it. */
#include "streams.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool fake_stream_is_capturing(CUstream stream) {
    return stream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult fake_break_capture(CUstream stream) {
    if (fake_stream_is_capturing(stream)) {
        stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    }
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult fake_unsafe_in_capture(void) {
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream = fake_streams(); stream; stream = stream->next) {
        if (thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED && fake_stream_is_capturing(stream)) {
            result = fake_break_capture(stream);
        }
    }
    return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    FAKE_CALL();
    const CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *status = stream->capture;
    return CUDA_SUCCESS;
}

void fake_cuda_capture_begin(void *stream) {
    FAKE_LOCK();
    ((CUstream)stream)->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

int32_t fake_cuda_capture_end(void *stream) {
    FAKE_LOCK();
    bool is_valid = fake_stream_is_capturing(stream);
    for (CUstream each = fake_streams(); each; each = each->next) {
        is_valid &= each->capture != CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        each->capture = CU_STREAM_CAPTURE_STATUS_NONE;
    }
    return is_valid;
}
