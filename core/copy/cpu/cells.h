/* Moving cells one at a time, with loops that are compiled once for each class of sizes. */
#ifndef TSI_COPY_CPU_CELLS_H
#define TSI_COPY_CPU_CELLS_H

#include "copy/cpu/sweep.h"

/* `y.extent` rows of cells. A row is `x.extent` cells at x's strides or, if `offsets` is not NULL,
 * at the offsets that it lists in pairs of source and destination. */
typedef struct tsi_cells {
    const char *source;
    char *destination;
    int64_t size;
    const tsi_decoder *decoder; /* or NULL */
    tsi_axis x;
    tsi_axis y;
    const int64_t (*offsets)[2];
} tsi_cells;

void tsi_cells_move(const tsi_cells *cells);

#endif
