/* Runs layout cases along any route, and compares each with the reference loop. It uses whichever
 * driver it finds, so tests/gpu can run it on a real one. A failure ends the program. */
#ifndef TESTS_COPY_GPU_RIG_H
#define TESTS_COPY_GPU_RIG_H

#include <stdbool.h>

#include "layouts.h"

typedef struct place {
    const char *name;
    int32_t label;  /* what the tensor says */
    int32_t memory; /* what it is */
    int32_t gpu;
} place;

/* A case, and the memory on its two sides. */
typedef struct trial {
    layout_case copy;
    const place *from;
    const place *to;
    char *input;  /* the source's bytes, which may be changed until trial_load */
    char *before; /* the destination's */
    void *source_memory;
    void *memory;
    tspan_tensor *source;
    tspan_tensor *destination;
} trial;

void require(bool holds, const char *what, const char *detail);

/* The program's arguments: FIRST_SEED CASES MOST_ITEMS. */
typedef struct rig_plan {
    uint64_t first;
    uint64_t cases;
    int64_t most_items;
} rig_plan;

rig_plan rig_start(int argc, char **argv);
void rig_finish(rig_plan plan);

/* Numbers count round through all the routes, of which 0 stays on one GPU, and all the streams. */
uint64_t rig_route_count(void);
tspan_stream rig_stream(uint64_t number);

void trial_begin(trial *self, const layout_case *copy, uint64_t route);
void trial_load(trial *self);

/* Valid until the next call. */
const char *trial_describe(const trial *self);

/* Requires the reference's result if `was_copied`, else an untouched destination. Frees it all. */
void trial_end(trial *self, bool was_copied);

#endif
