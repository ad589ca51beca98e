/* One round of an update: the pieces that fit the next buffer, copied as one batch.
 *
 * A piece is a whole tensor, or a range along one axis with all the axes before it fixed. So it is
 * a view whatever the tensor's strides, and the two sides may have different ones. In the buffer it
 * is row-major and aligned.
 */
#include <stdlib.h>

#include "memory/allocate.h"
#include "share/push.h"
#include "stream/order.h"
#include "tensorspan_batch.h"

#define LEAST_BUFFER_BYTES 4096

/* A tensor is cut into slices of at most this fraction of a buffer, which bounds the waste. */
#define SLICES_PER_BUFFER 16

int64_t tsi_round_least_size(const tsi_list *list) {
    int64_t size = LEAST_BUFFER_BYTES;
    for (int64_t index = 0; index < list->count; index++) {
        const int64_t item_size = list->entries[index].tensor->info.item_size;
        size = item_size > size ? item_size : size;
    }
    return size;
}

int64_t tsi_round_whole_size(const tsi_list *list) {
    int64_t size = 0;
    for (int64_t index = 0; index < list->count && size < TSI_MAX_SEGMENT_SIZE; index++) {
        const int64_t nbytes = list->entries[index].tensor->info.nbytes;
        if (list->entries[index].travels) {
            size += tsi_round_up(tsi_clamp(nbytes, 0, TSI_MAX_SEGMENT_SIZE), TSI_ALIGNMENT);
        }
    }
    return tsi_clamp(size, tsi_round_least_size(list), TSI_MAX_SEGMENT_SIZE);
}

/* ---- Cutting ------------------------------------------------------------------------------- */

typedef struct piece {
    int64_t first;  /* item of the tensor, in row-major order */
    int64_t count;  /* of items; 0 if nothing more fits the buffer */
    int32_t axis;   /* along which the tensor is cut */
    int64_t extent; /* along that axis */
} piece;

/* The largest piece from the item `first` that fits `room`, of a buffer of `capacity` bytes. */
static piece cut(const tspan_info *info, int64_t first, int64_t room, int64_t capacity) {
    if (first == 0 && info->nbytes <= room) {
        return (piece){.count = info->count};
    }
    if (info->ndim == 0) {
        return (piece){0};
    }
    int32_t axis = 0;
    int64_t slice = info->count / info->shape[0];
    while (axis < info->ndim - 1 && slice * info->item_size > capacity / SLICES_PER_BUFFER) {
        slice /= info->shape[++axis];
    }
    const int64_t left = info->shape[axis] - first / slice % info->shape[axis];
    const int64_t extent = tsi_clamp(room / (slice * info->item_size), 0, left);
    return (piece){first, extent * slice, axis, extent};
}

static int32_t view_in_tensor(tspan_tensor *tensor, piece part, tspan_tensor **view,
                              tspan_error *error) {
    const tspan_info *info = &tensor->info;
    if (part.count == info->count) {
        *view = tspan_tensor_retain(tensor);
        return TSPAN_OK;
    }
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t offset = 0;
    int64_t rest = part.first;
    for (int32_t axis = info->ndim - 1; axis >= 0; axis--) {
        shape[axis] = axis == part.axis ? part.extent : info->shape[axis];
        offset += rest % info->shape[axis] * info->strides[axis];
        rest /= info->shape[axis];
    }
    const int32_t ndim = info->ndim - part.axis;
    return tspan_tensor_as_strided(tensor, shape + part.axis, ndim, info->dtype,
                                   info->strides + part.axis, ndim, offset, view, error);
}

/* It shares the stream of the piece that it mirrors where it can, which saves ordering the two. */
static int32_t view_in_buffer(const tspan_info *buffer, int64_t offset, const tspan_info *mirrored,
                              tspan_tensor **view, tspan_error *error) {
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = mirrored->ndim,
                                 .data = (char *)buffer->data + offset,
                                 .shape = mirrored->shape,
                                 .dtype = mirrored->dtype,
                                 .device_type = buffer->device_type,
                                 .device_id = buffer->device_id};
    const bool shares_stream =
        buffer->device_type == TSPAN_CUDA && !tsi_is_host(mirrored->device_type) &&
        mirrored->device_id == buffer->device_id && tsi_stream_is_cuda(mirrored->stream);
    /* A root that does not hold its memory: the round ends before the buffer can. */
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = TSPAN_STREAM_ORDERED,
                               .stream =
                                   shares_stream ? mirrored->stream : TSPAN_STREAM_UNSPECIFIED};
    return tsi_tensor_create(&layout, 1, &owner, view, error);
}

/* ---- The batch ----------------------------------------------------------------------------- */

typedef struct batch {
    tspan_tensor **in_tensors; /* references, as are these, index by index */
    tspan_tensor **in_buffer;
    int64_t count;
    int64_t capacity;
} batch;

static int32_t grow(tspan_tensor ***views, int64_t capacity, tspan_error *error) {
    tspan_tensor **grown = realloc(*views, (size_t)capacity * sizeof(tspan_tensor *));
    if (!grown) {
        return tsi_fail_memory(error, "a list of tensors");
    }
    *views = grown;
    return TSPAN_OK;
}

static int32_t batch_add(batch *pairs, tspan_tensor *tensor, piece part, const tspan_info *buffer,
                         int64_t offset, tspan_error *error) {
    if (pairs->count == pairs->capacity) {
        pairs->capacity = 2 * pairs->capacity + 64;
        TSI_TRY(grow(&pairs->in_tensors, pairs->capacity, error));
        TSI_TRY(grow(&pairs->in_buffer, pairs->capacity, error));
    }
    const int64_t index = pairs->count;
    TSI_TRY(view_in_tensor(tensor, part, &pairs->in_tensors[index], error));
    pairs->in_buffer[index] = NULL;
    pairs->count++;
    return view_in_buffer(buffer, offset, &pairs->in_tensors[index]->info, &pairs->in_buffer[index],
                          error);
}

/* After a failure, copies may still be queued, and the buffer must not go back under them. */
static void batch_wait(const batch *pairs) {
    for (int64_t index = 0; index < pairs->count; index++) {
        (void)tsi_order_host(tsi_tensor_stream(pairs->in_tensors[index]), NULL, NULL);
        (void)tsi_order_host(tsi_tensor_stream(pairs->in_buffer[index]), NULL, NULL);
    }
}

static void batch_free(batch *pairs) {
    for (int64_t index = 0; index < pairs->count; index++) {
        tspan_tensor_release(pairs->in_tensors[index]);
        tspan_tensor_release(pairs->in_buffer[index]);
    }
    free(pairs->in_tensors);
    free(pairs->in_buffer);
}

/* Leaves the cursor at an entry that has items left, or at the end of the list. */
static int32_t batch_fill(batch *pairs, const tsi_list *list, tsi_cursor *cursor,
                          const tspan_info *buffer, tspan_error *error) {
    for (int64_t used = 0; cursor->entry < list->count;) {
        const tsi_entry *entry = &list->entries[cursor->entry];
        const tspan_info *info = &entry->tensor->info;
        if (!entry->travels || cursor->item == info->count) {
            *cursor = (tsi_cursor){cursor->entry + 1, 0};
            continue;
        }
        const piece part = cut(info, cursor->item, buffer->nbytes - used, buffer->nbytes);
        if (part.count == 0) {
            break;
        }
        for (int64_t index = cursor->entry; index >= 0; index = list->entries[index].next) {
            TSI_TRY(batch_add(pairs, list->entries[index].tensor, part, buffer, used, error));
        }
        cursor->item += part.count;
        used += tsi_round_up(part.count * info->item_size, TSI_ALIGNMENT);
    }
    return TSPAN_OK;
}

int32_t tsi_round_copy(tspan_update *update, tspan_error *error) {
    const tspan_tensor *buffer = update->buffers[update->rounds % (uint32_t)update->buffer_count];
    batch pairs = {0};
    int32_t status = batch_fill(&pairs, &update->list, &update->cursor, &buffer->info, error);
    if (status == TSPAN_OK) {
        status =
            tspan_batch_copy_into(update->pushes ? pairs.in_tensors : pairs.in_buffer, pairs.count,
                                  update->pushes ? pairs.in_buffer : pairs.in_tensors, pairs.count,
                                  0, TSPAN_STREAM_HOST, NULL, error);
        if (status != TSPAN_OK) {
            batch_wait(&pairs);
        }
    }
    batch_free(&pairs);
    update->rounds++;
    return status;
}
