/* Channels between processes that share only a path. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "share/channel.h"

/* How long a listener waits for the lock on its folder, which any user who can read that may hold.
 */
#define LOCK_TIME TSI_SECOND

struct tspan_listener {
    int fd;
    tspan_channel_options options;
    char *path;       /* absolute */
    struct stat file; /* the socket file, as it was made */
    pid_t creator;    /* who alone removes it */
};

static int32_t address_of(const char *path, struct sockaddr_un *address, tspan_error *error) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const size_t length = strlen(path);
    if (length == 0 || length >= sizeof address->sun_path) {
        return tsi_fail(error, TSPAN_INVALID, "a socket's path takes 1 to %zu bytes, not %zu",
                        sizeof address->sun_path - 1, length);
    }
    memcpy(address->sun_path, path, length);
    return TSPAN_OK;
}

static int32_t socket_open(int type, int *fd, tspan_error *error) {
    *fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *fd < 0 ? tsi_fail_errno(error, errno, "cannot create a socket") : TSPAN_OK;
}

static int32_t peer_is_admitted(int fd, const tspan_channel_options *options, bool *admitted,
                                tspan_error *error) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return tsi_fail_errno(error, errno, "cannot tell who the peer is");
    }
    *admitted = options->flags & TSPAN_ANY_USER || peer.uid == geteuid();
    return TSPAN_OK;
}

static int32_t connect_to(int fd, const struct sockaddr_un *address,
                          const tspan_channel_options *options, tspan_channel **channel,
                          tspan_error *error) {
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0) {
        return tsi_fail_errno(error, errno, "cannot connect to %s", address->sun_path);
    }
    bool admitted = false;
    TSI_TRY(peer_is_admitted(fd, options, &admitted, error));
    if (!admitted) {
        return tsi_fail_errno(error, EACCES,
                              "another user listens at %s; allow that with TSPAN_ANY_USER",
                              address->sun_path);
    }
    return tsi_channel_create(fd, options, channel, error);
}

int32_t tspan_channel_connect(const char *path, const tspan_channel_options *options,
                              tspan_channel **channel, tspan_error *error) {
    if (!path || !channel) {
        return tsi_fail_null(error, path ? "channel" : "path");
    }
    tspan_channel_options checked;
    struct sockaddr_un address;
    int fd;
    TSI_TRY(tsi_channel_options_read(options, &checked, error));
    TSI_TRY(address_of(path, &address, error));
    TSI_TRY(socket_open(SOCK_SEQPACKET, &fd, error));
    const int32_t status = connect_to(fd, &address, &checked, channel, error);
    if (status != TSPAN_OK) {
        close(fd);
    }
    return status;
}

/* The probe is a datagram socket, so a live listener refuses its type and never sees it. */
static int32_t remove_if_stale(const struct sockaddr_un *address, tspan_error *error) {
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) {
        return TSPAN_OK;
    }
    int probe;
    TSI_TRY(socket_open(SOCK_DGRAM, &probe, error));
    const bool stale = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                       errno == ECONNREFUSED;
    close(probe);
    if (stale && unlink(address->sun_path) != 0 && errno != ENOENT) {
        return tsi_fail_errno(error, errno, "cannot remove the stale socket %s", address->sun_path);
    }
    return TSPAN_OK;
}

/* Two processes could each find one file stale, and the second would then remove the first's new
 * socket. So they take turns by a lock on the folder, which leaves no file behind. Gives -1, and
 * the caller goes on without the lock, if the folder cannot be opened or locked in time. */
static int lock_folder(const struct sockaddr_un *address) {
    struct sockaddr_un folder = *address;
    char *slash = strrchr(folder.sun_path, '/');
    if (slash) {
        slash[1] = '\0';
    }
    const int fd = open(slash ? folder.sun_path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int64_t deadline = tsi_now() + LOCK_TIME;
    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || tsi_now() >= deadline) {
            close(fd);
            return -1;
        }
        nanosleep(&(struct timespec){0, TSI_MILLISECOND}, NULL);
    }
    return fd;
}

static void unlock_folder(int fd) {
    if (fd >= 0) {
        (void)flock(fd, LOCK_UN); /* a child that was forked meanwhile shares the descriptor */
        close(fd);
    }
}

static int32_t listen_at(tspan_listener *listener, const struct sockaddr_un *address,
                         tspan_error *error) {
    const char *path = address->sun_path;
    TSI_TRY(remove_if_stale(address, error));
    if (bind(listener->fd, (const struct sockaddr *)address, sizeof *address) != 0) {
        return tsi_fail_errno(error, errno, "cannot listen at %s", path);
    }
    /* Nobody can connect before the call of listen, so the mode is right in time. */
    const mode_t mode = listener->options.flags & TSPAN_ANY_USER ? 0666 : 0600;
    if (chmod(path, mode) != 0 || lstat(path, &listener->file) != 0 ||
        listen(listener->fd, SOMAXCONN) != 0 || !(listener->path = realpath(path, NULL))) {
        const int code = errno;
        unlink(path);
        return tsi_fail_errno(error, code, "cannot listen at %s", path);
    }
    return TSPAN_OK;
}

int32_t tspan_listener_open(const char *path, const tspan_channel_options *options,
                            tspan_listener **listener, tspan_error *error) {
    if (!path || !listener) {
        return tsi_fail_null(error, path ? "listener" : "path");
    }
    tspan_channel_options checked;
    struct sockaddr_un address;
    TSI_TRY(tsi_channel_options_read(options, &checked, error));
    TSI_TRY(address_of(path, &address, error));
    tspan_listener *created = malloc(sizeof *created);
    if (!created) {
        return tsi_fail_memory(error, "a listener");
    }
    *created = (tspan_listener){.options = checked, .creator = getpid()};
    int32_t status = socket_open(SOCK_SEQPACKET, &created->fd, error);
    if (status == TSPAN_OK) {
        const int lock = lock_folder(&address);
        status = listen_at(created, &address, error);
        unlock_folder(lock);
    }
    if (status != TSPAN_OK) {
        tspan_listener_close(created);
        return status;
    }
    *listener = created;
    return TSPAN_OK;
}

/* Leaves `channel` NULL if nobody was there after all, or only another user. */
static int32_t accept_one(const tspan_listener *listener, tspan_channel **channel,
                          tspan_error *error) {
    const int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        return errno == EAGAIN || errno == ECONNABORTED
                   ? TSPAN_OK
                   : tsi_fail_errno(error, errno, "cannot accept a connection");
    }
    bool admitted = false;
    int32_t status = peer_is_admitted(fd, &listener->options, &admitted, error);
    if (admitted) {
        status = tsi_channel_create(fd, &listener->options, channel, error);
    } else if (status == TSPAN_OK) {
        TSI_LOG(TSI_LOG_SHARE, "turned another user away from %s", listener->path);
    }
    if (!*channel) {
        close(fd);
    }
    return status;
}

int32_t tspan_listener_accept(tspan_listener *listener, int64_t timeout, tspan_channel **channel,
                              tspan_error *error) {
    if (!listener || !channel) {
        return tsi_fail_null(error, listener ? "channel" : "listener");
    }
    int64_t deadline;
    TSI_TRY(tsi_deadline(timeout, &deadline, error));
    do {
        short happened;
        tspan_channel *accepted = NULL;
        TSI_TRY(tsi_socket_wait(listener->fd, POLLIN, deadline, &happened, error));
        TSI_TRY(happened ? accept_one(listener, &accepted, error) : TSPAN_OK);
        if (accepted) {
            *channel = accepted;
            return TSPAN_OK;
        }
    } while (tsi_now() < deadline);
    return tsi_fail(error, TSPAN_TIMEOUT, "nobody connected in time");
}

int32_t tspan_listener_fd(const tspan_listener *listener) {
    return listener ? listener->fd : -1;
}

void tspan_listener_close(tspan_listener *listener) {
    if (!listener) {
        return;
    }
    struct stat file;
    if (listener->path && listener->creator == getpid() && lstat(listener->path, &file) == 0 &&
        file.st_dev == listener->file.st_dev && file.st_ino == listener->file.st_ino) {
        unlink(listener->path);
    }
    if (listener->fd >= 0) {
        close(listener->fd);
    }
    free(listener->path);
    free(listener);
}
