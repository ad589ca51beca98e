/* Libraries, which belong to no context, and their kernels. Names and parameters are read from the
 * PTX, and the code is that of user_kernels.c. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"
#include "user_kernels.h"

enum { MOST_KERNELS = 64, MOST_PARAMETERS = 32 };
enum { DEFAULT_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10 };

struct CUkern_st {
    char name[64];
    fake_user_kernel *code;
    size_t count;
    size_t sizes[MOST_PARAMETERS];
    int shared_bytes[FAKE_GPUS];
};

static struct CUkern_st kernels[MOST_KERNELS];
static int kernel_count;

/* A library is its image, which the caller has to preserve. */
CUresult cuLibraryLoadData(CUlibrary *library, const void *code,
                           CUjit_option *jit_options __attribute__((unused)),
                           void **jit_values __attribute__((unused)), unsigned jit_count,
                           CUlibraryOption *options, void **values, unsigned count) {
    FAKE_CALL();
    if (jit_count != 0 || count != 1 || options[0] != CU_LIBRARY_BINARY_IS_PRESERVED ||
        !values[0]) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "library options that it does not model");
    }
    *library = (CUlibrary)code;
    return strstr(code, ".version ") ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    FAKE_CALL();
    char entry[100];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    const char *at = strstr((const char *)library, entry);
    if (!at) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (kernel_count == MOST_KERNELS || !fake_user_kernel_find(name)) {
        return fake_misuse(CUDA_ERROR_NOT_SUPPORTED, "too many kernels, or one that it lacks");
    }
    CUkernel made = *kernel = &kernels[kernel_count++];
    snprintf(made->name, sizeof made->name, "%s", name);
    made->code = fake_user_kernel_find(name);
    for (int gpu = 0; gpu < FAKE_GPUS; gpu++) {
        made->shared_bytes[gpu] = DEFAULT_SHARED_BYTES;
    }
    const char *end = strchr(at, ')');
    while ((at = strstr(at + 1, ".param .")) && at < end && made->count < MOST_PARAMETERS) {
        made->sizes[made->count++] = strtoul(at + strlen(".param .u"), NULL, 10) / 8;
    }
    return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) {
    FAKE_CALL();
    if (!fake_current()) {
        return fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "a kernel's parameters with no context");
    }
    if (index >= kernel->count) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *offset = index * sizeof(uint64_t);
    *size = kernel->sizes[index];
    return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice gpu) {
    FAKE_CALL();
    *value = kernel->shared_bytes[gpu];
    return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? CUDA_SUCCESS
                                                                        : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice gpu) {
    FAKE_CALL();
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > MOST_SHARED_BYTES) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    kernel->shared_bytes[gpu] = value;
    return CUDA_SUCCESS;
}

typedef struct launch {
    fake_user_kernel *code;
    fake_dimensions grid, block;
    uint64_t arguments[MOST_PARAMETERS];
} launch;

static void run_launch(void *argument) {
    const launch *job = argument;
    fake_user_kernel_run(job->code, job->grid, job->block, job->arguments);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra) {
    FAKE_CALL();
    const struct CUkern_st *kernel = (CUkernel)function;
    CUstream stream = fake_stream(config->hStream);
    if (!stream || fake_current() != fake_stream_context(stream) || extra || config->numAttrs) {
        return fake_misuse(CUDA_ERROR_INVALID_HANDLE,
                           "a launch in another context, or with extras");
    }
    launch job = {kernel->code,
                  {config->gridDimX, config->gridDimY, config->gridDimZ},
                  {config->blockDimX, config->blockDimY, config->blockDimZ},
                  {0}};
    const double threads = (double)job.block.x * job.block.y * job.block.z;
    if (threads < 1 || threads > 1024 || job.grid.x - 1 >= INT32_MAX || job.grid.y - 1 >= 65535 ||
        job.grid.z - 1 >= 65535 ||
        config->sharedMemBytes > (unsigned)kernel->shared_bytes[fake_current()->gpu]) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t i = 0; i < kernel->count; i++) {
        memcpy(&job.arguments[i], arguments[i], kernel->sizes[i]);
    }
    fake_tally(kernel->name, 1);
    fake_enqueue(stream, run_launch, &job, sizeof job);
    return CUDA_SUCCESS;
}
