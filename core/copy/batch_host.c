/* Many copies on the CPU. Threads share the work of a large one, and take small ones whole. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/log.h"
#include "copy/copy.h"
#include "copy/cpu/tuning.h"
#include "copy/host.h"
#include "copy/threads.h"

#define BYTES_A_THREAD (INT64_C(1) << 20) /* takes several times as long as waking one */
#define JOB_COST_BYTES INT64_C(512)       /* what could be copied while a job is planned */
enum { MOST_THREADS = 32, TASKS_A_THREAD = 64 };

typedef struct shared_work {
    const tsi_copy_batch *group;
    int64_t most_cost; /* of a job that one thread takes whole */
    int64_t task_jobs;
} shared_work;

static int64_t cost_of(const tsi_copy_job *job) {
    const int64_t read = job->source->info.nbytes;
    const int64_t written = job->destination->info.nbytes;
    return (read > written ? read : written) + JOB_COST_BYTES;
}

static void run_task(void *context, int64_t task) {
    const shared_work *work = context;
    const int64_t first = task * work->task_jobs;
    for (int64_t i = first; i < first + work->task_jobs && i < work->group->count; i++) {
        const tsi_copy_job *job = &work->group->jobs[i];
        if (cost_of(job) <= work->most_cost) {
            tsi_plan plan;
            tsi_plan_make(&job->source->info, &job->destination->info, &plan);
            const tsi_tuning tuning = tsi_tuning_choose(&plan, 1);
            (void)tsi_host_copy_tuned(&plan, &tuning);
        }
    }
}

/* Copies the jobs that are no more than a thread's share, and returns the most that those cost. */
static int64_t share_out(const tsi_copy_batch *group) {
    int64_t total = 0;
    for (int64_t i = 0; i < group->count; i++) {
        total += tsi_clamp(cost_of(&group->jobs[i]), 0, INT64_MAX - total);
    }
    const int64_t repaid = tsi_clamp(total / BYTES_A_THREAD, 1, MOST_THREADS);
    const int64_t threads = repaid > 1 ? tsi_clamp(tsi_threads_available(), 1, repaid) : 1;
    if (threads == 1) {
        return 0;
    }
    shared_work work = {group, tsi_clamp(total / threads / 2, 2 * BYTES_A_THREAD, INT64_MAX),
                        tsi_divide_up(group->count, threads * TASKS_A_THREAD)};
    TSI_LOG(TSI_LOG_COPY, "%" PRId64 " tensors on the CPU (threads: %" PRId64 ")", group->count,
            threads);
    tsi_threads_run((int32_t)threads, tsi_divide_up(group->count, work.task_jobs), run_task, &work);
    return work.most_cost;
}

void tsi_host_copy_group(const tsi_copy_batch *group) {
    const int64_t done = group->count > 1 ? share_out(group) : 0;
    for (const tsi_copy_job *job = group->jobs; job < group->jobs + group->count; job++) {
        if (cost_of(job) > done) {
            tsi_plan plan;
            tsi_plan_make(&job->source->info, &job->destination->info, &plan);
            tsi_host_copy(&plan);
        }
    }
}
