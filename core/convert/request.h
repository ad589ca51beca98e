/* From a consumer's request to a tensor that meets it: share, copy or refuse. */
#ifndef TSI_CONVERT_REQUEST_H
#define TSI_CONVERT_REQUEST_H

#include "tensor/tensor.h"

/* Checks a caller's request, which may be NULL, and copies it at this version's size. */
int32_t tsi_request_read(const tspan_request *given, tspan_request *request, tspan_error *error);

/* Who asks, for messages, and what only a bridge can add to a request. */
typedef struct tsi_consumer {
    const char *name;
    bool copied; /* set by tsi_require */
} tsi_consumer;

/* tspan_tensor_require for a checked request. */
int32_t tsi_require(tspan_tensor *source, const tspan_request *request, tsi_consumer *consumer,
                    tspan_tensor **tensor, tspan_error *error);

/* The device and stream of new memory for a checked request; `source` may be NULL. The stream is
 * TSPAN_STREAM_HOST for host memory, and otherwise one that will outlive the memory. */
int32_t tsi_request_place(const tspan_request *request, const tspan_tensor *source,
                          tspan_buffer *layout, tspan_stream *stream, tspan_error *error);

/* Binds `source` to the request's stream, as the last step of a call, and takes over the request's
 * stream keeper. Consumes the caller's reference to `source`, on failure too. */
int32_t tsi_request_finish(tspan_tensor *source, const tspan_request *request,
                           tspan_tensor **tensor, tspan_error *error);

#endif
