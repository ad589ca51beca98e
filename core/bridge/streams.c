/* A framework's streams: its current one, and those that a release of lent memory must wait for. */
#include "base/fork.h"
#include "base/sized.h"
#include "bridge/bridge.h"
#include "stream/order.h"
#include "tensor/guard.h"

enum { MOST_LISTED_STREAMS = 1024 };

/* Two threads may both make a group. The one that loses stays empty. */
static int32_t find_group(tspan_bridge *bridge, int32_t device_id, tsi_stream_group **group,
                          tspan_error *error) {
    if (device_id < 0 || device_id >= TSI_MAX_GPUS) {
        return tsi_fail(error, TSPAN_INVALID, "there is no GPU %d", device_id);
    }
    if ((*group = atomic_load(&bridge->groups[device_id]))) {
        return TSPAN_OK;
    }
    const tspan_bridge_table *table = &bridge->table;
    tspan_stream streams[MOST_LISTED_STREAMS];
    int32_t count = table->synchronize ? 0 : MOST_LISTED_STREAMS;
    if (count > 0) {
        TSI_TRY(table->list_streams(device_id, streams, &count, error));
    }
    if (!(*group = tsi_group_create(device_id, streams, count, table->synchronize))) {
        return tsi_fail_memory(error, "a list of streams");
    }
    atomic_store(&bridge->groups[device_id], *group);
    return TSPAN_OK;
}

/* A framework that sees pinned memory as the CPU's can still copy it asynchronously, on its current
 * stream or the default one. `device_id` gets the GPU on which it would. */
static int32_t guard_pinned(const tspan_bridge_table *table, tspan_tensor *tensor,
                            int32_t *device_id, tspan_error *error) {
    tspan_stream_info current = {sizeof current, TSPAN_CUDA, .device_id = TSPAN_ANY_GPU};
    int32_t status = table->current_stream ? table->current_stream(&current, error) : TSPAN_REFUSED;
    if (status == TSPAN_REFUSED) { /* it does not use CUDA itself, but others take its arrays */
        current =
            (tspan_stream_info){.device_id = tsi_gpu_of_thread(), .stream = TSPAN_STREAM_LEGACY};
    } else if (status != TSPAN_OK) {
        return status;
    }
    *device_id = status == TSPAN_OK ? current.device_id : TSPAN_ANY_GPU;
    const tspan_request request = {.size = sizeof request,
                                   .device_type = TSPAN_CUDA,
                                   .device_id = current.device_id,
                                   .stream = current.stream,
                                   .stream_context = current.context,
                                   .stream_release = current.release};
    status = tspan_tensor_record_stream(tensor, &request, error);
    if (status != TSPAN_OK && current.release) {
        current.release(current.context);
    }
    return status;
}

int32_t tsi_bridge_guard_memory(tspan_bridge *bridge, tspan_tensor *tensor, tspan_error *error) {
    const tspan_bridge_table *table = &bridge->table;
    const tspan_tensor *root = tensor->root;
    if (root->info.count == 0 || root->generation != tsi_generation) {
        return TSPAN_OK;
    }
    const bool is_pinned = root->info.device_type == TSPAN_PINNED;
    int32_t device_id =
        tensor->info.device_type == TSPAN_CPU ? TSPAN_ANY_GPU : root->info.device_id;
    if (is_pinned) {
        TSI_TRY(guard_pinned(table, tensor, &device_id, error));
    }
    if (table->synchronize) {
        device_id = 0; /* one call waits for every GPU */
    } else if (!table->list_streams || device_id == TSPAN_ANY_GPU ||
               !(is_pinned || (root->traits & TSI_OWN_MEMORY))) {
        return TSPAN_OK;
    }
    tsi_stream_group *group;
    TSI_TRY(find_group(bridge, device_id, &group, error));
    return tsi_guard_release_by_group(tensor, group, error);
}

int32_t tspan_bridge_current_stream(tspan_bridge *bridge, int32_t device_type, int32_t device_id,
                                    tspan_stream_info *info, tspan_error *error) {
    if (!bridge || !info) {
        return tsi_fail_null(error, bridge ? "info" : "bridge");
    }
    TSI_TRY(tsi_sized_check(info, TSI_SIZE_THROUGH(tspan_stream_info, release), "info", error));
    if (device_type) {
        TSI_TRY(tsi_device_check(device_type, device_id, true, error));
    }
    TSI_ENSURE_ERROR(error);
    const tspan_bridge_table *table = &bridge->table;
    tspan_stream_info current = {.size = sizeof current};
    if (tsi_is_host(device_type) || (!device_type && !table->current_stream)) {
        current.device_type = device_type ? device_type : TSPAN_CPU;
        current.stream = TSPAN_STREAM_HOST;
    } else if (table->current_stream) {
        current.device_type = device_type ? TSPAN_CUDA : 0;
        current.device_id = device_type ? device_id : TSPAN_ANY_GPU;
        TSI_TRY(table->current_stream(&current, error));
    } else {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s has no current CUDA stream; take the stream of one of its tensors",
                        table->name);
    }
    tsi_sized_write(info, &current, sizeof current);
    return TSPAN_OK;
}
