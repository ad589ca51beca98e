/* Copies within memory that the CPU can reach. */
#ifndef TSI_COPY_HOST_H
#define TSI_COPY_HOST_H

#include "copy/plan.h"

/* Runs a plan, on as many threads as the options allow and the size repays. Cannot fail: without
 * memory or threads it takes a slower path. */
void tsi_host_copy(const tsi_plan *plan);

#endif
