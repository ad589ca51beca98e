/* Driver functions that tensorspan does not call but cudarc does, made of the ones that it calls.
 */
#include <stdint.h>

#include "internal.h"

CUresult cuCtxSetCurrent(CUcontext context) {
    FAKE_CALL();
    if (fake_current()) {
        cuCtxPopCurrent(NULL);
    }
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

/* A primary context stays until fake_cuda_reset. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return cuDeviceGet(&device, device);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    CUmemPoolProps properties = {0};
    CUmemoryPool pool;
    CUresult result = cuCtxGetDevice(&properties.location.id);
    if (result == CUDA_SUCCESS) {
        result = cuMemPoolCreate(&pool, &properties);
    }
    return result == CUDA_SUCCESS ? cuMemAllocFromPoolAsync(address, bytes, pool, stream) : result;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return cuMemcpyAsync(to, from, bytes, stream);
}

/* These two are for pageable memory, which the driver has finished with on return. */

static CUresult copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    const CUresult result = cuMemcpyAsync(to, from, bytes, stream);
    return result == CUDA_SUCCESS ? cuStreamSynchronize(stream) : result;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return copy_and_wait(to, (uintptr_t)from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return copy_and_wait((uintptr_t)to, from, bytes, stream);
}
