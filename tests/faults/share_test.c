/* Descriptors and channels under every fault. */
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sweep.h"

#define PATIENCE INT64_C(10000000000)

static int32_t through_a_descriptor(scene *made, tspan_error *error) {
    TRY(make_sample(made, 4, TSPAN_NEED_SHARED, &made->tensors[0], error));
    char description[TSPAN_DESCRIPTION_SIZE];
    int64_t size;
    TRY(tspan_tensor_to_fd(made->tensors[0], &made->fd, description, &size, error));
    tspan_tensor_release(made->tensors[0]);
    made->tensors[0] = NULL;
    TRY(tspan_tensor_from_fd(made->fd, description, size, &made->tensors[1], error));
    return check_sample(made->tensors[1], error);
}

Test(faults, descriptors) {
    ASSERT_SURVIVES(through_a_descriptor, TSPAN_CPU);
    ASSERT_SURVIVES(through_a_descriptor, TSPAN_CUDA);
}

/* One offset for each row makes the LoD too long for a description. */
static int32_t with_a_long_lod(scene *made, tspan_error *error) {
    enum { ROWS = 300 };
    int64_t offsets[ROWS + 1], size;
    for (int row = 0; row <= ROWS; row++) {
        offsets[row] = row;
    }
    char description[TSPAN_DESCRIPTION_SIZE];
    TRY(make_sample(made, ROWS, TSPAN_NEED_SHARED, &made->tensors[0], error));
    TRY(tspan_tensor_with_lod(made->tensors[0], AXES(ROWS + 1), 1, offsets, ROWS + 1,
                              &made->tensors[1], error));
    TRY(tspan_tensor_to_fd(made->tensors[1], &made->fd, description, &size, error));
    TRY(tspan_tensor_from_fd(made->fd, description, size, &made->tensors[2], error));
    EXPECT(memcmp(INFO(made->tensors[2])->lod_offsets, offsets, sizeof offsets) == 0);

    TRY(tspan_channel_pair(NULL, &made->channels[0], &made->channels[1], error));
    TRY(tspan_channel_send(made->channels[0], made->tensors + 1, 2, NULL, 0, TSPAN_COPY_NEVER,
                           PATIENCE, error));
    return tspan_channel_recv(made->channels[1], REQUEST(.stream = made->streams[0]), PATIENCE,
                              &made->message, error);
}

Test(faults, long_lods) {
    ASSERT_SURVIVES(with_a_long_lod, TSPAN_CPU);
    ASSERT_SURVIVES(with_a_long_lod, TSPAN_CUDA);
}

/* Sends the scene's first `count` tensors, and checks what arrives. */
static int32_t pass(scene *made, int64_t count, int64_t meta_size, tspan_error *error) {
    static const char meta[300000] = "meta";
    TRY(tspan_channel_send(made->channels[0], made->tensors, count, meta, meta_size,
                           TSPAN_COPY_IF_NEEDED, PATIENCE, error));
    TRY(tspan_channel_recv(made->channels[1], REQUEST(.stream = made->streams[1]), PATIENCE,
                           &made->message, error));
    EXPECT(tspan_message_count(made->message) == count);
    EXPECT(tspan_message_meta_size(made->message) == meta_size);
    EXPECT(memcmp(tspan_message_meta(made->message), meta, meta_size) == 0);
    for (int64_t i = 0; i < count; i++) {
        tspan_tensor *tensor;
        TRY(tspan_message_tensor(made->message, i, &tensor, error));
        const int32_t status = check_sample(tensor, error);
        tspan_tensor_release(tensor);
        TRY(status);
    }
    tspan_message_release(made->message);
    made->message = NULL;
    return TSPAN_OK;
}

static int32_t send_snapshots(scene *made, tspan_error *error) {
    TRY(tspan_channel_pair(NULL, &made->channels[0], &made->channels[1], error));
    TRY(make_sample(made, made->device_type == TSPAN_CPU ? 4096 : 4, 0, &made->tensors[0], error));
    TRY(pass(made, 1, 300000, error));
    return pass(made, 1, 0, error);
}

Test(faults, snapshots) {
    ASSERT_SURVIVES(send_snapshots, TSPAN_CPU);
    ASSERT_SURVIVES(send_snapshots, TSPAN_CUDA);
}

static int32_t send_in_place(scene *made, tspan_error *error) {
    TRY(tspan_channel_pair(NULL, &made->channels[0], &made->channels[1], error));
    TRY(make_sample(made, 4, TSPAN_NEED_SHARED, &made->tensors[0], error));
    TRY(tspan_channel_empty(made->channels[0], INFO(made->tensors[0])->shape, 2, TSPAN_UINT8,
                            REQUEST(.device_type = made->device_type), &made->tensors[1], error));
    TRY(tspan_tensor_copy_into(made->tensors[0], made->tensors[1], 0, error));
    return pass(made, 2, 4, error);
}

Test(faults, shared_tensors) {
    ASSERT_SURVIVES(send_in_place, TSPAN_CPU);
    ASSERT_SURVIVES(send_in_place, TSPAN_CUDA);
}

static int32_t receive_pinned(scene *made, tspan_error *error) {
    TRY(tspan_channel_pair(NULL, &made->channels[0], &made->channels[1], error));
    TRY(tspan_channel_pin_memory(made->channels[1], TSPAN_ANY_GPU, error));
    TRY(make_sample(made, 4096, 0, &made->tensors[0], error));
    return pass(made, 1, 0, error);
}

Test(faults, pinned_segments) {
    ASSERT_SURVIVES(receive_pinned, TSPAN_CPU);
}

static char path[64];

static int32_t meet_at_a_path(scene *made, tspan_error *error) {
    TRY(tspan_listener_open(path, NULL, &made->listener, error));
    TRY(tspan_channel_connect(path, NULL, &made->channels[0], error));
    TRY(tspan_listener_accept(made->listener, PATIENCE, &made->channels[1], error));
    made->fd = dup(tspan_channel_fd(made->channels[1]));
    tspan_channel *adopted;
    TRY(tspan_channel_adopt(made->fd, NULL, &adopted, error));
    made->fd = -1;
    tspan_channel_close(made->channels[1]);
    made->channels[1] = adopted;
    TRY(make_sample(made, 1, 0, &made->tensors[0], error));
    return pass(made, 1, 4, error);
}

Test(faults, listeners) {
    char folder[] = "/tmp/tensorspan-XXXXXX";
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/socket", folder);
    ASSERT_SURVIVES(meet_at_a_path, TSPAN_CPU);
    cr_assert_eq(rmdir(folder), 0, "a file is left in %s", folder);
}
