#include "copy/gpu/transfer.h"

#include "copy/gpu/launch.h"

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

void tsi_transfer_follow_source(tsi_plan *plan) {
    swap_sides(plan);
    tsi_plan_tidy(plan);
    swap_sides(plan);
}

bool tsi_transfer_is_dense(const tsi_plan *plan, enum tsi_side side) {
    int64_t dense = plan->item_size;
    for (int32_t i = plan->ndim - 1; i >= 0; i--) {
        const tsi_axis *axis = &plan->axes[i];
        if ((side == TSI_SOURCE ? axis->source : axis->destination) != dense) {
            return false;
        }
        dense *= axis->extent;
    }
    return true;
}

void tsi_transfer_replace(const tsi_plan *plan, enum tsi_side side, char *buffer,
                          tsi_plan *result) {
    *result = *plan;
    if (side == TSI_SOURCE) {
        result->source = buffer;
    } else {
        result->destination = buffer;
    }
    int64_t dense = plan->item_size;
    for (int32_t i = plan->ndim - 1; i >= 0; i--) {
        tsi_axis *axis = &result->axes[i];
        *(side == TSI_SOURCE ? &axis->source : &axis->destination) = dense;
        dense *= axis->extent;
    }
    tsi_plan_tidy(result);
}

tsi_pieces tsi_transfer_cut(const tsi_plan *plan, int64_t most_bytes) {
    int32_t axis = plan->ndim - 1;
    int64_t inside = plan->item_size;
    for (; axis >= 0 && inside * plan->axes[axis].extent <= most_bytes; axis--) {
        inside *= plan->axes[axis].extent;
    }
    if (axis < 0) {
        return (tsi_pieces){.plan = plan, .count = 1, .most_bytes = inside, .axis = axis};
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
    const int64_t outside = tsi_plan_bytes(plan) / (inside * whole);
    return (tsi_pieces){plan, outside * cuts, extent * inside, axis, extent, cuts};
}

int64_t tsi_transfer_piece(const tsi_pieces *pieces, int64_t index, tsi_plan *piece) {
    *piece = *pieces->plan;
    if (pieces->axis < 0) {
        return 0;
    }
    const int64_t whole = piece->axes[pieces->axis].extent;
    const int64_t first = index % pieces->cuts * pieces->extent;
    const int64_t outer = index / pieces->cuts;
    const int64_t extent = whole - first < pieces->extent ? whole - first : pieces->extent;
    tsi_plan_narrow(piece, pieces->axis, first, extent);
    int64_t rest = outer;
    for (int32_t i = pieces->axis - 1; i >= 0; i--) {
        const int64_t positions = piece->axes[i].extent;
        tsi_plan_narrow(piece, i, rest % positions, 1);
        rest /= positions;
    }
    return (outer * whole + first) * (pieces->most_bytes / pieces->extent);
}
