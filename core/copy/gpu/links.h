/* Copies that leave a GPU or reach one. */
#ifndef TSI_COPY_GPU_LINKS_H
#define TSI_COPY_GPU_LINKS_H

#include "copy/gpu/transfer.h"
#include "cuda/driver.h"

/* Copies between the `host` side of a tidy plan and the ref's GPU, on its stream, and waits for
 * that. The host's memory must be ready. */
int32_t tsi_host_link_copy(const tsi_plan *plan, enum tsi_side host, tsi_stream_ref ref,
                           tspan_error *error);

/* Queues a tidy plan's copy from one ref's GPU to another's. Both streams must be ready, and the
 * copy is complete once both have finished. */
int32_t tsi_peer_link_copy(const tsi_plan *plan, tsi_stream_ref from, tsi_stream_ref to,
                           tspan_error *error);

#endif
