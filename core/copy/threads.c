#include "copy/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "base/options.h"
#include "base/thread.h"

/* More would gain nothing: memory is saturated long before. */
enum { MOST_WORKERS = 63 };

/* One call of tsi_threads_run, on the stack of the caller, who waits for `helpers` to be 0. */
typedef struct job {
    void (*task)(void *context, int64_t index);
    void *context;
    int64_t count;
    atomic_int_fast64_t next_index;
    cpu_set_t affinity; /* the caller's; empty if unknown */
    int32_t vacancies;
    int32_t helpers;
    struct job *next;
} job;

typedef struct worker_pool {
    pthread_mutex_t lock;
    pthread_cond_t job_posted;
    pthread_cond_t helper_left;
    job *jobs;
    int32_t workers;
    bool is_stopping;
    pid_t process; /* of the workers: a raw clone runs no fork handler */
    pthread_t threads[MOST_WORKERS];
} worker_pool;

#define EMPTY_POOL                                                                                 \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .job_posted = PTHREAD_COND_INITIALIZER,                 \
        .helper_left = PTHREAD_COND_INITIALIZER                                                    \
    }

static worker_pool pool = EMPTY_POOL;
static bool survives_fork;

/* A child has none of its parent's threads, and one of them may have held the lock. */
static void forget_workers(void) {
    pool = (worker_pool)EMPTY_POOL;
}

__attribute__((constructor)) static void watch_forks(void) {
    survives_fork = pthread_atfork(NULL, NULL, forget_workers) == 0;
}

static void read_affinity(cpu_set_t *affinity) {
    if (sched_getaffinity(0, sizeof *affinity, affinity) != 0) {
        CPU_ZERO(affinity);
    }
}

int32_t tsi_threads_available(void) {
    const int64_t cap = tsi_option(TSPAN_OPTION_THREADS);
    if (cap == 1) {
        return 1;
    }
    cpu_set_t affinity;
    read_affinity(&affinity);
    int64_t threads = CPU_COUNT(&affinity);
    if (threads == 0) { /* more processors than a cpu_set_t holds */
        threads = sysconf(_SC_NPROCESSORS_ONLN);
    }
    if (cap > 0 && threads > cap) {
        threads = cap;
    }
    return threads < 1 ? 1 : threads > MOST_WORKERS ? MOST_WORKERS + 1 : (int32_t)threads;
}

static void run_tasks(job *work) {
    int64_t index;
    while ((index = atomic_fetch_add_explicit(&work->next_index, 1, memory_order_relaxed)) <
           work->count) {
        work->task(work->context, index);
    }
}

/* A worker runs only where the thread that it helps may, whoever started it. */
static void follow_affinity(const cpu_set_t *wanted) {
    cpu_set_t current;
    read_affinity(&current);
    if (CPU_COUNT(wanted) > 0 && !CPU_EQUAL(wanted, &current)) {
        (void)sched_setaffinity(0, sizeof *wanted, wanted);
    }
}

static void *worker_main(void *unused) {
    (void)pthread_setname_np(pthread_self(), "tensorspan");
    pthread_mutex_lock(&pool.lock);
    while (!pool.is_stopping) {
        job *work = pool.jobs;
        while (work && work->vacancies == 0) {
            work = work->next;
        }
        if (!work) {
            pthread_cond_wait(&pool.job_posted, &pool.lock);
            continue;
        }
        work->vacancies--;
        work->helpers++;
        pthread_mutex_unlock(&pool.lock);
        follow_affinity(&work->affinity);
        run_tasks(work);
        pthread_mutex_lock(&pool.lock);
        work->vacancies = 0;
        if (--work->helpers == 0) {
            pthread_cond_broadcast(&pool.helper_left);
        }
    }
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

/* A plugin that links the static core may be unloaded, and its workers must not outlive their code.
 * This also runs at exit, when a copy may be going on or this very thread may hold the lock. */
__attribute__((destructor)) static void stop_workers(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (!survives_fork || pthread_mutex_timedlock(&pool.lock, &deadline) != 0) {
        return;
    }
    pool.is_stopping = true;
    const int32_t idle = pool.jobs || pool.process != getpid() ? 0 : pool.workers;
    pthread_cond_broadcast(&pool.job_posted);
    pthread_mutex_unlock(&pool.lock);
    for (int32_t i = 0; i < idle; i++) {
        pthread_join(pool.threads[i], NULL);
    }
}

static void start_workers(int32_t wanted) {
    pool.process = getpid();
    while (pool.workers < wanted && !pool.is_stopping &&
           tsi_thread_start_joinable(&pool.threads[pool.workers], worker_main, NULL)) {
        pool.workers++;
    }
}

static void post(job *work) {
    pthread_mutex_lock(&pool.lock);
    if (pool.workers < work->vacancies) {
        start_workers(work->vacancies);
    }
    work->next = pool.jobs;
    pool.jobs = work;
    for (int32_t i = 0; i < work->vacancies; i++) {
        pthread_cond_signal(&pool.job_posted);
    }
    pthread_mutex_unlock(&pool.lock);
}

static void withdraw(job *work) {
    pthread_mutex_lock(&pool.lock);
    job **link = &pool.jobs;
    while (*link != work) {
        link = &(*link)->next;
    }
    *link = work->next;
    while (work->helpers > 0) {
        pthread_cond_wait(&pool.helper_left, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
}

void tsi_threads_run(int32_t threads, int64_t count, void (*task)(void *context, int64_t index),
                     void *context) {
    const int64_t helpers = (threads < count ? threads : count) - 1;
    if (helpers < 1 || !survives_fork) {
        for (int64_t index = 0; index < count; index++) {
            task(context, index);
        }
        return;
    }
    job work = {.task = task, .context = context, .count = count};
    work.vacancies = helpers < MOST_WORKERS ? (int32_t)helpers : MOST_WORKERS;
    read_affinity(&work.affinity);

    /* Cancellation would take the job from under its helpers. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    post(&work);
    run_tasks(&work);
    withdraw(&work);
    pthread_setcancelstate(cancel_state, &cancel_state);
}
