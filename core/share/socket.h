/* Packets with descriptors on a Unix socket, and waiting. No call here raises SIGPIPE or depends on
 * O_NONBLOCK, and every descriptor that one gives is close-on-exec. */
#ifndef TSI_SHARE_SOCKET_H
#define TSI_SHARE_SOCKET_H

#include "base/clock.h"
#include "share/wire.h"

#define TSI_SOCKET_FDS 253 /* the kernel's limit for one packet */

typedef struct tsi_fds {
    int32_t count;
    int list[TSI_SOCKET_FDS];
} tsi_fds;

void tsi_fds_close(tsi_fds *fds);

/* When a caller's timeout ends; INT64_MAX for TSPAN_FOREVER. */
int32_t tsi_deadline(int64_t timeout, int64_t *deadline, tspan_error *error);

/* The end of a wait of at most `span`. */
static inline int64_t tsi_sooner(int64_t deadline, int64_t span) {
    const int64_t end = tsi_now() + span;
    return end < deadline ? end : deadline;
}

/* Waits for poll's `events`. `happened` is 0 if the deadline came first. TSPAN_INTERRUPTED. */
int32_t tsi_socket_wait(int fd, short events, int64_t deadline, short *happened,
                        tspan_error *error);

/* What the kernel charges for the packets that the peer has not read; -1 if it will not say. */
int64_t tsi_socket_backlog(int fd);

/* Sends one packet whole or not at all, without blocking, and gives 0 or errno. The first `own` of
 * the descriptors are attached as they are, and the rest by carriers if they are many. */
int tsi_socket_send(int fd, const void *bytes, int64_t size, const int *fds, int32_t own,
                    int32_t count);

/* Reads one packet, waiting until the deadline, and without sleeping until `spin_until`. `size` is
 * its whole length, even past `capacity`. A process that has no room for the descriptors gets
 * EMFILE, and the packet stays queued; or EBADMSG, if the room went while it was read.
 * TSPAN_TIMEOUT, TSPAN_INTERRUPTED, TSPAN_CLOSED.
 */
int32_t tsi_socket_receive(int fd, int64_t spin_until, int64_t deadline, void *bytes,
                           int64_t capacity, int64_t *size, tsi_fds *fds, tspan_error *error);

/* Adds a new carrier of these descriptors to `carriers`, also if filling it fails. Gives 0 or
 * errno. */
int tsi_carrier_add(const int *fds, int32_t count, tsi_fds *carriers);

/* Copies of the `count` descriptors in a carrier, which keeps its own. TSPAN_PROTOCOL. */
int32_t tsi_carrier_open(int carrier, int32_t count, tsi_fds *fds, tspan_error *error);

#endif
