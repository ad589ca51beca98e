#include "cuda/events.h"

#include <pthread.h>
#include <stdlib.h>

#define MOST_IDLE_EVENTS 256

/* A forked child never gets here, since the driver refuses it first. */
static struct {
    pthread_mutex_t lock;
    tsi_event *idle;
    int count;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* On the way it forgets the events of an earlier context that had the same handle. */
static tsi_event *take_idle(CUcontext context, uint64_t context_id) {
    tsi_event *taken = NULL;
    pthread_mutex_lock(&pool.lock);
    for (tsi_event **link = &pool.idle; *link && !taken;) {
        tsi_event *event = *link;
        if (event->context != context) {
            link = &event->next;
            continue;
        }
        *link = event->next;
        pool.count--;
        if (event->context_id == context_id) {
            taken = event;
        } else {
            tsi_event_forget(event);
        }
    }
    pthread_mutex_unlock(&pool.lock);
    return taken;
}

static int32_t create(uint64_t context_id, tsi_event **event, tspan_error *error) {
    tsi_event *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        return tsi_fail_memory(error, "an event");
    }
    fresh->context_id = context_id;
    const int32_t status = TSI_CU(error, cuEventCreate, &fresh->handle, CU_EVENT_DISABLE_TIMING);
    if (status != TSPAN_OK) {
        free(fresh);
        return status;
    }
    *event = fresh;
    return TSPAN_OK;
}

int32_t tsi_event_record(const tsi_scope *scope, tspan_stream stream, tsi_event **event,
                         tspan_error *error) {
    uint64_t context_id;
    TSI_TRY(tsi_scope_id(scope, &context_id, error));
    tsi_event *taken = take_idle(scope->context, context_id);
    if (!taken) {
        TSI_TRY(create(context_id, &taken, error));
        taken->context = scope->context;
    }
    const int32_t status = TSI_CU(error, cuEventRecord, taken->handle, tsi_cuda_stream(stream));
    if (status != TSPAN_OK) {
        tsi_event_recycle(taken);
        return status;
    }
    *event = taken;
    return TSPAN_OK;
}

void tsi_event_recycle(tsi_event *event) {
    pthread_mutex_lock(&pool.lock);
    const bool has_room = pool.count < MOST_IDLE_EVENTS;
    if (has_room) {
        event->next = pool.idle;
        pool.idle = event;
        pool.count++;
    }
    pthread_mutex_unlock(&pool.lock);
    if (!has_room) {
        tsi_cu.cuEventDestroy(event->handle);
        free(event);
    }
}

void tsi_event_forget(tsi_event *event) {
    free(event);
}
