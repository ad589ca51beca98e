/* The worker threads behind large copies. They start on first need, and again after a fork. */
#ifndef TSI_COPY_THREADS_H
#define TSI_COPY_THREADS_H

#include <stdint.h>

/* How many threads may work at once, the caller included: the CPU affinity, capped by the option.
 */
int32_t tsi_threads_available(void);

/* Calls task(context, index) for each index below `count`, on at most `threads` threads of which
 * the caller is one, and returns when all are done. With no worker free the caller does it all, so
 * a task must never wait for another. */
void tsi_threads_run(int32_t threads, int64_t count, void (*task)(void *context, int64_t index),
                     void *context);

#endif
