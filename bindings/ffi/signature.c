/* The parser of signatures:
 *
 *   signature  = ("void" | "status" | type) "(" [parameter {"," parameter}] ")"
 *   parameter  = "error" | dim | ["out" | "own" | "mut"] type ["[" ["i32" | number] "]"] [name]
 *   dim        = "dim" ["<" word ">"] name
 *   type       = array | word ["<" detail ">"] ["?"]
 *   array      = "array" "<" word {"," (number | name)} ">"
 */
#include <string.h>

#include "internal.h"

typedef struct parser {
    tspan_ffi_function *function;
    const char *at;
    char *pool;
    tspan_ffi_extent *extent; /* the next free one */
    tspan_error *error;
} parser;

static int32_t fail(const parser *p, const char *problem) {
    const tspan_ffi_info *info = &p->function->info;
    return tsf_fail(p->error, TSPAN_INVALID, "%.100s: %s at character %td of the signature \"%s\"",
                    info->name, problem, p->at - info->signature + 1, info->signature);
}

/* ---- Tokens -------------------------------------------------------------------------------- */

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Skips spaces, and gives the length of the word that follows. */
static size_t peek_word(parser *p) {
    p->at += strspn(p->at, " \t\n");
    return strspn(p->at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
}

static bool accept_word(parser *p, const char *word) {
    const size_t length = peek_word(p);
    if (length != strlen(word) || memcmp(p->at, word, length) != 0) {
        return false;
    }
    p->at += length;
    return true;
}

static bool accept(parser *p, char mark) {
    peek_word(p);
    if (*p->at != mark) {
        return false;
    }
    p->at++;
    return true;
}

/* Moves the next `length` characters into the pool. */
static const char *take(parser *p, size_t length) {
    char *text = memcpy(p->pool, p->at, length);
    text[length] = '\0';
    p->pool += length + 1;
    p->at += length;
    return text;
}

/* A number up to `most`, or -1 if there is none or it is larger. */
static int64_t parse_number(parser *p, int64_t most) {
    int64_t number = is_digit(*p->at) ? 0 : -1;
    for (; number >= 0 && is_digit(*p->at); p->at++) {
        const int digit = *p->at - '0';
        number = number <= (most - digit) / 10 ? number * 10 + digit : -1;
    }
    return number;
}

/* "" if what follows is no name. */
static const char *parse_name(parser *p) {
    const size_t length = peek_word(p);
    return length > 0 && !is_digit(*p->at) ? take(p, length) : "";
}

/* TSPAN_FFI_NULL if what follows names no type. */
static int32_t parse_type_word(parser *p) {
    for (int32_t type = 0; type < TSF_TYPE_COUNT; type++) {
        if (tsf_type_is(type, TSF_WORD) && accept_word(p, tsf_types[type].name)) {
            return type;
        }
    }
    return TSPAN_FFI_NULL;
}

/* ---- Arrays -------------------------------------------------------------------------------- */

/* 0 if what follows names no type of item. */
static tspan_dtype parse_item_type(parser *p) {
    const int32_t type = parse_type_word(p);
    if (type) {
        return tsf_types[type].dtype;
    }
    if (accept_word(p, "f16")) {
        return TSPAN_FLOAT16;
    }
    if (accept_word(p, "bf16")) {
        return TSPAN_BFLOAT16;
    }
    char name[TSPAN_NAME_SIZE] = "";
    const size_t length = peek_word(p);
    memcpy(name, p->at, length < sizeof name ? length : 0);
    tspan_dtype dtype = 0;
    p->at += tspan_dtype_parse(name, &dtype, NULL) == TSPAN_OK ? length : 0;
    return dtype;
}

/* What follows the word `array`. */
static int32_t parse_shape(parser *p, tspan_ffi_parameter *parameter, tspan_ffi_array *array) {
    if (!accept(p, '<')) {
        return fail(p, "expected the array's <type, extents>");
    }
    const char *inside = p->at;
    if (!(array->dtype = parse_item_type(p))) {
        return fail(p, "expected an item type, such as f32, i64, bool, bf16 or complex64,");
    }
    array->extents = p->extent;
    for (; accept(p, ','); array->ndim++) {
        tspan_ffi_extent *extent = p->extent++;
        *extent = (tspan_ffi_extent){.name = parse_name(p), .argument = -1};
        if (!*extent->name && (extent->size = parse_number(p, INT64_MAX)) < 0) {
            return fail(p, "expected an extent, which is a number or the name of a dim,");
        }
        if (array->ndim == TSPAN_MAX_NDIM) {
            return fail(p, "more than 64 axes");
        }
    }
    const size_t length = (size_t)(p->at - inside);
    p->at = inside;
    *parameter = (tspan_ffi_parameter){
        .name = "", .detail = take(p, length), .type = TSPAN_FFI_TENSOR, .flags = TSPAN_FFI_ARRAY};
    p->function->array_count++;
    return accept(p, '>') ? TSPAN_OK : fail(p, "expected a comma or >");
}

/* ---- Types --------------------------------------------------------------------------------- */

static int32_t parse_detail(parser *p, tspan_ffi_parameter *parameter) {
    size_t length = 0;
    if (parameter->type == TSPAN_FFI_PTR) {
        length = peek_word(p);
    } else if (parameter->type == TSPAN_FFI_CALLBACK) {
        /* The SIG may hold a ptr<NAME>, so it ends at its parenthesis. */
        const char *end = strchr(p->at, ')');
        length = end ? (size_t)(end - p->at) + 1 : 0;
    } else {
        return fail(p, "only ptr and callback, array and dim take <...>");
    }
    if (length == 0) {
        return fail(p, "expected a C type's name after ptr<, or a signature after callback<");
    }
    parameter->detail = take(p, length);
    return accept(p, '>') ? TSPAN_OK : fail(p, "expected >");
}

static int32_t parse_type(parser *p, tspan_ffi_parameter *parameter, tspan_ffi_array *array) {
    *array = (tspan_ffi_array){0};
    if (accept_word(p, "array")) {
        return parse_shape(p, parameter, array);
    }
    *parameter = (tspan_ffi_parameter){.name = "", .detail = "", .type = parse_type_word(p)};
    if (!parameter->type) {
        return fail(p, "expected a type");
    }
    if (accept(p, '<')) {
        TSF_TRY(parse_detail(p, parameter));
    } else if (parameter->type == TSPAN_FFI_CALLBACK) {
        return fail(p, "expected the callback's <signature>");
    }
    if (accept(p, '?') || parameter->type == TSPAN_FFI_PTR) {
        if (tsf_type_is(parameter->type, TSF_NUMBER)) {
            return fail(p, "only a pointer can be optional");
        }
        parameter->flags |= TSPAN_FFI_OPTIONAL;
    }
    return TSPAN_OK;
}

static int32_t parse_least_size(parser *p, tspan_ffi_parameter *parameter) {
    const int64_t size = parse_number(p, INT32_MAX);
    if (parameter->type != TSPAN_FFI_BUFFER || size <= 0) {
        return fail(p, "only mut u8 takes a size, from 1 to 2147483647");
    }
    parameter->least_size = (int32_t)size;
    return TSPAN_OK;
}

/* What follows the opening bracket. */
static int32_t parse_span(parser *p, tspan_ffi_parameter *parameter, tsf_place *place) {
    if (parameter->type == TSPAN_FFI_CALLBACK ||
        (parameter->flags & (TSPAN_FFI_OWNED | TSPAN_FFI_ARRAY))) {
        return fail(p, "a callback, an array<...> or an `own` parameter cannot be an array");
    }
    if (parameter->type == TSPAN_FFI_U8) {
        parameter->type = TSPAN_FFI_BYTES;
    }
    if (accept_word(p, "i32")) {
        place->count_type = TSPAN_FFI_I32;
    } else if (is_digit(*p->at)) {
        TSF_TRY(parse_least_size(p, parameter));
    } else {
        place->count_type = TSPAN_FFI_I64;
    }
    if (parameter->type != TSPAN_FFI_BYTES && parameter->type != TSPAN_FFI_BUFFER) {
        parameter->item_type = parameter->type;
        parameter->type = TSPAN_FFI_LIST;
    }
    return accept(p, ']') ? TSPAN_OK : fail(p, "expected ]");
}

/* ---- Parameters ---------------------------------------------------------------------------- */

static int32_t add_c_parameter(parser *p, int32_t type) {
    tspan_ffi_function *function = p->function;
    if (function->c_count == TSPAN_FFI_MAX_PARAMETERS) {
        return fail(p, "more than 32 C parameters");
    }
    function->c_types[function->c_count++] = tsf_types[type].c_type;
    return TSPAN_OK;
}

/* The C result, or what follows `out`. */
static int32_t parse_result(parser *p, int32_t index) {
    tspan_ffi_function *function = p->function;
    tspan_ffi_parameter result;
    tspan_ffi_array array;
    TSF_TRY(parse_type(p, &result, &array));
    if (!tsf_type_is(result.type, TSF_RESULT) || accept(p, '[') ||
        (array.dtype && index == TSF_RETURNED)) {
        return fail(p, "a result cannot be a callback or a list, and an array<...> must be `out`");
    }
    if (tsf_type_is(result.type, TSF_RESOURCE)) {
        result.flags |= TSPAN_FFI_OWNED;
    }
    if (index == TSF_RETURNED) {
        function->c_result = tsf_types[result.type].c_type;
    } else {
        result.name = parse_name(p);
        TSF_TRY(add_c_parameter(p, TSPAN_FFI_PTR));
    }
    function->result_places[function->info.result_count].index = index;
    function->result_arrays[function->info.result_count] = array;
    function->results[function->info.result_count++] = result;
    return TSPAN_OK;
}

/* A type, with the `own` or `mut` before it. */
static int32_t parse_argument_type(parser *p, tspan_ffi_parameter *argument,
                                   tspan_ffi_array *array) {
    const bool owned = accept_word(p, "own");
    const bool writable = !owned && accept_word(p, "mut");
    TSF_TRY(parse_type(p, argument, array));
    const bool is_handle = tsf_type_is(argument->type, TSF_RESOURCE) && !array->dtype;
    if (owned && !is_handle && argument->type != TSPAN_FFI_PTR) {
        return fail(p, "only a tensor, object, channel, listener, message or ptr can be `own`");
    }
    argument->flags |= owned ? TSPAN_FFI_OWNED : 0;
    if (writable && array->dtype) {
        argument->flags |= TSPAN_FFI_WRITTEN;
    } else if (writable) {
        peek_word(p);
        if (argument->type != TSPAN_FFI_U8 || *p->at != '[') {
            return fail(p, "only u8[] and array<...> can be `mut`");
        }
        argument->type = TSPAN_FFI_BUFFER;
    }
    return TSPAN_OK;
}

static int32_t parse_argument(parser *p) {
    tspan_ffi_function *function = p->function;
    tspan_ffi_parameter argument;
    tspan_ffi_array array;
    TSF_TRY(parse_argument_type(p, &argument, &array));
    tsf_place place = {.index = function->c_count};
    if (accept(p, '[')) {
        TSF_TRY(parse_span(p, &argument, &place));
    }
    argument.name = parse_name(p);
    TSF_TRY(add_c_parameter(p, argument.type));
    if (place.count_type) {
        TSF_TRY(add_c_parameter(p, place.count_type));
    }
    /* A SIG ends at its first closing parenthesis, so this recursion is one level deep. */
    if (argument.type == TSPAN_FFI_CALLBACK) {
        TSF_TRY(
            tsf_function_new(function->info.name, argument.detail, "", &place.callback, p->error));
    }
    function->argument_places[function->info.argument_count] = place;
    function->argument_arrays[function->info.argument_count] = array;
    function->arguments[function->info.argument_count++] = argument;
    return TSPAN_OK;
}

/* What follows the word `dim`. */
static int32_t parse_dim(parser *p) {
    tspan_ffi_function *function = p->function;
    tsf_dim dim = {.type = TSPAN_FFI_I64, .index = function->c_count};
    if (accept(p, '<')) {
        dim.type = parse_type_word(p);
        const bool counts = tsf_type_is(dim.type, TSF_INTEGER) && tsf_types[dim.type].dtype &&
                            dim.type != TSPAN_FFI_BOOL;
        if (!counts || !accept(p, '>')) {
            return fail(p, "expected an integer type and > after dim<");
        }
    }
    if (!*(dim.source.name = parse_name(p))) {
        return fail(p, "expected the dim's name");
    }
    TSF_TRY(add_c_parameter(p, dim.type));
    function->dims[function->dim_count++] = dim;
    return TSPAN_OK;
}

static int32_t parse_parameter(parser *p) {
    tspan_ffi_function *function = p->function;
    if (function->error_index != TSF_ABSENT) {
        return fail(p, "`error` must be the last parameter");
    }
    if (accept_word(p, "error")) {
        function->error_index = function->c_count;
        return function->returns_status ? add_c_parameter(p, TSPAN_FFI_PTR)
                                        : fail(p, "`error` needs the result `status`");
    }
    if (accept_word(p, "dim")) {
        return parse_dim(p);
    }
    return accept_word(p, "out") ? parse_result(p, function->c_count) : parse_argument(p);
}

/* ---- What the parameters mean together ----------------------------------------------------- */

/* A dim is the first axis of an argument that has its name. */
static bool find_source(const tspan_ffi_function *function, tspan_ffi_extent *source) {
    for (source->argument = 0; source->argument < function->declared_count; source->argument++) {
        const tspan_ffi_array *array = &function->argument_arrays[source->argument];
        for (source->axis = 0; source->axis < array->ndim; source->axis++) {
            if (strcmp(array->extents[source->axis].name, source->name) == 0) {
                return true;
            }
        }
    }
    return false;
}

static int32_t fail_name(const parser *p, const char *name, const char *problem) {
    const tspan_ffi_info *info = &p->function->info;
    return tsf_fail(p->error, TSPAN_INVALID, "%.100s: `%.100s` %s in the signature \"%s\"",
                    info->name, name, problem, info->signature);
}

static int32_t resolve_dims(const parser *p) {
    tspan_ffi_function *function = p->function;
    tsf_dim *const end = function->dims + function->dim_count;
    for (tsf_dim *dim = function->dims; dim < end; dim++) {
        if (!find_source(function, &dim->source)) {
            return fail_name(p, dim->source.name,
                             "is a dim, but no array that the caller gives has that extent");
        }
    }
    for (tspan_ffi_extent *extent = function->extents; extent < p->extent; extent++) {
        const tsf_dim *dim = function->dims;
        while (dim < end && strcmp(dim->source.name, extent->name) != 0) {
            dim++;
        }
        if (dim < end) {
            *extent = dim->source;
        } else if (*extent->name) {
            return fail_name(p, extent->name, "is an extent, but no dim has that name");
        }
    }
    return TSPAN_OK;
}

/* Beside an array, a stream is not the caller's to give. */
static void hide_streams(tspan_ffi_function *function) {
    int32_t kept = 0;
    for (int32_t i = 0; i < function->info.argument_count; i++) {
        if (function->arguments[i].type == TSPAN_FFI_STREAM) {
            function->stream_mask |= 1U << function->argument_places[i].index;
        } else {
            function->argument_places[kept] = function->argument_places[i];
            function->argument_arrays[kept] = function->argument_arrays[i];
            function->arguments[kept++] = function->arguments[i];
        }
    }
    function->info.argument_count = kept;
}

static int32_t resolve(const parser *p) {
    tspan_ffi_function *function = p->function;
    if (function->array_count > 0) {
        hide_streams(function);
    }
    function->device_type = function->stream_mask ? TSPAN_CUDA : TSPAN_CPU;
    function->declared_count = function->info.argument_count;
    for (int32_t i = 0; i < function->declared_count; i++) {
        *(function->argument_arrays[i].dtype ? &function->array_mask : &function->other_mask) |=
            1U << i;
    }
    return resolve_dims(p);
}

int32_t tsf_signature_parse(tspan_ffi_function *function, char *pool, tspan_error *error) {
    parser p = {function, function->info.signature, pool, function->extents, error};
    function->error_index = TSF_ABSENT;
    if (accept_word(&p, "void")) {
        function->c_result = &ffi_type_void;
    } else if (accept_word(&p, "status")) {
        function->c_result = &ffi_type_sint32;
        function->returns_status = true;
    } else {
        TSF_TRY(parse_result(&p, TSF_RETURNED));
    }
    if (!accept(&p, '(')) {
        return fail(&p, "expected (");
    }
    if (!accept(&p, ')')) {
        do {
            TSF_TRY(parse_parameter(&p));
        } while (accept(&p, ','));
        if (!accept(&p, ')')) {
            return fail(&p, "expected a comma or )");
        }
    }
    return accept(&p, '\0') ? resolve(&p) : fail(&p, "expected the end");
}
