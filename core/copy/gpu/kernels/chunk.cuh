/* Sixteen bytes at a time, from and to any address. The hardware moves aligned chunks only, so
 * others are cut from two. Arrays are indexed by constants throughout, to stay in registers. */
#ifndef TSI_COPY_GPU_KERNELS_CHUNK_CUH
#define TSI_COPY_GPU_KERNELS_CHUNK_CUH

#include "index.cuh"

/* 1 in the lighter kernels for rows that all start and end on multiples of 16. */
#ifndef EVEN
#define EVEN 0
#endif

typedef struct ALIGNED(16) chunk {
    uint32_t words[4];
} chunk;

/* A unit, or half of one that is a whole chunk. */
#if UNIT == 1
typedef uint8_t piece;
#elif UNIT == 2
typedef uint16_t piece;
#elif UNIT == 4
typedef uint32_t piece;
#else
typedef uint64_t piece;
#endif

enum { PIECE = sizeof(piece), PIECES = TSI_CHUNK / PIECE };

/* Sixteen bytes at any address, of which [first, last] are wanted, and may be all that exists. */
typedef struct window {
    uint64_t address;
    int32_t first;
    int32_t last;
} window;

DEVICE window window_at(uint64_t address, int32_t bytes_left) {
    const window view = {address, 0, least(TSI_CHUNK, bytes_left) - 1};
    return view;
}

DEVICE int32_t misalignment(uint64_t address) {
    return EVEN ? 0 : (int32_t)(address % TSI_CHUNK);
}

DEVICE uint64_t align_down(uint64_t address) {
    return EVEN ? address : address / TSI_CHUNK * TSI_CHUNK;
}

/* The nth part of a chunk, for parts of up to 8 bytes. Higher bits are left to be cut off. */
DEVICE uint64_t part_of(chunk value, int32_t number, int32_t size) {
    const int32_t at = number * size;
    if (size == 8) {
        return (uint64_t)value.words[at / 4 + 1] << 32 | value.words[at / 4];
    }
    return value.words[at / 4] >> at % 4 * 8;
}

/* Puts it there, where there were zeros. */
DEVICE void add_part(chunk *value, int32_t number, int32_t size, uint64_t part) {
    const int32_t at = number * size;
    value->words[at / 4] += (uint32_t)part << at % 4 * 8;
    if (size == 8) {
        value->words[at / 4 + 1] = (uint32_t)(part >> 32);
    }
}

DEVICE chunk flip_signs(chunk value, const tsi_operands *operands) {
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        value.words[i] ^= operands->flips[i];
    }
    return value;
}

/* The sixteen bytes that start `shift` bytes into two chunks. */
DEVICE chunk cut_chunk(chunk low, chunk high, int32_t shift) {
    uint32_t words[8];
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        words[i] = low.words[i];
        words[i + 4] = high.words[i];
    }
    UNROLLED for (int32_t i = 0; i < 6; i++) {
        words[i] = shift & 8 ? words[i + 2] : words[i];
    }
    UNROLLED for (int32_t i = 0; i < 5; i++) {
        words[i] = UNIT <= 4 && (shift & 4) ? words[i + 1] : words[i];
    }
    const uint32_t bits = UNIT < 4 ? (uint32_t)shift % 4 * 8 : 0;
    chunk value;
    UNROLLED for (int32_t i = 0; i < 4; i++) {
        value.words[i] = UNIT < 4 ? shift_pair_right(words[i], words[i + 1], bits) : words[i];
    }
    return value;
}

RARE chunk load_bytes(uint64_t address, int32_t first, int32_t last) {
    chunk value = {{0, 0, 0, 0}};
    ROLLED for (int32_t at = 0; at < TSI_CHUNK; at++) {
        const uint32_t byte =
            at >= first && at <= last ? *(const uint8_t *)global_pointer(address + at) : 0;
        UNROLLED for (int32_t i = 0; i < 4; i++) {
            value.words[i] = shift_pair_right(value.words[i], i < 3 ? value.words[i + 1] : byte, 8);
        }
    }
    return value;
}

DEVICE chunk load_chunk_around(uint64_t address) {
    return *(const chunk *)global_pointer(align_down(address));
}

/* With no branch between the loads, all are under way before the first is waited for. */
DEVICE void load_windows(const tsi_operands *operands, const window *views, int32_t count,
                         chunk *values) {
    bool at_an_end = false;
    UNROLLED for (int32_t i = 0; i < count; i++) {
        at_an_end |= align_down(views[i].address) - operands->safe >= operands->safe_bytes;
    }
    if (!EVEN && __builtin_expect(at_an_end, 0)) {
        UNROLLED for (int32_t i = 0; i < count; i++) {
            values[i] = load_bytes(views[i].address, views[i].first, views[i].last);
        }
        return;
    }
    UNROLLED for (int32_t i = 0; i < count; i++) {
        const uint64_t address = views[i].address;
        values[i] = load_chunk_around(address + (uint32_t)views[i].first);
        if (!EVEN) {
            const chunk high = load_chunk_around(address + (uint32_t)views[i].last);
            values[i] = cut_chunk(values[i], high, misalignment(address));
        }
    }
}

DEVICE void store_pieces(char *aligned, chunk value, int32_t first, int32_t end) {
    const uint32_t wanted = (1U << end) - (1U << first);
    UNROLLED for (int32_t i = 0; i < PIECES; i++) {
        if (wanted >> i * PIECE & 1) {
            ((piece *)aligned)[i] = (piece)part_of(value, i, PIECE);
        }
    }
}

/* Writes the part of a chunk that lies within a row of `row_bytes`, in which it is at `offset`. */
DEVICE void store_chunk(uint64_t row, int32_t row_bytes, int32_t offset, chunk value) {
    char *aligned = global_pointer(row + (uint64_t)(int64_t)offset);
    if (EVEN || __builtin_expect(offset >= 0 && offset <= row_bytes - TSI_CHUNK, 1)) {
        *(chunk *)aligned = value;
    } else {
        store_pieces(aligned, value, most(0, -offset), least(TSI_CHUNK, row_bytes - offset));
    }
}

#endif
