/* From a plan to the arguments of the kernels that work item by item. No driver is involved. */
#ifndef TSI_COPY_GPU_ITEMS_H
#define TSI_COPY_GPU_ITEMS_H

#include "copy/gpu/launch.h"

/* Gives the rule for a tidy plan of at most TSI_LAUNCH_BYTES, whose items it may make wider. The
 * plan converts or checks real numbers or integers, or else it only moves bytes. The rest of this
 * file takes the plan that it leaves. */
tsi_item_rule tsi_items_prepare(tsi_plan *plan, bool checks);

void tsi_launch_convert(const tsi_plan *plan, tsi_item_rule rule, tsi_launch *launch);

/* True if the plan is small enough to share a launch. */
bool tsi_many_takes(const tsi_plan *plan);

/* An empty `many` has room for any such plan. */
bool tsi_many_has_room(const tsi_many *many, const tsi_plan *plan);
void tsi_many_add(tsi_many *many, const tsi_plan *plan, tsi_item_rule rule);

#endif
