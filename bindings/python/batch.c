/* to and copy for trees. */
#include "tree.h"

#include "tensorspan_batch.h"

/* Below this, copies in CPU memory end sooner than another thread could use the GIL. */
enum { BRIEF_COPY_BYTES = 1 << 16 };

/* A tree's tensors, and what becomes of them. The arrays are parts of one allocation. */
typedef struct batch {
    tsp_tree tree;
    Py_ssize_t count;
    tspan_tensor **sources; /* references */
    tspan_tensor **others;  /* the distinct sources, borrowed; or the destinations, as references */
    void **results;
    int64_t *indices;
} batch;

static int open_batch(batch *self, PyObject *root, const tspan_request *import) {
    if (tsp_tree_flatten(&self->tree, root) < 0) {
        return -1;
    }
    const Py_ssize_t count = self->tree.tensor_count;
    if (count == 0) {
        return tsp_raise_not_a_tensor(root, self->tree.branches->kind != TSP_VALUE);
    }
    if ((self->indices = PyMem_Calloc((size_t)count, sizeof(int64_t) + 3 * sizeof(void *))) ==
        NULL) {
        PyErr_NoMemory();
        return -1;
    }
    self->count = count;
    self->results = (void **)(self->indices + count);
    self->sources = (tspan_tensor **)(self->results + count);
    self->others = self->sources + count;
    return tsp_tree_import(&self->tree, import, self->sources);
}

static void release_all(tspan_tensor *const *tensors, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        tspan_tensor_release(tensors[i]);
    }
}

static void close_batch(batch *self) {
    TPY_WITH_EXCEPTION_ASIDE(release_all(self->sources, self->count));
    PyMem_Free(self->indices);
    tsp_tree_free(&self->tree);
}

/* ---- To new objects ------------------------------------------------------------------------ */

/* Lists the distinct sources in `others`, and each source's place there in `indices`. */
static int64_t list_distinct(batch *self, tspan_error *error) {
    if (tspan_batch_find_ties(self->sources, self->count, self->indices, error) != TSPAN_OK) {
        return -1;
    }
    int64_t distinct = 0;
    for (Py_ssize_t i = 0; i < self->count; i++) {
        if (self->indices[i] == i) {
            self->others[distinct] = self->sources[i];
            self->indices[i] = distinct++;
        } else {
            self->indices[i] = self->indices[self->indices[i]];
        }
    }
    return distinct;
}

/* Replaces each tensor in `results` by a Tensor, or by NULL after a failure. */
static int wrap_results(batch *self, int64_t count, const tspan_request *request) {
    int result = 0;
    for (int64_t i = 0; i < count; i++) {
        tspan_tensor *tensor = self->results[i];
        self->results[i] = result == 0 ? tsp_tensor_wrap_result(tensor, request) : NULL;
        if (result < 0) {
            tsp_release(tensor);
        }
        result = self->results[i] != NULL ? 0 : -1;
    }
    return result;
}

static PyObject *raise_for(const batch *self, int64_t failed, const tspan_error *error) {
    tsp_raise(error);
    for (Py_ssize_t i = 0; i < self->count; i++) {
        if (self->indices[i] == failed) {
            tsp_tree_blame(&self->tree, tsp_tree_find_tensor(&self->tree, i));
            break;
        }
    }
    return NULL;
}

static PyObject *hand_over(batch *self, tspan_bridge *target, tspan_request *request) {
    tspan_error error;
    int64_t failed = -1;
    const int64_t count = list_distinct(self, &error);
    if (count < 0 || (target != NULL ? tspan_batch_export(target, self->others, count, request,
                                                          self->results, &failed, &error)
                                     : tspan_batch_require(self->others, count, request,
                                                           (tspan_tensor **)self->results, &failed,
                                                           &error)) != TSPAN_OK) {
        tsp_request_abandon(request);
        return raise_for(self, failed, &error);
    }
    PyObject *result = NULL;
    if (target != NULL || wrap_results(self, count, request) == 0) {
        PyObject **leaves = (PyObject **)self->others;
        for (Py_ssize_t i = 0; i < self->count; i++) {
            leaves[i] = self->results[self->indices[i]];
        }
        result = tsp_tree_rebuild(&self->tree, leaves, false);
    }
    for (int64_t i = 0; i < count; i++) {
        Py_XDECREF((PyObject *)self->results[i]);
    }
    return result;
}

PyObject *tsp_batch_hand_over(PyObject *tree, const tspan_request *import, tspan_bridge *target,
                              tspan_request *request) {
    batch self = {.tree = {.name = "obj"}};
    PyObject *result = NULL;
    request->flags |= TSPAN_SAME_KIND;
    if (open_batch(&self, tree, import) == 0) {
        result = hand_over(&self, target, request);
    } else {
        tsp_request_abandon(request);
    }
    close_batch(&self);
    return result;
}

/* ---- Into existing tensors ----------------------------------------------------------------- */

int tsp_check_out_dtype(const tspan_tensor *source, const tspan_tensor *out, tspan_dtype named) {
    const tspan_dtype types[] = {tspan_tensor_info(source)->dtype, tspan_tensor_info(out)->dtype};
    if (types[1] == types[0] || types[1] == named) {
        return 0;
    }
    char names[2][TSPAN_NAME_SIZE];
    tspan_dtype_name(types[0], names[0], NULL);
    tspan_dtype_name(types[1], names[1], NULL);
    PyErr_Format(PyExc_ValueError,
                 "the source's type is %s and that of `out` is %s; give an `out` of the same type, "
                 "or %spass dtype='%s' to convert it",
                 names[0], names[1], named ? "copy it by itself and " : "", names[1]);
    return -1;
}

int tsp_copy_into(tspan_tensor *const *sources, tspan_tensor *const *destinations, int64_t count,
                  const tspan_request *request, int64_t *failed) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < count && bytes < BRIEF_COPY_BYTES; i++) {
        const tspan_info *from = tspan_tensor_info(sources[i]);
        const bool is_on_cpu = from->device_type == TSPAN_CPU &&
                               tspan_tensor_info(destinations[i])->device_type == TSPAN_CPU;
        bytes += is_on_cpu && from->nbytes < BRIEF_COPY_BYTES ? from->nbytes : BRIEF_COPY_BYTES;
    }
    const uint32_t flags = request->flags & (TSPAN_CONVERT | TSPAN_NON_BLOCKING);
    tspan_error error;
    void *thread = bytes < BRIEF_COPY_BYTES ? NULL : tpy_unlock();
    const int32_t status =
        count == 1 && flags == 0
            ? tspan_tensor_copy_into(*sources, *destinations, request->stream, &error)
            : tspan_batch_copy_into(sources, count, destinations, count, flags, request->stream,
                                    failed, &error);
    if (thread != NULL) {
        tpy_relock(thread);
    }
    if (status != TSPAN_OK) {
        tsp_raise(&error);
        return -1;
    }
    return 0;
}

static int import_outs(batch *self, const tsp_tree *out, const tspan_request *request) {
    _Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "`indices` holds branches");
    if (tsp_tree_match(&self->tree, out, (Py_ssize_t *)self->indices) < 0) {
        return -1;
    }
    for (Py_ssize_t i = 0; i < self->count; i++) {
        self->others[i] = tsp_import_out(out->branches[self->indices[i]].object, request);
        if (self->others[i] == NULL ||
            tsp_check_out_dtype(self->sources[i], self->others[i], request->dtype) < 0) {
            return tsp_tree_blame(out, self->indices[i]);
        }
    }
    return 0;
}

PyObject *tsp_batch_copy_into(PyObject *tree, const tspan_request *import, PyObject *out,
                              const tspan_request *request) {
    batch self = {.tree = {.name = "obj"}};
    tsp_tree outs = {.name = "out"};
    bool is_done = open_batch(&self, tree, import) == 0 && tsp_tree_flatten(&outs, out) == 0 &&
                   import_outs(&self, &outs, request) == 0;
    if (is_done) {
        int64_t failed = self.count == 1 ? 0 : -1;
        is_done = tsp_copy_into(self.sources, self.others, self.count, request, &failed) == 0;
        if (!is_done && failed >= 0) {
            tsp_tree_blame(&outs, self.indices[failed]);
        }
    }
    TPY_WITH_EXCEPTION_ASIDE(release_all(self.others, self.count));
    tsp_tree_free(&outs);
    close_batch(&self);
    return is_done ? Py_NewRef(out) : NULL;
}
