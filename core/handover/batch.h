/* Many hand-overs with one request. Each step runs for all of them before the next starts, so that
 * a refusal comes before any allocation, and the copies are made by one call. */
#ifndef TSI_HANDOVER_BATCH_H
#define TSI_HANDOVER_BATCH_H

#include "handover/handover.h"

typedef struct tsi_batch_item {
    tsi_handover handover;
    tsi_decision decision;
    tspan_tensor *copy;   /* a reference, if the decision is to copy; tied items have the same */
    tspan_tensor *result; /* a reference */
} tsi_batch_item;

typedef struct tsi_batch {
    tspan_tensor *const *sources;
    int64_t count;
    int64_t failed; /* the item that is being worked on, or -1 */
    tspan_request request;
    tsi_stream_owner *stream_owner; /* for the request's; each item holds it. No deleter yet */
    tsi_ordered_pairs ordered;
    tsi_batch_item *items;
} tsi_batch;

/* Begins each item's hand-over. The caller then fills in each decision. End the batch even if this
 * fails. */
int32_t tsi_batch_begin(tsi_batch *batch, tspan_tensor *const *sources, int64_t count,
                        const tspan_request *given, const char *consumer, tspan_error *error);

/* Gives an item the GPU and the current stream that a framework named for the one before it, if
 * both come from one device, so that the framework is not asked for each. */
void tsi_batch_reuse_stream(tsi_batch *batch, int64_t index);

/* Steps 2 to 4, which set each item's result. */
int32_t tsi_batch_carry_out(tsi_batch *batch, tspan_error *error);

/* Releases what the items still hold, as tsi_handover_end does, and sets `failed` unless NULL. */
int32_t tsi_batch_end(tsi_batch *batch, int32_t status, int64_t *failed);

#endif
