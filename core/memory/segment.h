/* A segment is shareable memory mapped into this process: a sealed memfd, or a GPU allocation.
 *
 * One lock guards every segment's changing fields, and all pools and caches. Nothing slow happens
 * under it: a segment that dies there goes on a list, and is unmapped when the lock is dropped.
 */
#ifndef TSI_MEMORY_SEGMENT_H
#define TSI_MEMORY_SEGMENT_H

#include <stddef.h>

#include "base/arithmetic.h"
#include "tensor/tensor.h"

typedef struct tsi_id {
    uint64_t words[2];
} tsi_id;

/* What every process that maps a segment agrees on. */
typedef struct tsi_identity {
    tsi_id id;  /* random */
    tsi_id gpu; /* the GPU's UUID; zero on the CPU */
    int64_t size;
    int32_t device_type; /* TSPAN_CPU or TSPAN_CUDA */
} tsi_identity;

typedef struct tsi_segment tsi_segment;

/* Set while a received segment is on loan from the sender's pool, or cached for the next loan.
 * The channel that received it owns these fields. */
typedef struct tsi_lease {
    void (*end)(tsi_segment *segment); /* under the lock, after the last reference, for unmapping */
    struct tsi_cache *cache;
    tsi_segment *ledger;
    uint64_t serial;
    uint32_t slot;
    int64_t idle_since; /* these two while it is cached */
    int64_t checked_at; /* when its sender was last known to run */
} tsi_lease;

struct tsi_segment {
    tsi_identity identity;
    char *base;
    int32_t device_id;
    uint32_t generation;
    uint64_t inode;
    bool recycled; /* part of a pool, here or at the sender, so never found by its id */

    int fd; /* -1 if it was not kept; then the segment cannot be passed on */
    size_t references;
    bool escaped;          /* a third process may have it, so it must never be written again */
    struct tsi_pool *pool; /* which holds one of the references */
    tsi_lease lease;
    int32_t pinned_by; /* the GPU in whose context this process registered it, or -1 */
    tsi_segment *next; /* in a cache, or among the dead */

    tsi_segment *below; /* the registry's links */
    tsi_segment *above;
    tsi_segment *same_hash;
};

static inline bool tsi_id_equal(tsi_id first, tsi_id second) {
    return first.words[0] == second.words[0] && first.words[1] == second.words[1];
}

/* More than any machine has, and small enough that sums of a message's sizes cannot overflow. */
#define TSI_MAX_SEGMENT_SIZE (INT64_C(1) << 48)

/* ---- segment.c: these take the lock themselves ---- */

/* At least `size` bytes, with one reference. CPU memory is zero; GPU memory needs clearing. */
int32_t tsi_segment_create(int32_t device_type, int32_t device_id, int64_t size, bool recycled,
                           tsi_segment **segment, tspan_error *error);

/* Checks and maps a borrowed descriptor, unless this process has that very memory mapped. */
int32_t tsi_segment_import(const tsi_identity *identity, int fd, bool recycled,
                           tsi_segment **segment, tspan_error *error);

/* Lets an imported segment be passed on, unless the process is short of descriptors. */
void tsi_segment_keep_fd(tsi_segment *segment, int fd);

/* Registers a CPU segment as pinned memory until it is unmapped, unless it already is. False if the
 * driver will not. */
bool tsi_segment_pin(tsi_segment *segment, int32_t device_id);

/* Zeroes [from, to); on the GPU, in the order of `stream`. */
int32_t tsi_segment_clear(tsi_segment *segment, int64_t from, int64_t to, tspan_stream stream,
                          tspan_error *error);

/* A new reference to the segment that holds all of a tensor and can be passed on, or NULL. */
tsi_segment *tsi_segment_of(const tspan_tensor *tensor);

/* Ignores NULL. */
void tsi_segment_release(tsi_segment *segment);

/* A root at `offset`, with a reference of its own to the segment, or with no items if that is NULL.
 * `layout` gives all but the address; `owner` gives the flags and the stream. */
int32_t tsi_segment_tensor(tsi_segment *segment, int64_t offset, tspan_buffer layout,
                           tspan_owner owner, tspan_tensor **tensor, tspan_error *error);

/* Refuses a device whose memory cannot be shared. */
int32_t tsi_segment_check_device(int32_t device_type, tspan_error *error);

/* ---- segment.c: under the lock ---- */

/* Drops a reference. */
void tsi_segment_drop(tsi_segment *segment);

/* Whether a descriptor with this inode and identity is the segment's own. */
bool tsi_segment_matches(const tsi_segment *segment, const tsi_identity *identity, uint64_t inode);

/* ---- registry.c ---- */

void tsi_share_lock(void);
void tsi_share_unlock(void);

/* Under the lock. Removal hands the segment to tsi_segment_destroy after the unlock. */
void tsi_registry_add(tsi_segment *segment);
void tsi_registry_remove(tsi_segment *segment);
tsi_segment *tsi_registry_at(const void *address);
tsi_segment *tsi_registry_find(const tsi_identity *identity, uint64_t inode);

/* Unmaps and frees, outside the lock. */
void tsi_segment_destroy(tsi_segment *segment);

#endif
