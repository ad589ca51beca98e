/* From a tensor to a framework's object. */
#include <stdlib.h>

#include "bridge/bridge.h"
#include "handover/batch.h"
#include "tensor/pending.h"
#include "tensorspan_batch.h"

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

/* The object for a hand-over's result: the one that the framework allocated, if there is one. */
static int32_t take_object(tspan_bridge *bridge, tsi_framework_allocator *allocator,
                           tspan_tensor *tensor, void **object, tspan_error *error) {
    if (!allocator || !allocator->object) {
        return present(bridge, tensor, object, error);
    }
    *object = allocator->object;
    allocator->object = NULL;
    return TSPAN_OK;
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
    tsi_framework_allocator_init(&allocator, &bridge->table, handover, source, may_allocate);
    tspan_tensor *tensor;
    int32_t status = tsi_handover_carry_out(handover, &decision, source, &tensor, error);
    if (status == TSPAN_OK) {
        status = take_object(bridge, &allocator, tensor, object, error);
        tspan_tensor_release(tensor);
    }
    tsi_framework_allocator_close(&allocator, handover);
    return status;
}

/* The framework may know only once it tries that it cannot have this very memory. */
static int32_t copy_if_refused(int32_t status, tspan_bridge *bridge, tsi_handover *handover,
                               bool may_allocate, tspan_tensor *source, void **object,
                               tspan_error *error) {
    tspan_request *request = &handover->request;
    if (TSI_LIKELY(status != TSPAN_REFUSED) || handover->copied ||
        request->copy != TSPAN_COPY_IF_NEEDED) {
        return status;
    }
    request->copy = TSPAN_COPY_ALWAYS;
    if (request->device_type == TSPAN_MANAGED) {
        request->device_type = TSPAN_CUDA;
    }
    handover->ordered = NULL; /* the waits that were queued do not cover this copy */
    return hand_over(bridge, handover, may_allocate, source, object, error);
}

/* `given` is the caller's stream, and `request` has been through tsi_bridge_declare. */
static bool can_allocate(tspan_stream given, const tspan_request *request) {
    return given == TSPAN_STREAM_UNSPECIFIED ||
           (tsi_is_host(request->device_type) && !(request->flags & TSPAN_NON_BLOCKING));
}

/* True for the commonest hand-over, which leaves nothing to decide or bind: nothing is asked for,
 * and the tensor is writable, row-major and aligned CPU memory, which meets all the needs listed
 * here. */
static bool is_plain_export(const tspan_bridge_table *table, const tspan_tensor *source,
                            const tspan_request *request) {
    const uint32_t met = TSPAN_NEED_WRITABLE | TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_DENSE |
                         TSPAN_NEED_FORWARD | TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED;
    const tspan_info *info = &source->info;
    const uintptr_t alignment = table->host_alignment > 16 ? (uintptr_t)table->host_alignment : 16;
    return tsi_request_has_only_flags(request) && !request->flags &&
           source->root->info.device_type == TSPAN_CPU && tsi_bridge_takes(table, TSPAN_CPU) &&
           (info->flags & (TSPAN_ROW_MAJOR | TSPAN_READONLY | TSI_ENCODING)) == TSPAN_ROW_MAJOR &&
           !((uintptr_t)info->data & (alignment - 1)) && !(table->needs & ~met) &&
           !table->check_sharing && !tsi_any_pending();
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
    if (is_plain_export(table, source, request)) {
        TSI_TRY(tsi_bridge_check_shown(table, &source->info, error));
        return table->export_tensor(source, object, error);
    }
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, table->name, error));
    const tspan_stream given = handover.request.stream;
    TSI_TRY(tsi_bridge_declare(table, source, &handover, error));
    const bool may_allocate = can_allocate(given, &handover.request);
    int32_t status = hand_over(bridge, &handover, may_allocate, source, object, error);
    status = copy_if_refused(status, bridge, &handover, may_allocate, source, object, error);

    /* The framework's current stream is held by this call, so it is let go after a failure too. */
    tsi_handover_end(&handover, handover.stream_is_implicit ? TSPAN_OK : status);
    return status;
}

/* ---- Batches ------------------------------------------------------------------------------- */

/* Gives the items that will copy an allocator each, in an array that is made for the first. */
static int32_t decide_all(const tspan_bridge_table *table, tsi_batch *batch,
                          tsi_framework_allocator **allocators, tspan_error *error) {
    for (int64_t i = 0; i < batch->count; i++) {
        tsi_batch_item *item = &batch->items[batch->failed = i];
        tsi_batch_reuse_stream(batch, i);
        TSI_TRY(tsi_bridge_declare(table, batch->sources[i], &item->handover, error));
        TSI_TRY(tsi_decide(&item->handover, batch->sources[i], &item->decision, error));
        if (!item->decision.copies) {
            continue;
        }
        if (!*allocators && !(*allocators = calloc((size_t)batch->count, sizeof **allocators))) {
            return tsi_fail_memory(error, "a batch");
        }
        tsi_framework_allocator_init(&(*allocators)[i], table, &item->handover, batch->sources[i],
                                     can_allocate(batch->request.stream, &item->handover.request));
    }
    return TSPAN_OK;
}

static int32_t present_all(tspan_bridge *bridge, tsi_batch *batch,
                           tsi_framework_allocator *allocators, void **objects,
                           tspan_error *error) {
    for (int64_t i = 0; i < batch->count; i++) {
        tsi_batch_item *item = &batch->items[batch->failed = i];
        int32_t status = take_object(bridge, allocators ? &allocators[i] : NULL, item->result,
                                     &objects[i], error);
        status = copy_if_refused(status, bridge, &item->handover,
                                 can_allocate(batch->request.stream, &item->handover.request),
                                 batch->sources[i], &objects[i], error);
        if (status != TSPAN_OK) {
            while (i > 0) {
                tspan_bridge_release(bridge, objects[--i]);
            }
            return status;
        }
    }
    return TSPAN_OK;
}

static int32_t export_all(tspan_bridge *bridge, tsi_batch *batch, void **objects,
                          tspan_error *error) {
    if (!bridge || (!objects && batch->count > 0)) {
        return tsi_fail_null(error, bridge ? "objects" : "bridge");
    }
    if (!bridge->table.export_tensor) {
        return tsi_bridge_refuse_missing(&bridge->table, "make tensors", error);
    }
    tsi_framework_allocator *allocators = NULL;
    int32_t status = decide_all(&bridge->table, batch, &allocators, error);
    if (status == TSPAN_OK) {
        status = tsi_batch_carry_out(batch, error);
    }
    if (status == TSPAN_OK) {
        status = present_all(bridge, batch, allocators, objects, error);
    }
    for (int64_t i = 0; allocators && i < batch->count; i++) {
        tsi_framework_allocator_close(&allocators[i], &batch->items[i].handover);
    }
    free(allocators);
    return status;
}

int32_t tspan_batch_export(tspan_bridge *bridge, tspan_tensor *const *sources, int64_t count,
                           const tspan_request *request, void **objects, int64_t *failed,
                           tspan_error *error) {
    TSI_ENSURE_ERROR(error);
    tsi_batch batch;
    int32_t status =
        tsi_batch_begin(&batch, sources, count, request, tspan_bridge_name(bridge), error);
    if (status == TSPAN_OK) {
        status = export_all(bridge, &batch, objects, error);
    }
    return tsi_batch_end(&batch, status, failed);
}

void tspan_bridge_release(tspan_bridge *bridge, void *object) {
    if (bridge && object && bridge->table.release_object) {
        bridge->table.release_object(object);
    }
}
