/* Drawing a tensor's description from a fuzzer's bytes, and checking what the core makes of it. */
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

typedef struct input {
    const uint8_t *next;
    size_t left;
} input;

/* Zeros once the input has run out. */
static inline void draw(input *in, void *out, size_t size) {
    const size_t taken = size < in->left ? size : in->left;
    memset(out, 0, size);
    memcpy(out, in->next, taken);
    in->next += taken;
    in->left -= taken;
}

/* Mostly a small number, since that is what gets past the checks, and sometimes any. */
static inline int64_t draw_number(input *in) {
    int8_t small;
    int64_t any;
    draw(in, &small, sizeof small);
    if (small > -100) {
        return small;
    }
    draw(in, &any, sizeof any);
    return any;
}

/* On the heap and of the exact size, so that a read past the end is seen. May be NULL. */
static inline int64_t *draw_axes(input *in, int32_t ndim) {
    if (ndim <= 0 || ndim > 2 * TSPAN_MAX_NDIM || draw_number(in) == -1) {
        return NULL;
    }
    int64_t *axes = malloc((size_t)ndim * sizeof *axes);
    for (int32_t axis = 0; axis < ndim; axis++) {
        axes[axis] = draw_number(in);
    }
    return axes;
}

static inline void count_release(void *counter) {
    ++*(int *)counter;
}

/* In arithmetic that cannot overflow: all that an accepted tensor reaches is in the address space.
 */
static inline void require_sound(const tspan_info *info) {
    __int128 count = 1;
    __int128 low = (uintptr_t)info->data;
    __int128 high = low + info->item_size;
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        REQUIRE(info->shape[axis] >= 0);
        count *= info->shape[axis];
        REQUIRE(count <= INT64_MAX);
        if (info->count) {
            const __int128 reach = (__int128)info->strides[axis] * (info->shape[axis] - 1);
            *(reach < 0 ? &low : &high) += reach;
        }
    }
    REQUIRE(count == info->count && count * info->item_size == info->nbytes);
    REQUIRE(count ? low > 0 && high <= UINTPTR_MAX && high - low <= INT64_MAX : !info->data);
}

static inline void require_same(const tspan_info *first, const tspan_info *second) {
    const size_t size = (size_t)first->ndim * sizeof *first->shape;
    REQUIRE(first->data == second->data && first->dtype == second->dtype);
    REQUIRE(first->ndim == second->ndim && first->flags == second->flags);
    REQUIRE(memcmp(first->shape, second->shape, size) == 0);
    for (int32_t axis = 0; axis < first->ndim; axis++) {
        REQUIRE(first->strides[axis] == second->strides[axis] || first->shape[axis] == 1 ||
                first->count == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
