/* Checking a caller's request. */
#include "base/sized.h"
#include "handover/handover.h"
#include "stream/order.h"

#define REQUEST_FLAGS                                                                              \
    (TSI_NEEDS | TSPAN_IGNORE_READONLY | TSPAN_DETACH | TSPAN_KEEP_ENCODING |                      \
     TSPAN_TRANSIENT_STREAM | TSPAN_RELEASE_LATER | TSPAN_CONVERT | TSPAN_NON_BLOCKING)

static int32_t check_request(const tspan_request *request, tspan_error *error) {
    if (TSI_UNLIKELY(request->flags & ~REQUEST_FLAGS)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.flags` has the unknown bits 0x%x",
                        request->flags & ~REQUEST_FLAGS);
    }
    if (TSI_UNLIKELY((uint32_t)request->copy > TSPAN_COPY_ALWAYS)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.copy` is %d, which is no TSPAN_COPY_*",
                        request->copy);
    }
    if (TSI_UNLIKELY(!tsi_alignment_is_valid(request->alignment))) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`request.alignment` is %d; give a power of two up to 256",
                        request->alignment);
    }
    if (TSI_UNLIKELY(request->reserved != 0)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.reserved` is not 0");
    }
    if (TSI_UNLIKELY(!request->unlock != !request->relock)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "give both `request.unlock` and `relock`, or neither");
    }
    if (TSI_UNLIKELY(request->stream_release && !request->stream)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`request.stream_release` is set, but `stream` is not");
    }
    if (request->device_type) {
        TSI_TRY(tsi_device_check(request->device_type, request->device_id, true, error));
    }
    if (request->stream | request->producer_stream) {
        TSI_TRY(tsi_stream_check(request->stream, "stream", error));
        TSI_TRY(tsi_stream_check(request->producer_stream, "producer_stream", error));
    }
    return TSPAN_OK;
}

int32_t tsi_request_read(const tspan_request *given, tspan_request *request, tspan_error *error) {
    static const tspan_request anything = {.size = sizeof anything};
    if (!given) {
        *request = anything;
        return TSPAN_OK;
    }
    if (TSI_LIKELY(given->size == sizeof *request)) {
        *request = *given;
    } else {
        TSI_TRY(tsi_sized_read(given, request, sizeof *request, 8, "request", error));
    }
    return check_request(request, error);
}
