/* Step three of a hand-over: copies between any tensors, one pair or many.
 *
 *   into.c           the public calls: checks each pair, and makes a job of it
 *   batch.c          what must happen before anything is written: range checks and snapshots
 *   batch_overlap.c  finds the jobs that share bytes
 *   route.c          sorts the jobs into groups, each of which takes one route
 *   batch_host.c     runs a group on the CPU
 *   gpu/routes.c     runs any other group
 */
#ifndef TSI_COPY_COPY_H
#define TSI_COPY_COPY_H

#include "tensor/tensor.h"

enum tsi_side { TSI_SOURCE, TSI_DESTINATION };

static inline enum tsi_side tsi_other_side(enum tsi_side side) {
    return side == TSI_SOURCE ? TSI_DESTINATION : TSI_SOURCE;
}

/* How a job shares bytes with the jobs of its batch, itself included. */
enum tsi_hazard {
    TSI_SOURCE_IS_WRITTEN = 0x1,
    TSI_DESTINATION_IS_READ = 0x2,
    TSI_DESTINATION_IS_SHARED = 0x4, /* with another destination */
};

/* Two tensors with equal shapes, types that convert, and at least one item. The destination is
 * writable, has no encoding, and has no two items at one address. Both are borrowed. */
typedef struct tsi_copy_job {
    tspan_tensor *source;
    tspan_tensor *destination;
    tspan_stream stream; /* a CUDA stream if either side is on a GPU, else TSPAN_STREAM_HOST */
    int64_t index;       /* in the caller's arrays */
    uint32_t hazards;
    bool uses_host_memory; /* a result: queued work still reads or writes the host's side */
} tsi_copy_job;

static inline tspan_tensor *tsi_job_tensor(const tsi_copy_job *job, enum tsi_side side) {
    return side == TSI_SOURCE ? job->source : job->destination;
}

/* True if the source's type has integers that the destination's lacks. */
bool tsi_job_may_overflow(const tsi_copy_job *job);

/* At least one job. A group is a batch whose jobs have the same devices and streams. */
typedef struct tsi_copy_batch {
    tsi_copy_job *jobs;
    int64_t count;
    bool non_blocking;
    int64_t *failed;         /* gets the index of a job that causes a failure */
    bool is_into_new_memory; /* so it has no hazards */
} tsi_copy_batch;

/* tspan_batch_copy_into, for destinations that were each allocated for it. */
int32_t tsi_copy_into_new(tspan_tensor *const *sources, tspan_tensor *const *destinations,
                          int64_t count, uint32_t flags, int64_t *failed, tspan_error *error);

/* TSPAN_REFUSED unless a copy can write each item of the tensor. */
int32_t tsi_copy_check_destination(const tspan_info *to, tspan_error *error);

/* The stream of a job for which the caller has named `asked`. */
tspan_stream tsi_copy_stream(const tspan_info *from, const tspan_info *to, tspan_stream asked);

/* Runs any jobs as if every source were read first, and may reorder them. */
int32_t tsi_copy_run_batch(const tsi_copy_batch *batch, tspan_error *error);

/* Sets each job's hazards. If it cannot rule one out in linear time, it sets that too. */
int32_t tsi_copy_find_hazards(const tsi_copy_batch *batch, tspan_error *error);

/* TSPAN_INVALID if a source holds an integer that its destination's type cannot. It waits for the
 * sources that could, and may reorder the jobs. */
int32_t tsi_copy_check_ranges(const tsi_copy_batch *batch, tspan_error *error);

/* Runs jobs whose sources share no byte with a destination, and may reorder them. Those with
 * TSI_DESTINATION_IS_SHARED run one after another, by index.
 *
 * A copy that involves the host is complete on return, unless the batch is non-blocking. Any other
 * is queued, and neither tensor's memory is released before it has run. */
int32_t tsi_copy(const tsi_copy_batch *batch, tspan_error *error);

/* ---- Groups -------------------------------------------------------------------------------- */

/* Orders a stream, or the host, after the pending work on one side of a group. */
int32_t tsi_copy_await_side(const tsi_copy_batch *group, enum tsi_side side,
                            tsi_stream_ref consumer, tspan_error *error);

/* Both sides are on the host, and ready. */
void tsi_host_copy_group(const tsi_copy_batch *group);

/* At least one side is CUDA or managed memory. A build without cuda.h has stubs. */
int32_t tsi_gpu_copy(const tsi_copy_batch *group, tspan_error *error);

/* Fails if a graph capture forbids the group's route. Queues nothing. */
int32_t tsi_gpu_check_route(const tsi_copy_batch *group, tspan_error *error);

/* tsi_copy_check_ranges for sources on a GPU. */
int32_t tsi_gpu_check_ranges(const tsi_copy_batch *group, tspan_error *error);

#endif
