/* Groups of copies that leave a GPU or reach one. After a failure, work may be left queued. */
#ifndef TSI_COPY_GPU_LINKS_H
#define TSI_COPY_GPU_LINKS_H

#include "copy/gpu/transfer.h"
#include "cuda/driver.h"

/* Copies between the `host` side of a group and the ref's GPU, on its stream, which must be ready.
 *
 * If the group is blocking, the host's memory must be ready too, and the copies are complete on
 * return. Otherwise this sets `uses_host_memory` in each job whose host side is still in use. */
int32_t tsi_host_link_copy(const tsi_copy_batch *group, enum tsi_side host, tsi_stream_ref ref,
                           tspan_error *error);

/* Queues a group's copies from one ref's GPU to another's. The first stream must be ready, and the
 * copies are complete once the second has finished. */
int32_t tsi_peer_link_copy(const tsi_copy_batch *group, tsi_stream_ref from, tsi_stream_ref to,
                           tspan_error *error);

#endif
