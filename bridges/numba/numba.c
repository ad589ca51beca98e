/* Numba's CUDA device arrays.
 *
 * An array names a stream, which is where its work is taken to be. But a kernel launch pays no heed
 * to its arguments' streams, so a new array is not left on its producer's. It is ordered on the
 * legacy stream, which Numba launches on by default and which all its own streams wait for.
 */
#include "cpython.h"

static PyObject *cuda;
static PyObject *from_interface;

static int32_t load(tspan_error *error) {
    (void)error;
    cuda = PyImport_ImportModule("numba.cuda");
    from_interface = tpy_get(cuda, "from_cuda_array_interface");
    return from_interface ? TSPAN_OK : TPY_RAISED;
}

static int32_t read_current_gpu(int32_t *gpu) {
    int64_t id = 0;
    PyObject *device = tpy_call_method(cuda, "get_current_device");
    int32_t status = tpy_take_int(tpy_get(device, "id"), &id);
    Py_XDECREF(device);
    *gpu = (int32_t)id;
    return status;
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    (void)error;
    bool settled = info->device_type == TSPAN_CUDA && info->device_id != TSPAN_ANY_GPU;
    info->device_type = TSPAN_CUDA;
    info->stream = TSPAN_STREAM_LEGACY;
    return settled ? TSPAN_OK : read_current_gpu(&info->device_id);
}

/* Mapped and managed arrays are NumPy arrays too, and their slices have only that pointer. */
static int32_t read_address(PyObject *object, void **address) {
    bool is_host_array = PyObject_CheckBuffer(object);
    PyObject *pointer = tpy_get(object, is_host_array ? "ctypes" : "device_ctypes_pointer");
    int32_t status = tpy_take_address(tpy_get(pointer, is_host_array ? "data" : "value"), address);
    Py_XDECREF(pointer);
    return status;
}

/* An array's stream is 0, a Stream, or missing. Its CAI calls 0 "nothing pending", which is wrong.
 */
static int32_t read_stream(PyObject *stream, tspan_stream *out) {
    void *handle = NULL;
    int32_t status = TSPAN_OK;
    if (stream && stream != Py_None) {
        PyObject *owned = PyLong_Check(stream) ? Py_NewRef(stream) : tpy_get(stream, "handle");
        PyObject *value = tpy_get_optional(owned, "value"); /* a ctypes pointer, in some versions */
        PyObject *number = value == Py_None   ? Py_NewRef(value)
                           : PyErr_Occurred() ? NULL
                                              : PyNumber_Long(value ? value : owned);
        status = tpy_take_address(number, &handle);
        Py_XDECREF(value);
        Py_XDECREF(owned);
    }
    *out = tpy_core->stream_from_cuda(handle);
    return status;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    tspan_buffer place = {.size = sizeof place};
    tspan_owner owner = {.size = sizeof owner, .release = tpy_release};
    if (read_address(object, &place.data) != TSPAN_OK) {
        return TPY_RAISED;
    }
    tpy_refine_place(&place);
    if (place.device_type == 0) {
        place.device_type = TSPAN_CUDA;
        if (read_current_gpu(&place.device_id) != TSPAN_OK) {
            return TPY_RAISED;
        }
    }
    PyObject *stream = tpy_get_optional(object, "stream");
    int32_t status = PyErr_Occurred() ? TPY_RAISED : read_stream(stream, &owner.stream);
    if (status == TSPAN_OK) {
        /* The array's stream can be replaced, so it is held too. */
        owner.context = PyTuple_Pack(2, (PyObject *)object, stream ? stream : Py_None);
        status = owner.context ? tpy_import_attributes(object, &place, &owner, tensor, error)
                               : TPY_RAISED;
    }
    if (status != TSPAN_OK) {
        Py_XDECREF((PyObject *)owner.context);
    }
    Py_XDECREF(stream);
    return status;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *stream = info->stream > TSPAN_STREAM_PER_THREAD ? PyLong_FromLongLong(info->stream)
                                                              : Py_NewRef(Py_None);
    PyObject *interface = Py_BuildValue(
        "{sNsNsNs(NO)sNsi}", "shape", tpy_tuple_of(info->shape, info->ndim), "strides",
        tpy_tuple_of(info->strides, info->ndim), "typestr", tpy_get(descriptor, "str"), "data",
        PyLong_FromVoidPtr(info->data), Py_False, "stream", stream, "version", 3);
    if (!interface) {
        return TPY_RAISED;
    }
    /* The last argument turns off Numba's host wait. */
    return tpy_return(
        PyObject_CallFunction(from_interface, "NNO", interface, tpy_keeper_of(tensor), Py_False),
        object);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *make = tpy_get(cuda, "device_array");
    PyObject *gpus = make ? tpy_get(cuda, "gpus") : NULL;
    PyObject *gpu = gpus ? PySequence_GetItem(gpus, info->device_id) : NULL;
    PyObject *arguments =
        gpu ? Py_BuildValue("(NO)", tpy_tuple_of(info->shape, info->ndim), descriptor) : NULL;
    status = tpy_return(tpy_call_within(gpu, make, arguments), object);
    Py_XDECREF(gpus);
    Py_XDECREF(make);
    return status;
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "numba",
            .streams = TSPAN_STREAMS_CURRENT,
            .devices = TSPAN_ON_CUDA | TSPAN_ON_PINNED | TSPAN_ON_MANAGED,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED,
            .dtypes = (const tspan_dtype[]){TPY_NUMPY_DTYPES, 0},
            .import_object = import_object,
            .export_tensor = export_tensor,
            .allocate = allocate,
            .current_stream = current_stream,
        },
    .class_module = "numba.cuda.cudadrv.devicearray",
    .class_name = "DeviceNDArrayBase",
    .load = load,
};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    return tpy_bridge_entry(&BRIDGE, core, table);
}
