/* What the programs in this folder share. They are not Criterion suites, which start a process for
 * each case, because a framework takes seconds to load. The first failed check ends the program. */
#ifndef NATIVE_HARNESS_H
#define NATIVE_HARNESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#include "tensorspan_bridge.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* The calling thread's, for every call under test. */
extern _Thread_local tspan_error error;

_Noreturn void harness_fail(const char *file, int line, const char *text);
void harness_expect(const char *file, int line, const char *text, int32_t status, int32_t expected,
                    const char *words);

#define CHECK(condition) ((condition) ? (void)0 : harness_fail(__FILE__, __LINE__, #condition))
#define OK(call) harness_expect(__FILE__, __LINE__, #call, (call), TSPAN_OK, "")
#define FAILS(call, status, words) harness_expect(__FILE__, __LINE__, #call, (call), status, words)
#define RUN(test) (puts(#test), fflush(stdout), test())

/* Compound literals for a shape or strides, and for a request. */
#define AXES(...) ((const int64_t[]){__VA_ARGS__})
#define REQUEST(...) (&(const tspan_request){.size = sizeof(tspan_request), __VA_ARGS__})

tspan_bridge *open_bridge(const char *name);

/* Points a function pointer at the published function of the same name. */
#define BIND(bridge, function) ((function) = (__typeof__(function))published(bridge, #function))
void (*published(tspan_bridge *bridge, const char *name))(void);

/* A tensor over the caller's memory. `flags` are the owner's, and `strides` may be NULL. */
tspan_tensor *lend(void *data, tspan_dtype dtype, int32_t ndim, const int64_t *shape,
                   const int64_t *strides, uint32_t flags);

/* How many of those have not been released by their last holder. */
extern atomic_int loans;

/* True if a float32 tensor, in any layout, holds these values in row-major order. */
#define HOLDS(tensor, ...)                                                                         \
    holds(tensor, (const float[]){__VA_ARGS__}, COUNT(((const float[]){__VA_ARGS__})))
bool holds(tspan_tensor *tensor, const float *values, int count);

/* Runs `body` on that many threads at once, and waits for them. */
void on_threads(int count, void *(*body)(void *), void *argument);

int64_t resident_bytes(void);

#endif
