/* The public queries of streams and addresses. */
#include <stddef.h>

#include "base/device.h"
#include "base/error.h"
#include "stream/order.h"

tspan_stream tspan_stream_from_cuda(void *cuda_stream) {
    return cuda_stream ? (tspan_stream)(intptr_t)cuda_stream : TSPAN_STREAM_LEGACY;
}

/* Accepts a CUDA stream or the host, and not the values that leave the choice open. */
static int32_t check_definite(tspan_stream stream, const char *name, tspan_error *error) {
    if (stream == TSPAN_STREAM_UNSPECIFIED || stream == TSPAN_STREAM_UNORDERED) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`%s` is %d, which names no stream; the default stream is "
                        "TSPAN_STREAM_LEGACY (1), as tspan_stream_from_cuda gives for NULL",
                        name, (int)stream);
    }
    return tsi_stream_check(stream, name, error);
}

static int32_t make_ref(int32_t device_id, tspan_stream stream, const char *name,
                        tsi_stream_ref *ref, tspan_error *error) {
    TSI_TRY(check_definite(stream, name, error));
    *ref = (tsi_stream_ref){device_id, NULL, stream};
    return tsi_device_check(TSPAN_CUDA, device_id, true, error);
}

int32_t tspan_stream_to_cuda(tspan_stream stream, void **cuda_stream, tspan_error *error) {
    if (!cuda_stream) {
        return tsi_fail_null(error, "cuda_stream");
    }
    TSI_TRY(check_definite(stream, "stream", error));
    if (stream == TSPAN_STREAM_HOST) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "this is not a CUDA stream, so it has no CUDA handle: it stands for the "
                        "host, with nothing pending; ask for a stream on a CUDA device");
    }
    *cuda_stream = stream == TSPAN_STREAM_LEGACY ? NULL : (void *)(intptr_t)stream;
    return TSPAN_OK;
}

int32_t tspan_stream_query(int32_t device_id, tspan_stream stream, int32_t *idle,
                           tspan_error *error) {
    if (!idle) {
        return tsi_fail_null(error, "idle");
    }
    tsi_stream_ref ref;
    TSI_TRY(make_ref(device_id, stream, "stream", &ref, error));
    bool is_idle = true;
    if (tsi_stream_is_cuda(stream)) {
        TSI_TRY(tsi_gpu_query(ref, &is_idle, error));
    }
    *idle = is_idle;
    return TSPAN_OK;
}

int32_t tspan_stream_synchronize(int32_t device_id, tspan_stream stream, tspan_error *error) {
    tsi_stream_ref ref;
    TSI_TRY(make_ref(device_id, stream, "stream", &ref, error));
    return tsi_order_host(ref, NULL, error);
}

int32_t tspan_stream_wait(int32_t device_id, tspan_stream stream, int32_t other_device_id,
                          tspan_stream other, tspan_error *error) {
    tsi_stream_ref consumer;
    tsi_stream_ref producer;
    TSI_TRY(make_ref(device_id, stream, "stream", &consumer, error));
    TSI_TRY(make_ref(other_device_id, other, "other", &producer, error));
    return tsi_order(consumer, producer, error);
}

int32_t tspan_device_of(const void *address, int32_t *device_type, int32_t *device_id,
                        tspan_error *error) {
    if (!address || !device_type || !device_id) {
        return tsi_fail_null(error, !address       ? "address"
                                    : !device_type ? "device_type"
                                                   : "device_id");
    }
    return tsi_gpu_locate(address, device_type, device_id, error);
}
