/* tspan_tensor_copy_into: the checks, the stream, and tensors that overlap. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "copy/copy.h"
#include "copy/overlap.h"
#include "memory/allocate.h"
#include "stream/order.h"
#include "tensor/dtype.h"
#include "tensorspan_batch.h"

static int32_t check_match(const tspan_info *from, const tspan_info *to, tspan_error *error) {
    if (from->dtype != to->dtype) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the source's type is %s and the destination's is %s; a copy never "
                        "converts, so give a destination of the same type",
                        TSI_DTYPE(from->dtype), TSI_DTYPE(to->dtype));
    }
    if (from->ndim != to->ndim) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the source's shape has %d axes and the destination's has %d; a copy never "
                        "broadcasts or reshapes, so give a destination of the same shape",
                        from->ndim, to->ndim);
    }
    for (int32_t axis = 0; axis < from->ndim; axis++) {
        if (from->shape[axis] != to->shape[axis]) {
            return tsi_fail(error, TSPAN_INVALID,
                            "axis %d has length %" PRId64 " in the source and %" PRId64 " in the "
                            "destination; a copy never broadcasts or reshapes, so give a "
                            "destination of the same shape",
                            axis, from->shape[axis], to->shape[axis]);
        }
    }
    return TSPAN_OK;
}

static int32_t check_destination(const tspan_info *to, tspan_error *error) {
    if (to->flags & TSPAN_READONLY) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the destination is read-only; give a writable one, or copy to new memory");
    }
    if (to->flags & TSI_ENCODING) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the destination is %s; give one that stores plain values",
                        to->flags & TSPAN_BYTESWAPPED  ? "in the other byte order"
                        : to->flags & TSPAN_CONJUGATED ? "lazily conjugated"
                                                       : "lazily negated");
    }
    const enum tsi_overlap overlap = to->count > 1 ? tsi_overlap_within(to) : TSI_DISJOINT;
    if (overlap == TSI_OVERLAPS) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the destination has two items at one address (its strides broadcast or "
                        "overlap); give one in which each item has its own memory");
    }
    if (overlap == TSI_UNDECIDED) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the destination's strides are too entangled to rule out two items at one "
                        "address; give a dense destination, or a slice of one");
    }
    return TSPAN_OK;
}

static tspan_stream choose_stream(const tspan_info *from, const tspan_info *to,
                                  tspan_stream asked) {
    if (tsi_is_host(from->device_type) && tsi_is_host(to->device_type)) {
        return TSPAN_STREAM_HOST;
    }
    if (tsi_stream_is_cuda(asked)) {
        return tsi_stream_settle(asked);
    }
    if (tsi_stream_is_cuda(to->stream)) {
        return to->stream;
    }
    return tsi_stream_is_cuda(from->stream) ? from->stream : TSPAN_STREAM_LEGACY;
}

/* A shift within one dense host array needs no temporary. */
static bool is_plain_move(const tspan_info *from, const tspan_info *to) {
    return tsi_is_host(from->device_type) && tsi_is_host(to->device_type) &&
           !tsi_stream_is_cuda(from->stream) && !tsi_stream_is_cuda(to->stream) &&
           (from->flags & to->flags & TSPAN_ROW_MAJOR) && !(from->flags & TSI_ENCODING);
}

static int32_t copy_overlapping(tspan_tensor *source, tspan_tensor *destination,
                                tspan_stream stream, tspan_error *error) {
    const tspan_info *from = &source->info;
    const tspan_info *to = &destination->info;
    if (is_plain_move(from, to)) {
        memmove(to->data, from->data, (size_t)to->nbytes);
        return TSPAN_OK;
    }
    const bool on_host = tsi_is_host(from->device_type) || tsi_is_host(to->device_type);
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = to->ndim,
                                 .shape = to->shape,
                                 .dtype = to->dtype,
                                 .device_type = on_host ? TSPAN_CPU : TSPAN_CUDA,
                                 .device_id = on_host ? 0 : to->device_id};
    tspan_tensor *temporary;
    const tsi_allocation wanted = {layout, to->nbytes, on_host ? TSPAN_STREAM_HOST : stream};
    TSI_TRY(tsi_allocate(&tsi_private_allocator, &wanted, NULL, &temporary, error));
    const tspan_info *between = &temporary->info;
    int32_t status =
        tsi_copy(&(tsi_copy_job){source, temporary, choose_stream(from, between, stream)}, error);
    if (status == TSPAN_OK) {
        status = tsi_copy(
            &(tsi_copy_job){temporary, destination, choose_stream(between, to, stream)}, error);
    }
    tspan_tensor_release(temporary);
    return status;
}

int32_t tspan_tensor_copy_into(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                               tspan_error *error) {
    if (!source || !destination) {
        return tsi_fail_null(error, source ? "destination" : "source");
    }
    const tspan_info *from = &source->info;
    const tspan_info *to = &destination->info;
    TSI_TRY(tsi_stream_check(stream, "stream", error));
    TSI_TRY(check_match(from, to, error));
    TSI_TRY(check_destination(to, error));
    if (to->count == 0) {
        return TSPAN_OK;
    }
    const tspan_stream chosen = choose_stream(from, to, stream);
    TSI_TRY(tsi_overlap_between(from, to) == TSI_DISJOINT
                ? tsi_copy(&(tsi_copy_job){source, destination, chosen}, error)
                : copy_overlapping(source, destination, chosen, error));

    /* The caller will use the result on no stream, so it has to be complete. */
    if (stream == TSPAN_STREAM_HOST && !tsi_is_host(to->device_type)) {
        return tsi_order_host((tsi_stream_ref){to->device_id, to->data, chosen}, NULL, error);
    }
    return TSPAN_OK;
}

int32_t tspan_batch_copy_into(tspan_tensor *const *sources, int64_t source_count,
                              tspan_tensor *const *destinations, int64_t destination_count,
                              uint32_t flags, tspan_stream stream, int64_t *failed,
                              tspan_error *error) {
    int64_t ignored;
    failed = failed ? failed : &ignored;
    *failed = -1;
    if (source_count != destination_count || (flags & ~(TSPAN_CONVERT | TSPAN_NON_BLOCKING))) {
        return tsi_fail(error, TSPAN_INVALID, "the counts differ, or `flags` has unknown bits");
    }
    for (int64_t i = 0; i < source_count; i++) {
        *failed = i;
        TSI_TRY(tspan_tensor_copy_into(sources[i], destinations[i], stream, error));
    }
    return TSPAN_OK;
}
