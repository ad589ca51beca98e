/* A hand-over: from a tensor and a consumer's request to a tensor that meets it.
 *
 *   1. decide    share, copy or refuse, with no side effect          decide.c
 *   2. allocate  for a copy                                          memory/allocate.h
 *   3. copy                                                          copy/copy.h
 *   4. bind      order the streams, and make the consumer's handle   bind.c
 *
 * handover.c runs them. One rule of ownership holds for every function here: a source is borrowed,
 * a result is a new reference, and the request's stream owner passes in tsi_handover_end.
 */
#ifndef TSI_HANDOVER_HANDOVER_H
#define TSI_HANDOVER_HANDOVER_H

#include <stddef.h>

#include "memory/allocate.h"

#define TSI_NEEDS                                                                                  \
    (TSPAN_NEED_WRITABLE | TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_DENSE | TSPAN_NEED_FORWARD |          \
     TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED | TSPAN_NEED_SHARED |                       \
     TSPAN_NEED_COLUMN_MAJOR)

/* The flags of a request that its copy needs. */
#define TSI_COPY_FLAGS (TSPAN_CONVERT | TSPAN_NON_BLOCKING)

/* True for 0 and the powers of two that the library's own memory is aligned to. */
static inline bool tsi_alignment_is_valid(int32_t alignment) {
    return alignment >= 0 && alignment <= TSI_ALIGNMENT && (alignment & (alignment - 1)) == 0;
}

/* Checks a caller's request, which may be NULL, and copies it at this version's size. */
int32_t tsi_request_read(const tspan_request *given, tspan_request *request, tspan_error *error);

/* True for a request that sets nothing but `flags` and its lock, and is valid if those flags are.
 */
static inline bool tsi_request_has_only_flags(const tspan_request *request) {
    return request && request->size == sizeof *request &&
           !(request->copy | request->alignment | request->device_type | request->reserved) &&
           !request->dtype && !(request->stream | request->producer_stream) &&
           !request->stream_release && !request->unlock == !request->relock;
}

/* Settles what depends on the source, TSPAN_SAME_KIND and TSPAN_COPY_IF_CHANGED, before the request
 * gets a device or flags that its caller did not name. */
void tsi_request_settle_slowly(tspan_request *request, const tspan_info *source);
static inline void tsi_request_settle(tspan_request *request, const tspan_info *source) {
    if (TSI_UNLIKELY(request->copy == TSPAN_COPY_IF_CHANGED || request->dtype)) {
        tsi_request_settle_slowly(request, source);
    }
}

enum { TSI_ORDERED_PAIRS = 8 };

/* The last few waits between two streams that a batch has queued. None has to be queued again. */
typedef struct tsi_ordered_pairs {
    uint32_t count;
    struct tsi_ordered_pair {
        tspan_stream consumer, producer;
        int32_t consumer_device, producer_device;
        uint32_t consumer_thread, producer_thread;
    } pairs[TSI_ORDERED_PAIRS];
} tsi_ordered_pairs;

/* Between begin and end, the caller may change the request and set the optional fields. */
typedef struct tsi_handover {
    tspan_request request;
    const char *consumer; /* who asks, for messages */

    /* Optional. */
    int32_t (*check_sharing)(const tspan_info *info, tspan_error *error); /* as a bridge's */
    tsi_allocator *allocator; /* in place of the library's own; called with the caller's lock */
    tsi_ordered_pairs *ordered;
    bool stream_is_implicit; /* the consumer did not name it, so it would not join a capture back */
    bool is_export;          /* the result leaves the library, so no wait can be left for later */

    /* What has happened. */
    bool copied;
    tsi_stream_owner *stream_owner; /* for the request's, once a handle needs it; no deleter yet */
} tsi_handover;

/* If this fails there is nothing to end. */
static inline int32_t tsi_handover_begin(tsi_handover *handover, const tspan_request *given,
                                         const char *consumer, tspan_error *error) {
    handover->consumer = consumer;
    handover->check_sharing = NULL;
    handover->allocator = NULL;
    handover->ordered = NULL;
    handover->stream_is_implicit = handover->is_export = handover->copied = false;
    handover->stream_owner = NULL;
    return tsi_request_read(given, &handover->request, error);
}

/* Takes over the request's stream owner if the whole call has succeeded, and returns `status`. */
static inline int32_t tsi_handover_end(const tsi_handover *handover, int32_t status) {
    const tspan_request *request = &handover->request;
    const tsi_deleter deleter = {request->stream_context,
                                 status == TSPAN_OK ? request->stream_release : NULL};
    if (handover->stream_owner) {
        handover->stream_owner->deleter = deleter;
        tsi_stream_owner_release(handover->stream_owner);
    } else if (deleter.release) {
        deleter.release(deleter.context);
    }
    return status;
}

/* ---- decide.c ------------------------------------------------------------------------------ */

typedef struct tsi_decision {
    bool copies;
    tsi_allocation allocation; /* for the copy */
} tsi_decision;

/* The request must be settled. TSPAN_REFUSED has its TSPAN_REASON_* as the error's code. */
int32_t tsi_decide(const tsi_handover *handover, const tspan_tensor *source, tsi_decision *decision,
                   tspan_error *error);

/* TSPAN_REFUSED, with the cause and the way out, unless sharing `source` meets the request. */
int32_t tsi_check_sharing(const tspan_tensor *source, const tspan_request *request,
                          const char *consumer, tspan_error *error);

/* The device of new memory for a checked request. `source` may be NULL. */
int32_t tsi_decide_device(const tspan_request *request, const tspan_tensor *source,
                          int32_t *device_type, int32_t *device_id, tspan_error *error);

/* The stream of new memory that a GPU will write. `source` may be NULL. */
tspan_stream tsi_decide_stream(const tspan_request *request, const tspan_tensor *source,
                               int32_t device_id);

/* Completes an allocation that has its shape and type. `source` may be NULL. */
int32_t tsi_decide_allocation(const tspan_request *request, const tspan_tensor *source,
                              tsi_allocation *allocation, tspan_error *error);

/* ---- bind.c -------------------------------------------------------------------------------- */

/* False if the consumer can have `source` itself, with nothing to order. */
bool tsi_needs_binding(const tspan_request *request, const tspan_tensor *source);

/* Hands over a tensor that meets the request. */
int32_t tsi_bind(tsi_handover *handover, tspan_tensor *source, tspan_tensor **tensor,
                 tspan_error *error);

/* A private tensor that was made on the request's stream relies on the request to keep that alive.
 * Does nothing to any other. */
int32_t tsi_adopt_stream_owner(tsi_handover *handover, tspan_tensor *fresh, tspan_error *error);

/* ---- handover.c ---------------------------------------------------------------------------- */

/* A copy this short is over before another thread could make use of the caller's lock. */
#define TSI_BRIEF_COPY_BYTES (INT64_C(128) << 10)

/* A copy's bytes, as far as they count against that bound. */
static inline int64_t tsi_copy_weight(const tsi_allocation *wanted, const tspan_tensor *source) {
    const bool is_on_cpu =
        source->info.device_type == TSPAN_CPU && wanted->layout.device_type == TSPAN_CPU;
    return is_on_cpu && wanted->nbytes <= TSI_BRIEF_COPY_BYTES ? wanted->nbytes
                                                               : TSI_BRIEF_COPY_BYTES + 1;
}

/* Step 2, for a copy of `source` unless that is NULL. `locked` is the request if its caller's lock
 * is held, else NULL. */
int32_t tsi_handover_allocate(tsi_handover *handover, const tsi_allocation *wanted,
                              const tspan_tensor *source, const tspan_request *locked,
                              tspan_tensor **tensor, tspan_error *error);

/* Steps 2 to 4. */
int32_t tsi_handover_carry_out(tsi_handover *handover, const tsi_decision *decision,
                               tspan_tensor *source, tspan_tensor **tensor, tspan_error *error);

/* All four steps. */
int32_t tsi_handover_run(tsi_handover *handover, tspan_tensor *source, tspan_tensor **tensor,
                         tspan_error *error);

/* Allocates and binds. */
int32_t tsi_handover_empty(tsi_handover *handover, const int64_t *shape, int32_t ndim,
                           tspan_dtype dtype, tspan_tensor **tensor, tspan_error *error);

#endif
