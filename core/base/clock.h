#ifndef TSI_BASE_CLOCK_H
#define TSI_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TSI_MILLISECOND INT64_C(1000000)
#define TSI_SECOND (1000 * TSI_MILLISECOND)

/* Monotonic time in nanoseconds. */
static inline int64_t tsi_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TSI_SECOND + now.tv_nsec;
}

#endif
