/* Short ways to write values, and to call the test bridge's functions with them. */
#ifndef TESTS_FFI_CALLING_H
#define TESTS_FFI_CALLING_H

#include <criterion/criterion.h>
#include <string.h>

#include "tensorspan_ffi.h"

#define NONE ((tspan_ffi_value){0})
#define I64(number) ((tspan_ffi_value){.type = TSPAN_FFI_I64, .integer = (number)})
#define U64(number) ((tspan_ffi_value){.type = TSPAN_FFI_U64, .integer = (int64_t)(number)})
#define F64(number) ((tspan_ffi_value){.type = TSPAN_FFI_F64, .real = (number)})
#define SIZED(kind, address, count)                                                                \
    ((tspan_ffi_value){.type = TSPAN_FFI_##kind, .pointer = (address), .integer = (count)})
#define POINTER(kind, address) SIZED(kind, address, 0)
#define VALUES(...) ((tspan_ffi_value[]){__VA_ARGS__})
#define COUNT(...) ((int32_t)(sizeof VALUES(__VA_ARGS__) / sizeof(tspan_ffi_value)))
#define LIST(...) SIZED(LIST, VALUES(__VA_ARGS__), COUNT(__VA_ARGS__))

static tspan_error error;
static tspan_ffi_value results[4];

#define OK(call) cr_assert((call) == TSPAN_OK, "%s", error.message)
#define FAILS(expected, text, call)                                                                \
    do {                                                                                           \
        error = (tspan_error){0};                                                                  \
        cr_assert((call) == (expected) && error.status == (expected), "%s", error.message);        \
        cr_assert(strstr(error.message, text), "\"%s\" is not in: %s", text, error.message);       \
    } while (0)
#define INVALID(text, call) FAILS(TSPAN_INVALID, text, call)

static inline tspan_bridge *test_bridge(void) {
    tspan_bridge *bridge;
    OK(tspan_bridge_open("ffi_test", &bridge, &error));
    return bridge;
}

/* A name that starts with tspan_ is the core's. */
static inline int32_t call_by_name(const char *name, const tspan_ffi_value *arguments,
                                   int32_t count) {
    const tspan_ffi_function *function;
    OK(tspan_ffi_find(strncmp(name, "tspan_", 6) != 0 ? test_bridge() : NULL, name, &function,
                      &error));
    return tspan_ffi_call(function, arguments, count, results, 4, &error);
}

#define CALL(name, ...) call_by_name(name, VALUES(__VA_ARGS__), COUNT(__VA_ARGS__))

/* The first result of a call that must succeed. */
static inline tspan_ffi_value first_result(int32_t status) {
    OK(status);
    return results[0];
}

#define GET(name, ...) first_result(CALL(name, __VA_ARGS__))

#endif
