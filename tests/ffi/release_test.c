/* Releasing values, and the queue through which a host lends memory. */
#include <pthread.h>

#include "calling.h"

static tspan_ffi_queue *new_queue(void) {
    tspan_ffi_queue *queue;
    OK(tspan_ffi_queue_new(&queue, &error));
    return queue;
}

static tspan_ffi_value lend(tspan_ffi_queue *queue, int64_t token) {
    static float item;
    const tspan_buffer buffer = {.size = sizeof buffer, .data = &item, .dtype = TSPAN_FLOAT32};
    tspan_owner owner = {.size = sizeof owner};
    tspan_tensor *tensor;
    OK(tspan_ffi_queue_lend(queue, token, &owner, &error));
    OK(tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error));
    return POINTER(TENSOR, tensor);
}

/* A framework's object that alone holds a loan. */
static tspan_ffi_value lend_to_framework(tspan_ffi_queue *queue, int64_t token) {
    tspan_ffi_value tensor = lend(queue, token);
    const tspan_ffi_value object = GET("hold", tensor);
    tspan_ffi_value_release(&tensor);
    cr_assert(tensor.type == TSPAN_FFI_NULL);
    return object;
}

Test(release, later_only_queues) {
    tspan_ffi_queue *queue = new_queue();
    tspan_ffi_value values[] = {lend_to_framework(queue, 1), lend(queue, 2), I64(5)};
    int64_t tokens[2];
    for (int i = 0; i < 6; i++) {
        tspan_ffi_value_release_later(&values[i % 3]);
    }
    cr_assert(tspan_ffi_queue_drain(queue, tokens, 2) == 0 && values[2].integer == 5);
    cr_assert(tspan_ffi_collect(0) == 0);
    cr_assert(tspan_ffi_queue_drain(queue, tokens, 2) == 2 && tokens[0] + tokens[1] == 3);

    values[0] = lend_to_framework(queue, 3);
    tspan_ffi_value_release_later(&values[0]);
    cr_assert(first_result(call_by_name("live_objects", NULL, 0)).integer == 0);
    tspan_ffi_queue_close(queue);
}

Test(release, closes_channels_and_messages) {
    tspan_ffi_value sender = GET("tspan_channel_pair", NONE);
    tspan_ffi_value receiver = results[1];
    OK(CALL("tspan_channel_send", sender, SIZED(LIST, NULL, 0), SIZED(STR, "hi", 2), I64(0),
            I64(0)));
    tspan_ffi_value_release(&sender);
    tspan_ffi_value message = GET("tspan_channel_recv", receiver, NONE, I64(0));
    cr_assert(GET("tspan_message_meta_size", message).integer == 2);
    tspan_ffi_value_release(&message);
    cr_assert(CALL("tspan_channel_recv", receiver, NONE, I64(0)) == TSPAN_CLOSED);
    tspan_ffi_value_release(&receiver);
}

/* A sanitizer sees the queue freed too early, or never. */
Test(queue, outlives_its_host_until_the_last_loan_ends) {
    tspan_ffi_queue *queue = new_queue();
    const tspan_ffi_value ended = lend_to_framework(queue, 1);
    const tspan_ffi_value running = lend_to_framework(queue, 2);
    OK(CALL("release_on_thread", ended));
    cr_assert(tspan_ffi_queue_count(queue) == 2);
    tspan_ffi_queue_close(queue);
    OK(CALL("release_on_thread", running));
}

enum { THREADS = 4, LOANS = 5000 };

static void *end_loans(void *contexts) {
    for (int i = 0; i < LOANS; i++) {
        tspan_ffi_queue_release(((void **)contexts)[i]);
    }
    return NULL;
}

Test(queue, gives_each_token_once_while_threads_release) {
    static void *contexts[THREADS][LOANS];
    static char seen[THREADS * LOANS];
    tspan_ffi_queue *queue = new_queue();
    for (int token = 0; token < THREADS * LOANS; token++) {
        tspan_owner owner = {.size = sizeof owner};
        OK(tspan_ffi_queue_lend(queue, token, &owner, &error));
        contexts[token / LOANS][token % LOANS] = owner.context;
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        cr_assert(pthread_create(&threads[i], NULL, end_loans, contexts[i]) == 0);
    }
    for (int i = 0; i <= THREADS; i++) {
        int64_t tokens[7];
        for (int64_t count; (count = tspan_ffi_queue_drain(queue, tokens, 7)) > 0;) {
            while (count > 0) {
                seen[tokens[--count]]++;
            }
        }
        if (i < THREADS) {
            pthread_join(threads[i], NULL);
        }
    }
    cr_assert(seen[0] == 1 && memcmp(seen, seen + 1, sizeof seen - 1) == 0);
    cr_assert(tspan_ffi_queue_count(queue) == 0);
    tspan_ffi_queue_close(queue);
}

Test(queue, refuses_an_owner_with_no_size) {
    tspan_ffi_queue *queue = new_queue();
    INVALID("`size`", tspan_ffi_queue_lend(queue, 1, &(tspan_owner){0}, &error));
    INVALID("`owner`", tspan_ffi_queue_lend(queue, 1, NULL, &error));
    cr_assert(tspan_ffi_queue_count(queue) == 0);
    tspan_ffi_queue_close(queue);
}
