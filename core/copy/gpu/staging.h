/* Transfers of host memory that the GPU cannot take as it is. Several threads each copy between it
 * and two pinned chunks, while the GPU works on the other one. */
#ifndef TSI_COPY_GPU_STAGING_H
#define TSI_COPY_GPU_STAGING_H

#include "copy/gpu/transfer.h"
#include "memory/staging_chunks.h"

enum { TSI_MOST_WORKERS = 16, TSI_WORKER_CHUNKS = 2 };

/* One copy's share of the process's chunks. */
typedef struct tsi_staging {
    int32_t count;
    int64_t piece_bytes;
    tsi_block *chunks[TSI_MOST_WORKERS * TSI_WORKER_CHUNKS];
    CUevent events[TSI_MOST_WORKERS * TSI_WORKER_CHUNKS]; /* after each chunk's last transfer */
} tsi_staging;

/* Within a scope: takes chunks for a transfer of `nbytes`, or as many as the bound leaves. Blocks
 * while other copies hold them all. */
int32_t tsi_staging_open(tsi_staging *staging, int64_t nbytes, tspan_error *error);

/* Moves a transfer between its `host` side and `device`, which is dense, undoing its encoding. On
 * return the host's memory is done with, but uploads may still be under way. */
int32_t tsi_staging_move(const tsi_staging *staging, const tsi_scope *scope,
                         const tsi_plan *transfer, enum tsi_side host, char *device,
                         tspan_stream stream, tspan_error *error);

/* Gives the chunks back, once the stream has finished with them. */
void tsi_staging_close(tsi_staging *staging);

#endif
