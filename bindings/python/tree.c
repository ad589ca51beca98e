#include "tree.h"

#include "tensorspan_tree.h"

/* ---- Taking apart -------------------------------------------------------------------------- */

static PyObject *find_helper(const char *name) {
    return tpy_find("tensorspan._records", name);
}

/* NumPy's scalars are numbers here, although they have buffers. */
static bool is_plain_value(PyObject *object) {
    const unsigned long kinds =
        Py_TPFLAGS_LONG_SUBCLASS | Py_TPFLAGS_UNICODE_SUBCLASS | Py_TPFLAGS_BYTES_SUBCLASS;
    if (object == Py_None || (PyType_GetFlags(Py_TYPE(object)) & kinds) || PyFloat_Check(object) ||
        PyComplex_Check(object)) {
        return true;
    }
    PyObject *scalar = tpy_find_loaded("numpy", "generic");
    return scalar != NULL && PyType_Check(scalar) &&
           PyType_IsSubtype(Py_TYPE(object), (PyTypeObject *)scalar);
}

static bool is_exact_container(PyObject *object) {
    return PyDict_CheckExact(object) || PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

/* Sets the kind and keys of a branch, and gives a new list or tuple of its items, or None. */
static PyObject *open_branch(tsp_branch *branch) {
    PyObject *object = branch->object;
    if (!is_exact_container(object) &&
        (tsp_is_known_tensor(object) || (!is_plain_value(object) && tsp_is_tensor(object)))) {
        branch->kind = TSP_TENSOR;
        return Py_NewRef(Py_None);
    }
    if (PyList_Check(object) || PyTuple_Check(object)) {
        branch->kind = TSP_SEQUENCE;
        return PySequence_Tuple(object); /* an import can run code that changes the container */
    }
    if (PyDict_Check(object)) {
        branch->kind = TSP_MAPPING;
        branch->keys = PyMapping_Keys(object);
        return branch->keys != NULL ? PyMapping_Values(object) : NULL;
    }
    if (is_plain_value(object)) {
        return Py_NewRef(Py_None);
    }
    PyObject *as_dict = find_helper("as_dict");
    PyObject *dict = as_dict != NULL ? PyObject_CallFunctionObjArgs(as_dict, object, NULL) : NULL;
    Py_XDECREF(as_dict);
    if (dict == NULL || dict == Py_None) {
        return dict;
    }
    branch->kind =
        PyObject_HasAttrString(object, "__dataclass_fields__") ? TSP_DATACLASS : TSP_MAPPING;
    branch->keys = PyDict_Keys(dict);
    PyObject *values = branch->keys != NULL ? PyDict_Values(dict) : NULL;
    Py_DECREF(dict);
    return values;
}

static int check_container(const tsp_tree *tree, int32_t index, Py_ssize_t count) {
    const tsp_branch *branch = &tree->branches[index];
    int depth = 1;
    for (int32_t above = branch->parent; above >= 0; above = tree->branches[above].parent) {
        if (tree->branches[above].object == branch->object) {
            PyErr_SetString(PyExc_ValueError, "it contains itself; a tree cannot have a cycle");
            return -1;
        }
        depth++;
    }
    if (depth > TSPAN_MAX_DEPTH || count > TSPAN_MAX_NODES - tree->count) {
        PyErr_Format(PyExc_ValueError,
                     "a tree can be nested %d deep and have %d containers and leaves; split it",
                     TSPAN_MAX_DEPTH, TSPAN_MAX_NODES);
        return -1;
    }
    if (branch->keys != NULL && PyList_Size(branch->keys) != count) {
        PyErr_SetString(PyExc_ValueError, "its keys and values differ in number");
        return -1;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by TSPAN_MAX_DEPTH
static int add_branch(tsp_tree *tree, PyObject *object, int32_t parent, int32_t position) {
    if (tree->count == tree->capacity) {
        const Py_ssize_t capacity = 2 * tree->capacity + 16;
        tsp_branch *grown = PyMem_Realloc(tree->branches, (size_t)capacity * sizeof *grown);
        if (grown == NULL) {
            PyErr_NoMemory();
            return -1;
        }
        tree->branches = grown;
        tree->capacity = capacity;
    }
    const int32_t index = (int32_t)tree->count++;
    tsp_branch *branch = &tree->branches[index];
    *branch = (tsp_branch){Py_NewRef(object), NULL, parent, position, 0, TSP_VALUE};
    PyObject *items = open_branch(branch);
    tree->tensor_count += branch->kind == TSP_TENSOR;
    if (items == Py_None) {
        Py_DECREF(items);
        return 0;
    }
    const Py_ssize_t count = items != NULL ? PyObject_Size(items) : -1;
    int result =
        count < 0 || check_container(tree, index, count) < 0 ? tsp_tree_blame(tree, index) : 0;
    branch->count = (int32_t)count;
    for (Py_ssize_t i = 0; result == 0 && i < count; i++) {
        PyObject *item = PyList_Check(items) ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i);
        result = item != NULL ? add_branch(tree, item, index, (int32_t)i) : -1;
    }
    Py_XDECREF(items);
    return result;
}

int tsp_tree_flatten(tsp_tree *tree, PyObject *root) {
    return add_branch(tree, root, -1, 0);
}

void tsp_tree_free(tsp_tree *tree) {
    for (Py_ssize_t i = 0; i < tree->count; i++) {
        Py_DECREF(tree->branches[i].object);
        Py_XDECREF(tree->branches[i].keys);
    }
    PyMem_Free(tree->branches);
}

typedef struct imported {
    const PyObject *object;
    tspan_tensor *tensor; /* borrowed */
} imported;

/* The object's slot, or the free one where it belongs, in a table of `mask` + 1 that is not full.
 */
static imported *find_imported(imported *table, uint64_t mask, const PyObject *object) {
    uint64_t at = (uint64_t)(uintptr_t)object * 0x9E3779B97F4A7C15U >> 32 & mask;
    while (table[at].object != NULL && table[at].object != object) {
        at = (at + 1) & mask;
    }
    return &table[at];
}

/* Each object is imported once. Two imports would not be seen to be tied if they had no items, or
 * were copies. */
int tsp_tree_import(const tsp_tree *tree, const tspan_request *request, tspan_tensor **tensors) {
    const uint64_t mask = UINT64_MAX >> __builtin_clzll(2 * (uint64_t)tree->tensor_count | 1);
    imported *table = PyMem_Calloc(mask + 1, sizeof *table);
    if (table == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    int result = 0;
    for (Py_ssize_t i = 0; result == 0 && i < tree->count; i++) {
        PyObject *object = tree->branches[i].object;
        if (tree->branches[i].kind == TSP_TENSOR) {
            imported *slot = find_imported(table, mask, object);
            *slot = (imported){object, slot->object != NULL ? tspan_tensor_retain(slot->tensor)
                                                            : tsp_import(object, request)};
            *tensors++ = slot->tensor;
            result = slot->tensor != NULL ? 0 : tsp_tree_blame(tree, i);
        }
    }
    PyMem_Free(table);
    return result;
}

/* ---- Paths --------------------------------------------------------------------------------- */

Py_ssize_t tsp_tree_find_tensor(const tsp_tree *tree, int64_t nth) {
    for (Py_ssize_t i = 0; i < tree->count; i++) {
        if (tree->branches[i].kind == TSP_TENSOR && nth-- == 0) {
            return i;
        }
    }
    return 0;
}

/* A new reference to what a branch is called in its parent: a key, a field's name or a position. */
static PyObject *key_of(const tsp_tree *tree, const tsp_branch *branch) {
    PyObject *keys = tree->branches[branch->parent].keys;
    return keys != NULL ? Py_XNewRef(PyList_GetItem(keys, branch->position))
                        : PyLong_FromLong(branch->position);
}

static PyObject *path_of(const tsp_tree *tree, Py_ssize_t index) {
    PyObject *path = PyUnicode_FromString("");
    for (const tsp_branch *branch = &tree->branches[index]; path != NULL && branch->parent >= 0;
         branch = &tree->branches[branch->parent]) {
        const bool is_field = tree->branches[branch->parent].kind == TSP_DATACLASS;
        PyObject *key = key_of(tree, branch);
        PyObject *longer =
            key != NULL ? PyUnicode_FromFormat(is_field ? ".%S%U" : "[%R]%U", key, path) : NULL;
        Py_XDECREF(key);
        Py_DECREF(path);
        path = longer;
    }
    PyObject *whole = path != NULL ? PyUnicode_FromFormat("%s%U", tree->name, path) : NULL;
    Py_XDECREF(path);
    return whole;
}

int tsp_tree_blame(const tsp_tree *tree, Py_ssize_t branch) {
    PyObject *path;
    TPY_WITH_EXCEPTION_ASIDE(path = branch > 0 ? path_of(tree, branch) : NULL);
    return tsp_prefix_exception(path);
}

/* ---- Matching ------------------------------------------------------------------------------ */

/* `numbers` maps each (number of a path, key) to the number of the longer path, and grows. So equal
 * paths of two trees get equal numbers, however their containers are ordered. */
static int number_paths(const tsp_tree *tree, PyObject *numbers, Py_ssize_t *paths) {
    paths[0] = 0;
    for (Py_ssize_t i = 1; i < tree->count; i++) {
        const tsp_branch *branch = &tree->branches[i];
        PyObject *step = Py_BuildValue("(nN)", paths[branch->parent], key_of(tree, branch));
        PyObject *next = step != NULL ? PyLong_FromSsize_t(PyDict_Size(numbers) + 1) : NULL;
        PyObject *known = next != NULL ? PyDict_GetItemWithError(numbers, step) : NULL;
        const bool is_numbered = known != NULL || (next != NULL && !PyErr_Occurred() &&
                                                   PyDict_SetItem(numbers, step, next) == 0);
        paths[i] = is_numbered ? PyLong_AsSsize_t(known != NULL ? known : next) : -1;
        Py_XDECREF(step);
        Py_XDECREF(next);
        if (!is_numbered) {
            return -1;
        }
    }
    return 0;
}

static int fail_unmatched(const tsp_tree *tree, Py_ssize_t branch, const tsp_tree *other) {
    PyErr_Format(PyExc_ValueError,
                 "`%s` has no tensor at this path; give two trees of one structure", other->name);
    return tsp_tree_blame(tree, branch);
}

/* `by_path` arrives all zero, and holds a branch of `other` plus 1. */
static int pair_tensors(const tsp_tree *tree, const Py_ssize_t *paths, const tsp_tree *other,
                        Py_ssize_t *by_path, Py_ssize_t *order) {
    const Py_ssize_t *other_paths = paths + tree->count;
    for (Py_ssize_t i = 0; i < other->count; i++) {
        by_path[other_paths[i]] = other->branches[i].kind == TSP_TENSOR ? i + 1 : 0;
    }
    for (Py_ssize_t i = 0; i < tree->count; i++) {
        if (tree->branches[i].kind == TSP_TENSOR) {
            if ((*order++ = by_path[paths[i]] - 1) < 0) {
                return fail_unmatched(tree, i, other);
            }
            by_path[paths[i]] = 0;
        }
    }
    for (Py_ssize_t i = 0; i < other->count; i++) {
        if (by_path[other_paths[i]] != 0) {
            return fail_unmatched(other, i, tree);
        }
    }
    return 0;
}

int tsp_tree_match(const tsp_tree *tree, const tsp_tree *other, Py_ssize_t *order) {
    const Py_ssize_t total = tree->count + other->count;
    Py_ssize_t *paths = PyMem_Calloc(2 * (size_t)total, sizeof *paths);
    if (paths == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    PyObject *numbers = PyDict_New();
    const bool matches = numbers != NULL && number_paths(tree, numbers, paths) == 0 &&
                         number_paths(other, numbers, paths + tree->count) == 0 &&
                         pair_tensors(tree, paths, other, paths + total, order) == 0;
    Py_XDECREF(numbers);
    PyMem_Free(paths);
    return matches ? 0 : -1;
}

/* ---- Putting together ---------------------------------------------------------------------- */

typedef struct builder {
    const tsp_branch *branch;
    PyObject *const *leaves;
    bool all_leaves;
    Py_ssize_t replaced; /* leaves that have become other objects so far */
} builder;

/* Takes `plain`, a dict or list of the new items, and gives it the type of the branch's object. */
static PyObject *restore_type(const tsp_branch *branch, PyObject *plain) {
    PyObject *object = branch->object;
    if (plain == NULL || PyDict_CheckExact(object) || PyList_CheckExact(object)) {
        return plain;
    }
    PyObject *like = PyTuple_CheckExact(object) ? NULL : find_helper("like");
    PyObject *result = PyTuple_CheckExact(object) ? PyList_AsTuple(plain)
                       : like != NULL ? PyObject_CallFunctionObjArgs(like, object, plain, NULL)
                                      : NULL;
    Py_XDECREF(like);
    Py_DECREF(plain);
    return result;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by TSPAN_MAX_DEPTH
static PyObject *build_next(builder *build) {
    const tsp_branch *branch = build->branch++;
    if (branch->kind == TSP_TENSOR || branch->kind == TSP_VALUE) {
        PyObject *leaf =
            branch->kind == TSP_TENSOR || build->all_leaves ? *build->leaves++ : branch->object;
        build->replaced += leaf != branch->object;
        return Py_NewRef(leaf);
    }
    const Py_ssize_t replaced = build->replaced;
    PyObject *plain = branch->keys != NULL ? PyDict_New() : PyList_New(branch->count);
    for (Py_ssize_t i = 0; plain != NULL && i < branch->count; i++) {
        PyObject *item = build_next(build);
        int result = -1;
        if (item != NULL && branch->keys != NULL) {
            result = PyDict_SetItem(plain, PyList_GetItem(branch->keys, i), item);
            Py_DECREF(item);
        } else if (item != NULL) {
            result = PyList_SetItem(plain, i, item);
        }
        if (result < 0) {
            Py_CLEAR(plain);
        }
    }
    /* Not every class can be made anew, and one with the same leaves need not be. */
    if (plain != NULL && build->replaced == replaced && !is_exact_container(branch->object)) {
        Py_DECREF(plain);
        return Py_NewRef(branch->object);
    }
    return restore_type(branch, plain);
}

PyObject *tsp_tree_rebuild(const tsp_tree *tree, PyObject *const *leaves, bool all_leaves) {
    return build_next(&(builder){tree->branches, leaves, all_leaves, 0});
}

/* ---- For the pure-Python modules ----------------------------------------------------------- */

static void destroy_capsule(PyObject *capsule) {
    tsp_tree *tree = PyCapsule_GetPointer(capsule, NULL);
    tsp_tree_free(tree);
    PyMem_Free(tree);
}

static PyObject *list_leaves(const tsp_tree *tree) {
    PyObject *leaves = PyList_New(0);
    for (Py_ssize_t i = 0; leaves != NULL && i < tree->count; i++) {
        if (tree->branches[i].kind <= TSP_TENSOR &&
            PyList_Append(leaves, tree->branches[i].object) < 0) {
            Py_CLEAR(leaves);
        }
    }
    return leaves;
}

static PyObject *function_rebuild(PyObject *capsule, PyObject *given) {
    const tsp_tree *tree = PyCapsule_GetPointer(capsule, NULL);
    PyObject *tuple = PySequence_Tuple(given);
    PyObject **leaves =
        tuple != NULL ? PyMem_Calloc((size_t)tree->count, sizeof(PyObject *)) : NULL;
    if (leaves == NULL) {
        Py_XDECREF(tuple);
        return tuple != NULL ? PyErr_NoMemory() : NULL;
    }
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < tree->count; i++) {
        count += tree->branches[i].kind <= TSP_TENSOR;
    }
    for (Py_ssize_t i = 0; i < count && count == PyTuple_Size(tuple); i++) {
        leaves[i] = PyTuple_GetItem(tuple, i);
    }
    PyObject *result = count == PyTuple_Size(tuple)
                           ? tsp_tree_rebuild(tree, leaves, true)
                           : PyErr_Format(PyExc_ValueError, "the tree has %zd leaves", count);
    PyMem_Free((void *)leaves);
    Py_DECREF(tuple);
    return result;
}

static PyObject *function_flatten(PyObject *Py_UNUSED(module), PyObject *root) {
    static PyMethodDef rebuild = {"rebuild", function_rebuild, METH_O, NULL};
    tsp_tree *tree = PyMem_Calloc(1, sizeof *tree);
    if (tree == NULL) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(tree, NULL, destroy_capsule);
    if (capsule == NULL) {
        PyMem_Free(tree);
        return NULL;
    }
    tree->name = "tree";
    PyObject *leaves = tsp_tree_flatten(tree, root) == 0 ? list_leaves(tree) : NULL;
    PyObject *result =
        leaves != NULL ? Py_BuildValue("(NN)", leaves, PyCFunction_New(&rebuild, capsule)) : NULL;
    Py_DECREF(capsule);
    return result;
}

PyMethodDef tsp_tree_functions[] = {
    {"flatten", function_flatten, METH_O,
     "flatten(tree, /)\n--\n\n"
     "All the leaves, tensors or not, and a function that makes the same tree of other leaves."},
    {NULL, NULL, 0, NULL},
};
