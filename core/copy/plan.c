#include "copy/plan.h"

#include "tensor/tensor.h"

static void insert_sorted(tsi_plan *plan, tsi_axis axis) {
    int32_t at = plan->ndim++;
    for (; at > 0 && plan->axes[at - 1].destination < axis.destination; at--) {
        plan->axes[at] = plan->axes[at - 1];
    }
    plan->axes[at] = axis;
}

/* True if one step of `outer` is `extent` steps of `inner`. The product is one step past the span
 * that the import has checked, so it can overflow. */
static bool continues(int64_t outer, int64_t inner, int64_t extent) {
    int64_t whole;
    return !__builtin_mul_overflow(inner, extent, &whole) && whole == outer;
}

static void merge_axes(tsi_plan *plan) {
    int32_t kept = 0;
    for (int32_t i = 0; i < plan->ndim; i++) {
        tsi_axis axis = plan->axes[i];
        if (kept > 0 && continues(plan->axes[kept - 1].source, axis.source, axis.extent) &&
            continues(plan->axes[kept - 1].destination, axis.destination, axis.extent)) {
            axis.extent *= plan->axes[--kept].extent;
        }
        plan->axes[kept++] = axis;
    }
    plan->ndim = kept;
}

/* In place: each axis is read before the sorted ones can have grown over it. */
void tsi_plan_tidy(tsi_plan *plan) {
    const int32_t ndim = plan->ndim;
    plan->ndim = 0;
    for (int32_t i = 0; i < ndim; i++) {
        tsi_axis axis = plan->axes[i];
        if (axis.extent == 1) {
            continue;
        }
        if (axis.destination < 0) {
            plan->source += (axis.extent - 1) * axis.source;
            plan->destination += (axis.extent - 1) * axis.destination;
            axis.source = -axis.source;
            axis.destination = -axis.destination;
        }
        insert_sorted(plan, axis);
    }
    merge_axes(plan);
}

void tsi_plan_make(const tspan_info *source, const tspan_info *destination, tsi_plan *plan) {
    plan->source = source->data;
    plan->destination = destination->data;
    plan->item_size = destination->item_size;
    plan->source_item_size = source->item_size;
    plan->count = source->count;
    plan->dtype = destination->dtype;
    plan->source_dtype = source->dtype;
    plan->encoding = source->flags & TSI_ENCODING;
    plan->ndim = source->ndim;
    for (int32_t i = 0; i < source->ndim; i++) {
        plan->axes[i] = (tsi_axis){source->shape[i], source->strides[i], destination->strides[i]};
    }
    tsi_plan_tidy(plan);
}
