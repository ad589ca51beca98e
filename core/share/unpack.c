/* From a checked body and its descriptors to a message. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "memory/allocate.h"
#include "memory/shareable.h"
#include "share/message.h"
#include "share/socket.h"
#include "stream/order.h"

/* Into private memory, since the peer could change a mapping after it had been checked. */
int32_t tsi_body_read_file(int fd, int64_t size, char **body, tspan_error *error) {
    TSI_TRY(tsi_memfd_check(fd, size, error));
    *body = malloc((size_t)size + 1);
    if (!*body) {
        return tsi_fail_memory(error, "a message");
    }
    for (int64_t done = 0; done < size;) {
        const ssize_t got = pread(fd, *body + done, (size_t)(size - done), done);
        if (got == 0 || (got < 0 && errno == EBADF)) {
            return tsi_wire_fail(error, "its body cannot be read");
        }
        if (got < 0 && errno != EINTR) {
            return tsi_fail_errno(error, errno, "cannot read a large message");
        }
        done += got < 0 ? 0 : got;
    }
    return TSPAN_OK;
}

static int32_t map_segment(const tsi_incoming *incoming, const tsi_wire_segment *record, int fd,
                           tsi_segment **segment, tspan_error *error) {
    const tsi_identity identity = {record->id, record->gpu, record->size, record->device_type};
    if (record->serial) {
        uint64_t inode;
        TSI_TRY(tsi_fd_inode(fd, &inode, error));
        tsi_share_lock();
        *segment = tsi_cache_take(incoming->cache, &identity, inode);
        tsi_share_unlock();
    }
    if (!*segment) {
        TSI_TRY(tsi_segment_import(&identity, fd, record->serial != 0, segment, error));
    }
    if (!(record->flags & TSI_WIRE_PACKED)) {
        tsi_segment_keep_fd(*segment, fd);
    }
    return TSPAN_OK;
}

/* Opens one carrier at a time, so that a message can hold more segments than a process has
 * descriptors. */
static int32_t map_segments(const tsi_incoming *incoming, tsi_segment **segments,
                            tspan_error *error) {
    const int32_t fd_count = incoming->body.fd_count;
    const bool by_carrier = fd_count > TSI_WIRE_DIRECT_FDS;
    tsi_fds carried;
    carried.count = 0;
    int32_t status = TSPAN_OK;
    for (int32_t index = 0, used = 0; used < fd_count && status == TSPAN_OK; index++) {
        const tsi_wire_segment *record = &incoming->body.segments[index];
        if (record->size == 0) {
            continue;
        }
        const int32_t position = used % TSI_WIRE_DIRECT_FDS;
        if (by_carrier && position == 0) {
            const int32_t left = fd_count - used;
            tsi_fds_close(&carried);
            status = tsi_carrier_open(incoming->fds[used / TSI_WIRE_DIRECT_FDS],
                                      left < TSI_WIRE_DIRECT_FDS ? left : TSI_WIRE_DIRECT_FDS,
                                      &carried, error);
        }
        if (status == TSPAN_OK) {
            const int fd = (by_carrier ? carried.list : incoming->fds)[position];
            status = map_segment(incoming, record, fd, &segments[index], error);
        }
        used++;
    }
    tsi_fds_close(&carried);
    return status;
}

static int32_t open_inline(const char *items, tspan_buffer layout, tspan_tensor **tensor,
                           tspan_error *error) {
    int64_t nbytes;
    TSI_TRY(tsi_layout_nbytes(layout.shape, layout.ndim, layout.dtype, &nbytes, error));
    if (nbytes == 0) {
        return tsi_segment_tensor(NULL, 0, layout, (tspan_owner){0}, tensor, error);
    }
    layout.strides = NULL;
    tsi_allocation wanted = {layout, nbytes, TSPAN_STREAM_HOST};
    if (layout.device_type != TSPAN_PINNED ||
        tsi_private_allocator.allocate(&tsi_private_allocator, &wanted, tensor, NULL) != TSPAN_OK) {
        wanted.layout.device_type = TSPAN_CPU;
        TSI_TRY(tsi_allocate(&tsi_private_allocator, &wanted, NULL, tensor, error));
    }
    memcpy((*tensor)->info.data, items, (size_t)nbytes);
    return TSPAN_OK;
}

static int32_t open_tensor(const tsi_incoming *incoming, const tsi_wire_tensor *record,
                           tsi_segment *const *segments, tspan_stream stream, tspan_tensor **tensor,
                           tspan_error *error) {
    const tsi_wire_body *body = &incoming->body;
    const bool pins = incoming->pin_device_id >= 0;
    tspan_buffer layout = {
        .size = sizeof layout,
        .ndim = record->ndim,
        .shape = record->axes,
        .strides = record->flags & TSI_WIRE_STRIDED ? record->axes + record->ndim : NULL,
        .dtype = record->dtype,
        .device_type = pins ? TSPAN_PINNED : TSPAN_CPU,
    };
    if (record->segment == TSI_WIRE_INLINE) {
        return open_inline(body->items + record->offset, layout, tensor, error);
    }
    tsi_segment *segment = segments[record->segment];
    layout.device_type = body->segments[record->segment].device_type;
    if (segment) {
        layout.device_id = segment->device_id;
    } else {
        TSI_TRY(tsi_vmm_find(body->segments[record->segment].gpu, &layout.device_id, error));
    }
    if (pins && layout.device_type == TSPAN_CPU &&
        tsi_segment_pin(segment, incoming->pin_device_id)) {
        layout.device_type = TSPAN_PINNED;
    }
    const tspan_owner owner = {
        .flags = record->flags & TSI_WIRE_READONLY ? TSPAN_READONLY : 0,
        .stream = layout.device_type == TSPAN_CUDA ? stream : TSPAN_STREAM_HOST,
    };
    const int32_t status =
        tsi_segment_tensor(segment, record->offset, layout, owner, tensor, error);
    if (status == TSPAN_OK && layout.device_type == TSPAN_CUDA &&
        body->segments[record->segment].serial && record->offset == 0) {
        (*tensor)->traits |= TSI_HOLDS_SEGMENT; /* one tensor stands for all in the segment */
    }
    return status == TSPAN_INVALID ? tsi_wire_fail(error, "a tensor has impossible strides")
                                   : status;
}

/* Replaces a root by a view of it that has the record's LoD. */
static int32_t add_lod(const tsi_wire_tensor *record, tspan_tensor **tensor, tspan_error *error) {
    const tsi_wire_lod *lod = tsi_wire_lod_of(record);
    tspan_tensor *root = *tensor;
    tspan_error problem;
    const int32_t status =
        tspan_tensor_with_lod(root, lod->words, (int32_t)lod->levels, lod->words + lod->levels,
                              lod->count, tensor, &problem);
    if (status != TSPAN_OK) {
        return status == TSPAN_INVALID ? tsi_wire_fail(error, "%.900s", problem.message)
                                       : tsi_fail_memory(error, "a tensor's LoD");
    }
    tspan_tensor_release(root);
    return TSPAN_OK;
}

/* Nothing is pending on what arrives, so the stream only says what the release has to wait for. */
static tspan_stream stream_of(const tspan_request *request) {
    if (request->stream == TSPAN_STREAM_UNSPECIFIED) {
        return TSPAN_STREAM_LEGACY;
    }
    return tsi_stream_is_cuda(request->stream) && !(request->flags & TSPAN_TRANSIENT_STREAM)
               ? request->stream
               : TSPAN_STREAM_HOST;
}

/* Has all the tensors that are bound to the request's stream keep it alive together. */
static int32_t hold_stream(tspan_message *message, const tspan_request *request,
                           tspan_error *error) {
    if (!request->stream_release) {
        return TSPAN_OK;
    }
    tsi_stream_owner *stream_owner =
        tsi_stream_owner_create((tsi_deleter){request->stream_context, request->stream_release});
    if (!stream_owner) {
        return tsi_fail_memory(error, "a message");
    }
    for (int64_t index = 0; index < message->count; index++) {
        if (tsi_stream_is_cuda(message->tensors[index]->info.stream)) {
            tsi_tensor_set_stream_owner(message->tensors[index], stream_owner);
            tsi_tensor_set_stream_owner(message->tensors[index]->root, stream_owner);
        }
    }
    tsi_stream_owner_release(stream_owner);
    return TSPAN_OK;
}

static int32_t open_tensors(const tsi_incoming *incoming, tsi_segment *const *segments,
                            const tspan_request *request, tspan_message *message,
                            tspan_error *error) {
    const tsi_wire_tensor *record = incoming->body.tensors;
    while (message->count < incoming->header.tensor_count) {
        TSI_TRY(open_tensor(incoming, record, segments, stream_of(request),
                            &message->tensors[message->count], error));
        tspan_tensor **opened = &message->tensors[message->count++];
        TSI_TRY(record->flags & TSI_WIRE_LOD ? add_lod(record, opened, error) : TSPAN_OK);
        record = tsi_wire_next(record);
    }
    tsi_message_link(message);
    return hold_stream(message, request, error);
}

/* An ordinary release could wait on the request's stream, which a failed call does not keep. */
static void abandon(tspan_message *message) {
    while (message && message->count > 0) {
        tspan_tensor *tensor = message->tensors[--message->count];
        tspan_tensor *root = tspan_tensor_retain(tensor->root);
        tspan_tensor_release(tensor); /* a view goes at once */
        const tsi_deleter owner = root->owner;
        tsi_tensor_abandon(root);
        owner.release(owner.context);
    }
    tspan_message_release(message);
}

/* Drops the references in `segments`, after starting their leases if the message is complete. */
static void settle(const tsi_incoming *incoming, tsi_segment **segments, bool complete) {
    tsi_share_lock();
    for (uint32_t index = 0; index < incoming->header.segment_count; index++) {
        const tsi_wire_segment *record = &incoming->body.segments[index];
        if (complete && record->serial) {
            tsi_lease_begin(segments[index], (tsi_lease){.cache = incoming->cache,
                                                         .ledger = incoming->ledger,
                                                         .serial = record->serial,
                                                         .slot = record->slot});
        } else if (complete && incoming->cache && segments[index] &&
                   record->device_type == TSPAN_CUDA) {
            tsi_cache_note_arrival(incoming->cache, segments[index]);
        }
        if (segments[index]) {
            tsi_segment_drop(segments[index]);
        }
    }
    tsi_share_unlock();
}

int32_t tsi_unpack(const tsi_incoming *incoming, const tspan_request *request,
                   tspan_message **message, tspan_error *error) {
    const tsi_wire_header *header = &incoming->header;
    tsi_segment **segments = calloc(header->segment_count + 1, sizeof(tsi_segment *));
    if (!segments) {
        return tsi_fail_memory(error, "a message");
    }
    tspan_message *created = tsi_message_create(header, &incoming->body);
    int32_t status =
        created ? map_segments(incoming, segments, error) : tsi_fail_memory(error, "a message");
    if (status == TSPAN_OK) {
        status = open_tensors(incoming, segments, request, created, error);
    }
    settle(incoming, segments, status == TSPAN_OK);
    free(segments);
    if (status != TSPAN_OK) {
        abandon(created);
        return status;
    }
    *message = created;
    return TSPAN_OK;
}
