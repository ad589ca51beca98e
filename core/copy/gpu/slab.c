#include "copy/gpu/slab.h"

#include <inttypes.h>

#include "base/log.h"
#include "copy/gpu/entry.h"
#include "copy/gpu/local.h"

#define SLAB_BYTES (INT64_C(256) << 20)

bool tsi_end_needs_buffer(const tsi_end *end, const tsi_plan *wire) {
    return !tsi_wire_is_dense(wire, end->side) || (end->decodes && wire->encoding);
}

tsi_pieces tsi_slabs_cut(const tsi_plan *wire, bool buffered) {
    return tsi_wire_cut(wire, buffered ? SLAB_BYTES : tsi_plan_bytes(wire));
}

static void plan_slab(const tsi_end *end, const tsi_plan *slab, tsi_plan *plan) {
    tsi_wire_replace(slab, tsi_other_side(end->side), end->buffer->info.data, plan);
    plan->encoding = end->decodes ? plan->encoding : 0;
}

int32_t tsi_end_open(tsi_end *end, const tsi_pieces *slabs, tspan_error *error) {
    if (!tsi_end_needs_buffer(end, slabs->plan)) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_COPY, "%s through %" PRId64 " bytes on cuda:%d",
            end->side == TSI_SOURCE ? "packing" : "unpacking", slabs->most_bytes,
            end->site.device_id);
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = 1,
                                 .shape = &slabs->most_bytes,
                                 .dtype = TSPAN_UINT8,
                                 .device_type = TSPAN_CUDA,
                                 .device_id = end->site.device_id};
    TSI_TRY(tsi_device_allocate(&layout, slabs->most_bytes, end->site.stream, &end->buffer, error));

    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, end->site, error));
    int32_t status = TSPAN_OK;
    for (int64_t i = 0; i < slabs->count && status == TSPAN_OK; i++) {
        tsi_plan slab;
        tsi_plan plan;
        tsi_wire_piece(slabs, i, &slab);
        plan_slab(end, &slab, &plan);
        status = tsi_local_prepare(&scope, &plan, error);
    }
    tsi_scope_leave(&scope);
    return status;
}

char *tsi_end_address(const tsi_end *end, const tsi_plan *slab) {
    if (end->buffer != NULL) {
        return end->buffer->info.data;
    }
    return end->side == TSI_SOURCE ? (char *)slab->source : slab->destination;
}

int32_t tsi_end_rearrange(const tsi_end *end, const tsi_plan *slab, tspan_error *error) {
    if (end->buffer == NULL) {
        return TSPAN_OK;
    }
    tsi_plan plan;
    plan_slab(end, slab, &plan);
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, end->site, error));
    const int32_t status = tsi_local_copy(&scope, &plan, end->site.stream, error);
    tsi_scope_leave(&scope);
    return status;
}

void tsi_end_close(tsi_end *end) {
    tspan_tensor_release(end->buffer);
}
