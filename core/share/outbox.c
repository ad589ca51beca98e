/* Non-blocking sends. A packed message waits in the outbox until the GPU has passed its events, and
 * a thread of ours then transmits it. So a receiver only ever sees finished work: it has nothing to
 * wait for that a killed sender could leave undone, and release 1.0 reads these messages too.
 *
 * A message here holds segments and no tensor, so the thread runs no foreign deleter.
 */
#include <stdlib.h>

#include "base/module.h"
#include "base/thread.h"
#include "share/channel.h"

/* Each holds descriptors and memory, however little it costs. */
#define MOST_QUEUED 64

/* Starting a thread would take much of a send's time, so it stays for the next message. */
#define LINGER TSI_SECOND

struct tsi_queued {
    struct tsi_queued *next;
    tsi_outgoing outgoing;
};

static int32_t deliver(tspan_channel *channel, tsi_outgoing *outgoing, tspan_error *error) {
    TSI_TRY(tsi_outgoing_await(outgoing, error));
    int32_t status = tsi_transmit(channel, outgoing, 0, error);
    if (status == TSPAN_TIMEOUT) {
        tsi_share_lock();
        channel->outbox.stalled = true;
        tsi_channel_notify(channel);
        tsi_share_unlock();
    }
    while (status == TSPAN_TIMEOUT || status == TSPAN_INTERRUPTED) {
        status = tsi_transmit(channel, outgoing, INT64_MAX, error);
    }
    return status;
}

static void finish_first(tspan_channel *channel, tsi_queued *first) {
    tsi_outbox *outbox = &channel->outbox;
    tspan_error error;
    const int32_t status = deliver(channel, &first->outgoing, &error);
    tsi_send_settle(channel, &first->outgoing, status);
    tsi_share_lock();
    outbox->first = first->next;
    tsi_share_unlock();
    /* Off the list before it is freed, since a forked child frees what is on it. */
    tsi_outgoing_free(&first->outgoing);
    free(first);
    tsi_share_lock();
    if (status != TSPAN_OK && outbox->failure.status == TSPAN_OK) {
        outbox->failure = error;
    }
    outbox->finished++;
    outbox->stalled = false;
    tsi_channel_notify(channel);
    tsi_room_wake(channel);
    tsi_share_unlock();
}

static void *run(void *argument) {
    tspan_channel *channel = argument;
    tsi_outbox *outbox = &channel->outbox;
    int64_t leave_at = tsi_now() + LINGER;
    tsi_share_lock();
    while (outbox->first || (!channel->closing && tsi_now() < leave_at)) {
        tsi_queued *first = outbox->first;
        if (first) {
            tsi_share_unlock();
            finish_first(channel, first);
            leave_at = tsi_now() + LINGER;
            tsi_share_lock();
        } else {
            (void)tsi_channel_await_change(channel, leave_at, NULL);
        }
    }
    outbox->running = false;
    tsi_channel_leave(channel);
    return NULL;
}

bool tsi_outbox_add(tspan_channel *channel, tsi_outgoing *outgoing) {
    tsi_outbox *outbox = &channel->outbox;
    tsi_queued *queued = malloc(sizeof *queued);
    if (!queued) {
        return false;
    }
    *queued = (tsi_queued){.outgoing = *outgoing};
    queued->outgoing.contents = NULL;
    tsi_module_pin(); /* now, so that starting the thread takes no loader lock under ours */
    tsi_share_lock();
    const bool added = outbox->running = outbox->running || tsi_thread_start(run, channel);
    if (added) {
        *(outbox->first ? &outbox->last->next : &outbox->first) = queued;
        outbox->last = queued;
        outbox->queued++;
        *outgoing = (tsi_outgoing){0};
        tsi_channel_notify(channel);
    }
    tsi_share_unlock();
    if (!added) {
        free(queued);
    }
    return added;
}

int32_t tsi_outbox_await(tspan_channel *channel, bool for_room, int64_t deadline,
                         tspan_error *error) {
    tsi_outbox *outbox = &channel->outbox;
    int32_t status = TSPAN_OK;
    tsi_share_lock();
    const int64_t target = outbox->queued - (for_room ? MOST_QUEUED - 1 : 0);
    while (status == TSPAN_OK && outbox->finished < target) {
        status = tsi_now() < deadline
                     ? tsi_channel_await_change(channel, deadline, error)
                     : tsi_fail(error, TSPAN_TIMEOUT,
                                "earlier non-blocking sends still wait for the GPU or the peer");
    }
    if (status == TSPAN_OK && outbox->failure.status != TSPAN_OK) {
        status = outbox->failure.status;
        tsi_error_set(error, status, outbox->failure.code,
                      "an earlier non-blocking send failed: %.900s", outbox->failure.message);
        outbox->failure.status = TSPAN_OK;
    }
    tsi_share_unlock();
    return status;
}

void tsi_outbox_discard(tsi_queued *queued) {
    while (queued) {
        tsi_queued *next = queued->next;
        queued->outgoing.event_count = 0; /* they are the parent's */
        tsi_outgoing_free(&queued->outgoing);
        free(queued);
        queued = next;
    }
}

int32_t tspan_channel_flush(tspan_channel *channel, int64_t timeout, tspan_error *error) {
    if (!channel) {
        return tsi_fail_null(error, "channel");
    }
    int64_t deadline;
    TSI_TRY(tsi_deadline(timeout, &deadline, error));
    tsi_channel_enter(channel);
    return tsi_outbox_await(channel, false, deadline, error);
}
