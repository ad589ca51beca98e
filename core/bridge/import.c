/* From a framework's object to a tensor. */
#include "bridge/bridge.h"
#include "stream/order.h"
#include "tensor/release.h"

/* Takes `*tensor`, and gives one whose pending work is on the stream that the caller has named. */
static int32_t set_producer_stream(tspan_tensor **tensor, tspan_stream stream, tspan_error *error) {
    if (!tsi_tensor_is_unique(*tensor) || ((*tensor)->traits & TSI_FREED_ON_STREAM)) {
        tspan_tensor *child = tsi_tensor_derive(*tensor);
        tspan_tensor_release(*tensor);
        if (!child) {
            return tsi_fail_memory(error, "a tensor handle");
        }
        *tensor = child;
    }
    tsi_tensor_rebind(*tensor, stream == TSPAN_STREAM_UNORDERED ? TSPAN_STREAM_HOST : stream);
    return TSPAN_OK;
}

static int32_t import(const tspan_bridge_table *table, void *object, tsi_handover *handover,
                      tspan_tensor **tensor, tspan_error *error) {
    tspan_request *request = &handover->request;
    if (request->copy == TSPAN_COPY_IF_NEEDED || request->copy == TSPAN_COPY_ALWAYS) {
        request->flags |= TSPAN_IMPORT_MAY_COPY;
    }
    tspan_tensor *imported;
    tsi_collect_some(); /* a deleter may change the object, so the pending ones run first */
    TSI_TRY(table->import_object(object, request, &imported, error));
    if (request->producer_stream && imported->info.device_type != TSPAN_CPU) {
        TSI_TRY(set_producer_stream(&imported, request->producer_stream, error));
    }
    tsi_decision decision;
    tsi_request_settle(request, &imported->info);
    int32_t status = tsi_adopt_stream_owner(handover, imported, error);
    if (status == TSPAN_OK) {
        status = tsi_decide(handover, imported, &decision, error);
    }
    if (status == TSPAN_OK && !decision.copies && !tsi_needs_binding(request, imported)) {
        *tensor = imported; /* the shortcut for plain sharing */
        return TSPAN_OK;
    }
    if (status == TSPAN_OK) {
        status = tsi_handover_carry_out(handover, &decision, imported, tensor, error);
    }
    tspan_tensor_release(imported);
    return status;
}

/* True for a valid request that every tensor meets, which leaves nothing to decide or bind. */
static bool takes_any_tensor(const tspan_request *request) {
    return tsi_request_has_only_flags(request) &&
           (request->flags & ~(TSPAN_DETACH | TSPAN_IMPORT_MAY_COPY)) == TSPAN_KEEP_ENCODING;
}

int32_t tspan_bridge_import(tspan_bridge *bridge, void *object, const tspan_request *request,
                            tspan_tensor **tensor, tspan_error *error) {
    if (TSI_UNLIKELY(!bridge || !object || !tensor)) {
        return tsi_fail_null(error, !bridge ? "bridge" : !object ? "object" : "tensor");
    }
    if (TSI_UNLIKELY(!bridge->table.import_object)) {
        return tsi_bridge_refuse_missing(&bridge->table, "import tensors", error);
    }
    TSI_ENSURE_ERROR(error);
    if (takes_any_tensor(request)) {
        tsi_collect_some();
        return bridge->table.import_object(object, request, tensor, error);
    }
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, "the consumer", error));
    return tsi_handover_end(&handover, import(&bridge->table, object, &handover, tensor, error));
}
