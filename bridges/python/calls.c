#include "cpython.h"

#include <inttypes.h>
#include <string.h>

#include "calls.h"
#include "support/failure.h"
#include "support/signals.h"
#include "tensorspan_tree.h"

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

/* Takes a text of `size` bytes, which may hold NULs. */
static int32_t make_sized(PyObject *(*make)(const char *, Py_ssize_t), const char *bytes,
                          int64_t size, void **result, tspan_error *error) {
    REQUIRE(result);
    if (size < 0 || (size > 0 && bytes == NULL)) {
        return support_fail(error, TSPAN_INVALID, "`bytes` is NULL, or its size is negative");
    }
    RETURN_WITH_GIL(tpy_return(make(size > 0 ? bytes : "", size), result));
}

static int32_t make_text(const char *bytes, int64_t size, void **result, tspan_error *error) {
    return make_sized(PyUnicode_FromStringAndSize, bytes, size, result, error);
}

static int32_t make_bytes(const char *bytes, int64_t size, void **result, tspan_error *error) {
    return make_sized(PyBytes_FromStringAndSize, bytes, size, result, error);
}

static PyObject *dict_of(void *const *keys, void *const *values, int64_t count) {
    PyObject *dict = PyDict_New();
    for (int64_t i = 0; dict != NULL && i < count; i++) {
        if (PyDict_SetItem(dict, keys[i], values[i]) != 0) {
            Py_CLEAR(dict);
        }
    }
    return dict;
}

static int32_t make_dict(void *const *keys, int64_t key_count, void *const *values,
                         int64_t value_count, void **result, tspan_error *error) {
    REQUIRE(result);
    SUPPORT_TRY(support_array_check(keys, key_count, "keys", error));
    SUPPORT_TRY(support_array_check(values, value_count, "values", error));
    if (key_count != value_count) {
        return support_fail(error, TSPAN_INVALID,
                            "there are %" PRId64 " `keys` and %" PRId64 " `values`", key_count,
                            value_count);
    }
    RETURN_WITH_GIL(tpy_return(dict_of(keys, values, key_count), result));
}

/* ---- Tensors as arguments ------------------------------------------------------------------ */

/* The bridge of the package in which `object` was defined, or NULL. Sets no exception. */
static const char *framework_defining(PyObject *object) {
    static const char *const packages[][2] = {
        {"torch", "torch"},  {"paddle", "paddle"}, {"jax", "jax"},   {"jaxlib", "jax"},
        {"cupy", "cupy"},    {"numpy", "numpy"},   {"warp", "warp"}, {"tensorflow", "tensorflow"},
        {"pyarrow", "arrow"}};
    PyObject *module = tpy_get(object, "__module__");
    const char *name = module != NULL ? PyUnicode_AsUTF8AndSize(module, NULL) : NULL;
    const char *found = NULL;
    for (size_t i = 0; name != NULL && i < sizeof packages / sizeof *packages; i++) {
        const size_t length = strlen(packages[i][0]);
        if (strcspn(name, ".") == length && strncmp(name, packages[i][0], length) == 0) {
            found = packages[i][1];
        }
    }
    Py_XDECREF(module);
    PyErr_Clear();
    return found;
}

/* A user's model belongs to the framework of a base class. */
static const char *framework_of_class(PyObject *object) {
    PyObject *bases = tpy_get((PyObject *)Py_TYPE(object), "__mro__");
    const char *found = NULL;
    for (Py_ssize_t i = 0; bases != NULL && found == NULL && i < PyTuple_Size(bases); i++) {
        found = framework_defining(PyTuple_GetItem(bases, i));
    }
    Py_XDECREF(bases);
    PyErr_Clear();
    return found;
}

static int32_t find_framework(PyObject *callable, const char **name) {
    const char *found = framework_defining(callable);
    PyObject *receiver = found == NULL ? tpy_get_optional(callable, "__self__") : NULL;
    if (receiver == NULL && PyErr_Occurred()) {
        return TPY_RAISED;
    }
    *name = found != NULL ? found : framework_of_class(receiver != NULL ? receiver : callable);
    Py_XDECREF(receiver);
    return TSPAN_OK;
}

static int32_t framework_for(void *callable, const char **name, tspan_error *error) {
    RETURN_WITH_GIL(find_framework(callable, name));
}

static int32_t make_argument(void *callable, tspan_tensor *source, void **result,
                             tspan_error *error) {
    REQUIRE(callable);
    REQUIRE(source);
    const char *name = NULL;
    tspan_bridge *bridge;
    SUPPORT_TRY(framework_for(callable, &name, error));
    if (name == NULL) {
        name = tpy_core->tensor_info(source)->device_type == TSPAN_CUDA ? "python" : "numpy";
    }
    SUPPORT_TRY(tpy_core->bridge_open(name, &bridge, error));
    return tpy_core->bridge_export(bridge, source, NULL, result, error);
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

static int32_t store_flag(int returned, int32_t *value) {
    *value = returned;
    return returned < 0 ? TPY_RAISED : TSPAN_OK;
}

static int32_t read_bool(void *object, int32_t *value, tspan_error *error) {
    REQUIRE(object);
    REQUIRE(value);
    RETURN_WITH_GIL(store_flag(PyObject_IsTrue(object), value));
}

/* A subclass of a container counts, but one of a number or string has more to it than its value. */
static int kind_of(PyObject *object) {
    int overflow = 0;
    if (PyLong_CheckExact(object)) {
        PyLong_AsLongLongAndOverflow(object, &overflow);
        return overflow ? TSPAN_NODE_BIG_INT : TSPAN_NODE_INT;
    }
    return object == Py_None              ? TSPAN_NODE_NONE
           : PyBool_Check(object)         ? TSPAN_NODE_BOOL
           : PyFloat_CheckExact(object)   ? TSPAN_NODE_FLOAT
           : PyComplex_CheckExact(object) ? TSPAN_NODE_COMPLEX
           : PyUnicode_CheckExact(object) ? TSPAN_NODE_STRING
           : PyBytes_CheckExact(object)   ? TSPAN_NODE_BYTES
           : PyList_Check(object)         ? TSPAN_NODE_LIST
           : PyTuple_Check(object)        ? TSPAN_NODE_TUPLE
           : PyDict_Check(object)         ? TSPAN_NODE_DICT
                                          : 0;
}

static int32_t store_kind(PyObject *object, int32_t *kind) {
    tspan_bridge *bridge;
    *kind = kind_of(object);
    if (*kind == 0 && tpy_core->bridge_find("PyObject", object, &bridge, NULL) == TSPAN_OK) {
        *kind = TSPAN_NODE_TENSOR;
    }
    return TSPAN_OK;
}

static int32_t read_kind(void *object, int32_t *kind, tspan_error *error) {
    REQUIRE(object);
    REQUIRE(kind);
    RETURN_WITH_GIL(store_kind(object, kind));
}

/* A bytes object, or the UTF-8 form that a str keeps, lasts as long as the object. So the tensor
 * lies over that. Takes `string`, which may be NULL with an exception set. */
static int32_t text_of(PyObject *string, tspan_tensor **text, tspan_error *error) {
    Py_ssize_t length = 0;
    const char *bytes = NULL;
    if (string != NULL && PyBytes_Check(string)) {
        length = PyBytes_Size(string);
        bytes = PyBytes_AsString(string);
    } else if (string != NULL) {
        bytes = PyUnicode_AsUTF8AndSize(string, &length);
    }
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
    RETURN_WITH_GIL(text_of(PyObject_Str(value), text, error));
}

static int32_t read_bytes(void *value, tspan_tensor **bytes, tspan_error *error) {
    REQUIRE(value);
    REQUIRE(bytes);
    RETURN_WITH_GIL(text_of(PyBytes_FromObject(value), bytes, error));
}

static int32_t list_items(void *iterable, void **list, tspan_error *error) {
    REQUIRE(iterable);
    REQUIRE(list);
    RETURN_WITH_GIL(tpy_return(PySequence_List(iterable), list));
}

static int32_t set_attribute(void *owner, const char *name, void *value, tspan_error *error) {
    REQUIRE(owner);
    REQUIRE(name);
    REQUIRE(value);
    RETURN_WITH_GIL(PyObject_SetAttrString(owner, name, value) == 0 ? TSPAN_OK : TPY_RAISED);
}

static int32_t set_item(void *container, void *key, void *item, tspan_error *error) {
    REQUIRE(container);
    REQUIRE(key);
    REQUIRE(item);
    RETURN_WITH_GIL(PyObject_SetItem(container, key, item) == 0 ? TSPAN_OK : TPY_RAISED);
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
    PUBLISH(make_text, "u8[] bytes, out object result", "A str, from UTF-8 that may hold NULs"),
    PUBLISH(make_bytes, "u8[] bytes, out object result", "A bytes object"),
    PUBLISH(make_dict, "object[] keys, object[] values, out object result", "A dict"),
    PUBLISH(make_argument, "object callable, tensor source, out object result",
            "The tensor as one of the framework to which the callable belongs"),
    PUBLISH(read_kind, "object value, out i32 kind", "A TSPAN_NODE_*, or 0 for any other object"),
    PUBLISH(read_bool, "object value, out i32 truth", "bool(value)"),
    PUBLISH(read_bytes, "object value, out tensor bytes", "bytes(value), as a read-only tensor"),
    PUBLISH(list_items, "object iterable, out object list", "list(iterable)"),
    PUBLISH(set_attribute, "object owner, str name, object value", "owner.name = value"),
    PUBLISH(set_item, "object container, object key, object item", "container[key] = item"),
};
