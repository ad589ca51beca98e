#include "support/failure.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Hosts decode messages as UTF-8, so a cut must not leave half a character. */
static void end_with_ellipsis(char *text, size_t size) {
    size_t end = size - sizeof "...";
    while (end > 0 && ((unsigned char)text[end] & 0xC0U) == 0x80U) {
        end--;
    }
    memcpy(text + end, "...", sizeof "...");
}

void support_error_set(tspan_error *error, int32_t status, int32_t code, const char *format, ...) {
    if (error == NULL) {
        return;
    }
    tspan_error filled = {.status = status, .code = code};
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(filled.message, sizeof filled.message, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof filled.message) {
        end_with_ellipsis(filled.message, sizeof filled.message);
    }
    *error = filled;
}

int32_t support_array_check(const void *items, int64_t count, const char *name,
                            tspan_error *error) {
    if (count < 0) {
        return support_fail(error, TSPAN_INVALID, "`%s` has the count %" PRId64, name, count);
    }
    if (count > 0 && items == NULL) {
        return support_fail_null(error, name);
    }
    for (int64_t i = 0; i < count; i++) {
        const void *item;
        memcpy(&item, (const char *)items + (size_t)i * sizeof item, sizeof item);
        if (item == NULL) {
            return support_fail(error, TSPAN_INVALID, "`%s[%" PRId64 "]` is NULL", name, i);
        }
    }
    return TSPAN_OK;
}
