/* Ordering between streams and the host. */
#ifndef TSI_STREAM_ORDER_H
#define TSI_STREAM_ORDER_H

#include "cuda/gpu.h"

/* Refuses a number that is no tspan_stream. `name` is the field's, for the message. */
int32_t tsi_stream_check(tspan_stream stream, const char *name, tspan_error *error);

/* The form that may be stored and compared. Handle 2 is another stream on each thread, and the
 * legacy stream orders with all of them. */
static inline tspan_stream tsi_stream_settle(tspan_stream stream) {
    return stream == TSPAN_STREAM_PER_THREAD ? TSPAN_STREAM_LEGACY : stream;
}

static inline bool tsi_stream_is_cuda(tspan_stream stream) {
    return stream > 0;
}

/* Makes the consumer wait for the producer's pending work. Each is a CUDA stream or
 * TSPAN_STREAM_HOST. Does nothing if they are the same stream or the producer is the host; blocks
 * if the consumer is the host, with the request's lock dropped (`request` may be NULL). */
int32_t tsi_order(tsi_site consumer, tsi_site producer, const tspan_request *request,
                  tspan_error *error);

/* Blocks until the producer's pending work is done. */
static inline int32_t tsi_order_host(tsi_site producer, const tspan_request *request,
                                     tspan_error *error) {
    return tsi_order((tsi_site){0, 0, TSPAN_STREAM_HOST}, producer, request, error);
}

#endif
