/* The geometry of a transposition: which axes make the destination's rows, and which the source's.
 */
#ifndef TSI_COPY_CPU_RUNS_H
#define TSI_COPY_CPU_RUNS_H

#include "copy/cpu/sweep.h"

enum { TSI_MOST_JOINED = 10 };

/* Axes that follow one another on one side, and so make one long, dense row there. On the other
 * side they number the rows. This is what keeps tiles large when every axis is short. */
typedef struct tsi_run {
    int64_t extent;
    int32_t count;
    int64_t extents[TSI_MOST_JOINED]; /* fastest first */
    int64_t row_strides[TSI_MOST_JOINED];
} tsi_run;

typedef struct tsi_runs {
    tsi_run x;        /* along the destination */
    tsi_run y;        /* along the source */
    uint64_t taken;   /* a bit for each axis of the sweep in either */
    int32_t reversed; /* the axis that y runs against, or -1 */
} tsi_runs;

/* False unless the destination is dense along one axis and the source along another. */
bool tsi_runs_find(const tsi_sweep *sweep, tsi_runs *runs);

/* Takes the runs' axes out of the sweep, and moves it to their first cell. */
void tsi_runs_take(tsi_sweep *sweep, const tsi_runs *runs);

/* A row's offset on the other side. */
int64_t tsi_run_find_row(const tsi_run *run, int64_t row);

/* Lists the offsets of `count` rows, from `first` on. */
void tsi_run_list_rows(const tsi_run *run, int64_t first, int64_t count, int64_t *offsets);

#endif
