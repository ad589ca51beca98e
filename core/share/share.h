/* What the rest of the core needs from sharing. */
#ifndef TSI_SHARE_SHARE_H
#define TSI_SHARE_SHARE_H

#include "tensor/tensor.h"

/* tsi_allocate, in memory that another process can map. `nbytes` may be 0. */
int32_t tsi_allocate_shared(const tspan_buffer *layout, int64_t nbytes, tspan_stream stream,
                            tspan_tensor **tensor, tspan_error *error);

#endif
