/* From a tensor to a framework's object. */
#include "bridge/bridge.h"

/* Exports a tensor that meets the request; pinned memory may have to be shown as the CPU's. */
static int32_t present(tspan_bridge *bridge, tspan_tensor *tensor, void **object,
                       tspan_error *error) {
    const tspan_bridge_table *table = &bridge->table;
    if (tensor->root->info.device_type != TSPAN_CPU) {
        TSI_TRY(tsi_bridge_guard_memory(bridge, tensor, error));
    }
    if (TSI_LIKELY(tsi_bridge_takes(table, tensor->info.device_type))) {
        return table->export_tensor(tensor, object, error);
    }
    static const tspan_request on_cpu = {.size = sizeof on_cpu, .device_type = TSPAN_CPU};
    tspan_tensor *shown;
    TSI_TRY(tspan_tensor_require(tensor, &on_cpu, &shown, error));
    const int32_t status = table->export_tensor(shown, object, error);
    tspan_tensor_release(shown);
    return status;
}

/* `may_allocate`: a copy can be the framework's own object, which is on its current stream. */
static int32_t hand_over(tspan_bridge *bridge, tsi_handover *handover, bool may_allocate,
                         tspan_tensor *source, void **object, tspan_error *error) {
    tsi_decision decision;
    TSI_TRY(tsi_decide(handover, source, &decision, error));
    if (!decision.copies && !tsi_needs_binding(&handover->request, source)) {
        return present(bridge, source, object, error); /* the shortcut for plain sharing */
    }
    tsi_framework_allocator allocator;
    tsi_framework_allocator_init(&allocator, &bridge->table, handover, may_allocate);
    tspan_tensor *tensor;
    int32_t status = tsi_handover_carry_out(handover, &decision, source, &tensor, error);
    if (status == TSPAN_OK) {
        if (allocator.object) {
            *object = allocator.object;
            allocator.object = NULL;
        } else {
            status = present(bridge, tensor, object, error);
        }
        tspan_tensor_release(tensor);
    }
    tsi_framework_allocator_close(&allocator, handover);
    return status;
}

static int32_t export(tspan_bridge *bridge, tsi_handover *handover, bool may_allocate,
                      tspan_tensor *source, void **object, tspan_error *error) {
    const int32_t status = hand_over(bridge, handover, may_allocate, source, object, error);
    tspan_request *request = &handover->request;
    if (TSI_LIKELY(status != TSPAN_REFUSED) || handover->copied ||
        request->copy != TSPAN_COPY_IF_NEEDED) {
        return status;
    }
    /* The framework has refused this very memory, which it may know only once it tries. */
    request->copy = TSPAN_COPY_ALWAYS;
    if (request->device_type == TSPAN_MANAGED) {
        request->device_type = TSPAN_CUDA;
    }
    return hand_over(bridge, handover, may_allocate, source, object, error);
}

int32_t tspan_bridge_export(tspan_bridge *bridge, tspan_tensor *source,
                            const tspan_request *request, void **object, tspan_error *error) {
    if (TSI_UNLIKELY(!bridge || !source || !object)) {
        return tsi_fail_null(error, !bridge ? "bridge" : !source ? "source" : "object");
    }
    const tspan_bridge_table *table = &bridge->table;
    if (TSI_UNLIKELY(!table->export_tensor)) {
        return tsi_bridge_refuse_missing(table, "make tensors", error);
    }
    TSI_ENSURE_ERROR(error);
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, table->name, error));
    const bool names_stream = handover.request.stream != TSPAN_STREAM_UNSPECIFIED;
    TSI_TRY(tsi_bridge_declare(table, source, &handover, error));
    const bool may_allocate = !names_stream || tsi_is_host(handover.request.device_type);
    const int32_t status = export(bridge, &handover, may_allocate, source, object, error);

    /* The framework's current stream is held by this call, so it is let go after a failure too. */
    tsi_handover_end(&handover, handover.stream_is_implicit ? TSPAN_OK : status);
    return status;
}

void tspan_bridge_release(tspan_bridge *bridge, void *object) {
    if (bridge && object && bridge->table.release_object) {
        bridge->table.release_object(object);
    }
}
