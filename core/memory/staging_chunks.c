#include "memory/staging_chunks.h"

#include <pthread.h>

#include "base/options.h"

static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    tsi_block *idle;
    int64_t bytes; /* idle, lent, or about to be allocated */
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};

static int64_t chunk_bytes(int64_t limit) {
    return limit / 2 < TSI_CHUNK_BYTES ? TSI_LEAST_STAGING_BYTES / 2 : TSI_CHUNK_BYTES;
}

/* With the lock held: frees idle chunks that no longer suit the option. They count until they are
 * gone, so the lock is not dropped meanwhile. */
static void trim(int64_t limit) {
    for (tsi_block **link = &pool.idle; *link != NULL;) {
        tsi_block *chunk = *link;
        if (pool.bytes <= limit && chunk->bytes == chunk_bytes(limit)) {
            link = &chunk->next;
            continue;
        }
        *link = chunk->next;
        chunk->next = NULL;
        pool.bytes -= chunk->bytes;
        tsi_blocks_destroy(chunk);
    }
}

/* Fills up to `wanted` places, and at least one, with an idle chunk or with NULL, which permits the
 * caller to allocate one. Returns how many, and sets `bytes` to a chunk's. */
static int32_t claim(tsi_block **chunks, int32_t wanted, int64_t *bytes) {
    int32_t count = 0;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        const int64_t limit = tsi_option(TSPAN_OPTION_STAGING_BYTES);
        *bytes = chunk_bytes(limit);
        trim(limit);
        for (; count < wanted && pool.idle != NULL; pool.idle = pool.idle->next) {
            chunks[count++] = pool.idle;
        }
        for (; count < wanted && pool.bytes + *bytes <= limit; pool.bytes += *bytes) {
            chunks[count++] = NULL;
        }
        if (count > 0) {
            break;
        }
        pthread_cond_wait(&pool.returned, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    return count;
}

/* A NULL among `chunks` is an unused claim of `bytes`. */
static void give_back(tsi_block *const *chunks, int32_t count, int64_t bytes) {
    pthread_mutex_lock(&pool.lock);
    for (int32_t i = count - 1; i >= 0; i--) {
        if (chunks[i] == NULL) {
            pool.bytes -= bytes;
        } else {
            chunks[i]->next = pool.idle;
            pool.idle = chunks[i];
        }
    }
    trim(tsi_option(TSPAN_OPTION_STAGING_BYTES));
    pthread_cond_broadcast(&pool.returned);
    pthread_mutex_unlock(&pool.lock);
}

static int32_t create_if_missing(tsi_block **chunk, int64_t bytes, tspan_error *error) {
    if (*chunk != NULL && !tsi_block_is_alive(*chunk)) {
        (*chunk)->next = NULL;
        tsi_blocks_destroy(*chunk);
        *chunk = NULL;
    }
    return *chunk == NULL ? tsi_block_create(bytes, chunk, error) : TSPAN_OK;
}

int32_t tsi_chunks_take(tsi_block **chunks, int32_t *count, tspan_error *error) {
    int64_t bytes;
    const int32_t claimed = claim(chunks, *count, &bytes);
    int32_t status = TSPAN_OK;
    for (*count = 0; *count < claimed && status == TSPAN_OK; *count += status == TSPAN_OK) {
        status = create_if_missing(&chunks[*count], bytes, error);
    }
    if (*count < claimed) {
        give_back(chunks + *count, claimed - *count, bytes);
    }
    return *count > 0 ? TSPAN_OK : status;
}

void tsi_chunks_give_back(tsi_block *const *chunks, int32_t count) {
    if (count > 0) {
        give_back(chunks, count, 0);
    }
}
