/* Between the host and a GPU. The GPU rearranges items many times faster than the CPU, so the wire
 * follows the host's order in memory, and the CPU at most closes gaps. */
#include "copy/gpu/links.h"

#include "base/log.h"
#include "copy/gpu/local.h"
#include "copy/gpu/modules.h"
#include "copy/gpu/slab.h"
#include "copy/gpu/staging.h"

/* Up to this size, the CPU rearranges items in less time than it takes to launch a kernel, */
#define CPU_REARRANGES_BYTES (INT64_C(32) << 10)
/* and up to these the driver's own staging, on one thread, is as fast as ours. */
#define DRIVER_UPLOADS_BYTES (INT64_C(1) << 20)
#define DRIVER_DOWNLOADS_BYTES (INT64_C(4) << 20)

typedef struct host_link {
    enum tsi_side host;
    tsi_scope scope;
    tsi_end end;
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

static void order_wire(const tsi_plan *plan, enum tsi_side host, tsi_plan *wire) {
    *wire = *plan;
    tsi_wire_follow_source(wire);
    const bool gpu_is_dense = host == TSI_SOURCE ? tsi_wire_is_dense(plan, TSI_DESTINATION)
                                                 : tsi_wire_is_dense(wire, TSI_SOURCE);
    const bool cpu_rearranges =
        (host == TSI_SOURCE && source_repeats(plan)) ||
        (gpu_is_dense && (tsi_plan_bytes(plan) <= CPU_REARRANGES_BYTES || !tsi_kernels_exist()));
    const enum tsi_side leader = cpu_rearranges ? tsi_other_side(host) : host;
    if (leader == TSI_DESTINATION) {
        *wire = *plan;
    }
}

static bool needs_staging(const tsi_plan *wire, enum tsi_side host) {
    if (wire->encoding || !tsi_wire_is_dense(wire, host)) {
        return true;
    }
    const int64_t nbytes = tsi_plan_bytes(wire);
    const enum tsi_pinning pinning =
        tsi_pinning_of(host == TSI_SOURCE ? wire->source : wire->destination, nbytes);
    const int64_t most = host == TSI_SOURCE ? DRIVER_UPLOADS_BYTES : DRIVER_DOWNLOADS_BYTES;
    return pinning == TSI_MIXED || (pinning == TSI_PAGEABLE && nbytes > most);
}

static int32_t cross(const host_link *link, const tsi_plan *slab, tspan_error *error) {
    char *device = tsi_end_address(&link->end, slab);
    const tspan_stream stream = link->end.site.stream;
    if (link->staging.count > 0) {
        return tsi_staging_move(&link->staging, &link->scope, slab, link->host, device, stream,
                                error);
    }
    const bool up = link->host == TSI_SOURCE;
    return TSI_CU(error, cuMemcpyAsync, tsi_device_pointer(up ? device : slab->destination),
                  tsi_device_pointer(up ? slab->source : device), (size_t)tsi_plan_bytes(slab),
                  tsi_cuda_stream(stream));
}

static int32_t transfer(host_link *link, const tsi_plan *wire, tspan_error *error) {
    const tsi_pieces slabs = tsi_slabs_cut(wire, tsi_end_needs_buffer(&link->end, wire));
    TSI_TRY(tsi_end_open(&link->end, &slabs, error));
    if (needs_staging(wire, link->host)) {
        /* Chunks held while this stream is busy with other work would hold up other copies. */
        TSI_TRY(tsi_gpu_wait(link->end.site, error));
        TSI_TRY(tsi_staging_open(&link->staging, tsi_plan_bytes(wire), error));
    } else {
        TSI_LOG(TSI_LOG_COPY, "the driver moves the host's memory as it is");
    }
    for (int64_t i = 0; i < slabs.count; i++) {
        tsi_plan slab;
        tsi_wire_piece(&slabs, i, &slab);
        if (link->host == TSI_SOURCE) {
            TSI_TRY(cross(link, &slab, error));
            TSI_TRY(tsi_end_rearrange(&link->end, &slab, error));
        } else {
            TSI_TRY(tsi_end_rearrange(&link->end, &slab, error));
            TSI_TRY(cross(link, &slab, error));
        }
    }
    return TSI_CU(error, cuStreamSynchronize, tsi_cuda_stream(link->end.site.stream));
}

int32_t tsi_host_link_copy(const tsi_plan *plan, enum tsi_side host, tsi_site site,
                           tspan_error *error) {
    tsi_plan wire;
    order_wire(plan, host, &wire);
    host_link link = {.host = host, .end = {.site = site, .side = tsi_other_side(host)}};
    TSI_TRY(tsi_scope_enter(&link.scope, site, error));
    const int32_t status = transfer(&link, &wire, error);
    if (status != TSPAN_OK) { /* what was queued still uses the host's memory */
        (void)tsi_cu.cuStreamSynchronize(tsi_cuda_stream(site.stream));
    }
    tsi_staging_close(&link.staging);
    tsi_end_close(&link.end);
    tsi_scope_leave(&link.scope);
    return status;
}
