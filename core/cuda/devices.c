/* Which GPU, and what kind of memory. None of this makes a context. */
#include "cuda/driver.h"

int32_t tsi_gpu_locate(const void *address, int32_t *device_type, int32_t *device_id,
                       tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    unsigned memory_type = 0;
    unsigned is_managed = 0;
    int ordinal = 0;
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&memory_type, &is_managed, &ordinal};
    TSI_TRY(TSI_CU(error, cuPointerGetAttributes, 3, attributes, values,
                   (CUdeviceptr)(uintptr_t)address));
    const bool is_on_gpu = is_managed || memory_type == CU_MEMORYTYPE_DEVICE;
    if (is_on_gpu) {
        *device_type = is_managed ? TSPAN_MANAGED : TSPAN_CUDA;
    } else {
        *device_type = memory_type == CU_MEMORYTYPE_HOST ? TSPAN_PINNED : TSPAN_CPU;
    }
    *device_id = is_on_gpu && ordinal > 0 ? ordinal : 0;
    return TSPAN_OK;
}

int32_t tsi_gpu_current(int32_t *device_id, tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    CUcontext context;
    CUdevice device = 0;
    TSI_TRY(TSI_CU(error, cuCtxGetCurrent, &context));
    if (context) {
        TSI_TRY(TSI_CU(error, cuCtxGetDevice, &device));
    }
    *device_id = device;
    return TSPAN_OK;
}

int32_t tsi_gpu_describe(int32_t device_id, tsi_gpu_facts *facts, tspan_error *error) {
    TSI_TRY(tsi_driver_check_gpu(device_id, error));
    CUdevice device;
    size_t memory;
    TSI_TRY(TSI_CU(error, cuDeviceGet, &device, device_id));
    TSI_TRY(TSI_CU(error, cuDeviceGetName, facts->name, sizeof facts->name, device));
    TSI_TRY(TSI_CU(error, cuDeviceTotalMem, &memory, device));
    facts->memory = (int64_t)memory;
    TSI_TRY(TSI_CU(error, cuDeviceGetAttribute, &facts->major,
                   CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    return TSI_CU(error, cuDeviceGetAttribute, &facts->minor,
                  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}
