/* NVIDIA Warp, through its array interfaces and its constructor. Vector and matrix types arrive as
 * trailing axes. */
#include "cpython.h"

#define WARP_MAX_NDIM 4

static PyObject *warp;
static PyObject *array_class;

static int32_t load(tspan_error *error) {
    (void)error;
    warp = PyImport_ImportModule("warp");
    array_class = tpy_get(warp, "array");
    return array_class ? TSPAN_OK : TPY_RAISED;
}

/* Warp's interfaces call bfloat16 "<u2". Gives TSPAN_BFLOAT16, or 0 to trust the typestr. */
static int32_t read_hidden_dtype(PyObject *object, PyObject *interface, tspan_dtype *dtype) {
    *dtype = 0;
    PyObject *typestr = PyDict_Check(interface) ? PyDict_GetItemString(interface, "typestr") : NULL;
    if (!typestr || !PyUnicode_Check(typestr) ||
        PyUnicode_CompareWithASCIIString(typestr, "<u2") != 0) {
        return TSPAN_OK;
    }
    PyObject *item = tpy_get(object, "dtype");
    PyObject *scalar = tpy_get_optional(item, "_wp_scalar_type_");
    if (item && (scalar ? scalar : item) == tpy_find_loaded("warp", "bfloat16")) {
        *dtype = TSPAN_BFLOAT16;
    }
    Py_XDECREF(scalar);
    Py_XDECREF(item);
    return PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
}

static int32_t require_gpu(tspan_error *error) {
    bool usable;
    int32_t status = tpy_take_bool(tpy_call_method(warp, "is_cuda_available"), &usable);
    if (status == TSPAN_OK && !usable) {
        return support_fail(error, TSPAN_REFUSED, "Warp has found no GPU; ask for device=\"cpu\"");
    }
    return status;
}

static PyObject *find_device(const tspan_stream_info *info) {
    if (info->device_type != TSPAN_CUDA) {
        return tpy_call_method(warp, "get_device");
    }
    return info->device_id == TSPAN_ANY_GPU
               ? tpy_call_method(warp, "get_cuda_device")
               : PyObject_CallMethod(warp, "get_cuda_device", "i", info->device_id);
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    int32_t status = info->device_type == TSPAN_CUDA ? require_gpu(error) : TSPAN_OK;
    if (status != TSPAN_OK) {
        return status;
    }
    int64_t ordinal = -1; /* the CPU's */
    PyObject *device = find_device(info);
    status = tpy_take_int(tpy_get(device, "ordinal"), &ordinal);
    if (status == TSPAN_OK && ordinal < 0) {
        *info = (tspan_stream_info){info->size, TSPAN_CPU, .stream = TSPAN_STREAM_HOST};
    } else if (status == TSPAN_OK) {
        info->device_id = (int32_t)ordinal;
        status = tpy_take_stream(tpy_get(device, "stream"), "cuda_stream", info);
    }
    Py_XDECREF(device);
    return status;
}

/* Work on a GPU array is on its device's stream. A copy into a pinned one may be pending on the
 * stream of the current GPU. */
static int32_t find_stream(PyObject *device, bool on_gpu, bool pinned, tspan_stream_info *stream,
                           tspan_error *error) {
    if (on_gpu) {
        return tpy_take_stream(tpy_get(device, "stream"), "cuda_stream", stream);
    }
    const int32_t status = pinned ? current_stream(stream, error) : TSPAN_OK;
    return status == TSPAN_REFUSED ? TSPAN_OK : status;
}

static int32_t import_interface(PyObject *object, PyObject *device, bool on_gpu, bool pinned,
                                PyObject *interface, tspan_tensor **tensor, tspan_error *error) {
    tspan_dtype dtype;
    tspan_stream_info stream = {sizeof stream, TSPAN_CUDA, .device_id = TSPAN_ANY_GPU};
    SUPPORT_TRY(read_hidden_dtype(object, interface, &dtype));
    SUPPORT_TRY(find_stream(device, on_gpu, pinned, &stream, error));
    const tspan_owner terms = {.size = sizeof terms,
                               .stream = stream.stream,
                               .stream_context = stream.context,
                               .stream_release = stream.release};
    const int32_t status = on_gpu ? tpy_import_cai(object, interface, dtype, &terms, tensor, error)
                                  : tpy_import_array_interface(object, interface, dtype,
                                                               pinned ? TSPAN_PINNED : TSPAN_CPU,
                                                               &terms, tensor, error);
    if (status != TSPAN_OK) {
        Py_XDECREF((PyObject *)stream.context);
    }
    return status;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    bool needs_gradients;
    bool pinned;
    if (tpy_take_bool(tpy_get(object, "requires_grad"), &needs_gradients) != TSPAN_OK ||
        tpy_take_bool(tpy_get(object, "pinned"), &pinned) != TSPAN_OK) {
        return TPY_RAISED;
    }
    if (needs_gradients && !(request->flags & TSPAN_DETACH)) {
        return support_refuse_gradients(error);
    }
    bool on_gpu = false;
    PyObject *device = tpy_get(object, "device");
    PyObject *interface = NULL;
    if (tpy_take_bool(tpy_get(device, "is_cuda"), &on_gpu) == TSPAN_OK) {
        interface = tpy_get(object, on_gpu ? "__cuda_array_interface__" : "__array_interface__");
    }
    const int32_t status =
        interface ? import_interface(object, device, on_gpu, pinned, interface, tensor, error)
                  : TPY_RAISED;
    Py_XDECREF(interface);
    Py_XDECREF(device);
    return status;
}

/* Its extents and strides are 32 bits wide. If a row-major copy's would not fit, nothing helps. */
static bool fits_warp(const tspan_info *info) {
    bool fits = info->ndim > 0;
    int64_t stride = info->nbytes;
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        stride = info->count > 0 ? stride / info->shape[axis] : 0;
        fits = fits && info->shape[axis] <= INT32_MAX &&
               (info->shape[axis] < 2 || stride <= INT32_MAX);
    }
    return fits;
}

static bool is_plain(const tspan_info *info) {
    return info->device_type != TSPAN_CUDA && info->dtype != TSPAN_BFLOAT16 && fits_warp(info);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (!fits_warp(info)) {
        return support_fail(
            error, TSPAN_REFUSED,
            "a Warp array has 1 to 4 axes, each shorter than 2**31 and with a stride below 2**31 "
            "bytes; reshape the tensor");
    }
    if (info->dtype == TSPAN_BFLOAT16 && !tpy_find_loaded("warp", "bfloat16")) {
        return support_fail(
            error, TSPAN_REFUSED,
            "this Warp has no dtype bfloat16; upgrade Warp, or convert the tensor first");
    }
    return info->device_type == TSPAN_CUDA ? require_gpu(error) : TSPAN_OK;
}

/* The keywords that Warp's constructor and warp.empty have in common. */
static PyObject *make_keywords(const tspan_info *info) {
    char name[TSPAN_NAME_SIZE] = "";
    tpy_core->dtype_name(info->dtype, name, NULL);
    PyObject *dtype = tpy_get_path(warp, name);
    if (!dtype) {
        return NULL;
    }
    PyObject *device = info->device_type == TSPAN_CUDA
                           ? PyUnicode_FromFormat("cuda:%d", info->device_id)
                           : Py_XNewRef(tpy_name("cpu"));
    return Py_BuildValue("{ONONON}", tpy_name("dtype"), dtype, tpy_name("device"), device,
                         tpy_name("shape"), tpy_tuple_of(info->shape, info->ndim));
}

/* Takes `value`. */
static bool add_keyword(PyObject *keywords, const char *name, PyObject *value) {
    PyObject *key = value ? tpy_name(name) : NULL;
    bool added = key && PyDict_SetItem(keywords, key, value) == 0;
    Py_XDECREF(value);
    return added;
}

static int32_t check_sharing(const tspan_info *info, tspan_error *error) {
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        if (info->shape[axis] > 1 && info->count > 0 &&
            (info->strides[axis] > INT32_MAX || info->strides[axis] < INT32_MIN)) {
            return support_fail(error, TSPAN_REFUSED,
                                "the stride of axis %d does not fit Warp's 32 bits", axis);
        }
    }
    return TSPAN_OK;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    (void)error;
    const tspan_info *info = tpy_core->tensor_info(tensor);
    PyObject *keywords = make_keywords(info);
    bool complete = keywords && add_keyword(keywords, "ptr", PyLong_FromVoidPtr(info->data)) &&
                    ((info->flags & TSPAN_ROW_MAJOR) ||
                     add_keyword(keywords, "strides", tpy_tuple_of(info->strides, info->ndim)));
    PyObject *array = tpy_call_keywords(complete ? array_class : NULL, keywords);
    /* Every view of a Warp array refers to the array that it was made from. */
    PyObject *keeper = array ? tpy_keeper_of(tensor) : NULL;
    PyObject *name = keeper ? tpy_name("_tensorspan_keeper") : NULL;
    if (!name || PyObject_SetAttr(array, name, keeper) != 0) {
        Py_CLEAR(array);
    }
    Py_XDECREF(keeper);
    return tpy_return(array, object);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    if (info->strides) {
        return support_fail(error, TSPAN_REFUSED, "Warp allocates row-major arrays only");
    }
    const bool pinned = info->device_type == TSPAN_PINNED;
    if (pinned) {
        SUPPORT_TRY(require_gpu(error));
    }
    PyObject *empty = tpy_get(warp, "empty");
    PyObject *keywords = empty ? make_keywords(info) : NULL;
    const bool complete = keywords && add_keyword(keywords, "pinned", PyBool_FromLong(pinned));
    PyObject *array = tpy_call_keywords(complete ? empty : NULL, keywords);
    Py_XDECREF(empty);
    return tpy_return(array, object);
}

static const tspan_dtype DTYPES[] = {
    TSPAN_FLOAT32, TSPAN_FLOAT64,
    TSPAN_FLOAT16, TSPAN_BFLOAT16,
    TSPAN_INT64,   TSPAN_INT32,
    TSPAN_INT16,   TSPAN_INT8,
    TSPAN_UINT64,  TSPAN_UINT32,
    TSPAN_UINT16,  TSPAN_UINT8,
    TSPAN_BOOL,    0,
};

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "warp",
            .streams = TSPAN_STREAMS_CURRENT,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED,
            .max_ndim = WARP_MAX_NDIM,
            .dtypes = DTYPES,
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = allocate,
            .current_stream = current_stream,
            .allocate_devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED,
            .check_sharing = check_sharing,
        },
    .class_module = "warp",
    .class_name = "array",
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
