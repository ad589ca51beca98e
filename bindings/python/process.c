/* Questions about frameworks, and settings of the whole process. */
#include "binding.h"

#include <string.h>

static PyObject *function_current_stream(PyObject *Py_UNUSED(module), PyObject *const *args,
                                         Py_ssize_t nargs, PyObject *kwnames) {
    enum { FRAMEWORK, DEVICE, COUNT };
    static tsp_signature signature = {"current_stream", 1, 2, {"framework", "device"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    int32_t device_type = 0, device_id = 0;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_device(given[DEVICE], &device_type, &device_id) < 0) {
        return NULL;
    }
    tspan_bridge *bridge = tsp_bridge_named(given[FRAMEWORK]);
    if (bridge == NULL) {
        return NULL;
    }
    tspan_stream_info info = {.size = sizeof info};
    tspan_error error;
    if (tspan_bridge_current_stream(bridge, device_type, device_id, &info, &error) != TSPAN_OK) {
        return tsp_raise(&error);
    }
    return tsp_stream_wrap(&info);
}

static PyObject *function_framework_of(PyObject *Py_UNUSED(module), PyObject *const *args,
                                       Py_ssize_t nargs, PyObject *kwnames) {
    static tsp_signature signature = {"framework_of", 1, 1, {"obj"}, {NULL}};
    PyObject *object = NULL;
    if (tsp_parse(&signature, args, nargs, kwnames, &object) < 0) {
        return NULL;
    }
    tspan_bridge *bridge = tsp_bridge_of(object);
    return bridge != NULL ? PyUnicode_DecodeFSDefault(tspan_bridge_name(bridge)) : NULL;
}

static PyObject *function_bridges(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    int32_t count = tspan_bridge_count();
    PyObject *names = PyList_New(0);
    for (int32_t i = 0; names != NULL && i < count; i++) {
        PyObject *name = PyUnicode_DecodeFSDefault(tspan_bridge_name_at(i));
        if (name == NULL || PyList_Append(names, name) < 0) {
            Py_CLEAR(names);
        }
        Py_XDECREF(name);
    }
    if (names != NULL && PyList_Sort(names) < 0) {
        Py_CLEAR(names);
    }
    return names;
}

static PyObject *function_collect(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t nargs, PyObject *kwnames) {
    static tsp_signature signature = {"collect", 0, 1, {"wait"}, {NULL}};
    PyObject *given = NULL;
    uint32_t wait = 0;
    if (tsp_parse(&signature, args, nargs, kwnames, &given) < 0 ||
        tsp_parse_flag(given, 1, &wait) < 0) {
        return NULL;
    }
    void *thread = tpy_unlock();
    int64_t waiting = tspan_collect((int32_t)wait);
    tpy_relock(thread);
    return PyLong_FromLongLong(waiting);
}

static int parse_option(PyObject *value, int32_t *option) {
    const char *name = tsp_parse_text(value, "name");
    if (name == NULL) {
        return -1;
    }
    if (strcmp(name, "threads") == 0) {
        *option = TSPAN_OPTION_THREADS;
    } else if (strcmp(name, "staging_bytes") == 0) {
        *option = TSPAN_OPTION_STAGING_BYTES;
    } else {
        PyErr_Format(PyExc_ValueError, "the options are 'threads' and 'staging_bytes', not %R",
                     value);
        return -1;
    }
    return 0;
}

static PyObject *function_get_option(PyObject *Py_UNUSED(module), PyObject *name) {
    int32_t option;
    if (parse_option(name, &option) < 0) {
        return NULL;
    }
    int64_t value;
    tspan_error error;
    return tspan_option_get(option, &value, &error) == TSPAN_OK ? PyLong_FromLongLong(value)
                                                                : tsp_raise(&error);
}

static PyObject *function_set_option(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *name;
    long long value;
    int32_t option;
    if (!PyArg_ParseTuple(args, "OL:set_option", &name, &value) ||
        parse_option(name, &option) < 0) {
        return NULL;
    }
    tspan_error error;
    return tspan_option_set(option, value, &error) == TSPAN_OK ? Py_NewRef(Py_None)
                                                               : tsp_raise(&error);
}

static PyObject *function_report(PyObject *Py_UNUSED(module), PyObject *as_json) {
    uint32_t flags = 0;
    if (tsp_parse_flag(as_json, TSPAN_REPORT_JSON, &flags) < 0) {
        return NULL;
    }
    for (int64_t capacity = 4096;;) {
        char *text = PyMem_Malloc((size_t)capacity);
        if (text == NULL) {
            return PyErr_NoMemory();
        }
        int64_t length = 0;
        tspan_error error;
        int32_t status = tspan_report(flags, text, capacity, &length, &error);
        if (status != TSPAN_OK || length < capacity) {
            PyObject *result = status == TSPAN_OK ? PyUnicode_DecodeUTF8(text, length, "replace")
                                                  : tsp_raise(&error);
            PyMem_Free(text);
            return result;
        }
        PyMem_Free(text);
        capacity = length + 1;
    }
}

PyMethodDef tsp_process_functions[] = {
    {"current_stream", TSP_FASTCALL(function_current_stream),
     "current_stream(framework, device=None)\n--\n\n"
     "The Stream on which a framework queues its work now, on `device` or on its default one."},
    {"framework_of", TSP_FASTCALL(function_framework_of),
     "framework_of(obj)\n--\n\n"
     "The name of the bridge that takes `obj`. TypeError if it is not a tensor."},
    {"bridges", function_bridges, METH_NOARGS,
     "bridges()\n--\n\nThe sorted names of the bridges that can be found. Loads none of them."},
    {"collect", TSP_FASTCALL(function_collect),
     "collect(wait=False)\n--\n\n"
     "Release the memory whose stream has finished with it, and return how many tensors still\n"
     "wait. With wait=True, block for their streams first."},
    {"get_option", function_get_option, METH_O,
     "get_option(name, /)\n--\n\nThe value of the option 'threads' or 'staging_bytes'."},
    {"set_option", function_set_option, METH_VARARGS,
     "set_option(name, value, /)\n--\n\n"
     "Set 'threads', the most that a copy uses (0 follows the CPU affinity), or 'staging_bytes',\n"
     "the most pinned memory that is kept for transfers."},
    {"report", function_report, METH_O,
     "report(as_json, /)\n--\n\nDescribe the version, driver, GPUs and bridges."},
    {NULL, NULL, 0, NULL},
};
