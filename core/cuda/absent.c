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

int32_t tsi_gpu_query(tsi_site site, bool *idle, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_wait(tsi_site site, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_order(tsi_site consumer, tsi_site producer, tspan_error *error) {
    return tsi_gpu_absent(error);
}

enum tsi_progress tsi_gpu_progress(tsi_site site, tsi_event **event, bool wait) {
    return TSI_PASSED;
}

int32_t tsi_gpu_census(int32_t *driver_version, int32_t *count, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_describe(int32_t device_id, tsi_gpu_facts *facts, tspan_error *error) {
    return tsi_gpu_absent(error);
}
