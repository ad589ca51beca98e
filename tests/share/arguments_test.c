/* What only a caller in C can get wrong. */
#include <fcntl.h>

#include "share/peers.h"

static tspan_channel *sender;
static tspan_channel *receiver;

static void open_pair(void) {
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
}

static void close_pair(void) {
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    REQUIRE(count_mappings() == 0 && fake_cuda_count("calls") == 0);
}

TestSuite(arguments, .init = open_pair, .fini = close_pair);

#define ASSERT_INVALID(call, words) ASSERT_FAILS(call, TSPAN_INVALID, words)

Test(arguments, a_null_pointer_is_named) {
    tspan_channel *channel;
    tspan_listener *listener;
    tspan_message *message;
    tspan_tensor *tensor = NULL;
    int32_t fd;
    ASSERT_INVALID(tspan_channel_pair(NULL, &channel, NULL, &error), "second");
    ASSERT_INVALID(tspan_channel_connect(NULL, NULL, &channel, &error), "path");
    ASSERT_INVALID(tspan_channel_adopt(0, NULL, NULL, &error), "channel");
    ASSERT_INVALID(tspan_listener_open(NULL, NULL, &listener, &error), "path");
    ASSERT_INVALID(tspan_listener_accept(NULL, 0, &channel, &error), "listener");
    ASSERT_INVALID(tspan_channel_send(NULL, NULL, 0, NULL, 0, 0, 0, &error), "channel");
    ASSERT_INVALID(tspan_channel_send(sender, NULL, 1, NULL, 0, 0, 0, &error), "tensors");
    ASSERT_INVALID(tspan_channel_send(sender, &tensor, 1, NULL, 0, 0, 0, &error), "tensor 0");
    ASSERT_INVALID(tspan_channel_send(sender, NULL, 0, NULL, 1, 0, 0, &error), "meta");
    ASSERT_INVALID(tspan_channel_recv(NULL, NULL, 0, &message, &error), "channel");
    ASSERT_INVALID(tspan_channel_empty(sender, NULL, 0, TSPAN_BOOL, NULL, NULL, &error), "tensor");
    ASSERT_INVALID(tspan_message_tensor(NULL, 0, &tensor, &error), "message");
    ASSERT_INVALID(tspan_tensor_to_fd(NULL, &fd, NULL, NULL, &error), "source");
    ASSERT_INVALID(tspan_tensor_from_fd(0, NULL, 0, &tensor, &error), "description");
}

Test(arguments, what_cannot_fail_takes_null) {
    tspan_channel_close(NULL);
    tspan_listener_close(NULL);
    tspan_message_release(NULL);
    cr_assert(tspan_channel_fd(NULL) == -1 && tspan_listener_fd(NULL) == -1);
    cr_assert(!tspan_message_count(NULL) && !tspan_message_meta_size(NULL));
    cr_assert(!tspan_message_meta(NULL) && !tspan_tensor_is_shared(NULL));
}

Test(arguments, numbers_out_of_range_are_refused) {
    tspan_channel *first, *second;
    tspan_message *message;
    tspan_tensor *tensor;
    ASSERT_INVALID(tspan_channel_pair(OPTIONS(.flags = 2), &first, &second, &error), "flags");
    ASSERT_INVALID(tspan_channel_pair(OPTIONS(.max_bytes = -1), &first, &second, &error), "max_");
    ASSERT_INVALID(tspan_channel_adopt(-1, NULL, &first, &error), "descriptor -1");
    ASSERT_INVALID(tspan_channel_send(sender, NULL, -1, NULL, 0, 0, 0, &error), "tensors");
    ASSERT_INVALID(tspan_channel_send(sender, NULL, 0, NULL, -1, 0, 0, &error), "metadata");
    ASSERT_INVALID(tspan_channel_send(sender, NULL, 0, NULL, 0, 3, 0, &error), "copy");
    ASSERT_INVALID(tspan_channel_send(sender, NULL, 0, NULL, 0, 0, -2, &error), "timeout");
    ASSERT_INVALID(tspan_channel_recv(receiver, REQUEST(.alignment = 8), 0, &message, &error),
                   "only a stream");

    send_one(sender, NULL, TSPAN_COPY_NEVER);
    ASSERT_OK(tspan_channel_recv(receiver, NULL, TSPAN_FOREVER, &message, &error));
    ASSERT_INVALID(tspan_message_tensor(message, 0, &tensor, &error), "no tensor 0");
    tspan_message_release(message);
}

Test(arguments, a_stream_passes_to_recv_on_success_only) {
    int released = 0;
    tspan_message *message;
    const tspan_request *request =
        REQUEST(.stream = TSPAN_STREAM_LEGACY, .stream_context = &released,
                .stream_release = count_call);
    ASSERT_FAILS(tspan_channel_recv(receiver, request, 0, &message, &error), TSPAN_TIMEOUT, "time");
    cr_assert_eq(released, 0);
    send_one(sender, NULL, TSPAN_COPY_NEVER);
    receive_one(receiver, request);
    cr_assert_eq(released, 1);
}

Test(arguments, the_longest_and_the_emptiest_description_open) {
    int64_t shape[TSPAN_MAX_NDIM];
    for (int64_t extent = 0; extent <= 1; extent++) {
        for (int axis = 0; axis < TSPAN_MAX_NDIM; axis++) {
            shape[axis] = extent;
        }
        tspan_tensor *source, *opened;
        char description[1 + TSPAN_DESCRIPTION_SIZE]; /* it needs no alignment */
        int64_t size;
        int32_t fd;
        ASSERT_OK(tspan_tensor_empty(shape, TSPAN_MAX_NDIM, TSPAN_INT8,
                                     REQUEST(.flags = TSPAN_NEED_SHARED), &source, &error));
        ASSERT_OK(tspan_tensor_to_fd(source, &fd, description + 1, &size, &error));
        tspan_tensor_release(source);
        ASSERT_OK(tspan_tensor_from_fd(fd, description + 1, size, &opened, &error));
        cr_assert(fcntl(fd, F_GETFD) == FD_CLOEXEC && close(fd) == 0);
        cr_assert(INFO(opened)->ndim == TSPAN_MAX_NDIM && INFO(opened)->count == extent);
        cr_assert(tspan_tensor_is_shared(opened));
        tspan_tensor_release(opened);
    }
}
