#include "cuda/private_streams.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_RELAYS = 8 };

typedef struct context_streams {
    uint64_t context_id;
    CUstream utility;
    CUstream relays[MOST_RELAYS];
    tspan_stream awaited[MOST_RELAYS]; /* by each relay, most recently */
    struct context_streams *next;
} context_streams;

/* Guards the list and its entries. The driver calls made under it never wait for the GPU. A forked
 * child never gets here, since the driver refuses it first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static context_streams *contexts;

static int32_t find_streams(const tsi_scope *scope, context_streams **found, tspan_error *error) {
    uint64_t context_id;
    TSI_TRY(tsi_scope_id(scope, &context_id, error));
    context_streams *entry = contexts;
    while (entry && entry->context_id != context_id) {
        entry = entry->next;
    }
    if (!entry) {
        entry = malloc(sizeof *entry);
        if (!entry) {
            return tsi_fail_memory(error, "a context's streams");
        }
        *entry = (context_streams){.context_id = context_id, .next = contexts};
        contexts = entry;
    }
    *found = entry;
    return TSPAN_OK;
}

static int32_t create_once(CUstream *slot, CUstream *stream, tspan_error *error) {
    if (!*slot) {
        TSI_TRY(TSI_CU(error, cuStreamCreate, stream, CU_STREAM_NON_BLOCKING));
        *slot = *stream;
    }
    *stream = *slot;
    return TSPAN_OK;
}

int32_t tsi_utility_stream(const tsi_scope *scope, CUstream *stream, tspan_error *error) {
    context_streams *streams;
    pthread_mutex_lock(&lock);
    int32_t status = find_streams(scope, &streams, error);
    if (status == TSPAN_OK) {
        status = create_once(&streams->utility, stream, error);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static int32_t choose_relay(context_streams *streams, tspan_stream awaited, CUstream *relay,
                            tspan_error *error) {
    int chosen = 0;
    while (chosen < MOST_RELAYS && streams->awaited[chosen] != awaited) {
        chosen++;
    }
    for (int i = 0; chosen == MOST_RELAYS && i < MOST_RELAYS; i++) {
        if (!streams->relays[i] || tsi_cu.cuStreamQuery(streams->relays[i]) == CUDA_SUCCESS) {
            chosen = i;
        }
    }
    if (chosen == MOST_RELAYS) {
        return tsi_fail(error, TSPAN_REFUSED, "every relay stream is busy");
    }
    streams->awaited[chosen] = awaited;
    return create_once(&streams->relays[chosen], relay, error);
}

int32_t tsi_relay_stream(const tsi_scope *scope, tspan_stream awaited, CUstream *relay,
                         tspan_error *error) {
    context_streams *streams;
    pthread_mutex_lock(&lock);
    int32_t status = find_streams(scope, &streams, error);
    if (status == TSPAN_OK) {
        status = choose_relay(streams, awaited, relay, error);
    }
    pthread_mutex_unlock(&lock);
    return status;
}
