/* The vector kernels, one table for each instruction set. They move cells: a cell is an item, or a
 * run of items that are adjacent on both sides. No address needs any alignment. */
#ifndef TSI_COPY_CPU_KERNELS_H
#define TSI_COPY_CPU_KERNELS_H

#include <string.h>

#include "copy/cpu/converters.h"
#include "copy/decode.h"
#include "copy/plan.h"

#define TSI_INLINE static inline __attribute__((always_inline))

enum { TSI_CACHE_LINE = 64, TSI_LANE = 16, TSI_WIDEST_VECTOR = 32 };

static inline bool tsi_divides_lane(int64_t cell) {
    return cell <= TSI_LANE && (cell & (cell - 1)) == 0;
}

/* For such a cell: calls function(..., cell) so that the compiler makes a loop for each size. */
#define TSI_WITH_CONSTANT_CELL(cell, function, ...)                                                \
    ((cell) == 1   ? function(__VA_ARGS__, 1)                                                      \
     : (cell) == 2 ? function(__VA_ARGS__, 2)                                                      \
     : (cell) == 4 ? function(__VA_ARGS__, 4)                                                      \
     : (cell) == 8 ? function(__VA_ARGS__, 8)                                                      \
                   : function(__VA_ARGS__, TSI_LANE))

/* At most its first 8 bytes. */
TSI_INLINE uint64_t tsi_load_cell(const char *from, int64_t size) {
    uint64_t word = 0;
    memcpy(&word, from, size < 8 ? (size_t)size : 8);
    return word;
}

typedef struct tsi_offsets {
    int64_t source;
    int64_t destination;
} tsi_offsets;

/* `height` rows of `x.extent` cells. */
typedef struct tsi_cells {
    const char *source;
    char *destination;
    int64_t size;
    tsi_axis x;
    int64_t height;
    const tsi_offsets *rows;
} tsi_cells;

/* Cell y of source row x goes to cell x of destination row y. Each side finds its rows by a table
 * of offsets, so that a row number can stand for several axes. */
typedef struct tsi_transposition {
    const char *source;
    const int64_t *source_rows;
    char *destination;
    const int64_t *destination_rows;
    int64_t width;  /* source rows: enough to fill a vector */
    int64_t height; /* destination rows: enough to fill a lane */
} tsi_transposition;

/* One share of an output vector: for each of its two lanes, a lane of the source and the place in
 * it of every byte that it supplies, or TSI_NO_BYTE. */
typedef struct tsi_pick {
    uint8_t bytes[2][TSI_LANE];
    int64_t offsets[2];
} tsi_pick;

enum {
    TSI_NO_BYTE = 0x80,
    TSI_HELD_PICKS = 4, /* stay in registers, if a period is one vector */
};

/* Rows whose cells are periods of a pattern, each put together from the same picks. A period is a
 * vector or more, and its last vector steps back to overlap the one before. */
typedef struct tsi_shuffle {
    tsi_cells periods;
    tsi_offsets last; /* in a row, of one more period, which ends it */
    int64_t unit;     /* bytes of the destination by which the pattern can be shifted */
    const tsi_pick *picks;
    int64_t picks_each; /* for each vector */
    /* Period x of row y prefetches at ahead + x * ahead_x + y * ahead_y from the row's source. */
    int64_t ahead;
    int64_t ahead_x;
    int64_t ahead_y;
} tsi_shuffle;

enum { TSI_MOST_CHANNELS = 4 };

/* Splits dense pixels into planes, or joins planes into pixels. */
typedef struct tsi_weave {
    bool splits;
    int64_t channels;
    int64_t apart; /* bytes from one plane to the next */
    /* For each output lane and each input lane, the place of every byte, or TSI_NO_BYTE. */
    uint8_t places[TSI_MOST_CHANNELS][TSI_MOST_CHANNELS][TSI_LANE];
} tsi_weave;

typedef struct tsi_kernels {
    const char *name;
    const struct tsi_kernels *fallback; /* the next narrower set; the last is the portable one */
    int64_t vector_bytes;
    const tsi_converters *converters;

    /* For cells of TSI_WIDEST_VECTOR bytes or more. */
    void (*move)(const tsi_cells *cells);
    /* These two are for cells of 1, 2, 4, 8 or 16 bytes. `fill` repeats the first cell of each row
     * along a dense row of TSI_WIDEST_VECTOR bytes or more. */
    void (*fill)(const tsi_cells *cells);
    void (*transpose)(const tsi_transposition *tile, int64_t cell);
    void (*decode)(const tsi_decoder *decoder, char *to, const char *from, int64_t bytes);

    /* The rest may be NULL. */
    void (*shuffle)(const tsi_shuffle *run);
    /* For cells that divide a lane, in dense rows of a lane or more, and a decoder that flips
     * signs. */
    void (*gather_decoded)(const tsi_cells *cells, const tsi_decoder *decoder);
    /* `cells` are those of the first channel, and each row of them fills a vector. */
    void (*weave)(const tsi_weave *weave, const tsi_cells *cells);
    /* These two write past the caches, so no other thread may read the result before this one has
     * called `fence`. The second is for cells that are whole, aligned lanes in the destination. */
    void (*stream)(char *to, const char *from, int64_t bytes);
    void (*stream_cells)(const tsi_cells *cells);
    void (*fence)(void);
} tsi_kernels;

extern const tsi_kernels tsi_portable_kernels;
extern const tsi_kernels tsi_avx2_kernels; /* on x86-64 only */

/* The widest set that this processor can run. */
const tsi_kernels *tsi_kernels_best(void);

#endif
