/* What a kernel is once it has been compiled for the CPU. */
#ifndef FAKE_CUDA_KERNELS_H
#define FAKE_CUDA_KERNELS_H

#include <stddef.h>
#include <stdint.h>

typedef struct fake_kernel {
    void (*run_block)(const void *arguments, uint32_t block);
    size_t argument_bytes;
} fake_kernel;

/* The block that is running. The driver's lock keeps it to one at a time. */
extern struct fake_block {
    uint32_t threads;
    char *shared;
} fake_block;

#endif
