/* The end of a handle.
 *
 * A handle whose last reference has gone is dead. It is destroyed, which releases its owner and its
 * parent, as soon as its stream has passed that point. Until then it is in one of three places:
 *
 *   queued    by tspan_tensor_release_later, on a lock-free stack (collect.c)
 *   parked    behind an event, in its stream's queue (parked.c)
 *   grouped   waiting for a framework's streams to be looked at (group.c)
 *
 * Each place has a lock of its own. None is held while another is taken, while the driver is
 * called, or while a deleter runs.
 */
#ifndef TSI_TENSOR_RELEASE_H
#define TSI_TENSOR_RELEASE_H

#include "tensor/tensor.h"

/* ---- For the rest of the core -------------------------------------------------------------- */

/* Dead handles that are in one of those places, or were taken out and are not yet destroyed. */
extern atomic_size_t tsi_backlog;

/* tspan_collect, without its care for idle memory. */
int64_t tsi_collect(bool wait);

void tsi_collect_step(void);

/* Every call's share of collecting: constant work, amortised. It may run foreign deleters, so an
 * import calls it only once it has copied the description. */
static inline void tsi_collect_some(void) {
    if (TSI_UNLIKELY(atomic_load_explicit(&tsi_backlog, memory_order_relaxed) != 0)) {
        tsi_collect_step();
    }
}

/* ---- release.c ----------------------------------------------------------------------------- */

/* Asks whether a dead handle's stream has passed it, recording its event if it has none yet. */
enum tsi_progress tsi_release_progress(tspan_tensor *dead, bool wait);

/* Destroys a dead handle and each ancestor that dies with it, or parks the first that must wait.
 * `known` is what tsi_release_progress last gave for it, or TSI_PENDING to ask. */
void tsi_retire(tspan_tensor *dead, enum tsi_progress known, bool wait);

/* ---- collect.c ----------------------------------------------------------------------------- */

/* Under the default model, glibc would allocate a thread's variables on its first release, and
 * abort if it could not. The static core keeps the default: this model would put all the variables
 * of a plugin that links it in glibc's small reserve, and dlopen would fail. core/CMakeLists.txt
 * lists the files that use such variables. */
#if defined(__GLIBC__) && !defined(TSI_STATIC_CORE)
#define TSI_STATIC_TLS __attribute__((tls_model("initial-exec")))
#else
#define TSI_STATIC_TLS
#endif

/* The releases that this thread is inside. */
extern TSI_STATIC_TLS _Thread_local int tsi_release_depth;
#define TSI_MOST_RELEASE_DEPTH 32

/* Each queues a dead handle. The second is for one that tsi_backlog already counts. */
void tsi_enqueue(tspan_tensor *dead);
void tsi_enqueue_counted(tspan_tensor *dead);

/* Finishes the queued handles, and those that their deleters queue. */
void tsi_queued_sweep(bool wait);

/* Call this under the lock of the place from which handles are taken, so that a waiting
 * tspan_collect knows that they are still to come. It is ended by one of the next two. */
void tsi_finish_begin(void);

/* tsi_retire for such a handle, which then leaves tsi_backlog. */
void tsi_finish(tspan_tensor *dead, enum tsi_progress known, bool wait);

/* `has_advanced`: the handles are further on than they were, so another pass may finish them. */
void tsi_finish_end(bool has_advanced);

/* Calls the program's collect callback, if it has one. Safe in a CUDA host function. */
void tsi_collect_request(void *unused);

/* Counts a parked handle's bytes. When they are many, queues tsi_collect_request on its stream. */
void tsi_collect_request_after(const tspan_tensor *parked);

/* ---- parked.c ------------------------------------------------------------------------------ */

void tsi_park(tspan_tensor *dead);

/* Each finishes the handles that have passed: of two streams at most, or of all. */
void tsi_parked_step(void);
void tsi_parked_sweep(bool wait);

#endif
