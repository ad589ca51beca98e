/* GPU memory, from a stream-ordered pool of our own on each GPU. The default pool would do, but its
 * release threshold belongs to the application. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "cuda/events.h"
#include "cuda/private_streams.h"
#include "memory/allocate.h"

/* A pool keeps this much idle memory, within these shares of the GPU's. */
#define IDLE_BYTES (INT64_C(512) << 20)
enum { LEAST_IDLE_SHARE = 64, MOST_IDLE_SHARE = 16 };

#define NO_POOL ((CUmemoryPool)(uintptr_t)1) /* the GPU has none */

/* A pool outlives a reset of its GPU's context, and so do its allocations. */
typedef struct pool {
    _Atomic(CUmemoryPool) handle;
    _Atomic int64_t idle_limit;
    _Atomic int64_t live_bytes;
    _Atomic int64_t unobserved_bytes; /* freed since the last call of observe_frees */
} pool;

static pool pools[TSI_MAX_GPUS];

typedef struct block {
    CUdeviceptr address;
    int64_t nbytes;
    int32_t device_id;
    bool is_pooled;
    tspan_stream stream; /* on which it is allocated and freed */
    CUcontext context;   /* of that stream */
    uint64_t context_id;
} block;

/* ---- Pools --------------------------------------------------------------------------------- */

static int32_t create_pool(int32_t device_id, CUmemoryPool *handle, tspan_error *error) {
    CUdevice device;
    int supported;
    size_t total;
    TSI_TRY(TSI_CU(error, cuDeviceGet, &device, device_id));
    TSI_TRY(TSI_CU(error, cuDeviceGetAttribute, &supported,
                   CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device));
    if (!supported) {
        *handle = NO_POOL;
        return TSPAN_OK;
    }
    TSI_TRY(TSI_CU(error, cuDeviceTotalMem, &total, device));
    atomic_store(
        &pools[device_id].idle_limit,
        tsi_clamp(IDLE_BYTES, (int64_t)total / LEAST_IDLE_SHARE, (int64_t)total / MOST_IDLE_SHARE));
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_id}};
    TSI_TRY(TSI_CU(error, cuMemPoolCreate, handle, &properties));

    /* A GPU can have only so many peers. One that is refused could not reach cuMemAlloc's either.
     */
    CUmemAccessDesc peers[TSI_MAX_GPUS];
    for (int32_t count = tsi_gpu_list_peers(device_id, peers), i = 0; i < count; i++) {
        (void)tsi_cu.cuMemPoolSetAccess(*handle, &peers[i], 1);
    }
    return TSPAN_OK;
}

static int32_t find_pool(int32_t device_id, CUmemoryPool *handle, tspan_error *error) {
    CUmemoryPool known = atomic_load(&pools[device_id].handle);
    if (known == NULL) {
        TSI_TRY(create_pool(device_id, handle, error));
        if (atomic_compare_exchange_strong(&pools[device_id].handle, &known, *handle)) {
            return TSPAN_OK;
        }
        if (*handle != NO_POOL) {
            (void)tsi_cu.cuMemPoolDestroy(*handle);
        }
    }
    *handle = known;
    return TSPAN_OK;
}

/* At each synchronisation the driver shrinks a pool to its threshold, which counts live memory too.
 * If two threads set it out of order, the next change corrects it. */
static void count_live_bytes(pool *self, int64_t change) {
    cuuint64_t threshold = (cuuint64_t)(atomic_fetch_add(&self->live_bytes, change) + change +
                                        atomic_load(&self->idle_limit));
    (void)tsi_cu.cuMemPoolSetAttribute(atomic_load(&self->handle),
                                       CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
}

/* The driver lets other allocators have freed memory only once the host has synchronised with the
 * free. A query does not count. This is for a stream that was idle, so it takes no time. */
static void observe_frees(const tsi_scope *scope, tspan_stream stream) {
    tsi_event *event;
    if (tsi_event_record(scope, stream, &event, NULL) == TSPAN_OK) {
        (void)tsi_cu.cuEventSynchronize(event->handle);
        tsi_event_recycle(event);
    }
}

static void free_to_pool(const tsi_scope *scope, const block *memory, tspan_stream stream) {
    pool *self = &pools[memory->device_id];
    const bool observes =
        atomic_fetch_add(&self->unobserved_bytes, memory->nbytes) + memory->nbytes >=
            atomic_load(&self->idle_limit) &&
        tsi_cu.cuStreamQuery(tsi_cuda_stream(stream)) == CUDA_SUCCESS;
    (void)tsi_cu.cuMemFreeAsync(memory->address, tsi_cuda_stream(stream));
    count_live_bytes(self, -memory->nbytes);
    if (observes) {
        atomic_store(&self->unobserved_bytes, 0);
        observe_frees(scope, stream);
    }
}

void tsi_gpu_pool_trim(void) {
    for (int32_t gpu = 0; tsi_driver_started() && gpu < TSI_MAX_GPUS; gpu++) {
        CUmemoryPool handle = atomic_load(&pools[gpu].handle);
        tsi_scope scope;
        if (handle != NULL && handle != NO_POOL &&
            tsi_scope_enter(&scope, (tsi_stream_ref){gpu, NULL, TSPAN_STREAM_LEGACY}, NULL) ==
                TSPAN_OK) {
            (void)tsi_cu.cuMemPoolTrimTo(handle, 0);
            tsi_scope_leave(&scope);
        }
    }
}

/* ---- Blocks -------------------------------------------------------------------------------- */

/* After a reset the block's stream no longer exists, and only a pool's memory does. */
static void free_block(void *context) {
    block *memory = context;
    const bool was_reset = tsi_context_is_gone(memory->context, memory->context_id);
    const tsi_stream_ref ref = {memory->device_id, NULL,
                                was_reset ? TSPAN_STREAM_LEGACY : memory->stream};
    tsi_scope scope;
    if ((memory->is_pooled || !was_reset) && tsi_scope_enter_to_free(&scope, ref)) {
        if (memory->is_pooled) {
            free_to_pool(&scope, memory, ref.stream);
        } else {
            (void)tsi_cu.cuMemFree(memory->address);
        }
        tsi_scope_leave(&scope);
    }
    free(memory);
}

/* cuMemAlloc takes its GPU from the context, and a stream's may be another. */
static int32_t allocate_unpooled(block *memory, tspan_error *error) {
    const tsi_stream_ref own = {memory->device_id, NULL, TSPAN_STREAM_LEGACY};
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, own, error));
    const int32_t status = TSI_CU(error, cuMemAlloc, &memory->address, (size_t)memory->nbytes);
    tsi_scope_leave(&scope);
    return status;
}

static int32_t allocate_block(const tsi_scope *scope, CUmemoryPool handle, block *memory,
                              tspan_error *error) {
    memory->context = scope->context;
    memory->is_pooled = handle != NO_POOL;
    TSI_TRY(tsi_scope_id(scope, &memory->context_id, error));
    const int32_t status =
        memory->is_pooled ? TSI_CU(error, cuMemAllocFromPoolAsync, &memory->address,
                                   (size_t)memory->nbytes, handle, tsi_cuda_stream(memory->stream))
                          : allocate_unpooled(memory, error);
    if (status == TSPAN_NO_MEMORY) {
        tsi_error_set(error, status, CUDA_ERROR_OUT_OF_MEMORY,
                      "out of memory for %" PRId64 " bytes on cuda:%d; release tensors, or empty "
                      "the cache of a framework that holds the rest",
                      memory->nbytes, memory->device_id);
    } else if (status == TSPAN_OK && memory->is_pooled) {
        count_live_bytes(&pools[memory->device_id], memory->nbytes);
    }
    return status;
}

/* A root over a new block. The stream is one of the scope's, and is not capturing. */
static int32_t allocate_tensor(const tsi_scope *scope, CUmemoryPool handle,
                               const tsi_allocation *wanted, tspan_tensor **tensor,
                               tspan_error *error) {
    block *memory = malloc(sizeof *memory);
    if (memory == NULL) {
        return tsi_fail_memory(error, "an allocation's record");
    }
    *memory = (block){
        .nbytes = wanted->nbytes, .device_id = wanted->layout.device_id, .stream = wanted->stream};
    int32_t status = allocate_block(scope, handle, memory, error);
    if (status != TSPAN_OK) {
        free(memory);
        return status;
    }
    tspan_buffer buffer = wanted->layout;
    buffer.data = (void *)(uintptr_t)memory->address;
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = memory->is_pooled ? TSPAN_STREAM_ORDERED : 0,
                               .context = memory,
                               .release = free_block,
                               .stream = wanted->stream};
    status = tsi_tensor_create(&buffer, 1, &owner, tensor, error);
    if (status != TSPAN_OK) {
        free_block(memory);
    } else if (memory->is_pooled) {
        (*tensor)->traits |= TSI_FREED_ON_STREAM;
    }
    return status;
}

/* ---- Allocating during a graph capture ------------------------------------------------------
 *
 * A captured allocation would be made again by each launch, and would fail while the first is still
 * held. So the memory is allocated outside the graph, and both the graph and the tensor hold it. */

static void release_backing(void *backing) {
    tspan_tensor_release(backing);
}

/* A user object's destructor must not call CUDA. */
static void release_backing_later(void *backing) {
    tspan_tensor_release_later(backing);
}

static int32_t give_to_graph(tspan_stream capturing, tspan_tensor *backing, cuuint64_t *capture_id,
                             tspan_error *error) {
    CUstreamCaptureStatus state;
    CUgraph graph = NULL;
    TSI_TRY(TSI_CU(error, stream_get_capture_info, tsi_cuda_stream(capturing), &state, capture_id,
                   &graph, NULL, NULL));
    if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        return tsi_fail(error, TSPAN_CAPTURING,
                        "the stream's CUDA graph capture has failed; end it");
    }
    CUuserObject object;
    TSI_TRY(TSI_CU(error, cuUserObjectCreate, &object, backing, release_backing_later, 1,
                   CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    tspan_tensor_retain(backing);
    const int32_t status = TSI_CU(error, cuGraphRetainUserObject, graph, object, 1, 0);
    (void)tsi_cu.cuUserObjectRelease(object, 1);
    return status;
}

static int32_t allocate_in_capture(const tsi_scope *scope, CUmemoryPool handle,
                                   const tsi_allocation *wanted, tspan_tensor **tensor,
                                   tspan_error *error) {
    if (handle == NO_POOL || wanted->stream == TSPAN_STREAM_LEGACY) {
        return tsi_fail(
            error, TSPAN_CAPTURING,
            "during CUDA graph capture, GPU memory can be allocated only on a capturing "
            "stream of a GPU that has memory pools; allocate it before the capture");
    }
    CUstream utility;
    TSI_TRY(tsi_utility_stream(scope, &utility, error));
    tsi_allocation outside = *wanted;
    outside.stream = (tspan_stream)(intptr_t)utility;
    tspan_tensor *backing;
    TSI_TRY(allocate_tensor(scope, handle, &outside, &backing, error));
    int32_t status = TSI_CU(error, cuStreamSynchronize, utility);
    cuuint64_t capture_id = 0;
    if (status == TSPAN_OK) {
        status = give_to_graph(wanted->stream, backing, &capture_id, error);
    }
    if (status == TSPAN_OK) {
        tspan_buffer buffer = wanted->layout;
        buffer.data = backing->info.data;
        const tspan_owner owner = {.size = sizeof owner,
                                   .context = backing,
                                   .release = release_backing,
                                   .stream = wanted->stream};
        status = tsi_tensor_create(&buffer, 1, &owner, tensor, error);
    }
    if (status != TSPAN_OK) {
        tspan_tensor_release(backing);
        return status;
    }
    (*tensor)->traits |= TSI_MADE_IN_CAPTURE;
    (*tensor)->capture_id = capture_id;
    return TSPAN_OK;
}

int32_t tsi_gpu_pool_allocate(const tsi_allocation *wanted, tspan_tensor **tensor,
                              tspan_error *error) {
    const int32_t device_id = wanted->layout.device_id;
    tsi_scope scope;
    CUmemoryPool handle;
    TSI_TRY(tsi_driver_check_gpu(device_id, error));
    TSI_TRY(tsi_scope_enter(&scope, (tsi_stream_ref){device_id, NULL, wanted->stream}, error));
    int32_t status = find_pool(device_id, &handle, error);
    if (status == TSPAN_OK) {
        status = (tsi_stream_is_capturing(wanted->stream) ? allocate_in_capture : allocate_tensor)(
            &scope, handle, wanted, tensor, error);
    }
    tsi_scope_leave(&scope);
    return status;
}
