/* Memory and copies that involve a GPU, in terms that need no CUDA header. A build without cuda.h
 * links absent.c. */
#ifndef TSI_COPY_GPU_ENTRY_H
#define TSI_COPY_GPU_ENTRY_H

#include "tensor/tensor.h"

/* GPU memory that may be used on the site's stream, which must outlive it. `flags` gets
 * TSPAN_STREAM_ORDERED if the keeper may be released while that stream still uses the memory. */
int32_t tsi_device_allocate(tsi_site site, int64_t nbytes, void **data, tsi_keeper *keeper,
                            uint32_t *flags, tspan_error *error);

/* Page-locked host memory that every GPU can reach. */
int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_keeper *keeper, tspan_error *error);

/* tsi_copy, when at least one side is CUDA or managed memory. */
int32_t tsi_gpu_copy(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                     tspan_error *error);

#endif
