/* PaddlePaddle 3.3 and later, through DLPack's C exchange table. */
#include "loans.h"

#include <stdlib.h>
#include <string.h>

#define PADDLE_MAX_NDIM 9

static PyObject *paddle;
static const DLPackExchangeAPI *exchange;
static bool built_for_cuda; /* without it, asking the table for a stream crashes */
static tpy_accessor is_dense = {.name = "is_dense", .is_method = true};
static tpy_accessor stop_gradient = {.name = "stop_gradient"};

static int32_t load(tspan_error *error) {
    PyObject *module = PyImport_ImportModule("paddle");
    PyObject *tensor_class = tpy_get(module, "Tensor");
    if (!tensor_class) {
        Py_XDECREF(module);
        return TPY_RAISED;
    }
    paddle = module;
    exchange = tpy_exchange_of(tensor_class);
    tpy_accessor_bind(&is_dense, tensor_class);
    tpy_accessor_bind(&stop_gradient, tensor_class);
    Py_DECREF(tensor_class);
    if (!exchange || !exchange->dltensor_from_py_object_no_sync) {
        return support_fail(
            error, TSPAN_FRAMEWORK,
            "this Paddle has no DLPack exchange table; upgrade to Paddle 3.3 or later");
    }
    return tpy_take_bool(tpy_call_method(paddle, "is_compiled_with_cuda"), &built_for_cuda);
}

/* The table checks neither of these, and reads any tensor as if it were dense. */
static int32_t check_source(PyObject *object, const tspan_request *request, tspan_error *error) {
    bool dense;
    bool detached = true;
    if (tpy_take_bool(tpy_accessor_read(&is_dense, object), &dense) != TSPAN_OK ||
        (!(request->flags & TSPAN_DETACH) &&
         tpy_take_bool(tpy_accessor_read(&stop_gradient, object), &detached) != TSPAN_OK)) {
        return TPY_RAISED;
    }
    if (!dense) {
        return support_fail(
            error, TSPAN_REFUSED,
            "the Paddle tensor is sparse, distributed or undefined, so it is not one "
            "strided block; try to_dense()");
    }
    return detached ? TSPAN_OK : tpy_refuse_gradients(error);
}

/* The GPU that Paddle is set to use, or -1. */
static int32_t read_default_gpu(int32_t *gpu) {
    PyObject *device = tpy_call_method(paddle, "get_device");
    const char *name = device ? PyUnicode_AsUTF8AndSize(device, NULL) : NULL;
    *gpu = name && strncmp(name, "gpu:", 4) == 0 ? (int32_t)strtol(name + 4, NULL, 10) : -1;
    Py_XDECREF(device);
    return name ? TSPAN_OK : TPY_RAISED;
}

/* A copy into pinned memory may be pending on the stream of the current GPU. */
static int32_t find_stream(DLDevice device, tspan_owner *terms) {
    if (!built_for_cuda || (device.device_type != kDLCUDA && device.device_type != kDLCUDAHost)) {
        return TSPAN_OK;
    }
    if (device.device_type == kDLCUDAHost) {
        SUPPORT_TRY(read_default_gpu(&device.device_id));
    }
    SUPPORT_TRY(
        tpy_exchange_stream(exchange, device.device_id < 0 ? 0 : device.device_id, &terms->stream));
    terms->stream_release = tpy_permanent(terms->stream);
    return TSPAN_OK;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    int32_t status = check_source(object, request, error);
    if (status != TSPAN_OK) {
        return status;
    }
    DLManagedTensorVersioned *managed;
    if (exchange->managed_tensor_from_py_object_no_sync(object, &managed) != 0) {
        return tpy_catch(error, TSPAN_REFUSED, "Paddle cannot share this tensor");
    }
    tspan_owner terms = {.size = sizeof terms};
    if (find_stream(managed->dl_tensor.device, &terms) != TSPAN_OK) {
        status = tpy_catch(error, TSPAN_FRAMEWORK, "paddle");
        managed->deleter(managed);
        return status;
    }
    return tpy_import_managed(managed, &terms, tensor, error);
}

static int32_t require_gpu(tspan_error *error) {
    return built_for_cuda
               ? TSPAN_OK
               : support_fail(error, TSPAN_REFUSED,
                              "this Paddle cannot use CUDA; install a CUDA build, or ask "
                              "for device=\"cpu\"");
}

static bool is_plain(const tspan_info *info) {
    return info->device_type != TSPAN_CUDA;
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    (void)info;
    return require_gpu(error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    return paddle_lend(exchange, tensor, object, error);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    bool is_eager;
    SUPPORT_TRY(tpy_take_bool(tpy_call_method(paddle, "in_dynamic_mode"), &is_eager));
    if (!is_eager || info->dtype == TSPAN_UINT32 || info->dtype == TSPAN_UINT64) {
        return support_fail(error, TSPAN_REFUSED,
                            "paddle.empty gives no memory in static mode, and none of this type");
    }
    char name[TSPAN_NAME_SIZE];
    int32_t status = tpy_core->dtype_name(info->dtype, name, error);
    PyObject *empty = status == TSPAN_OK ? tpy_get(paddle, "empty") : NULL;
    if (!empty) {
        return status == TSPAN_OK ? TPY_RAISED : status;
    }
    PyObject *place = info->device_type == TSPAN_CUDA
                          ? PyObject_CallMethod(paddle, "CUDAPlace", "i", info->device_id)
                          : tpy_call_method(paddle, "CPUPlace");
    PyObject *keywords = place ? Py_BuildValue("{sNsNsN}", "device", place, "shape",
                                               tpy_tuple_of(info->shape, info->ndim), "dtype",
                                               tpy_get_path(paddle, name))
                               : NULL;
    status = tpy_return(tpy_call_keywords(empty, keywords), object);
    Py_DECREF(empty);
    return status;
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    bool wants_gpu = info->device_type == TSPAN_CUDA;
    int32_t gpu = wants_gpu ? info->device_id : TSPAN_ANY_GPU;
    int32_t status = wants_gpu ? require_gpu(error) : TSPAN_OK;
    if (status == TSPAN_OK && built_for_cuda && gpu == TSPAN_ANY_GPU) {
        status = read_default_gpu(&gpu);
    }
    if (status != TSPAN_OK) {
        return status;
    }
    if (!wants_gpu && gpu < 0) {
        *info = (tspan_stream_info){info->size, TSPAN_CPU, .stream = TSPAN_STREAM_HOST};
        return TSPAN_OK;
    }
    info->device_type = TSPAN_CUDA;
    info->device_id = gpu < 0 ? 0 : gpu;
    status = tpy_exchange_stream(exchange, info->device_id, &info->stream);
    info->release = tpy_permanent(info->stream);
    return status;
}

/* No uint16: Paddle's Python layer takes that name for bfloat16. */
static const tspan_dtype DTYPES[] = {
    TSPAN_FLOAT32,
    TSPAN_FLOAT64,
    TSPAN_FLOAT16,
    TSPAN_BFLOAT16,
    TSPAN_INT64,
    TSPAN_INT32,
    TSPAN_INT16,
    TSPAN_INT8,
    TSPAN_UINT64,
    TSPAN_UINT32,
    TSPAN_UINT8,
    TSPAN_BOOL,
    TSPAN_COMPLEX64,
    TSPAN_COMPLEX128,
    TSPAN_FLOAT8_E4M3FN,
    TSPAN_FLOAT8_E5M2,
    0,
};

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "paddle",
            .streams = TSPAN_STREAMS_CURRENT,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_FORWARD | TSPAN_NEED_ITEM_STRIDES |
                     TSPAN_NEED_ITEM_ALIGNED,
            .max_ndim = PADDLE_MAX_NDIM,
            .dtypes = DTYPES,
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = allocate,
            .current_stream = current_stream,
        },
    .class_module = "paddle",
    .class_name = "Tensor",
    .load = load,
    .is_plain = is_plain,
};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    return tpy_bridge_entry(&BRIDGE, core, table);
}
