/* Backpressure: holds a sender until its peer has read enough. */
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "share/channel.h"

/* A futex does not hear of a peer's death, so the wait looks at the socket this often. */
#define SLICE (10 * TSI_MILLISECOND)

/* How long a reader may take between reading a packet and crediting it. */
#define GRACE (50 * TSI_MILLISECOND)

/* All of a user's sockets together may hold `ulimit -n` descriptors, unless the user is root. An
 * end takes this fraction at most, or one that runs ahead would make every other program's send
 * fail. */
#define ENDS_PER_USER 32

int64_t tsi_credit_cost(const tspan_channel *channel, const tsi_wire_header *header) {
    const int64_t carried = header->segment_count + !tsi_wire_fits_packet(header);
    struct rlimit limit;
    if (carried == 0 || geteuid() == 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0) {
        return header->cost;
    }
    const int64_t allowed = (int64_t)(limit.rlim_cur / ENDS_PER_USER);
    const int64_t needed = carried + 1; /* the ledger's */
    const int64_t share =
        needed < allowed ? channel->max_bytes / allowed * needed : channel->max_bytes;
    return share > header->cost ? share : header->cost;
}

/* Under the lock. */
static bool has_credit(tspan_channel *channel, int64_t cost) {
    tsi_credit *credit = &channel->credit;
    const uint64_t received = tsi_ledger_of(channel->pool.ledger)->received;
    if (credit->reserved == 0 && (int64_t)(credit->sent - received) < 0) {
        credit->sent = received; /* credit that had been written off has come after all */
    }
    const int64_t unread = (int64_t)(credit->sent + (uint64_t)credit->reserved - received);
    return unread <= 0 || cost <= channel->max_bytes - unread;
}

/* Under the lock. A reader that took the end over from another process may not have the ledger, and
 * one that died cannot write to it. An empty socket then shows that all was read. */
static void write_off(tspan_channel *channel, int64_t backlog) {
    tsi_credit *credit = &channel->credit;
    if (backlog != 0 || credit->reserved > 0) {
        credit->drained_at = 0;
    } else if (credit->drained_at == 0) {
        credit->drained_at = tsi_now();
    } else if (tsi_now() - credit->drained_at > GRACE) {
        credit->sent = tsi_ledger_of(channel->pool.ledger)->received;
        credit->announced = false;
    }
}

/* `backlog` is NULL on the first try, which makes no system call. */
static bool try_reserve(tspan_channel *channel, int64_t cost, const int64_t *backlog,
                        bool *announce) {
    tsi_credit *credit = &channel->credit;
    tsi_share_lock();
    if (backlog) {
        write_off(channel, *backlog);
        credit->full_at = *backlog < credit->full_at ? 0 : credit->full_at;
    }
    /* While the socket is known to be full, a snapshot would only be thrown away. */
    const bool admitted = credit->full_at == 0 && has_credit(channel, cost);
    if (admitted) {
        credit->reserved += cost;
        credit->drained_at = 0;
        *announce = !credit->announced;
    }
    tsi_share_unlock();
    return admitted;
}

static int32_t await_reader(tspan_channel *channel, int64_t deadline, tspan_error *error) {
    short gone;
    TSI_TRY(tsi_socket_wait(channel->fd, 0, 0, &gone, error));
    if (gone) {
        return tsi_fail(error, TSPAN_CLOSED, "the peer has closed the channel");
    }
    const int64_t left = deadline - tsi_now();
    if (left <= 0) {
        return tsi_fail(error, TSPAN_TIMEOUT,
                        "the channel stayed full: the peer has to receive first (see max_bytes "
                        "and `ulimit -n`)");
    }
    const struct timespec span = {0, left < SLICE ? left : SLICE};
    tsi_ledger *ledger = tsi_ledger_of(channel->pool.ledger);
    if (syscall(SYS_futex, &ledger->waiting, FUTEX_WAIT, 1, &span, NULL, 0) != 0 &&
        errno == EINTR) {
        return tsi_fail(error, TSPAN_INTERRUPTED, "interrupted by a signal");
    }
    return TSPAN_OK;
}

int32_t tsi_credit_reserve(tspan_channel *channel, int64_t cost, int64_t deadline, bool *announce,
                           tspan_error *error) {
    if (try_reserve(channel, cost, NULL, announce)) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_SHARE, "channel %d is full; waiting for the peer", channel->fd);
    for (;;) {
        tsi_ledger_of(channel->pool.ledger)->waiting = 1;
        const int64_t backlog = tsi_socket_backlog(channel->fd);
        if (try_reserve(channel, cost, &backlog, announce)) {
            return TSPAN_OK;
        }
        TSI_TRY(await_reader(channel, deadline, error));
        (void)tspan_collect(0);
    }
}

void tsi_credit_settle(tspan_channel *channel, const tsi_wire_header *header, bool sent) {
    tsi_credit *credit = &channel->credit;
    tsi_share_lock();
    credit->reserved -= header->cost;
    if (sent) {
        credit->sent += (uint64_t)header->cost;
        credit->full_at = 0;
        credit->announced |= (header->flags & TSI_WIRE_HAS_LEDGER) != 0;
    }
    tsi_pool_tick(&channel->pool);
    tsi_share_unlock();
}
