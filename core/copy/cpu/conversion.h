/* A copy that converts, and the search for an integer that does not fit. */
#ifndef TSI_COPY_CPU_CONVERSION_H
#define TSI_COPY_CPU_CONVERSION_H

#include "copy/cpu/tuning.h"

/* For a plan that tsi_plan_converts. */
void tsi_conversion_run(const tsi_plan *plan, const tsi_tuning *tuning);

/* True if the source has an integer that the destination's type lacks; `bits` then gets it. The
 * same plan always gives the same one. */
bool tsi_conversion_find_overflow(const tsi_plan *plan, const tsi_tuning *tuning, uint64_t *bits);

#endif
