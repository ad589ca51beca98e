#include "stream/order.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/log.h"

/* A stream is an object at an address, and the first page holds none. */
#define LOWEST_HANDLE 4096

int32_t tsi_stream_check(tspan_stream stream, const char *name, tspan_error *error) {
    if (stream < TSPAN_STREAM_HOST ||
        (stream > TSPAN_STREAM_PER_THREAD && stream < LOWEST_HANDLE)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`%s` is %" PRId64 ", which is no stream; give a CUDA stream's handle, 1 "
                        "for the legacy default or 2 for the per-thread one",
                        name, stream);
    }
    return TSPAN_OK;
}

static bool is_same_stream(tsi_stream_ref first, tsi_stream_ref second) {
    if (first.stream != second.stream) {
        return false;
    }
    return first.stream > TSPAN_STREAM_PER_THREAD ||
           (first.device_id == second.device_id &&
            (first.device_id != TSPAN_ANY_GPU || first.address == second.address));
}

static int32_t wait_on_host(tsi_stream_ref producer, const tspan_request *request,
                            tspan_error *error) {
    bool idle;
    TSI_TRY(tsi_gpu_query(producer, &idle, error));
    if (idle) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_WAIT, "the host waits for stream 0x%" PRIx64, producer.stream);
    void *state = tsi_unlock(request);
    const int32_t status = tsi_gpu_wait(producer, error);
    tsi_relock(request, state);
    return status;
}

int32_t tsi_order_handover(tsi_stream_ref consumer, tsi_stream_ref producer,
                           const tspan_request *request, bool *forked, tspan_error *error) {
    if (!tsi_stream_is_cuda(producer.stream) || is_same_stream(consumer, producer)) {
        return TSPAN_OK;
    }
    if (!tsi_stream_is_cuda(consumer.stream)) {
        return wait_on_host(producer, request, error);
    }
    TSI_LOG(TSI_LOG_WAIT, "stream 0x%" PRIx64 " waits for stream 0x%" PRIx64, consumer.stream,
            producer.stream);
    return tsi_gpu_order(consumer, producer, forked, error);
}
