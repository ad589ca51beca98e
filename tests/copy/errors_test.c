/* Copies that fail say why and write nothing; copies that lack resources go on without them. */
#include <string.h>

#include "shortage.h"
#include "support/support.h"
#include "trial.h"

static float values[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
static float target[12];

static tspan_tensor *wrap(void *data, tspan_dtype dtype, int32_t ndim, const int64_t *shape,
                          const int64_t *strides, uint32_t flags) {
    return must_import(
        BUFFER(.ndim = ndim, .data = data, .shape = shape, .strides = strides, .dtype = dtype),
        OWNER(.flags = flags));
}

/* Copies `values` as a 2x3 array to `destination`, which lies in `target`, and releases that. */
static void assert_refused(tspan_tensor *destination, int32_t status, const char *words) {
    static const float zeros[COUNT(target)];
    tspan_tensor *source = wrap(values, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, 0);
    tspan_error error;
    cr_assert_eq(tspan_tensor_copy_into(source, destination, 0, &error), status, "%s", words);
    cr_assert_eq(error.status, status);
    cr_assert(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words);
    cr_assert_eq(tspan_tensor_copy_into(source, destination, 0, NULL), status);
    cr_assert_arr_eq(target, zeros, sizeof target);
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
}

Test(errors, another_shape) {
    assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(2, 4), NULL, 0), TSPAN_INVALID,
                   "axis 1 has length 3 in the source and 4 in the destination");
    assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(3, 2), NULL, 0), TSPAN_INVALID, "axis 0");
    assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(0, 3), NULL, 0), TSPAN_INVALID, "axis 0");
    assert_refused(wrap(target, TSPAN_FLOAT32, 1, AXES(6), NULL, 0), TSPAN_INVALID, "has 2 axes");
    assert_refused(wrap(target, TSPAN_FLOAT32, 3, AXES(2, 2, 3), NULL, 0), TSPAN_INVALID,
                   "never broadcasts");
}

Test(errors, another_type) {
    assert_refused(wrap(target, TSPAN_INT32, 2, AXES(2, 3), NULL, 0), TSPAN_INVALID,
                   "type is float32 and the destination's is int32");
}

Test(errors, no_destination) {
    assert_refused(NULL, TSPAN_INVALID, "`destination`");
}

Test(errors, a_destination_that_is_read_only_or_encoded) {
    assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, TSPAN_READONLY), TSPAN_REFUSED,
                   "read-only");
    assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, TSPAN_BYTESWAPPED),
                   TSPAN_REFUSED, "byte order");
    assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, TSPAN_NEGATED), TSPAN_REFUSED,
                   "negated");
}

Test(errors, a_destination_with_two_items_at_one_address) {
    static const int64_t strides[][2] = {{0, 4}, {4, 4}, {16, 8}, {24, 3}, {19, 8}};
    for (int64_t i = 0; i < COUNT(strides); i++) {
        assert_refused(wrap(target, TSPAN_FLOAT32, 2, AXES(2, 3), strides[i], 0), TSPAN_REFUSED,
                       "two items at one address");
    }
}

Test(errors, a_destination_too_entangled_to_judge) {
    /* Strides of one magnitude with no relation between them. Nothing may be written, so the
     * memory that they describe need not exist. */
    enum { NDIM = 30 };
    int64_t shape[NDIM];
    int64_t strides[NDIM];
    layout_fill(1, strides, sizeof strides);
    for (int32_t i = 0; i < NDIM; i++) {
        shape[i] = 2;
        strides[i] = (int64_t)(((uint64_t)strides[i] + i + 1) * UINT64_C(0x9E3779B97F4A7C15) >> 14 |
                               UINT64_C(1) << 50);
    }
    tspan_tensor *source = wrap(values, TSPAN_UINT8, NDIM, shape, (const int64_t[NDIM]){0}, 0);
    tspan_tensor *destination = wrap(target, TSPAN_UINT8, NDIM, shape, strides, 0);
    tspan_error error;
    cr_assert_eq(tspan_tensor_copy_into(source, destination, 0, &error), TSPAN_REFUSED);
    cr_assert(strstr(error.message, "too entangled"), "%s", error.message);
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
}

Test(errors, no_items_is_no_error) {
    tspan_tensor *source = wrap(NULL, TSPAN_FLOAT32, 3, AXES(2, 0, 3), NULL, 0);
    tspan_tensor *destination = wrap(NULL, TSPAN_FLOAT32, 3, AXES(2, 0, 3), AXES(0, 0, 0), 0);
    cr_assert_eq(tspan_tensor_copy_into(source, destination, 0, NULL), TSPAN_OK);
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
}

Test(errors, no_memory_for_a_result) {
    tspan_tensor *source = wrap(values, TSPAN_FLOAT32, 1, AXES(INT64_C(1) << 56), AXES(0), 0);
    tspan_tensor *copy = NULL;
    tspan_error error;
    cr_assert_eq(tspan_tensor_copy(source, NULL, &copy, &error), TSPAN_NO_MEMORY);
    cr_assert_str_eq(error.message, "out of memory for 288230376151711744 bytes on the CPU");
    cr_assert_null(copy);
    tspan_tensor_release(source);
}

Test(errors, no_memory_for_the_temporary_of_an_overlapping_copy) {
    tspan_tensor *source = wrap(values + 11, TSPAN_FLOAT32, 1, AXES(12), AXES(-4), 0);
    tspan_tensor *destination = wrap(values, TSPAN_FLOAT32, 1, AXES(12), NULL, 0);
    float before[COUNT(values)];
    memcpy(before, values, sizeof values);
    tspan_error error;
    int64_t granted = 0;
    for (;; granted++) {
        shortage_grant_blocks(granted);
        const int32_t status = tspan_tensor_copy_into(source, destination, 0, &error);
        shortage_end();
        if (status == TSPAN_OK) {
            break;
        }
        cr_assert_eq(status, TSPAN_NO_MEMORY);
        cr_assert(strstr(error.message, "memory"), "%s", error.message);
        cr_assert_arr_eq(values, before, sizeof values);
    }
    cr_assert_geq(granted, 1);
    cr_assert(values[0] == 12 && values[11] == 1);
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
}

Test(errors, without_memory_or_threads_a_copy_takes_a_slower_way) {
    tsi_tuning tunings[MOST_TUNINGS];
    const int32_t count = list_tunings(tunings);
    int64_t refusals = 0;
    for (uint64_t seed = 300000; seed < 300200; seed++) {
        layout_case copy;
        layout_random(seed, 30000, &copy);
        trial run = trial_begin(&copy);
        shortage_grant_blocks(0);
        shortage_grant_threads(0);
        for (int32_t i = 0; i < count; i++) {
            trial_run_tuned(&run, &tunings[i]);
        }
        refusals += shortage_end();
        trial_end(&run);
    }
    cr_assert_geq(refusals, 100);
}
