/* What tensorspan._pickling needs from C. */
#include "binding.h"

/* A view of all the bytes of `source`, which is row-major. */
static PyObject *relabel(tspan_tensor *source, const tspan_buffer *layout) {
    const int64_t nbytes = tspan_tensor_info(source)->nbytes;
    uint64_t needed = (uint64_t)tspan_dtype_size(layout->dtype); /* the core refuses an overflow */
    for (int32_t axis = 0; axis < layout->ndim; axis++) {
        needed *= (uint64_t)layout->shape[axis];
    }
    if (needed != (uint64_t)nbytes) {
        return PyErr_Format(PyExc_ValueError,
                            "the shape and type need %lld bytes, and there are %lld",
                            (long long)needed, (long long)nbytes);
    }
    tspan_tensor *view;
    tspan_error error;
    return tspan_tensor_as_strided(source, layout->shape, layout->ndim, layout->dtype, NULL, 0, 0,
                                   &view, &error) == TSPAN_OK
               ? tsp_tensor_wrap(view)
               : tsp_raise(&error);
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
    PyObject *result = source != NULL ? relabel(source, &layout) : NULL;
    tsp_release(source);
    return result;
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
