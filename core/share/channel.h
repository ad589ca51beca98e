/* One end of a channel. A message is one packet and needs nothing from the ones before it, so any
 * number of threads and processes can use an end, and none holds a lock while it waits. */
#ifndef TSI_SHARE_CHANNEL_H
#define TSI_SHARE_CHANNEL_H

#include "share/message.h"
#include "share/socket.h"

typedef struct tsi_packet {
    struct tsi_packet *next;
    int64_t size;
    bool credited;
    bool is_unwanted; /* by the pull that last read it */
    tsi_fds fds;
    _Alignas(int64_t) char bytes[TSI_WIRE_PACKET_SIZE];
} tsi_packet;

/* A thread that waits for credit. It keeps its place for a moment after a timeout or a signal,
 * because bindings wait in slices. */
typedef struct tsi_turn {
    uint32_t thread;
    int64_t expires; /* INT64_MAX while it is inside the call */
} tsi_turn;

#define TSI_MOST_TURNS 64 /* any further threads wait for a place */

/* What this process has sent, to hold against the ledger's `received`. */
typedef struct tsi_credit {
    uint64_t sent;
    int64_t reserved;   /* by sends that are under way */
    int64_t full_at;    /* the socket's backlog when it last refused a packet, else 0 */
    int64_t drained_at; /* since when the socket has been empty with credit missing, else 0 */
    bool announced;     /* the ledger has gone out */
    int64_t last_cost;  /* of the latest message that was tried */
    int64_t retry_at;   /* when to try again after the kernel refused more descriptors */
    int32_t turn_count;
    tsi_turn turns[TSI_MOST_TURNS]; /* in order of arrival */
} tsi_credit;

typedef struct tsi_queued tsi_queued;

/* The messages of non-blocking sends, in order. See outbox.c. */
typedef struct tsi_outbox {
    tsi_queued *first;
    tsi_queued *last;
    int64_t queued; /* since the channel was opened */
    int64_t finished;
    bool running;        /* its thread */
    bool stalled;        /* the first message waits for the peer, no longer for the GPU */
    tspan_error failure; /* not yet reported, unless its status is TSPAN_OK */
} tsi_outbox;

/* See room.c. */
typedef struct tsi_room {
    int fd;    /* -1 until it is asked for */
    bool full; /* and so a thread watches */
} tsi_room;

/* Whether a receiver does well to stay awake for the next message. See receive.c. */
typedef struct tsi_pace {
    uint16_t sleeps_due;
    uint16_t misses;
} tsi_pace;

struct tspan_channel {
    int fd;
    int64_t max_bytes;
    tsi_cache *cache;
    _Atomic int32_t pin_device_id; /* see tspan_channel_pin_memory; -1 unless that was called */
    _Atomic tsi_pace pace;         /* only a hint, so a lost update does no harm */
    _Atomic uint32_t changes;      /* a futex: see tsi_channel_notify */

    /* The rest is guarded by the lock. */
    uint32_t generation;
    bool broken;       /* the peer has sent nonsense */
    tsi_packet *held;  /* read from the socket, but left for a later receive */
    tsi_packet *spare; /* saves an allocation for each message */
    bool closing;
    bool orphaned; /* closed while the outbox was stalled, so its thread frees the channel */
    tsi_credit credit;
    tsi_outbox outbox;
    tsi_room room;
    tsi_pool pool;
};

/* Checks a caller's options, which may be NULL, and copies them at this version's size. */
int32_t tsi_channel_options_read(const tspan_channel_options *given, tspan_channel_options *options,
                                 tspan_error *error);

/* Takes `fd` on success. */
int32_t tsi_channel_create(int fd, const tspan_channel_options *options, tspan_channel **channel,
                           tspan_error *error);

/* Starts every use: collects a little, which can give segments back, and in a forked child
 * forgets what is the parent's. */
void tsi_channel_enter(tspan_channel *channel);

/* Gives back the memory that was kept for a peer who has gone. */
void tsi_channel_drain(tspan_channel *channel);

/* Under the lock. The first announces a change of the outbox, of `room.full` or of `closing`. The
 * second waits for one, or for the deadline, with the lock dropped. It may end early.
 * TSPAN_INTERRUPTED. */
void tsi_channel_notify(tspan_channel *channel);
int32_t tsi_channel_await_change(tspan_channel *channel, int64_t deadline, tspan_error *error);

/* The last call of a thread of ours, under the lock, which it drops. The thread has cleared
 * `outbox.running` or `room.full`, which had kept the channel from being freed. */
void tsi_channel_leave(tspan_channel *channel);

/* Frees a list of packets. */
void tsi_packets_free(tsi_packet *packet);

/* ---- credit.c ---- */

/* A futex does not hear of a peer's death, so a wait for credit looks at the socket this often. */
#define TSI_CREDIT_SLICE (10 * TSI_MILLISECOND)

/* What a planned message counts against max_bytes: its bytes, or more for its descriptors. */
int64_t tsi_credit_cost(const tspan_channel *channel, const tsi_wire_header *header);

/* Waits for its turn and until max_bytes admits `cost` more, and reserves it. The pool must be
 * open. `announce` tells whether the peer may not have the ledger yet. TSPAN_TIMEOUT,
 * TSPAN_INTERRUPTED, TSPAN_CLOSED. */
int32_t tsi_credit_reserve(tspan_channel *channel, int64_t cost, int64_t deadline, bool *announce,
                           tspan_error *error);

/* Ends a reservation. */
void tsi_credit_settle(tspan_channel *channel, const tsi_wire_header *header, bool sent);

/* Under the lock. Whether a message like the latest would be admitted now. */
bool tsi_credit_has_room(tspan_channel *channel);

/* ---- receive.c ---- */

/* The next message, which may be part of a push. With a NULL request it must be: any other gives
 * TSPAN_INVALID, and is kept. */
int32_t tsi_receive(tspan_channel *channel, const tspan_request *request, int64_t deadline,
                    tspan_message **message, tspan_error *error);

/* ---- send.c ---- */

/* Sends a packed message whose work is done. It can be called again after any failure. */
int32_t tsi_transmit(tspan_channel *channel, tsi_outgoing *outgoing, int64_t deadline,
                     tspan_error *error);

/* Ends the reservation of a packed message, and takes back its loans unless it was sent. */
void tsi_send_settle(tspan_channel *channel, const tsi_outgoing *outgoing, int32_t status);

/* ---- outbox.c ---- */

/* Under the lock. */
static inline bool tsi_outbox_is_empty(const tspan_channel *channel) {
    return channel->outbox.finished == channel->outbox.queued;
}

/* Takes over a packed message and its reservation, and leaves `outgoing` empty. False, with nothing
 * changed, if there is no memory or no thread for it. */
bool tsi_outbox_add(tspan_channel *channel, tsi_outgoing *outgoing);

/* Waits until all that is queued now has gone or, `for_room`, until one more may be queued. Then
 * gives the failure of an earlier message, once. TSPAN_TIMEOUT, TSPAN_INTERRUPTED. */
int32_t tsi_outbox_await(tspan_channel *channel, bool for_room, int64_t deadline,
                         tspan_error *error);

/* In a forked child: frees a list of the parent's messages. */
void tsi_outbox_discard(tsi_queued *queued);

/* ---- room.c ---- */

/* After each send: makes the descriptor unready if there is one, and no room. */
void tsi_room_update(tspan_channel *channel);

/* Under the lock. Has the watching thread, if any, look again now. */
void tsi_room_wake(tspan_channel *channel);

#endif
