/* A schema's metadata is a count and then pairs of key and value, each with its length in front.
 * Two of the keys name an extension type and give its parameters, which for a tensor are JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/arrow.h"

#define NAME_KEY "ARROW:extension:name"
#define PARAMETERS_KEY "ARROW:extension:metadata"
#define TENSOR_NAME "arrow.fixed_shape_tensor"

typedef struct text {
    const char *next;
    const char *end;
} text;

static bool text_is(text given, const char *word) {
    const size_t length = strlen(word);
    return (size_t)(given.end - given.next) == length && memcmp(given.next, word, length) == 0;
}

/* ---- The JSON ------------------------------------------------------------------------------ */

static void skip_spaces(text *json) {
    while (json->next < json->end && *json->next != '\0' && strchr(" \t\n\r", *json->next)) {
        json->next++;
    }
}

static bool take(text *json, const char *token) {
    const size_t length = strlen(token);
    skip_spaces(json);
    if ((size_t)(json->end - json->next) < length || memcmp(json->next, token, length) != 0) {
        return false;
    }
    json->next += length;
    return true;
}

/* Escapes are left as they are. */
static bool take_string(text *json, text *string) {
    if (!take(json, "\"")) {
        return false;
    }
    string->next = json->next;
    while (json->next < json->end && *json->next != '"') {
        json->next += *json->next == '\\' && json->end - json->next > 1 ? 2 : 1;
    }
    string->end = json->next;
    return take(json, "\"");
}

/* A list of numbers or, if `numbers` is NULL, of strings. */
static bool take_list(text *json, int64_t *numbers, int32_t *count) {
    *count = 0;
    if (!take(json, "[")) {
        return false;
    }
    for (; !take(json, "]"); ++*count) {
        if (*count == TSPAN_MAX_NDIM || (*count > 0 && !take(json, ","))) {
            return false;
        }
        text unused;
        skip_spaces(json);
        if (numbers ? !tsi_arrow_number_read(&json->next, json->end, INT64_MAX, &numbers[*count])
                    : !take_string(json, &unused)) {
            return false;
        }
    }
    return true;
}

/* An unknown key fails, since it might change what the others mean. */
static bool take_member(text *json, tsi_arrow_cell *cell, int32_t *permuted) {
    text key;
    int32_t unused;
    if (!take_string(json, &key) || !take(json, ":")) {
        return false;
    }
    if (text_is(key, "shape")) {
        return take_list(json, cell->shape, &cell->ndim);
    }
    /* The plural is how Arrow's Rust library spells it. */
    if (text_is(key, "permutation") || text_is(key, "permutations")) {
        return take(json, "null") || take_list(json, cell->permutation, permuted);
    }
    return text_is(key, "dim_names") && (take(json, "null") || take_list(json, NULL, &unused));
}

static bool is_permutation(const int64_t *axes, int32_t count) {
    uint64_t seen = 0;
    for (int32_t i = 0; i < count; i++) {
        if (axes[i] >= count || (seen >> axes[i] & 1)) {
            return false;
        }
        seen |= UINT64_C(1) << axes[i];
    }
    return true;
}

static int32_t read_cell(text json, tsi_arrow_cell *cell, tspan_error *error) {
    const char *start = json.next;
    int32_t permuted = 0;
    cell->ndim = -1;
    bool is_valid = take(&json, "{") && take_member(&json, cell, &permuted);
    while (is_valid && !take(&json, "}")) {
        is_valid = take(&json, ",") && take_member(&json, cell, &permuted);
    }
    skip_spaces(&json);
    if (!is_valid || json.next != json.end || cell->ndim < 0) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the metadata of " TENSOR_NAME " goes wrong at byte %td; it must be a JSON "
                        "object with a `shape` of at most %d axes, and may have `dim_names` and "
                        "`permutation`",
                        json.next - start, TSPAN_MAX_NDIM - 1);
    }
    if (permuted == 0) {
        for (int32_t axis = 0; axis < cell->ndim; axis++) {
            cell->permutation[axis] = axis;
        }
    } else if (permuted != cell->ndim || !is_permutation(cell->permutation, permuted)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the `permutation` of " TENSOR_NAME " must name each of its %d axes once",
                        cell->ndim);
    }
    return TSPAN_OK;
}

/* ---- The pairs ----------------------------------------------------------------------------- */

static int32_t read_count(const char **metadata, int32_t *count, tspan_error *error) {
    memcpy(count, *metadata, sizeof *count);
    *metadata += sizeof *count;
    return *count >= 0 ? TSPAN_OK
                       : tsi_fail(error, TSPAN_INVALID, "`schema.metadata` has a negative length");
}

static int32_t read_text(const char **metadata, text *result, tspan_error *error) {
    int32_t length;
    TSI_TRY(read_count(metadata, &length, error));
    *result = (text){*metadata, *metadata + length};
    *metadata = result->end;
    return TSPAN_OK;
}

int32_t tsi_arrow_extension_read(const char *metadata, bool *is_tensor, tsi_arrow_cell *cell,
                                 tspan_error *error) {
    static const char nothing[] = "";
    text name = {nothing, nothing};
    text parameters = name;
    int32_t pairs = 0;
    if (metadata) {
        TSI_TRY(read_count(&metadata, &pairs, error));
    }
    for (; pairs > 0; pairs--) {
        text key;
        text value;
        TSI_TRY(read_text(&metadata, &key, error));
        TSI_TRY(read_text(&metadata, &value, error));
        name = text_is(key, NAME_KEY) ? value : name;
        parameters = text_is(key, PARAMETERS_KEY) ? value : parameters;
    }
    const ptrdiff_t length = name.end - name.next;
    *is_tensor = text_is(name, TENSOR_NAME);
    if (length > 0 && !*is_tensor) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the Arrow extension type \"%.*s\" is unknown to tensorspan; pass its "
                        "storage array",
                        length < 100 ? (int)length : 100, name.next);
    }
    return *is_tensor ? read_cell(parameters, cell, error) : TSPAN_OK;
}

static char *write_count(char *out, ptrdiff_t count) {
    return mempcpy(out, &(int32_t){(int32_t)count}, sizeof(int32_t));
}

static char *write_text(char *out, const char *word) {
    return stpcpy(write_count(out, (ptrdiff_t)strlen(word)), word);
}

void tsi_arrow_extension_write(const int64_t *shape, int32_t ndim, char *metadata) {
    char *out = write_count(metadata, 2);
    out = write_text(out, NAME_KEY);
    out = write_text(out, TENSOR_NAME);
    out = write_text(out, PARAMETERS_KEY);
    char *json = out + sizeof(int32_t);
    char *end = stpcpy(json, "{\"shape\":[");
    for (int32_t axis = 0; axis < ndim; axis++) {
        end += sprintf(end, "%s%" PRId64, axis > 0 ? "," : "", shape[axis]);
    }
    write_count(out, stpcpy(end, "]}") - json);
}
