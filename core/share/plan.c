/* Where each tensor of a message goes: as it is, inline, or in a segment of snapshots. It takes
 * time in proportion to the number of tensors. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "memory/allocate.h"
#include "share/message.h"
#include "stream/order.h"
#include "tensorspan_batch.h"

/* Up to here, two more copies through the socket cost less than passing a descriptor. */
#define INLINE_TENSOR_BYTES 16384
#define INLINE_MESSAGE_BYTES 49152

/* A large snapshot gets a segment of its own, so that it is freed, and can be passed on, by itself.
 */
#define OWN_CPU_BYTES 65536
#define OWN_GPU_BYTES (1 << 20)
#define MOST_OWN_PARTS 16

/* The rest are packed together, which bounds the descriptors that a message needs. A receiver that
 * keeps one of them keeps their whole segment. So only snapshots of one size class share a segment,
 * and it is full at a fraction of the message's bytes, or at a floor if that is more. */
#define PACKED_FRACTION 16
#define PACKED_CPU_FLOOR (1 << 20)
#define PACKED_GPU_FLOOR (2 << 20)

typedef struct planner {
    tsi_outgoing *outgoing;
    int64_t *first; /* from tspan_batch_find_ties */
    int32_t *table; /* of the parts that go as they are: open addressing, with -1 for none */
    size_t table_mask;
    int32_t open_parts; /* the first that more snapshots may join, or -1 */
    int32_t own_parts;  /* that hold one snapshot each */
    int32_t records;
    int64_t packed_limit;
} planner;

static int32_t part_add(tsi_outgoing *outgoing, tsi_part part) {
    outgoing->parts[outgoing->header.segment_count] = part;
    return (int32_t)outgoing->header.segment_count++;
}

static int32_t *slot_of(const planner *plan, const tsi_segment *segment) {
    size_t at =
        (size_t)(((uintptr_t)segment * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & plan->table_mask;
    while (plan->table[at] >= 0 && plan->outgoing->parts[plan->table[at]].segment != segment) {
        at = (at + 1) & plan->table_mask;
    }
    return &plan->table[at];
}

/* Takes the reference to `segment`. */
static void place_as_it_is(planner *plan, const tspan_info *info, tsi_segment *segment,
                           tsi_location *place) {
    int32_t *slot = slot_of(plan, segment);
    place->as_it_is = true;
    place->offset = (char *)info->data - segment->base;
    if (*slot >= 0) {
        tsi_segment_release(segment);
    } else {
        *slot = part_add(plan->outgoing, (tsi_part){.segment = segment});
    }
    place->part = *slot;
}

/* Sizes within a factor of four, but all that are small have one class, and 0 has its own. */
static int32_t size_class(int64_t nbytes, bool on_host) {
    int32_t found = nbytes > 0;
    for (int64_t limit = on_host ? OWN_CPU_BYTES / 2 : OWN_GPU_BYTES / 2; nbytes > limit;
         limit *= 4) {
        found++;
    }
    return found;
}

/* The open part of this kind if it has room, else a new one in its place. */
static int32_t packed_part(planner *plan, tsi_part wanted, int64_t nbytes) {
    tsi_part *parts = plan->outgoing->parts;
    int32_t *link = &plan->open_parts;
    while (*link >= 0 && (parts[*link].device_type != wanted.device_type ||
                          parts[*link].ref.device_id != wanted.ref.device_id ||
                          parts[*link].size_class != wanted.size_class)) {
        link = &parts[*link].next_open;
    }
    const int64_t floor = wanted.device_type == TSPAN_CPU ? PACKED_CPU_FLOOR : PACKED_GPU_FLOOR;
    if (*link < 0 ||
        (parts[*link].used + nbytes > floor && parts[*link].used >= plan->packed_limit)) {
        wanted.next_open = *link < 0 ? -1 : parts[*link].next_open;
        *link = part_add(plan->outgoing, wanted);
    }
    return *link;
}

static int32_t part_for_snapshot(planner *plan, const tspan_info *info) {
    const bool on_host = tsi_is_host(info->device_type);
    tsi_part part = {.device_type = TSPAN_CPU,
                     .ref = {.stream = TSPAN_STREAM_HOST},
                     .size_class = size_class(info->nbytes, on_host)};
    if (!on_host) {
        part.device_type = TSPAN_CUDA;
        part.ref.device_id = info->device_id;
        part.ref.stream = tsi_stream_is_cuda(info->stream) ? info->stream : TSPAN_STREAM_LEGACY;
    }
    if (info->nbytes >= (on_host ? OWN_CPU_BYTES : OWN_GPU_BYTES) &&
        plan->own_parts < MOST_OWN_PARTS) {
        plan->own_parts++;
        return part_add(plan->outgoing, part);
    }
    return packed_part(plan, part, info->nbytes);
}

/* Two records cannot name the same inline items, so a tie without a tree needs a segment. */
static bool fits_inline(const tsi_outgoing *outgoing, const tspan_info *info, bool repeated) {
    return tsi_is_host(info->device_type) && info->nbytes <= INLINE_TENSOR_BYTES &&
           outgoing->items_size + info->nbytes <= INLINE_MESSAGE_BYTES &&
           (!repeated || outgoing->contents->nodes);
}

static void place_snapshot(planner *plan, const tspan_info *info, tsi_location *place) {
    tsi_outgoing *outgoing = plan->outgoing;
    if (fits_inline(outgoing, info, place->repeated && info->count > 0)) {
        place->part = TSI_WIRE_INLINE;
        place->offset = outgoing->items_size;
        outgoing->items_size += tsi_round_up(info->nbytes, 8);
        return;
    }
    place->part = part_for_snapshot(plan, info);
    tsi_part *part = &outgoing->parts[place->part];
    place->offset = tsi_round_up(part->used, TSI_ALIGNMENT);
    part->used = place->offset + info->nbytes;
    part->shares += info->nbytes > 0;
}

static tsi_path name_of(const tsi_contents *contents, int32_t index) {
    tsi_path name;
    if (!contents->nodes) {
        snprintf(name.text, sizeof name.text, "tensor %d",
                 index + (contents->flags & TSPAN_COUNT_FROM_ONE ? 1 : 0));
        return name;
    }
    int64_t node = -1;
    for (int32_t seen = -1; seen < index;) {
        seen += contents->nodes[++node].kind == TSPAN_NODE_TENSOR;
    }
    snprintf(name.text, sizeof name.text, "tree%.250s",
             tsi_tree_path(contents->nodes, node, contents->flags).text);
    return name;
}

static int32_t refuse(const tsi_contents *contents, int32_t index, tspan_error *error) {
    const bool encoded = contents->tensors[index]->info.flags & TSI_ENCODING;
    return tsi_refuse(error, encoded ? TSPAN_REASON_ENCODING : TSPAN_REASON_NOT_SHARED,
                      "%s %s, so another process cannot map it; allocate it with "
                      "TSPAN_NEED_SHARED or, on a channel, " TSI_ALLOW_A_COPY,
                      name_of(contents, index).text,
                      encoded ? "is byte-swapped, or lazily conjugated or negated"
                              : "is not in shared memory");
}

static int32_t place_first(planner *plan, int32_t index, tspan_error *error) {
    const tsi_contents *contents = plan->outgoing->contents;
    const tspan_tensor *tensor = contents->tensors[index];
    const tspan_info *info = &tensor->info;
    tsi_location *place = &plan->outgoing->places[index];
    const bool may_share = contents->copy != TSPAN_COPY_ALWAYS && !(info->flags & TSI_ENCODING);
    tsi_segment *segment = may_share ? tsi_segment_of(tensor) : NULL;
    int64_t *cost = &plan->outgoing->header.cost;
    const int64_t affordable = TSI_MAX_SEGMENT_SIZE - *cost; /* a broadcast can be larger */
    if (segment) {
        place_as_it_is(plan, info, segment, place);
    } else if (contents->copy == TSPAN_COPY_NEVER && info->count > 0) {
        return refuse(contents, index, error);
    } else if (info->nbytes > affordable) {
        return tsi_fail(error, TSPAN_NO_MEMORY, "out of memory for a snapshot of %s",
                        name_of(contents, index).text);
    } else {
        place_snapshot(plan, info, place);
    }
    *cost += info->nbytes < affordable ? info->nbytes : affordable;
    return TSPAN_OK;
}

/* A tree names a tied tensor's one record again. A plain list needs a record for each item, so the
 * later ones point at the same memory. */
static int32_t place(planner *plan, int32_t index, tspan_error *error) {
    tsi_outgoing *outgoing = plan->outgoing;
    tsi_location *place = &outgoing->places[index];
    const tspan_info *info = &outgoing->contents->tensors[index]->info;
    if (place->first != index && (outgoing->contents->nodes || info->count > 0)) {
        *place = outgoing->places[place->first];
    } else {
        TSI_TRY(place_first(plan, index, error));
    }
    if (tsi_outgoing_has_record(outgoing, index)) {
        place->record = plan->records++;
        outgoing->header.body_size += tsi_wire_tensor_size(info->ndim, place->as_it_is);
        if (info->lod_levels > 0) {
            const int64_t size = tsi_wire_lod_size(info->lod_levels, tsi_lod_count(info));
            outgoing->header.version = 2;
            outgoing->header.body_size += size;
            outgoing->header.cost += size;
        }
    }
    return TSPAN_OK;
}

static int32_t check_contents(const tsi_contents *contents, tspan_error *error) {
    if (contents->count < 0 || (!contents->nodes && contents->count > TSPAN_MAX_TENSORS)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a list holds 0 to %d tensors, not %" PRId64
                        "; send several messages, or a tree",
                        TSPAN_MAX_TENSORS, contents->count);
    }
    if (contents->meta_size < 0 || contents->meta_size > TSPAN_MAX_META_SIZE) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a message holds 0 to %d bytes of metadata, not %" PRId64
                        "; send more than that as a uint8 tensor",
                        TSPAN_MAX_META_SIZE, contents->meta_size);
    }
    const int32_t copy = contents->copy;
    if (copy != TSPAN_COPY_NEVER && copy != TSPAN_COPY_IF_NEEDED && copy != TSPAN_COPY_ALWAYS) {
        return tsi_fail(error, TSPAN_INVALID, "`copy` is %d, which is no TSPAN_COPY_*", copy);
    }
    for (int64_t index = 0; index < contents->count; index++) {
        if (!contents->tensors[index]) {
            return tsi_fail(error, TSPAN_INVALID, "tensor %" PRId64 " is NULL", index);
        }
    }
    return TSPAN_OK;
}

/* One block holds all the arrays of the message and of its planner. */
static int32_t allocate(planner *plan, tspan_error *error) {
    tsi_outgoing *outgoing = plan->outgoing;
    const size_t count = (size_t)outgoing->contents->count;
    const size_t slots = (size_t)2 << (63 - __builtin_clzll(2 * count | 1));
    outgoing->parts = malloc(
        count * (sizeof(tsi_part) + sizeof(tsi_location) + sizeof(int64_t) + sizeof(tsi_event *)) +
        (TSI_OUTGOING_OWN_FDS + count + slots) * sizeof(int32_t));
    if (!outgoing->parts) {
        return tsi_fail_memory(error, "a message");
    }
    outgoing->places = (tsi_location *)(outgoing->parts + count);
    plan->first = (int64_t *)(outgoing->places + count);
    outgoing->events = (tsi_event **)(plan->first + count);
    outgoing->fds = (int *)(outgoing->events + count);
    plan->table = memset(outgoing->fds + TSI_OUTGOING_OWN_FDS + count, -1, slots * sizeof(int32_t));
    plan->table_mask = slots - 1;
    return TSPAN_OK;
}

static int32_t place_all(planner *plan, tspan_error *error) {
    const tsi_contents *contents = plan->outgoing->contents;
    tsi_location *places = plan->outgoing->places;
    TSI_TRY(tspan_batch_find_ties(contents->tensors, contents->count, plan->first, error));
    for (int32_t index = 0; index < contents->count; index++) {
        const int32_t first = (int32_t)plan->first[index];
        const int64_t nbytes = contents->tensors[index]->info.nbytes;
        places[index] = (tsi_location){.first = first};
        places[first].repeated = first != index;
        if (first == index && nbytes <= TSI_MAX_SEGMENT_SIZE) {
            plan->packed_limit += nbytes / PACKED_FRACTION;
        }
    }
    for (int32_t index = 0; index < contents->count; index++) {
        TSI_TRY(place(plan, index, error));
    }
    plan->outgoing->header.tensor_count = (uint32_t)plan->records;
    return TSPAN_OK;
}

static int32_t finish_header(tsi_outgoing *outgoing, tspan_error *error) {
    const tsi_contents *contents = outgoing->contents;
    tsi_wire_header *header = &outgoing->header;
    for (int64_t index = 0; contents->nodes && index < contents->node_count; index++) {
        header->tree_size += tsi_node_size(&contents->nodes[index]);
    }
    header->version = contents->nodes ? 2 : header->version;
    header->cost += header->tree_size;
    header->body_size += (int64_t)(header->segment_count * sizeof(tsi_wire_segment)) +
                         tsi_round_up(header->tree_size, 8) + tsi_round_up(header->meta_size, 8) +
                         outgoing->items_size;
    if (header->segment_count > TSI_WIRE_SEGMENTS_2) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a message holds at most %d shared allocations; send several messages, or "
                        "snapshots, with TSPAN_COPY_ALWAYS",
                        TSI_WIRE_SEGMENTS_2);
    }
    if (header->body_size > TSI_WIRE_BODY_SIZE_2) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a message holds at most 256 MiB beside its tensors' items, not %" PRId64
                        " bytes; send several messages, or long strings as uint8 tensors",
                        header->body_size);
    }
    return TSPAN_OK;
}

int32_t tsi_outgoing_plan(tsi_outgoing *outgoing, const tsi_contents *contents,
                          tspan_error *error) {
    *outgoing = (tsi_outgoing){.contents = contents,
                               .header = {.magic = TSI_WIRE_MAGIC,
                                          .version = 1,
                                          .meta_size = contents->meta_size,
                                          .cost = contents->meta_size}};
    planner plan = {.outgoing = outgoing, .open_parts = -1};
    TSI_TRY(check_contents(contents, error));
    TSI_TRY(allocate(&plan, error));
    TSI_TRY(place_all(&plan, error));
    return finish_header(outgoing, error);
}

void tsi_outgoing_free(tsi_outgoing *outgoing) {
    for (uint32_t index = 0; index < outgoing->header.segment_count; index++) {
        tsi_segment_release(outgoing->parts[index].segment);
    }
    if (outgoing->header.flags & TSI_WIRE_BODY_IN_FILE) {
        close(outgoing->body_fd);
    }
    free(outgoing->parts);
    free(outgoing->packet);
}
