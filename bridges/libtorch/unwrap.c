/* From an AtenTensorHandle to a tensor.
 *
 * The shim has no getter for gradients or for a lazy sign or conjugate. All three show in how
 * operators treat a view of the tensor's first item, and that view also keeps the storage alive
 * whatever later happens to the original.
 */
#include "unwrap.h"

#include <inttypes.h>

#define READ(call) SUPPORT_TRY(shim_check(call, "describe the tensor", error))

static int32_t kind_read(AtenTensorHandle handle, tspan_buffer *buffer, tspan_error *error) {
    bool defined = false;
    int32_t layout = 0;
    int32_t device = 0;
    int32_t dtype = 0;
    READ(shim.is_defined(handle, &defined));
    if (!defined) {
        return support_fail(error, TSPAN_NOT_A_TENSOR, "the handle holds an undefined tensor");
    }
    READ(shim.get_layout(handle, &layout));
    if (layout != shim.strided) {
        return support_fail(error, TSPAN_REFUSED,
                            "the tensor is sparse or opaque; call to_dense first");
    }
    READ(shim.get_device_type(handle, &device));
    if (device != shim.cpu && device != shim.cuda) {
        return support_fail(
            error, TSPAN_REFUSED,
            "the tensor is on neither the CPU nor a CUDA GPU; move it to one first");
    }
    buffer->device_type = device == shim.cpu ? TSPAN_CPU : TSPAN_CUDA;
    if (device == shim.cuda) {
        READ(shim.get_device_index(handle, &buffer->device_id));
    }
    READ(shim.get_dtype(handle, &dtype));
    return shim_dtype_from_torch(dtype, &buffer->dtype, error);
}

/* `byte_strides` becomes the buffer's. `item_strides` and the shape stay torch's. */
static int32_t layout_read(AtenTensorHandle handle, tspan_buffer *buffer, int64_t *byte_strides,
                           int64_t **item_strides, tspan_error *error) {
    int64_t ndim = 0;
    int64_t *sizes = NULL;
    READ(shim.get_dim(handle, &ndim));
    if (ndim > TSPAN_MAX_NDIM) {
        return support_fail(error, TSPAN_REFUSED,
                            "the tensor has %" PRId64 " axes, and the limit is %d", ndim,
                            TSPAN_MAX_NDIM);
    }
    READ(shim.get_sizes(handle, &sizes));
    READ(shim.get_strides(handle, item_strides));
    READ(shim.get_data_ptr(handle, &buffer->data));
    const int64_t item_size = core->dtype_size(buffer->dtype);
    int64_t offset = 0;
    READ(shim.get_storage_offset(handle, &offset));
    if ((uintptr_t)buffer->data == (uintptr_t)offset * (uintptr_t)item_size) {
        buffer->data = NULL; /* a slice of storage that has no memory */
    }
    for (int64_t axis = 0; axis < ndim; axis++) {
        /* torch lets a stride be that large only where it is never stepped along. */
        if (__builtin_mul_overflow((*item_strides)[axis], item_size, &byte_strides[axis])) {
            byte_strides[axis] = 0;
        }
    }
    buffer->ndim = (int32_t)ndim;
    buffer->shape = sizes;
    buffer->strides = byte_strides;
    return TSPAN_OK;
}

/* Made with gradients on, the view is a leaf unless the tensor needs them. */
static int32_t sample_take(AtenTensorHandle handle, const tspan_buffer *buffer,
                           const int64_t *item_strides, AtenTensorHandle *sample,
                           tspan_error *error) {
    int64_t sizes[TSPAN_MAX_NDIM];
    for (int32_t axis = 0; axis < buffer->ndim; axis++) {
        sizes[axis] = buffer->shape[axis] > 0;
    }
    const bool enabled = shim.grad_mode_is_enabled();
    shim.grad_mode_set_enabled(true);
    const int32_t result = shim.as_strided(handle, sizes, item_strides, sample);
    shim.grad_mode_set_enabled(enabled);
    return shim_check(result, "view the tensor", error);
}

static int32_t gradients_drop(AtenTensorHandle *sample, uint32_t request_flags,
                              tspan_error *error) {
    uint64_t result = 0;
    SUPPORT_TRY(shim_apply("aten::is_leaf", *sample, &result, error));
    if ((uint8_t)result != 0) {
        return TSPAN_OK;
    }
    if (!(request_flags & TSPAN_DETACH)) {
        return support_refuse_gradients(error);
    }
    SUPPORT_TRY(shim_apply("aten::detach", *sample, &result, error));
    shim.delete_tensor_object(*sample);
    *sample = (AtenTensorHandle)(uintptr_t)result;
    return TSPAN_OK;
}

/* A resolving operator returns its argument unless there is something to resolve. aten::is_neg and
 * aten::is_conj would be simpler, but in inference mode they always say no. */
static int32_t laziness_read(AtenTensorHandle sample, const void *data, const char *resolver,
                             uint32_t flag, uint32_t *flags, tspan_error *error) {
    uint64_t result = 0;
    SUPPORT_TRY(shim_apply(resolver, sample, &result, error));
    AtenTensorHandle resolved = (AtenTensorHandle)(uintptr_t)result;
    void *resolved_data = NULL;
    const int32_t status =
        shim_check(shim.get_data_ptr(resolved, &resolved_data), "inspect the tensor", error);
    shim.delete_tensor_object(resolved);
    *flags |= resolved_data != data ? flag : 0;
    return status;
}

static int32_t owner_fill(const tspan_buffer *buffer, tspan_owner *owner, tspan_error *error) {
    const tspan_dtype dtype = buffer->dtype;
    if (buffer->data != NULL) {
        SUPPORT_TRY(laziness_read(owner->context, buffer->data, "aten::resolve_neg", TSPAN_NEGATED,
                                  &owner->flags, error));
        if (dtype == TSPAN_COMPLEX32 || dtype == TSPAN_COMPLEX64 || dtype == TSPAN_COMPLEX128) {
            SUPPORT_TRY(laziness_read(owner->context, buffer->data, "aten::resolve_conj",
                                      TSPAN_CONJUGATED, &owner->flags, error));
        }
    }
    return buffer->device_type == TSPAN_CUDA
               ? shim_stream_get(buffer->device_id, &owner->stream, error)
               : TSPAN_OK;
}

static void sample_release(void *sample) {
    shim.delete_tensor_object(sample);
}

int32_t unwrap(void *object, const tspan_request *request, tspan_tensor **tensor,
               tspan_error *error) {
    tspan_buffer buffer = {.size = sizeof buffer};
    int64_t byte_strides[TSPAN_MAX_NDIM];
    int64_t *item_strides = NULL;
    AtenTensorHandle sample = NULL;
    SUPPORT_TRY(shim_require(error));
    SUPPORT_TRY(kind_read(object, &buffer, error));
    SUPPORT_TRY(layout_read(object, &buffer, byte_strides, &item_strides, error));
    SUPPORT_TRY(sample_take(object, &buffer, item_strides, &sample, error));

    int32_t status = gradients_drop(&sample, request->flags, error);
    tspan_owner owner = {.size = sizeof owner, .context = sample, .release = sample_release};
    if (status == TSPAN_OK) {
        status = owner_fill(&buffer, &owner, error);
    }
    if (status == TSPAN_OK) {
        status = core->tensor_from_buffer(&buffer, &owner, tensor, error);
    }
    if (status != TSPAN_OK) {
        shim.delete_tensor_object(sample);
    }
    return status;
}
