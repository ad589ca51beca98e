/* Checking a caller's request. */
#include "base/sized.h"
#include "handover/handover.h"
#include "stream/order.h"
#include "tensor/dtype.h"

#define REQUEST_FLAGS                                                                              \
    (TSI_NEEDS | TSPAN_IGNORE_READONLY | TSPAN_DETACH | TSPAN_KEEP_ENCODING |                      \
     TSPAN_TRANSIENT_STREAM | TSPAN_RELEASE_LATER | TSI_COPY_FLAGS | TSPAN_SAME_KIND |             \
     TSPAN_IMPORT_MAY_COPY)

static int32_t check_request(const tspan_request *request, tspan_error *error) {
    if (TSI_UNLIKELY(request->flags & ~REQUEST_FLAGS)) {
        return tsi_fail(error, TSPAN_INVALID, "`request.flags` has the unknown bits 0x%x",
                        request->flags & ~REQUEST_FLAGS);
    }
    if (TSI_UNLIKELY((uint32_t)request->copy > TSPAN_COPY_IF_CHANGED)) {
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

/* DLPack's code for the kind: signed for all integers, and float for all floating types. */
static uint8_t kind_of(tspan_dtype dtype) {
    if (tsi_dtype_code(dtype) == tsi_dtype_code(TSPAN_UINT8)) {
        return tsi_dtype_code(TSPAN_INT8);
    }
    const bool is_floating = tsi_dtype_code(dtype) == tsi_dtype_code(TSPAN_BFLOAT16) ||
                             tsi_dtype_code(dtype) >= tsi_dtype_code(TSPAN_FLOAT8_E3M4);
    return tsi_dtype_code(is_floating ? TSPAN_FLOAT32 : dtype);
}

static bool names_another_device(const tspan_request *request, const tspan_info *source) {
    return request->device_type &&
           (request->device_type != source->device_type ||
            (request->device_type == TSPAN_CUDA && request->device_id != TSPAN_ANY_GPU &&
             request->device_id != source->device_id));
}

void tsi_request_settle_slowly(tspan_request *request, const tspan_info *source) {
    if ((request->flags & TSPAN_SAME_KIND) && kind_of(request->dtype) != kind_of(source->dtype)) {
        request->dtype = 0;
    }
    if (request->copy == TSPAN_COPY_IF_CHANGED) {
        const bool changes = names_another_device(request, source) ||
                             (request->dtype && request->dtype != source->dtype);
        request->copy = changes ? TSPAN_COPY_IF_NEEDED : TSPAN_COPY_NEVER;
    }
}
