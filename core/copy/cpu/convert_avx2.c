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

const tsi_converters tsi_avx2_converters = TSI_CONVERTERS;

#endif
