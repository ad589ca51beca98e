/* Aligned words of 1, 2, 4 or 8 bytes, held in the low end of a uint64. */
#ifndef TSI_COPY_GPU_KERNELS_WORD_CUH
#define TSI_COPY_GPU_KERNELS_WORD_CUH

#include "dialect.cuh"

DEVICE uint64_t load_word(const void *at, int32_t size) {
    return size == 8   ? *(const uint64_t *)at
           : size == 4 ? *(const uint32_t *)at
           : size == 2 ? *(const uint16_t *)at
                       : *(const uint8_t *)at;
}

DEVICE void store_word(void *at, int32_t size, uint64_t value) {
    if (size == 8) {
        *(uint64_t *)at = value;
    } else if (size == 4) {
        *(uint32_t *)at = (uint32_t)value;
    } else if (size == 2) {
        *(uint16_t *)at = (uint16_t)value;
    } else {
        *(uint8_t *)at = (uint8_t)value;
    }
}

DEVICE uint32_t swap_four(uint32_t value) {
    return value << 24 | (value & 0xFF00) << 8 | (value >> 8 & 0xFF00) | value >> 24;
}

DEVICE uint64_t swap_bytes(uint64_t value, int32_t size) {
    value = (uint64_t)swap_four((uint32_t)value) << 32 | swap_four((uint32_t)(value >> 32));
    return value >> (64 - 8 * size);
}

#endif
