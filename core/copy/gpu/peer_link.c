/* Between two GPUs. The driver's peer copy takes the direct link where there is one and the host's
 * memory otherwise, so it works whether or not the GPUs can reach each other's memory. */
#include "copy/gpu/links.h"

#include "copy/gpu/local.h"
#include "copy/gpu/packer.h"
#include "stream/order.h"

static int32_t cross(const tsi_packer *from, const tsi_packer *to, const tsi_plan *slab,
                     tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, from->ref, error));
    CUcontext source_context = scope.context;
    tsi_scope_leave(&scope);

    TSI_TRY(tsi_scope_enter(&scope, to->ref, error));
    const int32_t status =
        TSI_CU(error, cuMemcpyPeerAsync, tsi_device_pointer(tsi_packer_address(to, slab)),
               scope.context, tsi_device_pointer(tsi_packer_address(from, slab)), source_context,
               (size_t)tsi_plan_bytes(slab), tsi_cuda_stream(to->ref.stream));
    tsi_scope_leave(&scope);
    return status;
}

static int32_t run_transfer(tsi_packer *from, tsi_packer *to, const tsi_plan *transfer,
                            tspan_error *error) {
    const tsi_pieces slabs = tsi_slabs_cut(transfer, tsi_packer_needs_buffer(from, transfer) ||
                                                         tsi_packer_needs_buffer(to, transfer));
    TSI_TRY(tsi_packer_open(from, &slabs, error));
    TSI_TRY(tsi_packer_open(to, &slabs, error));
    for (int64_t i = 0; i < slabs.count; i++) {
        tsi_plan slab;
        tsi_transfer_piece(&slabs, i, &slab);
        TSI_TRY(tsi_packer_rearrange(from, &slab, error));
        TSI_TRY(tsi_order(to->ref, from->ref, error));
        TSI_TRY(cross(from, to, &slab, error));
        TSI_TRY(tsi_order(from->ref, to->ref, error));
        TSI_TRY(tsi_packer_rearrange(to, &slab, error));
    }
    return TSPAN_OK;
}

int32_t tsi_peer_link_copy(const tsi_plan *plan, tsi_stream_ref from, tsi_stream_ref to,
                           tspan_error *error) {
    tsi_plan transfer = *plan;
    if (!tsi_transfer_is_dense(plan, TSI_DESTINATION)) {
        tsi_transfer_follow_source(&transfer);
        if (!tsi_transfer_is_dense(&transfer, TSI_SOURCE)) {
            transfer = *plan;
        }
    }
    const bool packs = !tsi_transfer_is_dense(&transfer, TSI_SOURCE);
    tsi_packer sender = {.ref = from, .side = TSI_SOURCE, .decodes = packs};
    tsi_packer receiver = {.ref = to, .side = TSI_DESTINATION, .decodes = !packs};
    const int32_t status = run_transfer(&sender, &receiver, &transfer, error);
    if (status != TSPAN_OK) { /* the sender's buffer may still be being read */
        (void)tsi_order(from, to, NULL);
    }
    tsi_packer_close(&sender);
    tsi_packer_close(&receiver);
    return status;
}
