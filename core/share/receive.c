#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "handover/handover.h"
#include "share/channel.h"
#include "share/push.h"
#include "tensor/release.h"

/* A blocked receiver keeps collecting, so that the sender gets its segments back: often while a
 * release waits for a stream, and now and then for those that other threads have queued. */
#define BUSY_SLICE TSI_MILLISECOND
#define IDLE_SLICE (250 * TSI_MILLISECOND)

/* Waking a sleeping process takes longer than a quick peer does to answer, so a receiver looks for
 * a message for SPIN_TIME before it sleeps. Once that has been in vain, as it is with a slow peer
 * or one on the same core, it sleeps at once until some messages have come within PROMPT_TIME:
 * twice as many after each such miss in a row. Yielding would not do, since on a busy machine it
 * costs a time slice. */
#define SPIN_TIME (TSI_MILLISECOND / 5)
#define PROMPT_TIME (2 * SPIN_TIME)
#define MOST_MISSES 8

static int32_t read_request(const tspan_request *given, tspan_request *request,
                            tspan_error *error) {
    TSI_TRY(tsi_request_read(given, request, error));
    if (request->flags & ~TSPAN_TRANSIENT_STREAM || request->copy || request->alignment ||
        request->dtype || request->device_type || request->device_id || request->producer_stream) {
        return tsi_fail(error, TSPAN_INVALID,
                        "a request to receive names only a stream; state other needs with "
                        "tspan_tensor_require, for each tensor");
    }
    return TSPAN_OK;
}

static void put_spare(tspan_channel *channel, tsi_packet *packet) {
    tsi_fds_close(&packet->fds);
    tsi_share_lock();
    tsi_packet *other = channel->spare;
    channel->spare = packet;
    tsi_share_unlock();
    tsi_packets_free(other);
}

static int32_t read_socket(tspan_channel *channel, int64_t deadline, tsi_packet *packet,
                           tspan_error *error) {
    tsi_pace pace = atomic_load_explicit(&channel->pace, memory_order_relaxed);
    const int64_t start = tsi_now();
    const int64_t spin_until = pace.sleeps_due ? 0 : tsi_sooner(deadline, SPIN_TIME);
    const int32_t status =
        tsi_socket_receive(channel->fd, spin_until, deadline, packet->bytes, sizeof packet->bytes,
                           &packet->size, &packet->fds, error);
    const int64_t waited = tsi_now() - start;
    if (pace.sleeps_due) {
        pace.sleeps_due -= status == TSPAN_OK && waited < PROMPT_TIME;
    } else if (waited < SPIN_TIME) {
        pace.misses = 0;
    } else {
        pace.sleeps_due = (uint16_t)(1U << pace.misses);
        pace.misses += pace.misses < MOST_MISSES;
    }
    atomic_store_explicit(&channel->pace, pace, memory_order_relaxed);
    return status;
}

/* The packet that an earlier call could not unpack, else the next from the socket. */
static int32_t next_packet(tspan_channel *channel, int64_t deadline, tsi_packet **next,
                           tspan_error *error) {
    tsi_share_lock();
    const bool broken = channel->broken;
    const bool held = channel->held != NULL;
    tsi_packet **list = held ? &channel->held : &channel->spare;
    tsi_packet *packet = broken ? NULL : *list;
    if (packet) {
        *list = packet->next;
    }
    tsi_share_unlock();
    if (broken) {
        return tsi_fail(error, TSPAN_PROTOCOL,
                        "the peer has sent an invalid message, so nothing more is read from it");
    }
    if (!packet && !(packet = malloc(sizeof *packet))) {
        return tsi_fail_memory(error, "a message");
    }
    packet->next = NULL;
    int32_t status = TSPAN_OK;
    if (!held) {
        packet->credited = false;
        packet->fds.count = 0;
        status = read_socket(channel, deadline, packet, error);
    }
    if (status != TSPAN_OK) {
        put_spare(channel, packet);
        return status;
    }
    *next = packet;
    return TSPAN_OK;
}

/* Leaves `ledger` NULL if the message brings none and this process has not seen it. */
static int32_t find_ledger(tsi_incoming *incoming, int fd, tspan_error *error) {
    tsi_share_lock();
    incoming->ledger = tsi_cache_ledger(incoming->cache, incoming->header.ledger);
    tsi_share_unlock();
    if (incoming->ledger || !(incoming->header.flags & TSI_WIRE_HAS_LEDGER)) {
        return TSPAN_OK;
    }
    const tsi_identity identity = {
        .id = incoming->header.ledger, .size = TSI_LEDGER_SIZE, .device_type = TSPAN_CPU};
    TSI_TRY(tsi_segment_import(&identity, fd, true, &incoming->ledger, error));
    tsi_share_lock();
    tsi_cache_remember(incoming->cache, incoming->ledger);
    tsi_share_unlock();
    return TSPAN_OK;
}

/* The caller releases the message's ledger and frees `file_body`, whatever this gives. */
static int32_t parse(tsi_packet *packet, tsi_incoming *incoming, char **file_body,
                     tspan_error *error) {
    const tsi_wire_header *header = &incoming->header;
    TSI_TRY(tsi_wire_read_header(packet->bytes, packet->size, &incoming->header, error));
    const int32_t own = __builtin_popcount(header->flags);
    if (packet->fds.count < own) {
        return tsi_wire_fail(error, "a descriptor is missing");
    }
    TSI_TRY(find_ledger(incoming, own ? packet->fds.list[0] : -1, error));
    if (incoming->ledger && !packet->credited) {
        packet->credited = true;
        tsi_ledger_credit(incoming->ledger, header->cost);
    }
    const char *body = packet->bytes + sizeof *header;
    if (header->flags & TSI_WIRE_BODY_IN_FILE) {
        TSI_TRY(tsi_body_read_file(packet->fds.list[own - 1], header->body_size, file_body, error));
        body = *file_body;
    }
    TSI_TRY(tsi_wire_read_body(header, body, &incoming->body, error));
    const int32_t expected = own + tsi_wire_attached(incoming->body.fd_count);
    if (packet->fds.count != expected) {
        return tsi_wire_fail(error, "it needs %d descriptors and has %d", expected,
                             packet->fds.count);
    }
    incoming->fds = packet->fds.list + own;
    return TSPAN_OK;
}

/* Whether the same message may well be unpacked once the caller has made room. */
static bool is_transient(int32_t status) {
    return status == TSPAN_NO_MEMORY || status == TSPAN_SYSTEM || status == TSPAN_CAPTURING;
}

static void return_loans(const tsi_incoming *incoming) {
    for (uint32_t index = 0; index < incoming->header.segment_count; index++) {
        const tsi_wire_segment *record = &incoming->body.segments[index];
        if (record->serial) {
            tsi_loan_move(incoming->ledger, record->slot, record->serial, TSI_LENT, TSI_RETIRED);
        }
    }
}

/* `request` is NULL for a pull. A push's tensors are bound to no stream, whoever receives them. */
static int32_t open_packet(tspan_channel *channel, tsi_packet *packet, const tspan_request *request,
                           tspan_message **message, tspan_error *error) {
    tsi_incoming incoming = {.pin_device_id = channel->pin_device_id, .cache = channel->cache};
    char *file_body = NULL;
    int32_t status = parse(packet, &incoming, &file_body, error);
    const bool is_push =
        status == TSPAN_OK && tsi_push_is_tag(incoming.body.meta, incoming.header.meta_size);
    packet->is_unwanted = status == TSPAN_OK && !request && !is_push;
    if (packet->is_unwanted) {
        status = tsi_fail(error, TSPAN_INVALID,
                          "the next message was sent, not pushed; receive it before you pull");
    } else if (status == TSPAN_OK) {
        static const tspan_request unbound = {.size = sizeof unbound, .stream = TSPAN_STREAM_HOST};
        status = tsi_unpack(&incoming, is_push ? &unbound : request, message, error);
        if (status != TSPAN_OK && !is_transient(status)) {
            return_loans(&incoming);
        }
    }
    TSI_LOG(TSI_LOG_SHARE, "channel %d: receiving %u tensors, cost %" PRId64 ", %u segments: %s",
            channel->fd, incoming.header.tensor_count, incoming.header.cost,
            incoming.header.segment_count, tspan_status_name(status));
    tsi_segment_release(incoming.ledger);
    free(file_body);
    return status;
}

/* Keeps the packet for the next call if that may succeed. */
static void finish_packet(tspan_channel *channel, tsi_packet *packet, int32_t status) {
    const bool keeps = is_transient(status) || packet->is_unwanted;
    if (status != TSPAN_OK) {
        tsi_share_lock();
        channel->broken |= status == TSPAN_PROTOCOL;
        if (keeps) {
            packet->next = channel->held;
            channel->held = packet;
        }
        tsi_share_unlock();
    }
    if (!keeps) {
        put_spare(channel, packet);
    }
}

int32_t tsi_receive(tspan_channel *channel, const tspan_request *request, int64_t deadline,
                    tspan_message **message, tspan_error *error) {
    tsi_packet *packet = NULL;
    int32_t status;
    for (;;) {
        tsi_channel_enter(channel);
        const int64_t slice = atomic_load(&tsi_backlog) > 0 ? BUSY_SLICE : IDLE_SLICE;
        status = next_packet(channel, tsi_sooner(deadline, slice), &packet, error);
        if (status != TSPAN_TIMEOUT || tsi_now() >= deadline) {
            break;
        }
        tsi_collect(false); /* there is time for all of it */
    }

    if (status == TSPAN_OK) {
        status = open_packet(channel, packet, request, message, error);
        finish_packet(channel, packet, status);
    } else if (status == TSPAN_CLOSED) {
        tsi_channel_drain(channel);
    }
    return status;
}

int32_t tspan_channel_recv(tspan_channel *channel, const tspan_request *request, int64_t timeout,
                           tspan_message **message, tspan_error *error) {
    if (!channel || !message) {
        return tsi_fail_null(error, channel ? "message" : "channel");
    }
    tspan_request checked;
    int64_t deadline;
    TSI_TRY(read_request(request, &checked, error));
    TSI_TRY(tsi_deadline(timeout, &deadline, error));
    for (;;) {
        tspan_message *received;
        TSI_TRY(tsi_receive(channel, &checked, deadline, &received, error));
        if (!tsi_push_is_tag(received->meta, received->meta_size)) {
            *message = received;
            return TSPAN_OK;
        }
        const int32_t status = tsi_push_decline(received, error);
        tspan_message_release(received);
        TSI_TRY(status);
    }
}
