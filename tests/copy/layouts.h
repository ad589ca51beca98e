/* Seeded random copies and the plain loop that says what each must give. The CPU's tests and the
 * GPU's share them, so they need nothing but the public header. */
#ifndef TESTS_COPY_LAYOUTS_H
#define TESTS_COPY_LAYOUTS_H

#include <stddef.h>

#include "tensorspan.h"

enum { LAYOUT_MAX_NDIM = 12 };

/* Where a tensor lies in a buffer of `bytes` bytes. Its span is [skew, bytes). */
typedef struct layout_side {
    int64_t strides[LAYOUT_MAX_NDIM];
    int64_t offset; /* of the item at index 0, ..., 0 */
    int64_t skew;
    int64_t bytes;
} layout_side;

typedef struct layout_case {
    uint64_t seed;
    tspan_dtype dtype; /* these three are the source's */
    uint32_t encoding;
    int64_t item_size;
    tspan_dtype converted; /* the destination's type, or 0 for the same */
    int64_t count;         /* at least 1 */
    int32_t ndim;
    int64_t shape[LAYOUT_MAX_NDIM];
    layout_side source;
    layout_side destination; /* never has two items at one address */
} layout_case;

/* The case of a seed, with at most `most_items` items. Either side may be permuted, flipped,
 * cropped, stepped, unaligned or padded to odd strides; the source may also broadcast, overlap
 * itself and be encoded. Gaps make a buffer up to some 50 times as large as its items. */
void layout_random(uint64_t seed, int64_t most_items, layout_case *copy);

/* The same for a pair of types, below NUMBER_PAIRS. Fill its source with layout_fill_source. */
void layout_random_conversion(uint64_t seed, int64_t most_items, int32_t pair, layout_case *copy);

/* Sets `offset` and `bytes` from the shape, `strides` and `skew`, for cases written by hand. */
void layout_place(const layout_case *copy, layout_side *side);

/* Seeded noise, rich in the bytes on which sign handling goes wrong: 0x00, 0x80 and 0xFF. */
void layout_fill(uint64_t seed, void *buffer, int64_t bytes);

/* That noise. In a conversion the items are then made by number_random, so they fit. */
void layout_fill_source(const layout_case *copy, void *buffer);

/* Stores a plain value in the source's encoding. Items are numbered in row-major order. */
void layout_set_item(const layout_case *copy, void *buffer, int64_t item, const void *value);

/* Copies or converts item by item between two host buffers, and leaves the destination's gaps
 * alone. */
void layout_reference(const layout_case *copy, const void *source, void *destination);

/* A tensor with no owner over a buffer, for `side`, which is one of the case's two. */
int32_t layout_wrap(const layout_case *copy, const layout_side *side, void *buffer,
                    int32_t device_type, int32_t device_id, tspan_tensor **tensor,
                    tspan_error *error);

/* One line that tells the case, for a failure's message. Valid until the thread's next call. */
const char *layout_describe(const layout_case *copy);

#endif
