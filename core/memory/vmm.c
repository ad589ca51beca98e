/* The driver's virtual memory calls: GPU memory as a descriptor, large pinned blocks, and
 * pinning a CPU segment. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cuda/driver.h"
#include "memory/shareable.h"
#include "stream/order.h"

#define HANDLE_TYPE CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

_Static_assert(sizeof(CUuuid) == sizeof(tsi_id), "a UUID is stored as an id");

static int32_t check_can_share(int32_t device_id, tspan_error *error) {
    int can_map;
    int can_export;
    TSI_TRY(TSI_CU(error, cuDeviceGetAttribute, &can_map,
                   CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device_id));
    TSI_TRY(TSI_CU(error, cuDeviceGetAttribute, &can_export,
                   CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device_id));
    if (!can_map || !can_export) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "cuda:%d has no %s, so its memory cannot be shared between processes; "
                        "share a copy on the CPU",
                        device_id,
                        can_map ? "export of memory as a file descriptor"
                                : "virtual memory management");
    }
    return TSPAN_OK;
}

static int32_t enter(tsi_scope *scope, int32_t device_id, tspan_error *error) {
    return tsi_scope_enter(scope, (tsi_stream_ref){device_id, NULL, TSPAN_STREAM_LEGACY}, error);
}

int32_t tsi_vmm_uuid(int32_t device_id, tsi_id *uuid, tspan_error *error) {
    TSI_TRY(tsi_driver_check_gpu(device_id, error));
    CUdevice device;
    CUuuid found;
    TSI_TRY(TSI_CU(error, cuDeviceGet, &device, device_id));
    TSI_TRY(TSI_CU(error, cuDeviceGetUuid_v2, &found, device));
    memcpy(uuid, &found, sizeof found);
    return TSPAN_OK;
}

int32_t tsi_vmm_find(tsi_id uuid, int32_t *device_id, tspan_error *error) {
    int count;
    TSI_TRY(tsi_driver_start(error));
    TSI_TRY(TSI_CU(error, cuDeviceGetCount, &count));
    for (int32_t gpu = 0; gpu < count; gpu++) {
        tsi_id candidate;
        TSI_TRY(tsi_vmm_uuid(gpu, &candidate, error));
        if (tsi_id_equal(candidate, uuid)) {
            *device_id = gpu;
            return TSPAN_OK;
        }
    }
    const unsigned char *bytes = (const unsigned char *)&uuid;
    return tsi_fail(error, TSPAN_REFUSED,
                    "the tensor is on GPU-%02x%02x%02x%02x-..., which this process cannot see; add "
                    "that GPU to CUDA_VISIBLE_DEVICES, or send a copy on the CPU",
                    bytes[0], bytes[1], bytes[2], bytes[3]);
}

/* The mapping holds the allocation from here on, so the caller releases the handle either way. */
static int32_t map(CUmemGenericAllocationHandle handle, size_t size, const CUmemAccessDesc *access,
                   int32_t access_count, char **mapped, tspan_error *error) {
    CUdeviceptr base;
    TSI_TRY(TSI_CU(error, cuMemAddressReserve, &base, size, 0, 0, 0));
    int32_t status = TSI_CU(error, cuMemMap, base, size, 0, handle, 0);
    if (status == TSPAN_OK) {
        status = TSI_CU(error, cuMemSetAccess, base, size, access, (size_t)access_count);
        if (status == TSPAN_OK) {
            *mapped = (char *)(uintptr_t)base;
            return TSPAN_OK;
        }
        tsi_cu.cuMemUnmap(base, size);
    }
    tsi_cu.cuMemAddressFree(base, size);
    return status;
}

static CUmemAccessDesc read_write(CUmemLocationType type, int id) {
    return (CUmemAccessDesc){{type, id}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

static int32_t map_segment(tsi_segment *segment, CUmemGenericAllocationHandle handle,
                           tspan_error *error) {
    const size_t size = (size_t)segment->identity.size;
    const CUmemAccessDesc own = read_write(CU_MEM_LOCATION_TYPE_DEVICE, segment->device_id);
    TSI_TRY(map(handle, size, &own, 1, &segment->base, error));

    /* A GPU can have only so many peers. One that is refused could not reach cuMemAlloc's either.
     */
    CUmemAccessDesc peers[TSI_MAX_GPUS];
    for (int32_t count = tsi_gpu_list_peers(segment->device_id, peers), i = 0; i < count; i++) {
        (void)tsi_cu.cuMemSetAccess(tsi_device_pointer(segment->base), size, &peers[i], 1);
    }
    return TSPAN_OK;
}

/* Rounds `*size` up. */
static int32_t create(const CUmemAllocationProp *properties, int64_t *size,
                      CUmemGenericAllocationHandle *handle, tspan_error *error) {
    size_t unit;
    TSI_TRY(TSI_CU(error, cuMemGetAllocationGranularity, &unit, properties,
                   CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    *size = tsi_round_up(*size, (int64_t)unit);
    return TSI_CU(error, cuMemCreate, handle, (size_t)*size, properties, 0);
}

static int32_t export_handle(CUmemGenericAllocationHandle handle, int *fd, tspan_error *error) {
    int exported = -1;
    TSI_TRY(TSI_CU(error, cuMemExportToShareableHandle, &exported, handle, HANDLE_TYPE, 0));
    *fd = exported;
    if (fcntl(exported, F_SETFD, FD_CLOEXEC) != 0) {
        return tsi_fail_errno(error, errno, "cannot make a GPU descriptor close on exec");
    }
    return TSPAN_OK;
}

static int32_t create_in_scope(tsi_segment *segment, tspan_error *error) {
    const CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = HANDLE_TYPE,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, segment->device_id},
    };
    CUmemGenericAllocationHandle handle;
    TSI_TRY(create(&properties, &segment->identity.size, &handle, error));
    int32_t status = export_handle(handle, &segment->fd, error);
    if (status == TSPAN_OK) {
        status = map_segment(segment, handle, error);
    }
    tsi_cu.cuMemRelease(handle);
    return status;
}

int32_t tsi_vmm_create(tsi_segment *segment, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_vmm_uuid(segment->device_id, &segment->identity.gpu, error));
    TSI_TRY(check_can_share(segment->device_id, error));
    TSI_TRY(enter(&scope, segment->device_id, error));
    const int32_t status = create_in_scope(segment, error);
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_vmm_import(tsi_segment *segment, int fd, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_vmm_find(segment->identity.gpu, &segment->device_id, error));
    TSI_TRY(check_can_share(segment->device_id, error));
    TSI_TRY(enter(&scope, segment->device_id, error));
    CUmemGenericAllocationHandle handle;
    int32_t status =
        TSI_CU(error, cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)fd, HANDLE_TYPE);
    if (status == TSPAN_OK) {
        status = map_segment(segment, handle, error);
        tsi_cu.cuMemRelease(handle);
    }
    tsi_scope_leave(&scope);
    return status;
}

/* From CUDA 12.2, which is later than the oldest cuda.h that the library builds with. */
#define LOCATION_HOST_NUMA ((CUmemLocationType)3)
#define ATTRIBUTE_HOST_NUMA_ID ((CUdevice_attribute)134)

bool tsi_vmm_map_pinned(int32_t device_id, int64_t *size, char **base) {
    int node;
    if (*size > TSI_MAX_SEGMENT_SIZE ||
        tsi_cu.cuDeviceGetAttribute(&node, ATTRIBUTE_HOST_NUMA_ID, device_id) != CUDA_SUCCESS) {
        return false;
    }
    CUmemAccessDesc access[1 + TSI_MAX_GPUS] = {
        read_write(LOCATION_HOST_NUMA, node < 0 ? 0 : node)};
    int32_t count = 1;
    for (int32_t gpu = 0; tsi_driver_check_gpu(gpu, NULL) == TSPAN_OK; gpu++) {
        access[count++] = read_write(CU_MEM_LOCATION_TYPE_DEVICE, gpu);
    }
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = access[0].location};
    CUmemGenericAllocationHandle handle;
    if (create(&properties, size, &handle, NULL) != TSPAN_OK) {
        return false;
    }
    const int32_t status = map(handle, (size_t)*size, access, count, base, NULL);
    tsi_cu.cuMemRelease(handle);
    return status == TSPAN_OK;
}

void tsi_vmm_unmap(int32_t device_id, char *base, int64_t size) {
    tsi_scope scope;
    /* These calls need no context. The scope only keeps them from breaking a capture. */
    const bool entered = enter(&scope, device_id, NULL) == TSPAN_OK;
    tsi_cu.cuMemUnmap(tsi_device_pointer(base), (size_t)size);
    tsi_cu.cuMemAddressFree(tsi_device_pointer(base), (size_t)size);
    if (entered) {
        tsi_scope_leave(&scope);
    }
}

bool tsi_host_register(int32_t device_id, char *base, int64_t size, bool *is_ours) {
    tsi_scope scope;
    if (enter(&scope, device_id, NULL) != TSPAN_OK) {
        return false;
    }
    const CUresult result =
        tsi_cu.cuMemHostRegister(base, (size_t)size, CU_MEMHOSTREGISTER_PORTABLE);
    tsi_scope_leave(&scope);
    *is_ours = result == CUDA_SUCCESS;
    return *is_ours || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

/* A registration that outlived its mapping would send a later upload to the old pages, so a failure
 * is tried once more. */
void tsi_host_unregister(int32_t device_id, char *base) {
    tsi_scope scope;
    if (tsi_scope_enter_to_free(&scope, (tsi_stream_ref){device_id, NULL, TSPAN_STREAM_LEGACY})) {
        if (tsi_cu.cuMemHostUnregister(base) != CUDA_SUCCESS) {
            tsi_cu.cuMemHostUnregister(base);
        }
        tsi_scope_leave(&scope);
    }
}

/* Queues nothing, and sets `is_elsewhere`, if the stream is not one of the memory's GPU. */
static int32_t clear_on(tsi_stream_ref ref, int64_t bytes, bool *is_elsewhere, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, ref, error));
    CUdevice device;
    int32_t status = TSI_CU(error, cuCtxGetDevice, &device);
    *is_elsewhere = status == TSPAN_OK && device != ref.device_id;
    if (status == TSPAN_OK && tsi_stream_is_capturing(ref.stream)) {
        status = tsi_fail(error, TSPAN_CAPTURING,
                          "shared GPU memory cannot be allocated during a CUDA graph capture; "
                          "allocate it before the capture");
    }
    if (status == TSPAN_OK && !*is_elsewhere) {
        status = TSI_CU(error, cuMemsetD8Async, tsi_device_pointer(ref.address), 0, (size_t)bytes,
                        tsi_cuda_stream(ref.stream));
    }
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_vmm_clear(tsi_stream_ref ref, int64_t bytes, tspan_error *error) {
    bool is_elsewhere;
    TSI_TRY(clear_on(ref, bytes, &is_elsewhere, error));
    if (!is_elsewhere) {
        return TSPAN_OK;
    }
    const tsi_stream_ref own = {ref.device_id, ref.address, TSPAN_STREAM_LEGACY};
    TSI_TRY(tsi_order(own, ref, error));
    TSI_TRY(clear_on(own, bytes, &is_elsewhere, error));
    const int32_t status = tsi_order(ref, own, error);
    if (status != TSPAN_OK) { /* the caller's stream knows nothing of the memset */
        (void)tsi_gpu_wait(own, NULL);
    }
    return status;
}
