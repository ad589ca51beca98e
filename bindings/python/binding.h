/* What the files of the extension tensorspan._native share.
 *
 * Unless a comment says otherwise, a function needs the GIL, and fails by returning NULL or -1 with
 * a Python exception set. An argument that was omitted is NULL. The GIL, exit and DLPack's capsules
 * are left to the code that the Python bridges share.
 */
#ifndef TSP_BINDING_H
#define TSP_BINDING_H

#define PY_SSIZE_T_CLEAN
#include "cpython.h"

/* ---- errors.c ------------------------------------------------------------------------------ */

/* Raises the exception that stands for the error's status. Always returns NULL. */
PyObject *tsp_raise(const tspan_error *error);

/* The same. If a copy would mend the refusal, `way_out` takes the place of the advice to allow one.
 */
PyObject *tsp_raise_advising(const tspan_error *error, const char *way_out);

/* Puts "`path`: " before the message of the exception that is set. Takes `path`, which may be NULL.
 * Always returns -1. */
int tsp_prefix_exception(PyObject *path);

/* Raises TypeError: "`what` must be `expected`, not <the object's type>". Always returns -1. */
int tsp_raise_type(const char *what, const char *expected, PyObject *object);

/* ---- arguments.c --------------------------------------------------------------------------- */

#define TSP_MAX_PARAMETERS 10
#define TSP_FASTCALL(function)                                                                     \
    (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

/* A function's parameters. Keep it static: it caches its names as Python strings. */
typedef struct tsp_signature {
    const char *function;
    int required;   /* the first so many must be given */
    int positional; /* the first so many may be given by position */
    const char *names[TSP_MAX_PARAMETERS + 1];
    PyObject *interned[TSP_MAX_PARAMETERS];
} tsp_signature;

/* Sorts a vectorcall's arguments into `values`, which arrives all NULL, as borrowed references. */
int tsp_parse(tsp_signature *signature, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
              PyObject **values);

static inline bool tsp_is_given(PyObject *value) {
    return value != NULL && value != Py_None;
}

/* A str's UTF-8, which lives as long as it does. Refuses an embedded NUL. */
const char *tsp_parse_text(PyObject *value, const char *what);

/* Adds `flag` to `flags` if the value is given and true. */
int tsp_parse_flag(PyObject *value, uint32_t flag, uint32_t *flags);

/* False, None or True as TSPAN_COPY_*. Leaves `copy` alone if the argument was omitted. */
int tsp_parse_copy(PyObject *value, int32_t *copy);

/* "C" or "F" as a need in `flags`. Adds none for None or an omitted argument. */
int tsp_parse_order(PyObject *value, uint32_t *flags);

/* A name, or a framework's device object. Leaves both outputs alone for None or an omitted
 * argument. */
int tsp_parse_device(PyObject *value, int32_t *device_type, int32_t *device_id);

int tsp_parse_dtype(PyObject *value, tspan_dtype *dtype);

int tsp_parse_integer(PyObject *value, const char *what, int64_t *number);

/* An integer or a sequence of them. `axes` has room for TSPAN_MAX_NDIM. */
int tsp_parse_axes(PyObject *value, const char *what, int64_t *axes, int32_t *count);

static inline int tsp_parse_shape(PyObject *value, int64_t *shape, int32_t *ndim) {
    return tsp_parse_axes(value, "shape", shape, ndim);
}

/* ---- Calling the core ---------------------------------------------------------------------- */

/* tspan_tensor_release that is safe while an exception is set. */
static inline void tsp_release(tspan_tensor *tensor) {
    if (!PyErr_Occurred()) {
        tspan_tensor_release(tensor);
    } else {
        TPY_WITH_EXCEPTION_ASIDE(tspan_tensor_release(tensor));
    }
}

/* An empty request that drops the GIL around waits and long copies. */
static inline tspan_request tsp_request(void) {
    static const tspan_request empty = {/* copying this is quicker than zeroing one */
                                        .size = sizeof empty,
                                        .unlock = tpy_unlock,
                                        .relock = tpy_relock};
    return empty;
}

/* ---- stream.c ------------------------------------------------------------------------------ */

int tsp_stream_init(PyObject *module);

/* A Stream, which takes over the info's `release`, on failure too. */
PyObject *tsp_stream_wrap(const tspan_stream_info *info);

/* A Stream, an int or a framework's stream. None or an omitted argument is "unspecified". */
int tsp_parse_stream(PyObject *value, tspan_stream *stream);

/* Sets the request's stream, and gives it a reference to the object that keeps the stream alive.
 * A core call that succeeds takes that reference; otherwise call tsp_request_abandon. */
int tsp_request_set_stream(tspan_request *request, PyObject *value);
void tsp_request_abandon(tspan_request *request);

/* ---- tensor.c ------------------------------------------------------------------------------ */

typedef struct tsp_tensor {
    PyObject ob_base;
    tspan_tensor *handle; /* NULL once closed */
    /* Whoever reads an array interface holds only this object, so from then on the memory has
     * to outlive close(). */
    tspan_tensor *lent;
    PyObject
        *stream_owner; /* the `stream=` argument that keeps the tensor's stream alive, if any */
    PyObject *weak_references;
    int32_t cai_version;
} tsp_tensor;

extern PyTypeObject *tsp_tensor_type;

int tsp_tensor_init(PyObject *module);

/* A Tensor, which takes over the reference, on failure too. */
PyObject *tsp_tensor_wrap(tspan_tensor *tensor);

/* The same for a request's result. It remembers the `stream=` argument if it is bound to that. */
PyObject *tsp_tensor_wrap_result(tspan_tensor *tensor, const tspan_request *request);

/* A new reference to a Tensor's handle, so that another thread may close it meanwhile. ValueError
 * if it is closed. */
tspan_tensor *tsp_tensor_unwrap(PyObject *self);

/* The description of an open Tensor, valid until Python code can next run. */
const tspan_info *tsp_tensor_info(PyObject *self);

/* ---- views.c: the methods of these names, and from_buffer and from_address ------------------ */

PyObject *tsp_tensor_reshape(PyObject *self, PyObject *shape);
PyObject *tsp_tensor_permute(PyObject *self, PyObject *axes);
PyObject *tsp_tensor_slice(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tsp_tensor_reinterpret(PyObject *self, PyObject *given);
PyObject *tsp_tensor_with_lod(PyObject *self, PyObject *lod);

extern PyMethodDef tsp_view_functions[];

/* ---- batch.c. `import` is the request with which each leaf is imported. --------------------- */

/* The tree with each tensor as an object of `target` or, if that is NULL, as a Tensor. Sees to the
 * request's stream, on failure too. */
PyObject *tsp_batch_hand_over(PyObject *tree, const tspan_request *import, tspan_bridge *target,
                              tspan_request *request);

/* In these, the request has the copy's stream and flags, and what `out` must already be. */
PyObject *tsp_batch_copy_into(PyObject *tree, const tspan_request *import, PyObject *out,
                              const tspan_request *request);
int tsp_copy_into(tspan_tensor *const *sources, tspan_tensor *const *destinations, int64_t count,
                  const tspan_request *request, int64_t *failed);

/* ValueError unless `out` has the source's type, or the one that the caller has named. */
int tsp_check_out_dtype(const tspan_tensor *source, const tspan_tensor *out, tspan_dtype named);

/* ---- protocols.c --------------------------------------------------------------------------- */

PyObject *tsp_tensor_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames);
PyObject *tsp_tensor_dlpack_device(PyObject *self, PyObject *unused);
PyObject *tsp_tensor_array(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames);
PyObject *tsp_tensor_cai(PyObject *self, void *unused);
int tsp_tensor_get_buffer(PyObject *self, Py_buffer *view, int flags);
void tsp_tensor_release_buffer(PyObject *self, Py_buffer *view);

/* ---- frameworks.c -------------------------------------------------------------------------- */

/* The bridge with this name, which must be one for Python objects. */
tspan_bridge *tsp_bridge_named(PyObject *name);

/* The bridge of the framework that made `object`. */
tspan_bridge *tsp_bridge_of(PyObject *object);

/* Whether a bridge recognises the object. The first is quick, and knows only the types of recent
 * imports. Neither raises. */
bool tsp_is_known_tensor(PyObject *object);
bool tsp_is_tensor(PyObject *object);

/* Raises TypeError. Always returns -1. */
int tsp_raise_not_a_tensor(PyObject *object, bool is_container);

/* A new reference to a tensor over any object that a bridge knows, a Tensor included. */
tspan_tensor *tsp_import(PyObject *object, const tspan_request *request);

/* The same for the argument `out`, of which a copy would be no use. Only the request's device and
 * needs count, and TSPAN_DETACH. */
tspan_tensor *tsp_import_out(PyObject *out, const tspan_request *request);

/* A new object of the bridge's framework. */
PyObject *tsp_export(tspan_bridge *bridge, tspan_tensor *tensor, const tspan_request *request);

/* ---- bridge.c ------------------------------------------------------------------------------ */

/* Registers the bridge "tensorspan", through which C libraries take and return a Tensor. The shared
 * code, whose names start with tpy_, may be used from then on. */
int tsp_bridge_init(void);

/* ---- sharing.c ----------------------------------------------------------------------------- */

/* Adds channels, listeners and descriptors to the module. */
int tsp_sharing_init(PyObject *module);

/* ---- functions.c, pickle.c and process.c --------------------------------------------------- */

PyObject *tsp_tensor_reduce(PyObject *self, PyObject *protocol);

extern PyMethodDef tsp_pickle_functions[];
extern PyMethodDef tsp_tensor_functions[];
extern PyMethodDef tsp_process_functions[];

#endif
