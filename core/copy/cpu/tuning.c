#include "copy/cpu/sweep.h"
#include "copy/threads.h"

enum {
    BYTES_A_THREAD = 1 << 20, /* takes several times as long as waking one */
    MOST_THREADS = 32,        /* memory is saturated before */
    CACHED_BYTES = 7 << 20,   /* with its source, a larger result would push much else out */
    TILE_BYTES = 1 << 18,
};

const tsi_kernels *tsi_kernels_best(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) {
        return &tsi_avx2_kernels;
    }
#endif
    return &tsi_portable_kernels;
}

static int32_t choose_threads(int64_t bytes, int32_t most) {
    const int64_t repaid = tsi_min(bytes / BYTES_A_THREAD, MOST_THREADS);
    if (repaid < 2 || most == 1) {
        return 1;
    }
    return (int32_t)tsi_min(repaid, most > 0 ? most : tsi_threads_available());
}

tsi_tuning tsi_tuning_choose(const tsi_plan *plan, int32_t threads) {
    const int64_t bytes = plan->count * plan->item_size;
    const tsi_kernels *kernels = tsi_kernels_best();
    return (tsi_tuning){
        .kernels = kernels,
        .threads = choose_threads(bytes, threads),
        .streaming = kernels->stream && bytes >= CACHED_BYTES,
        .tile_bytes = TILE_BYTES,
    };
}
