/* Making handles. Their end is in release.c. */
#include "tensor/tensor.h"

#include <stdlib.h>

#include "base/fork.h"
#include "base/sized.h"
#include "base/thread.h"
#include "stream/order.h"
#include "tensor/dtype.h"
#include "tensor/layout.h"
#include "tensor/release.h"

#define OWNER_FLAGS (TSPAN_READONLY | TSI_ENCODING | TSPAN_STREAM_ORDERED)
#define OWNER_SIZE_1_0 TSI_SIZE_THROUGH(tspan_owner, stream_release)
#define INHERITED_TRAITS                                                                           \
    (TSI_HAS_NEGATIVE_STRIDE | TSI_HAS_PARTIAL_STRIDE | TSI_ON_TRANSIENT_STREAM)

static int32_t check_owner(const tspan_owner *owner, tspan_dtype dtype, tspan_error *error) {
    if (TSI_UNLIKELY(owner->flags & ~OWNER_FLAGS)) {
        return tsi_fail(error, TSPAN_INVALID, "`owner.flags` has the unknown bits 0x%x",
                        owner->flags & ~OWNER_FLAGS);
    }
    if (TSI_UNLIKELY(owner->flags & TSI_ENCODING)) {
        TSI_TRY(tsi_dtype_check_encoding(dtype, owner->flags, error));
    }
    return owner->stream ? tsi_stream_check(owner->stream, "owner.stream", error) : TSPAN_OK;
}

static tspan_stream producer_stream(int32_t device_type, tspan_stream given) {
    if (given == TSPAN_STREAM_UNSPECIFIED) {
        return device_type == TSPAN_PINNED ? TSPAN_STREAM_HOST : TSPAN_STREAM_LEGACY;
    }
    return given == TSPAN_STREAM_UNORDERED ? TSPAN_STREAM_HOST : given;
}

static void set_stream(tspan_tensor *tensor, tspan_stream stream) {
    tspan_info *info = &tensor->info;
    info->stream = tsi_stream_settle(stream);
    info->stream_device_id = tsi_stream_device(info->device_type, info->device_id, info->stream);
    tensor->thread = stream == TSPAN_STREAM_PER_THREAD ? tsi_thread_id() : 0;
}

static void clear_lod(tspan_info *info) {
    info->lod_levels = 0;
    info->lod_sizes = info->lod_offsets = NULL;
}

static void start_life(tspan_tensor *tensor, tspan_tensor *parent, tsi_deleter owner) {
    atomic_init(&tensor->references, 1);
    atomic_init(&tensor->has_export_buffer, !parent);
    atomic_init(&tensor->guards, NULL);
    tensor->thread = 0;
    tensor->parent = parent;
    tensor->root = parent ? parent->root : tensor;
    tensor->stream_owner = NULL;
    tensor->event = NULL;
    tensor->managed = (tsi_deleter){0};
    tensor->owner = owner;
    tensor->record_stream = NULL;
}

int32_t tsi_tensor_create(const tspan_buffer *buffer, int64_t stride_unit, const tspan_owner *owner,
                          tspan_tensor **tensor, tspan_error *error) {
    static const tspan_owner nobody = {.size = sizeof nobody};
    tspan_owner spare;
    owner = owner ? owner : &nobody;
    if (owner->size != OWNER_SIZE_1_0) { /* which is read in place too, for speed */
        TSI_SIZED(owner, spare, "owner", error);
    }
    TSI_TRY(tsi_layout_check_rank(buffer->shape, buffer->ndim, error));
    const int64_t item_size = tspan_dtype_size(buffer->dtype);
    if (TSI_UNLIKELY(item_size == 0)) {
        return tsi_dtype_fail(buffer->dtype, error);
    }
    const int32_t device_type = buffer->device_type ? buffer->device_type : TSPAN_CPU;
    if (device_type != TSPAN_CPU) {
        TSI_TRY(tsi_device_check(device_type, buffer->device_id, false, error));
    }
    TSI_TRY(check_owner(owner, buffer->dtype, error));

    tspan_tensor *root = malloc(sizeof *root + TSI_EXPORT_HEAD + 2 * tsi_axes_size(buffer->ndim));
    if (TSI_UNLIKELY(!root)) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    start_life(root, NULL, (tsi_deleter){owner->context, owner->release});
    root->generation = tsi_generation;
    root->traits = owner->flags & TSPAN_STREAM_ORDERED ? TSI_RELEASES_AT_ONCE : 0;
    root->info.size = sizeof root->info;
    root->info.flags = owner->flags & (TSPAN_READONLY | TSI_ENCODING);
    root->info.ndim = buffer->ndim;
    root->info.dtype = buffer->dtype;
    root->info.device_type = device_type;
    root->info.device_id = tsi_is_host(device_type) ? 0 : buffer->device_id;
    root->info.item_size = item_size;
    root->info.stream = TSPAN_STREAM_HOST;
    root->info.stream_device_id = 0;
    clear_lod(&root->info);
    root->written = owner->size > OWNER_SIZE_1_0 ? owner->written : NULL;
    if (device_type != TSPAN_CPU) {
        set_stream(root, producer_stream(device_type, owner->stream));
        root->record_stream = owner->size > OWNER_SIZE_1_0 ? owner->record_stream : NULL;
    }
    int32_t status = tsi_layout_adopt(root, buffer, stride_unit ? stride_unit : item_size, error);
    if (status == TSPAN_OK && owner->stream_release) {
        root->stream_owner =
            tsi_stream_owner_create((tsi_deleter){owner->stream_context, owner->stream_release});
        status = root->stream_owner ? TSPAN_OK : tsi_fail_memory(error, "a stream's owner");
    }
    if (TSI_UNLIKELY(status != TSPAN_OK)) {
        free(root);
        return status;
    }
    *tensor = root;
    return TSPAN_OK;
}

int32_t tspan_tensor_from_buffer(const tspan_buffer *buffer, const tspan_owner *owner,
                                 tspan_tensor **tensor, tspan_error *error) {
    if (TSI_UNLIKELY(!buffer || !tensor)) {
        return tsi_fail_null(error, buffer ? "tensor" : "buffer");
    }
    tspan_buffer spare;
    TSI_SIZED(buffer, spare, "buffer", error);
    if (TSI_UNLIKELY(buffer->reserved != 0)) {
        return tsi_fail(error, TSPAN_INVALID, "`buffer.reserved` is not 0");
    }
    TSI_TRY(tsi_tensor_create(buffer, 1, owner, tensor, error));
    tsi_collect_some();
    return TSPAN_OK;
}

/* `parent` is `model`, or an ancestor that is bound in the same way. */
static tspan_tensor *derive(tspan_tensor *parent, const tspan_tensor *model, size_t room) {
    tspan_tensor *child = malloc(sizeof *child + room);
    if (child) {
        start_life(child, tspan_tensor_retain(parent), (tsi_deleter){0});
        child->info = model->info;
        child->generation = model->generation;
        child->thread = model->thread;
        /* While both are on one stream, the parent's release waits for the child's too. */
        child->traits = (model->traits & INHERITED_TRAITS) | TSI_RELEASES_AT_ONCE;
        tsi_tensor_set_stream_owner(child, model->stream_owner);
    }
    return child;
}

tspan_tensor *tsi_tensor_derive(tspan_tensor *parent) {
    return derive(parent, parent, 0);
}

/* Skipping a view keeps a loop that takes a view of its last view from growing a chain. */
tspan_tensor *tsi_tensor_derive_view(tspan_tensor *source, size_t room, bool keeps_lod) {
    const bool skips = (source->traits & TSI_ONLY_DESCRIBES) &&
                       (!keeps_lod || source->info.lod_sizes == source->parent->info.lod_sizes);
    tspan_tensor *child = derive(skips ? source->parent : source, source, room);
    if (child) {
        child->traits |= TSI_ONLY_DESCRIBES;
        if (!keeps_lod) {
            clear_lod(&child->info);
        }
    }
    return child;
}

void tsi_tensor_rebind(tspan_tensor *tensor, tspan_stream stream) {
    const tsi_stream_ref before = tsi_tensor_stream(tensor);
    const uint32_t thread = tensor->thread;
    set_stream(tensor, stream);
    tensor->traits &= ~(uint32_t)TSI_ONLY_DESCRIBES;
    if (tensor->info.stream != before.stream || tensor->info.stream_device_id != before.device_id) {
        tensor->traits &= ~(uint32_t)(TSI_RELEASES_AT_ONCE | TSI_ON_TRANSIENT_STREAM);
        tsi_tensor_set_stream_owner(tensor, NULL);
    } else if (!tensor->thread) {
        tensor->thread = thread; /* that thread's work is still what other threads must wait for */
    }
}

tsi_stream_owner *tsi_stream_owner_create(tsi_deleter deleter) {
    tsi_stream_owner *created = malloc(sizeof *created);
    if (created) {
        atomic_init(&created->references, 1);
        created->deleter = deleter;
    }
    return created;
}

void tsi_stream_owner_release(tsi_stream_owner *stream_owner) {
    if (stream_owner &&
        atomic_fetch_sub_explicit(&stream_owner->references, 1, memory_order_acq_rel) == 1) {
        if (stream_owner->deleter.release) {
            stream_owner->deleter.release(stream_owner->deleter.context);
        }
        free(stream_owner);
    }
}

void tsi_tensor_set_stream_owner(tspan_tensor *tensor, tsi_stream_owner *stream_owner) {
    tsi_stream_owner *old = tensor->stream_owner;
    if (stream_owner) {
        atomic_fetch_add_explicit(&stream_owner->references, 1, memory_order_relaxed);
    }
    tensor->stream_owner = stream_owner;
    tsi_stream_owner_release(old);
}

static bool is_on_same_stream(const tspan_tensor *first, const tspan_tensor *second) {
    return first->info.stream == second->info.stream && first->thread == second->thread &&
           first->info.stream_device_id == second->info.stream_device_id;
}

const tspan_tensor *tsi_tensor_producer(const tspan_tensor *tensor) {
    const tspan_tensor *producer = tensor->parent;
    while (producer &&
           (is_on_same_stream(producer, tensor) || (producer->traits & TSI_ON_TRANSIENT_STREAM))) {
        producer = producer->parent;
    }
    return producer;
}

void tsi_tensor_abandon(tspan_tensor *tensor) {
    free(tensor->stream_owner);
    free(tensor);
}

const tspan_info *tspan_tensor_info(const tspan_tensor *tensor) {
    return tensor ? &tensor->info : NULL;
}

tspan_tensor *tspan_tensor_retain(tspan_tensor *tensor) {
    if (tensor) {
        atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
    }
    return tensor;
}

void tspan_tensor_mark_written(tspan_tensor *tensor) {
    const tspan_tensor *root = tensor ? tensor->root : NULL;
    if (root && root->written) {
        root->written(root->owner.context);
    }
}
