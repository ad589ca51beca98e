#include "base/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[] = {
    [TSPAN_CPU] = "cpu",
    [TSPAN_CUDA] = "cuda",
    [TSPAN_PINNED] = "pinned",
    [TSPAN_MANAGED] = "managed",
};

int32_t tsi_device_check(int32_t device_type, int32_t device_id, bool allow_any,
                         tspan_error *error) {
    if (!tsi_device_is_known(device_type)) {
        return tsi_fail(error, device_type > 0 ? TSPAN_REFUSED : TSPAN_INVALID,
                        "`device_type` is %d; tensorspan carries CPU (1), CUDA (2), pinned (3) and "
                        "managed (13) memory, so move the tensor to one of those",
                        device_type);
    }
    const bool has_id = device_type == TSPAN_CUDA || device_type == TSPAN_MANAGED;
    if (has_id && device_id < (allow_any ? TSPAN_ANY_GPU : 0)) {
        return tsi_fail(error, TSPAN_INVALID, "`device_id` is %d; GPUs count from 0", device_id);
    }
    return TSPAN_OK;
}

tsi_name tsi_device_name(int32_t device_type, int32_t device_id) {
    tsi_name name;
    if (device_type == TSPAN_CUDA && device_id >= 0) {
        snprintf(name.text, sizeof name.text, "cuda:%d", device_id);
    } else {
        snprintf(name.text, sizeof name.text, "%s", names[device_type]);
    }
    return name;
}

int32_t tspan_device_name(int32_t device_type, int32_t device_id, char *name, tspan_error *error) {
    if (!name) {
        return tsi_fail_null(error, "name");
    }
    TSI_TRY(tsi_device_check(device_type, device_id, true, error));
    snprintf(name, TSPAN_NAME_SIZE, "%s", TSI_DEVICE(device_type, device_id));
    return TSPAN_OK;
}

int32_t tspan_device_parse(const char *name, int32_t *device_type, int32_t *device_id,
                           tspan_error *error) {
    if (!name || !device_type || !device_id) {
        return tsi_fail_null(error, !name ? "name" : !device_type ? "device_type" : "device_id");
    }
    for (int32_t type = 0; type <= TSPAN_MANAGED; type++) {
        if (names[type] && strcmp(strcmp(name, "gpu") ? name : "cuda", names[type]) == 0) {
            *device_type = type;
            *device_id = type == TSPAN_CUDA || type == TSPAN_MANAGED ? TSPAN_ANY_GPU : 0;
            return TSPAN_OK;
        }
    }
    const size_t prefix = strncmp(name, "cuda:", 5) == 0  ? 5
                          : strncmp(name, "gpu:", 4) == 0 ? 4
                                                          : 0;
    if (prefix && name[prefix] >= '0' && name[prefix] <= '9') {
        char *end;
        const unsigned long long id = strtoull(name + prefix, &end, 10);
        if (*end == '\0' && id <= INT32_MAX) {
            *device_type = TSPAN_CUDA;
            *device_id = (int32_t)id;
            return TSPAN_OK;
        }
    }
    return tsi_fail(error, TSPAN_INVALID,
                    "unknown device \"%.100s\"; use \"cpu\", \"pinned\", \"cuda\" or \"cuda:N\"",
                    name);
}
