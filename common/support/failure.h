/* Filling a tspan_error from a bridge. Hosts call published functions, so `error` may be NULL. */
#ifndef SUPPORT_FAILURE_H
#define SUPPORT_FAILURE_H

#include "tensorspan.h"

/* Returns from the calling function unless `call` gives TSPAN_OK. */
#define SUPPORT_TRY(call)                                                                          \
    do {                                                                                           \
        const int32_t support_status_ = (call);                                                    \
        if (support_status_ != TSPAN_OK) {                                                         \
            return support_status_;                                                                \
        }                                                                                          \
    } while (0)

/* An argument may be `error->message` itself, to put context around it. */
__attribute__((cold, format(printf, 4, 5))) void
support_error_set(tspan_error *error, int32_t status, int32_t code, const char *format, ...);

/* Macros, so that compilers and analysers see which status comes back. */
#define support_fail(error, status, ...)                                                           \
    (support_error_set((error), (status), 0, __VA_ARGS__), (status))
#define support_fail_null(error, name) support_fail(error, TSPAN_INVALID, "`%s` is NULL", name)
#define support_fail_memory(error, what)                                                           \
    support_fail(error, TSPAN_NO_MEMORY, "out of memory for %s", what)

/* A refusal with a TSPAN_REASON_*, whose message ends with "; " and the way out in C's words. */
#define support_refuse(error, reason, ...)                                                         \
    (support_error_set((error), TSPAN_REFUSED, (reason), __VA_ARGS__), TSPAN_REFUSED)
#define support_refuse_gradients(error)                                                            \
    support_refuse(error, TSPAN_REASON_GRADIENTS,                                                  \
                   "the tensor needs gradients, which would not follow it; give TSPAN_DETACH to "  \
                   "share its values alone")

/* Checks the two parameters behind a signature's T[], where T is a pointer. */
int32_t support_array_check(const void *items, int64_t count, const char *name, tspan_error *error);

#endif
