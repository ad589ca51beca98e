/* The release queue: a lock-free stack of ended loans.
 *
 * A loan's node is allocated when it starts, so that ending it cannot fail. Each node keeps the
 * queue alive. Nodes are only pushed one by one and taken all at once, so there is no ABA problem.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "internal.h"

typedef struct loan {
    struct loan *next;
    tspan_ffi_queue *queue;
    int64_t token;
} loan;

struct tspan_ffi_queue {
    _Atomic(loan *) ended;       /* or &closed */
    _Atomic(int64_t) references; /* the host's, and one for each loan */
};

static loan closed;

static void drop_references(tspan_ffi_queue *queue, int64_t count) {
    if (atomic_fetch_sub(&queue->references, count) == count) {
        free(queue);
    }
}

int32_t tspan_ffi_queue_new(tspan_ffi_queue **queue, tspan_error *error) {
    if (!queue) {
        return tsf_fail_null(error, "queue");
    }
    tspan_ffi_queue *made = malloc(sizeof *made);
    if (!made) {
        return tsf_fail_memory(error, "a release queue");
    }
    atomic_init(&made->ended, NULL);
    atomic_init(&made->references, 1);
    *queue = made;
    return TSPAN_OK;
}

int32_t tspan_ffi_queue_lend(tspan_ffi_queue *queue, int64_t token, tspan_owner *owner,
                             tspan_error *error) {
    if (!queue || !owner) {
        return tsf_fail_null(error, queue ? "owner" : "queue");
    }
    if (owner->size < offsetof(tspan_owner, release) + sizeof owner->release) {
        return tsf_fail(error, TSPAN_INVALID, "set the owner's `size` to sizeof(tspan_owner)");
    }
    loan *made = malloc(sizeof *made);
    if (!made) {
        return tsf_fail_memory(error, "a loan");
    }
    *made = (loan){.queue = queue, .token = token};
    atomic_fetch_add(&queue->references, 1);
    owner->context = made;
    owner->release = tspan_ffi_queue_release;
    return TSPAN_OK;
}

void tspan_ffi_queue_release(void *context) {
    loan *ended = context;
    if (!ended) {
        return;
    }
    tspan_ffi_queue *queue = ended->queue;
    ended->next = atomic_load(&queue->ended);
    while (ended->next != &closed) {
        if (atomic_compare_exchange_weak(&queue->ended, &ended->next, ended)) {
            return;
        }
    }
    free(ended);
    drop_references(queue, 1);
}

/* Only what has arrived meanwhile is walked, so draining a long queue in pieces stays linear. */
static void put_back(tspan_ffi_queue *queue, loan *rest) {
    loan *none = NULL;
    while (!atomic_compare_exchange_strong(&queue->ended, &none, rest)) {
        loan *arrived = atomic_exchange(&queue->ended, NULL);
        loan **end = &arrived;
        while (*end) {
            end = &(*end)->next;
        }
        *end = rest;
        rest = arrived;
        none = NULL;
    }
}

int64_t tspan_ffi_queue_drain(tspan_ffi_queue *queue, int64_t *tokens, int64_t capacity) {
    if (!queue || !tokens || !atomic_load_explicit(&queue->ended, memory_order_relaxed)) {
        return 0;
    }
    loan *ended = atomic_exchange(&queue->ended, NULL);
    int64_t count = 0;
    while (ended && count < capacity) {
        loan *next = ended->next;
        tokens[count++] = ended->token;
        free(ended);
        ended = next;
    }
    if (ended) {
        put_back(queue, ended);
    }
    atomic_fetch_sub(&queue->references, count);
    return count;
}

int64_t tspan_ffi_queue_count(const tspan_ffi_queue *queue) {
    return queue ? atomic_load(&queue->references) - 1 : 0;
}

void tspan_ffi_queue_close(tspan_ffi_queue *queue) {
    if (!queue) {
        return;
    }
    int64_t dropped = 1;
    for (loan *ended = atomic_exchange(&queue->ended, &closed); ended; dropped++) {
        loan *next = ended->next;
        free(ended);
        ended = next;
    }
    drop_references(queue, dropped);
}
