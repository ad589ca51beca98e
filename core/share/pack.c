/* Carries out a plan: takes the snapshots and writes the body. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "memory/allocate.h"
#include "memory/shareable.h"
#include "share/message.h"
#include "stream/order.h"

static tsi_wire_segment *records_of(const tsi_outgoing *outgoing) {
    return (tsi_wire_segment *)(void *)(outgoing->packet + sizeof(tsi_wire_header));
}

/* Copies a tensor's values to `data`, row-major; on a GPU, in the order of the ref's stream. */
static int32_t snapshot(tspan_tensor *source, void *data, int32_t device_type, tsi_stream_ref ref,
                        tspan_error *error) {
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
    tspan_tensor *destination;
    TSI_TRY(tsi_tensor_create(&layout, 1, &owner, &destination, error));
    const int32_t status =
        tspan_tensor_copy_into(source, destination, TSPAN_STREAM_UNSPECIFIED, error);
    tspan_tensor_release(destination);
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
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        tsi_part *part = &outgoing->parts[index];
        if (part->used > 0) {
            TSI_TRY(take_segment(pool, part, error));
        }
        if (part->device_type == TSPAN_CUDA && part->shares > 1) {
            /* For the gaps between them, which in new GPU memory could hold anything. */
            TSI_TRY(tsi_segment_clear(part->segment, 0, part->used, part->ref.stream, error));
        }
    }
    for (int32_t index = 0; index < outgoing->contents->count; index++) {
        const tsi_location *place = &outgoing->places[index];
        const tsi_part *part = place->part >= 0 ? &outgoing->parts[place->part] : NULL;
        if (place->first == index && part && part->used > 0) {
            TSI_TRY(snapshot(outgoing->contents->tensors[index],
                             part->segment->base + place->offset, part->device_type, part->ref,
                             error));
        }
    }
    return TSPAN_OK;
}

/* Waits after a failure too: a segment must not be recycled or unmapped under a running copy. */
static int32_t take_snapshots(tsi_outgoing *outgoing, tsi_pool *pool, tspan_error *error) {
    int32_t status = start_snapshots(outgoing, pool, error);
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        const tsi_part *part = &outgoing->parts[index];
        if (part->used == 0 || !part->segment) {
            continue;
        }
        const int32_t waited = tsi_order_host(part->ref, NULL, status ? NULL : error);
        if (waited != TSPAN_OK) {
            status = status ? status : waited;
            (void)tsi_order_host(part->ref, NULL, NULL);
        }
    }
    return status;
}

/* Waits for the tensors that go as they are. The others are only asked after, so that a graph
 * capture is refused before a copy has gone into the graph. */
static int32_t await_sources(const tsi_outgoing *outgoing, tspan_error *error) {
    for (int32_t index = 0; index < outgoing->contents->count; index++) {
        const tspan_tensor *tensor = outgoing->contents->tensors[index];
        bool idle;
        if (tensor->info.count > 0 && tsi_stream_is_cuda(tensor->info.stream)) {
            TSI_TRY(outgoing->places[index].as_it_is
                        ? tsi_order_host(tsi_tensor_stream(tensor), NULL, error)
                        : tsi_gpu_query(tsi_tensor_stream(tensor), &idle, error));
        }
    }
    return TSPAN_OK;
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
    return at + tsi_wire_tensor_size(info->ndim, place->as_it_is);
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
            TSI_TRY(snapshot(tensor, items + place->offset, TSPAN_CPU,
                             (tsi_stream_ref){.stream = TSPAN_STREAM_HOST}, error));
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

void tsi_outgoing_recall(const tsi_outgoing *outgoing, const tsi_pool *pool) {
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        const tsi_wire_segment *record = &records_of(outgoing)[index];
        if (record->serial) {
            tsi_loan_move(pool->ledger, record->slot, record->serial, TSI_LENT, TSI_FREE);
        }
    }
}
