/* Checks an offer's records against the tensors that they are to be written to. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "share/push.h"
#include "share/wire.h"
#include "tensor/dtype.h"

static const char *name_of(const tsi_record *record) {
    return (const char *)(record->shape + record->ndim);
}

static bool has_same_shape_and_type(const tsi_record *record, const tspan_info *info) {
    return record->dtype == info->dtype && record->ndim == info->ndim &&
           memcmp(record->shape, info->shape, sizeof(int64_t) * (size_t)info->ndim) == 0;
}

/* Points `records` into `bytes`, a private copy, and checks that each lies within it. */
static int32_t parse(const char *bytes, int64_t size, const tsi_record **records, int64_t count,
                     tspan_error *error) {
    const char *end = bytes + size;
    for (int64_t index = 0; index < count; index++) {
        const tsi_record *record = (const tsi_record *)(const void *)bytes;
        const int64_t left = end - bytes - (int64_t)sizeof *record;
        if (left < 0 || record->ndim < 0 || record->ndim > TSPAN_MAX_NDIM ||
            record->name_size <= 0 || record->name_size % 8 != 0 ||
            record->name_size > left - INT64_C(8) * record->ndim ||
            name_of(record)[record->name_size - 1] != '\0') {
            return tsi_wire_fail(error, "record %" PRId64 " of a push is malformed", index);
        }
        records[index] = record;
        if (record->tied_to < 0 || record->tied_to > index ||
            records[record->tied_to]->tied_to != record->tied_to ||
            (index > 0 && strcmp(name_of(records[index - 1]), name_of(record)) >= 0)) {
            return tsi_wire_fail(error, "record %" PRId64 " of a push is out of order", index);
        }
        bytes = name_of(record) + record->name_size;
    }
    return TSPAN_OK;
}

/* The names that only one side has. */
typedef struct surplus {
    int64_t count;
    const char *first;
} surplus;

static void surplus_add(surplus *names, const char *name) {
    if (names->count++ == 0) {
        names->first = name;
    }
}

typedef struct phrase {
    char text[300];
} phrase;

static phrase describe_surplus(surplus names, const char *side) {
    phrase said = {""};
    if (names.count == 1) {
        snprintf(said.text, sizeof said.text, "only %s has \"%.200s\"; ", side, names.first);
    } else if (names.count > 1) {
        snprintf(said.text, sizeof said.text, "only %s has \"%.200s\" and %" PRId64 " more; ", side,
                 names.first, names.count - 1);
    }
    return said;
}

static int32_t match_names(const tsi_list *list, const tsi_record *const *records, int64_t count,
                           tspan_error *error) {
    surplus pushed = {0}, wanted = {0};
    for (int64_t theirs = 0, ours = 0; theirs < count || ours < list->count;) {
        const int order = theirs == count ? 1
                          : ours == list->count
                              ? -1
                              : strcmp(name_of(records[theirs]), list->entries[ours].name);
        if (order < 0) {
            surplus_add(&pushed, name_of(records[theirs]));
        } else if (order > 0) {
            surplus_add(&wanted, list->entries[ours].name);
        }
        theirs += order <= 0;
        ours += order >= 0;
    }
    if (pushed.count == 0 && wanted.count == 0) {
        return TSPAN_OK;
    }
    return tsi_fail(error, TSPAN_INVALID, "the names differ: %s%sgive both sides the same names",
                    describe_surplus(pushed, "the push").text,
                    describe_surplus(wanted, "`out`").text);
}

/* As "float32 of shape (2, 3)". A very long shape is cut short. */
static phrase describe_tensor(tspan_dtype dtype, const int64_t *shape, int32_t ndim) {
    phrase said;
    const char *type = tspan_dtype_size(dtype) > 0 ? NULL : "an unknown type";
    int length = snprintf(said.text, 60, "%s of shape (", type ? type : TSI_DTYPE(dtype));
    for (int32_t axis = 0; axis < ndim && length < 200; axis++) {
        length += snprintf(said.text + length, 30, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    }
    snprintf(said.text + length, 2, ")");
    return said;
}

static int32_t match_tensor(const tsi_entry *entry, const tsi_record *record, tspan_error *error) {
    const tspan_info *info = &entry->tensor->info;
    if (has_same_shape_and_type(record, info)) {
        return TSPAN_OK;
    }
    return tsi_fail(error, TSPAN_INVALID,
                    "\"%.200s\" is %s in the push and %s in `out`; a push never converts or "
                    "reshapes, so give both sides the same type and shape",
                    entry->name, describe_tensor(record->dtype, record->shape, record->ndim).text,
                    describe_tensor(info->dtype, info->shape, info->ndim).text);
}

/* A tensor that is tied only in the push gets the pieces of the one that travels. */
static int32_t match_ties(tsi_list *list, int64_t index, const tsi_record *const *records,
                          tspan_error *error) {
    tsi_entry *entry = &list->entries[index];
    const int64_t source = records[index]->tied_to;
    if (!has_same_shape_and_type(records[source], &entry->tensor->info)) {
        return tsi_wire_fail(error, "a push ties two tensors that differ");
    }
    if (records[entry->tied_to]->tied_to != source) {
        return tsi_fail(error, TSPAN_INVALID,
                        "\"%.200s\" and \"%.200s\" are one tensor in `out` but two in the push, so "
                        "one would overwrite the other; push one tensor under both names, or leave "
                        "one name out on both sides",
                        list->entries[entry->tied_to].name, entry->name);
    }
    if (entry->travels && source != index) {
        entry->travels = false;
        entry->next = list->entries[source].next;
        list->entries[source].next = index;
    }
    return TSPAN_OK;
}

static int32_t match(tsi_list *list, const tsi_record *const *records, int64_t count,
                     tspan_error *error) {
    TSI_TRY(match_names(list, records, count, error));
    for (int64_t index = 0; index < count; index++) {
        TSI_TRY(match_tensor(&list->entries[index], records[index], error));
        TSI_TRY(match_ties(list, index, records, error));
    }
    return TSPAN_OK;
}

int32_t tsi_list_match(tsi_list *list, const char *records, int64_t size, int64_t count,
                       tspan_error *error) {
    if (count < 0 || count > size / (int64_t)sizeof(tsi_record)) {
        return tsi_wire_fail(error, "a push has more records than fit in it");
    }
    const tsi_record **parsed = malloc((size_t)count * sizeof(tsi_record *) + (size_t)size + 1);
    if (!parsed) {
        return tsi_fail_memory(error, "a list of tensors");
    }
    const char *bytes = memcpy(parsed + count, records, (size_t)size);
    int32_t status = parse(bytes, size, parsed, count, error);
    if (status == TSPAN_OK) {
        status = match(list, parsed, count, error);
    }
    free(parsed);
    return status;
}
