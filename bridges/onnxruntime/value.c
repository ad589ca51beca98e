#include "value.h"

#define TYPES(X)                                                                                   \
    X(FLOAT32, FLOAT)                                                                              \
    X(INT64, INT64)                                                                                \
    X(FLOAT16, FLOAT16)                                                                            \
    X(BFLOAT16, BFLOAT16)                                                                          \
    X(FLOAT64, DOUBLE)                                                                             \
    X(BOOL, BOOL)                                                                                  \
    X(INT8, INT8)                                                                                  \
    X(INT16, INT16)                                                                                \
    X(INT32, INT32)                                                                                \
    X(UINT8, UINT8)                                                                                \
    X(UINT16, UINT16)                                                                              \
    X(UINT32, UINT32)                                                                              \
    X(UINT64, UINT64)                                                                              \
    X(FLOAT8_E4M3FN, FLOAT8E4M3FN)                                                                 \
    X(FLOAT8_E4M3FNUZ, FLOAT8E4M3FNUZ)                                                             \
    X(FLOAT8_E5M2, FLOAT8E5M2)                                                                     \
    X(FLOAT8_E5M2FNUZ, FLOAT8E5M2FNUZ)

#define OURS(ours, theirs) TSPAN_##ours,
#define THEIRS(ours, theirs) ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs,
const tspan_dtype value_dtypes[] = {TYPES(OURS) 0};
static const ONNXTensorElementDataType element_types[] = {TYPES(THEIRS)};

static int32_t type_to_onnx(tspan_dtype dtype, ONNXTensorElementDataType *type,
                            tspan_error *error) {
    for (size_t i = 0; value_dtypes[i] != 0; i++) {
        if (value_dtypes[i] == dtype) {
            *type = element_types[i];
            return TSPAN_OK;
        }
    }
    char name[TSPAN_NAME_SIZE] = "";
    core->dtype_name(dtype, name, NULL);
    return support_fail(error, TSPAN_REFUSED,
                        "ONNX Runtime has no type %s; convert the tensor first", name);
}

static int32_t type_from_onnx(ONNXTensorElementDataType type, tspan_dtype *dtype,
                              tspan_error *error) {
    for (size_t i = 0; value_dtypes[i] != 0; i++) {
        if (element_types[i] == type) {
            *dtype = value_dtypes[i];
            return TSPAN_OK;
        }
    }
    return support_fail(error, TSPAN_REFUSED,
                        "ONNX element type %d is a string or smaller than a byte, which tensorspan "
                        "does not carry; cast it in the model",
                        (int)type);
}

/* ---- From an OrtValue ---------------------------------------------------------------------- */

static int32_t layout_read(const OrtValue *value, tspan_buffer *buffer, int64_t *shape,
                           tspan_error *error) {
    OrtTensorTypeAndShapeInfo *layout = NULL;
    SUPPORT_TRY(
        runtime_check(ort->GetTensorTypeAndShape(value, &layout), "describe the tensor", error));
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t ndim = 0;
    OrtStatus *result = ort->GetTensorElementType(layout, &type);
    if (result == NULL) {
        result = ort->GetDimensionsCount(layout, &ndim);
    }
    if (result == NULL && ndim <= TSPAN_MAX_NDIM) {
        result = ort->GetDimensions(layout, shape, ndim);
    }
    ort->ReleaseTensorTypeAndShapeInfo(layout);
    SUPPORT_TRY(runtime_check(result, "describe the tensor", error));
    if (ndim > TSPAN_MAX_NDIM) {
        return support_fail(error, TSPAN_REFUSED, "the tensor has %zu axes, and the limit is %d",
                            ndim, TSPAN_MAX_NDIM);
    }
    buffer->ndim = (int32_t)ndim;
    buffer->shape = shape;
    return type_from_onnx(type, &buffer->dtype, error);
}

static int32_t device_read(const OrtValue *value, tspan_buffer *buffer, tspan_error *error) {
    const OrtMemoryInfo *memory = NULL;
    const char *name = NULL;
    SUPPORT_TRY(
        runtime_check(ort->GetTensorMemoryInfo(value, &memory), "locate the tensor", error));
    SUPPORT_TRY(runtime_check(ort->MemoryInfoGetName(memory, &name), "locate the tensor", error));
    if (strcmp(name, "Cuda") == 0) {
        buffer->device_type = TSPAN_CUDA;
        return runtime_check(ort->MemoryInfoGetId(memory, &buffer->device_id), "locate the tensor",
                             error);
    }
    if (strcmp(name, "CudaPinned") == 0) {
        buffer->device_type = TSPAN_PINNED;
        return TSPAN_OK;
    }
    OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
    ort->MemoryInfoGetDeviceType(memory, &device);
    if (device != OrtMemoryInfoDeviceType_CPU) {
        return support_fail(
            error, TSPAN_REFUSED,
            "the tensor is in %s memory, which tensorspan does not carry; have ONNX "
            "Runtime put it on the CPU",
            name);
    }
    buffer->device_type = TSPAN_CPU;
    return TSPAN_OK;
}

static void holder_release(void *holder) {
    ort->ReleaseValue(holder);
}

int32_t value_unwrap(const OrtValue *value, uint32_t flags, tspan_tensor **tensor,
                     tspan_error *error) {
    int present = 0;
    int is_tensor = 0;
    SUPPORT_TRY(runtime_check(ort->HasValue(value, &present), "read the value", error));
    SUPPORT_TRY(runtime_check(ort->IsTensor(value, &is_tensor), "read the value", error));
    if (!present || !is_tensor) {
        return support_fail(
            error, TSPAN_NOT_A_TENSOR,
            "the OrtValue is a sequence, a map, sparse or absent, not a dense tensor");
    }
    int64_t shape[TSPAN_MAX_NDIM];
    tspan_buffer buffer = {.size = sizeof buffer};
    SUPPORT_TRY(layout_read(value, &buffer, shape, error));
    SUPPORT_TRY(device_read(value, &buffer, error));
    SUPPORT_TRY(runtime_check(ort->GetTensorMutableData((OrtValue *)value, &buffer.data),
                              "give the tensor's address", error));

    OrtValue *holder = NULL;
    SUPPORT_TRY(runtime_check(runtime_value_hold(value, &holder), "hold the tensor", error));
    /* A run waits for its streams before it returns, so nothing is pending. */
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = flags,
                               .context = holder,
                               .release = holder_release,
                               .stream = TSPAN_STREAM_HOST};
    const int32_t status = core->tensor_from_buffer(&buffer, &owner, tensor, error);
    if (status != TSPAN_OK) {
        ort->ReleaseValue(holder);
    }
    return status;
}

/* ---- To an OrtValue ------------------------------------------------------------------------ */

/* The deleter is an allocator and gets no context, so each tensor has an allocator of its own. */
typedef struct loan {
    OrtAllocator allocator;
    OrtMemoryInfo *memory;
    tspan_tensor *tensor;
} loan;

static const OrtMemoryInfo *loan_info(const OrtAllocator *allocator) {
    return ((const loan *)allocator)->memory;
}

static void loan_end(OrtAllocator *allocator, void *data) {
    (void)data;
    loan *lent = (loan *)allocator;
    if (lent->memory != runtime_cpu) {
        ort->ReleaseMemoryInfo(lent->memory);
    }
    core->tensor_release(lent->tensor);
    free(lent);
}

static int32_t loan_begin(tspan_tensor *tensor, loan **result, tspan_error *error) {
    loan *lent = malloc(sizeof *lent);
    if (lent == NULL) {
        return support_fail_memory(error, "an OrtValue");
    }
    *lent = (loan){
        {.version = RUNTIME_API_VERSION, .Free = loan_end, .Info = loan_info}, runtime_cpu, NULL};
    const tspan_info *info = core->tensor_info(tensor);
    if (info->device_type == TSPAN_CUDA) {
        OrtStatus *failure = ort->CreateMemoryInfo("Cuda", OrtDeviceAllocator, info->device_id,
                                                   OrtMemTypeDefault, &lent->memory);
        if (failure != NULL) {
            free(lent);
            runtime_check(failure, "describe the GPU", error);
            return TSPAN_FRAMEWORK;
        }
    }
    lent->tensor = core->tensor_retain(tensor);
    *result = lent;
    return TSPAN_OK;
}

int32_t value_wrap(tspan_tensor *tensor, OrtValue **value, tspan_error *error) {
    const tspan_info *info = core->tensor_info(tensor);
    ONNXTensorElementDataType type;
    loan *lent = NULL;
    SUPPORT_TRY(type_to_onnx(info->dtype, &type, error));
    SUPPORT_TRY(loan_begin(tensor, &lent, error));

    /* With no items there is nothing to keep, and a deleter may not be called for NULL. */
    const size_t ndim = (size_t)info->ndim;
    OrtStatus *result = info->count == 0
                            ? ort->CreateTensorWithDataAsOrtValue(lent->memory, NULL, 0,
                                                                  info->shape, ndim, type, value)
                            : ort->CreateTensorWithDataAndDeleterAsOrtValue(
                                  &lent->allocator, info->data, (size_t)info->nbytes, info->shape,
                                  ndim, type, value);
    if (result != NULL || info->count == 0) {
        loan_end(&lent->allocator, NULL);
    }
    return runtime_check(result, "take the tensor", error);
}

int32_t value_allocate(const tspan_info *info, OrtValue **value, tspan_error *error) {
    if (info->device_type == TSPAN_CPU) {
        ONNXTensorElementDataType type;
        SUPPORT_TRY(type_to_onnx(info->dtype, &type, error));
        return runtime_check(ort->CreateTensorAsOrtValue(runtime_allocator, info->shape,
                                                         (size_t)info->ndim, type, value),
                             "allocate the tensor", error);
    }
    /* Its GPU allocators belong to sessions. */
    const tspan_request request = {.size = sizeof request,
                                   .device_type = info->device_type,
                                   .device_id = info->device_id,
                                   .stream = TSPAN_STREAM_HOST};
    tspan_tensor *tensor = NULL;
    SUPPORT_TRY(core->tensor_empty(info->shape, info->ndim, info->dtype, &request, &tensor, error));
    const int32_t status = value_wrap(tensor, value, error);
    core->tensor_release(tensor);
    return status;
}
