#include "memory/pinned.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/fork.h"
#include "memory/allocate.h"
#include "memory/shareable.h"

/* The most that is kept after its tensors have gone. */
#define MOST_IDLE_BYTES (INT64_C(512) << 20)
enum { MOST_IDLE_BLOCKS = 256, LEAST_BLOCK_BYTES = 4096 };

/* From this size on a block is mapped if the driver can do that, which is in units of 2 MiB. */
#define LEAST_MAPPED_BYTES (INT64_C(4) << 20)

/* The idle blocks, the latest first, by `is_mapped`. A release keeps the mapped ones within the
 * bounds. Freeing any other would make it wait, so those are trimmed when a new block is needed. */
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static tsi_block *idle_blocks[2];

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

static void free_memory(const tsi_block *block) {
    tsi_scope scope;
    const tsi_stream_ref ref = {block->device_id, block->data, TSPAN_STREAM_LEGACY};
    if (block->is_mapped) {
        tsi_vmm_unmap(block->device_id, block->data, block->mapped_bytes);
    } else if (tsi_scope_enter_to_free(&scope, ref)) {
        (void)tsi_cu.cuMemFreeHost(block->data);
        tsi_scope_leave(&scope);
    }
}

static int32_t allocate_memory(tsi_block *block, tspan_error *error) {
    block->mapped_bytes = block->bytes;
    block->is_mapped = block->bytes >= LEAST_MAPPED_BYTES &&
                       tsi_vmm_map_pinned(block->device_id, &block->mapped_bytes, &block->data);
    if (block->is_mapped) {
        return TSPAN_OK;
    }
    const CUresult result = tsi_cu.cuMemHostAlloc((void **)&block->data, (size_t)block->bytes,
                                                  CU_MEMHOSTALLOC_PORTABLE);
    return result == CUDA_ERROR_OUT_OF_MEMORY
               ? tsi_fail(error, TSPAN_NO_MEMORY, "out of memory for %" PRId64 " pinned bytes",
                          block->bytes)
               : tsi_driver_status(result, "cuMemHostAlloc", error);
}

int32_t tsi_block_create(int64_t bytes, tsi_block **block, tspan_error *error) {
    tsi_block made = {.bytes = bytes, .generation = tsi_generation};
    TSI_TRY(TSI_CU(error, cuCtxGetDevice, &made.device_id));
    TSI_TRY(allocate_memory(&made, error));
    int32_t status =
        tsi_driver_status(find_id(made.data, &made.id), "cuPointerGetAttributes", error);
    if (status == TSPAN_OK && (*block = malloc(sizeof **block)) == NULL) {
        status = tsi_fail_memory(error, "a pinned block's record");
    }
    if (status != TSPAN_OK) {
        free_memory(&made);
        return status;
    }
    **block = made;
    return TSPAN_OK;
}

void tsi_blocks_destroy(tsi_block *blocks) {
    while (blocks != NULL) {
        tsi_block *block = blocks;
        blocks = block->next;
        if (tsi_block_is_alive(block)) {
            free_memory(block);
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

char *tsi_pinned_device_address(const char *data) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr found = 0;
    void *answer = &found;
    const CUresult result =
        tsi_cu.cuPointerGetAttributes(1, &attribute, &answer, tsi_device_pointer(data));
    return result == CUDA_SUCCESS ? (char *)(uintptr_t)found : NULL;
}

/* Eight sizes to an octave, so that tensors of about one size share blocks. */
static int64_t size_class(int64_t nbytes) {
    if (nbytes <= LEAST_BLOCK_BYTES || nbytes > MOST_IDLE_BYTES) {
        return nbytes > LEAST_BLOCK_BYTES ? nbytes : LEAST_BLOCK_BYTES;
    }
    const int64_t step = INT64_C(1) << (60 - __builtin_clzll((uint64_t)nbytes));
    return tsi_round_up(nbytes, step);
}

static tsi_block *take_idle(int64_t bytes) {
    tsi_block *block = NULL;
    pthread_mutex_lock(&idle_lock);
    for (int is_mapped = bytes >= LEAST_MAPPED_BYTES; is_mapped >= 0 && !block; is_mapped--) {
        tsi_block **link = &idle_blocks[is_mapped];
        while (*link != NULL && (*link)->bytes != bytes) {
            link = &(*link)->next;
        }
        if ((block = *link) != NULL) {
            *link = block->next;
            block->next = NULL;
        }
    }
    pthread_mutex_unlock(&idle_lock);
    return block;
}

/* Frees the oldest blocks of one list that go beyond the bounds. Returns the bytes left over. */
static int64_t trim(bool is_mapped, int64_t most_bytes) {
    pthread_mutex_lock(&idle_lock);
    tsi_block **link = &idle_blocks[is_mapped];
    for (int32_t kept = 0; *link != NULL && (*link)->bytes <= most_bytes && kept < MOST_IDLE_BLOCKS;
         kept++) {
        most_bytes -= (*link)->bytes;
        link = &(*link)->next;
    }
    tsi_block *surplus = *link;
    *link = NULL;
    pthread_mutex_unlock(&idle_lock);
    tsi_blocks_destroy(surplus);
    return most_bytes;
}

void tsi_pinned_trim(void) {
    if (tsi_driver_started()) {
        trim(false, trim(true, MOST_IDLE_BYTES));
    }
}

static void release_block(void *context) {
    tsi_block *block = context;
    const bool is_mapped = block->is_mapped;
    if (block->generation != tsi_generation) {
        free(block); /* the memory is the parent's */
    } else if (is_mapped && block->bytes > MOST_IDLE_BYTES) {
        tsi_blocks_destroy(block);
    } else {
        pthread_mutex_lock(&idle_lock);
        block->next = idle_blocks[is_mapped];
        idle_blocks[is_mapped] = block;
        pthread_mutex_unlock(&idle_lock);
        if (is_mapped) {
            trim(true, MOST_IDLE_BYTES);
        }
    }
}

static int32_t create_anywhere(int64_t bytes, tsi_block **block, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(
        tsi_scope_enter(&scope, (tsi_stream_ref){TSPAN_ANY_GPU, NULL, TSPAN_STREAM_LEGACY}, error));
    tsi_pinned_trim();
    int32_t status = tsi_block_create(bytes, block, error);
    if (status == TSPAN_NO_MEMORY) {
        trim(false, trim(true, 0));
        status = tsi_block_create(bytes, block, error);
    }
    tsi_scope_leave(&scope);
    return status;
}

int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_deleter *deleter, tspan_error *error) {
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
    *deleter = (tsi_deleter){block, release_block};
    return TSPAN_OK;
}
