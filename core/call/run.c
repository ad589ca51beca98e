/* The ordering around foreign code that uses tensors.
 *
 * No handle is bound to the call's stream. Each tensor's own stream waits for that one instead, so
 * the tensor's next user and its release both come after the call.
 */
#include "base/sized.h"
#include "call/call.h"
#include "stream/order.h"
#include "tensor/guard.h"
#include "tensor/pending.h"

/* False for an empty tensor, and for one whose stream an earlier tensor stands for. */
static bool needs_ordering(const tspan_call *call, int32_t index) {
    const tspan_info *info = &call->tensors[index]->info;
    if (info->count == 0 || !tsi_stream_is_cuda(info->stream)) {
        return false;
    }
    for (int32_t i = 0; i < index; i++) {
        const tspan_info *earlier = &call->tensors[i]->info;
        if (earlier->count > 0 && earlier->stream == info->stream &&
            earlier->stream_device_id == info->stream_device_id) {
            return false;
        }
    }
    return true;
}

static int32_t order_before(const tspan_call *call, tsi_stream_ref ref, tspan_error *error) {
    for (int32_t i = 0; i < call->tensor_count; i++) {
        if (needs_ordering(call, i)) {
            TSI_TRY(
                tsi_order_handover(ref, tsi_tensor_stream(call->tensors[i]), NULL, NULL, error));
        }
        TSI_TRY(tsi_pending_order_one(ref, call->tensors[i], NULL, error));
    }
    return TSPAN_OK;
}

/* A tensor with no stream may be used anywhere at once, so the host waits. One that never changes
 * only has to outlive the work. */
static int32_t order_one_after(const tspan_call *call, int32_t index, tsi_stream_ref ref,
                               tspan_error *error) {
    tspan_tensor *tensor = call->tensors[index];
    if (needs_ordering(call, index)) {
        return tsi_order_handover(tsi_tensor_stream(tensor), ref, NULL, NULL, error);
    }
    if (tensor->info.count == 0 || tensor->info.device_type == TSPAN_CPU ||
        tsi_stream_is_cuda(tensor->info.stream)) {
        return TSPAN_OK;
    }
    return tensor->info.flags & TSPAN_READONLY
               ? tsi_guard_now(tensor, ref, call->tensors[0]->stream_owner, error)
               : tsi_order_host(ref, NULL, error);
}

/* In a capture the work has only been recorded, so there is nothing for others to wait for. After
 * any other failure the host waits, lest memory be released under the work. */
static int32_t order_after(const tspan_call *call, tsi_stream_ref ref, tspan_error *error) {
    for (int32_t i = 0; i < call->tensor_count; i++) {
        const int32_t status = order_one_after(call, i, ref, error);
        if (status != TSPAN_OK && status != TSPAN_CAPTURING) {
            (void)tsi_order_host(ref, NULL, NULL);
            return status;
        }
    }
    return TSPAN_OK;
}

static int32_t choose_stream(const tspan_call *call, tsi_stream_ref *ref, tspan_error *error) {
    *ref = (tsi_stream_ref){.stream = TSPAN_STREAM_LEGACY};
    if (call->tensor_count == 0 || tsi_is_host(call->tensors[0]->info.device_type)) {
        return tsi_gpu_current(&ref->device_id, error);
    }
    const tspan_info *first = &call->tensors[0]->info;
    ref->device_id = first->device_id;
    ref->address = first->data;
    ref->stream = tsi_stream_is_cuda(first->stream) ? first->stream : TSPAN_STREAM_LEGACY;
    return TSPAN_OK;
}

/* `has_run` is set once the code may have written. Code that fails may have queued work too. */
static int32_t run_on_gpu(const tspan_call *call, bool *has_run, tspan_error *error) {
    tsi_stream_ref ref;
    TSI_TRY(choose_stream(call, &ref, error));
    TSI_TRY(order_before(call, ref, error));
    *has_run = true;
    const int32_t status = call->run ? tsi_call_in_context(call, ref, error) : TSPAN_OK;
    const int32_t ordered = order_after(call, ref, status == TSPAN_OK ? error : NULL);
    return status != TSPAN_OK ? status : ordered;
}

static int32_t run_on_cpu(const tspan_call *call, bool *has_run, tspan_error *error) {
    for (int32_t i = 0; i < call->tensor_count; i++) {
        if (TSI_UNLIKELY(tsi_stream_is_cuda(call->tensors[i]->info.stream)) || tsi_any_pending()) {
            TSI_TRY(tsi_tensor_wait(call->tensors[i], error));
        }
    }
    *has_run = true;
    return call->run ? call->run(call->context, 0, TSPAN_STREAM_HOST, error) : TSPAN_OK;
}

static int32_t check_call(const tspan_call *call, tspan_error *error) {
    if ((uint32_t)call->tensor_count > TSPAN_CALL_MAX_TENSORS || call->reserved != 0 ||
        (uint32_t)call->device_type > TSPAN_CUDA || !call->unlock != !call->relock) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a call has up to %d tensors, the device type TSPAN_CPU or TSPAN_CUDA, and "
                        "both `unlock` and `relock` or neither",
                        TSPAN_CALL_MAX_TENSORS);
    }
    for (int32_t i = 0; i < call->tensor_count; i++) {
        if (!call->tensors || !call->tensors[i]) {
            return tsi_fail(error, TSPAN_INVALID, "`call.tensors[%d]` is NULL", i);
        }
    }
    for (uint64_t rest = call->written; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        if (i >= call->tensor_count || (call->tensors[i]->info.flags & TSPAN_READONLY)) {
            return tsi_fail(error, TSPAN_REFUSED, "`call.tensors[%d]` is read-only or absent", i);
        }
    }
    return TSPAN_OK;
}

int32_t tspan_call_run(const tspan_call *call, tspan_error *error) {
    if (!call) {
        return tsi_fail_null(error, "call");
    }
    tspan_call spare;
    TSI_SIZED(call, spare, "call", error);
    TSI_TRY(check_call(call, error));
    tspan_error unwanted;
    error = error ? error : &unwanted;

    bool has_run = false;
    void *state = call->unlock ? call->unlock() : NULL;
    const int32_t status = call->device_type == TSPAN_CUDA ? run_on_gpu(call, &has_run, error)
                                                           : run_on_cpu(call, &has_run, error);
    if (call->relock) {
        call->relock(state);
    }
    for (uint64_t rest = has_run ? call->written : 0; rest; rest &= rest - 1) {
        tspan_tensor_mark_written(call->tensors[__builtin_ctzll(rest)]);
    }
    return status;
}
