/* Trees: nested dicts, lists, tuples, named tuples, mappings and dataclasses, taken apart and put
 * together again with their own types. The conventions of binding.h hold. */
#ifndef TSP_TREE_H
#define TSP_TREE_H

#include "binding.h"

enum tsp_branch_kind {
    TSP_VALUE, /* a leaf that is not a tensor */
    TSP_TENSOR,
    TSP_SEQUENCE,
    TSP_MAPPING,
    TSP_DATACLASS,
};

typedef struct tsp_branch {
    PyObject *object; /* a reference */
    PyObject *keys;   /* a list of keys or field names, as a reference; NULL unless it has them */
    int32_t parent;   /* -1 for the root */
    int32_t position; /* among its parent's items */
    int32_t count;    /* of its own items */
    enum tsp_branch_kind kind;
} tsp_branch;

/* The branches are in pre-order. Start with all zero but `name`, and free it whatever happens. */
typedef struct tsp_tree {
    const char *name; /* of the argument, with which each path starts */
    tsp_branch *branches;
    Py_ssize_t count;
    Py_ssize_t capacity;
    Py_ssize_t tensor_count;
} tsp_tree;

/* True if the object is a dict, list or tuple, or of a subclass. */
static inline bool tsp_is_builtin_container(PyObject *object) {
    return PyType_GetFlags(Py_TYPE(object)) &
           (Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS);
}

/* ValueError for a cycle, or a tree beyond TSPAN_MAX_DEPTH or TSPAN_MAX_NODES. */
int tsp_tree_flatten(tsp_tree *tree, PyObject *root);

void tsp_tree_free(tsp_tree *tree);

/* The branch of the nth tensor, by a linear search: for errors. */
Py_ssize_t tsp_tree_find_tensor(const tsp_tree *tree, int64_t nth);

/* Puts a branch's path before the message of the exception that is set. Always returns -1. */
int tsp_tree_blame(const tsp_tree *tree, Py_ssize_t branch);

/* The same tree with other tensors or, with `all_leaves`, other leaves. They are borrowed. */
PyObject *tsp_tree_rebuild(const tsp_tree *tree, PyObject *const *leaves, bool all_leaves);

/* For each tensor of `tree` in turn, `order` gets the branch of `other` that has the same path.
 * ValueError unless the two have tensors at the same paths. */
int tsp_tree_match(const tsp_tree *tree, const tsp_tree *other, Py_ssize_t *order);

/* New references to the tensors of all tensor leaves, in `tensors`, which arrives all NULL. */
int tsp_tree_import(const tsp_tree *tree, const tspan_request *request, tspan_tensor **tensors);

extern PyMethodDef tsp_tree_functions[];

#endif
