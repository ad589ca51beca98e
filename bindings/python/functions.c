/* to, view, copy and empty. */
#include "binding.h"

/* Below this, a copy in CPU memory ends sooner than another thread could use the GIL. */
enum { BRIEF_COPY_BYTES = 1 << 16 };

/* A tensor as it is, with any lazy sign or byte order left for the next step to mend or refuse. */
static tspan_tensor *import_source(PyObject *object, PyObject *detach) {
    tspan_request request = tsp_request();
    request.flags = TSPAN_KEEP_ENCODING;
    if (detach != NULL && tsp_parse_flag(detach, TSPAN_DETACH, &request.flags) < 0) {
        return NULL;
    }
    return tsp_import(object, &request);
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
    enum { OBJ, FRAMEWORK, COPY, DEVICE, DETACH, IGNORE_READONLY, COUNT };
    static tsp_signature signature = {
        "to", 2, 2, {"obj", "framework", "copy", "device", "detach", "ignore_readonly"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0) {
        return NULL;
    }
    if (kwnames != NULL &&
        (tsp_parse_copy(given[COPY], &request.copy) < 0 ||
         tsp_parse_device(given[DEVICE], &request.device_type, &request.device_id) < 0 ||
         tsp_parse_flag(given[IGNORE_READONLY], TSPAN_IGNORE_READONLY, &request.flags) < 0)) {
        return NULL;
    }
    tspan_bridge *target = tsp_bridge_named(given[FRAMEWORK]);
    tspan_tensor *source = target != NULL ? import_source(given[OBJ], given[DETACH]) : NULL;
    if (source == NULL) {
        return NULL;
    }
    if (given[COPY] == NULL && given[DEVICE] != NULL) {
        request.copy = tsp_default_copy(&request, tspan_tensor_info(source));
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

static PyObject *copy_to_new(tspan_tensor *source, tspan_request *request, PyObject *stream) {
    if (tsp_request_set_stream(request, stream) < 0) {
        return NULL;
    }
    tspan_tensor *tensor = NULL;
    tspan_error error;
    if (tspan_tensor_copy(source, request, &tensor, &error) != TSPAN_OK) {
        tsp_raise(&error);
    }
    return finish(tensor, request);
}

static bool is_brief(const tspan_info *source, const tspan_info *destination) {
    return source->device_type == TSPAN_CPU && destination->device_type == TSPAN_CPU &&
           source->nbytes < BRIEF_COPY_BYTES;
}

/* `request` says what `out` must already be. */
static PyObject *copy_to_out(tspan_tensor *source, PyObject *out, const tspan_request *request,
                             PyObject *stream_argument) {
    tspan_stream stream;
    if (tsp_parse_stream(stream_argument, &stream) < 0) {
        return NULL;
    }
    tspan_tensor *destination = tsp_import_out(out, request);
    if (destination == NULL) {
        return NULL;
    }
    tspan_error error;
    void *thread =
        is_brief(tspan_tensor_info(source), tspan_tensor_info(destination)) ? NULL : tpy_unlock();
    int32_t status = tspan_tensor_copy_into(source, destination, stream, &error);
    if (thread != NULL) {
        tpy_relock(thread);
    }
    if (status == TSPAN_OK && !Py_IS_TYPE(out, tsp_tensor_type)) {
        return tsp_tensor_wrap(destination);
    }
    tsp_release(destination);
    return status == TSPAN_OK ? Py_NewRef(out) : tsp_raise(&error);
}

static PyObject *function_copy(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames) {
    enum { OBJ, DEVICE, OUT, STREAM, SHARED, DETACH, COUNT };
    static tsp_signature signature = {
        "copy", 1, 2, {"obj", "device", "out", "stream", "shared", "detach"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_device(given[DEVICE], &request.device_type, &request.device_id) < 0 ||
        tsp_parse_flag(given[SHARED], TSPAN_NEED_SHARED, &request.flags) < 0 ||
        tsp_parse_flag(given[DETACH], TSPAN_DETACH, &request.flags) < 0) {
        return NULL;
    }
    tspan_tensor *source = import_source(given[OBJ], given[DETACH]);
    if (source == NULL) {
        return NULL;
    }
    PyObject *result = tsp_is_given(given[OUT])
                           ? copy_to_out(source, given[OUT], &request, given[STREAM])
                           : copy_to_new(source, &request, given[STREAM]);
    tsp_release(source);
    return result;
}

static PyObject *function_empty(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t nargs, PyObject *kwnames) {
    enum { SHAPE, DTYPE, DEVICE, STREAM, SHARED, COUNT };
    static tsp_signature signature = {
        "empty", 2, 3, {"shape", "dtype", "device", "stream", "shared"}, {NULL}};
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
     "to(obj, framework, *, copy=False, device=None, detach=False, ignore_readonly=False)\n--\n\n"
     "Hand `obj` to a framework: its own kind of tensor, over the same memory.\n\n"
     "What cannot be shared raises BufferError, unless `copy` is None (copy if needed) or True\n"
     "(always). Naming another `device` allows the copy, unless copy=False is passed too."},
    {"view", TSP_FASTCALL(function_view),
     "view(obj, *, stream=None, producer_stream=None, detach=False, cai_version=2)\n--\n\n"
     "A Tensor over the memory of `obj`. Never copies.\n\n"
     "`stream` is where you will use it, and is made to wait for the producer's pending work.\n"
     "`producer_stream` says where that work is, for an object that cannot."},
    {"copy", TSP_FASTCALL(function_copy),
     "copy(obj, device=None, *, out=None, stream=None, shared=False, detach=False)\n--\n\n"
     "Copy `obj` to a new row-major Tensor, or into `out`, keeping its shape and type.\n\n"
     "A result on the host is complete on return."},
    {"empty", TSP_FASTCALL(function_empty),
     "empty(shape, dtype, device='cpu', *, stream=None, shared=False)\n--\n\n"
     "A new, uninitialised, row-major Tensor, aligned to 256 bytes."},
    {NULL, NULL, 0, NULL},
};
