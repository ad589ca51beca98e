/* Many tensors in one call. New in 1.1.
 *
 * The rules of tensorspan.h hold here too. Each function checks every tensor before it changes
 * anything. When it fails, it sets `failed`, unless that is NULL, to the index of the tensor that
 * was the cause, or to -1 if none was.
 */
#ifndef TENSORSPAN_BATCH_H
#define TENSORSPAN_BATCH_H

#include "tensorspan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* tspan_tensor_copy_into for each pair, as if every source were read before any destination is
 * written. The two counts must be equal. `flags` may have these:
 *
 * TSPAN_CONVERT       A pair's types may differ. An integer that does not fit is TSPAN_INVALID.
 * TSPAN_NON_BLOCKING  A copy to a GPU or to pinned memory is only queued, and keeps both sides
 *                     alive until it ends. Ordinary CPU memory has been read on return. */
TSPAN_API int32_t tspan_batch_copy_into(tspan_tensor *const *sources, int64_t source_count,
                                        tspan_tensor *const *destinations,
                                        int64_t destination_count, uint32_t flags,
                                        tspan_stream stream, int64_t *failed, tspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
