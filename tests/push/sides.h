/* The two sides of an update, for the Criterion suite. */
#ifndef TESTS_PUSH_SIDES_H
#define TESTS_PUSH_SIDES_H

#include <pthread.h>

#include "share/peers.h"
#include "tensorspan_push.h"

enum { MOST_TENSORS = 4 };

typedef struct side {
    tspan_channel *channel;
    const char *names[MOST_TENSORS];
    tspan_tensor *tensors[MOST_TENSORS]; /* references, up to the first NULL */
    int64_t buffer_bytes;
    int32_t status;
    tspan_error error;
} side;

static inline int64_t count_of(const side *one) {
    int64_t count = 0;
    while (count < MOST_TENSORS && one->tensors[count]) {
        count++;
    }
    return count;
}

static inline int32_t push_side(side *one, int64_t timeout) {
    return one->status = tspan_channel_push(one->channel, one->names, count_of(one), one->tensors,
                                            count_of(one), one->buffer_bytes, timeout, &one->error);
}

static inline int32_t pull_side(side *one, int64_t timeout) {
    return one->status = tspan_channel_pull(one->channel, one->names, count_of(one), one->tensors,
                                            count_of(one), timeout, &one->error);
}

static inline void *push_patiently(void *pusher) {
    push_side(pusher, PATIENCE);
    return NULL;
}

static inline void connect_sides(side *pusher, side *puller) {
    REQUIRE_OK(tspan_channel_pair(NULL, &pusher->channel, &puller->channel, &error));
}

/* Pushes on another thread while this one pulls. True if both succeed. */
static inline bool run_update(side *pusher, side *puller) {
    if (!pusher->channel) {
        connect_sides(pusher, puller);
    }
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, push_patiently, pusher) == 0);
    pull_side(puller, PATIENCE);
    pthread_join(thread, NULL);
    return pusher->status == TSPAN_OK && puller->status == TSPAN_OK;
}

#define ASSERT_UPDATES(pusher, puller)                                                             \
    cr_assert(run_update(pusher, puller), "push: %s; pull: %s", (pusher)->error.message,           \
              (puller)->error.message)

#define ASSERT_FAILED(one, expected, words)                                                        \
    cr_assert((one)->status == (expected) && strstr((one)->error.message, words), "%s: %s",        \
              tspan_status_name((one)->status), (one)->error.message)

static inline void free_side(side *one) {
    for (int i = 0; i < MOST_TENSORS; i++) {
        tspan_tensor_release(one->tensors[i]);
    }
    tspan_channel_close(one->channel);
}

/* `count` bytes of one value, complete on return. */
static inline tspan_tensor *filled(int64_t count, uint8_t value, int32_t device_type) {
    tspan_tensor *tensor;
    REQUIRE_OK(tspan_tensor_empty(&count, 1, TSPAN_UINT8,
                                  REQUEST(.device_type = device_type, .stream = TSPAN_STREAM_HOST),
                                  &tensor, &error));
    memset(INFO(tensor)->data, value, (size_t)count); /* the fake GPU's memory is the host's */
    return tensor;
}

/* How many of its bytes have that value now, with no wait. */
static inline int64_t count_bytes(const tspan_tensor *tensor, uint8_t value) {
    int64_t count = 0;
    for (int64_t i = 0; i < INFO(tensor)->nbytes; i++) {
        count += ((const uint8_t *)INFO(tensor)->data)[i] == value;
    }
    return count;
}

#endif
