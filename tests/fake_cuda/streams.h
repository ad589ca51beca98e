/* What the fake driver's streams, events and captures know of each other. */
#ifndef FAKE_CUDA_STREAMS_H
#define FAKE_CUDA_STREAMS_H

#include "internal.h"

typedef struct fake_work fake_work;

/* Streams are never freed, so that the use of a destroyed one can be seen. */
struct CUstream_st {
    CUcontext context;
    bool is_blocking; /* ordered with its context's legacy stream */
    bool is_destroyed;
    bool is_green;
    CUstreamCaptureStatus capture;
    uint64_t depends_on; /* in a capture: the graph's nodes that come before its next one */
    uint64_t queued;     /* pieces of work, ever */
    uint64_t done;
    fake_work *first;
    fake_work *last;
    CUstream next;
};

/* The point on a stream after its first `position` pieces of work. */
typedef struct fake_point {
    CUstream stream;
    uint64_t position;
} fake_point;

CUstream fake_streams(void);

/* The point after all that is queued now, and all that implicitly comes before it. */
fake_point fake_point_now(CUstream stream);
void fake_point_reach(fake_point point);
bool fake_point_is_passed(fake_point point);
void fake_enqueue_wait(CUstream stream, fake_point point);

/* Breaks the stream's capture, if it has one, and gives the driver's error. */
CUresult fake_break_capture(CUstream stream);

void fake_capture_node(CUstream stream, void (*run)(void *argument), const void *argument,
                       size_t size);

/* Counts a captured allocation, or with -1 its captured free. */
void fake_capture_allocation(int change);

#endif
