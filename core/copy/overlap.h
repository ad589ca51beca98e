/* Whether items share bytes, within one tensor or between two. */
#ifndef TSI_COPY_OVERLAP_H
#define TSI_COPY_OVERLAP_H

#include "tensorspan.h"

/* The exact answer is NP-hard, so the search is bounded. Slices, steps, flips and permutations of a
 * dense array never come near the bound. */
enum tsi_overlap { TSI_DISJOINT, TSI_OVERLAPS, TSI_UNDECIDED };

/* These take tensors with at least one item. */
enum tsi_overlap tsi_overlap_within(const tspan_info *info);
enum tsi_overlap tsi_overlap_between(const tspan_info *first, const tspan_info *second);

/* The tensor's bytes lie in [start, end). */
void tsi_overlap_bounds(const tspan_info *info, uintptr_t *start, uintptr_t *end);

#endif
