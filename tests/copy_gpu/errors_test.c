/* A copy that cannot be made says why, and leaves the destination as it was. */
#include "grid.h"

TestSuite(errors, .fini = require_clean_driver);

enum { ROWS = 1100, COLUMNS = 1000 }; /* too large for the driver's own staging */

static grid source;
static grid destination;

static void set_up(place from, enum order order, place to) {
    source = grid_make(from, order, ROWS, COLUMNS);
    destination = grid_make(to, BY_ROWS, ROWS, COLUMNS);
    grid_number(&source);
}

/* The failure has written nothing and broken nothing, so the copy now works. */
static void check_aftermath(void) {
    grid_finish(&source);
    grid_finish(&destination);
    cr_assert(grid_holds(&destination, 0) && fake_cuda_count("gpu bytes") == 0);
    fake_cuda_limit_memory(TSPAN_CUDA, INT64_MAX);
    fake_cuda_limit_memory(TSPAN_PINNED, INT64_MAX);
    ASSERT_OK(grid_copy(&source, &destination, &error));
    grid_finish(&destination);
    cr_assert(is_numbered(destination.tensor));
    grid_free(&source);
    grid_free(&destination);
    fake_cuda_limit_memory(TSPAN_CUDA, 0);
}

static void refuse(int64_t rows, int64_t row_stride, tspan_dtype dtype, uint32_t flags,
                   int32_t status, const char *words) {
    tspan_tensor *target = must_import(
        BUFFER(.data = destination.memory, .ndim = 2, .shape = AXES(rows, COLUMNS),
               .strides = AXES(row_stride, 4), .dtype = dtype, .device_type = TSPAN_CUDA),
        OWNER(.flags = flags, .stream = stream_of(destination.stream)));
    ASSERT_FAILS(tspan_tensor_copy_into(source.tensor, target, 0, &error), status, words);
    tspan_tensor_release(target);
}

Test(errors, a_destination_that_does_not_fit) {
    const int64_t row = INT64_C(4) * COLUMNS;
    set_up(GPU(0), BY_COLUMNS, GPU(0));
    refuse(ROWS - 1, row, TSPAN_UINT32, 0, TSPAN_INVALID, "same shape");
    refuse(ROWS, row, TSPAN_FLOAT32, 0, TSPAN_INVALID, "same type");
    refuse(ROWS, row, TSPAN_UINT32, TSPAN_READONLY, TSPAN_REFUSED, "read-only");
    refuse(ROWS, row, TSPAN_UINT32, TSPAN_BYTESWAPPED, TSPAN_REFUSED, "byte order");
    refuse(ROWS, 0, TSPAN_UINT32, 0, TSPAN_REFUSED, "two items at one address");
    check_aftermath();
}

Test(errors, no_gpu_memory_to_rearrange_in) {
    const place routes[][2] = {{CPU, GPU(0)},    {GPU(0), CPU},    {PINNED, GPU(0)},
                               {GPU(0), PINNED}, {GPU(0), GPU(1)}, {GPU(1), GPU(0)}};
    fake_cuda_limit_memory(TSPAN_CUDA, 0);
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        set_up(routes[i][0], BY_COLUMNS, routes[i][1]);
        ASSERT_FAILS(grid_copy(&source, &destination, &error), TSPAN_NO_MEMORY, "bytes on cuda:");
        check_aftermath();
    }
}

Test(errors, no_pinned_memory_to_upload_through) {
    set_up(CPU, BY_ROWS, GPU(0));
    fake_cuda_limit_memory(TSPAN_PINNED, 0);
    ASSERT_FAILS(grid_copy(&source, &destination, &error), TSPAN_NO_MEMORY, "pinned bytes");
    check_aftermath();
}

Test(errors, no_pinned_memory_to_download_through) {
    set_up(GPU(0), BY_COLUMNS, CPU);
    fake_cuda_limit_memory(TSPAN_PINNED, 0);
    ASSERT_FAILS(grid_copy(&source, &destination, &error), TSPAN_NO_MEMORY, "pinned bytes");
    check_aftermath();
}

/* Swapping bytes takes two kernels, so the second must be there before the first writes. */
Test(errors, no_memory_for_a_kernel) {
    set_up(GPU(0), BY_COLUMNS, GPU(0));
    tspan_tensor *swapped =
        must_import(BUFFER(.data = source.memory, .ndim = 2, .shape = AXES(ROWS, COLUMNS),
                           .dtype = TSPAN_UINT32, .device_type = TSPAN_CUDA),
                    OWNER(.flags = TSPAN_BYTESWAPPED, .stream = stream_of(source.stream)));
    for (int32_t modules = 0; modules < 2; modules++) {
        fake_cuda_limit_modules(modules);
        ASSERT_FAILS(tspan_tensor_copy_into(swapped, destination.tensor, 0, &error),
                     TSPAN_NO_MEMORY, "cuModuleLoadData");
    }
    tspan_tensor_release(swapped);
    fake_cuda_limit_modules(2);
    check_aftermath();
}

/* The fake driver reports any work that is left to run on memory that has been freed. */
static void fail_each_call(place from, place to) {
    for (int64_t nth = 1, left = 0; left == 0; nth++) {
        grid near = grid_make(from, WITH_GAPS, 40, 300);
        grid far = grid_make(to, BY_COLUMNS, 40, 300);
        grid_number(&near);
        tspan_error error;
        fake_cuda_fail_call(nth, 999);
        const int32_t status = grid_copy(&near, &far, &error);
        left = fake_cuda_fail_call(0, 0);
        grid_finish(&far);
        cr_assert(status == TSPAN_OK ? is_numbered(far.tensor)
                                     : status == TSPAN_DRIVER && error.code == 999);
        grid_free(&near);
        grid_free(&far);
        tspan_collect(1);
        cr_assert(fake_cuda_count("gpu bytes") == 0, "call %d leaks", (int)nth);
    }
}

Test(errors, the_driver_fails_at_each_call) {
    fail_each_call(GPU(0), GPU(0));
    fail_each_call(GPU(0), GPU(1));
    fail_each_call(CPU, GPU(0));
    fail_each_call(GPU(0), CPU);
}

Test(errors, only_a_copy_within_one_gpu_can_be_captured) {
    const place routes[][2] = {{CPU, GPU(0)}, {GPU(0), PINNED}, {GPU(0), GPU(1)}};
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        set_up(routes[i][0], BY_ROWS, routes[i][1]);
        void *captured = source.stream ? source.stream : destination.stream;
        fake_cuda_capture_begin(captured);
        ASSERT_FAILS(grid_copy(&source, &destination, &error), TSPAN_CAPTURING, "graph capture");
        cr_assert(fake_cuda_capture_end(captured));
        check_aftermath();
    }

    set_up(GPU(0), BY_COLUMNS, GPU(0));
    fake_cuda_capture_begin(destination.stream);
    ASSERT_OK(grid_copy(&source, &destination, &error));
    cr_assert(fake_cuda_capture_end(destination.stream) && fake_cuda_count("cuLaunchKernel") == 1);
    check_aftermath();
}
