/* to, view, copy and empty. */
#include "tree.h"

/* For a tensor as it is, with any lazy sign or byte order left for the next step to mend or refuse.
 */
static const tspan_request *import_request(const tspan_request *request) {
#define IMPORT(more)                                                                               \
    {                                                                                              \
        sizeof(tspan_request), TSPAN_KEEP_ENCODING | (more), .unlock = tpy_unlock,                 \
                                                             .relock = tpy_relock                  \
    }
    static const tspan_request requests[2][2] = {
        {IMPORT(0), IMPORT(TSPAN_IMPORT_MAY_COPY)},
        {IMPORT(TSPAN_DETACH), IMPORT(TSPAN_DETACH | TSPAN_IMPORT_MAY_COPY)}};
    const bool may_copy = request->copy == TSPAN_COPY_IF_CHANGED
                              ? request->dtype || request->device_type > TSPAN_CPU
                              : request->copy != TSPAN_COPY_NEVER;
    return &requests[(request->flags & TSPAN_DETACH) != 0][may_copy];
}

/* Imports the object unless it may be a tree: then this gives NULL with no exception set. */
static tspan_tensor *import_unless_tree(PyObject *object, const tspan_request *import) {
    tspan_tensor *tensor = tsp_is_builtin_container(object) ? NULL : tsp_import(object, import);
    if (tensor == NULL && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TypeError)) {
        bool is_tensor;
        TPY_WITH_EXCEPTION_ASIDE(is_tensor = tsp_is_tensor(object));
        if (!is_tensor) {
            PyErr_Clear();
        }
    }
    return tensor;
}

/* The arguments that say what a copy is to be, in the order in which `to` and `copy` list them. */
static int parse_copy_options(PyObject *const *given, tspan_request *request) {
    enum { DTYPE, ORDER, NON_BLOCKING, DETACH };
    request->flags |= tsp_is_given(given[DTYPE]) ? TSPAN_CONVERT : 0;
    return (tsp_is_given(given[DTYPE]) && tsp_parse_dtype(given[DTYPE], &request->dtype) < 0) ||
                   tsp_parse_order(given[ORDER], &request->flags) < 0 ||
                   tsp_parse_flag(given[NON_BLOCKING], TSPAN_NON_BLOCKING, &request->flags) < 0 ||
                   tsp_parse_flag(given[DETACH], TSPAN_DETACH, &request->flags) < 0
               ? -1
               : 0;
}

/* Ends a call that gave `request` to the core. `tensor` is its result, or NULL with an exception.
 */
static PyObject *finish(tspan_tensor *tensor, tspan_request *request) {
    if (tensor == NULL) {
        tsp_request_abandon(request);
        return NULL;
    }
    return tsp_tensor_wrap_result(tensor, request);
}

static PyObject *function_to(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames) {
    enum { OBJ, FRAMEWORK, COPY, DEVICE, IGNORE_READONLY, OPTIONS, COUNT = OPTIONS + 4 };
    static tsp_signature signature = {"to",
                                      2,
                                      2,
                                      {"obj", "framework", "copy", "device", "ignore_readonly",
                                       "dtype", "order", "non_blocking", "detach"},
                                      {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0) {
        return NULL;
    }
    if (kwnames != NULL) {
        request.copy = TSPAN_COPY_IF_CHANGED;
        if (tsp_parse_copy(given[COPY], &request.copy) < 0 ||
            tsp_parse_device(given[DEVICE], &request.device_type, &request.device_id) < 0 ||
            tsp_parse_flag(given[IGNORE_READONLY], TSPAN_IGNORE_READONLY, &request.flags) < 0 ||
            parse_copy_options(&given[OPTIONS], &request) < 0) {
            return NULL;
        }
    }
    const tspan_request *import = import_request(&request);
    tspan_bridge *target = tsp_bridge_named(given[FRAMEWORK]);
    tspan_tensor *source = target != NULL ? import_unless_tree(given[OBJ], import) : NULL;
    if (source == NULL) {
        return PyErr_Occurred() ? NULL : tsp_batch_hand_over(given[OBJ], import, target, &request);
    }
    PyObject *result = tsp_export(target, source, &request);
    tsp_release(source);
    return result;
}

static int parse_cai_version(PyObject *value, int32_t *version) {
    if (value == NULL) {
        return 0;
    }
    int overflow;
    long number = PyLong_AsLongAndOverflow(value, &overflow);
    if (number == 2 || number == 3) {
        *version = (int32_t)number;
        return 0;
    }
    if (!PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "cai_version must be 2 or 3, not %R", value);
    }
    return -1;
}

/* A request keeps one stream alive, so a named producer's stream takes a step of its own: a Tensor
 * that is bound to it. */
static PyObject *view_on_producer(PyObject *object, PyObject *producer_stream, uint32_t flags) {
    tspan_request request = tsp_request();
    request.flags = flags;
    if (tsp_request_set_stream(&request, producer_stream) < 0) {
        return NULL;
    }
    request.producer_stream = request.stream;
    return finish(tsp_import(object, &request), &request);
}

static PyObject *view_on(PyObject *object, PyObject *stream, uint32_t flags) {
    tspan_request request = tsp_request();
    request.flags = flags;
    if (stream != NULL && tsp_request_set_stream(&request, stream) < 0) {
        return NULL;
    }
    return finish(tsp_import(object, &request), &request);
}

static PyObject *function_view(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames) {
    enum { OBJ, STREAM, PRODUCER_STREAM, DETACH, CAI_VERSION, COUNT };
    static tsp_signature signature = {
        "view", 1, 1, {"obj", "stream", "producer_stream", "detach", "cai_version"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    uint32_t flags = 0;
    int32_t cai_version = 2;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        (kwnames != NULL && (tsp_parse_flag(given[DETACH], TSPAN_DETACH, &flags) < 0 ||
                             parse_cai_version(given[CAI_VERSION], &cai_version) < 0))) {
        return NULL;
    }
    PyObject *result;
    if (!tsp_is_given(given[PRODUCER_STREAM])) {
        result = view_on(given[OBJ], given[STREAM], flags);
    } else {
        result = view_on_producer(given[OBJ], given[PRODUCER_STREAM], flags);
        if (result != NULL && tsp_is_given(given[STREAM])) {
            PyObject *produced = result;
            result = view_on(produced, given[STREAM], flags);
            Py_DECREF(produced);
        }
    }
    if (result != NULL) {
        ((tsp_tensor *)result)->cai_version = cai_version;
    }
    return result;
}

/* In these two, `source` is NULL if `object` is a tree. */
static PyObject *copy_to_new(tspan_tensor *source, PyObject *object, tspan_request *request,
                             PyObject *stream) {
    if (tsp_request_set_stream(request, stream) < 0) {
        return NULL;
    }
    if (source == NULL) {
        const tspan_request *import = import_request(request);
        return tsp_batch_hand_over(object, import, NULL, request);
    }
    tspan_tensor *tensor = NULL;
    tspan_error error;
    if (tspan_tensor_copy(source, request, &tensor, &error) != TSPAN_OK) {
        tsp_raise(&error);
    }
    return finish(tensor, request);
}

static PyObject *copy_to_out(tspan_tensor *source, PyObject *object, PyObject *out,
                             tspan_request *request, PyObject *stream) {
    if (tsp_parse_stream(stream, &request->stream) < 0) {
        return NULL;
    }
    if (source == NULL) {
        const tspan_request *import = import_request(request);
        return tsp_batch_copy_into(object, import, out, request);
    }
    tspan_tensor *destination = tsp_import_out(out, request);
    if (destination == NULL) {
        return NULL;
    }
    int result = tsp_check_out_dtype(source, destination, request->dtype);
    if (result == 0 && request->dtype && request->dtype != tspan_tensor_info(destination)->dtype) {
        PyErr_SetString(PyExc_ValueError, "`dtype` is not the type of `out`; leave it out");
        result = -1;
    }
    if (result == 0) {
        result = tsp_copy_into(&source, &destination, 1, request, NULL);
    }
    if (result == 0 && !Py_IS_TYPE(out, tsp_tensor_type)) {
        return tsp_tensor_wrap(destination);
    }
    tsp_release(destination);
    return result == 0 ? Py_NewRef(out) : NULL;
}

static PyObject *function_copy(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames) {
    enum { OBJ, DEVICE, OUT, STREAM, SHARED, OPTIONS, COUNT = OPTIONS + 4 };
    static tsp_signature signature = {
        "copy",
        1,
        2,
        {"obj", "device", "out", "stream", "shared", "dtype", "order", "non_blocking", "detach"},
        {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    request.copy = TSPAN_COPY_ALWAYS;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_device(given[DEVICE], &request.device_type, &request.device_id) < 0 ||
        tsp_parse_flag(given[SHARED], TSPAN_NEED_SHARED, &request.flags) < 0 ||
        parse_copy_options(&given[OPTIONS], &request) < 0) {
        return NULL;
    }
    const tspan_request *import = import_request(&request);
    tspan_tensor *source = import_unless_tree(given[OBJ], import);
    if (source == NULL && PyErr_Occurred()) {
        return NULL;
    }
    PyObject *result = tsp_is_given(given[OUT])
                           ? copy_to_out(source, given[OBJ], given[OUT], &request, given[STREAM])
                           : copy_to_new(source, given[OBJ], &request, given[STREAM]);
    tsp_release(source);
    return result;
}

static PyObject *function_empty(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t nargs, PyObject *kwnames) {
    enum { SHAPE, DTYPE, DEVICE, STREAM, SHARED, ORDER, COUNT };
    static tsp_signature signature = {
        "empty", 2, 3, {"shape", "dtype", "device", "stream", "shared", "order"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    int64_t shape[TSPAN_MAX_NDIM];
    int32_t ndim;
    tspan_dtype dtype;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_shape(given[SHAPE], shape, &ndim) < 0 ||
        tsp_parse_dtype(given[DTYPE], &dtype) < 0 ||
        tsp_parse_device(given[DEVICE], &request.device_type, &request.device_id) < 0 ||
        tsp_parse_flag(given[SHARED], TSPAN_NEED_SHARED, &request.flags) < 0 ||
        tsp_parse_order(given[ORDER], &request.flags) < 0 ||
        tsp_request_set_stream(&request, given[STREAM]) < 0) {
        return NULL;
    }
    tspan_tensor *tensor = NULL;
    tspan_error error;
    if (tspan_tensor_empty(shape, ndim, dtype, &request, &tensor, &error) != TSPAN_OK) {
        tsp_raise(&error);
    }
    return finish(tensor, &request);
}

PyMethodDef tsp_tensor_functions[] = {
    {"to", TSP_FASTCALL(function_to),
     "to(obj, framework, *, copy=False, device=None, dtype=None, order=None, non_blocking=False, "
     "detach=False, ignore_readonly=False)\n--\n\n"
     "Hand a tensor, or a tree of them, to a framework: its own kind, over the same memory.\n\n"
     "What cannot be shared raises BufferError, unless `copy` is None (copy if needed) or True\n"
     "(always). Naming another `device` or `dtype` allows the copy, unless copy=False is passed "
     "too."},
    {"view", TSP_FASTCALL(function_view),
     "view(obj, *, stream=None, producer_stream=None, detach=False, cai_version=2)\n--\n\n"
     "A Tensor over the memory of `obj`. Never copies.\n\n"
     "`stream` is where you will use it, and is made to wait for the producer's pending work.\n"
     "`producer_stream` says where that work is, for an object that cannot."},
    {"copy", TSP_FASTCALL(function_copy),
     "copy(obj, device=None, *, out=None, dtype=None, order=None, non_blocking=False, stream=None, "
     "shared=False, detach=False)\n--\n\n"
     "Copy a tensor, or a tree of them, to new dense Tensors or into `out`.\n\n"
     "The type changes only if `dtype` is named. Unless `non_blocking`, a result on the host is\n"
     "complete on return."},
    {"empty", TSP_FASTCALL(function_empty),
     "empty(shape, dtype, device='cpu', *, order=None, stream=None, shared=False)\n--\n\n"
     "A new, uninitialised, dense Tensor, aligned to 256 bytes."},
    {NULL, NULL, 0, NULL},
};
