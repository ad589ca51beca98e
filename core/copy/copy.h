/* The library's own memory, and copies between any two tensors. */
#ifndef TSI_COPY_COPY_H
#define TSI_COPY_COPY_H

#include "tensor/tensor.h"

#define TSI_ALIGNMENT 256

/* A root over new, private, row-major memory with the shape, type and device of `layout`, which
 * tsi_layout_nbytes has passed and found to take `nbytes`, more than 0. `stream` outlives the
 * tensor, and is TSPAN_STREAM_HOST for CPU and pinned memory. */
int32_t tsi_allocate(const tspan_buffer *layout, int64_t nbytes, tspan_stream stream,
                     tspan_tensor **tensor, tspan_error *error);

/* tspan_tensor_copy_into, after its arguments have passed: equal shapes and types, at least one
 * item, a writable destination with no encoding and no two items at one address, and no overlap
 * between the two. Applies the source's encoding. `stream` is a CUDA stream if either side is on a
 * GPU, and TSPAN_STREAM_HOST if not. */
int32_t tsi_copy(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                 tspan_error *error);

#endif
