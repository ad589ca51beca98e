/* The choices that change a CPU copy's speed and never its result. Tests force each of them. */
#ifndef TSI_COPY_CPU_TUNING_H
#define TSI_COPY_CPU_TUNING_H

#include "copy/cpu/kernels.h"
#include "copy/plan.h"

typedef struct tsi_tuning {
    const tsi_kernels *kernels;
    int32_t threads;
    bool is_large;      /* the copy does not fit in the caches */
    bool streaming;     /* write past the caches; needs kernels that can */
    int64_t tile_bytes; /* a power of two from 1024 on: what a thread keeps in its own caches */
} tsi_tuning;

/* For this processor and this copy. `threads` caps them; 0 leaves that to the options. */
tsi_tuning tsi_tuning_choose(const tsi_plan *plan, int32_t threads);

/* Returns the name of the method that it took. */
const char *tsi_host_copy_tuned(const tsi_plan *plan, const tsi_tuning *tuning);

/* The same for items of one size, whose bits stay as they are once the encoding is undone. */
const char *tsi_host_move(const tsi_plan *plan, const tsi_tuning *tuning);

#endif
