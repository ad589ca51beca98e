/* Where each tensor of a message goes: as it is, inline, or in a segment of snapshots. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "memory/allocate.h"
#include "share/message.h"
#include "stream/order.h"

/* Up to here, two more copies through the socket cost less than passing a descriptor. */
#define INLINE_TENSOR_BYTES 16384
#define INLINE_MESSAGE_BYTES 49152

/* A large snapshot gets a segment of its own, so that it is freed, and can be passed on, by itself.
 * The rest are packed together, which bounds the descriptors that a message needs. */
#define OWN_CPU_BYTES 65536
#define OWN_GPU_BYTES (1 << 20)
#define MOST_OWN_PARTS 16

static int32_t part_add(tsi_outgoing *outgoing, tsi_part part) {
    outgoing->parts[outgoing->header.segment_count] = part;
    return (int32_t)outgoing->header.segment_count++;
}

/* Takes the reference to `segment`. */
static tsi_location place_as_it_is(tsi_outgoing *outgoing, const tspan_info *info,
                                   tsi_segment *segment) {
    tsi_location place = {(int32_t)outgoing->header.segment_count - 1, true,
                          (char *)info->data - segment->base};
    while (place.part >= 0 && outgoing->parts[place.part].segment != segment) {
        place.part--;
    }
    if (place.part >= 0) {
        tsi_segment_release(segment);
    } else {
        place.part = part_add(outgoing, (tsi_part){.segment = segment});
    }
    return place;
}

static int32_t part_for_snapshot(tsi_outgoing *outgoing, const tspan_info *info) {
    const bool on_host = tsi_is_host(info->device_type);
    tsi_part part = {.device_type = TSPAN_CPU, .ref = {.stream = TSPAN_STREAM_HOST}};
    if (!on_host) {
        part.device_type = TSPAN_CUDA;
        part.ref.device_id = info->device_id;
        part.ref.stream = tsi_stream_is_cuda(info->stream) ? info->stream : TSPAN_STREAM_LEGACY;
    }
    if (info->nbytes == 0) {
        return part_add(outgoing, part);
    }
    if (info->nbytes >= (on_host ? OWN_CPU_BYTES : OWN_GPU_BYTES) &&
        outgoing->own_parts < MOST_OWN_PARTS) {
        outgoing->own_parts++;
        return part_add(outgoing, part);
    }
    for (int32_t index = 0; index < (int32_t)outgoing->header.segment_count; index++) {
        const tsi_part *other = &outgoing->parts[index];
        if (other->open && other->device_type == part.device_type &&
            other->ref.device_id == part.ref.device_id) {
            return index;
        }
    }
    part.open = true;
    return part_add(outgoing, part);
}

static tsi_location place_snapshot(tsi_outgoing *outgoing, const tspan_info *info) {
    if (tsi_is_host(info->device_type) && info->nbytes <= INLINE_TENSOR_BYTES &&
        outgoing->items_size + info->nbytes <= INLINE_MESSAGE_BYTES) {
        const tsi_location place = {TSI_WIRE_INLINE, false, outgoing->items_size};
        outgoing->items_size += tsi_round_up(info->nbytes, 8);
        return place;
    }
    const int32_t index = part_for_snapshot(outgoing, info);
    tsi_part *part = &outgoing->parts[index];
    const int64_t offset = tsi_round_up(part->used, TSI_ALIGNMENT);
    part->used = offset + info->nbytes;
    part->shares++;
    return (tsi_location){index, false, offset};
}

static int32_t refuse(const tspan_info *info, int64_t index, tspan_error *error) {
    return tsi_fail(error, TSPAN_REFUSED,
                    "tensor %" PRId64 " %s, so another process cannot map it; allocate it with "
                    "shared=True (TSPAN_NEED_SHARED in C), or, on a channel, " TSI_ALLOW_A_COPY,
                    index,
                    info->flags & TSI_ENCODING ? "is byte-swapped, or lazily conjugated or negated"
                                               : "is not in shared memory");
}

static int32_t place(tsi_outgoing *outgoing, int64_t index, int32_t copy, tspan_error *error) {
    const tspan_tensor *tensor = outgoing->tensors[index];
    if (!tensor) {
        return tsi_fail(error, TSPAN_INVALID, "tensor %" PRId64 " is NULL", index);
    }
    const tspan_info *info = &tensor->info;
    const bool may_share = copy != TSPAN_COPY_ALWAYS && !(info->flags & TSI_ENCODING);
    tsi_segment *segment = may_share ? tsi_segment_of(tensor) : NULL;
    const bool huge = info->nbytes > TSI_MAX_SEGMENT_SIZE; /* as a broadcast can be */
    if (segment) {
        outgoing->places[index] = place_as_it_is(outgoing, info, segment);
    } else if (copy == TSPAN_COPY_NEVER && info->count > 0) {
        return refuse(info, index, error);
    } else if (huge) {
        return tsi_fail_memory(error, "a snapshot");
    } else {
        outgoing->places[index] = place_snapshot(outgoing, info);
    }
    outgoing->header.cost += huge ? TSI_MAX_SEGMENT_SIZE : info->nbytes;
    outgoing->header.body_size += tsi_wire_tensor_size(info->ndim, segment != NULL);
    return TSPAN_OK;
}

static int32_t check_limits(int64_t count, int64_t meta_size, int32_t copy, tspan_error *error) {
    if (count < 0 || count > TSPAN_MAX_TENSORS) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a message holds 0 to %d tensors, not %" PRId64 "; send several messages",
                        TSPAN_MAX_TENSORS, count);
    }
    if (meta_size < 0 || meta_size > TSPAN_MAX_META_SIZE) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a message holds 0 to %d bytes of metadata, not %" PRId64
                        "; send more than that as a uint8 tensor",
                        TSPAN_MAX_META_SIZE, meta_size);
    }
    if (copy != TSPAN_COPY_NEVER && copy != TSPAN_COPY_IF_NEEDED && copy != TSPAN_COPY_ALWAYS) {
        return tsi_fail(error, TSPAN_INVALID, "`copy` is %d, which is no TSPAN_COPY_*", copy);
    }
    return TSPAN_OK;
}

int32_t tsi_outgoing_plan(tsi_outgoing *outgoing, tspan_tensor *const *tensors, int64_t count,
                          int64_t meta_size, int32_t copy, tspan_error *error) {
    *outgoing = (tsi_outgoing){.tensors = tensors};
    TSI_TRY(check_limits(count, meta_size, copy, error));
    outgoing->parts =
        malloc((size_t)count * (sizeof(tsi_part) + sizeof(tsi_location) + sizeof(int)) +
               TSI_OUTGOING_OWN_FDS * sizeof(int));
    if (!outgoing->parts) {
        return tsi_fail_memory(error, "a message");
    }
    outgoing->places = (tsi_location *)(outgoing->parts + count);
    outgoing->fds = (int *)(outgoing->places + count);

    tsi_wire_header *header = &outgoing->header;
    *header = (tsi_wire_header){.magic = TSI_WIRE_MAGIC,
                                .version = TSI_WIRE_VERSION,
                                .tensor_count = (uint32_t)count,
                                .meta_size = meta_size,
                                .cost = meta_size};
    for (int64_t index = 0; index < count; index++) {
        TSI_TRY(place(outgoing, index, copy, error));
    }
    header->body_size += (int64_t)(header->segment_count * sizeof(tsi_wire_segment)) +
                         tsi_round_up(meta_size, 8) + outgoing->items_size;
    return TSPAN_OK;
}

void tsi_outgoing_free(tsi_outgoing *outgoing) {
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        tsi_segment_release(outgoing->parts[index].segment);
    }
    free(outgoing->parts);
    free(outgoing->packet);
}
