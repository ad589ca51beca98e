/* Making handles. Their end is in release.c. */
#include "tensor/tensor.h"

#include <stdlib.h>

#include "base/fork.h"
#include "base/sized.h"
#include "stream/order.h"
#include "tensor/device.h"
#include "tensor/layout.h"

#define OWNER_FLAGS (TSPAN_READONLY | TSI_ENCODING | TSPAN_STREAM_ORDERED)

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
    if (device_type == TSPAN_CPU || given == TSPAN_STREAM_UNORDERED) {
        return TSPAN_STREAM_HOST;
    }
    if (given == TSPAN_STREAM_UNSPECIFIED) {
        return device_type == TSPAN_PINNED ? TSPAN_STREAM_HOST : TSPAN_STREAM_LEGACY;
    }
    return tsi_stream_settle(given);
}

static void start_life(tspan_tensor *tensor, tspan_tensor *parent, tsi_keeper owner) {
    atomic_init(&tensor->references, 1);
    atomic_init(&tensor->has_room, !parent);
    tensor->parent = parent;
    tensor->managed = (tsi_keeper){0};
    tensor->owner = owner;
    tensor->hold = NULL;
    tensor->event = NULL;
}

int32_t tsi_tensor_create(const tspan_buffer *buffer, int64_t stride_unit, const tspan_owner *owner,
                          tspan_tensor **tensor, tspan_error *error) {
    static const tspan_owner nobody = {.size = sizeof nobody};
    tspan_owner spare;
    owner = owner ? owner : &nobody;
    TSI_SIZED(owner, spare, "owner", error);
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

    tspan_tensor *root = malloc(sizeof *root + TSI_ROOM_HEAD + 2 * tsi_axes_size(buffer->ndim));
    if (TSI_UNLIKELY(!root)) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    start_life(root, NULL, (tsi_keeper){owner->context, owner->release});
    root->generation = tsi_generation;
    root->traits = owner->flags & TSPAN_STREAM_ORDERED ? TSI_RELEASES_AT_ONCE : 0;
    root->info.size = sizeof root->info;
    root->info.flags = owner->flags & (TSPAN_READONLY | TSI_ENCODING);
    root->info.ndim = buffer->ndim;
    root->info.dtype = buffer->dtype;
    root->info.device_type = device_type;
    root->info.device_id = tsi_is_host(device_type) ? 0 : buffer->device_id;
    root->info.item_size = item_size;
    root->info.stream = producer_stream(device_type, owner->stream);
    int32_t status = tsi_layout_adopt(root, buffer, stride_unit ? stride_unit : item_size, error);
    if (status == TSPAN_OK && owner->stream_release) {
        const tsi_keeper keeper = {owner->stream_context, owner->stream_release};
        status = tsi_tensor_hold_stream(root, keeper, error);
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
    tsi_collect_some();
    return tsi_tensor_create(buffer, 1, owner, tensor, error);
}

tspan_tensor *tsi_tensor_derive(tspan_tensor *parent) {
    tspan_tensor *child = malloc(sizeof *child);
    if (child) {
        start_life(child, tspan_tensor_retain(parent), (tsi_keeper){0});
        child->info = parent->info;
        child->generation = parent->generation;
        /* While both are on one stream, the parent's release waits for the child's too. */
        child->traits = parent->traits | TSI_RELEASES_AT_ONCE;
        tsi_tensor_share_hold(child, parent->hold);
    }
    return child;
}

void tsi_tensor_rebind(tspan_tensor *tensor, tspan_stream stream) {
    if (tensor->info.stream != stream) {
        tensor->info.stream = stream;
        tensor->traits &= ~(uint32_t)(TSI_RELEASES_AT_ONCE | TSI_ON_TRANSIENT_STREAM);
        tsi_tensor_share_hold(tensor, NULL);
    }
}

int32_t tsi_tensor_hold_stream(tspan_tensor *tensor, tsi_keeper keeper, tspan_error *error) {
    tsi_stream_hold *hold = malloc(sizeof *hold);
    if (!hold) {
        return tsi_fail_memory(error, "a stream's keeper");
    }
    atomic_init(&hold->references, 1);
    hold->keeper = keeper;
    tsi_tensor_share_hold(tensor, NULL);
    tensor->hold = hold;
    return TSPAN_OK;
}

void tsi_tensor_share_hold(tspan_tensor *tensor, tsi_stream_hold *hold) {
    tsi_stream_hold *old = tensor->hold;
    if (hold) {
        atomic_fetch_add_explicit(&hold->references, 1, memory_order_relaxed);
    }
    tensor->hold = hold;
    if (old && atomic_fetch_sub_explicit(&old->references, 1, memory_order_acq_rel) == 1) {
        if (old->keeper.release) {
            old->keeper.release(old->keeper.context);
        }
        free(old);
    }
}

void tsi_tensor_abandon(tspan_tensor *tensor) {
    free(tensor->hold);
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
