/* What a batch promises on every route: all is checked first, and all is read first. */
#include <stdlib.h>

#include "grid.h"
#include "tensorspan_batch.h"

TestSuite(batch, .fini = require_clean_driver);

static tspan_tensor *host_items(void *data, int64_t count, tspan_dtype dtype) {
    return must_import(BUFFER(.data = data, .ndim = 1, .shape = &count, .dtype = dtype), NULL);
}

static int64_t failed;

static int32_t copy_all(tspan_tensor **sources, tspan_tensor **destinations, int64_t count,
                        uint32_t flags, tspan_error *error) {
    failed = INT64_MIN;
    return tspan_batch_copy_into(sources, count, destinations, count, flags, 0, &failed, error);
}

static void on_each_place(void (*check)(place where)) {
    const place places[] = {CPU, PINNED, GPU(1), MANAGED};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        check(places[i]);
    }
}

Test(batch, bad_arguments_name_no_tensor) {
    tspan_tensor *none[1] = {NULL};
    ASSERT_OK(copy_all(NULL, NULL, 0, 0, &error));
    ASSERT_FAILS(copy_all(none, none, 1, 0, &error), TSPAN_INVALID, "`source` is NULL");
    cr_assert_eq(failed, 0);
    ASSERT_FAILS(copy_all(none, NULL, 1, 0, &error), TSPAN_INVALID, "`destinations` is NULL");
    ASSERT_FAILS(copy_all(none, none, -1, 0, &error), TSPAN_INVALID, "-1 sources");
    ASSERT_FAILS(copy_all(none, none, 1, TSPAN_DETACH, &error), TSPAN_INVALID, "bits 0x200");
    ASSERT_FAILS(tspan_batch_copy_into(none, 1, none, 0, 0, 0, &failed, &error), TSPAN_INVALID,
                 "1 sources and 0 destinations");
    cr_assert_eq(failed, -1);
}

Test(batch, the_last_pair_is_checked_before_the_first_is_written) {
    int64_t wide[4] = {1, 2, 3, 300};
    int8_t narrow[4] = {0};
    tspan_tensor *from[] = {host_items(wide, 2, TSPAN_INT64), host_items(wide + 2, 2, TSPAN_INT64)};
    tspan_tensor *to[] = {host_items(narrow, 2, TSPAN_INT8), host_items(narrow + 2, 2, TSPAN_INT8),
                          host_items(narrow + 2, 1, TSPAN_INT8)};
    ASSERT_FAILS(copy_all(from, to, 2, 0, &error), TSPAN_INVALID, "TSPAN_CONVERT");
    cr_assert_eq(failed, 0);
    ASSERT_FAILS(copy_all(from, to, 2, TSPAN_CONVERT, &error), TSPAN_INVALID, "300 does not fit");
    cr_assert_eq(failed, 1);
    ASSERT_FAILS(copy_all(from, (tspan_tensor *[]){to[0], to[2]}, 2, TSPAN_CONVERT, &error),
                 TSPAN_INVALID, "same shape");
    cr_assert(failed == 1 && memcmp(narrow, (int8_t[4]){0}, 4) == 0);
    wide[3] = -128;
    ASSERT_OK(copy_all(from, to, 2, TSPAN_CONVERT, &error));
    cr_assert(memcmp(narrow, (int8_t[]){1, 2, 3, -128}, 4) == 0);
    release_all(from, 2);
    release_all(to, 3);
}

Test(batch, owners_are_told_of_writes_and_not_of_refusals) {
    int64_t values[2] = {1, 300};
    int8_t narrow[2];
    int writes[2] = {0, 0};
    tspan_tensor *from[2];
    tspan_tensor *to[2];
    for (int i = 0; i < 2; i++) {
        from[i] = host_items(&values[i], 1, TSPAN_INT64);
        to[i] = must_import(
            BUFFER(.data = &narrow[i], .ndim = 1, .shape = AXES(1), .dtype = TSPAN_INT8),
            OWNER(.context = &writes[i], .written = count_call));
    }
    ASSERT_FAILS(copy_all(from, to, 2, TSPAN_CONVERT, &error), TSPAN_INVALID, "does not fit");
    values[1] = 2;
    ASSERT_OK(copy_all(from, to, 2, TSPAN_CONVERT, &error));
    ASSERT_OK(tspan_tensor_copy_into(to[0], to[1], 0, &error));
    cr_assert(writes[0] == 1 && writes[1] == 2);
    release_all(from, 2);
    release_all(to, 2);
}

Test(batch, items_are_widened_in_place) {
    union {
        int8_t narrow[4];
        int32_t wide[4];
    } both = {.narrow = {1, -2, 3, -4}};
    tspan_tensor *pair[] = {host_items(&both, 4, TSPAN_INT8), host_items(&both, 4, TSPAN_INT32)};
    ASSERT_OK(copy_all(pair, pair + 1, 1, TSPAN_CONVERT, &error));
    cr_assert(memcmp(both.wide, (int32_t[]){1, -2, 3, -4}, sizeof both) == 0);
    release_all(pair, 2);
}

Test(batch, a_capture_refuses_it_before_any_route_has_written) {
    grid grids[] = {grid_make(CPU, BY_ROWS, 2, 2), grid_make(GPU(0), BY_ROWS, 2, 2),
                    grid_make(GPU(0), BY_ROWS, 2, 2), grid_make(CPU, BY_ROWS, 2, 2)};
    grid_number(&grids[0]);
    tspan_tensor *from[] = {grids[0].tensor, grids[0].tensor, grids[0].tensor};
    tspan_tensor *to[] = {grids[1].tensor, grids[2].tensor, grids[3].tensor};
    for (int captured = 1; captured <= 2; captured++) {
        fake_cuda_capture_begin(grids[captured].stream);
        ASSERT_FAILS(copy_all(from, to, 3, 0, &error), TSPAN_CAPTURING, "graph capture");
        cr_assert(failed == captured - 1 && fake_cuda_capture_end(grids[captured].stream));
    }
    for (int i = 0; i < 4; i++) {
        grid_finish(&grids[i]);
        cr_assert(i == 0 || grid_holds(&grids[i], 0));
        grid_free(&grids[i]);
    }
}

/* Columns all touch, so beyond some number they are no longer compared one by one. */
static void rotate_columns(place where, int64_t columns) {
    grid matrix = grid_make(where, BY_ROWS, 3, columns);
    grid_number(&matrix);
    tspan_tensor **slices = calloc((size_t)columns + 1, sizeof(void *));
    for (int64_t i = 0; i <= columns; i++) {
        slices[i] = grid_slice(&matrix, i % columns, 3, columns);
    }
    ASSERT_OK(copy_all(slices + 1, slices, columns, 0, &error));
    grid_finish(&matrix);
    for (int64_t i = 0; i < 3 * columns; i++) {
        cr_assert_eq(matrix.memory[i], i / columns * columns + (i + 1) % columns + 1);
    }
    release_all(slices, columns + 1);
    free(slices);
    grid_free(&matrix);
}

static void check_rotations(place where) {
    rotate_columns(where, 2);
    rotate_columns(where, 100);
}

Test(batch, every_source_is_read_before_any_destination_is_written) {
    on_each_place(check_rotations);
}

static void check_swaps(place where) {
    for (int first = 0; first < 2; first++) {
        grid grids[] = {grid_make(where, BY_ROWS, 5, 7), grid_make(GPU(0), BY_COLUMNS, 5, 7)};
        grid_number(&grids[0]);
        grid_fill_later(&grids[1], 9);
        tspan_tensor *ring[] = {grids[0].tensor, grids[1].tensor, grids[0].tensor};
        ASSERT_OK(copy_all(ring, ring + 1, 2, 0, &error));
        grid_finish(&grids[first]);
        grid_finish(&grids[!first]);
        cr_assert(grid_holds(&grids[0], 9) && is_numbered(grids[1].tensor));
        grid_free(&grids[0]);
        grid_free(&grids[1]);
    }
}

Test(batch, two_tensors_on_different_streams_are_swapped) {
    on_each_place(check_swaps);
}

static void check_last_wins(place where) {
    grid target = grid_make(where, BY_ROWS, 5, 7);
    grid grids[] = {grid_make(CPU, BY_ROWS, 5, 7), grid_make(GPU(0), BY_ROWS, 5, 7)};
    grid_fill_later(&grids[0], 1);
    grid_fill_later(&grids[1], 2);
    for (int last = 0; last < 2; last++) {
        tspan_tensor *from[] = {grids[last].tensor, grids[!last].tensor, grids[last].tensor};
        tspan_tensor *to[] = {target.tensor, target.tensor, target.tensor};
        ASSERT_OK(copy_all(from, to, 3, 0, &error));
        grid_finish(&target);
        cr_assert(grid_holds(&target, (uint8_t)(last + 1)));
    }
    grid_free(&target);
    grid_free(&grids[0]);
    grid_free(&grids[1]);
}

Test(batch, of_two_writes_to_one_place_the_later_stays) {
    on_each_place(check_last_wins);
}

/* Quadratic work would not end within the suite's time limit. */
Test(batch, a_hundred_thousand_pairs_that_all_touch) {
    rotate_columns(CPU, 100000);
}

Test(batch, threads_share_out_tensors_of_all_sizes) {
    enum { ITEMS = 3 << 20 };
    grid source = grid_make(CPU, BY_ROWS, 1, ITEMS);
    grid destination = grid_make(CPU, BY_ROWS, 1, ITEMS);
    grid_number(&source);
    tspan_tensor *from[32];
    tspan_tensor *to[32];
    int64_t count = 0;
    for (int64_t left = ITEMS; left > 0; left /= 2, count++) {
        from[count] = grid_slice(&source, left / 2, left - left / 2, 1);
        to[count] = grid_slice(&destination, left / 2, left - left / 2, 1);
    }
    ASSERT_OK(copy_all(from, to, count, 0, &error));
    cr_assert(is_numbered(destination.tensor));
    release_all(from, count);
    release_all(to, count);
    grid_free(&source);
    grid_free(&destination);
}
