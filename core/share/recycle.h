/* Recycling. A new segment costs far more than a message, so the sender lends the same ones again
 * from its pool, and the receiver keeps them mapped in its cache.
 *
 * The receiver answers in the sender's ledger, a page that both have mapped. So an answer takes no
 * system call, never blocks, and never makes the socket readable. Whatever a peer writes there can
 * harm only the data that is sent to that peer.
 */
#ifndef TSI_SHARE_RECYCLE_H
#define TSI_SHARE_RECYCLE_H

#include "share/wire.h"

#define TSI_LEDGER_SIZE 4096

enum tsi_loan_state { TSI_LENT = 1, TSI_FREE = 2, TSI_RETIRED = 3 };

typedef struct tsi_ledger {
    _Atomic uint64_t received;  /* the sum of the costs of the messages that were read */
    _Atomic uint32_t waiting;   /* a futex: 1 while the sender wants to hear of the next one */
    _Atomic int32_t pid;        /* the sender's, or 0 */
    _Atomic uint64_t pid_space; /* in which that number holds: see tsi_pid_space */
    uint32_t reserved[10];
    _Atomic uint64_t slots[TSI_WIRE_SLOTS]; /* tsi_loan, or 0 */
} tsi_ledger;

static inline tsi_ledger *tsi_ledger_of(const tsi_segment *segment) {
    return (tsi_ledger *)(void *)segment->base;
}

/* Names this process's PID namespace; 0 if it is unknown. */
uint64_t tsi_pid_space(void);

static inline uint64_t tsi_loan(uint64_t serial, enum tsi_loan_state state) {
    return serial << 2 | state;
}

/* Changes a loan's state. False if the slot holds anything but that loan in the state `from`. */
static inline bool tsi_loan_move(const tsi_segment *ledger, uint32_t slot, uint64_t serial,
                                 enum tsi_loan_state from, enum tsi_loan_state to) {
    uint64_t expected = tsi_loan(serial, from);
    return atomic_compare_exchange_strong(&tsi_ledger_of(ledger)->slots[slot], &expected,
                                          tsi_loan(serial, to));
}

/* ---- pool.c: the sender's side ---- */

typedef struct tsi_pool_entry {
    tsi_segment *segment;
    uint64_t serial;
    uint64_t used_at; /* by the pool's clock */
    int64_t dirty;    /* from here on it is zero, but for what the peer itself wrote */
} tsi_pool_entry;

typedef struct tsi_pool {
    tsi_segment *ledger; /* NULL until it is needed; after that, fixed */
    uint64_t clock;      /* messages sent */
    uint64_t serials;
    uint32_t count; /* no entry from here on is in use */
    tsi_pool_entry entries[TSI_WIRE_SLOTS];
} tsi_pool;

/* Makes the ledger if there is none. The other functions need one. */
int32_t tsi_pool_open(tsi_pool *pool, tspan_error *error);

/* A new reference to a segment that nobody else uses, in which all from `size` on is zero once the
 * ref's stream has got here. */
int32_t tsi_pool_take(tsi_pool *pool, int32_t device_type, tsi_stream_ref ref, int64_t size,
                      tsi_segment **segment, tspan_error *error);

/* Under the lock. Sets the record's loan if the segment is the pool's to lend, and otherwise marks
 * it as escaped. `pool` may be NULL. */
void tsi_pool_lend(tsi_pool *pool, tsi_segment *segment, tsi_wire_segment *record);

/* Under the lock. Counts a message, and lets go of what is retired or has been idle too long. */
void tsi_pool_tick(tsi_pool *pool);

/* Under the lock. Lets go of every segment; and then, for the second, of the ledger. */
void tsi_pool_drain(tsi_pool *pool);
void tsi_pool_close(tsi_pool *pool);

/* ---- cache.c: the receiver's side. All under the lock, but for the first two. ---- */

typedef struct tsi_cache tsi_cache;

/* NULL if out of memory. */
tsi_cache *tsi_cache_create(void);

/* Credits a message to its sender, and wakes it if it waits. */
void tsi_ledger_credit(const tsi_segment *ledger, int64_t cost);

/* Ledgers come with few messages, so the cache remembers them. The second gives a new reference,
 * or NULL. */
void tsi_cache_remember(tsi_cache *cache, tsi_segment *ledger);
tsi_segment *tsi_cache_ledger(tsi_cache *cache, tsi_id id);

/* A reference to the idle mapping of that segment, or NULL. */
tsi_segment *tsi_cache_take(tsi_cache *cache, const tsi_identity *identity, uint64_t inode);

/* From here on, dropping the segment's last reference ends the lease, which answers the sender. */
void tsi_lease_begin(tsi_segment *segment, tsi_lease lease);

/* Notes the arrival of GPU memory that is not on loan, and keeps it mapped if it comes often. */
void tsi_cache_note_arrival(tsi_cache *cache, tsi_segment *segment);

/* Unmaps the idle segments whose sender has let go of them or has ended, and those that are old or
 * over a cap. */
void tsi_cache_prune(tsi_cache *cache);

/* Unmaps all that is idle. The second also drops the channel's reference. */
void tsi_cache_drain(tsi_cache *cache);
void tsi_cache_close(tsi_cache *cache);

#endif
