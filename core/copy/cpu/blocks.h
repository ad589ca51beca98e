/* Any layout, presented to a function that only takes rows of adjacent, plain items.
 *
 * The plan is cut into blocks that fit the caches. A side whose own rows will not do goes through a
 * buffer: the methods of a plain copy pack the source's block into one, undoing its encoding, or
 * unpack the destination's block from one. So main memory is passed over once, and every layout
 * that those methods are fast for is fast here.
 */
#ifndef TSI_COPY_CPU_BLOCKS_H
#define TSI_COPY_CPU_BLOCKS_H

#include "copy/cpu/sweep.h"

/* Called on any of the tuning's threads, in the default floating-point environment. With `streams`,
 * it should write past the caches; the fence follows. */
typedef void tsi_row_function(void *context, char *to, const char *from, int64_t items,
                              bool streams);

/* Calls `function` so that each item is in exactly one row. Without memory it takes smaller blocks.
 */
void tsi_blocks_copy(const tsi_plan *plan, const tsi_tuning *tuning, tsi_row_function *function,
                     void *context);

/* The same for the source alone, in its own order, and without what it repeats by broadcasting.
 * The function must ignore `to`. */
void tsi_blocks_read(const tsi_plan *plan, const tsi_tuning *tuning, tsi_row_function *function,
                     void *context);

#endif
