/* Python's containers as the nodes of tensorspan_tree.h, and back. */
#include "sharing.h"

/* ---- To nodes ------------------------------------------------------------------------------ */

typedef struct walker {
    tsp_nodes *out;
    const tspan_request *request;
    int depth;
} walker;

static int add_object(walker *walk, PyObject *object, bool in_key);

/* Takes the node's tensor, on failure too. */
static int add_node(tsp_nodes *out, tspan_node node) {
    if (out->count == out->capacity) {
        const int64_t capacity = 2 * out->capacity + 8;
        tspan_node *nodes = PyMem_Realloc(out->nodes, (size_t)capacity * sizeof *nodes);
        if (nodes == NULL) {
            tsp_release(node.tensor);
            PyErr_NoMemory();
            return -1;
        }
        out->nodes = nodes;
        out->capacity = capacity;
    }
    out->nodes[out->count++] = node;
    return 0;
}

/* Takes a new reference, or NULL, and gives it back borrowed, valid for as long as the nodes. */
static PyObject *keep(tsp_nodes *out, PyObject *object) {
    const int result = object != NULL ? PyList_Append(out->kept, object) : -1;
    Py_XDECREF(object);
    return result == 0 ? object : NULL;
}

/* Puts the path of the node at `index` before the message of the exception that is set. If the
 * nodes before it are already at fault, raises that instead. Always returns -1. */
static int fail_at(const tsp_nodes *out, int64_t index) {
    char path[256];
    tspan_error error;
    if (tspan_tree_path(out->nodes, index, 0, path, sizeof path, &error) != TSPAN_OK) {
        tsp_raise(&error);
        return -1;
    }
    PyObject *whole;
    TPY_WITH_EXCEPTION_ASIDE(whole = PyUnicode_FromFormat("tree%s", path));
    return tsp_prefix_exception(whole);
}

static int read_text(PyObject *text, int32_t kind, tspan_node *node) {
    Py_ssize_t size = 0;
    const char *data = text != NULL ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    if (data == NULL && PyErr_ExceptionMatches(PyExc_UnicodeError)) {
        PyErr_SetString(PyExc_ValueError, "the string has a lone surrogate; send it as bytes");
    }
    *node = (tspan_node){.kind = kind, .integer = size, .data = data};
    return data != NULL ? 0 : -1;
}

static int read_integer(tsp_nodes *out, PyObject *object, tspan_node *node) {
    int overflow;
    *node = (tspan_node){.kind = PyBool_Check(object) ? TSPAN_NODE_BOOL : TSPAN_NODE_INT,
                         .integer = PyLong_AsLongLongAndOverflow(object, &overflow)};
    if (overflow) {
        return read_text(keep(out, PyNumber_ToBase(object, 10)), TSPAN_NODE_BIG_INT, node);
    }
    return node->integer == -1 && PyErr_Occurred() ? -1 : 0;
}

static bool is_numpy_type(PyObject *object, const char *name) {
    PyObject *type = tpy_find_loaded("numpy", name);
    return type != NULL && PyType_Check(type) && PyObject_TypeCheck(object, (PyTypeObject *)type);
}

/* Python's number for one of NumPy's, and any other object itself. Borrowed. */
static PyObject *plain_number(tsp_nodes *out, PyObject *object) {
    const bool is_numpys = PyObject_CheckBuffer(object) && !PySequence_Check(object) &&
                           (is_numpy_type(object, "number") || is_numpy_type(object, "bool_"));
    return is_numpys ? keep(out, PyObject_CallMethod(object, "item", NULL)) : object;
}

/* Leaves the node's kind 0 if the object is not None, a number, a string or bytes. */
static int read_value(tsp_nodes *out, PyObject *object, tspan_node *node) {
    *node = (tspan_node){0};
    if (object == Py_None) {
        node->kind = TSPAN_NODE_NONE;
    } else if (PyUnicode_Check(object)) {
        return read_text(object, TSPAN_NODE_STRING, node);
    } else if (PyLong_Check(object)) {
        return read_integer(out, object, node);
    } else if (PyBytes_Check(object)) {
        *node = (tspan_node){.kind = TSPAN_NODE_BYTES,
                             .integer = PyBytes_Size(object),
                             .data = PyBytes_AsString(object)};
    } else if (PyFloat_Check(object)) {
        *node = (tspan_node){.kind = TSPAN_NODE_FLOAT, .real = PyFloat_AsDouble(object)};
    } else if (PyComplex_Check(object)) {
        *node = (tspan_node){.kind = TSPAN_NODE_COMPLEX,
                             .real = PyComplex_RealAsDouble(object),
                             .imaginary = PyComplex_ImagAsDouble(object)};
    }
    return 0;
}

/* Adds a container's node, and then its items. Both are tuples that `out` keeps, since an import
 * can run code that changes the container. `keys` is NULL but for a dict. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by TSPAN_MAX_DEPTH
static int add_container(walker *walk, int32_t kind, PyObject *keys, PyObject *items, bool in_key) {
    tsp_nodes *out = walk->out;
    const Py_ssize_t count = items != NULL ? PyTuple_Size(items) : -1;
    if (count < 0 || add_node(out, (tspan_node){.kind = kind, .integer = count}) < 0) {
        return fail_at(out, out->count);
    }
    if (walk->depth == TSPAN_MAX_DEPTH || out->count > TSPAN_MAX_NODES) {
        return fail_at(out, out->count); /* the core refuses these nodes, and says why */
    }
    walk->depth++;
    for (Py_ssize_t index = 0; index < count; index++) {
        PyObject *key = keys != NULL ? PyTuple_GetItem(keys, index) : NULL;
        if ((keys != NULL && (key == NULL || add_object(walk, key, true) < 0)) ||
            add_object(walk, PyTuple_GetItem(items, index), in_key) < 0) {
            return -1;
        }
    }
    walk->depth--;
    return 0;
}

/* Takes a new reference to a sequence, or NULL. */
static PyObject *keep_as_tuple(tsp_nodes *out, PyObject *sequence) {
    PyObject *tuple = sequence != NULL ? PySequence_Tuple(sequence) : NULL;
    Py_XDECREF(sequence);
    return keep(out, tuple);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int add_mapping(walker *walk, PyObject *mapping) {
    PyObject *keys = keep_as_tuple(walk->out, PyMapping_Keys(mapping));
    PyObject *values = keys != NULL ? keep_as_tuple(walk->out, PyMapping_Values(mapping)) : NULL;
    return add_container(walk, TSPAN_NODE_DICT, keys, values, false);
}

/* A new reference to the fields of a dataclass, or the items of a mapping, as a dict. For any other
 * object gives NULL, and leaves the TypeError of its import set. */
static PyObject *as_dict(PyObject *object) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *records = PyImport_ImportModule("tensorspan._records");
    PyObject *dict =
        records != NULL ? PyObject_CallMethod(records, "as_dict", "(O)", object) : NULL;
    Py_XDECREF(records);
    if (dict == Py_None) {
        Py_DECREF(dict);
        PyErr_Restore(type, value, traceback);
        return NULL;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return dict;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int add_tensor_or_record(walker *walk, PyObject *object) {
    tsp_nodes *out = walk->out;
    tspan_tensor *tensor = tsp_import(object, walk->request);
    if (tensor != NULL) {
        return add_node(out, (tspan_node){.kind = TSPAN_NODE_TENSOR, .tensor = tensor});
    }
    PyObject *dict = PyErr_ExceptionMatches(PyExc_TypeError) ? keep(out, as_dict(object)) : NULL;
    return dict != NULL ? add_mapping(walk, dict) : fail_at(out, out->count);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int add_object(walker *walk, PyObject *object, bool in_key) {
    tsp_nodes *out = walk->out;
    if (PyTuple_Check(object) || PyList_Check(object)) {
        return add_container(walk, PyTuple_Check(object) ? TSPAN_NODE_TUPLE : TSPAN_NODE_LIST, NULL,
                             keep(out, PySequence_Tuple(object)), in_key);
    }
    if (PyDict_Check(object)) {
        return add_mapping(walk, object);
    }
    tspan_node node;
    PyObject *value = plain_number(out, object);
    if (value == NULL || read_value(out, value, &node) < 0) {
        return fail_at(out, out->count);
    }
    if (node.kind != 0) {
        return add_node(out, node);
    }
    if (in_key) {
        tsp_raise_type("a key", "a string, a number, bytes, None or a tuple of them", object);
        return fail_at(out, out->count);
    }
    return add_tensor_or_record(walk, object);
}

/* Release 1.0 took a list of whatever it could import, which includes bytes and NumPy's numbers. */
static int import_plain_list(tsp_nodes *out, const tspan_request *request) {
    const int64_t count = out->count - 1;
    if (out->nodes->kind == TSPAN_NODE_DICT || out->nodes->integer != count ||
        count > TSPAN_MAX_TENSORS) {
        return 0;
    }
    PyObject *items = PyList_GetItem(out->kept, 0);
    tspan_node *nodes = out->nodes + 1;
    for (Py_ssize_t index = 0; index < count; index++) {
        if (nodes[index].kind != TSPAN_NODE_TENSOR &&
            (nodes[index].kind == TSPAN_NODE_STRING ||
             !PyObject_CheckBuffer(PyTuple_GetItem(items, index)))) {
            return 0;
        }
    }
    for (Py_ssize_t index = 0; index < count; index++) {
        if (nodes[index].kind != TSPAN_NODE_TENSOR) {
            tspan_tensor *tensor = tsp_import(PyTuple_GetItem(items, index), request);
            if (tensor == NULL) {
                return fail_at(out, 1 + index);
            }
            nodes[index] = (tspan_node){.kind = TSPAN_NODE_TENSOR, .tensor = tensor};
        }
    }
    return 0;
}

int tsp_nodes_read(tsp_nodes *out, PyObject *tree, const tspan_request *request) {
    walker walk = {out, request, 0};
    out->kept = PyList_New(0);
    if (out->kept == NULL || add_object(&walk, tree, false) < 0) {
        return -1;
    }
    const int32_t root = out->nodes->kind;
    if (root != TSPAN_NODE_LIST && root != TSPAN_NODE_TUPLE && root != TSPAN_NODE_DICT) {
        return tsp_raise_type("tree", "a list, tuple, dict or dataclass, as in send([x])", tree);
    }
    return import_plain_list(out, request);
}

void tsp_nodes_free(tsp_nodes *nodes) {
    for (int64_t index = 0; index < nodes->count; index++) {
        if (nodes->nodes[index].tensor != NULL) {
            tsp_release(nodes->nodes[index].tensor);
        }
    }
    PyMem_Free(nodes->nodes);
    Py_XDECREF(nodes->kept);
}

/* ---- From nodes ---------------------------------------------------------------------------- */

typedef struct builder {
    const tspan_node *next;
    const tspan_request *request;
    PyObject *tensors; /* a list by index, so that tied leaves are one object */
} builder;

static PyObject *build_next(builder *build);

/* The nodes name the tensors in order, so a new one is always the next. */
static PyObject *build_tensor(const builder *build, const tspan_node *node) {
    if (node->integer < PyList_Size(build->tensors)) {
        return Py_NewRef(PyList_GetItem(build->tensors, (Py_ssize_t)node->integer));
    }
    PyObject *tensor = tsp_tensor_wrap_result(tspan_tensor_retain(node->tensor), build->request);
    if (tensor != NULL && PyList_Append(build->tensors, tensor) < 0) {
        Py_CLEAR(tensor);
    }
    return tensor;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by TSPAN_MAX_DEPTH
static PyObject *build_sequence(builder *build, Py_ssize_t count, PyObject *(*create)(Py_ssize_t),
                                int (*set)(PyObject *, Py_ssize_t, PyObject *)) {
    PyObject *sequence = create(count);
    for (Py_ssize_t index = 0; sequence != NULL && index < count; index++) {
        PyObject *item = build_next(build);
        if (item == NULL || set(sequence, index, item) < 0) {
            Py_CLEAR(sequence);
        }
    }
    return sequence;
}

// NOLINTNEXTLINE(misc-no-recursion)
static PyObject *build_dict(builder *build, Py_ssize_t count) {
    PyObject *dict = PyDict_New();
    for (Py_ssize_t index = 0; dict != NULL && index < count; index++) {
        PyObject *key = build_next(build);
        PyObject *value = key != NULL ? build_next(build) : NULL;
        if (value == NULL || PyDict_SetItem(dict, key, value) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dict;
}

// NOLINTNEXTLINE(misc-no-recursion)
static PyObject *build_next(builder *build) {
    const tspan_node *node = build->next++;
    const Py_ssize_t size = (Py_ssize_t)node->integer;
    switch (node->kind) {
    case TSPAN_NODE_BOOL:
        return PyBool_FromLong(size);
    case TSPAN_NODE_INT:
        return PyLong_FromLongLong(node->integer);
    case TSPAN_NODE_BIG_INT:
        return PyObject_CallFunction((PyObject *)&PyLong_Type, "s#", node->data, size);
    case TSPAN_NODE_FLOAT:
        return PyFloat_FromDouble(node->real);
    case TSPAN_NODE_COMPLEX:
        return PyComplex_FromDoubles(node->real, node->imaginary);
    case TSPAN_NODE_STRING:
        return PyUnicode_FromStringAndSize(node->data, size);
    case TSPAN_NODE_BYTES:
        return PyBytes_FromStringAndSize(node->data, size);
    case TSPAN_NODE_TENSOR:
        return build_tensor(build, node);
    case TSPAN_NODE_LIST:
        return build_sequence(build, size, PyList_New, PyList_SetItem);
    case TSPAN_NODE_TUPLE:
        return build_sequence(build, size, PyTuple_New, PyTuple_SetItem);
    case TSPAN_NODE_DICT:
        return build_dict(build, size);
    default:
        return Py_NewRef(Py_None);
    }
}

PyObject *tsp_nodes_build(const tspan_message *message, const tspan_request *request) {
    builder build = {tspan_message_nodes(message), request, PyList_New(0)};
    PyObject *tree = build.tensors != NULL ? build_next(&build) : NULL;
    Py_XDECREF(build.tensors);
    return tree;
}
