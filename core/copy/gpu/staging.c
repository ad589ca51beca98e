#include "copy/gpu/staging.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/options.h"
#include "copy/cpu/tuning.h"
#include "copy/gpu/launch.h"
#include "copy/gpu/local.h"
#include "copy/threads.h"

#define CHUNK_BYTES (INT64_C(2) << 20)
#define LONG_TRANSFER_BYTES (INT64_C(64) << 20)
#define LEAST_PIECE_BYTES (INT64_C(256) << 10)
#define PIECE_COST_BYTES (INT64_C(32) << 10) /* what a thread could copy in a piece's overhead */

/* ---- The process's chunks ------------------------------------------------------------------ */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    tsi_block *idle;
    int64_t bytes; /* idle, lent, or about to be allocated */
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};

static int64_t chunk_bytes(int64_t limit) {
    return limit / TSI_LANE_CHUNKS < CHUNK_BYTES ? TSI_LEAST_STAGING_BYTES / TSI_LANE_CHUNKS
                                                 : CHUNK_BYTES;
}

/* With the lock held: frees idle chunks that no longer suit the option. They count until they are
 * gone, so it is not let go meanwhile. */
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

/* Fills up to `wanted` places, and at least one, with an idle chunk or with NULL, which is leave to
 * allocate one. Returns how many, and sets `bytes` to a chunk's. */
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

static int32_t equip(tsi_block **chunk, int64_t bytes, CUevent *event, tspan_error *error) {
    if (*chunk != NULL && !tsi_block_is_alive(*chunk)) {
        (*chunk)->next = NULL;
        tsi_blocks_destroy(*chunk);
        *chunk = NULL;
    }
    if (*chunk == NULL) {
        TSI_TRY(tsi_block_create(bytes, chunk, error));
    }
    return TSI_CU(error, cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

/* Each piece costs driver calls and a pause on the link, but the two ends do not overlap until the
 * first is filled. The sum is least at about this size. */
static int64_t best_piece_bytes(int64_t nbytes) {
    int64_t bytes = LEAST_PIECE_BYTES;
    while (bytes < CHUNK_BYTES && nbytes / bytes > bytes / PIECE_COST_BYTES) {
        bytes *= 2;
    }
    return bytes;
}

int32_t tsi_staging_open(tsi_staging *staging, int64_t nbytes, tspan_error *error) {
    const int64_t lanes = clamp(tsi_threads_available(), 1, TSI_MOST_LANES);
    const int64_t piece_bytes = best_piece_bytes(nbytes);
    const int64_t wanted = clamp(tsi_divide_up(nbytes, piece_bytes), 1, lanes * TSI_LANE_CHUNKS);
    int64_t bytes;
    const int32_t claimed = claim(staging->chunks, (int32_t)wanted, &bytes);

    int32_t status = TSPAN_OK;
    int32_t count = 0;
    while (count < claimed && status == TSPAN_OK) {
        status = equip(&staging->chunks[count], bytes, &staging->events[count], error);
        count += status == TSPAN_OK;
    }
    if (count < claimed) {
        give_back(staging->chunks + count, claimed - count, bytes);
    }
    if (count == 0) {
        return status;
    }
    /* Fewer chunks only make it slower. */
    staging->count = count;
    staging->piece_bytes = piece_bytes < bytes ? piece_bytes : bytes;
    TSI_LOG(TSI_LOG_COPY, "staging through %d pinned chunks, %" PRId64 " bytes at a time", count,
            staging->piece_bytes);
    return TSPAN_OK;
}

void tsi_staging_close(tsi_staging *staging) {
    for (int32_t i = 0; i < staging->count; i++) {
        (void)tsi_cu.cuEventDestroy(staging->events[i]);
    }
    if (staging->count > 0) {
        give_back(staging->chunks, staging->count, 0);
    }
}

/* ---- The pipeline -------------------------------------------------------------------------- */

typedef struct pipeline {
    const tsi_staging *staging;
    CUcontext context;
    CUstream stream;
    enum tsi_side host;
    char *device;
    tsi_pieces pieces;
    tsi_tuning tuning;
    atomic_int_fast64_t next_piece;
    atomic_int status; /* of the first lane to fail, which alone writes `error` */
    tspan_error *error;
} pipeline;

/* A chunk and the piece that it carries. */
typedef struct slot {
    char *chunk;
    CUevent event;
    bool loaded;
    tsi_plan piece;
    CUdeviceptr device;
} slot;

static bool take_piece(pipeline *line, slot *carrier) {
    const int64_t index = atomic_fetch_add(&line->next_piece, 1);
    carrier->loaded = index < line->pieces.count && atomic_load(&line->status) == TSPAN_OK;
    if (carrier->loaded) {
        const int64_t offset = tsi_wire_piece(&line->pieces, index, &carrier->piece);
        carrier->device = tsi_device_pointer(line->device + offset);
    }
    return carrier->loaded;
}

/* Once the GPU is done with the chunk, copies between it and the host's memory. */
static int32_t work_on_host(const pipeline *line, const slot *carrier, tspan_error *error) {
    TSI_TRY(TSI_CU(error, cuEventSynchronize, carrier->event));
    tsi_plan plan;
    tsi_wire_replace(&carrier->piece, tsi_other_side(line->host), carrier->chunk, &plan);
    (void)tsi_host_copy_tuned(&plan, &line->tuning);
    return TSPAN_OK;
}

static int32_t queue_transfer(const pipeline *line, const slot *carrier, tspan_error *error) {
    const size_t bytes = (size_t)tsi_plan_bytes(&carrier->piece);
    const CUdeviceptr chunk = tsi_device_pointer(carrier->chunk);
    const bool up = line->host == TSI_SOURCE;
    TSI_TRY(TSI_CU(error, cuMemcpyAsync, up ? carrier->device : chunk, up ? chunk : carrier->device,
                   bytes, line->stream));
    return TSI_CU(error, cuEventRecord, carrier->event, line->stream);
}

static int32_t upload(pipeline *line, slot *slots, int32_t count, tspan_error *error) {
    for (int32_t i = 0; take_piece(line, &slots[i]); i = (i + 1) % count) {
        TSI_TRY(work_on_host(line, &slots[i], error));
        TSI_TRY(queue_transfer(line, &slots[i], error));
    }
    return TSPAN_OK;
}

static int32_t download(pipeline *line, slot *slots, int32_t count, tspan_error *error) {
    for (int32_t i = 0, empty = 0; empty < count; i = (i + 1) % count) {
        if (slots[i].loaded) {
            TSI_TRY(work_on_host(line, &slots[i], error));
        }
        if (take_piece(line, &slots[i])) {
            TSI_TRY(queue_transfer(line, &slots[i], error));
        } else {
            empty++;
        }
    }
    return TSPAN_OK;
}

static int32_t drive_lane(pipeline *line, int32_t first_chunk, tspan_error *error) {
    const tsi_staging *staging = line->staging;
    const int32_t count = (int32_t)clamp(staging->count - first_chunk, 1, TSI_LANE_CHUNKS);
    slot slots[TSI_LANE_CHUNKS];
    for (int32_t i = 0; i < count; i++) {
        slots[i].chunk = staging->chunks[first_chunk + i]->data;
        slots[i].event = staging->events[first_chunk + i];
        slots[i].loaded = false;
    }
    TSI_TRY(TSI_CU(error, cuCtxPushCurrent, line->context));
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    int32_t status = TSI_CU(error, cuThreadExchangeStreamCaptureMode, &mode);
    if (status == TSPAN_OK) {
        status = (line->host == TSI_SOURCE ? upload : download)(line, slots, count, error);
        (void)tsi_cu.cuThreadExchangeStreamCaptureMode(&mode);
    }
    CUcontext popped;
    (void)tsi_cu.cuCtxPopCurrent(&popped);
    return status;
}

/* Lanes take pieces until none is left, so none depends on another having a thread. */
static void run_lane(void *context, int64_t lane) {
    pipeline *line = context;
    tspan_error error;
    const int32_t status = drive_lane(line, (int32_t)lane * TSI_LANE_CHUNKS, &error);
    int first = TSPAN_OK;
    if (status != TSPAN_OK && atomic_compare_exchange_strong(&line->status, &first, status) &&
        line->error != NULL) {
        *line->error = error;
    }
}

/* The GPU is slow to read a chunk that is still in a core's cache, as a short upload's are. A long
 * download would only sweep the caches. Both write past them. */
static tsi_tuning choose_tuning(const tsi_plan *wire, enum tsi_side host) {
    tsi_tuning tuning = tsi_tuning_choose(wire, 1);
    const bool is_long = tsi_plan_bytes(wire) > LONG_TRANSFER_BYTES;
    tuning.streaming = tuning.kernels->stream && (host == TSI_SOURCE ? !is_long : is_long);
    return tuning;
}

int32_t tsi_staging_move(const tsi_staging *staging, const tsi_scope *scope, const tsi_plan *wire,
                         enum tsi_side host, char *device, tspan_stream stream,
                         tspan_error *error) {
    pipeline line = {.staging = staging,
                     .context = scope->context,
                     .stream = tsi_cuda_stream(stream),
                     .host = host,
                     .device = device,
                     .pieces = tsi_wire_cut(wire, staging->piece_bytes),
                     .tuning = choose_tuning(wire, host),
                     .error = error};
    const int32_t lanes = (int32_t)tsi_divide_up(staging->count, TSI_LANE_CHUNKS);
    tsi_threads_run(lanes, lanes, run_lane, &line);
    return atomic_load(&line.status);
}
