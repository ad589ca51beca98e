/* What the fake driver's files share. One lock guards everything. */
#ifndef FAKE_CUDA_INTERNAL_H
#define FAKE_CUDA_INTERNAL_H

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <stdbool.h>
#include <stddef.h>

#include "fake_cuda.h"

struct CUctx_st {
    int gpu;
    CUstream legacy;
    uint64_t id; /* changes with each reset */
    bool is_destroyed;
};

/* Starts every driver function: takes the lock until the function returns, counts the call, and
 * returns an injected failure, or the one for a driver that is not initialised. */
#define FAKE_CALL()                                                                                \
    FAKE_LOCK();                                                                                   \
    do {                                                                                           \
        const CUresult fake_result_ = fake_begin(__func__);                                        \
        if (fake_result_ != CUDA_SUCCESS) {                                                        \
            return fake_result_;                                                                   \
        }                                                                                          \
    } while (0)

/* Takes the lock, which is recursive, until the end of the block. */
#define FAKE_LOCK() __attribute__((cleanup(fake_unlock), unused)) int fake_lock_ = fake_lock()

int fake_lock(void);
void fake_unlock(const int *unused);
CUresult fake_begin(const char *function);

/* Adds to a count of fake_cuda_count. */
void fake_tally(const char *what, int64_t change);

/* Counts a misuse, says on stderr what it was, and returns `result`. */
CUresult fake_misuse(CUresult result, const char *what);

CUcontext fake_primary(int gpu);
CUcontext fake_current(void); /* NULL if the thread has none */

/* For calls that are unsafe while any stream captures in global mode: unless the thread is in
 * relaxed mode, this breaks those captures and gives the driver's error. */
CUresult fake_unsafe_in_capture(void);

/* The stream behind a handle, in the current context. NULL, after counting a misuse, if none. */
CUstream fake_stream(CUstream handle);
CUcontext fake_stream_context(CUstream stream);
bool fake_stream_is_capturing(CUstream stream);

/* Queues run(a copy of `argument`). In a capture it goes into the graph. */
void fake_enqueue(CUstream stream, void (*run)(void *argument), const void *argument, size_t size);

/* Runs all that is queued on the stream, and all that it waits for. */
void fake_drain(CUstream stream);

/* For a call that waits for the whole GPU. It only counts, so that a test sees what was pending. */
void fake_device_wait(void);

/* Any driver call that `function` makes counts as a misuse. */
void fake_run_host_function(CUhostFn function, void *argument);

int fake_attribute(CUdevice_attribute attribute);

/* Each is a part of fake_cuda_reset. */
void fake_streams_reset(CUcontext context);
void fake_memory_reset(CUcontext context);

/* Takes `bytes` of the pinned memory that fake_cuda_limit_memory allows, or gives them back. */
bool fake_pinned_reserve(int64_t bytes);

/* pools.c. The third gives the idle bytes that only their own pool can have, but for `asking`'s. */
int fake_pool_gpu(CUmemoryPool pool);
unsigned fake_pool_peers(CUmemoryPool pool);
int64_t fake_pools_unavailable(CUmemoryPool asking);
void fake_pool_take(CUmemoryPool pool, int64_t bytes);
void fake_pool_return(CUmemoryPool pool, int64_t bytes);
void fake_pools_synchronize(void);

/* The ranges that cuPointerGetAttributes knows. `context` is NULL for pool and mapped memory. */
typedef struct fake_range {
    char *base;
    size_t size;
    int gpu;
    int32_t device_type;
    CUcontext context;
    unsigned peers; /* of pool and mapped memory: a bit for each GPU that was given access */
} fake_range;

void fake_range_add(fake_range range);
void fake_range_remove(const void *base);
fake_range *fake_range_find(const void *address); /* NULL for ordinary host memory */
uint64_t fake_range_id(const void *address);      /* never reused; 0 for the same */

#endif
