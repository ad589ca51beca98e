#include "copy/decode.h"

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <string.h>

static void swap_bytes(unsigned char *bytes, int64_t size) {
    for (int64_t low = 0, high = size - 1; low < high; low++, high--) {
        const unsigned char kept = bytes[low];
        bytes[low] = bytes[high];
        bytes[high] = kept;
    }
}

void tsi_decode(char *to, const char *from, int64_t bytes, tspan_dtype dtype, uint32_t encoding) {
    const uint32_t code = dtype & 0xFF;
    const int64_t bits = (int64_t)((dtype >> 8) & 0xFF) / (code == kDLComplex ? 2 : 1);
    const bool fnuz =
        code == kDLFloat8_e4m3b11fnuz || code == kDLFloat8_e4m3fnuz || code == kDLFloat8_e5m2fnuz;
    unsigned char *out = memmove(to, from, (size_t)bytes);
    for (int64_t index = 0; index < bytes * 8 / bits; index++) {
        const int64_t first = index * bits;
        if (encoding & TSPAN_BYTESWAPPED) {
            swap_bytes(out + first / 8, bits / 8);
        }
        const bool conjugated = (encoding & TSPAN_CONJUGATED) && index % 2;
        if (conjugated == !!(encoding & TSPAN_NEGATED) || (fnuz && !(out[index] & 0x7F))) {
            continue;
        }
        int64_t bit = first + bits - 1;
        if (code == kDLInt || code == kDLUInt) {
            bit = first;
            while (bit < first + bits && !(out[bit / 8] >> bit % 8 & 1)) {
                bit++;
            }
            bit++;
        }
        for (; bit < first + bits; bit++) {
            out[bit / 8] ^= 1U << bit % 8;
        }
    }
}
