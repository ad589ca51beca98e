/* Copies that cross a link, which carries only dense bytes. Such a copy is a transfer.
 *
 * The items cross in the order of a plan's axes, which here may be any. A side that is not dense in
 * that order is packed into, or unpacked from, a buffer on its end of the link.
 */
#ifndef TSI_COPY_GPU_TRANSFER_H
#define TSI_COPY_GPU_TRANSFER_H

#include <stdbool.h>

#include "copy/plan.h"

enum tsi_side { TSI_SOURCE, TSI_DESTINATION };

static inline enum tsi_side tsi_other_side(enum tsi_side side) {
    return side == TSI_SOURCE ? TSI_DESTINATION : TSI_SOURCE;
}

static inline int64_t tsi_plan_bytes(const tsi_plan *plan) {
    return plan->count * plan->item_size;
}

/* Keeps `extent` positions of an axis, from `first` on. */
void tsi_plan_narrow(tsi_plan *plan, int32_t axis, int64_t first, int64_t extent);

/* Turns and sorts the axes so that the items cross in the source's order in memory. A tidy plan has
 * the destination's. */
void tsi_transfer_follow_source(tsi_plan *plan);

bool tsi_transfer_is_dense(const tsi_plan *plan, enum tsi_side side);

/* The tidy plan that is left when `buffer`, which is dense, stands in for one side. */
void tsi_transfer_replace(const tsi_plan *plan, enum tsi_side side, char *buffer, tsi_plan *result);

/* A transfer cut into `count` pieces, each of which is a plan again. */
typedef struct tsi_pieces {
    const tsi_plan *plan;
    int64_t count;
    int64_t most_bytes; /* in a piece */
    int32_t axis;       /* that is cut; those outside it are taken one position at a time */
    int64_t extent;     /* of a piece along it */
    int64_t cuts;       /* pieces along it */
} tsi_pieces;

/* `most_bytes` must hold an item. */
tsi_pieces tsi_transfer_cut(const tsi_plan *plan, int64_t most_bytes);

/* Returns how far along the transfer the piece starts. */
int64_t tsi_transfer_piece(const tsi_pieces *pieces, int64_t index, tsi_plan *piece);

#endif
