/* Channel.push and Channel.pull. */
#include "sharing.h"
#include "tensorspan_push.h"
#include "tree.h"

/* ---- From a tree to names and tensors ------------------------------------------------------ */

typedef struct named_tensors {
    tsp_tree tree;
    PyObject **paths; /* each branch's name as a reference, once a tensor has needed it */
    const char **names;
    tspan_tensor **tensors;
} named_tensors;

/* A new reference to a branch's key, field name or position. */
static PyObject *key_of(const tsp_branch *parent, int32_t position) {
    if (parent->keys != NULL) {
        return Py_XNewRef(PyList_GetItem(parent->keys, position));
    }
    if (PyTuple_CheckExact(parent->object) || !PyTuple_Check(parent->object) ||
        !PyObject_HasAttrString(parent->object, "_fields")) {
        return PyLong_FromLong(position);
    }
    PyObject *fields = PyObject_GetAttrString(parent->object, "_fields");
    PyObject *field = fields != NULL ? PySequence_GetItem(fields, position) : NULL;
    Py_XDECREF(fields);
    return field;
}

/* Takes `key`, which may be NULL. */
static PyObject *text_of(PyObject *key) {
    if (key == NULL || PyUnicode_Check(key)) {
        return key;
    }
    PyObject *text =
        PyIndex_Check(key) && !PyBool_Check(key)
            ? PyNumber_ToBase(key, 10)
            : PyErr_Format(PyExc_TypeError,
                           "the key %R cannot be part of a name; use a str or an int", key);
    Py_DECREF(key);
    return text;
}

/* The name of any branch but the root, by the rule of tensorspan_push.h. Borrowed. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by TSPAN_MAX_DEPTH
static PyObject *path_of(named_tensors *list, Py_ssize_t index) {
    const tsp_branch *branch = &list->tree.branches[index];
    if (list->paths[index] != NULL) {
        return list->paths[index];
    }
    PyObject *key = text_of(key_of(&list->tree.branches[branch->parent], branch->position));
    if (key == NULL || branch->parent == 0) {
        return list->paths[index] = key;
    }
    PyObject *above = path_of(list, branch->parent);
    list->paths[index] = above != NULL ? PyUnicode_FromFormat("%U.%U", above, key) : NULL;
    Py_DECREF(key);
    return list->paths[index];
}

static const char *name_of(named_tensors *list, Py_ssize_t index) {
    if (index == 0) {
        return "";
    }
    PyObject *path = path_of(list, index);
    return path != NULL ? tsp_parse_text(path, "a tensor's name") : NULL;
}

typedef tspan_tensor *importer(PyObject *object, const tspan_request *request);

/* Whatever this gives, the caller frees the list. */
static int list_read(named_tensors *list, PyObject *root, importer *import,
                     const tspan_request *request) {
    tsp_tree *tree = &list->tree;
    if (tsp_tree_flatten(tree, root) < 0) {
        return -1;
    }
    if (tree->tensor_count == 0) {
        return tsp_raise_not_a_tensor(root, tree->branches[0].kind != TSP_VALUE);
    }
    list->paths = PyMem_Calloc((size_t)tree->count, sizeof(PyObject *));
    list->names = PyMem_Calloc((size_t)tree->tensor_count, sizeof(char *));
    list->tensors = PyMem_Calloc((size_t)tree->tensor_count, sizeof(tspan_tensor *));
    if (list->paths == NULL || list->names == NULL || list->tensors == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t index = 0, count = 0; index < tree->count; index++) {
        if (tree->branches[index].kind != TSP_TENSOR) {
            continue;
        }
        if ((list->names[count] = name_of(list, index)) == NULL ||
            (list->tensors[count] = import(tree->branches[index].object, request)) == NULL) {
            return tsp_tree_blame(tree, index);
        }
        count++;
    }
    return 0;
}

static void list_free(named_tensors *list) {
    for (Py_ssize_t index = 0; list->tensors != NULL && index < list->tree.tensor_count; index++) {
        tsp_release(list->tensors[index]);
    }
    for (Py_ssize_t index = 0; list->paths != NULL && index < list->tree.count; index++) {
        Py_XDECREF(list->paths[index]);
    }
    PyMem_Free((void *)list->paths);
    PyMem_Free((void *)list->names);
    PyMem_Free((void *)list->tensors);
    tsp_tree_free(&list->tree);
}

/* ---- Running ------------------------------------------------------------------------------- */

typedef struct running {
    tspan_update *update;
    tspan_error failure; /* the update's own, unless its status is TSPAN_OK */
} running;

/* The endpoint tries again after an interruption, once it has run the signal handlers. It would
 * after a timeout too, but every failure of an update is final, so it is not told of one. */
static int32_t try_step(void *channel, void *arguments, int64_t Py_UNUSED(timeout),
                        tspan_error *Py_UNUSED(error)) {
    running *call = arguments;
    int32_t done;
    const int32_t status = tspan_update_step(call->update, channel, &done, &call->failure);
    return status == TSPAN_OK && !done ? TSPAN_INTERRUPTED : TSPAN_OK;
}

/* For an exception that ended the update from outside, as KeyboardInterrupt does. */
static void note_partial_write(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallMethod(
        value, "add_note", "s",
        "`out` is partly written: do not use it until another pull has succeeded"));
    PyErr_Restore(type, value, traceback);
}

/* Takes the update. */
static PyObject *run(PyObject *self, tspan_update *update, bool pulls) {
    running call = {.update = update};
    const bool ended = tsp_endpoint_call(self, NULL, try_step, &call, NULL) == 0;
    if (!ended && pulls && tspan_update_is_partial(update)) {
        note_partial_write();
    }
    TPY_WITH_EXCEPTION_ASIDE(tspan_update_release(update));
    if (!ended || call.failure.status == TSPAN_OK) {
        return ended ? Py_NewRef(Py_None) : NULL;
    }
    return pulls && call.failure.status == TSPAN_CLOSED
               ? PyErr_Format(PyExc_EOFError, "%s", call.failure.message)
               : tsp_raise(&call.failure);
}

static int parse_buffer_bytes(PyObject *value, int64_t *bytes) {
    if (!tsp_is_given(value)) {
        return 0;
    }
    if (tsp_parse_integer(value, "buffer_bytes", bytes) < 0) {
        return -1;
    }
    if (*bytes < 1) {
        PyErr_Format(PyExc_ValueError, "buffer_bytes must be at least 1, or None, not %R", value);
        return -1;
    }
    return 0;
}

PyObject *tsp_channel_push(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames) {
    enum { TREE, BUFFER_BYTES, TIMEOUT, DETACH, COUNT };
    static tsp_signature signature = {
        "push", 1, 1, {"tree", "buffer_bytes", "timeout", "detach"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    int64_t buffer_bytes = 0, timeout;
    tspan_request request = tsp_request();
    request.flags = TSPAN_KEEP_ENCODING | TSPAN_IMPORT_MAY_COPY; /* a push is a copy */
    named_tensors list = {.tree.name = "tree"};
    PyObject *result = NULL;
    if (tsp_parse(&signature, args, nargs, kwnames, given) == 0 &&
        parse_buffer_bytes(given[BUFFER_BYTES], &buffer_bytes) == 0 &&
        tsp_parse_timeout(given[TIMEOUT], &timeout) == 0 &&
        tsp_parse_flag(given[DETACH], TSPAN_DETACH, &request.flags) == 0 &&
        list_read(&list, given[TREE], tsp_import, &request) == 0) {
        const int64_t count = list.tree.tensor_count;
        tspan_update *update;
        tspan_error error;
        result = tspan_push_begin(list.names, count, list.tensors, count, buffer_bytes, timeout,
                                  &update, &error) == TSPAN_OK
                     ? run(self, update, false)
                     : tsp_raise(&error);
    }
    list_free(&list);
    return result;
}

PyObject *tsp_channel_pull(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames) {
    enum { OUT, TIMEOUT, DETACH, COUNT };
    static tsp_signature signature = {"pull", 1, 1, {"out", "timeout", "detach"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    int64_t timeout;
    tspan_request request = tsp_request();
    named_tensors list = {.tree.name = "out"};
    PyObject *result = NULL;
    if (tsp_parse(&signature, args, nargs, kwnames, given) == 0 &&
        tsp_parse_timeout(given[TIMEOUT], &timeout) == 0 &&
        tsp_parse_flag(given[DETACH], TSPAN_DETACH, &request.flags) == 0 &&
        list_read(&list, given[OUT], tsp_import_out, &request) == 0) {
        const int64_t count = list.tree.tensor_count;
        tspan_update *update;
        tspan_error error;
        result = tspan_pull_begin(list.names, count, list.tensors, count, timeout, &update,
                                  &error) == TSPAN_OK
                     ? run(self, update, true)
                     : tsp_raise(&error);
    }
    list_free(&list);
    return result;
}
