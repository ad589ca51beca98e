#include "tensor/guard.h"

#include <stdlib.h>

#include "base/fork.h"
#include "stream/order.h"
#include "tensor/release.h"

/* The fields that tsi_tensor_stream and tsi_release_progress read are all that it has. */
static tspan_tensor *create_guard(tspan_tensor *root, tsi_stream_ref ref,
                                  tsi_stream_owner *stream_owner) {
    tspan_tensor *guard = calloc(1, sizeof *guard);
    if (guard) {
        guard->info = (tspan_info){.data = (void *)ref.address,
                                   .device_type = TSPAN_CUDA,
                                   .count = 1,
                                   .stream = tsi_stream_settle(ref.stream),
                                   .stream_device_id = ref.device_id};
        atomic_init(&guard->references, 1);
        guard->generation = tsi_generation;
        guard->root = root;
        tsi_tensor_set_stream_owner(guard, stream_owner);
    }
    return guard;
}

int32_t tsi_guard_now(tspan_tensor *tensor, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                      tspan_error *error) {
    tspan_tensor *guard = create_guard(tensor->root, ref, stream_owner);
    if (!guard) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    guard->parent = tspan_tensor_retain(tensor);
    tsi_retire(guard, TSI_PENDING, false);
    return TSPAN_OK;
}

/* While the root lives its list only grows, so it is read and pushed to without a lock. */
static int32_t add_guard(tspan_tensor *root, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                         tsi_stream_group *group, tspan_error *error) {
    if (root->info.device_type == TSPAN_CPU || root->info.count == 0) {
        return TSPAN_OK;
    }
    for (const tspan_tensor *known = atomic_load(&root->guards); known; known = known->next) {
        if (known->info.stream == tsi_stream_settle(ref.stream) &&
            known->info.stream_device_id == ref.device_id && known->owner.context == group &&
            (known->stream_owner || !stream_owner)) {
            return TSPAN_OK;
        }
    }
    tspan_tensor *guard = create_guard(root, ref, stream_owner);
    if (!guard) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    guard->owner.context = group;
    guard->next = atomic_load(&root->guards);
    while (!atomic_compare_exchange_weak(&root->guards, &guard->next, guard)) {
    }
    return TSPAN_OK;
}

int32_t tsi_guard_release(tspan_tensor *tensor, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                          tspan_error *error) {
    return add_guard(tensor->root, ref, stream_owner, NULL, error);
}

int32_t tsi_guard_release_by_group(tspan_tensor *tensor, tsi_stream_group *group,
                                   tspan_error *error) {
    return add_guard(tensor->root, (tsi_stream_ref){0, NULL, TSPAN_STREAM_HOST}, NULL, group,
                     error);
}

void tsi_guards_release(tspan_tensor *root) {
    for (tspan_tensor *guard = atomic_exchange(&root->guards, NULL), *next; guard; guard = next) {
        next = guard->next;
        guard->parent = tspan_tensor_retain(root);
        if (guard->owner.context) {
            tsi_group_add(guard->owner.context, guard);
        } else {
            tsi_retire(guard, TSI_PENDING, false);
        }
    }
}
