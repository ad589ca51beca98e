#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "memory/shareable.h"
#include "share/channel.h"

#define SEND_FLAGS TSPAN_COUNT_FROM_ONE

static int32_t write_body_file(const tsi_outgoing *outgoing, int *fd, tspan_error *error) {
    const char *body = outgoing->packet + sizeof outgoing->header;
    const int64_t size = outgoing->header.body_size;
    TSI_TRY(tsi_memfd_create(size, fd, error));
    for (int64_t done = 0; done < size;) {
        const ssize_t written = pwrite(*fd, body + done, (size_t)(size - done), done);
        if (written < 0 && errno != EINTR) {
            return tsi_fail_errno(error, errno, "cannot write a large message");
        }
        done += written < 0 ? 0 : written;
    }
    return TSPAN_OK;
}

/* Decides what a refused packet means, and waits if trying again can help. */
static int32_t await_room(tspan_channel *channel, int code, int64_t deadline, tspan_error *error) {
    if (code == EPIPE || code == ECONNRESET || code == ENOTCONN) {
        return tsi_fail(error, TSPAN_CLOSED, "the peer has closed the channel");
    }
    if (code != EAGAIN && code != ETOOMANYREFS) {
        return tsi_fail_errno(error, code, "cannot send");
    }
    const int64_t backlog = tsi_socket_backlog(channel->fd);
    tsi_share_lock();
    channel->credit.full_at = backlog > 0 ? backlog : 0;
    tsi_share_unlock();
    if (tsi_now() >= deadline) {
        return tsi_fail(error, TSPAN_TIMEOUT,
                        "the socket stayed full: the peer has to receive first");
    }
    /* No event tells that fewer descriptors are in flight. */
    short happened;
    return tsi_socket_wait(channel->fd, code == EAGAIN ? POLLOUT : 0,
                           tsi_sooner(deadline, (code == EAGAIN ? 10 : 1) * TSI_MILLISECOND),
                           &happened, error);
}

static int32_t transmit(tspan_channel *channel, tsi_outgoing *outgoing, int body_fd,
                        int64_t deadline, tspan_error *error) {
    const tsi_wire_header *header = &outgoing->header;
    int *fds = outgoing->fds + TSI_OUTGOING_OWN_FDS;
    int32_t own = 0;
    if (header->flags & TSI_WIRE_BODY_IN_FILE) {
        fds[-++own] = body_fd;
    }
    if (header->flags & TSI_WIRE_HAS_LEDGER) {
        fds[-++own] = channel->pool.ledger->fd;
    }
    memcpy(outgoing->packet, header, sizeof *header);
    const int64_t size = (int64_t)sizeof *header + (body_fd < 0 ? header->body_size : 0);

    for (bool drained = false;;) {
        const int code = tsi_socket_send(channel->fd, outgoing->packet, size, fds - own, own,
                                         own + outgoing->fd_count);
        if (code == 0) {
            return TSPAN_OK;
        }
        if (code == ETOOMANYREFS && drained) {
            return tsi_fail_errno(error, code,
                                  "cannot send: this user has more descriptors in unread messages "
                                  "than `ulimit -n` allows; receive some, or raise it");
        }
        /* Once the peer has read all that this end sent, waiting for it cannot help. */
        drained = code == ETOOMANYREFS && tsi_socket_backlog(channel->fd) <= 0;
        if (!drained) {
            TSI_TRY(await_room(channel, code, deadline, error));
        }
    }
}

static int32_t pack_and_transmit(tspan_channel *channel, tsi_outgoing *outgoing, bool announce,
                                 int64_t deadline, tspan_error *error) {
    tsi_wire_header *header = &outgoing->header;
    TSI_TRY(tsi_outgoing_pack(outgoing, &channel->pool, error));
    header->ledger = channel->pool.ledger->identity.id;
    if (announce || outgoing->fd_count > 0) {
        header->flags |= TSI_WIRE_HAS_LEDGER;
    }
    int body_fd = -1;
    int32_t status = TSPAN_OK;
    if (!tsi_wire_fits_packet(header)) {
        header->flags |= TSI_WIRE_BODY_IN_FILE;
        status = write_body_file(outgoing, &body_fd, error);
    }
    if (status == TSPAN_OK) {
        status = transmit(channel, outgoing, body_fd, deadline, error);
    }
    if (status != TSPAN_OK) {
        tsi_outgoing_recall(outgoing, &channel->pool);
    }
    if (body_fd >= 0) {
        close(body_fd);
    }
    return status;
}

static int32_t send_planned(tspan_channel *channel, tsi_outgoing *outgoing, int64_t deadline,
                            tspan_error *error) {
    tsi_wire_header *header = &outgoing->header;
    header->cost = tsi_credit_cost(channel, header);
    bool announce;
    TSI_TRY(tsi_pool_open(&channel->pool, error));
    TSI_TRY(tsi_credit_reserve(channel, header->cost, deadline, &announce, error));
    const int32_t status = pack_and_transmit(channel, outgoing, announce, deadline, error);
    tsi_credit_settle(channel, header, status == TSPAN_OK);
    TSI_LOG(TSI_LOG_SHARE, "channel %d: sending %u tensors, cost %" PRId64 ", %u segments: %s",
            channel->fd, header->tensor_count, header->cost, header->segment_count,
            tspan_status_name(status));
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
