/* The parser of signatures:
 *
 *   signature  = ("void" | "status" | type) "(" [parameter {"," parameter}] ")"
 *   parameter  = "error" | ["out" | "own" | "mut"] type ["[" ["i32" | number] "]"] [name]
 *   type       = word ["<" detail ">"] ["?"]
 */
#include <string.h>

#include "internal.h"

typedef struct parser {
    tspan_ffi_function *function;
    const char *at;
    char *pool;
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
        return fail(p, "only ptr and callback take <...>");
    }
    if (length == 0) {
        return fail(p, "expected a C type's name after ptr<, or a signature after callback<");
    }
    parameter->detail = take(p, length);
    return accept(p, '>') ? TSPAN_OK : fail(p, "expected >");
}

/* Gives TSPAN_FFI_BYTES for u8. */
static int32_t parse_type(parser *p, tspan_ffi_parameter *parameter) {
    *parameter = (tspan_ffi_parameter){.name = "", .detail = ""};
    for (int32_t type = TSPAN_FFI_I32; type <= TSPAN_FFI_BYTES && !parameter->type; type++) {
        if (accept_word(p, type == TSPAN_FFI_BYTES ? "u8" : tspan_ffi_type_name(type))) {
            parameter->type = type;
        }
    }
    if (!parameter->type) {
        return fail(p, "expected a type");
    }
    if (accept(p, '<')) {
        TSF_TRY(parse_detail(p, parameter));
    } else if (parameter->type == TSPAN_FFI_CALLBACK) {
        return fail(p, "expected the callback's <signature>");
    }
    if (accept(p, '?') || parameter->type == TSPAN_FFI_PTR) {
        if (tsf_type_is_number(parameter->type) || parameter->type == TSPAN_FFI_BYTES) {
            return fail(p, "only a pointer can be optional");
        }
        parameter->flags |= TSPAN_FFI_OPTIONAL;
    }
    return TSPAN_OK;
}

static int32_t parse_least_size(parser *p, tspan_ffi_parameter *parameter) {
    int64_t size = 0;
    for (; is_digit(*p->at) && size <= INT32_MAX; p->at++) {
        size = size * 10 + (*p->at - '0');
    }
    if (parameter->type != TSPAN_FFI_BUFFER || size == 0 || size > INT32_MAX) {
        return fail(p, "only mut u8 takes a size, from 1 to 2147483647");
    }
    parameter->least_size = (int32_t)size;
    return TSPAN_OK;
}

/* What follows the opening bracket. */
static int32_t parse_array(parser *p, tspan_ffi_parameter *parameter, tsf_place *place) {
    if (parameter->type == TSPAN_FFI_CALLBACK || (parameter->flags & TSPAN_FFI_OWNED)) {
        return fail(p, "a callback or an `own` parameter cannot be an array");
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

static void parse_name(parser *p, tspan_ffi_parameter *parameter) {
    const size_t length = peek_word(p);
    if (length > 0 && !is_digit(*p->at)) {
        parameter->name = take(p, length);
    }
}

/* ---- Parameters ---------------------------------------------------------------------------- */

static int32_t add_c_parameter(parser *p, int32_t type) {
    tspan_ffi_function *function = p->function;
    if (function->c_count == TSPAN_FFI_MAX_PARAMETERS) {
        return fail(p, "more than 32 C parameters");
    }
    function->c_types[function->c_count++] = tsf_type_to_ffi(type);
    return TSPAN_OK;
}

/* The C result, or what follows `out`. */
static int32_t parse_result(parser *p, int32_t index) {
    tspan_ffi_function *function = p->function;
    tspan_ffi_parameter result;
    TSF_TRY(parse_type(p, &result));
    if (result.type >= TSPAN_FFI_CALLBACK || accept(p, '[')) {
        return fail(p, "a result cannot be a callback, u8 or an array");
    }
    if (tsf_type_is_resource(result.type)) {
        result.flags |= TSPAN_FFI_OWNED;
    }
    if (index == TSF_RETURNED) {
        function->c_result = tsf_type_to_ffi(result.type);
    } else {
        parse_name(p, &result);
        TSF_TRY(add_c_parameter(p, TSPAN_FFI_PTR));
    }
    function->result_places[function->info.result_count].index = index;
    function->results[function->info.result_count++] = result;
    return TSPAN_OK;
}

static int32_t parse_argument(parser *p) {
    tspan_ffi_function *function = p->function;
    const bool owned = accept_word(p, "own");
    const bool writable = !owned && accept_word(p, "mut");
    tspan_ffi_parameter argument;
    TSF_TRY(parse_type(p, &argument));
    const bool bytes = argument.type == TSPAN_FFI_BYTES;
    if (owned && !tsf_type_is_resource(argument.type) && argument.type != TSPAN_FFI_PTR) {
        return fail(p, "only a tensor, object, channel, listener, message or ptr can be `own`");
    }
    if (writable && !bytes) {
        return fail(p, "only u8 can be `mut`");
    }
    argument.flags |= owned ? TSPAN_FFI_OWNED : 0;
    argument.type = writable ? TSPAN_FFI_BUFFER : argument.type;

    tsf_place place = {.index = function->c_count};
    if (accept(p, '[')) {
        TSF_TRY(parse_array(p, &argument, &place));
    } else if (bytes) {
        return fail(p, "u8 must be an array");
    }
    parse_name(p, &argument);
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
    function->arguments[function->info.argument_count++] = argument;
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
    return accept_word(p, "out") ? parse_result(p, function->c_count) : parse_argument(p);
}

int32_t tsf_signature_parse(tspan_ffi_function *function, char *pool, tspan_error *error) {
    parser p = {function, function->info.signature, pool, error};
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
    return accept(&p, '\0') ? TSPAN_OK : fail(&p, "expected the end");
}
