#include "copy/gpu/transfer.h"

#include "copy/gpu/launch.h"
#include "tensor/dtype.h"

enum { LARGEST_NUMBER = 32 }; /* bytes */

/* The lanes of a large item become an axis, so that any piece of a transfer can hold an item. */
void tsi_gpu_plan_make(const tspan_info *source, const tspan_info *destination, tsi_plan *plan) {
    tsi_plan_make(source, destination, plan);
    const int64_t bits = tsi_dtype_bits(plan->dtype);
    const int64_t lanes = tsi_dtype_lanes(plan->dtype);
    if (plan->item_size > LARGEST_NUMBER && bits % 8 == 0) {
        plan->item_size = bits / 8;
        plan->count *= lanes;
        plan->dtype = tsi_dtype_make(tsi_dtype_code(plan->dtype), (uint32_t)bits, 1);
        plan->source_item_size = plan->item_size;
        plan->source_dtype = plan->dtype;
        plan->axes[plan->ndim++] = (tsi_axis){lanes, plan->item_size, plan->item_size};
        tsi_plan_tidy(plan);
    }
}

void tsi_plan_narrow(tsi_plan *plan, int32_t axis, int64_t first, int64_t extent) {
    tsi_axis *narrowed = &plan->axes[axis];
    plan->source += first * narrowed->source;
    plan->destination += first * narrowed->destination;
    plan->count = plan->count / narrowed->extent * extent;
    narrowed->extent = extent;
}

static void swap_sides(tsi_plan *plan) {
    char *source = (char *)plan->source;
    plan->source = plan->destination;
    plan->destination = source;
    for (int32_t i = 0; i < plan->ndim; i++) {
        const tsi_axis axis = plan->axes[i];
        plan->axes[i] = (tsi_axis){axis.extent, axis.destination, axis.source};
    }
}

void tsi_plan_follow_source(tsi_plan *plan) {
    swap_sides(plan);
    tsi_plan_tidy(plan);
    swap_sides(plan);
}

bool tsi_plan_is_dense(const tsi_plan *plan, enum tsi_side side) {
    int64_t dense = tsi_plan_item_size(plan, side);
    for (int32_t i = plan->ndim - 1; i >= 0; i--) {
        const tsi_axis *axis = &plan->axes[i];
        if ((side == TSI_SOURCE ? axis->source : axis->destination) != dense) {
            return false;
        }
        dense *= axis->extent;
    }
    return true;
}

enum tsi_side tsi_transfer_choose_converter(const tsi_plan *plan, enum tsi_side either) {
    if (plan->item_size == plan->source_item_size) {
        return either;
    }
    return plan->item_size < plan->source_item_size ? TSI_SOURCE : TSI_DESTINATION;
}

bool tsi_transfer_is_direct(const tsi_transfer *transfer, enum tsi_side side) {
    const tsi_plan *plan = &transfer->plan;
    return tsi_plan_is_dense(plan, side) &&
           (side != transfer->converter || !(plan->encoding || tsi_plan_converts(plan)));
}

/* Leaves a plan that moves one side's items as they are. */
static void drop_conversion(tsi_plan *plan, enum tsi_side side) {
    const tspan_dtype dtype = side == TSI_SOURCE ? plan->source_dtype : plan->dtype;
    plan->dtype = plan->source_dtype = dtype == TSPAN_BOOL ? TSPAN_UINT8 : dtype;
    plan->item_size = plan->source_item_size = tsi_plan_item_size(plan, side);
    plan->encoding = 0;
}

void tsi_transfer_half(const tsi_transfer *transfer, enum tsi_side side, char *buffer,
                       tsi_plan *half) {
    *half = transfer->plan;
    if (side != transfer->converter) {
        drop_conversion(half, side);
    }
    if (side == TSI_SOURCE) {
        half->destination = buffer;
    } else {
        half->source = buffer;
    }
    int64_t dense = tsi_plan_item_size(half, tsi_other_side(side));
    for (int32_t i = half->ndim - 1; i >= 0; i--) {
        tsi_axis *axis = &half->axes[i];
        *(side == TSI_SOURCE ? &axis->destination : &axis->source) = dense;
        dense *= axis->extent;
    }
    tsi_plan_tidy(half);
}

tsi_pieces tsi_transfer_cut(const tsi_transfer *transfer, int64_t most_bytes) {
    const tsi_plan *plan = &transfer->plan;
    int32_t axis = plan->ndim - 1;
    int64_t inside = tsi_plan_item_size(plan, tsi_other_side(transfer->converter));
    for (; axis >= 0 && inside * plan->axes[axis].extent <= most_bytes; axis--) {
        inside *= plan->axes[axis].extent;
    }
    if (axis < 0) {
        return (tsi_pieces){.whole = transfer, .count = 1, .most_bytes = inside, .axis = axis};
    }
    /* Equal pieces keep a pipeline even, and round ones keep the next aligned. */
    const int64_t whole = plan->axes[axis].extent;
    const int64_t most = most_bytes / inside;
    int64_t extent = tsi_divide_up(whole, tsi_divide_up(whole, most));
    if (most >= 1024) {
        extent = tsi_divide_up(extent, 256) * 256;
        extent -= extent > most ? 256 : 0;
    }
    const int64_t cuts = tsi_divide_up(whole, extent);
    const int64_t outside = tsi_transfer_bytes(transfer) / (inside * whole);
    return (tsi_pieces){transfer, outside * cuts, extent * inside, axis, extent, cuts};
}

int64_t tsi_transfer_piece(const tsi_pieces *pieces, int64_t index, tsi_transfer *piece) {
    *piece = *pieces->whole;
    if (pieces->axis < 0) {
        return 0;
    }
    const int64_t whole = piece->plan.axes[pieces->axis].extent;
    const int64_t first = index % pieces->cuts * pieces->extent;
    const int64_t outer = index / pieces->cuts;
    const int64_t extent = whole - first < pieces->extent ? whole - first : pieces->extent;
    tsi_plan_narrow(&piece->plan, pieces->axis, first, extent);
    int64_t rest = outer;
    for (int32_t i = pieces->axis - 1; i >= 0; i--) {
        const int64_t positions = piece->plan.axes[i].extent;
        tsi_plan_narrow(&piece->plan, i, rest % positions, 1);
        rest /= positions;
    }
    return (outer * whole + first) * (pieces->most_bytes / pieces->extent);
}
