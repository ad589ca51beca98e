/* DLPack, versioned and legacy, in both directions. */
#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "base/error.h"
#include "convert/request.h"
#include "tensor/device.h"

/* The version whose every type and rule is handled here, whatever header the build found. */
static const DLPackVersion written_version = {1, 3};

static int32_t import_tensor(const DLTensor *source, const tspan_owner *owner,
                             tspan_tensor **tensor, tspan_error *error) {
    uintptr_t address = (uintptr_t)source->data;
    if (TSI_UNLIKELY(address && __builtin_add_overflow(address, source->byte_offset, &address))) {
        return tsi_fail(error, TSPAN_INVALID, "`byte_offset` takes `data` past the address space");
    }
    const tspan_buffer buffer = {
        .size = sizeof buffer,
        .ndim = source->ndim,
        .data = (void *)address,
        .shape = source->shape,
        .strides = source->strides,
        .dtype = tsi_dtype_make(source->dtype.code, source->dtype.bits, source->dtype.lanes),
        .device_type = (int32_t)source->device.device_type,
        .device_id = source->device.device_id,
    };
    if (TSI_UNLIKELY(buffer.device_type == 0)) {
        return tsi_device_check(buffer.device_type, buffer.device_id, false, error);
    }
    tsi_collect_some();
    return tsi_tensor_create(&buffer, tspan_dtype_size(buffer.dtype), owner, tensor, error);
}

static void call_deleter(void *context) {
    DLManagedTensorVersioned *managed = context;
    managed->deleter(managed);
}

static void call_legacy_deleter(void *context) {
    DLManagedTensor *managed = context;
    managed->deleter(managed);
}

static int32_t check_header(const DLManagedTensorVersioned *managed, tspan_error *error) {
    const uint64_t known = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED |
                           DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
    if (TSI_UNLIKELY(managed->version.major != written_version.major)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "DLPack `version` is %u.%u, and tensorspan reads 1.x; ask the producer for "
                        "that version",
                        managed->version.major, managed->version.minor);
    }
    if (TSI_UNLIKELY(managed->flags & ~known)) {
        return tsi_fail(error, TSPAN_INVALID, "DLPack `flags` has the unknown bits 0x%llx",
                        (unsigned long long)(managed->flags & ~known));
    }
    if (TSI_UNLIKELY((managed->flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) &&
                     managed->dl_tensor.dtype.bits < 8)) {
        return tsi_fail(
            error, TSPAN_REFUSED,
            "DLPack `flags` says that the sub-byte `dtype` is padded; pack it in lanes, "
            "or view it as uint8");
    }
    return TSPAN_OK;
}

int32_t tspan_tensor_from_dlpack(DLManagedTensorVersioned *managed, const tspan_owner *owner,
                                 tspan_tensor **tensor, tspan_error *error) {
    if (TSI_UNLIKELY(!managed || !tensor)) {
        return tsi_fail_null(error, managed ? "tensor" : "managed");
    }
    TSI_TRY(check_header(managed, error));
    TSI_TRY(import_tensor(&managed->dl_tensor, owner, tensor, error));
    if (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) {
        (*tensor)->info.flags |= TSPAN_READONLY;
    }
    (*tensor)->managed = (tsi_keeper){managed, managed->deleter ? call_deleter : NULL};
    return TSPAN_OK;
}

int32_t tspan_tensor_from_dlpack_legacy(DLManagedTensor *managed, const tspan_owner *owner,
                                        tspan_tensor **tensor, tspan_error *error) {
    if (TSI_UNLIKELY(!managed || !tensor)) {
        return tsi_fail_null(error, managed ? "tensor" : "managed");
    }
    TSI_TRY(import_tensor(&managed->dl_tensor, owner, tensor, error));
    (*tensor)->managed = (tsi_keeper){managed, managed->deleter ? call_legacy_deleter : NULL};
    return TSPAN_OK;
}

/* One allocation holds either struct and its axes, which are copies because consumers may write to
 * them. */
typedef struct parcel {
    union {
        DLManagedTensorVersioned versioned;
        DLManagedTensor legacy;
    } as;
    tspan_tensor *tensor;
    void (*release)(tspan_tensor *);
    bool copied;
    int64_t axes[];
} parcel;

static void delete_export(parcel *exported) {
    tspan_tensor *tensor = exported->tensor;
    void (*release)(tspan_tensor *) = exported->release;
    free(exported);
    release(tensor);
}

static void delete_versioned(DLManagedTensorVersioned *managed) {
    delete_export(managed->manager_ctx);
}

static void delete_legacy(DLManagedTensor *managed) {
    delete_export(managed->manager_ctx);
}

static inline void describe(parcel *exported, DLTensor *out) {
    const tspan_info *info = &exported->tensor->info;
    int64_t *strides = exported->axes + info->ndim;
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        exported->axes[axis] = info->shape[axis];
        strides[axis] = info->strides[axis] / info->item_size;
    }
    *out = (DLTensor){
        .data = info->data,
        .device = {(DLDeviceType)info->device_type, info->device_id},
        .ndim = info->ndim,
        .dtype = {tsi_dtype_code(info->dtype), tsi_dtype_bits(info->dtype),
                  tsi_dtype_lanes(info->dtype)},
        .shape = exported->axes,
        .strides = strides,
    };
}

static inline int32_t start_export(tspan_tensor *source, const tspan_request *given, uint32_t needs,
                                   const char *consumer, parcel **exported, tspan_error *error) {
    tspan_request request;
    TSI_TRY(tsi_request_read(given, &request, error));
    request.flags = (request.flags | needs) & ~TSPAN_KEEP_ENCODING;
    parcel *made = malloc(sizeof *made + 2 * sizeof *made->axes * (size_t)source->info.ndim);
    if (TSI_UNLIKELY(!made)) {
        return tsi_fail_memory(error, "a DLPack struct");
    }
    tsi_handover handover = {.consumer = consumer};
    const int32_t status = tsi_require(source, &request, &handover, &made->tensor, error);
    if (TSI_UNLIKELY(status != TSPAN_OK)) {
        free(made);
        return status;
    }
    tsi_handover_end(&handover, &request, TSPAN_OK);
    made->copied = handover.copied;
    made->release =
        request.flags & TSPAN_RELEASE_LATER ? tspan_tensor_release_later : tspan_tensor_release;
    *exported = made;
    return TSPAN_OK;
}

int32_t tspan_tensor_to_dlpack(tspan_tensor *source, const tspan_request *request,
                               DLManagedTensorVersioned **managed, tspan_error *error) {
    if (TSI_UNLIKELY(!source || !managed)) {
        return tsi_fail_null(error, source ? "managed" : "source");
    }
    parcel *exported;
    TSI_TRY(start_export(source, request, TSPAN_NEED_ITEM_STRIDES, "DLPack", &exported, error));
    DLManagedTensorVersioned *out = &exported->as.versioned;
    out->version = written_version;
    out->manager_ctx = exported;
    out->deleter = delete_versioned;
    out->flags =
        (exported->tensor->info.flags & TSPAN_READONLY ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
        (exported->copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
    describe(exported, &out->dl_tensor);
    *managed = out;
    return TSPAN_OK;
}

int32_t tspan_tensor_to_dlpack_legacy(tspan_tensor *source, const tspan_request *request,
                                      DLManagedTensor **managed, tspan_error *error) {
    if (TSI_UNLIKELY(!source || !managed)) {
        return tsi_fail_null(error, source ? "managed" : "source");
    }
    parcel *exported;
    TSI_TRY(start_export(source, request, TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_WRITABLE,
                         "DLPack before 1.0", &exported, error));
    DLManagedTensor *out = &exported->as.legacy;
    out->manager_ctx = exported;
    out->deleter = delete_legacy;
    describe(exported, &out->dl_tensor);
    *managed = out;
    return TSPAN_OK;
}
