/* One tensor as a descriptor or as bytes: to_fd, from_fd, and what pickle needs. */
#include "sharing.h"

#include <unistd.h>

static PyObject *function_to_fd(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t nargs, PyObject *kwnames) {
    enum { OBJ, DETACH, COUNT };
    static tsp_signature signature = {"to_fd", 1, 1, {"obj", "detach"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_flag(given[DETACH], TSPAN_DETACH, &request.flags) < 0) {
        return NULL;
    }
    tspan_tensor *tensor = tsp_import(given[OBJ], &request);
    if (tensor == NULL) {
        return NULL;
    }
    int32_t fd;
    char description[TSPAN_DESCRIPTION_SIZE];
    int64_t size;
    tspan_error error;
    void *thread = tpy_unlock();
    int32_t status = tspan_tensor_to_fd(tensor, &fd, description, &size, &error);
    tpy_relock(thread);
    tsp_release(tensor);
    if (status != TSPAN_OK) {
        return tsp_raise(&error);
    }
    PyObject *result = Py_BuildValue("(iy#)", fd, description, (Py_ssize_t)size);
    if (result == NULL) {
        close(fd);
    }
    return result;
}

static PyObject *function_from_fd(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t nargs, PyObject *kwnames) {
    enum { FD, DESCRIPTION, COUNT };
    static tsp_signature signature = {"from_fd", 2, 2, {"fd", "description"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    int32_t fd;
    Py_buffer description;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_fd(given[FD], &fd) < 0 ||
        PyObject_GetBuffer(given[DESCRIPTION], &description, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    tspan_tensor *tensor;
    tspan_error error;
    void *thread = tpy_unlock();
    int32_t status = tspan_tensor_from_fd(fd, description.buf, description.len, &tensor, &error);
    tpy_relock(thread);
    PyBuffer_Release(&description);
    return status == TSPAN_OK ? tsp_tensor_wrap(tensor) : tsp_raise(&error);
}

static void release_handle(void *handle) {
    tspan_tensor_release(handle);
}

/* Takes the reference to `source`, which is row-major and on the host, on failure too. */
static PyObject *relabel(tspan_tensor *source, tspan_buffer layout) {
    const tspan_info *info = tspan_tensor_info(source);
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = info->flags & TSPAN_READONLY,
                               .context = source,
                               .release = release_handle};
    layout.data = info->data;
    tspan_tensor *tensor;
    tspan_error error;
    if (tspan_tensor_from_buffer(&layout, &owner, &tensor, &error) != TSPAN_OK) {
        tsp_release(source);
        return tsp_raise(&error);
    }
    int64_t nbytes = tspan_tensor_info(tensor)->nbytes;
    if (nbytes != info->nbytes) {
        PyErr_Format(PyExc_ValueError, "the shape and type need %lld bytes, and there are %lld",
                     (long long)nbytes, (long long)info->nbytes);
        tsp_release(tensor);
        return NULL;
    }
    return tsp_tensor_wrap(tensor);
}

static PyObject *function_reinterpret(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *object, *given_shape, *given_dtype;
    int64_t shape[TSPAN_MAX_NDIM];
    tspan_buffer layout = {.size = sizeof layout, .shape = shape};
    if (!PyArg_ParseTuple(args, "OOO:reinterpret", &object, &given_shape, &given_dtype) ||
        tsp_parse_shape(given_shape, shape, &layout.ndim) < 0 ||
        tsp_parse_dtype(given_dtype, &layout.dtype) < 0) {
        return NULL;
    }
    const int64_t sizes = tspan_dtype_size(layout.dtype) | 16;
    tspan_request request = tsp_request();
    request.flags = TSPAN_NEED_ROW_MAJOR;
    request.copy = TSPAN_COPY_IF_NEEDED;
    request.alignment = (int32_t)(sizes & -sizes);
    request.device_type = TSPAN_CPU;
    tspan_tensor *source = tsp_import(object, &request);
    return source != NULL ? relabel(source, layout) : NULL;
}

PyObject *tsp_tensor_reduce(PyObject *self, PyObject *protocol) {
    PyObject *pickling = PyImport_ImportModule("tensorspan._pickling");
    if (pickling == NULL) {
        return NULL;
    }
    PyObject *result = PyObject_CallMethod(pickling, "reduce", "OO", self, protocol);
    Py_DECREF(pickling);
    return result;
}

static PyMethodDef functions[] = {
    {"to_fd", TSP_FASTCALL(function_to_fd),
     "to_fd(obj, *, detach=False)\n--\n\n"
     "A shared tensor as (descriptor, description), to pass over your own socket.\n\n"
     "You close the descriptor. Waits for the tensor's pending work."},
    {"from_fd", TSP_FASTCALL(function_from_fd),
     "from_fd(fd, description)\n--\n\n"
     "The Tensor that to_fd() described, in any process. The descriptor stays yours."},
    {"reinterpret", function_reinterpret, METH_VARARGS,
     "reinterpret(obj, shape, dtype, /)\n--\n\n"
     "The row-major bytes of `obj` on the CPU, under another shape and type. Copies if needed."},
    {NULL, NULL, 0, NULL},
};

int tsp_sharing_init(PyObject *module) {
    if (tsp_endpoint_init() < 0 || tsp_channel_init(module) < 0 || tsp_listener_init(module) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
