/* Numba's CUDA device arrays.
 *
 * An array names a stream, which is where its work is taken to be. But a kernel launch pays no heed
 * to its arguments' streams, so a new array is not left on its producer's. It is ordered on the
 * legacy stream, which Numba launches on by default and which all its own streams wait for.
 */
#include "cpython.h"

static PyObject *cuda;
static PyObject *array_class;
static PyObject *pointer_class;
static PyObject *address_class;

static int32_t load(tspan_error *error) {
    (void)error;
    bool found = (cuda = PyImport_ImportModule("numba.cuda")) &&
                 (array_class = tpy_find("numba.cuda.cudadrv.devicearray", "DeviceNDArray")) &&
                 (pointer_class = tpy_get(cuda, "MemoryPointer")) &&
                 (address_class = tpy_find("ctypes", "c_void_p"));
    return found ? TSPAN_OK : TPY_RAISED;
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
        PyObject *shape = owner.context ? tpy_get(object, "shape") : NULL;
        PyObject *strides = shape ? tpy_get(object, "strides") : NULL;
        PyObject *descriptor = strides ? tpy_get(object, "dtype") : NULL;
        status = tpy_import_attributes(shape, strides, descriptor, &place, &owner, tensor, error);
    }
    if (status != TSPAN_OK) {
        Py_XDECREF((PyObject *)owner.context);
    }
    Py_XDECREF(stream);
    return status;
}

/* An entry of cuda.gpus: the device, and a context manager that makes it current. */
static PyObject *find_gpu(int32_t id) {
    PyObject *gpus = tpy_get(cuda, "gpus");
    PyObject *gpu = gpus ? PySequence_GetItem(gpus, id) : NULL;
    Py_XDECREF(gpus);
    return gpu;
}

/* as_cuda_array would cost twice as much, and give the memory to whichever GPU is current. */
static PyObject *make_pointer(tspan_tensor *tensor, const tspan_info *info) {
    int32_t id = info->device_id;
    if (info->device_type == TSPAN_PINNED && read_current_gpu(&id) != TSPAN_OK) {
        return NULL;
    }
    PyObject *gpu = find_gpu(id);
    PyObject *context = tpy_call_method(gpu, "get_primary_context");
    Py_XDECREF(gpu);
    PyObject *address =
        context ? PyObject_CallFunction(address_class, "L", (long long)(intptr_t)info->data) : NULL;
    int64_t low;
    int64_t high;
    tpy_span_of(info, &low, &high);
    PyObject *pointer = address
                            ? PyObject_CallFunction(pointer_class, "ONLN", context, address,
                                                    (long long)(high - low), tpy_keeper_of(tensor))
                            : NULL;
    Py_XDECREF(context);
    return pointer;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *pointer = info->count > 0 ? make_pointer(tensor, info) : Py_NewRef(Py_None);
    PyObject *stream = NULL;
    if (pointer) {
        stream = info->stream > TSPAN_STREAM_PER_THREAD
                     ? PyObject_CallMethod(cuda, "external_stream", "L", (long long)info->stream)
                     : PyLong_FromLong(0);
    }
    PyObject *array =
        stream ? PyObject_CallFunction(array_class, "NNONO", tpy_tuple_of(info->shape, info->ndim),
                                       tpy_tuple_of(info->strides, info->ndim), descriptor, stream,
                                       pointer)
               : NULL;
    Py_XDECREF(pointer);
    return tpy_return(array, object);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *make = tpy_get(cuda, "device_array");
    PyObject *gpu = make ? find_gpu(info->device_id) : NULL;
    PyObject *arguments = gpu ? Py_BuildValue("(NOOs)", tpy_tuple_of(info->shape, info->ndim),
                                              descriptor, Py_None, info->strides ? "F" : "C")
                              : NULL;
    status = tpy_return(tpy_call_within(gpu, make, arguments), object);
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

TPY_DEFINE_ENTRY(BRIDGE)
