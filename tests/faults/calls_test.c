/* Libraries, kernels and calls on arrays under every fault. */
#include "sweep.h"
#include "tensorspan_call.h"

#define SCALE "void(dim<i32> n, f32 factor, array<f32, n> x, out array<f32, n> y)"

/* Gives 3, 2, 1 on the scene's device, by way of a reversed view that the call has to copy. */
static int32_t make_reversed(scene *made, tspan_tensor **reversed, tspan_error *error) {
    const tspan_stream stream = made->device_type == TSPAN_CUDA ? made->streams[0] : 0;
    TRY(tspan_tensor_empty(AXES(3), 1, TSPAN_FLOAT32,
                           REQUEST(.device_type = made->device_type, .stream = stream),
                           &made->tensors[0], error));
    float *items = memcpy(INFO(made->tensors[0])->data, (float[]){1, 2, 3}, 3 * sizeof(float));
    const tspan_buffer buffer = {sizeof buffer,
                                 1,
                                 items + 2,
                                 AXES(3),
                                 AXES(-4),
                                 TSPAN_FLOAT32,
                                 .device_type = made->device_type};
    return tspan_tensor_from_buffer(&buffer, OWNER(.stream = stream), reversed, error);
}

/* For a kernel this goes through tspan_module_load(), tspan_module_find() and
 * tspan_kernel_launch(). */
static int32_t scale(scene *made, tspan_error *error) {
    const bool on_gpu = made->device_type == TSPAN_CUDA;
    tspan_ffi_library *library;
    const tspan_ffi_function *function;
    TRY(tspan_ffi_library_open(on_gpu ? SAMPLES "kernels.ptx" : SAMPLES "functions.so", &library,
                               error));
    TRY(on_gpu ? tspan_ffi_library_kernel(library, "scale", SCALE, &function, error)
               : tspan_ffi_library_function(library, "scale", SCALE, &function, error));
    TRY(make_reversed(made, &made->tensors[2], error));
    const tspan_ffi_value two = {.type = TSPAN_FFI_I64, .integer = 2};
    const tspan_ffi_value arguments[] = {
        two, {.type = TSPAN_FFI_TENSOR, .pointer = made->tensors[2]}, two, two, two};
    tspan_ffi_value result;
    TRY(tspan_ffi_call_with(function, arguments, on_gpu ? 5 : 2, &result, 1, NULL, error));
    made->tensors[3] = result.pointer;
    TRY(tspan_stream_synchronize(0, INFO(result.pointer)->stream, error));
    EXPECT(*(float *)INFO(result.pointer)->data == 6);
    return TSPAN_OK;
}

static int32_t order_only(scene *made, tspan_error *error) {
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    void *object;
    TRY(tspan_call_allocate(made->tensors[0], NULL, TSPAN_CUDA, AXES(4), 1, TSPAN_INT8,
                            &made->tensors[1], &object, error));
    const tspan_call call = {sizeof call, TSPAN_CUDA, made->tensors, .tensor_count = 2,
                             .written = 2};
    return tspan_call_run(&call, error);
}

Test(faults, calls) {
    ASSERT_SURVIVES(scale, TSPAN_CPU);
    ASSERT_SURVIVES(scale, TSPAN_CUDA);
    ASSERT_SURVIVES(order_only, TSPAN_CUDA);
}
