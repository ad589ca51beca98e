/* The CUDA driver as one table, loaded on first use, and the context that a call runs in. Only
 * files that are built when cuda.h is found may include this. */
#ifndef TSI_CUDA_DRIVER_H
#define TSI_CUDA_DRIVER_H

#include <cuda.h>

#include "base/error.h"
#include "cuda/gpu.h"

/* cuda.h's macros turn these names into the versioned symbols that match its prototypes. */
#define TSI_DRIVER_REQUIRED(X)                                                                     \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamCreate)                                                                              \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuLaunchHostFunc)                                                                            \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuEventSynchronize)                                                                          \
    TSI_DRIVER_CALLING(X)                                                                          \
    TSI_DRIVER_COPYING(X)                                                                          \
    TSI_DRIVER_MAPPING(X)

/* What users' kernels need. */
#define TSI_DRIVER_CALLING(X)                                                                      \
    X(cuLibraryLoadData)                                                                           \
    X(cuLibraryGetKernel)                                                                          \
    X(cuKernelGetAttribute)                                                                        \
    X(cuKernelSetAttribute)                                                                        \
    X(cuLaunchKernelEx)

/* What allocation and copies need. */
#define TSI_DRIVER_COPYING(X)                                                                      \
    X(cuDeviceCanAccessPeer)                                                                       \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemPoolCreate)                                                                             \
    X(cuMemPoolDestroy)                                                                            \
    X(cuMemPoolSetAccess)                                                                          \
    X(cuMemPoolTrimTo)                                                                             \
    X(cuMemPoolSetAttribute)                                                                       \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemcpyPeerAsync)                                                                           \
    X(cuUserObjectCreate)                                                                          \
    X(cuUserObjectRelease)                                                                         \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuLaunchKernel)

/* Virtual memory management, for memory that is shared between processes or pinned. */
#define TSI_DRIVER_MAPPING(X)                                                                      \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemSetAccess)                                                                              \
    X(cuMemsetD8Async)

typedef struct tsi_driver {
#define TSI_DRIVER_MEMBER(name) __typeof__(name) *(name);
    TSI_DRIVER_REQUIRED(TSI_DRIVER_MEMBER)
#undef TSI_DRIVER_MEMBER

    /* These are spelt out because some supported versions of cuda.h lack them. The last two are
     * NULL in a driver that has no green contexts. */
    CUresult (*stream_get_capture_info)(CUstream, CUstreamCaptureStatus *, cuuint64_t *id,
                                        CUgraph *, const CUgraphNode **, size_t *);
    CUresult (*stream_get_contexts)(CUstream, CUcontext *, void **green);
    CUresult (*context_from_green)(CUcontext *, void *green);

    __typeof__(cuKernelGetParamInfo) *kernel_get_parameter; /* NULL before CUDA 12.4 */
} tsi_driver;

/* Valid once tsi_driver_start or tsi_scope_enter has succeeded. */
extern tsi_driver tsi_cu;

/* Loads and initialises the driver if need be. Fails in the child of a process that had. */
int32_t tsi_driver_start(tspan_error *error);

/* True if tsi_driver_start has succeeded in this very process. */
bool tsi_driver_started(void);

/* True if libcuda was found, whether or not it could be initialised. */
static inline bool tsi_driver_is_loaded(void) {
    return tsi_cu.cuInit != NULL;
}

/* Starts the driver and checks that there is such a GPU. */
int32_t tsi_driver_check_gpu(int32_t device_id, tspan_error *error);

/* TSPAN_NO_MEMORY, TSPAN_CAPTURING or TSPAN_DRIVER, with the driver's words for `result`. */
__attribute__((cold)) int32_t tsi_driver_fail(tspan_error *error, CUresult result,
                                              const char *function);

static inline int32_t tsi_driver_status(CUresult result, const char *function, tspan_error *error) {
    return TSI_LIKELY(result == CUDA_SUCCESS) ? TSPAN_OK : tsi_driver_fail(error, result, function);
}

/* Calls the driver and gives a status: TSI_CU(error, cuEventRecord, event, stream). */
#define TSI_CU(error, function, ...)                                                               \
    tsi_driver_status(tsi_cu.function(__VA_ARGS__), #function, error)

static inline CUstream tsi_cuda_stream(tspan_stream stream) {
    return (CUstream)(intptr_t)stream;
}

static inline CUdeviceptr tsi_device_pointer(const void *address) {
    return (CUdeviceptr)(uintptr_t)address;
}

/* Lists the other GPUs that can reach this one's memory, as read-write grants, and returns how
 * many. Unlike cuMemAlloc's, pool and mapped memory does not follow cudaDeviceEnablePeerAccess. */
int32_t tsi_gpu_list_peers(int32_t device_id, CUmemAccessDesc peers[TSI_MAX_GPUS]);

/* ---- Contexts (scope.c) -------------------------------------------------------------------- */

/* Between enter and leave the stream's context is current, and the thread is in relaxed capture
 * mode, so that a query or an allocation cannot break another stream's graph capture. */
typedef struct tsi_scope {
    CUcontext context;
    CUstreamCaptureMode mode;
    bool pushed;
} tsi_scope;

int32_t tsi_scope_enter(tsi_scope *scope, tsi_stream_ref ref, tspan_error *error);
int32_t tsi_scope_enter_context(tsi_scope *scope, CUcontext context, tspan_error *error);
void tsi_scope_leave(tsi_scope *scope);

/* For giving memory back, which has nobody to report to. It retries once, so that a transient
 * failure leaks nothing. */
static inline bool tsi_scope_enter_to_free(tsi_scope *scope, tsi_stream_ref ref) {
    int tries = 2;
    while (tries > 0 && tsi_scope_enter(scope, ref, NULL) != TSPAN_OK) {
        tries--;
    }
    return tries > 0;
}

/* Names the scope's context for caches: unlike its address, this is never reused. */
int32_t tsi_scope_id(const tsi_scope *scope, uint64_t *id, tspan_error *error);

/* After cudaDeviceReset, and while the process exits. */
static inline bool tsi_means_context_is_gone(CUresult result) {
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_DEINITIALIZED;
}

/* True if the context that had this handle and id has been destroyed. */
bool tsi_context_is_gone(CUcontext context, uint64_t id);

/* The GPU of the thread's `current` context, which may be NULL or destroyed; else TSPAN_ANY_GPU. */
int32_t tsi_context_gpu(CUcontext current, int32_t *device_id, bool *is_alive, tspan_error *error);

/* Within a scope: true if work on the stream would go into a graph, or break a capture. */
bool tsi_stream_is_capturing(tspan_stream stream);

#endif
