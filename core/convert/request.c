#include "convert/request.h"

#include "base/sized.h"
#include "stream/order.h"
#include "tensor/device.h"

#define REQUEST_FLAGS                                                                              \
    (TSI_NEEDS | TSPAN_IGNORE_READONLY | TSPAN_DETACH | TSPAN_KEEP_ENCODING |                      \
     TSPAN_TRANSIENT_STREAM | TSPAN_RELEASE_LATER)

static int32_t check_request(const tspan_request *request, tspan_error *error) {
    if (TSI_UNLIKELY(request->flags & ~REQUEST_FLAGS)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.flags` has the unknown bits 0x%x",
                        request->flags & ~REQUEST_FLAGS);
    }
    if (TSI_UNLIKELY((uint32_t)request->copy > TSPAN_COPY_ALWAYS)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.copy` is %d, which is no TSPAN_COPY_*",
                        request->copy);
    }
    if (TSI_UNLIKELY(!tsi_alignment_is_valid(request->alignment))) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`request.alignment` is %d; give a power of two up to 256",
                        request->alignment);
    }
    if (TSI_UNLIKELY(request->reserved != 0)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.reserved` is not 0");
    }
    if (TSI_UNLIKELY(!request->unlock != !request->relock)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "give both `request.unlock` and `relock`, or neither");
    }
    if (TSI_UNLIKELY(request->stream_release && !request->stream)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`request.stream_release` is set, but `stream` is not");
    }
    if (request->device_type) {
        TSI_TRY(tsi_device_check(request->device_type, request->device_id, true, error));
    }
    if (request->stream | request->producer_stream) {
        TSI_TRY(tsi_stream_check(request->stream, "stream", error));
        TSI_TRY(tsi_stream_check(request->producer_stream, "producer_stream", error));
    }
    return TSPAN_OK;
}

int32_t tsi_request_read(const tspan_request *given, tspan_request *request, tspan_error *error) {
    static const tspan_request anything = {.size = sizeof anything};
    if (!given) {
        *request = anything;
        return TSPAN_OK;
    }
    if (TSI_LIKELY(given->size == sizeof *request)) {
        *request = *given;
    } else {
        TSI_TRY(tsi_sized_read(given, request, sizeof *request, 8, "request", error));
    }
    return check_request(request, error);
}

/* How the consumer will see a tensor that meets its request. */
typedef struct binding {
    tspan_stream stream;
    int32_t device_type;
    uint32_t flags;
} binding;

static inline binding choose_binding(const tspan_info *info, const tspan_request *request) {
    binding chosen = {tsi_stream_settle(request->stream), request->device_type, info->flags};
    if (!chosen.device_type) {
        chosen.device_type = info->device_type;
    }
    if (chosen.device_type == TSPAN_CPU) {
        chosen.stream = TSPAN_STREAM_HOST;
    } else if (!chosen.stream || chosen.stream == TSPAN_STREAM_UNORDERED) {
        chosen.stream = info->stream;
    }
    if (request->flags & TSPAN_NEED_WRITABLE) {
        chosen.flags &= ~TSPAN_READONLY;
    }
    return chosen;
}

static int32_t hold_stream(tspan_tensor *tensor, const tspan_request *request,
                           tsi_handover *handover, tspan_error *error) {
    const tsi_keeper keeper = {request->stream_context, request->stream_release};
    TSI_TRY(tsi_tensor_hold_stream(tensor, keeper, error));
    handover->hold = tensor->hold;
    return TSPAN_OK;
}

/* Whether the request vouches for the source's stream, which until now no release could wait for.
 */
static inline bool vouches_first(const tspan_tensor *source, const tspan_request *request) {
    return TSI_UNLIKELY(source->traits & TSI_ON_TRANSIENT_STREAM) &&
           request->stream == source->info.stream && !(request->flags & TSPAN_TRANSIENT_STREAM);
}

static int32_t bind_child(tspan_tensor *source, const tspan_request *request, binding chosen,
                          tsi_handover *handover, tspan_tensor **tensor, tspan_error *error) {
    const bool is_new_stream = chosen.stream != source->info.stream;
    if (is_new_stream && source->info.data && request->stream != TSPAN_STREAM_UNORDERED) {
        tsi_site consumer = tsi_tensor_site(source);
        consumer.stream = chosen.stream;
        TSI_TRY(tsi_order(consumer, tsi_tensor_site(source), request, error));
    }
    tspan_tensor *child = tsi_tensor_derive(source);
    if (!child) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    child->info.flags = chosen.flags;
    child->info.device_type = chosen.device_type;
    child->info.device_id = tsi_is_host(chosen.device_type) ? 0 : source->info.device_id;
    tsi_tensor_rebind(child, chosen.stream);
    if ((is_new_stream || vouches_first(source, request)) &&
        chosen.stream > TSPAN_STREAM_PER_THREAD) {
        const uint32_t transient = TSI_RELEASES_AT_ONCE | TSI_ON_TRANSIENT_STREAM;
        child->traits &= ~transient;
        const int32_t status =
            request->stream_release ? hold_stream(child, request, handover, error) : TSPAN_OK;
        if (status != TSPAN_OK || (request->flags & TSPAN_TRANSIENT_STREAM)) {
            child->traits |= transient;
        }
        if (status != TSPAN_OK) {
            tspan_tensor_release(child);
            return status;
        }
    }
    *tensor = child;
    return TSPAN_OK;
}

/* Hands over a tensor that meets the request. In the usual case nothing about it changes, and the
 * result is `source` itself, borrowed. */
static inline int32_t bind(tspan_tensor *source, const tspan_request *request,
                           tsi_handover *handover, tspan_tensor **tensor, tspan_error *error) {
    const tspan_info *info = &source->info;
    const binding chosen = choose_binding(info, request);
    if (chosen.stream == info->stream && chosen.device_type == info->device_type &&
        chosen.flags == info->flags && !vouches_first(source, request)) {
        *tensor = source;
        return TSPAN_OK;
    }
    return bind_child(source, request, chosen, handover, tensor, error);
}

/* A fresh tensor that was made on the request's stream relies on the request to keep that alive. */
static int32_t adopt_keeper(tspan_tensor *fresh, const tspan_request *request,
                            tsi_handover *handover, tspan_error *error) {
    if (request->stream_release && request->stream == fresh->info.stream && !fresh->hold &&
        tsi_tensor_is_unique(fresh)) {
        return hold_stream(fresh, request, handover, error);
    }
    return TSPAN_OK;
}

/* Takes the caller's reference to `fresh`, on failure too. */
static int32_t bind_fresh(tspan_tensor *fresh, const tspan_request *request, tsi_handover *handover,
                          tspan_tensor **tensor, tspan_error *error) {
    int32_t status = adopt_keeper(fresh, request, handover, error);
    if (status == TSPAN_OK) {
        status = bind(fresh, request, handover, tensor, error);
    }
    if (status != TSPAN_OK) {
        tsi_handover_end(handover, request, status);
        handover->hold = NULL;
    }
    if (status != TSPAN_OK || *tensor != fresh) {
        tspan_tensor_release(fresh);
    }
    return status;
}

/* Decides between sharing, copying and refusing. `*copy` is NULL for sharing. */
static inline int32_t meet(tspan_tensor *source, const tspan_request *request,
                           tsi_handover *handover, tspan_tensor **copy, tspan_error *error) {
    *copy = NULL;
    if (TSI_UNLIKELY(request->dtype && request->dtype != source->info.dtype)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s needs %s, but the tensor is %s; convert it in its own framework first",
                        handover->consumer, TSI_DTYPE(request->dtype),
                        TSI_DTYPE(source->info.dtype));
    }
    if (request->copy == TSPAN_COPY_NEVER) {
        return tsi_request_obstacle(source, request, handover->consumer, error);
    }
    if (request->copy == TSPAN_COPY_IF_NEEDED &&
        tsi_request_obstacle(source, request, handover->consumer, NULL) == TSPAN_OK) {
        return TSPAN_OK;
    }
    handover->copied = true;
    return tsi_request_copy(request, source, copy, error);
}

int32_t tsi_require_borrowing(tspan_tensor *source, const tspan_request *request,
                              tsi_handover *handover, tspan_tensor **tensor, tspan_error *error) {
    tspan_tensor *copy;
    TSI_TRY(meet(source, request, handover, &copy, error));
    return copy ? bind_fresh(copy, request, handover, tensor, error)
                : bind(source, request, handover, tensor, error);
}

int32_t tsi_require(tspan_tensor *source, const tspan_request *request, tsi_handover *handover,
                    tspan_tensor **tensor, tspan_error *error) {
    TSI_TRY(tsi_require_borrowing(source, request, handover, tensor, error));
    if (*tensor == source) {
        tspan_tensor_retain(source);
    }
    return TSPAN_OK;
}

int32_t tsi_require_fresh(tspan_tensor *source, const tspan_request *request,
                          tsi_handover *handover, tspan_tensor **tensor, tspan_error *error) {
    tspan_tensor *copy;
    const int32_t status = meet(source, request, handover, &copy, error);
    if (status == TSPAN_OK && !copy) {
        if (!request->stream && !request->device_type && !(request->flags & TSPAN_NEED_WRITABLE)) {
            *tensor = source;
            return TSPAN_OK;
        }
        return bind_fresh(source, request, handover, tensor, error);
    }
    tspan_tensor_release(source);
    return status == TSPAN_OK ? bind_fresh(copy, request, handover, tensor, error) : status;
}

int32_t tsi_request_finish(tspan_tensor *source, const tspan_request *request,
                           tspan_tensor **tensor, tspan_error *error) {
    tsi_handover handover = {0};
    TSI_TRY(bind_fresh(source, request, &handover, tensor, error));
    tsi_handover_end(&handover, request, TSPAN_OK);
    return TSPAN_OK;
}

static int32_t require(tspan_tensor *source, const tspan_request *given, bool must_copy,
                       tspan_tensor **tensor, tspan_error *error) {
    if (!source || !tensor) {
        return tsi_fail_null(error, source ? "tensor" : "source");
    }
    tspan_request request;
    TSI_TRY(tsi_request_read(given, &request, error));
    request.copy = must_copy ? TSPAN_COPY_ALWAYS : request.copy;
    tsi_handover handover = {.consumer = "the consumer"};
    TSI_TRY(tsi_require(source, &request, &handover, tensor, error));
    tsi_handover_end(&handover, &request, TSPAN_OK);
    return TSPAN_OK;
}

int32_t tspan_tensor_require(tspan_tensor *source, const tspan_request *request,
                             tspan_tensor **tensor, tspan_error *error) {
    return require(source, request, false, tensor, error);
}

int32_t tspan_tensor_copy(tspan_tensor *source, const tspan_request *request, tspan_tensor **tensor,
                          tspan_error *error) {
    return require(source, request, true, tensor, error);
}
