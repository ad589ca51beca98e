#include "copy/gpu/pinned.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/fork.h"
#include "copy/gpu/entry.h"
#include "copy/gpu/local.h"

/* The most that is kept after its tensors have gone. */
#define MOST_IDLE_BYTES (INT64_C(512) << 20)
enum { MOST_IDLE_BLOCKS = 256, LEAST_BLOCK_BYTES = 4096 };

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static tsi_block *idle_blocks; /* the latest first */

/* 0 for memory that the driver does not know. */
static CUresult find_id(const char *data, uint64_t *id) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    unsigned long long found = 0;
    void *answer = &found;
    const CUresult result =
        tsi_cu.cuPointerGetAttributes(1, &attribute, &answer, tsi_device_pointer(data));
    *id = found;
    return result;
}

bool tsi_block_is_alive(const tsi_block *block) {
    uint64_t id;
    return find_id(block->data, &id) != CUDA_SUCCESS || id == block->id;
}

int32_t tsi_block_create(int64_t bytes, tsi_block **block, tspan_error *error) {
    CUdevice device;
    TSI_TRY(TSI_CU(error, cuCtxGetDevice, &device));
    void *data;
    const CUresult result = tsi_cu.cuMemHostAlloc(&data, (size_t)bytes, CU_MEMHOSTALLOC_PORTABLE);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        return tsi_fail(error, TSPAN_NO_MEMORY, "out of memory for %" PRId64 " pinned bytes",
                        bytes);
    }
    TSI_TRY(tsi_driver_status(result, "cuMemHostAlloc", error));

    uint64_t id;
    int32_t status = tsi_driver_status(find_id(data, &id), "cuPointerGetAttributes", error);
    if (status == TSPAN_OK && (*block = malloc(sizeof **block)) == NULL) {
        status = tsi_fail_memory(error, "a pinned block's record");
    }
    if (status != TSPAN_OK) {
        (void)tsi_cu.cuMemFreeHost(data);
        return status;
    }
    **block = (tsi_block){data, bytes, id, device, tsi_generation, NULL};
    return TSPAN_OK;
}

void tsi_blocks_destroy(tsi_block *blocks) {
    while (blocks != NULL) {
        tsi_block *block = blocks;
        blocks = block->next;
        tsi_scope scope;
        const tsi_site site = {block->device_id, block->data, TSPAN_STREAM_LEGACY};
        if (tsi_block_is_alive(block) && tsi_scope_enter_if_alive(&scope, site)) {
            (void)tsi_cu.cuMemFreeHost(block->data);
            tsi_scope_leave(&scope);
        }
        free(block);
    }
}

enum tsi_pinning tsi_pinning_of(const char *data, int64_t bytes) {
    uint64_t first;
    uint64_t last;
    if (find_id(data, &first) != CUDA_SUCCESS || find_id(data + bytes - 1, &last) != CUDA_SUCCESS ||
        first != last) {
        return TSI_MIXED;
    }
    return first == 0 ? TSI_PAGEABLE : TSI_PINNED;
}

/* Eight sizes to an octave, so that tensors of about one size share blocks. */
static int64_t size_class(int64_t nbytes) {
    if (nbytes <= LEAST_BLOCK_BYTES || nbytes > MOST_IDLE_BYTES) {
        return nbytes > LEAST_BLOCK_BYTES ? nbytes : LEAST_BLOCK_BYTES;
    }
    const int64_t step = INT64_C(1) << (60 - __builtin_clzll((uint64_t)nbytes));
    return (nbytes + step - 1) / step * step;
}

static tsi_block *take_idle(int64_t bytes) {
    pthread_mutex_lock(&idle_lock);
    tsi_block **link = &idle_blocks;
    while (*link != NULL && (*link)->bytes != bytes) {
        link = &(*link)->next;
    }
    tsi_block *block = *link;
    if (block != NULL) {
        *link = block->next;
        block->next = NULL;
    }
    pthread_mutex_unlock(&idle_lock);
    return block;
}

/* Adds `block`, unless it is NULL, and frees the oldest that go beyond the bounds. */
static void keep_idle(tsi_block *block, int64_t most_bytes) {
    pthread_mutex_lock(&idle_lock);
    if (block != NULL) {
        block->next = idle_blocks;
        idle_blocks = block;
    }
    tsi_block **link = &idle_blocks;
    for (int32_t kept = 0; *link != NULL && (*link)->bytes <= most_bytes && kept < MOST_IDLE_BLOCKS;
         kept++) {
        most_bytes -= (*link)->bytes;
        link = &(*link)->next;
    }
    tsi_block *surplus = *link;
    *link = NULL;
    pthread_mutex_unlock(&idle_lock);
    tsi_blocks_destroy(surplus);
}

static void release_block(void *context) {
    tsi_block *block = context;
    if (block->generation != tsi_generation) {
        free(block); /* the memory is the parent's */
    } else if (block->bytes > MOST_IDLE_BYTES) {
        tsi_blocks_destroy(block);
    } else {
        keep_idle(block, MOST_IDLE_BYTES);
    }
}

static int32_t create_anywhere(int64_t bytes, tsi_block **block, tspan_error *error) {
    tsi_site site = {.stream = TSPAN_STREAM_LEGACY};
    tsi_scope scope;
    TSI_TRY(tsi_gpu_current(&site.device_id, error));
    TSI_TRY(tsi_scope_enter(&scope, site, error));
    int32_t status = tsi_block_create(bytes, block, error);
    if (status == TSPAN_NO_MEMORY) {
        keep_idle(NULL, 0);
        status = tsi_block_create(bytes, block, error);
    }
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_keeper *keeper, tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    const int64_t bytes = size_class(nbytes);
    tsi_block *block;
    while ((block = take_idle(bytes)) != NULL && !tsi_block_is_alive(block)) {
        tsi_blocks_destroy(block);
    }
    if (block == NULL) {
        TSI_TRY(create_anywhere(bytes, &block, error));
    }
    *data = block->data;
    *keeper = (tsi_keeper){block, release_block};
    return TSPAN_OK;
}
