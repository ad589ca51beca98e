/* Modules and launches. The kernels are this library's own exports, found by name. */
#include "kernels.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "copy/gpu/kernels/arguments.h"
#include "internal.h"
#include "tensorspan.h"

struct CUmod_st {
    CUcontext context;
    uint64_t context_id;
    const char *ptx;
    const char *name;
    const fake_kernel *kernel;
};

enum { MOST_MODULES = 1024, MOST_SHARED_BYTES = 48 << 10, MOST_ARGUMENT_BYTES = 4096 };

struct fake_block fake_block;

static struct CUmod_st modules[MOST_MODULES];
static int module_count;
static int module_limit = MOST_MODULES;

void fake_cuda_limit_modules(int32_t count) {
    FAKE_LOCK();
    module_limit = count;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    FAKE_CALL();
    if (!fake_current() || module_count == MOST_MODULES) {
        return fake_misuse(CUDA_ERROR_INVALID_CONTEXT, "a module with no context, or too many");
    }
    const bool is_too_new = strstr(image, ".version 8.0") && strstr(image, "used_bytes_mask");
    if (!strstr(image, ".version ") || is_too_new) {
        return CUDA_ERROR_INVALID_PTX;
    }
    if (module_count >= module_limit) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *module = &modules[module_count++];
    **module = (struct CUmod_st){
        .context = fake_current(), .context_id = fake_current()->id, .ptx = image};
    fake_device_wait();
    return fake_unsafe_in_capture();
}

CUresult cuModuleUnload(CUmodule module) {
    FAKE_CALL();
    module->context = NULL;
    return CUDA_SUCCESS;
}

/* A module has one kernel, so its handle serves for both. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    FAKE_CALL();
    Dl_info self;
    void *library = dladdr(modules, &self) ? dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
    module->kernel = library && strstr(module->ptx, name) ? dlsym(library, name) : NULL;
    module->name = name;
    *function = (CUfunction)module;
    return module->kernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

typedef struct launch {
    const fake_kernel *kernel;
    int gpu;
    uint32_t blocks;
    uint32_t threads;
    uint32_t shared_bytes;
    union {
        tsi_operands operands; /* each of our kernels' arguments begin with these two addresses */
        char bytes[MOST_ARGUMENT_BYTES];
    } arguments;
} launch;

static bool is_reachable(const void *address, int gpu) {
    const fake_range *range = fake_range_find(address);
    return range && (range->device_type != TSPAN_CUDA || range->gpu == gpu);
}

/* Backwards, since a GPU keeps to no order. */
static void run_launch(void *argument) {
    const launch *job = argument;
    const tsi_operands *operands = &job->arguments.operands;
    if (!is_reachable(operands->source, job->gpu) ||
        !is_reachable(operands->destination, job->gpu)) {
        fake_misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel on memory that its GPU cannot reach");
        return;
    }
    /* Of the exact size, so that a sanitizer sees any access beyond it. */
    fake_block = (struct fake_block){job->threads, malloc(job->shared_bytes)};
    for (uint32_t block = job->blocks; block-- > 0;) {
        job->kernel->run_block(&job->arguments, block);
    }
    free(fake_block.shared);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **arguments, void **extra) {
    FAKE_CALL();
    const struct CUmod_st *module = (CUmodule)function;
    CUstream stream = fake_stream(handle);
    if (!stream || module->context != fake_current() || module->context_id != module->context->id ||
        module->context != fake_stream_context(stream)) {
        return fake_misuse(CUDA_ERROR_INVALID_HANDLE, "a kernel launched in another context");
    }
    if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > TSI_BLOCK_THREADS ||
        grid_y * grid_z * block_y * block_z != 1 || shared_bytes > MOST_SHARED_BYTES || extra) {
        return fake_misuse(CUDA_ERROR_INVALID_VALUE, "a launch of a shape that it does not model");
    }
    launch job = {module->kernel, module->context->gpu, grid_x, block_x, shared_bytes, {{0}}};
    memcpy(&job.arguments, arguments[0], module->kernel->argument_bytes);
    fake_tally(module->name, 1);
    fake_enqueue(stream, run_launch, &job, sizeof job);
    return CUDA_SUCCESS;
}
