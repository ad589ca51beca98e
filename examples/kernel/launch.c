/* The kernel for the CPU alone. */
#include "launch.h"

int32_t launch(const tspan_info *in, float factor, const tspan_info *out, tspan_error *error) {
    if (out->stream != TSPAN_STREAM_HOST) {
        *error =
            (tspan_error){TSPAN_REFUSED, 0, "scale has no GPU kernel; build it with launch.cu"};
        return error->status;
    }
    scale_on_host(in->data, factor, out->data, out->count);
    return TSPAN_OK;
}
