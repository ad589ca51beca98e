/* Blocks of page-locked host memory, which take far too long to get to do so for each use. */
#ifndef TSI_MEMORY_PINNED_H
#define TSI_MEMORY_PINNED_H

#include "cuda/driver.h"

typedef struct tsi_block {
    char *data;
    int64_t bytes;
    uint64_t id; /* the driver's, which unlike an address is never reused */
    int32_t device_id;
    uint32_t generation;
    bool is_mapped; /* by tsi_vmm_map_pinned, and so can be freed without waiting */
    int64_t mapped_bytes;
    struct tsi_block *next;
} tsi_block;

/* Within a scope. The block serves every context, and lasts as long as the scope's. */
int32_t tsi_block_create(int64_t bytes, tsi_block **block, tspan_error *error);

/* False once the block has gone with its context. */
bool tsi_block_is_alive(const tsi_block *block);

/* Frees a list of blocks, from any context. For one that is not mapped, the driver waits for
 * the whole GPU, and meanwhile holds up the launches of every thread. */
void tsi_blocks_destroy(tsi_block *blocks);

enum tsi_pinning {
    TSI_PAGEABLE,
    TSI_PINNED,
    TSI_MIXED, /* pinned in part, or in several blocks, which the driver's copies refuse */
};

/* What host memory really is, whatever its tensor says. */
enum tsi_pinning tsi_pinning_of(const char *data, int64_t bytes);

/* Within a scope: where its kernels see this pinned byte, or NULL if they cannot. */
char *tsi_pinned_device_address(const char *data);

#endif
