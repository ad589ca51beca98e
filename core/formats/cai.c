/* The CUDA Array Interface, in both directions. */
#include <string.h>

#include "base/sized.h"
#include "handover/handover.h"
#include "stream/order.h"
#include "tensor/dtype.h"
#include "tensor/pending.h"
#include "tensor/release.h"

static int32_t check_fields(const tspan_cai *cai, tspan_error *error) {
    if (cai->version < 0 || cai->version > 3) {
        return tsi_fail(error, TSPAN_INVALID, "CAI `version` is %d; tensorspan reads 0 to 3",
                        cai->version);
    }
    if (cai->mask) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "CAI `mask` is set, and a tensor has no invalid items; fill them, or hand "
                        "over the mask as a tensor of its own");
    }
    if (!memchr(cai->typestr, '\0', sizeof cai->typestr)) {
        return tsi_fail(error, TSPAN_INVALID, "CAI `typestr` has no terminating NUL");
    }
    if (cai->stream == TSPAN_STREAM_UNORDERED) {
        return tsi_fail(error, TSPAN_INVALID,
                        "CAI `stream` is -1; it must be None, 1, 2 or a stream's handle");
    }
    if (cai->reserved != 0) {
        return tsi_fail(error, TSPAN_INVALID, "`cai.reserved` is not 0");
    }
    return tsi_stream_check(cai->stream, "stream", error);
}

static int32_t read_dtype(const tspan_cai *cai, uint32_t owner_flags, tspan_dtype *dtype,
                          tspan_error *error) {
    uint32_t flags = 0;
    if (cai->dtype) {
        /* The typestr is a stand-in, and only its byte order counts. */
        const char probe[] = {cai->typestr[0], 'u', '2', '\0'};
        tspan_dtype_parse_typestr(probe, dtype, &flags, NULL);
        flags = tsi_dtype_bits(cai->dtype) > 8 ? flags : 0;
        *dtype = cai->dtype;
    } else {
        TSI_TRY(tspan_dtype_parse_typestr(cai->typestr, dtype, &flags, error));
    }
    if (flags & ~owner_flags) {
        return tsi_fail(
            error, TSPAN_REFUSED,
            "CAI `typestr` is \"%s\", which is not this machine's byte order; import it "
            "with TSPAN_BYTESWAPPED in the owner's flags, and copy it",
            cai->typestr);
    }
    return TSPAN_OK;
}

/* The dict names no device. */
static int32_t locate(tspan_info *info, tspan_error *error) {
    if (!info->data) {
        tsi_gpu_current(&info->device_id, NULL); /* nothing is there, so GPU 0 will do */
        return TSPAN_OK;
    }
    TSI_TRY(tsi_gpu_locate(info->data, &info->device_type, &info->device_id, error));
    if (info->device_type == TSPAN_CPU) {
        return tsi_fail(error, TSPAN_INVALID,
                        "CAI `data` is %p, where CUDA knows no memory; it was freed, or it is "
                        "ordinary host memory and should be imported as a buffer",
                        info->data);
    }
    return TSPAN_OK;
}

int32_t tspan_tensor_from_cai(const tspan_cai *cai, const tspan_owner *owner, tspan_tensor **tensor,
                              tspan_error *error) {
    if (!cai || !tensor) {
        return tsi_fail_null(error, cai ? "tensor" : "cai");
    }
    tspan_cai spare;
    TSI_SIZED(cai, spare, "cai", error);
    TSI_TRY(check_fields(cai, error));
    tspan_owner origin = {.size = sizeof origin};
    if (owner) {
        TSI_TRY(tsi_sized_read(owner, &origin, sizeof origin, 8, "owner", error));
    }
    origin.flags |= cai->readonly ? TSPAN_READONLY : 0;
    if (cai->stream) {
        origin.stream = cai->stream;
    } else if (!origin.stream && cai->version == 3) {
        origin.stream = TSPAN_STREAM_HOST;
    }
    tspan_buffer buffer = {
        .size = sizeof buffer,
        .ndim = cai->ndim,
        .data = cai->data,
        .shape = cai->shape,
        .strides = cai->strides,
        .device_type = TSPAN_CUDA,
    };
    TSI_TRY(read_dtype(cai, origin.flags, &buffer.dtype, error));
    tspan_tensor *root;
    TSI_TRY(tsi_tensor_create(&buffer, 1, &origin, &root, error));
    const int32_t status = locate(&root->info, error);
    if (status != TSPAN_OK) {
        tsi_tensor_abandon(root);
        return status;
    }
    root->info.stream_device_id =
        tsi_stream_device(root->info.device_type, root->info.device_id, root->info.stream);
    *tensor = root;
    tsi_collect_some();
    return TSPAN_OK;
}

int32_t tspan_tensor_to_cai(tspan_tensor *source, int32_t version, tspan_cai *cai,
                            tspan_error *error) {
    if (!source || !cai) {
        return tsi_fail_null(error, source ? "cai" : "source");
    }
    TSI_TRY(tsi_sized_check(cai, TSI_SIZE_THROUGH(tspan_cai, reserved), "cai", error));
    if (version != 0 && version != 2 && version != 3) {
        return tsi_fail(error, TSPAN_INVALID, "CAI `version` is %d; tensorspan writes 2 or 3",
                        version);
    }
    const tspan_info *info = &source->info;
    if (info->device_type == TSPAN_CPU) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the tensor is on device cpu, and CAI describes only memory that a GPU can "
                        "reach; copy it to \"cuda\" or \"pinned\" first");
    }
    static const tspan_request plain = {.size = sizeof plain};
    TSI_TRY(tsi_check_sharing(source, &plain, "a CAI consumer", error));
    TSI_TRY(tsi_pending_order_one(tsi_tensor_stream(source), source, NULL, error));
    if (version != 3 && info->data) {
        TSI_TRY(tsi_order_host(tsi_tensor_stream(source), NULL, error));
    }
    tspan_cai out = {
        .version = version == 3 ? 3 : 2,
        .data = info->data,
        .shape = info->shape,
        .strides = info->flags & TSPAN_ROW_MAJOR ? NULL : info->strides,
        .stream = version == 3 ? info->stream : TSPAN_STREAM_UNSPECIFIED,
        .ndim = info->ndim,
        .readonly = (info->flags & TSPAN_READONLY) != 0,
        .dtype = info->dtype,
    };
    tsi_dtype_typestr(info->dtype, out.typestr);
    tsi_sized_write(cai, &out, sizeof out);
    return TSPAN_OK;
}
