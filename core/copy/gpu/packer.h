/* One GPU's side of a transfer. If that side is not direct, a kernel packs it into a buffer, or
 * unpacks it from there, a slab at a time. A slab is a piece of the transfer that fits the buffer.
 */
#ifndef TSI_COPY_GPU_PACKER_H
#define TSI_COPY_GPU_PACKER_H

#include "copy/gpu/transfer.h"
#include "cuda/driver.h"
#include "tensor/tensor.h"

#define TSI_SLAB_BYTES (INT64_C(256) << 20)

typedef struct tsi_packer {
    tsi_stream_ref ref;
    enum tsi_side side;
    tspan_tensor *buffer; /* NULL until some is needed */
} tsi_packer;

/* The transfer in slabs, which are bounded if they go through a buffer. */
tsi_pieces tsi_slabs_cut(const tsi_transfer *transfer, bool buffered);

/* Makes the buffer hold at least `bytes`. What it held may be lost, in the stream's order. */
int32_t tsi_packer_reserve(tsi_packer *packer, int64_t bytes, tspan_error *error);

void tsi_packer_close(tsi_packer *packer);

#endif
