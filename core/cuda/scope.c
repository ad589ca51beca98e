/* Working in a stream's own context, and leaving the caller's as it was. */
#include <stdatomic.h>
#include <stddef.h>

#include "cuda/driver.h"

/* Retained for good: tensors, events and pools in it may outlive any one call. */
static _Atomic(CUcontext) primary_contexts[TSI_MAX_GPUS];

bool tsi_context_is_gone(CUcontext context, uint64_t id) {
    unsigned long long now;
    const CUresult result = tsi_cu.cuCtxGetId(context, &now);
    return result == CUDA_SUCCESS ? now != id : tsi_means_context_is_gone(result);
}

/* cudaDeviceReset destroys a primary context but keeps its handle. Retaining it again starts it. */
static int32_t primary_context(int32_t device_id, CUcontext *context, tspan_error *error) {
    TSI_TRY(tsi_driver_check_gpu(device_id, error));
    *context = atomic_load_explicit(&primary_contexts[device_id], memory_order_acquire);
    unsigned long long id;
    if (!*context || tsi_cu.cuCtxGetId(*context, &id) == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
        CUdevice device;
        TSI_TRY(TSI_CU(error, cuDeviceGet, &device, device_id));
        TSI_TRY(TSI_CU(error, cuDevicePrimaryCtxRetain, context, device));
        atomic_store_explicit(&primary_contexts[device_id], *context, memory_order_release);
    }
    return TSPAN_OK;
}

int32_t tsi_context_gpu(CUcontext current, int32_t *device_id, bool *is_alive, tspan_error *error) {
    *device_id = TSPAN_ANY_GPU;
    *is_alive = false;
    if (!current) {
        return TSPAN_OK;
    }
    unsigned long long id;
    if (tsi_cu.cuCtxGetId(current, &id) != CUDA_ERROR_CONTEXT_IS_DESTROYED) {
        *is_alive = true;
        return TSI_CU(error, cuCtxGetDevice, device_id);
    }
    for (int32_t gpu = 0; gpu < TSI_MAX_GPUS; gpu++) {
        if (atomic_load_explicit(&primary_contexts[gpu], memory_order_relaxed) == current) {
            *device_id = gpu;
        }
    }
    return TSPAN_OK;
}

/* On some CUDA 12 drivers the first version of the call refuses a green context's stream. */
static int32_t context_of_stream(CUstream stream, CUcontext *context, tspan_error *error) {
    const CUresult result = tsi_cu.cuStreamGetCtx(stream, context);
    if (result != CUDA_ERROR_NOT_SUPPORTED || !tsi_cu.stream_get_contexts ||
        !tsi_cu.context_from_green) {
        return tsi_driver_status(result, "cuStreamGetCtx", error);
    }
    void *green = NULL;
    TSI_TRY(TSI_CU(error, stream_get_contexts, stream, context, &green));
    return green ? TSI_CU(error, context_from_green, context, green) : TSPAN_OK;
}

static int32_t find_context(tsi_stream_ref ref, CUcontext current, CUcontext *context,
                            tspan_error *error) {
    if (ref.stream > TSPAN_STREAM_PER_THREAD) {
        return context_of_stream(tsi_cuda_stream(ref.stream), context, error);
    }
    *context = NULL;
    if (ref.address) {
        CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_CONTEXT;
        void *value = context;
        TSI_TRY(TSI_CU(error, cuPointerGetAttributes, 1, &attribute, &value,
                       tsi_device_pointer(ref.address)));
        if (*context) {
            return TSPAN_OK;
        }
    }
    int32_t current_gpu;
    bool is_alive;
    TSI_TRY(tsi_context_gpu(current, &current_gpu, &is_alive, error));
    const int32_t wanted = ref.device_id == TSPAN_ANY_GPU ? current_gpu : ref.device_id;
    if (is_alive && wanted == current_gpu) {
        *context = current;
        return TSPAN_OK;
    }
    return primary_context(wanted == TSPAN_ANY_GPU ? 0 : wanted, context, error);
}

/* Enters the context of `ref` or, if that is NULL, the one that is in `scope`. */
static int32_t enter(tsi_scope *scope, const tsi_stream_ref *ref, tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    scope->pushed = false;
    scope->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    TSI_TRY(TSI_CU(error, cuThreadExchangeStreamCaptureMode, &scope->mode));
    CUcontext current;
    int32_t status = TSI_CU(error, cuCtxGetCurrent, &current);
    if (status == TSPAN_OK && ref) {
        status = find_context(*ref, current, &scope->context, error);
    }
    if (status == TSPAN_OK && scope->context != current) {
        status = TSI_CU(error, cuCtxPushCurrent, scope->context);
        scope->pushed = status == TSPAN_OK;
    }
    if (status != TSPAN_OK) {
        tsi_scope_leave(scope);
    }
    return status;
}

int32_t tsi_scope_enter(tsi_scope *scope, tsi_stream_ref ref, tspan_error *error) {
    return enter(scope, &ref, error);
}

int32_t tsi_scope_enter_context(tsi_scope *scope, CUcontext context, tspan_error *error) {
    scope->context = context;
    return enter(scope, NULL, error);
}

void tsi_scope_leave(tsi_scope *scope) {
    if (scope->pushed) {
        CUcontext popped;
        tsi_cu.cuCtxPopCurrent(&popped);
    }
    tsi_cu.cuThreadExchangeStreamCaptureMode(&scope->mode);
}

int32_t tsi_scope_id(const tsi_scope *scope, uint64_t *id, tspan_error *error) {
    unsigned long long found;
    TSI_TRY(TSI_CU(error, cuCtxGetId, scope->context, &found));
    *id = found;
    return TSPAN_OK;
}
