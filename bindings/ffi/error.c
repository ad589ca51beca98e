#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

int32_t tsf_error_prefix(tspan_error *error, int32_t status, const char *who, const char *what) {
    if (error) {
        char cause[sizeof error->message];
        memcpy(cause, error->message, sizeof cause);
        const int32_t code = error->code;
        tsf_error_set(error, status, "%s: %s: %s", who, what, cause);
        error->code = code;
    }
    return status;
}

typedef struct site_name {
    char text[200];
} site_name;

/* As "item 2 of argument 1 (shape)". */
static site_name name_site(const tsf_site *site) {
    char item[40] = "";
    if (site->item >= 0) {
        snprintf(item, sizeof item, "item %" PRId64 " of ", site->item + 1);
    }
    const char *name = site->parameter->name;
    site_name named;
    snprintf(named.text, sizeof named.text, "%s%s %" PRId32 "%s%.100s%s", item, site->role,
             site->position + 1, *name ? " (" : "", name, *name ? ")" : "");
    return named;
}

int32_t tsf_site_prefix(const tsf_site *site, int32_t status, tspan_error *error) {
    return tsf_error_prefix(error, status, site->function->info.name, name_site(site).text);
}

void tsf_site_error(const tsf_site *site, tspan_error *error, const char *format, ...) {
    char problem[400];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);

    const tspan_ffi_info *info = &site->function->info;
    tsf_error_set(error, TSPAN_INVALID, "%s: %s %s%s%s", info->name, name_site(site).text, problem,
                  *info->signature ? "; the signature is " : "", info->signature);
}
