/* Stands in for this folder in a build without CUDA. */
#include "copy/copy.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int32_t tsi_gpu_copy(const tsi_copy_batch *group, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_check_route(const tsi_copy_batch *group, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_check_ranges(const tsi_copy_batch *group, tspan_error *error) {
    return tsi_gpu_absent(error);
}
