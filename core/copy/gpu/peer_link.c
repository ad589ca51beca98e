/* Between two GPUs. The driver's peer copy takes the direct link where there is one and the host's
 * memory otherwise, so neither GPU is given access to the other. */
#include "copy/gpu/links.h"

#include "copy/gpu/local.h"
#include "copy/gpu/slab.h"
#include "stream/order.h"

static int32_t cross(const tsi_end *from, const tsi_end *to, const tsi_plan *slab,
                     tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, from->site, error));
    CUcontext source_context = scope.context;
    tsi_scope_leave(&scope);

    TSI_TRY(tsi_scope_enter(&scope, to->site, error));
    const int32_t status =
        TSI_CU(error, cuMemcpyPeerAsync, tsi_device_pointer(tsi_end_address(to, slab)),
               scope.context, tsi_device_pointer(tsi_end_address(from, slab)), source_context,
               (size_t)tsi_plan_bytes(slab), tsi_cuda_stream(to->site.stream));
    tsi_scope_leave(&scope);
    return status;
}

static int32_t transfer(tsi_end *from, tsi_end *to, const tsi_plan *wire, tspan_error *error) {
    const tsi_pieces slabs =
        tsi_slabs_cut(wire, tsi_end_needs_buffer(from, wire) || tsi_end_needs_buffer(to, wire));
    TSI_TRY(tsi_end_open(from, &slabs, error));
    TSI_TRY(tsi_end_open(to, &slabs, error));
    for (int64_t i = 0; i < slabs.count; i++) {
        tsi_plan slab;
        tsi_wire_piece(&slabs, i, &slab);
        TSI_TRY(tsi_end_rearrange(from, &slab, error));
        TSI_TRY(tsi_order(to->site, from->site, NULL, error));
        TSI_TRY(cross(from, to, &slab, error));
        TSI_TRY(tsi_order(from->site, to->site, NULL, error));
        TSI_TRY(tsi_end_rearrange(to, &slab, error));
    }
    return TSPAN_OK;
}

int32_t tsi_peer_link_copy(const tsi_plan *plan, tsi_site from, tsi_site to, tspan_error *error) {
    tsi_plan wire = *plan;
    if (!tsi_wire_is_dense(plan, TSI_DESTINATION)) {
        tsi_wire_follow_source(&wire);
        if (!tsi_wire_is_dense(&wire, TSI_SOURCE)) {
            wire = *plan;
        }
    }
    const bool packs = !tsi_wire_is_dense(&wire, TSI_SOURCE);
    tsi_end sender = {.site = from, .side = TSI_SOURCE, .decodes = packs};
    tsi_end receiver = {.site = to, .side = TSI_DESTINATION, .decodes = !packs};
    const int32_t status = transfer(&sender, &receiver, &wire, error);
    if (status != TSPAN_OK) { /* the sender's buffer may still be being read */
        (void)tsi_order(from, to, NULL, NULL);
    }
    tsi_end_close(&sender);
    tsi_end_close(&receiver);
    return status;
}
