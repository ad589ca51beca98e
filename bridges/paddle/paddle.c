/* PaddlePaddle 3.0 and later: paddle.Tensor and DenseTensor in, paddle.Tensor out. */
#include "import.h"
#include "loans.h"
#include "lod.h"

static int32_t load(tspan_error *error) {
    (void)error;
    SUPPORT_TRY(paddle_load());
    paddle_import_load();
    return TSPAN_OK;
}

/* ---- What this Paddle takes ---------------------------------------------------------------- */

static bool is_wide_unsigned(tspan_dtype dtype) {
    return dtype == TSPAN_UINT32 || dtype == TSPAN_UINT64;
}

/* The types that Paddle 3.0 cannot take through DLPack. */
static bool is_recent(tspan_dtype dtype) {
    return is_wide_unsigned(dtype) || dtype == TSPAN_FLOAT8_E4M3FN || dtype == TSPAN_FLOAT8_E5M2;
}

static bool is_plain(const tspan_info *info) {
    return info->device_type != TSPAN_CUDA && !is_recent(info->dtype);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (is_recent(info->dtype) && !paddle.exchange) {
        char name[TSPAN_NAME_SIZE];
        SUPPORT_TRY(tpy_core->dtype_name(info->dtype, name, error));
        return support_fail(error, TSPAN_REFUSED,
                            "Paddle takes %s only from release 3.3; upgrade it, or convert the "
                            "tensor in its own framework first",
                            name);
    }
    return info->device_type == TSPAN_CUDA ? paddle_require_cuda(error) : TSPAN_OK;
}

/* ---- New objects --------------------------------------------------------------------------- */

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    void *lent;
    SUPPORT_TRY(paddle_lend(tensor, &lent, error));
    return tpy_return(paddle_lod_export(lent, tpy_core->tensor_info(tensor)), object);
}

/* paddle.empty takes a place only from release 3.2. */
static PyObject *call_empty(const int64_t *shape, int32_t ndim, const tspan_info *info,
                            const char *dtype_name) {
    PyObject *operators = tpy_get(paddle.module, "_C_ops");
    PyObject *dtype = operators ? tpy_get_path(paddle.module, dtype_name) : NULL;
    PyObject *place = NULL;
    if (dtype) {
        place = info->device_type == TSPAN_CUDA
                    ? PyObject_CallMethod(paddle.module, "CUDAPlace", "i", info->device_id)
                    : tpy_call_method(paddle.module, "CPUPlace");
    }
    PyObject *tensor = place ? PyObject_CallMethod(operators, "empty", "NOO",
                                                   tpy_tuple_of(shape, ndim), dtype, place)
                             : NULL;
    Py_XDECREF(place);
    Py_XDECREF(dtype);
    Py_XDECREF(operators);
    return tensor;
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    bool is_eager;
    SUPPORT_TRY(paddle_is_eager(&is_eager));
    if (!is_eager || is_wide_unsigned(info->dtype)) {
        return support_fail(error, TSPAN_REFUSED,
                            "paddle.empty gives no memory in static mode, and none of this type");
    }
    char name[TSPAN_NAME_SIZE];
    SUPPORT_TRY(tpy_core->dtype_name(info->dtype, name, error));
    PyObject *tensor;
    if (info->strides && info->count > 0) {
        PyObject *flat = call_empty(&info->count, 1, info, name);
        tensor = paddle_share(flat, info);
        Py_XDECREF(flat);
    } else {
        tensor = call_empty(info->shape, info->ndim, info, name);
    }
    return tpy_return(paddle_lod_export(tensor, info), object);
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    if (info->device_type == TSPAN_CUDA) {
        SUPPORT_TRY(paddle_require_cuda(error));
        return paddle_current_stream(info->device_id, info);
    }
    int32_t gpu = TSPAN_ANY_GPU;
    if (paddle.has_cuda) {
        SUPPORT_TRY(paddle_current_gpu(&gpu));
    }
    if (gpu != TSPAN_ANY_GPU) {
        return paddle_current_stream(gpu, info);
    }
    *info = (tspan_stream_info){info->size, TSPAN_CPU, .stream = TSPAN_STREAM_HOST};
    return TSPAN_OK;
}

/* ---- The table ----------------------------------------------------------------------------- */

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
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_FORWARD | TSPAN_NEED_ITEM_STRIDES |
                     TSPAN_NEED_ITEM_ALIGNED,
            .max_ndim = PADDLE_MAX_NDIM,
            .dtypes = DTYPES,
            .import_object = paddle_import,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = allocate,
            .current_stream = current_stream,
        },
    .class_module = "paddle",
    .class_name = "Tensor",
    .second_class_module = "paddle.base.libpaddle",
    .second_class_name = "DenseTensor",
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
