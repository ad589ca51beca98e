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
    fputs(parameter->flags & TSPAN_FFI_WRITTEN ? "mut " : "", out);
    fputs(parameter->flags & TSPAN_FFI_ARRAY ? "array"
          : type == TSPAN_FFI_BYTES          ? "u8"
          : type == TSPAN_FFI_BUFFER         ? "mut u8"
                                             : tspan_ffi_type_name(type),
          out);
    if (*parameter->detail) {
        fprintf(out, "<%s>", parameter->detail);
    }
    fputs(parameter->flags & TSPAN_FFI_OPTIONAL ? "?" : "", out);
    if (parameter->item_type || type == TSPAN_FFI_BYTES || type == TSPAN_FFI_BUFFER) {
        fprintf(out, "[%.0d]", parameter->least_size);
    }
    fprintf(out, " %s", parameter->name);
}

/* Each dim once, after the parameter that gives it. Returns how many there are. */
static int32_t write_dims(FILE *out, const tspan_ffi_array *array, int32_t argument) {
    int32_t count = 0;
    for (int32_t axis = 0; axis < array->ndim; axis++) {
        const tspan_ffi_extent *extent = &array->extents[axis];
        if (extent->argument == argument && extent->axis == axis) {
            fprintf(out, ",dim %s", extent->name);
            count++;
        }
    }
    return count;
}

/* With every result as an `out` after the arguments. The caller frees it. */
static char *write_signature(const tspan_ffi_info *info, int32_t *dim_count) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs("void(", out);
    for (int32_t i = 0; i < info->argument_count + info->result_count; i++) {
        fputs(i > 0 ? "," : "", out);
        if (i < info->argument_count) {
            const tspan_ffi_parameter *argument = &info->arguments[i];
            write_parameter(out, argument->flags & TSPAN_FFI_OWNED ? "own " : "", argument);
            *dim_count += write_dims(out, &info->argument_arrays[i], i);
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

/* Each named extent leads to an axis of an argument that has that name. */
static void require_same_arrays(const tspan_ffi_info *info, const tspan_ffi_array *left,
                                const tspan_ffi_array *right, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        REQUIRE(left[i].dtype == right[i].dtype && left[i].ndim == right[i].ndim);
        REQUIRE(left[i].ndim <= (left[i].dtype ? TSPAN_MAX_NDIM : 0));
        for (int32_t axis = 0; axis < left[i].ndim; axis++) {
            const tspan_ffi_extent *one = &left[i].extents[axis];
            const tspan_ffi_extent *other = &right[i].extents[axis];
            REQUIRE(one->size == other->size && one->size >= 0);
            REQUIRE(one->argument == other->argument && one->axis == other->axis);
            REQUIRE((one->argument >= 0) == (*one->name != '\0'));
            if (one->argument >= 0) {
                REQUIRE(one->argument < info->argument_count);
                const tspan_ffi_array *source = &info->argument_arrays[one->argument];
                REQUIRE(one->axis < source->ndim);
                REQUIRE(!strcmp(source->extents[one->axis].name, one->name));
            }
        }
    }
}

static void check_round_trip(const tspan_ffi_info *info) {
    int32_t dim_count = 0;
    char *text = write_signature(info, &dim_count);
    /* A C result becomes one more parameter, for which the longest signatures have no room. */
    if (2 * info->argument_count + info->result_count + dim_count > TSPAN_FFI_MAX_PARAMETERS) {
        free(text);
        return;
    }
    tspan_ffi_function *again = prepare(text);
    const tspan_ffi_info *same = tspan_ffi_describe(again);
    REQUIRE(same && same->argument_count == info->argument_count &&
            same->result_count == info->result_count);
    require_same_parameters(info->arguments, same->arguments, info->argument_count);
    require_same_parameters(info->results, same->results, info->result_count);
    require_same_arrays(info, info->argument_arrays, same->argument_arrays, info->argument_count);
    require_same_arrays(info, info->result_arrays, same->result_arrays, info->result_count);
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
