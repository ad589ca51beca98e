/* A hash table of indices into the caller's own array, with linear probing. */
#ifndef TSI_SHARE_TABLE_H
#define TSI_SHARE_TABLE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct tsi_table {
    int32_t *slots; /* -1 where empty */
    size_t size;
} tsi_table;

/* A power of two that `count` entries leave at least half empty. */
static inline size_t tsi_table_size(size_t count) {
    size_t size = 2;
    while (size < 2 * count) {
        size *= 2;
    }
    return size;
}

static inline void tsi_table_clear(tsi_table table) {
    memset(table.slots, 0xFF, table.size * sizeof *table.slots);
}

static inline uint64_t tsi_hash(uint64_t hash, uint64_t word) {
    const uint64_t mixed = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return mixed ^ (mixed >> 32);
}

static inline int32_t *tsi_table_start(tsi_table table, uint64_t hash) {
    return &table.slots[hash & (table.size - 1)];
}

static inline int32_t *tsi_table_next(tsi_table table, const int32_t *slot) {
    return tsi_table_start(table, (uint64_t)(slot - table.slots) + 1);
}

#endif
