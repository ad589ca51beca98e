/* Undoing BYTESWAPPED, CONJUGATED and NEGATED on the CPU, a 64-bit word at a time. */
#ifndef TSI_COPY_DECODE_H
#define TSI_COPY_DECODE_H

#include <stdbool.h>

#include "copy/gpu/kernels/arguments.h" /* for enum tsi_negation, which the kernels share */
#include "tensorspan.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "sign bits are found by position");

enum tsi_negation tsi_negation_of(tspan_dtype dtype);

/* A scalar is an integer, a real number, or one part of a complex number. */
typedef struct tsi_decoder {
    int32_t swapped_bytes; /* of each scalar; 1 to leave the order */
    enum tsi_negation negation;
    bool is_wide;      /* a scalar is two words, so only tsi_decoder_run will do */
    uint64_t signs[2]; /* the top bit of each scalar to negate, in even and odd words */
} tsi_decoder;

void tsi_decoder_make(tspan_dtype dtype, uint32_t encoding, tsi_decoder *decoder);

/* Writes the plain values of the adjacent items in `bytes` bytes. `to` may be `from`. */
void tsi_decoder_run(const tsi_decoder *decoder, char *to, const char *from, int64_t bytes);

/* Both steps, for one run. */
void tsi_decode(char *to, const char *from, int64_t bytes, tspan_dtype dtype, uint32_t encoding);

/* These work on every scalar of a word, or of a vector of words, with no carry between scalars. */
#define TSI_NONZERO_SIGNS(word, signs) ((((word) & ~(signs)) + ~(signs)) & (signs))
#define TSI_ZERO_MINUS(word, signs) (((signs) - ((word) & ~(signs))) ^ (~(word) & (signs)))

static inline uint64_t tsi_decode_word(const tsi_decoder *decoder, uint64_t word, int odd) {
    if (decoder->swapped_bytes == 8) {
        word = __builtin_bswap64(word);
    } else if (decoder->swapped_bytes == 4) {
        word = __builtin_bswap64(word << 32 | word >> 32);
    } else if (decoder->swapped_bytes == 2) {
        const uint64_t low = UINT64_C(0x00FF00FF00FF00FF);
        word = (word & low) << 8 | (word >> 8 & low);
    }
    const uint64_t signs = decoder->signs[odd];
    if (decoder->negation == TSI_FLIP_SIGNS) {
        return word ^ signs;
    }
    return decoder->negation == TSI_SUBTRACT_FROM_ZERO ? TSI_ZERO_MINUS(word, signs)
                                                       : word ^ TSI_NONZERO_SIGNS(word, signs);
}

#endif
