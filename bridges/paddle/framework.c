#include "framework.h"

#include <stdlib.h>
#include <string.h>

paddle_framework paddle;

int32_t paddle_load(void) {
    paddle_framework found = {.module = PyImport_ImportModule("paddle")};
    found.core = tpy_get_path(found.module, "base.core");
    PyObject *tensor_class = found.core ? tpy_get(found.module, "Tensor") : NULL;
    if (!tensor_class ||
        tpy_take_bool(tpy_call_method(found.module, "is_compiled_with_cuda"), &found.has_cuda) ||
        tpy_take_bool(tpy_call_method(found.module, "is_compiled_with_rocm"), &found.has_rocm)) {
        Py_XDECREF(tensor_class);
        Py_XDECREF(found.core);
        Py_XDECREF(found.module);
        return TPY_RAISED;
    }
    found.has_cuda &= !found.has_rocm; /* a ROCm build claims both */
    found.tensor_class = (PyTypeObject *)tensor_class;
    found.exchange = tpy_exchange_of(tensor_class);
    paddle = found;
    return TSPAN_OK;
}

int32_t paddle_is_eager(bool *is_eager) {
    return tpy_take_bool(tpy_call_method(paddle.module, "in_dynamic_mode"), is_eager);
}

/* ---- GPUs and streams ---------------------------------------------------------------------- */

int32_t paddle_require_cuda(tspan_error *error) {
    if (paddle.has_cuda) {
        return TSPAN_OK;
    }
    return support_fail(error, TSPAN_REFUSED,
                        "this Paddle %s; install a CUDA build, or ask for device=\"cpu\"",
                        paddle.has_rocm ? "was built for ROCm, which tensorspan does not support"
                                        : "cannot use CUDA");
}

int32_t paddle_current_gpu(int32_t *gpu) {
    PyObject *device = tpy_call_method(paddle.module, "get_device");
    const char *name = device ? PyUnicode_AsUTF8AndSize(device, NULL) : NULL;
    *gpu =
        name && strncmp(name, "gpu:", 4) == 0 ? (int32_t)strtol(name + 4, NULL, 10) : TSPAN_ANY_GPU;
    Py_XDECREF(device);
    return name ? TSPAN_OK : TPY_RAISED;
}

/* The exchange table gives only the handle. This gives the very object that owns a stream which the
 * program has made, so holding it keeps the stream from being destroyed. */
int32_t paddle_current_stream(int32_t gpu, tspan_stream_info *info) {
    if (gpu == TSPAN_ANY_GPU) {
        SUPPORT_TRY(paddle_current_gpu(&gpu));
    }
    info->device_id = gpu == TSPAN_ANY_GPU ? 0 : gpu;
    return tpy_take_stream(
        PyObject_CallMethod(paddle.core, "_get_current_stream", "i", info->device_id),
        "cuda_stream", info);
}

/* ---- New tensors --------------------------------------------------------------------------- */

static void run_deleter(const paddle_managed *managed) {
    if (managed->deleter) {
        managed->deleter(managed->context);
    }
}

static void delete_versioned(DLManagedTensorVersioned *versioned) {
    run_deleter(versioned->manager_ctx);
}

static void delete_legacy(DLManagedTensor *legacy) {
    run_deleter(legacy->manager_ctx);
}

static DLDevice label_of(const tspan_info *info) {
    if (info->device_type == TSPAN_CUDA) {
        return (DLDevice){kDLCUDA, info->device_id};
    }
    const bool is_pinned = info->device_type == TSPAN_PINNED && paddle.has_cuda;
    return (DLDevice){is_pinned ? kDLCUDAHost : kDLCPU, 0};
}

/* Paddle takes a tensor for contiguous only with the very strides that it would give it, so a
 * row-major one is given none. */
static DLTensor describe(const tspan_info *info, int64_t *strides) {
    const bool is_strided = info->strides && info->count > 0 && !(info->flags & TSPAN_ROW_MAJOR);
    for (int32_t axis = 0; is_strided && axis < info->ndim; axis++) {
        strides[axis] = info->shape[axis] > 1 ? info->strides[axis] / info->item_size : 1;
    }
    return (DLTensor){.data = info->data,
                      .device = label_of(info),
                      .ndim = info->ndim,
                      .dtype = {(uint8_t)info->dtype, (uint8_t)(info->item_size * 8), 1},
                      .shape = (int64_t *)info->shape,
                      .strides = is_strided ? strides : NULL};
}

/* A new paddle.Tensor with no items. Its constructor would leak, and crash in static mode. */
static PyObject *make_blank(void) {
    bool is_eager;
    PyObject *empty = tpy_get_path(paddle.module, "_C_ops.empty");
    if (!empty || paddle_is_eager(&is_eager) != TSPAN_OK) {
        Py_XDECREF(empty);
        return NULL;
    }
    PyObject *dtype = tpy_get(paddle.module, "float32");
    PyObject *place = dtype ? tpy_call_method(paddle.module, "CPUPlace") : NULL;
    PyObject *arguments = Py_BuildValue("([i]NN)", 0, dtype, place);
    PyObject *tensor = NULL;
    if (arguments && is_eager) {
        tensor = PyObject_CallObject(empty, arguments);
    } else if (arguments) {
        PyObject *dygraph = tpy_get_path(paddle.module, "base.dygraph");
        tensor = tpy_call_within(tpy_call_method(dygraph, "guard"), empty, Py_NewRef(arguments));
        Py_XDECREF(dygraph);
    }
    Py_XDECREF(arguments);
    Py_DECREF(empty);
    return tensor;
}

/* The import comes last: if it were dropped after a failure, it would run the address's deleter. */
static PyObject *wrap_capsule(paddle_managed *managed, const DLTensor *description) {
    PyObject *tensor = make_blank();
    PyObject *inner = tpy_call_method(tensor, "get_tensor");
    DLManagedTensor *legacy = &managed->legacy;
    *legacy = (DLManagedTensor){*description, managed, delete_legacy};
    PyObject *dense = inner ? PyObject_CallMethod(paddle.core, "from_dlpack", "N",
                                                  PyCapsule_New(legacy, "dltensor", NULL))
                            : NULL;
    PyObject *result =
        dense ? PyObject_CallMethod(inner, "_share_data_nocheck_with", "N", dense) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(inner);
    if (!result) {
        Py_CLEAR(tensor);
    }
    return tensor;
}

PyObject *paddle_wrap(paddle_managed *managed, const tspan_info *info) {
    int64_t strides[PADDLE_MAX_NDIM]; /* Paddle copies them, and the shape */
    const DLTensor description = describe(info, strides);
    if (!paddle.exchange) {
        return wrap_capsule(managed, &description);
    }
    DLManagedTensorVersioned *versioned = &managed->versioned;
    versioned->version.major = DLPACK_MAJOR_VERSION;
    versioned->dl_tensor = description;
    versioned->manager_ctx = managed;
    versioned->deleter = delete_versioned;
    void *tensor;
    return paddle.exchange->managed_tensor_to_py_object_no_sync(versioned, &tensor) ? NULL : tensor;
}

static paddle_managed unowned;

PyObject *paddle_make_empty(const tspan_info *info) {
    return paddle_wrap(&unowned, info);
}

/* No operator is run, so this works for every type, in static mode and under auto_cast. */
PyObject *paddle_share(PyObject *flat, const tspan_info *info) {
    tspan_info layout = *info;
    layout.data = &unowned; /* an address that no loan has; it is never read */
    PyObject *tensor = flat ? paddle_wrap(&unowned, &layout) : NULL;
    PyObject *name = tensor ? tpy_name("_share_buffer_to") : NULL;
    PyObject *result = name ? PyObject_CallMethodObjArgs(flat, name, tensor, NULL) : NULL;
    if (!result) {
        Py_CLEAR(tensor);
    }
    Py_XDECREF(result);
    return tensor;
}
