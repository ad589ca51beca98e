/* The segments that one end of a channel lends to its peer, and to nobody else. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "memory/shareable.h"
#include "share/recycle.h"

/* Idle segments beyond this are let go of, unless they served one of the last few messages. */
#define IDLE_BYTES (INT64_C(256) << 20)
#define RECENT_MESSAGES 4

/* A segment that was not used for this long is let go of, even if it is still lent. */
#define OLD_MESSAGES 1024

/* A pool keeps this many segments even in a process that is short of descriptors. */
#define LEAST_SLOTS 4

uint64_t tsi_pid_space(void) {
    struct stat file;
    return stat("/proc/self/ns/pid", &file) == 0 ? file.st_ino : 0;
}

int32_t tsi_pool_open(tsi_pool *pool, tspan_error *error) {
    tsi_share_lock();
    const bool open = pool->ledger != NULL;
    tsi_share_unlock();
    if (open) {
        return TSPAN_OK;
    }
    tsi_segment *ledger;
    TSI_TRY(tsi_segment_create(TSPAN_CPU, 0, TSI_LEDGER_SIZE, true, &ledger, error));
    tsi_ledger_of(ledger)->pid = getpid();
    tsi_ledger_of(ledger)->pid_space = tsi_pid_space();
    tsi_share_lock();
    if (pool->ledger) {
        tsi_segment_drop(ledger);
    } else {
        pool->ledger = ledger;
    }
    tsi_share_unlock();
    return TSPAN_OK;
}

static bool is_in_state(const tsi_pool *pool, uint32_t slot, enum tsi_loan_state state) {
    return tsi_ledger_of(pool->ledger)->slots[slot] == tsi_loan(pool->entries[slot].serial, state);
}

static bool is_idle(const tsi_pool *pool, uint32_t slot) {
    const tsi_segment *segment = pool->entries[slot].segment;
    return segment && segment->references == 1 && !segment->escaped &&
           is_in_state(pool, slot, TSI_FREE);
}

static void evict(tsi_pool *pool, uint32_t slot) {
    tsi_segment *segment = pool->entries[slot].segment;
    if (pool->ledger->generation == tsi_generation) {
        tsi_ledger_of(pool->ledger)->slots[slot] = 0; /* tells the peer to unmap it */
    }
    pool->entries[slot].segment = NULL;
    segment->pool = NULL;
    tsi_segment_drop(segment);
    while (pool->count > 0 && !pool->entries[pool->count - 1].segment) {
        pool->count--;
    }
}

/* Eighths of a power of two, so that tensors of similar sizes can use one segment. */
static int64_t size_class(int64_t size) {
    int64_t step = 4096;
    while (step <= size / 16) {
        step *= 2;
    }
    return size > TSI_MAX_SEGMENT_SIZE ? size : tsi_round_up(size, step);
}

/* The smallest idle segment that holds `size` without much waste. */
static tsi_pool_entry *best_fit(tsi_pool *pool, int32_t device_type, int32_t device_id,
                                int64_t size) {
    const int64_t unit = device_type == TSPAN_CUDA ? TSI_GPU_SEGMENT_UNIT : 4096;
    tsi_pool_entry *best = NULL;
    for (uint32_t slot = 0; slot < pool->count; slot++) {
        const tsi_segment *segment = pool->entries[slot].segment;
        if (is_idle(pool, slot) && segment->identity.device_type == device_type &&
            segment->device_id == device_id && segment->identity.size >= size &&
            segment->identity.size - unit <= 2 * size &&
            (!best || segment->identity.size < best->segment->identity.size)) {
            best = &pool->entries[slot];
        }
    }
    return best;
}

/* A segment that gets no slot serves one message only. */
static void admit(tsi_pool *pool, tsi_segment *segment, int64_t dirty) {
    const uint32_t slots = tsi_fd_is_affordable(segment->fd) ? TSI_WIRE_SLOTS : LEAST_SLOTS;
    tsi_share_lock();
    uint32_t slot = 0;
    while (slot < slots && pool->entries[slot].segment) {
        slot++;
    }
    if (slot < slots) {
        pool->entries[slot] = (tsi_pool_entry){segment, ++pool->serials, pool->clock, dirty};
        pool->count = slot < pool->count ? pool->count : slot + 1;
        tsi_ledger_of(pool->ledger)->slots[slot] = tsi_loan(pool->serials, TSI_FREE);
        segment->pool = pool;
        segment->references++;
    }
    tsi_share_unlock();
}

int32_t tsi_pool_take(tsi_pool *pool, int32_t device_type, tsi_stream_ref ref, int64_t size,
                      tsi_segment **segment, tspan_error *error) {
    tsi_segment *taken = NULL;
    int64_t dirty = 0;
    tsi_share_lock();
    tsi_pool_entry *entry = best_fit(pool, device_type, ref.device_id, size);
    if (entry) {
        taken = entry->segment;
        taken->references++;
        dirty = entry->dirty;
        entry->dirty = size;
        entry->used_at = pool->clock;
    }
    tsi_share_unlock();

    if (taken) {
        TSI_LOG(TSI_LOG_SHARE, "recycling %p for %" PRId64 " bytes", (void *)taken->base, size);
    } else {
        TSI_TRY(
            tsi_segment_create(device_type, ref.device_id, size_class(size), true, &taken, error));
        dirty = device_type == TSPAN_CUDA ? taken->identity.size : 0;
        admit(pool, taken, size);
    }

    /* The peer may pass the segment on, and the end of an older message must not go with it. */
    const int32_t status = tsi_segment_clear(taken, size, dirty, ref.stream, error);
    if (status != TSPAN_OK) {
        tsi_share_lock();
        taken->escaped = true;
        tsi_segment_drop(taken);
        tsi_share_unlock();
        return status;
    }
    *segment = taken;
    return TSPAN_OK;
}

void tsi_pool_lend(tsi_pool *pool, tsi_segment *segment, tsi_wire_segment *record) {
    if (pool && segment->pool == pool && !segment->escaped) {
        uint32_t slot = 0;
        while (pool->entries[slot].segment != segment) {
            slot++;
        }
        tsi_pool_entry *entry = &pool->entries[slot];
        if (tsi_loan_move(pool->ledger, slot, entry->serial, TSI_FREE, TSI_LENT)) {
            entry->used_at = pool->clock;
            record->serial = entry->serial;
            record->slot = slot;
            return;
        }
    }
    segment->escaped = true;
}

void tsi_pool_tick(tsi_pool *pool) {
    pool->clock++;
    int64_t idle_bytes = 0;
    for (uint32_t slot = 0; slot < pool->count; slot++) {
        const tsi_segment *segment = pool->entries[slot].segment;
        if (!segment) {
            continue;
        }
        const uint64_t age = pool->clock - pool->entries[slot].used_at;
        const int64_t spare =
            age > RECENT_MESSAGES && is_idle(pool, slot) ? segment->identity.size : 0;
        if (segment->escaped || is_in_state(pool, slot, TSI_RETIRED) || age > OLD_MESSAGES ||
            idle_bytes + spare > IDLE_BYTES) {
            evict(pool, slot);
        } else {
            idle_bytes += spare;
        }
    }
}

void tsi_pool_drain(tsi_pool *pool) {
    while (pool->count > 0) {
        evict(pool, pool->count - 1);
    }
}

void tsi_pool_close(tsi_pool *pool) {
    tsi_pool_drain(pool);
    if (pool->ledger) {
        tsi_segment_drop(pool->ledger);
        pool->ledger = NULL;
    }
}
