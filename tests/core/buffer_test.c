/* Importing native memory, and refusing malformed descriptions. */
#include "support/support.h"

static _Alignas(64) float items[64];

Test(buffer, describes_the_memory_and_copies_its_axes) {
    int64_t shape[] = {2, 3};
    int64_t strides[] = {4, 8};
    tspan_tensor *tensor = must_import(BUFFER(.data = items, .ndim = 2, .shape = shape,
                                              .strides = strides, .dtype = TSPAN_FLOAT32),
                                       OWNER(.flags = TSPAN_READONLY));
    shape[0] = strides[0] = 99;
    const tspan_info *info = INFO(tensor);
    cr_assert(info->data == items && info->ndim == 2 && info->item_size == 4);
    cr_assert_arr_eq(info->shape, AXES(2, 3), sizeof shape);
    cr_assert_arr_eq(info->strides, AXES(4, 8), sizeof strides);
    cr_assert_eq(info->flags, TSPAN_READONLY);
    cr_assert(info->device_type == TSPAN_CPU && info->stream == TSPAN_STREAM_HOST);
    tspan_tensor_release(tensor);
    cr_assert_eq(fake_cuda_count("calls"), 0, "CPU work must not start the driver");
}

Test(buffer, no_strides_means_row_major) {
    tspan_tensor *tensor = must_import(
        BUFFER(.data = items, .ndim = 3, .shape = AXES(2, 3, 4), .dtype = TSPAN_INT16), NULL);
    cr_assert_arr_eq(INFO(tensor)->strides, AXES(24, 8, 2), 3 * sizeof(int64_t));
    cr_assert(INFO(tensor)->flags & TSPAN_ROW_MAJOR);
    tspan_tensor_release(tensor);
}

Test(buffer, rank_zero_has_one_item) {
    tspan_tensor *tensor = must_import(BUFFER(.data = items, .dtype = TSPAN_FLOAT32), NULL);
    cr_assert(INFO(tensor)->ndim == 0 && INFO(tensor)->count == 1 && INFO(tensor)->nbytes == 4);
    tspan_tensor_release(tensor);
}

Test(buffer, an_empty_tensor_keeps_its_shape_and_has_no_address) {
    void *const addresses[] = {NULL, items};
    for (int i = 0; i < 2; i++) {
        tspan_tensor *tensor =
            must_import(BUFFER(.data = addresses[i], .ndim = 3, .shape = AXES(2, 0, 3),
                               .strides = AXES(-12, 7, 4), .dtype = TSPAN_FLOAT32),
                        NULL);
        cr_assert(!INFO(tensor)->data && INFO(tensor)->count == 0 && INFO(tensor)->nbytes == 0);
        cr_assert_arr_eq(INFO(tensor)->shape, AXES(2, 0, 3), 3 * sizeof(int64_t));
        cr_assert_arr_eq(INFO(tensor)->strides, AXES(12, 12, 4), 3 * sizeof(int64_t));
        tspan_tensor_release(tensor);
    }
}

Test(buffer, the_stride_of_a_single_item_axis_is_never_an_obstacle) {
    tspan_tensor *tensor = must_import(BUFFER(.data = items, .ndim = 3, .shape = AXES(1, 1, 3),
                                              .strides = AXES(-12, 0, 4), .dtype = TSPAN_FLOAT32),
                                       NULL);
    cr_assert_arr_eq(INFO(tensor)->strides, AXES(12, 0, 4), 3 * sizeof(int64_t));
    cr_assert(INFO(tensor)->flags & TSPAN_ROW_MAJOR);
    tspan_tensor_release(tensor);
}

Test(buffer, takes_64_axes_and_more_than_32_bits_of_items) {
    int64_t shape[TSPAN_MAX_NDIM];
    for (int axis = 0; axis < TSPAN_MAX_NDIM; axis++) {
        shape[axis] = axis < 40 ? 2 : 1;
    }
    tspan_tensor *tensor = must_import(
        BUFFER(.data = items, .ndim = TSPAN_MAX_NDIM, .shape = shape, .dtype = TSPAN_UINT8), NULL);
    cr_assert_eq(INFO(tensor)->count, INT64_C(1) << 40);
    tspan_tensor_release(tensor);
}

Test(buffer, malformed_descriptions_name_the_field_and_leave_the_owner_alone) {
    const int64_t huge = INT64_C(1) << 62;
#define FLOATS(...) BUFFER(.data = items, .dtype = TSPAN_FLOAT32, __VA_ARGS__)
    const struct {
        const tspan_buffer *buffer;
        const char *words;
    } cases[] = {
        {FLOATS(.ndim = -1), "`ndim`"},
        {FLOATS(.ndim = 65, .shape = AXES(1)), "`ndim`"},
        {FLOATS(.ndim = 1), "`shape`"},
        {FLOATS(.ndim = 2, .shape = AXES(2, -1)), "`shape[1]`"},
        {FLOATS(.ndim = 2, .shape = AXES(-1, 0)), "`shape[0]`"},
        {FLOATS(.ndim = 1, .shape = AXES(huge)), "`shape[0]`"},
        {FLOATS(.ndim = 3, .shape = AXES(huge, 0, 8)), "`shape[0]`"},
        {FLOATS(.ndim = 1, .shape = AXES(3), .strides = AXES(huge)), "`strides[0]`"},
        {FLOATS(.ndim = 2, .shape = AXES(2, 2), .strides = AXES(huge, -huge)), "`strides[1]`"},
        {FLOATS(.ndim = 1, .shape = AXES(2), .strides = AXES(INT64_MIN)), "`strides[0]`"},
        {FLOATS(.ndim = 1, .shape = AXES(2), .strides = AXES(-huge)), "address space"},
        {FLOATS(.device_type = TSPAN_CUDA, .device_id = -1), "`device_id`"},
        {FLOATS(.device_type = -4), "`device_type`"},
        {FLOATS(.reserved = 1), "reserved"},
        {BUFFER(.data = (void *)(UINTPTR_MAX - 2), .dtype = TSPAN_FLOAT32), "address space"},
        {BUFFER(.dtype = TSPAN_FLOAT32), "`data` is NULL"},
        {BUFFER(.data = items), "`dtype`"},
        {&(tspan_buffer){0}, "`buffer.size`"},
        {NULL, "`buffer`"},
    };
    int releases = 0;
    const tspan_owner *owner =
        OWNER(COUNTED(&releases), .stream_context = &releases, .stream_release = count_call);
    tspan_tensor *tensor = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ASSERT_FAILS(tspan_tensor_from_buffer(cases[i].buffer, owner, &tensor, &error),
                     TSPAN_INVALID, cases[i].words);
        cr_assert_eq(tspan_tensor_from_buffer(cases[i].buffer, owner, &tensor, NULL),
                     TSPAN_INVALID);
    }
    cr_assert(releases == 0 && !tensor);
}

Test(buffer, malformed_owners) {
    const struct {
        tspan_dtype dtype;
        const tspan_owner *owner;
        const char *words;
    } cases[] = {
        {TSPAN_FLOAT32, OWNER(.flags = 0x8000), "unknown bits 0x8000"},
        {TSPAN_FLOAT32, OWNER(.flags = TSPAN_ROW_MAJOR), "unknown bits"},
        {TSPAN_FLOAT32, OWNER(.flags = TSPAN_CONJUGATED), "TSPAN_CONJUGATED"},
        {TSPAN_BOOL, OWNER(.flags = TSPAN_NEGATED), "TSPAN_NEGATED"},
        {TSPAN_FLOAT4_E2M1FN_X2, OWNER(.flags = TSPAN_BYTESWAPPED), "TSPAN_BYTESWAPPED"},
        {TSPAN_FLOAT32, OWNER(.stream = -7), "`owner.stream`"},
        {TSPAN_FLOAT32, OWNER(.stream = 3), "`owner.stream`"},
        {TSPAN_FLOAT32, &(tspan_owner){.size = 1U << 30}, "`owner.size`"},
    };
    tspan_tensor *tensor;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ASSERT_FAILS(tspan_tensor_from_buffer(BUFFER(.data = items, .dtype = cases[i].dtype),
                                              cases[i].owner, &tensor, &error),
                     TSPAN_INVALID, cases[i].words);
    }
}

Test(buffer, a_newer_struct_passes_only_while_its_tail_is_zero) {
    struct {
        tspan_buffer known;
        int64_t later;
    } newer = {{.size = sizeof newer, .data = items, .dtype = TSPAN_FLOAT32}, 0};
    tspan_tensor *tensor = must_import(&newer.known, NULL);
    tspan_tensor_release(tensor);
    newer.later = 1;
    ASSERT_FAILS(tspan_tensor_from_buffer(&newer.known, NULL, &tensor, &error), TSPAN_INVALID,
                 "upgrade");
}

Test(buffer, an_older_struct_has_the_rest_unspecified) {
    const tspan_buffer older = {.size = offsetof(tspan_buffer, device_type),
                                .data = items,
                                .dtype = TSPAN_FLOAT32,
                                .device_type = 77};
    tspan_tensor *tensor = must_import(&older, NULL);
    cr_assert_eq(INFO(tensor)->device_type, TSPAN_CPU);
    tspan_tensor_release(tensor);
}
