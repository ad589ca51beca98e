/* A plane whose rows stand for several axes, so that its tiles are large whatever the shape. The
 * offsets of a tile's rows are listed once, for all tiles. */
#ifndef TSI_COPY_CPU_LISTING_H
#define TSI_COPY_CPU_LISTING_H

#include "copy/cpu/sweep.h"

enum {
    TSI_MOST_LISTED = 128,
    TSI_SHARED_BYTES = 16384, /* of lines that a later row will find in the first-level cache */
};

typedef struct tsi_listing {
    int64_t cell;
    tsi_axis x;
    tsi_axis y;       /* which the sweep cuts */
    int64_t each;     /* rows in a step along it */
    bool share_lines; /* rows read or write the same cache lines, so tiles should be narrow */
    tsi_offsets rows[TSI_MOST_LISTED];
} tsi_listing;

/* Takes axes for the rows. `x` has already been taken. */
void tsi_listing_make(tsi_sweep *sweep, int64_t cell, tsi_axis x, tsi_listing *listing);

/* Sweeps the plane in tiles of `width` cells, or of up to `least` more. */
void tsi_listing_run(const tsi_sweep *sweep, tsi_listing *listing, int64_t width, int64_t least,
                     tsi_tile_copier *copy_tile, const void *method);

tsi_cells tsi_listing_cells(const tsi_listing *listing, const tsi_tile *tile);

#endif
