/* Kernels on the fake driver, where a missing wait reads stale data every time. */
#include "calls.h"
#include "tensorspan_call.h"

#define LAUNCH I64(2), I64(3), I64(0)

static const tspan_ffi_function *saxpy, *scale;
static void *first, *second;

static void set_up(void) {
    saxpy = function_of(SAMPLES "saxpy.ptx", "saxpy", SAXPY);
    scale = function_of(SAMPLES "kernels.ptx", "scale", SCALE);
    first = fake_cuda_stream_create(0);
    second = fake_cuda_stream_create(0);
}

TestSuite(kernel, .init = set_up, .fini = release_kept);

Test(kernel, both_streams_are_ordered_before_and_after_with_no_host_wait) {
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 0, first);
    tspan_tensor *y = gpu_vector(TSPAN_CUDA, 0, second);
    count_on(first, x);
    count_on(second, y);
    OK(RUN(saxpy, I64(10), TENSOR(x), TENSOR(y), LAUNCH));
    OK(RUN(saxpy, I64(10), TENSOR(x), TENSOR(y), LAUNCH));
    cr_assert(fake_cuda_count("host waits") == 0 && ITEMS(y)[3] == 0);
    fake_cuda_finish(0, second);
    cr_assert(ITEMS(y)[0] == 21 && ITEMS(y)[3] == 84);
}

Test(kernel, a_later_write_to_an_input_waits_for_the_read) {
    const tspan_ffi_function *reversed = function_of(
        SAMPLES "saxpy.ptx", "saxpy", "void(dim n, f32, mut array<f32, n> x, array<f32, n>)");
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 0, first);
    tspan_tensor *y = gpu_vector(TSPAN_CUDA, 0, second);
    OK(RUN(reversed, I64(1), TENSOR(x), TENSOR(y), LAUNCH));
    int32_t idle;
    OK(tspan_stream_query(0, (intptr_t)second, &idle, &error));
    cr_assert(!idle);
}

Test(kernel, one_stream_needs_no_event) {
    OK(RUN(saxpy, I64(1), TENSOR(gpu_vector(TSPAN_CUDA, 0, first)),
           TENSOR(gpu_vector(TSPAN_CUDA, 0, first)), LAUNCH));
    cr_assert(fake_cuda_count("saxpy") == 1 && fake_cuda_count("cuEventRecord") == 0);
}

Test(kernel, a_tensor_with_no_stream_is_complete_on_return) {
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 0, first);
    tspan_tensor *y = gpu_vector(TSPAN_PINNED, 0, NULL);
    count_on(first, x);
    OK(RUN(saxpy, I64(2), TENSOR(x), TENSOR(y), LAUNCH));
    cr_assert(ITEMS(y)[3] == 8);
}

Test(kernel, a_read_only_one_is_only_kept_alive) {
    void *data = fake_cuda_alloc(0, TSPAN_CUDA, 16);
    import(
        (tspan_buffer){.data = data, .ndim = 1, .shape = &(int64_t){4}, .device_type = TSPAN_CUDA},
        (tspan_owner){0, TSPAN_READONLY, data, fake_cuda_free, .stream = TSPAN_STREAM_HOST});
    tspan_tensor *x = kept[--kept_count];
    OK(RUN(saxpy, I64(2), TENSOR(x), TENSOR(gpu_vector(TSPAN_CUDA, 0, first)), LAUNCH));
    tspan_tensor_release(x);
    cr_assert(fake_cuda_count("host waits") == 0 && fake_cuda_count("allocations") == 2);
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("allocations") == 1);
}

Test(kernel, an_output_is_on_the_first_arrays_gpu_and_stream) {
    void *stream = fake_cuda_stream_create(1);
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 1, stream);
    count_on(stream, x);
    tspan_tensor *y = keep(first_result(RUN(scale, I64(3), TENSOR(x), LAUNCH)).pointer);
    const tspan_info *info = tspan_tensor_info(y);
    cr_assert(info->device_id == 1 && info->stream == (intptr_t)stream);
    fake_cuda_finish(1, stream);
    cr_assert(ITEMS(y)[3] == 12);
}

Test(kernel, a_strided_input_is_copied_in_order) {
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 0, first);
    tspan_tensor *backwards = import((tspan_buffer){.data = ITEMS(x) + 3,
                                                    .ndim = 1,
                                                    .shape = &(int64_t){4},
                                                    .strides = &(int64_t){-4},
                                                    .device_type = TSPAN_CUDA},
                                     (tspan_owner){.stream = (intptr_t)first});
    tspan_tensor *y = gpu_vector(TSPAN_CUDA, 0, second);
    count_on(first, x);
    OK(RUN(saxpy, I64(1), TENSOR(backwards), TENSOR(y), LAUNCH));
    fake_cuda_finish(0, second);
    cr_assert(ITEMS(y)[0] == 4 && ITEMS(y)[3] == 1);
}

Test(kernel, a_capture_replays_and_leaves_other_streams_out) {
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 0, first);
    tspan_tensor *y = gpu_vector(TSPAN_CUDA, 0, second);
    ITEMS(x)[3] = 5;
    void *graph = fake_cuda_capture_begin(first);
    OK(RUN(saxpy, I64(1), TENSOR(x), TENSOR(y), LAUNCH));
    FAILS(TSPAN_CAPTURING, "capturing", RUN(saxpy, I64(1), TENSOR(y), TENSOR(x), LAUNCH));
    cr_assert(fake_cuda_capture_end(first) && ITEMS(y)[3] == 0);
    cr_assert(fake_cuda_graph_launch(graph, first) && fake_cuda_graph_launch(graph, first));
    fake_cuda_finish(0, first);
    cr_assert(ITEMS(y)[3] == 10);
    fake_cuda_graph_destroy(graph);
}

Test(kernel, the_launch_has_the_shape_that_was_asked_for) {
    const tspan_ffi_function *geometry =
        function_of(SAMPLES "kernels.ptx", "geometry", "void(out array<u32, 6>)");
    OK(RUN(geometry, LIST(I64(2), I64(3), I64(4)), LIST(I64(5), I64(6)), I64(100 << 10)));
    tspan_tensor *sizes = keep(results[0].pointer);
    OK(tspan_stream_synchronize(0, tspan_tensor_info(sizes)->stream, &error));
    cr_assert_arr_eq(ITEMS(sizes), ((uint32_t[]){2, 3, 4, 5, 6, 1}), 6 * sizeof(uint32_t));

    keep(first_result(RUN(geometry, I64(0), I64(1), I64(0))).pointer);
    INVALID("(grid) is -1", RUN(geometry, I64(-1), I64(1), I64(0)));
    INVALID("(block) must have from 1 to 3", RUN(geometry, I64(1), SIZED(LIST, NULL, 0), I64(0)));
    INVALID("the block (2048, 1, 1)", RUN(geometry, I64(1), I64(2048), I64(0)));
    INVALID("1048576 bytes of shared memory", RUN(geometry, I64(1), I64(1), I64(1 << 20)));
    cr_assert(fake_cuda_count("geometry") == 1);
}

Test(kernel, a_wrong_device_count_or_signature_launches_nothing) {
    const tspan_ffi_value x = TENSOR(gpu_vector(TSPAN_CUDA, 0, first));
    INVALID("(y) is on the device cuda:1, but the call runs on cuda:0",
            RUN(saxpy, I64(1), x, TENSOR(gpu_vector(TSPAN_CUDA, 1, NULL)), LAUNCH));
    INVALID("(y) is on the device cpu, but the call runs on cuda:0",
            RUN(saxpy, I64(1), x, TENSOR(vector((float[4]){0}, 4)), LAUNCH));
    INVALID("takes 3 arguments before its grid, block and shared_bytes, not 1",
            RUN(saxpy, x, LAUNCH));
    INVALID("parameter 1 of the kernel saxpy has 8 bytes, not 4",
            RUN(function_of(SAMPLES "saxpy.ptx", "saxpy", SCALE), I64(1), x, LAUNCH));
    INVALID("has 4 parameters, not 1",
            RUN(function_of(SAMPLES "saxpy.ptx", "saxpy", "void(i64)"), I64(1), LAUNCH));
    cr_assert(fake_cuda_count("saxpy") == 0);
}

Test(kernel, the_core_refuses_malformed_calls) {
    tspan_call call = {.size = sizeof call, .tensor_count = 65};
    INVALID("up to 64 tensors", tspan_call_run(&call, &error));
    call.tensor_count = 1;
    INVALID("tensors[0]` is NULL", tspan_call_run(&call, &error));
    tspan_tensor *fixed =
        import((tspan_buffer){.data = &call}, (tspan_owner){.flags = TSPAN_READONLY});
    call.tensors = &fixed;
    call.written = 1;
    FAILS(TSPAN_REFUSED, "read-only", tspan_call_run(&call, &error));
    INVALID("`kernel` is NULL", tspan_kernel_launch(NULL, NULL, &error));
    INVALID("`module` is NULL", tspan_module_find(NULL, "f", NULL, &error));
    void *object;
    INVALID("not TSPAN_CPU or TSPAN_CUDA",
            tspan_call_allocate(NULL, NULL, TSPAN_PINNED, NULL, 0, TSPAN_INT8, &fixed, &object,
                                &error));
}
