/* Releases that wait: what they cost, what they hold up, and what tspan_collect says of them. */
#include <cuda.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/support.h"
#include "tensorspan_share.h"

#define MIB (INT64_C(1) << 20)

static float items[4];
static char *memory;
static void *slow;
static void *quick;
static int releases;

static void set_up(void) {
    memory = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
    slow = fake_cuda_stream_create(0);
    quick = fake_cuda_stream_create(0);
}

TestSuite(parked, .init = set_up, .fini = require_clean_driver);

static void park(void *stream, int count, tspan_owner *owner) {
    fake_cuda_fill(0, stream, memory, 1, 1);
    owner->stream = stream_of(stream);
    for (int i = 0; i < count; i++) {
        tspan_tensor_release(gpu_vector(memory, TSPAN_CUDA, 0, owner));
    }
}

static sem_t release_has_begun;
static atomic_bool release_has_ended;

static void release_slowly(void *unused) {
    (void)unused;
    sem_post(&release_has_begun);
    usleep(100000);
    release_has_ended = true;
}

static void *import_on_the_cpu(void *unused) {
    tspan_tensor_release(host_vector(items, 4, 4, NULL));
    return unused;
}

Test(parked, collect_gives_0_only_once_another_threads_release_has_ended) {
    sem_init(&release_has_begun, 0, 0);
    park(slow, 1, OWNER(.release = release_slowly));
    fake_cuda_finish(0, slow);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, import_on_the_cpu, NULL), 0);
    sem_wait(&release_has_begun);
    cr_assert(tspan_collect(0) == 1 || release_has_ended);
    cr_assert(tspan_collect(1) == 0 && release_has_ended);
    cr_assert_eq(pthread_join(thread, NULL), 0);
}

/* 1 MiB of our pool that is read on `stream`, and dropped while it still is. */
static int32_t use_and_drop(void *stream, tspan_error *error) {
    tspan_tensor *tensor;
    const int32_t status = tspan_tensor_empty(AXES(MIB), 1, TSPAN_UINT8,
                                              REQUEST(.device_type = TSPAN_CUDA), &tensor, error);
    if (status == TSPAN_OK) {
        tspan_tensor *view = must_require(tensor, REQUEST(.stream = stream_of(stream)));
        fake_cuda_fill(0, stream, INFO(view)->data, 1, 1);
        tspan_tensor_release(tensor);
        tspan_tensor_release(view);
    }
    return status;
}

Test(parked, a_loop_stays_flat_beside_releases_that_are_stuck) {
    park(slow, 64, OWNER(COUNTED(&releases)));
    for (int round = 0; round < 200; round++) {
        ASSERT_OK(use_and_drop(quick, &error));
        fake_cuda_finish(0, quick);
        cr_assert_eq(fake_cuda_count("gpu bytes"), MIB);
    }
    cr_assert(releases == 0 && fake_cuda_count("host waits") == 0);
}

Test(parked, a_failed_allocation_collects_and_tries_again) {
    fake_cuda_limit_memory(TSPAN_CUDA, 8 * MIB);
    for (int round = 0; round < 100; round++) {
        ASSERT_OK(use_and_drop(slow, &error));
    }
}

Test(parked, the_cost_of_a_call_does_not_grow_with_them) {
    tspan_channel *ends[2];
    ASSERT_OK(tspan_channel_pair(NULL, &ends[0], &ends[1], &error));
    tspan_tensor *tensor = host_vector(items, 1, 4, NULL);
    int64_t driver_calls[2];
    for (int round = 0; round < 2; round++) {
        park(slow, round ? 1000 : 1, OWNER(COUNTED(&releases)));
        driver_calls[round] = -fake_cuda_count("calls");
        tspan_message *message;
        ASSERT_OK(tspan_channel_send(ends[0], &tensor, 1, NULL, 0, TSPAN_COPY_ALWAYS, 0, &error));
        ASSERT_OK(tspan_channel_recv(ends[1], NULL, 0, &message, &error));
        tspan_message_release(message);
        cr_assert_gt(tspan_collect(0), 0);
        driver_calls[round] += fake_cuda_count("calls");
    }
    cr_assert_eq(driver_calls[1], driver_calls[0]);
    tspan_tensor_release(tensor);
    tspan_channel_close(ends[0]);
    tspan_channel_close(ends[1]);
}

Test(parked, an_import_asks_two_streams_however_many_have_releases) {
    for (int i = 0; i < 100; i++) {
        park(fake_cuda_stream_create(0), 1, OWNER(COUNTED(&releases)));
    }
    const int64_t queries = fake_cuda_count("cuEventQuery");
    import_on_the_cpu(NULL);
    cr_assert_leq(fake_cuda_count("cuEventQuery") - queries, 2);
    cr_assert(tspan_collect(1) == 0 && releases == 100);
}

static int depth;
static int greatest_depth;

static void release_by_calling_in(void *collects) {
    greatest_depth = ++depth > greatest_depth ? depth : greatest_depth;
    import_on_the_cpu(NULL);
    if (collects) {
        tspan_collect(0);
    }
    releases++;
    depth--;
}

Test(parked, release_functions_that_call_back_in_nest_only_so_deep) {
    for (int collects = 0; collects < 2; collects++) {
        releases = 0;
        park(slow, 50000,
             OWNER(.release = release_by_calling_in, .context = collects ? items : NULL));
        fake_cuda_finish(0, slow);
        import_on_the_cpu(NULL);
        cr_assert(tspan_collect(0) == 0 && releases == 50000);
        cr_assert_leq(greatest_depth, collects ? 32 : 1);
    }
}

static int64_t length = 2;

static void lengthen(void *unused) {
    (void)unused;
    length = 4;
}

Test(parked, no_deleter_runs_before_a_description_has_been_copied) {
    tspan_tensor_release_later(host_vector(items, 4, 4, OWNER(.release = lengthen)));
    tspan_tensor *tensor = must_import(
        BUFFER(.data = items, .ndim = 1, .shape = &length, .dtype = TSPAN_FLOAT32), NULL);
    cr_assert(length == 4 && INFO(tensor)->count == 2);
    tspan_tensor_release(tensor);
}

Test(parked, those_of_a_capture_all_get_their_events_when_it_ends) {
    fake_cuda_capture_begin(slow);
    park(slow, 100, OWNER(COUNTED(&releases)));
    cr_assert(fake_cuda_capture_end(slow));
    fake_cuda_fill(0, slow, memory, 1, 1);
    cr_assert_eq(tspan_collect(0), 100);
    fake_cuda_finish(0, slow);
    fake_cuda_fill(0, slow, memory, 1, 1);
    cr_assert_eq(tspan_collect(0), 0);
}

Test(parked, no_driver_failure_releases_early) {
    for (int nth = 1, fired = 1; fired; nth++) {
        tspan_tensor *tensor =
            gpu_vector(memory, TSPAN_CUDA, 0, OWNER(COUNTED(&releases), .stream = stream_of(slow)));
        ASSERT_OK(tspan_stream_synchronize(0, stream_of(slow), &error));
        fake_cuda_fill(0, slow, memory, 1, 1);
        releases = 0;
        fake_cuda_fail_call(nth, CUDA_ERROR_UNKNOWN);
        tspan_tensor_release(tensor);
        cr_assert(tspan_collect(0) == 1 && releases == 0, "when call %d fails", nth);
        fired = fake_cuda_fail_call(0, 0) == 0;
        cr_assert(tspan_collect(1) == 0 && releases == 1);
    }
}

/* ---- Getting memory back with no further call ---------------------------------------------- */

static int collect_requests;

static void count_collect_request(void) {
    collect_requests++;
}

static void drop_while_read(int64_t nbytes, const tspan_owner *owner) {
    tspan_tensor *tensor = must_import(BUFFER(.data = memory, .ndim = 1, .shape = &nbytes,
                                              .dtype = TSPAN_UINT8, .device_type = TSPAN_CUDA),
                                       owner);
    tspan_tensor *view = must_require(tensor, REQUEST(.stream = stream_of(slow)));
    fake_cuda_fill(0, slow, memory, 7, 1);
    tspan_tensor_release(tensor);
    tspan_tensor_release(view);
}

Test(parked, the_program_is_told_when_much_memory_can_be_collected) {
    tspan_set_collect_callback(count_collect_request);
    for (int i = 0; i < 100; i++) {
        drop_while_read(MIB, OWNER(COUNTED(&releases)));
    }
    drop_while_read(100 * MIB, OWNER(COUNTED(&releases)));
    cr_assert_eq(collect_requests, 0);
    fake_cuda_finish(0, slow);
    cr_assert(collect_requests == 2 && releases == 0);
    cr_assert(tspan_collect(0) == 0 && releases == 101);
}

static tspan_stream recorded;
static int32_t record_status;

static int32_t record_stream(void *context, int32_t device_id, tspan_stream stream) {
    cr_assert(context == &releases && device_id == 0);
    recorded = stream;
    return record_status;
}

Test(parked, an_allocator_that_can_wait_gets_its_memory_back_at_once) {
    const tspan_owner *owner =
        OWNER(COUNTED(&releases), .flags = TSPAN_STREAM_ORDERED, .record_stream = record_stream);
    record_status = TSPAN_REFUSED;
    drop_while_read(MIB, owner);
    cr_assert(releases == 0 && tspan_collect(1) == 0 && releases == 1);

    record_status = TSPAN_OK;
    memory[0] = 0;
    drop_while_read(MIB, owner);
    cr_assert(releases == 2 && tspan_collect(0) == 0 && memory[0] == 0);
    fake_cuda_stream_destroy(slow);
    fake_cuda_finish(0, (void *)recorded);
    cr_assert_eq(memory[0], 7, "the recorded stream waits for the reader's");
}

Test(parked, a_recorded_stream_holds_the_memory_and_is_kept_alive) {
    int stream_releases = 0;
    const tspan_request *request = REQUEST(.stream = stream_of(slow), .stream_release = count_call,
                                           .stream_context = &stream_releases);
    tspan_tensor *root = gpu_vector(memory, TSPAN_CUDA, 0, OWNER(COUNTED(&releases)));
    tspan_tensor *view = must_require(root, REQUEST(.stream = stream_of(quick)));
    for (int i = 0; i < 3; i++) {
        ASSERT_OK(tspan_tensor_record_stream(view, request, &error));
    }
    cr_assert_eq(stream_releases, 2, "a stream is recorded once");
    ASSERT_FAILS(tspan_tensor_record_stream(view, REQUEST(.stream = TSPAN_STREAM_HOST), &error),
                 TSPAN_INVALID, "CUDA stream");
    tspan_tensor_release(view);
    fake_cuda_fill(0, slow, memory, 1, 1);
    tspan_tensor_release(root);
    cr_assert(tspan_collect(0) == 1 && releases == 0 && stream_releases == 2);
    cr_assert(tspan_collect(1) == 0 && releases == 1 && stream_releases == 3);
}
