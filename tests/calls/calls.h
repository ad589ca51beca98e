/* Short ways to load the samples, and to make tensors for them. */
#ifndef TESTS_CALLS_CALLS_H
#define TESTS_CALLS_CALLS_H

#include "fake_cuda.h"
#include "ffi/calling.h"

#define SAXPY "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"
#define SCALE "void(dim<i32> n, f32 factor, array<f32, n> x, out array<f32, n> y)"

#define TENSOR(tensor) POINTER(TENSOR, tensor)
#define RUN(function, ...)                                                                         \
    tspan_ffi_call(function, VALUES(__VA_ARGS__), COUNT(__VA_ARGS__), results, 4, &error)
#define ITEMS(tensor) ((float *)tspan_tensor_info(tensor)->data)

static inline tspan_ffi_library *library(const char *path) {
    tspan_ffi_library *opened;
    OK(tspan_ffi_library_open(path, &opened, &error));
    return opened;
}

static inline const tspan_ffi_function *function_of(const char *path, const char *name,
                                                    const char *signature) {
    const tspan_ffi_function *found;
    OK((strstr(path, ".ptx") ? tspan_ffi_library_kernel : tspan_ffi_library_function)(
        library(path), name, signature, &found, &error));
    return found;
}

/* Tensors that the test's end releases. */
static tspan_tensor *kept[32];
static int kept_count;

static inline tspan_tensor *keep(tspan_tensor *tensor) {
    return kept[kept_count++] = tensor;
}

/* As a suite's `.fini`. Criterion only warns of an assertion there, so this ends the test hard. */
static inline void release_kept(void) {
    while (kept_count > 0) {
        tspan_tensor_release(kept[--kept_count]);
    }
    if (tspan_collect(1) != 0 || fake_cuda_count("misuses") != 0) {
        __builtin_trap();
    }
}

static inline tspan_tensor *import(tspan_buffer buffer, tspan_owner owner) {
    tspan_tensor *tensor;
    buffer.size = sizeof buffer;
    buffer.dtype = buffer.dtype ? buffer.dtype : TSPAN_FLOAT32;
    owner.size = sizeof owner;
    OK(tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error));
    return keep(tensor);
}

static inline tspan_tensor *vector(float *items, int64_t count) {
    return import((tspan_buffer){.data = items, .ndim = 1, .shape = &count}, (tspan_owner){0});
}

static inline void keep_stream(void *stream) {
    (void)stream;
}

/* Four zeros, whose work is on `stream`; NULL for none. */
static inline tspan_tensor *gpu_vector(int32_t device_type, int32_t gpu, void *stream) {
    void *data = fake_cuda_alloc(gpu, device_type, 4 * sizeof(float));
    return import((tspan_buffer){.data = data,
                                 .ndim = 1,
                                 .shape = &(int64_t){4},
                                 .device_type = device_type,
                                 .device_id = gpu},
                  (tspan_owner){.context = data,
                                .release = fake_cuda_free,
                                .stream = stream ? (intptr_t)stream : TSPAN_STREAM_HOST,
                                .stream_release = stream ? keep_stream : NULL});
}

/* Queues a write of 1, 2, 3, 4. */
static inline void count_on(void *stream, const tspan_tensor *tensor) {
    static const float counting[] = {1, 2, 3, 4};
    fake_cuda_copy(tspan_tensor_info(tensor)->device_id, stream, ITEMS(tensor), counting,
                   sizeof counting);
}

#endif
