#include "copy/gpu/packer.h"

#include <inttypes.h>

#include "base/log.h"
#include "copy/gpu/local.h"
#include "memory/allocate.h"

#define SLAB_BYTES (INT64_C(256) << 20)

bool tsi_packer_needs_buffer(const tsi_packer *packer, const tsi_plan *transfer) {
    return !tsi_transfer_is_dense(transfer, packer->side) ||
           (packer->decodes && transfer->encoding);
}

tsi_pieces tsi_slabs_cut(const tsi_plan *transfer, bool buffered) {
    return tsi_transfer_cut(transfer, buffered ? SLAB_BYTES : tsi_plan_bytes(transfer));
}

static void plan_slab(const tsi_packer *packer, const tsi_plan *slab, tsi_plan *plan) {
    tsi_transfer_replace(slab, tsi_other_side(packer->side), packer->buffer->info.data, plan);
    plan->encoding = packer->decodes ? plan->encoding : 0;
}

int32_t tsi_packer_open(tsi_packer *packer, const tsi_pieces *slabs, tspan_error *error) {
    if (!tsi_packer_needs_buffer(packer, slabs->plan)) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_COPY, "%s through %" PRId64 " bytes on cuda:%d",
            packer->side == TSI_SOURCE ? "packing" : "unpacking", slabs->most_bytes,
            packer->ref.device_id);
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = 1,
                                 .shape = &slabs->most_bytes,
                                 .dtype = TSPAN_UINT8,
                                 .device_type = TSPAN_CUDA,
                                 .device_id = packer->ref.device_id};
    const tsi_allocation wanted = {layout, slabs->most_bytes, packer->ref.stream};
    TSI_TRY(tsi_allocate(&tsi_private_allocator, &wanted, NULL, &packer->buffer, error));

    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, packer->ref, error));
    int32_t status = TSPAN_OK;
    for (int64_t i = 0; i < slabs->count && status == TSPAN_OK; i++) {
        tsi_plan slab;
        tsi_plan plan;
        tsi_transfer_piece(slabs, i, &slab);
        plan_slab(packer, &slab, &plan);
        status = tsi_local_prepare(&scope, &plan, error);
    }
    tsi_scope_leave(&scope);
    return status;
}

char *tsi_packer_address(const tsi_packer *packer, const tsi_plan *slab) {
    if (packer->buffer != NULL) {
        return packer->buffer->info.data;
    }
    return packer->side == TSI_SOURCE ? (char *)slab->source : slab->destination;
}

int32_t tsi_packer_rearrange(const tsi_packer *packer, const tsi_plan *slab, tspan_error *error) {
    if (packer->buffer == NULL) {
        return TSPAN_OK;
    }
    tsi_plan plan;
    plan_slab(packer, slab, &plan);
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, packer->ref, error));
    const int32_t status = tsi_local_copy(&scope, &plan, packer->ref.stream, error);
    tsi_scope_leave(&scope);
    return status;
}

void tsi_packer_close(tsi_packer *packer) {
    tspan_tensor_release(packer->buffer);
}
