/* Every segment in the process, by address and by id, and the lock over all sharing.
 *
 * Both indexes are linked through the segments themselves, so adding one cannot fail. The one by
 * address is a treap whose priority is a hash of the address.
 */
#include <pthread.h>
#include <unistd.h>

#include "memory/segment.h"

#define BUCKETS 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tsi_segment *root;
static tsi_segment *buckets[BUCKETS];
static tsi_segment *dead;

void tsi_share_lock(void) {
    pthread_mutex_lock(&lock);
}

void tsi_share_unlock(void) {
    tsi_segment *segment = dead;
    dead = NULL;
    pthread_mutex_unlock(&lock);
    while (segment) {
        tsi_segment *next = segment->next;
        tsi_segment_destroy(segment);
        segment = next;
    }
}

static uint64_t priority(const tsi_segment *segment) {
    const uint64_t mixed = (uintptr_t)segment->base * UINT64_C(0x9E3779B97F4A7C15);
    return (mixed ^ (mixed >> 32)) * UINT64_C(0xD6E8FEB86659FD93);
}

static tsi_segment **branch_towards(tsi_segment *node, const void *address) {
    return (uintptr_t)address < (uintptr_t)node->base ? &node->below : &node->above;
}

static void tree_insert(tsi_segment *segment) {
    tsi_segment **link = &root;
    while (*link && priority(*link) > priority(segment)) {
        link = branch_towards(*link, segment->base);
    }
    /* Splits the subtree that it displaces into the segment's two branches. */
    tsi_segment **below = &segment->below;
    tsi_segment **above = &segment->above;
    for (tsi_segment *node = *link; node;) {
        if ((uintptr_t)node->base < (uintptr_t)segment->base) {
            *below = node;
            below = &node->above;
            node = node->above;
        } else {
            *above = node;
            above = &node->below;
            node = node->below;
        }
    }
    *below = *above = NULL;
    *link = segment;
}

static void tree_remove(const tsi_segment *segment) {
    tsi_segment **link = &root;
    while (*link && *link != segment) {
        link = branch_towards(*link, segment->base);
    }
    if (!*link) {
        return; /* GPU memory from before a fork */
    }
    tsi_segment *below = segment->below;
    tsi_segment *above = segment->above;
    while (below && above) {
        if (priority(below) > priority(above)) {
            *link = below;
            link = &below->above;
            below = below->above;
        } else {
            *link = above;
            link = &above->below;
            above = above->below;
        }
    }
    *link = below ? below : above;
}

static tsi_segment **bucket_of(const tsi_identity *identity) {
    return &buckets[identity->id.words[0] % BUCKETS];
}

void tsi_registry_add(tsi_segment *segment) {
    tsi_segment **bucket = bucket_of(&segment->identity);
    segment->same_hash = *bucket;
    *bucket = segment;
    tree_insert(segment);
}

void tsi_registry_remove(tsi_segment *segment) {
    tsi_segment **link = bucket_of(&segment->identity);
    while (*link != segment) {
        link = &(*link)->same_hash;
    }
    *link = segment->same_hash;
    tree_remove(segment);
    segment->next = dead;
    dead = segment;
}

tsi_segment *tsi_registry_at(const void *address) {
    tsi_segment *node = root;
    while (node && (uintptr_t)address - (uintptr_t)node->base >= (uint64_t)node->identity.size) {
        node = *branch_towards(node, address);
    }
    return node;
}

tsi_segment *tsi_registry_find(const tsi_identity *identity, uint64_t inode) {
    tsi_segment *segment = *bucket_of(identity);
    while (segment && (segment->recycled || !tsi_segment_matches(segment, identity, inode))) {
        segment = segment->same_hash;
    }
    return segment;
}

static void for_each_segment(void (*visit)(tsi_segment *segment)) {
    for (int bucket = 0; root && bucket < BUCKETS; bucket++) {
        for (tsi_segment *segment = buckets[bucket]; segment; segment = segment->same_hash) {
            visit(segment);
        }
    }
}

/* The child gets every CPU tensor that is alive now, and nobody will hear when it is done with
 * them. */
static void escape_if_in_use(tsi_segment *segment) {
    if (segment->identity.device_type == TSPAN_CPU &&
        segment->references > (segment->pool ? 1U : 0U)) {
        segment->escaped = true;
    }
}

/* Registrations and GPU mappings are not inherited, so the child may get the latter's addresses for
 * something else. Their descriptors are, and would keep the memory allocated for as long as the
 * child lives. */
static void forget_cuda(tsi_segment *segment) {
    segment->pinned_by = -1;
    if (segment->identity.device_type == TSPAN_CUDA) {
        tree_remove(segment);
        if (segment->fd >= 0) {
            close(segment->fd);
            segment->fd = -1;
        }
    }
}

static void before_fork(void) {
    tsi_share_lock();
    for_each_segment(escape_if_in_use);
}

static void after_fork_in_child(void) {
    for_each_segment(forget_cuda);
    tsi_share_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, tsi_share_unlock, after_fork_in_child);
}
