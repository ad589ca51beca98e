/* Checking tensors against a signature's array<...> and dim parameters. */
#include <inttypes.h>

#include "frame.h"

#define C_LAYOUT (TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED)

typedef struct name {
    char text[TSPAN_NAME_SIZE];
} name;

static name dtype_name(tspan_dtype dtype) {
    name named = {""};
    (void)tspan_dtype_name(dtype, named.text, NULL);
    return named;
}

static name device_name(const tspan_info *info) {
    name named = {""};
    (void)tspan_device_name(info->device_type, info->device_id, named.text, NULL);
    return named;
}

static tsf_site argument_site(const tsf_frame *f, int32_t i) {
    return (tsf_site){f->function, &f->function->arguments[i], "argument", i, -1, NULL};
}

/* The argument that gives a dim is the first to name it, so its rank has been checked by now. */
static int64_t extent_size(tsf_frame *f, const tspan_ffi_extent *extent) {
    return extent->argument < 0 ? extent->size
                                : f->arrays[extent->argument].info->shape[extent->axis];
}

/* ---- Types and shapes ---------------------------------------------------------------------- */

__attribute__((cold)) static int32_t fail_extent(tsf_frame *f, const tspan_ffi_extent *extent,
                                                 int32_t axis, int64_t size, const tsf_site *site,
                                                 tspan_error *error) {
    if (extent->argument < 0) {
        return tsf_site_fail(site, error, "has the extent %" PRId64 " on axis %d, not %" PRId64,
                             size, axis, extent->size);
    }
    const char *source = f->function->arguments[extent->argument].name;
    return tsf_site_fail(site, error,
                         "has the extent %" PRId64 " on axis %d, but %.80s is %" PRId64
                         ", from axis %d of argument %d%s%.80s%s",
                         size, axis, extent->name, extent_size(f, extent), extent->axis,
                         extent->argument + 1, *source ? " (" : "", source, *source ? ")" : "");
}

static inline int32_t check_shape(tsf_frame *f, const tspan_ffi_array *array,
                                  const tspan_info *info, const tsf_site *site,
                                  tspan_error *error) {
    if (info->dtype != array->dtype) {
        return tsf_site_fail(site, error, "must have the dtype %s, not %s",
                             dtype_name(array->dtype).text, dtype_name(info->dtype).text);
    }
    if (info->ndim != array->ndim) {
        return tsf_site_fail(site, error, "must have rank %d, not %d", array->ndim, info->ndim);
    }
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        if (info->shape[axis] != extent_size(f, &array->extents[axis])) {
            return fail_extent(f, &array->extents[axis], axis, info->shape[axis], site, error);
        }
    }
    return TSPAN_OK;
}

static int32_t pack_dim(tsf_frame *f, const tsf_dim *dim, tspan_error *error) {
    const int64_t size = extent_size(f, &dim->source);
    if ((uint64_t)size > tsf_type_largest(dim->type)) {
        const tsf_site site = argument_site(f, dim->source.argument);
        return tsf_site_fail(
            &site, error, "has the extent %" PRId64 " on axis %d, which dim<%s> %.80s cannot hold",
            size, dim->source.axis, tspan_ffi_type_name(dim->type), dim->source.name);
    }
    tsf_cell_set(&f->cells[dim->index], tsf_types[dim->type].c_type->size, (uint64_t)size);
    return TSPAN_OK;
}

int32_t tsf_arrays_import(tsf_frame *f, tspan_error *error) {
    const tspan_ffi_function *function = f->function;
    TSF_EACH_BIT(i, function->array_mask) {
        const tsf_site site = argument_site(f, (int32_t)i);
        TSF_TRY(tsf_operand_import(f, &f->arguments[i], &site, &f->arrays[i], error));
        TSF_TRY(check_shape(f, &function->argument_arrays[i], f->arrays[i].info, &site, error));
    }
    for (int32_t i = 0; i < function->dim_count; i++) {
        TSF_TRY(pack_dim(f, &function->dims[i], error));
    }
    return TSPAN_OK;
}

/* ---- Devices and memory -------------------------------------------------------------------- */

int32_t tsf_check_device(const tsf_frame *f, const tspan_info *info, const tsf_site *site,
                         tspan_error *error) {
    if (f->device_type == TSPAN_CPU) {
        return info->device_type != TSPAN_CUDA
                   ? TSPAN_OK
                   : tsf_site_fail(site, error,
                                   "is on the device %s, but the call runs on the cpu; copy it "
                                   "there, or declare a function for the GPU with a `stream`",
                                   device_name(info).text);
    }
    const tspan_info *first = tspan_tensor_info(f->tensors[0]);
    const bool is_on_gpu = tsf_is_on_gpu(info);
    if (is_on_gpu ? info->device_id == first->device_id
                  : info->device_type == TSPAN_PINNED && info != first) {
        return TSPAN_OK;
    }
    return tsf_site_fail(site, error, "is on the device %s, but the call runs on %s; copy it there",
                         device_name(info).text, info == first ? "cuda" : device_name(first).text);
}

/* Makes an operand fit, and passes its address as the C parameter `index`. */
static inline int32_t place(tsf_frame *f, tsf_operand *operand, int32_t index, bool is_written,
                            const tsf_site *site, tspan_error *error) {
    const uint32_t needs = C_LAYOUT | (is_written ? TSPAN_NEED_WRITABLE : 0);
    if (operand->info->device_type != TSPAN_CPU || f->device_type != TSPAN_CPU) {
        TSF_TRY(tsf_check_device(f, operand->info, site, error));
    }
    TSF_TRY(tsf_operand_require(f, needs, site, operand, error));
    f->cells[index].pointer = operand->info->data;
    return TSPAN_OK;
}

/* Nothing else has seen new memory, so its owner is told of no write. */
static int32_t allocate_output(tsf_frame *f, int32_t result, const tsf_site *site,
                               tspan_error *error) {
    const tspan_ffi_array *array = &f->function->result_arrays[result];
    int64_t shape[TSPAN_MAX_NDIM];
    for (int32_t axis = 0; axis < array->ndim; axis++) {
        shape[axis] = extent_size(f, &array->extents[axis]);
    }
    tsf_output *output = &f->made[f->made_count];
    const int32_t status =
        tsf_output_allocate(f, f->device_type, shape, array->ndim, array->dtype, output, error);
    if (status != TSPAN_OK) {
        return tsf_site_prefix(site, status, error);
    }
    f->made_count++;
    TSF_TRY(tsf_operand_add(f, tspan_tensor_retain(output->tensor), &f->out_arrays[result], error));
    f->cells[f->function->result_places[result].index].pointer = f->out_arrays[result].info->data;
    return TSPAN_OK;
}

static int32_t place_outputs(tsf_frame *f, tspan_error *error) {
    const tspan_ffi_function *function = f->function;
    const tspan_ffi_value *given = f->options->outputs;
    for (int32_t i = 0, position = 0; i < function->info.result_count; i++) {
        const tspan_ffi_array *array = &function->result_arrays[i];
        if (!array->dtype) {
            continue;
        }
        tsf_operand *operand = &f->out_arrays[i];
        const tsf_site site = {function, &function->results[i], "output", position++, -1, NULL};
        if (given) {
            TSF_TRY(tsf_operand_import(f, given++, &site, operand, error));
            TSF_TRY(check_shape(f, array, operand->info, &site, error));
            TSF_TRY(place(f, operand, function->result_places[i].index, true, &site, error));
        } else {
            TSF_TRY(allocate_output(f, i, &site, error));
        }
    }
    return TSPAN_OK;
}

int32_t tsf_arrays_place(tsf_frame *f, tspan_error *error) {
    const tspan_ffi_function *function = f->function;
    if (!function->device_type && f->tensor_count > 0 &&
        tsf_is_on_gpu(tspan_tensor_info(f->tensors[0]))) {
        f->device_type = TSPAN_CUDA;
    }
    TSF_EACH_BIT(i, function->array_mask) {
        const tsf_site site = argument_site(f, (int32_t)i);
        TSF_TRY(place(f, &f->arrays[i], function->argument_places[i].index,
                      site.parameter->flags & TSPAN_FFI_WRITTEN, &site, error));
    }
    return function->info.result_count > 0 ? place_outputs(f, error) : TSPAN_OK;
}
