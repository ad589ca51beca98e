/* The GPU rearranges items many times faster than the CPU, so a transfer follows the host's order
 * in memory, and the CPU at most closes gaps and narrows items. */
#include "copy/gpu/legs.h"

#include "copy/gpu/modules.h"
#include "copy/overlap.h"
#include "memory/pinned.h"

/* Up to this size, the CPU rearranges items in less time than it takes to launch a kernel, */
#define CPU_REARRANGES_BYTES (INT64_C(32) << 10)
/* and up to these the driver's own staging, on one thread, is as fast as ours. */
#define DRIVER_UPLOADS_BYTES (INT64_C(1) << 20)
#define DRIVER_DOWNLOADS_BYTES (INT64_C(4) << 20)

#define SMALL_BYTES (INT64_C(128) << 10)

bool tsi_job_is_small(const tsi_copy_job *job) {
    return job->source->info.nbytes <= SMALL_BYTES && job->destination->info.nbytes <= SMALL_BYTES;
}

static bool source_repeats(const tsi_plan *plan) {
    for (int32_t i = 0; i < plan->ndim; i++) {
        if (plan->axes[i].source == 0) {
            return true;
        }
    }
    return false;
}

/* Takes a plan in any order. */
static void follow(tsi_plan *plan, enum tsi_side leader) {
    (leader == TSI_SOURCE ? tsi_plan_follow_source : tsi_plan_tidy)(plan);
}

/* Shares the work between the CPU and the GPU. */
static void order_transfer(tsi_transfer *transfer, enum tsi_side host) {
    tsi_plan *plan = &transfer->plan;
    const enum tsi_side gpu = tsi_other_side(host);
    const bool prefers_cpu = tsi_plan_bytes(plan) <= CPU_REARRANGES_BYTES || !tsi_kernels_exist();
    transfer->converter =
        prefers_cpu ? host
                    : tsi_transfer_choose_converter(plan, tsi_plan_converts(plan) ? gpu : host);
    follow(plan, gpu);
    const bool cpu_rearranges = (host == TSI_SOURCE && source_repeats(plan)) ||
                                (prefers_cpu && tsi_plan_is_dense(plan, gpu));
    if (!cpu_rearranges) {
        follow(plan, host);
    }
}

static enum tsi_pinning pinning_of(const tspan_info *info) {
    uintptr_t start;
    uintptr_t end;
    tsi_overlap_bounds(info, &start, &end);
    return tsi_pinning_of((const char *)start, (int64_t)(end - start));
}

/* The CPU may not touch the host's side, which queued work could still be using. False if the GPU
 * cannot do the whole copy. */
static bool leave_to_gpu(const tsi_leg_setting *setting, bool is_packed, tsi_leg *leg) {
    tsi_plan *plan = &leg->transfer.plan;
    const enum tsi_side gpu = tsi_other_side(setting->host);
    leg->transfer.converter = gpu;
    follow(plan, setting->host);
    const bool is_dense = tsi_plan_is_dense(plan, setting->host);
    char *mapped = (is_packed || !is_dense) && tsi_kernels_exist()
                       ? tsi_pinned_device_address(tsi_plan_address(plan, setting->host))
                       : NULL;
    leg->crossing = mapped ? TSI_MAPPED : TSI_DIRECT;
    leg->is_buffered = !mapped && !tsi_transfer_is_direct(&leg->transfer, gpu);
    if (mapped) {
        plan->source = setting->host == TSI_SOURCE ? mapped : plan->source;
        plan->destination = setting->host == TSI_SOURCE ? plan->destination : mapped;
        tsi_plan_tidy(plan);
    }
    return mapped || (is_dense && (!leg->is_buffered || tsi_kernels_exist()));
}

/* The driver's staging waits for the stream, and takes the tensors of a group one at a time. */
static bool driver_takes(const tspan_info *host_info, const tsi_leg_setting *setting) {
    const enum tsi_pinning pinning = pinning_of(host_info);
    const int64_t most =
        setting->host == TSI_SOURCE ? DRIVER_UPLOADS_BYTES : DRIVER_DOWNLOADS_BYTES;
    return pinning == TSI_PINNED ||
           (pinning == TSI_PAGEABLE && setting->is_alone && host_info->nbytes <= most);
}

void tsi_leg_plan(const tsi_copy_job *job, const tsi_leg_setting *setting, tsi_leg *leg) {
    const tspan_info *host_info = &tsi_job_tensor(job, setting->host)->info;
    const bool is_packed = setting->packs && tsi_job_is_small(job);
    tsi_transfer *transfer = &leg->transfer;
    tsi_gpu_plan_make(&job->source->info, &job->destination->info, &transfer->plan);
    if (setting->non_blocking && pinning_of(host_info) == TSI_PINNED &&
        leave_to_gpu(setting, is_packed, leg)) {
        return;
    }
    order_transfer(transfer, setting->host);
    const bool is_direct = !setting->non_blocking && !is_packed &&
                           tsi_transfer_is_direct(transfer, setting->host) &&
                           driver_takes(host_info, setting);
    leg->crossing = is_direct ? TSI_DIRECT : TSI_STAGED;
    leg->is_buffered =
        is_packed || !tsi_transfer_is_direct(transfer, tsi_other_side(setting->host));
}
