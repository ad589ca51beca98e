/* Finishing the releases that were put off: the queue of tspan_tensor_release_later, and the calls
 * that go through all three places. */
#include <pthread.h>

#include "base/clock.h"
#include "tensor/guard.h"
#include "tensor/release.h"

/* Another thread's deleter may need a lock that the collecting thread holds, such as the GIL. */
#define MOST_WAIT_FOR_DELETERS TSI_SECOND

/* The program is told to collect after each so many bytes that were parked. */
#define COLLECT_REQUEST_BYTES (INT64_C(64) << 20)

atomic_size_t tsi_backlog;
TSI_STATIC_TLS _Thread_local int tsi_release_depth;

/* Handles that some thread, or this one, has taken out and is destroying. */
static atomic_size_t finishing;
static TSI_STATIC_TLS _Thread_local size_t finishing_here;

/* Handles that were finished, ever. Only a change matters. */
static atomic_uint finished;
static TSI_STATIC_TLS _Thread_local unsigned finished_here;

/* Anyone pushes without a lock. Only the holder of `pop_lock` pops, so the top cannot be freed and
 * pushed again under it. */
static _Atomic(tspan_tensor *) queued;
static pthread_mutex_t pop_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic(tspan_collect_fn) collect_callback;
static _Atomic int64_t unrequested_bytes;

/* The other places hold what waits for the parent's streams, and the child forgets it. */
static void after_fork_in_child(void) {
    pthread_mutex_init(&pop_lock, NULL);
    size_t backlog = finishing_here;
    for (const tspan_tensor *dead = atomic_load(&queued); dead; dead = dead->next) {
        backlog++;
    }
    atomic_store(&tsi_backlog, backlog);
    atomic_store(&finishing, finishing_here);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

void tsi_finish_begin(void) {
    atomic_fetch_add(&finishing, 1);
}

void tsi_finish_end(bool has_advanced) {
    finished_here += has_advanced;
    atomic_fetch_add(&finished, has_advanced);
    atomic_fetch_sub(&finishing, 1);
}

/* What the handle leaves parked is counted before it is not, so the backlog never reads 0 early. */
void tsi_finish(tspan_tensor *dead, enum tsi_progress known, bool wait) {
    tsi_release_depth++;
    finishing_here++;
    tsi_retire(dead, known, wait);
    finishing_here--;
    tsi_release_depth--;
    atomic_fetch_sub(&tsi_backlog, 1);
    tsi_finish_end(true);
}

void tsi_enqueue_counted(tspan_tensor *dead) {
    dead->next = atomic_load_explicit(&queued, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&queued, &dead->next, dead)) {
    }
}

void tsi_enqueue(tspan_tensor *dead) {
    atomic_fetch_add(&tsi_backlog, 1);
    tsi_enqueue_counted(dead);
}

static tspan_tensor *pop(void) {
    pthread_mutex_lock(&pop_lock);
    tsi_finish_begin();
    tspan_tensor *dead = atomic_load(&queued);
    while (dead && !atomic_compare_exchange_weak(&queued, &dead, dead->next)) {
    }
    if (!dead) {
        tsi_finish_end(false);
    }
    pthread_mutex_unlock(&pop_lock);
    return dead;
}

void tsi_queued_sweep(bool wait) {
    tspan_tensor *dead;
    while (atomic_load(&queued) && (dead = pop())) {
        tsi_finish(dead, TSI_PENDING, wait);
    }
}

/* Inside a deleter it does nothing: one that imports a tensor would recurse once for each handle.
 */
void tsi_collect_step(void) {
    if (tsi_release_depth == 0) {
        tsi_queued_sweep(false);
        tsi_groups_sweep(TSI_SWEEP_IF_DUE);
        tsi_parked_step();
    }
}

static int64_t unfinished(void) {
    return (int64_t)(atomic_load(&tsi_backlog) - finishing_here);
}

/* Waits while other threads are destroying handles. True if any thread has finished one since. */
static bool await_other_threads(unsigned finished_before) {
    const int64_t deadline = tsi_now() + MOST_WAIT_FOR_DELETERS;
    while (atomic_load(&finishing) > 0 && atomic_load(&finished) == finished_before &&
           tsi_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = TSI_MILLISECOND / 20}, NULL);
    }
    return atomic_load(&finished) != finished_before;
}

/* A deleter may release other tensors, so this goes round until a pass finishes nothing. */
int64_t tsi_collect(bool wait) {
    bool goes_on = tsi_release_depth < TSI_MOST_RELEASE_DEPTH;
    while (goes_on && unfinished() > 0) {
        const unsigned before = atomic_load(&finished);
        const unsigned before_here = finished_here;
        tsi_groups_sweep(wait ? TSI_SWEEP_AND_WAIT : TSI_SWEEP_NOW);
        tsi_queued_sweep(wait);
        tsi_parked_sweep(wait);
        goes_on = finished_here != before_here ||
                  (wait && tsi_release_depth == 0 && await_other_threads(before));
    }
    return unfinished();
}

void tspan_set_collect_callback(tspan_collect_fn callback) {
    atomic_store(&collect_callback, callback);
}

void tsi_collect_request(void *unused) {
    (void)unused;
    const tspan_collect_fn callback = atomic_load(&collect_callback);
    if (callback) {
        callback();
    }
}

void tsi_collect_request_after(const tspan_tensor *parked) {
    if (!parked->event || !atomic_load_explicit(&collect_callback, memory_order_relaxed)) {
        return;
    }
    const int64_t nbytes = parked->root->info.nbytes;
    if (nbytes >= COLLECT_REQUEST_BYTES ||
        atomic_fetch_add(&unrequested_bytes, nbytes) + nbytes >= COLLECT_REQUEST_BYTES) {
        atomic_store(&unrequested_bytes, 0);
        tsi_gpu_call_after(tsi_tensor_stream(parked), tsi_collect_request);
    }
}
