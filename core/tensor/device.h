/* Devices, and their names. */
#ifndef TSI_TENSOR_DEVICE_H
#define TSI_TENSOR_DEVICE_H

#include <stdbool.h>

#include "tensor/dtype.h"

static inline bool tsi_device_is_known(int32_t device_type) {
    return device_type == TSPAN_CPU || device_type == TSPAN_CUDA || device_type == TSPAN_PINNED ||
           device_type == TSPAN_MANAGED;
}

/* Checks a type and an id, which may be TSPAN_ANY_GPU only if `allow_any`. */
int32_t tsi_device_check(int32_t device_type, int32_t device_id, bool allow_any,
                         tspan_error *error);

/* The name of a known device, as TSI_DTYPE gives a type's. */
tsi_name tsi_device_name(int32_t device_type, int32_t device_id);
#define TSI_DEVICE(device_type, device_id) (tsi_device_name(device_type, device_id).text)

#endif
