/* Step three of a hand-over: a copy between any two tensors. */
#ifndef TSI_COPY_COPY_H
#define TSI_COPY_COPY_H

#include "tensor/tensor.h"

/* Two tensors with equal shapes and types, at least one item, and no byte in common. The
 * destination is writable, has no encoding, and has no two items at one address. Both are borrowed.
 */
typedef struct tsi_copy_job {
    tspan_tensor *source;
    tspan_tensor *destination;
    tspan_stream stream; /* a CUDA stream if either side is on a GPU, else TSPAN_STREAM_HOST */
} tsi_copy_job;

/* Applies the source's encoding. A copy that involves the host is complete on return. Any other is
 * queued, and the job sees to it that neither tensor's memory is released before it has run. */
int32_t tsi_copy(const tsi_copy_job *job, tspan_error *error);

/* tsi_copy when at least one side is CUDA or managed memory. A build without cuda.h has a stub. */
int32_t tsi_gpu_copy(const tsi_copy_job *job, tspan_error *error);

#endif
