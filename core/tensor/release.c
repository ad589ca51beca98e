/* The end of a handle.
 *
 * A handle whose last reference has gone is dead. If its stream may still be using the memory it is
 * parked until that stream passes an event; otherwise it is destroyed, which releases its owner and
 * its parent. tspan_tensor_release_later puts dead handles on a lock-free stack instead.
 */
#include <pthread.h>
#include <stdlib.h>

#include "base/fork.h"
#include "base/log.h"
#include "stream/order.h"
#include "tensor/tensor.h"

#define MOST_NESTING 32

/* The releases that this thread is inside. Under the default model, glibc would allocate this on a
 * thread's first release, and abort if it could not. */
#ifdef __GLIBC__
__attribute__((tls_model("initial-exec")))
#endif
static _Thread_local int nesting;

atomic_size_t tsi_backlog;

static _Atomic(tspan_tensor *) queued;

static struct {
    pthread_mutex_t lock;
    tspan_tensor *first;
    tspan_tensor *last;
    size_t count;
} parked = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* What was parked waits for the parent's streams, which a child cannot ask about. */
static void forget_parked(void) {
    pthread_mutex_init(&parked.lock, NULL);
    parked.first = parked.last = NULL;
    parked.count = 0;
    size_t backlog = 0;
    for (const tspan_tensor *dead = atomic_load(&queued); dead; dead = dead->next) {
        backlog++;
    }
    atomic_store(&tsi_backlog, backlog);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parked);
}

static void park(tspan_tensor *dead) {
    dead->next = NULL;
    pthread_mutex_lock(&parked.lock);
    *(parked.last ? &parked.last->next : &parked.first) = dead;
    parked.last = dead;
    parked.count++;
    atomic_fetch_add_explicit(&tsi_backlog, 1, memory_order_relaxed);
    pthread_mutex_unlock(&parked.lock);
}

/* The oldest parked handle, or NULL. */
static tspan_tensor *unpark(void) {
    pthread_mutex_lock(&parked.lock);
    tspan_tensor *dead = parked.first;
    if (dead) {
        parked.first = dead->next;
        parked.last = parked.first ? parked.last : NULL;
        parked.count--;
        atomic_fetch_sub_explicit(&tsi_backlog, 1, memory_order_relaxed);
    }
    pthread_mutex_unlock(&parked.lock);
    return dead;
}

static size_t count_parked(void) {
    pthread_mutex_lock(&parked.lock);
    const size_t count = parked.count;
    pthread_mutex_unlock(&parked.lock);
    return count;
}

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
    if (dead->hold) {
        tsi_tensor_share_hold(dead, NULL);
    }
    free(dead);
    return parent;
}

/* CUDA memory and streams from before a fork are the parent's, so their owners must not run. */
static tspan_tensor *disown_inherited(tspan_tensor *dead) {
    tspan_tensor *parent = dead->parent;
    if (dead->hold) {
        dead->hold->keeper.release = NULL;
        tsi_tensor_share_hold(dead, NULL);
    }
    free(dead);
    return parent;
}

static bool has_passed(tspan_tensor *dead, bool wait) {
    return !tsi_stream_is_cuda(dead->info.stream) || (dead->traits & TSI_RELEASES_AT_ONCE) ||
           !dead->info.data ||
           tsi_gpu_progress(tsi_tensor_site(dead), &dead->event, wait) == TSI_PASSED;
}

/* Destroys a dead handle and each ancestor that dies with it. False if one had to be parked. */
static inline bool retire(tspan_tensor *dead, bool wait) {
    do {
        const bool is_on_cpu = dead->info.device_type == TSPAN_CPU;
        if (!is_on_cpu && dead->generation != tsi_generation) {
            dead = disown_inherited(dead);
        } else if (is_on_cpu || has_passed(dead, wait)) {
            dead = destroy(dead);
        } else {
            park(dead);
            return false;
        }
    } while (dead && drop(dead));
    return true;
}

static void enqueue(tspan_tensor *dead) {
    atomic_fetch_add_explicit(&tsi_backlog, 1, memory_order_relaxed);
    dead->next = atomic_load_explicit(&queued, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&queued, &dead->next, dead, memory_order_release,
                                                  memory_order_relaxed)) {
    }
}

/* A deleter may queue more, so this goes on until the stack stays empty. */
static void drain_queued(bool wait) {
    tspan_tensor *dead;
    while ((dead = atomic_exchange_explicit(&queued, NULL, memory_order_acquire))) {
        while (dead) {
            tspan_tensor *next = dead->next;
            atomic_fetch_sub_explicit(&tsi_backlog, 1, memory_order_relaxed);
            retire(dead, wait);
            dead = next;
        }
    }
}

/* A deleter may release the tensor that its memory came from, whose deleter does the same, and so
 * on for any length. So releases nest only so deep: the next are queued, for the deepest to finish.
 */
void tspan_tensor_release(tspan_tensor *tensor) {
    if (!tensor || !drop(tensor)) {
        return;
    }
    if (TSI_UNLIKELY(nesting == MOST_NESTING)) {
        enqueue(tensor);
        return;
    }
    nesting++;
    if (!retire(tensor, false)) {
        TSI_LOG(TSI_LOG_WAIT, "a release waits for its stream");
    }
    if (TSI_UNLIKELY(nesting == MOST_NESTING)) {
        drain_queued(false);
    }
    nesting--;
}

void tspan_tensor_release_later(tspan_tensor *tensor) {
    if (tensor && drop(tensor)) {
        enqueue(tensor);
    }
}

/* Stops at the first handle that must go on waiting. That one has gone to the back, so a slow
 * stream neither holds up the others nor makes each import scan them all. */
void tsi_collect_backlog(void) {
    drain_queued(false);
    tspan_tensor *dead;
    while ((dead = unpark()) && retire(dead, false)) {
    }
}

int64_t tspan_collect(int32_t wait) {
    /* A deleter may release other tensors, so go round until a pass frees nothing. */
    for (bool freed = true; freed && atomic_load(&tsi_backlog) != 0;) {
        freed = false;
        drain_queued(wait);
        tspan_tensor *dead;
        for (size_t left = count_parked(); left > 0 && (dead = unpark()); left--) {
            freed |= retire(dead, wait);
        }
    }
    return (int64_t)atomic_load(&tsi_backlog);
}

int32_t tspan_tensor_close(tspan_tensor *tensor, tspan_error *error) {
    if (!tensor) {
        return TSPAN_OK;
    }
    const tspan_tensor *producer = tensor->parent;
    while (producer && producer->info.stream == tensor->info.stream) {
        producer = producer->parent;
    }
    if (producer && tensor->info.data && tensor->generation == tsi_generation) {
        TSI_TRY(tsi_order(tsi_tensor_site(producer), tsi_tensor_site(tensor), NULL, error));
    }
    tspan_tensor_release(tensor);
    return TSPAN_OK;
}
