/* Stream groups: waiting for all of a framework's work on a GPU, without making the host wait. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/thread.h"
#include "stream/order.h"
#include "tensor/guard.h"
#include "tensor/release.h"

/* A sweep of torch's 129 streams takes about 0.1 ms. Unless someone collects, one is made only
 * this often, or when this much memory waits for it. */
#define SWEEP_INTERVAL (2 * TSI_MILLISECOND)
#define SWEEP_BYTES (INT64_C(16) << 20)

struct tsi_stream_group {
    tsi_stream_group *next;
    int32_t (*synchronize)(tspan_error *error);
    int32_t device_id;
    int32_t count;

    /* Guarded by the lock. */
    tspan_tensor *waiting; /* dead guards, which tsi_backlog counts */
    int64_t waiting_bytes;
    int64_t swept_at;
    bool has_thread;

    tspan_stream streams[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(tsi_stream_group *) groups; /* only ever grows */

static void after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    for (tsi_stream_group *group = atomic_load(&groups); group; group = group->next) {
        group->waiting = NULL;
        group->has_thread = false;
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

tsi_stream_group *tsi_group_create(int32_t device_id, const tspan_stream *streams, int32_t count,
                                   int32_t (*synchronize)(tspan_error *error)) {
    tsi_stream_group *group = malloc(sizeof *group + (size_t)count * sizeof *streams);
    if (group) {
        *group = (tsi_stream_group){.next = atomic_load(&groups),
                                    .synchronize = synchronize,
                                    .device_id = device_id,
                                    .count = count};
        memcpy(group->streams, streams, (size_t)count * sizeof *streams);
        while (!atomic_compare_exchange_weak(&groups, &group->next, group)) {
        }
    }
    return group;
}

/* Under the lock. */
static void push(tsi_stream_group *group, tspan_tensor *guards) {
    for (tspan_tensor *next; guards; guards = next) {
        next = guards->next;
        guards->next = group->waiting;
        group->waiting = guards;
        const int64_t least = guards->root->traits & TSI_HOLDS_SEGMENT ? TSI_GPU_SEGMENT_UNIT : 0;
        group->waiting_bytes += tsi_clamp(guards->root->info.nbytes, least, INT64_C(1) << 32);
    }
}

/* Under the lock. Unless it gives NULL, the caller ends with hand_back or put_back. */
static tspan_tensor *take(tsi_stream_group *group) {
    tspan_tensor *guards = group->waiting;
    if (guards) {
        tsi_finish_begin();
        group->waiting = NULL;
        group->waiting_bytes = 0;
        group->swept_at = tsi_now();
    }
    return guards;
}

/* After a failure: the next sweep tries again. */
static void put_back(tsi_stream_group *group, tspan_tensor *guards) {
    pthread_mutex_lock(&lock);
    push(group, guards);
    pthread_mutex_unlock(&lock);
    tsi_finish_end(false);
}

/* ---- Groups that list their streams -------------------------------------------------------- */

/* A stream on which all this memory is freed in order, so that its work needs no wait. */
static tspan_stream common_ordered_stream(const tspan_tensor *guards) {
    const tspan_stream stream = guards->root->info.stream;
    for (; guards; guards = guards->next) {
        if (!(guards->root->traits & TSI_FREED_ON_STREAM) || guards->root->info.stream != stream) {
            return TSPAN_STREAM_UNSPECIFIED;
        }
    }
    return stream;
}

static void release_batch(void *first) {
    for (tspan_tensor *guard = first, *next; guard; guard = next) {
        next = guard->next;
        tsi_retire(guard, TSI_PENDING, false);
    }
}

/* The guards become the "memory" of one root, which each busy stream then holds. */
static void sweep_streams(tsi_stream_group *group, tspan_tensor *guards, int64_t bytes) {
    const tspan_buffer nothing = {.size = sizeof nothing, .data = guards, .dtype = TSPAN_UINT8};
    tspan_tensor *batch = NULL;
    int32_t status = tsi_tensor_create(&nothing, 1, NULL, &batch, NULL);
    if (status == TSPAN_OK) {
        batch->info.nbytes = bytes;
    }
    const tspan_stream ordered = common_ordered_stream(guards);
    for (int32_t i = 0; status == TSPAN_OK && i < group->count; i++) {
        i = tsi_gpu_find_busy(group->device_id, group->streams, i, group->count);
        if (i < group->count && group->streams[i] != ordered) {
            const tsi_stream_ref ref = {group->device_id, NULL, group->streams[i]};
            status = tsi_guard_now(batch, ref, NULL, NULL);
        }
    }
    if (status != TSPAN_OK) {
        put_back(group, guards);
        tspan_tensor_release(batch);
        return;
    }
    /* From here on the backlog counts the batch in their place. */
    size_t count = 0;
    for (const tspan_tensor *guard = guards; guard; guard = guard->next) {
        count++;
    }
    batch->owner = (tsi_deleter){guards, release_batch};
    tspan_tensor_release(batch);
    atomic_fetch_sub(&tsi_backlog, count);
    tsi_finish_end(true);
}

/* ---- Groups that can only be waited for ---------------------------------------------------- */

static bool synchronize(tsi_stream_group *group, tspan_tensor *guards) {
    tspan_error error;
    if (group->synchronize(&error) != TSPAN_OK) {
        put_back(group, guards);
        return false;
    }
    for (tspan_tensor *next; guards; guards = next) {
        next = guards->next;
        tsi_enqueue_counted(guards);
    }
    tsi_finish_end(true);
    return true;
}

/* It only queues the releases: deleters run in the program's own calls. */
static void *run_synchronizing_thread(void *argument) {
    tsi_stream_group *group = argument;
    for (bool works = true;;) {
        pthread_mutex_lock(&lock);
        tspan_tensor *guards = works ? take(group) : NULL;
        group->has_thread = guards != NULL;
        pthread_mutex_unlock(&lock);
        if (!guards) {
            return NULL;
        }
        if ((works = synchronize(group, guards))) {
            tsi_collect_request(NULL);
        }
    }
}

/* ---- Sweeping ------------------------------------------------------------------------------ */

static void sweep(tsi_stream_group *group, enum tsi_sweep how) {
    tspan_tensor *guards = NULL;
    pthread_mutex_lock(&lock);
    const int64_t bytes = group->waiting_bytes;
    if (group->waiting && (how != TSI_SWEEP_IF_DUE || bytes >= SWEEP_BYTES ||
                           tsi_now() - group->swept_at >= SWEEP_INTERVAL)) {
        if (!group->synchronize || how == TSI_SWEEP_AND_WAIT) {
            guards = take(group);
        } else if (!group->has_thread) {
            group->has_thread = tsi_thread_start(run_synchronizing_thread, group);
        }
    }
    pthread_mutex_unlock(&lock);
    if (guards && group->synchronize) {
        synchronize(group, guards);
    } else if (guards) {
        sweep_streams(group, guards, bytes);
    }
}

void tsi_groups_sweep(enum tsi_sweep how) {
    for (tsi_stream_group *group = atomic_load(&groups); group; group = group->next) {
        sweep(group, how);
    }
}

void tsi_group_add(tsi_stream_group *group, tspan_tensor *guard) {
    atomic_fetch_add(&tsi_backlog, 1);
    guard->next = NULL;
    pthread_mutex_lock(&lock);
    push(group, guard);
    pthread_mutex_unlock(&lock);
    sweep(group, group->synchronize ? TSI_SWEEP_NOW : TSI_SWEEP_IF_DUE);
}
