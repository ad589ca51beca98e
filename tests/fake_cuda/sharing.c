/* Virtual memory management. Allocations are memfds, so that they really pass between processes.
 *
 * FAKE_CUDA_GPU_ORDER names the physical GPU behind each ordinal, a digit each: "01" by default,
 * "10" for the other order, "23" for two that other processes do not see.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "internal.h"
#include "tensorspan.h"

#define GRANULARITY 65536
#define JUNK 0xA5
#define ON_HOST 'h'

/* Behind a handle. The memfd holds the memory, then one byte: its physical GPU, or ON_HOST. */
typedef struct allocation {
    int fd;
    size_t size;
} allocation;

static char physical_gpu(int ordinal) {
    const char *order = getenv("FAKE_CUDA_GPU_ORDER");
    return (order && strlen(order) == FAKE_GPUS ? order : "01")[ordinal];
}

static bool is_gpu(CUmemLocation location) {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id >= 0 &&
           location.id < FAKE_GPUS;
}

static bool is_host(CUmemLocation location) {
    return location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA &&
           fake_attribute(CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
}

static allocation *allocation_of(CUmemGenericAllocationHandle handle) {
    return (allocation *)(uintptr_t)handle;
}

/* Takes `fd`. */
static CUresult handle_new(int fd, size_t size, CUmemGenericAllocationHandle *handle) {
    allocation *created = fd < 0 ? NULL : malloc(sizeof *created);
    if (!created) {
        close(fd);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *created = (allocation){fd, size};
    *handle = (uintptr_t)created;
    fake_tally("allocations", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    FAKE_CALL();
    if (device < 0 || device >= FAKE_GPUS) {
        return fake_misuse(CUDA_ERROR_INVALID_DEVICE, "the UUID of no GPU");
    }
    memset(uuid->bytes, physical_gpu(device), sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option) {
    FAKE_CALL();
    (void)option;
    *granularity = GRANULARITY;
    return is_gpu(prop->location) || is_host(prop->location) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_DEVICE;
}

/* The driver does not promise zeroes, so the end of the memory, where padding lies, gets junk. */
static bool fill(int fd, size_t size, char place) {
    static char tail[GRANULARITY + 1];
    memset(tail, JUNK, GRANULARITY);
    tail[GRANULARITY] = place;
    return pwrite(fd, tail, sizeof tail, (off_t)(size - GRANULARITY)) == sizeof tail;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags) {
    FAKE_CALL();
    const bool is_shareable =
        is_gpu(prop->location) &&
        prop->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
        fake_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
        fake_attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    if (flags || size == 0 || size % GRANULARITY || !(is_shareable || is_host(prop->location))) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "cuMemCreate with a bad size or property");
    }
    const CUresult result = fake_unsafe_in_capture();
    if (result != CUDA_SUCCESS) {
        return result;
    }
    const int fd = memfd_create("fake_cuda", MFD_CLOEXEC);
    if (size > (size_t)1 << 34 ||
        !fill(fd, size, (char)(is_shareable ? physical_gpu(prop->location.id) : ON_HOST))) {
        close(fd);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return handle_new(fd, size, handle);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    FAKE_LOCK();
    close(allocation_of(handle)->fd);
    free(allocation_of(handle));
    fake_tally("allocations", -1);
    return fake_begin(__func__); /* last: nobody can mend a release that an injection has failed */
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags) {
    FAKE_CALL();
    if (flags || handleType != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "an export of another kind");
    }
    const int fd = dup(allocation_of(handle)->fd);
    *(int *)shareableHandle = fd;
    return fd < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType) {
    FAKE_CALL();
    const int fd = (int)(intptr_t)osHandle;
    struct stat file;
    if (shHandleType != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || fstat(fd, &file) != 0 ||
        file.st_size % GRANULARITY != 1) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return handle_new(fcntl(fd, F_DUPFD_CLOEXEC, 0), (size_t)file.st_size - 1, handle);
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
    FAKE_CALL();
    if (alignment || addr || flags || size == 0 || size % GRANULARITY) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    void *base = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *ptr = (uintptr_t)base;
    fake_tally("allocations", 1);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
    FAKE_LOCK();
    if (fake_range_find((void *)(uintptr_t)ptr)) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "freeing addresses that are still mapped");
    }
    munmap((void *)(uintptr_t)ptr, size);
    fake_tally("allocations", -1);
    return fake_begin(__func__);
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    FAKE_CALL();
    const allocation *mapped = allocation_of(handle);
    char *base = (char *)(uintptr_t)ptr;
    char physical = 0;
    if (offset || flags || size != mapped->size ||
        pread(mapped->fd, &physical, 1, (off_t)size) != 1) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    int gpu = 0;
    while (physical != ON_HOST && physical_gpu(gpu) != physical) {
        if (++gpu == FAKE_GPUS) {
            return fake_misuse(CUDA_ERROR_INVALID_DEVICE,
                               "mapping the memory of a GPU that is not seen");
        }
    }
    if (mmap(base, size, PROT_NONE, MAP_SHARED | MAP_FIXED, mapped->fd, 0) == MAP_FAILED ||
        (physical == ON_HOST && !fake_pinned_reserve((int64_t)size))) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    /* The driver's GPU mappings are not inherited. */
    if (physical != ON_HOST) {
        (void)madvise(base, size, MADV_DONTFORK);
    }
    fake_range_add(
        (fake_range){base, size, gpu, physical == ON_HOST ? TSPAN_PINNED : TSPAN_CUDA, NULL, 0});
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
    FAKE_LOCK();
    void *base = (void *)(uintptr_t)ptr;
    const fake_range *range = fake_range_find(base);
    if (!range || range->base != base || range->size != size) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "unmapping what is not mapped");
    }
    if (range->device_type == TSPAN_PINNED) {
        fake_pinned_reserve(-(int64_t)size);
    }
    fake_range_remove(base);
    (void)mmap(base, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return fake_begin(__func__);
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count) {
    FAKE_CALL();
    void *base = (void *)(uintptr_t)ptr;
    fake_range *range = fake_range_find(base);
    if (!range) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "access to what is not mapped");
    }
    bool is_for_its_own_place = false;
    for (const CUmemAccessDesc *each = desc; each < desc + count; each++) {
        range->peers |= is_gpu(each->location) ? 1U << each->location.id : 0;
        is_for_its_own_place |= range->device_type == TSPAN_PINNED
                                    ? is_host(each->location)
                                    : is_gpu(each->location) && each->location.id == range->gpu;
    }
    return is_for_its_own_place && mprotect(base, size, PROT_READ | PROT_WRITE) != 0
               ? CUDA_ERROR_OUT_OF_MEMORY
               : CUDA_SUCCESS;
}

typedef struct setting {
    char *base;
    size_t size;
    unsigned char byte;
} setting;

static void run_setting(void *argument) {
    const setting *job = argument;
    /* On a card this is a fault, but only if the work is still queued when the memory goes. */
    if (fake_range_find(job->base)) {
        memset(job->base, job->byte, job->size);
    } else {
        fake_misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a memset ran after its memory was unmapped");
    }
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    FAKE_CALL();
    const setting job = {(char *)(uintptr_t)dstDevice, N, uc};
    const fake_range *range = fake_range_find(job.base);
    CUstream stream = fake_stream(hStream);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (!range || N > range->size - (size_t)(job.base - range->base) ||
        range->gpu != fake_stream_context(stream)->gpu) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "a memset outside its GPU's memory");
    }
    fake_enqueue(stream, run_setting, &job, sizeof job);
    return CUDA_SUCCESS;
}
