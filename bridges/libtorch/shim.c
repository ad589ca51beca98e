#include "shim.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "support/library.h"

/* 2.11 is the first that takes memory together with its deleter. */
#define SHIM_VERSION (UINT64_C(2) << 56 | UINT64_C(11) << 48)

#define TYPES(X)                                                                                   \
    X(FLOAT32, "aoti_torch_dtype_float32")                                                         \
    X(BFLOAT16, "aoti_torch_dtype_bfloat16")                                                       \
    X(FLOAT16, "aoti_torch_dtype_float16")                                                         \
    X(INT64, "aoti_torch_dtype_int64")                                                             \
    X(FLOAT64, "aoti_torch_dtype_float64")                                                         \
    X(BOOL, "aoti_torch_dtype_bool")                                                               \
    X(INT8, "aoti_torch_dtype_int8")                                                               \
    X(INT16, "aoti_torch_dtype_int16")                                                             \
    X(INT32, "aoti_torch_dtype_int32")                                                             \
    X(UINT8, "aoti_torch_dtype_uint8")                                                             \
    X(UINT16, "aoti_torch_dtype_uint16")                                                           \
    X(UINT32, "aoti_torch_dtype_uint32")                                                           \
    X(UINT64, "aoti_torch_dtype_uint64")                                                           \
    X(COMPLEX32, "aoti_torch_dtype_complex32")                                                     \
    X(COMPLEX64, "aoti_torch_dtype_complex64")                                                     \
    X(COMPLEX128, "aoti_torch_dtype_complex128")                                                   \
    X(FLOAT8_E4M3FN, "aoti_torch_dtype_float8_e4m3fn")                                             \
    X(FLOAT8_E4M3FNUZ, "aoti_torch_dtype_float8_e4m3fnuz")                                         \
    X(FLOAT8_E5M2, "aoti_torch_dtype_float8_e5m2")                                                 \
    X(FLOAT8_E5M2FNUZ, "aoti_torch_dtype_float8_e5m2fnuz")                                         \
    X(FLOAT8_E8M0FNU, "torch_dtype_float8_e8m0fnu")                                                \
    X(FLOAT4_E2M1FN_X2, "torch_dtype_float4_e2m1fn_x2")

#define OURS(ours, getter) TSPAN_##ours,
#define GETTER(ours, getter) getter,
const tspan_dtype shim_dtypes[] = {TYPES(OURS) 0};
static const char *const dtype_getters[] = {TYPES(GETTER)};
#define TYPE_COUNT (sizeof dtype_getters / sizeof dtype_getters[0])
#define NO_NUMBER (-1)
static int32_t dtype_numbers[TYPE_COUNT];

const tspan_core *core;
shim_table shim;

typedef int32_t (*stream_getter)(int32_t device_index, void **cuda_stream);
static _Atomic(stream_getter) get_current_cuda_stream;

static int32_t number_ask(void *handle, const char *getter) {
    int32_t (*get)(void) = NULL;
    return support_symbol_find(handle, getter, &get) ? get() : NO_NUMBER;
}

static int32_t shim_bind(void *handle, tspan_error *error) {
#define AOTI(member)                                                                               \
    { "aoti_torch_" #member, &shim.member }
    const struct {
        const char *name;
        void *slot;
    } symbols[] = {
        {"torch_from_blob", &shim.from_blob},
        {"torch_call_dispatcher", &shim.call_dispatcher},
        AOTI(is_defined),
        AOTI(get_layout),
        AOTI(get_dtype),
        AOTI(get_device_type),
        AOTI(get_device_index),
        AOTI(get_dim),
        AOTI(get_sizes),
        AOTI(get_strides),
        AOTI(get_data_ptr),
        AOTI(get_storage_offset),
        AOTI(get_current_device_index),
        AOTI(grad_mode_is_enabled),
        AOTI(grad_mode_set_enabled),
        AOTI(new_tensor_handle),
        AOTI(delete_tensor_object),
        AOTI(as_strided),
        AOTI(empty_strided),
    };
    for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
        if (!support_symbol_find(handle, symbols[i].name, symbols[i].slot)) {
            return support_fail(error, TSPAN_FRAMEWORK,
                                "this libtorch lacks %s; tensorspan needs 2.11 or later",
                                symbols[i].name);
        }
    }
    support_symbol_find(handle, "torch_exception_get_what_without_backtrace", &shim.last_exception);
    shim.cpu = number_ask(handle, "aoti_torch_device_type_cpu");
    shim.cuda = number_ask(handle, "aoti_torch_device_type_cuda");
    shim.strided = number_ask(handle, "aoti_torch_layout_strided");
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        dtype_numbers[i] = number_ask(handle, dtype_getters[i]);
    }
    return TSPAN_OK;
}

int32_t shim_require(tspan_error *error) {
    static support_library library = {
        .title = "libtorch",
        .soname = "libtorch_cpu.so",
        .symbol = "aoti_torch_get_data_ptr",
        .variable = "TENSORSPAN_LIBTORCH",
        .bind = shim_bind,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return support_library_require(&library, error);
}

int32_t shim_check(int32_t result, const char *task, tspan_error *error) {
    if (result == 0) {
        return TSPAN_OK;
    }
    return support_fail(error, TSPAN_FRAMEWORK, "libtorch cannot %s: %s", task,
                        shim.last_exception != NULL ? shim.last_exception() : "see its log");
}

int32_t shim_apply(const char *name, AtenTensorHandle tensor, uint64_t *result,
                   tspan_error *error) {
    AtenTensorHandle argument = NULL;
    SUPPORT_TRY(shim_check(shim.new_tensor_handle(tensor, &argument), "hold the tensor", error));
    *result = (uintptr_t)argument;
    return shim_check(shim.call_dispatcher(name, "", result, SHIM_VERSION), "inspect the tensor",
                      error);
}

int32_t shim_dtype_to_torch(tspan_dtype dtype, int32_t *number, tspan_error *error) {
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        if (shim_dtypes[i] == dtype && dtype_numbers[i] != NO_NUMBER) {
            *number = dtype_numbers[i];
            return TSPAN_OK;
        }
    }
    char name[TSPAN_NAME_SIZE] = "";
    core->dtype_name(dtype, name, NULL);
    return support_fail(error, TSPAN_REFUSED,
                        "this libtorch has no type %s; convert the tensor first", name);
}

int32_t shim_dtype_from_torch(int32_t number, tspan_dtype *dtype, tspan_error *error) {
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        if (dtype_numbers[i] == number) {
            *dtype = shim_dtypes[i];
            return TSPAN_OK;
        }
    }
    return support_fail(error, TSPAN_REFUSED,
                        "torch's scalar type %d is quantized or otherwise has no DLPack name; "
                        "convert the tensor first",
                        number);
}

/* CUDA support is a second library beside the first. */
static void *cuda_library_open(const char *symbol) {
    void *handle = support_library_resident("libtorch_cuda.so", symbol);
    Dl_info place;
    if (handle != NULL || !dladdr((void *)shim.from_blob, &place)) {
        return handle;
    }
    const char *slash = strrchr(place.dli_fname, '/');
    const int folder_length = slash != NULL ? (int)(slash + 1 - place.dli_fname) : 0;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibtorch_cuda.so", folder_length, place.dli_fname);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

int32_t shim_cuda_require(tspan_error *error) {
    if (atomic_load(&get_current_cuda_stream) != NULL) {
        return TSPAN_OK;
    }
    const char *symbol = "aoti_torch_get_current_cuda_stream";
    void *handle = cuda_library_open(symbol);
    stream_getter getter = NULL;
    if (handle == NULL || !support_symbol_find(handle, symbol, &getter)) {
        const char *reason = dlerror();
        return support_fail(
            error, TSPAN_REFUSED,
            "this libtorch has no CUDA support (%s); use a CUDA build, or ask for the CPU",
            reason != NULL ? reason : "no libtorch_cuda.so");
    }
    atomic_store(&get_current_cuda_stream, getter);
    return TSPAN_OK;
}

int32_t shim_stream_get(int32_t device_id, tspan_stream *stream, tspan_error *error) {
    SUPPORT_TRY(shim_cuda_require(error));
    void *cuda_stream = NULL;
    SUPPORT_TRY(shim_check(atomic_load(&get_current_cuda_stream)(device_id, &cuda_stream),
                           "give its current stream", error));
    *stream = core->stream_from_cuda(cuda_stream);
    return TSPAN_OK;
}
