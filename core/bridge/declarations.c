/* What a bridge declares becomes part of the request. */
#include "bridge/bridge.h"
#include "copy/convert.h"
#include "tensor/dtype.h"

/* Where memory of this kind is used by the framework: as it is if that can be, else the nearest. */
static int32_t nearest_device(const tspan_bridge_table *table, int32_t device_type) {
    if (tsi_bridge_takes(table, device_type)) {
        return device_type;
    }
    const int32_t first = tsi_is_host(device_type) ? TSPAN_CPU : TSPAN_CUDA;
    const int32_t second = first == TSPAN_CPU ? TSPAN_CUDA : TSPAN_CPU;
    return tsi_bridge_takes(table, first)    ? first
           : tsi_bridge_takes(table, second) ? second
                                             : TSPAN_PINNED;
}

/* Whether a hand-over for use on a GPU will end in a copy. */
static bool will_copy(const tspan_bridge_table *table, const tspan_tensor *source,
                      const tspan_request *request) {
    if (request->copy != TSPAN_COPY_IF_NEEDED) {
        return request->copy == TSPAN_COPY_ALWAYS;
    }
    return (table->gpu_alignment && (uintptr_t)source->info.data % table->gpu_alignment != 0) ||
           tsi_check_sharing(source, request, table->name, NULL) != TSPAN_OK;
}

/* Leaves `device_id` alone if the framework cannot say; a later check then tells why. */
static void find_current_gpu(const tspan_bridge_table *table, int32_t *device_id) {
    tspan_stream_info current = {sizeof current, TSPAN_CUDA, .device_id = TSPAN_ANY_GPU};
    tspan_error ignored;
    if (table->current_stream && table->current_stream(&current, &ignored) == TSPAN_OK) {
        *device_id = current.device_id;
        if (current.release) {
            current.release(current.context);
        }
    }
}

int32_t tsi_bridge_choose_device(const tspan_bridge_table *table, const tspan_tensor *source,
                                 tspan_request *request, tspan_error *error) {
    if (!request->device_type) {
        const int32_t origin = source ? source->info.device_type : TSPAN_CPU;
        const bool will_copy_managed = origin == TSPAN_MANAGED && will_copy(table, source, request);
        request->device_type = nearest_device(table, will_copy_managed ? TSPAN_CUDA : origin);
        request->device_id = TSPAN_ANY_GPU;
    } else if (!tsi_bridge_takes(table, request->device_type) &&
               !(request->device_type == TSPAN_PINNED && tsi_bridge_takes(table, TSPAN_CPU))) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s cannot hold a tensor on device %s; name another device or framework",
                        table->name, TSI_DEVICE(request->device_type, request->device_id));
    }
    if (tsi_is_host(request->device_type)) {
        request->device_id = 0;
        return TSPAN_OK;
    }
    if (source && request->copy == TSPAN_COPY_NEVER && tsi_is_host(source->info.device_type)) {
        /* Refuse now, before the driver is started to choose a GPU. */
        return tsi_check_sharing(source, request, table->name, error);
    }
    if (request->device_id == TSPAN_ANY_GPU && (!source || tsi_is_host(source->info.device_type))) {
        find_current_gpu(table, &request->device_id);
    }
    int32_t device_type;
    int32_t device_id;
    TSI_TRY(tsi_decide_device(request, source, &device_type, &device_id, error));
    request->device_id = device_id;
    return TSPAN_OK;
}

static int32_t refuse_dtype(const tspan_bridge_table *table, tspan_dtype dtype,
                            tspan_error *error) {
    for (const tspan_dtype *other = table->dtypes; *other; other++) {
        if (tsi_convert_check(dtype, *other, NULL) == TSPAN_OK) {
            return tsi_refuse(error, TSPAN_REASON_NO_SUCH_DTYPE,
                              "%s has no dtype %s; ask for another `dtype`, with TSPAN_CONVERT",
                              table->name, TSI_DTYPE(dtype));
        }
    }
    return tsi_fail(error, TSPAN_REFUSED,
                    "%s has no dtype %s; convert the tensor, or view it as integers, in its own "
                    "framework first",
                    table->name, TSI_DTYPE(dtype));
}

int32_t tsi_bridge_check_shown(const tspan_bridge_table *table, const tspan_info *info,
                               tspan_error *error) {
    const tspan_dtype *dtype = table->dtypes;
    while (dtype && *dtype && *dtype != info->dtype) {
        dtype++;
    }
    if (TSI_UNLIKELY(dtype && !*dtype)) {
        return refuse_dtype(table, info->dtype, error);
    }
    if (TSI_UNLIKELY(table->max_ndim && info->ndim > table->max_ndim)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s takes at most %d axes, and the tensor has %d; reshape it first",
                        table->name, table->max_ndim, info->ndim);
    }
    return table->check ? table->check(info, error) : TSPAN_OK;
}

int32_t tsi_bridge_check_accepted(const tspan_bridge_table *table, const tspan_request *request,
                                  tspan_info *info, tspan_error *error) {
    info->device_type = nearest_device(table, request->device_type);
    info->device_id = request->device_id;
    return tsi_bridge_check_shown(table, info, error);
}

static bool is_used_on_gpu(const tspan_bridge_table *table, int32_t device_type) {
    return device_type == TSPAN_CUDA ||
           (device_type == TSPAN_MANAGED && tsi_bridge_takes(table, TSPAN_CUDA)) ||
           (device_type != TSPAN_CPU && !tsi_bridge_takes(table, TSPAN_CPU));
}

/* If the stream is the framework's current one, the request gets what keeps it alive. */
static int32_t choose_stream(const tspan_bridge_table *table, const tspan_tensor *source,
                             tsi_handover *handover, tspan_error *error) {
    tspan_request *request = &handover->request;
    if (request->stream == TSPAN_STREAM_UNORDERED) {
        return TSPAN_OK;
    }
    /* A framework with a current stream takes a download that is still under way there. */
    const bool is_download =
        (request->flags & TSPAN_NON_BLOCKING) && request->device_type == TSPAN_PINNED &&
        source->info.device_type == TSPAN_CUDA && table->streams == TSPAN_STREAMS_CURRENT;
    if (!(is_download || is_used_on_gpu(table, request->device_type)) ||
        table->streams == TSPAN_STREAMS_NONE) {
        request->stream = TSPAN_STREAM_HOST;
    } else if (!request->stream && table->streams == TSPAN_STREAMS_CURRENT) {
        tspan_stream_info current = {
            .size = sizeof current,
            .device_type = TSPAN_CUDA,
            .device_id = tsi_is_host(request->device_type) ? TSPAN_ANY_GPU : request->device_id};
        const int32_t status = table->current_stream(&current, error);
        if (status == TSPAN_REFUSED && is_download) { /* it was built without CUDA */
            request->stream = TSPAN_STREAM_HOST;
            return TSPAN_OK;
        }
        TSI_TRY(status);
        handover->stream_is_implicit = true;
        request->flags &= ~TSPAN_TRANSIENT_STREAM;
        request->stream = current.stream;
        request->stream_context = current.context;
        request->stream_release = current.release;
    } else if (!request->stream && table->streams == TSPAN_STREAMS_PER_OBJECT &&
               source->info.stream == TSPAN_STREAM_HOST) {
        request->stream = TSPAN_STREAM_LEGACY; /* so that the release has a stream to wait for */
    }
    return TSPAN_OK;
}

int32_t tsi_bridge_declare(const tspan_bridge_table *table, const tspan_tensor *source,
                           tsi_handover *handover, tspan_error *error) {
    tspan_request *request = &handover->request;
    tsi_request_settle(request, &source->info);
    request->flags = (request->flags | table->needs) & ~TSPAN_KEEP_ENCODING;
    handover->check_sharing = table->check_sharing;
    handover->is_export = true;
    TSI_TRY(tsi_bridge_choose_device(table, source, request, error));
    const int32_t alignment =
        is_used_on_gpu(table, request->device_type) ? table->gpu_alignment : table->host_alignment;
    request->alignment = alignment > request->alignment ? alignment : request->alignment;
    tspan_info shown = source->info;
    if (TSI_UNLIKELY(request->dtype) && (request->flags & TSPAN_CONVERT)) {
        if (!(shown.item_size = tspan_dtype_size(request->dtype))) {
            return tsi_dtype_fail(request->dtype, error);
        }
        shown.dtype = request->dtype;
        shown.nbytes = (int64_t)((uint64_t)shown.count * (uint64_t)shown.item_size);
    }
    TSI_TRY(tsi_bridge_check_accepted(table, request, &shown, error));
    return choose_stream(table, source, handover, error);
}
