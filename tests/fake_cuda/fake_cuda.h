/* Controls of the fake CUDA driver, a libcuda.so.1 for tests.
 *
 * It has two GPUs, and its streams are as asynchronous as can be: queued work runs only when the
 * host waits for it, or for something that is ordered after it. A query never moves it on. So a
 * missing wait reads stale data every time. Device memory is ordinary host memory, which tests may
 * read to see what has really happened. It proves nothing about hardware.
 *
 * Streams are plain pointers here (NULL or 1: the legacy stream of that GPU; 2: the thread's), so
 * that any language can call these.
 */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include <stdint.h>

#define FAKE_API __attribute__((visibility("default")))

#define FAKE_GPUS 2

/* Zeroed TSPAN_CUDA, TSPAN_PINNED or TSPAN_MANAGED memory, in a GPU's primary context. */
FAKE_API void *fake_cuda_alloc(int32_t gpu, int32_t device_type, int64_t bytes);
FAKE_API void fake_cuda_free(void *address);

/* A non-blocking stream. Any use after it is destroyed counts as a misuse. */
FAKE_API void *fake_cuda_stream_create(int32_t gpu);
FAKE_API void fake_cuda_stream_destroy(void *stream);

/* A stream of a green context, which the first version of cuStreamGetCtx refuses. */
FAKE_API void *fake_cuda_green_stream_create(int32_t gpu);

/* Queue work, as a kernel launch would. */
FAKE_API void fake_cuda_fill(int32_t gpu, void *stream, void *address, int32_t byte, int64_t bytes);
FAKE_API void fake_cuda_copy(int32_t gpu, void *stream, void *to, const void *from, int64_t bytes);

/* Lets one stream, and all that it waits for, finish. Not counted as a host wait. */
FAKE_API void fake_cuda_finish(int32_t gpu, void *stream);

/* Graph capture in global mode. Beginning it gives the graph. Ending it gives 1 if the capture is
 * still valid, and all the work of other streams in it has been joined back. */
FAKE_API void *fake_cuda_capture_begin(void *stream);
FAKE_API int32_t fake_cuda_capture_end(void *stream);

/* Gives 0 for the second launch of a graph that allocates memory and does not free it. */
FAKE_API int32_t fake_cuda_graph_launch(void *graph, void *stream);
FAKE_API void fake_cuda_graph_destroy(void *graph);

/* cudaDeviceReset: finishes the work of a GPU's primary context, and destroys its streams, events,
 * modules and pinned memory. Its handle is of no use until it is retained again. Pools survive. */
FAKE_API void fake_cuda_reset(int32_t gpu);

/* 1 if a kernel of that GPU can read the address, once the program has enabled peer access. */
FAKE_API int32_t fake_cuda_can_reach(int32_t gpu, const void *address);

/* Counts since the process began. `what` is a driver function's plain name ("cuEventRecord"), or:
 *   "calls"        all driver calls          "host waits"  calls that may block the host
 *   "device waits" calls that wait for the whole GPU, made while a stream was busy
 *   "idle pool bytes"                        "pool growths"  allocations that a pool had to map
 *   "misuses"      a dead handle, a missing or wrong context, a wrong device
 *   "allocations"  live ones                 "events"      live ones
 *   "copied bytes" that the driver was asked to copy
 *   "contexts 0", "contexts 1"               times that GPU's primary context was retained */
FAKE_API int64_t fake_cuda_count(const char *what);

/* Makes the nth driver call from now fail with that CUresult, once. 0 disarms it. Returns how many
 * calls the previous setting still had to go: 0 if it fired. */
FAKE_API int64_t fake_cuda_fail_call(int64_t nth, int32_t result);

/* While set, cuStreamWaitEvent succeeds and does nothing: to show that a test needs its wait. */
FAKE_API void fake_cuda_drop_waits(int32_t drop);

/* Bounds the TSPAN_CUDA or TSPAN_PINNED memory that the driver's allocators have out at once. They
 * count it as "gpu bytes" and "pinned bytes", and the latter's peak as "most pinned bytes". */
FAKE_API void fake_cuda_limit_memory(int32_t device_type, int64_t bytes);

/* Once this many modules have been loaded, the next runs out of memory. A launch is counted under
 * its kernel's name. */
FAKE_API void fake_cuda_limit_modules(int32_t count);

/* From now on the GPUs give 0 for this CUdevice_attribute, and refuse what it stands for. */
FAKE_API void fake_cuda_withdraw(int32_t attribute);

/* Frees all memory from cuMemHostAlloc behind its owners' backs, as a context's end does. */
FAKE_API void fake_cuda_lose_pinned(void);

#endif
