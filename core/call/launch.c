/* Launching a user's kernel, or running a user's function, in a stream's context. */
#include "base/sized.h"
#include "call/call.h"
#include "cuda/driver.h"
#include "stream/order.h"

/* The driver has no count of parameters. It refuses the index after the last. */
static int32_t check_arguments(const tspan_kernel *kernel, const tspan_launch *launch,
                               tspan_error *error) {
    for (int32_t i = 0;; i++) {
        size_t offset;
        size_t size;
        const CUresult result = tsi_cu.kernel_get_parameter(kernel->handle, i, &offset, &size);
        if (result == CUDA_ERROR_INVALID_VALUE) {
            return i == launch->argument_count
                       ? TSPAN_OK
                       : tsi_fail(error, TSPAN_INVALID,
                                  "the kernel %.200s has %d parameters, not %d", kernel->name, i,
                                  launch->argument_count);
        }
        TSI_TRY(tsi_driver_status(result, "cuKernelGetParamInfo", error));
        if (i < launch->argument_count && size != (size_t)launch->argument_sizes[i]) {
            return tsi_fail(error, TSPAN_INVALID,
                            "parameter %d of the kernel %.200s has %zu bytes, not %d", i + 1,
                            kernel->name, size, launch->argument_sizes[i]);
        }
    }
}

/* A kernel gets more than 48 KiB of shared memory only by asking. */
static int32_t allow_shared_bytes(const tspan_kernel *kernel, uint32_t bytes, tspan_error *error) {
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    CUdevice device;
    int allowed;
    TSI_TRY(TSI_CU(error, cuCtxGetDevice, &device));
    TSI_TRY(TSI_CU(error, cuKernelGetAttribute, &allowed, limit, kernel->handle, device));
    if (bytes <= (uint32_t)allowed) {
        return TSPAN_OK;
    }
    const CUresult result =
        bytes > INT32_MAX ? CUDA_ERROR_INVALID_VALUE
                          : tsi_cu.cuKernelSetAttribute(limit, (int)bytes, kernel->handle, device);
    if (result == CUDA_ERROR_INVALID_VALUE) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the GPU cannot give the kernel %.200s %u bytes of shared memory",
                        kernel->name, bytes);
    }
    return tsi_driver_status(result, "cuKernelSetAttribute", error);
}

static int32_t launch_in_context(const tspan_kernel *kernel, const tspan_launch *launch,
                                 tspan_stream stream, tspan_error *error) {
    const uint32_t *grid = launch->grid;
    const uint32_t *block = launch->block;
    if (launch->argument_sizes && tsi_cu.kernel_get_parameter) {
        TSI_TRY(check_arguments(kernel, launch, error));
    }
    if (launch->shared_bytes > 0) {
        TSI_TRY(allow_shared_bytes(kernel, launch->shared_bytes, error));
    }
    if (!grid[0] || !grid[1] || !grid[2]) {
        return TSPAN_OK;
    }
    const CUlaunchConfig config = {grid[0],
                                   grid[1],
                                   grid[2],
                                   block[0],
                                   block[1],
                                   block[2],
                                   launch->shared_bytes,
                                   tsi_cuda_stream(stream),
                                   NULL,
                                   0};
    const CUresult result =
        tsi_cu.cuLaunchKernelEx(&config, kernel->handle, launch->arguments, NULL);
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the GPU cannot launch the kernel %.200s with the grid (%u, %u, %u) and "
                        "the block (%u, %u, %u); a block has from 1 to 1024 threads, or fewer if "
                        "the kernel needs many registers, and a grid's y and z end at 65535",
                        kernel->name, grid[0], grid[1], grid[2], block[0], block[1], block[2]);
    }
    return tsi_driver_status(result, "cuLaunchKernelEx", error);
}

int32_t tspan_kernel_launch(tspan_kernel *kernel, const tspan_launch *launch, tspan_error *error) {
    if (!kernel || !launch) {
        return tsi_fail_null(error, kernel ? "launch" : "kernel");
    }
    tspan_launch spare;
    TSI_SIZED(launch, spare, "launch", error);
    TSI_TRY(tsi_stream_check(launch->stream, "launch.stream", error));
    if (launch->stream < 0 || launch->argument_count < 0 ||
        (launch->argument_count > 0 && !launch->arguments)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a launch needs a CUDA stream, and the address of each argument");
    }
    const tsi_stream_ref ref = {launch->device_id, NULL,
                                launch->stream ? launch->stream : TSPAN_STREAM_LEGACY};
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, ref, error));
    const int32_t status = launch_in_context(kernel, launch, ref.stream, error);
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_call_in_context(const tspan_call *call, tsi_stream_ref ref, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, ref, error));
    const int32_t status = call->run(call->context, ref.device_id, ref.stream, error);
    tsi_scope_leave(&scope);
    return status;
}
