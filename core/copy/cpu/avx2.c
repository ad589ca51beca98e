/* Kernels for x86-64 with AVX2. Each function names its instruction set, so the file needs no flag
 * and nothing outside it can come to need AVX2. */
#include <string.h>

#include "copy/cpu/kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define KERNEL_TARGET __attribute__((target("avx2")))
#define KERNEL KERNEL_TARGET TSI_INLINE

typedef __m256i vector;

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

#include "copy/cpu/any_width.h"

KERNEL vector apply_pick(const char *from, const tsi_pick *pick) {
    return _mm256_shuffle_epi8(load_lanes(from, pick->offsets, 1), load(pick->bytes));
}

KERNEL vector pick_vector(const char *from, const tsi_pick *picks, int64_t count) {
    vector picked = apply_pick(from, picks);
#pragma GCC unroll 4
    for (int64_t pick = 1; pick < count; pick++) {
        picked |= apply_pick(from, picks + pick);
    }
    return picked;
}

KERNEL void shuffle_period(char *to, const char *from, int64_t bytes, const tsi_pick *picks,
                           int64_t picks_each) {
    for (int64_t at = 0; at < bytes - VECTOR; at += VECTOR, picks += picks_each) {
        store(to + at, pick_vector(from, picks, picks_each));
    }
    store(to + bytes - VECTOR, pick_vector(from, picks, picks_each));
}

KERNEL void shuffle_rows(tsi_shuffle run, int64_t bytes, const tsi_pick *picks,
                         int64_t picks_each) {
    const tsi_cells periods = run.periods;
    for (int64_t y = 0; y < periods.height; y++) {
        const char *from = periods.source + periods.rows[y].source;
        char *to = periods.destination + periods.rows[y].destination;
        const uintptr_t ahead = (uintptr_t)from + (uintptr_t)(run.ahead + y * run.ahead_y);
        for (int64_t x = 0; x < periods.x.extent; x++) {
            __builtin_prefetch((const void *)(ahead + (uintptr_t)(x * run.ahead_x)));
            shuffle_period(to + x * bytes, from + x * periods.x.source, bytes, picks, picks_each);
        }
        shuffle_period(to + run.last.destination, from + run.last.source, bytes, picks, picks_each);
    }
}

KERNEL void shuffle_with(const tsi_shuffle *run, int64_t picks_each) {
    if (run->periods.size == VECTOR) {
        tsi_pick held[TSI_HELD_PICKS];
#pragma GCC unroll 4
        for (int64_t i = 0; i < picks_each; i++) {
            held[i] = run->picks[i];
        }
        shuffle_rows(*run, VECTOR, held, picks_each);
    } else {
        shuffle_rows(*run, run->periods.size, run->picks, picks_each);
    }
}

KERNEL_TARGET static void shuffle(const tsi_shuffle *run) {
    switch (run->picks_each) {
    case 1:
        shuffle_with(run, 1);
        break;
    case 2:
        shuffle_with(run, 2);
        break;
    case 3:
        shuffle_with(run, 3);
        break;
    case 4:
        shuffle_with(run, 4);
        break;
    default:
        shuffle_rows(*run, run->periods.size, run->picks, run->picks_each);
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
    .move = move,
    .fill = fill,
    .transpose = transpose,
    .decode = decode,
    .shuffle = shuffle,
    .stream = stream,
    .fence = fence,
};

#endif
