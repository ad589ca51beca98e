#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define TEXT(token) #token
#define NUMBER(macro) TEXT(macro)

const char *tspan_version(void) {
    return NUMBER(TSPAN_VERSION_MAJOR) "." NUMBER(TSPAN_VERSION_MINOR) "." NUMBER(
        TSPAN_VERSION_PATCH);
}

const char *tspan_status_name(int32_t status) {
    static const char *const names[] = {
        [TSPAN_OK] = "ok",
        [TSPAN_INVALID] = "invalid",
        [TSPAN_REFUSED] = "refused",
        [TSPAN_NOT_A_TENSOR] = "not_a_tensor",
        [TSPAN_NO_MEMORY] = "no_memory",
        [TSPAN_DRIVER] = "driver",
        [TSPAN_CAPTURING] = "capturing",
        [TSPAN_NOT_FOUND] = "not_found",
        [TSPAN_FRAMEWORK] = "framework",
        [TSPAN_SYSTEM] = "system",
        [TSPAN_TIMEOUT] = "timeout",
        [TSPAN_CLOSED] = "closed",
        [TSPAN_INTERRUPTED] = "interrupted",
        [TSPAN_PROTOCOL] = "protocol",
    };
    return (uint32_t)status < sizeof names / sizeof *names ? names[status] : "unknown";
}

void tsi_error_set(tspan_error *error, int32_t status, int32_t code, const char *format, ...) {
    if (!error) {
        return;
    }
    error->status = status;
    error->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

int32_t tsi_fail_errno(tspan_error *error, int code, const char *format, ...) {
    const int32_t status = code == ENOMEM ? TSPAN_NO_MEMORY : TSPAN_SYSTEM;
    char text[sizeof error->message - 128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tsi_error_set(error, status, code, "%s: %s", text, strerror(code));
    return status;
}
