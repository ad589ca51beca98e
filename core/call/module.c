/* Users' GPU code, as the driver's libraries, which it loads into each context that needs them.
 *
 * Both lists only grow, so they are read without a lock. Two threads may both add an entry, which
 * costs only its memory.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "call/call.h"
#include "cuda/driver.h"

struct tspan_module {
    struct tspan_module *next;
    CUlibrary library;
    _Atomic(tspan_kernel *) kernels;
    int64_t size;
    _Alignas(16) char image[]; /* and a NUL, which ends PTX */
};

static _Atomic(tspan_module *) modules;

static tspan_module *find_module(const void *image, int64_t size) {
    tspan_module *known = atomic_load(&modules);
    while (known && (known->size != size || memcmp(known->image, image, (size_t)size) != 0)) {
        known = known->next;
    }
    return known;
}

static int32_t load(tspan_module *module, tspan_error *error) {
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    void *is_preserved = (void *)1;
    return TSI_CU(error, cuLibraryLoadData, &module->library, module->image, NULL, NULL, 0, &option,
                  &is_preserved, 1);
}

int32_t tspan_module_load(const void *image, int64_t size, tspan_module **module,
                          tspan_error *error) {
    if (!module) {
        return tsi_fail_null(error, "module");
    }
    TSI_TRY(tsi_image_check(image, size, error));
    TSI_TRY(tsi_driver_start(error));
    tspan_module *found = find_module(image, size);
    if (!found) {
        if (!(found = calloc(1, sizeof *found + (size_t)size + 1))) {
            return tsi_fail_memory(error, "a module");
        }
        found->size = size;
        memcpy(found->image, image, (size_t)size);
        const int32_t status = load(found, error);
        if (status != TSPAN_OK) {
            free(found);
            return status;
        }
        found->next = atomic_load(&modules);
        while (!atomic_compare_exchange_weak(&modules, &found->next, found)) {
        }
    }
    *module = found;
    return TSPAN_OK;
}

static int32_t add_kernel(tspan_module *module, const char *name, tspan_kernel **kernel,
                          tspan_error *error) {
    CUkernel handle;
    const CUresult result = tsi_cu.cuLibraryGetKernel(&handle, module->library, name);
    if (result == CUDA_ERROR_NOT_FOUND) {
        return tsi_fail(error, TSPAN_NOT_FOUND,
                        "the module has no kernel \"%.400s\"; declare it extern \"C\", or give its "
                        "mangled name",
                        name);
    }
    TSI_TRY(tsi_driver_status(result, "cuLibraryGetKernel", error));
    const size_t name_size = strlen(name) + 1;
    tspan_kernel *made = malloc(sizeof *made + name_size);
    if (!made) {
        return tsi_fail_memory(error, "a kernel");
    }
    made->handle = handle;
    memcpy(made->name, name, name_size);
    made->next = atomic_load(&module->kernels);
    while (!atomic_compare_exchange_weak(&module->kernels, &made->next, made)) {
    }
    *kernel = made;
    return TSPAN_OK;
}

int32_t tspan_module_find(tspan_module *module, const char *name, tspan_kernel **kernel,
                          tspan_error *error) {
    if (!module || !name || !kernel) {
        return tsi_fail_null(error, !module ? "module" : !name ? "name" : "kernel");
    }
    TSI_TRY(tsi_driver_start(error));
    for (tspan_kernel *known = atomic_load(&module->kernels); known; known = known->next) {
        if (strcmp(known->name, name) == 0) {
            *kernel = known;
            return TSPAN_OK;
        }
    }
    return add_kernel(module, name, kernel, error);
}
