#ifndef TSI_BASE_OPTIONS_H
#define TSI_BASE_OPTIONS_H

#include "tensorspan.h"

/* The least TSPAN_OPTION_STAGING_BYTES that can be set. */
#define TSI_LEAST_STAGING_BYTES (INT64_C(1) << 20)

/* The value of a valid TSPAN_OPTION_*. */
int64_t tsi_option(int32_t option);

#endif
