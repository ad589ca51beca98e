/* From tensors to a packet and its descriptors, and back. */
#ifndef TSI_SHARE_MESSAGE_H
#define TSI_SHARE_MESSAGE_H

#include "share/recycle.h"
#include "tensorspan_share.h"

/* ---- plan.c and pack.c ---- */

/* A segment of the message. */
typedef struct tsi_part {
    tsi_segment *segment; /* NULL for snapshots until they are taken, and for empty tensors */
    int32_t device_type;
    tsi_stream_ref ref; /* its GPU, and the stream on which snapshots are taken */
    int64_t used;       /* bytes of snapshots; 0 for any other part */
    int32_t shares;     /* snapshots in it */
    bool open;          /* more may join them */
} tsi_part;

typedef struct tsi_location {
    int32_t part; /* or TSI_WIRE_INLINE */
    bool as_it_is;
    int64_t offset;
} tsi_location;

typedef struct tsi_outgoing {
    tspan_tensor *const *tensors;
    tsi_location *places;
    tsi_part *parts;
    int64_t items_size;
    int32_t own_parts; /* that hold one snapshot each */
    tsi_wire_header header;

    char *packet; /* room for the header, then the body */
    int *fds;     /* room for the ledger's and the body's, then the segments' */
    int32_t fd_count;
} tsi_outgoing;

#define TSI_OUTGOING_OWN_FDS 2

/* Decides where each tensor goes, and fills in the header's counts, sizes and cost. It takes no
 * snapshot yet. Whatever it gives, the caller frees the message. */
int32_t tsi_outgoing_plan(tsi_outgoing *outgoing, tspan_tensor *const *tensors, int64_t count,
                          int64_t meta_size, int32_t copy, tspan_error *error);

/* Takes the snapshots, waits for all pending work, writes the body and lends the segments. `pool`
 * may be NULL if the plan allowed no copy. */
int32_t tsi_outgoing_pack(tsi_outgoing *outgoing, tsi_pool *pool, const void *meta,
                          tspan_error *error);

/* Takes back the loans of a packed message that was not sent. */
void tsi_outgoing_recall(const tsi_outgoing *outgoing, const tsi_pool *pool);

void tsi_outgoing_free(tsi_outgoing *outgoing);

/* ---- unpack.c ---- */

typedef struct tsi_incoming {
    tsi_wire_header header;
    tsi_wire_body body;
    const int *fds; /* borrowed: as many as tsi_wire_attached says */
    tsi_cache *cache;
    tsi_segment *ledger; /* these two are needed if the header has TSI_WIRE_HAS_LEDGER */
} tsi_incoming;

/* Maps the segments and makes the tensors. A failure answers no loan, so it can be tried again. */
int32_t tsi_unpack(const tsi_incoming *incoming, const tspan_request *request,
                   tspan_message **message, tspan_error *error);

/* ---- message.c ---- */

struct tspan_message {
    int64_t count;
    int64_t meta_size;
    char *meta;
    tspan_tensor *tensors[];
};

/* A message with a copy of the metadata, and room for `capacity` tensors. NULL if out of memory. */
tspan_message *tsi_message_create(int64_t capacity, const void *meta, int64_t meta_size);

#endif
