/* Finding the tensors that are one, such as a weight that was imported twice. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "tensor/tensor.h"
#include "tensorspan_batch.h"

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* The axes count, so that many views from one address do not collide. */
static uint64_t hash_of(const tspan_tensor *tensor) {
    const tspan_info *info = &tensor->info;
    uint64_t hash = mix(info->dtype, (uintptr_t)(info->count > 0 ? info->data : tensor));
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        hash = mix(hash, (uint64_t)info->shape[axis] + ((uint64_t)info->strides[axis] << 24));
    }
    return hash;
}

static bool are_equal(const int64_t *first, const int64_t *second, int64_t count) {
    return count == 0 || memcmp(first, second, (size_t)count * sizeof *first) == 0;
}

/* The streams count too, since whoever uses the first tensor for both waits only for its work. */
static bool are_tied(const tspan_tensor *first, const tspan_tensor *second) {
    const tspan_info *one = &first->info;
    const tspan_info *other = &second->info;
    return first == second ||
           (one->count > 0 && one->data == other->data && one->dtype == other->dtype &&
            one->flags == other->flags && one->device_type == other->device_type &&
            one->stream == other->stream && first->thread == second->thread &&
            one->ndim == other->ndim && are_equal(one->shape, other->shape, one->ndim) &&
            are_equal(one->strides, other->strides, one->ndim) &&
            one->lod_levels == other->lod_levels &&
            are_equal(one->lod_sizes, other->lod_sizes, one->lod_levels) &&
            are_equal(one->lod_offsets, other->lod_offsets, tsi_lod_count(one)));
}

int32_t tspan_batch_find_ties(tspan_tensor *const *tensors, int64_t count, int64_t *first,
                              tspan_error *error) {
    if (count < 0 || count > INT32_MAX || (count > 0 && (!tensors || !first))) {
        return tsi_fail(error, TSPAN_INVALID, "`count` is %" PRId64 ", or an array is NULL", count);
    }
    for (int64_t i = 0; i < count; i++) {
        if (!tensors[i]) {
            return tsi_fail(error, TSPAN_INVALID, "`tensors[%" PRId64 "]` is NULL", i);
        }
    }
    /* Open addressing, at most half full. A slot holds an index plus 1. */
    const uint64_t mask = UINT64_MAX >> __builtin_clzll(2 * (uint64_t)count | 1);
    uint32_t *slots = calloc(mask + 1, sizeof *slots);
    if (!slots) {
        return tsi_fail_memory(error, "a table of tensors");
    }
    for (int64_t i = 0; i < count; i++) {
        uint64_t at = hash_of(tensors[i]) & mask;
        while (slots[at] && !are_tied(tensors[slots[at] - 1], tensors[i])) {
            at = (at + 1) & mask;
        }
        slots[at] = slots[at] ? slots[at] : (uint32_t)i + 1;
        first[i] = slots[at] - 1;
    }
    free(slots);
    return TSPAN_OK;
}
