/* Stands in for the kernels' dialect.cuh, so that they run on the CPU: each phase is a loop over
 * the block's threads. */
#ifndef TSI_COPY_GPU_KERNELS_DIALECT_CUH
#define TSI_COPY_GPU_KERNELS_DIALECT_CUH

#include <stdbool.h>

#include "copy/gpu/kernels/arguments.h"
#include "kernels.h"

#define DEVICE static inline __attribute__((unused))
#define RARE static __attribute__((unused))
#define SHARED(name) char *const name = fake_block.shared
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define UNROLLED
#define ROLLED
#define BARRIER() (void)0

#define KERNEL(type, blocks)                                                                       \
    static void run_block(const type *job, uint32_t block);                                        \
    static void run_any_block(const void *job, uint32_t block) {                                   \
        run_block(job, block);                                                                     \
    }                                                                                              \
    __attribute__((visibility("default"))) const fake_kernel NAME = {run_any_block, sizeof(type)}; \
    static void run_block(const type *job, uint32_t block)

#define EACH_THREAD(call)                                                                          \
    for (uint32_t thread = 0; thread < fake_block.threads; thread++) {                             \
        call;                                                                                      \
    }

DEVICE char *global_pointer(uint64_t address) {
    return (char *)(uintptr_t)address;
}

DEVICE uint32_t multiply_high(uint32_t left, uint32_t right) {
    return (uint32_t)((uint64_t)left * right >> 32);
}

DEVICE uint32_t shift_pair_right(uint32_t low, uint32_t high, uint32_t bits) {
    return (uint32_t)(((uint64_t)high << 32 | low) >> bits);
}

#endif
