#include "copy/copy.h"

#include <stddef.h>

#include "base/error.h"
#include "copy/host.h"
#include "stream/order.h"

int32_t tsi_copy(const tsi_copy_job *job, tspan_error *error) {
    const tspan_tensor *source = job->source;
    const tspan_tensor *destination = job->destination;
    if (!tsi_is_host(source->info.device_type) || !tsi_is_host(destination->info.device_type)) {
        return tsi_gpu_copy(job, error);
    }

    /* Pinned memory can have a stream too. */
    TSI_TRY(tsi_order_host(tsi_tensor_stream(source), NULL, error));
    TSI_TRY(tsi_order_host(tsi_tensor_stream(destination), NULL, error));

    tsi_plan plan;
    tsi_plan_make(&source->info, &destination->info, &plan);
    tsi_host_copy(&plan);
    return TSPAN_OK;
}
