/* Everything that can stand in the way of sharing, each with its cause and its way out. */
#include <inttypes.h>

#include "base/error.h"
#include "convert/request.h"
#include "tensor/device.h"
#include "tensorspan_share.h"

#define REFUSE(format, ...)                                                                        \
    tsi_fail(error, TSPAN_REFUSED, format "; " TSI_ALLOW_A_COPY, __VA_ARGS__)

/* Pinned memory is host memory, and managed memory is both. */
static bool is_usable_on(const tspan_info *info, int32_t device_type, int32_t device_id) {
    if (device_type == TSPAN_CPU) {
        return info->device_type != TSPAN_CUDA;
    }
    if (device_type == TSPAN_PINNED) {
        return info->device_type == TSPAN_PINNED;
    }
    return (info->device_type == device_type || info->device_type == TSPAN_MANAGED) &&
           (device_id == TSPAN_ANY_GPU || device_id == info->device_id);
}

static int32_t refuse_encoding(uint32_t flags, const char *consumer, tspan_error *error) {
    const char *cause = flags & TSPAN_BYTESWAPPED  ? "is not in this machine's byte order"
                        : flags & TSPAN_CONJUGATED ? "has a lazy conjugate bit"
                                                   : "has a lazy negative bit";
    return REFUSE("the tensor %s, so %s would read wrong values", cause, consumer);
}

static int32_t refuse_stride(const tspan_info *info, bool is_negative, const char *consumer,
                             tspan_error *error) {
    int32_t axis = 0;
    while (is_negative ? info->strides[axis] >= 0 : info->strides[axis] % info->item_size == 0) {
        axis++;
    }
    if (is_negative) {
        return REFUSE("axis %d has a negative stride (%" PRId64
                      " bytes), which %s cannot represent",
                      axis, info->strides[axis], consumer);
    }
    return REFUSE("the stride of axis %d (%" PRId64 " bytes) is not a multiple of the item size "
                  "(%" PRId64 "), which %s cannot represent",
                  axis, info->strides[axis], info->item_size, consumer);
}

static int32_t check_strides(const tspan_tensor *source, uint32_t needs, const char *consumer,
                             tspan_error *error) {
    const tspan_info *info = &source->info;
    const uint32_t needs_dense = needs & (TSPAN_NEED_DENSE | TSPAN_NEED_ROW_MAJOR);
    if ((source->traits & TSI_HAS_NEGATIVE_STRIDE) && (needs_dense || needs & TSPAN_NEED_FORWARD)) {
        return refuse_stride(info, true, consumer, error);
    }
    if ((source->traits & TSI_HAS_PARTIAL_STRIDE) &&
        (needs_dense || needs & (TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED))) {
        return refuse_stride(info, false, consumer, error);
    }
    if (needs & TSPAN_NEED_ROW_MAJOR) {
        return REFUSE("%s needs a dense, row-major tensor, and this one's strides are not",
                      consumer);
    }
    if ((needs & TSPAN_NEED_DENSE) && !tsi_layout_is_dense(info)) {
        return REFUSE("%s needs a dense tensor, and this one's strides leave gaps or repeat items",
                      consumer);
    }
    return TSPAN_OK;
}

static inline int32_t check_alignment(const tspan_info *info, const tspan_request *request,
                                      const char *consumer, tspan_error *error) {
    int64_t alignment = request->alignment;
    if (request->flags & TSPAN_NEED_ITEM_ALIGNED) {
        /* The largest power of two in the item size; no type needs more than 16. */
        const int64_t natural = (info->item_size | 16) & -(info->item_size | 16);
        alignment = natural > alignment ? natural : alignment;
    }
    if (TSI_UNLIKELY(alignment && ((uintptr_t)info->data & (uintptr_t)(alignment - 1)))) {
        return REFUSE("%s needs an address aligned to %" PRId64 " bytes, and %p is not", consumer,
                      alignment, info->data);
    }
    return TSPAN_OK;
}

int32_t tsi_request_obstacle(const tspan_tensor *source, const tspan_request *request,
                             const char *consumer, tspan_error *error) {
    const tspan_info *info = &source->info;
    const uint32_t needs = request->flags;
    if (request->device_type && !is_usable_on(info, request->device_type, request->device_id)) {
        return REFUSE("the tensor is on device %s, and %s needs it on %s",
                      TSI_DEVICE(info->device_type, info->device_id), consumer,
                      TSI_DEVICE(request->device_type, request->device_id));
    }
    if (TSI_UNLIKELY(info->flags & TSI_ENCODING) && !(needs & TSPAN_KEEP_ENCODING)) {
        return refuse_encoding(info->flags, consumer, error);
    }
    if (!(info->flags & TSPAN_ROW_MAJOR)) {
        TSI_TRY(check_strides(source, needs, consumer, error));
    }
    TSI_TRY(check_alignment(info, request, consumer, error));
    if ((info->flags & TSPAN_READONLY) &&
        (needs & (TSPAN_NEED_WRITABLE | TSPAN_IGNORE_READONLY)) == TSPAN_NEED_WRITABLE) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the tensor is read-only, and %s could write to it; " TSI_ALLOW_A_COPY
                        ", or promise not to write with ignore_readonly=True "
                        "(TSPAN_IGNORE_READONLY)",
                        consumer);
    }
    if ((needs & TSPAN_NEED_SHARED) && !tspan_tensor_is_shared(source)) {
        return REFUSE("%s needs shared memory, which another process can map, and this is private",
                      consumer);
    }
    return TSPAN_OK;
}
