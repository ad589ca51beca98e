/* An update: a push on one end of a channel, and the pull that meets it on the other.
 *
 * It takes two ordinary messages, both from the pusher. The offer carries the control block, which
 * is shared CPU memory that lists the tensors. Once the puller has accepted it, the second message
 * carries the buffers. Everything else is said in the control block, so no reply gets mixed with
 * the program's own messages, and either side can give up at any point without sending anything.
 *
 * The tensors then pass in rounds. In each, the pusher fills the next buffer and the puller empties
 * it. Both sides cut the same list into the same pieces, so a round needs no description. A side
 * waits on the host for its copies before it reports a round, so no stream ever waits for a peer.
 *
 * docs/weights.md specifies the bytes. The peer can rewrite the block at any time, so nothing in it
 * is used before it has been copied out and checked.
 */
#ifndef TSI_SHARE_PUSH_H
#define TSI_SHARE_PUSH_H

#include "base/clock.h"
#include "memory/segment.h"
#include "tensorspan_push.h"

#define TSI_UPDATE_BUFFERS 2

/* The metadata of the two messages, with its NUL. */
#define TSI_OFFER_TAG "tensorspan push 1 offer"
#define TSI_BUFFERS_TAG "tensorspan push 1 buffers"

/* A side's progress is 0 at first, then TSI_READY plus the rounds that it has finished. The puller
 * is ready once it has accepted the offer, and the pusher once it has sent the buffers. */
#define TSI_READY 1U
#define TSI_GAVE_UP 0x80000000U /* added to the progress, after `status` and `message` are set */

typedef struct tsi_side_state {
    _Atomic uint32_t progress; /* a futex */
    int32_t status;
    char message[1016];
} tsi_side_state;

typedef struct tsi_control {
    tsi_side_state pusher;
    tsi_side_state puller;
    tsi_id gpu;        /* where the pusher would like the buffers; zero for the CPU */
    int64_t takes_gpu; /* the puller's answer: not 0 if it would too */
    int64_t count;
    char records[]; /* `count` of tsi_record, in the order of their names */
} tsi_control;

typedef struct tsi_record {
    int64_t tied_to;   /* as in tsi_entry */
    int64_t name_size; /* with the NUL, and rounded up to 8 */
    tspan_dtype dtype;
    int32_t ndim;
    int64_t shape[]; /* and then the name */
} tsi_record;

_Static_assert(sizeof(tsi_control) == 2080 && sizeof(tsi_record) == 24, "the format is fixed");

/* ---- push_list.c ---- */

typedef struct tsi_entry {
    const char *name;
    tspan_tensor *tensor; /* a reference */
    int64_t tied_to; /* the first entry that is the same view of the same memory; often this one */
    bool travels;    /* it has pieces of its own in the buffers */
    int64_t next;    /* another entry to write the same pieces to, or -1 */
} tsi_entry;

/* One side's tensors, sorted by name, so that the two sides' indices agree. */
typedef struct tsi_list {
    tsi_entry *entries; /* one allocation with the names */
    int64_t count;
} tsi_list;

/* Whatever this gives, the caller frees the list. */
int32_t tsi_list_make(tsi_list *list, const char *const *names, int64_t name_count,
                      tspan_tensor *const *tensors, int64_t tensor_count, tspan_error *error);
void tsi_list_free(tsi_list *list);

/* The GPU of the largest tensor, or -1 if that is on the host or there is none. */
int32_t tsi_list_gpu(const tsi_list *list);

int64_t tsi_list_records_size(const tsi_list *list);
void tsi_list_write_records(const tsi_list *list, char *records);

/* ---- pull.c ---- */

/* Whether this is the metadata of either message of a push. */
bool tsi_push_is_tag(const char *meta, int64_t size);

/* For a receive that has met such a message. TSPAN_OK if its push is over, so that it can be
 * skipped. Otherwise both the caller and the pusher get TSPAN_INVALID. */
int32_t tsi_push_decline(const tspan_message *message, tspan_error *error);

/* ---- pull_match.c ---- */

/* Compares the puller's list with the pusher's records, and sets `travels` and `next` by the ties
 * of both. TSPAN_INVALID for a mismatch, TSPAN_PROTOCOL. */
int32_t tsi_list_match(tsi_list *list, const char *records, int64_t size, int64_t count,
                       tspan_error *error);

/* ---- push_update.c ---- */

/* Does the update's next piece of work. It waits until `until` at most, and can be called again
 * after TSPAN_TIMEOUT and TSPAN_INTERRUPTED. */
typedef int32_t tsi_stage(tspan_update *update, tspan_channel *channel, int64_t until,
                          tspan_error *error);

/* The first item that no round has carried yet. */
typedef struct tsi_cursor {
    int64_t entry;
    int64_t item; /* in row-major order */
} tsi_cursor;

struct tspan_update {
    bool pushes;
    tsi_stage *stage; /* NULL once it is over */
    bool failed;
    tsi_list list;
    int64_t buffer_bytes; /* as the pusher's caller gave it */
    int64_t timeout;
    int64_t deadline;

    tspan_tensor *control_tensor; /* NULL until there is an offer */
    tsi_control *control;
    bool begun; /* the offer has been accepted */

    tspan_tensor *buffers[TSI_UPDATE_BUFFERS]; /* bytes, all of one size and on one device */
    int32_t buffer_count;
    tsi_cursor cursor;
    uint32_t rounds;  /* that this side has finished */
    bool has_written; /* the destination may have changed */
};

/* An update with that list and timeout, for the caller to give a stage. */
int32_t tsi_update_create(const char *const *names, int64_t name_count,
                          tspan_tensor *const *tensors, int64_t tensor_count, int64_t timeout,
                          tspan_update **update, tspan_error *error);

/* Steps until the update is over, and releases it. */
int32_t tsi_update_run(tspan_update *update, tspan_channel *channel, tspan_error *error);

/* Sets this side's progress, and wakes the peer. */
void tsi_update_report(tspan_update *update, uint32_t progress);

/* Waits until the peer's progress is at least that. Fails if the peer has given up or gone. */
int32_t tsi_update_await(tspan_update *update, tspan_channel *channel, uint32_t progress,
                         int64_t until, tspan_error *error);

/* Ends the update, and tells the peer why. */
void tsi_update_give_up(tspan_update *update, int32_t status, const char *message);

void tsi_update_drop_buffers(tspan_update *update);
void tsi_update_drop_control(tspan_update *update);

/* The timeout of a call that has to return by `until`. */
static inline int64_t tsi_time_left(int64_t until) {
    const int64_t left = until - tsi_now();
    return left > 0 ? left : 0;
}

/* ---- push_round.c ---- */

/* The size of a buffer that carries the whole list in one round; and the least that will do. */
int64_t tsi_round_whole_size(const tsi_list *list);
int64_t tsi_round_least_size(const tsi_list *list);

/* Fills or empties the next buffer, completely, and moves the cursor on. */
int32_t tsi_round_copy(tspan_update *update, tspan_error *error);

static inline bool tsi_round_was_last(const tspan_update *update) {
    return update->cursor.entry == update->list.count;
}

#endif
