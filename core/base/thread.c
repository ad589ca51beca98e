#include "base/thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/module.h"

uint32_t tsi_thread_id(void) {
    static atomic_uint last_id;
    static _Thread_local uint32_t id;
    while (id == 0) {
        id = atomic_fetch_add(&last_id, 1) + 1;
    }
    return id;
}

/* The thread inherits a mask that leaves the host's signals to the host's threads. Faults stay
 * open: a blocked one would end the process without running the host's handler. */
bool tsi_thread_start_joinable(pthread_t *thread, void *(*run)(void *argument), void *argument) {
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

bool tsi_thread_start(void *(*run)(void *argument), void *argument) {
    tsi_module_pin();
    pthread_t thread;
    return tsi_thread_start_joinable(&thread, run, argument) && pthread_detach(thread) == 0;
}
