/* A copy's geometry in its simplest form, for the CPU and the GPU alike. */
#ifndef TSI_COPY_PLAN_H
#define TSI_COPY_PLAN_H

#include <stdbool.h>

#include "tensorspan.h"

typedef struct tsi_axis {
    int64_t extent;
    int64_t source;      /* stride in bytes: any value */
    int64_t destination; /* stride in bytes: positive */
} tsi_axis;

/* Axes of extent 1 are dropped, the rest are turned so that the destination runs forwards, sorted
 * by its strides with the smallest last, and merged where both sides allow. One item has no axes.
 */
typedef struct tsi_plan {
    const char *source;
    char *destination;
    int64_t item_size; /* this and `dtype` are the destination's */
    int64_t source_item_size;
    int64_t count;
    tspan_dtype dtype;
    tspan_dtype source_dtype;
    uint32_t encoding; /* the source's BYTESWAPPED, CONJUGATED and NEGATED, to be undone */
    int32_t ndim;
    tsi_axis axes[TSPAN_MAX_NDIM];
} tsi_plan;

/* Plans a copy between descriptions of one shape, with at least one item. */
void tsi_plan_make(const tspan_info *source, const tspan_info *destination, tsi_plan *plan);

/* Brings a plan whose axes were changed back to that form. */
void tsi_plan_tidy(tsi_plan *plan);

/* How many items in a row are adjacent on both sides. */
static inline int64_t tsi_plan_row(const tsi_plan *plan) {
    if (plan->ndim == 0) {
        return 1;
    }
    const tsi_axis *last = &plan->axes[plan->ndim - 1];
    const bool is_dense =
        last->source == plan->source_item_size && last->destination == plan->item_size;
    return is_dense ? last->extent : 1;
}

/* True if each value passes through tsi_scalar_convert. A bool does even if the type stays, so that
 * a copy holds only 0 and 1. To move bools as they are, call them uint8. */
static inline bool tsi_plan_converts(const tsi_plan *plan) {
    return plan->source_dtype != plan->dtype || plan->dtype == TSPAN_BOOL;
}

#endif
