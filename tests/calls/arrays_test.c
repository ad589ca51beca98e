/* Functions of arrays on the CPU: what they get, and what is refused before they are called. */
#include "calls.h"

#define FUNCTIONS SAMPLES "functions.so"

TestSuite(arrays, .fini = release_kept);

static float x[] = {1, 2, 3, 4, 5, 6};
static float y[6];

static tspan_tensor *matrix(int64_t rows, int64_t columns, const int64_t *strides) {
    return import(
        (tspan_buffer){
            .data = x, .ndim = 2, .shape = (int64_t[]){rows, columns}, .strides = strides},
        (tspan_owner){0});
}

Test(arrays, saxpy_writes_in_place) {
    const tspan_ffi_function *saxpy = function_of(SAMPLES "saxpy.so", "saxpy", SAXPY);
    for (int round = 1; round <= 2; round++) {
        OK(RUN(saxpy, F64(0.5), TENSOR(vector(x, 6)), TENSOR(vector(y, 6))));
        cr_assert(y[0] == 0.5 * round && y[5] == 3 * round);
    }
    OK(RUN(saxpy, I64(2), TENSOR(vector(NULL, 0)), TENSOR(vector(NULL, 0))));
}

Test(arrays, a_strided_input_is_copied_and_outputs_are_new) {
    const tspan_ffi_function *sums =
        function_of(FUNCTIONS, "row_sums",
                    "f64(dim m, dim n, array<f32, m, n>, out array<f32, m>, out array<i32, m>)");
    OK(RUN(sums, TENSOR(matrix(3, 2, (int64_t[]){4, 12}))));
    cr_assert(results[0].real == 21 && results[1].type == TSPAN_FFI_TENSOR);
    cr_assert_arr_eq(ITEMS(keep(results[1].pointer)), ((float[]){5, 7, 9}), 3 * sizeof(float));
    const tspan_info *lengths = tspan_tensor_info(keep(results[2].pointer));
    cr_assert(lengths->dtype == TSPAN_INT32 && lengths->count == 3 && *(int *)lengths->data == 2);
}

Test(arrays, the_caller_may_give_the_outputs_or_only_check) {
    const tspan_ffi_function *scale = function_of(FUNCTIONS, "scale", SCALE);
    const tspan_ffi_value *arguments = VALUES(F64(2), TENSOR(vector(x, 6)));
    tspan_ffi_options options = {sizeof options, TSPAN_FFI_CHECK_ONLY,
                                 .outputs = VALUES(TENSOR(vector(y, 6))), .output_count = 1};
#define WITH_OPTIONS tspan_ffi_call_with(scale, arguments, 2, results, 4, &options, &error)
    OK(WITH_OPTIONS);
    cr_assert(y[5] == 0);
    options.flags = 0;
    OK(WITH_OPTIONS);
    cr_assert(y[5] == 12 && results[0].type == TSPAN_FFI_NULL);
    options.outputs = VALUES(TENSOR(vector(y, 5)));
    INVALID("output 1 (y) has the extent 5 on axis 0, but n is 6", WITH_OPTIONS);
    options.output_count = 2;
    INVALID("1 `out array` parameter, not 2", WITH_OPTIONS);
    options.flags = 0x4;
    INVALID("`options`", WITH_OPTIONS);
}

Test(arrays, a_mismatch_names_the_parameter_and_both_values) {
    const tspan_ffi_function *f = function_of(FUNCTIONS, "count", SAXPY);
    const tspan_ffi_value good = TENSOR(vector(x, 4));
    const tspan_buffer four = {.data = y, .ndim = 1, .shape = (int64_t[]){4}};
    tspan_buffer odd = four;
    odd.dtype = TSPAN_INT32;
    INVALID("count: argument 2 (x) must have the dtype float32, not int32",
            RUN(f, F64(1), TENSOR(import(odd, (tspan_owner){0})), good));
    INVALID("argument 3 (y) must have rank 1, not 2",
            RUN(f, F64(1), good, TENSOR(matrix(2, 2, NULL))));
    INVALID("argument 3 (y) has the extent 5 on axis 0, but n is 4, from axis 0 of argument 2 (x)",
            RUN(f, F64(1), good, TENSOR(vector(y, 5))));
    INVALID("argument 3 (y) is on the device cuda:1, but the call runs on the cpu",
            RUN(f, F64(1), good, TENSOR(gpu_vector(TSPAN_CUDA, 1, NULL))));
    INVALID("count takes 3 arguments, not 2", RUN(f, good, good));
    INVALID("argument 2 (x) must be a tensor, not f64", RUN(f, F64(1), F64(1), good));
    INVALID("argument 1 (a) is 1.0000000000000001e+300, which f32", RUN(f, F64(1e300), good, good));
    FAILS(TSPAN_REFUSED, "argument 3 (y): it is read-only, and the function needs it writable",
          RUN(f, F64(1), good, TENSOR(import(four, (tspan_owner){.flags = TSPAN_READONLY}))));
    FAILS(TSPAN_REFUSED, "argument 3 (y): it is byte-swapped",
          RUN(f, F64(1), good, TENSOR(import(four, (tspan_owner){.flags = TSPAN_NEGATED}))));
    odd = four;
    odd.strides = &(int64_t){0};
    FAILS(TSPAN_REFUSED, "argument 3 (y): it is strided",
          RUN(f, F64(1), good, TENSOR(import(odd, (tspan_owner){0}))));
    odd = four;
    odd.data = (char *)y + 1;
    FAILS(TSPAN_REFUSED, "argument 3 (y): it is misaligned",
          RUN(f, F64(1), good, TENSOR(import(odd, (tspan_owner){0}))));
    INVALID("argument 1 has the extent 4 on axis 0, not 3",
            RUN(function_of(FUNCTIONS, "count", "void(array<f32, 3>)"), good));
    INVALID("has the extent 128 on axis 0, which dim<i8> n cannot hold",
            RUN(function_of(FUNCTIONS, "count", "void(dim<i8> n, array<f32, n, 0>)"),
                TENSOR(matrix(128, 0, NULL))));
    OK(tspan_ffi_call(function_of(FUNCTIONS, "calls", "i64()"), NULL, 0, results, 4, &error));
    cr_assert(results[0].integer == 0);
}

Test(arrays, every_kind_of_number_goes_by_value) {
    const tspan_ffi_function *numbers = function_of(
        FUNCTIONS, "numbers", "f64(bool,i8,u8,i16,u16,i32,u32,i64,f32,f64, out array<f64, 10>)");
    OK(RUN(numbers, I64(1), I64(-128), I64(255), I64(-32768), I64(65535), I64(-7), I64(UINT32_MAX),
           I64(-9), F64(0.1), F64(0.1)));
    const double each[] = {1, -128, 255, -32768, 65535, -7, UINT32_MAX, -9, 0.1F, 0.1};
    cr_assert_arr_eq(ITEMS(keep(results[1].pointer)), each, sizeof each);

    const tspan_ffi_function *negate = function_of(FUNCTIONS, "negate_i8", "i8(i8)");
    const tspan_ffi_function *is_odd = function_of(FUNCTIONS, "is_odd", "bool(u16)");
    cr_assert(first_result(RUN(negate, I64(127))).integer == -127);
    cr_assert(results[0].type == TSPAN_FFI_I32);
    cr_assert(first_result(RUN(is_odd, I64(3))).type == TSPAN_FFI_BOOL && results[0].integer == 1);
    cr_assert(first_result(RUN(function_of(FUNCTIONS, "halve_f32", "f32(f32)"), I64(3))).real ==
              1.5);
    INVALID("128, which i8 cannot", RUN(negate, I64(128)));
    INVALID("-129, which i8 cannot", RUN(negate, I64(-129)));
    INVALID("65536, which u16 cannot", RUN(is_odd, I64(65536)));
    INVALID("2, which bool cannot", RUN(function_of(FUNCTIONS, "count", "void(bool)"), I64(2)));
}

static void count_write(void *counter) {
    ++*(int *)counter;
}

Test(arrays, only_a_written_arrays_owner_is_told_even_if_the_function_fails) {
    int writes[2] = {0};
    tspan_ffi_value tensors[2];
    for (int i = 0; i < 2; i++) {
        tensors[i] = TENSOR(import((tspan_buffer){.data = y, .ndim = 1, .shape = &(int64_t){1}},
                                   (tspan_owner){.context = &writes[i], .written = count_write}));
    }
    const tspan_ffi_function *saxpy = function_of(SAMPLES "saxpy.so", "saxpy", SAXPY);
    INVALID("extent", RUN(saxpy, I64(1), TENSOR(vector(x, 2)), tensors[1]));
    OK(RUN(saxpy, I64(1), tensors[0], tensors[1]));
    cr_assert(writes[0] == 0 && writes[1] == 1);
    FAILS(TSPAN_CLOSED, "fail_with",
          RUN(function_of(FUNCTIONS, "fail_with", "status(i32, mut array<f32, 1>)"),
              I64(TSPAN_CLOSED), tensors[1]));
    cr_assert(writes[1] == 2);
}

Test(arrays, a_status_fails_the_call) {
    FAILS(TSPAN_TIMEOUT, "fail_with failed with the status 10",
          RUN(function_of(FUNCTIONS, "fail_with", "status(i32, out array<f32>)"),
              I64(TSPAN_TIMEOUT)));
}

Test(arrays, a_cpu_function_waits_for_pinned_and_managed_memory) {
    void *stream = fake_cuda_stream_create(0);
    tspan_tensor *pinned = gpu_vector(TSPAN_PINNED, 0, stream);
    tspan_tensor *managed = gpu_vector(TSPAN_MANAGED, 0, stream);
    count_on(stream, pinned);
    count_on(stream, managed);
    OK(RUN(function_of(SAMPLES "saxpy.so", "saxpy", SAXPY), I64(2), TENSOR(pinned),
           TENSOR(managed)));
    cr_assert(ITEMS(managed)[3] == 12);
}

Test(arrays, a_stream_is_the_first_arrays_and_makes_the_function_a_gpus) {
    const tspan_ffi_function *f = function_of(FUNCTIONS, "second", "ptr(array<f32, 4> x, stream)");
    void *stream = fake_cuda_stream_create(1);
    cr_assert(first_result(RUN(f, TENSOR(gpu_vector(TSPAN_CUDA, 1, stream)))).pointer == stream);
    cr_assert(first_result(RUN(f, TENSOR(gpu_vector(TSPAN_CUDA, 0, (void *)1)))).pointer == NULL);
    INVALID("(x) is on the device cpu, but the call runs on cuda", RUN(f, TENSOR(vector(x, 4))));

    /* With no array it is still the caller's number. */
    f = function_of(FUNCTIONS, "second", "i64(ptr, stream)");
    cr_assert(first_result(RUN(f, NONE, I64(TSPAN_STREAM_LEGACY))).integer == TSPAN_STREAM_LEGACY);
}
