/* A tvm-ffi module, with tvm-ffi's real library and no Python. */
#include <stdlib.h>

#include "calls.h"

#define MODULE SAMPLES "tvm_module.so"
#define RUN_TVM(name, ...) RUN(function_of(MODULE, name, NULL), LIST(__VA_ARGS__))

TestSuite(tvm, .fini = release_kept);

Test(tvm, a_function_needs_no_signature) {
    float x[] = {1, 2};
    float y[] = {10, 20};
    OK(RUN_TVM("saxpy", F64(3), TENSOR(vector(x, 2)), TENSOR(vector(y, 2))));
    cr_assert(y[1] == 26 && results[0].type == TSPAN_FFI_NULL);
    INVALID("ValueError: x and y must have one length",
            RUN_TVM("saxpy", F64(3), TENSOR(vector(x, 2)), TENSOR(vector(y, 1))));
    INVALID("as one list", RUN(function_of(MODULE, "saxpy", NULL), F64(3)));
}

Test(tvm, a_signature_adds_checks) {
    const tspan_ffi_function *saxpy = function_of(MODULE, "saxpy", SAXPY);
    float x[] = {1, 2};
    OK(RUN(saxpy, I64(3), TENSOR(vector(x, 2)), TENSOR(vector(x, 2))));
    cr_assert(x[1] == 8);
    INVALID("(y) has the extent 1", RUN(saxpy, I64(3), TENSOR(vector(x, 2)), TENSOR(vector(x, 1))));
    cr_assert(first_result(RUN(function_of(MODULE, "echo", "i16(u8)"), I64(200))).integer == 200);
    INVALID("result 1 is 200, which i8", RUN(function_of(MODULE, "echo", "i8(u8)"), I64(200)));
}

Test(tvm, results_use_the_room_that_they_are_given) {
    tspan_tensor *x = vector((float[]){1}, 1);
    OK(RUN_TVM("echo", LIST(TENSOR(x), POINTER(STR, "longer than eight bytes"))));
    const tspan_ffi_value *items = results[0].pointer;
    cr_assert(results[0].integer == 2 && keep(items[0].pointer) == x);
    cr_assert_str_eq(items[1].pointer, "longer than eight bytes");
    FAILS(TSPAN_REFUSED, "more items or text than fit",
          RUN_TVM("echo", LIST(TENSOR(x), I64(1), LIST(I64(2)))));
}

Test(tvm, the_stream_and_allocator_are_the_callers) {
    void *stream = fake_cuda_stream_create(1);
    tspan_tensor *x = gpu_vector(TSPAN_CUDA, 1, stream);
    count_on(stream, x);
    tspan_tensor *y = keep(first_result(RUN_TVM("clone", TENSOR(x))).pointer);
    tspan_tensor *head = keep(first_result(RUN_TVM("head", TENSOR(y))).pointer);
    const tspan_info *info = tspan_tensor_info(head);
    cr_assert(info->count == 2 && info->device_id == 1 && info->stream == (intptr_t)stream);
    cr_assert(fake_cuda_count("host waits") == 0);
    fake_cuda_finish(1, stream);
    cr_assert(ITEMS(y)[3] == 4 && ITEMS(head) == ITEMS(y));
    INVALID("argument 3 is on the device cuda:0, but the call runs on cuda:1",
            RUN_TVM("echo", TENSOR(vector(NULL, 0)), TENSOR(x),
                    LIST(TENSOR(gpu_vector(TSPAN_CUDA, 0, NULL)))));
}

Test(tvm, a_missing_runtime_is_named) {
    setenv("TENSORSPAN_TVM_FFI", "/no/libtvm_ffi.so", 1);
    tspan_ffi_library *opened;
    FAILS(TSPAN_FRAMEWORK, "set TENSORSPAN_TVM_FFI",
          tspan_ffi_library_open(MODULE, &opened, &error));
}
