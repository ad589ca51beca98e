/* Types, devices, statuses and options, and their names. */
#include "support/support.h"

static const struct {
    tspan_dtype dtype;
    const char *name;
    int64_t size;
} types[] = {
    {TSPAN_BOOL, "bool", 1},
    {TSPAN_INT8, "int8", 1},
    {TSPAN_INT16, "int16", 2},
    {TSPAN_INT32, "int32", 4},
    {TSPAN_INT64, "int64", 8},
    {TSPAN_UINT8, "uint8", 1},
    {TSPAN_UINT16, "uint16", 2},
    {TSPAN_UINT32, "uint32", 4},
    {TSPAN_UINT64, "uint64", 8},
    {TSPAN_FLOAT16, "float16", 2},
    {TSPAN_FLOAT32, "float32", 4},
    {TSPAN_FLOAT64, "float64", 8},
    {TSPAN_BFLOAT16, "bfloat16", 2},
    {TSPAN_COMPLEX32, "complex32", 4},
    {TSPAN_COMPLEX64, "complex64", 8},
    {TSPAN_COMPLEX128, "complex128", 16},
    {TSPAN_FLOAT8_E3M4, "float8_e3m4", 1},
    {TSPAN_FLOAT8_E4M3, "float8_e4m3", 1},
    {TSPAN_FLOAT8_E4M3B11FNUZ, "float8_e4m3b11fnuz", 1},
    {TSPAN_FLOAT8_E4M3FN, "float8_e4m3fn", 1},
    {TSPAN_FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", 1},
    {TSPAN_FLOAT8_E5M2, "float8_e5m2", 1},
    {TSPAN_FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", 1},
    {TSPAN_FLOAT8_E8M0FNU, "float8_e8m0fnu", 1},
    {TSPAN_FLOAT4_E2M1FN_X2, "float4_e2m1fn_x2", 1},
    {0x00040610, "float6_e3m2fn_x4", 3},
    {0x00042002, "float32_x4", 16},
    {0x00020400, "int4_x2", 1},
    {0x00014003, "handle64", 8},
    {0xFFFF0809, "float8_e4m3b11fnuz_x65535", 65535},
};

Test(names, every_type_has_a_name_a_size_a_count_and_bytes) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        char name[TSPAN_NAME_SIZE];
        tspan_dtype parsed;
        ASSERT_OK(tspan_dtype_name(types[i].dtype, name, &error));
        ASSERT_OK(tspan_dtype_parse(types[i].name, &parsed, &error));
        cr_assert_str_eq(name, types[i].name);
        cr_assert_eq(parsed, types[i].dtype);
        cr_assert_eq(tspan_dtype_size(parsed), types[i].size);

        tspan_tensor *tensor = must_import(
            BUFFER(.data = name, .ndim = 2, .shape = AXES(2, 3), .dtype = parsed), NULL);
        cr_assert_eq(INFO(tensor)->count, 6);
        cr_assert_eq(INFO(tensor)->nbytes, 6 * types[i].size);
        tspan_tensor_release(tensor);
    }
}

Test(names, unknown_types_are_named_as_such) {
    static const char *const wrong[] = {"",       "float",        "float33",     "int08",
                                        "float8", "float32_x",    "float32_x0",  "float32 ",
                                        "bool8",  "int8_x100000", "%n%n%s%s%s%s"};
    tspan_dtype dtype;
    char name[TSPAN_NAME_SIZE];
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        ASSERT_FAILS(tspan_dtype_parse(wrong[i], &dtype, &error), TSPAN_INVALID, wrong[i]);
    }
    ASSERT_FAILS(tspan_dtype_parse("float4_e2m1fn", &dtype, &error), TSPAN_REFUSED, "whole bytes");
    ASSERT_FAILS(tspan_dtype_name(0x000108FF, name, &error), TSPAN_INVALID, "code 255");
    ASSERT_FAILS(tspan_dtype_name(TSPAN_BOOL, NULL, &error), TSPAN_INVALID, "`name`");
    ASSERT_FAILS(tspan_dtype_parse(NULL, &dtype, &error), TSPAN_INVALID, "`name`");
    cr_assert_eq(tspan_dtype_size(0), 0);
    cr_assert_eq(tspan_dtype_size(0x00002002), 0);
}

Test(names, typestrs) {
    tspan_dtype dtype;
    uint32_t flags;
    ASSERT_OK(tspan_dtype_parse_typestr("<c16", &dtype, &flags, &error));
    cr_assert(dtype == TSPAN_COMPLEX128 && flags == 0);
    ASSERT_OK(tspan_dtype_parse_typestr(">f8", &dtype, &flags, &error));
    cr_assert(dtype == TSPAN_FLOAT64 && flags == TSPAN_BYTESWAPPED);
    ASSERT_OK(tspan_dtype_parse_typestr(">i1", &dtype, &flags, &error));
    cr_assert(dtype == TSPAN_INT8 && flags == 0);

    static const char *const foreign[] = {"<V2", "<U4", "|O", "<M8[ns]", "<f16", "<f1"};
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++) {
        ASSERT_FAILS(tspan_dtype_parse_typestr(foreign[i], &dtype, &flags, &error), TSPAN_REFUSED,
                     foreign[i]);
    }
    static const char *const malformed[] = {"", "<", "f4", "<f", "<z4", "float32"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        ASSERT_FAILS(tspan_dtype_parse_typestr(malformed[i], &dtype, &flags, &error), TSPAN_INVALID,
                     "`typestr`");
    }
}

Test(names, devices) {
    static const struct {
        const char *name;
        int32_t type;
        int32_t id;
    } devices[] = {{"cpu", TSPAN_CPU, 0},
                   {"pinned", TSPAN_PINNED, 0},
                   {"cuda", TSPAN_CUDA, TSPAN_ANY_GPU},
                   {"cuda:12", TSPAN_CUDA, 12},
                   {"managed", TSPAN_MANAGED, TSPAN_ANY_GPU}};
    int32_t type;
    int32_t id;
    char name[TSPAN_NAME_SIZE];
    for (size_t i = 0; i < sizeof devices / sizeof *devices; i++) {
        ASSERT_OK(tspan_device_parse(devices[i].name, &type, &id, &error));
        cr_assert(type == devices[i].type && id == devices[i].id);
        ASSERT_OK(tspan_device_name(type, id, name, &error));
        cr_assert_str_eq(name, devices[i].name);
    }
    static const char *const wrong[] = {"gpu:", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        ASSERT_FAILS(tspan_device_parse(wrong[i], &type, &id, &error), TSPAN_INVALID, wrong[i]);
    }
    ASSERT_FAILS(tspan_device_name(10, 0, name, &error), TSPAN_REFUSED, "`device_type` is 10");
    ASSERT_FAILS(tspan_device_name(TSPAN_CUDA, -2, name, &error), TSPAN_INVALID, "`device_id`");
}

Test(names, the_driver_says_where_an_address_is) {
    static const int32_t kinds[] = {TSPAN_CUDA, TSPAN_PINNED, TSPAN_MANAGED};
    int32_t type;
    int32_t id;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        char *memory = fake_cuda_alloc(1, kinds[i], 16);
        ASSERT_OK(tspan_device_of(memory + 3, &type, &id, &error));
        cr_assert(type == kinds[i] && id == (type != TSPAN_PINNED));
        fake_cuda_free(memory);
    }
    ASSERT_OK(tspan_device_of(&id, &type, &id, &error));
    cr_assert_eq(type, TSPAN_CPU);
    cr_assert_eq(fake_cuda_count("cuDevicePrimaryCtxRetain"), 0);
}

Test(names, statuses_and_version) {
    for (int32_t status = TSPAN_OK; status <= TSPAN_PROTOCOL; status++) {
        cr_assert_str_neq(tspan_status_name(status), "unknown");
    }
    cr_assert_str_eq(tspan_status_name(TSPAN_REFUSED), "refused");
    cr_assert_str_eq(tspan_status_name(-1), "unknown");
    cr_assert_eq(tspan_version()[0], '0' + TSPAN_VERSION_MAJOR);
}

Test(names, options) {
    int64_t value;
    ASSERT_OK(tspan_option_set(TSPAN_OPTION_THREADS, 3, &error));
    ASSERT_FAILS(tspan_option_set(TSPAN_OPTION_THREADS, -1, &error), TSPAN_INVALID, "from 0");
    ASSERT_OK(tspan_option_get(TSPAN_OPTION_THREADS, &value, &error));
    cr_assert_eq(value, 3);
    ASSERT_FAILS(tspan_option_set(TSPAN_OPTION_STAGING_BYTES, 1, &error), TSPAN_INVALID, "1048576");
    ASSERT_FAILS(tspan_option_get(0, &value, &error), TSPAN_INVALID, "`option`");
    ASSERT_FAILS(tspan_option_set(99, 1, &error), TSPAN_INVALID, "`option`");
}
