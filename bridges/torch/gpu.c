/* torch's CUDA state and its streams. */
#include "torch.h"

#include <stdatomic.h>

static PyObject *cuda_module;
static PyObject *get_current_device; /* NULL unless torch was built for CUDA */
static PyObject *get_current_stream; /* likewise; used where there is no exchange table */
static atomic_bool gpu_is_usable;

int32_t torch_gpu_load(void) {
    bool built_for_cuda;
    SUPPORT_TRY(tpy_take_bool(tpy_get_path(torch_module, "version.cuda"), &built_for_cuda));
    cuda_module = tpy_get(torch_module, "cuda");
    if (cuda_module && built_for_cuda) {
        /* The public functions are Python wrappers of these. */
        get_current_stream = Py_XNewRef(tpy_find_loaded("torch._C", "_cuda_getCurrentRawStream"));
        get_current_device = Py_XNewRef(tpy_find_loaded("torch._C", "_cuda_getDevice"));
        if (!get_current_device) {
            get_current_device = tpy_get(cuda_module, "current_device");
        }
    }
    return PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
}

bool torch_gpu_is_started(void) {
    return atomic_load_explicit(&gpu_is_usable, memory_order_relaxed);
}

/* Starts torch's CUDA state, which its stream queries count on. False if it has no GPU. */
static int32_t start_gpu(bool *usable) {
    *usable = torch_gpu_is_started();
    if (*usable || !get_current_device) {
        return TSPAN_OK;
    }
    int32_t status = tpy_take_bool(tpy_call_method(cuda_module, "is_available"), usable);
    if (status == TSPAN_OK && *usable) {
        bool ignored;
        status = tpy_take_bool(tpy_call_method(cuda_module, "init"), &ignored);
        atomic_store(&gpu_is_usable, status == TSPAN_OK);
    }
    return status;
}

int32_t torch_require_gpu(tspan_error *error) {
    bool usable;
    int32_t status = start_gpu(&usable);
    if (status == TSPAN_OK && !usable) {
        return support_fail(error, TSPAN_REFUSED,
                            "this torch cannot use CUDA; install a CUDA build, or ask for "
                            "device=\"cpu\"");
    }
    return status;
}

int32_t torch_current_gpu(int64_t *device_id) {
    return tpy_take_int(PyObject_CallNoArgs(get_current_device), device_id);
}

int32_t torch_stream_on(int32_t device_id, tspan_stream *stream) {
    if (torch_exchange) {
        return tpy_exchange_stream(torch_exchange, device_id, stream);
    }
    void *handle;
    SUPPORT_TRY(
        tpy_take_address(PyObject_CallFunction(get_current_stream, "i", device_id), &handle));
    *stream = tpy_core->stream_from_cuda(handle);
    return TSPAN_OK;
}

/* Only once torch has started CUDA can there be pinned memory, and only then may the driver be
 * asked. A copy into it may be pending on the current stream. */
int32_t torch_find_pinned(DLTensor *layout, tspan_stream *stream) {
    if (!get_current_device || layout->device.device_type != kDLCPU || !layout->data) {
        return TSPAN_OK;
    }
    PyObject *name = tpy_name("_initialized");
    if (!name) {
        return TPY_RAISED;
    }
    int32_t type;
    int32_t id;
    if (PyDict_GetItem(PyModule_GetDict(cuda_module), name) != Py_True ||
        tpy_core->device_of(layout->data, &type, &id, NULL) != TSPAN_OK || type != TSPAN_PINNED) {
        return TSPAN_OK;
    }
    int64_t gpu;
    layout->device.device_type = kDLCUDAHost;
    SUPPORT_TRY(torch_current_gpu(&gpu));
    return torch_stream_on((int32_t)gpu, stream);
}

int32_t torch_current_stream(tspan_stream_info *info, tspan_error *error) {
    bool usable = true;
    int32_t status =
        info->device_type == TSPAN_CUDA ? torch_require_gpu(error) : start_gpu(&usable);
    if (status != TSPAN_OK) {
        return status;
    }
    if (!usable) {
        *info = (tspan_stream_info){info->size, TSPAN_CPU, .stream = TSPAN_STREAM_HOST};
        return TSPAN_OK;
    }
    int64_t gpu = info->device_id;
    if ((info->device_type != TSPAN_CUDA || gpu == TSPAN_ANY_GPU) &&
        torch_current_gpu(&gpu) != TSPAN_OK) {
        return TPY_RAISED;
    }
    info->device_type = TSPAN_CUDA;
    info->device_id = (int32_t)gpu;
    status = torch_stream_on(info->device_id, &info->stream);
    info->release = tpy_permanent(info->stream);
    return status;
}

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
    PyObject *stream_class = tpy_get(cuda_module, "Stream");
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
