/* Stands in for the files of this folder that need CUDA, in a build without it. */
#include "call/call.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int32_t tspan_module_load(const void *image, int64_t size, tspan_module **module,
                          tspan_error *error) {
    TSI_TRY(tsi_image_check(image, size, error));
    return tsi_gpu_absent(error);
}

int32_t tspan_module_find(tspan_module *module, const char *name, tspan_kernel **kernel,
                          tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tspan_kernel_launch(tspan_kernel *kernel, const tspan_launch *launch, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_call_in_context(const tspan_call *call, tsi_stream_ref ref, tspan_error *error) {
    return tsi_gpu_absent(error);
}
