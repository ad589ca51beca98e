/* A CUDA kernel as a function: its own arguments, and then the shape of the launch. */
#include <inttypes.h>

#include "frame.h"

enum { GRID, BLOCK, SHARED_BYTES, LAUNCH_ARGUMENTS };

static const tspan_ffi_parameter launch_parameters[LAUNCH_ARGUMENTS] = {
    [GRID] = {"grid", "", TSPAN_FFI_LIST, TSPAN_FFI_U32, 0, 0},
    [BLOCK] = {"block", "", TSPAN_FFI_LIST, TSPAN_FFI_U32, 0, 0},
    [SHARED_BYTES] = {"shared_bytes", "", TSPAN_FFI_U32, 0, 0, 0},
};

/* A number, or a list of up to three. */
static int32_t read_dimensions(const tspan_ffi_value *value, tsf_site *site, uint32_t sizes[3],
                               tspan_error *error) {
    const bool is_list = value->type == TSPAN_FFI_LIST;
    const tspan_ffi_value *items = is_list ? value->pointer : value;
    const int64_t count = is_list ? value->integer : 1;
    if (count < 1 || count > 3 || !items) {
        return tsf_site_fail(site, error, "must have from 1 to 3 numbers, not %" PRId64, count);
    }
    for (int64_t i = 0; i < 3; i++) {
        tsf_cell cell = {.u32 = 1};
        site->item = is_list ? i : -1;
        if (i < count) {
            TSF_TRY(tsf_value_store(&items[i], TSPAN_FFI_U32, site, &cell, error));
        }
        sizes[i] = cell.u32;
    }
    return TSPAN_OK;
}

int32_t tsf_kernel_read_launch(tsf_frame *f, tspan_error *error) {
    const int32_t first = f->function->declared_count;
    tsf_site sites[LAUNCH_ARGUMENTS];
    for (int32_t i = 0; i < LAUNCH_ARGUMENTS; i++) {
        sites[i] = (tsf_site){f->function, &launch_parameters[i], "argument", first + i, -1, NULL};
    }
    const tspan_ffi_value *values = f->arguments + first;
    tspan_launch *launch = &f->launch;
    tsf_cell bytes;
    TSF_TRY(read_dimensions(&values[GRID], &sites[GRID], launch->grid, error));
    TSF_TRY(read_dimensions(&values[BLOCK], &sites[BLOCK], launch->block, error));
    TSF_TRY(
        tsf_value_store(&values[SHARED_BYTES], TSPAN_FFI_U32, &sites[SHARED_BYTES], &bytes, error));
    launch->shared_bytes = bytes.u32;
    return TSPAN_OK;
}

static int32_t invoke(void *frame, int32_t device_id, tspan_stream stream, tspan_error *error) {
    tsf_frame *f = frame;
    tspan_ffi_function *function = (tspan_ffi_function *)f->function;
    const bool is_checked =
        atomic_load_explicit(&function->kernel_is_checked, memory_order_relaxed);
    void *addresses[TSPAN_FFI_MAX_PARAMETERS];
    int32_t sizes[TSPAN_FFI_MAX_PARAMETERS];
    for (int32_t i = 0; i < function->c_count; i++) {
        addresses[i] = &f->cells[i];
        sizes[i] = (int32_t)function->c_types[i]->size;
    }
    tspan_launch launch = f->launch;
    launch.size = sizeof launch;
    launch.device_id = device_id;
    launch.stream = stream;
    launch.argument_count = function->c_count;
    launch.arguments = addresses;
    launch.argument_sizes = is_checked ? NULL : sizes;
    const int32_t status = tspan_kernel_launch(function->kernel, &launch, error);
    if (status == TSPAN_OK && !is_checked) {
        atomic_store_explicit(&function->kernel_is_checked, true, memory_order_relaxed);
    }
    return status == TSPAN_INVALID
               ? tsf_error_prefix(error, status, function->info.name, function->info.signature)
               : status;
}

static bool suits_a_kernel(const tspan_ffi_function *function) {
    bool suits = function->c_result == &ffi_type_void && !function->stream_mask &&
                 function->declared_count + LAUNCH_ARGUMENTS <= TSPAN_FFI_MAX_PARAMETERS;
    for (int32_t i = 0; i < function->declared_count; i++) {
        const tspan_ffi_parameter *argument = &function->arguments[i];
        suits &= tsf_types[argument->type].dtype || argument->type == TSPAN_FFI_PTR ||
                 (argument->flags & TSPAN_FFI_ARRAY);
    }
    for (int32_t i = 0; i < function->info.result_count; i++) {
        suits &= function->result_arrays[i].dtype != 0;
    }
    return suits;
}

int32_t tsf_kernel_bind(tspan_ffi_function *function, tspan_module *module, tspan_error *error) {
    tspan_ffi_info *info = &function->info;
    if (!suits_a_kernel(function)) {
        return tsf_fail(
            error, TSPAN_INVALID,
            "%s: a kernel gives void, and takes up to 29 numbers, ptr and arrays beside "
            "its dims and `out` arrays, so it cannot be %s",
            info->name, info->signature);
    }
    TSF_TRY(tspan_module_find(module, info->name, &function->kernel, error));
    for (int32_t i = 0; i < LAUNCH_ARGUMENTS; i++) {
        function->argument_places[info->argument_count] = (tsf_place){.index = TSF_ABSENT};
        function->argument_arrays[info->argument_count] = (tspan_ffi_array){0};
        function->arguments[info->argument_count++] = launch_parameters[i];
    }
    info->flags |= TSPAN_FFI_KERNEL;
    function->device_type = TSPAN_CUDA;
    function->invoke = invoke;
    return TSPAN_OK;
}
