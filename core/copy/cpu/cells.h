/* Moving cells one at a time, with loops that are compiled once for each class of sizes. */
#ifndef TSI_COPY_CPU_CELLS_H
#define TSI_COPY_CPU_CELLS_H

#include "copy/cpu/sweep.h"

/* `decoder` may be NULL. */
void tsi_cells_move(const tsi_kernels *kernels, const tsi_cells *cells, const tsi_decoder *decoder);

#endif
