/* Running a user's kernel on the CPU, one thread after another, under the driver's lock. */
#ifndef FAKE_CUDA_USER_KERNELS_H
#define FAKE_CUDA_USER_KERNELS_H

#include <stdint.h>

typedef struct fake_dimensions {
    uint32_t x, y, z;
} fake_dimensions;

/* One thread. Each argument starts its own cell. */
typedef void fake_user_kernel(const uint64_t *arguments);

/* NULL if no such kernel was compiled in. */
fake_user_kernel *fake_user_kernel_find(const char *name);

void fake_user_kernel_run(fake_user_kernel *kernel, fake_dimensions grid, fake_dimensions block,
                          const uint64_t *arguments);

#endif
