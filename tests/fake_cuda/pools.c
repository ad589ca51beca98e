/* What a memory pool holds. As on a card, freed memory stays in the pool, and others can have it
 * only after the host has synchronised: all of it on demand, and unasked what is over the release
 * threshold, which counts live memory too. */
#include "internal.h"

struct CUmemPoolHandle_st {
    int gpu;
    int64_t live;
    int64_t idle;
    int64_t unobserved; /* of `idle`: freed since the last synchronisation */
    int64_t threshold;
    unsigned peers; /* a bit for each GPU that was given access */
};

static struct CUmemPoolHandle_st pools[FAKE_GPUS] = {{.gpu = 0}, {.gpu = 1}};

static int64_t least(int64_t first, int64_t second) {
    return first < second ? first : second;
}

static void change_idle(CUmemoryPool pool, int64_t change) {
    pool->idle += change;
    fake_tally("idle pool bytes", change);
}

static void shrink(CUmemoryPool pool, int64_t kept) {
    const int64_t surplus = least(pool->live + pool->idle - kept, pool->idle - pool->unobserved);
    change_idle(pool, surplus > 0 ? -surplus : 0);
}

int fake_pool_gpu(CUmemoryPool pool) {
    return pool->gpu;
}

unsigned fake_pool_peers(CUmemoryPool pool) {
    return pool->peers;
}

int64_t fake_pools_unavailable(CUmemoryPool asking) {
    int64_t bytes = 0;
    for (CUmemoryPool pool = pools; pool < pools + FAKE_GPUS; pool++) {
        bytes += pool == asking ? 0 : pool->unobserved;
    }
    return bytes;
}

void fake_pool_take(CUmemoryPool pool, int64_t bytes) {
    fake_tally("pool growths", bytes > pool->idle);
    change_idle(pool, -least(bytes, pool->idle));
    pool->unobserved = least(pool->unobserved, pool->idle);
    pool->live += bytes;
}

void fake_pool_return(CUmemoryPool pool, int64_t bytes) {
    pool->live -= bytes;
    pool->unobserved += bytes;
    change_idle(pool, bytes);
}

void fake_pools_synchronize(void) {
    for (CUmemoryPool pool = pools; pool < pools + FAKE_GPUS; pool++) {
        pool->unobserved = 0;
        shrink(pool, pool->threshold);
    }
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    FAKE_CALL();
    *pool = &pools[properties->location.id];
    return fake_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
               ? CUDA_SUCCESS
               : fake_misuse(CUDA_ERROR_NOT_SUPPORTED, "a pool");
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    FAKE_CALL();
    (void)pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    FAKE_CALL();
    if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
        return fake_misuse(CUDA_ERROR_NOT_SUPPORTED, "a pool attribute that it does not model");
    }
    pool->threshold = (int64_t) * (cuuint64_t *)value;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count) {
    FAKE_CALL();
    for (size_t i = 0; i < count; i++) {
        pool->peers |= 1U << access[i].location.id;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) {
    FAKE_CALL();
    shrink(pool, (int64_t)kept);
    return CUDA_SUCCESS;
}
