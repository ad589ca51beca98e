#include "layouts.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"

/* DLPack's type codes. */
enum { INT = 0, UINT = 1, COMPLEX = 5, BOOL = 6, E4M3B11FNUZ = 9, E4M3FNUZ = 11, E5M2FNUZ = 13 };

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof((array)[0])))
#define WITH_LANES(dtype, lanes) (((dtype)&0xFFFFU) | (uint32_t)(lanes) << 16)

static tspan_dtype dtype_of(const layout_case *copy, const layout_side *side) {
    return side == &copy->destination && copy->converted ? copy->converted : copy->dtype;
}

static int64_t size_of(tspan_dtype dtype) {
    return (int64_t)(dtype >> 8 & 0xFF) * (dtype >> 16) / 8;
}

static int64_t item_size_of(const layout_case *copy, const layout_side *side) {
    return dtype_of(copy, side) == copy->dtype ? copy->item_size : size_of(copy->converted);
}

static int64_t between(uint64_t *state, int64_t least, int64_t most) {
    return least + (int64_t)(number_noise(state) % (uint64_t)(most - least + 1));
}

static bool one_in(uint64_t *state, int64_t odds) {
    return between(state, 1, odds) == 1;
}

static tspan_dtype pick_dtype(uint64_t *state) {
    static const tspan_dtype common[] = {
        TSPAN_UINT8,   TSPAN_UINT8, TSPAN_FLOAT16, TSPAN_INT16,     TSPAN_FLOAT32,   TSPAN_INT32,
        TSPAN_FLOAT64, TSPAN_INT64, TSPAN_INT8,    TSPAN_COMPLEX64, TSPAN_COMPLEX128};
    static const tspan_dtype rare[] = {TSPAN_FLOAT8_E3M4,
                                       TSPAN_UINT16,
                                       TSPAN_UINT32,
                                       TSPAN_UINT64,
                                       TSPAN_BFLOAT16,
                                       TSPAN_COMPLEX32,
                                       TSPAN_FLOAT8_E4M3FN,
                                       TSPAN_FLOAT8_E5M2,
                                       TSPAN_FLOAT8_E4M3FNUZ,
                                       TSPAN_FLOAT8_E5M2FNUZ,
                                       TSPAN_FLOAT8_E4M3B11FNUZ,
                                       TSPAN_FLOAT4_E2M1FN_X2};
    if (one_in(state, 8)) {
        return rare[between(state, 0, COUNT(rare) - 1)];
    }
    const tspan_dtype dtype = common[between(state, 0, COUNT(common) - 1)];
    if (one_in(state, 16)) {
        return WITH_LANES(TSPAN_UINT8, between(state, 2, one_in(state, 4) ? 300 : 17));
    }
    return one_in(state, 16) ? WITH_LANES(dtype, between(state, 2, 5)) : dtype;
}

static uint32_t pick_encoding(uint64_t *state, tspan_dtype dtype) {
    uint32_t allowed = 0;
    allowed |= (dtype >> 8 & 0xFF) > 8 ? TSPAN_BYTESWAPPED : 0;
    allowed |= (dtype & 0xFF) == COMPLEX ? TSPAN_CONJUGATED : 0;
    allowed |= (dtype & 0xFF) != BOOL && (dtype >> 8 & 0xFF) >= 8 ? TSPAN_NEGATED : 0;
    return one_in(state, 4) ? (uint32_t)number_noise(state) & allowed : 0;
}

/* Channel counts, lengths around a vector's or a tile's, and anything up to `most`. */
static int64_t pick_extent(uint64_t *state, int64_t most, bool last) {
    int64_t extent;
    switch (between(state, 0, last ? 7 : 4)) {
    case 0:
        extent = between(state, 1, 9);
        break;
    case 1:
        extent = between(state, 2, 4);
        break;
    case 2:
        extent = (INT64_C(8) << between(state, 0, 6)) + between(state, -1, 1);
        break;
    case 3:
        extent = between(state, 1, 70);
        break;
    case 4:
        extent = between(state, 1, 700);
        break;
    default:
        extent = between(state, (most + 3) / 4, most);
    }
    return extent <= most ? extent : between(state, 1, most);
}

static void shuffle(uint64_t *state, int64_t *values, int32_t count) {
    for (int32_t i = count - 1; i > 0; i--) {
        const int64_t other = between(state, 0, i);
        const int64_t kept = values[i];
        values[i] = values[other];
        values[other] = kept;
    }
}

static void pick_shape(uint64_t *state, int64_t most_items, layout_case *copy) {
    const bool any_rank = one_in(state, 8);
    copy->ndim = (int32_t)(any_rank ? between(state, 0, LAYOUT_MAX_NDIM) : between(state, 1, 4));
    copy->count = 1;
    for (int32_t i = 0; i < copy->ndim; i++) {
        const int64_t room = most_items / copy->count;
        const int64_t most = copy->ndim > 5 && room > 5 ? 5 : room;
        copy->shape[i] = pick_extent(state, most, i == copy->ndim - 1);
        copy->count *= copy->shape[i];
    }
    shuffle(state, copy->shape, copy->ndim);
}

/* A view of a dense array. Each kind of oddity is on or off for the whole side, so that cases with
 * only one of them, which the tuned kernels take, are common. */
static void pick_view(uint64_t *state, const layout_case *copy, int64_t odds, layout_side *side) {
    int64_t order[LAYOUT_MAX_NDIM];
    for (int32_t i = 0; i < copy->ndim; i++) {
        order[i] = copy->ndim - 1 - i;
    }
    if (one_in(state, odds / 3) && !one_in(state, 4)) {
        shuffle(state, order, copy->ndim);
    }
    const bool flips = one_in(state, odds);
    const bool unaligned = one_in(state, 2 * odds);
    int32_t crops = one_in(state, odds) ? 2 : 0;
    int32_t steps = one_in(state, odds) ? 2 : 0;
    int64_t stride = item_size_of(copy, side) + (unaligned ? between(state, 0, 2) : 0);
    for (int32_t i = 0; i < copy->ndim; i++) {
        const int64_t extent = copy->shape[order[i]];
        if (steps && one_in(state, 2)) {
            stride *= between(state, 2, steps-- == 2 ? 5 : 2);
        }
        side->strides[order[i]] = flips && one_in(state, 2) ? -stride : stride;
        const bool cropped = crops && one_in(state, 2) && crops--;
        stride *= extent + (cropped ? between(state, 1, (extent + 1) / 2) : 0);
        stride += unaligned && i < 2 ? between(state, 0, 1) : 0;
    }
    side->skew = one_in(state, 2) ? 0 : between(state, 0, 15) * item_size_of(copy, side);
    side->skew += unaligned ? between(state, 0, 63) : 0;
}

/* Broadcasts, and windows that slide over one another. Integers that have to fit share no bytes. */
static void fold_source(uint64_t *state, layout_case *copy) {
    const bool slides =
        !copy->converted || !number_is_integer(copy->dtype) || !number_is_integer(copy->converted);
    for (int32_t i = 0; i < copy->ndim; i++) {
        if (one_in(state, 2)) {
            const int64_t unit = one_in(state, 4) ? 1 : copy->item_size;
            copy->source.strides[i] = slides && one_in(state, 3) ? between(state, -3, 3) * unit : 0;
        }
    }
}

void layout_place(const layout_case *copy, layout_side *side) {
    side->offset = side->skew;
    side->bytes = side->skew + item_size_of(copy, side);
    for (int32_t i = 0; i < copy->ndim; i++) {
        const int64_t reach = side->strides[i] * (copy->shape[i] - 1);
        side->offset += reach < 0 ? -reach : 0;
        side->bytes += reach < 0 ? -reach : reach;
    }
}

static void pick_layouts(uint64_t state, int64_t most_items, layout_case *copy) {
    copy->item_size = size_of(copy->dtype);
    copy->encoding = pick_encoding(&state, copy->dtype);
    const int64_t bulk = (copy->item_size + 15) / 16;
    pick_shape(&state, (most_items + bulk - 1) / bulk, copy);
    pick_view(&state, copy, 4, &copy->source);
    pick_view(&state, copy, 8, &copy->destination);
    if (one_in(&state, 7)) {
        fold_source(&state, copy);
    }
    layout_place(copy, &copy->source);
    layout_place(copy, &copy->destination);
}

void layout_random(uint64_t seed, int64_t most_items, layout_case *copy) {
    uint64_t state = seed;
    *copy = (layout_case){.seed = seed, .dtype = pick_dtype(&state)};
    pick_layouts(state, most_items, copy);
}

void layout_random_conversion(uint64_t seed, int64_t most_items, int32_t pair, layout_case *copy) {
    *copy = (layout_case){.seed = seed};
    number_pair(pair, &copy->dtype, &copy->converted);
    pick_layouts(seed, most_items, copy);
}

void layout_fill(uint64_t seed, void *buffer, int64_t bytes) {
    static const uint64_t edges[] = {0, UINT64_C(0x8000008000800080), UINT64_MAX, 0x80};
    for (int64_t at = 0; at < bytes; at += 8) {
        uint64_t word = number_noise(&seed);
        word = word % 16 == 0 ? edges[word >> 62] : word;
        if (bytes - at >= 8) {
            memcpy((char *)buffer + at, &word, 8);
        } else {
            memcpy((char *)buffer + at, &word, (size_t)(bytes - at));
        }
    }
}

/* One real number or integer, little-endian. */
static void negate(unsigned char *scalar, int64_t size, uint32_t code) {
    if (code == INT || code == UINT) {
        unsigned carry = 1;
        for (int64_t i = 0; i < size; i++) {
            carry += scalar[i] ^ 0xFFU;
            scalar[i] = (unsigned char)carry;
            carry >>= 8;
        }
    } else if (code == E4M3B11FNUZ || code == E4M3FNUZ || code == E5M2FNUZ) {
        *scalar ^= *scalar == 0 || *scalar == 0x80 ? 0 : 0x80; /* the only zero; the only NaN */
    } else {
        scalar[size - 1] ^= 0x80;
    }
}

static void decode_item(const layout_case *copy, uint32_t encoding, unsigned char *item) {
    const uint32_t code = copy->dtype & 0xFF;
    const int64_t size = (copy->dtype >> 8 & 0xFF) / (code == COMPLEX ? 16 : 8);
    for (int64_t part = 0; part * size < copy->item_size; part++) {
        unsigned char *scalar = item + part * size;
        for (int64_t i = 0; (encoding & TSPAN_BYTESWAPPED) && i < size / 2; i++) {
            const unsigned char kept = scalar[i];
            scalar[i] = scalar[size - 1 - i];
            scalar[size - 1 - i] = kept;
        }
        if ((encoding & TSPAN_CONJUGATED) && part % 2 == 1) {
            negate(scalar, size, code);
        }
        if (encoding & TSPAN_NEGATED) {
            negate(scalar, size, code);
        }
    }
}

/* Each encoding is its own inverse, so encoding takes the same steps in the other order. */
void layout_set_item(const layout_case *copy, void *buffer, int64_t item, const void *value) {
    unsigned char *stored = (unsigned char *)buffer + copy->source.offset;
    for (int32_t i = copy->ndim - 1; i >= 0; item /= copy->shape[i--]) {
        stored += item % copy->shape[i] * copy->source.strides[i];
    }
    memcpy(stored, value, (size_t)copy->item_size);
    if (copy->encoding) {
        decode_item(copy, copy->encoding & ~TSPAN_BYTESWAPPED, stored);
        decode_item(copy, copy->encoding & TSPAN_BYTESWAPPED, stored);
    }
}

void layout_fill_source(const layout_case *copy, void *buffer) {
    layout_fill(copy->seed, buffer, copy->source.bytes);
    uint64_t state = ~copy->seed;
    for (int64_t item = 0; copy->converted && item < copy->count; item++) {
        unsigned char value[16];
        number_random(&state, copy->dtype, copy->converted, value);
        layout_set_item(copy, buffer, item, value);
    }
}

static void copy_item(const layout_case *copy, const unsigned char *from, unsigned char *to) {
    const bool converts = copy->converted || copy->dtype == TSPAN_BOOL;
    unsigned char number[16];
    unsigned char *plain = converts ? number : to;
    for (int64_t i = 0; i < copy->item_size; i++) {
        plain[i] = from[i];
    }
    if (copy->encoding) {
        decode_item(copy, copy->encoding, plain);
    }
    if (converts && !number_convert(copy->dtype, dtype_of(copy, &copy->destination), plain, to)) {
        fprintf(stderr, "an integer does not fit: %s\n", layout_describe(copy));
        abort();
    }
}

void layout_reference(const layout_case *copy, const void *source, void *destination) {
    int64_t index[LAYOUT_MAX_NDIM] = {0};
    for (int64_t item = 0; item < copy->count; item++) {
        int64_t from = copy->source.offset;
        int64_t to = copy->destination.offset;
        for (int32_t i = 0; i < copy->ndim; i++) {
            from += index[i] * copy->source.strides[i];
            to += index[i] * copy->destination.strides[i];
        }
        copy_item(copy, (const unsigned char *)source + from, (unsigned char *)destination + to);
        for (int32_t i = copy->ndim - 1; i >= 0 && ++index[i] == copy->shape[i]; i--) {
            index[i] = 0;
        }
    }
}

int32_t layout_wrap(const layout_case *copy, const layout_side *side, void *buffer,
                    int32_t device_type, int32_t device_id, tspan_tensor **tensor,
                    tspan_error *error) {
    const tspan_buffer layout = {.size = sizeof layout,
                                 .ndim = copy->ndim,
                                 .data = (char *)buffer + side->offset,
                                 .shape = copy->shape,
                                 .strides = side->strides,
                                 .dtype = dtype_of(copy, side),
                                 .device_type = device_type,
                                 .device_id = device_id};
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = side == &copy->source ? copy->encoding : 0};
    return tspan_tensor_from_buffer(&layout, &owner, tensor, error);
}

const char *layout_describe(const layout_case *copy) {
    static _Thread_local char text[1024];
    int length = snprintf(text, sizeof text,
                          "seed %" PRIu64 ", types 0x%X > 0x%X, encoding 0x%X, offsets %" PRId64
                          " > %" PRId64 ", axes",
                          copy->seed, copy->dtype, dtype_of(copy, &copy->destination),
                          copy->encoding, copy->source.offset, copy->destination.offset);
    for (int32_t i = 0; i < copy->ndim; i++) {
        length += snprintf(text + length, sizeof text - (size_t)length,
                           " %" PRId64 " (%" PRId64 " > %" PRId64 ")", copy->shape[i],
                           copy->source.strides[i], copy->destination.strides[i]);
    }
    return text;
}
