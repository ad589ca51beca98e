#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

void tsf_error_set(tspan_error *error, int32_t status, const char *format, ...) {
    if (!error) {
        return;
    }
    error->status = status;
    error->code = 0;
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
}

void tsf_error_complete(tspan_error *error, int32_t status, const char *who) {
    if (error->status == TSPAN_OK) {
        error->code = 0;
    }
    error->status = status;
    if (error->message[0] == '\0') {
        snprintf(error->message, sizeof error->message,
                 "%s failed with the status %" PRId32 " (%s) and gave no reason", who, status,
                 tspan_status_name(status));
    }
}

void tsf_site_error(const tsf_site *site, tspan_error *error, const char *format, ...) {
    char problem[400];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);

    char item[40] = "";
    if (site->item >= 0) {
        snprintf(item, sizeof item, "item %" PRId64 " of ", site->item + 1);
    }
    const char *name = site->parameter->name;
    const tspan_ffi_info *info = &site->function->info;
    tsf_error_set(error, TSPAN_INVALID, "%s: %s%s %" PRId32 "%s%s%s %s; the signature is %s",
                  info->name, item, site->role, site->position + 1, *name ? " (" : "", name,
                  *name ? ")" : "", problem, info->signature);
}
