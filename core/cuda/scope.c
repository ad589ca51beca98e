/* Working in a site's own context, and leaving the caller's as it was. */
#include <stdatomic.h>
#include <stddef.h>

#include "cuda/driver.h"

/* Retained for good: tensors, events and pools in it may outlive any one call. */
static _Atomic(CUcontext) primary_contexts[TSI_MAX_GPUS];

static int32_t primary_context(int32_t device_id, CUcontext *context, tspan_error *error) {
    TSI_TRY(tsi_driver_check_gpu(device_id, error));
    *context = atomic_load_explicit(&primary_contexts[device_id], memory_order_acquire);
    if (!*context) {
        CUdevice device;
        TSI_TRY(TSI_CU(error, cuDeviceGet, &device, device_id));
        TSI_TRY(TSI_CU(error, cuDevicePrimaryCtxRetain, context, device));
        atomic_store_explicit(&primary_contexts[device_id], *context, memory_order_release);
    }
    return TSPAN_OK;
}

static int32_t find_context(tsi_site site, CUcontext current, CUcontext *context,
                            tspan_error *error) {
    if (site.stream > TSPAN_STREAM_PER_THREAD) {
        return TSI_CU(error, cuStreamGetCtx, tsi_cuda_stream(site.stream), context);
    }
    *context = NULL;
    if (site.address) {
        CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_CONTEXT;
        void *value = context;
        TSI_TRY(TSI_CU(error, cuPointerGetAttributes, 1, &attribute, &value,
                       (CUdeviceptr)(uintptr_t)site.address));
        if (*context) {
            return TSPAN_OK;
        }
    }
    if (current) {
        CUdevice device;
        TSI_TRY(TSI_CU(error, cuCtxGetDevice, &device));
        if (device == site.device_id || site.device_id == TSPAN_ANY_GPU) {
            *context = current;
            return TSPAN_OK;
        }
    }
    return primary_context(site.device_id == TSPAN_ANY_GPU ? 0 : site.device_id, context, error);
}

/* Enters the site's context or, with no site, the one that is in `scope`. */
static int32_t enter(tsi_scope *scope, const tsi_site *site, tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    scope->pushed = false;
    scope->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    TSI_TRY(TSI_CU(error, cuThreadExchangeStreamCaptureMode, &scope->mode));
    CUcontext current;
    int32_t status = TSI_CU(error, cuCtxGetCurrent, &current);
    if (status == TSPAN_OK && site) {
        status = find_context(*site, current, &scope->context, error);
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

int32_t tsi_scope_enter(tsi_scope *scope, tsi_site site, tspan_error *error) {
    return enter(scope, &site, error);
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
    unsigned long long found = (uintptr_t)scope->context;
    if (tsi_cu.cuCtxGetId) {
        TSI_TRY(TSI_CU(error, cuCtxGetId, scope->context, &found));
    }
    *id = found;
    return TSPAN_OK;
}
