/* Opening and closing channels, and allocating from them. */
#include "share/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/sized.h"
#include "handover/handover.h"
#include "memory/shareable.h"
#include "share/futex.h"
#include "stream/order.h"
#include "tensor/release.h"

#define DEFAULT_MAX_BYTES (INT64_C(256) << 20)
#define SOCKET_BUFFER_BYTES (1 << 20) /* the kernel lowers it to net.core.wmem_max */

int32_t tsi_channel_options_read(const tspan_channel_options *given, tspan_channel_options *options,
                                 tspan_error *error) {
    *options = (tspan_channel_options){.size = sizeof *options};
    if (given) {
        TSI_TRY(tsi_sized_read(given, options, sizeof *options, 8, "tspan_channel_options", error));
    }
    if (options->flags & ~TSPAN_ANY_USER) {
        return tsi_fail(error, TSPAN_INVALID, "tspan_channel_options has unknown flags 0x%x",
                        options->flags & ~TSPAN_ANY_USER);
    }
    if (options->max_bytes < 0) {
        return tsi_fail(error, TSPAN_INVALID, "max_bytes is %" PRId64 "; it cannot be negative",
                        options->max_bytes);
    }
    return TSPAN_OK;
}

int32_t tsi_channel_create(int fd, const tspan_channel_options *options, tspan_channel **channel,
                           tspan_error *error) {
    const int buffer = SOCKET_BUFFER_BYTES;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer) != 0) {
        return tsi_fail_errno(error, errno, "cannot size the socket's buffer");
    }
    tspan_channel *created = calloc(1, sizeof *created);
    tsi_cache *cache = created ? tsi_cache_create() : NULL;
    if (!cache) {
        free(created);
        return tsi_fail_memory(error, "a channel");
    }
    created->fd = fd;
    created->max_bytes = options->max_bytes ? options->max_bytes : DEFAULT_MAX_BYTES;
    created->cache = cache;
    created->room.fd = -1;
    created->pin_device_id = -1;
    created->generation = tsi_generation;
    *channel = created;
    return TSPAN_OK;
}

int32_t tspan_channel_pair(const tspan_channel_options *options, tspan_channel **first,
                           tspan_channel **second, tspan_error *error) {
    if (!first || !second) {
        return tsi_fail_null(error, first ? "second" : "first");
    }
    tspan_channel_options checked;
    TSI_TRY(tsi_channel_options_read(options, &checked, error));
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        return tsi_fail_errno(error, errno, "cannot create a socket pair");
    }
    tspan_channel *one = NULL;
    int32_t status = tsi_channel_create(fds[0], &checked, &one, error);
    if (status == TSPAN_OK) {
        status = tsi_channel_create(fds[1], &checked, second, error);
    }
    if (status == TSPAN_OK) {
        *first = one;
        return TSPAN_OK;
    }
    if (!one) {
        close(fds[0]);
    }
    close(fds[1]);
    tspan_channel_close(one);
    return status;
}

static int32_t check_socket(int fd, tspan_error *error) {
    int type = 0;
    struct sockaddr_storage peer = {0};
    socklen_t type_size = sizeof type;
    socklen_t peer_size = sizeof peer;
    if ((getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) != 0 ||
         getpeername(fd, (struct sockaddr *)&peer, &peer_size) != 0) &&
        errno != EBADF && errno != ENOTSOCK && errno != ENOTCONN) {
        return tsi_fail_errno(error, errno, "cannot examine descriptor %d", fd);
    }
    if (type != SOCK_SEQPACKET || peer.ss_family != AF_UNIX) {
        return tsi_fail(error, TSPAN_INVALID,
                        "descriptor %d is not a connected Unix socket of type SOCK_SEQPACKET", fd);
    }
    return TSPAN_OK;
}

int32_t tspan_channel_adopt(int32_t fd, const tspan_channel_options *options,
                            tspan_channel **channel, tspan_error *error) {
    if (!channel) {
        return tsi_fail_null(error, "channel");
    }
    tspan_channel_options checked;
    TSI_TRY(tsi_channel_options_read(options, &checked, error));
    TSI_TRY(check_socket(fd, error));
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
        return tsi_fail_errno(error, errno, "cannot make descriptor %d close on exec", fd);
    }
    return tsi_channel_create(fd, &checked, channel, error);
}

int32_t tspan_channel_fd(const tspan_channel *channel) {
    return channel ? channel->fd : -1;
}

void tsi_packets_free(tsi_packet *packet) {
    while (packet) {
        tsi_packet *next = packet->next;
        tsi_fds_close(&packet->fds);
        free(packet);
        packet = next;
    }
}

/* Takes the lock. In a forked child, first forgets what is the parent's, its threads included. */
static void lock_as_owner(tspan_channel *channel) {
    tsi_share_lock();
    if (TSI_LIKELY(channel->generation == tsi_generation)) {
        return;
    }
    tsi_packet *held = channel->held;
    tsi_queued *queued = channel->outbox.first;
    if (channel->room.fd >= 0) {
        close(channel->room.fd);
    }
    channel->generation = tsi_generation;
    channel->pin_device_id = -1;
    channel->held = NULL;
    channel->credit = (tsi_credit){0};
    channel->outbox = (tsi_outbox){0};
    channel->room = (tsi_room){.fd = -1};
    tsi_pool_close(&channel->pool);
    tsi_share_unlock();
    tsi_packets_free(held);
    tsi_outbox_discard(queued);
    tsi_share_lock();
}

void tsi_channel_enter(tspan_channel *channel) {
    tsi_collect_some();
    lock_as_owner(channel);
    tsi_cache_prune(channel->cache);
    tsi_share_unlock();
}

void tsi_channel_notify(tspan_channel *channel) {
    channel->changes++;
    tsi_futex_wake(&channel->changes);
}

int32_t tsi_channel_await_change(tspan_channel *channel, int64_t deadline, tspan_error *error) {
    const uint32_t seen = channel->changes;
    tsi_share_unlock();
    const int64_t span = tsi_clamp(deadline - tsi_now(), 0, TSI_SECOND);
    const int32_t status = tsi_futex_wait(&channel->changes, seen, span, error);
    tsi_share_lock();
    return status;
}

int32_t tspan_channel_pin_memory(tspan_channel *channel, int32_t device_id, tspan_error *error) {
    if (!channel) {
        return tsi_fail_null(error, "channel");
    }
    if (device_id == TSPAN_ANY_GPU) {
        TSI_TRY(tsi_gpu_current(&device_id, error));
    }
    tsi_id uuid;
    TSI_TRY(tsi_vmm_uuid(device_id, &uuid, error)); /* proves that there is such a GPU */
    tsi_channel_enter(channel);
    channel->pin_device_id = device_id;
    return TSPAN_OK;
}

void tsi_channel_drain(tspan_channel *channel) {
    tsi_share_lock();
    tsi_pool_drain(&channel->pool);
    tsi_cache_drain(channel->cache);
    tsi_share_unlock();
}

/* Under the lock, which it drops. */
static void destroy(tspan_channel *channel) {
    tsi_pool_close(&channel->pool);
    tsi_cache_close(channel->cache);
    tsi_share_unlock();
    close(channel->fd);
    if (channel->room.fd >= 0) {
        close(channel->room.fd);
    }
    tsi_packets_free(channel->held);
    tsi_packets_free(channel->spare);
    free(channel);
}

void tsi_channel_leave(tspan_channel *channel) {
    if (channel->orphaned) {
        destroy(channel);
    } else {
        tsi_channel_notify(channel);
        tsi_share_unlock();
    }
}

/* It waits for the GPU, which is sure to finish, and never for the peer, which is not. */
void tspan_channel_close(tspan_channel *channel) {
    if (!channel) {
        return;
    }
    lock_as_owner(channel);
    channel->closing = true;
    while (channel->room.full || (channel->outbox.running && !channel->outbox.stalled)) {
        tsi_room_wake(channel);
        tsi_channel_notify(channel);
        (void)tsi_channel_await_change(channel, INT64_MAX, NULL);
    }
    channel->orphaned = channel->outbox.running;
    if (channel->orphaned) {
        tsi_share_unlock();
    } else {
        destroy(channel);
    }
}

typedef struct pool_allocator {
    tsi_allocator base;
    tspan_channel *channel;
} pool_allocator;

static int32_t allocate_from_pool(tsi_allocator *self, const tsi_allocation *wanted,
                                  tspan_tensor **tensor, tspan_error *error) {
    tspan_channel *channel = ((pool_allocator *)self)->channel;
    const tspan_buffer *layout = &wanted->layout;
    const tsi_stream_ref ref = {layout->device_id, NULL, wanted->stream};
    tsi_segment *segment = NULL;
    TSI_TRY(tsi_segment_check_device(layout->device_type, error));
    if (wanted->nbytes > 0) {
        tsi_channel_enter(channel);
        TSI_TRY(tsi_pool_open(&channel->pool, error));
        TSI_TRY(tsi_pool_take(&channel->pool, layout->device_type, ref, wanted->nbytes, &segment,
                              error));
    }
    const int32_t status =
        tsi_segment_tensor(segment, 0, *layout, (tspan_owner){.stream = ref.stream}, tensor, error);
    if (status != TSPAN_OK) {
        (void)tsi_order_host(ref, NULL, NULL); /* the segment may still be being cleared */
    }
    tsi_segment_release(segment);
    return status;
}

int32_t tspan_channel_empty(tspan_channel *channel, const int64_t *shape, int32_t ndim,
                            tspan_dtype dtype, const tspan_request *request, tspan_tensor **tensor,
                            tspan_error *error) {
    if (!channel || !tensor) {
        return tsi_fail_null(error, channel ? "tensor" : "channel");
    }
    pool_allocator allocator = {{allocate_from_pool}, channel};
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, request, "the consumer", error));
    handover.allocator = &allocator.base;
    return tsi_handover_end(&handover,
                            tsi_handover_empty(&handover, shape, ndim, dtype, tensor, error));
}
