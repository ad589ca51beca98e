/* A tvm-ffi module, written against its C ABI. It knows nothing of tensorspan. */
#include <dlfcn.h>
#include <stddef.h>
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#define EXPORT(name)                                                                               \
    int __tvm_ffi_##name(void *self __attribute__((unused)), const TVMFFIAny *args, int32_t count, \
                         TVMFFIAny *result __attribute__((unused)))

static int fail(const char *kind, const char *message) {
    TVMFFIErrorSetRaisedFromCStr(kind, message);
    return -1;
}

/* NULL unless it is a vector of float32. */
static DLTensor *vector_of(const TVMFFIAny *any) {
    DLTensor *tensor = any->type_index == kTVMFFITensor        ? (DLTensor *)(any->v_obj + 1)
                       : any->type_index == kTVMFFIDLTensorPtr ? any->v_ptr
                                                               : NULL;
    return tensor && tensor->ndim == 1 && tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32
               ? tensor
               : NULL;
}

static float *item(const DLTensor *vector, int64_t i) {
    return (float *)((char *)vector->data + vector->byte_offset) +
           i * (vector->strides ? vector->strides[0] : 1);
}

/* y = a * x + y */
EXPORT(saxpy) {
    const DLTensor *x = count == 3 ? vector_of(&args[1]) : NULL;
    const DLTensor *y = count == 3 ? vector_of(&args[2]) : NULL;
    if (!x || !y || args[0].type_index != kTVMFFIFloat) {
        return fail("TypeError", "saxpy takes a float and two float32 vectors");
    }
    if (x->shape[0] != y->shape[0] || x->device.device_type != kDLCPU ||
        y->device.device_type != kDLCPU) {
        return fail("ValueError", "x and y must have one length, and be on the CPU");
    }
    for (int64_t i = 0; i < x->shape[0]; i++) {
        *item(y, i) += (float)args[0].v_float64 * *item(x, i);
    }
    return 0;
}

/* A copy of a dense x, from the caller's allocator and, on a GPU, on the caller's stream. */
EXPORT(clone) {
    DLTensor *x = count == 1 ? vector_of(args) : NULL;
    if (!x) {
        return fail("TypeError", "clone takes a float32 vector");
    }
    if (TVMFFIEnvTensorAlloc(x, &result->v_ptr) != 0) {
        return -1;
    }
    result->type_index = kTVMFFITensor;
    const DLTensor *y = vector_of(result);
    if (x->device.device_type == kDLCPU) {
        for (int64_t i = 0; i < x->shape[0]; i++) {
            *item(y, i) = *item(x, i);
        }
        return 0;
    }
    int (*copy)(void *, void *, size_t, void *) =
        dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemcpyAsync");
    void *stream = TVMFFIEnvGetStream(kDLCUDA, x->device.device_id);
    return copy(item(y, 0), item(x, 0), (size_t)x->shape[0] * sizeof(float), stream) == 0
               ? 0
               : fail("RuntimeError", "cuMemcpyAsync failed");
}

EXPORT(echo) {
    return count == 1 ? TVMFFIAnyViewToOwnedAny(args, result) : fail("TypeError", "one argument");
}

/* A view of the first two items, which is neither an argument nor an allocation. */
EXPORT(head) {
    const DLTensor *x = count == 1 && args->type_index == kTVMFFITensor ? vector_of(args) : NULL;
    if (!x) {
        return fail("TypeError", "head takes a float32 vector");
    }
    DLTensor view = *x;
    view.shape = &(int64_t){2};
    const int status = TVMFFITensorCreateUnsafeView(args->v_obj, &view, &result->v_ptr);
    result->type_index = status == 0 ? kTVMFFITensor : kTVMFFINone;
    return status;
}
