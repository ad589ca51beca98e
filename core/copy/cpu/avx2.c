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

enum { PREFETCH_BYTES = 4096 };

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

/* Periods of one vector are shifted, after a row's first, so that their stores are aligned. */
KERNEL void shuffle_rows(tsi_shuffle run, int64_t bytes, bool aligns, const tsi_pick *picks,
                         int64_t picks_each) {
    const tsi_cells periods = run.periods;
    for (int64_t y = 0; y < periods.height; y++) {
        const char *from = periods.source + periods.rows[y].source;
        char *to = periods.destination + periods.rows[y].destination;
        const int64_t shift = aligns ? (int64_t)((uintptr_t)to % VECTOR) & -run.unit : 0;
        uintptr_t ahead = (uintptr_t)from + (uintptr_t)(run.ahead + y * run.ahead_y);
        tsi_offsets at = {periods.x.source - shift * periods.x.source / VECTOR, bytes - shift};
        shuffle_period(to, from, bytes, picks, picks_each);
        for (; at.destination < run.last.destination; ahead += (uintptr_t)run.ahead_x) {
            __builtin_prefetch((const void *)ahead);
            shuffle_period(to + at.destination, from + at.source, bytes, picks, picks_each);
            at = (tsi_offsets){at.source + periods.x.source, at.destination + bytes};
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
        shuffle_rows(*run, VECTOR, true, held, picks_each);
    } else {
        shuffle_rows(*run, run->periods.size, false, run->picks, picks_each);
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
        shuffle_rows(*run, run->periods.size, false, run->picks, run->picks_each);
    }
}

/* One vector of each plane. Its low lane belongs to the first half of the pixels. */
KERNEL void weave_block(char *to, const char *from, int64_t apart,
                        vector places[][TSI_MOST_CHANNELS], bool splits, int64_t channels) {
    vector inputs[TSI_MOST_CHANNELS];
#pragma GCC unroll 4
    for (int64_t i = 0; i < channels; i++) {
        const int64_t lanes[2] = {i * TSI_LANE, (i + channels) * TSI_LANE};
        inputs[i] = splits ? load_lanes(from, lanes, 1) : load(from + i * apart);
    }
#pragma GCC unroll 4
    for (int64_t o = 0; o < channels; o++) {
        vector output = {0};
#pragma GCC unroll 4
        for (int64_t i = 0; i < channels; i++) {
            output |= _mm256_shuffle_epi8(inputs[i], places[o][i]);
        }
        if (splits) {
            store(to + o * apart, output);
        } else {
            _mm256_storeu2_m128i((void *)(to + (o + channels) * TSI_LANE),
                                 (void *)(to + o * TSI_LANE), output);
        }
    }
}

KERNEL void weave_rows(const tsi_weave *weave, tsi_cells cells, bool splits, int64_t channels) {
    vector places[TSI_MOST_CHANNELS][TSI_MOST_CHANNELS];
#pragma GCC unroll 16
    for (int64_t i = 0; i < channels * channels; i++) {
        places[i / channels][i % channels] =
            load_lanes((const char *)weave->places[i / channels][i % channels], &(int64_t){0}, 0);
    }
    const int64_t apart = weave->apart;
    const int64_t last = cells.x.extent * cells.size - VECTOR;
    const tsi_offsets pace = {splits ? channels : 1, splits ? 1 : channels};
    for (int64_t y = 0; y < cells.height; y++) {
        const char *from = cells.source + cells.rows[y].source;
        char *to = cells.destination + cells.rows[y].destination;
        for (int64_t next = 0; next < last + VECTOR; next += VECTOR) {
            const int64_t at = next < last ? next : last;
            /* Prefetching the planes too slows it down. */
            const uintptr_t ahead =
                (uintptr_t)(splits ? from : to) + (uintptr_t)(at * channels) + PREFETCH_BYTES;
            __builtin_prefetch((const void *)ahead);
            __builtin_prefetch((const void *)(ahead + (channels > 2 ? TSI_CACHE_LINE : 0)));
            weave_block(to + at * pace.destination, from + at * pace.source, apart, places, splits,
                        channels);
        }
    }
}

KERNEL void weave_with(const tsi_weave *weave, const tsi_cells *cells, bool splits) {
    if (weave->channels == 2) {
        weave_rows(weave, *cells, splits, 2);
    } else if (weave->channels == 3) {
        weave_rows(weave, *cells, splits, 3);
    } else {
        weave_rows(weave, *cells, splits, 4);
    }
}

KERNEL_TARGET static void weave(const tsi_weave *how, const tsi_cells *cells) {
    if (how->splits) {
        weave_with(how, cells, true);
    } else {
        weave_with(how, cells, false);
    }
}

KERNEL __m128i byte_order(const tsi_decoder *decoder) {
    return _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) ^
           _mm_set1_epi8((char)(decoder->swapped_bytes - 1));
}

KERNEL void decode_with(const tsi_decoder *decoder, enum tsi_negation negation, char *to,
                        const char *from, int64_t bytes) {
    const vector order = _mm256_broadcastsi128_si256(byte_order(decoder));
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

KERNEL __m128i gather_lane(const char *from, int64_t stride, int64_t cell) {
    if (cell == TSI_LANE) {
        return _mm_loadu_si128((const void *)from);
    }
    if (cell == 4) {
        return _mm_setr_epi32((int)tsi_load_cell(from, 4), (int)tsi_load_cell(from + stride, 4),
                              (int)tsi_load_cell(from + 2 * stride, 4),
                              (int)tsi_load_cell(from + 3 * stride, 4));
    }
    uint64_t halves[2] = {0, 0};
    const int64_t count = TSI_LANE / cell;
#pragma GCC unroll 16
    for (int64_t i = 0; i < count; i++) {
        halves[i * cell / 8] |= tsi_load_cell(from + i * stride, cell) << i * cell % 8 * 8;
    }
    return _mm_set_epi64x((int64_t)halves[1], (int64_t)halves[0]);
}

KERNEL void gather_rows(tsi_cells cells, __m128i order, __m128i signs, int64_t cell) {
    const int64_t group = TSI_LANE / cell;
    const int64_t last = cells.x.extent - group;
    for (int64_t y = 0; y < cells.height; y++) {
        const char *from = cells.source + cells.rows[y].source;
        char *to = cells.destination + cells.rows[y].destination;
        for (int64_t x = 0; x < last; x += group) {
            const __m128i stored = gather_lane(from + x * cells.x.source, cells.x.source, cell);
            _mm_storeu_si128((void *)(to + x * cell), _mm_shuffle_epi8(stored, order) ^ signs);
        }
        const __m128i stored = gather_lane(from + last * cells.x.source, cells.x.source, cell);
        _mm_storeu_si128((void *)(to + last * cell), _mm_shuffle_epi8(stored, order) ^ signs);
    }
}

KERNEL_TARGET static void gather_decoded(const tsi_cells *cells, const tsi_decoder *decoder) {
    const __m128i signs = _mm_loadu_si128((const void *)decoder->signs);
    TSI_WITH_CONSTANT_CELL(cells->size, gather_rows, *cells, byte_order(decoder), signs);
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

/* The stores run on from cell to cell and so fill whole lines, while the loads jump about. A cursor
 * some cells ahead of them asks for their lines. */
KERNEL_TARGET static void stream_cells(const tsi_cells *given) {
    const tsi_cells cells = *given;
    const int64_t lead = PREFETCH_BYTES / cells.size + 1;
    int64_t later_x = lead % cells.x.extent;
    int64_t later_y = lead / cells.x.extent;
    for (int64_t y = 0; y < cells.height; y++) {
        for (int64_t x = 0; x < cells.x.extent; x++) {
            const char *from = cells.source + cells.rows[y].source + x * cells.x.source;
            char *to = cells.destination + cells.rows[y].destination + x * cells.size;
            if (later_y < cells.height) {
                const char *later =
                    cells.source + cells.rows[later_y].source + later_x * cells.x.source;
                for (int64_t at = 0; at < cells.size; at += TSI_CACHE_LINE) {
                    __builtin_prefetch(later + at, 0, 2);
                }
                __builtin_prefetch(later + cells.size - 1, 0, 2);
            }
            for (int64_t at = 0; at < cells.size; at += TSI_LANE) {
                _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
            }
            if (++later_x == cells.x.extent) {
                later_x = 0;
                later_y++;
            }
        }
    }
}

static void fence(void) {
    _mm_sfence();
}

const tsi_kernels tsi_avx2_kernels = {
    .name = "avx2",
    .fallback = &tsi_portable_kernels,
    .vector_bytes = VECTOR,
    .converters = &tsi_avx2_converters,
    .move = move,
    .fill = fill,
    .transpose = transpose,
    .decode = decode,
    .shuffle = shuffle,
    .gather_decoded = gather_decoded,
    .weave = weave,
    .stream = stream,
    .stream_cells = stream_cells,
    .fence = fence,
};

#endif
