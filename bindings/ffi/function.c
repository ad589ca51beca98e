/* Making, describing and freeing prepared functions. */
#include <stdlib.h>
#include <string.h>

#include "frame.h"

static const char *keep(char **pool, const char *text) {
    char *copy = *pool;
    *pool = stpcpy(copy, text) + 1;
    return copy;
}

int32_t tsf_function_new(const char *name, const char *signature, const char *summary,
                         tspan_ffi_function **function, tspan_error *error) {
    const size_t length = strlen(signature);
    const size_t text_size = strlen(name) + length + strlen(summary) + 3 + TSF_POOL_SIZE(length);
    size_t commas = 0;
    for (size_t i = 0; i < length; i++) {
        commas += signature[i] == ',';
    }
    tspan_ffi_function *made =
        calloc(1, sizeof *made + commas * sizeof made->extents[0] + text_size);
    if (!made) {
        return tsf_fail_memory(error, "a prepared function");
    }
    char *pool = (char *)&made->extents[commas];
    made->invoke = tsf_invoke_function;
    made->info.size = sizeof made->info;
    made->info.arguments = made->arguments;
    made->info.results = made->results;
    made->info.argument_arrays = made->argument_arrays;
    made->info.result_arrays = made->result_arrays;
    made->info.name = keep(&pool, name);
    made->info.signature = keep(&pool, signature);
    made->info.summary = keep(&pool, summary);

    int32_t status = tsf_signature_parse(made, pool, error);
    if (status == TSPAN_OK && ffi_prep_cif(&made->cif, FFI_DEFAULT_ABI, (unsigned)made->c_count,
                                           made->c_result, made->c_types) != FFI_OK) {
        status = tsf_fail(error, TSPAN_REFUSED, "%s: libffi cannot call %s", name, signature);
    }
    if (status != TSPAN_OK) {
        tspan_ffi_free(made);
        return status;
    }
    made->fits_in_registers = tsf_assign_registers(made);
    *function = made;
    return TSPAN_OK;
}

int32_t tsf_bridge_argument(const tspan_ffi_function *function, int32_t index) {
    int32_t i = function->info.argument_count - 1;
    while (i >= 0 && (function->arguments[i].type != TSPAN_FFI_BRIDGE ||
                      (index != TSF_RETURNED && function->argument_places[i].index > index))) {
        i--;
    }
    return i;
}

/* Whether the function names an object before any parameter that gives its bridge. */
static bool needs_bridge(const tspan_ffi_function *function) {
    for (int32_t i = 0; i < function->info.argument_count; i++) {
        const tspan_ffi_parameter *argument = &function->arguments[i];
        if (argument->type == TSPAN_FFI_BRIDGE) {
            break;
        }
        if (argument->type == TSPAN_FFI_OBJECT || argument->item_type == TSPAN_FFI_OBJECT) {
            return true;
        }
    }
    for (int32_t i = 0; i < function->info.result_count; i++) {
        if (function->results[i].type == TSPAN_FFI_OBJECT &&
            tsf_bridge_argument(function, function->result_places[i].index) < 0) {
            return true;
        }
    }
    return false;
}

int32_t tsf_function_check_bridge(const tspan_ffi_function *function, tspan_error *error) {
    if (!function->info.bridge && needs_bridge(function)) {
        return tsf_fail(error, TSPAN_INVALID, "%s takes or gives an object, so name its bridge",
                        function->info.name);
    }
    return TSPAN_OK;
}

int32_t tspan_ffi_prepare(const tspan_function *description, tspan_bridge *bridge,
                          tspan_ffi_function **function, tspan_error *error) {
    if (!description || !function) {
        return tsf_fail_null(error, description ? "function" : "description");
    }
    const char *name = description->name ? description->name : "an unnamed function";
    if (!description->signature || !description->address) {
        return tsf_fail(error, TSPAN_INVALID, "%s has no %s", name,
                        description->address ? "signature" : "address");
    }
    tspan_ffi_function *made;
    TSF_TRY(tsf_function_new(name, description->signature,
                             description->summary ? description->summary : "", &made, error));
    made->address = description->address;
    made->info.bridge = bridge;
    const int32_t status = tsf_function_check_bridge(made, error);
    if (status != TSPAN_OK) {
        tspan_ffi_free(made);
        return status;
    }
    *function = made;
    return TSPAN_OK;
}

void tspan_ffi_free(tspan_ffi_function *function) {
    if (!function) {
        return;
    }
    for (int32_t i = 0; i < function->info.argument_count; i++) {
        tspan_ffi_free(function->argument_places[i].callback);
    }
    free(function);
}

const tspan_ffi_info *tspan_ffi_describe(const tspan_ffi_function *function) {
    return function ? &function->info : NULL;
}

static bool parameters_match(const tspan_ffi_parameter *left, const tsf_place *left_places,
                             const tspan_ffi_parameter *right, const tsf_place *right_places,
                             int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        if (left[i].type != right[i].type || left[i].item_type != right[i].item_type ||
            ((left[i].flags ^ right[i].flags) & TSPAN_FFI_OWNED) ||
            left_places[i].index != right_places[i].index ||
            left_places[i].count_type != right_places[i].count_type) {
            return false;
        }
    }
    return true;
}

bool tsf_function_matches(const tspan_ffi_function *left, const tspan_ffi_function *right) {
    return left->returns_status == right->returns_status &&
           left->array_count == right->array_count && left->error_index == right->error_index &&
           left->info.argument_count == right->info.argument_count &&
           left->info.result_count == right->info.result_count &&
           parameters_match(left->arguments, left->argument_places, right->arguments,
                            right->argument_places, left->info.argument_count) &&
           parameters_match(left->results, left->result_places, right->results,
                            right->result_places, left->info.result_count);
}
