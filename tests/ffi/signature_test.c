/* What signatures say, and which are refused. */
#include "calling.h"

static tspan_ffi_function *function;

static void never_called(void) {
}

static int32_t prepare(const char *signature) {
    tspan_ffi_free(function);
    function = NULL;
    const tspan_function description = {
        .name = "f", .signature = signature, .address = never_called};
    return tspan_ffi_prepare(&description, NULL, &function, &error);
}

static void expect(const tspan_ffi_parameter *found, tspan_ffi_parameter wanted) {
    cr_assert_str_eq(found->name, wanted.name);
    cr_assert_str_eq(found->detail, wanted.detail);
    cr_assert(found->type == wanted.type && found->item_type == wanted.item_type &&
                  found->flags == wanted.flags && found->least_size == wanted.least_size,
              "%s", wanted.name);
}

Test(signature, is_described_part_by_part) {
    OK(prepare(
        " tensor ( own channel? a, ptr<tspan_cai>b, str?[i32] c,out f64 d, mut u8[7] e, u8[],"
        "callback<void(ptr<x>)> g)"));
    const tspan_ffi_info *info = tspan_ffi_describe(function);
    const uint32_t optional = TSPAN_FFI_OPTIONAL;
    const tspan_ffi_parameter arguments[] = {
        {"a", "", TSPAN_FFI_CHANNEL, 0, optional | TSPAN_FFI_OWNED, 0},
        {"b", "tspan_cai", TSPAN_FFI_PTR, 0, optional, 0},
        {"c", "", TSPAN_FFI_LIST, TSPAN_FFI_STR, optional, 0},
        {"e", "", TSPAN_FFI_BUFFER, 0, 0, 7},
        {"", "", TSPAN_FFI_BYTES, 0, 0, 0},
        {"g", "void(ptr<x>)", TSPAN_FFI_CALLBACK, 0, 0, 0},
    };
    cr_assert(info->argument_count == 6 && info->result_count == 2);
    for (int i = 0; i < 6; i++) {
        expect(&info->arguments[i], arguments[i]);
    }
    expect(&info->results[0],
           (tspan_ffi_parameter){"", "", TSPAN_FFI_TENSOR, 0, TSPAN_FFI_OWNED, 0});
    expect(&info->results[1], (tspan_ffi_parameter){"d", "", TSPAN_FFI_F64, 0, 0, 0});
}

Test(signature, describes_arrays_and_hides_what_the_library_supplies) {
    OK(prepare("f32(stream, dim n, array<bf16, 2, n> x, dim<i32> n, mut array<complex64> y,"
               "out array<u8, n> z, u8 k)"));
    const tspan_ffi_info *info = tspan_ffi_describe(function);
    const uint32_t array = TSPAN_FFI_ARRAY;
    cr_assert(info->argument_count == 3 && info->result_count == 2 && info->flags == 0);
    expect(&info->arguments[0],
           (tspan_ffi_parameter){"x", "bf16, 2, n", TSPAN_FFI_TENSOR, 0, array, 0});
    expect(&info->arguments[1], (tspan_ffi_parameter){"y", "complex64", TSPAN_FFI_TENSOR, 0,
                                                      array | TSPAN_FFI_WRITTEN, 0});
    expect(&info->arguments[2], (tspan_ffi_parameter){"k", "", TSPAN_FFI_U8, 0, 0, 0});
    expect(&info->results[1],
           (tspan_ffi_parameter){"z", "u8, n", TSPAN_FFI_TENSOR, 0, array | TSPAN_FFI_OWNED, 0});
    const tspan_ffi_array *x = &info->argument_arrays[0];
    const tspan_ffi_extent *n = info->result_arrays[1].extents;
    cr_assert(x->dtype == TSPAN_BFLOAT16 && x->ndim == 2 && x->extents[0].size == 2);
    cr_assert(x->extents[0].argument == -1 && n->argument == 0 && n->axis == 1);
    cr_assert(info->argument_arrays[2].dtype == 0 && info->result_arrays[0].dtype == 0);
}

Test(signature, a_mistake_is_named) {
    static const char *const cases[][2] = {
        {"", "expected a type at character 1"},
        {"void", "expected ("},
        {"void(i32,)", "expected a type at character 10"},
        {"void(i32 a b)", "expected a comma"},
        {"void() x", "expected the end"},
        {"void(error)", "needs the result `status`"},
        {"status(error, i32)", "must be the last"},
        {"void(i32?)", "only a pointer"},
        {"void(i32<x>)", "only ptr and callback"},
        {"void(ptr<>)", "C type's name"},
        {"void(ptr<x)", "expected >"},
        {"void(mut u8)", "only u8[] and array"},
        {"void(u8[4])", "only mut u8"},
        {"void(mut u8[0])", "from 1 to"},
        {"void(mut u8[99999999999999999999])", "from 1 to"},
        {"void(i32[)", "expected ]"},
        {"void(mut i32[])", "only u8"},
        {"void(own str)", "can be `own`"},
        {"void(own tensor[])", "cannot be an array"},
        {"void(out i32[])", "a result cannot"},
        {"void(callback)", "callback's <signature>"},
        {"void(callback<void(float)>)", "expected a type"},
        {"void(callback<void(callback<void()>)>)", "expected"},
        {"void(object)", "name its bridge"},
        {"object()", "name its bridge"},
        {"void(array)", "array's <type, extents>"},
        {"void(array<float, 3>)", "expected an item type"},
        {"void(array<ptr>)", "expected an item type"},
        {"void(array<f32,>)", "expected an extent"},
        {"void(array<f32, -1>)", "expected an extent"},
        {"void(array<f32, 9223372036854775808>)", "expected an extent"},
        {"void(array<f32, 2 3>)", "expected a comma or >"},
        {"void(array<f32>?)", "expected a comma"},
        {"void(array<f32>[])", "cannot be an array"},
        {"void(own array<f32>)", "can be `own`"},
        {"array<f32>()", "must be `out`"},
        {"void(array<f32, n>)", "`n` is an extent, but no dim has that name"},
        {"void(dim n, out array<f32, n>)", "`n` is a dim, but no array that the caller gives"},
        {"void(dim, array<f32>)", "expected the dim's name"},
        {"void(dim<f32> n, array<f32, n>)", "expected an integer type"},
        {"void(dim<bool> n, array<f32, n>)", "expected an integer type"},
        {NULL, "no signature"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        INVALID(cases[i][1], prepare(cases[i][0]));
    }
    OK(prepare("object(bridge, object)"));
}

Test(signature, has_at_most_32_c_parameters) {
#define EIGHT "i64[], u8[], out i32, out i32, f64, f64"
    OK(prepare("i32(" EIGHT "," EIGHT "," EIGHT "," EIGHT ")"));
    INVALID("more than 32", prepare("i32(" EIGHT "," EIGHT "," EIGHT "," EIGHT ", i32)"));
}
