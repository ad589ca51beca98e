/* What the files of libtensorspan_ffi share. */
#ifndef TSF_INTERNAL_H
#define TSF_INTERNAL_H

#include <ffi.h>
#include <stdbool.h>
#include <stddef.h>

#include "tensorspan_ffi.h"

/* ---- Errors -------------------------------------------------------------------------------- */

/* Returns from the calling function unless `call` gives TSPAN_OK. */
#define TSF_TRY(call)                                                                              \
    do {                                                                                           \
        const int32_t tsf_status_ = (call);                                                        \
        if (tsf_status_ != TSPAN_OK) {                                                             \
            return tsf_status_;                                                                    \
        }                                                                                          \
    } while (0)

__attribute__((cold, format(printf, 3, 4))) void tsf_error_set(tspan_error *error, int32_t status,
                                                               const char *format, ...);

/* Makes `error` describe `status`, if the foreign code that returned it did not. */
__attribute__((cold)) void tsf_error_complete(tspan_error *error, int32_t status, const char *who);

/* A macro, so that compilers and analysers see which status comes back. */
#define tsf_fail(error, status, ...) (tsf_error_set((error), (status), __VA_ARGS__), (status))
#define tsf_fail_null(error, argument) tsf_fail(error, TSPAN_INVALID, "`%s` is NULL", argument)
#define tsf_fail_memory(error, what) tsf_fail(error, TSPAN_NO_MEMORY, "out of memory for %s", what)

/* ---- Functions ----------------------------------------------------------------------------- */

/* Where an argument or result sits among the C parameters. */
typedef struct tsf_place {
    int32_t index;                /* TSF_RETURNED for the C result */
    int32_t count_type;           /* of the C parameter that follows an array, or TSPAN_FFI_NULL */
    tspan_ffi_function *callback; /* the parsed SIG of callback<SIG> */
} tsf_place;

#define TSF_RETURNED (-1)
#define TSF_ABSENT (-2)

struct tspan_ffi_function {
    tspan_ffi_info info;
    void (*address)(void);
    ffi_cif cif;
    bool returns_status;
    int32_t error_index; /* or TSF_ABSENT */
    int32_t c_count;
    ffi_type *c_result;
    ffi_type *c_types[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_parameter arguments[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_parameter results[TSPAN_FFI_MAX_PARAMETERS + 1];
    tsf_place argument_places[TSPAN_FFI_MAX_PARAMETERS];
    tsf_place result_places[TSPAN_FFI_MAX_PARAMETERS + 1];
    char text[]; /* every string above */
};

/* Parses and prepares a signature, with no address yet. */
int32_t tsf_function_new(const char *name, const char *signature, const char *summary,
                         tspan_ffi_function **function, tspan_error *error);

/* Which argument names the bridge of the object at a place's `index`; -1 for the function's own. */
int32_t tsf_bridge_argument(const tspan_ffi_function *function, int32_t index);

/* Whether a call that is made for one would suit the other. */
bool tsf_function_matches(const tspan_ffi_function *left, const tspan_ffi_function *right);

/* Room for the names and details in a signature of this length, each with its NUL. */
#define TSF_POOL_SIZE(length) ((length) + 2 * (size_t)(TSPAN_FFI_MAX_PARAMETERS + 2))

/* Fills a zeroed function from its info.signature. Strings go into `pool`. */
int32_t tsf_signature_parse(tspan_ffi_function *function, char *pool, tspan_error *error);

extern const tspan_function tsf_core_functions[];
extern const int32_t tsf_core_function_count;

const tspan_ffi_function *tsf_closure_function(const tspan_ffi_closure *closure);

/* ---- Values -------------------------------------------------------------------------------- */

/* One C argument or result. Every member starts at the cell's address, in either byte order. */
typedef union tsf_cell {
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    double f64;
    void *pointer;
    ffi_arg widened; /* how libffi passes a result that is narrower than a register */
} tsf_cell;

/* Whose value is being converted, for the message if it does not fit. */
typedef struct tsf_site {
    const tspan_ffi_function *function;
    const tspan_ffi_parameter *parameter;
    const char *role;     /* "argument" or "result" */
    int32_t position;     /* from 0 */
    int64_t item;         /* from 0 within a list, else -1 */
    tspan_bridge *bridge; /* that objects must suit */
} tsf_site;

/* TSPAN_INVALID, with the site's description before the text. */
__attribute__((cold, format(printf, 3, 4))) void
tsf_site_error(const tsf_site *site, tspan_error *error, const char *format, ...);
#define tsf_site_fail(site, error, ...) (tsf_site_error(site, error, __VA_ARGS__), TSPAN_INVALID)
#define tsf_site_fail_type(site, error, wanted, value)                                             \
    tsf_site_fail(site, error, "must be %s, not %s", tspan_ffi_type_name(wanted),                  \
                  tspan_ffi_type_name((value)->type))

static inline bool tsf_type_is_integer(int32_t type) {
    return type >= TSPAN_FFI_I32 && type <= TSPAN_FFI_DTYPE;
}

static inline bool tsf_type_is_number(int32_t type) {
    return type >= TSPAN_FFI_I32 && type <= TSPAN_FFI_F64;
}

/* Whether a result of this type has to be released. */
static inline bool tsf_type_is_resource(int32_t type) {
    return type == TSPAN_FFI_TENSOR || type == TSPAN_FFI_OBJECT ||
           (type >= TSPAN_FFI_CHANNEL && type <= TSPAN_FFI_MESSAGE);
}

ffi_type *tsf_type_to_ffi(int32_t type);

/* Checks a value against a number or pointer type, and writes its C form. */
int32_t tsf_value_store(const tspan_ffi_value *value, int32_t type, const tsf_site *site,
                        tsf_cell *cell, tspan_error *error);

/* The value of the C number or pointer at `from`. */
tspan_ffi_value tsf_value_load(int32_t type, const void *from, tspan_bridge *bridge);

/* Finishes what tspan_ffi_value_release_later queued. */
void tsf_release_queued(void);

#endif
