/* Looking functions up, and calling them with right and wrong arguments. */
#include <math.h>

#include "calling.h"

Test(lookup, every_function_prepares_once_and_is_found_by_name) {
    tspan_bridge *bridges[] = {NULL, test_bridge()};
    for (int i = 0; i < 2; i++) {
        const int32_t count = tspan_ffi_count(bridges[i]);
        cr_assert(count > 0);
        const tspan_ffi_function *listed;
        const tspan_ffi_function *found;
        for (int32_t index = 0; index < count; index++) {
            OK(tspan_ffi_at(bridges[i], index, &listed, &error));
            const tspan_ffi_info *info = tspan_ffi_describe(listed);
            OK(tspan_ffi_find(bridges[i], info->name, &found, &error));
            cr_assert(found == listed && info->bridge == bridges[i] && *info->summary);
        }
        FAILS(TSPAN_NOT_FOUND, "index", tspan_ffi_at(bridges[i], count, &found, &error));
        FAILS(TSPAN_NOT_FOUND, "index", tspan_ffi_at(bridges[i], -1, &found, &error));
    }
}

Test(lookup, an_unknown_name_is_told_what_there_is) {
    const tspan_ffi_function *function = NULL;
    FAILS(TSPAN_NOT_FOUND, "C names", tspan_ffi_find(NULL, "stream_query", &function, &error));
    FAILS(TSPAN_NOT_FOUND, " subtract ", tspan_ffi_find(test_bridge(), "%s%n", &function, &error));
    INVALID("`name`", tspan_ffi_find(NULL, NULL, &function, &error));
    INVALID("`function`", tspan_ffi_find(NULL, "tspan_version", NULL, &error));
    cr_assert(function == NULL && tspan_ffi_describe(NULL) == NULL);
}

Test(call, numbers_keep_their_width_and_sign) {
    cr_assert(GET("subtract", I64(4), F64(7)).integer == -3 && results[0].type == TSPAN_FFI_I32);
    cr_assert(GET("subtract", I64(INT32_MIN), I64(0)).integer == INT32_MIN);
    cr_assert(GET("invert_u32", I64(0)).integer == UINT32_MAX);
    cr_assert(GET("invert_i64", I64(INT64_MIN)).integer == INT64_MAX);
    cr_assert(GET("invert_i64", F64(-0x1p63)).integer == INT64_MAX);
    cr_assert(GET("invert_u64", U64(UINT64_MAX)).integer == 0);
    cr_assert(GET("invert_u64", F64(0x1p63)).integer == INT64_MAX);
    cr_assert(GET("digits", I64(1), I64(2), I64(3), I64(4), F64(5), I64(6), I64(7), I64(8), I64(9),
                  F64(0.5))
                  .real == 1234567890.5);
    cr_assert(GET("item_size", POINTER(STR, "complex64")).integer == 8);
}

Test(call, a_number_that_does_not_fit_is_refused) {
    INVALID("argument 1 (left) is 2147483648", CALL("subtract", I64(INT32_MAX + 1LL), I64(0)));
    INVALID("argument 2 (right) is 18446744073709551615", CALL("subtract", I64(0), U64(-1)));
    INVALID("is -1, which u32", CALL("invert_u32", I64(-1)));
    INVALID("is -1, which u64", CALL("invert_u64", I64(-1)));
    INVALID("which i64", CALL("invert_i64", U64(INT64_MAX + 1ULL)));
    const double reals[] = {0.5, -0.5, 0x1p63, -0x1p64, NAN, INFINITY};
    for (size_t i = 0; i < sizeof reals / sizeof reals[0]; i++) {
        INVALID("which i64 cannot hold", CALL("invert_i64", F64(reals[i])));
    }
    INVALID("which f64", CALL("dot", LIST(I64(1)), LIST(I64((1LL << 53) + 1))));
    INVALID("names no type", CALL("item_size", POINTER(STR, "float33")));
}

Test(call, strings_and_bytes) {
    cr_assert_str_eq(GET("parity", I64(3)).pointer, "odd");
    cr_assert(results[0].integer == 3 && GET("parity", I64(0)).type == TSPAN_FFI_NULL);
    cr_assert(GET("text_length", SIZED(STR, "abc", 3)).integer == 3);
    cr_assert(GET("text_length", NONE).integer == -1);
    INVALID("holds a NUL", CALL("text_length", SIZED(STR, "a\0c", 3)));
    cr_assert(GET("byte_sum", SIZED(STR, "\1\0\2", 3)).integer == 3);

    char bytes[TSPAN_NAME_SIZE] = "";
    OK(CALL("fill_bytes", SIZED(BUFFER, bytes, 2), I64('x')));
    cr_assert_str_eq(bytes, "xx");
    INVALID("must be buffer, not bytes", CALL("fill_bytes", SIZED(BYTES, bytes, 2), I64(0)));
    INVALID("no address", CALL("byte_sum", SIZED(BYTES, NULL, 1)));
    INVALID("too short", CALL("byte_sum", SIZED(BYTES, bytes, -1)));
    INVALID("too short", CALL("tspan_dtype_name", I64(TSPAN_INT8), SIZED(BUFFER, bytes, 31)));
    OK(CALL("tspan_dtype_name", I64(TSPAN_INT8), SIZED(BUFFER, bytes, 32)));
    cr_assert_str_eq(bytes, "int8");
}

Test(call, lists_of_any_length) {
    static tspan_ffi_value items[1000];
    for (int i = 0; i < 1000; i++) {
        items[i] = I64(i + 1);
    }
    for (int64_t n = 0; n <= 1000; n += n < 140 ? 1 : 430) {
        cr_assert(GET("dot", SIZED(LIST, items, n), SIZED(LIST, items, n)).real * 6 ==
                  (double)(n * (n + 1) * (2 * n + 1)));
    }
    items[999] = NONE;
    INVALID("item 1000 of argument 2",
            CALL("dot", SIZED(LIST, items, 999), SIZED(LIST, items, 1000)));
    INVALID("too long", CALL("dot", SIZED(LIST, items, INT32_MAX + 1LL), LIST(I64(1))));
    INVALID("must be list, not i64", CALL("dot", I64(1), LIST(I64(1))));
    cr_assert(GET("total_length", LIST(POINTER(STR, "ab"), POINTER(STR, "c"))).integer == 3);
}

Test(call, outputs_are_written_on_success_only) {
    OK(CALL("divide", I64(17), I64(5)));
    FAILS(TSPAN_REFUSED, "must be positive", CALL("divide", I64(1), I64(0)));
    FAILS(TSPAN_TIMEOUT, "gave no reason", CALL("give_status", I64(TSPAN_TIMEOUT)));
    cr_assert(results[0].integer == 3 && results[1].integer == 2);
}

Test(call, wrong_counts_and_null_pointers) {
    const tspan_ffi_function *divide;
    OK(tspan_ffi_find(test_bridge(), "divide", &divide, &error));
    const tspan_ffi_value *by_zero = VALUES(I64(1), I64(0));
    INVALID("takes 2 arguments, not 1", CALL("divide", I64(1)));
    INVALID("room for 2", tspan_ffi_call(divide, by_zero, 2, results, 1, &error));
    INVALID("`arguments`", tspan_ffi_call(divide, NULL, 2, results, 2, &error));
    INVALID("`function`", tspan_ffi_call(NULL, by_zero, 2, results, 2, &error));
    INVALID("not unknown", CALL("divide", ((tspan_ffi_value){.type = 99}), I64(1)));
    cr_assert(tspan_ffi_call(divide, by_zero, 2, results, 2, NULL) == TSPAN_REFUSED);
}

Test(call, converts_and_queries_through_the_core) {
    float items[2] = {1, 2};
    tspan_buffer buffer = {.size = sizeof buffer,
                           .ndim = 1,
                           .data = items,
                           .shape = (int64_t[]){2},
                           .dtype = TSPAN_FLOAT32};
    tspan_ffi_value lent = GET("tspan_tensor_from_buffer", POINTER(PTR, &buffer), NONE);
    const tspan_ffi_value managed = GET("tspan_tensor_to_dlpack", lent, NONE);
    tspan_ffi_value back = GET("tspan_tensor_from_dlpack", managed, NONE);
    cr_assert(GET("address_of", back).pointer == items);
    cr_assert(GET("total", LIST(lent, back)).real == 6);
    cr_assert(GET("tspan_stream_query", I64(0), I64(TSPAN_STREAM_HOST)).integer == 1);
    INVALID("must be tensor, not ptr", CALL("address_of", managed));
    INVALID("must be tensor, not null", CALL("address_of", POINTER(TENSOR, NULL)));
    INVALID("not buffer", CALL("tspan_tensor_from_dlpack", SIZED(BUFFER, items, 8), NONE));
    tspan_ffi_value_release(&lent);
    tspan_ffi_value_release(&back);
}

static int32_t enter_other(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *unused) {
    static const tspan_function broken = {"broken", "int(void)", "", (void (*)(void))enter_other};
    static const tspan_bridge_table other = {.size = sizeof other,
                                             .version_major = TSPAN_VERSION_MAJOR,
                                             .name = "other",
                                             .kind = "OtherArray",
                                             .function_count = 1,
                                             .functions = &broken};
    (void)core;
    (void)unused;
    *table = &other;
    return TSPAN_OK;
}

Test(call, an_object_reaches_only_a_bridge_of_its_kind) {
    tspan_bridge *other;
    OK(tspan_bridge_register(enter_other, &other, &error));
    tspan_ffi_value tensor = GET("iota", I64(3));
    tspan_ffi_value object =
        GET("tspan_bridge_export", POINTER(BRIDGE, test_bridge()), tensor, NONE);
    cr_assert(object.bridge == test_bridge() && GET("object_total", object).real == 3);
    INVALID("other cannot take", CALL("tspan_bridge_import", POINTER(BRIDGE, other), object, NONE));
    INVALID("no bridge", CALL("object_total", POINTER(OBJECT, object.pointer)));
    INVALID("must be ptr, not object", CALL("tspan_tensor_require", tensor, object));
    cr_assert(GET("tspan_bridge_find", POINTER(STR, "TestArray"), object).pointer == object.bridge);
    tspan_ffi_value_release(&object);
    tspan_ffi_value_release(&tensor);
}

static void give_two_objects(void **first, tspan_bridge *bridge, void **second) {
    *first = *second = bridge;
}

Test(call, an_output_object_belongs_to_the_bridge_that_is_named_before_it) {
    const tspan_function description = {"two", "void(out object, bridge, out object)", "",
                                        (void (*)(void))give_two_objects};
    tspan_bridge *other;
    tspan_ffi_function *function;
    OK(tspan_bridge_register(enter_other, &other, &error));
    INVALID("name its bridge", tspan_ffi_prepare(&description, NULL, &function, &error));
    OK(tspan_ffi_prepare(&description, test_bridge(), &function, &error));
    OK(tspan_ffi_call(function, &POINTER(BRIDGE, other), 1, results, 2, &error));
    cr_assert(results[0].bridge == test_bridge() && results[1].bridge == other);
    tspan_ffi_free(function);
}

Test(lookup, a_malformed_signature_is_the_bridges_error) {
    tspan_bridge *other;
    const tspan_ffi_function *function;
    OK(tspan_bridge_register(enter_other, &other, &error));
    INVALID("broken: expected a type", tspan_ffi_find(other, "broken", &function, &error));
}
