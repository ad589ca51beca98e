/* Copies within memory that the CPU can reach. */
#ifndef TSI_COPY_HOST_H
#define TSI_COPY_HOST_H

#include "copy/plan.h"

/* Runs a plan, on as many threads as the options allow and the size repays. Cannot fail: without
 * memory or threads it takes a slower path. Types that differ must have passed
 * tsi_convert_check, and an integer that tsi_convert_check_range would refuse wraps around. */
void tsi_host_copy(const tsi_plan *plan);

#endif
