/* cuda/gpu.h for a build that had no cuda.h. */
#include "base/error.h"
#include "cuda/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int32_t tsi_gpu_absent(tspan_error *error) {
    return tsi_fail(error, TSPAN_DRIVER,
                    "this tensorspan was built without CUDA support; build it again with "
                    "TENSORSPAN_CUDA on and cuda.h at hand, or install the wheel");
}

int32_t tsi_gpu_locate(const void *address, int32_t *device_type, int32_t *device_id,
                       tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_current(int32_t *device_id, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_of_thread(void) {
    return TSPAN_ANY_GPU;
}

bool tsi_gpu_lacks_concurrent_managed_access(int32_t device_id) {
    return false;
}

int32_t tsi_gpu_census(int32_t *driver_version, int32_t *count, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_describe(int32_t device_id, tsi_gpu_facts *facts, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_query(tsi_stream_ref ref, bool *idle, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_wait(tsi_stream_ref ref, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_order(tsi_stream_ref consumer, tsi_stream_ref producer, bool *forked,
                      tspan_error *error) {
    return tsi_gpu_absent(error);
}

void tsi_gpu_join_capture(tsi_stream_ref origin, tsi_stream_ref branch) {
}

bool tsi_gpu_is_in_capture(tsi_stream_ref ref, uint64_t capture_id) {
    return false;
}

int32_t tsi_gpu_mark(tsi_stream_ref ref, tsi_event **mark, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_mark_query(const tsi_event *mark, bool wait, bool *passed, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_mark_order(tsi_stream_ref consumer, const tsi_event *mark, tspan_error *error) {
    return tsi_gpu_absent(error);
}

void tsi_gpu_mark_release(tsi_event *mark) {
}

enum tsi_progress tsi_gpu_progress(tsi_stream_ref ref, tsi_event **event, bool wait) {
    return TSI_PASSED;
}

int32_t tsi_gpu_find_busy(int32_t device_id, const tspan_stream *streams, int32_t first,
                          int32_t count) {
    return count;
}

enum tsi_progress tsi_gpu_capture_progress(tsi_stream_ref ref) {
    return TSI_PASSED;
}

void tsi_gpu_call_after(tsi_stream_ref ref, void (*function)(void *unused)) {
}

bool tsi_gpu_delegate_wait(tsi_event **event, tspan_stream stream,
                           tsi_record_stream_fn *record_stream, void *context) {
    return false;
}
