/* From a consumer's request to a tensor that meets it: share, copy or refuse. */
#ifndef TSI_CONVERT_REQUEST_H
#define TSI_CONVERT_REQUEST_H

#include <stddef.h>

#include "tensor/tensor.h"

#define TSI_NEEDS                                                                                  \
    (TSPAN_NEED_WRITABLE | TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_DENSE | TSPAN_NEED_FORWARD |          \
     TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED | TSPAN_NEED_SHARED)

/* True for 0 and the powers of two that the library's own memory is aligned to. */
static inline bool tsi_alignment_is_valid(int32_t alignment) {
    return alignment >= 0 && alignment <= 256 && (alignment & (alignment - 1)) == 0;
}

/* Checks a caller's request, which may be NULL, and copies it at this version's size. */
int32_t tsi_request_read(const tspan_request *given, tspan_request *request, tspan_error *error);

/* One hand-over. Its caller may still fail after tsi_require has succeeded, and the request's
 * stream keeper passes on success only; so tsi_handover_end settles that. */
typedef struct tsi_handover {
    const char *consumer; /* who asks, for messages */
    bool copied;
    tsi_stream_hold *hold; /* made for the request's stream keeper, if that was needed */
} tsi_handover;

/* tspan_tensor_require for a checked request. */
int32_t tsi_require(tspan_tensor *source, const tspan_request *request, tsi_handover *handover,
                    tspan_tensor **tensor, tspan_error *error);

/* The same, but a result that is `source` itself is not a new reference. */
int32_t tsi_require_borrowing(tspan_tensor *source, const tspan_request *request,
                              tsi_handover *handover, tspan_tensor **tensor, tspan_error *error);

/* Call this once the outcome is known, while tsi_require's result is still held. */
static inline void tsi_handover_end(const tsi_handover *handover, const tspan_request *request,
                                    int32_t status) {
    if (status != TSPAN_OK && handover->hold) {
        handover->hold->keeper.release = NULL;
    } else if (status == TSPAN_OK && !handover->hold && request->stream_release) {
        request->stream_release(request->stream_context);
    }
}

/* TSPAN_REFUSED, with the cause and the way out, unless sharing `source` meets the request. */
int32_t tsi_request_obstacle(const tspan_tensor *source, const tspan_request *request,
                             const char *consumer, tspan_error *error);

/* New row-major memory for a checked request, not yet bound to its stream. `source` may be NULL. */
int32_t tsi_request_allocate(const tspan_request *request, const tspan_tensor *source,
                             tspan_buffer *layout, tspan_tensor **tensor, tspan_error *error);

/* A plain copy of `source` in such memory. */
int32_t tsi_request_copy(const tspan_request *request, tspan_tensor *source, tspan_tensor **tensor,
                         tspan_error *error);

/* Like tsi_require, for a `source` that the caller gives up, on failure too. Since nobody else may
 * have seen it, it may itself become the result. */
int32_t tsi_require_fresh(tspan_tensor *source, const tspan_request *request,
                          tsi_handover *handover, tspan_tensor **tensor, tspan_error *error);

/* The device and stream of new memory for a checked request; `source` may be NULL. The stream is
 * TSPAN_STREAM_HOST for host memory, and otherwise one that will outlive the memory. */
int32_t tsi_request_place(const tspan_request *request, const tspan_tensor *source,
                          tspan_buffer *layout, tspan_stream *stream, tspan_error *error);

/* Binds `source` to the request's stream, as the last step of a call, and takes over the request's
 * stream keeper. Consumes the caller's reference to `source`, on failure too. */
int32_t tsi_request_finish(tspan_tensor *source, const tspan_request *request,
                           tspan_tensor **tensor, tspan_error *error);

#endif
