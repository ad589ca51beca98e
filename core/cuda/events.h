/* A pool of events, since making one costs more than using it. */
#ifndef TSI_CUDA_EVENTS_H
#define TSI_CUDA_EVENTS_H

#include "cuda/driver.h"

struct tsi_event {
    CUevent handle;
    CUcontext context;
    uint64_t context_id;
    tsi_event *next;
};

/* An event of the scope's context, recorded on one of its streams. */
int32_t tsi_event_record(const tsi_scope *scope, tspan_stream stream, tsi_event **event,
                         tspan_error *error);

/* Returns an event to the pool. A stream that was told to wait for it still does. */
void tsi_event_recycle(tsi_event *event);

/* Frees the record of an event that went with its context. */
void tsi_event_forget(tsi_event *event);

#endif
