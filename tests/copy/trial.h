/* Running a case on the CPU and judging every byte of the result. */
#ifndef TESTS_COPY_TRIAL_H
#define TESTS_COPY_TRIAL_H

#include <criterion/criterion.h>

#include "copy/cpu/tuning.h"
#include "layouts.h"

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof((array)[0])))

/* A case's memory. One end of each buffer touches a page that cannot be read, so a kernel that
 * strays by a byte crashes; which end depends on the seed. */
typedef struct trial {
    const layout_case *copy;
    char *source;
    char *destination;
    char *before;   /* what the destination holds before a copy, */
    char *expected; /* and after, gaps included */
    tspan_tensor *from;
    tspan_tensor *to;
} trial;

/* One at a time: trials share their memory. */
trial trial_begin(const layout_case *copy);
void trial_end(trial *run);

/* Works out what to expect again, after the source was changed. */
void trial_expect(const trial *run);

/* These assert that the copy is right, and then put the destination back. */
void trial_run_public(const trial *run);
const char *trial_run_tuned(const trial *run, const tsi_tuning *tuning); /* names the method */

/* Every instruction set that this processor has, as for small and large copies, with and without
 * threads, in tiles both usual and so small that small cases have many. Returns how many. */
enum { MOST_TUNINGS = 32 };
int32_t list_tunings(tsi_tuning *tunings);

/* The dense array of this shape with its axes taken in `order`, copied to a row-major one. */
layout_case permuted_case(tspan_dtype dtype, int32_t ndim, const int64_t *shape,
                          const int32_t *order);

/* Such a case, with a destination of another type. */
layout_case converted_case(layout_case copy, tspan_dtype to);

#endif
