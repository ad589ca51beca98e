/* A checked call through libffi. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "frame.h"

void *tsf_frame_allocate(tsf_frame *f, int64_t cells) {
    if (cells <= (int64_t)TSF_SCRATCH_CELLS - f->scratch_used) {
        tsf_cell *room = f->scratch + f->scratch_used;
        f->scratch_used += cells;
        return room;
    }
    tsf_cell *block = calloc((size_t)cells + 1, sizeof *block);
    if (!block) {
        return NULL;
    }
    block->pointer = f->blocks;
    f->blocks = block;
    return block + 1;
}

static void free_blocks(tsf_cell *block) {
    while (block) {
        tsf_cell *next = block->pointer;
        free(block);
        block = next;
    }
}

static int32_t pack_items(tsf_frame *f, const tspan_ffi_value *list, tsf_site *site, tsf_cell *cell,
                          tspan_error *error) {
    const int32_t type = site->parameter->item_type;
    const size_t size = tsf_types[type].c_type->size;
    const tspan_ffi_value *items = list->pointer;
    char *packed = tsf_frame_allocate(f, list->integer);
    if (!packed) {
        return tsf_fail_memory(error, "a list argument");
    }
    for (site->item = 0; site->item < list->integer; site->item++) {
        tsf_cell item;
        TSF_TRY(tsf_value_store(&items[site->item], type, site, &item, error));
        memcpy(packed + (size_t)site->item * size, &item, size);
    }
    site->item = -1;
    cell->pointer = packed;
    return TSPAN_OK;
}

/* Bytes, a buffer or a list: a pointer and, unless the size is fixed, a count. */
static int32_t pack_span(tsf_frame *f, const tspan_ffi_value *value, const tsf_place *place,
                         tsf_site *site, tspan_error *error) {
    const tspan_ffi_parameter *parameter = site->parameter;
    const bool lends_bytes = parameter->type == TSPAN_FFI_BYTES &&
                             (value->type == TSPAN_FFI_BUFFER || value->type == TSPAN_FFI_STR);
    if (value->type != parameter->type && !lends_bytes) {
        return tsf_site_fail_type(site, error, parameter->type, value);
    }
    const int64_t count = value->integer;
    const int64_t most = place->count_type == TSPAN_FFI_I32 ? INT32_MAX : INT64_MAX;
    if (count < parameter->least_size || count > most) {
        return tsf_site_fail(site, error, "has the length %" PRId64 ", which is too %s", count,
                             count > most ? "long" : "short");
    }
    if (count > 0 && !value->pointer) {
        return tsf_site_fail(site, error, "has a length but no address");
    }
    tsf_cell *cell = &f->cells[place->index];
    if (place->count_type) {
        tsf_cell_set(&cell[1], tsf_types[place->count_type].c_type->size, (uint64_t)count);
    }
    cell->pointer = value->pointer;
    return parameter->type == TSPAN_FFI_LIST ? pack_items(f, value, site, cell, error) : TSPAN_OK;
}

/* All but the arrays. */
static int32_t pack_arguments(tsf_frame *f, tspan_error *error) {
    const tspan_ffi_function *function = f->function;
    tsf_site site = {function, NULL, "argument", 0, -1, function->info.bridge};
    TSF_EACH_BIT(i, function->other_mask) {
        const tsf_place *place = &function->argument_places[i];
        const int32_t type = function->arguments[i].type;
        tsf_cell *cell = &f->cells[place->index];
        site.parameter = &function->arguments[i];
        site.position = (int32_t)i;
        TSF_TRY(tsf_type_is(type, TSF_SPAN)
                    ? pack_span(f, &f->arguments[i], place, &site, error)
                    : tsf_value_store(&f->arguments[i], type, &site, cell, error));
        if (type == TSPAN_FFI_BRIDGE) {
            site.bridge = cell->pointer;
        }
    }
    return function->info.flags & TSPAN_FFI_KERNEL ? tsf_kernel_read_launch(f, error) : TSPAN_OK;
}

/* The C parameters that the library supplies. */
static void pack_hidden(tsf_frame *f, tspan_stream stream, tspan_error *error) {
    const tspan_ffi_function *function = f->function;
    TSF_EACH_BIT(i, function->stream_mask) {
        (void)tspan_stream_to_cuda(stream, &f->cells[i].pointer, NULL);
    }
    for (int32_t i = 0; i < function->info.result_count; i++) {
        f->outputs[i].i64 = 0;
        if (function->result_places[i].index != TSF_RETURNED && !function->result_arrays[i].dtype) {
            f->cells[function->result_places[i].index].pointer = &f->outputs[i];
        }
    }
    if (function->error_index != TSF_ABSENT) {
        f->cells[function->error_index].pointer = error;
    }
}

static tsf_cell call_through_libffi(const tspan_ffi_function *function, tsf_cell *cells) {
    void *addresses[TSPAN_FFI_MAX_PARAMETERS];
    for (int32_t i = 0; i < function->c_count; i++) {
        addresses[i] = &cells[i];
    }
    tsf_cell returned;
    ffi_call((ffi_cif *)&function->cif, function->address, &returned, addresses);
    return returned;
}

int32_t tsf_invoke_function(void *frame, int32_t device_id, tspan_stream stream,
                            tspan_error *error) {
    (void)device_id;
    tsf_frame *f = frame;
    const tspan_ffi_function *function = f->function;
    pack_hidden(f, stream, error);
    error->status = TSPAN_OK;
    error->message[0] = '\0';

    const tsf_cell returned = function->fits_in_registers
                                  ? tsf_call_in_registers(function, f->cells)
                                  : call_through_libffi(function, f->cells);
    if (function->returns_status) {
        const int32_t status = (int32_t)returned.widened;
        if (status != TSPAN_OK) {
            tsf_error_complete(error, status, function->info.name);
        }
        return status;
    }
    if (tsf_is_widened(function->c_result)) {
        tsf_cell_set(&f->outputs[0], function->c_result->size, returned.widened);
    } else if (function->c_result != &ffi_type_void) {
        f->outputs[0] = returned;
    }
    return TSPAN_OK;
}

int32_t tsf_frame_run(tsf_frame *f, tspan_error *error) {
    if (f->tensor_count == 0 && f->device_type == TSPAN_CPU && !f->options->unlock) {
        return f->function->invoke(f, 0, TSPAN_STREAM_HOST, error);
    }
    const tspan_call call = {.size = sizeof call,
                             .device_type = f->device_type,
                             .tensors = f->tensors,
                             .tensor_count = f->tensor_count,
                             .written = f->written,
                             .run = f->function->invoke,
                             .context = f,
                             .unlock = f->options->unlock,
                             .relock = f->options->relock};
    return tspan_call_run(&call, error);
}

static tspan_ffi_value load_result(const tsf_frame *f, int32_t i) {
    const tspan_ffi_function *function = f->function;
    const int32_t type = function->results[i].type;
    const int32_t named = type == TSPAN_FFI_OBJECT
                              ? tsf_bridge_argument(function, function->result_places[i].index)
                              : -1;
    return tsf_value_load(type, &f->outputs[i],
                          named < 0 ? function->info.bridge
                                    : f->cells[function->argument_places[named].index].pointer);
}

/* Exporting an output can fail, so results reach the caller only once they all exist. */
static int32_t load_results(tsf_frame *f, tspan_error *error) {
    const tspan_ffi_function *function = f->function;
    const int32_t count = function->info.result_count;
    tspan_ffi_value values[TSPAN_FFI_MAX_PARAMETERS + 1];
    int32_t status = TSPAN_OK;
    for (int32_t i = 0, output = 0; i < count; i++) {
        values[i] = (tspan_ffi_value){0};
        if (!function->result_arrays[i].dtype) {
            values[i] = load_result(f, i);
        } else if (status == TSPAN_OK && !f->options->outputs) {
            status = tsf_output_give(f, &f->made[output++], &values[i], error);
        }
    }
    for (int32_t i = 0; i < count; i++) {
        if (status == TSPAN_OK) {
            f->results[i] = values[i];
        } else {
            tspan_ffi_value_release(&values[i]);
        }
    }
    return status;
}

static int32_t call_declared(tsf_frame *f, tspan_error *error) {
    const bool has_arrays = f->function->array_count > 0;
    TSF_TRY(pack_arguments(f, error));
    if (has_arrays) {
        TSF_TRY(tsf_arrays_import(f, error));
    }
    if (f->options->flags & TSPAN_FFI_CHECK_ONLY) {
        return TSPAN_OK;
    }
    if (has_arrays) {
        TSF_TRY(tsf_arrays_place(f, error));
    }
    TSF_TRY(tsf_frame_run(f, error));
    return f->function->info.result_count > 0 ? load_results(f, error) : TSPAN_OK;
}

static int32_t check_counts(const tspan_ffi_info *info, const tspan_ffi_value *arguments,
                            int32_t argument_count, const tspan_ffi_value *results,
                            int32_t result_capacity, tspan_error *error) {
    if (argument_count != info->argument_count) {
        const int32_t launch = (info->flags & TSPAN_FFI_KERNEL) && argument_count >= 3 ? 3 : 0;
        const int32_t wanted = info->argument_count - launch;
        return tsf_fail(
            error, TSPAN_INVALID, "%s takes %" PRId32 " argument%s%s, not %" PRId32 "%s%s",
            info->name, wanted, wanted == 1 ? "" : "s",
            launch ? " before its grid, block and shared_bytes" : "", argument_count - launch,
            *info->signature ? "; the signature is " : "", info->signature);
    }
    if (argument_count > 0 && !arguments) {
        return tsf_fail_null(error, "arguments");
    }
    if (info->result_count > 0 && (!results || result_capacity < info->result_count)) {
        return tsf_fail(error, TSPAN_INVALID, "%s needs room for %" PRId32 " results", info->name,
                        info->result_count);
    }
    return TSPAN_OK;
}

static int32_t check_options(const tspan_ffi_function *function, const tspan_ffi_options *options,
                             tspan_error *error) {
    bool is_known = options->size >= sizeof *options &&
                    !(options->flags & ~(TSPAN_FFI_CHECK_ONLY | TSPAN_DETACH));
    for (size_t i = sizeof *options; is_known && i < options->size; i++) {
        is_known = ((const char *)options)[i] == 0;
    }
    if (!is_known || !options->unlock != !options->relock) {
        return tsf_fail(error, TSPAN_INVALID,
                        "`options` has a wrong size, a flag or field that this version does not "
                        "know, or only one of `unlock` and `relock`");
    }
    if (!options->outputs) {
        return TSPAN_OK;
    }
    int32_t wanted = 0;
    for (int32_t i = 0; i < function->info.result_count; i++) {
        wanted += function->result_arrays[i].dtype != 0;
    }
    if (options->output_count != wanted) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%s has %" PRId32 " `out array` parameter%s, not %" PRId64,
                        function->info.name, wanted, wanted == 1 ? "" : "s", options->output_count);
    }
    return TSPAN_OK;
}

int32_t tspan_ffi_call_with(const tspan_ffi_function *function, const tspan_ffi_value *arguments,
                            int32_t argument_count, tspan_ffi_value *results,
                            int32_t result_capacity, const tspan_ffi_options *options,
                            tspan_error *error) {
    static const tspan_ffi_options plain = {.size = sizeof plain};
    if (!function) {
        return tsf_fail_null(error, "function");
    }
    const tspan_ffi_info *info = &function->info;
    TSF_TRY(check_counts(info, arguments, argument_count, results, result_capacity, error));
    if (options) {
        TSF_TRY(check_options(function, options, error));
    }
    if (info->bridge || function->array_count > 0 || (info->flags & TSPAN_FFI_VARIADIC)) {
        tsf_release_queued();
    }

    tsf_frame f; /* large, so only its counts are cleared */
    f.function = function;
    f.arguments = arguments;
    f.results = results;
    f.result_capacity = result_capacity;
    f.options = options ? options : &plain;
    f.scratch_used = f.tensor_count = f.made_count = 0;
    f.blocks = NULL;
    f.written = 0;
    f.device_type = function->device_type ? function->device_type : TSPAN_CPU;
    f.bridge = NULL;

    tspan_error unwanted; /* a bridge is never given a NULL error */
    error = error ? error : &unwanted;
    const int32_t status =
        info->flags & TSPAN_FFI_VARIADIC ? tsf_tvm_call(&f, error) : call_declared(&f, error);
    tsf_operands_release(&f);
    free_blocks(f.blocks);
    return status;
}

int32_t tspan_ffi_call(const tspan_ffi_function *function, const tspan_ffi_value *arguments,
                       int32_t argument_count, tspan_ffi_value *results, int32_t result_capacity,
                       tspan_error *error) {
    return tspan_ffi_call_with(function, arguments, argument_count, results, result_capacity, NULL,
                               error);
}
