/* What the bridge asks of torch's caching allocators. */
#include "torch.h"

#include <string.h>

/* Below this size, a release that waits costs less than telling torch's allocator. */
#define LEAST_RECORDED_BYTES (INT64_C(1) << 20)

static PyObject *empty;
static PyObject *empty_strided;

/* What torch's compiled code allocates with, by device type; NULL where this torch has none. They
 * take a third of the time of empty_strided, and the one for CUDA uses the current GPU. */
static PyObject *quick_empty[TSPAN_PINNED + 1];

int32_t torch_allocator_load(void) {
    const char *guards = "torch._C._dynamo.guards";
    quick_empty[TSPAN_CPU] = Py_XNewRef(tpy_find_loaded(guards, "_empty_strided_cpu"));
    quick_empty[TSPAN_CUDA] = Py_XNewRef(tpy_find_loaded(guards, "_empty_strided_cuda"));
    quick_empty[TSPAN_PINNED] = Py_XNewRef(tpy_find_loaded(guards, "_empty_strided_cpu_pinned"));
    const bool found = (empty = tpy_get(torch_module, "empty")) &&
                       (empty_strided = tpy_get(torch_module, "empty_strided"));
    return found ? TSPAN_OK : TPY_RAISED;
}

static PyObject *call_empty_strided(const tspan_info *info, PyObject *shape, PyObject *strides) {
    PyObject *dtype = torch_dtype_object(info->dtype);
    const bool is_on_gpu = info->device_type == TSPAN_CUDA;
    int64_t gpu = info->device_id;
    if (is_on_gpu && torch_current_gpu(&gpu) != TSPAN_OK) {
        return NULL;
    }
    if (quick_empty[info->device_type] && gpu == info->device_id) {
        return PyObject_CallFunctionObjArgs(quick_empty[info->device_type], shape, strides, dtype,
                                            NULL);
    }
    PyObject *device = is_on_gpu ? PyUnicode_FromFormat("cuda:%d", (int)info->device_id)
                                 : PyUnicode_FromString("cpu");
    return tpy_call_keywords(empty_strided,
                             Py_BuildValue("{sOsOsOsNsO}", "size", shape, "stride", strides,
                                           "dtype", dtype, "device", device, "pin_memory",
                                           info->device_type == TSPAN_PINNED ? Py_True : Py_False));
}

static PyObject *make_empty(const tspan_info *info) {
    int64_t steps[TSPAN_MAX_NDIM];
    int64_t step = 1;
    for (int32_t axis = info->ndim - 1; axis >= 0; axis--) {
        steps[axis] = info->strides ? info->strides[axis] / info->item_size : step;
        step *= info->shape[axis] > 0 ? info->shape[axis] : 1;
    }
    PyObject *shape = tpy_tuple_of(info->shape, info->ndim);
    PyObject *strides = shape ? tpy_tuple_of(steps, info->ndim) : NULL;
    PyObject *result = strides ? call_empty_strided(info, shape, strides) : NULL;
    Py_XDECREF(strides);
    Py_XDECREF(shape);
    return result;
}

/* The exchange table has an allocator too, but torch takes its result for foreign memory. */
int32_t torch_allocate(const tspan_info *info, void **object, tspan_error *error) {
    bool is_tracing;
    SUPPORT_TRY(torch_is_tracing(&is_tracing));
    if (is_tracing) {
        return support_fail(error, TSPAN_REFUSED,
                            "a trace would replay the allocation without the copy");
    }
    if (info->device_type != TSPAN_CPU) {
        SUPPORT_TRY(torch_require_gpu(error));
    }
    if (tpy_return(make_empty(info), object) == TSPAN_OK) {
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
static int32_t record_on_storage(void *context) {
    recording *call = context;
    if (PyObject_Size(call->storage) < LEAST_RECORDED_BYTES || !allocator_can_wait()) {
        return PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
    }
    PyObject *blank = tpy_call_keywords(
        empty, Py_BuildValue("{s(i)sOsN}", "size", 0, "dtype", torch_dtype_object(TSPAN_UINT8),
                             "device", tpy_get(call->storage, "device")));
    PyObject *whole = blank ? PyObject_CallMethod(blank, "set_", "O", call->storage) : NULL;
    PyObject *stream_class = whole ? tpy_get_path(torch_module, "cuda.ExternalStream") : NULL;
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
    return call->status == TSPAN_OK ? TSPAN_OK : TPY_RAISED;
}

int32_t torch_record_stream(PyObject *storage, int32_t device_id, tspan_stream stream) {
    recording call = {storage, device_id, stream, TSPAN_REFUSED};
    tpy_notify(record_on_storage, &call);
    return call.status;
}
