#include "share/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "tensorspan_share.h"

/* With room for the credentials and label that an adopted socket may have been told to pass. */
typedef union control_buffer {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(TSI_SOCKET_FDS * sizeof(int)) + 512];
} control_buffer;

void tsi_fds_close(tsi_fds *fds) {
    while (fds->count > 0) {
        close(fds->list[--fds->count]);
    }
}

int32_t tsi_deadline(int64_t timeout, int64_t *deadline, tspan_error *error) {
    if (timeout < 0 && timeout != TSPAN_FOREVER) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the timeout is %" PRId64 "; give nanoseconds, or TSPAN_FOREVER", timeout);
    }
    if (timeout == TSPAN_FOREVER || __builtin_add_overflow(tsi_now(), timeout, deadline)) {
        *deadline = INT64_MAX;
    }
    return TSPAN_OK;
}

int32_t tsi_socket_wait(int fd, short events, int64_t deadline, short *happened,
                        tspan_error *error) {
    const int64_t now = tsi_now();
    const int64_t left = deadline > now ? deadline - now : 0;
    const struct timespec span = {left / TSI_SECOND, left % TSI_SECOND};
    struct pollfd entry = {.fd = fd, .events = events};
    if (ppoll(&entry, 1, deadline == INT64_MAX ? NULL : &span, NULL) < 0) {
        return errno == EINTR ? tsi_fail(error, TSPAN_INTERRUPTED, "interrupted by a signal")
                              : tsi_fail_errno(error, errno, "cannot wait on the socket");
    }
    *happened = entry.revents;
    return TSPAN_OK;
}

int64_t tsi_socket_backlog(int fd) {
    int bytes;
    return ioctl(fd, SIOCOUTQ, &bytes) == 0 ? bytes : -1;
}

static int send_packet(int fd, const void *bytes, int64_t size, const int *fds, int32_t count) {
    control_buffer control;
    struct iovec part = {(void *)bytes, (size_t)size};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    if (count > 0) {
        const size_t length = (size_t)count * sizeof(int);
        memset(&control, 0, CMSG_SPACE(length));
        control.aligned.cmsg_len = CMSG_LEN(length);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.aligned), fds, length);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(length);
    }
    return sendmsg(fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

/* A carrier is a socket with descriptors queued on it. With carriers a message of any size is still
 * one packet, so it arrives whole or not at all, whenever its sender dies. */
int tsi_carrier_add(const int *fds, int32_t count, tsi_fds *carriers) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return errno;
    }
    const int code = send_packet(ends[0], "", 1, fds, count);
    close(ends[0]);
    carriers->list[carriers->count++] = ends[1];
    return code;
}

int tsi_socket_send(int fd, const void *bytes, int64_t size, const int *fds, int32_t own,
                    int32_t count) {
    if (count - own <= TSI_WIRE_DIRECT_FDS) {
        return send_packet(fd, bytes, size, fds, count);
    }
    tsi_fds attached = {.count = own};
    memcpy(attached.list, fds, (size_t)own * sizeof(int));
    int code = 0;
    for (int32_t first = own; first < count && code == 0; first += TSI_WIRE_DIRECT_FDS) {
        const int32_t left = count - first;
        code = tsi_carrier_add(fds + first, left < TSI_WIRE_DIRECT_FDS ? left : TSI_WIRE_DIRECT_FDS,
                               &attached);
    }
    if (code == 0) {
        code = send_packet(fd, bytes, size, attached.list, attached.count);
    }
    while (attached.count > own) {
        close(attached.list[--attached.count]);
    }
    return code;
}

/* Gives 0 or errno, with EMFILE where the kernel would silently deliver fewer descriptors. */
static int read_packet(int fd, int flags, struct iovec part, int64_t *size, tsi_fds *fds) {
    control_buffer control;
    struct msghdr packet = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    fds->count = 0;
    *size = recvmsg(fd, &packet, flags | MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (*size < 0) {
        return errno;
    }
    for (struct cmsghdr *item = CMSG_FIRSTHDR(&packet); item; item = CMSG_NXTHDR(&packet, item)) {
        if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_RIGHTS) {
            const size_t length = item->cmsg_len - CMSG_LEN(0);
            memcpy(fds->list, CMSG_DATA(item), length);
            fds->count = (int32_t)(length / sizeof(int));
        }
    }
    if (packet.msg_flags & MSG_CTRUNC) {
        tsi_fds_close(fds);
        return EMFILE;
    }
    return 0;
}

static int peek_packet(int fd, tsi_fds *fds) {
    char byte;
    int64_t size;
    return read_packet(fd, MSG_PEEK, (struct iovec){&byte, 1}, &size, fds);
}

static int32_t fail_read(int code, tspan_error *error) {
    return tsi_fail_errno(error, code, "cannot receive%s",
                          code == EMFILE ? " the message's descriptors; close some files or raise "
                                           "`ulimit -n`, and receive again"
                                         : "");
}

static int32_t await_packet(int fd, int64_t spin_until, int64_t deadline, short *happened,
                            tspan_error *error) {
    for (;;) {
        const bool stays_awake = tsi_now() < spin_until;
        TSI_TRY(
            tsi_socket_wait(fd, POLLIN | POLLRDHUP, stays_awake ? 0 : deadline, happened, error));
        if (*happened || !stays_awake) {
            return TSPAN_OK;
        }
    }
}

int32_t tsi_socket_receive(int fd, int64_t spin_until, int64_t deadline, void *bytes,
                           int64_t capacity, int64_t *size, tsi_fds *fds, tspan_error *error) {
    for (;;) {
        short before = 0, after = 0;
        TSI_TRY(await_packet(fd, spin_until, deadline, &before, error));
        if (!before) {
            return tsi_fail(error, TSPAN_TIMEOUT, "no message arrived in time");
        }
        /* The peek only proves that the descriptors fit. The read stands on its own, since another
         * thread or process may take that packet first. */
        int code = peek_packet(fd, fds);
        tsi_fds_close(fds);
        if (code == 0) {
            code = read_packet(fd, 0, (struct iovec){bytes, (size_t)capacity}, size, fds);
            if (code == EMFILE) {
                return tsi_fail_errno(error, EBADMSG,
                                      "a message was lost, because another thread took the last "
                                      "descriptors while it was read; raise `ulimit -n`");
            }
        }
        /* A peer that closed with something unread is reported first, ahead of what it sent. */
        if (code == EAGAIN || code == ECONNRESET) {
            continue;
        }
        if (code != 0) {
            return fail_read(code, error);
        }
        if (*size > 0 || fds->count > 0) {
            return TSPAN_OK;
        }
        /* Nothing is the end only if the peer had gone before the read: a last packet can slip in
         * between the kernel's two checks. While the peer is there, it is an empty packet. */
        if (before & (POLLHUP | POLLRDHUP)) {
            return tsi_fail(error, TSPAN_CLOSED, "the peer has closed the channel");
        }
        TSI_TRY(tsi_socket_wait(fd, POLLRDHUP, 0, &after, error));
        if (!after) {
            return TSPAN_OK;
        }
    }
}

int32_t tsi_carrier_open(int carrier, int32_t count, tsi_fds *fds, tspan_error *error) {
    const int code = peek_packet(carrier, fds);
    if (code == EMFILE || code == ENOMEM || code == ENOBUFS) {
        return fail_read(code, error);
    }
    if (fds->count != count) {
        tsi_fds_close(fds);
        return tsi_wire_fail(error, "a carrier does not hold its %d descriptors", count);
    }
    return TSPAN_OK;
}
