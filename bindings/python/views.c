/* Tensors that describe existing memory anew: the view methods, from_buffer and from_address. */
#include "binding.h"

#include <stdlib.h>

/* Ends a call that took a view of `source`, which it releases. */
static PyObject *finish(PyObject *self, tspan_tensor *source, int32_t status, tspan_tensor **view,
                        const tspan_error *error) {
    PyObject *result = status == TSPAN_OK ? tsp_tensor_wrap(*view) : tsp_raise(error);
    if (result != NULL && Py_IS_TYPE(self, tsp_tensor_type)) {
        const tsp_tensor *model = (tsp_tensor *)self;
        ((tsp_tensor *)result)->stream_owner = Py_XNewRef(model->stream_owner);
        ((tsp_tensor *)result)->cai_version = model->cai_version;
    }
    tsp_release(source);
    return result;
}

/* ---- Methods ------------------------------------------------------------------------------- */

typedef int32_t axes_view(tspan_tensor *, const int64_t *, int32_t, tspan_tensor **, tspan_error *);

static PyObject *view_by_axes(PyObject *self, PyObject *given, const char *what, axes_view *make) {
    int64_t axes[TSPAN_MAX_NDIM];
    int32_t count;
    tspan_tensor *source =
        tsp_parse_axes(given, what, axes, &count) == 0 ? tsp_tensor_unwrap(self) : NULL;
    if (source == NULL) {
        return NULL;
    }
    for (int32_t i = 0; make == tspan_tensor_permute && i < count; i++) {
        axes[i] += axes[i] < 0 && axes[i] >= -count ? count : 0;
    }
    tspan_tensor *view;
    tspan_error error;
    return finish(self, source, make(source, axes, count, &view, &error), &view, &error);
}

PyObject *tsp_tensor_reshape(PyObject *self, PyObject *shape) {
    return view_by_axes(self, shape, "shape", tspan_tensor_reshape);
}

PyObject *tsp_tensor_permute(PyObject *self, PyObject *axes) {
    return view_by_axes(self, axes, "axes", tspan_tensor_permute);
}

PyObject *tsp_tensor_slice(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"axis", "start", "stop", "step", NULL};
    int axis;
    PyObject *bounds[] = {Py_None, Py_None, Py_None};
    Py_ssize_t start, stop, step;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "i|OOO:slice", names, &axis, &bounds[0],
                                     &bounds[1], &bounds[2])) {
        return NULL;
    }
    PyObject *slice = PySlice_New(bounds[0], bounds[1], bounds[2]);
    const bool is_read = slice != NULL && PySlice_Unpack(slice, &start, &stop, &step) == 0;
    Py_XDECREF(slice);
    tspan_tensor *source = is_read ? tsp_tensor_unwrap(self) : NULL;
    if (source == NULL) {
        return NULL;
    }
    const tspan_info *info = tspan_tensor_info(source);
    axis += axis < 0 && axis >= -info->ndim ? info->ndim : 0;
    const Py_ssize_t extent = axis >= 0 && axis < info->ndim ? info->shape[axis] : 0;
    const Py_ssize_t count = PySlice_AdjustIndices(extent, &start, &stop, step);
    tspan_tensor *view;
    tspan_error error;
    return finish(self, source, tspan_tensor_slice(source, axis, start, count, step, &view, &error),
                  &view, &error);
}

PyObject *tsp_tensor_reinterpret(PyObject *self, PyObject *given) {
    tspan_dtype dtype;
    tspan_tensor *source = tsp_parse_dtype(given, &dtype) == 0 ? tsp_tensor_unwrap(self) : NULL;
    if (source == NULL) {
        return NULL;
    }
    tspan_tensor *view;
    tspan_error error;
    return finish(self, source, tspan_tensor_reinterpret(source, dtype, &view, &error), &view,
                  &error);
}

/* ---- LoD ----------------------------------------------------------------------------------- */

/* A list of each level's size, followed by all the offsets. `levels` gets their number. */
static PyObject *flatten_lod(PyObject *lod, Py_ssize_t *levels) {
    PyObject *numbers = PySequence_List(lod);
    *levels = numbers != NULL ? PyList_Size(numbers) : 0;
    for (Py_ssize_t level = 0; numbers != NULL && level < *levels; level++) {
        const Py_ssize_t end = PyList_Size(numbers);
        PyObject *size = PyList_SetSlice(numbers, end, end, PyList_GetItem(numbers, level)) == 0
                             ? PyLong_FromSsize_t(PyList_Size(numbers) - end)
                             : NULL;
        if (size == NULL || PyList_SetItem(numbers, level, size) < 0) {
            Py_CLEAR(numbers);
        }
    }
    return numbers;
}

static int64_t *read_lod(PyObject *lod, Py_ssize_t *levels, Py_ssize_t *count) {
    PyObject *numbers = flatten_lod(lod, levels);
    *count = numbers != NULL ? PyList_Size(numbers) : 0;
    int64_t *words = numbers != NULL ? PyMem_Calloc((size_t)*count + 1, sizeof *words) : NULL;
    for (Py_ssize_t i = 0; words != NULL && i < *count && !PyErr_Occurred(); i++) {
        words[i] = PyLong_AsLongLong(PyList_GetItem(numbers, i));
    }
    Py_XDECREF(numbers);
    if (words != NULL && !PyErr_Occurred()) {
        return words;
    }
    PyMem_Free(words);
    if (!PyErr_Occurred()) {
        PyErr_NoMemory();
    } else if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_SetString(PyExc_ValueError, "lod has an offset that does not fit in 64 bits");
    } else if (PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_SetString(PyExc_TypeError, "lod must be a list of lists of ints, as in [[0, 1, 3]]");
    }
    return NULL;
}

PyObject *tsp_tensor_with_lod(PyObject *self, PyObject *lod) {
    Py_ssize_t levels, count;
    int64_t *words = read_lod(lod, &levels, &count);
    tspan_tensor *source = words != NULL ? tsp_tensor_unwrap(self) : NULL;
    PyObject *result = NULL;
    if (source != NULL) {
        tspan_tensor *view;
        tspan_error error;
        const int32_t status = tspan_tensor_with_lod(source, words, (int32_t)levels, words + levels,
                                                     count - levels, &view, &error);
        result = finish(self, source, status, &view, &error);
    }
    PyMem_Free(words);
    return result;
}

/* ---- Raw memory ---------------------------------------------------------------------------- */

typedef struct layout {
    tspan_buffer buffer;
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t strides[TSPAN_MAX_NDIM];
} layout;

static int parse_layout(PyObject *shape, PyObject *dtype, PyObject *strides, layout *self) {
    tspan_buffer *buffer = &self->buffer;
    *buffer = (tspan_buffer){.size = sizeof *buffer, .shape = self->shape};
    int32_t count = 0;
    if (tsp_parse_shape(shape, self->shape, &buffer->ndim) < 0 ||
        tsp_parse_dtype(dtype, &buffer->dtype) < 0 ||
        (tsp_is_given(strides) && tsp_parse_axes(strides, "strides", self->strides, &count) < 0)) {
        return -1;
    }
    if (tsp_is_given(strides) && count != buffer->ndim) {
        PyErr_Format(PyExc_ValueError, "`strides` has %d entries, and `shape` has %d", count,
                     buffer->ndim);
        return -1;
    }
    buffer->strides = count > 0 ? self->strides : NULL;
    return 0;
}

static void release_buffer_now(void *view) {
    PyBuffer_Release(view);
    free(view);
}

static void release_buffer(void *view) {
    tpy_release_with(release_buffer_now, view);
}

/* Writing to an array of objects as numbers would crash the interpreter. A field's name, which
 * stands between colons, may have any letter. */
static bool holds_objects(PyObject *object) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_FULL_RO) < 0) {
        PyErr_Clear(); /* a type such as bfloat16 has no format */
        return false;
    }
    bool found = false;
    bool is_in_name = false;
    for (const char *code = view.format; code != NULL && *code != '\0'; code++) {
        is_in_name ^= *code == ':';
        found |= *code == 'O' && !is_in_name;
    }
    PyBuffer_Release(&view);
    return found;
}

/* A buffer's bytes, whatever numbers they are. */
static tspan_tensor *import_bytes(PyObject *object) {
    if (holds_objects(object)) {
        return (tspan_tensor *)PyErr_Format(
            PyExc_BufferError, "`buffer` holds Python objects; convert them to numbers first");
    }
    Py_buffer *view = malloc(sizeof *view);
    if (view == NULL || PyObject_GetBuffer(object, view, PyBUF_ANY_CONTIGUOUS) < 0) {
        free(view);
        return PyErr_Occurred() ? NULL : (tspan_tensor *)PyErr_NoMemory();
    }
    const tspan_buffer bytes = {.size = sizeof bytes,
                                .ndim = 1,
                                .data = view->buf,
                                .shape = &(int64_t){view->len},
                                .dtype = TSPAN_UINT8};
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = view->readonly ? TSPAN_READONLY : 0,
                               .context = view,
                               .release = release_buffer};
    tspan_tensor *tensor = NULL;
    tspan_error error;
    if (tspan_tensor_from_buffer(&bytes, &owner, &tensor, &error) != TSPAN_OK) {
        release_buffer_now(view);
        tsp_raise(&error);
    }
    return tensor;
}

static PyObject *function_from_buffer(PyObject *Py_UNUSED(module), PyObject *const *args,
                                      Py_ssize_t nargs, PyObject *kwnames) {
    enum { BUFFER, SHAPE, DTYPE, STRIDES, OFFSET, COUNT };
    static tsp_signature signature = {
        "from_buffer", 3, 3, {"buffer", "shape", "dtype", "strides", "offset"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    layout wanted;
    int64_t offset = 0;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        parse_layout(given[SHAPE], given[DTYPE], given[STRIDES], &wanted) < 0 ||
        (given[OFFSET] != NULL && tsp_parse_integer(given[OFFSET], "offset", &offset) < 0)) {
        return NULL;
    }
    PyObject *object = given[BUFFER];
    tspan_request request = tsp_request();
    request.flags = TSPAN_NEED_DENSE;
    tspan_tensor *source = PyObject_CheckBuffer(object) && !Py_IS_TYPE(object, tsp_tensor_type)
                               ? import_bytes(object)
                               : tsp_import(object, &request);
    if (source == NULL) {
        return NULL;
    }
    const tspan_buffer *buffer = &wanted.buffer;
    tspan_tensor *view;
    tspan_error error;
    const int32_t status =
        tspan_tensor_as_strided(source, buffer->shape, buffer->ndim, buffer->dtype, buffer->strides,
                                buffer->strides ? buffer->ndim : 0, offset, &view, &error);
    return finish(object, source, status, &view, &error);
}

/* An unnumbered GPU is the one that has the address. */
static int32_t import_address(tspan_buffer *buffer, const tspan_owner *owner, tspan_tensor **tensor,
                              tspan_error *error) {
    int32_t device_type;
    if (buffer->device_id == TSPAN_ANY_GPU) {
        SUPPORT_TRY(tspan_device_of(buffer->data, &device_type, &buffer->device_id, error));
        if (device_type == TSPAN_CPU && buffer->data != NULL) {
            return support_fail(error, TSPAN_INVALID,
                                "the CUDA driver does not know `address`; is `device` right?");
        }
    }
    return tspan_tensor_from_buffer(buffer, owner, tensor, error);
}

static PyObject *function_from_address(PyObject *Py_UNUSED(module), PyObject *const *args,
                                       Py_ssize_t nargs, PyObject *kwnames) {
    enum { ADDRESS, SHAPE, DTYPE, STRIDES, DEVICE, OWNER, READ_ONLY, STREAM, COUNT };
    static tsp_signature signature = {
        "from_address",
        3,
        3,
        {"address", "shape", "dtype", "strides", "device", "owner", "readonly", "stream"},
        {NULL}};
    PyObject *given[COUNT] = {NULL};
    layout wanted;
    int64_t address;
    tspan_owner owner = {.size = sizeof owner};
    tspan_request request = tsp_request();
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_integer(given[ADDRESS], "address", &address) < 0 ||
        parse_layout(given[SHAPE], given[DTYPE], given[STRIDES], &wanted) < 0 ||
        tsp_parse_device(given[DEVICE], &wanted.buffer.device_type, &wanted.buffer.device_id) < 0 ||
        tsp_parse_flag(given[READ_ONLY], TSPAN_READONLY, &owner.flags) < 0) {
        return NULL;
    }
    if (address < 0) {
        return PyErr_Format(PyExc_ValueError, "`address` is negative");
    }
    if (tsp_request_set_stream(&request, given[STREAM]) < 0) {
        return NULL;
    }
    wanted.buffer.data = (void *)(uintptr_t)address;
    owner.context = Py_XNewRef(given[OWNER]);
    owner.release = owner.context != NULL ? tpy_release : NULL;
    owner.stream = request.stream;
    owner.stream_context = request.stream_context;
    owner.stream_release = request.stream_release;
    tspan_tensor *tensor;
    tspan_error error;
    if (import_address(&wanted.buffer, &owner, &tensor, &error) != TSPAN_OK) {
        Py_XDECREF(given[OWNER]);
        tsp_request_abandon(&request);
        return tsp_raise(&error);
    }
    return tsp_tensor_wrap_result(tensor, &request);
}

PyMethodDef tsp_view_functions[] = {
    {"from_buffer", TSP_FASTCALL(function_from_buffer),
     "from_buffer(buffer, shape, dtype, *, strides=None, offset=0)\n--\n\n"
     "A Tensor over the bytes of a buffer or a dense tensor, which it keeps alive.\n\n"
     "`strides` and `offset` are in bytes. A layout that leaves the buffer is a ValueError."},
    {"from_address", TSP_FASTCALL(function_from_address),
     "from_address(address, shape, dtype, *, strides=None, device='cpu', owner=None, "
     "readonly=False, stream=None)\n--\n\n"
     "A Tensor over raw memory, which nothing can check. It keeps `owner` alive.\n\n"
     "`stream` is where work on the memory is queued."},
    {NULL, NULL, 0, NULL},
};
