/* One GPU's end of a wire. If its side of the plan is not dense, a kernel packs each slab of it
 * into a buffer, or unpacks it from there. */
#ifndef TSI_COPY_GPU_SLAB_H
#define TSI_COPY_GPU_SLAB_H

#include "copy/gpu/wire.h"
#include "cuda/driver.h"
#include "tensor/tensor.h"

typedef struct tsi_end {
    tsi_site site;
    enum tsi_side side;
    bool decodes;         /* whether it undoes the plan's encoding */
    tspan_tensor *buffer; /* NULL if the wire can use the side's own memory */
} tsi_end;

bool tsi_end_needs_buffer(const tsi_end *end, const tsi_plan *wire);

/* The wire in slabs, which are bounded if they go through a buffer. */
tsi_pieces tsi_slabs_cut(const tsi_plan *wire, bool buffered);

/* Gets the memory and the kernels that the slabs need, if any. Close the end even if this fails. */
int32_t tsi_end_open(tsi_end *end, const tsi_pieces *slabs, tspan_error *error);

/* Where the wire takes or leaves a slab. */
char *tsi_end_address(const tsi_end *end, const tsi_plan *slab);

/* Queues the packing or unpacking of a slab, if there is any. */
int32_t tsi_end_rearrange(const tsi_end *end, const tsi_plan *slab, tspan_error *error);

void tsi_end_close(tsi_end *end);

#endif
