/* Ordering between streams and the host. */
#ifndef TSI_STREAM_ORDER_H
#define TSI_STREAM_ORDER_H

#include <stddef.h>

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

/* Drops the lock that the request's caller holds, if any, around something slow. `request` may be
 * NULL. The result goes to tsi_relock. */
static inline void *tsi_unlock(const tspan_request *request) {
    return request && request->unlock ? request->unlock() : NULL;
}

static inline void tsi_relock(const tspan_request *request, void *state) {
    if (request && request->unlock) {
        request->relock(state);
    }
}

/* Makes the consumer wait for the producer's pending work. Each is a CUDA stream or
 * TSPAN_STREAM_HOST. Does nothing if they are the same stream or the producer is the host; blocks
 * if the consumer is the host, with the request's lock dropped. `forked` is as for tsi_gpu_order.
 */
int32_t tsi_order_handover(tsi_stream_ref consumer, tsi_stream_ref producer,
                           const tspan_request *request, bool *forked, tspan_error *error);

/* The same for a caller that joins any capture that it forks. */
static inline int32_t tsi_order(tsi_stream_ref consumer, tsi_stream_ref producer,
                                tspan_error *error) {
    bool forked;
    return tsi_order_handover(consumer, producer, NULL, &forked, error);
}

/* Per-thread default streams order with the legacy stream, but not with each other. This queues an
 * event on `legacy`, which later work on any of them waits for, and which waits for them all. */
static inline int32_t tsi_order_threads(tsi_stream_ref legacy, tspan_error *error) {
    tsi_stream_ref own = legacy;
    own.stream = TSPAN_STREAM_PER_THREAD;
    return tsi_order(own, legacy, error);
}

/* Blocks until the producer's pending work is done. */
static inline int32_t tsi_order_host(tsi_stream_ref producer, const tspan_request *request,
                                     tspan_error *error) {
    return tsi_order_handover((tsi_stream_ref){0, NULL, TSPAN_STREAM_HOST}, producer, request, NULL,
                              error);
}

#endif
