/* Sixteen bytes at a time, from and to any address. The hardware moves aligned chunks only, so
 * others are cut from two. Arrays are indexed by constants throughout, to stay in registers. */
#ifndef TSI_COPY_GPU_KERNELS_CHUNK_CUH
#define TSI_COPY_GPU_KERNELS_CHUNK_CUH

#include "index.cuh"

/* 1 in kernels for rows that all start and end on multiples of 16, which need half the registers.
 */
#ifndef EVEN
#define EVEN 0
#endif

typedef struct ALIGNED(16) chunk {
    uint32_t words[4];
} chunk;

/* Two neighbouring chunks, and where in them the wanted bytes start. */
typedef struct window {
    chunk low;
    chunk high;
    int32_t shift;
} window;

DEVICE int32_t misalignment(const void *address) {
    return EVEN ? 0 : (int32_t)((uint64_t)address % TSI_CHUNK);
}

DEVICE chunk flip_signs(chunk value, const tsi_operands *operands) {
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        value.words[i] ^= operands->flips[i];
    }
    return value;
}

RARE chunk load_bytes(const char *address, int32_t first, int32_t end) {
    chunk value = {{0, 0, 0, 0}};
    ROLLED for (int32_t at = 0; at < TSI_CHUNK; at++) {
        const uint32_t byte = at >= first && at < end ? ((const uint8_t *)address)[at] : 0;
        UNROLLED for (int32_t i = 0; i < 4; i++) {
            value.words[i] = shift_pair_right(value.words[i], i < 3 ? value.words[i + 1] : byte, 8);
        }
    }
    return value;
}

/* Loads the chunks that hold the bytes [first, end) of the sixteen at `address`. Nothing here waits
 * for them, so that several windows can be under way before the first is read. */
DEVICE void open_window(const tsi_operands *operands, const char *address, int32_t first,
                        int32_t end, window *view) {
    view->shift = misalignment(address);
    const chunk *aligned = (const chunk *)(address - view->shift);
    if (EVEN) {
        view->low = aligned[0];
    } else if (__builtin_expect((uint64_t)aligned - operands->safe < operands->safe_bytes, 1)) {
        if (view->shift + first < TSI_CHUNK) {
            view->low = aligned[0];
        }
        if (view->shift + end > TSI_CHUNK) {
            view->high = aligned[1];
        }
    } else {
        view->shift = 0;
        view->low = load_bytes(address, first, end);
    }
}

DEVICE chunk read_window(const window *view) {
    if (view->shift == 0) {
        return view->low;
    }
    uint32_t words[8];
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        words[i] = view->low.words[i];
        words[i + 4] = view->high.words[i];
    }
    UNROLLED for (int32_t i = 0; i < 6; i++) {
        words[i] = view->shift & 8 ? words[i + 2] : words[i];
    }
    UNROLLED for (int32_t i = 0; i < 5; i++) {
        words[i] = view->shift & 4 ? words[i + 1] : words[i];
    }
    chunk value;
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        value.words[i] = shift_pair_right(words[i], words[i + 1], (uint32_t)view->shift % 4 * 8);
    }
    return value;
}

RARE void store_bytes(char *aligned, chunk value, int32_t first, int32_t end) {
    const uint32_t wanted = (1U << end) - (1U << first);
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        const uint32_t bytes = wanted >> 4 * i & 0xF;
        if (bytes == 0xF) {
            ((uint32_t *)aligned)[i] = value.words[i];
        } else if (UNIT < 4) {
            UNROLLED for (int32_t byte = 0; byte < 4; byte++) {
                if (bytes >> byte & 1) {
                    ((uint8_t *)aligned)[4 * i + byte] = (uint8_t)(value.words[i] >> 8 * byte);
                }
            }
        }
    }
}

/* Writes the bytes [first, end) of a chunk, both multiples of UNIT, and no others. */
DEVICE void store_chunk(char *aligned, chunk value, int32_t first, int32_t end) {
    if (EVEN || __builtin_expect(end - first == TSI_CHUNK, 1)) {
        *(chunk *)aligned = value;
    } else {
        store_bytes(aligned, value, first, end);
    }
}

#endif
