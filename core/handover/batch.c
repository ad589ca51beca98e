#include "handover/batch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "copy/copy.h"
#include "stream/order.h"
#include "tensorspan_batch.h"

static void release_stream_owner(void *stream_owner) {
    tsi_stream_owner_release(stream_owner);
}

static int32_t check_sources(tsi_batch *batch, tspan_tensor *const *sources, int64_t count,
                             tspan_error *error) {
    if (count < 0 || (count > 0 && !sources)) {
        return tsi_fail(error, TSPAN_INVALID, "`count` is %" PRId64 ", or `sources` is NULL",
                        count);
    }
    for (int64_t i = 0; i < count; i++) {
        if (!sources[i]) {
            batch->failed = i;
            return tsi_fail(error, TSPAN_INVALID, "`sources[%" PRId64 "]` is NULL", i);
        }
    }
    return TSPAN_OK;
}

int32_t tsi_batch_begin(tsi_batch *batch, tspan_tensor *const *sources, int64_t count,
                        const tspan_request *given, const char *consumer, tspan_error *error) {
    *batch = (tsi_batch){.sources = sources, .failed = -1};
    TSI_TRY(check_sources(batch, sources, count, error));
    tsi_handover first;
    TSI_TRY(tsi_handover_begin(&first, given, consumer, error));
    batch->request = first.request;
    if (!(batch->items = calloc((size_t)count + 1, sizeof *batch->items)) ||
        (first.request.stream_release &&
         !(batch->stream_owner = tsi_stream_owner_create((tsi_deleter){0})))) {
        return tsi_fail_memory(error, "a batch");
    }
    if (batch->stream_owner) {
        atomic_fetch_add(&batch->stream_owner->references, (unsigned)count);
        first.request.stream_context = batch->stream_owner;
        first.request.stream_release = release_stream_owner;
    }
    first.ordered = &batch->ordered;
    for (batch->count = 0; batch->count < count; batch->count++) {
        batch->items[batch->count].handover = first;
    }
    return TSPAN_OK;
}

/* Lets a second request keep the stream alive too. False if out of memory. */
static bool share_keeper(tspan_request *request) {
    if (request->stream_release && request->stream_release != release_stream_owner) {
        tsi_stream_owner *owner = tsi_stream_owner_create(
            (tsi_deleter){request->stream_context, request->stream_release});
        if (!owner) {
            return false;
        }
        request->stream_context = owner;
        request->stream_release = release_stream_owner;
    }
    if (request->stream_release) {
        atomic_fetch_add(&((tsi_stream_owner *)request->stream_context)->references, 1);
    }
    return true;
}

/* Where managed memory goes depends on whether it is copied. */
static bool is_same_origin(const tspan_info *first, const tspan_info *second) {
    return first->device_type == second->device_type && first->device_id == second->device_id &&
           first->device_type != TSPAN_MANAGED;
}

void tsi_batch_reuse_stream(tsi_batch *batch, int64_t index) {
    tsi_handover *last = index > 0 ? &batch->items[index - 1].handover : NULL;
    if (last && last->stream_is_implicit && tsi_stream_is_cuda(last->request.stream) &&
        last->request.device_type == TSPAN_CUDA &&
        is_same_origin(&batch->sources[index - 1]->info, &batch->sources[index]->info) &&
        share_keeper(&last->request)) {
        tsi_handover *handover = &batch->items[index].handover;
        handover->stream_is_implicit = true;
        handover->request.flags &= ~TSPAN_TRANSIENT_STREAM;
        handover->request.device_id = last->request.device_id;
        handover->request.stream = last->request.stream;
        handover->request.stream_context = last->request.stream_context;
        handover->request.stream_release = last->request.stream_release;
    }
}

/* The copies of one batch. Its arrays are parts of one allocation, and have room for every item. */
typedef struct copies {
    int64_t count;
    int64_t *first;   /* of each item: the first that is tied to it */
    int64_t *indices; /* of each copy: its item */
    tspan_tensor **sources;
    tspan_tensor **destinations;
} copies;

/* Allocates for the copies that use a framework's allocator, or for the others. */
static int32_t allocate_all(tsi_batch *batch, const copies *list, bool in_framework,
                            const tspan_request *locked, tspan_error *error) {
    for (int64_t i = 0; i < list->count; i++) {
        tsi_batch_item *item = &batch->items[batch->failed = list->indices[i]];
        if ((item->handover.allocator != NULL) == in_framework) {
            TSI_TRY(tsi_handover_allocate(&item->handover, &item->decision.allocation,
                                          list->sources[i], locked, &item->copy, error));
            list->destinations[i] = item->copy;
        }
    }
    return TSPAN_OK;
}

static int32_t allocate_and_copy(tsi_batch *batch, const copies *list, const tspan_request *locked,
                                 tspan_error *error) {
    TSI_TRY(allocate_all(batch, list, false, locked, error));
    int64_t failed = -1;
    const int32_t status = tsi_copy_into_new(list->sources, list->destinations, list->count,
                                             batch->request.flags & TSI_COPY_FLAGS, &failed, error);
    batch->failed = status != TSPAN_OK && failed >= 0 ? list->indices[failed] : -1;
    return status;
}

static int32_t make_copies(tsi_batch *batch, copies *list, tspan_error *error) {
    TSI_TRY(tspan_batch_find_ties(batch->sources, batch->count, list->first, error));
    int64_t weight = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        const tsi_decision *decision = &batch->items[i].decision;
        if (decision->copies &&
            (list->first[i] == i || !batch->items[list->first[i]].decision.copies)) {
            list->first[i] = list->indices[list->count] = i;
            list->sources[list->count++] = batch->sources[i];
            weight += tsi_copy_weight(&decision->allocation, batch->sources[i]);
        }
    }
    TSI_TRY(allocate_all(batch, list, true, &batch->request, error));
    const tspan_request *unlocked = weight > TSI_BRIEF_COPY_BYTES ? &batch->request : NULL;
    void *state = tsi_unlock(unlocked);
    const int32_t status = allocate_and_copy(batch, list, unlocked ? NULL : &batch->request, error);
    tsi_relock(unlocked, state);
    for (int64_t i = 0; i < batch->count && status == TSPAN_OK; i++) {
        if (batch->items[i].decision.copies && list->first[i] != i) {
            batch->items[i].copy = tspan_tensor_retain(batch->items[list->first[i]].copy);
        }
    }
    return status;
}

static int32_t copy_where_decided(tsi_batch *batch, tspan_error *error) {
    const int64_t count = batch->count;
    int64_t first_copy = 0;
    while (first_copy < count && !batch->items[first_copy].decision.copies) {
        first_copy++;
    }
    if (first_copy == count) {
        return TSPAN_OK;
    }
    int64_t *numbers = calloc((size_t)count, 2 * (sizeof(int64_t) + sizeof(void *)));
    if (!numbers) {
        return tsi_fail_memory(error, "a batch");
    }
    tspan_tensor **tensors = (tspan_tensor **)(void *)(numbers + 2 * count);
    copies list = {0, numbers, numbers + count, tensors, tensors + count};
    const int32_t status = make_copies(batch, &list, error);
    free(numbers);
    return status;
}

/* Binding comes after every copy, so that one wait between two streams covers all the items. */
int32_t tsi_batch_carry_out(tsi_batch *batch, tspan_error *error) {
    batch->failed = -1;
    TSI_TRY(copy_where_decided(batch, error));
    for (int64_t i = 0; i < batch->count; i++) {
        tsi_batch_item *item = &batch->items[batch->failed = i];
        TSI_TRY(tsi_bind(&item->handover, item->copy ? item->copy : batch->sources[i],
                         &item->result, error));
    }
    return TSPAN_OK;
}

int32_t tsi_batch_end(tsi_batch *batch, int32_t status, int64_t *failed) {
    if (batch->stream_owner && status == TSPAN_OK) {
        batch->stream_owner->deleter =
            (tsi_deleter){batch->request.stream_context, batch->request.stream_release};
    }
    for (int64_t i = 0; i < batch->count; i++) {
        tspan_tensor_release(batch->items[i].result);
        tspan_tensor_release(batch->items[i].copy);
        tsi_handover_end(&batch->items[i].handover, TSPAN_OK); /* its stream owner is our own */
    }
    tsi_stream_owner_release(batch->stream_owner);
    free(batch->items);
    if (failed && status != TSPAN_OK) {
        *failed = batch->failed;
    }
    return status;
}

static int32_t require(tsi_batch *batch, tspan_tensor **tensors, tspan_error *error) {
    if (!tensors && batch->count > 0) {
        return tsi_fail_null(error, "tensors");
    }
    for (int64_t i = 0; i < batch->count; i++) {
        tsi_batch_item *item = &batch->items[batch->failed = i];
        tsi_request_settle(&item->handover.request, &batch->sources[i]->info);
        TSI_TRY(tsi_decide(&item->handover, batch->sources[i], &item->decision, error));
    }
    TSI_TRY(tsi_batch_carry_out(batch, error));
    for (int64_t i = 0; i < batch->count; i++) {
        tensors[i] = batch->items[i].result;
        batch->items[i].result = NULL;
    }
    return TSPAN_OK;
}

int32_t tspan_batch_require(tspan_tensor *const *sources, int64_t count,
                            const tspan_request *request, tspan_tensor **tensors, int64_t *failed,
                            tspan_error *error) {
    tsi_batch batch;
    int32_t status = tsi_batch_begin(&batch, sources, count, request, "the consumer", error);
    if (status == TSPAN_OK) {
        status = require(&batch, tensors, error);
    }
    return tsi_batch_end(&batch, status, failed);
}
