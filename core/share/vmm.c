/* GPU memory as a descriptor, through the driver's virtual memory calls. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cuda/driver.h"
#include "share/memory.h"

#define HANDLE_TYPE CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

_Static_assert(sizeof(CUuuid) == sizeof(tsi_id), "a UUID is stored as an id");

static int32_t start(tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
#define REQUIRE(name)                                                                              \
    if (!tsi_cu.name) {                                                                            \
        return tsi_fail(error, TSPAN_DRIVER,                                                       \
                        "sharing GPU memory needs a driver for CUDA 11.4 or later: no %s", #name); \
    }
    TSI_DRIVER_SHARING(REQUIRE)
#undef REQUIRE
    return TSPAN_OK;
}

static int32_t enter(tsi_scope *scope, int32_t device_id, tspan_error *error) {
    return tsi_scope_enter(scope, (tsi_site){device_id, NULL, TSPAN_STREAM_LEGACY}, error);
}

int32_t tsi_vmm_uuid(int32_t device_id, tsi_id *uuid, tspan_error *error) {
    TSI_TRY(start(error));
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
    TSI_TRY(start(error));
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
static int32_t map(tsi_segment *segment, CUmemGenericAllocationHandle handle, tspan_error *error) {
    const size_t size = (size_t)segment->identity.size;
    const CUmemAccessDesc access = {
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, segment->device_id},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    CUdeviceptr base;
    TSI_TRY(TSI_CU(error, cuMemAddressReserve, &base, size, 0, 0, 0));
    int32_t status = TSI_CU(error, cuMemMap, base, size, 0, handle, 0);
    if (status == TSPAN_OK) {
        status = TSI_CU(error, cuMemSetAccess, base, size, &access, 1);
        if (status == TSPAN_OK) {
            segment->base = (char *)(uintptr_t)base;
            return TSPAN_OK;
        }
        tsi_cu.cuMemUnmap(base, size);
    }
    tsi_cu.cuMemAddressFree(base, size);
    return status;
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
    size_t unit;
    TSI_TRY(TSI_CU(error, cuMemGetAllocationGranularity, &unit, &properties,
                   CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    segment->identity.size = tsi_round_up(segment->identity.size, (int64_t)unit);

    CUmemGenericAllocationHandle handle;
    TSI_TRY(TSI_CU(error, cuMemCreate, &handle, (size_t)segment->identity.size, &properties, 0));
    int32_t status = export_handle(handle, &segment->fd, error);
    if (status == TSPAN_OK) {
        status = map(segment, handle, error);
    }
    tsi_cu.cuMemRelease(handle);
    return status;
}

int32_t tsi_vmm_create(tsi_segment *segment, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_vmm_uuid(segment->device_id, &segment->identity.gpu, error));
    TSI_TRY(enter(&scope, segment->device_id, error));
    const int32_t status = create_in_scope(segment, error);
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_vmm_import(tsi_segment *segment, int fd, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_vmm_find(segment->identity.gpu, &segment->device_id, error));
    TSI_TRY(enter(&scope, segment->device_id, error));
    CUmemGenericAllocationHandle handle;
    int32_t status =
        TSI_CU(error, cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)fd, HANDLE_TYPE);
    if (status == TSPAN_OK) {
        status = map(segment, handle, error);
        tsi_cu.cuMemRelease(handle);
    }
    tsi_scope_leave(&scope);
    return status;
}

void tsi_vmm_unmap(const tsi_segment *segment) {
    const CUdeviceptr base = (CUdeviceptr)(uintptr_t)segment->base;
    tsi_scope scope;
    /* These calls need no context. The scope only keeps them from breaking a capture. */
    const bool entered = enter(&scope, segment->device_id, NULL) == TSPAN_OK;
    tsi_cu.cuMemUnmap(base, (size_t)segment->identity.size);
    tsi_cu.cuMemAddressFree(base, (size_t)segment->identity.size);
    if (entered) {
        tsi_scope_leave(&scope);
    }
}

int32_t tsi_vmm_clear(tsi_site site, int64_t bytes, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, site, error));
    const int32_t status =
        tsi_stream_is_capturing(site.stream)
            ? tsi_fail(error, TSPAN_CAPTURING,
                       "shared GPU memory cannot be allocated during a CUDA graph capture; "
                       "allocate it before the capture")
            : TSI_CU(error, cuMemsetD8Async, (CUdeviceptr)(uintptr_t)site.address, 0, (size_t)bytes,
                     tsi_cuda_stream(site.stream));
    tsi_scope_leave(&scope);
    return status;
}
