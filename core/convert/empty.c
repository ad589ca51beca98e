/* New memory for a request: where it goes, on which stream, and filling it with a copy. */
#include <inttypes.h>

#include "base/log.h"
#include "convert/request.h"
#include "copy/copy.h"
#include "share/share.h"
#include "stream/order.h"
#include "tensor/device.h"

/* A host copy this short is over before another thread could make use of the caller's lock. */
#define BRIEF_COPY_BYTES (INT64_C(128) << 10)

/* New memory is freed on its stream, so that stream must be one that outlives it. */
static tspan_stream choose_stream(const tspan_request *request, const tspan_tensor *source,
                                  int32_t device_id) {
    const tspan_stream asked = tsi_stream_settle(request->stream);
    if (asked == TSPAN_STREAM_LEGACY ||
        (tsi_stream_is_cuda(asked) && !(request->flags & TSPAN_TRANSIENT_STREAM))) {
        return asked;
    }
    if (source && source->hold && tsi_stream_is_cuda(source->info.stream) &&
        !tsi_is_host(source->info.device_type) && source->info.device_id == device_id) {
        return source->info.stream;
    }
    return TSPAN_STREAM_LEGACY;
}

int32_t tsi_request_place(const tspan_request *request, const tspan_tensor *source,
                          tspan_buffer *layout, tspan_stream *stream, tspan_error *error) {
    const bool is_from_gpu = source && !tsi_is_host(source->info.device_type);
    int32_t device_type = request->device_type;
    int32_t device_id = device_type ? request->device_id : TSPAN_ANY_GPU;
    if (!device_type) {
        device_type = is_from_gpu ? TSPAN_CUDA : source ? source->info.device_type : TSPAN_CPU;
    }
    if (tsi_is_host(device_type)) {
        device_id = 0;
    } else if (device_id == TSPAN_ANY_GPU && is_from_gpu) {
        device_id = source->info.device_id;
    } else if (device_id == TSPAN_ANY_GPU) {
        TSI_TRY(tsi_gpu_current(&device_id, error));
    }
    layout->device_type = device_type;
    layout->device_id = device_id;
    *stream =
        tsi_is_host(device_type) ? TSPAN_STREAM_HOST : choose_stream(request, source, device_id);
    return TSPAN_OK;
}

int32_t tsi_request_allocate(const tspan_request *request, const tspan_tensor *source,
                             tspan_buffer *layout, tspan_tensor **tensor, tspan_error *error) {
    int64_t nbytes;
    tspan_stream stream;
    TSI_TRY(tsi_layout_nbytes(layout->shape, layout->ndim, layout->dtype, &nbytes, error));
    TSI_TRY(tsi_request_place(request, source, layout, &stream, error));
    tsi_collect_some();
    if (request->flags & TSPAN_NEED_SHARED) {
        TSI_TRY(tsi_allocate_shared(layout, nbytes, stream, tensor, error));
    } else if (nbytes > 0) {
        TSI_TRY(tsi_allocate(layout, nbytes, stream, tensor, error));
    } else {
        const tspan_owner nobody = {.size = sizeof nobody, .stream = stream};
        TSI_TRY(tsi_tensor_create(layout, 1, &nobody, tensor, error));
    }
    if (source && source->hold && source->info.stream == stream) {
        tsi_tensor_share_hold(*tensor, source->hold);
    }
    return TSPAN_OK;
}

static int32_t allocate_and_fill(const tspan_request *request, tspan_tensor *source,
                                 tspan_tensor **tensor, tspan_error *error) {
    const tspan_info *info = &source->info;
    tspan_buffer layout = {
        .size = sizeof layout, .ndim = info->ndim, .shape = info->shape, .dtype = info->dtype};
    tspan_tensor *copy;
    TSI_TRY(tsi_request_allocate(request, source, &layout, &copy, error));
    const int32_t status = tspan_tensor_copy_into(source, copy, TSPAN_STREAM_UNSPECIFIED, error);
    if (status != TSPAN_OK) {
        tspan_tensor_release(copy);
        return status;
    }
    *tensor = copy;
    return TSPAN_OK;
}

int32_t tsi_request_copy(const tspan_request *request, tspan_tensor *source, tspan_tensor **tensor,
                         tspan_error *error) {
    const tspan_info *info = &source->info;
    tspan_error cause;
    TSI_LOG(TSI_LOG_COPY, "%" PRId64 " bytes from %s into new memory: %s", info->nbytes,
            TSI_DEVICE(info->device_type, info->device_id),
            tsi_request_obstacle(source, request, "the consumer", &cause) ? cause.message
                                                                          : "a copy was asked for");
    const bool is_brief = info->device_type == TSPAN_CPU && request->device_type <= TSPAN_CPU &&
                          info->nbytes <= BRIEF_COPY_BYTES;
    if (is_brief || !request->unlock) {
        return allocate_and_fill(request, source, tensor, error);
    }
    void *state = request->unlock();
    const int32_t status = allocate_and_fill(request, source, tensor, error);
    request->relock(state);
    return status;
}

int32_t tspan_tensor_empty(const int64_t *shape, int32_t ndim, tspan_dtype dtype,
                           const tspan_request *request, tspan_tensor **tensor,
                           tspan_error *error) {
    if (!tensor) {
        return tsi_fail_null(error, "tensor");
    }
    tspan_request checked;
    TSI_TRY(tsi_request_read(request, &checked, error));
    tspan_buffer layout = {.size = sizeof layout, .ndim = ndim, .shape = shape, .dtype = dtype};
    tspan_tensor *fresh;
    TSI_TRY(tsi_request_allocate(&checked, NULL, &layout, &fresh, error));
    return tsi_request_finish(fresh, &checked, tensor, error);
}
