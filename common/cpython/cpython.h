/* What the bridges of the kind "PyObject" and the Python binding share, over CPython's stable ABI.
 *
 * This is a static library, so each plugin has a copy and its state to itself. A bridge fills a
 * tpy_bridge with functions that may count on the GIL, and gives it to TPY_DEFINE_ENTRY.
 *
 * A function here needs the GIL unless its comment says otherwise. One that returns a status may
 * also return TPY_RAISED; one that returns an object gives a new reference, or NULL with an
 * exception set.
 */
#ifndef TPY_CPYTHON_H
#define TPY_CPYTHON_H

#include <Python.h>

#include <dlpack/dlpack.h>
#include <stdbool.h>

#include "support/failure.h"
#include "tensorspan_bridge.h"

/* A status that means "a Python exception is set". It never leaves the plugin. */
#define TPY_RAISED (-1)

/* ---- The bridge (bridge.c) ----------------------------------------------------------------- */

typedef struct tpy_bridge {
    /* Its functions run with the GIL held and after `load`, and may return TPY_RAISED.
     * import_object gets recognised objects only. Leave out size, version_major, kind and
     * release_object. `check_sharing` and the published `functions` are not wrapped: they call
     * tpy_enter themselves if they need it. */
    tspan_bridge_table table;

    /* Unless the table has a `recognise`, which runs without `load`: the bridge's objects are the
     * instances of this class. The module is only ever looked up in sys.modules. */
    const char *class_module;
    const char *class_name;
    const char *second_class_name;   /* optional */
    const char *second_class_module; /* if it is another */

    /* Optional. Imports the framework and finds what the other functions use. It runs until it has
     * succeeded once, and two threads may be inside it at a time. */
    int32_t (*load)(tspan_error *error);

    /* Optional, and called without the GIL: true if `check` has nothing to look at. */
    bool (*is_plain)(const tspan_info *info);
} tpy_bridge;

/* The core's functions, once the plugin's entry has run. */
extern const tspan_core *tpy_core;

/* The body of tspan_bridge_entry. `bridge` has static storage. Needs no GIL. */
int32_t tpy_bridge_entry(const tpy_bridge *bridge, const tspan_core *core,
                         const tspan_bridge_table **table);

/* Defines a plugin's tspan_bridge_entry. */
#define TPY_DEFINE_ENTRY(bridge)                                                                   \
    int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,           \
                               tspan_error *error) {                                               \
        (void)error;                                                                               \
        return tpy_bridge_entry(&(bridge), core, table);                                           \
    }

/* ---- The interpreter (interpreter.c) ------------------------------------------------------- */

/* Has the interpreter's exit wait for releases on other threads, and stop later ones. Call it once
 * if tpy_release may come before any tpy_enter, which otherwise sees to it. */
int32_t tpy_watch_exit(void);

/* Takes the GIL, from any thread. TSPAN_FRAMEWORK: no interpreter is running. */
int32_t tpy_enter(PyGILState_STATE *gil, tspan_error *error);

/* Gives it back and returns `status`, with TPY_RAISED turned into an error by tpy_catch. */
int32_t tpy_leave(PyGILState_STATE gil, int32_t status, tspan_error *error);

/* Drop the GIL and take it again: a request's `unlock` and `relock`. */
void *tpy_unlock(void);
void tpy_relock(void *thread);

/* For a call that may run a deleter. That can be Python code, which must not start with an
 * exception set. */
#define TPY_WITH_EXCEPTION_ASIDE(call)                                                             \
    do {                                                                                           \
        PyObject *type, *value, *traceback;                                                        \
        PyErr_Fetch(&type, &value, &traceback);                                                    \
        call;                                                                                      \
        PyErr_Restore(type, value, traceback);                                                     \
    } while (0)

/* Take and give back the GIL for a release, on any thread. Once the interpreter has begun to shut
 * down, taking the GIL would end or hang the thread, so the first then gives false. */
bool tpy_enter_to_release(PyGILState_STATE *gil);
void tpy_leave_release(PyGILState_STATE gil);

/* Runs `release` between those two, or not at all. */
void tpy_release_with(void (*release)(void *context), void *context);

/* The same for a tspan_owner's other callbacks, which cannot fail: an exception is dropped, unless
 * it asks the program to stop. */
void tpy_notify(int32_t (*function)(void *context), void *context);

/* Py_DECREF by way of tpy_release_with: a release function for a tspan_owner. */
void tpy_release(void *object);

/* tspan_tensor_release as a release function. Needs no GIL. */
void tpy_release_tensor(void *tensor);

/* Has the main thread run tspan_collect soon. Takes no lock that Python code can hold, and needs no
 * GIL: for a deleter that may only queue its release. */
void tpy_collect_soon(void);

/* ---- Exceptions (exceptions.c) ------------------------------------------------------------- */

/* Clears the exception that is set and describes it as "context: Type: text". Returns `status`,
 * but TSPAN_REFUSED for a BufferError and TSPAN_NO_MEMORY for a MemoryError. One that asks the
 * program to stop is raised again by Py_MakePendingCalls, or once Python code runs. */
int32_t tpy_catch(tspan_error *error, int32_t status, const char *context);

/* For trying another route: clears the exception that is set, if any. TPY_RAISED: it asks the
 * program to stop, as a Ctrl-C does, and is still set. */
int32_t tpy_clear_error(void);

/* ---- Objects (objects.c) ------------------------------------------------------------------- */

/* Every `name` below has static storage, since its Python string is cached by address. An object
 * argument may be NULL with an exception set, which makes the call fail in turn. */

/* The interned string, borrowed. */
PyObject *tpy_name(const char *name);

/* object.name */
PyObject *tpy_get(PyObject *object, const char *name);

/* object.name, or NULL with no exception set if there is no such attribute. */
PyObject *tpy_get_optional(PyObject *object, const char *name);

/* object.name() */
PyObject *tpy_call_method(PyObject *object, const char *name);

/* callable(*arguments) inside `with manager:`. Drops the references to `manager` and `arguments`.
 */
PyObject *tpy_call_within(PyObject *manager, PyObject *callable, PyObject *arguments);

/* callable(**keywords). Drops the reference to `keywords`. */
PyObject *tpy_call_keywords(PyObject *callable, PyObject *keywords);

/* object.a.b for the path "a.b", which need not have static storage. */
PyObject *tpy_get_path(PyObject *object, const char *path);

/* Imports `module` and gives tpy_get_path of it. */
PyObject *tpy_find(const char *module, const char *path);

/* module.name, if that module has been imported and has it. Borrowed; sets no exception. */
PyObject *tpy_find_loaded(const char *module, const char *name);

/* These three drop the reference that they are given, so that they can wrap a call. */
int32_t tpy_take_int(PyObject *number, int64_t *value);
int32_t tpy_take_address(PyObject *number, void **address); /* None is NULL */
int32_t tpy_take_bool(PyObject *object, bool *value);

/* Stores a new object as a callback's result. TPY_RAISED for NULL. */
int32_t tpy_return(PyObject *result, void **object);

PyObject *tpy_tuple_of(const int64_t *values, int32_t count);

/* The LoD as a list of lists. */
PyObject *tpy_lod_of(const tspan_info *info);

/* Reads a tuple or list of at most TSPAN_MAX_NDIM integers. `name` is for messages. */
int32_t tpy_read_axes(PyObject *sequence, const char *name, int64_t *values, int32_t *count,
                      tspan_error *error);

/* The `stream_release` for a stream that its framework never destroys. A default one needs none. */
void (*tpy_permanent(tspan_stream stream))(void *context);

/* Fills in a CUDA stream from an object whose attribute `name` is the handle, and makes that object
 * its keeper, if it needs one. Takes the reference to `stream`. */
int32_t tpy_take_stream(PyObject *stream, const char *name, tspan_stream_info *info);

/* The refusal of an object that only TSPAN_IMPORT_MAY_COPY makes a tensor of. */
int32_t tpy_refuse_without_copy(const char *cause, tspan_error *error);

/* ---- Accessors (accessor.c) ---------------------------------------------------------------- */

/* A property, or a method without arguments, of an extension type. Calling its C function saves the
 * attribute look-up, which often costs more than the function. */
typedef struct tpy_accessor {
    const char *name;
    bool is_method;
    PyCFunction method;
    getter get;
    void *closure;
} tpy_accessor;

/* Finds the C function in `class` or its bases. If there is none, reads use the attribute. */
void tpy_accessor_bind(tpy_accessor *self, PyObject *class);

/* `object` must be an instance of the class that the accessor was bound to. */
PyObject *tpy_accessor_read(const tpy_accessor *self, PyObject *object);

/* ---- NumPy's dtype objects (dtypes.c) ------------------------------------------------------ */

/* The types that NumPy has by itself, for the start of a table's `dtypes`. */
#define TPY_NUMPY_DTYPES                                                                           \
    TSPAN_FLOAT32, TSPAN_FLOAT64, TSPAN_FLOAT16, TSPAN_INT64, TSPAN_INT32, TSPAN_INT16,            \
        TSPAN_INT8, TSPAN_UINT64, TSPAN_UINT32, TSPAN_UINT16, TSPAN_UINT8, TSPAN_BOOL,             \
        TSPAN_COMPLEX64, TSPAN_COMPLEX128

/* Those that ml_dtypes adds. */
#define TPY_ML_DTYPES                                                                              \
    TSPAN_BFLOAT16, TSPAN_FLOAT8_E3M4, TSPAN_FLOAT8_E4M3, TSPAN_FLOAT8_E4M3B11FNUZ,                \
        TSPAN_FLOAT8_E4M3FN, TSPAN_FLOAT8_E4M3FNUZ, TSPAN_FLOAT8_E5M2, TSPAN_FLOAT8_E5M2FNUZ,      \
        TSPAN_FLOAT8_E8M0FNU

/* True for those in TPY_NUMPY_DTYPES, among the types of both lists. Needs no GIL. */
bool tpy_dtype_is_builtin(tspan_dtype dtype);

/* The numpy.dtype, borrowed for good. TSPAN_REFUSED: it needs ml_dtypes, which is missing. */
int32_t tpy_dtype_to_numpy(tspan_dtype dtype, PyObject **descriptor, tspan_error *error);

/* Reads a numpy.dtype. `flags` gets TSPAN_BYTESWAPPED or 0. */
int32_t tpy_dtype_from_numpy(PyObject *descriptor, tspan_dtype *dtype, uint32_t *flags,
                             tspan_error *error);

/* ---- DLPack (dlpack.c, lender.c) ----------------------------------------------------------- */

/* In these imports `terms` gives the owner's flags and stream, with its keeper; its `context` and
 * `release` are not read. The producer's deleter runs by way of tpy_release_with. */

/* Imports a capsule and marks it as used, on success only. */
int32_t tpy_import_capsule(PyObject *capsule, const tspan_owner *terms, tspan_tensor **tensor,
                           tspan_error *error);

/* Takes `managed`, on failure too. The tensor holds `source` as well, since a producer's struct may
 * not hold its memory. */
int32_t tpy_import_managed_from(PyObject *source, DLManagedTensorVersioned *managed,
                                const tspan_owner *terms, tspan_tensor **tensor,
                                tspan_error *error);

/* Imports a borrowed description, whose memory `owner` keeps alive. */
int32_t tpy_import_dltensor(const DLTensor *description, const tspan_owner *owner,
                            tspan_tensor **tensor, tspan_error *error);

/* The stream for a DLPack producer of GPU memory to order. `producer` gets the owner's `stream`. */
tspan_stream tpy_choose_stream(const tspan_request *request, tspan_stream *producer);

/* Imports through __dlpack_device__ and __dlpack__, adding `flags` to the tensor's, and holds
 * `object`. */
int32_t tpy_import_protocol(PyObject *object, const tspan_request *request, uint32_t flags,
                            tspan_tensor **tensor, tspan_error *error);

/* A class's C exchange table of major version 1, or NULL. Sets no exception. */
const DLPackExchangeAPI *tpy_exchange_of(PyObject *type);

/* The table's current stream on a GPU. */
int32_t tpy_exchange_stream(const DLPackExchangeAPI *exchange, int32_t device_id,
                            tspan_stream *stream);

/* Makes the table's framework wrap `managed`. Takes `managed`, on failure too. */
int32_t tpy_exchange_wrap(const DLPackExchangeAPI *exchange, DLManagedTensorVersioned *managed,
                          void **object);

/* What __dlpack_device__ returns. */
PyObject *tpy_dlpack_device(const tspan_info *info);

/* Adds the `stream` argument of __dlpack__, NULL if omitted, to a request that has its device. */
int32_t tpy_read_dlpack_stream(PyObject *stream, const tspan_info *info, tspan_request *request);

/* A new, unused capsule: "dltensor_versioned", or else "dltensor". */
int32_t tpy_export_capsule(tspan_tensor *tensor, const tspan_request *request, bool versioned,
                           PyObject **capsule, tspan_error *error);

/* A "dltensor" capsule for a consumer that never writes, so a read-only tensor is let through, and
 * that calls the deleter only once its work on `stream`, which may be unspecified, is done. */
int32_t tpy_export_legacy_capsule(tspan_tensor *tensor, tspan_stream stream, PyObject **capsule,
                                  tspan_error *error);

/* The description in an unused "dltensor" capsule; NULL for any other object. Sets no exception. */
DLTensor *tpy_legacy_capsule_layout(PyObject *capsule);

/* An object with __dlpack__ and __dlpack_device__ that holds the tensor, and orders the stream that
 * it is given. `flags` are those of each export's request. */
PyObject *tpy_lender_of(tspan_tensor *tensor, uint32_t flags);

/* An object that holds a new reference to the tensor, as a base for a framework's array. */
PyObject *tpy_keeper_of(tspan_tensor *tensor);

/* The tensor of a keeper that this plugin made, borrowed; NULL for any other object. Needs no GIL.
 */
tspan_tensor *tpy_kept_tensor(PyObject *object);

/* ---- Array interfaces (interface.c) and buffers (buffer.c) --------------------------------- */

/* Import the dict of __cuda_array_interface__ or of __array_interface__, and hold it and `object`.
 * `terms` is as for DLPack. `dtype`, unless 0, is the real type behind the typestr. */
int32_t tpy_import_cai(PyObject *object, PyObject *interface, tspan_dtype dtype,
                       const tspan_owner *terms, tspan_tensor **tensor, tspan_error *error);
int32_t tpy_import_array_interface(PyObject *object, PyObject *interface, tspan_dtype dtype,
                                   int32_t device_type, const tspan_owner *terms,
                                   tspan_tensor **tensor, tspan_error *error);

/* Imports an array from its attributes, which are as in NumPy; `strides` may be None for row-major.
 * `place` gives its address and device. Takes the references to the attributes, of which any may be
 * NULL with an exception set, and `owner`'s on success only. */
int32_t tpy_import_attributes(PyObject *shape, PyObject *strides, PyObject *descriptor,
                              const tspan_buffer *place, const tspan_owner *owner,
                              tspan_tensor **tensor, tspan_error *error);

/* Changes a place that a framework calls a GPU's to pinned or managed, if the driver says so. */
void tpy_refine_place(tspan_buffer *place);

/* Imports through the buffer protocol, adding `flags` to the tensor's. TPY_RAISED: the object
 * declined the request. */
int32_t tpy_import_buffer(PyObject *object, uint32_t flags, tspan_tensor **tensor,
                          tspan_error *error);

/* The bytes that a tensor touches lie in [data + *low, data + *high). Needs no GIL. */
void tpy_span_of(const tspan_info *info, int64_t *low, int64_t *high);

#endif
