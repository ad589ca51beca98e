/* The puller's stages, last to first. */
#include <string.h>

#include "copy/copy.h"
#include "memory/shareable.h"
#include "share/channel.h"
#include "share/push.h"

static bool has_tag(const char *meta, int64_t size, const char *tag) {
    return size == (int64_t)strlen(tag) + 1 && memcmp(meta, tag, (size_t)size) == 0;
}

bool tsi_push_is_tag(const char *meta, int64_t size) {
    return has_tag(meta, size, TSI_OFFER_TAG) || has_tag(meta, size, TSI_BUFFERS_TAG);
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
    TSI_TRY(tsi_receive(channel, NULL, until, &message, error));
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
    TSI_TRY(tsi_receive(channel, NULL, until, &message, error));
    const int32_t status = keep_offer(update, message, error);
    tspan_message_release(message);
    return update->control ? accept_offer(update, error) : status;
}

int32_t tsi_push_decline(const tspan_message *message, tspan_error *error) {
    static const char why[] = "a push was met by a receive; the receiver has to pull it";
    tspan_update update = {0};
    TSI_TRY(keep_offer(&update, message, error));
    if (!update.control) {
        return TSPAN_OK;
    }
    tsi_update_give_up(&update, TSPAN_INVALID, why);
    return tsi_fail(error, TSPAN_INVALID, "%s", why);
}

static int32_t check_destinations(const tsi_list *list, tspan_error *error) {
    for (int64_t index = 0; index < list->count; index++) {
        tspan_error cause;
        if (tsi_copy_check_destination(&list->entries[index].tensor->info, &cause) != TSPAN_OK) {
            return tsi_fail(error, cause.status, "cannot pull into \"%.300s\": %.600s",
                            list->entries[index].name, cause.message);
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
