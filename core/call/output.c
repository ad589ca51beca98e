/* Memory for the results of a call. */
#include "bridge/bridge.h"
#include "call/call.h"
#include "stream/order.h"

static int32_t allocate_in_framework(const tspan_bridge_table *table, tsi_handover *handover,
                                     const tspan_info *wanted, tspan_tensor **tensor, void **object,
                                     tspan_error *error) {
    tsi_framework_allocator allocator;
    tsi_framework_allocator_init(&allocator, table, handover, NULL, true);
    const int32_t status =
        tsi_handover_empty(handover, wanted->shape, wanted->ndim, wanted->dtype, tensor, error);
    if (status == TSPAN_OK) {
        *object = allocator.object;
        allocator.object = NULL;
    }
    tsi_framework_allocator_close(&allocator, handover);
    return status;
}

/* The library's memory is freed on its stream, so it takes that of `like` only along with the owner
 * that keeps the stream alive. It never holds `like` itself, or `x = f(x)` would free nothing. */
static int32_t allocate_own(const tspan_tensor *like, tsi_handover *handover,
                            const tspan_info *wanted, tspan_tensor **tensor, tspan_error *error) {
    const bool shares_stream = like && like->stream_owner &&
                               tsi_stream_is_cuda(like->info.stream) &&
                               wanted->device_type == TSPAN_CUDA;
    handover->request.stream = shares_stream ? like->info.stream : TSPAN_STREAM_UNSPECIFIED;
    TSI_TRY(
        tsi_handover_empty(handover, wanted->shape, wanted->ndim, wanted->dtype, tensor, error));
    if (shares_stream) {
        tsi_tensor_set_stream_owner(*tensor, like->stream_owner);
    }
    return TSPAN_OK;
}

/* The request has no stream owner, so the hand-over needs no end. */
static int32_t allocate(const tspan_tensor *like, const tspan_bridge *bridge, tspan_info *wanted,
                        tspan_tensor **tensor, void **object, tspan_error *error) {
    const tspan_request request = {
        .size = sizeof request, .device_type = wanted->device_type, .device_id = wanted->device_id};
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, &request, "the call", error));
    TSI_TRY(tsi_layout_nbytes(wanted->shape, wanted->ndim, wanted->dtype, &wanted->nbytes, error));
    wanted->item_size = tspan_dtype_size(wanted->dtype);
    wanted->count = wanted->nbytes / wanted->item_size;
    if (bridge) {
        TSI_TRY(tsi_bridge_choose_device(&bridge->table, NULL, &handover.request, error));
        TSI_TRY(tsi_bridge_check_accepted(&bridge->table, &handover.request, wanted, error));
        if (bridge->table.allocate) {
            return allocate_in_framework(&bridge->table, &handover, wanted, tensor, object, error);
        }
    }
    TSI_TRY(allocate_own(like, &handover, wanted, tensor, error));
    *object = NULL;
    return TSPAN_OK;
}

int32_t tspan_call_allocate(tspan_tensor *like, tspan_bridge *bridge, int32_t device_type,
                            const int64_t *shape, int32_t ndim, tspan_dtype dtype,
                            tspan_tensor **tensor, void **object, tspan_error *error) {
    if (!tensor || !object) {
        return tsi_fail_null(error, tensor ? "object" : "tensor");
    }
    if (device_type != TSPAN_CPU && device_type != TSPAN_CUDA) {
        return tsi_fail(error, TSPAN_INVALID, "`device_type` is %d, not TSPAN_CPU or TSPAN_CUDA",
                        device_type);
    }
    TSI_ENSURE_ERROR(error);
    tspan_info wanted = {.size = sizeof wanted,
                         .shape = shape,
                         .ndim = ndim,
                         .dtype = dtype,
                         .device_type = device_type};
    like = like && !tsi_is_host(like->info.device_type) ? like : NULL;
    if (device_type == TSPAN_CUDA) {
        wanted.device_id = like ? like->info.device_id : TSPAN_ANY_GPU;
    }
    return allocate(like, bridge, &wanted, tensor, object, error);
}
