/* A kernel library that serves every framework from one binary: scale(x, factor) gives a new tensor
 * of x's own framework, on x's device and the caller's stream. It includes no framework's header.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "launch.h"
#include "tensorspan.h"

static int32_t scale(PyObject *x, float factor, void **y, tspan_error *error) {
    tspan_bridge *framework;
    tspan_tensor *given = NULL, *in = NULL, *out = NULL;
    int32_t status = tspan_bridge_find("PyObject", x, &framework, error);
    if (status != TSPAN_OK || (status = tspan_bridge_import(framework, x, NULL, &given, error))) {
        return status;
    }
    /* The output comes from the caller's allocator, and is bound to the caller's stream. */
    const tspan_info *like = tspan_tensor_info(given);
    tspan_request needs = {.size = sizeof needs,
                           .flags = TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED,
                           .copy = TSPAN_COPY_IF_NEEDED,
                           .dtype = TSPAN_FLOAT32,
                           .device_type = like->device_type,
                           .device_id = like->device_id};
    status =
        tspan_bridge_empty(framework, like->shape, like->ndim, needs.dtype, &needs, &out, error);
    if (status == TSPAN_OK) {
        /* The input is ordered on that stream, and is copied only if it does not meet the needs. */
        needs.stream = tspan_tensor_info(out)->stream;
        status = tspan_tensor_require(given, &needs, &in, error);
    }
    if (status == TSPAN_OK) {
        status = launch(tspan_tensor_info(in), factor, tspan_tensor_info(out), error);
    }
    if (status == TSPAN_OK) {
        status = tspan_bridge_export(framework, out, NULL, y, error);
    }
    tspan_tensor_release(in);
    tspan_tensor_release(given);
    tspan_tensor_release(out);
    return status;
}

/* ---- The Python module ---------------------------------------------------------------------- */

static PyObject *call_scale(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *x;
    float factor;
    if (!PyArg_ParseTuple(arguments, "Of:scale", &x, &factor)) {
        return NULL;
    }
    void *y;
    tspan_error error;
    if (scale(x, factor, &y, &error) != TSPAN_OK) {
        PyObject *kind = error.status == TSPAN_NOT_A_TENSOR ? PyExc_TypeError
                         : error.status == TSPAN_REFUSED    ? PyExc_BufferError
                                                            : PyExc_RuntimeError;
        return PyErr_Format(kind, "%s", error.message);
    }
    return y;
}

PyMODINIT_FUNC PyInit_scale(void);

PyMODINIT_FUNC PyInit_scale(void) {
    static PyMethodDef functions[] = {
        {"scale", call_scale, METH_VARARGS, "scale(x, factor, /)\n--\n\nx * factor, in float32."},
        {NULL, NULL, 0, NULL},
    };
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "scale", .m_methods = functions};
    return PyModule_Create(&module);
}
