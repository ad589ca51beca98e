/* A descriptor that polls as writable while a send would not block.
 *
 * The socket cannot say that, since max_bytes holds a sender long before the socket is full. An
 * eventfd can: it is writable unless its counter is at the top. A reader gives credit through a
 * futex, so while the channel is full a thread of ours waits there, and then resets the counter.
 * The counter changes only under the lock, together with `room.full`.
 */
#include <poll.h>
#include <sys/eventfd.h>

#include "base/module.h"
#include "base/thread.h"
#include "share/channel.h"
#include "share/futex.h"

/* Under the lock. A send to a peer that has gone fails at once, so that is room too. */
static bool has_room(tspan_channel *channel) {
    short happened = 0;
    (void)tsi_socket_wait(channel->fd, POLLOUT, 0, &happened, NULL);
    return happened & (POLLHUP | POLLERR) ||
           (tsi_credit_has_room(channel) && happened & POLLOUT && tsi_outbox_is_empty(channel));
}

static void *watch(void *argument) {
    tspan_channel *channel = argument;
    tsi_ledger *ledger = tsi_ledger_of(channel->pool.ledger);
    tsi_share_lock();
    for (ledger->waiting = 1; !channel->closing && !has_room(channel); ledger->waiting = 1) {
        tsi_share_unlock();
        (void)tsi_futex_wait(&ledger->waiting, 1, TSI_CREDIT_SLICE, NULL);
        tsi_share_lock();
    }
    eventfd_t counter;
    (void)eventfd_read(channel->room.fd, &counter);
    channel->room.full = false;
    tsi_channel_leave(channel);
    return NULL;
}

/* With no thread to watch it, the descriptor stays ready: a caller then spins, but never hangs. */
void tsi_room_update(tspan_channel *channel) {
    tsi_room *room = &channel->room;
    tsi_share_lock();
    if (room->fd >= 0 && !room->full && !has_room(channel) && tsi_thread_start(watch, channel)) {
        room->full = true;
        (void)eventfd_write(room->fd, UINT64_MAX - 1);
    }
    tsi_share_unlock();
}

void tsi_room_wake(tspan_channel *channel) {
    if (channel->room.full) {
        tsi_ledger_credit(channel->pool.ledger, 0);
    }
}

int32_t tspan_channel_room_fd(tspan_channel *channel, int32_t *fd, tspan_error *error) {
    if (!channel || !fd) {
        return tsi_fail_null(error, channel ? "fd" : "channel");
    }
    tsi_channel_enter(channel);
    TSI_TRY(tsi_pool_open(&channel->pool, error));
    tsi_module_pin(); /* now, so that starting a thread takes no loader lock under ours */
    tsi_share_lock();
    if (channel->room.fd < 0) {
        channel->room.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    }
    const int code = errno;
    const int found = channel->room.fd;
    tsi_share_unlock();
    if (found < 0) {
        return tsi_fail_errno(error, code, "cannot create a descriptor to poll for room");
    }
    tsi_room_update(channel);
    *fd = found;
    return TSPAN_OK;
}
