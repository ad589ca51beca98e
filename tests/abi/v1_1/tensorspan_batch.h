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

/* Sets each `first[i]` to the lowest index of a tensor that is tied to `tensors[i]`: the same
 * handle, or the same items under the same description and stream, as a weight that is listed
 * twice.
 */
TSPAN_API int32_t tspan_batch_find_ties(tspan_tensor *const *tensors, int64_t count, int64_t *first,
                                        tspan_error *error);

/* tspan_tensor_require for each source, into an array with room for `count`. Each pair of streams
 * is ordered once, and all copies are made by one tspan_batch_copy_into. Tied sources share a copy.
 */
TSPAN_API int32_t tspan_batch_require(tspan_tensor *const *sources, int64_t count,
                                      const tspan_request *request, tspan_tensor **tensors,
                                      int64_t *failed, tspan_error *error);

/* The same for tspan_bridge_export. After a failure, `objects` holds nothing that is the caller's.
 */
TSPAN_API int32_t tspan_batch_export(tspan_bridge *bridge, tspan_tensor *const *sources,
                                     int64_t count, const tspan_request *request, void **objects,
                                     int64_t *failed, tspan_error *error);

/* tspan_tensor_copy_into for each pair, as if every source were read before any destination is
 * written. Where destinations overlap, the later pair wins. The two counts must be equal. Running
 * out of GPU or pinned memory may leave earlier pairs written. `flags` may have these:
 *
 * TSPAN_CONVERT       A pair's types may differ. An integer that does not fit is TSPAN_INVALID.
 *                     Where one might not, the call blocks for the source's stream to check.
 * TSPAN_NON_BLOCKING  A copy to a GPU, or from one to pinned memory, is only queued, and keeps both
 *                     sides alive until it ends. Ordinary CPU memory has been read on return. Later
 *                     calls are ordered after it; before the CPU itself touches a pinned side,
 *                     require that with TSPAN_STREAM_HOST. */
TSPAN_API int32_t tspan_batch_copy_into(tspan_tensor *const *sources, int64_t source_count,
                                        tspan_tensor *const *destinations,
                                        int64_t destination_count, uint32_t flags,
                                        tspan_stream stream, int64_t *failed, tspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
