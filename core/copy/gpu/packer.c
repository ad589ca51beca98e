#include "copy/gpu/packer.h"

#include <inttypes.h>

#include "base/log.h"
#include "memory/allocate.h"

tsi_pieces tsi_slabs_cut(const tsi_transfer *transfer, bool buffered) {
    return tsi_transfer_cut(transfer, buffered ? TSI_SLAB_BYTES : tsi_transfer_bytes(transfer));
}

int32_t tsi_packer_reserve(tsi_packer *packer, int64_t bytes, tspan_error *error) {
    if (bytes <= (packer->buffer ? packer->buffer->info.nbytes : 0)) {
        return TSPAN_OK;
    }
    tsi_packer_close(packer);
    TSI_LOG(TSI_LOG_COPY, "%s through %" PRId64 " bytes on cuda:%d",
            packer->side == TSI_SOURCE ? "packing" : "unpacking", bytes, packer->ref.device_id);
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = 1,
                                 .shape = &bytes,
                                 .dtype = TSPAN_UINT8,
                                 .device_type = TSPAN_CUDA,
                                 .device_id = packer->ref.device_id};
    const tsi_allocation wanted = {layout, bytes, packer->ref.stream};
    return tsi_allocate(&tsi_private_allocator, &wanted, NULL, &packer->buffer, error);
}

void tsi_packer_close(tsi_packer *packer) {
    tspan_tensor_release(packer->buffer);
    packer->buffer = NULL;
}
