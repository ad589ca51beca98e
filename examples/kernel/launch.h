#ifndef LAUNCH_H
#define LAUNCH_H

#include "tensorspan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = in * factor, for dense float32 tensors, on out's stream. A build takes either launch.c or,
 * with nvcc, launch.cu. */
int32_t launch(const tspan_info *in, float factor, const tspan_info *out, tspan_error *error);

static inline void scale_on_host(const float *in, float factor, float *out, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        out[i] = in[i] * factor;
    }
}

#ifdef __cplusplus
}
#endif

#endif
