/* The puller's stages, last to first. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "copy/overlap.h"
#include "memory/shareable.h"
#include "share/channel.h"
#include "share/push.h"

/* More than either message of a push takes. */
#define PEEK_BYTES 1024

static bool has_tag(const char *meta, int64_t size, const char *tag) {
    return size == (int64_t)strlen(tag) + 1 && memcmp(meta, tag, (size_t)size) == 0;
}

static bool is_part_of_push(const char *packet, int64_t size) {
    tsi_wire_header header;
    tsi_wire_body body;
    return size <= PEEK_BYTES && tsi_wire_read_header(packet, size, &header, NULL) == TSPAN_OK &&
           !(header.flags & TSI_WIRE_BODY_IN_FILE) &&
           tsi_wire_read_body(&header, packet + sizeof header, &body, NULL) == TSPAN_OK &&
           (has_tag(body.meta, header.meta_size, TSI_OFFER_TAG) ||
            has_tag(body.meta, header.meta_size, TSI_BUFFERS_TAG));
}

/* Copies the start of the packet that a receive would take, and sets `size` to its whole length, or
 * to 0 at the channel's end. */
static int32_t peek(tspan_channel *channel, int64_t until, char *packet, int64_t *size,
                    tspan_error *error) {
    tsi_channel_enter(channel);
    tsi_share_lock();
    *size = channel->held ? channel->held->size : -1;
    if (channel->held) {
        memcpy(packet, channel->held->bytes, PEEK_BYTES);
    }
    tsi_share_unlock();
    while (*size < 0) {
        short happened;
        TSI_TRY(tsi_socket_wait(channel->fd, POLLIN, until, &happened, error));
        if (!happened) {
            return tsi_fail(error, TSPAN_TIMEOUT, "no push arrived in time");
        }
        struct msghdr start = {.msg_iov = &(struct iovec){packet, PEEK_BYTES}, .msg_iovlen = 1};
        *size = recvmsg(channel->fd, &start, MSG_PEEK | MSG_DONTWAIT | MSG_TRUNC);
        if (*size < 0 && errno != EAGAIN && errno != ECONNRESET) {
            return tsi_fail_errno(error, errno, "cannot receive");
        }
    }
    return TSPAN_OK;
}

/* The next message, unless it is one of the program's own, which must not be lost. */
static int32_t receive(tspan_channel *channel, int64_t until, tspan_message **message,
                       tspan_error *error) {
    _Alignas(int64_t) char packet[PEEK_BYTES];
    int64_t size;
    TSI_TRY(peek(channel, until, packet, &size, error));
    if (size > 0 && !is_part_of_push(packet, size)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the next message was sent, not pushed; receive it before you pull");
    }
    const tspan_request request = {.size = sizeof request, .stream = TSPAN_STREAM_HOST};
    return tspan_channel_recv(channel, &request, tsi_time_left(until), message, error);
}

static int32_t empty_buffer(tspan_update *update, tspan_channel *channel, int64_t until,
                            tspan_error *error) {
    TSI_TRY(tsi_update_await(update, channel, TSI_READY + update->rounds + 1, until, error));
    update->has_written = true;
    TSI_TRY(tsi_round_copy(update, error));
    if (!tsi_round_was_last(update)) {
        tsi_update_report(update, TSI_READY + update->rounds);
        return TSPAN_OK;
    }
    /* The buffers go back before the push returns, or the next one would allocate more. */
    tsi_update_drop_buffers(update);
    tsi_update_report(update, TSI_READY + update->rounds);
    tsi_update_drop_control(update);
    update->stage = NULL;
    return TSPAN_OK;
}

static bool is_bytes(const tspan_info *info, int64_t least) {
    return info->dtype == TSPAN_UINT8 && (info->flags & TSPAN_ROW_MAJOR) && info->nbytes >= least &&
           (uintptr_t)info->data % 16 == 0;
}

static int32_t keep_buffers(tspan_update *update, const tspan_message *message,
                            tspan_error *error) {
    if (!has_tag(message->meta, message->meta_size, TSI_BUFFERS_TAG) || message->count < 1 ||
        message->count > TSI_UPDATE_BUFFERS) {
        return tsi_wire_fail(error, "a push has brought no buffers");
    }
    const int64_t least = tsi_round_least_size(&update->list);
    for (int64_t index = 0; index < message->count; index++) {
        const tspan_info *info = &message->tensors[index]->info;
        if (!is_bytes(info, least) || info->nbytes != message->tensors[0]->info.nbytes) {
            return tsi_wire_fail(error, "a buffer of a push has the wrong size or layout");
        }
        update->buffers[update->buffer_count++] = tspan_tensor_retain(message->tensors[index]);
    }
    return TSPAN_OK;
}

static int32_t receive_buffers(tspan_update *update, tspan_channel *channel, int64_t until,
                               tspan_error *error) {
    TSI_TRY(tsi_update_await(update, channel, TSI_READY, until, error));
    tspan_message *message;
    TSI_TRY(receive(channel, until, &message, error));
    const int32_t status = keep_buffers(update, message, error);
    tspan_message_release(message);
    update->stage = empty_buffer;
    return status;
}

/* Through the CPU, any two devices meet. GPU buffers are better where both sides can use them. */
static bool wants_gpu_buffers(const tspan_update *update) {
    const tsi_id gpu = update->control->gpu;
    int32_t device_id;
    return !tsi_id_equal(gpu, (tsi_id){{0}}) && tsi_list_gpu(&update->list) >= 0 &&
           tsi_vmm_find(gpu, &device_id, NULL) == TSPAN_OK;
}

static int32_t accept_offer(tspan_update *update, tspan_error *error) {
    tsi_control *control = update->control;
    const int64_t size = update->control_tensor->info.nbytes - (int64_t)sizeof *control;
    TSI_TRY(tsi_list_match(&update->list, control->records, size, control->count, error));
    control->takes_gpu = wants_gpu_buffers(update);
    tsi_update_report(update, TSI_READY);
    update->begun = true;
    update->stage = receive_buffers;
    return TSPAN_OK;
}

/* Keeps nothing of a push that was withdrawn, or of buffers that came after a pull had given up. */
static int32_t keep_offer(tspan_update *update, const tspan_message *message, tspan_error *error) {
    if (!has_tag(message->meta, message->meta_size, TSI_OFFER_TAG)) {
        return TSPAN_OK;
    }
    const tspan_info *info = message->count == 1 ? &message->tensors[0]->info : NULL;
    if (!info || !is_bytes(info, sizeof(tsi_control)) || !tsi_is_host(info->device_type) ||
        (info->flags & TSPAN_READONLY)) {
        return tsi_wire_fail(error, "a push has brought no control block");
    }
    tsi_control *control = info->data;
    if (!(control->pusher.progress & TSI_GAVE_UP)) {
        update->control_tensor = tspan_tensor_retain(message->tensors[0]);
        update->control = control;
    }
    return TSPAN_OK;
}

static int32_t receive_offer(tspan_update *update, tspan_channel *channel, int64_t until,
                             tspan_error *error) {
    tspan_message *message;
    TSI_TRY(receive(channel, until, &message, error));
    const int32_t status = keep_offer(update, message, error);
    tspan_message_release(message);
    return update->control ? accept_offer(update, error) : status;
}

static int32_t check_destinations(const tsi_list *list, tspan_error *error) {
    for (int64_t index = 0; index < list->count; index++) {
        const tspan_info *info = &list->entries[index].tensor->info;
        if ((info->flags & (TSPAN_READONLY | TSI_ENCODING)) ||
            (info->count > 1 && tsi_overlap_within(info) != TSI_DISJOINT)) {
            return tsi_fail(error, TSPAN_REFUSED,
                            "cannot pull into \"%.300s\": it is read-only or encoded, or has two "
                            "items at one address; give a plain, writable tensor",
                            list->entries[index].name);
        }
    }
    return TSPAN_OK;
}

int32_t tspan_pull_begin(const char *const *names, int64_t name_count, tspan_tensor *const *tensors,
                         int64_t tensor_count, int64_t timeout, tspan_update **update,
                         tspan_error *error) {
    if (!update) {
        return tsi_fail_null(error, "update");
    }
    tspan_update *created;
    TSI_TRY(tsi_update_create(names, name_count, tensors, tensor_count, timeout, &created, error));
    const int32_t status = check_destinations(&created->list, error);
    if (status != TSPAN_OK) {
        tspan_update_release(created);
        return status;
    }
    created->stage = receive_offer;
    *update = created;
    return TSPAN_OK;
}

int32_t tspan_channel_pull(tspan_channel *channel, const char *const *names, int64_t name_count,
                           tspan_tensor *const *tensors, int64_t tensor_count, int64_t timeout,
                           tspan_error *error) {
    tspan_update *update;
    TSI_TRY(tspan_pull_begin(names, name_count, tensors, tensor_count, timeout, &update, error));
    return tsi_update_run(update, channel, error);
}
