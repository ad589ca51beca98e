#include <stdatomic.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "copy/cpu/sweep.h"
#include "copy/threads.h"

enum {
    BYTES_A_THREAD = 1 << 20, /* takes several times as long as waking one */
    MOST_THREADS = 32,        /* memory is saturated before */
    TILE_BYTES = 1 << 18,
    SMALLEST_CACHE = 8 << 20,
    LARGEST_CACHE = 32 << 20, /* a larger one is shared by many cores */
};

#if defined(__x86_64__)
/* Not every compiler's __builtin_cpu_supports knows it, and CPUID is slow in a virtual machine. */
static bool has_f16c(void) {
    static atomic_uint known;
    unsigned features = atomic_load_explicit(&known, memory_order_relaxed);
    if (features == 0) {
        unsigned ignored[3];
        __cpuid(1, ignored[0], ignored[1], features, ignored[2]);
        atomic_store_explicit(&known, features, memory_order_relaxed);
    }
    return (features & bit_F16C) != 0;
}
#endif

const tsi_kernels *tsi_kernels_best(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && has_f16c()) {
        return &tsi_avx2_kernels;
    }
#endif
    return &tsi_portable_kernels;
}

/* Of the last level. Finding it out can take microseconds. */
static int64_t cache_bytes(void) {
    static atomic_long known;
    long bytes = atomic_load_explicit(&known, memory_order_relaxed);
    if (bytes == 0) {
#ifdef _SC_LEVEL3_CACHE_SIZE
        bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
        bytes = tsi_min(tsi_max(bytes, SMALLEST_CACHE), LARGEST_CACHE);
        atomic_store_explicit(&known, bytes, memory_order_relaxed);
    }
    return bytes;
}

/* A result that could stay in the cache beside its source is faster to write, and then to read. */
static bool outgrows_cache(const tsi_plan *plan, int64_t read, int64_t written) {
    if (read + written < SMALLEST_CACHE / 2) {
        return false;
    }
    int64_t span = plan->source_item_size;
    for (int32_t i = 0; i < plan->ndim; i++) {
        span += (plan->axes[i].extent - 1) * tsi_abs(plan->axes[i].source);
    }
    return tsi_min(span, read) > cache_bytes() / 4 * 3 - written;
}

static int32_t choose_threads(int64_t bytes, int32_t most) {
    const int64_t repaid = tsi_min(bytes / BYTES_A_THREAD, MOST_THREADS);
    if (repaid < 2 || most == 1) {
        return 1;
    }
    return (int32_t)tsi_min(repaid, most > 0 ? most : tsi_threads_available());
}

tsi_tuning tsi_tuning_choose(const tsi_plan *plan, int32_t threads) {
    const int64_t read = plan->count * plan->source_item_size;
    const int64_t written = plan->count * plan->item_size;
    const tsi_kernels *kernels = tsi_kernels_best();
    const bool is_large = outgrows_cache(plan, read, written);
    return (tsi_tuning){
        .kernels = kernels,
        .threads = choose_threads(tsi_max(read, written), threads),
        .is_large = is_large,
        .streaming = is_large && kernels->stream,
        .tile_bytes = TILE_BYTES,
    };
}
