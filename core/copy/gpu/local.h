/* Copies within memory that one GPU can reach. */
#ifndef TSI_COPY_GPU_LOCAL_H
#define TSI_COPY_GPU_LOCAL_H

#include "copy/gpu/kernels/item_arguments.h"
#include "copy/plan.h"
#include "cuda/driver.h"

/* Queues tidy plans on a stream of the scope's context. Small ones are kept back to share a launch,
 * so the plans run in no particular order, and are all queued only after tsi_launcher_flush. */
typedef struct tsi_launcher {
    const tsi_scope *scope;
    tspan_stream stream; /* TSPAN_STREAM_UNSPECIFIED to load the kernels only */
    bool shares_launches;
    tsi_many kept;
} tsi_launcher;

/* `plans` is how many will follow. A single one gets the kernel that suits it best. */
void tsi_launcher_begin(tsi_launcher *gpu, const tsi_scope *scope, tspan_stream stream,
                        int64_t plans);

/* Loads the kernels that a plan needs before it writes any of it. */
int32_t tsi_launcher_copy(tsi_launcher *gpu, const tsi_plan *plan, tspan_error *error);

/* Reads the plan's source, and stores in `misfit` an integer that the destination's type cannot
 * hold, if there is any. The GPU must be able to reach `misfit`. */
int32_t tsi_launcher_check(tsi_launcher *gpu, const tsi_plan *plan, uint64_t *misfit,
                           tspan_error *error);

int32_t tsi_launcher_flush(tsi_launcher *gpu, tspan_error *error);

#endif
