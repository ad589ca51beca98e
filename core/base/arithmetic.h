/* Integer rounding. The arguments are positive or zero, and far from overflowing. */
#ifndef TSI_BASE_ARITHMETIC_H
#define TSI_BASE_ARITHMETIC_H

#include <stdint.h>

static inline int64_t tsi_divide_up(int64_t number, int64_t divisor) {
    return (number + divisor - 1) / divisor;
}

static inline int64_t tsi_round_up(int64_t number, int64_t multiple) {
    return tsi_divide_up(number, multiple) * multiple;
}

static inline int64_t tsi_clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

#endif
