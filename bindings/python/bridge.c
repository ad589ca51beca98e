/* The bridge "tensorspan", whose framework is this package and whose objects are Tensors. */
#include "binding.h"

static int32_t recognise(void *object) {
    return Py_IS_TYPE((PyObject *)object, tsp_tensor_type);
}

static int32_t import_object(void *object, const tspan_request *Py_UNUSED(request),
                             tspan_tensor **tensor, tspan_error *error) {
    if (!recognise(object)) {
        return support_fail(error, TSPAN_NOT_A_TENSOR, "the object is not a tensorspan.Tensor");
    }
    PyGILState_STATE gil;
    int32_t status = tpy_enter(&gil, error);
    if (status != TSPAN_OK) {
        return status;
    }
    tspan_tensor *handle = tspan_tensor_retain(((tsp_tensor *)object)->handle);
    PyGILState_Release(gil);
    if (handle == NULL) {
        return support_fail(error, TSPAN_INVALID, "the Tensor is closed");
    }
    *tensor = handle;
    return TSPAN_OK;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyGILState_STATE gil;
    int32_t status = tpy_enter(&gil, error);
    if (status != TSPAN_OK) {
        return status;
    }
    return tpy_leave(gil, tpy_return(tsp_tensor_wrap(tspan_tensor_retain(tensor)), object), error);
}

static int32_t entry(const tspan_core *core, const tspan_bridge_table **table,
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
        .release_object = tpy_release,
    };
    tpy_core = core;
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
    tspan_set_collect_callback(tpy_collect_soon);
    return tpy_watch_exit() == TSPAN_OK ? 0 : -1;
}
