/* What tensorspan._pickling needs from C. */
#include "binding.h"

/* Takes the reference to `source`, which is row-major and on the host, on failure too. */
static PyObject *relabel(tspan_tensor *source, tspan_buffer layout) {
    const tspan_info *info = tspan_tensor_info(source);
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = info->flags & TSPAN_READONLY,
                               .context = source,
                               .release = tpy_release_tensor};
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

PyMethodDef tsp_pickle_functions[] = {
    {"reinterpret", function_reinterpret, METH_VARARGS,
     "reinterpret(obj, shape, dtype, /)\n--\n\n"
     "The row-major bytes of `obj` on the CPU, under another shape and type. Copies if needed."},
    {NULL, NULL, 0, NULL},
};
