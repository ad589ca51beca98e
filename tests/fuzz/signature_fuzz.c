/* A signature is refused with a message, or its description can be written out as a signature that
 * means the same. */
#include <stdio.h>

#include "input.h"
#include "tensorspan_ffi.h"

static void never_called(void) {
    abort();
}

static tspan_ffi_function *prepare(const char *signature) {
    const tspan_function description = {.signature = signature, .address = never_called};
    tspan_ffi_function *function = NULL;
    tspan_error error = {0};
    const int32_t status = tspan_ffi_prepare(&description, NULL, &function, &error);
    REQUIRE(status == TSPAN_OK ? function != NULL : status == TSPAN_INVALID && *error.message);
    return function;
}

static void write_parameter(FILE *out, const char *prefix, const tspan_ffi_parameter *parameter) {
    const int32_t type = parameter->item_type ? parameter->item_type : parameter->type;
    fputs(prefix, out);
    fputs(type == TSPAN_FFI_BYTES    ? "u8"
          : type == TSPAN_FFI_BUFFER ? "mut u8"
                                     : tspan_ffi_type_name(type),
          out);
    if (*parameter->detail) {
        fprintf(out, "<%s>", parameter->detail);
    }
    fputs(parameter->flags & TSPAN_FFI_OPTIONAL ? "?" : "", out);
    if (parameter->type >= TSPAN_FFI_BYTES) {
        fprintf(out, "[%.0d]", parameter->least_size);
    }
    fprintf(out, " %s", parameter->name);
}

/* With every result as an `out` after the arguments. The caller frees it. */
static char *write_signature(const tspan_ffi_info *info) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs("void(", out);
    for (int32_t i = 0; i < info->argument_count + info->result_count; i++) {
        fputs(i > 0 ? "," : "", out);
        if (i < info->argument_count) {
            const tspan_ffi_parameter *argument = &info->arguments[i];
            write_parameter(out, argument->flags & TSPAN_FFI_OWNED ? "own " : "", argument);
        } else {
            write_parameter(out, "out ", &info->results[i - info->argument_count]);
        }
    }
    fputs(")", out);
    fclose(out);
    return text;
}

static void require_same_parameters(const tspan_ffi_parameter *left,
                                    const tspan_ffi_parameter *right, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        REQUIRE(left[i].type == right[i].type && left[i].item_type == right[i].item_type);
        REQUIRE(left[i].flags == right[i].flags && left[i].least_size == right[i].least_size);
        REQUIRE(!strcmp(left[i].name, right[i].name) && !strcmp(left[i].detail, right[i].detail));
    }
}

static void check_round_trip(const tspan_ffi_info *info) {
    /* A C result becomes one more parameter, for which the longest signatures have no room. */
    if (2 * info->argument_count + info->result_count > TSPAN_FFI_MAX_PARAMETERS) {
        return;
    }
    char *text = write_signature(info);
    tspan_ffi_function *again = prepare(text);
    const tspan_ffi_info *same = tspan_ffi_describe(again);
    REQUIRE(same && same->argument_count == info->argument_count &&
            same->result_count == info->result_count);
    require_same_parameters(info->arguments, same->arguments, info->argument_count);
    require_same_parameters(info->results, same->results, info->result_count);
    tspan_ffi_free(again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    tspan_ffi_function *function = prepare(text);
    if (function) {
        check_round_trip(tspan_ffi_describe(function));
    }
    tspan_ffi_free(function);
    free(text);
    return 0;
}
