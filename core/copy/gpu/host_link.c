/* Between the host and a GPU. A group crosses in rounds, each as many legs as fit in the packer's
 * buffer. The legs of a round share their launches, transfers and threads. */
#include "copy/gpu/links.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/log.h"
#include "copy/gpu/local.h"
#include "copy/gpu/modules.h"
#include "copy/gpu/packer.h"
#include "copy/gpu/staging.h"
#include "memory/allocate.h"
#include "tensor/guard.h"
#include "tensor/pending.h"

enum {
    MOST_LEGS = 480,       /* in a round */
    LEAST_PACKED_JOBS = 3, /* fewer transfers take less time than a buffer and a launch */
};

/* A non-blocking upload of more than this goes through the chunks if its stream is idle. It then
 * waits only for itself, and saves pinning a block of its own size. */
#define MOST_NEEDLESS_BLOCK_BYTES (INT64_C(64) << 20)

typedef struct host_link {
    tsi_leg_setting setting;
    tsi_scope scope;
    tsi_packer packer;
    bool is_idle; /* the host has waited for all that was queued */

    /* The round that is being gathered. */
    tsi_leg *legs;
    int64_t capacity;
    int64_t count;
    int64_t buffered_bytes;
    int64_t staged_bytes;
} host_link;

static bool is_upload(const host_link *link) {
    return link->setting.host == TSI_SOURCE;
}

static int32_t synchronize(host_link *link, tspan_error *error) {
    link->is_idle = true;
    return TSI_CU(error, cuStreamSynchronize, tsi_cuda_stream(link->packer.ref.stream));
}

/* ---- A round ------------------------------------------------------------------------------- */

static int32_t run_kernels(const host_link *link, tspan_error *error) {
    tsi_launcher gpu;
    tsi_launcher_begin(&gpu, &link->scope, link->packer.ref.stream, link->count);
    for (const tsi_leg *leg = link->legs; leg < link->legs + link->count; leg++) {
        if (leg->crossing == TSI_MAPPED) {
            TSI_TRY(tsi_launcher_copy(&gpu, &leg->transfer.plan, error));
        } else if (leg->is_buffered) {
            tsi_plan half;
            tsi_transfer_half(&leg->transfer, link->packer.side, leg->device, &half);
            TSI_TRY(tsi_launcher_copy(&gpu, &half, error));
        }
    }
    return tsi_launcher_flush(&gpu, error);
}

static int32_t cross_directly(const host_link *link, const tsi_leg *leg, tspan_error *error) {
    TSI_LOG(TSI_LOG_COPY, "the driver moves the host's memory as it is");
    const tsi_plan *plan = &leg->transfer.plan;
    return TSI_CU(
        error, cuMemcpyAsync, tsi_device_pointer(is_upload(link) ? leg->device : plan->destination),
        tsi_device_pointer(is_upload(link) ? plan->source : leg->device),
        (size_t)tsi_transfer_bytes(&leg->transfer), tsi_cuda_stream(link->packer.ref.stream));
}

/* `staging` is NULL if no leg is staged. */
static int32_t queue_round(host_link *link, const tsi_staging *staging, tspan_error *error) {
    link->is_idle = false;
    if (!is_upload(link)) {
        TSI_TRY(run_kernels(link, error));
    }
    for (const tsi_leg *leg = link->legs; leg < link->legs + link->count; leg++) {
        if (leg->crossing == TSI_DIRECT) {
            TSI_TRY(cross_directly(link, leg, error));
        }
    }
    if (staging) {
        TSI_TRY(tsi_staging_move(staging, &link->scope, link->legs, link->count, link->setting.host,
                                 link->packer.ref.stream, error));
    }
    return is_upload(link) ? run_kernels(link, error) : TSPAN_OK;
}

static int32_t run_through_chunks(host_link *link, tspan_error *error) {
    /* Chunks held while this stream is busy with other work would hold up other copies. */
    TSI_TRY(synchronize(link, error));
    tsi_staging staging;
    TSI_TRY(tsi_staging_open(&staging, link->staged_bytes, error));
    int32_t status = queue_round(link, &staging, error);
    if (status != TSPAN_OK || (status = synchronize(link, error)) != TSPAN_OK) {
        (void)synchronize(link, NULL);
    }
    tsi_staging_close(&staging);
    return status;
}

static int32_t run_through_block(host_link *link, tspan_error *error) {
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = 1,
                                 .shape = &link->staged_bytes,
                                 .dtype = TSPAN_UINT8,
                                 .device_type = TSPAN_PINNED};
    const tsi_allocation wanted = {layout, link->staged_bytes, TSPAN_STREAM_HOST};
    tspan_tensor *block;
    TSI_TRY(tsi_allocate(&tsi_private_allocator, &wanted, NULL, &block, error));
    tsi_staging staging;
    tsi_staging_over(&staging, block->info.data, link->staged_bytes);
    int32_t status = queue_round(link, &staging, error);
    if (status != TSPAN_OK ||
        (status = tsi_guard_now(block, link->packer.ref, NULL, error)) != TSPAN_OK) {
        (void)synchronize(link, NULL);
    }
    tspan_tensor_release(block);
    return status;
}

static bool needs_block(const host_link *link) {
    return link->setting.non_blocking && is_upload(link) &&
           (link->staged_bytes <= MOST_NEEDLESS_BLOCK_BYTES ||
            tsi_cu.cuStreamQuery(tsi_cuda_stream(link->packer.ref.stream)) != CUDA_SUCCESS);
}

static int32_t run_round(host_link *link, tspan_error *error) {
    TSI_TRY(tsi_packer_reserve(&link->packer, link->buffered_bytes, error));
    for (tsi_leg *leg = link->legs; leg < link->legs + link->count; leg++) {
        leg->device = leg->is_buffered ? (char *)link->packer.buffer->info.data + leg->buffer_offset
                                       : tsi_plan_address(&leg->transfer.plan, link->packer.side);
    }
    const int32_t status = link->staged_bytes == 0 ? queue_round(link, NULL, error)
                           : needs_block(link)     ? run_through_block(link, error)
                                                   : run_through_chunks(link, error);
    link->count = link->buffered_bytes = link->staged_bytes = 0;
    return status;
}

/* ---- A group ------------------------------------------------------------------------------- */

/* A leg takes equal room in the buffer and in a block, so neighbours can cross together. */
static int32_t add_slab(host_link *link, const tsi_leg *whole, const tsi_pieces *slabs,
                        int64_t index, tspan_error *error) {
    const int64_t most = whole->is_buffered ? slabs->most_bytes : 0;
    if (link->count == link->capacity || link->buffered_bytes + most > TSI_SLAB_BYTES) {
        TSI_TRY(run_round(link, error));
    }
    tsi_leg *leg = &link->legs[link->count++];
    tsi_transfer_piece(slabs, index, &leg->transfer);
    const int64_t room = tsi_round_up(tsi_transfer_bytes(&leg->transfer), TSI_ALIGNMENT);
    leg->crossing = whole->crossing;
    leg->is_buffered = whole->is_buffered;
    leg->buffer_offset = link->buffered_bytes;
    leg->staged_offset = link->staged_bytes;
    link->buffered_bytes += leg->is_buffered ? room : 0;
    link->staged_bytes += leg->crossing == TSI_STAGED ? room : 0;
    return TSPAN_OK;
}

static int32_t add_job(host_link *link, tsi_copy_job *job, tspan_error *error) {
    tsi_leg whole;
    tsi_leg_plan(job, &link->setting, &whole);
    job->uses_host_memory = link->setting.non_blocking && whole.crossing != TSI_STAGED;
    if (link->setting.non_blocking && whole.crossing == TSI_STAGED) {
        TSI_TRY(tsi_tensor_wait(tsi_job_tensor(job, link->setting.host), error));
    }
    const tsi_pieces slabs = tsi_slabs_cut(&whole.transfer, whole.is_buffered);
    for (int64_t i = 0; i < slabs.count; i++) {
        TSI_TRY(add_slab(link, &whole, &slabs, i, error));
    }
    return TSPAN_OK;
}

/* The small jobs go first, so that they are neighbours. */
static int32_t run_group(host_link *link, const tsi_copy_batch *group, tspan_error *error) {
    for (int small = 1; small >= 0; small--) {
        for (tsi_copy_job *job = group->jobs; job < group->jobs + group->count; job++) {
            if (tsi_job_is_small(job) == small) {
                TSI_TRY(add_job(link, job, error));
            }
        }
    }
    TSI_TRY(run_round(link, error));
    return group->non_blocking || link->is_idle ? TSPAN_OK : synchronize(link, error);
}

int32_t tsi_host_link_copy(const tsi_copy_batch *group, enum tsi_side host, tsi_stream_ref ref,
                           tspan_error *error) {
    int64_t small_jobs = 0;
    for (int64_t i = 0; i < group->count; i++) {
        small_jobs += tsi_job_is_small(&group->jobs[i]);
    }
    host_link link = {.setting = {.host = host,
                                  .non_blocking = group->non_blocking,
                                  .is_alone = group->count == 1,
                                  .packs = small_jobs >= LEAST_PACKED_JOBS && tsi_kernels_exist()},
                      .packer = {.ref = ref, .side = tsi_other_side(host)},
                      .capacity = tsi_clamp(group->count, 1, MOST_LEGS)};
    if ((link.legs = malloc((size_t)link.capacity * sizeof *link.legs)) == NULL) {
        return tsi_fail_memory(error, "a batch's transfers");
    }
    int32_t status = tsi_scope_enter(&link.scope, ref, error);
    if (status == TSPAN_OK) {
        status = run_group(&link, group, error);
        tsi_scope_leave(&link.scope);
    }
    tsi_packer_close(&link.packer);
    free(link.legs);
    return status;
}
