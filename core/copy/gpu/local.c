#include "copy/gpu/local.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "copy/decode.h"
#include "copy/gpu/launch.h"
#include "copy/gpu/modules.h"
#include "copy/gpu/transfer.h"

/* A run of this many units is mostly whole chunks, so that realigning it pays. */
enum { LEAST_ROW_UNITS = 256 };

/* Below this size it is not worth loading a kernel to do what the driver can. */
#define LEAST_REALIGNED_BYTES (INT64_C(4) << 20)

typedef struct launcher {
    const tsi_scope *scope;
    tspan_stream stream; /* TSPAN_STREAM_UNSPECIFIED to load the kernels only */
    tspan_error *error;
} launcher;

static void find_runs(const tsi_plan *plan, tsi_run_layout *runs) {
    int64_t run = plan->item_size;
    int32_t ndim = plan->ndim;
    while (ndim > 0 && plan->axes[ndim - 1].source == run &&
           plan->axes[ndim - 1].destination == run) {
        run *= plan->axes[--ndim].extent;
    }
    uint64_t places =
        TSI_CHUNK | (uint64_t)run | (uintptr_t)plan->source | (uintptr_t)plan->destination;
    for (int32_t i = 0; i < ndim; i++) {
        runs->axes[i] = plan->axes[i];
        places |= (uint64_t)(plan->axes[i].source | plan->axes[i].destination);
    }
    runs->run = (int32_t)run;
    runs->unit = (int32_t)(places & -places);
    runs->ndim = ndim;
}

static void set_operands(const tsi_plan *plan, tsi_operands *operands) {
    int64_t low = 0;
    int64_t high = plan->item_size;
    for (int32_t i = 0; i < plan->ndim; i++) {
        const int64_t reach = (plan->axes[i].extent - 1) * plan->axes[i].source;
        *(reach < 0 ? &low : &high) += reach;
    }
    const int64_t safe_bytes = high - low - INT64_C(2) * TSI_CHUNK + 1;
    *operands = (tsi_operands){.source = plan->source,
                               .destination = plan->destination,
                               .safe = (uintptr_t)(plan->source + low),
                               .safe_bytes = safe_bytes > 0 ? (uint64_t)safe_bytes : 0};
}

static int32_t start(const launcher *gpu, tsi_launch *launch) {
    CUfunction function;
    TSI_TRY(tsi_kernel_find(gpu->scope, launch->kernel, launch->unit, &function, gpu->error));
    if (gpu->stream == TSPAN_STREAM_UNSPECIFIED) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_COPY, "kernel %s, %d-byte units, %" PRIu32 " blocks of %" PRIu32 " threads",
            launch->kernel, launch->unit, launch->blocks, launch->threads);
    void *arguments = &launch->arguments;
    return TSI_CU(gpu->error, cuLaunchKernel, function, launch->blocks, 1, 1, launch->threads, 1, 1,
                  launch->shared_bytes, tsi_cuda_stream(gpu->stream), &arguments, NULL);
}

static int32_t copy_part(const launcher *gpu, const tsi_plan *plan) {
    tsi_run_layout runs;
    tsi_launch launch = {0};
    find_runs(plan, &runs);
    set_operands(plan, &launch.arguments.operands);

    const bool flips =
        plan->encoding && tsi_encoding_is_flips(plan) && runs.unit % plan->item_size == 0;
    if (flips) { /* decoding zeros sets just those bits */
        char *bits = (char *)launch.arguments.operands.flips;
        tsi_decode(bits, bits, TSI_CHUNK, plan->dtype, plan->encoding);
    }
    if (runs.unit < TSI_CHUNK && runs.run / runs.unit >= LEAST_ROW_UNITS) {
        tsi_launch_rows(&runs, &launch);
    } else if (!tsi_launch_tiles(&runs, &launch)) {
        tsi_launch_gather(&runs, &launch);
    }
    TSI_TRY(start(gpu, &launch));

    if (plan->encoding && !flips) {
        tsi_launch_decode(plan, &launch);
        return start(gpu, &launch);
    }
    return TSPAN_OK;
}

/* Halving the longest axis keeps the kind of layout, and rounding keeps its alignment. */
static int32_t copy_in_parts(const launcher *gpu, const tsi_plan *plan) {
    if (tsi_plan_bytes(plan) <= TSI_LAUNCH_BYTES) {
        return copy_part(gpu, plan);
    }
    int32_t longest = 0;
    for (int32_t i = 1; i < plan->ndim; i++) {
        longest = plan->axes[i].extent > plan->axes[longest].extent ? i : longest;
    }
    const int64_t extent = plan->axes[longest].extent;
    const int64_t half = extent >= 1024 ? tsi_divide_up(extent, 512) * 256 : extent / 2;
    const int64_t cuts[] = {0, half, extent};
    for (int32_t i = 0; i < 2; i++) {
        tsi_plan part = *plan;
        tsi_plan_narrow(&part, longest, cuts[i], cuts[i + 1] - cuts[i]);
        tsi_plan_tidy(&part);
        TSI_TRY(copy_in_parts(gpu, &part));
    }
    return TSPAN_OK;
}

/* The driver's own copy works in a build without kernels, and is as fast if it is aligned. */
static bool is_plain(const tsi_plan *plan) {
    const bool aligned = ((uintptr_t)plan->source | (uintptr_t)plan->destination) % TSI_CHUNK == 0;
    return !plan->encoding && tsi_transfer_is_dense(plan, TSI_SOURCE) &&
           tsi_transfer_is_dense(plan, TSI_DESTINATION) &&
           (aligned || tsi_plan_bytes(plan) < LEAST_REALIGNED_BYTES || !tsi_kernels_exist());
}

int32_t tsi_local_prepare(const tsi_scope *scope, const tsi_plan *plan, tspan_error *error) {
    const launcher rehearsal = {scope, TSPAN_STREAM_UNSPECIFIED, error};
    return is_plain(plan) ? TSPAN_OK : copy_in_parts(&rehearsal, plan);
}

int32_t tsi_local_copy(const tsi_scope *scope, const tsi_plan *plan, tspan_stream stream,
                       tspan_error *error) {
    if (is_plain(plan)) {
        return TSI_CU(error, cuMemcpyAsync, tsi_device_pointer(plan->destination),
                      tsi_device_pointer(plan->source), (size_t)tsi_plan_bytes(plan),
                      tsi_cuda_stream(stream));
    }
    const bool several_launches = plan->encoding || tsi_plan_bytes(plan) > TSI_LAUNCH_BYTES;
    if (several_launches) {
        TSI_TRY(tsi_local_prepare(scope, plan, error));
    }
    return copy_in_parts(&(launcher){scope, stream, error}, plan);
}
