/* Destroying a dead handle, or deciding that it must wait. */
#include "tensor/release.h"

#include <stdlib.h>

#include "base/fork.h"
#include "base/log.h"
#include "stream/order.h"
#include "tensor/guard.h"

/* Drops a reference, and says whether it was the last. A sole holder has nobody to race with. */
static inline bool drop(tspan_tensor *tensor) {
    return tsi_tensor_is_unique(tensor) ||
           atomic_fetch_sub_explicit(&tensor->references, 1, memory_order_acq_rel) == 1;
}

/* Returns the parent, whose reference passes to the caller. */
static inline tspan_tensor *destroy(tspan_tensor *dead) {
    tspan_tensor *parent = dead->parent;
    if (dead->managed.release) {
        dead->managed.release(dead->managed.context);
    }
    if (dead->owner.release) {
        dead->owner.release(dead->owner.context);
    }
    if (dead->stream_owner) {
        tsi_stream_owner_release(dead->stream_owner);
    }
    free(dead);
    return parent;
}

/* CUDA memory and streams from before a fork are the parent process's, so no owner may run. */
static void disown_inherited(tspan_tensor *dead) {
    for (tspan_tensor *guard = atomic_exchange(&dead->guards, NULL), *next; guard; guard = next) {
        next = guard->next;
        disown_inherited(guard);
        destroy(guard);
    }
    if (dead->stream_owner) {
        dead->stream_owner->deleter.release = NULL;
    }
    dead->managed.release = dead->owner.release = NULL;
}

enum tsi_progress tsi_release_progress(tspan_tensor *dead, bool wait) {
    if (!tsi_stream_is_cuda(dead->info.stream) || dead->info.count == 0) {
        return TSI_PASSED;
    }
    if (dead->traits & TSI_FREED_ON_STREAM) {
        return tsi_gpu_capture_progress(tsi_tensor_stream(dead));
    }
    /* Within the capture that allocated it, only that graph can have used the memory. */
    if ((dead->root->traits & TSI_MADE_IN_CAPTURE) && !dead->event &&
        tsi_gpu_is_in_capture(tsi_tensor_stream(dead), dead->root->capture_id)) {
        return TSI_PASSED;
    }
    return dead->traits & TSI_RELEASES_AT_ONCE
               ? TSI_PASSED
               : tsi_gpu_progress(tsi_tensor_stream(dead), &dead->event, wait);
}

/* True if the owner's allocator has taken over the wait for the handle's event. */
static bool delegate_wait(tspan_tensor *dead) {
    const tspan_tensor *root = dead->root;
    return dead->event && root->record_stream &&
           tsi_gpu_delegate_wait(&dead->event, dead->info.stream, root->record_stream,
                                 root->owner.context);
}

/* Parks a handle that has just died, unless its stream lets it go now. */
static enum tsi_progress park_if_pending(tspan_tensor *dead, bool wait) {
    const tspan_tensor *origin = dead->traits & TSI_FORKED_CAPTURE ? dead->parent : NULL;
    if (origin) {
        tsi_gpu_join_capture(tsi_tensor_stream(origin), tsi_tensor_stream(dead));
    }
    const enum tsi_progress progress = tsi_release_progress(dead, wait);
    if (progress != TSI_PENDING) {
        return progress;
    }
    if (delegate_wait(dead)) {
        return TSI_PASSED;
    }
    TSI_LOG(TSI_LOG_WAIT, "a release waits for its stream");
    tsi_collect_request_after(dead);
    tsi_park(dead);
    return TSI_PENDING;
}

/* For memory that a GPU can reach. TSI_PENDING: the handle has been put somewhere to wait. */
static enum tsi_progress prepare_to_destroy(tspan_tensor *dead, enum tsi_progress known,
                                            bool wait) {
    if (dead->generation != tsi_generation) {
        disown_inherited(dead);
        return TSI_PASSED;
    }
    if (atomic_load_explicit(&dead->guards, memory_order_acquire)) {
        atomic_store(&dead->references, 1);
        tsi_guards_release(dead);
        if (!drop(dead)) {
            return TSI_PENDING;
        }
    }
    return known != TSI_PENDING ? known : park_if_pending(dead, wait);
}

void tsi_retire(tspan_tensor *dead, enum tsi_progress known, bool wait) {
    do {
        if (dead->info.device_type != TSPAN_CPU &&
            (known = prepare_to_destroy(dead, known, wait)) == TSI_PENDING) {
            return;
        }
        /* A destroyed context has taken the streams of that GPU's other handles with it. */
        if (known != TSI_GONE ||
            (dead->parent && dead->parent->info.stream_device_id != dead->info.stream_device_id)) {
            known = TSI_PENDING;
        }
        dead = destroy(dead);
    } while (dead && drop(dead));
}

/* A deleter may release the tensor that its memory came from, whose deleter does the same, and so
 * on for any length. So releases nest only so deep: the next are queued, for the deepest to finish.
 */
void tspan_tensor_release(tspan_tensor *tensor) {
    if (!tensor || !drop(tensor)) {
        return;
    }
    if (TSI_UNLIKELY(tsi_release_depth >= TSI_MOST_RELEASE_DEPTH)) {
        tsi_enqueue(tensor);
        return;
    }
    tsi_release_depth++;
    tsi_retire(tensor, TSI_PENDING, false);
    if (TSI_UNLIKELY(tsi_release_depth == TSI_MOST_RELEASE_DEPTH)) {
        tsi_queued_sweep(false);
    }
    tsi_release_depth--;
}

void tspan_tensor_release_later(tspan_tensor *tensor) {
    if (tensor && drop(tensor)) {
        tsi_enqueue(tensor);
    }
}

int32_t tspan_tensor_close(tspan_tensor *tensor, tspan_error *error) {
    const tspan_tensor *producer = tensor ? tsi_tensor_producer(tensor) : NULL;
    if (producer && tensor->info.count > 0 && tensor->generation == tsi_generation) {
        TSI_TRY(tsi_order(tsi_tensor_stream(producer), tsi_tensor_stream(tensor), error));
        if (producer->thread && tensor->thread) {
            TSI_TRY(tsi_order_threads(tsi_tensor_stream(tensor), error));
        }
    }
    tspan_tensor_release(tensor);
    return TSPAN_OK;
}
