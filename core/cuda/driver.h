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
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuEventSynchronize)                                                                          \
    TSI_DRIVER_COPYING(X)

/* What allocation and copies need. */
#define TSI_DRIVER_COPYING(X)                                                                      \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemPoolCreate)                                                                             \
    X(cuMemPoolDestroy)                                                                            \
    X(cuMemPoolSetAttribute)                                                                       \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemcpyPeerAsync)                                                                           \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuLaunchKernel)

/* What sharing between processes needs. */
#define TSI_DRIVER_SHARING(X)                                                                      \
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
    X(cuMemSetAccess)                                                                              \
    X(cuMemsetD8Async)

/* NULL in the table when the driver lacks them. */
#define TSI_DRIVER_OPTIONAL(X) TSI_DRIVER_SHARING(X) X(cuCtxGetId)

typedef struct tsi_driver {
#define TSI_DRIVER_MEMBER(name) __typeof__(name) *(name);
    TSI_DRIVER_REQUIRED(TSI_DRIVER_MEMBER)
    TSI_DRIVER_OPTIONAL(TSI_DRIVER_MEMBER)
#undef TSI_DRIVER_MEMBER
} tsi_driver;

/* Valid once tsi_driver_start or tsi_scope_enter has succeeded. */
extern tsi_driver tsi_cu;

#define TSI_MAX_GPUS 64

/* Loads and initialises the driver if need be. Fails in the child of a process that had. */
int32_t tsi_driver_start(tspan_error *error);

/* True if tsi_driver_start has succeeded in this very process. */
bool tsi_driver_started(void);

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

/* Between enter and leave the site's context is current, and the thread is in relaxed capture mode,
 * so that a query or an allocation cannot break another stream's graph capture. */
typedef struct tsi_scope {
    CUcontext context;
    CUstreamCaptureMode mode;
    bool pushed;
} tsi_scope;

int32_t tsi_scope_enter(tsi_scope *scope, tsi_site site, tspan_error *error);
int32_t tsi_scope_enter_context(tsi_scope *scope, CUcontext context, tspan_error *error);
void tsi_scope_leave(tsi_scope *scope);

/* For a release, which has nobody to report to. False means that the context has gone, and with it
 * all its memory and work; so one failure is not believed. */
static inline bool tsi_scope_enter_if_alive(tsi_scope *scope, tsi_site site) {
    int tries = 2;
    while (tries > 0 && tsi_scope_enter(scope, site, NULL) != TSPAN_OK) {
        tries--;
    }
    return tries > 0;
}

/* Names the scope's context for caches: unlike its address, this is never reused. */
int32_t tsi_scope_id(const tsi_scope *scope, uint64_t *id, tspan_error *error);

/* Within a scope: true if work on the stream would go into a graph, or break a capture. */
bool tsi_stream_is_capturing(tspan_stream stream);

#endif
