/* What tensorspan._bridges needs from C, and the look-ups that ask it for entry points. */
#include <stdlib.h>
#include <string.h>

#include "registry.h"

enum { MOST_DTYPES = 256, ASKED_TYPES = 16 };

/* ---- A bridge that is written in Python ---------------------------------------------------- */

/* What an import holds: `view` may give a bare address, or a memoryview that holds nothing. */
typedef struct viewed {
    tspan_tensor *tensor;
    PyObject *object;
} viewed;

static void release_viewed(void *context) {
    viewed *self = context;
    tspan_tensor_release(self->tensor);
    tpy_release(self->object);
    free(self);
}

/* Replaces the tensor, and releases it on failure. */
static int32_t add_lod(const tspan_info *like, tspan_tensor **tensor, tspan_error *error) {
    int64_t count = 0;
    for (int32_t level = 0; level < like->lod_levels; level++) {
        count += like->lod_sizes[level];
    }
    tspan_tensor *plain = *tensor;
    const int32_t status = tspan_tensor_with_lod(plain, like->lod_sizes, like->lod_levels,
                                                 like->lod_offsets, count, tensor, error);
    tspan_tensor_release(plain);
    return status;
}

static void pass_write_on(void *context) {
    tspan_tensor_mark_written(((viewed *)context)->tensor);
}

/* Takes the reference to `inner`, on failure too. */
static int32_t hold_object(tspan_tensor *inner, PyObject *object, tspan_tensor **tensor,
                           tspan_error *error) {
    viewed *held = malloc(sizeof *held);
    if (held == NULL) {
        tspan_tensor_release(inner);
        return support_fail_memory(error, "a tensor's owner");
    }
    *held = (viewed){inner, Py_NewRef(object)};
    const tspan_info *info = tspan_tensor_info(inner);
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = info->ndim,
                                 .data = info->data,
                                 .shape = info->shape,
                                 .strides = info->strides,
                                 .dtype = info->dtype,
                                 .device_type = info->device_type,
                                 .device_id = info->device_id};
    const uint32_t kept = TSPAN_READONLY | TSPAN_BYTESWAPPED | TSPAN_CONJUGATED | TSPAN_NEGATED;
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = info->flags & kept,
                               .context = held,
                               .release = release_viewed,
                               .stream = info->stream,
                               .written = pass_write_on};
    const int32_t status = tspan_tensor_from_buffer(&buffer, &owner, tensor, error);
    if (status != TSPAN_OK) {
        release_viewed(held);
        return status;
    }
    return info->lod_levels > 0 ? add_lod(info, tensor, error) : TSPAN_OK;
}

/* The function is held during the call, which may register the bridge again. */
static PyObject *call(PyObject *function, PyObject *argument) {
    Py_INCREF(function);
    PyObject *result = PyObject_CallFunctionObjArgs(function, argument, NULL);
    Py_DECREF(function);
    return result;
}

static int32_t import_view(const tsp_framework *self, PyObject *view, const tspan_request *request,
                           tspan_tensor **tensor, tspan_error *error) {
    tspan_bridge *bridge = NULL;
    int32_t status = tspan_bridge_find("PyObject", view, &bridge, error);
    if (status == TSPAN_OK && bridge == self->bridge) { /* the class speaks a protocol itself */
        status = tspan_bridge_open("python", &bridge, error);
    }
    if (status == TSPAN_OK) {
        tspan_request plain = tsp_request();
        plain.flags = (request->flags & TSPAN_DETACH) | TSPAN_KEEP_ENCODING;
        status = tspan_bridge_import(bridge, view, &plain, tensor, error);
    }
    if (status == TSPAN_NOT_A_TENSOR) {
        PyErr_Format(PyExc_TypeError, "its `view` gave %R, which tensorspan.view does not take",
                     Py_TYPE(view));
        return TPY_RAISED;
    }
    return status;
}

static int32_t import_object(const tsp_framework *self, PyObject *object,
                             const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    if (Py_EnterRecursiveCall(" while one bridge's `view` led to another")) {
        return TPY_RAISED;
    }
    PyObject *view = call(self->view, object);
    tspan_tensor *inner = NULL;
    int32_t status = view != NULL ? import_view(self, view, request, &inner, error) : TPY_RAISED;
    Py_XDECREF(view);
    Py_LeaveRecursiveCall();
    return status == TSPAN_OK ? hold_object(inner, object, tensor, error) : status;
}

static int32_t export_tensor(const tsp_framework *self, tspan_tensor *tensor, void **object) {
    PyObject *argument = tsp_tensor_wrap(tspan_tensor_retain(tensor));
    PyObject *result = argument != NULL ? call(self->wrap, argument) : NULL;
    Py_XDECREF(argument);
    if (result == Py_None) {
        Py_CLEAR(result);
        PyErr_SetString(PyExc_TypeError, "its `wrap` gave None in place of the new object");
    }
    return tpy_return(result, object);
}

static int32_t refuse_sharing(const tspan_info *Py_UNUSED(info), tspan_error *error) {
    return support_fail(error, TSPAN_REFUSED, "the framework copies whatever it is given");
}

static int read_dtypes(PyObject *given, tspan_dtype *dtypes) {
    const Py_ssize_t count = PyTuple_Size(given);
    if (count >= MOST_DTYPES) {
        PyErr_Format(PyExc_ValueError, "dtypes has more than %d types", MOST_DTYPES - 1);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (tsp_parse_dtype(PyTuple_GetItem(given, i), &dtypes[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_devices(PyObject *given, uint32_t *devices) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(given); i++) {
        int32_t type = TSPAN_CPU, id;
        if (tsp_parse_device(PyTuple_GetItem(given, i), &type, &id) < 0) {
            return -1;
        }
        *devices |= 1U << type;
    }
    return 0;
}

static PyObject *function_add_bridge(PyObject *Py_UNUSED(module), PyObject *args) {
    tsp_framework given = {.import_object = import_object, .export_tensor = export_tensor};
    tspan_bridge_table *table = &given.table;
    tspan_dtype dtypes[MOST_DTYPES] = {0};
    PyObject *given_dtypes, *given_devices;
    const char *order;
    int always_copies, accepts_readonly;
    if (!PyArg_ParseTuple(args, "sOOOO!O!zipp:add_bridge", &table->name, &given.classes,
                          &given.view, &given.wrap, &PyTuple_Type, &given_dtypes, &PyTuple_Type,
                          &given_devices, &order, &table->host_alignment, &always_copies,
                          &accepts_readonly) ||
        read_dtypes(given_dtypes, dtypes) < 0 || read_devices(given_devices, &table->devices) < 0) {
        return NULL;
    }
    table->dtypes = dtypes[0] ? dtypes : NULL;
    table->gpu_alignment = table->host_alignment;
    table->check_sharing = always_copies ? refuse_sharing : NULL;
    table->needs = accepts_readonly ? 0 : TSPAN_NEED_WRITABLE;
    if (order != NULL) {
        table->needs |= strcmp(order, "F") == 0 ? TSPAN_NEED_COLUMN_MAJOR : TSPAN_NEED_ROW_MAJOR;
    }
    return tsp_register(&given) == 0 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *function_open_plugin(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y:open_plugin", &path)) {
        return NULL;
    }
    tspan_bridge *bridge;
    tspan_error error;
    return tspan_bridge_open(path, &bridge, &error) == TSPAN_OK
               ? PyUnicode_FromString(tspan_bridge_name(bridge))
               : tsp_raise(&error);
}

int tsp_outside_bridges_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"add_bridge", function_add_bridge, METH_VARARGS,
         "add_bridge(name, cls, view, wrap, dtypes, devices, order, alignment, always_copies, "
         "accepts_readonly, /)\n--\n\nregister_bridge, once its arguments have been checked."},
        {"open_plugin", function_open_plugin, METH_VARARGS,
         "open_plugin(path, /)\n--\n\nLoad the bridge at an absolute path, and return its name."},
        {NULL, NULL, 0, NULL},
    };
    return PyModule_AddFunctions(module, functions);
}

/* ---- Entry points -------------------------------------------------------------------------- */

/* Calls a function of tensorspan._bridges, and drops the reference to `argument`. */
static int load_entry_points(const char *function, PyObject *argument) {
    PyObject *load = argument != NULL ? tpy_find("tensorspan._bridges", function) : NULL;
    PyObject *result = load != NULL ? call(load, argument) : NULL;
    Py_XDECREF(load);
    Py_XDECREF(argument);
    Py_XDECREF(result);
    return result != NULL ? 0 : -1;
}

int32_t tsp_open_bridge(const char *name, tspan_bridge **bridge, tspan_error *error) {
    const int32_t status = tspan_bridge_open(name, bridge, error);
    if (status != TSPAN_NOT_FOUND) {
        return status;
    }
    if (load_entry_points("load_named", PyUnicode_FromString(name)) < 0) {
        return support_fail(
            error, TSPAN_FRAMEWORK,
            "the entry point of the bridge \"%.100s\" failed; mend or uninstall the "
            "package that the cause names",
            name);
    }
    return tspan_bridge_open(name, bridge, error);
}

/* False if the entry points have lately been searched for this class, or if it is built in. */
static bool is_new_class(PyTypeObject *type) {
    static PyObject *asked[ASKED_TYPES];
    static unsigned oldest;
    for (int i = 0; i < ASKED_TYPES; i++) {
        if (asked[i] == (PyObject *)type) {
            return false;
        }
    }
    if (type == &PyBytes_Type || type == &PyByteArray_Type || type == &PyMemoryView_Type) {
        return false;
    }
    PyObject **slot = &asked[oldest++ % ASKED_TYPES];
    PyObject *evicted = *slot;
    *slot = Py_NewRef((PyObject *)type);
    Py_XDECREF(evicted);
    return true;
}

/* A registered class comes first: it may derive from one that a plugin knows. */
static int32_t find_loaded(PyObject *object, tspan_bridge **bridge, tspan_error *error) {
    const tsp_framework *registered = tsp_registered_for(object);
    if (registered == NULL) {
        return tspan_bridge_find("PyObject", object, bridge, error);
    }
    *bridge = registered->bridge;
    return TSPAN_OK;
}

int32_t tsp_find_bridge(PyObject *object, tspan_bridge **bridge, tspan_error *error) {
    const int32_t status = find_loaded(object, bridge, error);
    const bool is_unknown = status == TSPAN_NOT_A_TENSOR;
    const bool is_fallback =
        status == TSPAN_OK && (tspan_bridge_describe(*bridge)->flags & TSPAN_BRIDGE_FALLBACK);
    if (!(is_unknown || is_fallback) || !is_new_class(Py_TYPE(object))) {
        return status;
    }
    if (load_entry_points("load_for", Py_NewRef((PyObject *)Py_TYPE(object))) < 0) {
        return tpy_catch(error, TSPAN_FRAMEWORK, "a tensorspan.bridges entry point");
    }
    return find_loaded(object, bridge, error);
}
