#include "base/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"

typedef struct setting {
    const char *variable;
    int64_t least;
    int64_t most;
    _Atomic int64_t value;
} setting;

static setting settings[] = {
    [TSPAN_OPTION_THREADS] = {"TENSORSPAN_THREADS", 0, INT32_MAX, 0},
    [TSPAN_OPTION_STAGING_BYTES] = {"TENSORSPAN_STAGING_BYTES", TSI_LEAST_STAGING_BYTES, INT64_MAX,
                                    INT64_C(128) << 20},
};

enum { OPTION_END = sizeof settings / sizeof *settings };

static int32_t check_option(int32_t option, tspan_error *error) {
    if (option < 1 || option >= OPTION_END) {
        return tsi_fail(error, TSPAN_INVALID, "`option` is %d, which is no TSPAN_OPTION_*", option);
    }
    return TSPAN_OK;
}

int32_t tspan_option_set(int32_t option, int64_t value, tspan_error *error) {
    TSI_TRY(check_option(option, error));
    setting *chosen = &settings[option];
    if (value < chosen->least || value > chosen->most) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`value` is %" PRId64 "; give one from %" PRId64 " to %" PRId64, value,
                        chosen->least, chosen->most);
    }
    atomic_store_explicit(&chosen->value, value, memory_order_relaxed);
    return TSPAN_OK;
}

int32_t tspan_option_get(int32_t option, int64_t *value, tspan_error *error) {
    TSI_TRY(check_option(option, error));
    if (!value) {
        return tsi_fail_null(error, "value");
    }
    *value = tsi_option(option);
    return TSPAN_OK;
}

int64_t tsi_option(int32_t option) {
    return atomic_load_explicit(&settings[option].value, memory_order_relaxed);
}

/* Loading a library cannot fail or print, so a variable that is no valid number leaves the default.
 */
__attribute__((constructor)) static void read_environment(void) {
    for (int32_t option = 1; option < OPTION_END; option++) {
        const char *text = secure_getenv(settings[option].variable);
        if (text) {
            char *end;
            errno = 0;
            const int64_t value = strtoll(text, &end, 10);
            if (errno == 0 && end != text && *end == '\0') {
                tspan_option_set(option, value, NULL);
            }
        }
    }
}
