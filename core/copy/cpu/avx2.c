/* Kernels for x86-64 with AVX2. Each function names its instruction set, so the file needs no flag
 * and nothing outside it can come to need AVX2. */
#include <string.h>

#include "copy/cpu/kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define KERNEL_TARGET __attribute__((target("avx2")))
#define KERNEL KERNEL_TARGET TSI_INLINE

typedef __m256i vector;
typedef uint64_t words __attribute__((vector_size(sizeof(vector))));

enum { VECTOR = sizeof(vector) };

KERNEL vector load(const void *from) {
    vector loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

KERNEL void store(char *to, vector value) {
    memcpy(to, &value, sizeof value);
}

KERNEL vector load_lanes(const char *from, const int64_t *rows, int64_t gap) {
    __m128i low;
    __m128i high;
    memcpy(&low, from + rows[0], sizeof low);
    memcpy(&high, from + rows[gap], sizeof high);
    return _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
}

KERNEL vector zip_low(vector a, vector b, int64_t cell) {
    return cell == 1   ? _mm256_unpacklo_epi8(a, b)
           : cell == 2 ? _mm256_unpacklo_epi16(a, b)
           : cell == 4 ? _mm256_unpacklo_epi32(a, b)
                       : _mm256_unpacklo_epi64(a, b);
}

KERNEL vector zip_high(vector a, vector b, int64_t cell) {
    return cell == 1   ? _mm256_unpackhi_epi8(a, b)
           : cell == 2 ? _mm256_unpackhi_epi16(a, b)
           : cell == 4 ? _mm256_unpackhi_epi32(a, b)
                       : _mm256_unpackhi_epi64(a, b);
}

#include "copy/cpu/transpose_kernel.h"

KERNEL vector apply_pick(const char *from, const tsi_pick *pick) {
    return _mm256_shuffle_epi8(load_lanes(from, pick->offsets, 1), load(pick->bytes));
}

KERNEL void shuffle_vector(char *to, const char *from, const tsi_pick *restrict picks,
                           int64_t count, bool streaming) {
    vector picked = apply_pick(from, picks);
#pragma GCC unroll 4
    for (int64_t pick = 1; pick < count; pick++) {
        picked |= apply_pick(from, picks + pick);
    }
    if (streaming) {
        _mm256_stream_si256((vector *)to, picked);
    } else {
        store(to, picked);
    }
}

KERNEL void shuffle_with(tsi_shuffle run, const tsi_pick *restrict picks, int64_t picks_each) {
    const int64_t last = run.period_bytes - VECTOR;
    if (last == 0) { /* a loop of its own, in which the picks stay in registers */
        for (int64_t i = 0; i < run.count; i++) {
            __builtin_prefetch((const void *)(run.prefetch + (uintptr_t)(i * run.prefetch_step)));
            shuffle_vector(run.destination + i * run.destination_step,
                           run.source + i * run.source_step, picks, picks_each, run.streaming);
        }
        return;
    }
    for (int64_t i = 0; i < run.count; i++) {
        const char *from = run.source + i * run.source_step;
        char *to = run.destination + i * run.destination_step;
        const tsi_pick *next = picks;
        __builtin_prefetch((const void *)(run.prefetch + (uintptr_t)(i * run.prefetch_step)));
        for (int64_t at = 0; at < last; at += VECTOR, next += picks_each) {
            shuffle_vector(to + at, from, next, picks_each, run.streaming);
        }
        shuffle_vector(to + last, from, next, picks_each, run.streaming);
    }
}

KERNEL_TARGET static void shuffle(const tsi_shuffle *run) {
    switch (run->picks_each) {
    case 1:
        shuffle_with(*run, run->picks, 1);
        break;
    case 2:
        shuffle_with(*run, run->picks, 2);
        break;
    case 3:
        shuffle_with(*run, run->picks, 3);
        break;
    case 4:
        shuffle_with(*run, run->picks, 4);
        break;
    default:
        shuffle_with(*run, run->picks, run->picks_each);
    }
}

KERNEL void decode_with(const tsi_decoder *decoder, enum tsi_negation negation, char *to,
                        const char *from, int64_t bytes) {
    const vector places = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    const vector order = places ^ _mm256_set1_epi8((char)(decoder->swapped_bytes - 1));
    const words signs = {decoder->signs[0], decoder->signs[1], decoder->signs[0],
                         decoder->signs[1]};
#pragma GCC unroll 2
    for (int64_t at = 0; at < bytes; at += VECTOR) {
        const words stored = (words)_mm256_shuffle_epi8(load(from + at), order);
        const words plain = negation == TSI_FLIP_SIGNS ? stored ^ signs
                            : negation == TSI_SUBTRACT_FROM_ZERO
                                ? TSI_ZERO_MINUS(stored, signs)
                                : stored ^ TSI_NONZERO_SIGNS(stored, signs);
        store(to + at, (vector)plain);
    }
}

KERNEL_TARGET static void decode(const tsi_decoder *decoder, char *to, const char *from,
                                 int64_t bytes) {
    const int64_t whole = decoder->is_wide ? 0 : bytes / VECTOR * VECTOR;
    switch (decoder->negation) {
    case TSI_FLIP_SIGNS:
        decode_with(decoder, TSI_FLIP_SIGNS, to, from, whole);
        break;
    case TSI_FLIP_NONZERO_SIGNS:
        decode_with(decoder, TSI_FLIP_NONZERO_SIGNS, to, from, whole);
        break;
    case TSI_SUBTRACT_FROM_ZERO:
        decode_with(decoder, TSI_SUBTRACT_FROM_ZERO, to, from, whole);
    }
    if (whole < bytes) {
        tsi_decoder_run(decoder, to + whole, from + whole, bytes - whole);
    }
}

KERNEL_TARGET static void stream(char *to, const char *from, int64_t bytes) {
    int64_t at = (int64_t)(-(uintptr_t)to % TSI_CACHE_LINE);
    if (at > 0) {
        memcpy(to, from, (size_t)(at < bytes ? at : bytes));
    }
    for (; at + TSI_CACHE_LINE <= bytes; at += TSI_CACHE_LINE) {
        _mm256_stream_si256((vector *)(to + at), load(from + at));
        _mm256_stream_si256((vector *)(to + at + VECTOR), load(from + at + VECTOR));
    }
    if (at < bytes) {
        memcpy(to + at, from + at, (size_t)(bytes - at));
    }
}

static void fence(void) {
    _mm_sfence();
}

const tsi_kernels tsi_avx2_kernels = {
    .name = "avx2",
    .fallback = &tsi_portable_kernels,
    .vector_bytes = VECTOR,
    .transpose = transpose,
    .decode = decode,
    .shuffle = shuffle,
    .stream = stream,
    .fence = fence,
};

#endif
