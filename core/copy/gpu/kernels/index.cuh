/* From the number of a thread or a tile to its addresses. */
#ifndef TSI_COPY_GPU_KERNELS_INDEX_CUH
#define TSI_COPY_GPU_KERNELS_INDEX_CUH

#include "dialect.cuh"

DEVICE int32_t least(int32_t left, int32_t right) {
    return left < right ? left : right;
}

DEVICE int32_t most(int32_t left, int32_t right) {
    return left > right ? left : right;
}

DEVICE uint32_t divide(uint32_t number, tsi_divisor divisor) {
    return (number + multiply_high(number, divisor.magic)) >> divisor.shift;
}

/* Returns the remainder, and leaves the quotient in `number`. */
DEVICE uint32_t take_digit(uint32_t *number, tsi_divisor divisor) {
    const uint32_t whole = *number;
    *number = divide(whole, divisor);
    return whole - *number * divisor.value;
}

typedef struct offsets {
    int64_t source;
    int64_t destination;
} offsets;

DEVICE offsets locate(const tsi_digit *digits, int32_t count, uint32_t index) {
    offsets at = {0, 0};
    ROLLED for (int32_t i = 0; i < count; i++) {
        const uint32_t digit = take_digit(&index, digits[i].extent);
        at.source += digit * digits[i].source;
        at.destination += digit * digits[i].destination;
    }
    return at;
}

/* A thread's share of a nest. `steps` may exceed what the kernel takes. */
typedef struct walk {
    const char *source;
    char *destination;
    int32_t steps;
} walk;

DEVICE walk begin_walk(const tsi_nest *nest, uint32_t index) {
    walk path = {nest->operands.source, nest->operands.destination, 0};
    uint32_t position = 0;
    ROLLED for (int32_t i = 0; i < nest->ndigits; i++) {
        const uint32_t digit = take_digit(&index, nest->digits[i].extent);
        path.source += digit * nest->digits[i].source;
        path.destination += digit * nest->digits[i].destination;
        position = i == nest->stepped ? digit : position;
    }
    path.steps = (int32_t)divide(nest->limit - 1 - position * nest->scale, nest->spacing) + 1;
    return path;
}

#endif
