/* A copy's geometry in its simplest form, for the CPU and the GPU alike. */
#ifndef TSI_COPY_PLAN_H
#define TSI_COPY_PLAN_H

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
    int64_t item_size;
    int64_t count;
    tspan_dtype dtype;
    uint32_t encoding; /* the source's BYTESWAPPED, CONJUGATED and NEGATED, to be undone */
    int32_t ndim;
    tsi_axis axes[TSPAN_MAX_NDIM];
} tsi_plan;

/* Plans a copy between descriptions of one shape and type with at least one item. */
void tsi_plan_make(const tspan_info *source, const tspan_info *destination, tsi_plan *plan);

/* Brings a plan whose axes were changed back to that form. */
void tsi_plan_tidy(tsi_plan *plan);

#endif
