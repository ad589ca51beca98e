#include "copy/gpu/modules.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

typedef struct loaded {
    uint64_t context;
    const tsi_image *image;
    CUfunction function;
    struct loaded *next;
} loaded;

/* Only ever grows, so it is read without a lock. A module goes when its context does. Two threads
 * may both load a kernel, which costs a few kilobytes. */
static _Atomic(loaded *) everything_loaded;

static bool is_image(const tsi_image *image, const char *kernel, int32_t unit) {
    return image->unit == unit && strcmp(image->kernel, kernel) == 0;
}

static int32_t load(const tsi_image *image, CUfunction *function, tspan_error *error) {
    TSI_LOG(TSI_LOG_COPY, "loading the kernel %s", image->entry);
    CUmodule module;
    TSI_TRY(TSI_CU(error, cuModuleLoadData, &module, image->ptx));
    const int32_t status = TSI_CU(error, cuModuleGetFunction, function, module, image->entry);
    if (status != TSPAN_OK) {
        (void)tsi_cu.cuModuleUnload(module);
    }
    return status;
}

int32_t tsi_kernel_find(const tsi_scope *scope, const char *kernel, int32_t unit,
                        CUfunction *function, tspan_error *error) {
    uint64_t context;
    TSI_TRY(tsi_scope_id(scope, &context, error));
    for (const loaded *known = atomic_load(&everything_loaded); known; known = known->next) {
        if (known->context == context && is_image(known->image, kernel, unit)) {
            *function = known->function;
            return TSPAN_OK;
        }
    }

    const tsi_image *image = tsi_images;
    while (image->ptx != NULL && !is_image(image, kernel, unit)) {
        image++;
    }
    if (image->ptx == NULL) {
        return tsi_fail(error, TSPAN_DRIVER,
                        "this copy rearranges items on the GPU, and tensorspan was built without "
                        "the kernels for that: install NVRTC (the package nvidia-cuda-nvrtc-cu12, "
                        "or a CUDA toolkit) and build it again");
    }
    TSI_TRY(load(image, function, error));

    loaded *entry = malloc(sizeof *entry);
    if (entry == NULL) {
        return tsi_fail_memory(error, "a kernel's record");
    }
    *entry = (loaded){context, image, *function, atomic_load(&everything_loaded)};
    while (!atomic_compare_exchange_weak(&everything_loaded, &entry->next, entry)) {
    }
    return TSPAN_OK;
}
