/* What a batch costs in driver calls, and what a conversion sends over the link. */
#include "grid.h"
#include "tensorspan_batch.h"

TestSuite(packing, .fini = require_clean_driver);

enum { MOST_ROWS = 2000 };

/* Copies a grid as one tensor for each row, and gives how often that calls `what`. */
static int64_t count_calls(const char *what, place from, place to, int64_t rows, int64_t columns,
                           uint32_t flags) {
    grid grids[] = {grid_make(from, WITH_GAPS, rows, columns),
                    grid_make(to, WITH_GAPS, rows, columns)};
    grid_number(&grids[0]);
    static tspan_tensor *sides[2][MOST_ROWS];
    for (int64_t i = 0; i < 2 * rows; i++) {
        sides[i % 2][i / 2] = grid_slice(&grids[i % 2], i / 2 * (columns + 3), columns, 1);
    }
    const int64_t before = fake_cuda_count(what);
    ASSERT_OK(tspan_batch_copy_into(sides[0], rows, sides[1], rows, flags, 0, NULL, &error));
    const int64_t calls = fake_cuda_count(what) - before;
    grid_finish(&grids[1]);
    grid_finish(&grids[0]);
    cr_assert(is_numbered(grids[1].tensor));
    for (int64_t i = 0; i < 2 * rows; i++) {
        tspan_tensor_release(sides[i % 2][i / 2]);
    }
    cr_assert_eq(tspan_collect(1), 0);
    grid_free(&grids[0]);
    grid_free(&grids[1]);
    return calls;
}

Test(packing, small_tensors_share_one_transfer_and_one_launch) {
    const place routes[][2] = {{CPU, GPU(1)}, {GPU(1), CPU}, {PINNED, GPU(0)}, {GPU(0), PINNED}};
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        cr_assert_eq(count_calls("cuMemcpyAsync", routes[i][0], routes[i][1], 64, 1024, 0), 1);
        cr_assert_eq(count_calls("cuLaunchKernel", routes[i][0], routes[i][1], 64, 1024, 0), 1);
    }
    cr_assert_eq(count_calls("cuMemcpyAsync", CPU, GPU(0), 64, 1024, TSPAN_NON_BLOCKING), 1);
    cr_assert_eq(count_calls("cuMemcpyAsync", PINNED, GPU(0), 64, 1024, TSPAN_NON_BLOCKING), 0);
    cr_assert_eq(count_calls("cuMemcpyAsync", GPU(0), GPU(0), 64, 1024, 0), 0);
    cr_assert_eq(count_calls("cuLaunchKernel", GPU(0), GPU(0), 64, 1024, 0), 1);
}

Test(packing, events_do_not_grow_with_the_tensors) {
    const place places[] = {CPU, PINNED, GPU(0), GPU(1)};
    for (int i = 0; i < 32; i++) {
        const place from = places[i % 4];
        const place to = places[i / 4 % 4];
        const uint32_t flags = i < 16 ? 0 : TSPAN_NON_BLOCKING;
        cr_assert_eq(count_calls("cuEventRecord", from, to, 4, 10, flags),
                     count_calls("cuEventRecord", from, to, 200, 10, flags), "case %d", i);
    }
}

Test(packing, thousands_of_tensors_cross_in_rounds) {
    for (uint32_t flags = 0; flags <= TSPAN_NON_BLOCKING; flags += TSPAN_NON_BLOCKING) {
        cr_assert_leq(count_calls("cuMemcpyAsync", CPU, GPU(0), MOST_ROWS, 7, flags), 5);
        cr_assert_leq(count_calls("cuMemcpyAsync", GPU(0), CPU, MOST_ROWS, 7, flags), 5);
    }
}

Test(packing, medium_tensors_share_one_pipeline) {
    cr_assert_leq(count_calls("cuStreamSynchronize", CPU, GPU(0), 20, 100000, 0), 2);
    cr_assert_leq(count_calls("cuStreamSynchronize", GPU(0), CPU, 20, 100000, 0), 2);
    cr_assert_eq(fake_cuda_count("cuLaunchKernel"), 0);
}

static tspan_tensor *retyped(const grid *matrix, int64_t count, tspan_dtype dtype) {
    return must_import(BUFFER(.data = matrix->memory, .ndim = 1, .shape = &count, .dtype = dtype,
                              .device_type = matrix->where.type, .device_id = matrix->where.gpu),
                       OWNER(.stream = INFO(matrix->tensor)->stream));
}

/* Converts a MiB of ones, and gives the bytes that the driver has copied. */
static int64_t bytes_crossing(place from, tspan_dtype from_type, place to, tspan_dtype to_type) {
    grid grids[] = {grid_make(from, BY_ROWS, 1, MIB), grid_make(to, BY_ROWS, 1, MIB)};
    grid_fill_later(&grids[0], 1);
    tspan_tensor *pair[] = {retyped(&grids[0], MIB, from_type), retyped(&grids[1], MIB, to_type)};
    const int64_t before = fake_cuda_count("copied bytes");
    ASSERT_OK(tspan_batch_copy_into(pair, 1, pair + 1, 1, TSPAN_CONVERT, 0, NULL, &error));
    grid_finish(&grids[1]);
    cr_assert_eq(grids[1].memory[MIB / 4 - 1], to_type == TSPAN_BOOL ? 0x01010101 : 1);
    for (int i = 0; i < 2; i++) {
        tspan_tensor_release(pair[i]);
        grid_free(&grids[i]);
    }
    return fake_cuda_count("copied bytes") - before;
}

Test(packing, the_narrower_type_crosses_the_link) {
    const place routes[][2] = {{CPU, GPU(0)}, {GPU(0), CPU}, {PINNED, GPU(0)}, {GPU(0), GPU(1)}};
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        cr_assert_eq(bytes_crossing(routes[i][0], TSPAN_INT32, routes[i][1], TSPAN_BOOL), MIB);
        cr_assert_eq(bytes_crossing(routes[i][0], TSPAN_UINT8, routes[i][1], TSPAN_INT32), MIB);
    }
}

Test(packing, only_a_conversion_that_needs_no_check_can_be_captured) {
    grid grids[] = {grid_make(GPU(0), BY_ROWS, 1, 64), grid_make(GPU(0), BY_ROWS, 1, 64)};
    tspan_tensor *source = retyped(&grids[0], 64, TSPAN_INT32);
    tspan_tensor *to[] = {retyped(&grids[1], 64, TSPAN_INT8), retyped(&grids[1], 64, TSPAN_BOOL)};
    fake_cuda_capture_begin(grids[1].stream);
    ASSERT_FAILS(tspan_batch_copy_into(&source, 1, to, 1, TSPAN_CONVERT, 0, NULL, &error),
                 TSPAN_CAPTURING, "narrower integer type");
    ASSERT_OK(tspan_batch_copy_into(&source, 1, to + 1, 1, TSPAN_CONVERT, 0, NULL, &error));
    cr_assert(fake_cuda_capture_end(grids[1].stream) && fake_cuda_count("cuLaunchKernel") == 1);
    release_all((tspan_tensor *[]){source, to[0], to[1]}, 3);
    grid_free(&grids[0]);
    grid_free(&grids[1]);
}

Test(packing, the_check_of_a_range_sees_the_work_before_it) {
    grid grids[] = {grid_make(GPU(0), BY_ROWS, 1, 64), grid_make(GPU(0), BY_ROWS, 1, 64)};
    tspan_tensor *pair[] = {retyped(&grids[0], 64, TSPAN_INT16),
                            retyped(&grids[1], 64, TSPAN_INT8)};
    grid_fill_later(&grids[0], 0x80);
    ASSERT_FAILS(tspan_batch_copy_into(pair, 1, pair + 1, 1, TSPAN_CONVERT, 0, NULL, &error),
                 TSPAN_INVALID, "the int16 value -32640 does not fit in int8");
    grid_finish(&grids[1]);
    cr_assert(grid_holds(&grids[1], 0));
    release_all(pair, 2);
    grid_free(&grids[0]);
    grid_free(&grids[1]);
}
