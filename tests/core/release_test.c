/* Each owner is released exactly once, and never too early. */
#include <dlpack/dlpack.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

static float items[4];
static int releases;
static char *memory;
static void *producer;
static void *consumer;

static void set_up(void) {
    memory = fake_cuda_alloc(0, TSPAN_CUDA, (int64_t)2 * GPU_BYTES);
    producer = fake_cuda_stream_create(0);
    consumer = fake_cuda_stream_create(0);
}

TestSuite(release, .init = set_up, .fini = require_clean_driver);

static tspan_tensor *on_gpu(void *stream, uint32_t flags) {
    return gpu_vector(memory, TSPAN_CUDA, 0,
                      OWNER(COUNTED(&releases), .flags = flags, .stream = stream_of(stream)));
}

static void keep_busy(void *stream) {
    fake_cuda_fill(0, stream, memory + GPU_BYTES, 1, 1);
}

Test(release, the_last_reference_releases_the_owner) {
    tspan_tensor *tensor = host_vector(items, 4, 4, OWNER(COUNTED(&releases)));
    tspan_tensor_release(tspan_tensor_retain(tensor));
    cr_assert_eq(releases, 0);
    ASSERT_OK(tspan_tensor_close(tensor, &error));
    cr_assert_eq(releases, 1);
}

Test(release, null_is_ignored) {
    tspan_tensor_release(NULL);
    tspan_tensor_release_later(NULL);
    ASSERT_OK(tspan_tensor_close(NULL, &error));
    cr_assert(!tspan_tensor_retain(NULL) && !tspan_tensor_info(NULL));
}

Test(release, later_only_queues_and_the_next_import_drains) {
    tspan_tensor_release_later(on_gpu(producer, 0));
    cr_assert(releases == 0 && fake_cuda_count("calls") == 0);
    tspan_tensor_release(host_vector(items, 4, 4, NULL));
    cr_assert_eq(releases, 1);
}

static void release_inner(void *inner) {
    tspan_tensor_release_later(inner);
    tspan_tensor_release(host_vector(items, 4, 4, NULL));
    tspan_collect(0);
}

Test(release, a_deleter_may_call_back_in) {
    tspan_tensor *inner = host_vector(items, 4, 4, OWNER(COUNTED(&releases)));
    keep_busy(producer);
    tspan_tensor_release(gpu_vector(
        memory, TSPAN_CUDA, 0,
        OWNER(.context = inner, .release = release_inner, .stream = stream_of(producer))));
    cr_assert_eq(tspan_collect(1), 0);
    cr_assert_eq(releases, 1);
}

Test(release, a_long_chain_of_hand_overs_needs_no_deep_stack) {
    tspan_tensor *tensor = on_gpu(producer, 0);
    for (int link = 0; link < 100000; link++) {
        tspan_tensor *next =
            must_require(tensor, REQUEST(.stream = stream_of(link % 2 ? producer : consumer)));
        tspan_tensor_release(tensor);
        tensor = next;
    }
    tspan_tensor_release(tensor);
    cr_assert_eq(releases, 1);
}

static void *release_here(void *tensor) {
    tspan_tensor_release(tensor);
    return NULL;
}

Test(release, nor_does_a_long_chain_through_dlpack) {
    enum { LINKS = 100000 };
    tspan_tensor *tensor = host_vector(items, 4, 4, OWNER(COUNTED(&releases)));
    for (int link = 1; link < LINKS; link++) {
        DLManagedTensorVersioned *managed = NULL;
        tspan_tensor_to_dlpack(tensor, NULL, &managed, NULL);
        tspan_tensor_release(tensor);
        ASSERT_OK(tspan_tensor_from_dlpack(managed, OWNER(COUNTED(&releases)), &tensor, &error));
    }
    pthread_t thread;
    pthread_attr_t small_stack;
    cr_assert_eq(pthread_attr_init(&small_stack), 0);
    cr_assert_eq(pthread_attr_setstacksize(&small_stack, (size_t)1 << 20), 0);
    cr_assert_eq(pthread_create(&thread, &small_stack, release_here, tensor), 0);
    cr_assert_eq(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&small_stack);
    cr_assert_eq(releases, LINKS);
}

Test(release, waits_for_the_owners_own_stream_unless_its_allocator_is_ordered) {
    keep_busy(producer);
    tspan_tensor_release(on_gpu(producer, TSPAN_STREAM_ORDERED));
    cr_assert(releases == 1 && fake_cuda_count("calls") == 0);

    tspan_tensor_release(on_gpu(producer, 0));
    cr_assert(tspan_collect(0) == 1 && releases == 1);
    fake_cuda_finish(0, producer);
    keep_busy(producer); /* later work does not hold the release up */
    cr_assert(tspan_collect(0) == 0 && releases == 2);
    cr_assert_eq(fake_cuda_count("host waits"), 0);
}

/* An allocator that hands the block straight to its next user, who fills it. */
static void reuse_memory(void *unused) {
    (void)unused;
    fake_cuda_fill(0, producer, memory, 99, GPU_BYTES);
}

static int slow_read_after_release(uint32_t flags) {
    memset(memory, 7, GPU_BYTES);
    tspan_tensor *source = gpu_vector(memory, TSPAN_CUDA, 0,
                                      OWNER(.release = reuse_memory, .flags = TSPAN_STREAM_ORDERED,
                                            .stream = stream_of(producer)));
    tspan_tensor *view =
        must_require(source, REQUEST(.stream = stream_of(consumer), .flags = flags));
    fake_cuda_copy(0, consumer, memory + GPU_BYTES, memory, GPU_BYTES);
    tspan_tensor_release(source);
    tspan_tensor_release(view);
    tspan_collect(0);
    fake_cuda_finish(0, producer);
    fake_cuda_finish(0, consumer);
    cr_assert_eq(tspan_collect(0), 0);
    return memory[GPU_BYTES];
}

Test(release, a_slow_reader_sees_the_old_value) {
    cr_assert_eq(slow_read_after_release(0), 7);
    cr_assert_eq(fake_cuda_count("host waits"), 0);
}

Test(release, without_the_wait_that_reader_is_overwritten) {
    cr_assert_eq(slow_read_after_release(TSPAN_TRANSIENT_STREAM), 99);
}

Test(release, a_transient_stream_is_not_touched_once_it_may_be_dead) {
    tspan_tensor *source = on_gpu(producer, 0);
    tspan_tensor *view = must_require(
        source, REQUEST(.stream = stream_of(consumer), .flags = TSPAN_TRANSIENT_STREAM));
    fake_cuda_stream_destroy(consumer);
    tspan_tensor_release(source);
    tspan_tensor_release(view);
    cr_assert(releases == 1 && fake_cuda_count("misuses") == 0);
}

Test(release, a_stream_may_be_destroyed_once_its_result_is_released) {
    tspan_tensor *source = on_gpu(producer, 0);
    tspan_tensor *view = must_require(source, REQUEST(.stream = stream_of(consumer)));
    keep_busy(consumer);
    tspan_tensor_release(source);
    tspan_tensor_release(view);
    fake_cuda_stream_destroy(consumer);
    cr_assert(tspan_collect(0) == 1 && releases == 0, "its work goes on");
    cr_assert(tspan_collect(1) == 0 && releases == 1);
}

Test(release, a_transient_stream_is_awaited_once_someone_vouches_for_it) {
    int keeper_calls = 0;
    tspan_tensor *source = on_gpu(producer, 0);
    tspan_tensor *transient = must_require(
        source, REQUEST(.stream = stream_of(consumer), .flags = TSPAN_TRANSIENT_STREAM));
    tspan_tensor *view = must_require(transient, REQUEST(.stream = stream_of(consumer),
                                                         .stream_context = &keeper_calls,
                                                         .stream_release = count_call));
    keep_busy(consumer);
    tspan_tensor_release(source);
    tspan_tensor_release(transient);
    tspan_tensor_release(view);
    cr_assert(releases == 0 && keeper_calls == 0);
    cr_assert(tspan_collect(1) == 0 && releases == 1 && keeper_calls == 1);
}

Test(release, a_streams_keeper_lasts_until_the_stream_has_passed) {
    tspan_tensor *source = on_gpu(producer, 0);
    int keeper_calls = 0;
    tspan_request *request = REQUEST(.stream = stream_of(producer), .stream_context = &keeper_calls,
                                     .stream_release = count_call);
    tspan_tensor_release(must_require(source, request));
    cr_assert_eq(keeper_calls, 1, "the producer already keeps its own stream alive");

    request->stream = stream_of(consumer);
    tspan_tensor *view = must_require(source, request);
    keep_busy(consumer);
    tspan_tensor_release(view);
    cr_assert_eq(keeper_calls, 1);
    cr_assert_eq(tspan_collect(1), 0);
    cr_assert_eq(keeper_calls, 2);
    tspan_tensor_release(source);
}

Test(release, a_slow_stream_does_not_hold_up_the_others) {
    keep_busy(producer);
    tspan_tensor_release(on_gpu(producer, 0));
    for (int round = 0; round < 1000; round++) {
        tspan_tensor *tensor = on_gpu(consumer, 0);
        keep_busy(consumer);
        tspan_tensor_release(tensor);
        fake_cuda_finish(0, consumer);
        cr_assert_geq(releases, round - 2);
    }
    cr_assert_leq(fake_cuda_count("events"), 4);
    cr_assert(tspan_collect(1) == 0 && releases == 1001);
}

Test(release, the_pool_of_idle_events_is_bounded) {
    keep_busy(producer);
    for (int i = 0; i < 1000; i++) {
        tspan_tensor_release(on_gpu(producer, 0));
    }
    cr_assert_leq(fake_cuda_count("cuEventQuery"), 1000, "an import must not poll them all");
    cr_assert(tspan_collect(1) == 0 && releases == 1000);
    cr_assert_leq(fake_cuda_count("events"), 256);
}

static void *use_and_release(void *tensor) {
    int32_t idle = 1;
    const int32_t status = tspan_stream_query(1, TSPAN_STREAM_LEGACY, &idle, NULL);
    tspan_tensor_release(tensor);
    return status == TSPAN_OK && !idle && tspan_collect(1) == 0 ? tensor : NULL;
}

Test(release, a_new_thread_keeps_the_device_and_makes_nothing_on_gpu_0) {
    char *other = fake_cuda_alloc(1, TSPAN_CUDA, GPU_BYTES);
    tspan_tensor *tensor = gpu_vector(other, TSPAN_CUDA, 1, OWNER(COUNTED(&releases)));
    fake_cuda_fill(1, NULL, other, 5, GPU_BYTES);
    pthread_t thread;
    void *result;
    cr_assert_eq(pthread_create(&thread, NULL, use_and_release, tensor), 0);
    cr_assert_eq(pthread_join(thread, &result), 0);
    cr_assert(result && releases == 1 && other[0] == 5);
    cr_assert_eq(fake_cuda_count("contexts 0"), 0);
}

static int exit_status_of(pid_t child) {
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

Test(release, cpu_use_then_fork_leaves_cuda_to_the_child) {
    tspan_tensor *tensor = host_vector(items, 4, 4, OWNER(COUNTED(&releases)));
    const pid_t child = fork();
    tspan_tensor_release(tensor);
    if (child == 0) {
        _exit(releases != 1 || tspan_stream_synchronize(0, TSPAN_STREAM_LEGACY, NULL) != TSPAN_OK);
    }
    cr_assert_eq(exit_status_of(child), 0);
}

Test(release, after_cuda_a_child_gets_a_clear_error_and_frees_nothing_of_its_parents) {
    tspan_tensor *live =
        gpu_vector(memory, TSPAN_CUDA, 0,
                   OWNER(COUNTED(&releases), .stream = stream_of(producer),
                         .stream_context = &releases, .stream_release = count_call));
    keep_busy(producer);
    tspan_tensor_release(on_gpu(producer, 0));
    const pid_t child = fork();
    if (child == 0) {
        tspan_error error;
        const int32_t status = tspan_stream_synchronize(0, TSPAN_STREAM_LEGACY, &error);
        tspan_tensor_release(live);
        _exit(status != TSPAN_DRIVER || !strstr(error.message, "spawn") || tspan_collect(1) != 0 ||
              releases != 0);
    }
    cr_assert_eq(exit_status_of(child), 0);
    tspan_tensor_release(live);
    cr_assert(tspan_collect(1) == 0 && releases == 3);
}
