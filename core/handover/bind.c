/* Step four of a hand-over: ordering the streams, and making the consumer's handle. */
#include <string.h>

#include "base/thread.h"
#include "handover/handover.h"
#include "stream/order.h"
#include "tensor/guard.h"
#include "tensor/pending.h"

/* How the consumer will see a tensor that meets its request. */
typedef struct binding {
    tspan_stream stream; /* as it was named, so it may be the per-thread one */
    int32_t device_type;
    uint32_t flags;
    bool keeps_stream; /* the request names none, or says not to order */
} binding;

static inline binding choose_binding(const tspan_info *info, const tspan_request *request) {
    binding chosen = {request->stream, request->device_type, info->flags, false};
    if (!chosen.device_type) {
        chosen.device_type = info->device_type;
    }
    if (chosen.device_type == TSPAN_CPU) {
        chosen.stream = TSPAN_STREAM_HOST;
    } else if (!chosen.stream || chosen.stream == TSPAN_STREAM_UNORDERED) {
        chosen.stream = info->stream;
        chosen.keeps_stream = true;
    }
    if (request->flags & TSPAN_NEED_WRITABLE) {
        chosen.flags &= ~TSPAN_READONLY;
    }
    return chosen;
}

/* True if the request guarantees the source's stream, which until now no release could wait for. */
static inline bool is_newly_guaranteed(const tspan_tensor *source, const tspan_request *request) {
    return TSI_UNLIKELY(source->traits & TSI_ON_TRANSIENT_STREAM) &&
           request->stream == source->info.stream && !(request->flags & TSPAN_TRANSIENT_STREAM);
}

/* The numbers of the default streams are not enough: they differ by thread, and by GPU. */
static inline bool is_another_stream(const tspan_tensor *source, binding chosen) {
    const tspan_info *info = &source->info;
    if (tsi_stream_settle(chosen.stream) != info->stream) {
        return true;
    }
    return info->stream == TSPAN_STREAM_LEGACY && !chosen.keeps_stream &&
           ((chosen.stream == TSPAN_STREAM_PER_THREAD && source->thread != tsi_thread_id()) ||
            tsi_stream_device(info->device_type, info->device_id, info->stream) !=
                info->stream_device_id);
}

static inline bool needs_child(const tspan_request *request, const tspan_tensor *source) {
    const binding chosen = choose_binding(&source->info, request);
    return chosen.device_type != source->info.device_type || chosen.flags != source->info.flags ||
           is_another_stream(source, chosen) || is_newly_guaranteed(source, request);
}

bool tsi_needs_binding(const tspan_request *request, const tspan_tensor *source) {
    return needs_child(request, source) || tsi_any_pending();
}

static int32_t hold_request_stream(tsi_handover *handover, tspan_tensor *tensor,
                                   tspan_error *error) {
    if (!handover->stream_owner &&
        !(handover->stream_owner = tsi_stream_owner_create((tsi_deleter){0}))) {
        return tsi_fail_memory(error, "a stream's owner");
    }
    if (tensor) {
        tsi_tensor_set_stream_owner(tensor, handover->stream_owner);
    }
    return TSPAN_OK;
}

int32_t tsi_adopt_stream_owner(tsi_handover *handover, tspan_tensor *fresh, tspan_error *error) {
    const tspan_request *request = &handover->request;
    if (request->stream_release && request->stream == fresh->info.stream && !fresh->stream_owner &&
        tsi_tensor_is_unique(fresh)) {
        return hold_request_stream(handover, fresh, error);
    }
    return TSPAN_OK;
}

static struct tsi_ordered_pair pair_of(const tspan_tensor *child) {
    const tspan_tensor *parent = child->parent;
    return (struct tsi_ordered_pair){child->info.stream,
                                     parent->info.stream,
                                     child->info.stream_device_id,
                                     parent->info.stream_device_id,
                                     child->thread,
                                     parent->thread};
}

static bool is_ordered(const tsi_ordered_pairs *ordered, const tspan_tensor *child) {
    const struct tsi_ordered_pair pair = pair_of(child);
    for (uint32_t i = 0; i < ordered->count && i < TSI_ORDERED_PAIRS; i++) {
        if (memcmp(&ordered->pairs[i], &pair, sizeof pair) == 0) {
            return true;
        }
    }
    return false;
}

static int32_t order_after_parent(const tsi_handover *handover, tspan_tensor *child,
                                  tspan_error *error) {
    const tspan_request *request = &handover->request;
    const tspan_tensor *parent = child->parent;
    if (parent->info.count == 0 || request->stream == TSPAN_STREAM_UNORDERED ||
        (handover->ordered && is_ordered(handover->ordered, child))) {
        return TSPAN_OK;
    }
    /* The child's release joins a capture that it has forked, if it is sure of its stream then. */
    const bool may_fork =
        !handover->stream_is_implicit && !(request->flags & TSPAN_TRANSIENT_STREAM);
    bool forked = false;
    TSI_TRY(tsi_order_handover(tsi_tensor_stream(child), tsi_tensor_stream(parent), request,
                               may_fork ? &forked : NULL, error));
    if (forked && !(parent->traits & TSI_ON_TRANSIENT_STREAM)) {
        child->traits |= TSI_FORKED_CAPTURE;
    }
    /* Each child that forks a capture joins it back itself, so it has to find that out. */
    if (handover->ordered && !forked) {
        handover->ordered->pairs[handover->ordered->count++ % TSI_ORDERED_PAIRS] = pair_of(child);
    }
    return parent->thread && child->thread && parent->thread != child->thread
               ? tsi_order_threads(tsi_tensor_stream(parent), error)
               : TSPAN_OK;
}

static int32_t set_up_child(tsi_handover *handover, tspan_tensor *child, tspan_error *error) {
    const tspan_request *request = &handover->request;
    const tspan_tensor *source = child->parent;
    const binding chosen = choose_binding(&source->info, request);
    const bool changes_stream = is_another_stream(source, chosen);
    child->info.flags = chosen.flags;
    child->info.device_type = chosen.device_type;
    child->info.device_id = tsi_is_host(chosen.device_type) ? 0 : source->info.device_id;
    if (changes_stream) {
        tsi_tensor_rebind(child, chosen.stream);
        TSI_TRY(order_after_parent(handover, child, error));
    }
    if ((changes_stream || is_newly_guaranteed(source, request)) &&
        chosen.stream > TSPAN_STREAM_PER_THREAD) {
        const uint32_t transient = TSI_RELEASES_AT_ONCE | TSI_ON_TRANSIENT_STREAM;
        child->traits = request->flags & TSPAN_TRANSIENT_STREAM ? child->traits | transient
                                                                : child->traits & ~transient;
        return request->stream_release ? hold_request_stream(handover, child, error) : TSPAN_OK;
    }
    return TSPAN_OK;
}

/* A request for a handle with no stream says nothing of how it will be used. The host does not wait
 * for a non-blocking copy then, or the next one could not be queued behind it. */
static int32_t order_after_copies(const tsi_handover *handover, const tspan_tensor *result,
                                  tspan_error *error) {
    const tspan_request *request = &handover->request;
    const bool is_put_off = !tsi_stream_is_cuda(result->info.stream) && !handover->is_export &&
                            !request->stream && request->device_type != TSPAN_CPU;
    return is_put_off || request->stream == TSPAN_STREAM_UNORDERED
               ? TSPAN_OK
               : tsi_pending_order_one(tsi_tensor_stream(result), result, request, error);
}

int32_t tsi_bind(tsi_handover *handover, tspan_tensor *source, tspan_tensor **tensor,
                 tspan_error *error) {
    if (!needs_child(&handover->request, source)) {
        TSI_TRY(order_after_copies(handover, source, error));
        *tensor = tspan_tensor_retain(source);
        return TSPAN_OK;
    }
    tspan_tensor *child = tsi_tensor_derive(source);
    if (!child) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    int32_t status = set_up_child(handover, child, error);
    if (status == TSPAN_OK) {
        status = order_after_copies(handover, child, error);
    }
    if (status != TSPAN_OK) {
        child->traits |= TSI_RELEASES_AT_ONCE; /* the consumer has queued nothing */
        tspan_tensor_release(child);
        return status;
    }
    *tensor = child;
    return TSPAN_OK;
}

static int32_t record_stream(tsi_handover *handover, tspan_tensor *tensor, tspan_error *error) {
    const tspan_request *request = &handover->request;
    if (!tsi_stream_is_cuda(request->stream) || (request->flags & TSPAN_TRANSIENT_STREAM)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the stream to record must be a CUDA stream that outlives the tensor");
    }
    const tspan_info *info = &tensor->root->info;
    tsi_stream_ref ref = {request->device_id, NULL, request->stream};
    if (request->device_type != TSPAN_CUDA || ref.device_id == TSPAN_ANY_GPU) {
        ref.device_id =
            tsi_stream_device(info->device_type, info->device_id, tsi_stream_settle(ref.stream));
    }
    /* The owner of the tensor's own stream may hold the tensor, so keeping it would be a cycle. A
     * child waits for its stream anyway, and a root keeps its own alive. */
    if (ref.stream > TSPAN_STREAM_PER_THREAD && ref.stream == tensor->info.stream &&
        !(tensor->traits & TSI_ON_TRANSIENT_STREAM)) {
        return ref.stream == info->stream
                   ? tsi_guard_release(tensor, ref, tensor->root->stream_owner, error)
                   : TSPAN_OK;
    }
    if (request->stream_release) {
        TSI_TRY(hold_request_stream(handover, NULL, error));
    }
    return tsi_guard_release(tensor, ref, handover->stream_owner, error);
}

int32_t tspan_tensor_record_stream(tspan_tensor *tensor, const tspan_request *request,
                                   tspan_error *error) {
    if (!tensor || !request) {
        return tsi_fail_null(error, tensor ? "request" : "tensor");
    }
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, "the consumer", error));
    return tsi_handover_end(&handover, record_stream(&handover, tensor, error));
}
