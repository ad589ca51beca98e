#include "copy/gpu/local.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>

#include "base/log.h"
#include "copy/decode.h"
#include "copy/gpu/items.h"
#include "copy/gpu/modules.h"
#include "copy/gpu/transfer.h"
#include "tensor/dtype.h"

/* A run of this many units is mostly whole chunks, so that realigning it pays. */
enum { LEAST_ROW_UNITS = 256 };

/* Below this size it is not worth loading a kernel to do what the driver can. */
#define LEAST_REALIGNED_BYTES (INT64_C(4) << 20)

/* A conversion's threads step along a second axis, so a single long one is folded into rows. */
enum { FOLDED_ROW_ITEMS = 1024, LEAST_FOLDED_ITEMS = 1 << 20 };

/* ---- Launches ------------------------------------------------------------------------------ */

static int32_t start_with(const tsi_launcher *gpu, const tsi_launch *launch, void *arguments,
                          tspan_error *error) {
    CUfunction function;
    TSI_TRY(tsi_kernel_find(gpu->scope, launch->kernel, launch->unit, &function, error));
    if (gpu->stream == TSPAN_STREAM_UNSPECIFIED) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_COPY, "kernel %s, %d-byte units, %" PRIu32 " blocks of %" PRIu32 " threads",
            launch->kernel, launch->unit, launch->blocks, launch->threads);
    return TSI_CU(error, cuLaunchKernel, function, launch->blocks, 1, 1, launch->threads, 1, 1,
                  launch->shared_bytes, tsi_cuda_stream(gpu->stream), &arguments, NULL);
}

static int32_t start(const tsi_launcher *gpu, tsi_launch *launch, tspan_error *error) {
    return start_with(gpu, launch, &launch->arguments, error);
}

static void keep_nothing(tsi_launcher *gpu) {
    gpu->kept.copy_count = gpu->kept.axis_count = 0;
    gpu->kept.blocks = 0;
}

void tsi_launcher_begin(tsi_launcher *gpu, const tsi_scope *scope, tspan_stream stream,
                        int64_t plans) {
    gpu->scope = scope;
    gpu->stream = stream;
    gpu->shares_launches = plans > 1 && tsi_kernels_exist();
    keep_nothing(gpu);
}

int32_t tsi_launcher_flush(tsi_launcher *gpu, tspan_error *error) {
    if (gpu->kept.copy_count == 0) {
        return TSPAN_OK;
    }
    const tsi_launch launch = {
        .kernel = "many", .unit = 1, .blocks = gpu->kept.blocks, .threads = TSI_BLOCK_THREADS};
    const int32_t status = start_with(gpu, &launch, &gpu->kept, error);
    keep_nothing(gpu);
    return status;
}

static int32_t keep(tsi_launcher *gpu, const tsi_plan *items, tsi_item_rule rule,
                    tspan_error *error) {
    if (!tsi_many_has_room(&gpu->kept, items)) {
        TSI_TRY(tsi_launcher_flush(gpu, error));
    }
    tsi_many_add(&gpu->kept, items, rule);
    return TSPAN_OK;
}

typedef int32_t part_function(tsi_launcher *gpu, const tsi_plan *part, tspan_error *error);

/* Halving the longest axis keeps the kind of layout, and rounding keeps its alignment. */
static int32_t in_parts(part_function *queue, tsi_launcher *gpu, const tsi_plan *plan,
                        tspan_error *error) {
    if (tsi_plan_bytes(plan) <= TSI_LAUNCH_BYTES) {
        return queue(gpu, plan, error);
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
        TSI_TRY(in_parts(queue, gpu, &part, error));
    }
    return TSPAN_OK;
}

/* ---- Copies that keep the type ------------------------------------------------------------- */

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

static int32_t move_part(tsi_launcher *gpu, const tsi_plan *plan, tspan_error *error) {
    tsi_run_layout runs;
    tsi_launch launch = {0};
    tsi_run_layout_make(plan, &runs);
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
    TSI_TRY(start(gpu, &launch, error));

    if (plan->encoding && !flips) {
        tsi_launch_decode(plan, &launch);
        return start(gpu, &launch, error);
    }
    return TSPAN_OK;
}

/* The driver's own copy works in a build without kernels, and is as fast if it is aligned. */
static bool is_plain(const tsi_plan *plan) {
    const bool aligned = ((uintptr_t)plan->source | (uintptr_t)plan->destination) % TSI_CHUNK == 0;
    return !plan->encoding && tsi_plan_is_dense(plan, TSI_SOURCE) &&
           tsi_plan_is_dense(plan, TSI_DESTINATION) &&
           (aligned || tsi_plan_bytes(plan) < LEAST_REALIGNED_BYTES || !tsi_kernels_exist());
}

static int32_t move(tsi_launcher *gpu, const tsi_plan *plan, tspan_error *error) {
    const bool is_one_part = tsi_plan_bytes(plan) <= TSI_LAUNCH_BYTES;
    if (gpu->shares_launches && !plan->encoding && is_one_part) {
        tsi_plan items = *plan;
        const tsi_item_rule rule = tsi_items_prepare(&items, false);
        if (tsi_many_takes(&items)) {
            return keep(gpu, &items, rule, error);
        }
    }
    if (is_plain(plan)) {
        return gpu->stream == TSPAN_STREAM_UNSPECIFIED
                   ? TSPAN_OK
                   : TSI_CU(error, cuMemcpyAsync, tsi_device_pointer(plan->destination),
                            tsi_device_pointer(plan->source), (size_t)tsi_plan_bytes(plan),
                            tsi_cuda_stream(gpu->stream));
    }
    if (plan->encoding || !is_one_part) { /* these may take several kernels */
        tsi_launcher rehearsal;
        tsi_launcher_begin(&rehearsal, gpu->scope, TSPAN_STREAM_UNSPECIFIED, 1);
        TSI_TRY(in_parts(move_part, &rehearsal, plan, error));
    }
    return in_parts(move_part, gpu, plan, error);
}

/* ---- Conversions --------------------------------------------------------------------------- */

static int32_t queue_items(tsi_launcher *gpu, tsi_plan *items, tsi_item_rule rule,
                           tspan_error *error) {
    if (gpu->shares_launches && tsi_many_takes(items)) {
        return keep(gpu, items, rule, error);
    }
    tsi_launch launch = {0};
    if (items->ndim == 1 && items->count >= LEAST_FOLDED_ITEMS) {
        const tsi_axis axis = items->axes[0];
        const int64_t rows = axis.extent / FOLDED_ROW_ITEMS;
        const int64_t folded = rows * FOLDED_ROW_ITEMS;
        if (folded < axis.extent) {
            tsi_plan rest = *items;
            tsi_plan_narrow(&rest, 0, folded, axis.extent - folded);
            TSI_TRY(queue_items(gpu, &rest, rule, error));
        }
        items->ndim = 2;
        items->axes[0] =
            (tsi_axis){rows, axis.source * FOLDED_ROW_ITEMS, axis.destination * FOLDED_ROW_ITEMS};
        items->axes[1] = (tsi_axis){FOLDED_ROW_ITEMS, axis.source, axis.destination};
    }
    tsi_launch_convert(items, rule, &launch);
    return start(gpu, &launch, error);
}

static int32_t convert_part(tsi_launcher *gpu, const tsi_plan *part, tspan_error *error) {
    tsi_plan items = *part;
    return queue_items(gpu, &items, tsi_items_prepare(&items, false), error);
}

static tspan_dtype real_type(tspan_dtype complex_type) {
    return tsi_dtype_make(kDLFloat, tsi_dtype_bits(complex_type) / 2U, 1);
}

/* The two parts of an item become an axis. A conjugate's differ in sign, so they go one by one. */
static int32_t convert_complex(tsi_launcher *gpu, const tsi_plan *plan, tspan_error *error) {
    tsi_plan reals = *plan;
    reals.dtype = real_type(plan->dtype);
    reals.source_dtype = real_type(plan->source_dtype);
    reals.item_size /= 2;
    reals.source_item_size /= 2;
    reals.encoding &= ~TSPAN_CONJUGATED;
    if (plan->encoding & TSPAN_CONJUGATED) {
        TSI_TRY(in_parts(convert_part, gpu, &reals, error));
        reals.source += reals.source_item_size;
        reals.destination += reals.item_size;
        reals.encoding ^= TSPAN_NEGATED;
    } else {
        reals.count *= 2;
        reals.axes[reals.ndim++] = (tsi_axis){2, reals.source_item_size, reals.item_size};
        tsi_plan_tidy(&reals);
    }
    return in_parts(convert_part, gpu, &reals, error);
}

/* A build without kernels can still move dense bools, though only as they are. */
int32_t tsi_launcher_copy(tsi_launcher *gpu, const tsi_plan *plan, tspan_error *error) {
    if (!tsi_plan_converts(plan) || (plan->dtype == plan->source_dtype && !tsi_kernels_exist())) {
        return move(gpu, plan, error);
    }
    return tsi_dtype_code(plan->dtype) == kDLComplex ? convert_complex(gpu, plan, error)
                                                     : in_parts(convert_part, gpu, plan, error);
}

static int32_t check_part(tsi_launcher *gpu, const tsi_plan *part, tspan_error *error) {
    tsi_plan items = *part;
    return queue_items(gpu, &items, tsi_items_prepare(&items, true), error);
}

int32_t tsi_launcher_check(tsi_launcher *gpu, const tsi_plan *plan, uint64_t *misfit,
                           tspan_error *error) {
    tsi_plan reading = *plan;
    tsi_plan_follow_source(&reading);
    reading.destination = (char *)misfit;
    for (int32_t i = 0; i < reading.ndim; i++) {
        reading.axes[i].destination = 0;
    }
    tsi_plan_tidy(&reading);
    return in_parts(check_part, gpu, &reading, error);
}
