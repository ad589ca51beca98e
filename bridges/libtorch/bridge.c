/* libtorch through its stable C shim, with no Python. */
#include <stdlib.h>

#include "unwrap.h"

/* A tensor's type, device and strides in torch's terms. */
typedef struct description {
    int32_t dtype;
    int32_t device_type;
    int32_t device_index;
    int64_t strides[TSPAN_MAX_NDIM];
} description;

static int32_t describe(const tspan_info *info, description *result, tspan_error *error) {
    SUPPORT_TRY(shim_require(error));
    SUPPORT_TRY(shim_dtype_to_torch(info->dtype, &result->dtype, error));
    const bool on_gpu = info->device_type == TSPAN_CUDA || info->device_type == TSPAN_MANAGED;
    result->device_type = on_gpu ? shim.cuda : shim.cpu;
    result->device_index = on_gpu ? info->device_id : -1;
    return on_gpu ? shim_cuda_require(error) : TSPAN_OK;
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    description unused;
    return describe(info, &unused, error);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    description layout;
    SUPPORT_TRY(describe(info, &layout, error));
    int64_t step = 1;
    for (int32_t axis = info->ndim - 1; axis >= 0; axis--) {
        layout.strides[axis] = step;
        /* Only a shape with no items can overflow, and then any stride will do. */
        if (__builtin_mul_overflow(step, info->shape[axis], &step) || step == 0) {
            step = 1;
        }
    }
    AtenTensorHandle handle = NULL;
    SUPPORT_TRY(shim_check(shim.empty_strided(info->ndim, info->shape, layout.strides, layout.dtype,
                                              layout.device_type, layout.device_index, &handle),
                           "allocate the tensor", error));
    *object = handle;
    return TSPAN_OK;
}

/* A failing from_blob may or may not call its deleter, so `tensor` is set only after success. */
typedef struct loan {
    tspan_tensor *tensor;
} loan;

static void loan_end(void *data, void *context) {
    (void)data;
    loan *lent = context;
    if (lent->tensor != NULL) {
        core->tensor_release(lent->tensor);
        free(lent);
    }
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = core->tensor_info(tensor);
    if (info->count == 0) {
        return allocate(info, object, error); /* from_blob never calls the deleter of NULL */
    }
    description layout;
    SUPPORT_TRY(describe(info, &layout, error));
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        /* An axis of length 1 may still have a negative stride, on which torch can abort. */
        layout.strides[axis] = info->strides[axis] < 0 ? 1 : info->strides[axis] / info->item_size;
    }
    loan *lent = calloc(1, sizeof *lent);
    if (lent == NULL) {
        return support_fail_memory(error, "a torch tensor");
    }
    AtenTensorHandle handle = NULL;
    const int32_t result = shim.from_blob(info->data, info->ndim, info->shape, layout.strides, 0,
                                          layout.dtype, layout.device_type, layout.device_index,
                                          &handle, shim.strided, NULL, 0, loan_end, lent);
    if (result != 0) {
        free(lent);
        return shim_check(result, "take the tensor", error);
    }
    lent->tensor = core->tensor_retain(tensor);
    *object = handle;
    return TSPAN_OK;
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    SUPPORT_TRY(shim_require(error));
    if (info->device_type != TSPAN_CUDA) {
        /* The shim has no default device: a tensor is on the CPU unless it is put elsewhere. */
        info->device_type = TSPAN_CPU;
        info->device_id = 0;
        info->stream = TSPAN_STREAM_HOST;
        return TSPAN_OK;
    }
    SUPPORT_TRY(shim_cuda_require(error));
    if (info->device_id == TSPAN_ANY_GPU) {
        SUPPORT_TRY(shim_check(shim.get_current_device_index(&info->device_id),
                               "give its current GPU", error));
    }
    return shim_stream_get(info->device_id, &info->stream, error);
}

/* Only libtorch makes objects of this kind. */
static int32_t recognise(void *object) {
    return object != NULL;
}

static void release_object(void *object) {
    if (shim_require(NULL) == TSPAN_OK) {
        shim.delete_tensor_object(object);
    }
}

static const tspan_bridge_table bridge = {
    .size = sizeof bridge,
    .version_major = TSPAN_VERSION_MAJOR,
    .name = "libtorch",
    .kind = "AtenTensorHandle",
    .streams = TSPAN_STREAMS_CURRENT,
    .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
    .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_FORWARD | TSPAN_NEED_ITEM_STRIDES |
             TSPAN_NEED_ITEM_ALIGNED,
    .dtypes = shim_dtypes,
    .recognise = recognise,
    .import_object = unwrap,
    .check = check,
    .export_tensor = export_tensor,
    .allocate = allocate,
    .release_object = release_object,
    .current_stream = current_stream,
};

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    core = given;
    *table = &bridge;
    return TSPAN_OK;
}
