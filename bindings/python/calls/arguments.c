/* From Python objects to the values of libtensorspan_ffi. */
#include "calls.h"

#include <stdio.h>

static int raise_type(const tsc_call *call, const char *expected, PyObject *object) {
    char what[300];
    snprintf(what, sizeof what, "%.100s: %s %zd%s%.100s%s", call->info->name, call->role,
             call->position + 1, *call->name ? " (" : "", call->name, *call->name ? ")" : "");
    return tsp_raise_type(what, expected, object);
}

/* Takes the reference, which may be NULL with an exception set. */
static int keep(tsc_call *call, PyObject *object) {
    if (object != NULL && call->kept == NULL) {
        call->kept = PyList_New(0);
    }
    const int result =
        object != NULL && call->kept != NULL ? PyList_Append(call->kept, object) : -1;
    Py_XDECREF(object);
    return result;
}

tspan_ffi_value *tsc_allocate(tsc_call *call, Py_ssize_t count) {
    PyObject *room = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(tspan_ffi_value));
    return keep(call, room) == 0 ? (tspan_ffi_value *)PyBytes_AsString(room) : NULL;
}

/* ---- Tensors ------------------------------------------------------------------------------- */

enum { GUESSES = 16 };

/* Bridges by the address of a type. Each is only a guess, which a call corrects if the bridge
 * disowns the object, so no type has to be held. A fallback disowns nothing, and is left out. */
static struct guess {
    const void *type;
    tspan_bridge *bridge;
} guesses[GUESSES];

static struct guess *guess_for(const void *type) {
    return &guesses[((uint64_t)(uintptr_t)type * 0x9E3779B97F4A7C15U >> 32) % GUESSES];
}

/* Sets `bridge` to NULL if the object is no tensor. */
static int find_bridge(PyObject *object, tspan_bridge **bridge) {
    struct guess *guess = guess_for(Py_TYPE(object));
    *bridge = guess->bridge;
    if (guess->type == Py_TYPE(object)) {
        return 0;
    }
    *bridge = NULL;
    tspan_error error;
    const int32_t status = tspan_bridge_find("PyObject", object, bridge, &error);
    if (status != TSPAN_OK) {
        return status == TSPAN_NOT_A_TENSOR ? 0 : (tsp_raise(&error), -1);
    }
    if (!(tspan_bridge_describe(*bridge)->flags & TSPAN_BRIDGE_FALLBACK)) {
        *guess = (struct guess){Py_TYPE(object), *bridge};
    }
    return 0;
}

__attribute__((noinline)) static int read_array(const tsc_call *call, PyObject *object,
                                                tspan_ffi_value *value) {
    *value = (tspan_ffi_value){.type = TSPAN_FFI_OBJECT, .pointer = object};
    if (find_bridge(object, &value->bridge) < 0) {
        return -1;
    }
    return value->bridge != NULL ? 0 : raise_type(call, "a tensor", object);
}

static void release_capsule(PyObject *capsule) {
    tsp_release(PyCapsule_GetPointer(capsule, NULL));
}

/* For a function that takes a tspan_tensor. */
static int read_handle(tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    guess_for(Py_TYPE(object))->type = NULL; /* nothing would correct it */
    if (read_array(call, object, value) < 0) {
        return -1;
    }
    const tspan_request request = tsp_request();
    tspan_tensor *tensor;
    tspan_error error;
    if (tspan_bridge_import(value->bridge, object, &request, &tensor, &error) != TSPAN_OK) {
        tsp_raise(&error);
        return -1;
    }
    PyObject *holder = PyCapsule_New(tensor, NULL, release_capsule);
    if (holder == NULL) {
        tsp_release(tensor);
    }
    *value = (tspan_ffi_value){.type = TSPAN_FFI_TENSOR, .pointer = tensor};
    return keep(call, holder);
}

/* ---- Numbers ------------------------------------------------------------------------------- */

/* One beyond 64 bits becomes a real, which no integer parameter takes. */
static int read_int(PyObject *object, tspan_ffi_value *value) {
    int overflow;
    *value = (tspan_ffi_value){.type = PyBool_Check(object) ? TSPAN_FFI_BOOL : TSPAN_FFI_I64,
                               .integer = PyLong_AsLongLongAndOverflow(object, &overflow)};
    if (overflow == 0) {
        return 0;
    }
    value->type = TSPAN_FFI_U64;
    value->integer = (int64_t)PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred()) {
        return 0;
    }
    PyErr_Clear();
    value->type = TSPAN_FFI_F64;
    value->real = PyLong_AsDouble(object);
    if (value->real == -0x1p63) { /* it was rounded into range */
        value->real = -0x1.0000000000001p63;
    }
    return PyErr_Occurred() ? -1 : 0;
}

/* Whatever has __index__ or __float__, as a framework's scalar has. */
static int read_number(const tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    if (PyFloat_CheckExact(object)) {
        *value = (tspan_ffi_value){.type = TSPAN_FFI_F64, .real = PyFloat_AsDouble(object)};
        return 0;
    }
    if (PyLong_CheckExact(object) || PyBool_Check(object)) {
        return read_int(object, value);
    }
    PyObject *whole = PyIndex_Check(object) ? PyNumber_Index(object) : NULL;
    if (whole != NULL) {
        const int result = read_int(whole, value);
        Py_DECREF(whole);
        return result;
    }
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    PyErr_Clear();
    *value = (tspan_ffi_value){.type = TSPAN_FFI_F64, .real = PyFloat_AsDouble(object)};
    if (!PyErr_Occurred()) {
        return 0;
    }
    return PyErr_ExceptionMatches(PyExc_Exception) ? raise_type(call, "a number", object) : -1;
}

/* ---- Text, bytes and lists ----------------------------------------------------------------- */

static int read_text(const tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    if (!PyUnicode_Check(object)) {
        return raise_type(call, "a str", object);
    }
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    *value = (tspan_ffi_value){.type = TSPAN_FFI_STR, .pointer = (void *)text, .integer = length};
    return text != NULL ? 0 : -1;
}

/* The memoryview keeps the object from being resized. */
static int read_bytes(tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    if (!PyObject_CheckBuffer(object)) {
        return raise_type(call, "a bytes-like object", object);
    }
    PyObject *holder = PyMemoryView_FromObject(object);
    Py_buffer view;
    if (keep(call, holder) < 0 || PyObject_GetBuffer(holder, &view, PyBUF_SIMPLE) < 0) {
        return -1;
    }
    *value = (tspan_ffi_value){.type = view.readonly ? TSPAN_FFI_BYTES : TSPAN_FFI_BUFFER,
                               .pointer = view.buf,
                               .integer = view.len};
    PyBuffer_Release(&view);
    return 0;
}

static int read_address(const tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    if (!PyLong_Check(object)) {
        return raise_type(call, "an address as an int, or None", object);
    }
    *value = (tspan_ffi_value){.type = TSPAN_FFI_PTR, .pointer = PyLong_AsVoidPtr(object)};
    return PyErr_Occurred() ? -1 : 0;
}

static bool is_sequence(PyObject *object) {
    return PyTuple_Check(object) || PyList_Check(object);
}

/* Another thread may change a list during the call, so its items are held by a tuple. */
static int read_list(tsc_call *call, PyObject *object, const tspan_ffi_parameter *list,
                     tspan_ffi_value *value) {
    const tspan_ffi_parameter each = {.type = list->item_type, .item_type = list->item_type};
    PyObject *items = PySequence_Tuple(object);
    if (keep(call, items) < 0) {
        return -1;
    }
    const Py_ssize_t count = PyTuple_Size(items);
    tspan_ffi_value *values = tsc_allocate(call, count);
    if (values == NULL || Py_EnterRecursiveCall(" in an argument of a C function") != 0) {
        return -1;
    }
    int result = 0;
    for (Py_ssize_t i = 0; i < count && result == 0; i++) {
        result = tsc_read(call, PyTuple_GetItem(items, i), &each, &values[i]);
    }
    Py_LeaveRecursiveCall();
    *value = (tspan_ffi_value){.type = TSPAN_FFI_LIST, .pointer = values, .integer = count};
    return result;
}

/* NumPy's scalars speak the buffer protocol, so they look like tensors to the fallback bridge. */
static int read_numpy_scalar(tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    PyObject *plain = PyObject_CallMethod(object, "item", NULL);
    return keep(call, plain) < 0 ? -1 : read_number(call, plain, value);
}

static bool is_numpy_scalar(PyObject *object) {
    PyObject *generic = tpy_find_loaded("numpy", "generic");
    return generic != NULL && PyType_Check(generic) &&
           PyObject_TypeCheck(object, (PyTypeObject *)generic);
}

/* With no signature, the object's type decides. */
static int read_any(tsc_call *call, PyObject *object, tspan_ffi_value *value) {
    static const tspan_ffi_parameter list = {.type = TSPAN_FFI_LIST, .item_type = TSPAN_FFI_ANY};
    if (PyLong_Check(object) || PyFloat_Check(object)) {
        return read_number(call, object, value);
    }
    if (PyUnicode_Check(object)) {
        return read_text(call, object, value);
    }
    if (PyBytes_Check(object)) {
        return read_bytes(call, object, value);
    }
    if (is_sequence(object)) {
        return read_list(call, object, &list, value);
    }
    *value = (tspan_ffi_value){.type = TSPAN_FFI_OBJECT, .pointer = object};
    if (find_bridge(object, &value->bridge) < 0) {
        return -1;
    }
    if (guess_for(Py_TYPE(object))->type != Py_TYPE(object) && is_numpy_scalar(object)) {
        return read_numpy_scalar(call, object, value);
    }
    return value->bridge != NULL
               ? 0
               : raise_type(call, "a tensor, number, str, bytes, None or a list of those", object);
}

/* Kept apart, so that the common arguments pay for none of its registers. */
__attribute__((noinline)) static int read_other(tsc_call *call, PyObject *object,
                                                const tspan_ffi_parameter *parameter,
                                                tspan_ffi_value *value) {
    if (object == Py_None) {
        *value = (tspan_ffi_value){.type = TSPAN_FFI_NULL};
        return 0;
    }
    switch (parameter->type) {
    case TSPAN_FFI_ANY:
        return read_any(call, object, value);
    case TSPAN_FFI_TENSOR:
        return read_handle(call, object, value);
    case TSPAN_FFI_PTR:
        return read_address(call, object, value);
    case TSPAN_FFI_STR:
    case TSPAN_FFI_DTYPE:
        return read_text(call, object, value);
    case TSPAN_FFI_BYTES:
    case TSPAN_FFI_BUFFER:
        return read_bytes(call, object, value);
    case TSPAN_FFI_LIST:
        if (is_sequence(object)) {
            return read_list(call, object, parameter, value);
        }
        /* A kernel's grid may be a number. */
        return call->info->flags & TSPAN_FFI_KERNEL ? read_number(call, object, value)
                                                    : raise_type(call, "a list or tuple", object);
    default:
        return read_number(call, object, value);
    }
}

int tsc_read(tsc_call *call, PyObject *object, const tspan_ffi_parameter *parameter,
             tspan_ffi_value *value) {
    const struct guess *guess = guess_for(Py_TYPE(object));
    if ((parameter->flags & TSPAN_FFI_ARRAY) && guess->type == Py_TYPE(object)) {
        *value =
            (tspan_ffi_value){.type = TSPAN_FFI_OBJECT, .pointer = object, .bridge = guess->bridge};
        return 0;
    }
    return parameter->flags & TSPAN_FFI_ARRAY ? read_array(call, object, value)
                                              : read_other(call, object, parameter, value);
}
