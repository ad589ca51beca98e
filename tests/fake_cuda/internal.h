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

/* Queues run(a copy of `argument`). In a capture it is dropped, since nothing replays graphs. */
void fake_enqueue(CUstream stream, void (*run)(void *argument), const void *argument, size_t size);

/* Runs all that is queued on the stream, and all that it waits for. */
void fake_drain(CUstream stream);

/* The ranges that cuPointerGetAttributes knows. `context` is NULL for pool and mapped memory. */
typedef struct fake_range {
    char *base;
    size_t size;
    int gpu;
    int32_t device_type;
    CUcontext context;
} fake_range;

bool fake_has_pools(void);

void fake_range_add(fake_range range);
void fake_range_remove(const void *base);
const fake_range *fake_range_find(const void *address); /* NULL for ordinary host memory */
uint64_t fake_range_id(const void *address);            /* never reused; 0 for the same */

#endif
