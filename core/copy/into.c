/* The public copies into existing tensors: every check that needs no item, and then the jobs. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "copy/convert.h"
#include "copy/copy.h"
#include "copy/overlap.h"
#include "stream/order.h"
#include "tensor/dtype.h"
#include "tensor/pending.h"
#include "tensor/release.h"
#include "tensorspan_batch.h"

static int32_t check_types(tspan_dtype from, tspan_dtype to, uint32_t flags, tspan_error *error) {
    if (from == to) {
        return TSPAN_OK;
    }
    if (flags & TSPAN_CONVERT) {
        return tsi_convert_check(from, to, error);
    }
    return tsi_fail(error, TSPAN_INVALID,
                    "the source's type is %s and the destination's is %s; give a destination of "
                    "the same type, or ask for the conversion with TSPAN_CONVERT",
                    TSI_DTYPE(from), TSI_DTYPE(to));
}

static int32_t check_shapes(const tspan_info *from, const tspan_info *to, tspan_error *error) {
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

int32_t tsi_copy_check_destination(const tspan_info *to, tspan_error *error) {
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

static int32_t check_pair(const tspan_tensor *source, const tspan_tensor *destination,
                          uint32_t flags, tspan_error *error) {
    if (!source || !destination) {
        return tsi_fail_null(error, source ? "destination" : "source");
    }
    TSI_TRY(check_types(source->info.dtype, destination->info.dtype, flags, error));
    TSI_TRY(check_shapes(&source->info, &destination->info, error));
    return tsi_copy_check_destination(&destination->info, error);
}

/* For a caller who will use the results on no stream. Jobs on one stream follow each other. */
static int32_t wait_for_results(const tsi_copy_batch *batch, tspan_error *error) {
    tsi_stream_ref done = TSI_HOST_REF;
    for (const tsi_copy_job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
        const tspan_info *to = &job->destination->info;
        if (!tsi_is_host(to->device_type) &&
            (job->stream != done.stream || to->device_id != done.device_id)) {
            done = (tsi_stream_ref){to->device_id, to->data, job->stream};
            TSI_TRY(tsi_order_host(done, NULL, error));
        }
    }
    return TSPAN_OK;
}

static void mark_written(const tsi_copy_batch *batch) {
    for (int64_t i = 0; i < batch->count; i++) {
        tspan_tensor_mark_written(batch->jobs[i].destination);
    }
}

/* The arguments of tspan_batch_copy_into. */
typedef struct pairs {
    tspan_tensor *const *sources;
    tspan_tensor *const *destinations;
    int64_t count;
    uint32_t flags;
    tspan_stream stream;
    bool are_new; /* the destinations */
} pairs;

/* Adds a job to the batch for each pair that has items. */
static int32_t make_jobs(const pairs *given, tsi_copy_batch *batch, tspan_error *error) {
    for (int64_t i = 0; i < given->count; i++) {
        tspan_tensor *source = given->sources[i];
        tspan_tensor *destination = given->destinations[i];
        const int32_t status = check_pair(source, destination, given->flags, error);
        if (status != TSPAN_OK) {
            *batch->failed = i;
            return status;
        }
        if (source->info.count > 0) {
            const tspan_stream stream =
                tsi_copy_stream(&source->info, &destination->info, given->stream);
            batch->jobs[batch->count++] = (tsi_copy_job){
                .source = source, .destination = destination, .stream = stream, .index = i};
        }
    }
    return TSPAN_OK;
}

/* `batch` is empty, and has room for a job for each pair. */
static int32_t copy_pairs(const pairs *given, tsi_copy_batch *batch, tspan_error *error) {
    TSI_TRY(tsi_stream_check(given->stream, "stream", error));
    TSI_TRY(make_jobs(given, batch, error));
    if (batch->count == 0) {
        return TSPAN_OK;
    }
    batch->non_blocking = (given->flags & TSPAN_NON_BLOCKING) && given->stream != TSPAN_STREAM_HOST;
    if (batch->non_blocking) { /* a loop of these calls must free what the earlier ones held */
        tsi_collect_some();
    }
    const int32_t status = tsi_copy_run_batch(batch, error);
    if (status == TSPAN_OK || status == TSPAN_DRIVER ||
        (status == TSPAN_NO_MEMORY && batch->count > 1)) {
        mark_written(batch); /* those two failures can come part way */
    }
    TSI_TRY(status);
    return given->stream == TSPAN_STREAM_HOST ? wait_for_results(batch, error) : TSPAN_OK;
}

int32_t tspan_tensor_copy_into(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                               tspan_error *error) {
    return tspan_batch_copy_into(&source, 1, &destination, 1, 0, stream, NULL, error);
}

static int32_t check_arguments(const pairs *given, int64_t destination_count, tspan_error *error) {
    if (given->count != destination_count || given->count < 0) {
        return tsi_fail(error, TSPAN_INVALID,
                        "there are %" PRId64 " sources and %" PRId64 " destinations; give one "
                        "destination for each source",
                        given->count, destination_count);
    }
    if (given->count > 0 && (!given->sources || !given->destinations)) {
        return tsi_fail_null(error, given->sources ? "destinations" : "sources");
    }
    const uint32_t unknown = given->flags & ~(TSPAN_CONVERT | TSPAN_NON_BLOCKING);
    return unknown ? tsi_fail(error, TSPAN_INVALID, "`flags` has the unknown bits 0x%x", unknown)
                   : TSPAN_OK;
}

static int32_t check_and_copy(const pairs *given, int64_t destination_count, int64_t *failed,
                              tspan_error *error) {
    int64_t cause = -1;
    tsi_copy_job single;
    tsi_copy_batch batch = {
        .jobs = &single, .failed = &cause, .is_into_new_memory = given->are_new};
    int32_t status = check_arguments(given, destination_count, error);
    if (status == TSPAN_OK && given->count > 1 &&
        (batch.jobs = calloc((size_t)given->count, sizeof *batch.jobs)) == NULL) {
        status = tsi_fail_memory(error, "a batch's jobs");
    }
    if (status == TSPAN_OK) {
        status = copy_pairs(given, &batch, error);
    }
    if (batch.jobs != &single) {
        free(batch.jobs);
    }
    if (status != TSPAN_OK && failed) {
        *failed = cause;
    }
    return status;
}

int32_t tspan_batch_copy_into(tspan_tensor *const *sources, int64_t source_count,
                              tspan_tensor *const *destinations, int64_t destination_count,
                              uint32_t flags, tspan_stream stream, int64_t *failed,
                              tspan_error *error) {
    const pairs given = {sources, destinations, source_count, flags, stream, false};
    return check_and_copy(&given, destination_count, failed, error);
}

int32_t tsi_copy_into_new(tspan_tensor *const *sources, tspan_tensor *const *destinations,
                          int64_t count, uint32_t flags, int64_t *failed, tspan_error *error) {
    const pairs given = {sources, destinations, count, flags, TSPAN_STREAM_UNSPECIFIED, true};
    return check_and_copy(&given, count, failed, error);
}
