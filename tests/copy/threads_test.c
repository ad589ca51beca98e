/* The worker threads: when they start, where they run, and what a fork leaves of them. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "copy/threads.h"
#include "shortage.h"
#include "trial.h"

enum { TOGETHER = 4, PATIENCE = 60 /* seconds */ };

/* Returns how many threads a transposition of so many MiB has started. */
static int64_t threads_started_by_copy(int64_t mebibytes) {
    const int64_t before = shortage_threads_started();
    const layout_case copy = permuted_case(TSPAN_COMPLEX128, 2, (int64_t[]){256 * mebibytes, 256},
                                           (const int32_t[]){1, 0});
    trial run = trial_begin(&copy);
    trial_run_public(&run);
    trial_end(&run);
    return shortage_threads_started() - before;
}

static cpu_set_t affinity(void) {
    cpu_set_t set;
    CPU_ZERO(&set);
    sched_getaffinity(0, sizeof set, &set);
    return set;
}

static cpu_set_t keep_to_one_processor(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    return one;
}

static void cap(int64_t threads) {
    cr_assert_eq(tspan_option_set(TSPAN_OPTION_THREADS, threads, NULL), TSPAN_OK);
}

/* Tasks that all wait until the last has begun, and so prove that each has its own thread. */
typedef struct meeting {
    atomic_int arrived;
    atomic_int timeouts;
    sem_t complete;
    pthread_t threads[TOGETHER];
    cpu_set_t affinities[TOGETHER];
    sigset_t blocked[TOGETHER];
} meeting;

static void attend(void *context, int64_t index) {
    meeting *all = context;
    all->threads[index] = pthread_self();
    all->affinities[index] = affinity();
    pthread_sigmask(SIG_BLOCK, NULL, &all->blocked[index]);
    if (++all->arrived < TOGETHER) {
        const struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE};
        all->timeouts += sem_timedwait(&all->complete, &deadline) != 0;
    }
    sem_post(&all->complete);
}

static bool meet(meeting *all) {
    *all = (meeting){0};
    sem_init(&all->complete, 0, 0);
    tsi_threads_run(TOGETHER, TOGETHER, attend, all);
    return all->timeouts == 0;
}

Test(threads, start_only_for_a_large_copy_and_only_once) {
    const cpu_set_t allowed = affinity();
    cap(2);
    cr_assert_eq(threads_started_by_copy(1), 0);
    cr_assert_eq(threads_started_by_copy(8), CPU_COUNT(&allowed) > 1);
    cr_assert_eq(threads_started_by_copy(8), 0);
}

Test(threads, obey_the_cap) {
    const cpu_set_t allowed = affinity();
    cap(1);
    cr_assert_eq(threads_started_by_copy(8), 0);
    cap(1000);
    cr_assert_leq(tsi_threads_available(), CPU_COUNT(&allowed));
    const int32_t most = tsi_threads_available();
    cap(0);
    cr_assert_eq(tsi_threads_available(), most);
}

Test(threads, are_no_more_than_the_affinity_allows) {
    cap(0);
    keep_to_one_processor();
    cr_assert_eq(threads_started_by_copy(8), 0);
}

Test(threads, follow_the_affinity_of_the_thread_that_they_help) {
    const cpu_set_t everywhere = affinity();
    meeting all;
    cr_assert(meet(&all));
    const cpu_set_t one = keep_to_one_processor();
    cr_assert(meet(&all));
    for (int32_t i = 0; i < TOGETHER; i++) {
        cr_assert(CPU_EQUAL(&all.affinities[i], &one));
    }
    cr_assert_eq(sched_setaffinity(0, sizeof everywhere, &everywhere), 0);
    cr_assert(meet(&all));
    for (int32_t i = 0; i < TOGETHER; i++) {
        cr_assert(CPU_EQUAL(&all.affinities[i], &everywhere));
    }
}

Test(threads, leave_signals_to_the_host_but_not_faults) {
    meeting all;
    cr_assert(meet(&all));
    for (int32_t i = 0; i < TOGETHER; i++) {
        const bool is_worker = !pthread_equal(all.threads[i], pthread_self());
        cr_assert_eq(sigismember(&all.blocked[i], SIGUSR1), is_worker);
        cr_assert_eq(sigismember(&all.blocked[i], SIGSEGV), 0);
    }
}

Test(threads, start_again_in_a_forked_child) {
    meeting all;
    cr_assert(meet(&all));
    const pid_t child = fork();
    cr_assert_neq(child, -1);
    if (child == 0) {
        alarm(2 * PATIENCE);
        _exit(meet(&all) ? 0 : 1);
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
    cr_assert(meet(&all));
}

enum { CALLERS = 4, TASKS = 50, TURNS = 200 };

static void count_call(void *context, int64_t index) {
    ((int32_t *)context)[index]++;
}

static void *call_repeatedly(void *calls) {
    for (int32_t turn = 0; turn < TURNS; turn++) {
        tsi_threads_run(TOGETHER, TASKS, count_call, calls);
    }
    return NULL;
}

Test(threads, serve_several_callers_and_run_each_task_once) {
    static int32_t calls[CALLERS][TASKS];
    pthread_t callers[CALLERS];
    const int64_t before = shortage_threads_started();
    for (int32_t i = 0; i < CALLERS; i++) {
        cr_assert_eq(pthread_create(&callers[i], NULL, call_repeatedly, calls[i]), 0);
    }
    for (int32_t i = 0; i < CALLERS; i++) {
        pthread_join(callers[i], NULL);
        for (int32_t task = 0; task < TASKS; task++) {
            cr_assert_eq(calls[i][task], TURNS);
        }
    }
    cr_assert_eq(shortage_threads_started() - before, CALLERS + TOGETHER - 1);
}
