/* A transposition's tiles, done in bands: a cache line or so from each source row of the tile makes
 * a few rows of the destination.
 *
 * A band goes straight there, or through a buffer in the first-level cache from which it leaves in
 * whole lines. In the second case three things take turns, a strip at a time, so that memory is
 * never idle: asking for a later band's source, transposing this band, and writing the one before.
 */
#ifndef TSI_COPY_CPU_BANDS_H
#define TSI_COPY_CPU_BANDS_H

#include "copy/cpu/runs.h"

/* Unless it is buffered, the destination's rows must fill a vector of `kernels`, and
 * the values must be plain. Returns false, with the sweep unchanged, if there is no memory. */
bool tsi_bands_run(tsi_sweep *sweep, const tsi_runs *runs, const tsi_kernels *kernels,
                   bool buffered);

#endif
