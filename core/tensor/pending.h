/* Memory that a queued copy still uses, although no handle's stream says so.
 *
 * A hold keeps tensors alive until a stream has passed one point. It may also list their addresses
 * as pending, and whoever then takes any of that memory through the library is ordered after that
 * point. The list goes by address, so it covers views, and objects that are imported anew.
 */
#ifndef TSI_TENSOR_PENDING_H
#define TSI_TENSOR_PENDING_H

#include "stream/order.h"
#include "tensor/tensor.h"

#define TSI_HOST_REF ((tsi_stream_ref){0, NULL, TSPAN_STREAM_HOST})

/* ---- Holding ------------------------------------------------------------------------------- */

typedef struct tsi_hold tsi_hold;

/* With room for `capacity` tensors. NULL if out of memory. */
tsi_hold *tsi_hold_create(int64_t capacity);

/* Adds a reference to a tensor that has items. */
void tsi_hold_add(tsi_hold *hold, tspan_tensor *tensor);

/* Holds the tensors until the stream has passed this point. The hold is consumed even if this
 * fails. `stream_owner` may be NULL. If `lists` is set, the stream must not be capturing. */
int32_t tsi_hold_start(tsi_hold *hold, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                       bool lists, tspan_error *error);

/* ---- Waiting ------------------------------------------------------------------------------- */

extern atomic_size_t tsi_pending_holds;

static inline bool tsi_any_pending(void) {
    return TSI_UNLIKELY(atomic_load_explicit(&tsi_pending_holds, memory_order_acquire) != 0);
}

/* Using one for several tensors saves waiting twice for one copy. */
typedef struct tsi_waiter {
    tsi_stream_ref ref;           /* a CUDA stream, or the host */
    const tspan_request *request; /* only for its lock; may be NULL */
    uint64_t last_hold;           /* 0 at first */
} tsi_waiter;

/* Orders the waiter after the copies that are pending on the tensor's memory. */
int32_t tsi_pending_order(tsi_waiter *waiter, const tspan_tensor *tensor, tspan_error *error);

/* The same for a single tensor. `request` may be NULL. */
static inline int32_t tsi_pending_order_one(tsi_stream_ref consumer, const tspan_tensor *tensor,
                                            const tspan_request *request, tspan_error *error) {
    return tsi_any_pending() ? tsi_pending_order(&(tsi_waiter){consumer, request, 0}, tensor, error)
                             : TSPAN_OK;
}

/* Blocks until the host may use the tensor: for its stream, and for those copies. */
static inline int32_t tsi_tensor_wait(const tspan_tensor *tensor, tspan_error *error) {
    TSI_TRY(tsi_order_host(tsi_tensor_stream(tensor), NULL, error));
    return tsi_pending_order_one(TSI_HOST_REF, tensor, NULL, error);
}

#endif
