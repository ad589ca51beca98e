/* The kernels are written in what C and CUDA have in common, so that the tests' driver can run this
 * very code on the CPU, with its own version of this header. Each file is compiled once for each
 * UNIT, the bytes in the smallest piece that it moves, to a kernel called NAME.
 *
 * A kernel is a list of phases, each a call that every `thread` of a `block` makes.
 */
#ifndef TSI_COPY_GPU_KERNELS_DIALECT_CUH
#define TSI_COPY_GPU_KERNELS_DIALECT_CUH

#include "arguments.h"

#define DEVICE static __device__ __forceinline__
#define RARE static __device__ __noinline__ /* keeps the PTX small */
#define SHARED(name) extern __shared__ ALIGNED(16) char name[]
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define BARRIER() __syncthreads()

/* `blocks` is how many should fit on a multiprocessor, which caps their registers. */
#define KERNEL(type, blocks)                                                                       \
    DEVICE void run_block(const type *job, uint32_t block);                                        \
    extern "C" __global__ void __launch_bounds__(TSI_BLOCK_THREADS, blocks) NAME(const type job) { \
        run_block(&job, blockIdx.x);                                                               \
    }                                                                                              \
    DEVICE void run_block(const type *job, uint32_t block)

#define EACH_THREAD(call)                                                                          \
    do {                                                                                           \
        const uint32_t thread = threadIdx.x;                                                       \
        call;                                                                                      \
    } while (0)

/* Tells the compiler that an address is in the GPU's main memory. */
DEVICE char *global_pointer(uint64_t address) {
    return (char *)__cvta_global_to_generic(address);
}

DEVICE uint32_t multiply_high(uint32_t left, uint32_t right) {
    return __umulhi(left, right);
}

DEVICE uint32_t shift_pair_right(uint32_t low, uint32_t high, uint32_t bits) {
    return __funnelshift_r(low, high, bits);
}

#endif
