/* Converters for x86-64 with AVX2 and F16C. */
#include "copy/cpu/converters.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define KERNEL_TARGET __attribute__((target("avx2,f16c")))

#include "copy/cpu/convert_loops.h"

KERNEL_TARGET static void convert_FLOAT16_FLOAT32(char *restrict to, const char *restrict from,
                                                  int64_t groups) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < groups * TSI_GROUP; i += 8) {
        const __m256 wide = _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + 2 * i)));
        _mm256_storeu_ps((void *)(to + 4 * i), wide);
    }
}

KERNEL_TARGET static void convert_FLOAT32_FLOAT16(char *restrict to, const char *restrict from,
                                                  int64_t groups) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < groups * TSI_GROUP; i += 8) {
        const __m256 wide = _mm256_loadu_ps((const void *)(from + 4 * i));
        _mm_storeu_si128((void *)(to + 2 * i), _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
    }
}

/* The results are in the low halves, with their signs extended so that packing keeps them. */
KERNEL_TARGET TSI_INLINE __m256i round_to_bfloat16(const char *from) {
    const __m256 value = _mm256_loadu_ps((const void *)from);
    const __m256i bits = _mm256_castps_si256(value);
    const __m256i odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    const __m256i sum = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
    const __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(value, value, _CMP_UNORD_Q));
    return _mm256_srai_epi32(sum | is_nan, 16);
}

KERNEL_TARGET static void convert_FLOAT32_BFLOAT16(char *restrict to, const char *restrict from,
                                                   int64_t groups) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < groups * TSI_GROUP; i += 16) {
        const __m256i lanes = _mm256_packs_epi32(round_to_bfloat16(from + 4 * i),
                                                 round_to_bfloat16(from + 4 * i + 32));
        _mm256_storeu_si256((void *)(to + 2 * i), _mm256_permute4x64_epi64(lanes, 0xD8));
    }
}

/* The instructions give INT32_MIN for whatever is out of range, which is right only below it. */
KERNEL_TARGET TSI_INLINE __m128i truncate_four_doubles(const char *from) {
    const __m256d value = _mm256_loadu_pd((const void *)from);
    const __m256d number = _mm256_and_pd(value, _mm256_cmp_pd(value, value, _CMP_ORD_Q));
    return _mm256_cvttpd_epi32(_mm256_min_pd(number, _mm256_set1_pd(INT32_MAX)));
}

/* The `index`th eight scalars, as int32. */
KERNEL_TARGET TSI_INLINE __m256i truncate_eight(const char *from, int64_t index,
                                                enum tsi_scalar source) {
    if (source == TSI_FLOAT64) {
        return _mm256_setr_m128i(truncate_four_doubles(from + 64 * index),
                                 truncate_four_doubles(from + 64 * index + 32));
    }
    const __m256 value = _mm256_loadu_ps((const void *)(from + 32 * index));
    const __m256 is_above = _mm256_cmp_ps(value, _mm256_set1_ps(0x1p31F), _CMP_GE_OQ);
    const __m256 is_number = _mm256_cmp_ps(value, value, _CMP_ORD_Q);
    return (_mm256_cvttps_epi32(value) ^ (__m256i)is_above) & (__m256i)is_number;
}

/* Packing saturates, and works within lanes. */
KERNEL_TARGET TSI_INLINE __m256i truncate_vector(const char *from, enum tsi_scalar source,
                                                 enum tsi_scalar to) {
    const __m256i first = truncate_eight(from, 0, source);
    if (to == TSI_INT32) {
        return first;
    }
    const __m256i second = truncate_eight(from, 1, source);
    const __m256i low =
        to == TSI_UINT16 ? _mm256_packus_epi32(first, second) : _mm256_packs_epi32(first, second);
    if (tsi_scalar_size(to) == 2) {
        return _mm256_permute4x64_epi64(low, 0xD8);
    }
    const __m256i high =
        _mm256_packs_epi32(truncate_eight(from, 2, source), truncate_eight(from, 3, source));
    const __m256i bytes =
        to == TSI_UINT8 ? _mm256_packus_epi16(low, high) : _mm256_packs_epi16(low, high);
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

#define DEFINE_TRUNCATION(source, source_bits, destination, bits)                                  \
    KERNEL_TARGET static void convert_##source##_##destination(                                    \
        char *restrict to, const char *restrict from, int64_t groups) {                            \
        for (int64_t i = 0; i < groups * TSI_GROUP; i += 256 / (bits)) {                           \
            _mm256_storeu_si256(                                                                   \
                (void *)(to + i * ((bits) / 8)),                                                   \
                truncate_vector(from + i * ((source_bits) / 8), TSI_##source, TSI_##destination)); \
        }                                                                                          \
    }

TSI_EACH_SHORT_TRUNCATION(DEFINE_TRUNCATION)

const tsi_converters tsi_avx2_converters = {{TSI_EACH_PAIR(TSI_LIST_CONVERTER)}, merge_bits};

#endif
