#include "allocator.h"

#include <string.h>

/* Below this size, a release that waits costs less than telling torch's allocator. */
#define LEAST_RECORDED_BYTES (INT64_C(1) << 20)

static PyObject *torch;
static PyObject *empty;
static tpy_accessor resizable = {.name = "resizable", .is_method = true};
static tpy_accessor nbytes = {.name = "nbytes", .is_method = true};

int32_t torch_allocator_load(void) {
    torch = PyImport_ImportModule("torch");
    empty = tpy_get(torch, "empty");
    PyObject *storage_class = empty ? tpy_get(torch, "UntypedStorage") : NULL;
    if (!storage_class) {
        return TPY_RAISED;
    }
    tpy_accessor_bind(&resizable, storage_class);
    tpy_accessor_bind(&nbytes, storage_class);
    Py_DECREF(storage_class);
    return TSPAN_OK;
}

/* torch's name for each type is the same as ours. */
static PyObject *torch_dtype(tspan_dtype dtype) {
    char name[TSPAN_NAME_SIZE] = "";
    tpy_core->dtype_name(dtype, name, NULL);
    return tpy_get_path(torch, name);
}

/* The exchange table has an allocator too, but torch takes its result for foreign memory. */
int32_t torch_allocate(const tspan_info *info, void **object, tspan_error *error) {
    PyObject *device = info->device_type == TSPAN_CUDA
                           ? PyUnicode_FromFormat("cuda:%d", info->device_id)
                           : Py_XNewRef(tpy_name("cpu"));
    PyObject *keywords = Py_BuildValue(
        "{ONONONOO}", tpy_name("size"), tpy_tuple_of(info->shape, info->ndim), tpy_name("device"),
        device, tpy_name("dtype"), torch_dtype(info->dtype), tpy_name("pin_memory"),
        info->device_type == TSPAN_PINNED ? Py_True : Py_False);
    if (tpy_return(tpy_call_keywords(empty, keywords), object) == TSPAN_OK) {
        return TSPAN_OK;
    }
    const int32_t status = tpy_catch(error, TSPAN_FRAMEWORK, "torch");
    if (strstr(error->message, "out of memory") ||
        strstr(error->message, "can't allocate memory")) {
        return error->status = TSPAN_NO_MEMORY;
    }
    return status;
}

/* ---- Letting the allocator wait for a stream ----------------------------------------------- */

typedef struct recording {
    PyObject *storage;
    int32_t device_id;
    tspan_stream stream;
    int32_t status;
} recording;

/* Only these two allocators honour record_stream. A pluggable one may ignore it silently. */
static bool allocator_can_wait(void) {
    PyObject *query = tpy_find("torch", "cuda.get_allocator_backend");
    PyObject *name = query ? PyObject_CallNoArgs(query) : NULL;
    const bool can_wait = name && (PyUnicode_CompareWithASCIIString(name, "native") == 0 ||
                                   PyUnicode_CompareWithASCIIString(name, "cudaMallocAsync") == 0);
    Py_XDECREF(name);
    Py_XDECREF(query);
    return can_wait;
}

/* The call exists on tensors only, and the one that was imported may have other storage by now. */
static void record_on_storage(recording *call) {
    int64_t size;
    if (tpy_take_int(tpy_accessor_read(&nbytes, call->storage), &size) != TSPAN_OK ||
        size < LEAST_RECORDED_BYTES || !allocator_can_wait()) {
        return;
    }
    PyObject *blank = tpy_call_keywords(empty, Py_BuildValue("{s(i)sNsN}", "size", 0, "dtype",
                                                             torch_dtype(TSPAN_UINT8), "device",
                                                             tpy_get(call->storage, "device")));
    PyObject *whole = blank ? PyObject_CallMethod(blank, "set_", "O", call->storage) : NULL;
    PyObject *stream_class = whole ? tpy_get_path(torch, "cuda.ExternalStream") : NULL;
    PyObject *stream =
        stream_class
            ? PyObject_CallFunction(stream_class, "Li", (long long)call->stream, call->device_id)
            : NULL;
    PyObject *result = stream ? PyObject_CallMethod(whole, "record_stream", "O", stream) : NULL;
    call->status = result ? TSPAN_OK : TSPAN_FRAMEWORK;
    Py_XDECREF(result);
    Py_XDECREF(stream);
    Py_XDECREF(stream_class);
    Py_XDECREF(whole);
    Py_XDECREF(blank);
}

static int32_t record_stream(void *storage, int32_t device_id, tspan_stream stream) {
    recording call = {storage, device_id, stream, TSPAN_REFUSED};
    PyGILState_STATE gil;
    if (tpy_enter_to_release(&gil)) {
        TPY_WITH_EXCEPTION_ASIDE({
            record_on_storage(&call);
            if (PyErr_Occurred()) { /* a Ctrl-C is raised again later */
                tpy_catch(NULL, TSPAN_FRAMEWORK, "torch");
            }
        });
        tpy_leave_release(gil);
    }
    return call.status;
}

/* Storage that cannot be resized is foreign: the allocator neither orders nor guards it. */
int32_t torch_describe_allocator(tspan_owner *owner) {
    bool is_its_own;
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&resizable, owner->context), &is_its_own));
    if (is_its_own) {
        owner->flags |= TSPAN_STREAM_ORDERED;
        owner->record_stream = record_stream;
    }
    return TSPAN_OK;
}

/* ---- torch's streams ----------------------------------------------------------------------- */

static int32_t next_pool_stream(PyObject *stream_class, int32_t device_id, int priority,
                                tspan_stream *stream) {
    void *handle;
    PyObject *object = PyObject_CallFunction(stream_class, "ii", device_id, priority);
    const int32_t status = tpy_take_address(tpy_get(object, "cuda_stream"), &handle);
    Py_XDECREF(object);
    *stream = status == TSPAN_OK ? tpy_core->stream_from_cuda(handle) : 0;
    return status;
}

static bool is_listed(const tspan_stream *streams, int32_t count, tspan_stream stream) {
    while (count > 0 && streams[count - 1] != stream) {
        count--;
    }
    return count > 0;
}

/* torch.cuda.Stream() gives out a fixed pool for each priority in turn. Other threads may take
 * turns meanwhile, so a pool has been seen whole only after two laps with nothing new. With no
 * other thread that makes whole laps, so the next stream that the program gets is the one it would
 * have. */
static int32_t list_pool(PyObject *stream_class, int32_t device_id, int priority,
                         tspan_stream *streams, int32_t room, int32_t *count) {
    const int32_t first = *count;
    for (int32_t repeats = 0; *count < room && (repeats == 0 || repeats < 2 * (*count - first));) {
        SUPPORT_TRY(next_pool_stream(stream_class, device_id, priority, &streams[*count]));
        const bool is_new = !is_listed(streams, *count, streams[*count]);
        *count += is_new;
        repeats = is_new ? 0 : repeats + 1;
    }
    return TSPAN_OK;
}

int32_t torch_list_streams(int32_t device_id, tspan_stream *streams, int32_t *count,
                           tspan_error *error) {
    (void)error;
    const int32_t room = *count;
    PyObject *stream_class = tpy_get_path(torch, "cuda.Stream");
    PyObject *range = tpy_call_method(stream_class, "priority_range");
    int lowest = 0;
    int highest = 0;
    int32_t status = range && PyArg_Parse(range, "(ii)", &lowest, &highest) ? TSPAN_OK : TPY_RAISED;
    streams[0] = TSPAN_STREAM_LEGACY;
    *count = 1;
    for (int priority = lowest; status == TSPAN_OK && priority >= highest; priority--) {
        status = list_pool(stream_class, device_id, priority, streams, room, count);
    }
    Py_XDECREF(range);
    Py_XDECREF(stream_class);
    return status;
}
