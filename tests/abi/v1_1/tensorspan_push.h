/* Copying named tensors into another process's existing tensors, through two reused buffers. New
 * in 1.1. The rules of tensorspan_share.h hold here too, except the one for timeouts.
 *
 * One end of a channel pushes while the other pulls; the two calls together are an update. Tensors
 * are matched by name, in any order, and may have any layouts and devices. Names, shapes and types
 * are compared before anything is written. Tensors that are the same view of the same memory (tied
 * weights) travel once.
 *
 * Names     A binding names a tensor in nested containers by the keys that lead to it, joined with
 *           ".", as in "encoder.0.weight". A string key or a field's name is used as it is, and an
 *           integer key in decimal. Positions in a sequence count from 0 in every language. A lone
 *           tensor is named "". Values that are not tensors are left out.
 * Timeouts  `timeout` bounds the wait for the peer to begin. After that it bounds each wait for the
 *           peer, but to no less than a second, so that polling never cuts an update short.
 * Failures  Both sides get TSPAN_INVALID for a mismatch. If one side fails in any other way once
 *           both have begun, or dies, the other gets TSPAN_CLOSED. The message says whether the
 *           destination is partly written. A push that ends before its peer began is withdrawn:
 *           the next pull or receive skips it.
 * Order     A push takes its turn among the end's messages, and must be met by a pull: a receive
 *           fails, and so does the push. Send nothing else on that end until the push has returned.
 *           The other direction stays free.
 */
#ifndef TENSORSPAN_PUSH_H
#define TENSORSPAN_PUSH_H

#include "tensorspan_share.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Blocks until the peer has pulled all the tensors. The two counts must be equal, and the names
 * distinct. `buffer_bytes` is the most that each buffer holds; 0 gives 256 MiB on a GPU and 16 MiB
 * on the CPU. Waits for the tensors' pending work, and goes on after a signal. */
TSPAN_API int32_t tspan_channel_push(tspan_channel *channel, const char *const *names,
                                     int64_t name_count, tspan_tensor *const *tensors,
                                     int64_t tensor_count, int64_t buffer_bytes, int64_t timeout,
                                     tspan_error *error);

/* Blocks until a push has been written to the tensors: after their pending work, and completely, so
 * that they can be used on any stream. TSPAN_REFUSED, at once: a tensor cannot be written.
 * TSPAN_INVALID also if the next message is not a push; it is kept for the next receive. */
TSPAN_API int32_t tspan_channel_pull(tspan_channel *channel, const char *const *names,
                                     int64_t name_count, tspan_tensor *const *tensors,
                                     int64_t tensor_count, int64_t timeout, tspan_error *error);

/* ---- The same in steps, for a caller that has to handle signals or cancel ------------------ */

/* One side of an update. Only one thread may use it at a time. */
typedef struct tspan_update tspan_update;

/* Each checks its arguments, copies the names, retains the tensors and starts the timeout. */
TSPAN_API int32_t tspan_push_begin(const char *const *names, int64_t name_count,
                                   tspan_tensor *const *tensors, int64_t tensor_count,
                                   int64_t buffer_bytes, int64_t timeout, tspan_update **update,
                                   tspan_error *error);
TSPAN_API int32_t tspan_pull_begin(const char *const *names, int64_t name_count,
                                   tspan_tensor *const *tensors, int64_t tensor_count,
                                   int64_t timeout, tspan_update **update, tspan_error *error);

/* Works or waits for about 0.1 s, or until a signal arrives. While it sets `done` to 0, call it
 * again with the same channel. Every failure is final, TSPAN_TIMEOUT included. */
TSPAN_API int32_t tspan_update_step(tspan_update *update, tspan_channel *channel, int32_t *done,
                                    tspan_error *error);

/* 1 if an update that has not finished may have written to the destination, else 0. */
TSPAN_API int32_t tspan_update_is_partial(const tspan_update *update);

/* Cancels the update unless it is over, which the peer learns of, and frees it. Ignores NULL. */
TSPAN_API void tspan_update_release(tspan_update *update);

#ifdef __cplusplus
}
#endif

#endif
