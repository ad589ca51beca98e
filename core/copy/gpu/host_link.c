/* Between the host and a GPU. The GPU rearranges items many times faster than the CPU, so the
 * transfer follows the host's order in memory, and the CPU at most closes gaps. */
#include "copy/gpu/links.h"

#include "base/log.h"
#include "copy/gpu/local.h"
#include "copy/gpu/modules.h"
#include "copy/gpu/packer.h"
#include "copy/gpu/staging.h"

/* Up to this size, the CPU rearranges items in less time than it takes to launch a kernel, */
#define CPU_REARRANGES_BYTES (INT64_C(32) << 10)
/* and up to these the driver's own staging, on one thread, is as fast as ours. */
#define DRIVER_UPLOADS_BYTES (INT64_C(1) << 20)
#define DRIVER_DOWNLOADS_BYTES (INT64_C(4) << 20)

typedef struct host_link {
    enum tsi_side host;
    tsi_scope scope;
    tsi_packer packer;
    tsi_staging staging; /* with no chunks if the driver can use the host's memory */
} host_link;

static bool source_repeats(const tsi_plan *plan) {
    for (int32_t i = 0; i < plan->ndim; i++) {
        if (plan->axes[i].source == 0) {
            return true;
        }
    }
    return false;
}

static void order_transfer(const tsi_plan *plan, enum tsi_side host, tsi_plan *transfer) {
    *transfer = *plan;
    tsi_transfer_follow_source(transfer);
    const bool gpu_is_dense = host == TSI_SOURCE ? tsi_transfer_is_dense(plan, TSI_DESTINATION)
                                                 : tsi_transfer_is_dense(transfer, TSI_SOURCE);
    const bool cpu_rearranges =
        (host == TSI_SOURCE && source_repeats(plan)) ||
        (gpu_is_dense && (tsi_plan_bytes(plan) <= CPU_REARRANGES_BYTES || !tsi_kernels_exist()));
    const enum tsi_side leader = cpu_rearranges ? tsi_other_side(host) : host;
    if (leader == TSI_DESTINATION) {
        *transfer = *plan;
    }
}

static bool needs_staging(const tsi_plan *transfer, enum tsi_side host) {
    if (transfer->encoding || !tsi_transfer_is_dense(transfer, host)) {
        return true;
    }
    const int64_t nbytes = tsi_plan_bytes(transfer);
    const enum tsi_pinning pinning =
        tsi_pinning_of(host == TSI_SOURCE ? transfer->source : transfer->destination, nbytes);
    const int64_t most = host == TSI_SOURCE ? DRIVER_UPLOADS_BYTES : DRIVER_DOWNLOADS_BYTES;
    return pinning == TSI_MIXED || (pinning == TSI_PAGEABLE && nbytes > most);
}

static int32_t cross(const host_link *link, const tsi_plan *slab, tspan_error *error) {
    char *device = tsi_packer_address(&link->packer, slab);
    const tspan_stream stream = link->packer.ref.stream;
    if (link->staging.count > 0) {
        return tsi_staging_move(&link->staging, &link->scope, slab, link->host, device, stream,
                                error);
    }
    const bool up = link->host == TSI_SOURCE;
    return TSI_CU(error, cuMemcpyAsync, tsi_device_pointer(up ? device : slab->destination),
                  tsi_device_pointer(up ? slab->source : device), (size_t)tsi_plan_bytes(slab),
                  tsi_cuda_stream(stream));
}

/* Within the link's scope. */
static int32_t run_transfer(host_link *link, const tsi_pieces *slabs, tspan_error *error) {
    const tsi_plan *transfer = slabs->plan;
    if (needs_staging(transfer, link->host)) {
        /* Chunks held while this stream is busy with other work would hold up other copies. */
        TSI_TRY(tsi_gpu_wait(link->packer.ref, error));
        TSI_TRY(tsi_staging_open(&link->staging, tsi_plan_bytes(transfer), error));
    } else {
        TSI_LOG(TSI_LOG_COPY, "the driver moves the host's memory as it is");
    }
    for (int64_t i = 0; i < slabs->count; i++) {
        tsi_plan slab;
        tsi_transfer_piece(slabs, i, &slab);
        if (link->host == TSI_SOURCE) {
            TSI_TRY(cross(link, &slab, error));
            TSI_TRY(tsi_packer_rearrange(&link->packer, &slab, error));
        } else {
            TSI_TRY(tsi_packer_rearrange(&link->packer, &slab, error));
            TSI_TRY(cross(link, &slab, error));
        }
    }
    return TSI_CU(error, cuStreamSynchronize, tsi_cuda_stream(link->packer.ref.stream));
}

int32_t tsi_host_link_copy(const tsi_plan *plan, enum tsi_side host, tsi_stream_ref ref,
                           tspan_error *error) {
    tsi_plan transfer;
    order_transfer(plan, host, &transfer);
    host_link link = {.host = host, .packer = {.ref = ref, .side = tsi_other_side(host)}};
    const tsi_pieces slabs =
        tsi_slabs_cut(&transfer, tsi_packer_needs_buffer(&link.packer, &transfer));
    int32_t status = tsi_packer_open(&link.packer, &slabs, error);
    if (status == TSPAN_OK && (status = tsi_scope_enter(&link.scope, ref, error)) == TSPAN_OK) {
        status = run_transfer(&link, &slabs, error);
        if (status != TSPAN_OK) { /* what was queued still uses the host's memory */
            (void)tsi_cu.cuStreamSynchronize(tsi_cuda_stream(ref.stream));
        }
        tsi_staging_close(&link.staging);
        tsi_scope_leave(&link.scope);
    }
    tsi_packer_close(&link.packer);
    return status;
}
