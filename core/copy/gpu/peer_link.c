/* Between two GPUs. The driver's peer copy takes the direct link where there is one and the host's
 * memory otherwise, so it works whether or not the GPUs can reach each other's memory. */
#include "copy/gpu/links.h"

#include "copy/gpu/local.h"
#include "copy/gpu/packer.h"
#include "stream/order.h"

typedef struct peer_link {
    tsi_packer ends[2]; /* by tsi_side. The receiver's stream runs the peer copies */
    CUcontext source_context;
} peer_link;

static void plan_transfer(const tsi_copy_job *job, tsi_transfer *transfer) {
    tsi_plan *plan = &transfer->plan;
    tsi_gpu_plan_make(&job->source->info, &job->destination->info, plan);
    if (!tsi_plan_is_dense(plan, TSI_DESTINATION)) {
        tsi_plan_follow_source(plan);
        if (!tsi_plan_is_dense(plan, TSI_SOURCE)) {
            tsi_plan_tidy(plan);
        }
    }
    const bool packs = !tsi_plan_is_dense(plan, TSI_SOURCE);
    transfer->converter = tsi_transfer_choose_converter(plan, packs ? TSI_SOURCE : TSI_DESTINATION);
}

static tsi_pieces cut_transfer(const tsi_transfer *transfer) {
    return tsi_slabs_cut(transfer, !tsi_transfer_is_direct(transfer, TSI_SOURCE) ||
                                       !tsi_transfer_is_direct(transfer, TSI_DESTINATION));
}

/* Before anything is written. */
static int32_t reserve_buffers(peer_link *link, const tsi_copy_batch *group, tspan_error *error) {
    int64_t bytes[2] = {0, 0};
    for (int64_t i = 0; i < group->count; i++) {
        tsi_transfer transfer;
        plan_transfer(&group->jobs[i], &transfer);
        const int64_t slab_bytes = cut_transfer(&transfer).most_bytes;
        for (enum tsi_side side = TSI_SOURCE; side <= TSI_DESTINATION; side++) {
            if (slab_bytes > bytes[side] && !tsi_transfer_is_direct(&transfer, side)) {
                bytes[side] = slab_bytes;
            }
        }
    }
    TSI_TRY(tsi_packer_reserve(&link->ends[TSI_SOURCE], bytes[TSI_SOURCE], error));
    return tsi_packer_reserve(&link->ends[TSI_DESTINATION], bytes[TSI_DESTINATION], error);
}

static int32_t rearrange(const tsi_packer *end, const tsi_transfer *slab, tspan_error *error) {
    tsi_plan half;
    tsi_transfer_half(slab, end->side, end->buffer->info.data, &half);
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, end->ref, error));
    tsi_launcher gpu;
    tsi_launcher_begin(&gpu, &scope, end->ref.stream, 1);
    const int32_t status = tsi_launcher_copy(&gpu, &half, error);
    tsi_scope_leave(&scope);
    return status;
}

static int32_t cross(const peer_link *link, const char *from, char *to, int64_t bytes,
                     tspan_error *error) {
    const tsi_stream_ref receiver = link->ends[TSI_DESTINATION].ref;
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, receiver, error));
    const int32_t status = TSI_CU(error, cuMemcpyPeerAsync, tsi_device_pointer(to), scope.context,
                                  tsi_device_pointer(from), link->source_context, (size_t)bytes,
                                  tsi_cuda_stream(receiver.stream));
    tsi_scope_leave(&scope);
    return status;
}

/* Only the sender's buffer is used by both streams. */
static int32_t copy_slab(const peer_link *link, const tsi_transfer *whole, const tsi_transfer *slab,
                         tspan_error *error) {
    const tsi_packer *sender = &link->ends[TSI_SOURCE];
    const tsi_packer *receiver = &link->ends[TSI_DESTINATION];
    const bool packs = !tsi_transfer_is_direct(whole, TSI_SOURCE);
    const bool unpacks = !tsi_transfer_is_direct(whole, TSI_DESTINATION);
    if (packs) {
        TSI_TRY(rearrange(sender, slab, error));
        TSI_TRY(tsi_order(receiver->ref, sender->ref, error));
    }
    TSI_TRY(cross(link, packs ? sender->buffer->info.data : slab->plan.source,
                  unpacks ? receiver->buffer->info.data : slab->plan.destination,
                  tsi_transfer_bytes(slab), error));
    if (packs) {
        TSI_TRY(tsi_order(sender->ref, receiver->ref, error));
    }
    return unpacks ? rearrange(receiver, slab, error) : TSPAN_OK;
}

static int32_t copy_jobs(peer_link *link, const tsi_copy_batch *group, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, link->ends[TSI_SOURCE].ref, error));
    link->source_context = scope.context;
    tsi_scope_leave(&scope);
    TSI_TRY(reserve_buffers(link, group, error));
    TSI_TRY(tsi_order(link->ends[TSI_DESTINATION].ref, link->ends[TSI_SOURCE].ref, error));
    for (int64_t job = 0; job < group->count; job++) {
        tsi_transfer transfer;
        plan_transfer(&group->jobs[job], &transfer);
        const tsi_pieces slabs = cut_transfer(&transfer);
        for (int64_t i = 0; i < slabs.count; i++) {
            tsi_transfer slab;
            tsi_transfer_piece(&slabs, i, &slab);
            TSI_TRY(copy_slab(link, &transfer, &slab, error));
        }
    }
    return TSPAN_OK;
}

int32_t tsi_peer_link_copy(const tsi_copy_batch *group, tsi_stream_ref from, tsi_stream_ref to,
                           tspan_error *error) {
    peer_link link = {{{from, TSI_SOURCE, NULL}, {to, TSI_DESTINATION, NULL}}, NULL};
    const int32_t status = copy_jobs(&link, group, error);
    if (status != TSPAN_OK) { /* the sender's buffer may still be being read */
        (void)tsi_order(from, to, NULL);
    }
    tsi_packer_close(&link.ends[TSI_SOURCE]);
    tsi_packer_close(&link.ends[TSI_DESTINATION]);
    return status;
}
