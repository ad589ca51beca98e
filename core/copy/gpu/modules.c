#include "copy/gpu/modules.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

/* A module goes when its context does. Two threads may both load a kernel, or both make a context's
 * entry, which costs a few kilobytes. */
typedef struct context_kernels {
    uint64_t context_id;
    struct context_kernels *next;
    _Atomic(CUfunction) functions[]; /* by index in tsi_images; NULL until loaded */
} context_kernels;

/* Only ever grows, so it is read without a lock. */
static _Atomic(context_kernels *) contexts;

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

/* A kernel that fails to load here is tried again, and reported, by the copy that needs it. */
static int32_t find_context(const tsi_scope *scope, context_kernels **found, tspan_error *error) {
    uint64_t context_id;
    TSI_TRY(tsi_scope_id(scope, &context_id, error));
    for (*found = atomic_load(&contexts); *found; *found = (*found)->next) {
        if ((*found)->context_id == context_id) {
            return TSPAN_OK;
        }
    }
    size_t count = 0;
    while (tsi_images[count].ptx != NULL) {
        count++;
    }
    context_kernels *entry = calloc(1, sizeof *entry + count * sizeof *entry->functions);
    if (entry == NULL) {
        return tsi_fail_memory(error, "a context's kernels");
    }
    entry->context_id = context_id;
    CUfunction function;
    for (size_t i = 0; i < count && load(&tsi_images[i], &function, NULL) == TSPAN_OK; i++) {
        atomic_store(&entry->functions[i], function);
    }
    entry->next = atomic_load(&contexts);
    while (!atomic_compare_exchange_weak(&contexts, &entry->next, entry)) {
    }
    *found = entry;
    return TSPAN_OK;
}

int32_t tsi_kernels_preload(const tsi_scope *scope, tspan_error *error) {
    context_kernels *kernels;
    return find_context(scope, &kernels, error);
}

int32_t tsi_kernel_find(const tsi_scope *scope, const char *kernel, int32_t unit,
                        CUfunction *function, tspan_error *error) {
    int index = 0;
    while (tsi_images[index].ptx != NULL && !is_image(&tsi_images[index], kernel, unit)) {
        index++;
    }
    if (tsi_images[index].ptx == NULL) {
        return tsi_fail(
            error, TSPAN_DRIVER,
            "this copy rearranges or converts items on the GPU, and tensorspan was built without "
            "the kernels for that: install NVRTC (the package nvidia-cuda-nvrtc-cu12, "
            "or a CUDA toolkit) and build it again");
    }
    context_kernels *kernels;
    TSI_TRY(find_context(scope, &kernels, error));
    if ((*function = atomic_load(&kernels->functions[index])) == NULL) {
        TSI_TRY(load(&tsi_images[index], function, error));
        atomic_store(&kernels->functions[index], *function);
    }
    return TSPAN_OK;
}
