/* The fake driver's two GPUs and their contexts. */
#include <stdio.h>

#include "internal.h"

#define DEEPEST_STACK 16

static struct CUctx_st primaries[FAKE_GPUS] = {{.gpu = 0, .id = 1}, {.gpu = 1, .id = 2}};
static bool withdrawn[CU_DEVICE_ATTRIBUTE_MAX];
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

CUcontext fake_primary(int gpu) {
    return &primaries[gpu];
}

CUcontext fake_current(void) {
    return depth ? stack[depth - 1] : NULL;
}

static bool exists(CUdevice device) {
    return device >= 0 && device < FAKE_GPUS;
}

CUresult cuDeviceGetCount(int *count) {
    FAKE_CALL();
    *count = FAKE_GPUS;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    FAKE_CALL();
    *device = ordinal;
    return exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    FAKE_CALL();
    snprintf(name, (size_t)size, "Fake GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    FAKE_CALL();
    *bytes = (size_t)16 << 30;
    return exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

void fake_cuda_withdraw(int32_t attribute) {
    FAKE_LOCK();
    withdrawn[attribute] = true;
}

int fake_attribute(CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID:
        return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 4;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        return INT32_MAX;
    default: /* a feature */
        return !withdrawn[attribute];
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    FAKE_CALL();
    *value = fake_attribute(attribute);
    return exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer) {
    FAKE_CALL();
    *can_access = device != peer;
    return exists(device) && exists(peer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

void fake_cuda_reset(int32_t gpu) {
    FAKE_LOCK();
    CUcontext context = fake_primary(gpu);
    fake_streams_reset(context);
    fake_memory_reset(context);
    context->id += FAKE_GPUS;
    context->is_destroyed = true;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    FAKE_CALL();
    if (!exists(device)) {
        return fake_misuse(CUDA_ERROR_INVALID_DEVICE, "no such device");
    }
    fake_tally(device ? "contexts 1" : "contexts 0", 1);
    *context = fake_primary(device);
    (*context)->is_destroyed = false;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    FAKE_CALL();
    *context = fake_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    FAKE_CALL();
    if (!fake_current()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    *device = fake_current()->gpu;
    return fake_current()->is_destroyed ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    FAKE_CALL();
    *id = context->id;
    return context->is_destroyed ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    FAKE_CALL();
    if (!context || depth == DEEPEST_STACK) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "pushed no context, or too many");
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    FAKE_CALL();
    if (depth == 0) {
        return fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "popped an empty context stack");
    }
    depth--;
    if (context) {
        *context = stack[depth];
    }
    return CUDA_SUCCESS;
}
