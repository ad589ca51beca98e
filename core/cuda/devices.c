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
    TSI_TRY(
        TSI_CU(error, cuPointerGetAttributes, 3, attributes, values, tsi_device_pointer(address)));
    const bool is_on_gpu = is_managed || memory_type == CU_MEMORYTYPE_DEVICE;
    if (is_on_gpu) {
        *device_type = is_managed ? TSPAN_MANAGED : TSPAN_CUDA;
    } else {
        *device_type = memory_type == CU_MEMORYTYPE_HOST ? TSPAN_PINNED : TSPAN_CPU;
    }
    *device_id = is_on_gpu && ordinal > 0 ? ordinal : 0;
    return TSPAN_OK;
}

static int32_t find_gpu_of_thread(int32_t *device_id, tspan_error *error) {
    CUcontext context;
    bool is_alive;
    TSI_TRY(tsi_driver_start(error));
    TSI_TRY(TSI_CU(error, cuCtxGetCurrent, &context));
    return tsi_context_gpu(context, device_id, &is_alive, error);
}

int32_t tsi_gpu_current(int32_t *device_id, tspan_error *error) {
    int32_t found;
    TSI_TRY(find_gpu_of_thread(&found, error));
    *device_id = found == TSPAN_ANY_GPU ? 0 : found;
    return TSPAN_OK;
}

int32_t tsi_gpu_of_thread(void) {
    int32_t found;
    return find_gpu_of_thread(&found, NULL) == TSPAN_OK ? found : TSPAN_ANY_GPU;
}

bool tsi_gpu_lacks_concurrent_managed_access(int32_t device_id) {
    int supported;
    return tsi_driver_check_gpu(device_id, NULL) == TSPAN_OK &&
           tsi_cu.cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                                       device_id) == CUDA_SUCCESS &&
           !supported;
}

int32_t tsi_gpu_list_peers(int32_t device_id, CUmemAccessDesc peers[TSI_MAX_GPUS]) {
    int32_t count = 0;
    for (int32_t gpu = 0; tsi_driver_check_gpu(gpu, NULL) == TSPAN_OK; gpu++) {
        int can_access;
        if (gpu != device_id &&
            tsi_cu.cuDeviceCanAccessPeer(&can_access, gpu, device_id) == CUDA_SUCCESS &&
            can_access) {
            peers[count++] = (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, gpu},
                                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        }
    }
    return count;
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
