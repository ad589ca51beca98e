#include "copy/gpu/staging.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"
#include "copy/cpu/tuning.h"
#include "copy/gpu/launch.h"
#include "copy/threads.h"

#define LONG_TRANSFER_BYTES (INT64_C(64) << 20)
#define LEAST_STREAMED_BYTES (INT64_C(64) << 10)
#define LEAST_PIECE_BYTES (INT64_C(256) << 10)
#define PIECE_COST_BYTES (INT64_C(32) << 10) /* what a thread could copy in a piece's overhead */

/* Each piece costs driver calls and a pause on the link, but the two ends do not overlap until the
 * first is filled. The sum is least at about this size. */
static int64_t best_piece_bytes(int64_t nbytes) {
    int64_t bytes = LEAST_PIECE_BYTES;
    while (bytes < TSI_CHUNK_BYTES && nbytes / bytes > bytes / PIECE_COST_BYTES) {
        bytes *= 2;
    }
    return bytes;
}

void tsi_staging_over(tsi_staging *staging, char *block, int64_t nbytes) {
    staging->nbytes = nbytes;
    staging->piece_bytes = best_piece_bytes(nbytes);
    staging->block = block;
    const int64_t pieces = tsi_divide_up(nbytes, staging->piece_bytes);
    const int64_t workers =
        pieces > TSI_WORKER_CHUNKS ? tsi_clamp(tsi_threads_available(), 1, TSI_MOST_WORKERS) : 1;
    staging->count = (int32_t)tsi_clamp(pieces, 1, workers * TSI_WORKER_CHUNKS);
}

int32_t tsi_staging_open(tsi_staging *staging, int64_t nbytes, tspan_error *error) {
    tsi_staging_over(staging, NULL, nbytes);
    int32_t taken = staging->count;
    TSI_TRY(tsi_chunks_take(staging->chunks, &taken, error));

    int32_t status = TSPAN_OK;
    int32_t count = 0;
    while (count < taken && status == TSPAN_OK) {
        status = TSI_CU(error, cuEventCreate, &staging->events[count], CU_EVENT_DISABLE_TIMING);
        count += status == TSPAN_OK;
    }
    tsi_chunks_give_back(staging->chunks + count, taken - count);
    if (count == 0) {
        return status;
    }
    /* Fewer chunks only make it slower. */
    staging->count = count;
    staging->piece_bytes = tsi_clamp(staging->piece_bytes, 0, staging->chunks[0]->bytes);
    TSI_LOG(TSI_LOG_COPY, "staging through %d pinned chunks, %" PRId64 " bytes at a time", count,
            staging->piece_bytes);
    return TSPAN_OK;
}

void tsi_staging_close(tsi_staging *staging) {
    for (int32_t i = 0; i < staging->count; i++) {
        (void)tsi_cu.cuEventDestroy(staging->events[i]);
    }
    tsi_chunks_give_back(staging->chunks, staging->count);
}

/* ---- The pipeline -------------------------------------------------------------------------- */

typedef struct pipeline {
    const tsi_staging *staging;
    CUcontext context;
    CUstream stream;
    enum tsi_side host;
    const tsi_leg *end;
    pthread_mutex_t lock; /* guards the next two */
    const tsi_leg *next_leg;
    int64_t next_piece;
    atomic_int status; /* of the first worker to fail, which alone writes `error` */
    tspan_error *error;
} pipeline;

/* A chunk and its load: what crosses in one driver call. That is one piece of a large leg, or whole
 * legs that are neighbours on the GPU. */
typedef struct slot {
    char *chunk;
    CUevent event;      /* NULL in a block, no part of which is used twice */
    const tsi_leg *leg; /* the first; NULL if there is no load */
    int64_t legs;       /* 0 for a piece */
    tsi_transfer piece;
    char *device;
    int64_t bytes;
} slot;

static void load_whole_legs(pipeline *line, slot *carrier) {
    const tsi_leg *first = carrier->leg;
    const tsi_leg *next = first + 1;
    carrier->bytes = tsi_transfer_bytes(&first->transfer);
    for (; first->is_buffered && next < line->end; next++) {
        const int64_t bytes =
            next->buffer_offset - first->buffer_offset + tsi_transfer_bytes(&next->transfer);
        if (!next->is_buffered || next->crossing != TSI_STAGED ||
            bytes > line->staging->piece_bytes) {
            break;
        }
        carrier->bytes = bytes;
    }
    carrier->legs = next - first;
    carrier->device = first->device;
    line->next_leg = next;
}

static void load_piece(pipeline *line, slot *carrier) {
    const tsi_pieces pieces = tsi_transfer_cut(&carrier->leg->transfer, line->staging->piece_bytes);
    carrier->legs = 0;
    carrier->device =
        carrier->leg->device + tsi_transfer_piece(&pieces, line->next_piece++, &carrier->piece);
    carrier->bytes = tsi_transfer_bytes(&carrier->piece);
    if (line->next_piece == pieces.count) {
        line->next_leg++;
        line->next_piece = 0;
    }
}

static bool take_load(pipeline *line, slot *carrier) {
    const tsi_staging *staging = line->staging;
    pthread_mutex_lock(&line->lock);
    while (line->next_leg < line->end && line->next_leg->crossing != TSI_STAGED) {
        line->next_leg++;
    }
    const tsi_leg *leg = line->next_leg;
    carrier->leg = leg < line->end && atomic_load(&line->status) == TSPAN_OK ? leg : NULL;
    if (carrier->leg) {
        const bool is_large = tsi_transfer_bytes(&leg->transfer) > staging->piece_bytes;
        (is_large ? load_piece : load_whole_legs)(line, carrier);
    }
    pthread_mutex_unlock(&line->lock);
    if (carrier->leg && staging->block) {
        carrier->chunk = staging->block + leg->staged_offset + (carrier->device - leg->device);
    }
    return carrier->leg != NULL;
}

/* The GPU is slow to read a chunk that is still in a core's cache, as a short upload's are. A long
 * download would only sweep the caches. Both write past them. */
static void copy_half(const pipeline *line, const tsi_leg *leg, const tsi_transfer *piece,
                      char *chunk) {
    tsi_plan half;
    tsi_transfer_half(piece, line->host, chunk, &half);
    tsi_tuning tuning = tsi_tuning_choose(&leg->transfer.plan, 1);
    const bool is_long = line->staging->nbytes > LONG_TRANSFER_BYTES && !line->staging->block;
    tuning.streaming = tuning.kernels->stream && tsi_plan_bytes(&half) >= LEAST_STREAMED_BYTES &&
                       (line->host == TSI_SOURCE ? !is_long : is_long);
    (void)tsi_host_copy_tuned(&half, &tuning);
}

/* Once the GPU is done with the chunk, copies between it and the host's memory. */
static int32_t work_on_host(const pipeline *line, const slot *carrier, tspan_error *error) {
    if (carrier->event) {
        TSI_TRY(TSI_CU(error, cuEventSynchronize, carrier->event));
    }
    if (carrier->legs == 0) {
        copy_half(line, carrier->leg, &carrier->piece, carrier->chunk);
    }
    for (const tsi_leg *leg = carrier->leg; leg < carrier->leg + carrier->legs; leg++) {
        copy_half(line, leg, &leg->transfer, carrier->chunk + (leg->device - carrier->device));
    }
    return TSPAN_OK;
}

static int32_t queue_transfer(const pipeline *line, const slot *carrier, tspan_error *error) {
    const CUdeviceptr chunk = tsi_device_pointer(carrier->chunk);
    const CUdeviceptr device = tsi_device_pointer(carrier->device);
    const bool up = line->host == TSI_SOURCE;
    TSI_TRY(TSI_CU(error, cuMemcpyAsync, up ? device : chunk, up ? chunk : device,
                   (size_t)carrier->bytes, line->stream));
    return carrier->event ? TSI_CU(error, cuEventRecord, carrier->event, line->stream) : TSPAN_OK;
}

static int32_t upload(pipeline *line, slot *slots, int32_t count, tspan_error *error) {
    for (int32_t i = 0; take_load(line, &slots[i]); i = (i + 1) % count) {
        TSI_TRY(work_on_host(line, &slots[i], error));
        TSI_TRY(queue_transfer(line, &slots[i], error));
    }
    return TSPAN_OK;
}

static int32_t download(pipeline *line, slot *slots, int32_t count, tspan_error *error) {
    for (int32_t i = 0, empty = 0; empty < count; i = (i + 1) % count) {
        if (slots[i].leg) {
            TSI_TRY(work_on_host(line, &slots[i], error));
        }
        if (take_load(line, &slots[i])) {
            TSI_TRY(queue_transfer(line, &slots[i], error));
        } else {
            empty++;
        }
    }
    return TSPAN_OK;
}

static int32_t work(pipeline *line, int32_t first_chunk, tspan_error *error) {
    const tsi_staging *staging = line->staging;
    const int32_t count = (int32_t)tsi_clamp(staging->count - first_chunk, 1, TSI_WORKER_CHUNKS);
    slot slots[TSI_WORKER_CHUNKS];
    for (int32_t i = 0; i < count; i++) {
        slots[i].chunk = staging->block ? NULL : staging->chunks[first_chunk + i]->data;
        slots[i].event = staging->block ? NULL : staging->events[first_chunk + i];
        slots[i].leg = NULL;
    }
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter_context(&scope, line->context, error));
    const int32_t status =
        (line->host == TSI_SOURCE ? upload : download)(line, slots, count, error);
    tsi_scope_leave(&scope);
    return status;
}

/* Workers take loads until none is left, so none depends on another having a thread. */
static void run_worker(void *context, int64_t worker) {
    pipeline *line = context;
    tspan_error error;
    const int32_t status = work(line, (int32_t)worker * TSI_WORKER_CHUNKS, &error);
    int first = TSPAN_OK;
    if (status != TSPAN_OK && atomic_compare_exchange_strong(&line->status, &first, status) &&
        line->error != NULL) {
        *line->error = error;
    }
}

int32_t tsi_staging_move(const tsi_staging *staging, const tsi_scope *scope, const tsi_leg *legs,
                         int64_t count, enum tsi_side host, tspan_stream stream,
                         tspan_error *error) {
    pipeline line = {.staging = staging,
                     .context = scope->context,
                     .stream = tsi_cuda_stream(stream),
                     .host = host,
                     .end = legs + count,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .next_leg = legs,
                     .error = error};
    const int32_t workers = (int32_t)tsi_divide_up(staging->count, TSI_WORKER_CHUNKS);
    tsi_threads_run(workers, workers, run_worker, &line);
    return atomic_load(&line.status);
}
