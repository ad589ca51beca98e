/* Carries out a plan: takes the snapshots and writes the body. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "memory/allocate.h"
#include "memory/shareable.h"
#include "share/message.h"
#include "stream/order.h"
#include "tensor/pending.h"
#include "tensorspan_batch.h"

static tsi_wire_segment *records_of(const tsi_outgoing *outgoing) {
    return (tsi_wire_segment *)(void *)(outgoing->packet + sizeof(tsi_wire_header));
}

/* A row-major tensor like `source` at `data`; on a GPU, bound to the ref's stream. */
static int32_t destination_at(const tspan_tensor *source, void *data, int32_t device_type,
                              tsi_stream_ref ref, tspan_tensor **destination, tspan_error *error) {
    const tspan_info *info = &source->info;
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = info->ndim,
                                 .data = data,
                                 .shape = info->shape,
                                 .dtype = info->dtype,
                                 .device_type = device_type,
                                 .device_id = ref.device_id};
    const tspan_owner owner = {
        .size = sizeof owner, .flags = TSPAN_STREAM_ORDERED, .stream = ref.stream};
    return tsi_tensor_create(&layout, 1, &owner, destination, error);
}

static int32_t snapshot_on_host(tspan_tensor *source, void *data, tspan_error *error) {
    const tsi_stream_ref host = {.stream = TSPAN_STREAM_HOST};
    tspan_tensor *destination;
    TSI_TRY(destination_at(source, data, TSPAN_CPU, host, &destination, error));
    const int32_t status =
        tspan_tensor_copy_into(source, destination, TSPAN_STREAM_UNSPECIFIED, error);
    tspan_tensor_release(destination);
    return status;
}

/* The part into which a tensor has to be copied, if there is one and it is on that kind of device.
 */
static const tsi_part *snapshot_part(const tsi_outgoing *outgoing, int32_t index,
                                     int32_t device_type) {
    const tsi_location *place = &outgoing->places[index];
    const tsi_part *part = place->part >= 0 ? &outgoing->parts[place->part] : NULL;
    return place->first == index && part && part->used > 0 && part->device_type == device_type
               ? part
               : NULL;
}

/* As one batch, so that many small tensors take few launches. */
static int32_t snapshots_on_gpus(const tsi_outgoing *outgoing, tspan_error *error) {
    const tsi_contents *contents = outgoing->contents;
    tspan_tensor **sources = malloc(2 * (size_t)contents->count * sizeof(tspan_tensor *));
    if (!sources) {
        return tsi_fail_memory(error, "a message");
    }
    tspan_tensor **destinations = sources + contents->count;
    int64_t count = 0;
    int32_t status = TSPAN_OK;
    for (int32_t index = 0; index < contents->count && status == TSPAN_OK; index++) {
        const tsi_part *part = snapshot_part(outgoing, index, TSPAN_CUDA);
        if (part) {
            sources[count] = contents->tensors[index];
            status =
                destination_at(sources[count], part->segment->base + outgoing->places[index].offset,
                               TSPAN_CUDA, part->ref, &destinations[count], error);
            count += status == TSPAN_OK;
        }
    }
    if (status == TSPAN_OK) {
        status = tspan_batch_copy_into(sources, count, destinations, count, 0,
                                       TSPAN_STREAM_UNSPECIFIED, NULL, error);
    }
    while (count > 0) {
        tspan_tensor_release(destinations[--count]);
    }
    free(sources);
    return status;
}

static int32_t take_segment(tsi_pool *pool, tsi_part *part, tspan_error *error) {
    int32_t status;
    int failures = 0;
    do {
        status =
            tsi_pool_take(pool, part->device_type, part->ref, part->used, &part->segment, error);
    } while (status == TSPAN_NO_MEMORY && tsi_reclaim(++failures, NULL));
    return status;
}

static int32_t start_snapshots(tsi_outgoing *outgoing, tsi_pool *pool, tspan_error *error) {
    bool uses_gpu = false;
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        tsi_part *part = &outgoing->parts[index];
        if (part->used > 0) {
            uses_gpu |= part->device_type == TSPAN_CUDA;
            TSI_TRY(take_segment(pool, part, error));
        }
        if (part->device_type == TSPAN_CUDA && part->shares > 1) {
            /* For the gaps between them, which in new GPU memory could hold anything. */
            TSI_TRY(tsi_segment_clear(part->segment, 0, part->used, part->ref.stream, error));
        }
    }
    TSI_TRY(uses_gpu ? snapshots_on_gpus(outgoing, error) : TSPAN_OK);
    for (int32_t index = 0; index < outgoing->contents->count; index++) {
        const tsi_part *part = snapshot_part(outgoing, index, TSPAN_CPU);
        if (part) {
            TSI_TRY(snapshot_on_host(outgoing->contents->tensors[index],
                                     part->segment->base + outgoing->places[index].offset, error));
        }
    }
    return TSPAN_OK;
}

/* Waits for a stream's pending work or, for a non-blocking send, records an event to wait for
 * later. Each tensor leads to at most one call, which bounds the events. */
static int32_t await_stream(tsi_outgoing *outgoing, tsi_stream_ref ref, tspan_error *error) {
    if (outgoing->contents->flags & TSPAN_NON_BLOCKING && tsi_stream_is_cuda(ref.stream)) {
        tsi_event *event = NULL;
        if (tsi_gpu_progress(ref, &event, false) == TSI_PASSED) {
            return TSPAN_OK;
        }
        if (event) {
            outgoing->events[outgoing->event_count++] = event;
            return TSPAN_OK;
        }
    }
    return tsi_order_host(ref, NULL, error);
}

static bool is_same_stream(tsi_stream_ref first, tsi_stream_ref second) {
    return first.stream == second.stream && first.device_id == second.device_id;
}

/* Waits after a failure too: a segment must not be recycled or unmapped under a running copy. */
static int32_t take_snapshots(tsi_outgoing *outgoing, tsi_pool *pool, tspan_error *error) {
    int32_t status = start_snapshots(outgoing, pool, error);
    tsi_stream_ref previous = {.stream = TSPAN_STREAM_HOST};
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        const tsi_part *part = &outgoing->parts[index];
        if (part->used == 0 || !part->segment || is_same_stream(part->ref, previous)) {
            continue;
        }
        previous = part->ref;
        const int32_t waited = await_stream(outgoing, part->ref, status ? NULL : error);
        if (waited != TSPAN_OK) {
            status = status ? status : waited;
            (void)tsi_order_host(part->ref, NULL, NULL);
        }
    }
    return status;
}

/* Puts each tensor's own stream, or else the host, behind the non-blocking copies that use it. */
static int32_t await_copies(const tsi_outgoing *outgoing, tspan_error *error) {
    for (int32_t index = 0; index < outgoing->contents->count && tsi_any_pending(); index++) {
        const tspan_tensor *tensor = outgoing->contents->tensors[index];
        if (outgoing->places[index].as_it_is) {
            TSI_TRY(tsi_pending_order_one(tsi_tensor_stream(tensor), tensor, NULL, error));
        }
    }
    return TSPAN_OK;
}

/* Every stream is queried, so that a graph capture is refused before a copy has gone into the
 * graph. Only the tensors that go as they are need a wait: a snapshot is ordered after its source.
 */
static int32_t await_sources(tsi_outgoing *outgoing, tspan_error *error) {
    TSI_TRY(await_copies(outgoing, error));
    tsi_stream_ref queried = {.stream = TSPAN_STREAM_HOST}, awaited = queried;
    for (int32_t index = 0; index < outgoing->contents->count; index++) {
        const tspan_tensor *tensor = outgoing->contents->tensors[index];
        if (tensor->info.count == 0 || !tsi_stream_is_cuda(tensor->info.stream)) {
            continue;
        }
        const tsi_stream_ref ref = tsi_tensor_stream(tensor);
        bool idle;
        if (!is_same_stream(ref, queried)) {
            TSI_TRY(tsi_gpu_query(ref, &idle, error));
            queried = ref;
        }
        if (outgoing->places[index].as_it_is && !is_same_stream(ref, awaited)) {
            TSI_TRY(await_stream(outgoing, ref, error));
            awaited = ref;
        }
    }
    return TSPAN_OK;
}

/* The driver is asked twice, so that a transient failure loses no message. */
int32_t tsi_outgoing_await(tsi_outgoing *outgoing, tspan_error *error) {
    bool passed = true;
    while (outgoing->event_count > 0) {
        tsi_event **event = &outgoing->events[--outgoing->event_count];
        enum tsi_progress progress = TSI_PENDING;
        for (int tries = 0; tries < 2 && progress == TSI_PENDING; tries++) {
            progress = tsi_gpu_progress((tsi_stream_ref){0}, event, true);
        }
        if (*event) {
            tsi_gpu_mark_release(*event);
        }
        passed &= progress == TSI_PASSED;
    }
    return passed
               ? TSPAN_OK
               : tsi_fail(error, TSPAN_DRIVER,
                          "the GPU work before the message failed, or its context was destroyed");
}

static int32_t write_segments(const tsi_outgoing *outgoing, tspan_error *error) {
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        const tsi_part *part = &outgoing->parts[index];
        tsi_wire_segment *record = &records_of(outgoing)[index];
        if (part->segment) {
            const tsi_identity *identity = &part->segment->identity;
            *record = (tsi_wire_segment){.id = identity->id,
                                         .gpu = identity->gpu,
                                         .size = identity->size,
                                         .device_type = identity->device_type,
                                         .flags = part->shares > 1 ? TSI_WIRE_PACKED : 0};
        } else {
            record->device_type = TSPAN_CUDA;
            TSI_TRY(tsi_vmm_uuid(part->ref.device_id, &record->gpu, error));
        }
    }
    return TSPAN_OK;
}

static char *write_lod(char *at, const tspan_info *info) {
    tsi_wire_lod *lod = (tsi_wire_lod *)(void *)at;
    lod->levels = info->lod_levels;
    lod->count = tsi_lod_count(info);
    memcpy(lod->words, info->lod_sizes, (size_t)lod->levels * sizeof(int64_t));
    memcpy(lod->words + lod->levels, info->lod_offsets, (size_t)lod->count * sizeof(int64_t));
    return at + tsi_wire_lod_size(lod->levels, lod->count);
}

/* Gives the end of the record. */
static char *write_tensor(char *at, const tspan_info *info, const tsi_location *place) {
    tsi_wire_tensor *record = (tsi_wire_tensor *)(void *)at;
    record->segment = place->part;
    record->dtype = info->dtype;
    record->ndim = info->ndim;
    record->offset = place->offset;
    if (place->as_it_is) {
        record->flags = TSI_WIRE_STRIDED | (info->flags & TSPAN_READONLY ? TSI_WIRE_READONLY : 0);
    }
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        record->axes[axis] = info->shape[axis];
        if (place->as_it_is) {
            record->axes[info->ndim + axis] = info->strides[axis];
        }
    }
    at += tsi_wire_tensor_size(info->ndim, place->as_it_is);
    record->flags |= info->lod_levels > 0 ? TSI_WIRE_LOD : 0;
    return info->lod_levels > 0 ? write_lod(at, info) : at;
}

static void write_tree(const tsi_outgoing *outgoing, char *at) {
    const tsi_contents *contents = outgoing->contents;
    const tsi_location *place = outgoing->places;
    for (int64_t index = 0; index < contents->node_count; index++) {
        tspan_node node = contents->nodes[index];
        if (node.kind == TSPAN_NODE_TENSOR) {
            node.integer = place++->record;
        }
        at = tsi_node_write(at, &node);
    }
}

/* All of the body that follows the segments. */
static int32_t write_contents(const tsi_outgoing *outgoing, tspan_error *error) {
    const tsi_wire_header *header = &outgoing->header;
    const tsi_contents *contents = outgoing->contents;
    char *at = (char *)(records_of(outgoing) + header->segment_count);
    char *items = (char *)records_of(outgoing) + header->body_size - outgoing->items_size;
    for (int32_t index = 0; index < contents->count; index++) {
        tspan_tensor *tensor = contents->tensors[index];
        const tsi_location *place = &outgoing->places[index];
        if (!tsi_outgoing_has_record(outgoing, index)) {
            continue;
        }
        at = write_tensor(at, &tensor->info, place);
        if (place->part == TSI_WIRE_INLINE && tensor->info.count > 0) {
            TSI_TRY(snapshot_on_host(tensor, items + place->offset, error));
        }
    }
    write_tree(outgoing, at);
    if (header->meta_size > 0) {
        memcpy(at + tsi_round_up(header->tree_size, 8), contents->meta, (size_t)header->meta_size);
    }
    return TSPAN_OK;
}

int32_t tsi_outgoing_pack(tsi_outgoing *outgoing, tsi_pool *pool, tspan_error *error) {
    outgoing->packet = calloc(1, sizeof(tsi_wire_header) + (size_t)outgoing->header.body_size);
    if (!outgoing->packet) {
        return tsi_fail_memory(error, "a message");
    }
    TSI_TRY(await_sources(outgoing, error));
    TSI_TRY(take_snapshots(outgoing, pool, error));
    TSI_TRY(write_segments(outgoing, error));
    TSI_TRY(write_contents(outgoing, error));

    tsi_share_lock();
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        tsi_segment *segment = outgoing->parts[index].segment;
        if (segment) {
            tsi_pool_lend(pool, segment, &records_of(outgoing)[index]);
            outgoing->fds[TSI_OUTGOING_OWN_FDS + outgoing->fd_count++] = segment->fd;
        }
    }
    tsi_share_unlock();
    return TSPAN_OK;
}

int32_t tsi_outgoing_write_file(tsi_outgoing *outgoing, tspan_error *error) {
    const char *body = outgoing->packet + sizeof outgoing->header;
    const int64_t size = outgoing->header.body_size;
    TSI_TRY(tsi_memfd_create(size, &outgoing->body_fd, error));
    outgoing->header.flags |= TSI_WIRE_BODY_IN_FILE;
    for (int64_t done = 0; done < size;) {
        const ssize_t written = pwrite(outgoing->body_fd, body + done, (size_t)(size - done), done);
        if (written < 0 && errno != EINTR) {
            return tsi_fail_errno(error, errno, "cannot write a large message");
        }
        done += written < 0 ? 0 : written;
    }
    return TSPAN_OK;
}

void tsi_outgoing_recall(const tsi_outgoing *outgoing, const tsi_pool *pool) {
    for (uint32_t index = 0; outgoing->packet && index < outgoing->header.segment_count; index++) {
        const tsi_wire_segment *record = &records_of(outgoing)[index];
        if (record->serial) {
            tsi_loan_move(pool->ledger, record->slot, record->serial, TSI_LENT, TSI_FREE);
        }
    }
}
