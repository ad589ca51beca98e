/* What this folder's files share, in terms that need no CUDA header. */
#ifndef TSI_CALL_CALL_H
#define TSI_CALL_CALL_H

#include "base/error.h"
#include "cuda/gpu.h"
#include "tensorspan_call.h"

struct tspan_kernel {
    struct tspan_kernel *next; /* in its module */
    void *handle;              /* a CUkernel */
    char name[];
};

/* TSPAN_REFUSED unless the bytes look like PTX, a cubin or a fatbin. The driver is given no size,
 * so one that is shorter than its header says is TSPAN_INVALID. */
int32_t tsi_image_check(const void *image, int64_t size, tspan_error *error);

/* Calls the call's `run` with the stream's context current. */
int32_t tsi_call_in_context(const tspan_call *call, tsi_stream_ref ref, tspan_error *error);

#endif
