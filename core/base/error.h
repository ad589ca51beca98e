/* Filling the caller's tspan_error. Each function returns the status, and takes a NULL error. */
#ifndef TSI_BASE_ERROR_H
#define TSI_BASE_ERROR_H

#include "tensorspan.h"

#define TSI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TSI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Returns from the calling function unless `call` gives TSPAN_OK. */
#define TSI_TRY(call)                                                                              \
    do {                                                                                           \
        const int32_t tsi_status_ = (call);                                                        \
        if (TSI_UNLIKELY(tsi_status_ != TSPAN_OK)) {                                               \
            return tsi_status_;                                                                    \
        }                                                                                          \
    } while (0)

/* Ends the message of every refusal that a copy would mend. Bindings replace it by the reason. */
#define TSI_ALLOW_A_COPY "allow a copy with TSPAN_COPY_IF_NEEDED"

/* A name by value, for messages. */
typedef struct tsi_name {
    char text[TSPAN_NAME_SIZE];
} tsi_name;

__attribute__((cold, format(printf, 4, 5))) void
tsi_error_set(tspan_error *error, int32_t status, int32_t code, const char *format, ...);

/* A macro, so that compilers and analysers see which status comes back. */
#define tsi_fail(error, status, ...) (tsi_error_set((error), (status), 0, __VA_ARGS__), (status))

/* A refusal with a TSPAN_REASON_*. The way out follows the message's last "; ". */
#define tsi_refuse(error, reason, ...)                                                             \
    (tsi_error_set((error), TSPAN_REFUSED, (reason), __VA_ARGS__), TSPAN_REFUSED)

#define tsi_fail_null(error, argument) tsi_fail(error, TSPAN_INVALID, "`%s` is NULL", argument)
#define tsi_fail_memory(error, what) tsi_fail(error, TSPAN_NO_MEMORY, "out of memory for %s", what)

/* "<text>: <strerror>", as TSPAN_NO_MEMORY for ENOMEM and TSPAN_SYSTEM otherwise. */
__attribute__((cold, format(printf, 3, 4))) int32_t tsi_fail_errno(tspan_error *error, int code,
                                                                   const char *format, ...);

#endif
