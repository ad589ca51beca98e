/* GPU and pinned memory of the library's own. */
#include <cuda.h>
#include <stdio.h>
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
    fake_cuda_withdraw(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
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
    tspan_tensor_release(older);
    cr_assert(tspan_collect(1) == 1 && fake_cuda_count("gpu bytes") == 1000);
    cr_assert(fake_cuda_capture_end(stream));
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("gpu bytes") == 0);
}

Test(memory, what_a_capture_allocates_replays_and_lasts_as_long_as_its_graph) {
    grid source = grid_make(GPU(0), BY_COLUMNS, 8, 8);
    void *stream = source.stream;
    void *graph = fake_cuda_capture_begin(stream);
    tspan_tensor *copy;
    ASSERT_OK(
        tspan_tensor_copy(source.tensor, REQUEST(.stream = stream_of(stream)), &copy, &error));
    cr_assert(fake_cuda_capture_end(stream));
    grid_number(&source);
    for (int launch = 0; launch < 2; launch++) {
        memset(INFO(copy)->data, 0, (size_t)INFO(copy)->nbytes);
        cr_assert(fake_cuda_graph_launch(graph, stream));
        fake_cuda_finish(0, stream);
        cr_assert(is_numbered(copy));
    }

    fake_cuda_capture_begin(stream);
    tspan_tensor_release(copy);
    cr_assert(fake_cuda_capture_end(stream));
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("gpu bytes") == source.bytes);
    cr_assert(fake_cuda_graph_launch(graph, stream));
    fake_cuda_finish(0, stream);
    fake_cuda_graph_destroy(graph);
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("gpu bytes") == 0);
    grid_free(&source);
}

Test(memory, a_program_that_calls_us_only_in_captures_does_not_grow) {
    void *stream = fake_cuda_stream_create(0);
    for (int round = 0; round < 5; round++) {
        void *graph = fake_cuda_capture_begin(stream);
        tspan_tensor_release(must_allocate(GPU(0), stream, MIB));
        cr_assert(fake_cuda_capture_end(stream));
        cr_assert_eq(fake_cuda_count("gpu bytes"), MIB);
        fake_cuda_graph_destroy(graph);
    }
}

/* The fake GPU has 16 GiB, of which the pool keeps 512 MiB idle. Nothing here touches memory. */
Test(memory, a_framework_can_have_what_the_pool_has_freed) {
    fake_cuda_limit_memory(TSPAN_CUDA, 1000 * MIB);
    tspan_tensor_release(must_allocate(GPU(0), NULL, 600 * MIB));
    cr_assert_eq(fake_cuda_count("idle pool bytes"), 512 * MIB);
    CUcontext context;
    CUdeviceptr theirs;
    cr_assert(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent(context));
    cr_assert(!cuMemAlloc(&theirs, 970 * MIB) && !cuMemFree(theirs));
    cr_assert_eq(fake_cuda_count("host waits"), 0);
}

Test(memory, live_memory_does_not_make_the_pool_give_up_what_a_loop_reuses) {
    tspan_tensor *live = must_allocate(GPU(0), NULL, 2048 * MIB);
    for (int round = 0; round < 10; round++) {
        tspan_tensor_release(must_allocate(GPU(0), NULL, 256 * MIB));
        fake_cuda_finish(0, NULL);
    }
    cr_assert_eq(fake_cuda_count("pool growths"), 2);
    tspan_tensor_release(live);
}

Test(memory, dropping_pinned_memory_never_waits_for_the_gpu) {
    grid unrelated = grid_make(GPU(0), BY_ROWS, 1, 1);
    for (int can_map = 1; can_map >= 0; can_map--) {
        tspan_tensor *tensors[300] = {must_allocate(PINNED, NULL, 600 * MIB)};
        for (int i = 1; i < 300; i++) {
            tensors[i] = must_allocate(PINNED, NULL, 4096);
        }
        cr_assert(fake_cuda_can_reach(1, INFO(tensors[0])->data));
        grid_fill_later(&unrelated, 1);
        for (int i = 0; i < 300; i++) {
            tspan_tensor_release(tensors[i]);
        }
        cr_assert_eq(fake_cuda_count("device waits"), 0);
        cr_assert_eq(fake_cuda_count("pinned bytes") < 600 * MIB, can_map);
        grid_finish(&unrelated);
        cr_assert(tspan_collect(1) == 0 && fake_cuda_count("pinned bytes") == INT64_C(256) * 4096);
        fake_cuda_withdraw(CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    }
    grid_free(&unrelated);
}

Test(memory, a_source_with_no_stream_is_held_and_the_host_does_not_wait) {
    int releases = 0;
    grid from = grid_make(GPU(0), BY_ROWS, 1, GPU_BYTES / 4);
    grid_number(&from);
    tspan_tensor *source = gpu_vector(from.memory, TSPAN_CUDA, 0,
                                      OWNER(COUNTED(&releases), .stream = TSPAN_STREAM_HOST));
    tspan_tensor *copy;
    ASSERT_OK(tspan_tensor_copy(source, REQUEST(.stream = stream_of(from.stream)), &copy, &error));
    tspan_tensor_release(source);
    cr_assert(fake_cuda_count("host waits") == 0 && releases == 0);
    cr_assert(tspan_collect(1) == 0 && releases == 1);
    cr_assert_arr_eq(INFO(copy)->data, from.memory, GPU_BYTES);
    tspan_tensor_release(copy);
    grid_free(&from);
}

static int count_gpu_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        char path[32];
        char target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        count += readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:fake_cuda");
    }
    return count;
}

Test(memory, a_forked_child_does_not_hold_shared_gpu_memory) {
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_empty(AXES(MIB), 1, TSPAN_UINT8,
                                 REQUEST(.flags = TSPAN_NEED_SHARED, .device_type = TSPAN_CUDA),
                                 &tensor, &error));
    const pid_t child = fork();
    if (child == 0) {
        _exit(count_gpu_descriptors());
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0 && count_gpu_descriptors() == 1);
    tspan_tensor_release(tensor);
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
