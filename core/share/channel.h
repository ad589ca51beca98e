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
    tsi_fds fds;
    _Alignas(int64_t) char bytes[TSI_WIRE_PACKET_SIZE];
} tsi_packet;

/* What this process has sent, to hold against the ledger's `received`. */
typedef struct tsi_credit {
    uint64_t sent;
    int64_t reserved;   /* by sends that are under way */
    int64_t full_at;    /* the socket's backlog when it last refused a packet, else 0 */
    int64_t drained_at; /* since when the socket has been empty with credit missing, else 0 */
    bool announced;     /* the ledger has gone out */
} tsi_credit;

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

    /* The rest is guarded by the lock. */
    uint32_t generation;
    bool broken;       /* the peer has sent nonsense */
    tsi_packet *held;  /* read from the socket, but not yet unpacked for lack of resources */
    tsi_packet *spare; /* saves an allocation for each message */
    tsi_credit credit;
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

/* Frees a list of packets. */
void tsi_packets_free(tsi_packet *packet);

/* ---- credit.c ---- */

/* What a planned message counts against max_bytes: its bytes, or more for its descriptors. */
int64_t tsi_credit_cost(const tspan_channel *channel, const tsi_wire_header *header);

/* Waits until max_bytes admits `cost` more, and reserves it. The pool must be open. `announce`
 * tells whether the peer may not have the ledger yet. TSPAN_TIMEOUT, TSPAN_INTERRUPTED,
 * TSPAN_CLOSED. */
int32_t tsi_credit_reserve(tspan_channel *channel, int64_t cost, int64_t deadline, bool *announce,
                           tspan_error *error);

/* Ends a reservation. */
void tsi_credit_settle(tspan_channel *channel, const tsi_wire_header *header, bool sent);

#endif
