/* Transfers of host memory that the GPU cannot take as it is. Several threads each copy between it
 * and two pinned chunks, while the GPU works on the other one. An upload that must not wait for the
 * GPU has one block that holds all of it instead. */
#ifndef TSI_COPY_GPU_STAGING_H
#define TSI_COPY_GPU_STAGING_H

#include "copy/gpu/legs.h"
#include "memory/staging_chunks.h"

enum { TSI_MOST_WORKERS = 16, TSI_WORKER_CHUNKS = 2 };

typedef struct tsi_staging {
    int64_t nbytes;
    int64_t piece_bytes;
    int32_t count; /* of chunks, or as many as would be used in place of the block */
    char *block;   /* if this is set, the rest is not */
    tsi_block *chunks[TSI_MOST_WORKERS * TSI_WORKER_CHUNKS];
    CUevent events[TSI_MOST_WORKERS * TSI_WORKER_CHUNKS]; /* after each chunk's last transfer */
} tsi_staging;

/* Within a scope: takes chunks for legs of `nbytes` in all, or as many as the bound leaves. Blocks
 * while other copies hold them all. */
int32_t tsi_staging_open(tsi_staging *staging, int64_t nbytes, tspan_error *error);

/* Gives the chunks back, once the stream has finished with them. */
void tsi_staging_close(tsi_staging *staging);

/* For uploads through the caller's pinned block of `nbytes`. There is nothing to close. */
void tsi_staging_over(tsi_staging *staging, char *block, int64_t nbytes);

/* Moves each staged leg between its `host` side and its `device`. On return the host's memory is
 * done with, but uploads may still be under way. */
int32_t tsi_staging_move(const tsi_staging *staging, const tsi_scope *scope, const tsi_leg *legs,
                         int64_t count, enum tsi_side host, tspan_stream stream,
                         tspan_error *error);

#endif
