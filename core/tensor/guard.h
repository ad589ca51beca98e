/* Guards: keeping memory alive for streams to which no handle is bound.
 *
 * A guard is a private handle that describes nothing. It holds a tensor as its parent and is bound
 * to a stream, so releasing it holds that tensor until the stream has passed. A root keeps a list
 * of guards that do not hold it yet, and they are released when it dies.
 *
 * A group guard stands for all the streams of one framework on one GPU. Asking them all is slow, so
 * dead group guards wait together, and one sweep answers for all that are waiting (group.c). Such a
 * guard has its group in `owner.context`.
 */
#ifndef TSI_TENSOR_GUARD_H
#define TSI_TENSOR_GUARD_H

#include "tensor/tensor.h"

/* Holds `tensor` until the stream has passed this point. `stream_owner` may be NULL. */
int32_t tsi_guard_now(tspan_tensor *tensor, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                      tspan_error *error);

/* Holds the tensor's memory until the stream has passed its last release. A stream that is already
 * on the root's list is not added again. Ordinary CPU memory needs no guard, and gets none. */
int32_t tsi_guard_release(tspan_tensor *tensor, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                          tspan_error *error);

typedef struct tsi_stream_group tsi_stream_group;

/* A group lasts as long as the process. Its work is what is queued on `streams`, which are
 * permanent, or else what `synchronize` waits for, unless that is NULL. NULL if out of memory. */
tsi_stream_group *tsi_group_create(int32_t device_id, const tspan_stream *streams, int32_t count,
                                   int32_t (*synchronize)(tspan_error *error));

/* tsi_guard_release for all the work of a group. */
int32_t tsi_guard_release_by_group(tspan_tensor *tensor, tsi_stream_group *group,
                                   tspan_error *error);

/* ---- For release.c and collect.c ----------------------------------------------------------- */

/* Makes each guard of a dead root hold it, and releases them. The caller holds a reference. */
void tsi_guards_release(tspan_tensor *root);

enum tsi_sweep { TSI_SWEEP_IF_DUE, TSI_SWEEP_NOW, TSI_SWEEP_AND_WAIT };

/* Starts the wait of every group's dead guards. */
void tsi_groups_sweep(enum tsi_sweep how);

/* Adds a dead guard to its group. */
void tsi_group_add(tsi_stream_group *group, tspan_tensor *guard);

#endif
