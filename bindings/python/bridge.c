/* The bridge "tensorspan", whose framework is this package and whose objects are Tensors. */
#include "binding.h"

#include <stdio.h>

#include "tensorspan_bridge.h"

static int32_t fail(tspan_error *error, int32_t status, const char *message) {
    error->status = status;
    error->code = 0;
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static int32_t recognise(void *object) {
    return Py_IS_TYPE((PyObject *)object, tsp_tensor_type);
}

static int32_t import_object(void *object, const tspan_request *Py_UNUSED(request),
                             tspan_tensor **tensor, tspan_error *error) {
    if (!recognise(object)) {
        return fail(error, TSPAN_NOT_A_TENSOR, "the object is not a tensorspan.Tensor");
    }
    PyGILState_STATE state;
    if (!tsp_enter(&state)) {
        return fail(error, TSPAN_FRAMEWORK, "Python is exiting");
    }
    tspan_tensor *handle = tspan_tensor_retain(((tsp_tensor *)object)->handle);
    tsp_leave(state);
    if (handle == NULL) {
        return fail(error, TSPAN_INVALID, "the Tensor is closed");
    }
    *tensor = handle;
    return TSPAN_OK;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyGILState_STATE state;
    if (!tsp_enter(&state)) {
        return fail(error, TSPAN_FRAMEWORK, "Python is exiting");
    }
    PyObject *wrapper = tsp_tensor_wrap(tspan_tensor_retain(tensor));
    if (wrapper == NULL) {
        PyErr_Clear();
    }
    tsp_leave(state);
    if (wrapper == NULL) {
        return fail(error, TSPAN_NO_MEMORY, "out of memory for a tensorspan.Tensor");
    }
    *object = wrapper;
    return TSPAN_OK;
}

static int32_t entry(const tspan_core *Py_UNUSED(core), const tspan_bridge_table **table,
                     tspan_error *Py_UNUSED(error)) {
    static const tspan_bridge_table declared = {
        .size = sizeof declared,
        .version_major = TSPAN_VERSION_MAJOR,
        .name = "tensorspan",
        .kind = "PyObject",
        .streams = TSPAN_STREAMS_PER_OBJECT,
        .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED | TSPAN_ON_MANAGED,
        .recognise = recognise,
        .import_object = import_object,
        .export_tensor = export_tensor,
        .release_object = tsp_object_release,
    };
    *table = &declared;
    return TSPAN_OK;
}

int tsp_bridge_init(void) {
    tspan_bridge *bridge;
    tspan_error error;
    if (tspan_bridge_register(entry, &bridge, &error) != TSPAN_OK) {
        PyErr_Format(PyExc_ImportError, "%s", error.message);
        return -1;
    }
    return 0;
}
