/* Device types, and their names. */
#ifndef TSI_BASE_DEVICE_H
#define TSI_BASE_DEVICE_H

#include <stdbool.h>

#include "base/error.h"

static inline bool tsi_device_is_known(int32_t device_type) {
    return device_type == TSPAN_CPU || device_type == TSPAN_CUDA || device_type == TSPAN_PINNED ||
           device_type == TSPAN_MANAGED;
}

/* True for memory that the CPU is the first to use: CPU and pinned. */
static inline bool tsi_is_host(int32_t device_type) {
    return device_type == TSPAN_CPU || device_type == TSPAN_PINNED;
}

/* Checks a type and an id, which may be TSPAN_ANY_GPU only if `allow_any`. */
int32_t tsi_device_check(int32_t device_type, int32_t device_id, bool allow_any,
                         tspan_error *error);

/* The name of a known device, for messages. TSI_DEVICE lives to the end of its statement. */
tsi_name tsi_device_name(int32_t device_type, int32_t device_id);
#define TSI_DEVICE(device_type, device_id) (tsi_device_name(device_type, device_id).text)

#endif
