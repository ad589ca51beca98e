/* Points in a stream that any number of threads can await, also after the stream is destroyed. */
#include "cuda/events.h"

int32_t tsi_gpu_mark(tsi_stream_ref ref, tsi_event **mark, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, ref, error));
    const int32_t status = tsi_event_record(&scope, ref.stream, mark, error);
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_gpu_mark_query(const tsi_event *mark, bool wait, bool *passed, tspan_error *error) {
    *passed = tsi_context_is_gone(mark->context, mark->context_id);
    if (*passed) {
        return TSPAN_OK;
    }
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter_context(&scope, mark->context, error));
    const CUresult result =
        wait ? tsi_cu.cuEventSynchronize(mark->handle) : tsi_cu.cuEventQuery(mark->handle);
    tsi_scope_leave(&scope);
    *passed = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY
               ? TSPAN_OK
               : tsi_driver_status(result, wait ? "cuEventSynchronize" : "cuEventQuery", error);
}

int32_t tsi_gpu_mark_order(tsi_stream_ref consumer, const tsi_event *mark, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, consumer, error));
    const int32_t status =
        tsi_stream_is_capturing(consumer.stream)
            ? tsi_fail(
                  error, TSPAN_CAPTURING,
                  "a non-blocking copy still uses this memory, and a CUDA graph capture cannot "
                  "wait for it; let the copy finish before the capture begins")
            : TSI_CU(error, cuStreamWaitEvent, tsi_cuda_stream(consumer.stream), mark->handle, 0);
    tsi_scope_leave(&scope);
    return status;
}

void tsi_gpu_mark_release(tsi_event *mark) {
    (tsi_context_is_gone(mark->context, mark->context_id) ? tsi_event_forget
                                                          : tsi_event_recycle)(mark);
}
