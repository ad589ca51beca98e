/* Ordering at a hand-over, and the stream queries. */
#include <cuda.h>
#include <pthread.h>

#include "support/support.h"

static char *memory;
static char *seen;
static void *producer;
static void *consumer;

static void set_up(void) {
    memory = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
    seen = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
    producer = fake_cuda_stream_create(0);
    consumer = fake_cuda_stream_create(0);
}

TestSuite(streams, .init = set_up, .fini = require_clean_driver);

/* A tensor whose stream has yet to fill it with `value`. */
static tspan_tensor *being_filled(void *stream, int value) {
    fake_cuda_fill(0, stream, memory, value, GPU_BYTES);
    return gpu_vector(memory, TSPAN_CUDA, 0,
                      OWNER(.stream = stream_of(stream), .flags = TSPAN_STREAM_ORDERED));
}

static int read_on(void *stream) {
    fake_cuda_copy(0, stream, seen, memory, GPU_BYTES);
    fake_cuda_finish(0, stream);
    return seen[0];
}

static int hand_over_and_read(void *from, void *to, int value) {
    tspan_tensor *source = being_filled(from, value);
    tspan_tensor *view = must_require(source, REQUEST(.stream = stream_of(to)));
    const int result = read_on(to);
    tspan_tensor_release(view);
    tspan_tensor_release(source);
    return result;
}

Test(streams, the_consumer_reads_what_the_producer_queued_with_no_host_wait) {
    void *const all[] = {producer, consumer, NULL, (void *)TSPAN_STREAM_PER_THREAD};
    for (int i = 0; i < 16; i++) {
        cr_assert_eq(hand_over_and_read(all[i / 4], all[i % 4], i + 1), i + 1, "pair %d", i);
    }
    cr_assert_eq(fake_cuda_count("host waits"), 0);
    cr_assert_eq(fake_cuda_count("events"), 1, "events are pooled");
}

Test(streams, without_the_wait_the_consumer_reads_stale_data) {
    fake_cuda_drop_waits(1);
    cr_assert_eq(hand_over_and_read(producer, consumer, 7), 0);
    cr_assert_eq(hand_over_and_read(NULL, consumer, 7), 0);
}

Test(streams, the_same_stream_needs_no_driver_work) {
    cr_assert_eq(hand_over_and_read(producer, producer, 7), 7);
    cr_assert_eq(fake_cuda_count("calls"), 0);
}

Test(streams, unordered_and_unspecified_order_nothing) {
    tspan_tensor *source = being_filled(producer, 7);
    for (tspan_stream stream = TSPAN_STREAM_UNORDERED; stream <= 0; stream++) {
        tspan_tensor *view = must_require(source, REQUEST(.stream = stream));
        cr_assert_eq(INFO(view)->stream, stream_of(producer));
        tspan_tensor_release(view);
    }
    tspan_tensor_release(source);
    cr_assert_eq(fake_cuda_count("calls"), 0);
}

Test(streams, in_a_chain_the_third_waits_for_the_second) {
    void *third = fake_cuda_stream_create(0);
    tspan_tensor *a = being_filled(producer, 1);
    tspan_tensor *b = must_require(a, REQUEST(.stream = stream_of(consumer)));
    fake_cuda_fill(0, consumer, memory, 2, GPU_BYTES);
    tspan_tensor *c = must_require(b, REQUEST(.stream = stream_of(third)));
    cr_assert_eq(read_on(third), 2);
    tspan_tensor_release(a);
    tspan_tensor_release(b);
    tspan_tensor_release(c);
}

static void *fill_on_own_default_stream(void *unused) {
    (void)unused;
    return being_filled((void *)TSPAN_STREAM_PER_THREAD, 7);
}

Test(streams, another_threads_per_thread_stream_is_not_this_threads) {
    pthread_t thread;
    void *source;
    cr_assert_eq(pthread_create(&thread, NULL, fill_on_own_default_stream, NULL), 0);
    cr_assert_eq(pthread_join(thread, &source), 0);
    tspan_tensor *view = must_require(source, REQUEST(.stream = stream_of(consumer)));
    cr_assert_eq(read_on(consumer), 7);
    tspan_tensor_release(view);
    tspan_tensor_release(source);
}

Test(streams, closing_orders_the_producer_after_the_view) {
    tspan_tensor *source = being_filled(producer, 1);
    tspan_tensor *view = must_require(source, REQUEST(.stream = stream_of(consumer)));
    fake_cuda_fill(0, consumer, memory, 2, GPU_BYTES);
    ASSERT_OK(tspan_tensor_close(view, &error));
    cr_assert_eq(read_on(producer), 2);
    cr_assert_eq(fake_cuda_count("host waits"), 0);
    tspan_tensor_release(source);
    cr_assert_eq(tspan_collect(0), 0);
}

Test(streams, closing_waits_on_the_host_for_a_producer_with_no_stream) {
    char *pinned = fake_cuda_alloc(1, TSPAN_PINNED, GPU_BYTES);
    tspan_tensor *source = gpu_vector(pinned, TSPAN_PINNED, 0, NULL);
    tspan_tensor *view = must_require(source, REQUEST(.stream = TSPAN_STREAM_LEGACY));
    fake_cuda_fill(1, NULL, pinned, 2, GPU_BYTES);
    ASSERT_OK(tspan_tensor_close(view, &error));
    cr_assert_eq(pinned[0], 2);
    tspan_tensor_release(source);
}

static int unlocks;
static int relocks;

static void *unlock(void) {
    unlocks++;
    return &relocks;
}

Test(streams, a_host_consumer_waits_with_its_lock_dropped_and_only_for_pending_work) {
    tspan_tensor *source = being_filled(producer, 7);
    for (int round = 0; round < 2; round++) {
        tspan_tensor *view = must_require(
            source, REQUEST(.stream = TSPAN_STREAM_HOST, .unlock = unlock, .relock = count_call));
        cr_assert(memory[0] == 7 && INFO(view)->stream == TSPAN_STREAM_HOST);
        cr_assert(unlocks == 1 && relocks == 1 && fake_cuda_count("host waits") == 1);
        tspan_tensor_release(view);
    }
    tspan_tensor_release(source);
}

Test(streams, work_runs_in_the_pointers_context_and_the_callers_is_restored) {
    CUcontext callers;
    CUcontext after;
    cr_assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&callers, 1) && !cuCtxPushCurrent(callers));
    cr_assert_eq(hand_over_and_read(NULL, consumer, 7), 7);
    cr_assert(!cuCtxGetCurrent(&after) && after == callers);

    int32_t idle;
    fake_cuda_fill(1, NULL, seen, 0, 1);
    ASSERT_OK(tspan_stream_query(TSPAN_ANY_GPU, TSPAN_STREAM_LEGACY, &idle, &error));
    cr_assert_not(idle, "TSPAN_ANY_GPU is the calling thread's");
}

Test(streams, query_synchronize_and_wait_across_gpus) {
    int32_t idle;
    fake_cuda_fill(0, NULL, memory, 7, GPU_BYTES);
    ASSERT_OK(tspan_stream_query(1, TSPAN_STREAM_LEGACY, &idle, &error));
    cr_assert(idle);
    ASSERT_OK(tspan_stream_wait(1, TSPAN_STREAM_LEGACY, 0, TSPAN_STREAM_LEGACY, &error));
    ASSERT_OK(tspan_stream_query(1, TSPAN_STREAM_LEGACY, &idle, &error));
    cr_assert(!idle && memory[0] == 0);
    ASSERT_OK(tspan_stream_synchronize(1, TSPAN_STREAM_LEGACY, &error));
    ASSERT_OK(tspan_stream_query(0, TSPAN_STREAM_LEGACY, &idle, &error));
    cr_assert(idle && memory[0] == 7);
}

Test(streams, handles) {
    void *handle;
    int32_t idle;
    ASSERT_OK(tspan_stream_to_cuda(stream_of(producer), &handle, &error));
    cr_assert_eq(handle, producer);
    ASSERT_OK(tspan_stream_to_cuda(stream_of(NULL), &handle, &error));
    cr_assert_null(handle);
    ASSERT_FAILS(tspan_stream_to_cuda(TSPAN_STREAM_HOST, &handle, &error), TSPAN_REFUSED,
                 "not a CUDA stream");
    ASSERT_OK(tspan_stream_query(0, TSPAN_STREAM_HOST, &idle, &error));
    cr_assert(idle && fake_cuda_count("calls") == 0);
    ASSERT_FAILS(tspan_stream_query(0, 0, &idle, &error), TSPAN_INVALID, "tspan_stream_from_cuda");
    ASSERT_FAILS(tspan_stream_wait(0, 1, 0, 42, &error), TSPAN_INVALID, "`other`");
    ASSERT_FAILS(tspan_stream_synchronize(5, TSPAN_STREAM_LEGACY, &error), TSPAN_INVALID,
                 "no GPU 5");
}

Test(streams, a_driver_failure_is_reported_with_its_code) {
    tspan_error error;
    fake_cuda_fail_call(1, CUDA_ERROR_NO_DEVICE);
    cr_assert_eq(tspan_stream_synchronize(0, TSPAN_STREAM_LEGACY, &error), TSPAN_DRIVER);
    cr_assert(error.code == CUDA_ERROR_NO_DEVICE && strstr(error.message, "cuInit"));
    fake_cuda_fail_call(1, CUDA_ERROR_NOT_INITIALIZED);
    cr_assert_eq(tspan_stream_synchronize(0, TSPAN_STREAM_LEGACY, &error), TSPAN_DRIVER);
    cr_assert(strstr(error.message, "fork"));
    cr_assert_eq(tspan_stream_synchronize(0, TSPAN_STREAM_LEGACY, &error), TSPAN_OK);
}
