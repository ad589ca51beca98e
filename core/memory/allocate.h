/* Step two of a hand-over: new memory, through one interface for every source of it. */
#ifndef TSI_MEMORY_ALLOCATE_H
#define TSI_MEMORY_ALLOCATE_H

#include "tensor/tensor.h"

/* Of all memory that the library allocates itself. */
#define TSI_ALIGNMENT 256

/* What is wanted. */
typedef struct tsi_allocation {
    tspan_buffer layout; /* the shape, type and device, and no data. Any strides are column-major */
    int64_t nbytes;      /* as tsi_layout_nbytes gave it; may be 0 */
    tspan_stream stream; /* outlives the memory. TSPAN_STREAM_HOST for CPU and pinned memory */
} tsi_allocation;

/* An allocator with state of its own has this as its first member. `allocate` gives a private,
 * writable tensor in that layout, which can be used on its stream at once. */
typedef struct tsi_allocator {
    int32_t (*allocate)(struct tsi_allocator *self, const tsi_allocation *wanted,
                        tspan_tensor **tensor, tspan_error *error);
} tsi_allocator;

/* The heap, pinned blocks, or a GPU's pool. */
extern tsi_allocator tsi_private_allocator;

/* A segment of its own, which another process can map. */
extern tsi_allocator tsi_shared_allocator;

/* Runs an allocator, and tries again after tsi_reclaim if memory is short. It may run foreign
 * deleters. `request` is only for its lock, and may be NULL. */
int32_t tsi_allocate(tsi_allocator *allocator, const tsi_allocation *wanted,
                     const tspan_request *request, tspan_tensor **tensor, tspan_error *error);

/* Frees what it can after an allocation has failed `failures` times: first without waiting, then
 * after waiting for parked releases. False if another attempt would be in vain. */
bool tsi_reclaim(int failures, const tspan_request *request);

/* Asks for huge pages in a large range of CPU memory that is about to be filled. */
void tsi_advise_huge_pages(void *data, int64_t nbytes);

/* ---- The sources that need CUDA. A build without cuda.h links absent.c. -------------------- */

int32_t tsi_gpu_pool_allocate(const tsi_allocation *wanted, tspan_tensor **tensor,
                              tspan_error *error);

/* Gives the idle memory of every pool back to the driver. Never waits. */
void tsi_gpu_pool_trim(void);

/* Page-locked host memory that every GPU can reach. */
int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_deleter *deleter, tspan_error *error);

/* Frees the idle pinned blocks that are beyond the bounds. It may wait for the whole GPU. */
void tsi_pinned_trim(void);

#endif
