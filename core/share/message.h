/* From tensors to a packet and its descriptors, and back. */
#ifndef TSI_SHARE_MESSAGE_H
#define TSI_SHARE_MESSAGE_H

#include "share/recycle.h"
#include "share/tree.h"

/* ---- plan.c and pack.c ---- */

/* What a caller sends. All of it is borrowed. */
typedef struct tsi_contents {
    tspan_tensor *const *tensors; /* with a tree, one for each of its tensor nodes */
    int64_t count;
    const tspan_node *nodes; /* a checked tree, or NULL for a plain list */
    int64_t node_count;
    const void *meta;
    int64_t meta_size;
    int32_t copy;
    uint32_t flags; /* of tspan_channel_send_tree */
} tsi_contents;

/* A segment of the message. */
typedef struct tsi_part {
    tsi_segment *segment; /* NULL for snapshots until they are taken, and for empty tensors */
    int32_t device_type;
    tsi_stream_ref ref; /* its GPU, and the stream on which snapshots are taken */
    int64_t used;       /* bytes of snapshots; 0 for any other part */
    int32_t shares;     /* snapshots in it */
    int32_t size_class;
    int32_t next_open; /* in the planner's list of the parts that more snapshots may join */
} tsi_part;

typedef struct tsi_location {
    int32_t part;   /* or TSI_WIRE_INLINE */
    int32_t record; /* its index among the message's tensor records */
    int32_t first;  /* the first tensor that is one with it; mostly its own index */
    bool repeated;  /* a later tensor is one with it */
    bool as_it_is;
    int64_t offset;
} tsi_location;

typedef struct tsi_outgoing {
    const tsi_contents *contents; /* not needed once it is packed */
    tsi_location *places;
    tsi_part *parts;
    int64_t items_size;
    tsi_wire_header header;

    char *packet; /* room for the header, then the body */
    int *fds;     /* room for the ledger's and the body's, then the segments' */
    int32_t fd_count;
    int body_fd; /* if the header has TSI_WIRE_BODY_IN_FILE */

    tsi_event **events; /* that a non-blocking send has yet to pass */
    int32_t event_count;
} tsi_outgoing;

#define TSI_OUTGOING_OWN_FDS 2

static inline bool tsi_outgoing_has_record(const tsi_outgoing *outgoing, int32_t index) {
    return !outgoing->contents->nodes || outgoing->places[index].first == index;
}

/* Decides where each tensor goes, and fills in the header's counts, sizes and cost. It takes no
 * snapshot yet. Whatever it gives, the caller frees the message. */
int32_t tsi_outgoing_plan(tsi_outgoing *outgoing, const tsi_contents *contents, tspan_error *error);

/* Takes the snapshots, waits for all pending work, writes the body and lends the segments. `pool`
 * may be NULL if the plan allowed no copy. With TSPAN_NON_BLOCKING it records events in place of
 * the waits, and whatever it gives, the caller awaits them. */
int32_t tsi_outgoing_pack(tsi_outgoing *outgoing, tsi_pool *pool, tspan_error *error);

/* Blocks until the events have passed. */
int32_t tsi_outgoing_await(tsi_outgoing *outgoing, tspan_error *error);

/* Writes a packed body to a memfd, and sets TSI_WIRE_BODY_IN_FILE. */
int32_t tsi_outgoing_write_file(tsi_outgoing *outgoing, tspan_error *error);

/* Takes back any loans of a message that was not sent. */
void tsi_outgoing_recall(const tsi_outgoing *outgoing, const tsi_pool *pool);

void tsi_outgoing_free(tsi_outgoing *outgoing);

/* ---- unpack.c ---- */

typedef struct tsi_incoming {
    tsi_wire_header header;
    tsi_wire_body body;
    const int *fds;        /* borrowed: as many as tsi_wire_attached says */
    int32_t pin_device_id; /* -1: CPU tensors arrive as such */
    tsi_cache *cache;
    tsi_segment *ledger; /* these two are needed if the header has TSI_WIRE_HAS_LEDGER */
} tsi_incoming;

/* Reads a body from its memfd into new memory, which the caller frees whatever this gives. */
int32_t tsi_body_read_file(int fd, int64_t size, char **body, tspan_error *error);

/* Maps the segments and makes the tensors. A failure answers no loan, so it can be tried again. */
int32_t tsi_unpack(const tsi_incoming *incoming, const tspan_request *request,
                   tspan_message **message, tspan_error *error);

/* ---- message.c ---- */

/* One block, which also holds the nodes, the tree's bytes and the metadata. */
struct tspan_message {
    int64_t count;
    int64_t meta_size;
    char *meta;
    int64_t node_count;
    tspan_node *nodes;
    tspan_tensor *tensors[];
};

/* A message with room for its tensors, but none yet. NULL if out of memory. */
tspan_message *tsi_message_create(const tsi_wire_header *header, const tsi_wire_body *body);

/* Points the nodes at the tensors, once those are all there. */
void tsi_message_link(tspan_message *message);

#endif
