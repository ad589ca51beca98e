/* What the bridge asks of torch's caching allocators. */
#include "torch.h"

#include <string.h>

/* Below this size, a release that waits costs less than telling torch's allocator. */
#define LEAST_RECORDED_BYTES (INT64_C(1) << 20)

#define REMEMBERED_KINDS 8

static PyObject *empty;
static PyObject *empty_strided;

int32_t torch_allocator_load(void) {
    const bool found = (empty = tpy_get(torch_module, "empty")) &&
                       (empty_strided = tpy_get(torch_module, "empty_strided"));
    return found ? TSPAN_OK : TPY_RAISED;
}

static PyObject *make_keywords(const tspan_info *info) {
    PyObject *device =
        info->device_type == TSPAN_CUDA
            ? PyObject_CallMethod(torch_module, "device", "si", "cuda", info->device_id)
            : PyObject_CallMethod(torch_module, "device", "s", "cpu");
    PyObject *keywords = Py_BuildValue("{ONOO}", tpy_name("device"), device, tpy_name("dtype"),
                                       torch_dtype_object(info->dtype));
    if (keywords && info->device_type == TSPAN_PINNED &&
        PyDict_SetItemString(keywords, "pin_memory", Py_True) != 0) {
        Py_CLEAR(keywords);
    }
    return keywords;
}

/* A tree of tensors has few pairs of type and device, so their keywords are remembered. The result
 * is a copy, since a torch function mode may change it. */
static PyObject *keywords_for(const tspan_info *info) {
    static struct kind {
        tspan_dtype dtype;
        int32_t device_type;
        int32_t device_id;
        PyObject *keywords;
    } kinds[REMEMBERED_KINDS];
    static unsigned oldest;

    for (const struct kind *kind = kinds; kind < kinds + REMEMBERED_KINDS; kind++) {
        if (kind->dtype == info->dtype && kind->device_type == info->device_type &&
            kind->device_id == info->device_id) {
            return PyDict_Copy(kind->keywords);
        }
    }
    PyObject *keywords = make_keywords(info);
    if (!keywords) {
        return NULL;
    }
    struct kind *slot = &kinds[oldest++ % REMEMBERED_KINDS];
    PyObject *evicted = slot->keywords;
    *slot = (struct kind){info->dtype, info->device_type, info->device_id, keywords};
    Py_XDECREF(evicted);
    return PyDict_Copy(keywords);
}

static PyObject *make_empty(const tspan_info *info) {
    int64_t steps[TSPAN_MAX_NDIM];
    int64_t step = 1;
    for (int32_t axis = info->ndim - 1; axis >= 0; axis--) {
        steps[axis] = info->strides ? info->strides[axis] / info->item_size : step;
        step *= info->shape[axis] > 0 ? info->shape[axis] : 1;
    }
    PyObject *result = torch_shortcut_allocate(info, steps);
    if (result) {
        return result;
    }
    PyObject *shape = tpy_tuple_of(info->shape, info->ndim);
    PyObject *strides = shape ? tpy_tuple_of(steps, info->ndim) : NULL;
    PyObject *arguments = strides ? PyTuple_Pack(2, shape, strides) : NULL;
    PyObject *keywords = arguments ? keywords_for(info) : NULL;
    result = keywords ? PyObject_Call(empty_strided, arguments, keywords) : NULL;
    Py_XDECREF(keywords);
    Py_XDECREF(arguments);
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
    if (info->device_type == TSPAN_PINNED) {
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
