/* Pinning memory that the program has mapped itself. */
#include "internal.h"
#include "tensorspan.h"

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags) {
    FAKE_CALL();
    (void)flags;
    CUcontext context = fake_current();
    if (!context) {
        return fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "registered memory, with no context");
    }
    if (fake_range_find(address)) {
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    const CUresult result = fake_unsafe_in_capture();
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (!fake_pinned_reserve((int64_t)bytes)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    fake_range_add((fake_range){address, bytes, context->gpu, TSPAN_PINNED, context, 0});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address) {
    FAKE_CALL();
    const fake_range *range = fake_range_find(address);
    if (!range || range->base != address || !fake_current()) {
        return fake_misuse(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "unregistered unknown memory");
    }
    fake_device_wait();
    fake_pinned_reserve(-(int64_t)range->size);
    fake_range_remove(address);
    return fake_unsafe_in_capture();
}
