/* Any Python object that speaks a tensor protocol, when no framework's bridge claims it. */
#include "cpython.h"

#include "calls.h"

/* PyObject_HasAttr would print what an object's __getattr__ raises, and lose a Ctrl-C.
 * PyObject_GetAttr would spend most of an import on making AttributeErrors. */
static PyObject *call_hasattr(PyObject *object, PyObject *name) {
    static PyObject *hasattr;
    if (!hasattr) {
        hasattr = tpy_find("builtins", "hasattr");
    }
    return hasattr ? PyObject_CallFunctionObjArgs(hasattr, object, name, NULL) : NULL;
}

/* The __getattr__ of a dict whose items are its attributes may give something for any name. */
static PyObject *ask_instance(PyObject *object, PyObject *name) {
    if (!PyDict_Check(object)) {
        return call_hasattr(object, name);
    }
    PyObject *value = PyObject_GenericGetAttr(object, name);
    const bool found = value != NULL;
    Py_XDECREF(value);
    return tpy_clear_error() == TSPAN_OK ? PyBool_FromLong(found) : NULL;
}

/* Looks at the class first, since merely reading such a property can be costly, or raise. */
static bool has_attribute(PyObject *object, const char *name) {
    PyObject *string = tpy_name(name);
    bool found = string && PyObject_HasAttr((PyObject *)Py_TYPE(object), string);
    if (!found && tpy_take_bool(string ? ask_instance(object, string) : NULL, &found) != TSPAN_OK) {
        tpy_catch(NULL, TSPAN_NOT_A_TENSOR, name);
    }
    return found;
}

static int32_t recognise(void *object) {
    if (PyType_Check((PyObject *)object)) {
        return 0; /* a class has its instances' attributes */
    }
    return PyCapsule_CheckExact((PyObject *)object) || PyObject_CheckBuffer(object) ||
           has_attribute(object, "__dlpack__") ||
           has_attribute(object, "__cuda_array_interface__") ||
           has_attribute(object, "__array_interface__") ||
           tpy_exchange_of((PyObject *)Py_TYPE((PyObject *)object)) != NULL ||
           has_attribute(object, "__array__");
}

static int32_t import_exchange(PyObject *object, const DLPackExchangeAPI *exchange,
                               tspan_tensor **tensor, tspan_error *error) {
    DLManagedTensorVersioned *managed = NULL;
    if (exchange->managed_tensor_from_py_object_no_sync(object, &managed) != 0 || !managed) {
        return TPY_RAISED;
    }
    tspan_owner terms = {.size = sizeof terms};
    if (managed->version.major == DLPACK_MAJOR_VERSION) {
        DLDevice device = managed->dl_tensor.device;
        if (device.device_type == kDLCUDA &&
            tpy_exchange_stream(exchange, device.device_id, &terms.stream) != TSPAN_OK) {
            int32_t status = tpy_catch(error, TSPAN_FRAMEWORK, "current_work_stream");
            if (managed->deleter) {
                managed->deleter(managed);
            }
            return status;
        }
    }
    return tpy_import_managed_from(object, managed, &terms, tensor, error);
}

/* The array goes through NumPy's bridge, and so through its checks. */
static int32_t import_array(PyObject *array, tspan_tensor **tensor, tspan_error *error) {
    static const tspan_request as_it_is = {.size = sizeof as_it_is, .flags = TSPAN_KEEP_ENCODING};
    tspan_bridge *numpy;
    SUPPORT_TRY(tpy_core->bridge_open("numpy", &numpy, error));
    const int32_t status = tpy_core->bridge_import(numpy, array, &as_it_is, tensor, error);
    return status == TSPAN_NOT_A_TENSOR
               ? support_fail(error, TSPAN_INVALID, "__array__ did not return a NumPy array")
               : status;
}

/* Nothing tells whether __array__ has given the object's own memory or a new copy. */
static int32_t import_by_conversion(PyObject *object, const tspan_request *request,
                                    tspan_tensor **tensor, tspan_error *error) {
    if (!(request->flags & TSPAN_IMPORT_MAY_COPY)) {
        return tpy_refuse_without_copy(
            "the object offers its values only through __array__, which may copy them", error);
    }
    PyObject *array = tpy_call_method(object, "__array__");
    if (!array) {
        return tpy_catch(error, TSPAN_REFUSED, "__array__");
    }
    const int32_t status = import_array(array, tensor, error);
    Py_DECREF(array);
    return status;
}

static int32_t import_without_dlpack(PyObject *object, const tspan_request *request,
                                     tspan_tensor **tensor, tspan_error *error) {
    const tspan_owner terms = {.size = sizeof terms};
    int32_t status;
    PyObject *interface = has_attribute(object, "__cuda_array_interface__")
                              ? tpy_get_optional(object, "__cuda_array_interface__")
                              : NULL;
    if (interface || PyErr_Occurred()) {
        status = tpy_import_cai(object, interface, 0, &terms, tensor, error);
    } else if (PyObject_CheckBuffer(object) && !has_attribute(object, "__array_interface__")) {
        status = tpy_import_buffer(object, 0, tensor, error);
        status = status == TPY_RAISED ? tpy_catch(error, TSPAN_REFUSED, "the buffer") : status;
    } else if ((interface = tpy_get_optional(object, "__array_interface__")) || PyErr_Occurred()) {
        status = tpy_import_array_interface(object, interface, 0, TSPAN_CPU, &terms, tensor, error);
    } else if (has_attribute(object, "__array__")) {
        status = import_by_conversion(object, request, tensor, error);
    } else {
        status = support_fail(error, TSPAN_NOT_A_TENSOR,
                              "the object offers no DLPack, CUDA array interface, buffer or array "
                              "interface");
    }
    Py_XDECREF(interface);
    return status;
}

static int32_t import_object(void *borrowed, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    PyObject *object = borrowed;
    if (PyCapsule_CheckExact(object)) {
        const tspan_owner terms = {.size = sizeof terms};
        return tpy_import_capsule(object, &terms, tensor, error);
    }
    /* __dlpack__ comes before the exchange table, which by design checks nothing and cannot know
     * of a stream that belongs to one object. */
    if (has_attribute(object, "__dlpack__")) {
        return tpy_import_protocol(object, request, 0, tensor, error);
    }
    const DLPackExchangeAPI *exchange = tpy_exchange_of((PyObject *)Py_TYPE(object));
    return exchange ? import_exchange(object, exchange, tensor, error)
                    : import_without_dlpack(object, request, tensor, error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    (void)error;
    return tpy_return(tpy_lender_of(tensor, 0), object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "python",
            .flags = TSPAN_BRIDGE_FALLBACK,
            .streams = TSPAN_STREAMS_DLPACK,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED | TSPAN_ON_MANAGED,
            .needs = TSPAN_NEED_ITEM_STRIDES,
            .function_count = CALLS_COUNT,
            .functions = calls_published,
            .recognise = recognise,
            .import_object = import_object,
            .export_tensor = export_tensor,
        },
};

TPY_DEFINE_ENTRY(BRIDGE)
