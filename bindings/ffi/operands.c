/* The tensors of a call: importing them, making them fit, and giving new ones back. */
#include <stdio.h>
#include <string.h>

#include "frame.h"

static tspan_request request_of(const tsf_frame *f, uint32_t flags) {
    return (tspan_request){.size = sizeof(tspan_request),
                           .flags = flags,
                           .unlock = f->options->unlock,
                           .relock = f->options->relock};
}

int32_t tsf_operand_add(tsf_frame *f, tspan_tensor *tensor, tsf_operand *operand,
                        tspan_error *error) {
    if (f->tensor_count == TSPAN_CALL_MAX_TENSORS) {
        tspan_tensor_release(tensor);
        return tsf_fail(error, TSPAN_INVALID, "%s was given more than %d tensors",
                        f->function->info.name, TSPAN_CALL_MAX_TENSORS);
    }
    *operand = (tsf_operand){tensor, tspan_tensor_info(tensor), f->tensor_count};
    f->tensors[f->tensor_count++] = tensor;
    return TSPAN_OK;
}

static inline int32_t import_through(tsf_frame *f, tspan_bridge *bridge, void *object,
                                     uint32_t flags, tspan_tensor **tensor, tspan_error *error) {
    const tspan_request request = request_of(f, flags);
    if (f->tensor_count == 0) {
        f->bridge = bridge;
    }
    return tspan_bridge_import(bridge, object, &request, tensor, error);
}

/* An object's bridge is only a guess if it is a fallback, as "python" is for every result of a
 * Python call, or if it disowns the object. */
static int32_t import_object(tsf_frame *f, const tspan_ffi_value *value, uint32_t flags,
                             tspan_tensor **tensor, tspan_error *error) {
    tspan_bridge *bridge = value->bridge;
    const tspan_bridge_table *table = tspan_bridge_describe(bridge);
    int32_t status = TSPAN_NOT_A_TENSOR;
    if (!(table->flags & TSPAN_BRIDGE_FALLBACK)) {
        status = import_through(f, bridge, value->pointer, flags, tensor, error);
    }
    if (status == TSPAN_NOT_A_TENSOR) {
        TSF_TRY(tspan_bridge_find(table->kind, value->pointer, &bridge, error));
        status = import_through(f, bridge, value->pointer, flags, tensor, error);
    }
    return status;
}

#define COPY_IT "writes to a temporary copy would be lost, so copy it yourself and pass that"

/* An import is denied a copy only if the function may write. So that way out is replaced. */
static int32_t fail_import(const tsf_site *site, int32_t status, tspan_error *error) {
    const char *way_out = strrchr(error->message, ';');
    if (status == TSPAN_REFUSED && way_out && error->code > 0 &&
        error->code <= TSPAN_REASON_DTYPE) {
        char cause[sizeof error->message];
        snprintf(cause, sizeof cause, "%.*s", (int)(way_out - error->message), error->message);
        tsf_error_set(error, status, "%s; " COPY_IT, cause);
    }
    return tsf_site_prefix(site, status, error);
}

int32_t tsf_operand_import(tsf_frame *f, const tspan_ffi_value *value, const tsf_site *site,
                           tsf_operand *operand, tspan_error *error) {
    tspan_tensor *tensor;
    if (value->type == TSPAN_FFI_OBJECT && value->pointer && value->bridge) {
        const bool is_only_read = site->parameter->flags == TSPAN_FFI_ARRAY;
        const uint32_t flags = TSPAN_KEEP_ENCODING | (f->options->flags & TSPAN_DETACH) |
                               (is_only_read ? TSPAN_IMPORT_MAY_COPY : 0);
        const int32_t status = import_object(f, value, flags, &tensor, error);
        if (status != TSPAN_OK) {
            return fail_import(site, status, error);
        }
    } else if (value->type == TSPAN_FFI_TENSOR && value->pointer) {
        tensor = tspan_tensor_retain(value->pointer);
    } else {
        const bool is_null = value->type == TSPAN_FFI_TENSOR || value->type == TSPAN_FFI_OBJECT;
        return tsf_site_fail(site, error, "must be a tensor, not %s",
                             tspan_ffi_type_name(is_null ? TSPAN_FFI_NULL : value->type));
    }
    return tsf_operand_add(f, tensor, operand, error);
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
    tsf_error_set(error, TSPAN_REFUSED, "%s; " COPY_IT, problem);
    return tsf_site_prefix(site, TSPAN_REFUSED, error);
}

int32_t tsf_operand_replace(tsf_frame *f, uint32_t needs, const tsf_site *site,
                            tsf_operand *operand, tspan_error *error) {
    const bool is_written = needs & TSPAN_NEED_WRITABLE;
    tspan_request request = request_of(f, needs);
    request.copy = is_written ? TSPAN_COPY_NEVER : TSPAN_COPY_IF_NEEDED;
    request.device_type = f->device_type == TSPAN_CPU ? TSPAN_CPU : 0;
    tspan_tensor *fitting;
    const int32_t status = tspan_tensor_require(operand->tensor, &request, &fitting, error);
    if (status != TSPAN_OK) {
        return status == TSPAN_REFUSED && is_written ? refuse_write(site, error)
                                                     : tsf_site_prefix(site, status, error);
    }
    if (fitting == operand->tensor) {
        tspan_tensor_release(fitting);
        return TSPAN_OK;
    }
    return tsf_operand_add(f, fitting, operand, error);
}

/* A fallback bridge stands for a protocol, and has no framework that could make a result. */
static tspan_bridge *bridge_of_outputs(const tsf_frame *f) {
    const tspan_bridge_table *table = tspan_bridge_describe(f->bridge);
    return table && table->export_tensor && !(table->flags & TSPAN_BRIDGE_FALLBACK) ? f->bridge
                                                                                    : NULL;
}

int32_t tsf_output_allocate(const tsf_frame *f, int32_t device_type, const int64_t *shape,
                            int32_t ndim, tspan_dtype dtype, tsf_output *output,
                            tspan_error *error) {
    return tspan_call_allocate(f->tensor_count > 0 ? f->tensors[0] : NULL, bridge_of_outputs(f),
                               device_type, shape, ndim, dtype, &output->tensor, &output->object,
                               error);
}

int32_t tsf_output_give(const tsf_frame *f, tsf_output *output, tspan_ffi_value *value,
                        tspan_error *error) {
    if (!bridge_of_outputs(f)) {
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
