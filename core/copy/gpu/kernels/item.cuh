/* Reading, converting and writing one item. Where a size is a constant, its branches fold away. */
#ifndef TSI_COPY_GPU_KERNELS_ITEM_CUH
#define TSI_COPY_GPU_KERNELS_ITEM_CUH

#include "chunk.cuh"
#include "item_arguments.h"
#include "word.cuh"

DEVICE int32_t size_of(int32_t scalar) {
    return tsi_scalar_size((enum tsi_scalar)scalar);
}

RARE uint64_t load_unaligned(const char *at, int32_t size) {
    uint64_t bits = 0;
    ROLLED for (int32_t i = size - 1; i >= 0; i--) {
        bits = bits << 8 | (uint8_t)at[i];
    }
    return bits;
}

RARE void store_unaligned(char *at, int32_t size, uint64_t bits) {
    ROLLED for (int32_t i = 0; i < size; i++, bits >>= 8) {
        at[i] = (char)bits;
    }
}

DEVICE uint64_t load_item(const char *at, tsi_item_rule rule) {
    return rule.flags & TSI_UNALIGNED ? load_unaligned(at, size_of(rule.from))
                                      : load_word(at, size_of(rule.from));
}

DEVICE void store_item(char *at, tsi_item_rule rule, uint64_t bits) {
    if (rule.flags & TSI_UNALIGNED) {
        store_unaligned(at, size_of(rule.to), bits);
    } else {
        store_word(at, size_of(rule.to), bits);
    }
}

DEVICE uint64_t decode_item(uint64_t bits, tsi_item_rule rule) {
    const int32_t size = size_of(rule.from);
    if (rule.flags & TSI_SWAPPED) {
        bits = swap_bytes(bits, size);
    }
    if (rule.flags & TSI_NEGATED) {
        bits = tsi_scalar_is_float((enum tsi_scalar)rule.from)
                   ? bits ^ (uint64_t)1 << (8 * size - 1)
                   : (0 - bits) & tsi_low_bits(8 * size);
    }
    return bits;
}

/* For a rule that is a constant. */
DEVICE uint64_t convert_item(uint64_t bits, tsi_item_rule rule) {
    if (rule.action == TSI_CONVERT_BOOLS) { /* the sum carries into the top bit of each byte */
        const uint32_t word = (uint32_t)bits;
        return (((word & 0x7F7F7F7F) + 0x7F7F7F7F) | word) >> 7 & 0x01010101;
    }
    return tsi_scalar_convert(decode_item(bits, rule), (enum tsi_scalar)rule.from,
                              (enum tsi_scalar)rule.to);
}

RARE uint64_t convert_any_item(uint64_t bits, tsi_item_rule rule) {
    return convert_item(bits, rule);
}

DEVICE tsi_range range_of(tsi_item_rule rule) {
    return tsi_range_of((enum tsi_scalar)rule.from, (enum tsi_scalar)rule.to);
}

#endif
