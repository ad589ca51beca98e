/* A template for a bridge. Its framework is Python's ctypes, whose tensors are nested arrays such
 * as (c_float * 3 * 2)(). It links nothing: the core and the interpreter are in the process
 * already. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdio.h>
#include <string.h>

#include "tensorspan_bridge.h"

static const tspan_core *core;

static const tspan_dtype dtypes[] = {TSPAN_FLOAT32, TSPAN_FLOAT64, TSPAN_INT32, TSPAN_UINT8, 0};
static const char *const classes[] = {"c_float", "c_double", "c_int32", "c_uint8"};
static const char letters[] = "fdiB"; /* in a buffer's format */

static int32_t fail(tspan_error *error, int32_t status, const char *message) {
    *error = (tspan_error){.status = status};
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

/* Turns the Python exception that is set into an error: none may stay set after a callback. */
static int32_t fail_as_python_did(tspan_error *error) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *printed = PyObject_Str(value);
    const char *text = printed ? PyUnicode_AsUTF8AndSize(printed, NULL) : NULL;
    fail(error, TSPAN_FRAMEWORK, text ? text : "ctypes failed");
    Py_XDECREF(printed);
    PyErr_Restore(type, value, traceback);
    PyErr_Clear();
    return TSPAN_FRAMEWORK;
}

/* Releases come on any thread, and may come after the interpreter has gone. */
static void release_object(void *object) {
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF((PyObject *)object);
        PyGILState_Release(gil);
    }
}

/* It is asked about every object, so it never imports the framework. */
static int32_t recognise(void *object) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "_ctypes");
    PyObject *base = module ? PyObject_GetAttrString(module, "Array") : NULL;
    const int is_ours = base && PyObject_IsInstance(object, base) > 0;
    Py_XDECREF(base);
    PyErr_Clear();
    PyGILState_Release(gil);
    return is_ours;
}

/* ---- From ctypes ---------------------------------------------------------------------------- */

static int32_t import_view(PyObject *array, const Py_buffer *view, tspan_tensor **tensor,
                           tspan_error *error) {
    const char *letter = view->format[0] == (PY_LITTLE_ENDIAN ? '<' : '>') && view->format[1]
                             ? strchr(letters, view->format[1])
                             : NULL;
    if (!letter) {
        return fail(error, TSPAN_REFUSED, "use an array of c_float, c_double, c_int32 or c_uint8");
    }
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .data = view->buf,
                                 .ndim = view->ndim,
                                 .shape = (const int64_t *)view->shape,
                                 .dtype = dtypes[letter - letters]};
    const tspan_owner owner = {.size = sizeof owner, .context = array, .release = release_object};
    const int32_t status = core->tensor_from_buffer(&buffer, &owner, tensor, error);
    if (status == TSPAN_OK) {
        Py_INCREF(array); /* ownership passes on success only */
    }
    return status;
}

static int32_t import_object(void *object, const tspan_request *Py_UNUSED(request),
                             tspan_tensor **tensor, tspan_error *error) {
    if (!recognise(object)) {
        return fail(error, TSPAN_NOT_A_TENSOR, "the object is not a ctypes array");
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_buffer view;
    int32_t status;
    if (PyObject_GetBuffer(object, &view, PyBUF_ND | PyBUF_FORMAT) < 0) {
        status = fail_as_python_did(error);
    } else {
        status = import_view(object, &view, tensor, error);
        PyBuffer_Release(&view);
    }
    PyGILState_Release(gil);
    return status;
}

/* ---- To ctypes ------------------------------------------------------------------------------ */

/* For what the table cannot declare. */
static int32_t check(const tspan_info *info, tspan_error *error) {
    return info->ndim > 0
               ? TSPAN_OK
               : fail(error, TSPAN_REFUSED, "a ctypes array needs an axis; reshape first");
}

/* c_float * 3 * 2 for float32 of shape (2, 3). The core lets only declared types come here. */
static PyObject *class_for(const tspan_info *info) {
    int index = 0;
    while (dtypes[index] != info->dtype) {
        index++;
    }
    PyObject *module = PyImport_ImportModule("ctypes");
    PyObject *class = module ? PyObject_GetAttrString(module, classes[index]) : NULL;
    Py_XDECREF(module);
    for (int32_t axis = info->ndim - 1; class && axis >= 0; axis--) {
        PyObject *item = class;
        class = PySequence_Repeat(item, info->shape[axis]);
        Py_DECREF(item);
    }
    return class;
}

static void release_tensor(PyObject *capsule) {
    core->tensor_release(PyCapsule_GetPointer(capsule, NULL));
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = core->tensor_info(tensor);
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *class = class_for(info);
    PyObject *array =
        class ? PyObject_CallMethod(class, "from_address", "n", (Py_ssize_t)info->data) : NULL;
    /* The tensor is only borrowed, so the array holds a reference of its own. */
    PyObject *keeper = array ? PyCapsule_New(tensor, NULL, release_tensor) : NULL;
    if (keeper) {
        core->tensor_retain(tensor);
    }
    int32_t status = TSPAN_OK;
    if (keeper && PyObject_SetAttrString(array, "_keeper", keeper) == 0) {
        *object = Py_NewRef(array);
    } else {
        status = fail_as_python_did(error);
    }
    Py_XDECREF(keeper);
    Py_XDECREF(array);
    Py_XDECREF(class);
    PyGILState_Release(gil);
    return status;
}

/* ---- What the core decides from ------------------------------------------------------------- */

static const tspan_bridge_table declared = {
    .size = sizeof declared,
    .version_major = TSPAN_VERSION_MAJOR,
    .name = "ctypes",
    .kind = "PyObject",
    .streams = TSPAN_STREAMS_NONE,
    .devices = TSPAN_ON_CPU,
    .needs = TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_WRITABLE,
    .dtypes = dtypes,
    .recognise = recognise,
    .import_object = import_object,
    .check = check,
    .export_tensor = export_tensor,
    .release_object = release_object,
};

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **table,
                           tspan_error *Py_UNUSED(error)) {
    core = given;
    *table = &declared;
    return TSPAN_OK;
}
