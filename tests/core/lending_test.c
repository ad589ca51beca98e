/* Memory that a framework gets: its own for a copy, and otherwise guarded against its work. */
#include <semaphore.h>

#include "mirror.h"
#include "tensorspan_share.h"

static char bytes[GPU_BYTES] = {7};
static void *side;

TestSuite(lending, .init = set_up, .fini = require_clean_driver);

static tspan_tensor *on_cpu(void) {
    return gpu_vector(bytes, TSPAN_CPU, 0, NULL);
}

Test(lending, a_copy_is_the_very_object_that_the_framework_allocated) {
    table.allocate_devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED;
    export_fails = true;
    for (int32_t device = TSPAN_CPU; device <= TSPAN_PINNED; device++) {
        tspan_tensor *copy =
            exported(on_cpu(), REQUEST(.copy = TSPAN_COPY_ALWAYS, .device_type = device));
        cr_assert(copy == allocated && INFO(copy)->device_type == device);
        cr_assert_eq(*(char *)INFO(copy)->data, 7);
        tspan_tensor_release(copy);
    }
    cr_assert(tspan_collect(1) == 0 && stream_holds == 0 && fake_cuda_count("gpu bytes") == 0);
}

Test(lending, our_memory_serves_where_the_frameworks_allocator_cannot) {
    const tspan_request *requests[] = {
        REQUEST(.copy = TSPAN_COPY_ALWAYS, .device_type = TSPAN_PINNED),
        REQUEST(.copy = TSPAN_COPY_ALWAYS, .flags = TSPAN_NEED_SHARED),
        REQUEST(.copy = TSPAN_COPY_ALWAYS, .device_type = TSPAN_CUDA,
                .stream = stream_of(producer)),
    };
    for (int i = 0; i < 3; i++) {
        tspan_tensor *copy = exported(on_cpu(), requests[i]);
        cr_assert(allocations == 0 && *(char *)INFO(copy)->data == 7);
        tspan_tensor_release(copy);
    }
}

static int32_t refuse_sharing(const tspan_info *info, tspan_error *error) {
    (void)info;
    return refuse(error, "it is too wide");
}

Test(lending, a_bridge_can_ask_for_a_copy_before_the_export) {
    table.check_sharing = refuse_sharing;
    tspan_tensor *source = on_cpu();
    tspan_error error;
    void *object;
    cr_assert_eq(tspan_bridge_export(mirror(), source, NULL, &object, &error), TSPAN_REFUSED);
    cr_assert(error.code == TSPAN_REASON_FRAMEWORK &&
              strstr(error.message, "too wide; allow a copy"));
    tspan_tensor *copy = exported(source, REQUEST(.copy = TSPAN_COPY_IF_NEEDED));
    cr_assert(copy == allocated && *(char *)INFO(copy)->data == 7);
    tspan_tensor_release(copy);
}

Test(lending, an_export_that_is_refused_is_tried_again_with_a_copy) {
    table.allocate = NULL;
    refused_address = memory;
    assert_refused(being_filled(TSPAN_CUDA), NULL, "said no");
    tspan_tensor *copy = exported(being_filled(TSPAN_CUDA), REQUEST(.copy = TSPAN_COPY_IF_NEEDED));
    fake_cuda_finish(0, current);
    cr_assert(INFO(copy)->data != memory && *(char *)INFO(copy)->data == 7);
    tspan_tensor_release(copy);
    cr_assert(tspan_collect(1) == 0 && stream_holds == 0);
}

Test(lending, the_frameworks_stream_is_not_pulled_into_a_capture) {
    fake_cuda_capture_begin(producer);
    for (int32_t copy = TSPAN_COPY_NEVER; copy <= TSPAN_COPY_ALWAYS; copy++) {
        tspan_tensor *source = being_filled(TSPAN_CUDA);
        void *object;
        ASSERT_FAILS(tspan_bridge_export(mirror(), source, REQUEST(.copy = copy), &object, &error),
                     TSPAN_CAPTURING, "make its stream wait");
        tspan_tensor_release(source);
    }
    cr_assert_eq(stream_holds, 0);

    ASSERT_OK(tspan_stream_wait(0, stream_of(current), 0, stream_of(producer), &error));
    tspan_tensor *tensor = exported(being_filled(TSPAN_CUDA), NULL);
    fake_cuda_fill(0, current, memory, 8, GPU_BYTES);
    ASSERT_OK(tspan_stream_wait(0, stream_of(producer), 0, stream_of(current), &error));
    cr_assert(fake_cuda_capture_end(producer), "following the advice works");
    tspan_tensor_release(tensor);
}

static int32_t list_streams(int32_t device_id, tspan_stream *streams, int32_t *count,
                            tspan_error *error) {
    cr_assert(device_id == 0 && *count >= 2 && error);
    streams[0] = stream_of(current);
    streams[1] = stream_of(side = fake_cuda_stream_create(0));
    *count = 2;
    return TSPAN_OK;
}

static tspan_tensor *lend_new(int32_t device_type, uint32_t flags, char value) {
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_empty(
        AXES(GPU_BYTES), 1, TSPAN_UINT8,
        REQUEST(.flags = flags, .device_type = device_type, .stream = stream_of(current)), &tensor,
        &error));
    fake_cuda_finish(0, current);
    memset(INFO(tensor)->data, value, GPU_BYTES);
    return exported(tensor, NULL);
}

/* Drops new memory while a copy out of it is queued on `*stream`, and allocates and fills again. */
static void assert_not_reused_under(void **stream, int32_t device_type, uint32_t flags) {
    for (char round = 1; round <= 3; round++) {
        tspan_tensor *tensor = lend_new(device_type, flags, round);
        fake_cuda_copy(0, *stream, memory, INFO(tensor)->data, GPU_BYTES);
        tspan_tensor_release(tensor);
        cr_assert_eq(tspan_collect(0), 1);
        tspan_tensor *next = lend_new(device_type, flags, -1);
        fake_cuda_finish(0, *stream);
        cr_assert_eq(memory[0], round);
        tspan_tensor_release(next);
        cr_assert(tspan_collect(0) == 0 && stream_holds == 0);
    }
    cr_assert_eq(fake_cuda_count("host waits"), 0);
}

Test(lending, our_memory_waits_for_every_stream_that_the_framework_lists) {
    table.list_streams = list_streams;
    assert_not_reused_under(&side, TSPAN_PINNED, 0);
    assert_not_reused_under(&side, TSPAN_CUDA, 0);
    assert_not_reused_under(&side, TSPAN_CUDA, TSPAN_NEED_SHARED);
}

Test(lending, pinned_memory_waits_for_the_current_stream) {
    assert_not_reused_under(&current, TSPAN_PINNED, 0);
}

Test(lending, pinned_memory_waits_for_the_default_stream_where_there_is_no_current_one) {
    table.streams = TSPAN_STREAMS_NONE;
    table.current_stream = NULL;
    assert_not_reused_under(&(void *){NULL}, TSPAN_PINNED, 0);
}

Test(lending, memory_that_is_freed_in_stream_order_does_not_wait_for_that_stream) {
    table.list_streams = list_streams;
    tspan_tensor *tensor = lend_new(TSPAN_CUDA, 0, 1);
    fake_cuda_fill(0, current, INFO(tensor)->data, 2, GPU_BYTES);
    tspan_tensor_release(tensor);
    cr_assert_eq(tspan_collect(0), 0);
}

Test(lending, small_received_tensors_do_not_keep_many_segments_from_their_sender) {
    table.list_streams = list_streams;
    tspan_channel *sender, *receiver;
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
    tspan_tensor *source = gpu_vector(memory, TSPAN_CUDA, 0, NULL);
    const int64_t before = fake_cuda_count("cuMemCreate");
    for (int round = 0; round < 200; round++) {
        tspan_message *message;
        tspan_tensor *received;
        ASSERT_OK(tspan_channel_send(sender, &source, 1, NULL, 0, TSPAN_COPY_ALWAYS, -1, &error));
        ASSERT_OK(tspan_channel_recv(receiver, NULL, -1, &message, &error));
        ASSERT_OK(tspan_message_tensor(message, 0, &received, &error));
        tspan_message_release(message);
        tspan_tensor_release(exported(received, NULL));
    }
    const int64_t segments = fake_cuda_count("cuMemCreate") - before;
    cr_assert(segments >= 1 && segments <= 9, "%d segments", (int)segments);
    tspan_tensor_release(source);
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    cr_assert_eq(tspan_collect(1), 0);
}

static sem_t may_synchronize;
static sem_t is_collectable;

static int32_t synchronize(tspan_error *error) {
    (void)error;
    sem_wait(&may_synchronize);
    fake_cuda_finish(0, side);
    return TSPAN_OK;
}

static void note_collectable(void) {
    sem_post(&is_collectable);
}

Test(lending, a_framework_that_hides_its_stream_is_waited_for_on_another_thread) {
    int releases = 0;
    table.streams = TSPAN_STREAMS_NONE;
    table.synchronize = synchronize;
    side = fake_cuda_stream_create(0);
    sem_init(&may_synchronize, 0, 0);
    sem_init(&is_collectable, 0, 0);
    tspan_set_collect_callback(note_collectable);
    for (int round = 1; round <= 2; round++) {
        tspan_tensor *tensor =
            exported(gpu_vector(memory, TSPAN_CUDA, 0, OWNER(COUNTED(&releases))), NULL);
        fake_cuda_fill(0, side, memory, round, GPU_BYTES);
        tspan_tensor_release(tensor);
        cr_assert(tspan_collect(0) == 1 && releases == round - 1);
        sem_post(&may_synchronize);
        sem_wait(&is_collectable);
        cr_assert(memory[0] == round && releases == round - 1);
        cr_assert(tspan_collect(1) == 0 && releases == round);
    }
}
