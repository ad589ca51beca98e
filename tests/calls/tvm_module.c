/* A tvm-ffi module, written against its C ABI. It knows nothing of tensorspan. */
#include <cuda.h>
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#define EXPORT(name)                                                                               \
    int __tvm_ffi_##name(void *self __attribute__((unused)), const TVMFFIAny *args, int32_t count, \
                         TVMFFIAny *result __attribute__((unused)))

/* It links no driver, so that it loads on any machine. */
#define DRIVER(name) ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name))

static CUkernel saxpy_kernel;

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

/* Takes the text of saxpy.ptx, for saxpy on a GPU. */
EXPORT(load_kernel) {
    static char ptx[1 << 14];
    const TVMFFIByteArray *text =
        count == 1 && args->type_index == kTVMFFIStr ? (void *)(args->v_obj + 1) : NULL;
    if (!text || text->size >= sizeof ptx) {
        return fail("TypeError", "load_kernel takes PTX");
    }
    CUlibrary library;
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    memcpy(ptx, text->data, text->size);
    return DRIVER(cuLibraryLoadData)(&library, ptx, NULL, NULL, 0, &option, &(void *){ptx}, 1) ||
                   DRIVER(cuLibraryGetKernel)(&saxpy_kernel, library, "saxpy")
               ? fail("RuntimeError", "the kernel cannot be loaded")
               : 0;
}

static int launch_saxpy(float a, const DLTensor *x, const DLTensor *y) {
    float *addresses[] = {item(x, 0), item(y, 0)};
    const CUlaunchConfig config = {
        4, 1, 1, 256, 1, 1, 0, .hStream = TVMFFIEnvGetStream(kDLCUDA, x->device.device_id)};
    void *arguments[] = {x->shape, &a, &addresses[0], &addresses[1]};
    return !saxpy_kernel || DRIVER(cuLaunchKernelEx)(&config, (void *)saxpy_kernel, arguments, NULL)
               ? fail("RuntimeError", "the kernel cannot be launched")
               : 0;
}

/* y = a * x + y. On a GPU they must be dense. */
EXPORT(saxpy) {
    const DLTensor *x = count == 3 ? vector_of(&args[1]) : NULL;
    const DLTensor *y = count == 3 ? vector_of(&args[2]) : NULL;
    if (!x || !y || args[0].type_index != kTVMFFIFloat) {
        return fail("TypeError", "saxpy takes a float and two float32 vectors");
    }
    if (x->shape[0] != y->shape[0] || x->device.device_type != y->device.device_type) {
        return fail("ValueError", "x and y must have one length, and be on one device");
    }
    if (x->device.device_type == kDLCUDA) {
        return launch_saxpy((float)args[0].v_float64, x, y);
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
    return DRIVER(cuMemcpyAsync)((CUdeviceptr)item(y, 0), (CUdeviceptr)item(x, 0),
                                 (size_t)x->shape[0] * sizeof(float),
                                 TVMFFIEnvGetStream(kDLCUDA, x->device.device_id)) == CUDA_SUCCESS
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
