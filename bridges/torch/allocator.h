/* What the bridge asks of torch's caching allocators, and what it does where they cannot help. */
#ifndef TORCH_ALLOCATOR_H
#define TORCH_ALLOCATOR_H

#include "cpython.h"

/* Finds what the others use. Call it from the bridge's `load`. */
int32_t torch_allocator_load(void);

/* tspan_bridge_table.allocate. For pinned memory or a GPU's, torch must be able to use CUDA. */
int32_t torch_allocate(const tspan_info *info, void **object, tspan_error *error);

/* Fills in what torch's allocator does for the GPU storage that is the owner's context. */
int32_t torch_describe_allocator(tspan_owner *owner);

/* tspan_bridge_table.list_streams. */
int32_t torch_list_streams(int32_t device_id, tspan_stream *streams, int32_t *count,
                           tspan_error *error);

#endif
