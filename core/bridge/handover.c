/* Hand-overs through a bridge: what it declares becomes part of the request. */
#include "base/sized.h"
#include "bridge/bridge.h"
#include "convert/request.h"
#include "stream/order.h"
#include "tensor/device.h"

/* A bridge always gets somewhere to put its message. */
#define ENSURE_ERROR(error)                                                                        \
    tspan_error ignored;                                                                           \
    (error) = (error) ? (error) : &ignored

static bool takes(const tspan_bridge_table *table, int32_t device_type) {
    return (table->devices >> device_type) & 1;
}

static int32_t refuse_missing(const tspan_bridge_table *table, const char *what,
                              tspan_error *error) {
    return tsi_fail(error, TSPAN_REFUSED, "the %s bridge cannot %s; name another framework",
                    table->name, what);
}

/* Takes `tensor`, and gives one whose pending work is on the stream that the caller has named. */
static int32_t relabel(tspan_tensor **tensor, tspan_stream stream, tspan_error *error) {
    if (!tsi_tensor_is_unique(*tensor)) {
        tspan_tensor *child = tsi_tensor_derive(*tensor);
        tspan_tensor_release(*tensor);
        if (!child) {
            return tsi_fail_memory(error, "a tensor handle");
        }
        *tensor = child;
    }
    tsi_tensor_rebind(*tensor, stream == TSPAN_STREAM_UNORDERED ? TSPAN_STREAM_HOST
                                                                : tsi_stream_settle(stream));
    return TSPAN_OK;
}

static int32_t import_checked(const tspan_bridge_table *table, void *object,
                              const tspan_request *request, tspan_tensor **tensor,
                              tspan_error *error) {
    tspan_tensor *imported;
    TSI_TRY(table->import_object(object, request, &imported, error));
    if (request->producer_stream && imported->info.device_type != TSPAN_CPU) {
        TSI_TRY(relabel(&imported, request->producer_stream, error));
    }
    tsi_handover handover = {.consumer = "the consumer"};
    TSI_TRY(tsi_require_fresh(imported, request, &handover, tensor, error));
    tsi_handover_end(&handover, request, TSPAN_OK);
    return TSPAN_OK;
}

int32_t tspan_bridge_import(tspan_bridge *bridge, void *object, const tspan_request *request,
                            tspan_tensor **tensor, tspan_error *error) {
    if (TSI_UNLIKELY(!bridge || !object || !tensor)) {
        return tsi_fail_null(error, !bridge ? "bridge" : !object ? "object" : "tensor");
    }
    if (TSI_UNLIKELY(!bridge->table.import_object)) {
        return refuse_missing(&bridge->table, "import tensors", error);
    }
    ENSURE_ERROR(error);
    tspan_request checked;
    TSI_TRY(tsi_request_read(request, &checked, error));
    return import_checked(&bridge->table, object, &checked, tensor, error);
}

/* Where memory of this kind is used by the framework: as it is if that can be, else the nearest. */
static int32_t nearest_device(const tspan_bridge_table *table, int32_t device_type) {
    if (takes(table, device_type)) {
        return device_type;
    }
    const int32_t first = tsi_is_host(device_type) ? TSPAN_CPU : TSPAN_CUDA;
    const int32_t second = first == TSPAN_CPU ? TSPAN_CUDA : TSPAN_CPU;
    return takes(table, first) ? first : takes(table, second) ? second : TSPAN_PINNED;
}

/* Whether a hand-over for use on a GPU will end in a copy. */
static bool will_copy(const tspan_bridge_table *table, const tspan_tensor *source,
                      const tspan_request *request) {
    if (request->copy != TSPAN_COPY_IF_NEEDED) {
        return request->copy == TSPAN_COPY_ALWAYS;
    }
    return (table->gpu_alignment && (uintptr_t)source->info.data % table->gpu_alignment != 0) ||
           tsi_request_obstacle(source, request, table->name, NULL) != TSPAN_OK;
}

/* Settles the request's device. `source` may be NULL. */
static int32_t choose_device(const tspan_bridge_table *table, const tspan_tensor *source,
                             tspan_request *request, tspan_error *error) {
    if (!request->device_type) {
        const int32_t origin = source ? source->info.device_type : TSPAN_CPU;
        const bool will_copy_managed = origin == TSPAN_MANAGED && will_copy(table, source, request);
        request->device_type = nearest_device(table, will_copy_managed ? TSPAN_CUDA : origin);
        request->device_id = TSPAN_ANY_GPU;
    } else if (!takes(table, request->device_type) &&
               !(request->device_type == TSPAN_PINNED && takes(table, TSPAN_CPU))) {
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
        return tsi_request_obstacle(source, request, table->name, error);
    }
    tspan_buffer place;
    tspan_stream unused;
    TSI_TRY(tsi_request_place(request, source, &place, &unused, error));
    request->device_id = place.device_id;
    return TSPAN_OK;
}

/* Refuses what no copy would mend. `info` gets the device that the framework will see. */
static int32_t check_accepted(const tspan_bridge_table *table, const tspan_request *request,
                              tspan_info *info, tspan_error *error) {
    const tspan_dtype *dtype = table->dtypes;
    while (dtype && *dtype && *dtype != info->dtype) {
        dtype++;
    }
    if (TSI_UNLIKELY(dtype && !*dtype)) {
        return tsi_fail(
            error, TSPAN_REFUSED,
            "%s has no dtype %s; convert the tensor, or view it as integers, in its own "
            "framework first",
            table->name, TSI_DTYPE(info->dtype));
    }
    if (TSI_UNLIKELY(table->max_ndim && info->ndim > table->max_ndim)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s takes at most %d axes, and the tensor has %d; reshape it first",
                        table->name, table->max_ndim, info->ndim);
    }
    info->device_type = nearest_device(table, request->device_type);
    info->device_id = request->device_id;
    return table->check ? table->check(info, error) : TSPAN_OK;
}

static bool is_used_on_gpu(const tspan_bridge_table *table, int32_t device_type) {
    return device_type == TSPAN_CUDA ||
           (device_type == TSPAN_MANAGED && takes(table, TSPAN_CUDA)) ||
           (device_type != TSPAN_CPU && !takes(table, TSPAN_CPU));
}

/* Settles the request's stream. If it is the framework's current one, `current` says what keeps it
 * alive, and the request carries the same. */
static int32_t choose_stream(const tspan_bridge_table *table, const tspan_tensor *source,
                             tspan_request *request, tspan_stream_info *current,
                             tspan_error *error) {
    if (request->stream == TSPAN_STREAM_UNORDERED) {
        return TSPAN_OK;
    }
    if (!is_used_on_gpu(table, request->device_type) || table->streams == TSPAN_STREAMS_NONE) {
        request->stream = TSPAN_STREAM_HOST;
    } else if (!request->stream && table->streams == TSPAN_STREAMS_CURRENT) {
        current->device_type = TSPAN_CUDA;
        current->device_id = tsi_is_host(request->device_type) ? TSPAN_ANY_GPU : request->device_id;
        TSI_TRY(table->current_stream(current, error));
        request->flags &= ~TSPAN_TRANSIENT_STREAM;
        request->stream = current->stream;
        request->stream_context = current->context;
        request->stream_release = current->release;
    } else if (!request->stream && table->streams == TSPAN_STREAMS_PER_OBJECT &&
               source->info.stream == TSPAN_STREAM_HOST) {
        request->stream = TSPAN_STREAM_LEGACY; /* so that the release has a stream to wait for */
    }
    return TSPAN_OK;
}

/* Exports a tensor that meets the request; pinned memory may have to be shown as the CPU's. */
static int32_t present(const tspan_bridge_table *table, tspan_tensor *tensor, void **object,
                       tspan_error *error) {
    if (TSI_LIKELY(takes(table, tensor->info.device_type))) {
        return table->export_tensor(tensor, object, error);
    }
    static const tspan_request on_cpu = {.size = sizeof on_cpu, .device_type = TSPAN_CPU};
    tspan_tensor *shown;
    TSI_TRY(tspan_tensor_require(tensor, &on_cpu, &shown, error));
    const int32_t status = table->export_tensor(shown, object, error);
    tspan_tensor_release(shown);
    return status;
}

static int32_t export_settled(const tspan_bridge_table *table, tspan_tensor *source,
                              const tspan_request *request, void **object, tspan_error *error) {
    tsi_handover handover = {.consumer = table->name};
    tspan_tensor *tensor;
    TSI_TRY(tsi_require_borrowing(source, request, &handover, &tensor, error));
    const int32_t status = present(table, tensor, object, error);
    tsi_handover_end(&handover, request, status);
    if (tensor != source) {
        tspan_tensor_release(tensor);
    }
    return status;
}

int32_t tspan_bridge_export(tspan_bridge *bridge, tspan_tensor *source,
                            const tspan_request *request, void **object, tspan_error *error) {
    if (TSI_UNLIKELY(!bridge || !source || !object)) {
        return tsi_fail_null(error, !bridge ? "bridge" : !source ? "source" : "object");
    }
    const tspan_bridge_table *table = &bridge->table;
    if (TSI_UNLIKELY(!table->export_tensor)) {
        return refuse_missing(table, "make tensors", error);
    }
    ENSURE_ERROR(error);
    tspan_request merged;
    TSI_TRY(tsi_request_read(request, &merged, error));
    merged.flags = (merged.flags | table->needs) & ~TSPAN_KEEP_ENCODING;
    TSI_TRY(choose_device(table, source, &merged, error));
    const int32_t alignment =
        is_used_on_gpu(table, merged.device_type) ? table->gpu_alignment : table->host_alignment;
    merged.alignment = alignment > merged.alignment ? alignment : merged.alignment;
    tspan_info shown = source->info;
    TSI_TRY(check_accepted(table, &merged, &shown, error));
    tspan_stream_info current = {.size = sizeof current};
    TSI_TRY(choose_stream(table, source, &merged, &current, error));
    const int32_t status = export_settled(table, source, &merged, object, error);
    if (status != TSPAN_OK && current.release) {
        current.release(current.context);
    }
    return status;
}

void tspan_bridge_release(tspan_bridge *bridge, void *object) {
    if (bridge && object && bridge->table.release_object) {
        bridge->table.release_object(object);
    }
}

int32_t tspan_bridge_empty(tspan_bridge *bridge, const int64_t *shape, int32_t ndim,
                           tspan_dtype dtype, const tspan_request *request, tspan_tensor **tensor,
                           tspan_error *error) {
    if (!bridge || !tensor) {
        return tsi_fail_null(error, bridge ? "tensor" : "bridge");
    }
    ENSURE_ERROR(error);
    const tspan_bridge_table *table = &bridge->table;
    tspan_request checked;
    tspan_info info = {.size = sizeof info, .shape = shape, .ndim = ndim, .dtype = dtype};
    TSI_TRY(tsi_request_read(request, &checked, error));
    TSI_TRY(tsi_layout_nbytes(shape, ndim, dtype, &info.nbytes, error));
    info.item_size = tspan_dtype_size(dtype);
    info.count = info.nbytes / info.item_size;
    TSI_TRY(choose_device(table, NULL, &checked, error));
    TSI_TRY(check_accepted(table, &checked, &info, error));
    if (!table->allocate || (checked.flags & TSPAN_NEED_SHARED) ||
        (checked.device_type != TSPAN_CPU && checked.device_type != TSPAN_CUDA)) {
        return tspan_tensor_empty(shape, ndim, dtype, &checked, tensor, error);
    }
    void *object;
    TSI_TRY(table->allocate(&info, &object, error));
    /* Should the framework's memory be less aligned than was asked, ours takes its place. */
    checked.copy = TSPAN_COPY_IF_NEEDED;
    checked.producer_stream = TSPAN_STREAM_UNSPECIFIED;
    const int32_t status = import_checked(table, object, &checked, tensor, error);
    table->release_object(object);
    return status;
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
    ENSURE_ERROR(error);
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
