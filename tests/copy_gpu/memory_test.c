/* GPU and pinned memory of the library's own. */
#include <sys/wait.h>
#include <unistd.h>

#include "grid.h"

TestSuite(memory, .fini = require_clean_driver);

static int32_t allocate(place where, void *stream, int64_t bytes, tspan_tensor **tensor,
                        tspan_error *error) {
    return tspan_tensor_empty(&bytes, 1, TSPAN_UINT8,
                              REQUEST(.device_type = where.type, .device_id = where.gpu,
                                      .stream = stream ? stream_of(stream) : 0),
                              tensor, error);
}

static tspan_tensor *must_allocate(place where, void *stream, int64_t bytes) {
    tspan_tensor *tensor = NULL;
    ASSERT_OK(allocate(where, stream, bytes, &tensor, &error));
    return tensor;
}

Test(memory, gpu_memory_comes_and_goes_in_stream_order) {
    void *stream = fake_cuda_stream_create(1);
    tspan_tensor *tensor = must_allocate(GPU(1), stream, 1000);
    fake_cuda_fill(1, stream, INFO(tensor)->data, 1, 1000);
    tspan_tensor_release(tensor);
    cr_assert(tspan_collect(0) == 0 && fake_cuda_count("gpu bytes") == 1000);
    fake_cuda_finish(1, stream);
    cr_assert_eq(fake_cuda_count("gpu bytes"), 0);
    cr_assert(fake_cuda_count("cuMemAlloc") == 0 && fake_cuda_count("host waits") == 0);
}

Test(memory, without_pools_a_release_waits_for_the_stream) {
    fake_cuda_withdraw_pools();
    void *stream = fake_cuda_stream_create(0);
    tspan_tensor *tensor = must_allocate(GPU(0), stream, 1000);
    fake_cuda_fill(0, stream, INFO(tensor)->data, 1, 1000);
    tspan_tensor_release(tensor);
    cr_assert(tspan_collect(0) == 1 && fake_cuda_count("gpu bytes") == 1000);
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("gpu bytes") == 0);

    fake_cuda_capture_begin(stream);
    ASSERT_FAILS(allocate(GPU(0), stream, 1, &tensor, &error), TSPAN_CAPTURING,
                 "before the capture");
    cr_assert(fake_cuda_capture_end(stream));
}

Test(memory, what_is_older_than_a_capture_is_freed_after_it) {
    void *stream = fake_cuda_stream_create(0);
    tspan_tensor *older = must_allocate(GPU(0), stream, 1000);
    fake_cuda_capture_begin(stream);
    tspan_tensor_release(must_allocate(GPU(0), stream, 500));
    tspan_tensor_release(older);
    cr_assert(tspan_collect(1) == 1 && fake_cuda_count("gpu bytes") == 1000);
    cr_assert(fake_cuda_capture_end(stream));
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("gpu bytes") == 0);
}

Test(memory, running_out_names_the_size_and_the_place) {
    fake_cuda_limit_memory(TSPAN_CUDA, MIB);
    fake_cuda_limit_memory(TSPAN_PINNED, MIB);
    tspan_tensor *tensor = NULL;
    ASSERT_FAILS(allocate(GPU(1), NULL, 2 * MIB, &tensor, &error), TSPAN_NO_MEMORY,
                 "2097152 bytes on cuda:1");
    ASSERT_FAILS(allocate(PINNED, NULL, 2 * MIB, &tensor, &error), TSPAN_NO_MEMORY,
                 "2097152 pinned bytes");
    cr_assert_null(tensor);
}

Test(memory, pinned_tensors_of_about_one_size_share_a_block) {
    for (int64_t bytes = MIB; bytes > MIB - 1000; bytes -= 100) {
        tspan_tensor_release(must_allocate(PINNED, NULL, bytes));
    }
    cr_assert_eq(fake_cuda_count("cuMemHostAlloc"), 1);
}

Test(memory, idle_pinned_memory_is_bounded) {
    for (int64_t bytes = 128 * MIB; bytes <= 256 * MIB; bytes += 64 * MIB) {
        tspan_tensor_release(must_allocate(PINNED, NULL, bytes));
    }
    cr_assert_eq(fake_cuda_count("pinned bytes"), (192 + 256) * MIB);
    tspan_tensor_release(must_allocate(PINNED, NULL, 513 * MIB));
    cr_assert_eq(fake_cuda_count("pinned bytes"), (192 + 256) * MIB);
}

Test(memory, idle_pinned_memory_makes_room) {
    fake_cuda_limit_memory(TSPAN_PINNED, 4 * MIB);
    tspan_tensor_release(must_allocate(PINNED, NULL, 2 * MIB));
    tspan_tensor_release(must_allocate(PINNED, NULL, 3 * MIB));
    cr_assert_eq(fake_cuda_count("pinned bytes"), 3 * MIB);
}

Test(memory, a_pinned_block_that_went_with_its_context_is_not_reused) {
    tspan_tensor_release(must_allocate(PINNED, NULL, MIB));
    fake_cuda_lose_pinned();
    tspan_tensor_release(must_allocate(PINNED, NULL, MIB));
    cr_assert_eq(fake_cuda_count("pinned bytes"), MIB);
}

Test(memory, a_forked_child_frees_nothing_of_its_parents) {
    tspan_tensor *pinned = must_allocate(PINNED, NULL, 513 * MIB);
    tspan_tensor *device = must_allocate(GPU(0), NULL, MIB);
    const int64_t calls = fake_cuda_count("calls");
    const pid_t child = fork();
    tspan_tensor_release(pinned);
    tspan_tensor_release(device);
    if (child == 0) {
        _exit(fake_cuda_count("calls") != calls);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    cr_assert(fake_cuda_count("pinned bytes") == 0 && fake_cuda_count("gpu bytes") == 0);
}
