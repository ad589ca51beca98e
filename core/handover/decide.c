/* Step one of a hand-over: share, copy or refuse, and where a copy goes. Every cause for refusing
 * to share is here, with its way out. Nothing here changes anything, though it may ask the driver.
 */
#include <inttypes.h>

#include "copy/convert.h"
#include "handover/handover.h"
#include "stream/order.h"
#include "tensor/dtype.h"
#include "tensorspan_share.h"

/* A caller who will copy wants no message, so the names in it are not made. */
#define REFUSE(reason, format, ...)                                                                \
    (error ? tsi_refuse(error, TSPAN_REASON_##reason, format "; " TSI_ALLOW_A_COPY, __VA_ARGS__)   \
           : TSPAN_REFUSED)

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
    return REFUSE(ENCODING, "the tensor %s, so %s would read wrong values", cause, consumer);
}

static int32_t refuse_stride(const tspan_info *info, bool is_negative, const char *consumer,
                             tspan_error *error) {
    int32_t axis = 0;
    while (is_negative ? info->strides[axis] >= 0 : info->strides[axis] % info->item_size == 0) {
        axis++;
    }
    if (is_negative) {
        return REFUSE(
            STRIDES, "axis %d has a negative stride (%" PRId64 " bytes), which %s cannot represent",
            axis, info->strides[axis], consumer);
    }
    return REFUSE(STRIDES,
                  "the stride of axis %d (%" PRId64 " bytes) is not a multiple of the item size "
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
        return REFUSE(STRIDES, "%s needs a dense, row-major tensor, and this one's strides are not",
                      consumer);
    }
    if ((needs & TSPAN_NEED_DENSE) && !tsi_layout_is_dense(info)) {
        return REFUSE(STRIDES,
                      "%s needs a dense tensor, and this one's strides leave gaps or repeat items",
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
        return REFUSE(ALIGNMENT, "%s needs an address aligned to %" PRId64 " bytes, and %p is not",
                      consumer, alignment, info->data);
    }
    return TSPAN_OK;
}

int32_t tsi_check_sharing(const tspan_tensor *source, const tspan_request *request,
                          const char *consumer, tspan_error *error) {
    const tspan_info *info = &source->info;
    const uint32_t needs = request->flags;
    if (TSI_UNLIKELY(request->dtype && request->dtype != info->dtype)) {
        return REFUSE(DTYPE, "%s needs %s, and the tensor is %s", consumer,
                      TSI_DTYPE(request->dtype), TSI_DTYPE(info->dtype));
    }
    if (request->device_type && !is_usable_on(info, request->device_type, request->device_id)) {
        return REFUSE(DEVICE, "the tensor is on device %s, and %s needs it on %s",
                      TSI_DEVICE(info->device_type, info->device_id), consumer,
                      TSI_DEVICE(request->device_type, request->device_id));
    }
    if (TSI_UNLIKELY(info->device_type == TSPAN_MANAGED) && request->device_type == TSPAN_CPU &&
        tsi_gpu_lacks_concurrent_managed_access(info->device_id)) {
        return REFUSE(DEVICE,
                      "cuda:%d has no concurrent managed access, so %s would crash if it touched "
                      "this managed memory on the CPU while any kernel runs",
                      info->device_id, consumer);
    }
    if (TSI_UNLIKELY(info->flags & TSI_ENCODING) && !(needs & TSPAN_KEEP_ENCODING)) {
        return refuse_encoding(info->flags, consumer, error);
    }
    if (TSI_UNLIKELY(needs & TSPAN_NEED_COLUMN_MAJOR) && !tsi_layout_is_column_major(info)) {
        return REFUSE(STRIDES,
                      "%s needs a dense, column-major tensor, and this one's strides are not",
                      consumer);
    }
    if (!(info->flags & TSPAN_ROW_MAJOR)) {
        TSI_TRY(check_strides(source, needs, consumer, error));
    }
    TSI_TRY(check_alignment(info, request, consumer, error));
    if ((info->flags & TSPAN_READONLY) &&
        (needs & (TSPAN_NEED_WRITABLE | TSPAN_IGNORE_READONLY)) == TSPAN_NEED_WRITABLE) {
        return tsi_refuse(error, TSPAN_REASON_READONLY,
                          "the tensor is read-only, and %s could write to it; " TSI_ALLOW_A_COPY
                          ", or promise not to write with TSPAN_IGNORE_READONLY",
                          consumer);
    }
    if ((needs & TSPAN_NEED_SHARED) && !tspan_tensor_is_shared(source)) {
        return REFUSE(NOT_SHARED,
                      "%s needs shared memory, which another process can map, and this is private",
                      consumer);
    }
    return TSPAN_OK;
}

/* ---- Where new memory goes ----------------------------------------------------------------- */

int32_t tsi_decide_device(const tspan_request *request, const tspan_tensor *source,
                          int32_t *device_type, int32_t *device_id, tspan_error *error) {
    const bool is_from_gpu = source && !tsi_is_host(source->info.device_type);
    *device_id = request->device_type ? request->device_id : TSPAN_ANY_GPU;
    *device_type = request->device_type;
    if (!*device_type) {
        *device_type = is_from_gpu ? TSPAN_CUDA : source ? source->info.device_type : TSPAN_CPU;
    }
    if (tsi_is_host(*device_type)) {
        *device_id = 0;
    } else if (*device_id == TSPAN_ANY_GPU && is_from_gpu) {
        *device_id = source->info.device_id;
    } else if (*device_id == TSPAN_ANY_GPU) {
        return tsi_gpu_current(device_id, error);
    }
    return TSPAN_OK;
}

/* New GPU memory is freed on its stream, so that stream must be one that outlives it. */
tspan_stream tsi_decide_stream(const tspan_request *request, const tspan_tensor *source,
                               int32_t device_id) {
    const tspan_stream asked = tsi_stream_settle(request->stream);
    if (asked == TSPAN_STREAM_LEGACY ||
        (tsi_stream_is_cuda(asked) && !(request->flags & TSPAN_TRANSIENT_STREAM))) {
        return asked;
    }
    if (source && source->stream_owner && tsi_stream_is_cuda(source->info.stream) &&
        !tsi_is_host(source->info.device_type) && source->info.device_id == device_id) {
        return source->info.stream;
    }
    return TSPAN_STREAM_LEGACY;
}

int32_t tsi_decide_allocation(const tspan_request *request, const tspan_tensor *source,
                              tsi_allocation *allocation, tspan_error *error) {
    tspan_buffer *layout = &allocation->layout;
    TSI_TRY(
        tsi_layout_nbytes(layout->shape, layout->ndim, layout->dtype, &allocation->nbytes, error));
    TSI_TRY(tsi_decide_device(request, source, &layout->device_type, &layout->device_id, error));
    allocation->stream = tsi_is_host(layout->device_type)
                             ? TSPAN_STREAM_HOST
                             : tsi_decide_stream(request, source, layout->device_id);
    return TSPAN_OK;
}

/* ---- The decision -------------------------------------------------------------------------- */

static int32_t ask_consumer(const tsi_handover *handover, const tspan_tensor *source,
                            tspan_error *error) {
    tspan_error cause;
    const int32_t status = handover->check_sharing(&source->info, &cause);
    if (status == TSPAN_REFUSED) {
        return REFUSE(FRAMEWORK, "%.900s", cause.message);
    }
    if (status != TSPAN_OK && error) {
        *error = cause;
    }
    return status;
}

/* Refuses the types and orders that no copy would give. */
static int32_t check_possible(const tsi_handover *handover, const tspan_info *info,
                              tspan_error *error) {
    const tspan_request *request = &handover->request;
    if (request->dtype && request->dtype != info->dtype) {
        if (tspan_dtype_size(request->dtype) == 0) {
            return tsi_dtype_fail(request->dtype, error);
        }
        TSI_TRY(tsi_convert_check(info->dtype, request->dtype, error));
        if (!(request->flags & TSPAN_CONVERT)) {
            return tsi_refuse(error, TSPAN_REASON_DTYPE,
                              "%s needs %s, but the tensor is %s; allow a conversion with "
                              "TSPAN_CONVERT and TSPAN_COPY_IF_NEEDED",
                              handover->consumer, TSI_DTYPE(request->dtype),
                              TSI_DTYPE(info->dtype));
        }
    }
    int32_t long_axes = 0;
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        long_axes += info->shape[axis] > 1;
    }
    const uint32_t both = TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_COLUMN_MAJOR;
    if ((request->flags & both) == both && long_axes > 1 && info->count > 0) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s takes only row-major tensors; do not ask for column-major order",
                        handover->consumer);
    }
    return TSPAN_OK;
}

int32_t tsi_decide(const tsi_handover *handover, const tspan_tensor *source, tsi_decision *decision,
                   tspan_error *error) {
    const tspan_request *request = &handover->request;
    const tspan_info *info = &source->info;
    if (TSI_UNLIKELY(request->dtype || (request->flags & TSPAN_NEED_COLUMN_MAJOR))) {
        TSI_TRY(check_possible(handover, info, error));
    }
    decision->copies = false;
    if (request->copy != TSPAN_COPY_ALWAYS) {
        const bool may_copy = request->copy == TSPAN_COPY_IF_NEEDED;
        int32_t status =
            tsi_check_sharing(source, request, handover->consumer, may_copy ? NULL : error);
        if (status == TSPAN_OK && handover->check_sharing) {
            status = ask_consumer(handover, source, error);
        }
        if (status != TSPAN_REFUSED || !may_copy) {
            return status;
        }
    }
    decision->copies = true;
    decision->allocation.layout =
        (tspan_buffer){.size = sizeof(tspan_buffer),
                       .ndim = info->ndim,
                       .shape = info->shape,
                       .dtype = request->dtype ? request->dtype : info->dtype};
    return tsi_decide_allocation(request, source, &decision->allocation, error);
}
