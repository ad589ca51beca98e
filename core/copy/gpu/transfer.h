/* Copies that cross a link, which carries only dense bytes. Such a copy is a transfer.
 *
 * The items cross in the order of a plan's axes, which here may be any. A side that is not dense in
 * that order, or that changes the values, is packed into or unpacked from a buffer on its end.
 */
#ifndef TSI_COPY_GPU_TRANSFER_H
#define TSI_COPY_GPU_TRANSFER_H

#include <stdbool.h>

#include "copy/copy.h"
#include "copy/plan.h"

/* ---- Plans --------------------------------------------------------------------------------- */

/* The tidy plan of a copy that involves a GPU. */
void tsi_gpu_plan_make(const tspan_info *source, const tspan_info *destination, tsi_plan *plan);

/* That it writes. */
static inline int64_t tsi_plan_bytes(const tsi_plan *plan) {
    return plan->count * plan->item_size;
}

static inline char *tsi_plan_address(const tsi_plan *plan, enum tsi_side side) {
    return side == TSI_SOURCE ? (char *)plan->source : plan->destination;
}

static inline int64_t tsi_plan_item_size(const tsi_plan *plan, enum tsi_side side) {
    return side == TSI_SOURCE ? plan->source_item_size : plan->item_size;
}

/* Keeps `extent` positions of an axis, from `first` on. */
void tsi_plan_narrow(tsi_plan *plan, int32_t axis, int64_t first, int64_t extent);

/* Turns and sorts the axes into the source's order in memory. A tidy plan has the destination's. */
void tsi_plan_follow_source(tsi_plan *plan);

/* In the order of the axes. */
bool tsi_plan_is_dense(const tsi_plan *plan, enum tsi_side side);

/* ---- Transfers ----------------------------------------------------------------------------- */

/* The converter is the side that undoes the encoding and changes the type. So the link carries the
 * other side's items. */
typedef struct tsi_transfer {
    enum tsi_side converter;
    tsi_plan plan;
} tsi_transfer;

/* The converter that leaves the fewest bytes to cross. `either` if it makes no difference. */
enum tsi_side tsi_transfer_choose_converter(const tsi_plan *plan, enum tsi_side either);

/* That cross the link. */
static inline int64_t tsi_transfer_bytes(const tsi_transfer *transfer) {
    const tsi_plan *plan = &transfer->plan;
    return plan->count * tsi_plan_item_size(plan, tsi_other_side(transfer->converter));
}

/* True if the bytes that cross are those of that side's memory, so that it needs no buffer. */
bool tsi_transfer_is_direct(const tsi_transfer *transfer, enum tsi_side side);

/* The tidy plan between one side and `buffer`, which holds the bytes that cross. */
void tsi_transfer_half(const tsi_transfer *transfer, enum tsi_side side, char *buffer,
                       tsi_plan *half);

/* A transfer cut into `count` pieces, each of which is a transfer again. */
typedef struct tsi_pieces {
    const tsi_transfer *whole;
    int64_t count;
    int64_t most_bytes; /* in a piece */
    int32_t axis;       /* that is cut; those outside it are taken one position at a time */
    int64_t extent;     /* of a piece along it */
    int64_t cuts;       /* pieces along it */
} tsi_pieces;

/* `most_bytes` must hold an item. */
tsi_pieces tsi_transfer_cut(const tsi_transfer *transfer, int64_t most_bytes);

/* Returns how far along the transfer the piece starts. */
int64_t tsi_transfer_piece(const tsi_pieces *pieces, int64_t index, tsi_transfer *piece);

#endif
