/* What tensorspan_python.h calls. An extension's type gets its protocols by way of a Tensor. */
#include <string.h>

#include "registry.h"

/* ---- Any framework's tensors --------------------------------------------------------------- */

/* Room for a request from a newer header, whose tail the core then judges. */
typedef union long_request {
    tspan_request request;
    char bytes[512];
} long_request;

/* The caller's request, made to drop the GIL around waits. */
static const tspan_request *complete(const tspan_request *given, long_request *room) {
    if (given != NULL && (given->size < sizeof *given || given->size > sizeof *room)) {
        return given;
    }
    room->request = tsp_request();
    if (given != NULL) {
        memcpy(room, given, given->size);
    }
    if (room->request.unlock == NULL && room->request.relock == NULL) {
        room->request.unlock = tpy_unlock;
        room->request.relock = tpy_relock;
    }
    return &room->request;
}

static tspan_tensor *import_object(PyObject *object, const tspan_request *request) {
    long_request room;
    return object != NULL ? tsp_import(object, complete(request, &room)) : NULL;
}

static tspan_bridge *bridge_like(PyObject *like) {
    tspan_bridge *bridge = like != NULL ? tsp_bridge_of(like) : NULL;
    if (like != NULL &&
        (bridge == NULL || !(tspan_bridge_describe(bridge)->flags & TSPAN_BRIDGE_FALLBACK))) {
        return bridge;
    }
    return tsp_bridge_named(tpy_name("tensorspan"));
}

static tspan_tensor *empty_like(PyObject *like, const int64_t *shape, int32_t ndim,
                                tspan_dtype dtype, const tspan_request *request) {
    tspan_bridge *bridge = bridge_like(like);
    long_request room;
    tspan_tensor *tensor = NULL;
    tspan_error error;
    if (bridge != NULL && tspan_bridge_empty(bridge, shape, ndim, dtype, complete(request, &room),
                                             &tensor, &error) != TSPAN_OK) {
        tsp_raise(&error);
    }
    return tensor;
}

static PyObject *export_like(tspan_tensor *tensor, PyObject *like) {
    tspan_bridge *bridge = bridge_like(like);
    const tspan_request request = tsp_request();
    return bridge != NULL ? tsp_export(bridge, tensor, &request) : NULL;
}

/* ---- The bridge of an extension's type ----------------------------------------------------- */

static tspan_tensor **member_of(const tsp_framework *framework, PyObject *self) {
    return (tspan_tensor **)((char *)self + framework->extension.tensor_offset);
}

static int32_t import_instance(const tsp_framework *framework, PyObject *self,
                               const tspan_request *Py_UNUSED(request), tspan_tensor **tensor,
                               tspan_error *error) {
    /* isinstance also believes an object that only claims the class. */
    if (!PyObject_TypeCheck(self, (PyTypeObject *)framework->classes)) {
        return support_fail(error, TSPAN_NOT_A_TENSOR, "the object is a proxy, not a tensor");
    }
    if (framework->extension.tensor_offset) {
        *tensor = tspan_tensor_retain(*member_of(framework, self));
        return *tensor != NULL ? TSPAN_OK
                               : support_fail(error, TSPAN_INVALID,
                                              "the object holds no tensor; make one with from_any");
    }
    tspan_buffer buffer = {.size = sizeof buffer};
    tspan_owner owner = {.size = sizeof owner};
    if (framework->extension.describe(self, &buffer, &owner) < 0) {
        return TPY_RAISED;
    }
    if (owner.release == NULL) {
        owner.context = Py_NewRef(self);
        owner.release = tpy_release;
    }
    const int32_t status = tspan_tensor_from_buffer(&buffer, &owner, tensor, error);
    if (status != TSPAN_OK) {
        owner.release(owner.context);
        if (owner.stream_release != NULL) {
            owner.stream_release(owner.stream_context);
        }
    }
    return status;
}

static PyObject *new_instance(const tsp_framework *framework, PyTypeObject *type,
                              tspan_tensor *tensor) {
    if (framework->extension.tensor_offset) {
        PyObject *self = ((allocfunc)PyType_GetSlot(type, Py_tp_alloc))(type, 0);
        if (self != NULL) {
            *member_of(framework, self) = tspan_tensor_retain(tensor);
        }
        return self;
    }
    PyObject *base = tsp_tensor_wrap(tspan_tensor_retain(tensor));
    PyObject *self =
        base != NULL ? framework->extension.wrap(type, tspan_tensor_info(tensor), base) : NULL;
    Py_XDECREF(base);
    return self;
}

static int32_t export_instance(const tsp_framework *framework, tspan_tensor *tensor,
                               void **object) {
    return tpy_return(new_instance(framework, (PyTypeObject *)framework->classes, tensor), object);
}

static const tsp_framework *framework_of(PyTypeObject *type) {
    const tsp_framework *framework = tsp_extension_for(type);
    if (framework == NULL) {
        PyErr_Format(PyExc_SystemError, "tspan_python_add_protocols has not been called for %R",
                     type);
    }
    return framework;
}

/* Not tsp_import, which could choose a bridge that would call these protocols again. */
static tspan_tensor *tensor_of(PyObject *self) {
    const tsp_framework *framework = framework_of(Py_TYPE(self));
    const tspan_request request = tsp_request();
    tspan_tensor *tensor = NULL;
    tspan_error error;
    if (framework != NULL &&
        tspan_bridge_import(framework->bridge, self, &request, &tensor, &error) != TSPAN_OK) {
        tsp_raise(&error);
    }
    return tensor;
}

/* ---- Its protocols ------------------------------------------------------------------------- */

static PyObject *view_of(PyObject *self) {
    tspan_tensor *tensor = tensor_of(self);
    return tensor != NULL ? tsp_tensor_wrap(tensor) : NULL;
}

/* Defines `name`, which calls a Tensor's `function` on the view, with the other arguments. */
#define FORWARD(name, function, parameters, ...)                                                   \
    static PyObject *name parameters {                                                             \
        PyObject *view = view_of(self);                                                            \
        PyObject *result = view != NULL ? function(view, __VA_ARGS__) : NULL;                      \
        Py_XDECREF(view);                                                                          \
        return result;                                                                             \
    }
#define FASTCALL_PARAMETERS                                                                        \
    (PyObject * self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
FORWARD(dlpack, tsp_tensor_dlpack, FASTCALL_PARAMETERS, args, nargs, kwnames)
FORWARD(array, tsp_tensor_array, FASTCALL_PARAMETERS, args, nargs, kwnames)
FORWARD(dlpack_device, tsp_tensor_dlpack_device, (PyObject * self, PyObject *unused), unused)
FORWARD(cuda_array_interface, tsp_tensor_cai, (PyObject * self, void *unused), unused)

/* The buffer's exporter is the Tensor, which holds `self`. */
static int get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    buffer->obj = NULL;
    PyObject *view = view_of(self);
    const int result = view != NULL ? tsp_tensor_get_buffer(view, buffer, flags) : -1;
    Py_XDECREF(view);
    return result;
}

/* The pickler decides how the Tensor travels: multiprocessing's sends shared memory by descriptor.
 */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(protocol)) {
    PyObject *load = tpy_find("tensorspan._extension", "load");
    PyObject *view = load != NULL ? view_of(self) : NULL;
    PyObject *state = view != NULL ? tpy_get_optional(self, "__dict__") : NULL;
    PyObject *result = PyErr_Occurred() ? NULL
                                        : Py_BuildValue("O(OO)O", load, Py_TYPE(self), view,
                                                        state != NULL ? state : Py_None);
    Py_XDECREF(state);
    Py_XDECREF(view);
    Py_XDECREF(load);
    return result;
}

/* Takes the reference to an instance of the registered type, and gives one of its subclass. */
static PyObject *as_subclass(const tsp_framework *framework, PyObject *type, PyObject *self) {
    tspan_tensor *tensor = NULL;
    if (PyObject_TypeCheck(self, (PyTypeObject *)framework->classes)) {
        tensor = tensor_of(self);
    } else {
        tsp_raise_type("the argument of from_any", "one tensor", self);
    }
    PyObject *result = tensor ? new_instance(framework, (PyTypeObject *)type, tensor) : NULL;
    tsp_release(tensor);
    Py_DECREF(self);
    return result;
}

static PyObject *from_any(PyObject *type, PyObject *args, PyObject *keywords) {
    const tsp_framework *framework = framework_of((PyTypeObject *)type);
    PyObject *object;
    if (framework == NULL || !PyArg_ParseTuple(args, "O:from_any", &object)) {
        return NULL;
    }
    PyObject *to = tpy_find("tensorspan._native", "to");
    PyObject *arguments = to != NULL ? Py_BuildValue("Os", object, framework->table.name) : NULL;
    PyObject *self = arguments != NULL ? PyObject_Call(to, arguments, keywords) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(to);
    return self == NULL || (PyObject *)Py_TYPE(self) == type ? self
                                                             : as_subclass(framework, type, self);
}

static void dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    const tsp_framework *framework = tsp_extension_for(type);
    const bool base_is_heap_type =
        PyType_GetFlags(framework ? (PyTypeObject *)framework->classes : type) &
        Py_TPFLAGS_HEAPTYPE;
    if (PyType_IS_GC(type)) {
        PyObject_GC_UnTrack(self);
    }
    if (framework != NULL && framework->extension.tensor_offset) {
        tsp_release(*member_of(framework, self));
    }
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    if (base_is_heap_type) {
        Py_DECREF(type);
    }
}

/* ---- Adding them --------------------------------------------------------------------------- */

static PyMethodDef methods[] = {
    {"__dlpack__", TSP_FASTCALL(dlpack),
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=False)\n--\n\n"
     "A DLPack capsule, ordered on the consumer's `stream`."},
    {"__dlpack_device__", dlpack_device, METH_NOARGS,
     "__dlpack_device__($self, /)\n--\n\nDLPack's (device type, device id)."},
    {"__array__", TSP_FASTCALL(array),
     "__array__($self, /, dtype=None, copy=None)\n--\n\nA NumPy array over the same memory."},
    {"__reduce_ex__", reduce, METH_O,
     "__reduce_ex__($self, protocol, /)\n--\n\n"
     "Pickle by value. multiprocessing sends shared memory by descriptor."},
    {"from_any", (PyCFunction)(void (*)(void))from_any, METH_VARARGS | METH_KEYWORDS | METH_CLASS,
     "from_any($type, obj, /, **options)\n--\n\n"
     "An instance over the memory of any tensor. The options are those of tensorspan.to."},
};

static PyGetSetDef attribute = {"__cuda_array_interface__", cuda_array_interface, NULL,
                                "For GPU memory only.", NULL};

/* Takes the reference to `descriptor`. */
static int set_default(PyObject *dict, const char *name, PyObject *descriptor) {
    int result = descriptor == NULL ? -1 : 0;
    if (descriptor != NULL && PyDict_GetItemString(dict, name) == NULL) {
        result = PyDict_SetItemString(dict, name, descriptor);
    }
    Py_XDECREF(descriptor);
    return result;
}

/* Through the type's own dict, since a static or immutable type refuses setattr. */
static int add_attributes(PyTypeObject *type) {
    PyObject *dict = PyObject_GenericGetDict((PyObject *)type, NULL);
    int result = dict ? set_default(dict, attribute.name, PyDescr_NewGetSet(type, &attribute)) : -1;
    for (size_t i = 0; result == 0 && i < sizeof methods / sizeof *methods; i++) {
        PyMethodDef *method = &methods[i];
        result = set_default(dict, method->ml_name,
                             method->ml_flags & METH_CLASS ? PyDescr_NewClassMethod(type, method)
                                                           : PyDescr_NewMethod(type, method));
    }
    Py_XDECREF(dict);
    PyType_Modified(type);
    return result;
}

/* What is wrong with a declaration, or NULL. The core checks the bridge's fields. */
static const char *find_fault(PyObject *type, const tspan_python_type *declared) {
    if (!PyType_Check(type) || declared == NULL || declared->size < sizeof *declared) {
        return "give a type, and a tspan_python_type whose `size` is set";
    }
    for (size_t i = offsetof(tspan_python_type, reserved); i < declared->size; i++) {
        if (((const char *)declared)[i] != 0) {
            return "it sets a field that this tensorspan does not know; upgrade tensorspan";
        }
    }
    if (declared->name == NULL) {
        return "`name` is NULL";
    }
    if (declared->streams != TSPAN_STREAMS_NONE && declared->streams != TSPAN_STREAMS_PER_OBJECT) {
        return "`streams` must be TSPAN_STREAMS_NONE or TSPAN_STREAMS_PER_OBJECT";
    }
    if (declared->tensor_offset ? declared->describe || declared->wrap
                                : !declared->describe || !declared->wrap) {
        return "set either `tensor_offset`, or both `describe` and `wrap`";
    }
    return NULL;
}

static int add_protocols(PyObject *type, const tspan_python_type *declared) {
    const char *fault = find_fault(type, declared);
    if (fault != NULL) {
        PyErr_Format(PyExc_ValueError, "tspan_python_add_protocols for %R: %s", type, fault);
        return -1;
    }
    const tsp_framework framework = {
        .table = {.name = declared->name,
                  .streams = declared->streams,
                  .devices = declared->devices ? declared->devices : TSPAN_ON_CPU,
                  .needs = declared->needs,
                  .host_alignment = declared->alignment,
                  .gpu_alignment = declared->alignment,
                  .max_ndim = declared->max_ndim,
                  .dtypes = declared->dtypes},
        .classes = type,
        .import_object = import_instance,
        .export_tensor = export_instance,
        .extension = *declared,
    };
    return tsp_register(&framework) < 0 ? -1 : add_attributes((PyTypeObject *)type);
}

int tsp_extension_init(PyObject *module) {
    static tspan_python_api api = {
        .size = sizeof api,
        .import_object = import_object,
        .empty_like = empty_like,
        .export_like = export_like,
        .release = tsp_release,
        .raise_error = tsp_raise,
        .add_protocols = add_protocols,
        .get_buffer = get_buffer,
        .dealloc = dealloc,
    };
    api.core = tpy_core;
    PyObject *capsule = PyCapsule_New(&api, TSPAN_PYTHON_CAPSULE, NULL);
    const int result = PyModule_AddObjectRef(module, "_C_API", capsule);
    Py_XDECREF(capsule);
    return result;
}
