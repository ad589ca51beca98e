/* Updates that fail: bad arguments, mismatches, timeouts, malformed offers and dead peers. */
#include <signal.h>
#include <stdlib.h>

#include "share/push.h"
#include "sides.h"

TestSuite(failures, .fini = require_clean_driver, .timeout = 120);

static tspan_tensor *bytes(int64_t count, uint8_t value) {
    return filled(count, value, TSPAN_CPU);
}

Test(failures, bad_arguments) {
    const char *names[] = {"a", "a", NULL};
    tspan_tensor *one = bytes(1, 0), *tensors[] = {one, one, NULL};
    tspan_update *update;
    ASSERT_FAILS(tspan_pull_begin(names, 1, tensors, 2, 0, &update, &error), TSPAN_INVALID,
                 "1 names for 2 tensors");
    ASSERT_FAILS(tspan_pull_begin(names, 2, tensors, 2, 0, &update, &error), TSPAN_INVALID,
                 "two tensors are named \"a\"");
    ASSERT_FAILS(tspan_pull_begin(names + 1, 2, tensors, 2, 0, &update, &error), TSPAN_INVALID,
                 "name 1 is NULL");
    ASSERT_FAILS(tspan_pull_begin(names, 1, NULL, 1, 0, &update, &error), TSPAN_INVALID, "tensors");
    ASSERT_FAILS(tspan_pull_begin(names, 1, tensors, 1, -5, &update, &error), TSPAN_INVALID,
                 "timeout");
    ASSERT_FAILS(tspan_push_begin(names, 1, tensors, 1, -1, 0, &update, &error), TSPAN_INVALID,
                 "buffer_bytes");
    ASSERT_FAILS(tspan_channel_push(NULL, names, 1, tensors, 1, 0, 0, &error), TSPAN_INVALID,
                 "channel");
    tspan_tensor_release(one);

    float item;
    tspan_tensor *unwritable[] = {host_vector(&item, 1, 4, OWNER(.flags = TSPAN_READONLY)),
                                  host_vector(&item, 2, 0, NULL)};
    for (int i = 0; i < 2; i++) {
        ASSERT_FAILS(tspan_pull_begin(names, 1, unwritable + i, 1, 0, &update, &error),
                     TSPAN_REFUSED, "cannot pull into \"a\"");
        tspan_tensor_release(unwritable[i]);
    }
}

/* The push is always "a" and "z", of 8 bytes each. */
static void assert_mismatch(side puller, const char *words) {
    side pusher = {.names = {"a", "z"}, .tensors = {bytes(8, 7), bytes(8, 7)}};
    cr_assert_not(run_update(&pusher, &puller));
    ASSERT_FAILED(&pusher, TSPAN_INVALID, words);
    ASSERT_FAILED(&puller, TSPAN_INVALID, words);
    ASSERT_FAILED(&puller, TSPAN_INVALID, "Nothing was written");
    cr_assert_eq(count_bytes(puller.tensors[0], 0), 8);

    side right = {puller.channel, {"z", "a"}, {bytes(8, 0), bytes(8, 0)}, .status = 0};
    puller.channel = NULL;
    ASSERT_UPDATES(&pusher, &right);
    free_side(&pusher);
    free_side(&puller);
    free_side(&right);
}

Test(failures, both_sides_learn_of_a_mismatch_before_anything_is_written) {
    float items[8];
    assert_mismatch((side){.names = {"a"}, .tensors = {bytes(8, 0)}}, "only the push has \"z\"");
    assert_mismatch(
        (side){.names = {"a", "b", "c"}, .tensors = {bytes(8, 0), bytes(8, 0), bytes(8, 0)}},
        "only `out` has \"b\" and 1 more");
    assert_mismatch((side){.names = {"a", "z"}, .tensors = {bytes(8, 0), bytes(9, 0)}},
                    "\"z\" is uint8 of shape (8) in the push and uint8 of shape (9) in `out`");
    assert_mismatch(
        (side){.names = {"a", "z"}, .tensors = {bytes(8, 0), host_vector(items, 8, 4, NULL)}},
        "float32");
    tspan_tensor *tied = bytes(8, 0);
    assert_mismatch((side){.names = {"a", "z"}, .tensors = {tied, tspan_tensor_retain(tied)}},
                    "one tensor in `out` but two in the push");
}

Test(failures, timeouts_and_ordinary_messages_lose_nothing) {
    side pusher = {.names = {"w"}, .tensors = {bytes(8, 1)}};
    side puller = {.names = {"w"}, .tensors = {bytes(8, 0)}};
    connect_sides(&pusher, &puller);
    push_side(&pusher, 0);
    ASSERT_FAILED(&pusher, TSPAN_TIMEOUT, "did not pull");
    pull_side(&puller, TSI_MILLISECOND);
    ASSERT_FAILED(&puller, TSPAN_TIMEOUT, "did not push");

    send_one(pusher.channel, pusher.tensors[0], TSPAN_COPY_ALWAYS);
    pull_side(&puller, PATIENCE);
    ASSERT_FAILED(&puller, TSPAN_INVALID, "receive it before you pull");
    tspan_tensor *sent = receive_one(puller.channel, NULL);
    cr_assert_eq(count_bytes(sent, 1) + count_bytes(puller.tensors[0], 0), 16);
    tspan_tensor_release(sent);

    send_one(puller.channel, NULL, TSPAN_COPY_ALWAYS); /* stays unread during the update */
    ASSERT_UPDATES(&pusher, &puller);
    cr_assert_null(receive_one(pusher.channel, NULL));
    free_side(&pusher);
    pull_side(&puller, PATIENCE);
    ASSERT_FAILED(&puller, TSPAN_CLOSED, "Nothing was written");
    free_side(&puller);
}

Test(failures, a_receive_skips_a_withdrawn_push_and_fails_a_live_one) {
    side pusher = {.names = {"w"}, .tensors = {bytes(8, 1)}}, receiver = {0};
    connect_sides(&pusher, &receiver);
    cr_assert_eq(push_side(&pusher, 0), TSPAN_TIMEOUT);
    send_one(pusher.channel, NULL, TSPAN_COPY_ALWAYS);
    cr_assert_null(receive_one(receiver.channel, NULL));

    pthread_t thread;
    tspan_message *message;
    int released = 0;
    cr_assert_eq(pthread_create(&thread, NULL, push_patiently, &pusher), 0);
    ASSERT_FAILS(
        tspan_channel_recv(receiver.channel,
                           REQUEST(.stream = TSPAN_STREAM_LEGACY, .stream_context = &released,
                                   .stream_release = count_call),
                           PATIENCE, &message, &error),
        TSPAN_INVALID, "has to pull it");
    pthread_join(thread, NULL);
    ASSERT_FAILED(&pusher, TSPAN_INVALID, "has to pull it");
    cr_assert_eq(released, 0);
    free_side(&pusher);
    free_side(&receiver);
}

/* Takes turns with the two on this thread, until the puller has written a part. */
static void begin_both(side *pusher, side *puller, tspan_update **push, tspan_update **pull) {
    enum { BYTES = 40000 };
    *pusher = (side){.names = {"w"}, .tensors = {bytes(BYTES, 1)}};
    *puller = (side){.names = {"w"}, .tensors = {bytes(BYTES, 0)}};
    connect_sides(pusher, puller);
    ASSERT_OK(tspan_push_begin(pusher->names, 1, pusher->tensors, 1, 1, PATIENCE, push, &error));
    ASSERT_OK(tspan_pull_begin(puller->names, 1, puller->tensors, 1, 0, pull, &error));
    for (int32_t done; !tspan_update_is_partial(*pull);) {
        ASSERT_OK(tspan_update_step(*push, pusher->channel, &done, &error));
        ASSERT_OK(tspan_update_step(*pull, puller->channel, &done, &error));
    }
}

Test(failures, a_cancelled_push_leaves_the_channel_usable) {
    side pusher, puller;
    tspan_update *push, *pull;
    begin_both(&pusher, &puller, &push, &pull);
    tspan_update_release(push);
    int32_t done;
    ASSERT_FAILS(tspan_update_step(pull, puller.channel, &done, &error), TSPAN_CLOSED,
                 "the sender gave up: its call was interrupted. `out` is partly written");
    ASSERT_FAILS(tspan_update_step(pull, puller.channel, &done, &error), TSPAN_INVALID, "failed");
    tspan_update_release(pull);
    ASSERT_UPDATES(&pusher, &puller);
    cr_assert_eq(count_bytes(puller.tensors[0], 0), 0);
    free_side(&pusher);
    free_side(&puller);
}

Test(failures, a_stalled_sender_times_the_pull_out) {
    side pusher, puller;
    tspan_update *push, *pull;
    begin_both(&pusher, &puller, &push, &pull);
    puller.status = tsi_update_run(pull, puller.channel, &puller.error);
    ASSERT_FAILED(&puller, TSPAN_TIMEOUT, "no progress within the timeout. `out` is partly");
    pusher.status = tsi_update_run(push, pusher.channel, &pusher.error);
    ASSERT_FAILED(&pusher, TSPAN_CLOSED, "the receiver gave up");
    free_side(&pusher);
    free_side(&puller);
}

/* Every single change to valid records is refused, and never read out of bounds. */
Test(failures, malformed_records) {
    side one = {.names = {"first", "second"}, .tensors = {bytes(8, 0), bytes(9, 0)}};
    tsi_list list;
    ASSERT_OK(tsi_list_make(&list, one.names, 2, one.tensors, 2, &error));
    const int64_t size = tsi_list_records_size(&list);
    char *records = malloc((size_t)size);
    tsi_list_write_records(&list, records);
    ASSERT_OK(tsi_list_match(&list, records, size, 2, &error));
    int64_t accepted = 0;
    for (int64_t at = 0; at < size; at++) {
        cr_assert_neq(tsi_list_match(&list, records, at, 2, NULL), TSPAN_OK);
        for (int bit = 0; bit < 8; bit++) {
            records[at] = (char)(records[at] ^ 1 << bit);
            accepted += tsi_list_match(&list, records, size, 2, NULL) == TSPAN_OK;
            records[at] = (char)(records[at] ^ 1 << bit);
        }
    }
    cr_assert_eq(accepted, 8); /* the one byte of padding between "first" and its last NUL */
    ASSERT_FAILS(tsi_list_match(&list, records, size, INT64_MAX, &error), TSPAN_PROTOCOL, "fit");
    free(records);
    tsi_list_free(&list);
    free_side(&one);
}

/* ---- Killed at a random point -------------------------------------------------------------- */

enum { MODEL_BYTES = 200000, KILLS = 12 };

static int32_t model_device;

static void push_until_it_fails(side *one) {
    for (uint8_t value = 1; one->status == TSPAN_OK; value = value % 255 + 1) {
        memset(INFO(one->tensors[0])->data, value, MODEL_BYTES);
        push_side(one, PATIENCE);
    }
}

static void pull_until_it_fails(side *one) {
    const uint8_t *items = INFO(one->tensors[0])->data;
    uint8_t before;
    do {
        before = items[0];
        REQUIRE(count_bytes(one->tensors[0], before) == MODEL_BYTES);
    } while (pull_side(one, PATIENCE) == TSPAN_OK);
    const bool changed = count_bytes(one->tensors[0], before) != MODEL_BYTES;
    REQUIRE(strstr(one->error.message, changed ? "partly written" : "Nothing was written"));
}

static void (*victim_loop)(side *one);
static void (*survivor_loop)(side *one);
static unsigned kill_seed;

static void run_victim(tspan_channel *channel) {
    side one = {channel, {"w"}, {filled(MODEL_BYTES, 0, model_device)}, .buffer_bytes = 4096};
    const struct itimerspec once = {.it_value = {0, 1 + rand_r(&kill_seed) % 20000000}};
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC,
                         &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                         &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &once, NULL) == 0);
    victim_loop(&one);
}

/* In a process of its own, since one that has used the GPU cannot fork another that does. */
static void run_survivor(tspan_channel *unused) {
    (void)unused;
    const peer victim = peer_start(run_victim, NULL);
    side one = {
        victim.channel, {"w"}, {filled(MODEL_BYTES, 0, model_device)}, .buffer_bytes = 4096};
    const int64_t allocations = fake_cuda_count("allocations");
    survivor_loop(&one);
    REQUIRE(one.status == TSPAN_CLOSED && peer_wait(victim) == -SIGKILL);
    REQUIRE(tspan_collect(1) == 0 && fake_cuda_count("allocations") == allocations);
    REQUIRE(count_mappings() <= 1); /* the channel's ledger */
}

Test(failures, memory_returns_when_either_side_is_killed) {
    for (kill_seed = 0; kill_seed < 4 * KILLS; kill_seed++) {
        model_device = kill_seed & 1 ? TSPAN_CUDA : TSPAN_CPU;
        victim_loop = kill_seed & 2 ? push_until_it_fails : pull_until_it_fails;
        survivor_loop = kill_seed & 2 ? pull_until_it_fails : push_until_it_fails;
        const peer survivor = peer_start(run_survivor, NULL);
        cr_assert_eq(peer_wait(survivor), 0, "with the seed %u", kill_seed);
        tspan_channel_close(survivor.channel);
    }
}
