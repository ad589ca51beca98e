/* The tensors of a call: importing them, making them fit, and giving new ones back. */
#include "frame.h"

#define ENCODING (TSPAN_BYTESWAPPED | TSPAN_CONJUGATED | TSPAN_NEGATED)

static tspan_request request_of(const tsf_frame *f, uint32_t flags) {
    return (tspan_request){.size = sizeof(tspan_request),
                           .flags = flags,
                           .unlock = f->options->unlock,
                           .relock = f->options->relock};
}

/* Takes the reference, on failure too. */
static int32_t add(tsf_frame *f, tspan_tensor *tensor, tspan_error *error) {
    if (f->tensor_count == TSPAN_CALL_MAX_TENSORS) {
        tspan_tensor_release(tensor);
        return tsf_fail(error, TSPAN_INVALID, "%s was given more than %d tensors",
                        f->function->info.name, TSPAN_CALL_MAX_TENSORS);
    }
    f->tensors[f->tensor_count++] = tensor;
    return TSPAN_OK;
}

/* A fallback bridge stands for a protocol, and has no framework that could make a result. */
static bool makes_objects(const tspan_bridge *bridge) {
    const tspan_bridge_table *table = tspan_bridge_describe(bridge);
    return table->export_tensor && !(table->flags & TSPAN_BRIDGE_FALLBACK);
}

/* A fallback's object may be one that another bridge knows better: the bridge "python" gives every
 * result of a Python call so. */
static int32_t import_object(tsf_frame *f, const tspan_ffi_value *value, tspan_tensor **tensor,
                             tspan_error *error) {
    tspan_bridge *bridge = value->bridge;
    if (tspan_bridge_describe(bridge)->flags & TSPAN_BRIDGE_FALLBACK) {
        TSF_TRY(tspan_bridge_find(tspan_bridge_kind(bridge), value->pointer, &bridge, error));
    }
    const tspan_request request =
        request_of(f, TSPAN_KEEP_ENCODING | (f->options->flags & TSPAN_DETACH));
    TSF_TRY(tspan_bridge_import(bridge, value->pointer, &request, tensor, error));
    if (f->tensor_count == 0 && makes_objects(bridge)) {
        f->bridge = bridge;
    }
    return TSPAN_OK;
}

int32_t tsf_operand_import(tsf_frame *f, const tspan_ffi_value *value, const tsf_site *site,
                           tspan_tensor **tensor, tspan_error *error) {
    if (value->type == TSPAN_FFI_OBJECT && value->pointer && value->bridge) {
        const int32_t status = import_object(f, value, tensor, error);
        if (status != TSPAN_OK) {
            return tsf_site_prefix(site, status, error);
        }
    } else if (value->type == TSPAN_FFI_TENSOR && value->pointer) {
        *tensor = tspan_tensor_retain(value->pointer);
    } else {
        return tsf_site_fail(
            site, error, "must be a tensor, not %s",
            tspan_ffi_type_name(value->type == TSPAN_FFI_TENSOR ? 0 : value->type));
    }
    return add(f, *tensor, error);
}

/* The core's way out is a copy, whose writes would be lost. */
static int32_t refuse_write(const tsf_site *site, tspan_error *error) {
    const char *problem = NULL;
    switch (error->code) {
    case TSPAN_REASON_READONLY:
        problem = "it is read-only, and the function needs it writable";
        break;
    case TSPAN_REASON_ENCODING:
        problem = "it is byte-swapped, or lazily conjugated or negated, and the function needs "
                  "plain values";
        break;
    case TSPAN_REASON_STRIDES:
        problem = "it is strided, and the function needs it dense and row-major";
        break;
    case TSPAN_REASON_ALIGNMENT:
        problem = "it is misaligned, and the function needs it aligned for its type";
        break;
    default:
        return tsf_site_prefix(site, TSPAN_REFUSED, error);
    }
    tsf_error_set(error, TSPAN_REFUSED,
                  "%s; writes to a temporary copy would be lost, so copy it yourself and pass that",
                  problem);
    return tsf_site_prefix(site, TSPAN_REFUSED, error);
}

/* True for most tensors that need nothing, which saves asking the core. */
static bool is_plain(const tsf_frame *f, const tspan_info *info, uint32_t needs) {
    const uint32_t matter =
        ENCODING | TSPAN_ROW_MAJOR | (needs & TSPAN_NEED_WRITABLE ? TSPAN_READONLY : 0);
    const uint64_t size = (uint64_t)info->item_size;
    return (info->flags & matter) == TSPAN_ROW_MAJOR && info->device_type == f->device_type &&
           ((uintptr_t)info->data & ((size & -size) - 1)) == 0;
}

static int32_t replace(tsf_frame *f, uint32_t needs, const tsf_site *site, tspan_tensor **tensor,
                       tspan_error *error) {
    const bool is_written = needs & TSPAN_NEED_WRITABLE;
    tspan_request request = request_of(f, needs);
    request.copy = is_written ? TSPAN_COPY_NEVER : TSPAN_COPY_IF_NEEDED;
    request.device_type = f->device_type == TSPAN_CPU ? TSPAN_CPU : 0;
    tspan_tensor *fitting;
    const int32_t status = tspan_tensor_require(*tensor, &request, &fitting, error);
    if (status != TSPAN_OK) {
        return status == TSPAN_REFUSED && is_written ? refuse_write(site, error)
                                                     : tsf_site_prefix(site, status, error);
    }
    if (fitting == *tensor) {
        tspan_tensor_release(fitting);
        return TSPAN_OK;
    }
    *tensor = fitting;
    return add(f, fitting, error);
}

int32_t tsf_operand_require(tsf_frame *f, uint32_t needs, const tsf_site *site,
                            tspan_tensor **tensor, tspan_error *error) {
    if (!is_plain(f, tspan_tensor_info(*tensor), needs)) {
        TSF_TRY(replace(f, needs, site, tensor, error));
    }
    for (int32_t i = 0; (needs & TSPAN_NEED_WRITABLE) && i < f->tensor_count; i++) {
        f->written |= (uint64_t)(f->tensors[i] == *tensor) << i;
    }
    return TSPAN_OK;
}

int32_t tsf_output_allocate(const tsf_frame *f, int32_t device_type, const int64_t *shape,
                            int32_t ndim, tspan_dtype dtype, tsf_output *output,
                            tspan_error *error) {
    return tspan_call_allocate(f->tensor_count > 0 ? f->tensors[0] : NULL, f->bridge, device_type,
                               shape, ndim, dtype, &output->tensor, &output->object, error);
}

int32_t tsf_output_give(const tsf_frame *f, tsf_output *output, tspan_ffi_value *value,
                        tspan_error *error) {
    if (!f->bridge) {
        *value = (tspan_ffi_value){.type = TSPAN_FFI_TENSOR,
                                   .pointer = tspan_tensor_retain(output->tensor)};
        return TSPAN_OK;
    }
    if (!output->object) {
        tspan_request request = request_of(f, 0);
        request.copy = TSPAN_COPY_IF_NEEDED;
        TSF_TRY(tspan_bridge_export(f->bridge, output->tensor, &request, &output->object, error));
    }
    *value =
        (tspan_ffi_value){.type = TSPAN_FFI_OBJECT, .pointer = output->object, .bridge = f->bridge};
    output->object = NULL;
    return TSPAN_OK;
}

void tsf_operands_release(tsf_frame *f) {
    for (int32_t i = 0; i < f->tensor_count; i++) {
        tspan_tensor_release(f->tensors[i]);
    }
    for (int32_t i = 0; i < f->made_count; i++) {
        tspan_tensor_release(f->made[i].tensor);
        tspan_bridge_release(f->bridge, f->made[i].object);
    }
}
