#include "copy/gpu/staging.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/log.h"
#include "copy/cpu/tuning.h"
#include "copy/gpu/launch.h"
#include "copy/threads.h"

#define LONG_TRANSFER_BYTES (INT64_C(64) << 20)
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

int32_t tsi_staging_open(tsi_staging *staging, int64_t nbytes, tspan_error *error) {
    const int64_t workers = tsi_clamp(tsi_threads_available(), 1, TSI_MOST_WORKERS);
    const int64_t piece_bytes = best_piece_bytes(nbytes);
    const int64_t wanted =
        tsi_clamp(tsi_divide_up(nbytes, piece_bytes), 1, workers * TSI_WORKER_CHUNKS);
    int32_t taken = (int32_t)wanted;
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
    staging->piece_bytes = tsi_clamp(piece_bytes, 0, staging->chunks[0]->bytes);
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
    char *device;
    tsi_pieces pieces;
    tsi_tuning tuning;
    atomic_int_fast64_t next_piece;
    atomic_int status; /* of the first worker to fail, which alone writes `error` */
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
        const int64_t offset = tsi_transfer_piece(&line->pieces, index, &carrier->piece);
        carrier->device = tsi_device_pointer(line->device + offset);
    }
    return carrier->loaded;
}

/* Once the GPU is done with the chunk, copies between it and the host's memory. */
static int32_t work_on_host(const pipeline *line, const slot *carrier, tspan_error *error) {
    TSI_TRY(TSI_CU(error, cuEventSynchronize, carrier->event));
    tsi_plan plan;
    tsi_transfer_replace(&carrier->piece, tsi_other_side(line->host), carrier->chunk, &plan);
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

static int32_t work(pipeline *line, int32_t first_chunk, tspan_error *error) {
    const tsi_staging *staging = line->staging;
    const int32_t count = (int32_t)tsi_clamp(staging->count - first_chunk, 1, TSI_WORKER_CHUNKS);
    slot slots[TSI_WORKER_CHUNKS];
    for (int32_t i = 0; i < count; i++) {
        slots[i].chunk = staging->chunks[first_chunk + i]->data;
        slots[i].event = staging->events[first_chunk + i];
        slots[i].loaded = false;
    }
    tsi_scope scope;
    TSI_TRY(tsi_scope_enter_context(&scope, line->context, error));
    const int32_t status =
        (line->host == TSI_SOURCE ? upload : download)(line, slots, count, error);
    tsi_scope_leave(&scope);
    return status;
}

/* Workers take pieces until none is left, so none depends on another having a thread. */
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

/* The GPU is slow to read a chunk that is still in a core's cache, as a short upload's are. A long
 * download would only sweep the caches. Both write past them. */
static tsi_tuning choose_tuning(const tsi_plan *transfer, enum tsi_side host) {
    tsi_tuning tuning = tsi_tuning_choose(transfer, 1);
    const bool is_long = tsi_plan_bytes(transfer) > LONG_TRANSFER_BYTES;
    tuning.streaming = tuning.kernels->stream && (host == TSI_SOURCE ? !is_long : is_long);
    return tuning;
}

int32_t tsi_staging_move(const tsi_staging *staging, const tsi_scope *scope,
                         const tsi_plan *transfer, enum tsi_side host, char *device,
                         tspan_stream stream, tspan_error *error) {
    pipeline line = {.staging = staging,
                     .context = scope->context,
                     .stream = tsi_cuda_stream(stream),
                     .host = host,
                     .device = device,
                     .pieces = tsi_transfer_cut(transfer, staging->piece_bytes),
                     .tuning = choose_tuning(transfer, host),
                     .error = error};
    const int32_t workers = (int32_t)tsi_divide_up(staging->count, TSI_WORKER_CHUNKS);
    tsi_threads_run(workers, workers, run_worker, &line);
    return atomic_load(&line.status);
}
