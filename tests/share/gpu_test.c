/* GPU memory between processes, on the fake driver. Each test forks before it starts the driver.
 * tests/gpu/test_share.py has the twins for a real card. */
#include <signal.h>
#include <stdlib.h>

#include "share/peers.h"

TestSuite(gpu, .fini = require_clean_driver);

static bool is_all(const void *data, int64_t size, int value) {
    const unsigned char *bytes = data;
    return bytes[0] == value && memcmp(bytes, bytes + 1, (size_t)size - 1) == 0;
}

static bool holds(const tspan_tensor *tensor, int value) {
    return INFO(tensor)->device_type == TSPAN_CUDA &&
           is_all(INFO(tensor)->data, INFO(tensor)->nbytes, value);
}

/* Ordinary memory, which its stream has yet to fill. */
static tspan_tensor *being_filled(int32_t gpu, int value) {
    void *memory = fake_cuda_alloc(gpu, TSPAN_CUDA, GPU_BYTES);
    void *stream = fake_cuda_stream_create(gpu);
    fake_cuda_fill(gpu, stream, memory, value, GPU_BYTES);
    return gpu_vector(
        memory, TSPAN_CUDA, gpu,
        OWNER(.stream = stream_of(stream), .context = memory, .release = fake_cuda_free));
}

static void send_filled(tspan_channel *channel, int32_t gpu, int value) {
    void *memory = fake_cuda_alloc(gpu, TSPAN_CUDA, GPU_BYTES);
    tspan_tensor *tensor;
    fake_cuda_fill(gpu, NULL, memory, value, GPU_BYTES);
    REQUIRE_OK(tspan_tensor_from_buffer(
        BUFFER(.data = memory, .ndim = 1, .shape = AXES(GPU_BYTES), .dtype = TSPAN_UINT8,
               .device_type = TSPAN_CUDA, .device_id = gpu),
        OWNER(.context = memory, .release = fake_cuda_free), &tensor, &error));
    send_one(channel, tensor, TSPAN_COPY_IF_NEEDED);
    tspan_tensor_release(tensor);
}

static void expect_next(tspan_channel *channel, int32_t gpu, int value) {
    tspan_tensor *tensor = receive_one(channel, NULL);
    REQUIRE(holds(tensor, value) && INFO(tensor)->device_id == gpu);
    tspan_tensor_release(tensor);
}

static void finish(peer child) {
    tspan_channel_close(child.channel);
    cr_assert_eq(peer_wait(child), 0);
}

/* ---- Between processes ---- */

static void send_and_die(tspan_channel *channel) {
    send_filled(channel, 0, 7);
    raise(SIGKILL);
}

Test(gpu, data_arrives_after_its_sender_was_killed) {
    const peer sender = peer_start(send_and_die, NULL);
    cr_assert_eq(peer_wait(sender), -SIGKILL);
    expect_next(sender.channel, 0, 7);
    tspan_channel_close(sender.channel);
    cr_assert_eq(fake_cuda_count("allocations"), 0);
}

static void send_in_step(tspan_channel *channel) {
    for (int value = 1; value < 10; value++) {
        send_filled(channel, 0, value);
        receive_one(channel, NULL);
    }
}

static void keep_the_first(tspan_channel *channel) {
    tspan_tensor *kept = receive_one(channel, NULL);
    receive_one(channel, NULL);
    REQUIRE(holds(kept, 1));
}

Test(gpu, a_forwarded_tensor_is_not_changed_by_later_sends) {
    const peer c = peer_start(keep_the_first, NULL);
    const peer a = peer_start(send_in_step, NULL);
    tspan_tensor *first = receive_one(a.channel, NULL);
    send_one(c.channel, first, TSPAN_COPY_NEVER);
    tspan_tensor_release(first);
    for (int value = 2; value < 10; value++) {
        send_one(a.channel, NULL, TSPAN_COPY_NEVER);
        expect_next(a.channel, 0, value);
    }
    send_one(a.channel, NULL, TSPAN_COPY_NEVER);
    send_one(c.channel, NULL, TSPAN_COPY_NEVER);
    finish(a);
    finish(c);
}

static void send_one_shared_tensor_often(tspan_channel *channel) {
    tspan_tensor *tensor;
    REQUIRE_OK(tspan_tensor_copy(being_filled(0, 8), REQUEST(.flags = TSPAN_NEED_SHARED), &tensor,
                                 &error));
    for (int turn = 0; turn < 50; turn++) {
        send_one(channel, tensor, TSPAN_COPY_NEVER);
    }
    receive_one(channel, NULL);
}

Test(gpu, a_shared_tensor_stays_mapped_only_while_it_keeps_coming) {
    const peer sender = peer_start(send_one_shared_tensor_often, NULL);
    expect_next(sender.channel, 0, 8);
    cr_assert_eq(fake_cuda_count("allocations"), 0);
    for (int turn = 1; turn < 50; turn++) {
        expect_next(sender.channel, 0, 8);
    }
    cr_assert_lt(fake_cuda_count("cuMemMap"), 10); /* 2, unless this process was held up */

    tspan_message *message;
    ASSERT_FAILS(tspan_channel_recv(sender.channel, NULL, 600000000, &message, &error),
                 TSPAN_TIMEOUT, "time");
    ASSERT_FAILS(tspan_channel_recv(sender.channel, NULL, 0, &message, &error), TSPAN_TIMEOUT,
                 "time");
    cr_assert_eq(fake_cuda_count("allocations"), 0);
    send_one(sender.channel, NULL, TSPAN_COPY_NEVER);
    finish(sender);
}

static void look_around(tspan_channel *channel) {
    const tspan_tensor *tensor = receive_one(channel, NULL);
    REQUIRE(holds(tensor, 2));
    REQUIRE(is_all((char *)INFO(tensor)->data + GPU_BYTES, 65536 - GPU_BYTES, 0));
}

Test(gpu, nothing_of_a_neighbour_or_of_new_memory_is_visible) {
    const peer receiver = peer_start(look_around, NULL);
    char *block = fake_cuda_alloc(0, TSPAN_CUDA, INT64_C(3) * GPU_BYTES);
    memset(block, 1, (size_t)3 * GPU_BYTES);
    memset(block + GPU_BYTES, 2, GPU_BYTES);
    tspan_tensor *second = gpu_vector(block + GPU_BYTES, TSPAN_CUDA, 0, NULL);
    send_one(receiver.channel, second, TSPAN_COPY_IF_NEEDED);
    tspan_tensor_release(second);
    finish(receiver);
}

static void count_the_other_way(tspan_channel *channel) {
    setenv("FAKE_CUDA_GPU_ORDER", "10", 1);
    expect_next(channel, 0, 5);
    REQUIRE(fake_cuda_count("contexts 1") == 0);
    const tspan_info *nothing = INFO(receive_one(channel, NULL));
    REQUIRE(nothing->count == 0 && nothing->device_type == TSPAN_CUDA && nothing->device_id == 0);
}

Test(gpu, a_gpu_is_found_by_its_uuid) {
    const peer receiver = peer_start(count_the_other_way, NULL);
    send_filled(receiver.channel, 1, 5);
    tspan_tensor *nothing = must_import(BUFFER(.ndim = 1, .shape = AXES(0), .dtype = TSPAN_UINT8,
                                               .device_type = TSPAN_CUDA, .device_id = 1),
                                        NULL);
    send_one(receiver.channel, nothing, TSPAN_COPY_NEVER);
    tspan_tensor_release(nothing);
    finish(receiver);
}

static void see_one_gpu(tspan_channel *channel) {
    setenv("FAKE_CUDA_GPU_ORDER", "21", 1);
    tspan_message *message;
    REQUIRE(tspan_channel_recv(channel, NULL, PATIENCE, &message, &error) == TSPAN_REFUSED &&
            strstr(error.message, "CUDA_VISIBLE_DEVICES"));
    expect_next(channel, 1, 6);
}

Test(gpu, a_gpu_that_the_receiver_cannot_see_costs_only_that_message) {
    const peer receiver = peer_start(see_one_gpu, NULL);
    send_filled(receiver.channel, 0, 5);
    send_filled(receiver.channel, 1, 6);
    finish(receiver);
}

Test(gpu, a_forked_child_frees_nothing_of_its_parents) {
    tspan_channel *sender, *receiver;
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
    send_filled(sender, 0, 3);
    tspan_tensor *tensor = receive_one(receiver, NULL);
    const pid_t pid = fork();
    const int64_t calls = fake_cuda_count("calls");
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    if (pid == 0) {
        REQUIRE(!tspan_tensor_is_shared(tensor));
        tspan_tensor_release(tensor);
        _exit(fake_cuda_count("calls") != calls);
    }
    cr_assert_eq(peer_wait((peer){pid, NULL}), 0);
    cr_assert(holds(tensor, 3));
    tspan_tensor_release(tensor);
}

/* ---- Streams ---- */

static tspan_channel *sender;
static tspan_channel *receiver;

static void open_pair(void) {
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
}

static void close_pair(void) {
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    REQUIRE(tspan_collect(1) == 0);
    require_clean_driver();
}

TestSuite(streams, .init = open_pair, .fini = close_pair);

Test(streams, a_send_waits_for_pending_work) {
    void *stream = fake_cuda_stream_create(0);
    tspan_tensor *tensors[3] = {being_filled(0, 4)};
    const tspan_request *request =
        REQUEST(.flags = TSPAN_NEED_SHARED, .device_type = TSPAN_CUDA, .stream = stream_of(stream));
    ASSERT_OK(tspan_tensor_empty(AXES(GPU_BYTES), 1, TSPAN_UINT8, request, &tensors[1], &error));
    ASSERT_OK(
        tspan_channel_empty(sender, AXES(GPU_BYTES), 1, TSPAN_UINT8, request, &tensors[2], &error));
    for (int index = 0; index < 3; index++) {
        if (index > 0) {
            fake_cuda_fill(0, stream, INFO(tensors[index])->data, 4, GPU_BYTES);
        }
        send_one(sender, tensors[index], index > 0 ? TSPAN_COPY_NEVER : TSPAN_COPY_IF_NEEDED);
        expect_next(receiver, 0, 4);
        tspan_tensor_release(tensors[index]);
    }
}

Test(streams, one_message_mixes_gpus_streams_and_the_cpu) {
    float number = 1.5F;
    tspan_tensor *tensors[] = {being_filled(0, 1), being_filled(1, 2), being_filled(0, 3),
                               host_vector(&number, 1, 4, NULL)};
    tspan_message *message;
    ASSERT_OK(tspan_channel_send(sender, tensors, 4, NULL, 0, TSPAN_COPY_IF_NEEDED, 0, &error));
    ASSERT_OK(tspan_channel_recv(receiver, NULL, 0, &message, &error));
    for (int index = 0; index < 4; index++) {
        tspan_tensor *tensor;
        ASSERT_OK(tspan_message_tensor(message, index, &tensor, &error));
        cr_assert(index < 3 ? holds(tensor, index + 1) : *(float *)INFO(tensor)->data == number);
        cr_assert_eq(INFO(tensor)->device_id, index == 1);
        tspan_tensor_release(tensor);
        tspan_tensor_release(tensors[index]);
    }
    tspan_message_release(message);
}

Test(streams, a_segment_is_recycled_only_once_the_receivers_stream_has_passed) {
    void *stream = fake_cuda_stream_create(0);
    char *seen = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
    int released = 0;
    send_filled(sender, 0, 1);
    tspan_tensor *tensor =
        receive_one(receiver, REQUEST(.stream = stream_of(stream), .stream_context = &released,
                                      .stream_release = count_call));
    fake_cuda_copy(0, stream, seen, INFO(tensor)->data, GPU_BYTES);
    tspan_tensor_release(tensor);

    send_filled(sender, 0, 2);
    cr_assert_eq(released, 0);
    fake_cuda_finish(0, stream);
    cr_assert(is_all(seen, GPU_BYTES, 1));

    send_filled(sender, 0, 3);
    cr_assert_eq(released, 1);
    cr_assert_eq(fake_cuda_count("cuMemCreate"), 2);
    expect_next(receiver, 0, 2);
    expect_next(receiver, 0, 3);
    cr_assert_eq(fake_cuda_count("cuMemImportFromShareableHandle"), 2);
}

Test(streams, a_send_during_a_capture_is_refused_and_leaves_it_valid) {
    tspan_tensor *tensor = being_filled(0, 1);
    void *stream = (void *)INFO(tensor)->stream;
    fake_cuda_capture_begin(stream);
    ASSERT_FAILS(tspan_channel_send(sender, &tensor, 1, NULL, 0, TSPAN_COPY_IF_NEEDED, 0, &error),
                 TSPAN_CAPTURING, "capture");
    cr_assert(fake_cuda_capture_end(stream));
    tspan_tensor_release(tensor);
}
