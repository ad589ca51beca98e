/* From the values of libtensorspan_ffi to Python objects. */
#include "calls.h"

void tsc_discard(tspan_ffi_value *result) {
    for (int64_t i = 0; result->type == TSPAN_FFI_LIST && i < result->integer; i++) {
        tsc_discard((tspan_ffi_value *)result->pointer + i);
    }
    TPY_WITH_EXCEPTION_ASIDE(tspan_ffi_value_release(result));
}

/* The other extension makes Tensors, through the bridge that it has registered. */
static PyObject *take_tensor(tspan_ffi_value *result) {
    tspan_bridge *bridge;
    void *object = NULL;
    tspan_error error;
    const bool is_made =
        tspan_bridge_open("tensorspan", &bridge, &error) == TSPAN_OK &&
        tspan_bridge_describe(bridge)->export_tensor(result->pointer, &object, &error) == TSPAN_OK;
    tspan_ffi_value_release(result);
    return is_made ? object : tsp_raise(&error);
}

static PyObject *take_list(const tspan_ffi_value *list) {
    tspan_ffi_value *items = list->pointer;
    PyObject *tuple = PyTuple_New(list->integer);
    for (Py_ssize_t i = 0; i < list->integer; i++) {
        PyObject *item = tuple != NULL ? tsc_take(&items[i]) : (tsc_discard(&items[i]), NULL);
        if (item == NULL || PyTuple_SetItem(tuple, i, item) < 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static PyObject *name_dtype(tspan_dtype dtype) {
    char name[TSPAN_NAME_SIZE];
    tspan_error error;
    return tspan_dtype_name(dtype, name, &error) == TSPAN_OK ? PyUnicode_FromString(name)
                                                             : tsp_raise(&error);
}

PyObject *tsc_take(tspan_ffi_value *value) {
    switch (value->type) {
    case TSPAN_FFI_NULL:
        return Py_NewRef(Py_None);
    case TSPAN_FFI_OBJECT: /* every bridge that this extension names is for Python objects */
        return value->pointer;
    case TSPAN_FFI_TENSOR:
        return take_tensor(value);
    case TSPAN_FFI_LIST:
        return take_list(value);
    case TSPAN_FFI_BOOL:
        return PyBool_FromLong(value->integer);
    case TSPAN_FFI_U64:
        return PyLong_FromUnsignedLongLong((uint64_t)value->integer);
    case TSPAN_FFI_F64:
        return PyFloat_FromDouble(value->real);
    case TSPAN_FFI_DTYPE:
        return name_dtype((tspan_dtype)value->integer);
    case TSPAN_FFI_PTR:
        return PyLong_FromVoidPtr(value->pointer);
    case TSPAN_FFI_STR:
        return PyUnicode_DecodeUTF8(value->pointer, value->integer, "surrogateescape");
    case TSPAN_FFI_BYTES:
        return PyBytes_FromStringAndSize(value->pointer, value->integer);
    default:
        return PyLong_FromLongLong(value->integer);
    }
}
