/* Finds the tensors of a message that are one: a weight that is listed twice, whether as one handle
 * or as two imports of the same memory. */
#include <string.h>

#include "share/message.h"

static uint64_t hash_axes(uint64_t hash, const int64_t *numbers, int64_t count) {
    for (int64_t index = 0; index < count; index++) {
        hash = tsi_hash(hash, (uint64_t)numbers[index]);
    }
    return hash;
}

static uint64_t hash_of(const tspan_tensor *tensor) {
    const tspan_info *info = &tensor->info;
    uint64_t hash = tsi_hash(info->dtype, (uintptr_t)(info->count > 0 ? info->data : tensor));
    hash = hash_axes(hash, info->shape, info->ndim);
    return hash_axes(hash, info->strides, info->ndim);
}

static bool are_equal(const int64_t *first, const int64_t *second, int64_t count) {
    return count == 0 || memcmp(first, second, (size_t)count * sizeof *first) == 0;
}

/* The streams count too, since a send waits for only the first tensor's. */
static bool are_one(const tspan_tensor *first, const tspan_tensor *second) {
    const tspan_info *one = &first->info;
    const tspan_info *other = &second->info;
    return first == second ||
           (one->count > 0 && one->data == other->data && one->dtype == other->dtype &&
            one->flags == other->flags && one->device_type == other->device_type &&
            one->stream == other->stream && one->ndim == other->ndim &&
            are_equal(one->shape, other->shape, one->ndim) &&
            are_equal(one->strides, other->strides, one->ndim));
}

void tsi_ties_find(tspan_tensor *const *tensors, int32_t count, tsi_table table,
                   tsi_location *places) {
    for (int32_t index = 0; index < count; index++) {
        int32_t *slot = tsi_table_start(table, hash_of(tensors[index]));
        while (*slot >= 0 && !are_one(tensors[*slot], tensors[index])) {
            slot = tsi_table_next(table, slot);
        }
        *slot = *slot < 0 ? index : *slot;
        places[index] = (tsi_location){.first = *slot};
        places[*slot].repeated = *slot != index;
    }
}
