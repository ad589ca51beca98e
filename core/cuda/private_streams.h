/* Streams of the library's own. Each is made on first use, and lasts as long as its context. */
#ifndef TSI_CUDA_PRIVATE_STREAMS_H
#define TSI_CUDA_PRIVATE_STREAMS_H

#include "cuda/driver.h"

/* A stream of the scope's context that never waits for another, so it can be synchronised. */
int32_t tsi_utility_stream(const tsi_scope *scope, CUstream *stream, tspan_error *error);

/* A relay: a stream that does nothing but wait for `awaited`, and so can stand in for it after it
 * has been destroyed. No relay is given while it is still waiting for a different stream.
 * TSPAN_REFUSED: they all are. */
int32_t tsi_relay_stream(const tsi_scope *scope, tspan_stream awaited, CUstream *relay,
                         tspan_error *error);

#endif
