/* How other libraries take a Tensor: DLPack, the CUDA Array Interface, buffers and __array__. */
#include "binding.h"

/* ---- DLPack -------------------------------------------------------------------------------- */

static int parse_pair(PyObject *value, const char *what, int32_t *first, int32_t *second) {
    if (tsp_is_given(value) &&
        !(PyTuple_Check(value) && PyArg_ParseTuple(value, "ii", first, second))) {
        return tsp_raise_type(what, "a tuple of two 32-bit ints", value);
    }
    return 0;
}

static int check_dlpack_device(PyObject *given, const tspan_request *request) {
    char name[TSPAN_NAME_SIZE];
    if (tsp_is_given(given) &&
        (request->device_id < 0 ||
         tspan_device_name(request->device_type, request->device_id, name, NULL) != TSPAN_OK)) {
        PyErr_Format(PyExc_BufferError, "dl_device %R is neither host nor CUDA memory", given);
        return -1;
    }
    return 0;
}

PyObject *tsp_tensor_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames) {
    enum { STREAM, MAX_VERSION, DL_DEVICE, COPY, COUNT };
    static tsp_signature signature = {
        "__dlpack__", 0, 0, {"stream", "max_version", "dl_device", "copy"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    int32_t major = 0, minor = 0;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        parse_pair(given[MAX_VERSION], "max_version", &major, &minor) < 0 ||
        parse_pair(given[DL_DEVICE], "dl_device", &request.device_type, &request.device_id) < 0 ||
        check_dlpack_device(given[DL_DEVICE], &request) < 0) {
        return NULL;
    }
    tspan_tensor *tensor = tsp_tensor_unwrap(self);
    if (tensor == NULL) {
        return NULL;
    }
    const tspan_info *info = tspan_tensor_info(tensor);
    request.copy = TSPAN_COPY_IF_CHANGED;
    PyObject *capsule = NULL;
    tspan_error error;
    if (tsp_parse_copy(given[COPY], &request.copy) == 0 &&
        tpy_read_dlpack_stream(given[STREAM], info, &request) == TSPAN_OK) {
        int32_t status = tpy_export_capsule(tensor, &request, major >= 1, &capsule, &error);
        if (status != TSPAN_OK && status != TPY_RAISED) {
            tsp_raise(&error);
        }
    }
    tsp_release(tensor);
    return capsule;
}

PyObject *tsp_tensor_dlpack_device(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const tspan_info *info = tsp_tensor_info(self);
    return info != NULL ? tpy_dlpack_device(info) : NULL;
}

/* ---- The CUDA Array Interface -------------------------------------------------------------- */

static PyObject *cai_dict(const tspan_cai *cai) {
    PyObject *shape = tpy_tuple_of(cai->shape, cai->ndim);
    if (shape == NULL) {
        return NULL;
    }
    PyObject *strides =
        cai->strides != NULL ? tpy_tuple_of(cai->strides, cai->ndim) : Py_NewRef(Py_None);
    PyObject *dict = Py_BuildValue("{sN sN ss s(KO) si}", "shape", shape, "strides", strides,
                                   "typestr", cai->typestr, "data", (unsigned long long)cai->data,
                                   cai->readonly ? Py_True : Py_False, "version", cai->version);
    if (dict != NULL && cai->version >= 3) {
        PyObject *stream = cai->stream > 0 ? PyLong_FromLongLong(cai->stream) : Py_NewRef(Py_None);
        if (stream == NULL || PyDict_SetItemString(dict, "stream", stream) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(stream);
    }
    return dict;
}

PyObject *tsp_tensor_cai(PyObject *object, void *Py_UNUSED(unused)) {
    tsp_tensor *self = (tsp_tensor *)object;
    /* Consumers probe with hasattr, which lets any other exception through. */
    const tspan_info *info = tspan_tensor_info(self->handle);
    if (info == NULL || (info->device_type != TSPAN_CUDA && info->device_type != TSPAN_MANAGED)) {
        return PyErr_Format(PyExc_AttributeError, "the Tensor has no __cuda_array_interface__: %s",
                            info == NULL ? "it is closed" : "it is in host memory");
    }
    if (self->lent == NULL) {
        self->lent = tspan_tensor_retain(self->handle);
    }
    tspan_cai cai = {.size = sizeof cai};
    tspan_error error;
    void *thread = tpy_unlock();
    int32_t status = tspan_tensor_to_cai(self->lent, self->cai_version, &cai, &error);
    tpy_relock(thread);
    return status == TSPAN_OK ? cai_dict(&cai) : tsp_raise(&error);
}

/* ---- The buffer protocol ------------------------------------------------------------------- */

_Static_assert(sizeof(Py_ssize_t) == 8 && sizeof(long) == 8, "a buffer borrows shape and strides");

static const char *format_of(tspan_dtype dtype) {
    static const struct {
        tspan_dtype dtype;
        char format[4];
    } formats[] = {
        {TSPAN_FLOAT32, "f"},    {TSPAN_FLOAT64, "d"},     {TSPAN_FLOAT16, "e"},
        {TSPAN_BOOL, "?"},       {TSPAN_INT8, "b"},        {TSPAN_INT16, "h"},
        {TSPAN_INT32, "i"},      {TSPAN_INT64, "l"},       {TSPAN_UINT8, "B"},
        {TSPAN_UINT16, "H"},     {TSPAN_UINT32, "I"},      {TSPAN_UINT64, "L"},
        {TSPAN_COMPLEX64, "Zf"}, {TSPAN_COMPLEX128, "Zd"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (formats[i].dtype == dtype) {
            return formats[i].format;
        }
    }
    return NULL;
}

static bool has(int flags, int wanted) {
    return (flags & wanted) == wanted;
}

static bool order_suits(const Py_buffer *view, int flags) {
    if ((has(flags, PyBUF_C_CONTIGUOUS) || !has(flags, PyBUF_STRIDES)) &&
        !PyBuffer_IsContiguous(view, 'C')) {
        return false;
    }
    return (!has(flags, PyBUF_F_CONTIGUOUS) || PyBuffer_IsContiguous(view, 'F')) &&
           (!has(flags, PyBUF_ANY_CONTIGUOUS) || PyBuffer_IsContiguous(view, 'A'));
}

/* Why the consumer cannot have this buffer; NULL if it can. */
static const char *buffer_obstacle(const tspan_info *info, const Py_buffer *view, int flags) {
    if (info->device_type == TSPAN_CUDA) {
        return "it is in GPU memory. tensorspan.copy(tensor, 'cpu') brings it to the host";
    }
    if (view->format == NULL) {
        return "buffers have no format for its type. Use tensorspan.to() or DLPack";
    }
    /* torch.asarray asks in this way, and would read the bytes as float32 whatever they are. */
    if (!has(flags, PyBUF_FORMAT)) {
        return "the consumer does not ask for its type, and could misread it. Use "
               "tensorspan.to(), or memoryview(tensor) for plain bytes";
    }
    if (has(flags, PyBUF_WRITABLE) && view->readonly) {
        return "it is read-only. tensorspan.copy(tensor) is writable";
    }
    return order_suits(view, flags) ? NULL
                                    : "it is not contiguous in the order asked for. "
                                      "tensorspan.copy(tensor) is row-major";
}

static int fill_buffer(tspan_tensor *tensor, Py_buffer *view, int flags) {
    /* NumPy takes a NULL address as a request to allocate. */
    static max_align_t nothing;
    const tspan_info *info = tspan_tensor_info(tensor);
    *view = (Py_buffer){
        .buf = info->data != NULL ? info->data : &nothing,
        .len = info->nbytes,
        .itemsize = info->item_size,
        .readonly = (info->flags & TSPAN_READONLY) != 0,
        .ndim = info->ndim,
        .format = (char *)format_of(info->dtype),
        .shape = info->ndim > 0 ? (Py_ssize_t *)info->shape : NULL,
        .strides = info->ndim > 0 ? (Py_ssize_t *)info->strides : NULL,
        .internal = tensor,
    };
    const char *obstacle = buffer_obstacle(info, view, flags);
    if (obstacle != NULL) {
        PyErr_Format(PyExc_BufferError, "the Tensor cannot be a buffer: %s", obstacle);
        return -1;
    }
    if (!has(flags, PyBUF_STRIDES)) {
        view->strides = NULL;
    }
    if (!has(flags, PyBUF_ND)) {
        view->ndim = 1;
        view->shape = NULL;
    }
    return 0;
}

static int wait_on_host(tspan_tensor *tensor) {
    tspan_request request = tsp_request();
    request.stream = TSPAN_STREAM_HOST;
    tspan_tensor *ready;
    tspan_error error;
    if (tspan_tensor_require(tensor, &request, &ready, &error) != TSPAN_OK) {
        tsp_raise(&error);
        return -1;
    }
    tspan_tensor_release(ready);
    return 0;
}

/* The buffer has a reference of its own, so it outlives close(). */
int tsp_tensor_get_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = NULL;
    tspan_tensor *tensor = tsp_tensor_unwrap(self);
    if (tensor == NULL || fill_buffer(tensor, view, flags) < 0 || wait_on_host(tensor) < 0) {
        tsp_release(tensor);
        return -1;
    }
    view->obj = Py_NewRef(self);
    return 0;
}

void tsp_tensor_release_buffer(PyObject *Py_UNUSED(self), Py_buffer *view) {
    tsp_release(view->internal);
}

/* ---- NumPy's last resort ------------------------------------------------------------------- */

/* NumPy calls this when the buffer is refused; without it, it would wrap the Tensor in an array of
 * one object. It converts the result to `dtype` by itself. */
PyObject *tsp_tensor_array(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames) {
    enum { DTYPE, COPY, COUNT };
    static tsp_signature signature = {"__array__", 0, 2, {"dtype", "copy"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0) {
        return NULL;
    }
    tspan_bridge *numpy;
    tspan_error error;
    if (tspan_bridge_open("numpy", &numpy, &error) != TSPAN_OK) {
        return tsp_raise(&error);
    }
    tspan_request request = tsp_request();
    request.copy = given[COPY] == Py_True ? TSPAN_COPY_ALWAYS : TSPAN_COPY_NEVER;
    tspan_tensor *tensor = tsp_tensor_unwrap(self);
    PyObject *array = tensor != NULL ? tsp_export(numpy, tensor, &request) : NULL;
    tsp_release(tensor);
    return array;
}
