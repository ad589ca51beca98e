/* What the core needs from CUDA for ordering, in terms that need no CUDA header. A build without
 * cuda.h links absent.c, whose functions say what is missing. */
#ifndef TSI_CUDA_GPU_H
#define TSI_CUDA_GPU_H

#include <stdbool.h>

#include "tensorspan.h"

#define TSI_MAX_GPUS 64

/* The driver maps shareable GPU memory in units of this size. It is for estimates only: an
 * allocation asks the driver. */
#define TSI_GPU_SEGMENT_UNIT (INT64_C(2) << 20)

/* A stream and enough to find its context: a real stream's own; for a default stream that of
 * `address`, if given and known; else the calling thread's on that GPU; else the primary one. */
typedef struct tsi_stream_ref {
    int32_t device_id;
    const void *address;
    tspan_stream stream;
} tsi_stream_ref;

typedef struct tsi_event tsi_event;

/* TSPAN_DRIVER, saying that this build has no CUDA support. Exists only in such a build. */
int32_t tsi_gpu_absent(tspan_error *error);

/* ---- Devices (devices.c, driver.c) --------------------------------------------------------- */

int32_t tsi_gpu_locate(const void *address, int32_t *device_type, int32_t *device_id,
                       tspan_error *error);

/* The GPU of the calling thread's context, else 0. */
int32_t tsi_gpu_current(int32_t *device_id, tspan_error *error);

/* The same, but TSPAN_ANY_GPU if the thread has no context or the driver cannot say. */
int32_t tsi_gpu_of_thread(void);

/* True if the CPU faults when it touches this GPU's managed memory while any kernel runs. */
bool tsi_gpu_lacks_concurrent_managed_access(int32_t device_id);

typedef struct tsi_gpu_facts {
    char name[128];
    int64_t memory;
    int32_t major;
    int32_t minor;
} tsi_gpu_facts;

int32_t tsi_gpu_census(int32_t *driver_version, int32_t *count, tspan_error *error);
int32_t tsi_gpu_describe(int32_t device_id, tsi_gpu_facts *facts, tspan_error *error);

/* ---- Ordering (streams.c). These take CUDA streams only, and never break a capture. -------- */

int32_t tsi_gpu_query(tsi_stream_ref ref, bool *idle, tspan_error *error);
int32_t tsi_gpu_wait(tsi_stream_ref ref, tspan_error *error);

/* Makes the consumer wait for the producer's pending work. If only the producer is capturing, that
 * forks the capture: the consumer becomes part of it, and must be joined back before it ends.
 * `*forked` is set if so. With a NULL `forked` nobody would join it, so the fork is refused. */
int32_t tsi_gpu_order(tsi_stream_ref consumer, tsi_stream_ref producer, bool *forked,
                      tspan_error *error);

/* Makes `origin` wait for `branch` if both are in one capture, and otherwise does nothing. */
void tsi_gpu_join_capture(tsi_stream_ref origin, tsi_stream_ref branch);

/* True if the stream is part of the graph capture with this id. */
bool tsi_gpu_is_in_capture(tsi_stream_ref ref, uint64_t capture_id);

/* ---- Marks (marks.c): points in a stream that several threads can await -------------------- */

/* The stream must not be capturing. */
int32_t tsi_gpu_mark(tsi_stream_ref ref, tsi_event **mark, tspan_error *error);

/* A mark whose context has been destroyed has passed. */
int32_t tsi_gpu_mark_query(const tsi_event *mark, bool wait, bool *passed, tspan_error *error);

/* Makes a CUDA stream wait for a mark that has not passed. TSPAN_CAPTURING if it is capturing. */
int32_t tsi_gpu_mark_order(tsi_stream_ref consumer, const tsi_event *mark, tspan_error *error);

void tsi_gpu_mark_release(tsi_event *mark);

/* ---- What releases need (progress.c). Nobody could act on an error, so these give none. ---- */

enum tsi_progress {
    TSI_PENDING, /* ask again. Also the answer when the driver fails */
    TSI_PASSED,
    TSI_GONE, /* the context was destroyed, with its streams and their work */
};

/* Whether a stream has passed the point at which this was first asked with this `event`, which is
 * NULL at first and again once passed. A capturing stream has not, gets no event, and is never
 * awaited. Once there is an event, the stream itself is not touched again. */
enum tsi_progress tsi_gpu_progress(tsi_stream_ref ref, tsi_event **event, bool wait);

/* The index of the first stream of a GPU, from `first` on, that may have work; `count` if none. */
int32_t tsi_gpu_find_busy(int32_t device_id, const tspan_stream *streams, int32_t first,
                          int32_t count);

/* TSI_PASSED unless work queued on the stream now would go into a graph or break a capture. */
enum tsi_progress tsi_gpu_capture_progress(tsi_stream_ref ref);

/* Has a thread of the driver call `function` once the stream gets here. It must not use CUDA. */
void tsi_gpu_call_after(tsi_stream_ref ref, void (*function)(void *unused));

/* Offers `record_stream` a permanent stream of ours that waits for `*event`, which was recorded on
 * `stream`. If it accepts, this gives true and recycles the event. See tspan_owner.record_stream.
 */
typedef int32_t tsi_record_stream_fn(void *context, int32_t device_id, tspan_stream stream);
bool tsi_gpu_delegate_wait(tsi_event **event, tspan_stream stream,
                           tsi_record_stream_fn *record_stream, void *context);

#endif
