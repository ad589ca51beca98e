/* One side's named tensors: sorted, checked, searched for ties, and written as records. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "share/push.h"
#include "tensorspan_batch.h"

static int32_t check_arguments(const char *const *names, int64_t name_count,
                               tspan_tensor *const *tensors, int64_t count, tspan_error *error) {
    if (name_count != count || count < 0) {
        return tsi_fail(error, TSPAN_INVALID,
                        "there are %" PRId64 " names for %" PRId64 " tensors; give one for each",
                        name_count, count);
    }
    if (count > 0 && (!names || !tensors)) {
        return tsi_fail_null(error, names ? "tensors" : "names");
    }
    for (int64_t index = 0; index < count; index++) {
        if (!names[index] || !tensors[index]) {
            return tsi_fail(error, TSPAN_INVALID, "%s %" PRId64 " is NULL",
                            names[index] ? "tensor" : "name", index);
        }
    }
    return TSPAN_OK;
}

static int32_t copy_entries(tsi_list *list, const char *const *names, tspan_tensor *const *tensors,
                            int64_t count, tspan_error *error) {
    size_t text_size = 1; /* so that an empty list has an allocation too */
    for (int64_t index = 0; index < count; index++) {
        text_size += strlen(names[index]) + 1;
    }
    list->entries = malloc((size_t)count * sizeof(tsi_entry) + text_size);
    if (!list->entries) {
        return tsi_fail_memory(error, "a list of tensors");
    }
    char *text = (char *)(list->entries + count);
    for (int64_t index = 0; index < count; index++) {
        list->entries[index] =
            (tsi_entry){.name = text, .tensor = tspan_tensor_retain(tensors[index]), .next = -1};
        text = stpcpy(text, names[index]) + 1;
    }
    list->count = count;
    return TSPAN_OK;
}

static int compare_names(const void *first, const void *second) {
    return strcmp(((const tsi_entry *)first)->name, ((const tsi_entry *)second)->name);
}

static int32_t sort_entries(tsi_list *list, tspan_error *error) {
    qsort(list->entries, (size_t)list->count, sizeof(tsi_entry), compare_names);
    for (int64_t index = 1; index < list->count; index++) {
        if (compare_names(&list->entries[index - 1], &list->entries[index]) == 0) {
            return tsi_fail(error, TSPAN_INVALID,
                            "two tensors are named \"%.300s\"; give each a name of its own",
                            list->entries[index].name);
        }
    }
    return TSPAN_OK;
}

static int32_t find_ties(tsi_list *list, tspan_error *error) {
    int64_t *first = malloc((size_t)list->count * (sizeof *first + sizeof(tspan_tensor *)) + 1);
    if (!first) {
        return tsi_fail_memory(error, "a list of tensors");
    }
    tspan_tensor **tensors = (tspan_tensor **)(first + list->count);
    for (int64_t index = 0; index < list->count; index++) {
        tensors[index] = list->entries[index].tensor;
    }
    const int32_t status = tspan_batch_find_ties(tensors, list->count, first, error);
    for (int64_t index = 0; status == TSPAN_OK && index < list->count; index++) {
        tsi_entry *entry = &list->entries[index];
        const bool has_items = entry->tensor->info.count > 0;
        entry->tied_to = has_items ? first[index] : index;
        entry->travels = has_items && entry->tied_to == index;
    }
    free(first);
    return status;
}

int32_t tsi_list_make(tsi_list *list, const char *const *names, int64_t name_count,
                      tspan_tensor *const *tensors, int64_t tensor_count, tspan_error *error) {
    *list = (tsi_list){0};
    TSI_TRY(check_arguments(names, name_count, tensors, tensor_count, error));
    TSI_TRY(copy_entries(list, names, tensors, tensor_count, error));
    TSI_TRY(sort_entries(list, error));
    return find_ties(list, error);
}

void tsi_list_free(tsi_list *list) {
    for (int64_t index = 0; index < list->count; index++) {
        tspan_tensor_release(list->entries[index].tensor);
    }
    free(list->entries);
}

int32_t tsi_list_gpu(const tsi_list *list) {
    int32_t gpu = -1;
    int64_t largest = 0;
    for (int64_t index = 0; index < list->count; index++) {
        const tspan_info *info = &list->entries[index].tensor->info;
        if (info->nbytes > largest) {
            largest = info->nbytes;
            gpu = tsi_is_host(info->device_type) ? -1 : info->device_id;
        }
    }
    return gpu;
}

static int64_t name_size_of(const tsi_entry *entry) {
    return tsi_round_up((int64_t)strlen(entry->name) + 1, 8);
}

int64_t tsi_list_records_size(const tsi_list *list) {
    int64_t size = 0;
    for (int64_t index = 0; index < list->count; index++) {
        const tsi_entry *entry = &list->entries[index];
        size += (int64_t)(sizeof(tsi_record) + sizeof(int64_t) * (size_t)entry->tensor->info.ndim) +
                name_size_of(entry);
    }
    return size;
}

void tsi_list_write_records(const tsi_list *list, char *records) {
    for (int64_t index = 0; index < list->count; index++) {
        const tsi_entry *entry = &list->entries[index];
        const tspan_info *info = &entry->tensor->info;
        const int64_t name_size = name_size_of(entry);
        tsi_record *record = (tsi_record *)(void *)records;
        *record = (tsi_record){entry->tied_to, name_size, info->dtype, info->ndim};
        char *name = mempcpy(record->shape, info->shape, sizeof(int64_t) * (size_t)info->ndim);
        strncpy(name, entry->name, (size_t)name_size); /* pads with NULs */
        records = name + name_size;
    }
}
