/* DLPack, versioned and legacy, in both directions. */
#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "base/error.h"
#include "handover/handover.h"
#include "tensor/dtype.h"
#include "tensor/pending.h"
#include "tensor/release.h"

/* The version whose every type and rule is handled here, whatever header the build found. */
static const DLPackVersion written_version = {1, 3};

static inline int32_t import_tensor(const DLTensor *source, const tspan_owner *owner,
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
    TSI_TRY(tsi_tensor_create(&buffer, TSI_ITEMS, owner, tensor, error));
    tsi_collect_some();
    return TSPAN_OK;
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
    /* A later minor version only adds what an older consumer can do without. */
    if (TSI_UNLIKELY(managed->flags & ~known) && managed->version.minor <= written_version.minor) {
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
    (*tensor)->managed = (tsi_deleter){managed, managed->deleter ? call_deleter : NULL};
    return TSPAN_OK;
}

int32_t tspan_tensor_from_dlpack_legacy(DLManagedTensor *managed, const tspan_owner *owner,
                                        tspan_tensor **tensor, tspan_error *error) {
    if (TSI_UNLIKELY(!managed || !tensor)) {
        return tsi_fail_null(error, managed ? "tensor" : "managed");
    }
    TSI_TRY(import_tensor(&managed->dl_tensor, owner, tensor, error));
    (*tensor)->managed = (tsi_deleter){managed, managed->deleter ? call_legacy_deleter : NULL};
    return TSPAN_OK;
}

/* Either struct and its axes, which are copies because consumers may write to them. The struct's
 * `manager_ctx` is the tensor. */
typedef struct export_block {
    union {
        DLManagedTensorVersioned versioned;
        DLManagedTensor legacy;
    } as;
    void (*release)(tspan_tensor *);
    bool is_in_tensor;
    int64_t axes[];
} export_block;

_Static_assert(sizeof(export_block) <= TSI_EXPORT_HEAD, "it must fit in a tensor's export buffer");

static inline export_block *create_export(tspan_tensor *tensor) {
    export_block *made = tsi_tensor_take_export_buffer(tensor);
    const bool is_in_tensor = made != NULL;
    if (!made) {
        made = malloc(sizeof *made + tsi_axes_size(tensor->info.ndim));
    }
    if (made) {
        made->is_in_tensor = is_in_tensor;
        made->release = tspan_tensor_release;
    }
    return made;
}

static inline void delete_export(export_block *exported, tspan_tensor *tensor) {
    void (*release)(tspan_tensor *) = exported->release;
    if (exported->is_in_tensor) {
        tsi_tensor_return_export_buffer(tensor);
    } else {
        free(exported);
    }
    release(tensor);
}

static void delete_versioned(DLManagedTensorVersioned *managed) {
    delete_export((export_block *)managed, managed->manager_ctx);
}

static void delete_legacy(DLManagedTensor *managed) {
    delete_export((export_block *)managed, managed->manager_ctx);
}

static inline void describe(const tspan_info *info, int64_t *axes, DLTensor *out) {
    const int32_t ndim = info->ndim;
    for (int32_t axis = 0; axis < ndim; axis++) {
        axes[axis] = info->shape[axis];
        axes[ndim + axis] = info->strides[axis] / info->item_size;
    }
    *out = (DLTensor){
        .data = info->data,
        .device = {(DLDeviceType)info->device_type, info->device_id},
        .ndim = ndim,
        .dtype = {tsi_dtype_code(info->dtype), tsi_dtype_bits(info->dtype),
                  tsi_dtype_lanes(info->dtype)},
        .shape = axes,
        .strides = axes + ndim,
    };
}

/* A tensor that is ready to be described, and the struct that will hold its reference. */
typedef struct prepared_export {
    tspan_tensor *tensor;
    export_block *block;
    bool copied;
} prepared_export;

static __attribute__((noinline)) int32_t
prepare_as_asked(tspan_tensor *source, const tspan_request *given, uint32_t needs,
                 const char *consumer, prepared_export *ready, tspan_error *error) {
    tsi_handover handover;
    TSI_TRY(tsi_handover_begin(&handover, given, consumer, error));
    handover.request.flags = (handover.request.flags | needs) & ~TSPAN_KEEP_ENCODING;
    handover.is_export = true;
    int32_t status = tsi_handover_run(&handover, source, &ready->tensor, error);
    ready->copied = handover.copied;
    if (status == TSPAN_OK && !(ready->block = create_export(ready->tensor))) {
        tspan_tensor_release(ready->tensor);
        status = tsi_fail_memory(error, "a DLPack struct");
    }
    if (status == TSPAN_OK && (handover.request.flags & TSPAN_RELEASE_LATER)) {
        ready->block->release = tspan_tensor_release_later;
    }
    return tsi_handover_end(&handover, status);
}

/* With no request, a tensor that the struct can describe goes as it is. */
static inline int32_t prepare(tspan_tensor *source, const tspan_request *given, uint32_t needs,
                              const char *consumer, prepared_export *ready, tspan_error *error) {
    const uint32_t awkward = TSI_ENCODING | (needs & TSPAN_NEED_WRITABLE ? TSPAN_READONLY : 0);
    if (given || (source->info.flags & awkward) || (source->traits & TSI_HAS_PARTIAL_STRIDE) ||
        tsi_any_pending()) {
        return prepare_as_asked(source, given, needs, consumer, ready, error);
    }
    *ready = (prepared_export){source, create_export(source), false};
    if (TSI_UNLIKELY(!ready->block)) {
        return tsi_fail_memory(error, "a DLPack struct");
    }
    tspan_tensor_retain(source);
    return TSPAN_OK;
}

int32_t tspan_tensor_to_dlpack(tspan_tensor *source, const tspan_request *request,
                               DLManagedTensorVersioned **managed, tspan_error *error) {
    if (TSI_UNLIKELY(!source || !managed)) {
        return tsi_fail_null(error, source ? "managed" : "source");
    }
    prepared_export ready;
    TSI_TRY(prepare(source, request, TSPAN_NEED_ITEM_STRIDES, "DLPack", &ready, error));
    const tspan_info *info = &ready.tensor->info;
    DLManagedTensorVersioned *out = &ready.block->as.versioned;
    out->version = written_version;
    out->manager_ctx = ready.tensor;
    out->deleter = delete_versioned;
    out->flags = (info->flags & TSPAN_READONLY ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                 (ready.copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
    describe(info, ready.block->axes, &out->dl_tensor);
    *managed = out;
    return TSPAN_OK;
}

int32_t tspan_tensor_to_dlpack_legacy(tspan_tensor *source, const tspan_request *request,
                                      DLManagedTensor **managed, tspan_error *error) {
    if (TSI_UNLIKELY(!source || !managed)) {
        return tsi_fail_null(error, source ? "managed" : "source");
    }
    prepared_export ready;
    TSI_TRY(prepare(source, request, TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_WRITABLE,
                    "DLPack before 1.0", &ready, error));
    DLManagedTensor *out = &ready.block->as.legacy;
    out->manager_ctx = ready.tensor;
    out->deleter = delete_legacy;
    describe(&ready.tensor->info, ready.block->axes, &out->dl_tensor);
    *managed = out;
    return TSPAN_OK;
}
