/* The extension's entry, and opening libraries. */
#include "calls.h"

/* A library's constructors and the driver's compiler may run for long. */
static PyObject *open_library(PyObject *Py_UNUSED(module), PyObject *path) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded)) {
        return NULL;
    }
    const char *text = PyBytes_AsString(encoded);
    tspan_ffi_library *library;
    tspan_error error;
    void *thread = tpy_unlock();
    const int32_t status = tspan_ffi_library_open(text, &library, &error);
    tpy_relock(thread);
    Py_DECREF(encoded);
    return status == TSPAN_OK ? PyCapsule_New(library, TSC_LIBRARY_CAPSULE, NULL)
                              : tsp_raise(&error);
}

/* torch.compile reads a class's __call__, and can follow only one that is written in Python. An
 * ordinary assignment would send every call through that, at twice the cost. This one leaves the
 * slot in C, so the two must do the same. */
static PyObject *set_traced_call(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *type, *function;
    if (!PyArg_ParseTuple(args, "O!O", &PyType_Type, &type, &function)) {
        return NULL;
    }
    PyObject *attributes = PyObject_GenericGetDict(type, NULL);
    const int result =
        attributes != NULL ? PyDict_SetItemString(attributes, "__call__", function) : -1;
    Py_XDECREF(attributes);
    PyType_Modified((PyTypeObject *)type);
    return result == 0 ? Py_NewRef(Py_None) : NULL;
}

PyMODINIT_FUNC PyInit__calls(void);

PyMODINIT_FUNC PyInit__calls(void) {
    static PyMethodDef functions[] = {
        {"open_library", open_library, METH_O, "Loads a shared library, PTX, a cubin or a fatbin."},
        {"set_traced_call", set_traced_call, METH_VARARGS,
         "Gives a class a __call__ that only tracers see."},
        {NULL},
    };
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT,
        .m_name = "tensorspan._calls",
        .m_doc = "Calls through libtensorspan_ffi.",
        .m_size = -1,
        .m_methods = functions,
    };
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && tsc_callable_init(module) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
