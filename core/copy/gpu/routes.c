/* Chooses a copy's route from where its two sides are, and orders the streams around it. */
#include <inttypes.h>

#include "base/log.h"
#include "copy/gpu/entry.h"
#include "copy/gpu/links.h"
#include "copy/gpu/local.h"
#include "stream/order.h"

enum { LARGEST_NUMBER = 32 }; /* bytes */

/* The lanes of a large item become an axis, so that any piece of a wire can hold an item. */
static void make_plan(const tspan_tensor *source, const tspan_tensor *destination, tsi_plan *plan) {
    tsi_plan_make(&source->info, &destination->info, plan);
    const int64_t bits = plan->dtype >> 8 & 0xFF;
    const int64_t lanes = plan->dtype >> 16;
    if (plan->item_size > LARGEST_NUMBER && bits % 8 == 0) {
        plan->item_size = bits / 8;
        plan->count *= lanes;
        plan->dtype = (plan->dtype & 0xFFFF) | 1 << 16;
        plan->axes[plan->ndim++] = (tsi_axis){lanes, plan->item_size, plan->item_size};
        tsi_plan_tidy(plan);
    }
}

/* Sets the site's GPU to the one on which its stream really is. */
static int32_t inspect(tsi_site *site, bool *capturing, tspan_error *error) {
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, *site, error));
    *capturing = tsi_stream_is_capturing(site->stream);
    CUdevice device;
    const int32_t status = TSI_CU(error, cuCtxGetDevice, &device);
    site->device_id = status == TSPAN_OK ? device : site->device_id;
    tsi_scope_leave(&scope);
    return status;
}

/* A stream for work on a tensor's memory: the copy's if that can reach it, else the tensor's own if
 * that can, else its GPU's legacy stream. Every GPU reaches managed memory. */
static int32_t find_lane(const tspan_tensor *tensor, tsi_site work, tsi_site *lane,
                         tspan_error *error) {
    const int32_t device_id = tensor->info.device_id;
    if (tensor->info.device_type != TSPAN_CUDA || device_id == work.device_id) {
        *lane = work;
        return TSPAN_OK;
    }
    *lane = tsi_tensor_site(tensor);
    bool capturing;
    if (tsi_stream_is_cuda(lane->stream)) {
        TSI_TRY(inspect(lane, &capturing, error));
    }
    if (!tsi_stream_is_cuda(lane->stream) || lane->device_id != device_id) {
        *lane = (tsi_site){device_id, tensor->info.data, TSPAN_STREAM_LEGACY};
    }
    return TSPAN_OK;
}

/* Everything whose stream is ordered before and after a copy. */
enum { SOURCE, DESTINATION, WORK, PARTIES };

typedef struct route {
    tsi_plan plan;
    tsi_site parties[PARTIES];
    tsi_site lanes[2]; /* by tsi_side */
    bool capturing;    /* the copy's stream */
} route;

static int32_t refuse_capture(const route *way, const char *what, tspan_error *error) {
    bool capturing = way->capturing;
    for (int32_t i = 0; i < WORK && !capturing; i++) {
        tsi_site site = way->parties[i];
        if (tsi_stream_is_cuda(site.stream) && site.stream != way->parties[WORK].stream) {
            TSI_TRY(inspect(&site, &capturing, error));
        }
    }
    if (capturing) {
        return tsi_fail(error, TSPAN_CAPTURING,
                        "a copy %s cannot be part of a CUDA graph capture; make it before or after "
                        "the capture, or keep both sides on one GPU",
                        what);
    }
    return TSPAN_OK;
}

static int32_t order_before(const route *way, tsi_site lane, tspan_error *error) {
    for (int32_t i = 0; i < PARTIES; i++) {
        TSI_TRY(tsi_order(lane, way->parties[i], NULL, error));
    }
    return TSPAN_OK;
}

/* A captured copy runs only when its graph does, which streams outside the capture cannot await. */
static int32_t order_after(const route *way, tsi_site lane, bool captured, tspan_error *error) {
    for (int32_t i = 0; i < PARTIES; i++) {
        tsi_site site = way->parties[i];
        bool follows = !captured;
        if (captured && site.stream > TSPAN_STREAM_PER_THREAD) {
            TSI_TRY(inspect(&site, &follows, error));
        }
        if (follows) {
            TSI_TRY(tsi_order(way->parties[i], lane, NULL, error));
        }
    }
    return TSPAN_OK;
}

/* After a failure, work may be queued that the tensors' streams know nothing of. */
static int32_t wind_up(tsi_site lane, int32_t status) {
    if (status != TSPAN_OK) {
        (void)tsi_gpu_wait(lane, NULL);
    }
    return status;
}

static int32_t copy_locally(const route *way, tsi_site lane, tspan_error *error) {
    TSI_TRY(order_before(way, lane, error));
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter(&scope, lane, error));
    const bool captured = tsi_stream_is_capturing(lane.stream); /* it may just have joined */
    int32_t status;
    if (captured && lane.stream == TSPAN_STREAM_LEGACY) {
        status = tsi_fail(error, TSPAN_CAPTURING,
                          "a copy on the default stream would break the CUDA graph capture that "
                          "is under way; give it the capturing stream");
    } else {
        status = tsi_local_copy(&scope, &way->plan, lane.stream, error);
    }
    tsi_scope_leave(&scope);
    return wind_up(lane, status == TSPAN_OK ? order_after(way, lane, captured, error) : status);
}

static int32_t copy_between_gpus(const route *way, tspan_error *error) {
    const tsi_site from = way->lanes[TSI_SOURCE];
    const tsi_site to = way->lanes[TSI_DESTINATION];
    TSI_TRY(refuse_capture(way, "between two GPUs", error));
    TSI_TRY(order_before(way, from, error));
    int32_t status = tsi_peer_link_copy(&way->plan, from, to, error);
    if (status == TSPAN_OK) {
        status = order_after(way, to, false, error);
    }
    return wind_up(from, wind_up(to, status));
}

/* It is complete on return, so nothing has to be ordered after it. */
static int32_t copy_with_host(const route *way, enum tsi_side host, tspan_error *error) {
    const tsi_site lane = way->lanes[tsi_other_side(host)];
    TSI_TRY(refuse_capture(way, "to or from the host makes the host wait, so it", error));
    TSI_TRY(tsi_order_host(way->parties[host == TSI_SOURCE ? SOURCE : DESTINATION], NULL, error));
    TSI_TRY(tsi_order(lane, way->parties[host == TSI_SOURCE ? DESTINATION : SOURCE], NULL, error));
    TSI_TRY(tsi_order(lane, way->parties[WORK], NULL, error));
    return tsi_host_link_copy(&way->plan, host, lane, error);
}

static void trace(const tspan_info *from, const tspan_info *to, tspan_stream stream) {
    char names[2][TSPAN_NAME_SIZE] = {"", ""};
    (void)tspan_device_name(from->device_type, from->device_id, names[0], NULL);
    (void)tspan_device_name(to->device_type, to->device_id, names[1], NULL);
    TSI_LOG(TSI_LOG_COPY, "%" PRId64 " bytes from %s to %s on stream 0x%" PRIx64, from->nbytes,
            names[0], names[1], stream);
}

int32_t tsi_gpu_copy(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                     tspan_error *error) {
    const int32_t from = source->info.device_type;
    const int32_t to = destination->info.device_type;
    if (TSI_UNLIKELY(tsi_log_topics & TSI_LOG_COPY)) {
        trace(&source->info, &destination->info, stream);
    }
    route way;
    make_plan(source, destination, &way.plan);
    way.parties[SOURCE] = tsi_tensor_site(source);
    way.parties[DESTINATION] = tsi_tensor_site(destination);

    /* A default stream is that of the destination's GPU, unless only the source is bound to one. */
    const bool at_source = tsi_is_host(to) || (to == TSPAN_MANAGED && from == TSPAN_CUDA);
    tsi_site *work = &way.parties[WORK];
    *work = way.parties[at_source ? SOURCE : DESTINATION];
    work->stream = tsi_stream_settle(stream);
    TSI_TRY(inspect(work, &way.capturing, error));
    TSI_TRY(find_lane(source, *work, &way.lanes[TSI_SOURCE], error));
    TSI_TRY(find_lane(destination, *work, &way.lanes[TSI_DESTINATION], error));

    if (tsi_is_host(from) || tsi_is_host(to)) {
        return copy_with_host(&way, tsi_is_host(from) ? TSI_SOURCE : TSI_DESTINATION, error);
    }
    if (from == TSPAN_CUDA && to == TSPAN_CUDA &&
        source->info.device_id != destination->info.device_id) {
        return copy_between_gpus(&way, error);
    }
    return copy_locally(&way, way.lanes[at_source ? TSI_SOURCE : TSI_DESTINATION], error);
}
