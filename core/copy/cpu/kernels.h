/* The vector kernels, one table for each instruction set. They move cells: a cell is an item, or a
 * run of items that are adjacent on both sides. No address needs any alignment. */
#ifndef TSI_COPY_CPU_KERNELS_H
#define TSI_COPY_CPU_KERNELS_H

#include "copy/decode.h"

#define TSI_INLINE static inline __attribute__((always_inline))

enum { TSI_CACHE_LINE = 64, TSI_LANE = 16 };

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

enum { TSI_NO_BYTE = 0x80 };

/* Writes `count` periods, each put together from the same picks at a later place. A period's last
 * vector steps back to overlap the one before. */
typedef struct tsi_shuffle {
    const char *source;
    int64_t source_step;
    char *destination;
    int64_t destination_step;
    int64_t count;
    int64_t period_bytes; /* a vector or more */
    const tsi_pick *picks;
    int64_t picks_each; /* for each vector */
    bool streaming;     /* as `stream` below; every vector must then be aligned */
    uintptr_t prefetch; /* any address, and how it moves with each period */
    int64_t prefetch_step;
} tsi_shuffle;

typedef struct tsi_kernels {
    const char *name;
    const struct tsi_kernels *fallback; /* the next narrower set; the last is the portable one */
    int64_t vector_bytes;
    void (*transpose)(const tsi_transposition *tile, int64_t cell); /* of 1, 2, 4, 8 or 16 bytes */
    void (*decode)(const tsi_decoder *decoder, char *to, const char *from, int64_t bytes);

    /* The rest may be NULL. */
    void (*shuffle)(const tsi_shuffle *run);
    /* A memcpy that writes whole lines past the caches. No other thread may read them before this
     * one has called `fence`. */
    void (*stream)(char *to, const char *from, int64_t bytes);
    void (*fence)(void);
} tsi_kernels;

extern const tsi_kernels tsi_portable_kernels;

/* The widest set that this processor can run. */
const tsi_kernels *tsi_kernels_best(void);

extern const tsi_kernels tsi_avx2_kernels; /* on x86-64 only */

#endif
