/* Checks every field that a peer has sent, before any of it is acted on. */
#include "share/wire.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "share/tree.h"

static const tsi_id no_id;

static bool is_in_range(const tsi_wire_header *header) {
    const int64_t most_body = header->version == 1 ? TSI_WIRE_BODY_SIZE : TSI_WIRE_BODY_SIZE_2;
    return header->tensor_count <= (header->tree_size ? TSPAN_MAX_LEAVES : TSPAN_MAX_TENSORS) &&
           header->segment_count <= header->tensor_count &&
           header->segment_count <= TSI_WIRE_SEGMENTS_2 && header->meta_size >= 0 &&
           header->meta_size <= TSPAN_MAX_META_SIZE && header->cost >= 0 &&
           header->body_size >= 0 && header->body_size <= most_body && header->tree_size >= 0 &&
           header->tree_size <= header->body_size;
}

int32_t tsi_wire_read_header(const void *packet, int64_t size, tsi_wire_header *header,
                             tspan_error *error) {
    if (size < (int64_t)sizeof *header || size > TSI_WIRE_PACKET_SIZE) {
        return tsi_wire_fail(error, "its length, %" PRId64 " bytes, is too %s", size,
                             size > TSI_WIRE_PACKET_SIZE ? "long" : "short");
    }
    memcpy(header, packet, sizeof *header);
    if (header->magic != TSI_WIRE_MAGIC) {
        return tsi_wire_fail(error, "it does not start with the magic number");
    }
    if (header->version < 1 || header->version > TSI_WIRE_VERSION) {
        return tsi_wire_fail(error, "it has version %u, and this library reads 1 to %d",
                             header->version, TSI_WIRE_VERSION);
    }
    if (header->flags & ~(TSI_WIRE_HAS_LEDGER | TSI_WIRE_BODY_IN_FILE) ||
        (header->version == 1 && header->tree_size)) {
        return tsi_wire_fail(error, "its header has an unknown flag or field");
    }
    if (!is_in_range(header)) {
        return tsi_wire_fail(error, "a count or size in its header is out of range");
    }
    const int64_t follows = header->flags & TSI_WIRE_BODY_IN_FILE ? 0 : header->body_size;
    if (size != (int64_t)sizeof *header + follows) {
        return tsi_wire_fail(error, "its length, %" PRId64 " bytes, is not what its header says",
                             size);
    }
    return TSPAN_OK;
}

static int32_t check_segment(const tsi_wire_header *header, const tsi_wire_segment *segment,
                             tspan_error *error) {
    if (segment->flags & ~TSI_WIRE_PACKED || segment->fence) {
        return tsi_wire_fail(error, "a segment has an unknown flag or fence");
    }
    const bool on_gpu = segment->device_type == TSPAN_CUDA;
    if (!on_gpu && (segment->device_type != TSPAN_CPU || !tsi_id_equal(segment->gpu, no_id))) {
        return tsi_wire_fail(error, "a segment names an unknown device");
    }
    if (segment->size < (on_gpu ? 0 : 1) || segment->size > TSI_MAX_SEGMENT_SIZE) {
        return tsi_wire_fail(error, "a segment's size is %" PRId64, segment->size);
    }
    const bool answerable = segment->size > 0 && header->flags & TSI_WIRE_HAS_LEDGER &&
                            segment->slot < TSI_WIRE_SLOTS && segment->serial >> 62 == 0;
    if (segment->serial ? !answerable : segment->slot != 0) {
        return tsi_wire_fail(error, "a segment's loan has no place in a ledger");
    }
    return TSPAN_OK;
}

/* Whether every byte of a tensor that has items lies in [0, size). */
static bool is_within(const tsi_wire_tensor *tensor, int64_t nbytes, int64_t size) {
    const bool strided = tensor->flags & TSI_WIRE_STRIDED;
    int64_t low = tensor->offset;
    int64_t high;
    if (__builtin_add_overflow(low, strided ? tspan_dtype_size(tensor->dtype) : nbytes, &high)) {
        return false;
    }
    for (int32_t axis = 0; strided && axis < tensor->ndim; axis++) {
        int64_t reach;
        if (__builtin_mul_overflow(tensor->axes[axis] - 1, tensor->axes[tensor->ndim + axis],
                                   &reach)) {
            return false;
        }
        int64_t *end = reach < 0 ? &low : &high;
        if (__builtin_add_overflow(*end, reach, end)) {
            return false;
        }
    }
    return low >= 0 && high <= size;
}

/* Inline items follow one another, so that a small message cannot ask for much memory. */
static int32_t check_inline(const tsi_wire_tensor *tensor, int64_t nbytes, int64_t *items_size,
                            tspan_error *error) {
    if (tensor->flags & ~TSI_WIRE_LOD || tensor->offset != *items_size ||
        nbytes > TSI_WIRE_BODY_SIZE - *items_size) {
        return tsi_wire_fail(error, "an inline tensor has flags, or is out of place");
    }
    *items_size += tsi_round_up(nbytes, 8);
    return TSPAN_OK;
}

static int32_t check_tensor(const tsi_wire_header *header, const tsi_wire_segment *segments,
                            const tsi_wire_tensor *tensor, int64_t *items_size,
                            tspan_error *error) {
    int64_t nbytes;
    if (tsi_layout_nbytes(tensor->axes, tensor->ndim, tensor->dtype, &nbytes, NULL) != TSPAN_OK) {
        return tsi_wire_fail(error, "a tensor has an impossible shape or an unknown type");
    }
    if (tensor->segment == TSI_WIRE_INLINE) {
        return check_inline(tensor, nbytes, items_size, error);
    }
    if ((uint32_t)tensor->segment >= header->segment_count) {
        return tsi_wire_fail(error, "a tensor names segment %d, which is missing", tensor->segment);
    }
    const int64_t size = segments[tensor->segment].size;
    if (nbytes == 0 ? size != 0 || tensor->offset != 0 : !is_within(tensor, nbytes, size)) {
        return tsi_wire_fail(error, "a tensor's extent is not within its segment");
    }
    return TSPAN_OK;
}

static bool holds_lod(const tsi_wire_lod *lod, int64_t room) {
    return room >= (int64_t)sizeof *lod && lod->levels >= 1 && lod->levels <= room &&
           lod->count >= 0 && lod->count <= room &&
           tsi_wire_lod_size(lod->levels, lod->count) <= room;
}

/* Checks that a whole record lies within the `room` bytes that are left. */
static int32_t check_record(const tsi_wire_header *header, const tsi_wire_tensor *tensor,
                            int64_t room, tspan_error *error) {
    if (room < (int64_t)sizeof *tensor) {
        return tsi_wire_fail(error, "it ends within its tensors");
    }
    const uint32_t known =
        TSI_WIRE_READONLY | TSI_WIRE_STRIDED | (header->version > 1 ? TSI_WIRE_LOD : 0);
    if (tensor->ndim < 0 || tensor->ndim > TSPAN_MAX_NDIM || tensor->flags & ~known) {
        return tsi_wire_fail(error, "a tensor has %d axes, or an unknown flag", tensor->ndim);
    }
    room -= tsi_wire_tensor_size(tensor->ndim, tensor->flags & TSI_WIRE_STRIDED);
    if (room < 0) {
        return tsi_wire_fail(error, "it ends within a tensor's axes");
    }
    if (tensor->flags & TSI_WIRE_LOD && !holds_lod(tsi_wire_lod_of(tensor), room)) {
        return tsi_wire_fail(error, "a tensor's `lod` has no level, or runs past the end");
    }
    return TSPAN_OK;
}

int32_t tsi_wire_read_body(const tsi_wire_header *header, const void *bytes, tsi_wire_body *body,
                           tspan_error *error) {
    int64_t used = (int64_t)(header->segment_count * sizeof(tsi_wire_segment));
    if (used > header->body_size) {
        return tsi_wire_fail(error, "it ends within its segments");
    }
    const char *start = bytes;
    *body = (tsi_wire_body){.segments = bytes, .tensors = (const void *)(start + used)};
    for (uint32_t index = 0; index < header->segment_count; index++) {
        TSI_TRY(check_segment(header, &body->segments[index], error));
        body->fd_count += body->segments[index].size > 0;
    }

    int64_t items_size = 0;
    bool has_lod = false;
    for (uint32_t index = 0; index < header->tensor_count; index++) {
        const tsi_wire_tensor *tensor = (const void *)(start + used);
        TSI_TRY(check_record(header, tensor, header->body_size - used, error));
        TSI_TRY(check_tensor(header, body->segments, tensor, &items_size, error));
        has_lod |= (tensor->flags & TSI_WIRE_LOD) != 0;
        used = (const char *)tsi_wire_next(tensor) - start;
    }

    const int64_t meta_at = used + tsi_round_up(header->tree_size, 8);
    const int64_t items_at = meta_at + tsi_round_up(header->meta_size, 8);
    if (items_at + items_size != header->body_size) {
        return tsi_wire_fail(error, "its parts do not add up to its size");
    }
    body->tree = start + used;
    body->meta = start + meta_at;
    body->items = start + items_at;
    if (header->tree_size) {
        return tsi_tree_parse(body->tree, header->tree_size, header->tensor_count,
                              &body->node_count, error);
    }
    return header->version == 1 || has_lod
               ? TSPAN_OK
               : tsi_wire_fail(error, "it has version 2, and nothing that needs it");
}
