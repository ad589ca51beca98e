/* A checked call through libffi. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

/* Enough for any shape, so that only long lists go to the heap. */
#define SCRATCH_CELLS (2 * TSPAN_MAX_NDIM)

typedef struct frame {
    tsf_cell cells[TSPAN_FFI_MAX_PARAMETERS];
    void *addresses[TSPAN_FFI_MAX_PARAMETERS];
    tsf_cell outputs[TSPAN_FFI_MAX_PARAMETERS + 1];
    tsf_cell scratch[SCRATCH_CELLS];
    int64_t scratch_used;
    void *blocks[TSPAN_FFI_MAX_PARAMETERS];
    int32_t block_count;
} frame;

static void *frame_allocate(frame *f, int64_t cells) {
    if (cells <= (int64_t)SCRATCH_CELLS - f->scratch_used) {
        tsf_cell *room = f->scratch + f->scratch_used;
        f->scratch_used += cells;
        return room;
    }
    tsf_cell *block = calloc((size_t)cells, sizeof *block);
    f->blocks[f->block_count++] = block;
    return block;
}

static int32_t pack_items(frame *f, const tspan_ffi_value *list, tsf_site *site, tsf_cell *cell,
                          tspan_error *error) {
    const int32_t type = site->parameter->item_type;
    const size_t size = tsf_type_to_ffi(type)->size;
    const tspan_ffi_value *items = list->pointer;
    char *packed = frame_allocate(f, list->integer);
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
static int32_t pack_array(frame *f, const tspan_ffi_value *value, const tsf_place *place,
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
    if (place->count_type == TSPAN_FFI_I32) {
        cell[1].i32 = (int32_t)count;
    } else if (place->count_type == TSPAN_FFI_I64) {
        cell[1].i64 = count;
    }
    cell->pointer = value->pointer;
    return parameter->type == TSPAN_FFI_LIST ? pack_items(f, value, site, cell, error) : TSPAN_OK;
}

static int32_t pack_arguments(frame *f, const tspan_ffi_value *arguments, tsf_site *site,
                              tspan_error *error) {
    const tspan_ffi_function *function = site->function;
    for (int32_t i = 0; i < function->info.argument_count; i++) {
        const tsf_place *place = &function->argument_places[i];
        const int32_t type = function->arguments[i].type;
        tsf_cell *cell = &f->cells[place->index];
        site->parameter = &function->arguments[i];
        site->position = i;
        TSF_TRY(type >= TSPAN_FFI_BYTES ? pack_array(f, &arguments[i], place, site, error)
                                        : tsf_value_store(&arguments[i], type, site, cell, error));
        if (type == TSPAN_FFI_BRIDGE) {
            site->bridge = cell->pointer;
        }
    }
    return TSPAN_OK;
}

static int32_t invoke(frame *f, const tspan_ffi_function *function, tspan_error *error) {
    for (int32_t i = 0; i < function->c_count; i++) {
        f->addresses[i] = &f->cells[i];
    }
    for (int32_t i = 0; i < function->info.result_count; i++) {
        f->outputs[i].i64 = 0;
        if (function->result_places[i].index != TSF_RETURNED) {
            f->cells[function->result_places[i].index].pointer = &f->outputs[i];
        }
    }
    if (function->error_index != TSF_ABSENT) {
        f->cells[function->error_index].pointer = error;
    }
    error->status = TSPAN_OK;
    error->message[0] = '\0';

    tsf_cell returned;
    ffi_call((ffi_cif *)&function->cif, function->address, &returned, f->addresses);
    if (function->returns_status) {
        const int32_t status = (int32_t)returned.widened;
        if (status != TSPAN_OK) {
            tsf_error_complete(error, status, function->info.name);
        }
        return status;
    }
    if (function->c_result == &ffi_type_sint32 || function->c_result == &ffi_type_uint32) {
        f->outputs[0].u32 = (uint32_t)returned.widened;
    } else if (function->c_result != &ffi_type_void) {
        f->outputs[0] = returned;
    }
    return TSPAN_OK;
}

static tspan_ffi_value load_result(const frame *f, const tspan_ffi_function *function, int32_t i) {
    const int32_t type = function->results[i].type;
    const int32_t named = type == TSPAN_FFI_OBJECT
                              ? tsf_bridge_argument(function, function->result_places[i].index)
                              : -1;
    return tsf_value_load(type, &f->outputs[i],
                          named < 0 ? function->info.bridge
                                    : f->cells[function->argument_places[named].index].pointer);
}

static int32_t check_counts(const tspan_ffi_info *info, const tspan_ffi_value *arguments,
                            int32_t argument_count, const tspan_ffi_value *results,
                            int32_t result_capacity, tspan_error *error) {
    if (argument_count != info->argument_count) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%s takes %" PRId32 " argument%s, not %" PRId32 "; the signature is %s",
                        info->name, info->argument_count, info->argument_count == 1 ? "" : "s",
                        argument_count, info->signature);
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

int32_t tspan_ffi_call(const tspan_ffi_function *function, const tspan_ffi_value *arguments,
                       int32_t argument_count, tspan_ffi_value *results, int32_t result_capacity,
                       tspan_error *error) {
    if (!function) {
        return tsf_fail_null(error, "function");
    }
    const tspan_ffi_info *info = &function->info;
    TSF_TRY(check_counts(info, arguments, argument_count, results, result_capacity, error));
    if (info->bridge) {
        tsf_release_queued();
    }

    frame f;
    f.scratch_used = 0;
    f.block_count = 0;
    tsf_site site = {.function = function, .role = "argument", .item = -1, .bridge = info->bridge};
    int32_t status = pack_arguments(&f, arguments, &site, error);
    if (status == TSPAN_OK) {
        tspan_error unwanted; /* a bridge is never given a NULL error */
        status = invoke(&f, function, error ? error : &unwanted);
    }
    for (int32_t i = 0; status == TSPAN_OK && i < info->result_count; i++) {
        results[i] = load_result(&f, function, i);
    }
    for (int32_t i = 0; i < f.block_count; i++) {
        free(f.blocks[i]);
    }
    return status;
}
