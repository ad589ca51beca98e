/* Small helpers over Python objects. */
#include "cpython.h"

#include <string.h>

#define NAME_SLOTS 128 /* far more than the names that any one bridge uses */

PyObject *tpy_name(const char *name) {
    static struct {
        const char *name;
        PyObject *string;
    } names[NAME_SLOTS];

    for (uintptr_t probe = 0; probe < NAME_SLOTS; probe++) {
        size_t slot = ((uintptr_t)name + probe) % NAME_SLOTS;
        if (names[slot].name == name) {
            return names[slot].string;
        }
        if (!names[slot].name) {
            PyObject *string = PyUnicode_InternFromString(name);
            names[slot].name = string ? name : NULL;
            names[slot].string = string;
            return string;
        }
    }
    return PyErr_NoMemory();
}

PyObject *tpy_get(PyObject *object, const char *name) {
    PyObject *string = object ? tpy_name(name) : NULL;
    return string ? PyObject_GetAttr(object, string) : NULL;
}

PyObject *tpy_get_optional(PyObject *object, const char *name) {
    PyObject *value = tpy_get(object, name);
    if (object && !value && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
    }
    return value;
}

PyObject *tpy_call_method(PyObject *object, const char *name) {
    PyObject *string = object ? tpy_name(name) : NULL;
    return string ? PyObject_CallMethodObjArgs(object, string, NULL) : NULL;
}

PyObject *tpy_call_within(PyObject *manager, PyObject *callable, PyObject *arguments) {
    PyObject *entered = arguments ? tpy_call_method(manager, "__enter__") : NULL;
    PyObject *result = NULL;
    if (entered) {
        result = PyObject_CallObject(callable, arguments);
        PyObject *type;
        PyObject *value;
        PyObject *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyObject *left = PyObject_CallMethod(manager, "__exit__", "OOO", Py_None, Py_None, Py_None);
        if (!left) {
            Py_CLEAR(result);
        }
        if (type) {
            PyErr_Restore(type, value, traceback);
        }
        Py_XDECREF(left);
    }
    Py_XDECREF(entered);
    Py_XDECREF(arguments);
    Py_XDECREF(manager);
    return result;
}

PyObject *tpy_call_keywords(PyObject *callable, PyObject *keywords) {
    PyObject *no_arguments = callable && keywords ? PyTuple_New(0) : NULL;
    PyObject *result = no_arguments ? PyObject_Call(callable, no_arguments, keywords) : NULL;
    Py_XDECREF(no_arguments);
    Py_XDECREF(keywords);
    return result;
}

PyObject *tpy_get_path(PyObject *object, const char *path) {
    Py_XINCREF(object);
    while (object && *path) {
        size_t length = strcspn(path, ".");
        PyObject *name = PyUnicode_FromStringAndSize(path, (Py_ssize_t)length);
        PyObject *member = name ? PyObject_GetAttr(object, name) : NULL;
        Py_XDECREF(name);
        Py_DECREF(object);
        object = member;
        path += length + (path[length] == '.');
    }
    return object;
}

PyObject *tpy_find(const char *module, const char *path) {
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *found = tpy_get_path(imported, path);
    Py_XDECREF(imported);
    return found;
}

PyObject *tpy_find_loaded(const char *module, const char *name) {
    /* Reading the dict, not the attribute, keeps a lazy module from loading. */
    PyObject *loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
    if (!loaded || !PyModule_Check(loaded)) {
        return NULL;
    }
    return PyDict_GetItemString(PyModule_GetDict(loaded), name);
}

int32_t tpy_take_int(PyObject *number, int64_t *value) {
    if (!number) {
        return TPY_RAISED;
    }
    *value = PyLong_AsLongLong(number);
    Py_DECREF(number);
    return *value == -1 && PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
}

int32_t tpy_take_address(PyObject *number, void **address) {
    if (!number) {
        return TPY_RAISED;
    }
    size_t value = 0;
    if (PyLong_CheckExact(number)) {
        value = PyLong_AsSize_t(number);
    } else if (number != Py_None) {
        PyObject *index = PyNumber_Index(number);
        value = index ? PyLong_AsSize_t(index) : (size_t)-1;
        Py_XDECREF(index);
    }
    Py_DECREF(number);
    *address = (void *)value;
    return value == (size_t)-1 && PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
}

int32_t tpy_take_bool(PyObject *object, bool *value) {
    if (!object) {
        return TPY_RAISED;
    }
    int truth = object == Py_False ? 0 : object == Py_True ? 1 : PyObject_IsTrue(object);
    Py_DECREF(object);
    *value = truth > 0;
    return truth < 0 ? TPY_RAISED : TSPAN_OK;
}

int32_t tpy_return(PyObject *result, void **object) {
    if (!result) {
        return TPY_RAISED;
    }
    *object = result;
    return TSPAN_OK;
}

PyObject *tpy_tuple_of(const int64_t *values, int32_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

PyObject *tpy_lod_of(const tspan_info *info) {
    PyObject *levels = PyList_New(info->lod_levels);
    const int64_t *offset = info->lod_offsets;
    for (int32_t level = 0; levels && level < info->lod_levels; level++) {
        PyObject *offsets = PyList_New(info->lod_sizes[level]);
        for (Py_ssize_t i = 0; offsets && i < info->lod_sizes[level]; i++) {
            PyObject *number = PyLong_FromLongLong(*offset++);
            if (!number || PyList_SetItem(offsets, i, number) < 0) {
                Py_CLEAR(offsets);
            }
        }
        if (!offsets || PyList_SetItem(levels, level, offsets) < 0) {
            Py_CLEAR(levels);
        }
    }
    return levels;
}

int32_t tpy_read_axes(PyObject *sequence, const char *name, int64_t *values, int32_t *count,
                      tspan_error *error) {
    if (!sequence) {
        return TPY_RAISED;
    }
    bool is_tuple = PyTuple_CheckExact(sequence) || PyTuple_Check(sequence);
    if (!is_tuple && !PyList_Check(sequence)) {
        return support_fail(error, TSPAN_INVALID, "%s must be a tuple of integers", name);
    }
    Py_ssize_t length = is_tuple ? PyTuple_Size(sequence) : PyList_Size(sequence);
    if (length > TSPAN_MAX_NDIM) {
        return support_fail(error, TSPAN_INVALID, "%s has %zd axes; the most is %d", name, length,
                            TSPAN_MAX_NDIM);
    }
    for (Py_ssize_t i = 0; i < length; i++) {
        PyObject *item = is_tuple ? PyTuple_GetItem(sequence, i) : PyList_GetItem(sequence, i);
        if (tpy_take_int(Py_XNewRef(item), &values[i]) != TSPAN_OK) {
            return tpy_catch(error, TSPAN_INVALID, name);
        }
    }
    *count = (int32_t)length;
    return TSPAN_OK;
}

static void keep_nothing(void *context) {
    (void)context;
}

void (*tpy_permanent(tspan_stream stream))(void *context) {
    return stream > TSPAN_STREAM_PER_THREAD ? keep_nothing : NULL;
}

int32_t tpy_take_stream(PyObject *stream, const char *name, tspan_stream_info *info) {
    void *handle;
    if (tpy_take_address(tpy_get(stream, name), &handle) != TSPAN_OK) {
        Py_XDECREF(stream);
        return TPY_RAISED;
    }
    info->device_type = TSPAN_CUDA;
    info->stream = tpy_core->stream_from_cuda(handle);
    info->context = stream;
    info->release = tpy_release;
    if (info->stream <= TSPAN_STREAM_PER_THREAD) {
        Py_DECREF(stream);
        info->context = NULL;
        info->release = NULL;
    }
    return TSPAN_OK;
}

int32_t tpy_refuse_without_copy(const char *cause, tspan_error *error) {
    support_error_set(error, TSPAN_REFUSED, TSPAN_REASON_FRAMEWORK,
                      "%s; allow a copy with TSPAN_COPY_IF_NEEDED", cause);
    return TSPAN_REFUSED;
}
