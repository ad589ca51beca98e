/* The process's pinned chunks for staged transfers. TSPAN_OPTION_STAGING_BYTES bounds them. */
#ifndef TSI_MEMORY_STAGING_CHUNKS_H
#define TSI_MEMORY_STAGING_CHUNKS_H

#include "memory/pinned.h"

/* A chunk's size, unless the bound is too small for two of these. */
#define TSI_CHUNK_BYTES (INT64_C(2) << 20)

/* Within a scope: takes up to `*count` chunks and at least one, all of one size, and sets `*count`.
 * Blocks while other copies hold them all. */
int32_t tsi_chunks_take(tsi_block **chunks, int32_t *count, tspan_error *error);

/* No stream may still be using them. */
void tsi_chunks_give_back(tsi_block *const *chunks, int32_t count);

#endif
