/* The libffi layer under every fault. */
#include "sweep.h"

static int32_t call_by_name(scene *made, tspan_error *error) {
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    const tspan_ffi_function *function;
    TRY(tspan_ffi_at(NULL, 0, &function, error));
    TRY(tspan_ffi_find(NULL, "tspan_tensor_copy", &function, error));
    const tspan_ffi_value arguments[] = {{.type = TSPAN_FFI_TENSOR, .pointer = made->tensors[0]},
                                         {.type = TSPAN_FFI_NULL}};
    tspan_ffi_value result;
    TRY(tspan_ffi_call(function, arguments, 2, &result, 1, error));
    const int32_t status = check_sample(result.pointer, error);
    tspan_ffi_value_release_later(&result);
    return status;
}

static int32_t twice(void *context, const tspan_ffi_value *arguments, int32_t argument_count,
                     tspan_ffi_value *results, int32_t result_count, tspan_error *error) {
    (void)context;
    (void)error;
    EXPECT(argument_count == 1 && result_count == 1);
    results[0] = (tspan_ffi_value){.type = TSPAN_FFI_I64, .integer = 2 * arguments[0].integer};
    return TSPAN_OK;
}

static int32_t call_back(scene *made, tspan_error *error) {
    TRY(tspan_ffi_closure_new("i64(i64)", twice, NULL, 0, &made->closure, error));
    const tspan_function description = {"twice", "i64(i64)", "",
                                        (void (*)(void))tspan_ffi_closure_address(made->closure)};
    TRY(tspan_ffi_prepare(&description, NULL, &made->function, error));
    const tspan_ffi_value argument = {.type = TSPAN_FFI_I64, .integer = 21};
    tspan_ffi_value result;
    TRY(tspan_ffi_call(made->function, &argument, 1, &result, 1, error));
    TRY(tspan_ffi_closure_check(made->closure, error));
    EXPECT(result.integer == 42);
    return TSPAN_OK;
}

static int32_t lend(scene *made, tspan_error *error) {
    TRY(tspan_ffi_queue_new(&made->queue, error));
    tspan_owner owner = {.size = sizeof owner};
    TRY(tspan_ffi_queue_lend(made->queue, 7, &owner, error));
    owner.release(owner.context);
    int64_t token;
    EXPECT(tspan_ffi_queue_drain(made->queue, &token, 1) == 1 && token == 7);
    return TSPAN_OK;
}

Test(faults, ffi) {
    ASSERT_SURVIVES(call_by_name, TSPAN_CPU);
    ASSERT_SURVIVES(call_back, TSPAN_CPU);
    ASSERT_SURVIVES(lend, TSPAN_CPU);
}
