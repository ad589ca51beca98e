/* Another thread takes the last descriptors at the worst moment of a receive. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "share/peers.h"

static _Atomic int crowded_socket = -1;

/* Takes the place of libc's. A peek at that socket finds room, and the read after it none. */
__attribute__((visibility("default"))) ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    if (fd != crowded_socket || flags & MSG_PEEK) {
        return syscall(SYS_recvmsg, fd, message, flags);
    }
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    const ssize_t size = syscall(SYS_recvmsg, fd, message, flags);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    crowded_socket = -1;
    return size;
}

Test(crowded, a_lost_message_is_not_reported_as_kept) {
    tspan_channel *sender, *receiver;
    tspan_message *message;
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
    ASSERT_OK(tspan_channel_send(sender, NULL, 0, "1", 1, TSPAN_COPY_NEVER, 0, &error));
    ASSERT_OK(tspan_channel_send(sender, NULL, 0, "2", 1, TSPAN_COPY_NEVER, 0, &error));

    tspan_error loss;
    crowded_socket = tspan_channel_fd(receiver);
    cr_assert_eq(tspan_channel_recv(receiver, NULL, 0, &message, &loss), TSPAN_SYSTEM);
    cr_assert(loss.code == EBADMSG && strstr(loss.message, "lost"), "%s", loss.message);

    ASSERT_OK(tspan_channel_recv(receiver, NULL, 0, &message, &error));
    cr_assert_eq(*(const char *)tspan_message_meta(message), '2');
    tspan_message_release(message);
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
}
