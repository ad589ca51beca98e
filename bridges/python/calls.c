#include "cpython.h"

#include <inttypes.h>

#include "calls.h"
#include "support/failure.h"
#include "support/signals.h"

#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if ((argument) == NULL) {                                                                  \
            return support_fail_null(error, #argument);                                            \
        }                                                                                          \
    } while (0)

/* Returns the status of an expression that needs the GIL. */
#define RETURN_WITH_GIL(expression)                                                                \
    do {                                                                                           \
        PyGILState_STATE gil;                                                                      \
        SUPPORT_TRY(tpy_enter(&gil, error));                                                       \
        return tpy_leave(gil, (expression), error);                                                \
    } while (0)

/* ---- Modules and calls --------------------------------------------------------------------- */

static PyObject *module_named(const char *name) {
    support_signals signals;
    support_signals_save(&signals);
    PyObject *module = PyImport_ImportModule(name);
    support_signals_restore(&signals);
    return module;
}

static int32_t import_module(const char *name, void **module, tspan_error *error) {
    REQUIRE(name);
    REQUIRE(module);
    RETURN_WITH_GIL(tpy_return(module_named(name), module));
}

static int32_t get_attribute(void *owner, const char *name, void **value, tspan_error *error) {
    REQUIRE(owner);
    REQUIRE(name);
    REQUIRE(value);
    if (name[0] == '\0') {
        return support_fail(error, TSPAN_INVALID, "`name` is empty");
    }
    RETURN_WITH_GIL(tpy_return(tpy_get_path(owner, name), value));
}

/* Fills a new list or tuple, which may be NULL with an exception set. */
static PyObject *filled(PyObject *sequence, int (*set)(PyObject *, Py_ssize_t, PyObject *),
                        void *const *items, int64_t count) {
    for (int64_t i = 0; sequence != NULL && i < count; i++) {
        if (set(sequence, i, Py_NewRef((PyObject *)items[i])) != 0) {
            Py_CLEAR(sequence);
        }
    }
    return sequence;
}

static PyObject *keywords_of(const char *const *names, void *const *values, int64_t count) {
    PyObject *keywords = PyDict_New();
    for (int64_t i = 0; keywords != NULL && i < count; i++) {
        if (PyDict_SetItemString(keywords, names[i], values[i]) != 0) {
            Py_CLEAR(keywords);
        } else if (PyDict_Size(keywords) <= i) {
            PyErr_Format(PyExc_TypeError, "the keyword '%s' is given twice", names[i]);
            Py_CLEAR(keywords);
        }
    }
    return keywords;
}

static PyObject *call(PyObject *callable, void *const *arguments, int64_t argument_count,
                      const char *const *names, void *const *values, int64_t keyword_count) {
    PyObject *keywords = NULL;
    if (keyword_count > 0 && (keywords = keywords_of(names, values, keyword_count)) == NULL) {
        return NULL;
    }
    PyObject *tuple =
        filled(PyTuple_New(argument_count), PyTuple_SetItem, arguments, argument_count);
    PyObject *result = tuple != NULL ? PyObject_Call(callable, tuple, keywords) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(keywords);
    return result;
}

static int32_t call_with_keywords(void *callable, void *const *arguments, int64_t argument_count,
                                  const char *const *names, int64_t name_count, void *const *values,
                                  int64_t value_count, void **result, tspan_error *error) {
    REQUIRE(callable);
    REQUIRE(result);
    SUPPORT_TRY(support_array_check(arguments, argument_count, "arguments", error));
    SUPPORT_TRY(support_array_check(names, name_count, "names", error));
    SUPPORT_TRY(support_array_check(values, value_count, "values", error));
    if (name_count != value_count) {
        return support_fail(error, TSPAN_INVALID,
                            "there are %" PRId64 " `names` and %" PRId64 " `values`", name_count,
                            value_count);
    }
    RETURN_WITH_GIL(
        tpy_return(call(callable, arguments, argument_count, names, values, name_count), result));
}

static int32_t call_object(void *callable, void *const *arguments, int64_t count, void **result,
                           tspan_error *error) {
    return call_with_keywords(callable, arguments, count, NULL, 0, NULL, 0, result, error);
}

/* ---- Making values ------------------------------------------------------------------------- */

static int32_t make_none(void **result, tspan_error *error) {
    REQUIRE(result);
    RETURN_WITH_GIL(tpy_return(Py_NewRef(Py_None), result));
}

static int32_t make_bool(int32_t value, void **result, tspan_error *error) {
    REQUIRE(result);
    RETURN_WITH_GIL(tpy_return(PyBool_FromLong(value), result));
}

static int32_t make_int(int64_t value, void **result, tspan_error *error) {
    REQUIRE(result);
    RETURN_WITH_GIL(tpy_return(PyLong_FromLongLong(value), result));
}

static int32_t make_float(double value, void **result, tspan_error *error) {
    REQUIRE(result);
    RETURN_WITH_GIL(tpy_return(PyFloat_FromDouble(value), result));
}

static int32_t make_string(const char *value, void **result, tspan_error *error) {
    REQUIRE(value);
    REQUIRE(result);
    RETURN_WITH_GIL(tpy_return(PyUnicode_FromString(value), result));
}

static int32_t make_list(void *const *items, int64_t count, void **result, tspan_error *error) {
    REQUIRE(result);
    SUPPORT_TRY(support_array_check(items, count, "items", error));
    RETURN_WITH_GIL(tpy_return(filled(PyList_New(count), PyList_SetItem, items, count), result));
}

static int32_t make_tuple(void *const *items, int64_t count, void **result, tspan_error *error) {
    REQUIRE(result);
    SUPPORT_TRY(support_array_check(items, count, "items", error));
    RETURN_WITH_GIL(tpy_return(filled(PyTuple_New(count), PyTuple_SetItem, items, count), result));
}

/* ---- Reading values ------------------------------------------------------------------------ */

/* These two take what CPython returned, where -1 may mean an exception. */
static int32_t store_int(int64_t returned, int64_t *value) {
    if (returned == -1 && PyErr_Occurred()) {
        return TPY_RAISED;
    }
    *value = returned;
    return TSPAN_OK;
}

static int32_t store_float(double returned, double *value) {
    if (returned == -1.0 && PyErr_Occurred()) {
        return TPY_RAISED;
    }
    *value = returned;
    return TSPAN_OK;
}

static int32_t read_int(void *number, int64_t *value, tspan_error *error) {
    REQUIRE(number);
    REQUIRE(value);
    RETURN_WITH_GIL(store_int(PyLong_AsLongLong(number), value));
}

static int32_t read_float(void *number, double *value, tspan_error *error) {
    REQUIRE(number);
    REQUIRE(value);
    RETURN_WITH_GIL(store_float(PyFloat_AsDouble(number), value));
}

/* A str keeps its UTF-8 form for as long as it lives, so the tensor lies over that. */
static int32_t text_of(PyObject *value, tspan_tensor **text, tspan_error *error) {
    PyObject *string = PyObject_Str(value);
    Py_ssize_t length = 0;
    const char *bytes = string != NULL ? PyUnicode_AsUTF8AndSize(string, &length) : NULL;
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = 1,
                                 .data = (void *)bytes,
                                 .shape = &(int64_t){length},
                                 .dtype = TSPAN_UINT8};
    const tspan_owner owner = {
        .size = sizeof owner, .flags = TSPAN_READONLY, .context = string, .release = tpy_release};
    const int32_t status =
        bytes != NULL ? tpy_core->tensor_from_buffer(&buffer, &owner, text, error) : TPY_RAISED;
    if (status != TSPAN_OK) {
        Py_XDECREF(string);
    }
    return status;
}

static int32_t read_string(void *value, tspan_tensor **text, tspan_error *error) {
    REQUIRE(value);
    REQUIRE(text);
    RETURN_WITH_GIL(text_of(value, text, error));
}

static int32_t get_length(void *container, int64_t *length, tspan_error *error) {
    REQUIRE(container);
    REQUIRE(length);
    RETURN_WITH_GIL(store_int(PyObject_Size(container), length));
}

static int32_t get_item(void *container, void *key, void **item, tspan_error *error) {
    REQUIRE(container);
    REQUIRE(key);
    REQUIRE(item);
    RETURN_WITH_GIL(tpy_return(PyObject_GetItem(container, key), item));
}

#define PUBLISH(name, parameters, summary)                                                         \
    { #name, "status(" parameters ", error)", summary, (void (*)(void))(name) }

const tspan_function calls_published[] = {
    PUBLISH(import_module, "str name, out object module", "import a.b, giving a.b"),
    PUBLISH(get_attribute, "object owner, str name, out object value", "owner.a.b"),
    PUBLISH(call_object, "object callable, object[] arguments, out object result",
            "callable(*arguments)"),
    PUBLISH(call_with_keywords,
            "object callable, object[] arguments, str[] names, object[] values, "
            "out object result",
            "callable(*arguments, name=value)"),
    PUBLISH(make_none, "out object result", "None"),
    PUBLISH(make_bool, "i32 value, out object result", "A bool"),
    PUBLISH(make_int, "i64 value, out object result", "An int"),
    PUBLISH(make_float, "f64 value, out object result", "A float"),
    PUBLISH(make_string, "str value, out object result", "A str, from UTF-8"),
    PUBLISH(make_list, "object[] items, out object result", "A list"),
    PUBLISH(make_tuple, "object[] items, out object result", "A tuple"),
    PUBLISH(read_int, "object number, out i64 value", "operator.index(number)"),
    PUBLISH(read_float, "object number, out f64 value", "float(number), for numbers only"),
    PUBLISH(read_string, "object value, out tensor text",
            "str(value), as a read-only uint8 tensor of UTF-8"),
    PUBLISH(get_length, "object container, out i64 length", "len(container)"),
    PUBLISH(get_item, "object container, object key, out object item", "container[key]"),
};
