/* The mappings that a receiver keeps between loans. Every message brings its own descriptors, so
 * this only saves time: a process that takes over an end midway misses nothing. */
#include <signal.h>
#include <stdlib.h>

#include "share/futex.h"
#include "share/recycle.h"
#include "share/socket.h"

/* More than one only if several processes send on one end. A sender whose ledger is forgotten gets
 * no credit for small messages, and waits for the socket to be empty. */
#define LEDGERS 256

/* The sender's own cap normally decides. These hold if it has gone, or has none. */
#define IDLE_BYTES (INT64_C(1) << 30)
#define LEAST_IDLE 4
#define IDLE_TIME (10 * TSI_SECOND)

/* A sender that exits or is killed lets go of nothing, so the receiver asks whether it still runs.
 * That takes a system call, which is spent mostly on the segments that are worth it. */
#define LARGE_BYTES (1 << 20)
#define LARGE_CHECK_TIME TSI_MILLISECOND
#define SMALL_CHECK_TIME (100 * TSI_MILLISECOND)

/* Mapping GPU memory takes time in proportion to its size, so a shared segment that keeps coming
 * stays mapped. No sender says when it is done with such a one, so it stays only briefly. */
#define MOST_ARRIVALS 64
#define KEEP_MAPPED_TIME (500 * TSI_MILLISECOND)

typedef struct arrival {
    tsi_id id;
    int64_t seen_at;
    tsi_segment *segment; /* NULL after one arrival, which most never follow with another */
} arrival;

struct tsi_cache {
    size_t references; /* the channel's, and one for each lease and idle segment */
    bool closed;
    uint64_t pid_space;
    tsi_segment *idle;             /* the most recent first */
    tsi_segment *ledgers[LEDGERS]; /* likewise */
    arrival arrivals[MOST_ARRIVALS];
    int arrival_count;
};

tsi_cache *tsi_cache_create(void) {
    tsi_cache *cache = calloc(1, sizeof *cache);
    if (cache) {
        cache->references = 1;
        cache->pid_space = tsi_pid_space();
    }
    return cache;
}

static void cache_drop(tsi_cache *cache) {
    if (--cache->references == 0) {
        free(cache);
    }
}

void tsi_ledger_credit(const tsi_segment *ledger, int64_t cost) {
    tsi_ledger *page = tsi_ledger_of(ledger);
    page->received += (uint64_t)cost;
    if (page->waiting && atomic_exchange(&page->waiting, 0)) {
        tsi_futex_wake(&page->waiting);
    }
}

/* Makes `ledger` the first, closing the gap at `index`, and adds a reference to it. */
static void put_first(tsi_cache *cache, int index, tsi_segment *ledger) {
    for (; index > 0; index--) {
        cache->ledgers[index] = cache->ledgers[index - 1];
    }
    cache->ledgers[0] = ledger;
    ledger->references++;
}

void tsi_cache_remember(tsi_cache *cache, tsi_segment *ledger) {
    if (cache->ledgers[LEDGERS - 1]) {
        tsi_segment_drop(cache->ledgers[LEDGERS - 1]);
    }
    put_first(cache, LEDGERS - 1, ledger);
}

tsi_segment *tsi_cache_ledger(tsi_cache *cache, tsi_id id) {
    for (int index = 0; index < LEDGERS && cache->ledgers[index]; index++) {
        tsi_segment *ledger = cache->ledgers[index];
        if (tsi_id_equal(ledger->identity.id, id)) {
            put_first(cache, index, ledger);
            return ledger;
        }
    }
    return NULL;
}

static void forget_ledger(tsi_cache *cache, tsi_segment *ledger) {
    int kept = 0;
    for (int index = 0; index < LEDGERS && cache->ledgers[index]; index++) {
        tsi_segment *each = cache->ledgers[index];
        cache->ledgers[index] = NULL;
        if (each == ledger) {
            tsi_segment_drop(each);
        } else {
            cache->ledgers[kept++] = each;
        }
    }
}

/* False if it cannot be told. A wrong answer either way costs only a mapping. */
static bool sender_has_ended(tsi_lease *lease, int64_t now) {
    const tsi_ledger *page = tsi_ledger_of(lease->ledger);
    const pid_t pid = page->pid;
    lease->checked_at = now;
    if (pid <= 0 || page->pid_space != lease->cache->pid_space || kill(pid, 0) == 0 ||
        errno != ESRCH) {
        return false;
    }
    forget_ledger(lease->cache, lease->ledger);
    return true;
}

/* A ledger is never on lease itself, so dropping one cannot come back here. */
static void lease_forget(tsi_segment *segment) {
    const tsi_lease lease = segment->lease;
    segment->lease = (tsi_lease){0};
    tsi_segment_drop(lease.ledger);
    cache_drop(lease.cache);
}

static void end_lease(tsi_segment *segment) {
    tsi_lease *lease = &segment->lease;
    const bool reusable = !segment->escaped;
    const bool answered = tsi_loan_move(lease->ledger, lease->slot, lease->serial, TSI_LENT,
                                        reusable ? TSI_FREE : TSI_RETIRED);
    lease->idle_since = lease->checked_at = tsi_now();
    if (!answered || !reusable || lease->cache->closed ||
        (segment->identity.size >= LARGE_BYTES && sender_has_ended(lease, lease->idle_since))) {
        lease_forget(segment);
        tsi_registry_remove(segment);
        return;
    }
    if (segment->fd >= 0) {
        close(segment->fd); /* quick: the mapping still holds the memory */
        segment->fd = -1;
    }
    segment->next = lease->cache->idle;
    lease->cache->idle = segment;
}

void tsi_lease_begin(tsi_segment *segment, tsi_lease lease) {
    lease.cache->references++;
    lease.ledger->references++;
    segment->lease = lease;
    segment->lease.end = end_lease;
}

static tsi_segment *unlink_idle(tsi_segment **link) {
    tsi_segment *segment = *link;
    *link = segment->next;
    lease_forget(segment);
    return segment;
}

tsi_segment *tsi_cache_take(tsi_cache *cache, const tsi_identity *identity, uint64_t inode) {
    for (tsi_segment **link = &cache->idle; *link; link = &(*link)->next) {
        if (tsi_segment_matches(*link, identity, inode)) {
            (*link)->references = 1;
            return unlink_idle(link);
        }
    }
    return NULL;
}

void tsi_cache_note_arrival(tsi_cache *cache, tsi_segment *segment) {
    int index = 0;
    while (index < cache->arrival_count &&
           !tsi_id_equal(cache->arrivals[index].id, segment->identity.id)) {
        index++;
    }
    if (index == MOST_ARRIVALS || cache->closed) {
        return;
    }
    arrival *entry = &cache->arrivals[index];
    if (index == cache->arrival_count) {
        *entry = (arrival){.id = segment->identity.id};
        cache->arrival_count++;
    } else if (!entry->segment) {
        entry->segment = segment;
        segment->references++;
    }
    entry->seen_at = tsi_now();
}

static void forget_arrivals(tsi_cache *cache, int64_t seen_before) {
    for (int index = cache->arrival_count - 1; index >= 0; index--) {
        arrival *entry = &cache->arrivals[index];
        if (entry->seen_at < seen_before) {
            if (entry->segment) {
                tsi_segment_drop(entry->segment);
            }
            *entry = cache->arrivals[--cache->arrival_count];
        }
    }
}

static bool may_be_lent_again(tsi_segment *idle, int64_t now) {
    tsi_lease *lease = &idle->lease;
    const int64_t interval =
        idle->identity.size >= LARGE_BYTES ? LARGE_CHECK_TIME : SMALL_CHECK_TIME;
    return tsi_ledger_of(lease->ledger)->slots[lease->slot] >> 2 == lease->serial &&
           now - lease->idle_since < IDLE_TIME &&
           (now - lease->checked_at < interval || !sender_has_ended(lease, now));
}

void tsi_cache_prune(tsi_cache *cache) {
    if (cache->arrival_count > 0) {
        forget_arrivals(cache, tsi_now() - KEEP_MAPPED_TIME);
    }
    int kept = 0;
    int64_t bytes = 0;
    const int64_t now = cache->idle ? tsi_now() : 0;
    for (tsi_segment **link = &cache->idle; *link;) {
        const int64_t size = (*link)->identity.size;
        const bool wanted = may_be_lent_again(*link, now);
        if (wanted && kept < TSI_WIRE_SLOTS && (kept < LEAST_IDLE || bytes + size <= IDLE_BYTES)) {
            kept++;
            bytes += size;
            link = &(*link)->next;
        } else {
            tsi_registry_remove(unlink_idle(link));
        }
    }
}

void tsi_cache_drain(tsi_cache *cache) {
    cache->closed = true;
    forget_arrivals(cache, INT64_MAX);
    while (cache->idle) {
        tsi_registry_remove(unlink_idle(&cache->idle));
    }
}

void tsi_cache_close(tsi_cache *cache) {
    tsi_cache_drain(cache);
    for (int index = 0; index < LEDGERS && cache->ledgers[index]; index++) {
        tsi_segment_drop(cache->ledgers[index]);
    }
    cache_drop(cache);
}
