/* Backpressure: holds a sender until its peer has read enough. */
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/thread.h"
#include "share/channel.h"
#include "share/futex.h"

/* How long a reader may take between reading a packet and crediting it, and a sender between two
 * slices of one wait. */
#define GRACE (50 * TSI_MILLISECOND)

/* All of a user's sockets together may hold `ulimit -n` descriptors, unless it has privileges. An
 * end takes this fraction at most, or one that runs ahead would make every other program's send
 * fail. */
#define ENDS_PER_USER 32

/* As the kernel decides it. Root in a container usually has neither capability. */
static bool may_exceed_descriptor_limit(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[0].effective & (CAP_TO_MASK(CAP_SYS_RESOURCE) | CAP_TO_MASK(CAP_SYS_ADMIN));
}

int64_t tsi_credit_cost(const tspan_channel *channel, const tsi_wire_header *header) {
    const int64_t carried = header->segment_count + !tsi_wire_fits_packet(header);
    struct rlimit limit;
    if (carried == 0 || may_exceed_descriptor_limit() || getrlimit(RLIMIT_NOFILE, &limit) != 0) {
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
static void note_backlog(tspan_channel *channel) {
    tsi_credit *credit = &channel->credit;
    const int64_t backlog = tsi_socket_backlog(channel->fd);
    credit->full_at = backlog < credit->full_at ? 0 : credit->full_at;
    if (backlog != 0 || credit->reserved > 0) {
        credit->drained_at = 0;
    } else if (credit->drained_at == 0) {
        credit->drained_at = tsi_now();
    } else if (tsi_now() - credit->drained_at > GRACE) {
        credit->sent = tsi_ledger_of(channel->pool.ledger)->received;
        credit->announced = false;
    }
}

/* ---- Turns. Without them, small messages would take all the room that a large one waits for.
 * All under the lock. ---- */

/* Drops the places that have expired, and gives the calling thread's, or else `turn_count`. */
static int32_t find_turn(tsi_credit *credit) {
    int32_t kept = 0, own = -1;
    for (int32_t index = 0; index < credit->turn_count; index++) {
        const tsi_turn turn = credit->turns[index];
        if (turn.expires == INT64_MAX || turn.expires > tsi_now()) {
            own = turn.thread == tsi_thread_id() ? kept : own;
            credit->turns[kept++] = turn;
        }
    }
    credit->turn_count = kept;
    return own < 0 ? kept : own;
}

static void hold_turn(tsi_credit *credit, int64_t expires) {
    const int32_t own = find_turn(credit);
    if (own < TSI_MOST_TURNS) {
        credit->turns[own] = (tsi_turn){tsi_thread_id(), expires};
        credit->turn_count += own == credit->turn_count;
    }
}

static void pass_turn(tspan_channel *channel) {
    tsi_credit *credit = &channel->credit;
    if (credit->turn_count > 0) {
        memmove(credit->turns, credit->turns + 1, (size_t)--credit->turn_count * sizeof(tsi_turn));
        tsi_ledger_credit(channel->pool.ledger, 0);
    }
}

/* Under the lock. While the socket is known to be full, a snapshot would only be thrown away. */
static bool admits(tspan_channel *channel, int64_t cost) {
    return find_turn(&channel->credit) == 0 && channel->credit.full_at == 0 &&
           has_credit(channel, cost);
}

bool tsi_credit_has_room(tspan_channel *channel) {
    note_backlog(channel);
    return tsi_now() >= channel->credit.retry_at && admits(channel, channel->credit.last_cost);
}

/* Under the lock. */
static bool try_reserve(tspan_channel *channel, int64_t cost, bool *announce) {
    tsi_credit *credit = &channel->credit;
    credit->last_cost = cost;
    if (!admits(channel, cost)) {
        return false;
    }
    pass_turn(channel);
    credit->reserved += cost;
    credit->drained_at = 0;
    *announce = !credit->announced;
    return true;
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
    TSI_TRY(tsi_futex_wait(&tsi_ledger_of(channel->pool.ledger)->waiting, 1,
                           tsi_clamp(left, 0, TSI_CREDIT_SLICE), error));
    (void)tspan_collect(0);
    return TSPAN_OK;
}

/* Under the lock, which it drops while it waits. */
static int32_t await_credit(tspan_channel *channel, int64_t cost, int64_t deadline, bool *announce,
                            tspan_error *error) {
    const bool waits = tsi_now() < deadline;
    int32_t status = TSPAN_OK;
    while (status == TSPAN_OK) {
        tsi_ledger_of(channel->pool.ledger)->waiting = 1;
        note_backlog(channel);
        if (try_reserve(channel, cost, announce)) {
            return TSPAN_OK;
        }
        if (waits) {
            hold_turn(&channel->credit, INT64_MAX);
        }
        tsi_share_unlock();
        status = await_reader(channel, deadline, error);
        tsi_share_lock();
    }
    if (waits) {
        hold_turn(&channel->credit, status == TSPAN_CLOSED ? 0 : tsi_now() + GRACE);
    }
    return status;
}

int32_t tsi_credit_reserve(tspan_channel *channel, int64_t cost, int64_t deadline, bool *announce,
                           tspan_error *error) {
    tsi_share_lock();
    const bool at_once = try_reserve(channel, cost, announce);
    tsi_share_unlock();
    if (at_once) {
        return TSPAN_OK;
    }
    TSI_LOG(TSI_LOG_SHARE, "channel %d is full; waiting for the peer", channel->fd);
    tsi_share_lock();
    const int32_t status = await_credit(channel, cost, deadline, announce, error);
    tsi_share_unlock();
    return status;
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
