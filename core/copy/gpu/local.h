/* Copies within memory that one GPU can reach. */
#ifndef TSI_COPY_GPU_LOCAL_H
#define TSI_COPY_GPU_LOCAL_H

#include "copy/plan.h"
#include "cuda/driver.h"

/* Loads the kernels that the plan needs, after which queueing it needs no more memory. */
int32_t tsi_local_prepare(const tsi_scope *scope, const tsi_plan *plan, tspan_error *error);

/* Queues the copy on a stream of the scope's context. It prepares before it writes. */
int32_t tsi_local_copy(const tsi_scope *scope, const tsi_plan *plan, tspan_stream stream,
                       tspan_error *error);

#endif
