/* What the files of libtensorspan_ffi share. */
#ifndef TSF_INTERNAL_H
#define TSF_INTERNAL_H

#include <ffi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "tensorspan_call.h"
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

/* Puts "`who`: `what`: " before the message of a failure, and returns its status. */
__attribute__((cold)) int32_t tsf_error_prefix(tspan_error *error, int32_t status, const char *who,
                                               const char *what);

/* A loop in which `i` is the position of each bit that is set. */
#define TSF_EACH_BIT(i, mask)                                                                      \
    for (uint32_t rest_ = (mask), i; rest_ && ((i) = __builtin_ctz(rest_), true);                  \
         rest_ &= rest_ - 1)

/* ---- Types (types.c) ----------------------------------------------------------------------- */

enum tsf_trait {
    TSF_INTEGER = 0x001,
    TSF_REAL = 0x002,
    TSF_NUMBER = TSF_INTEGER | TSF_REAL,
    TSF_SIGNED = 0x004,
    TSF_RESOURCE = 0x008,      /* a result of this type has to be released */
    TSF_SPAN = 0x010,          /* an address and a count */
    TSF_WORD = 0x020,          /* its name is a type in signatures */
    TSF_RESULT = 0x040,        /* a function may give it */
    TSF_CLOSURE_TAKES = 0x080, /* a callback may take it */
    TSF_CLOSURE_GIVES = 0x100, /* a callback may give it */
};

typedef struct tsf_type {
    const char *name;
    uint32_t traits;
    ffi_type *c_type;
    tspan_dtype dtype; /* of an array of these, if there can be one */
    int32_t widened;   /* the type of the values that the library gives for it, if another */
} tsf_type;

#define TSF_TYPE_COUNT (TSPAN_FFI_ANY + 1)

extern const tsf_type tsf_types[TSF_TYPE_COUNT];

/* Whether a type has any of these traits. A number that is no type has none. */
static inline bool tsf_type_is(int32_t type, uint32_t traits) {
    return (uint32_t)type < TSF_TYPE_COUNT && (tsf_types[type].traits & traits);
}

/* Of an integer type. */
static inline uint64_t tsf_type_largest(int32_t type) {
    const size_t bits = 8 * tsf_types[type].c_type->size - tsf_type_is(type, TSF_SIGNED);
    return type == TSPAN_FFI_BOOL ? 1 : UINT64_MAX >> (64 - bits);
}

/* ---- Functions ----------------------------------------------------------------------------- */

/* Where an argument or result sits among the C parameters. */
typedef struct tsf_place {
    int32_t index;                /* TSF_RETURNED for the C result */
    int32_t count_type;           /* of the C parameter that follows an array, or TSPAN_FFI_NULL */
    tspan_ffi_function *callback; /* the parsed SIG of callback<SIG> */
} tsf_place;

#define TSF_RETURNED (-1)
#define TSF_ABSENT (-2)

/* Whose value is being converted, for the message if it does not fit. */
typedef struct tsf_site {
    const tspan_ffi_function *function;
    const tspan_ffi_parameter *parameter;
    const char *role;     /* "argument", "output" or "result" */
    int32_t position;     /* from 0 */
    int64_t item;         /* from 0 within a list, else -1 */
    tspan_bridge *bridge; /* that objects must suit */
} tsf_site;

/* A C parameter that the shapes give. */
typedef struct tsf_dim {
    tspan_ffi_extent source;
    int32_t type;
    int32_t index; /* among the C parameters */
} tsf_dim;

typedef struct tsf_frame tsf_frame;

/* What tspan_call_run runs. Its context is the call's frame. */
typedef int32_t tsf_invoker(void *frame, int32_t device_id, tspan_stream stream,
                            tspan_error *error);

struct tspan_ffi_function {
    tspan_ffi_info info;
    tsf_invoker *invoke;
    union { /* what it invokes */
        void (*address)(void);
        tspan_kernel *kernel;
        void *tvm_function;
    };
    atomic_bool kernel_is_checked;   /* the driver has seen that its parameters are as declared */
    struct tspan_ffi_function *next; /* in its library */
    int32_t device_type;             /* where its arrays must be; 0 if the first one decides */
    ffi_cif cif;
    bool fits_in_registers;
    uint8_t registers[TSPAN_FFI_MAX_PARAMETERS]; /* if so, that of each C parameter */
    bool returns_status;
    int32_t error_index; /* or TSF_ABSENT */
    int32_t c_count;
    ffi_type *c_result;
    ffi_type *c_types[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_parameter arguments[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_parameter results[TSPAN_FFI_MAX_PARAMETERS + 1];
    tsf_place argument_places[TSPAN_FFI_MAX_PARAMETERS];
    tsf_place result_places[TSPAN_FFI_MAX_PARAMETERS + 1];
    int32_t declared_count; /* the arguments that the signature has, which come first */
    int32_t array_count;    /* among arguments and results */
    uint32_t array_mask;    /* a bit for each of those arguments that is an array */
    uint32_t other_mask;    /* and for each that is not */
    uint32_t stream_mask;   /* a bit for each C parameter that gets the call's CUstream */
    int32_t dim_count;
    tsf_dim dims[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_array argument_arrays[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_array result_arrays[TSPAN_FFI_MAX_PARAMETERS + 1];
    tspan_ffi_extent extents[]; /* of those arrays, and then every string above */
};

/* Parses and prepares a signature, as a C function with no address yet. */
int32_t tsf_function_new(const char *name, const char *signature, const char *summary,
                         tspan_ffi_function **function, tspan_error *error);

/* Which argument names the bridge of the object at a place's `index`; -1 for the function's own. */
int32_t tsf_bridge_argument(const tspan_ffi_function *function, int32_t index);

/* Whether a call that is made for one would suit the other. */
bool tsf_function_matches(const tspan_ffi_function *left, const tspan_ffi_function *right);

/* Room for the names and details in a signature of this length, each with its NUL. The name of an
 * extent is kept twice. */
#define TSF_POOL_SIZE(length) (2 * ((length) + TSPAN_FFI_MAX_PARAMETERS + 2))

/* tspan_ffi_prepare's refusal of a function whose objects would have no bridge. */
int32_t tsf_function_check_bridge(const tspan_ffi_function *function, tspan_error *error);

/* Fills a zeroed function from its info.signature. It has an extent for each comma in that, and
 * strings go into `pool`. */
int32_t tsf_signature_parse(tspan_ffi_function *function, char *pool, tspan_error *error);

extern const tspan_function tsf_core_functions[];
extern const int32_t tsf_core_function_count;

const tspan_ffi_function *tsf_closure_function(const tspan_ffi_closure *closure);

/* ---- Values -------------------------------------------------------------------------------- */

/* One C argument or result. Every member starts at the cell's address, in either byte order. */
typedef union tsf_cell {
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    float f32;
    int64_t i64;
    double f64;
    void *pointer;
    ffi_arg widened; /* how libffi passes a result that is narrower than a register */
} tsf_cell;

/* TSPAN_INVALID, with the site's description before the text. */
__attribute__((cold, format(printf, 3, 4))) void
tsf_site_error(const tsf_site *site, tspan_error *error, const char *format, ...);
#define tsf_site_fail(site, error, ...) (tsf_site_error(site, error, __VA_ARGS__), TSPAN_INVALID)
#define tsf_site_fail_type(site, error, wanted, value)                                             \
    tsf_site_fail(site, error, "must be %s, not %s", tspan_ffi_type_name(wanted),                  \
                  tspan_ffi_type_name((value)->type))

/* Gives the error of a failed step the site's description, and returns its status. */
__attribute__((cold)) int32_t tsf_site_prefix(const tsf_site *site, int32_t status,
                                              tspan_error *error);

/* Writes an integer of this size. In little-endian order the cell also holds all of `bits`, which
 * is how a register passes it. */
static inline void tsf_cell_set(tsf_cell *cell, size_t size, uint64_t bits) {
    cell->i64 = (int64_t)bits;
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
        return;
    }
    switch (size) {
    case 1:
        cell->u8 = (uint8_t)bits;
        break;
    case 2:
        cell->u16 = (uint16_t)bits;
        break;
    case 4:
        cell->u32 = (uint32_t)bits;
        break;
    default:
        break;
    }
}

/* Whether libffi passes a result of this type in a whole register. */
static inline bool tsf_is_widened(const ffi_type *type) {
    return type->size < sizeof(ffi_arg) && type != &ffi_type_float && type != &ffi_type_void;
}

/* Checks a value against a number or pointer type, and writes its C form. */
int32_t tsf_value_store(const tspan_ffi_value *value, int32_t type, const tsf_site *site,
                        tsf_cell *cell, tspan_error *error);

/* The value of the C number or pointer at `from`. */
tspan_ffi_value tsf_value_load(int32_t type, const void *from, tspan_bridge *bridge);

/* registers.c. The second takes a function for which the first has succeeded, and gives its result
 * as ffi_call would. */
bool tsf_assign_registers(tspan_ffi_function *function);
tsf_cell tsf_call_in_registers(const tspan_ffi_function *function, const tsf_cell *cells);

/* Finishes what tspan_ffi_value_release_later queued. */
void tsf_release_queued(void);

#endif
