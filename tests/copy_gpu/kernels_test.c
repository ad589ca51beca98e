/* Each kind of layout gets the kernel that was made for it. */
#include <stdio.h>

#include "grid.h"
#include "layouts.h"

TestSuite(kernels, .fini = require_clean_driver);

/* A three-axis source, with its strides in items, and a row-major destination. */
static layout_case describe(tspan_dtype dtype, const int64_t *shape, const int64_t *strides) {
    layout_case copy = {
        .dtype = dtype, .item_size = tspan_dtype_size(dtype), .count = 1, .ndim = 3};
    for (int32_t i = 2; i >= 0; i--) {
        copy.shape[i] = shape[i];
        copy.source.strides[i] = strides[i] * copy.item_size;
        copy.destination.strides[i] = copy.count * copy.item_size;
        copy.count *= shape[i];
    }
    return copy;
}

/* The copy is right, and takes one call of `what`, a kernel or a driver function. */
static void check(const char *what, layout_case copy) {
    layout_place(&copy, &copy.source);
    layout_place(&copy, &copy.destination);
    const size_t bytes = (size_t)copy.destination.bytes;
    void *from = fake_cuda_alloc(0, TSPAN_CUDA, copy.source.bytes);
    void *to = fake_cuda_alloc(0, TSPAN_CUDA, copy.destination.bytes);
    void *expected = fake_cuda_alloc(0, TSPAN_PINNED, copy.destination.bytes);
    layout_fill(1, from, copy.source.bytes);
    layout_reference(&copy, from, expected);

    tspan_tensor *source;
    tspan_tensor *destination;
    ASSERT_OK(layout_wrap(&copy, &copy.source, from, TSPAN_CUDA, 0, &source, &error));
    ASSERT_OK(layout_wrap(&copy, &copy.destination, to, TSPAN_CUDA, 0, &destination, &error));
    const int64_t before = fake_cuda_count(what);
    ASSERT_OK(tspan_tensor_copy_into(source, destination, TSPAN_STREAM_HOST, &error));
    cr_expect_eq(fake_cuda_count(what), before + 1, "no %s: %s", what, layout_describe(&copy));
    cr_expect(memcmp(to, expected, bytes) == 0, "wrong: %s", layout_describe(&copy));
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
    fake_cuda_free(from);
    fake_cuda_free(to);
    fake_cuda_free(expected);
}

/* For each size of item, on the kernel for units of that size. */
static void check_sizes(const char *kernel, int64_t largest, const int64_t *shape,
                        const int64_t *strides) {
    const tspan_dtype dtypes[] = {TSPAN_UINT8, TSPAN_FLOAT16, TSPAN_FLOAT32, TSPAN_FLOAT64,
                                  TSPAN_COMPLEX128};
    for (int i = 0; INT64_C(1) << i <= largest; i++) {
        char name[64];
        snprintf(name, sizeof name, "tsi_%s_%d", kernel, 1 << i);
        check(name, describe(dtypes[i], shape, strides));
    }
}

Test(kernels, transpositions) {
    check_sizes("transpose_even", 16, AXES(1, 512, 256), AXES(0, 1, 512));
    check_sizes("transpose", 8, AXES(1, 509, 471), AXES(0, 1, 509));
    check_sizes("transpose_even", 16, AXES(1, 512, 256), AXES(0, -1, 512));
    check_sizes("transpose_even", 16, AXES(5, 32, 64), AXES(2048, 1, 32));
}

Test(kernels, pixels_to_planes_and_back) {
    check_sizes("transpose_even", 16, AXES(2, 3, 16000), AXES(48000, 1, 3));
    check_sizes("transpose", 8, AXES(2, 3, 16001), AXES(48003, 1, 3));
    check_sizes("interleave_even", 16, AXES(2, 16000, 3), AXES(48000, 1, 16000));
    check_sizes("interleave", 8, AXES(2, 16001, 3), AXES(48003, 1, 16001));
}

Test(kernels, short_rows_move_as_one_unit) {
    check("tsi_transpose_even_4", describe(TSPAN_UINT8, AXES(256, 256, 4), AXES(4, 1024, 1)));
    check("tsi_gather_16", describe(TSPAN_FLOAT16, AXES(8, 100, 128), AXES(128, 1024, 1)));
}

Test(kernels, crops) {
    check("tsi_gather_16", describe(TSPAN_FLOAT32, AXES(1, 100, 500), AXES(0, 512, 1)));
    check("tsi_rows_1", describe(TSPAN_FLOAT32, AXES(1, 100, 501), AXES(0, 512, 1)));
    check("tsi_rows_1", describe(TSPAN_UINT8, AXES(3, 7, 5001), AXES(50000, 5120, 1)));
}

Test(kernels, what_would_leave_tiles_empty_is_gathered) {
    check_sizes("gather", 16, AXES(1000, 3, 3), AXES(9, 1, 3));
    check_sizes("gather", 16, AXES(1, 100, 300), AXES(0, 300, -1));
    check_sizes("gather", 16, AXES(1, 100, 300), AXES(0, 2, 200));
    check_sizes("gather", 16, AXES(1, 2, 5000), AXES(0, 2, 8));
}

Test(kernels, dense_memory_is_the_drivers_unless_it_is_large_and_unaligned) {
    layout_case copy = describe(TSPAN_FLOAT32, AXES(1, 1, MIB), AXES(0, 0, 1));
    check("cuMemcpyAsync", copy);
    copy.source.skew = 4;
    check("tsi_rows_1", copy);
}

Test(kernels, signs_are_flipped_on_the_way_and_the_rest_is_decoded_after) {
    layout_case copy = describe(TSPAN_COMPLEX64, AXES(1, 128, 128), AXES(0, 1, 128));
    copy.encoding = TSPAN_CONJUGATED;
    check("cuLaunchKernel", copy);
    copy.encoding = TSPAN_BYTESWAPPED | TSPAN_NEGATED;
    check("tsi_decode_1", copy);
}

Test(kernels, all_are_loaded_by_the_first_copy_and_no_later_one_waits) {
    grid host = grid_make(CPU, BY_ROWS, 64, 64);
    grid rows = grid_make(GPU(0), BY_ROWS, 64, 64);
    grid columns = grid_make(GPU(0), BY_COLUMNS, 64, 64);
    grid unrelated = grid_make(GPU(0), BY_ROWS, 1, 1);
    ASSERT_OK(grid_copy(&host, &rows, &error));
    const int64_t loads = fake_cuda_count("cuModuleLoadData");
    grid_fill_later(&unrelated, 1);
    ASSERT_OK(grid_copy(&rows, &columns, &error));
    cr_assert(fake_cuda_count("cuLaunchKernel") == 1 && fake_cuda_count("device waits") == 0);
    cr_assert_eq(fake_cuda_count("cuModuleLoadData"), loads);
    grid_free(&host);
    grid_free(&rows);
    grid_free(&columns);
    grid_free(&unrelated);
}

/* A capture keeps the launches from running, so the memory is never touched. tests/gpu checks the
 * values. */
Test(kernels, a_huge_copy_takes_several_launches) {
    const int64_t rows = 65541;
    const int64_t columns = 65543;
    grid small = grid_make(GPU(0), BY_ROWS, 1, 1);
    char *base = (char *)small.memory;
    const tspan_owner *owner = OWNER(.stream = stream_of(small.stream));
    tspan_buffer layout = *BUFFER(.data = base, .ndim = 2, .shape = AXES(rows, columns),
                                  .dtype = TSPAN_UINT8, .device_type = TSPAN_CUDA);
    tspan_tensor *destination = must_import(&layout, owner);
    layout.data = (void *)((uintptr_t)base + (UINT64_C(1) << 33));
    layout.strides = AXES(1, rows);
    tspan_tensor *source = must_import(&layout, owner);
    fake_cuda_capture_begin(small.stream);
    ASSERT_OK(tspan_tensor_copy_into(source, destination, 0, &error));
    cr_assert(fake_cuda_capture_end(small.stream));
    cr_assert_geq(fake_cuda_count("tsi_transpose_1"), 5);
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
    grid_free(&small);
}
