/* What a conversion does to one number. Both C and CUDA compile this, so the CPU and the GPU agree
 * bit for bit. docs/conversion.md states the rules.
 *
 * A number travels as its bits, in the low end of a word whose other bits are zero. Where the types
 * are constants, each function folds to a few instructions without branches, which a compiler can
 * vectorise. The floating-point environment must be the default one.
 */
#ifndef TSI_COPY_GPU_KERNELS_SCALARS_H
#define TSI_COPY_GPU_KERNELS_SCALARS_H

#include "arguments.h"

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
#define TSI_RULE static __device__ __forceinline__
#else
#include <stdbool.h>
#include <string.h>
#define TSI_RULE static inline __attribute__((always_inline, unused))
#endif

/* The types that convert. A complex item is two scalars. */
enum tsi_scalar {
    TSI_INT8,
    TSI_INT16,
    TSI_INT32,
    TSI_INT64,
    TSI_UINT8,
    TSI_UINT16,
    TSI_UINT32,
    TSI_UINT64,
    TSI_BOOL,
    TSI_FLOAT16,
    TSI_FLOAT32,
    TSI_FLOAT64,
    TSI_BFLOAT16,
    TSI_SCALAR_TYPES,
};

TSI_RULE int32_t tsi_scalar_size(enum tsi_scalar type) {
    return type == TSI_BFLOAT16 ? 2 : 1 << type % 4;
}

TSI_RULE bool tsi_scalar_is_signed(enum tsi_scalar type) {
    return type <= TSI_INT64;
}

TSI_RULE bool tsi_scalar_is_integer(enum tsi_scalar type) {
    return type <= TSI_UINT64;
}

TSI_RULE bool tsi_scalar_is_float(enum tsi_scalar type) {
    return type >= TSI_FLOAT16;
}

/* ---- Floats -------------------------------------------------------------------------------- */

TSI_RULE float tsi_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TSI_RULE uint32_t tsi_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TSI_RULE double tsi_double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TSI_RULE uint64_t tsi_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Except on the way to bfloat16, a NaN keeps its sign and the top of its payload and becomes quiet.
 * A CPU's instructions do that by themselves, and a GPU's need not. */
TSI_RULE float tsi_float_from_double(double value) {
#ifdef __CUDACC_RTC__
    if (value != value) {
        const uint64_t bits = tsi_double_bits(value);
        return tsi_float_of((uint32_t)(bits >> 63) << 31 | 0x7FC00000 |
                            ((uint32_t)(bits >> 29) & 0x3FFFFF));
    }
#endif
    return (float)value;
}

TSI_RULE double tsi_double_from_float(float value) {
#ifdef __CUDACC_RTC__
    if (value != value) {
        const uint64_t bits = tsi_float_bits(value);
        return tsi_double_of(bits >> 31 << 63 | 0x7FF8ULL << 48 | (bits & 0x3FFFFF) << 29);
    }
#endif
    return value;
}

TSI_RULE float tsi_float_from_float16(uint32_t bits) {
    const int32_t magnitude = (int32_t)(bits & 0x7FFF);
    const uint32_t shifted = (uint32_t)magnitude << 13;
    const uint32_t special = shifted | (magnitude > 0x7C00 ? 0x7FC00000 : 0x7F800000);
    const uint32_t normal = shifted + ((127 - 15) << 23);
    const uint32_t subnormal = tsi_float_bits((float)magnitude * (1.0F / (1 << 24)));
    const uint32_t finite = magnitude < 0x400 ? subnormal : normal;
    return tsi_float_of((bits & 0x8000) << 16 | (magnitude >= 0x7C00 ? special : finite));
}

/* Adding just under half of the last place kept, and that place's own bit, rounds to nearest even.
 * For a subnormal result the processor rounds: 0.5 has the same last place, 2^-24. */
TSI_RULE uint32_t tsi_float16_from_float(float value) {
#ifdef __CUDACC_RTC__
    if (value == value) {
        uint16_t rounded;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
        return rounded;
    }
#endif
    const uint32_t bits = tsi_float_bits(value);
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    const uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const uint32_t subnormal = tsi_float_bits(tsi_float_of(magnitude) + 0.5F) - 0x3F000000;
    const uint32_t finite = magnitude < (127 - 14) << 23 ? subnormal : normal;
    const uint32_t special = magnitude > 0x7F800000 ? 0x7E00 | (magnitude >> 13 & 0x1FF) : 0x7C00;
    return (bits >> 16 & 0x8000) | (magnitude >= (127 + 16) << 23 ? special : finite);
}

/* Every NaN becomes 0xFFFF, as in torch's vector kernels. */
TSI_RULE uint32_t tsi_bfloat16_from_float(float value) {
    const uint32_t bits = tsi_float_bits(value);
    return (value != value ? 0xFFFFFFFF : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* ---- Integers ------------------------------------------------------------------------------ */

/* Of an integer or a bool, in two's complement. */
TSI_RULE uint64_t tsi_integer_value(uint64_t bits, enum tsi_scalar type) {
    return type == TSI_INT8    ? (uint64_t)(int8_t)bits
           : type == TSI_INT16 ? (uint64_t)(int16_t)bits
           : type == TSI_INT32 ? (uint64_t)(int32_t)bits
           : type == TSI_BOOL  ? (uint8_t)bits != 0
                               : bits;
}

/* The lowest `count` bits, from 1 to 64. */
TSI_RULE uint64_t tsi_low_bits(int32_t count) {
    return ~(uint64_t)0 >> (64 - count);
}

TSI_RULE uint64_t tsi_integer_most(enum tsi_scalar type) {
    return tsi_low_bits(8 * tsi_scalar_size(type) - tsi_scalar_is_signed(type));
}

/* An integer fits another type if `(bits + bias) & excess` is zero. So the sums of many integers
 * can be combined with OR, and tested once. */
typedef struct tsi_range {
    uint64_t bias;
    uint64_t excess; /* zero if every value fits */
} tsi_range;

TSI_RULE tsi_range tsi_range_of(enum tsi_scalar from, enum tsi_scalar to) {
    tsi_range range = {0, 0};
    if (tsi_scalar_is_integer(from) && tsi_scalar_is_integer(to)) {
        uint64_t allowed = tsi_integer_most(from) & tsi_integer_most(to);
        if (tsi_scalar_is_signed(from) && tsi_scalar_is_signed(to)) {
            range.bias = allowed + 1;
            allowed += range.bias;
        }
        range.excess = tsi_low_bits(8 * tsi_scalar_size(from)) & ~allowed;
    }
    return range;
}

TSI_RULE bool tsi_range_holds(tsi_range range, uint64_t bits) {
    return ((bits + range.bias) & range.excess) == 0;
}

/* A float loses its fraction, and then takes the nearest value that the integer type has. NaN gives
 * 0. `above` and `least` are zero or powers of two, so they are exact. Where `most` is too,
 * clamping is enough. Few processors have vector instructions for the 64-bit integers, so those
 * branch. */
#define TSI_DEFINE_TRUNCATION(name, real)                                                          \
    TSI_RULE uint64_t name(real value, enum tsi_scalar to) {                                       \
        const uint64_t most = tsi_integer_most(to);                                                \
        const real above = (real)((most >> 1) + 1) * 2;                                            \
        const real least = tsi_scalar_is_signed(to) ? -above : 0;                                  \
        if (tsi_scalar_size(to) == 8) {                                                            \
            if (value >= least && value < above) {                                                 \
                return to == TSI_INT64 ? (uint64_t)(int64_t)value : (uint64_t)value;               \
            }                                                                                      \
            return value > 0 ? most : value < 0 ? ~most : 0;                                       \
        }                                                                                          \
        const real number = tsi_scalar_is_signed(to) && value != value ? 0 : value;                \
        const real low = number > least ? number : least;                                          \
        const bool is_exact = tsi_scalar_size(to) < (int32_t)sizeof(real);                         \
        const real inside = is_exact      ? (low < (real)most ? low : (real)most)                  \
                            : low < above ? low                                                    \
                                          : 0;                                                     \
        const uint32_t whole = to == TSI_UINT32 ? (uint32_t)inside : (uint32_t)(int32_t)inside;    \
        return is_exact || low < above ? whole : (uint32_t)most;                                   \
    }

TSI_DEFINE_TRUNCATION(tsi_integer_from_float, float)
TSI_DEFINE_TRUNCATION(tsi_integer_from_double, double)

/* ---- Any pair ------------------------------------------------------------------------------ */

TSI_RULE float tsi_scalar_to_float(uint64_t bits, enum tsi_scalar from) {
    switch (from) {
    case TSI_FLOAT16:
        return tsi_float_from_float16((uint32_t)bits);
    case TSI_BFLOAT16:
        return tsi_float_of((uint32_t)bits << 16);
    case TSI_FLOAT32:
        return tsi_float_of((uint32_t)bits);
    case TSI_FLOAT64:
        return tsi_float_from_double(tsi_double_of(bits));
    case TSI_UINT64:
        return (float)bits;
    case TSI_INT64:
        return (float)(int64_t)bits;
    case TSI_UINT32:
        return (float)(uint32_t)bits;
    default:
        return (float)(int32_t)tsi_integer_value(bits, from);
    }
}

TSI_RULE double tsi_scalar_to_double(uint64_t bits, enum tsi_scalar from) {
    switch (from) {
    case TSI_FLOAT64:
        return tsi_double_of(bits);
    case TSI_UINT64:
        return (double)bits;
    case TSI_INT64:
        return (double)(int64_t)bits;
    case TSI_UINT32:
        return (double)(uint32_t)bits;
    case TSI_INT32:
        return (double)(int32_t)bits;
    default:
        return tsi_double_from_float(tsi_scalar_to_float(bits, from));
    }
}

TSI_RULE uint64_t tsi_scalar_to_integer(uint64_t bits, enum tsi_scalar from, enum tsi_scalar to) {
    if (from == TSI_FLOAT64) {
        return tsi_integer_from_double(tsi_double_of(bits), to);
    }
    return tsi_scalar_is_float(from) ? tsi_integer_from_float(tsi_scalar_to_float(bits, from), to)
                                     : tsi_integer_value(bits, from);
}

/* An integer that does not fit wraps around: test it first, with tsi_range_of. As in torch, the way
 * to a 16-bit float leads through float32, so a wider number is rounded twice. */
TSI_RULE uint64_t tsi_scalar_convert(uint64_t bits, enum tsi_scalar from, enum tsi_scalar to) {
    if (to == TSI_BOOL) { /* -0.0 is false */
        return (bits & tsi_low_bits(8 * tsi_scalar_size(from) - tsi_scalar_is_float(from))) != 0;
    }
    if (from == to) {
        return bits;
    }
    switch (to) {
    case TSI_FLOAT16:
        return tsi_float16_from_float(tsi_scalar_to_float(bits, from));
    case TSI_BFLOAT16:
        return tsi_bfloat16_from_float(tsi_scalar_to_float(bits, from));
    case TSI_FLOAT32:
        return tsi_float_bits(tsi_scalar_to_float(bits, from));
    case TSI_FLOAT64:
        return tsi_double_bits(tsi_scalar_to_double(bits, from));
    default:
        return tsi_scalar_to_integer(bits, from, to) & tsi_low_bits(8 * tsi_scalar_size(to));
    }
}

#endif
