/* What the core needs from CUDA for ordering, in terms that need no CUDA header. A build without
 * cuda.h links absent.c, whose functions say what is missing. */
#ifndef TSI_CUDA_GPU_H
#define TSI_CUDA_GPU_H

#include <stdbool.h>

#include "tensorspan.h"

/* A stream and enough to find its context: a real stream's own; for a default stream that of
 * `address`, if given and known; else the calling thread's on that GPU; else the primary one. */
typedef struct tsi_site {
    int32_t device_id;
    const void *address;
    tspan_stream stream;
} tsi_site;

typedef struct tsi_event tsi_event;

/* TSPAN_DRIVER, saying that this build has no CUDA support. Exists only in such a build. */
int32_t tsi_gpu_absent(tspan_error *error);

int32_t tsi_gpu_locate(const void *address, int32_t *device_type, int32_t *device_id,
                       tspan_error *error);

/* The GPU of the calling thread's context, else 0. */
int32_t tsi_gpu_current(int32_t *device_id, tspan_error *error);

/* These take CUDA streams only, and never break a graph capture. See stream/order.h. */
int32_t tsi_gpu_query(tsi_site site, bool *idle, tspan_error *error);
int32_t tsi_gpu_wait(tsi_site site, tspan_error *error);
int32_t tsi_gpu_order(tsi_site consumer, tsi_site producer, tspan_error *error);

enum tsi_progress {
    TSI_PASSED,  /* or the stream is broken, and will never touch memory again */
    TSI_PENDING, /* ask again */
};

/* Whether a stream has passed the point at which this was first asked with this `event`, which
 * is NULL at first and again once passed. A capturing stream has not, and is never awaited. */
enum tsi_progress tsi_gpu_progress(tsi_site site, tsi_event **event, bool wait);

typedef struct tsi_gpu_facts {
    char name[128];
    int64_t memory;
    int32_t major;
    int32_t minor;
} tsi_gpu_facts;

int32_t tsi_gpu_census(int32_t *driver_version, int32_t *count, tspan_error *error);
int32_t tsi_gpu_describe(int32_t device_id, tsi_gpu_facts *facts, tspan_error *error);

#endif
