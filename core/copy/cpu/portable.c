/* Kernels in the compiler's generic vectors, which become SSE2, NEON or plain code. */
#include <string.h>

#include "copy/cpu/kernels.h"

#define KERNEL_TARGET
#define KERNEL TSI_INLINE

typedef uint8_t vector __attribute__((vector_size(TSI_LANE)));
typedef uint16_t vector16 __attribute__((vector_size(TSI_LANE)));
typedef uint32_t vector32 __attribute__((vector_size(TSI_LANE)));
typedef uint64_t vector64 __attribute__((vector_size(TSI_LANE)));

#if defined(__clang__)
#define SELECT(type, ...) (vector) __builtin_shufflevector((type)a, (type)b, __VA_ARGS__)
#else
#define SELECT(type, ...) (vector) __builtin_shuffle((type)a, (type)b, (type){__VA_ARGS__})
#endif

KERNEL vector load_lanes(const char *from, const int64_t *rows, int64_t gap) {
    (void)gap;
    vector loaded;
    memcpy(&loaded, from + rows[0], sizeof loaded);
    return loaded;
}

KERNEL vector zip_low(vector a, vector b, int64_t cell) {
    return cell == 1   ? SELECT(vector, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23)
           : cell == 2 ? SELECT(vector16, 0, 8, 1, 9, 2, 10, 3, 11)
           : cell == 4 ? SELECT(vector32, 0, 4, 1, 5)
                       : SELECT(vector64, 0, 2);
}

KERNEL vector zip_high(vector a, vector b, int64_t cell) {
    return cell == 1 ? SELECT(vector, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
           : cell == 2 ? SELECT(vector16, 4, 12, 5, 13, 6, 14, 7, 15)
           : cell == 4 ? SELECT(vector32, 2, 6, 3, 7)
                       : SELECT(vector64, 1, 3);
}

#include "copy/cpu/any_width.h"

/* Swapping the halves of each pair of bytes, of each four and of each eight reverses a scalar. */
KERNEL void flip_lanes(char *to, const char *from, int64_t bytes, words signs, int64_t swapped) {
    for (int64_t at = 0; at < bytes; at += VECTOR) {
        const vector16 twos = (vector16)load(from + at);
        const vector32 fours = (vector32)(swapped >= 2 ? twos << 8 | twos >> 8 : twos);
        const words eights = (words)(swapped >= 4 ? fours << 16 | fours >> 16 : fours);
        store(to + at, (vector)((swapped >= 8 ? eights << 32 | eights >> 32 : eights) ^ signs));
    }
}

static void decode(const tsi_decoder *decoder, char *to, const char *from, int64_t bytes) {
    const bool flips = decoder->negation == TSI_FLIP_SIGNS && !decoder->is_wide;
    const int64_t whole = flips ? bytes / VECTOR * VECTOR : 0;
    const words signs = {decoder->signs[0], decoder->signs[1]};
    TSI_WITH_CONSTANT_CELL(decoder->swapped_bytes, flip_lanes, to, from, whole, signs);
    tsi_decoder_run(decoder, to + whole, from + whole, bytes - whole);
}

const tsi_kernels tsi_portable_kernels = {
    .name = "portable",
    .vector_bytes = VECTOR,
    .converters = &tsi_portable_converters,
    .move = move,
    .fill = fill,
    .transpose = transpose,
    .decode = decode,
};
