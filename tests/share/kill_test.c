/* One side is killed at a random moment, over and over. The other sees whole messages, then the
 * end.
 */
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "share/peers.h"

enum { KILLS = 100, MOST_TENSORS = 70, MOST_META_WORDS = 10000 };

/* So small that a sender is often killed, or bereaved, while it waits for room. */
#define MAX_BYTES (1 << 19)

static uint64_t round_number;

static uint64_t mix(uint64_t value) {
    value = (value + 1) * UINT64_C(0x9E3779B97F4A7C15);
    return value ^ (value >> 29);
}

static uint64_t checksum(uint64_t sum, const tspan_tensor *tensor) {
    const uint64_t *words = INFO(tensor)->data;
    for (int64_t index = 0; index < INFO(tensor)->count; index++) {
        sum = mix(sum ^ words[index]);
    }
    return sum;
}

/* Inline, packed, with a segment of its own, shared, or from the channel. */
static tspan_tensor *make_tensor(tspan_channel *channel, uint64_t seed, bool shared) {
    static const int64_t lengths[] = {3, 3000, 20000, 100, 9000};
    const uint64_t kind = shared ? 3 : seed % 5;
    const int64_t *shape = &lengths[kind];
    tspan_tensor *tensor;
    REQUIRE_OK(kind == 4
                   ? tspan_channel_empty(channel, shape, 1, TSPAN_UINT64, NULL, &tensor, &error)
                   : tspan_tensor_empty(shape, 1, TSPAN_UINT64,
                                        REQUEST(.flags = kind == 3 ? TSPAN_NEED_SHARED : 0),
                                        &tensor, &error));
    for (int64_t index = 0; index < *shape; index++) {
        ((uint64_t *)INFO(tensor)->data)[index] = seed + (uint64_t)index;
    }
    return tensor;
}

/* The metadata starts with the message's number and checksum. Some messages need carriers, and some
 * a file for their body. */
static int32_t send_numbered(tspan_channel *channel, uint64_t number) {
    static uint64_t meta[MOST_META_WORDS];
    const uint64_t seed = mix(mix(round_number) + number);
    const bool many = seed % 16 == 0;
    const int64_t count = many ? MOST_TENSORS : (int64_t)(seed >> 8) % 4;
    const int64_t words = seed % 16 == 1 ? MOST_META_WORDS : 3;
    tspan_tensor *tensors[MOST_TENSORS];
    meta[0] = meta[1] = meta[words - 1] = number;
    for (int64_t index = 0; index < count; index++) {
        tensors[index] = make_tensor(channel, mix(seed + (uint64_t)index), many);
        meta[1] = checksum(meta[1], tensors[index]);
    }
    const int32_t status = tspan_channel_send(channel, tensors, count, meta, words * 8,
                                              TSPAN_COPY_IF_NEEDED, PATIENCE, NULL);
    for (int64_t index = 0; index < count; index++) {
        tspan_tensor_release(tensors[index]);
    }
    return status;
}

static void require_whole(const tspan_message *message, uint64_t number) {
    const uint64_t *meta = tspan_message_meta(message);
    uint64_t sum = number;
    for (int64_t index = 0; index < tspan_message_count(message); index++) {
        tspan_tensor *tensor;
        REQUIRE_OK(tspan_message_tensor(message, index, &tensor, &error));
        sum = checksum(sum, tensor);
        tspan_tensor_release(tensor);
    }
    REQUIRE(meta[0] == number && meta[1] == sum &&
            meta[tspan_message_meta_size(message) / 8 - 1] == number);
}

/* Each gives how many messages passed before the peer was gone. */

static uint64_t send_all(tspan_channel *channel) {
    uint64_t number = 0;
    int32_t status;
    while ((status = send_numbered(channel, number)) == TSPAN_OK) {
        number++;
    }
    REQUIRE(status == TSPAN_CLOSED);
    return number;
}

/* A message is checked only after the next has come, by when a wrong recycling would show. */
static uint64_t receive_all(tspan_channel *channel) {
    tspan_message *last = NULL;
    for (uint64_t number = 0;; number++) {
        tspan_message *next = NULL;
        const int32_t status = tspan_channel_recv(channel, NULL, PATIENCE, &next, NULL);
        if (last) {
            require_whole(last, number - 1);
            tspan_message_release(last);
        }
        if (status != TSPAN_OK) {
            REQUIRE(status == TSPAN_CLOSED);
            return number;
        }
        last = next;
    }
}

static void die_soon(void) {
    timer_t timer;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec delay = {.it_value.tv_nsec = 1 + (long)(mix(round_number) % 15000000)};
    REQUIRE(timer_create(CLOCK_MONOTONIC, &death, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &delay, NULL) == 0);
}

static void doomed_sender(tspan_channel *channel) {
    die_soon();
    send_all(channel);
}

static void doomed_receiver(tspan_channel *channel) {
    die_soon();
    receive_all(channel);
}

static void outlive(void (*victim)(tspan_channel *), uint64_t (*survivor)(tspan_channel *)) {
    const int descriptors = count_descriptors();
    uint64_t messages = 0;
    for (round_number = 0; round_number < KILLS; round_number++) {
        const peer child = peer_start(victim, OPTIONS(.max_bytes = MAX_BYTES));
        messages += survivor(child.channel);
        cr_assert_eq(peer_wait(child), -SIGKILL);
        tspan_channel_close(child.channel);
        cr_assert_eq(count_descriptors(), descriptors);
        cr_assert_eq(count_mappings(), 0);
    }
    cr_assert_gt(messages, 0);
}

Test(kill, the_receiver_outlives_its_sender) {
    outlive(doomed_sender, receive_all);
}

Test(kill, the_sender_outlives_its_receiver) {
    outlive(doomed_receiver, send_all);
}
