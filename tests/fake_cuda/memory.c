/* The driver's allocators and copies. */
#include <stdlib.h>
#include <string.h>

#include "streams.h"
#include "tensorspan.h"

typedef struct allocation {
    char *base;
    size_t bytes;
    int32_t device_type;
    CUcontext context;
    CUmemoryPool pool;
    bool in_graph;
    struct allocation *next;
} allocation;

static allocation *allocations;
static int64_t gpu_limit = INT64_C(16) << 30;
static int64_t pinned_limit = INT64_C(16) << 30;

void fake_cuda_limit_memory(int32_t device_type, int64_t bytes) {
    FAKE_LOCK();
    *(device_type == TSPAN_PINNED ? &pinned_limit : &gpu_limit) = bytes;
}

bool fake_pinned_reserve(int64_t bytes) {
    if (bytes > 0 && bytes > pinned_limit - fake_cuda_count("pinned bytes")) {
        return false;
    }
    fake_tally("pinned bytes", bytes);
    const int64_t beyond = fake_cuda_count("pinned bytes") - fake_cuda_count("most pinned bytes");
    fake_tally("most pinned bytes", beyond > 0 ? beyond : 0);
    return true;
}

static bool reserve(int32_t device_type, CUmemoryPool pool, int64_t bytes) {
    if (device_type == TSPAN_PINNED) {
        return fake_pinned_reserve(bytes);
    }
    if (bytes > 0 &&
        bytes > gpu_limit - fake_cuda_count("gpu bytes") - fake_pools_unavailable(pool)) {
        return false;
    }
    fake_tally("gpu bytes", bytes);
    return true;
}

static CUresult allocate(fake_range range, CUmemoryPool pool, bool in_graph, void *address) {
    if (range.size > INT64_MAX || !reserve(range.device_type, pool, (int64_t)range.size)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (posix_memalign((void **)&range.base, 256, range.size) != 0) {
        reserve(range.device_type, pool, -(int64_t)range.size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    allocation *record = malloc(sizeof *record);
    *record = (allocation){range.base, range.size, range.device_type, range.context,
                           pool,       in_graph,   allocations};
    allocations = record;
    fake_range_add(range);
    if (pool) {
        fake_pool_take(pool, (int64_t)range.size);
    }
    fake_tally("allocations", range.device_type == TSPAN_CUDA);
    memcpy(address, &range.base, sizeof range.base);
    return CUDA_SUCCESS;
}

static allocation **find(const void *base) {
    allocation **link = &allocations;
    while (*link && (*link)->base != base) {
        link = &(*link)->next;
    }
    return link;
}

static CUresult deallocate(const void *base) {
    allocation **link = find(base);
    allocation *record = *link;
    if (!record) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "freed memory that was not allocated");
    }
    *link = record->next;
    fake_range_remove(base);
    reserve(record->device_type, NULL, -(int64_t)record->bytes);
    if (record->pool) {
        fake_pool_return(record->pool, (int64_t)record->bytes);
    }
    fake_tally("allocations", -(record->device_type == TSPAN_CUDA));
    free(record->base);
    free(record);
    return CUDA_SUCCESS;
}

static CUresult check_synchronous_call(void) {
    return fake_current() ? fake_unsafe_in_capture()
                          : fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "memory, with no context");
}

static CUresult allocate_now(int32_t device_type, size_t bytes, void *address) {
    const CUresult result = check_synchronous_call();
    if (result != CUDA_SUCCESS) {
        return result;
    }
    CUcontext context = fake_current();
    return allocate((fake_range){NULL, bytes, context->gpu, device_type, context, 0}, NULL, false,
                    address);
}

static CUresult deallocate_now(const void *base) {
    const CUresult result = check_synchronous_call();
    fake_device_wait();
    return result == CUDA_SUCCESS ? deallocate(base) : result;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    FAKE_CALL();
    return allocate_now(TSPAN_CUDA, bytes, address);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
    FAKE_CALL();
    (void)flags;
    return allocate_now(TSPAN_MANAGED, bytes, address);
}

CUresult cuMemFree(CUdeviceptr address) {
    FAKE_CALL();
    return deallocate_now((void *)(uintptr_t)address);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    FAKE_CALL();
    (void)flags;
    return allocate_now(TSPAN_PINNED, bytes, address);
}

CUresult cuMemFreeHost(void *address) {
    FAKE_CALL();
    return deallocate_now(address);
}

void fake_cuda_lose_pinned(void) {
    FAKE_LOCK();
    for (allocation *record = allocations, *next; record; record = next) {
        next = record->next;
        if (record->device_type == TSPAN_PINNED) {
            deallocate(record->base);
        }
    }
}

void fake_memory_reset(CUcontext context) {
    for (allocation *record = allocations, *next; record; record = next) {
        next = record->next;
        if (record->context == context) {
            deallocate(record->base);
        }
    }
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream handle) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    const bool in_graph = fake_stream_is_capturing(stream);
    if (in_graph) {
        fake_capture_allocation(1);
    }
    const fake_range range = {NULL,       bytes, fake_pool_gpu(pool),
                              TSPAN_CUDA, NULL,  fake_pool_peers(pool)};
    return allocate(range, pool, in_graph, address);
}

static void run_free(void *argument) {
    deallocate(*(void **)argument);
}

/* The memory goes when the stream gets there. On an idle stream that takes no time. */
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
    FAKE_CALL();
    void *base = (void *)(uintptr_t)address;
    CUstream stream = fake_stream(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (fake_stream_is_capturing(stream)) {
        if (!*find(base) || !(*find(base))->in_graph) {
            return fake_break_capture(stream);
        }
        fake_capture_allocation(-1);
        return deallocate(base);
    }
    if (fake_point_is_passed(fake_point_now(stream))) {
        return deallocate(base);
    }
    fake_enqueue(stream, run_free, &base, sizeof base);
    return CUDA_SUCCESS;
}

typedef struct transfer {
    char *to;
    const char *from;
    size_t bytes;
    uint64_t ids[2]; /* of the two ranges when it was queued; 0 for ordinary host memory */
} transfer;

static void run_transfer(void *argument) {
    const transfer *job = argument;
    if (fake_range_id(job->to) != job->ids[0] || fake_range_id(job->from) != job->ids[1]) {
        fake_misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a copy of memory that has been freed meanwhile");
    } else {
        memmove(job->to, job->from, job->bytes);
    }
}

static CUresult queue_transfer(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    transfer job = {(char *)(uintptr_t)to, (const char *)(uintptr_t)from, bytes, {0}};
    job.ids[0] = fake_range_id(job.to);
    job.ids[1] = fake_range_id(job.from);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (fake_range_id(job.to + bytes - 1) != job.ids[0] ||
        fake_range_id(job.from + bytes - 1) != job.ids[1]) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "a copy that crosses an allocation's end");
    }
    fake_tally("copied bytes", (int64_t)bytes);
    fake_enqueue(stream, run_transfer, &job, sizeof job);
    return CUDA_SUCCESS;
}

static bool is_elsewhere(CUdeviceptr address, CUcontext context) {
    const fake_range *range = fake_range_find((void *)(uintptr_t)address);
    return range && range->device_type == TSPAN_CUDA && range->gpu != context->gpu;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    FAKE_CALL();
    CUstream stream = fake_stream(handle);
    if (stream && (is_elsewhere(to, stream->context) || is_elsewhere(from, stream->context))) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "a copy of another GPU's memory");
    }
    return queue_transfer(to, from, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream handle) {
    FAKE_CALL();
    if (is_elsewhere(to, to_context) || is_elsewhere(from, from_context)) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "a peer copy with the wrong contexts");
    }
    return queue_transfer(to, from, bytes, fake_stream(handle));
}
