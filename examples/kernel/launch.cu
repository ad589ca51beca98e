/* The kernel for the CPU and for CUDA. */
#include <stdio.h>

#include "launch.h"

__global__ static void scale_on_gpu(const float *in, float factor, float *out, int64_t count) {
    const int64_t step = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
        out[i] = in[i] * factor;
    }
}

int32_t launch(const tspan_info *in, float factor, const tspan_info *out, tspan_error *error) {
    void *stream;
    if (tspan_stream_to_cuda(out->stream, &stream, NULL) != TSPAN_OK) {
        scale_on_host((const float *)in->data, factor, (float *)out->data, out->count);
        return TSPAN_OK;
    }
    int callers_gpu;
    cudaError_t result = cudaGetDevice(&callers_gpu);
    if (result == cudaSuccess && (result = cudaSetDevice(out->device_id)) == cudaSuccess) {
        scale_on_gpu<<<1024, 256, 0, (cudaStream_t)stream>>>((const float *)in->data, factor,
                                                             (float *)out->data, out->count);
        result = cudaGetLastError();
        cudaSetDevice(callers_gpu);
    }
    if (result != cudaSuccess) {
        snprintf(error->message, sizeof error->message, "scale: %s", cudaGetErrorString(result));
        error->code = result;
        return error->status = TSPAN_DRIVER;
    }
    return TSPAN_OK;
}
