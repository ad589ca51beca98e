/* Tensors that share bytes: the search against plain marking, and copies within one buffer. */
#include <string.h>

#include "copy/overlap.h"
#include "trial.h"

enum { ROOM = 1 << 18 };

static char memory[ROOM];

/* Adds 1 to the mark of each byte of each item, and says whether any was marked before. */
static bool mark(const layout_case *copy, const layout_side *side, char *marks) {
    bool twice = false;
    for (int64_t item = 0; item < copy->count; item++) {
        int64_t at = side->offset;
        int64_t rest = item;
        for (int32_t i = 0; i < copy->ndim; rest /= copy->shape[i++]) {
            at += rest % copy->shape[i] * side->strides[i];
        }
        for (int64_t byte = 0; byte < copy->item_size; byte++) {
            twice |= marks[at + byte];
            marks[at + byte] = 1;
        }
    }
    return twice;
}

static tspan_tensor *wrap(const layout_case *copy, const layout_side *side, char *buffer) {
    tspan_tensor *tensor = NULL;
    if (layout_wrap(copy, side, buffer, TSPAN_CPU, 0, &tensor, NULL) != TSPAN_OK) {
        cr_assert_fail("%s", layout_describe(copy));
    }
    return tensor;
}

/* Small shapes with strides that follow no plan, so that items often interleave. */
static layout_case entangled_case(uint64_t seed) {
    static const tspan_dtype dtypes[] = {TSPAN_UINT8, TSPAN_INT16, TSPAN_FLOAT32};
    uint64_t noise[16];
    layout_fill(seed, noise, sizeof noise);
    layout_case copy = {.seed = seed, .dtype = dtypes[seed % 3], .count = 1};
    copy.item_size = tspan_dtype_size(copy.dtype);
    copy.ndim = (int32_t)(1 + seed / 3 % 4);
    for (int32_t i = 0; i < copy.ndim; i++) {
        copy.shape[i] = (int64_t)(1 + (noise[i] >> 8) % 4);
        copy.source.strides[i] = (int64_t)((noise[4 + i] >> 8) % 121) - 60;
        copy.destination.strides[i] = (int64_t)((noise[8 + i] >> 8) % 121) - 60;
        copy.count *= copy.shape[i];
    }
    copy.source.skew = (int64_t)((noise[12] >> 8) % 32);
    copy.destination.skew = (int64_t)((noise[13] >> 8) % 32);
    layout_place(&copy, &copy.source);
    layout_place(&copy, &copy.destination);
    return copy;
}

Test(overlap, the_search_agrees_with_marking_every_byte) {
    enum { CASES = 20000, SPAN = 1024 };
    int64_t within = 0;
    int64_t between = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        const layout_case copy = entangled_case(seed);
        char marks[2][SPAN] = {{0}};
        mark(&copy, &copy.source, marks[0]);
        const bool collides = mark(&copy, &copy.destination, marks[1]);
        bool meet = false;
        for (int64_t at = 0; at < SPAN; at++) {
            meet |= marks[0][at] & marks[1][at];
        }
        tspan_tensor *from = wrap(&copy, &copy.source, memory);
        tspan_tensor *to = wrap(&copy, &copy.destination, memory);
        const enum tsi_overlap found =
            tsi_overlap_between(tspan_tensor_info(from), tspan_tensor_info(to));
        if (tsi_overlap_within(tspan_tensor_info(to)) != (collides ? TSI_OVERLAPS : TSI_DISJOINT) ||
            (found != TSI_UNDECIDED && found != (meet ? TSI_OVERLAPS : TSI_DISJOINT))) {
            cr_assert_fail("%s", layout_describe(&copy));
        }
        within += collides;
        between += found == TSI_OVERLAPS;
        tspan_tensor_release(from);
        tspan_tensor_release(to);
    }
    cr_assert(within > CASES / 10 && within < CASES * 9 / 10);
    cr_assert(between > CASES / 10 && between < CASES * 9 / 10);
}

Test(overlap, a_copy_within_one_buffer_reads_every_item_before_it_writes_any) {
    static char before[ROOM];
    static char expected[ROOM];
    int64_t tried = 0;
    for (uint64_t seed = 400000; seed < 403000; seed++) {
        layout_case copy;
        layout_random(seed, 1000, &copy);
        const int64_t bytes =
            copy.source.bytes > copy.destination.bytes ? copy.source.bytes : copy.destination.bytes;
        if (bytes > ROOM) {
            continue;
        }
        tried++;
        layout_fill(seed, before, bytes);
        memcpy(memory, before, (size_t)bytes);
        memcpy(expected, before, (size_t)bytes);
        layout_reference(&copy, before, expected);
        tspan_tensor *from = wrap(&copy, &copy.source, memory);
        tspan_tensor *to = wrap(&copy, &copy.destination, memory);
        if (tspan_tensor_copy_into(from, to, 0, NULL) != TSPAN_OK ||
            memcmp(memory, expected, (size_t)bytes) != 0) {
            cr_assert_fail("%s", layout_describe(&copy));
        }
        tspan_tensor_release(from);
        tspan_tensor_release(to);
    }
    cr_assert_geq(tried, 2500);
}

Test(overlap, windows_and_channels_of_one_array_need_no_temporary) {
    layout_case copy = {.dtype = TSPAN_UINT8, .item_size = 1, .ndim = 2, .shape = {200, 200}};
    copy.source = copy.destination = (layout_side){.strides = {1200, 3}};
    tspan_tensor *first = wrap(&copy, &copy.source, memory);
    static const int64_t shifts[] = {1, 600, 597, 1200};
    for (int64_t i = 0; i < COUNT(shifts); i++) {
        tspan_tensor *second = wrap(&copy, &copy.destination, memory + shifts[i]);
        cr_assert_eq(tsi_overlap_between(tspan_tensor_info(first), tspan_tensor_info(second)),
                     i < 2 ? TSI_DISJOINT : TSI_OVERLAPS);
        tspan_tensor_release(second);
    }
    tspan_tensor_release(first);
}
