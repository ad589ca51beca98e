/* The kernels that tests load as a user's, compiled as C. The build strips their `extern "C"`. */
#include "user_kernels.h"

#include <string.h>

#define __global__ static /* NOLINT(bugprone-reserved-identifier): it is CUDA's word */

static fake_dimensions gridDim, blockDim, blockIdx, threadIdx;

#include "user_kernels.inc"

#define ARGUMENT(type, index) (*(const type *)&arguments[index])
#define POINTER(index) ARGUMENT(pointer, index)
typedef void *pointer;

static void run_saxpy(const uint64_t *arguments) {
    saxpy(ARGUMENT(long long, 0), ARGUMENT(float, 1), POINTER(2), POINTER(3));
}

static void run_scale(const uint64_t *arguments) {
    scale(ARGUMENT(int, 0), ARGUMENT(float, 1), POINTER(2), POINTER(3));
}

static void run_geometry(const uint64_t *arguments) {
    geometry(POINTER(0));
}

fake_user_kernel *fake_user_kernel_find(const char *name) {
    return strcmp(name, "saxpy") == 0      ? run_saxpy
           : strcmp(name, "scale") == 0    ? run_scale
           : strcmp(name, "geometry") == 0 ? run_geometry
                                           : NULL;
}

static fake_dimensions index_in(fake_dimensions sizes, uint64_t flat) {
    return (fake_dimensions){flat % sizes.x, flat / sizes.x % sizes.y, flat / sizes.x / sizes.y};
}

/* Backwards, since a GPU keeps to no order. */
void fake_user_kernel_run(fake_user_kernel *kernel, fake_dimensions grid, fake_dimensions block,
                          const uint64_t *arguments) {
    gridDim = grid;
    blockDim = block;
    for (uint64_t i = (uint64_t)grid.x * grid.y * grid.z; i-- > 0;) {
        blockIdx = index_in(grid, i);
        for (uint64_t j = (uint64_t)block.x * block.y * block.z; j-- > 0;) {
            threadIdx = index_in(block, j);
            kernel(arguments);
        }
    }
}
