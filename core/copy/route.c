#include "copy/copy.h"

#include <stddef.h>

#include "base/error.h"
#include "copy/gpu/entry.h"
#include "copy/host.h"
#include "stream/order.h"

int32_t tsi_copy(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                 tspan_error *error) {
    if (!tsi_is_host(source->info.device_type) || !tsi_is_host(destination->info.device_type)) {
        return tsi_gpu_copy(source, destination, stream, error);
    }

    /* Pinned memory can have a stream too. */
    TSI_TRY(tsi_order_host(tsi_tensor_site(source), NULL, error));
    TSI_TRY(tsi_order_host(tsi_tensor_site(destination), NULL, error));

    tsi_plan plan;
    tsi_plan_make(&source->info, &destination->info, &plan);
    tsi_host_copy(&plan);
    return TSPAN_OK;
}
