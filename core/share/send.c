#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "memory/shareable.h"
#include "share/channel.h"

#define SEND_FLAGS (TSPAN_COUNT_FROM_ONE | TSPAN_NON_BLOCKING)

/* No event tells that fewer descriptors are in flight, so a send tries again this often. */
#define DESCRIPTOR_SLICE (5 * TSI_MILLISECOND)

/* Decides what a refused packet means, and waits if trying again can help. */
static int32_t await_room(tspan_channel *channel, int code, int64_t deadline, tspan_error *error) {
    if (code == EPIPE || code == ECONNRESET || code == ENOTCONN) {
        return tsi_fail(error, TSPAN_CLOSED, "the peer has closed the channel");
    }
    if (code != EAGAIN && code != ETOOMANYREFS) {
        return tsi_fail_errno(error, code, "cannot send");
    }
    const bool is_full = code == EAGAIN;
    tsi_share_lock();
    if (is_full) {
        channel->credit.full_at = tsi_clamp(tsi_socket_backlog(channel->fd), 0, INT64_MAX);
    } else {
        channel->credit.retry_at = tsi_now() + DESCRIPTOR_SLICE;
    }
    tsi_share_unlock();
    if (tsi_now() >= deadline) {
        return tsi_fail(error, TSPAN_TIMEOUT, "%s",
                        is_full ? "the socket stayed full: the peer has to receive first"
                                : "this user has as many descriptors in unread messages as `ulimit "
                                  "-n` allows: a receiver of any channel has to receive first");
    }
    short happened;
    return tsi_socket_wait(channel->fd, is_full ? POLLOUT : 0,
                           tsi_sooner(deadline, is_full ? TSI_CREDIT_SLICE : DESCRIPTOR_SLICE),
                           &happened, error);
}

/* A message's carriers count against the limit before the message itself is sent. */
static bool can_ever_go(const tsi_outgoing *outgoing) {
    struct rlimit limit;
    return outgoing->fd_count <= TSI_WIRE_DIRECT_FDS || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
           (rlim_t)outgoing->fd_count <= limit.rlim_cur;
}

int32_t tsi_transmit(tspan_channel *channel, tsi_outgoing *outgoing, int64_t deadline,
                     tspan_error *error) {
    const tsi_wire_header *header = &outgoing->header;
    const bool in_file = header->flags & TSI_WIRE_BODY_IN_FILE;
    int *fds = outgoing->fds + TSI_OUTGOING_OWN_FDS;
    int32_t own = 0;
    if (in_file) {
        fds[-++own] = outgoing->body_fd;
    }
    if (header->flags & TSI_WIRE_HAS_LEDGER) {
        fds[-++own] = channel->pool.ledger->fd;
    }
    memcpy(outgoing->packet, header, sizeof *header);
    const int64_t size = (int64_t)sizeof *header + (in_file ? 0 : header->body_size);

    for (;;) {
        const int code = tsi_socket_send(channel->fd, outgoing->packet, size, fds - own, own,
                                         own + outgoing->fd_count);
        if (code == 0) {
            return TSPAN_OK;
        }
        if (code == ETOOMANYREFS && !can_ever_go(outgoing)) {
            return tsi_fail_errno(error, code,
                                  "cannot send %d shared allocations in one message, which is more "
                                  "than `ulimit -n`; send several messages, or raise it",
                                  outgoing->fd_count);
        }
        TSI_TRY(await_room(channel, code, deadline, error));
    }
}

void tsi_send_settle(tspan_channel *channel, const tsi_outgoing *outgoing, int32_t status) {
    const tsi_wire_header *header = &outgoing->header;
    if (status != TSPAN_OK) {
        tsi_outgoing_recall(outgoing, &channel->pool);
    }
    tsi_credit_settle(channel, header, status == TSPAN_OK);
    TSI_LOG(TSI_LOG_SHARE, "channel %d: sending %u tensors, cost %" PRId64 ", %u segments: %s",
            channel->fd, header->tensor_count, header->cost, header->segment_count,
            tspan_status_name(status));
}

static int32_t pack(tspan_channel *channel, tsi_outgoing *outgoing, bool announce,
                    tspan_error *error) {
    tsi_wire_header *header = &outgoing->header;
    TSI_TRY(tsi_outgoing_pack(outgoing, &channel->pool, error));
    header->ledger = channel->pool.ledger->identity.id;
    if (announce || outgoing->fd_count > 0) {
        header->flags |= TSI_WIRE_HAS_LEDGER;
    }
    return tsi_wire_fits_packet(header) ? TSPAN_OK : tsi_outgoing_write_file(outgoing, error);
}

/* Whether a non-blocking message has to wait: for its own work, or for those before it. */
static bool must_wait(tspan_channel *channel, const tsi_outgoing *outgoing) {
    tsi_share_lock();
    const bool is_first = tsi_outbox_is_empty(channel);
    tsi_share_unlock();
    return outgoing->event_count > 0 || !is_first;
}

static int32_t send_planned(tspan_channel *channel, tsi_outgoing *outgoing, int64_t deadline,
                            tspan_error *error) {
    const bool non_blocking = outgoing->contents->flags & TSPAN_NON_BLOCKING;
    tsi_wire_header *header = &outgoing->header;
    header->cost = tsi_credit_cost(channel, header);
    bool announce;
    TSI_TRY(tsi_pool_open(&channel->pool, error));
    TSI_TRY(tsi_outbox_await(channel, non_blocking, deadline, error));
    TSI_TRY(tsi_credit_reserve(channel, header->cost, deadline, &announce, error));
    int32_t status = pack(channel, outgoing, announce, error);
    if (status == TSPAN_OK && non_blocking && must_wait(channel, outgoing)) {
        if (tsi_outbox_add(channel, outgoing)) {
            return TSPAN_OK;
        }
        status = tsi_fail_memory(error, "a non-blocking send, or its thread");
    }
    if (status == TSPAN_OK) {
        status = tsi_transmit(channel, outgoing, deadline, error);
    } else {
        (void)tsi_outgoing_await(outgoing, NULL); /* no segment is recycled under a copy */
    }
    tsi_send_settle(channel, outgoing, status);
    return status;
}

static int32_t send_contents(tspan_channel *channel, const tsi_contents *contents, int64_t timeout,
                             tspan_error *error) {
    if (!channel || (contents->meta_size > 0 && !contents->meta)) {
        return tsi_fail_null(error, channel ? "meta" : "channel");
    }
    int64_t deadline;
    TSI_TRY(tsi_deadline(timeout, &deadline, error));
    tsi_channel_enter(channel);

    tsi_outgoing outgoing;
    int32_t status = tsi_outgoing_plan(&outgoing, contents, error);
    if (status == TSPAN_OK) {
        status = send_planned(channel, &outgoing, deadline, error);
    }
    tsi_outgoing_free(&outgoing);
    if (status == TSPAN_CLOSED) {
        tsi_channel_drain(channel);
    }
    tsi_room_update(channel);
    return status;
}

int32_t tspan_channel_send(tspan_channel *channel, tspan_tensor *const *tensors, int64_t count,
                           const void *meta, int64_t meta_size, int32_t copy, int64_t timeout,
                           tspan_error *error) {
    if (count > 0 && !tensors) {
        return tsi_fail_null(error, "tensors");
    }
    const tsi_contents contents = {
        .tensors = tensors, .count = count, .meta = meta, .meta_size = meta_size, .copy = copy};
    return send_contents(channel, &contents, timeout, error);
}

/* Whether version 1 of the wire format can carry a checked tree. */
static bool is_plain_list(const tspan_node *nodes, int64_t count, int64_t tensor_count) {
    return (nodes->kind == TSPAN_NODE_LIST || nodes->kind == TSPAN_NODE_TUPLE) &&
           tensor_count == count - 1 && tensor_count <= TSPAN_MAX_TENSORS;
}

int32_t tspan_channel_send_tree(tspan_channel *channel, const tspan_node *nodes, int64_t count,
                                const void *meta, int64_t meta_size, int32_t copy, uint32_t flags,
                                int64_t timeout, tspan_error *error) {
    if (!nodes) {
        return tsi_fail_null(error, "nodes");
    }
    if (flags & ~SEND_FLAGS) {
        return tsi_fail(error, TSPAN_INVALID, "`flags` has unknown bits 0x%x", flags & ~SEND_FLAGS);
    }
    tsi_contents contents = {.meta = meta, .meta_size = meta_size, .copy = copy, .flags = flags};
    TSI_TRY(tsi_tree_check(nodes, count, flags, &contents.count, error));
    tspan_tensor **tensors = malloc((size_t)(contents.count + 1) * sizeof(tspan_tensor *));
    if (!tensors) {
        return tsi_fail_memory(error, "a message");
    }
    for (int64_t index = 0, found = 0; index < count; index++) {
        if (nodes[index].kind == TSPAN_NODE_TENSOR) {
            tensors[found++] = nodes[index].tensor;
        }
    }
    contents.tensors = tensors;
    if (!is_plain_list(nodes, count, contents.count)) {
        contents.nodes = nodes;
        contents.node_count = count;
    }
    const int32_t status = send_contents(channel, &contents, timeout, error);
    free(tensors);
    return status;
}
