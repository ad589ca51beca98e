/* Running the steps of a hand-over, and the public calls that are no more than that. */
#include "handover/handover.h"

#include <inttypes.h>

#include "base/log.h"
#include "copy/copy.h"
#include "stream/order.h"
#include "tensor/release.h"
#include "tensorspan_batch.h"

static tsi_allocator *own_allocator(const tspan_request *request) {
    return request->flags & TSPAN_NEED_SHARED ? &tsi_shared_allocator : &tsi_private_allocator;
}

static int32_t allocate_in_order(tsi_handover *handover, const tsi_allocation *wanted,
                                 const tspan_request *locked, tspan_tensor **fresh,
                                 tspan_error *error) {
    tsi_allocator *allocator =
        handover->allocator ? handover->allocator : own_allocator(&handover->request);
    tsi_allocation ordered = *wanted;
    int64_t strides[TSPAN_MAX_NDIM];
    if (handover->request.flags & TSPAN_NEED_COLUMN_MAJOR) {
        int64_t dense = tspan_dtype_size(wanted->layout.dtype);
        for (int32_t axis = 0; axis < wanted->layout.ndim; axis++) {
            strides[axis] = dense;
            dense *= wanted->layout.shape[axis] ? wanted->layout.shape[axis] : 1;
        }
        ordered.layout.strides = strides;
    }
    tsi_collect_some();
    return tsi_allocate(allocator, &ordered, locked, fresh, error);
}

/* The copy would pull the consumer's stream into a capture, as sharing would. */
static int32_t refuse_fork(const tsi_handover *handover, const tsi_allocation *wanted,
                           const tspan_tensor *source, tspan_error *error) {
    if (!handover->stream_is_implicit || wanted->stream <= TSPAN_STREAM_PER_THREAD) {
        return TSPAN_OK;
    }
    const tsi_stream_ref consumer = {wanted->layout.device_id, NULL, wanted->stream};
    return tsi_order_handover(consumer, tsi_tensor_stream(source), NULL, NULL, error);
}

/* Gives a copy's private destination the stream that it needs, and what keeps that alive. */
static void follow_source(const tspan_request *request, const tspan_tensor *source,
                          tspan_tensor *fresh) {
    const tspan_info *from = &source->info;
    if ((request->flags & TSPAN_NON_BLOCKING) && fresh->info.device_type == TSPAN_PINNED &&
        !tsi_is_host(from->device_type)) {
        tsi_tensor_rebind(fresh, tsi_decide_stream(request, source, from->device_id));
        fresh->info.stream_device_id = from->device_id;
    }
    if (from->stream == fresh->info.stream && !fresh->stream_owner) {
        tsi_tensor_set_stream_owner(fresh, source->stream_owner);
    }
}

static void log_copy(const tsi_handover *handover, const tspan_tensor *source) {
    const tspan_info *info = &source->info;
    tspan_error cause;
    TSI_LOG(TSI_LOG_COPY, "%" PRId64 " bytes from %s into new memory: %s", info->nbytes,
            TSI_DEVICE(info->device_type, info->device_id),
            tsi_check_sharing(source, &handover->request, "the consumer", &cause)
                ? cause.message
                : "a copy was asked for");
}

int32_t tsi_handover_allocate(tsi_handover *handover, const tsi_allocation *wanted,
                              const tspan_tensor *source, const tspan_request *locked,
                              tspan_tensor **tensor, tspan_error *error) {
    if (source) {
        log_copy(handover, source);
        handover->copied = true;
        TSI_TRY(refuse_fork(handover, wanted, source, error));
    }
    tspan_tensor *fresh;
    TSI_TRY(allocate_in_order(handover, wanted, locked, &fresh, error));
    if (source && tsi_tensor_is_unique(fresh)) {
        follow_source(&handover->request, source, fresh);
    }
    int32_t status = tsi_adopt_stream_owner(handover, fresh, error);
    if (status == TSPAN_OK && source && source->info.lod_levels > 0) {
        status = tsi_tensor_inherit_lod(&fresh, &source->info, error);
    }
    if (status != TSPAN_OK) {
        tspan_tensor_release(fresh);
        return status;
    }
    *tensor = fresh;
    return TSPAN_OK;
}

/* Steps 2 and 3. The library's own allocators can be slow, so they run with the lock dropped. */
static int32_t make_copy(tsi_handover *handover, const tsi_allocation *wanted, tspan_tensor *source,
                         tspan_tensor **copy, tspan_error *error) {
    const tspan_request *request = &handover->request;
    const bool is_brief = tsi_copy_weight(wanted, source) <= TSI_BRIEF_COPY_BYTES;
    *copy = NULL;
    if (is_brief || handover->allocator) {
        TSI_TRY(tsi_handover_allocate(handover, wanted, source, request, copy, error));
    }
    void *state = tsi_unlock(is_brief ? NULL : request);
    int32_t status =
        *copy ? TSPAN_OK : tsi_handover_allocate(handover, wanted, source, NULL, copy, error);
    if (status == TSPAN_OK) {
        status = tsi_copy_into_new(&source, copy, 1, request->flags & TSI_COPY_FLAGS, NULL, error);
    }
    tsi_relock(is_brief ? NULL : request, state);
    if (status != TSPAN_OK) {
        tspan_tensor_release(*copy);
    }
    return status;
}

int32_t tsi_handover_carry_out(tsi_handover *handover, const tsi_decision *decision,
                               tspan_tensor *source, tspan_tensor **tensor, tspan_error *error) {
    if (!decision->copies) {
        return tsi_bind(handover, source, tensor, error);
    }
    tspan_tensor *copy;
    TSI_TRY(make_copy(handover, &decision->allocation, source, &copy, error));
    const int32_t status = tsi_bind(handover, copy, tensor, error);
    tspan_tensor_release(copy);
    return status;
}

int32_t tsi_handover_run(tsi_handover *handover, tspan_tensor *source, tspan_tensor **tensor,
                         tspan_error *error) {
    tsi_decision decision;
    tsi_request_settle(&handover->request, &source->info);
    TSI_TRY(tsi_decide(handover, source, &decision, error));
    return tsi_handover_carry_out(handover, &decision, source, tensor, error);
}

int32_t tsi_handover_empty(tsi_handover *handover, const int64_t *shape, int32_t ndim,
                           tspan_dtype dtype, tspan_tensor **tensor, tspan_error *error) {
    tsi_allocation wanted = {
        .layout = {.size = sizeof wanted.layout, .ndim = ndim, .shape = shape, .dtype = dtype}};
    tspan_tensor *fresh;
    TSI_TRY(tsi_decide_allocation(&handover->request, NULL, &wanted, error));
    TSI_TRY(tsi_handover_allocate(handover, &wanted, NULL, &handover->request, &fresh, error));
    const int32_t status = tsi_bind(handover, fresh, tensor, error);
    tspan_tensor_release(fresh);
    return status;
}

static int32_t require(tspan_tensor *source, const tspan_request *request, bool must_copy,
                       tspan_tensor **tensor, tspan_error *error) {
    if (!source || !tensor) {
        return tsi_fail_null(error, source ? "tensor" : "source");
    }
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, "the consumer", error));
    if (must_copy) {
        handover.request.copy = TSPAN_COPY_ALWAYS;
    }
    return tsi_handover_end(&handover, tsi_handover_run(&handover, source, tensor, error));
}

int32_t tspan_tensor_require(tspan_tensor *source, const tspan_request *request,
                             tspan_tensor **tensor, tspan_error *error) {
    return require(source, request, false, tensor, error);
}

int32_t tspan_tensor_copy(tspan_tensor *source, const tspan_request *request, tspan_tensor **tensor,
                          tspan_error *error) {
    return require(source, request, true, tensor, error);
}

int32_t tspan_tensor_empty(const int64_t *shape, int32_t ndim, tspan_dtype dtype,
                           const tspan_request *request, tspan_tensor **tensor,
                           tspan_error *error) {
    if (!tensor) {
        return tsi_fail_null(error, "tensor");
    }
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, "the consumer", error));
    return tsi_handover_end(&handover,
                            tsi_handover_empty(&handover, shape, ndim, dtype, tensor, error));
}
