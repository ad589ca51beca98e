/* From Python arguments to C values. */
#include "binding.h"

#include <string.h>

/* The parameter that a keyword names. Keywords in source code are interned, so identity usually
 * settles it. */
static int find_parameter(tsp_signature *signature, PyObject *keyword) {
    for (int i = 0; signature->names[i] != NULL; i++) {
        if (signature->interned[i] == keyword) {
            return i;
        }
    }
    for (int i = 0; signature->names[i] != NULL; i++) {
        if (PyUnicode_CompareWithASCIIString(keyword, signature->names[i]) != 0) {
            continue;
        }
        if (signature->interned[i] == NULL) {
            signature->interned[i] = PyUnicode_InternFromString(signature->names[i]);
        }
        return signature->interned[i] != NULL ? i : -1;
    }
    PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", signature->function,
                 keyword);
    return -1;
}

static int parse_keywords(tsp_signature *signature, PyObject *const *args, PyObject *kwnames,
                          PyObject **values) {
    Py_ssize_t count = PyTuple_Size(kwnames);
    for (Py_ssize_t i = 0; i < count; i++) {
        int index = find_parameter(signature, PyTuple_GetItem(kwnames, i));
        if (index < 0) {
            return -1;
        }
        if (values[index] != NULL) {
            PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument '%s'",
                         signature->function, signature->names[index]);
            return -1;
        }
        values[index] = args[i];
    }
    return 0;
}

int tsp_parse(tsp_signature *signature, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
              PyObject **values) {
    if (nargs > signature->positional) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments (%zd given)",
                     signature->function, signature->positional, nargs);
        return -1;
    }
    for (Py_ssize_t i = 0; i < nargs; i++) {
        values[i] = args[i];
    }
    if (kwnames != NULL && parse_keywords(signature, args + nargs, kwnames, values) < 0) {
        return -1;
    }
    for (Py_ssize_t i = nargs; i < signature->required; i++) {
        if (values[i] == NULL) {
            PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'",
                         signature->function, signature->names[i]);
            return -1;
        }
    }
    return 0;
}

const char *tsp_parse_text(PyObject *value, const char *what) {
    if (!PyUnicode_Check(value)) {
        tsp_raise_type(what, "a str", value);
        return NULL;
    }
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(value, &length);
    if (text != NULL && strlen(text) != (size_t)length) {
        PyErr_Format(PyExc_ValueError, "%s contains a NUL character", what);
        return NULL;
    }
    return text;
}

int tsp_parse_flag(PyObject *value, uint32_t flag, uint32_t *flags) {
    int truth = value != NULL ? PyObject_IsTrue(value) : 0;
    if (truth > 0) {
        *flags |= flag;
    }
    return truth < 0 ? -1 : 0;
}

int tsp_parse_copy(PyObject *value, int32_t *copy) {
    /* Truth would not do: copy="never" must not mean "always". */
    PyObject *numpy_bool = value != NULL && value != Py_None && !PyBool_Check(value)
                               ? tpy_find_loaded("numpy", "bool_")
                               : NULL;
    if (numpy_bool != NULL && (PyObject *)Py_TYPE(value) == numpy_bool) {
        value = PyObject_IsTrue(value) ? Py_True : Py_False;
    }
    if (value == Py_False) {
        *copy = TSPAN_COPY_NEVER;
    } else if (value == Py_None) {
        *copy = TSPAN_COPY_IF_NEEDED;
    } else if (value == Py_True) {
        *copy = TSPAN_COPY_ALWAYS;
    } else if (value != NULL) {
        return tsp_raise_type("copy", "False, None or True", value);
    }
    return 0;
}

int tsp_parse_order(PyObject *value, uint32_t *flags) {
    const char *order = tsp_is_given(value) ? tsp_parse_text(value, "order") : "";
    if (order == NULL) {
        return -1;
    }
    if (strcmp(order, "C") == 0 || strcmp(order, "F") == 0) {
        *flags |= *order == 'C' ? TSPAN_NEED_ROW_MAJOR : TSPAN_NEED_COLUMN_MAJOR;
    } else if (tsp_is_given(value)) {
        PyErr_Format(PyExc_ValueError, "order must be 'C', 'F' or None, not %R", value);
        return -1;
    }
    return 0;
}

static int parse_device_name(PyObject *value, int32_t *device_type, int32_t *device_id) {
    const char *name = tsp_parse_text(value, "device");
    if (name == NULL) {
        return -1;
    }
    tspan_error error;
    if (tspan_device_parse(name, device_type, device_id, &error) != TSPAN_OK) {
        tsp_raise(&error);
        return -1;
    }
    return 0;
}

int tsp_parse_device(PyObject *value, int32_t *device_type, int32_t *device_id) {
    if (!tsp_is_given(value)) {
        return 0;
    }
    if (PyUnicode_Check(value)) {
        return parse_device_name(value, device_type, device_id);
    }
    static PyObject *name_of;
    name_of = name_of != NULL ? name_of : tpy_find("tensorspan._devices", "name_of");
    PyObject *name = name_of != NULL ? PyObject_CallFunctionObjArgs(name_of, value, NULL) : NULL;
    const int result = name == NULL ? -1
                       : name == Py_None
                           ? tsp_raise_type("device", "a str or a framework's device", value)
                           : parse_device_name(name, device_type, device_id);
    Py_XDECREF(name);
    return result;
}

/* Takes `printed`, which is a type's name, perhaps after a module's: "torch.float32". 1 if it is no
 * such name. */
static int parse_printed_dtype(PyObject *printed, tspan_dtype *dtype) {
    const char *name = printed != NULL ? tsp_parse_text(printed, "dtype") : NULL;
    const char *dot = name != NULL ? strrchr(name, '.') : NULL;
    const int result =
        name == NULL ? -1
                     : tspan_dtype_parse(dot != NULL ? dot + 1 : name, dtype, NULL) != TSPAN_OK;
    Py_XDECREF(printed);
    return result;
}

/* Frameworks' own types print as their name, though TensorFlow's do so only by repr(). */
static int parse_foreign_dtype(PyObject *value, tspan_dtype *dtype) {
    int result = parse_printed_dtype(
        PyType_Check(value) ? PyType_GetName((PyTypeObject *)value) : PyObject_Str(value), dtype);
    if (result > 0) {
        result = parse_printed_dtype(PyObject_Repr(value), dtype);
    }
    if (result > 0) {
        PyErr_Format(PyExc_TypeError, "dtype must be a name such as 'float32', not %R", value);
    }
    return result == 0 ? 0 : -1;
}

int tsp_parse_dtype(PyObject *value, tspan_dtype *dtype) {
    if (!PyUnicode_Check(value)) {
        return parse_foreign_dtype(value, dtype);
    }
    const char *name = tsp_parse_text(value, "dtype");
    if (name == NULL) {
        return -1;
    }
    tspan_error error;
    if (tspan_dtype_parse(name, dtype, &error) != TSPAN_OK) {
        tsp_raise(&error);
        return -1;
    }
    return 0;
}

static int read_integer(PyObject *value, const char *what, const char *expected, int64_t *number) {
    int overflow = 0;
    *number = PyIndex_Check(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (!PyIndex_Check(value) || (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TypeError))) {
        return tsp_raise_type(what, expected, value);
    }
    if (overflow != 0) {
        PyErr_Format(PyExc_ValueError, "%s has a number that does not fit in 64 bits", what);
    }
    return PyErr_Occurred() ? -1 : 0;
}

int tsp_parse_integer(PyObject *value, const char *what, int64_t *number) {
    return read_integer(value, what, "an int", number);
}

int tsp_parse_axes(PyObject *value, const char *what, int64_t *axes, int32_t *count) {
    static const char expected[] = "an int or a sequence of ints";
    const Py_ssize_t size = PySequence_Check(value) ? PySequence_Size(value) : -1;
    if (size < 0) { /* an array with no axes is a sequence that has no length */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_TypeError)) {
            return -1;
        }
        PyErr_Clear();
        *count = 1;
        return read_integer(value, what, expected, axes);
    }
    if (size > TSPAN_MAX_NDIM) {
        PyErr_Format(PyExc_ValueError, "%s has %zd axes, and the most is %d", what, size,
                     TSPAN_MAX_NDIM);
        return -1;
    }
    for (Py_ssize_t axis = 0; axis < size; axis++) {
        PyObject *item = PySequence_GetItem(value, axis);
        int result = item != NULL ? read_integer(item, what, expected, &axes[axis]) : -1;
        Py_XDECREF(item);
        if (result < 0) {
            return -1;
        }
    }
    *count = (int32_t)size;
    return 0;
}
