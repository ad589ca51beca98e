/* Memory and copies that involve a GPU, in terms that need no CUDA header. A build without cuda.h
 * links absent.c. */
#ifndef TSI_COPY_GPU_ENTRY_H
#define TSI_COPY_GPU_ENTRY_H

#include "tensor/tensor.h"

/* tsi_allocate for GPU memory, with a layout that has no strides. */
int32_t tsi_device_allocate(const tspan_buffer *layout, int64_t nbytes, tspan_stream stream,
                            tspan_tensor **tensor, tspan_error *error);

/* Page-locked host memory that every GPU can reach. */
int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_keeper *keeper, tspan_error *error);

/* tsi_copy, when at least one side is CUDA or managed memory. */
int32_t tsi_gpu_copy(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                     tspan_error *error);

#endif
