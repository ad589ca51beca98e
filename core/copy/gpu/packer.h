/* One GPU's side of a transfer. If that side is not dense, a kernel packs it into a buffer, or
 * unpacks it from there, a slab at a time. A slab is a piece of the transfer that fits the buffer.
 */
#ifndef TSI_COPY_GPU_PACKER_H
#define TSI_COPY_GPU_PACKER_H

#include "copy/gpu/transfer.h"
#include "cuda/driver.h"
#include "tensor/tensor.h"

typedef struct tsi_packer {
    tsi_stream_ref ref;
    enum tsi_side side;
    bool decodes;         /* whether it undoes the plan's encoding */
    tspan_tensor *buffer; /* NULL if the transfer can use the side's own memory */
} tsi_packer;

bool tsi_packer_needs_buffer(const tsi_packer *packer, const tsi_plan *transfer);

/* The transfer in slabs, which are bounded if they go through a buffer. */
tsi_pieces tsi_slabs_cut(const tsi_plan *transfer, bool buffered);

/* Gets the memory and the kernels that the slabs need, if any. Close the packer even if this fails.
 */
int32_t tsi_packer_open(tsi_packer *packer, const tsi_pieces *slabs, tspan_error *error);

/* Where the transfer takes or leaves a slab. */
char *tsi_packer_address(const tsi_packer *packer, const tsi_plan *slab);

/* Queues the packing or unpacking of a slab, if there is any. */
int32_t tsi_packer_rearrange(const tsi_packer *packer, const tsi_plan *slab, tspan_error *error);

void tsi_packer_close(tsi_packer *packer);

#endif
