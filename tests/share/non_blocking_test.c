/* Non-blocking sends, on the fake driver. Its work runs as soon as any thread waits for it, so a
 * gate before that wait stands for a GPU that is still busy. */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

#include "cuda/driver.h"
#include "share/peers.h"
#include "tensorspan_tree.h"

static atomic_bool gate_is_open;
static _Atomic CUresult result_of_wait;
static CUresult (*synchronize)(CUevent);

static CUresult synchronize_after_gate(CUevent event) {
    while (!gate_is_open) {
        usleep(200);
    }
    return result_of_wait ? result_of_wait : synchronize(event);
}

static tspan_channel *sender;
static tspan_channel *receiver;
static void *stream;
static tspan_tensor *source;

static void start_gpu(uint32_t flags) {
    stream = fake_cuda_stream_create(0);
    REQUIRE_OK(tspan_tensor_empty(
        AXES(GPU_BYTES), 1, TSPAN_UINT8,
        REQUEST(.flags = flags, .device_type = TSPAN_CUDA, .stream = stream_of(stream)), &source,
        &error));
    synchronize = tsi_cu.cuEventSynchronize;
    tsi_cu.cuEventSynchronize = synchronize_after_gate;
}

static void start(uint32_t flags) {
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
    start_gpu(flags);
}

static void finish(void) {
    gate_is_open = true;
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    tspan_tensor_release(source);
    require_clean_driver();
}

TestSuite(non_blocking, .fini = finish, .timeout = 60);

/* Queues a fill of the source, and sends it behind that. */
static int32_t send_filled(int value, int64_t timeout, tspan_error *error) {
    fake_cuda_fill(0, stream, INFO(source)->data, value, GPU_BYTES);
    const tspan_node nodes[] = {{.kind = TSPAN_NODE_LIST, .integer = 1},
                                {.kind = TSPAN_NODE_TENSOR, .tensor = source}};
    return tspan_channel_send_tree(sender, nodes, 2, NULL, 0, TSPAN_COPY_IF_NEEDED,
                                   TSPAN_NON_BLOCKING, timeout, error);
}

static void expect_next(int value) {
    tspan_tensor *tensor = receive_one(receiver, NULL);
    REQUIRE(((const char *)INFO(tensor)->data)[GPU_BYTES - 1] == value);
    tspan_tensor_release(tensor);
}

static void expect_nothing(void) {
    tspan_message *message;
    ASSERT_FAILS(tspan_channel_recv(receiver, NULL, 2000000, &message, &error), TSPAN_TIMEOUT, "");
}

Test(non_blocking, the_host_does_not_wait_and_each_snapshot_is_taken_in_stream_order) {
    start(0);
    const int64_t waits = fake_cuda_count("host waits");
    for (int value = 1; value <= 3; value++) {
        ASSERT_OK(send_filled(value, 0, &error));
    }
    tspan_tensor_release(source);
    source = NULL;
    cr_assert_eq(fake_cuda_count("host waits"), waits);
    expect_nothing();
    gate_is_open = true;
    for (int value = 1; value <= 3; value++) {
        expect_next(value);
    }
}

Test(non_blocking, a_shared_tensor_leaves_once_its_work_is_done) {
    start(TSPAN_NEED_SHARED);
    ASSERT_OK(send_filled(7, 0, &error));
    expect_nothing();
    gate_is_open = true;
    expect_next(7);
}

Test(non_blocking, later_messages_of_any_kind_keep_their_place) {
    start(0);
    const tspan_node empty = {.kind = TSPAN_NODE_LIST};
    struct pollfd room = {.events = POLLOUT};
    ASSERT_OK(tspan_channel_room_fd(sender, &room.fd, &error));
    ASSERT_OK(send_filled(1, 0, &error));
    ASSERT_OK(
        tspan_channel_send_tree(sender, &empty, 1, NULL, 0, 0, TSPAN_NON_BLOCKING, 0, &error));
    ASSERT_FAILS(tspan_channel_send(sender, NULL, 0, NULL, 0, 0, 1000000, &error), TSPAN_TIMEOUT,
                 "non-blocking");
    ASSERT_FAILS(tspan_channel_flush(sender, 0, &error), TSPAN_TIMEOUT, "non-blocking");
    cr_assert_eq(poll(&room, 1, 0), 0);
    expect_nothing();
    gate_is_open = true;
    send_one(sender, source, TSPAN_COPY_IF_NEEDED);
    cr_assert_eq(poll(&room, 1, 30000), 1);
    expect_next(1);
    cr_assert_null(receive_one(receiver, NULL));
    expect_next(1);
}

Test(non_blocking, only_so_many_are_queued) {
    start(0);
    const tspan_node empty = {.kind = TSPAN_NODE_LIST};
    ASSERT_OK(send_filled(1, 0, &error));
    int queued = 1;
    while (!tspan_channel_send_tree(sender, &empty, 1, NULL, 0, 0, TSPAN_NON_BLOCKING, 0, NULL)) {
        queued++;
    }
    cr_assert_eq(queued, 64);
}

Test(non_blocking, closing_loses_nothing_and_does_not_wait_for_the_peer) {
    start(0);
    ASSERT_OK(send_filled(1, 0, &error));
    tspan_channel *twin; /* fills the socket behind the first one's back */
    ASSERT_OK(tspan_channel_adopt(dup(tspan_channel_fd(sender)), NULL, &twin, &error));
    int fillers = 0;
    while (tspan_channel_send(twin, NULL, 0, NULL, 0, 0, 0, NULL) == TSPAN_OK) {
        fillers++;
    }
    tspan_channel_close(twin);
    gate_is_open = true;
    tspan_channel_close(sender);
    sender = NULL;
    while (fillers-- > 0) {
        cr_assert_null(receive_one(receiver, NULL));
    }
    expect_next(1);
    tspan_message *message;
    ASSERT_FAILS(tspan_channel_recv(receiver, NULL, PATIENCE, &message, &error), TSPAN_CLOSED, "");
}

Test(non_blocking, a_failure_is_reported_once_and_its_message_never_arrives) {
    start(0);
    ASSERT_OK(send_filled(1, 0, &error));
    result_of_wait = CUDA_ERROR_ILLEGAL_ADDRESS;
    gate_is_open = true;
    ASSERT_FAILS(tspan_channel_flush(sender, PATIENCE, &error), TSPAN_DRIVER, "earlier");
    ASSERT_OK(tspan_channel_flush(sender, 0, &error));
    expect_nothing();
    fake_cuda_finish(0, stream);
}

Test(non_blocking, a_forked_child_does_not_send_its_parents_messages) {
    start(0);
    ASSERT_OK(send_filled(1, 0, &error));
    const pid_t pid = fork();
    if (pid == 0) {
        REQUIRE_OK(tspan_channel_flush(sender, 0, &error));
        tspan_channel_close(sender);
        _exit(0);
    }
    cr_assert_eq(peer_wait((peer){pid, NULL}), 0);
    gate_is_open = true;
    expect_next(1);
    expect_nothing();
}

static void send_and_be_killed(tspan_channel *channel) {
    sender = channel;
    start_gpu(0);
    gate_is_open = true;
    REQUIRE_OK(send_filled(1, 0, &error));
    REQUIRE_OK(tspan_channel_flush(sender, PATIENCE, &error));
    gate_is_open = false;
    REQUIRE_OK(send_filled(2, 0, &error));
    raise(SIGKILL);
}

Test(non_blocking, a_killed_sender_leaves_the_receiver_nothing_to_wait_for) {
    const peer child = peer_start(send_and_be_killed, NULL);
    cr_assert_eq(peer_wait(child), -SIGKILL);
    receiver = child.channel;
    expect_next(1);
    tspan_message *message;
    ASSERT_FAILS(tspan_channel_recv(receiver, NULL, PATIENCE, &message, &error), TSPAN_CLOSED, "");
    cr_assert_eq(fake_cuda_count("cuStreamWaitEvent"), 0);
}
