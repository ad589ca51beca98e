/* Pinned staging memory is taken late, reused, and bounded. */
#include <pthread.h>

#include "grid.h"

TestSuite(staging, .fini = require_clean_driver);

static void round_trip(place host, enum order order, int64_t bytes) {
    const int64_t columns = 1001;
    const int64_t rows = bytes / 4 / columns;
    grid first = grid_make(host, order, rows, columns);
    grid device = grid_make(GPU(0), BY_ROWS, rows, columns);
    grid last = grid_make(host, order, rows, columns);
    grid_number(&first);
    ASSERT_OK(grid_copy(&first, &device, &error));
    grid_finish(&device);
    cr_assert(is_numbered(device.tensor));
    ASSERT_OK(grid_copy(&device, &last, &error));
    grid_finish(&last);
    cr_assert(memcmp(first.memory, last.memory, (size_t)last.bytes) == 0);
    grid_free(&first);
    grid_free(&device);
    grid_free(&last);
}

static void bound_staging(int64_t bytes) {
    ASSERT_OK(tspan_option_set(TSPAN_OPTION_STAGING_BYTES, bytes, &error));
}

Test(staging, none_is_taken_until_a_copy_needs_it_and_then_it_is_reused) {
    round_trip(GPU(0), BY_COLUMNS, 2 * MIB);
    round_trip(PINNED, BY_COLUMNS, 2 * MIB);
    round_trip(CPU, BY_ROWS, MIB / 2);
    cr_assert_eq(fake_cuda_count("cuMemHostAlloc"), 0);

    round_trip(CPU, WITH_GAPS, 4 * MIB);
    const int64_t chunks = fake_cuda_count("cuMemHostAlloc");
    round_trip(CPU, BY_ROWS, 4 * MIB);
    cr_assert(chunks > 0 && fake_cuda_count("cuMemHostAlloc") == chunks);
}

Test(staging, a_row_may_be_longer_than_a_chunk) {
    grid host = grid_make(CPU, WITH_GAPS, 3, MIB + 1);
    grid device = grid_make(GPU(0), BY_ROWS, 3, MIB + 1);
    grid_number(&host);
    ASSERT_OK(grid_copy(&host, &device, &error));
    cr_assert(is_numbered(device.tensor));
    grid_free(&host);
    grid_free(&device);
}

Test(staging, pinned_memory_needs_none_whatever_its_label) {
    grid pinned = grid_make(PINNED, BY_ROWS, 1024, 1024);
    grid_number(&pinned);
    tspan_tensor *as_cpu = must_require(pinned.tensor, REQUEST(.device_type = TSPAN_CPU));
    tspan_tensor *copy;
    ASSERT_OK(tspan_tensor_copy(as_cpu, REQUEST(.device_type = TSPAN_CUDA), &copy, &error));
    cr_assert(is_numbered(copy) && fake_cuda_count("cuMemHostAlloc") == 0);
    tspan_tensor_release(copy);
    tspan_tensor_release(as_cpu);
    grid_free(&pinned);
}

Test(staging, a_copy_larger_than_the_default_bound_stays_within_it) {
    round_trip(CPU, BY_ROWS, 136 * MIB);
    cr_assert_leq(fake_cuda_count("most pinned bytes"), 128 * MIB);
}

static void *make_round_trips(void *unused) {
    for (enum order order = BY_ROWS; order <= WITH_GAPS; order++) {
        round_trip(CPU, order, 2 * MIB);
    }
    return unused;
}

Test(staging, threads_share_the_bound) {
    bound_staging(MIB);
    pthread_t threads[4];
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) {
        cr_assert(pthread_create(&threads[i], NULL, make_round_trips, NULL) == 0);
    }
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) {
        pthread_join(threads[i], NULL);
    }
    cr_assert_eq(fake_cuda_count("most pinned bytes"), MIB);
}

Test(staging, a_lower_bound_takes_effect_with_the_next_copy) {
    round_trip(CPU, WITH_GAPS, 4 * MIB);
    cr_assert_gt(fake_cuda_count("pinned bytes"), MIB);
    bound_staging(MIB);
    round_trip(CPU, WITH_GAPS, 4 * MIB);
    cr_assert_leq(fake_cuda_count("pinned bytes"), MIB);
}

Test(staging, one_chunk_is_enough) {
    fake_cuda_limit_memory(TSPAN_PINNED, 2 * MIB);
    round_trip(CPU, WITH_GAPS, 8 * MIB);
}

Test(staging, chunks_that_went_with_their_context_are_replaced) {
    round_trip(CPU, WITH_GAPS, 4 * MIB);
    fake_cuda_lose_pinned();
    round_trip(CPU, WITH_GAPS, 4 * MIB);
    cr_assert_gt(fake_cuda_count("pinned bytes"), 0);
}
