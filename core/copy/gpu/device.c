/* GPU memory, from a stream-ordered pool of our own on each GPU. The default pool would do, but its
 * release threshold belongs to the application. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "copy/gpu/entry.h"
#include "copy/gpu/local.h"

/* At each synchronisation a pool returns what it has idle beyond this share of the GPU's memory. */
enum { IDLE_SHARE = 16 };

#define NO_POOL ((CUmemoryPool)(uintptr_t)1) /* the GPU has none */

static _Atomic(CUmemoryPool) pools[TSI_MAX_GPUS];

typedef struct allocation {
    tsi_site site;
    bool pooled;
    bool in_graph;        /* made during a capture, and so by each launch of its graph */
    tspan_tensor *tensor; /* whose owner this is */
} allocation;

static int32_t create_pool(int32_t device_id, CUmemoryPool *pool, tspan_error *error) {
    CUdevice device;
    int supported;
    size_t total;
    TSI_TRY(TSI_CU(error, cuDeviceGet, &device, device_id));
    TSI_TRY(TSI_CU(error, cuDeviceGetAttribute, &supported,
                   CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device));
    if (!supported) {
        *pool = NO_POOL;
        return TSPAN_OK;
    }
    TSI_TRY(TSI_CU(error, cuDeviceTotalMem, &total, device));
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_id}};
    TSI_TRY(TSI_CU(error, cuMemPoolCreate, pool, &properties));
    cuuint64_t threshold = total / IDLE_SHARE;
    const int32_t status =
        TSI_CU(error, cuMemPoolSetAttribute, *pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    if (status != TSPAN_OK) {
        (void)tsi_cu.cuMemPoolDestroy(*pool);
    }
    return status;
}

static int32_t find_pool(int32_t device_id, CUmemoryPool *pool, tspan_error *error) {
    CUmemoryPool known = atomic_load(&pools[device_id]);
    if (known == NULL) {
        TSI_TRY(create_pool(device_id, pool, error));
        if (atomic_compare_exchange_strong(&pools[device_id], &known, *pool)) {
            return TSPAN_OK;
        }
        if (*pool != NO_POOL) {
            (void)tsi_cu.cuMemPoolDestroy(*pool);
        }
    }
    *pool = known;
    return TSPAN_OK;
}

/* cuMemAlloc takes its GPU from the context, and a stream's may be another. */
static int32_t allocate_plainly(int32_t device_id, int64_t nbytes, CUdeviceptr *address,
                                tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, (tsi_site){device_id, NULL, TSPAN_STREAM_LEGACY}, error));
    const int32_t status = TSI_CU(error, cuMemAlloc, address, (size_t)nbytes);
    tsi_scope_leave(&scope);
    return status;
}

/* Within the scope of its site. */
static int32_t obtain(allocation *memory, int64_t nbytes, tspan_error *error) {
    tsi_site *site = &memory->site;
    CUmemoryPool pool;
    TSI_TRY(find_pool(site->device_id, &pool, error));
    memory->pooled = pool != NO_POOL;
    memory->in_graph = tsi_stream_is_capturing(site->stream);
    if (memory->in_graph && (!memory->pooled || site->stream == TSPAN_STREAM_LEGACY)) {
        return tsi_fail(
            error, TSPAN_CAPTURING,
            "during CUDA graph capture, GPU memory can be allocated only on a capturing "
            "stream of a GPU that has memory pools; allocate it before the capture");
    }
    CUdeviceptr address = 0;
    const int32_t status = memory->pooled
                               ? TSI_CU(error, cuMemAllocFromPoolAsync, &address, (size_t)nbytes,
                                        pool, tsi_cuda_stream(site->stream))
                               : allocate_plainly(site->device_id, nbytes, &address, error);
    if (status == TSPAN_NO_MEMORY) {
        tsi_error_set(error, status, CUDA_ERROR_OUT_OF_MEMORY,
                      "out of memory for %" PRId64 " bytes on cuda:%d; release tensors, or empty "
                      "the cache of a framework that holds the rest",
                      nbytes, site->device_id);
    }
    site->address = (const void *)(uintptr_t)address;
    return status;
}

static void release(void *context);

/* A capturing stream cannot free memory from before the capture. That goes to an heir without
 * TSPAN_STREAM_ORDERED, whose release therefore waits until the capture is over. */
static bool bequeath(allocation *memory) {
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .data = (void *)memory->site.address,
                                 .dtype = TSPAN_UINT8,
                                 .device_type = TSPAN_CUDA,
                                 .device_id = memory->site.device_id};
    const tspan_owner owner = {
        .size = sizeof owner, .context = memory, .release = release, .stream = memory->site.stream};
    tspan_tensor *heir;
    if (tsi_tensor_create(&buffer, 1, &owner, &heir, NULL) != TSPAN_OK) {
        return false;
    }
    tsi_tensor_share_hold(heir, memory->tensor ? memory->tensor->hold : NULL);
    memory->tensor = heir;
    tspan_tensor_release(heir);
    return true;
}

/* If there is no scope to be had, the context has gone, or the process is ending. */
static void release(void *context) {
    allocation *memory = context;
    const CUdeviceptr address = tsi_device_pointer(memory->site.address);
    const tspan_stream stream = memory->site.stream;
    bool must_wait = false;
    tsi_scope scope;
    if (tsi_scope_enter_if_alive(&scope, memory->site)) {
        must_wait = !memory->in_graph && tsi_stream_is_capturing(stream);
        if (!must_wait) {
            (void)(memory->pooled ? tsi_cu.cuMemFreeAsync(address, tsi_cuda_stream(stream))
                                  : tsi_cu.cuMemFree(address));
        }
        tsi_scope_leave(&scope);
    }
    if (!must_wait || !bequeath(memory)) {
        free(memory);
    }
}

int32_t tsi_device_allocate(const tspan_buffer *layout, int64_t nbytes, tspan_stream stream,
                            tspan_tensor **tensor, tspan_error *error) {
    TSI_TRY(tsi_driver_check_gpu(layout->device_id, error));
    allocation *memory = malloc(sizeof *memory);
    if (memory == NULL) {
        return tsi_fail_memory(error, "an allocation's record");
    }
    *memory = (allocation){.site = {layout->device_id, NULL, stream}};
    tsi_scope scope;
    int32_t status = tsi_scope_enter(&scope, memory->site, error);
    if (status == TSPAN_OK) {
        status = obtain(memory, nbytes, error);
        tsi_scope_leave(&scope);
    }
    if (status != TSPAN_OK) {
        free(memory);
        return status;
    }

    tspan_buffer buffer = *layout;
    buffer.data = (void *)memory->site.address;
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = memory->pooled ? TSPAN_STREAM_ORDERED : 0,
                               .context = memory,
                               .release = release,
                               .stream = stream};
    status = tsi_tensor_create(&buffer, 1, &owner, &memory->tensor, error);
    if (status != TSPAN_OK) {
        release(memory);
        return status;
    }
    *tensor = memory->tensor;
    return TSPAN_OK;
}
