/* Assertions and small tensors for the core's Criterion suites. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <string.h>

#include "fake_cuda.h"
#include "tensorspan.h"

/* The calls in these macros pass &error. */
#define ASSERT_OK(call)                                                                            \
    do {                                                                                           \
        tspan_error error = {0};                                                                   \
        const int32_t status_ = (call);                                                            \
        cr_assert_eq(status_, TSPAN_OK, "%s: %s", #call, error.message);                           \
    } while (0)

#define ASSERT_FAILS(call, expected, words)                                                        \
    do {                                                                                           \
        tspan_error error = {0};                                                                   \
        const int32_t status_ = (call);                                                            \
        cr_assert(status_ == (expected) && error.status == (expected) &&                           \
                      strstr(error.message, words),                                                \
                  "%s gave %s \"%s\", not %s with \"%s\"", #call, tspan_status_name(status_),      \
                  error.message, tspan_status_name(expected), words);                              \
    } while (0)

#define AXES(...) ((const int64_t[]){__VA_ARGS__})
#define BUFFER(...) (&(tspan_buffer){.size = sizeof(tspan_buffer), __VA_ARGS__})
#define OWNER(...) (&(tspan_owner){.size = sizeof(tspan_owner), __VA_ARGS__})
#define REQUEST(...) (&(tspan_request){.size = sizeof(tspan_request), __VA_ARGS__})
#define INFO(tensor) tspan_tensor_info(tensor)

/* A release function whose context is the int that counts its calls. */
static inline void count_call(void *counter) {
    ++*(int *)counter;
}

#define COUNTED(counter) .context = (counter), .release = count_call

static inline tspan_tensor *must_import(const tspan_buffer *buffer, const tspan_owner *owner) {
    tspan_tensor *tensor = NULL;
    ASSERT_OK(tspan_tensor_from_buffer(buffer, owner, &tensor, &error));
    return tensor;
}

static inline tspan_tensor *must_require(tspan_tensor *source, const tspan_request *request) {
    tspan_tensor *tensor = NULL;
    ASSERT_OK(tspan_tensor_require(source, request, &tensor, &error));
    return tensor;
}

/* `count` float32 items, `stride` bytes apart, on the CPU. */
static inline tspan_tensor *host_vector(void *data, int64_t count, int64_t stride,
                                        const tspan_owner *owner) {
    return must_import(BUFFER(.data = data, .ndim = 1, .shape = &count, .strides = &stride,
                              .dtype = TSPAN_FLOAT32),
                       owner);
}

enum { GPU_BYTES = 64 };

/* GPU_BYTES uint8 items in memory that fake_cuda_alloc gave. */
static inline tspan_tensor *gpu_vector(void *data, int32_t device_type, int32_t gpu,
                                       const tspan_owner *owner) {
    return must_import(BUFFER(.data = data, .ndim = 1, .shape = AXES(GPU_BYTES),
                              .dtype = TSPAN_UINT8, .device_type = device_type, .device_id = gpu),
                       owner);
}

static inline tspan_stream stream_of(void *handle) {
    return tspan_stream_from_cuda(handle);
}

/* As a suite's `.fini`. Criterion only warns of an assertion there, so this ends the test hard. */
static inline void require_clean_driver(void) {
    if (fake_cuda_count("misuses") != 0) {
        __builtin_trap();
    }
}

#endif
