/* The converters, written once as loops over the scalar rules for the compiler to vectorise. They
 * take whole groups, so no loop needs code for a remainder.
 *
 * The including file first defines KERNEL_TARGET, the instruction set. Afterwards it defines the
 * converters of TSI_EACH_HALF_PAIR and TSI_EACH_SHORT_TRUNCATION, for which a processor may have
 * instructions that a compiler does not find. */
#ifndef TSI_COPY_CPU_CONVERT_LOOPS_H
#define TSI_COPY_CPU_CONVERT_LOOPS_H

#include "copy/cpu/converters.h"
#include "copy/cpu/kernels.h"

/* GCC loses `restrict` on the way into memcpy, and would test for overlap on every call. */
#if defined(__clang__)
#define TSI_INDEPENDENT
#else
#define TSI_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Each width has a variable of its own, as a part of a wider one would not be vectorised. */
#define TSI_DEFINE_ACCESS(bits)                                                                    \
    TSI_INLINE uint##bits##_t load##bits(const char *from) {                                       \
        uint##bits##_t value;                                                                      \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    TSI_INLINE void store##bits(char *to, uint##bits##_t value) {                                  \
        memcpy(to, &value, sizeof value);                                                          \
    }                                                                                              \
    TSI_INLINE uint64_t merge##bits(const char *from, int64_t groups, uint##bits##_t bias) {       \
        uint##bits##_t merged = 0;                                                                 \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < groups * TSI_GROUP; i++) {                 \
            merged |= (uint##bits##_t)(load##bits(from + i * sizeof merged) + bias);               \
        }                                                                                          \
        return merged;                                                                             \
    }

TSI_DEFINE_ACCESS(8)
TSI_DEFINE_ACCESS(16)
TSI_DEFINE_ACCESS(32)
TSI_DEFINE_ACCESS(64)

KERNEL_TARGET static uint64_t merge_bits(const char *from, int64_t groups, int64_t size,
                                         uint64_t bias) {
    return size == 1   ? merge8(from, groups, (uint8_t)bias)
           : size == 2 ? merge16(from, groups, (uint16_t)bias)
           : size == 4 ? merge32(from, groups, (uint32_t)bias)
                       : merge64(from, groups, bias);
}

#define TSI_DEFINE_CONVERTER(source, source_bits, destination, bits)                               \
    KERNEL_TARGET static void convert_##source##_##destination(                                    \
        char *restrict to, const char *restrict from, int64_t groups) {                            \
        TSI_INDEPENDENT for (int64_t i = 0; i < groups * TSI_GROUP; i++) {                         \
            const uint64_t scalar = load##source_bits(from + i * ((source_bits) / 8));             \
            store##bits(to + i * ((bits) / 8), (uint##bits##_t)tsi_scalar_convert(                 \
                                                   scalar, TSI_##source, TSI_##destination));      \
        }                                                                                          \
    }

#define TSI_LIST_CONVERTER(source, source_bits, destination, bits)                                 \
    [TSI_##source][TSI_##destination] = convert_##source##_##destination,

/* clang-format off */
#define TSI_EACH_HALF_PAIR(X)                                                                      \
    X(FLOAT16, 16, FLOAT32, 32) X(FLOAT32, 32, FLOAT16, 16) X(FLOAT32, 32, BFLOAT16, 16)

#define TSI_EACH_SHORT_TRUNCATION(X)                                                               \
    X(FLOAT32, 32, INT8, 8)    X(FLOAT32, 32, INT16, 16)  X(FLOAT32, 32, INT32, 32)                \
    X(FLOAT64, 64, INT8, 8)    X(FLOAT64, 64, INT16, 16)  X(FLOAT64, 64, INT32, 32)                \
    X(FLOAT32, 32, UINT8, 8)   X(FLOAT32, 32, UINT16, 16)                                          \
    X(FLOAT64, 64, UINT8, 8)   X(FLOAT64, 64, UINT16, 16)

#define TSI_EACH_OTHER_PAIR(X)                                                                     \
    X(INT8, 8, UINT16, 16)     X(INT8, 8, UINT32, 32)     X(INT8, 8, UINT64, 64)                   \
    X(INT16, 16, UINT32, 32)   X(INT16, 16, UINT64, 64)   X(INT32, 32, UINT64, 64)                 \
    X(UINT8, 8, UINT16, 16)    X(UINT8, 8, UINT32, 32)    X(UINT8, 8, UINT64, 64)                  \
    X(UINT16, 16, UINT32, 32)  X(UINT16, 16, UINT64, 64)  X(UINT32, 32, UINT64, 64)                \
    X(UINT16, 16, UINT8, 8)    X(UINT32, 32, UINT8, 8)    X(UINT64, 64, UINT8, 8)                  \
    X(UINT32, 32, UINT16, 16)  X(UINT64, 64, UINT16, 16)  X(UINT64, 64, UINT32, 32)                \
                                                                                                   \
    X(UINT8, 8, BOOL, 8)       X(UINT16, 16, BOOL, 8)     X(UINT32, 32, BOOL, 8)                   \
    X(UINT64, 64, BOOL, 8)     X(FLOAT32, 32, BOOL, 8)    X(FLOAT64, 64, BOOL, 8)                  \
                                                                                                   \
    X(INT8, 8, FLOAT32, 32)    X(INT16, 16, FLOAT32, 32)  X(INT32, 32, FLOAT32, 32)                \
    X(UINT8, 8, FLOAT32, 32)   X(UINT16, 16, FLOAT32, 32) X(UINT32, 32, FLOAT32, 32)               \
    X(INT64, 64, FLOAT32, 32)  X(UINT64, 64, FLOAT32, 32) X(BOOL, 8, FLOAT32, 32)                  \
    X(FLOAT64, 64, FLOAT32, 32) X(BFLOAT16, 16, FLOAT32, 32)                                       \
                                                                                                   \
    X(INT32, 32, FLOAT64, 64)  X(UINT32, 32, FLOAT64, 64) X(FLOAT32, 32, FLOAT64, 64)              \
    X(INT64, 64, FLOAT64, 64)  X(UINT64, 64, FLOAT64, 64)                                          \
                                                                                                   \
    X(FLOAT32, 32, UINT32, 32) X(FLOAT32, 32, INT64, 64)  X(FLOAT32, 32, UINT64, 64)               \
    X(FLOAT64, 64, UINT32, 32) X(FLOAT64, 64, INT64, 64)  X(FLOAT64, 64, UINT64, 64)
/* clang-format on */

TSI_EACH_OTHER_PAIR(TSI_DEFINE_CONVERTER)

#define TSI_EACH_PAIR(X) TSI_EACH_HALF_PAIR(X) TSI_EACH_SHORT_TRUNCATION(X) TSI_EACH_OTHER_PAIR(X)

#endif
