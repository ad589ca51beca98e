/* Running foreign code on tensors: CUDA modules, launches, and the ordering around them. New
 * in 1.1.
 *
 * The rules of tensorspan.h hold here too. These are the parts of a call. libtensorspan_ffi joins
 * them, and adds signatures and their checks.
 */
#ifndef TENSORSPAN_CALL_H
#define TENSORSPAN_CALL_H

#include "tensorspan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Kernels ------------------------------------------------------------------------------- */

/* GPU code, and one kernel in it. Both serve every GPU and context. They live as long as the
 * process, since a queued launch or a graph may use them at any time. */
typedef struct tspan_module tspan_module;
typedef struct tspan_kernel tspan_kernel;

/* Loads PTX, a cubin or a fatbin, which is copied. The same bytes give the same module. Starts the
 * driver, but no context. TSPAN_REFUSED: it is none of the three. TSPAN_DRIVER. */
TSPAN_API int32_t tspan_module_load(const void *image, int64_t size, tspan_module **module,
                                    tspan_error *error);

/* Finds a kernel by its symbol. TSPAN_NOT_FOUND, TSPAN_DRIVER. */
TSPAN_API int32_t tspan_module_find(tspan_module *module, const char *name, tspan_kernel **kernel,
                                    tspan_error *error);

typedef struct tspan_launch {
    uint32_t size;
    int32_t device_id;   /* whose default stream is meant; may be TSPAN_ANY_GPU */
    tspan_stream stream; /* unspecified: the legacy one */
    uint32_t grid[3];    /* in blocks. With a 0 among them nothing is launched */
    uint32_t block[3];   /* in threads */
    uint32_t shared_bytes;
    int32_t argument_count;
    void **arguments; /* the address of each */
    /* Optional: the bytes in each argument. A driver for CUDA 12.4 or later then compares the count
     * and the sizes with the kernel's own. */
    const int32_t *argument_sizes;
} tspan_launch;

/* Queues a kernel, or records it in the stream's graph capture. The first launch in a context loads
 * its code, which may wait for the whole GPU. TSPAN_DRIVER. */
TSPAN_API int32_t tspan_kernel_launch(tspan_kernel *kernel, const tspan_launch *launch,
                                      tspan_error *error);

/* ---- Calls --------------------------------------------------------------------------------- */

#define TSPAN_CALL_MAX_TENSORS 64

/* Code that uses some tensors, on the CPU or on one GPU. */
typedef struct tspan_call {
    uint32_t size;
    int32_t device_type; /* TSPAN_CUDA, or TSPAN_CPU if unspecified */
    tspan_tensor *const *tensors;
    int32_t tensor_count;
    int32_t reserved;
    uint64_t written; /* bit N is set if the code writes to tensor N */
    /* The code, or NULL for none. On the CPU its stream is TSPAN_STREAM_HOST. */
    int32_t (*run)(void *context, int32_t device_id, tspan_stream stream, tspan_error *error);
    void *context;
    /* As in tspan_request. They are called around `run` and every wait. */
    void *(*unlock)(void);
    void (*relock)(void *unlock_result);
} tspan_call;

/* Runs the code after the work that is pending on every tensor, tells the owners of the written
 * ones, and returns the code's status. The caller sees to it that the code can reach their memory.
 *
 * On the CPU it blocks for that work. On a GPU the code gets the first tensor's stream, with that
 * stream's context current. Every other tensor's stream is ordered before the code's work and after
 * it, and the host waits only for a writable tensor that has no stream. A stream outside the first
 * one's graph capture must be idle, and stays outside. TSPAN_DRIVER, TSPAN_CAPTURING. */
TSPAN_API int32_t tspan_call_run(const tspan_call *call, tspan_error *error);

/* New, uninitialised, row-major memory for a result, on the CPU or the GPU where `like` is. With a
 * bridge it comes from that framework's allocator, and `object` gets the framework's own object. If
 * the framework has no allocator, `object` gets NULL: export the tensor once it has been written.
 */
TSPAN_API int32_t tspan_call_allocate(tspan_tensor *like, tspan_bridge *bridge, int32_t device_type,
                                      const int64_t *shape, int32_t ndim, tspan_dtype dtype,
                                      tspan_tensor **tensor, void **object, tspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
