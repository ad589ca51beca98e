#include "copy/decode.h"

#include <dlpack/dlpack.h>
#include <string.h>

#include "tensor/dtype.h"

enum tsi_negation tsi_negation_of(tspan_dtype dtype) {
    switch (tsi_dtype_code(dtype)) {
    case kDLInt:
    case kDLUInt:
        return TSI_SUBTRACT_FROM_ZERO;
    case kDLFloat8_e4m3b11fnuz:
    case kDLFloat8_e4m3fnuz:
    case kDLFloat8_e5m2fnuz:
        return TSI_FLIP_NONZERO_SIGNS;
    default:
        return TSI_FLIP_SIGNS;
    }
}

/* Odd scalars are imaginary parts, which negation and conjugation together leave as they are. */
static bool is_negated(uint32_t encoding, uint32_t scalar) {
    return ((encoding & TSPAN_NEGATED) != 0) != ((encoding & TSPAN_CONJUGATED) && scalar % 2 == 1);
}

void tsi_decoder_make(tspan_dtype dtype, uint32_t encoding, tsi_decoder *decoder) {
    const uint32_t code = tsi_dtype_code(dtype);
    const int32_t bits = tsi_dtype_bits(dtype) / (code == kDLComplex ? 2 : 1);
    *decoder = (tsi_decoder){
        .swapped_bytes = encoding & TSPAN_BYTESWAPPED ? bits / 8 : 1,
        .negation = encoding & TSPAN_NEGATED ? tsi_negation_of(dtype) : TSI_FLIP_SIGNS,
        .is_wide = bits > 64,
    };
    for (uint32_t scalar = 0, top = bits - 1; top < 128; scalar++, top += bits) {
        decoder->signs[top / 64] |= (uint64_t)is_negated(encoding, scalar) << top % 64;
    }
}

static void decode_wide(const tsi_decoder *decoder, char *to, const char *from) {
    uint64_t words[2];
    memcpy(words, from, sizeof words);
    const bool swapped = decoder->swapped_bytes > 1;
    const uint64_t low = swapped ? __builtin_bswap64(words[1]) : words[0];
    const uint64_t high = swapped ? __builtin_bswap64(words[0]) : words[1];
    const bool subtracts = decoder->negation == TSI_SUBTRACT_FROM_ZERO;
    words[0] = subtracts ? -low : low;
    words[1] = subtracts ? ~high + (low == 0) : high ^ decoder->signs[1];
    memcpy(to, words, sizeof words);
}

static inline void decode_piece(const tsi_decoder *decoder, char *to, const char *from, size_t size,
                                int odd) {
    uint64_t word = 0;
    memcpy(&word, from, size);
    word = tsi_decode_word(decoder, word, odd);
    memcpy(to, &word, size);
}

void tsi_decoder_run(const tsi_decoder *decoder, char *to, const char *from, int64_t bytes) {
    const tsi_decoder local = *decoder; /* which the stores cannot alias */
    int64_t at = 0;
    for (; local.is_wide && at < bytes; at += 16) {
        decode_wide(&local, to + at, from + at);
    }
    for (; at + 16 <= bytes; at += 16) {
        decode_piece(&local, to + at, from + at, 8, 0);
        decode_piece(&local, to + at + 8, from + at + 8, 8, 1);
    }
#pragma GCC unroll 4
    for (int64_t size = 8; size > 0; size /= 2) {
        if (bytes & size) {
            decode_piece(&local, to + at, from + at, (size_t)size, 0);
            at += size;
        }
    }
}

void tsi_decode(char *to, const char *from, int64_t bytes, tspan_dtype dtype, uint32_t encoding) {
    tsi_decoder decoder;
    tsi_decoder_make(dtype, encoding, &decoder);
    tsi_decoder_run(&decoder, to, from, bytes);
}
