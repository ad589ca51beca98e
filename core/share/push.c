/* The pusher's stages, last to first. */
#include "share/push.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "memory/allocate.h"
#include "memory/shareable.h"
#include "stream/order.h"

/* Each round makes a GPU switch between the two processes, so its rounds are long. The CPU's are
 * short, so that the two sides soon copy at the same time. */
#define DEFAULT_GPU_BUFFER_BYTES (INT64_C(256) << 20)
#define DEFAULT_CPU_BUFFER_BYTES (INT64_C(16) << 20)

static int32_t await_last_round(tspan_update *update, tspan_channel *channel, int64_t until,
                                tspan_error *error) {
    TSI_TRY(tsi_update_await(update, channel, TSI_READY + update->rounds, until, error));
    tsi_update_drop_buffers(update);
    tsi_update_drop_control(update);
    update->stage = NULL;
    return TSPAN_OK;
}

static int32_t fill_buffer(tspan_update *update, tspan_channel *channel, int64_t until,
                           tspan_error *error) {
    const int64_t emptied = (int64_t)update->rounds + 1 - update->buffer_count;
    TSI_TRY(tsi_update_await(update, channel, TSI_READY + (uint32_t)(emptied > 0 ? emptied : 0),
                             until, error));
    TSI_TRY(tsi_round_copy(update, error));
    update->has_written = true;
    tsi_update_report(update, TSI_READY + update->rounds);
    if (tsi_round_was_last(update)) {
        update->stage = await_last_round;
    }
    return TSPAN_OK;
}

static int32_t send_buffers(tspan_update *update, tspan_channel *channel, int64_t until,
                            tspan_error *error) {
    TSI_TRY(tsi_update_await(update, channel, TSI_READY, until, error)); /* it may have given up */
    TSI_TRY(tspan_channel_send(channel, update->buffers, update->buffer_count, TSI_BUFFERS_TAG,
                               sizeof TSI_BUFFERS_TAG, TSPAN_COPY_NEVER, tsi_time_left(until),
                               error));
    tsi_update_report(update, TSI_READY);
    update->stage = fill_buffer;
    return TSPAN_OK;
}

/* The peer can read the gaps between pieces, and new GPU memory could hold anything there. */
static int32_t clear_on_gpu(const tspan_info *buffer, tspan_error *error) {
    const tsi_stream_ref ref = {buffer->device_id, buffer->data, TSPAN_STREAM_LEGACY};
    const int32_t cleared = tsi_vmm_clear(ref, buffer->nbytes, error);
    const int32_t waited = tsi_order_host(ref, NULL, cleared == TSPAN_OK ? error : NULL);
    return cleared != TSPAN_OK ? cleared : waited;
}

/* They come from the channel's pool, so the next push finds them mapped on both sides. `gpu` is -1
 * for the CPU. */
static int32_t allocate_buffers(tspan_update *update, tspan_channel *channel, int32_t gpu,
                                tspan_error *error) {
    const int64_t usual = gpu < 0 ? DEFAULT_CPU_BUFFER_BYTES : DEFAULT_GPU_BUFFER_BYTES;
    const int64_t whole = tsi_round_whole_size(&update->list);
    const int64_t size = tsi_clamp(update->buffer_bytes ? update->buffer_bytes : usual,
                                   tsi_round_least_size(&update->list), whole);
    const tspan_request request = {.size = sizeof request,
                                   .device_type = gpu < 0 ? TSPAN_CPU : TSPAN_CUDA,
                                   .device_id = gpu < 0 ? 0 : gpu,
                                   .stream = TSPAN_STREAM_HOST};
    while (update->buffer_count < (size < whole ? TSI_UPDATE_BUFFERS : 1)) {
        tspan_tensor **buffer = &update->buffers[update->buffer_count];
        TSI_TRY(tspan_channel_empty(channel, &size, 1, TSPAN_UINT8, &request, buffer, error));
        update->buffer_count++;
        if (gpu >= 0) {
            TSI_TRY(clear_on_gpu(&(*buffer)->info, error));
        }
    }
    TSI_LOG(TSI_LOG_SHARE, "pushing %" PRId64 " bytes through %d buffers of %" PRId64 " on %s",
            whole, update->buffer_count, size, TSI_DEVICE(request.device_type, request.device_id));
    return TSPAN_OK;
}

static int32_t await_acceptance(tspan_update *update, tspan_channel *channel, int64_t until,
                                tspan_error *error) {
    TSI_TRY(tsi_update_await(update, channel, TSI_READY, until, error));
    update->begun = true;
    const int32_t gpu = update->control->takes_gpu ? tsi_list_gpu(&update->list) : -1;
    TSI_TRY(allocate_buffers(update, channel, gpu, error));
    update->stage = send_buffers;
    return TSPAN_OK;
}

static int32_t send_offer(tspan_update *update, tspan_channel *channel, int64_t until,
                          tspan_error *error) {
    TSI_TRY(tspan_channel_send(channel, &update->control_tensor, 1, TSI_OFFER_TAG,
                               sizeof TSI_OFFER_TAG, TSPAN_COPY_NEVER, tsi_time_left(until),
                               error));
    update->stage = await_acceptance;
    return TSPAN_OK;
}

static int32_t write_offer(tspan_update *update, tspan_channel *channel, int64_t until,
                           tspan_error *error) {
    (void)until;
    const int64_t size = (int64_t)sizeof(tsi_control) + tsi_list_records_size(&update->list);
    TSI_TRY(
        tspan_channel_empty(channel, &size, 1, TSPAN_UINT8, NULL, &update->control_tensor, error));
    update->control = memset(update->control_tensor->info.data, 0, sizeof(tsi_control));
    update->control->count = update->list.count;
    tsi_list_write_records(&update->list, update->control->records);
    const int32_t gpu = tsi_list_gpu(&update->list);
    if (gpu >= 0) {
        TSI_TRY(tsi_vmm_uuid(gpu, &update->control->gpu, error));
    }
    update->stage = send_offer;
    return TSPAN_OK;
}

int32_t tspan_push_begin(const char *const *names, int64_t name_count, tspan_tensor *const *tensors,
                         int64_t tensor_count, int64_t buffer_bytes, int64_t timeout,
                         tspan_update **update, tspan_error *error) {
    if (!update) {
        return tsi_fail_null(error, "update");
    }
    if (buffer_bytes < 0) {
        return tsi_fail(error, TSPAN_INVALID, "buffer_bytes is %" PRId64 "; it cannot be negative",
                        buffer_bytes);
    }
    TSI_TRY(tsi_update_create(names, name_count, tensors, tensor_count, timeout, update, error));
    (*update)->pushes = true;
    (*update)->buffer_bytes = buffer_bytes;
    (*update)->stage = write_offer;
    return TSPAN_OK;
}

int32_t tspan_channel_push(tspan_channel *channel, const char *const *names, int64_t name_count,
                           tspan_tensor *const *tensors, int64_t tensor_count, int64_t buffer_bytes,
                           int64_t timeout, tspan_error *error) {
    tspan_update *update;
    TSI_TRY(tspan_push_begin(names, name_count, tensors, tensor_count, buffer_bytes, timeout,
                             &update, error));
    return tsi_update_run(update, channel, error);
}
