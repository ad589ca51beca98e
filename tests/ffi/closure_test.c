/* Callbacks. */
#include "calling.h"

static tspan_ffi_value answer;
static int32_t handler_status;
static int calls;

static int32_t give_answer(void *context, const tspan_ffi_value *arguments, int32_t argument_count,
                           tspan_ffi_value *outputs, int32_t output_count, tspan_error *failure) {
    (void)failure;
    calls++;
    if (context) {
        memcpy(context, arguments, (size_t)argument_count * sizeof *arguments);
    }
    for (int32_t i = 0; i < output_count; i++) {
        outputs[i] = answer;
    }
    return handler_status;
}

static tspan_ffi_closure *make(const char *signature, tspan_ffi_value *seen, uint32_t flags) {
    tspan_ffi_closure *closure;
    OK(tspan_ffi_closure_new(signature, give_answer, seen, flags, &closure, &error));
    return closure;
}

Test(closure, is_a_c_function) {
    tspan_ffi_value seen[3];
    tspan_ffi_closure *closure = make("i32(i32, f64, u8[], out f64)", seen, 0);
    int32_t (*function)(int32_t, double, const char *, int64_t, double *) =
        tspan_ffi_closure_address(closure);
    double output = 0;
    answer = I64(-7);
    cr_assert(function(-1, 2.5, "abc", 3, &output) == -7 && output == -7);
    cr_assert(seen[0].integer == -1 && seen[1].real == 2.5);
    cr_assert(seen[2].type == TSPAN_FFI_BYTES && seen[2].integer == 3);
    OK(tspan_ffi_closure_check(closure, &error));

    answer = F64(0.5);
    cr_assert(function(0, 0, NULL, 0, &output) == 0 && output == -7);
    handler_status = TSPAN_FRAMEWORK;
    function(0, 0, NULL, 0, &output);
    INVALID("result 1 is 0.5", tspan_ffi_closure_check(closure, &error));
    OK(tspan_ffi_closure_check(closure, &error));
    tspan_ffi_closure_free(closure);
}

Test(closure, gives_its_status_to_the_function_that_called_it) {
    tspan_ffi_value seen[2];
    tspan_ffi_closure *closure = make("status(str, tensor, out f64, error)", seen, 0);
    tspan_ffi_value tensor = GET("iota", I64(1));
    answer = F64(1.5);
    cr_assert(GET("visit", tensor, POINTER(CALLBACK, closure)).real == 1.5);
    cr_assert_str_eq(seen[0].pointer, "visited");
    cr_assert(seen[1].pointer == tensor.pointer);
    handler_status = TSPAN_FRAMEWORK;
    FAILS(TSPAN_FRAMEWORK, "a callback failed", CALL("visit", tensor, POINTER(CALLBACK, closure)));
    INVALID("of another type", CALL("fold", LIST(I64(1)), POINTER(CALLBACK, closure)));
    cr_assert(calls == 2);
    tspan_ffi_value_release(&tensor);
    tspan_ffi_closure_free(closure);
}

Test(closure, can_be_bound_to_its_thread) {
    tspan_ffi_closure *anywhere = make("void()", NULL, 0);
    tspan_ffi_closure *here = make("void()", NULL, TSPAN_FFI_THIS_THREAD);
    OK(CALL("call_on_thread", POINTER(CALLBACK, anywhere)));
    OK(CALL("call_on_thread", POINTER(CALLBACK, here)));
    cr_assert(calls == 1);
    FAILS(TSPAN_REFUSED, "another thread", tspan_ffi_closure_check(here, &error));
    tspan_ffi_closure_free(anywhere);
    tspan_ffi_closure_free(here);
}

Test(closure, refuses_what_would_outlive_the_handler) {
    tspan_ffi_closure *closure = NULL;
    const char *signatures[] = {"str()", "void(own tensor)", "void(i64[])", "void(out tensor)"};
    for (int i = 0; i < 4; i++) {
        FAILS(TSPAN_REFUSED, "a callback borrows",
              tspan_ffi_closure_new(signatures[i], give_answer, NULL, 0, &closure, &error));
    }
    INVALID("flags", tspan_ffi_closure_new("void()", give_answer, NULL, 2, &closure, &error));
    INVALID("`handler`", tspan_ffi_closure_new("void()", NULL, NULL, 0, &closure, &error));
    cr_assert(closure == NULL);
}
