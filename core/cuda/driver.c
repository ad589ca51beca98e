#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

#include "base/module.h"

#define TEXT(name) #name
#define SYMBOL(name) TEXT(name)

#define AFTER_FORK                                                                                 \
    "CUDA does not survive a fork; start the child with spawn or forkserver, or fork before the "  \
    "first use of a GPU"

enum state { NOT_STARTED, STARTED, INHERITED };

tsi_driver tsi_cu;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int state;
static int gpu_count;

static void after_fork(void) {
    pthread_mutex_init(&start_lock, NULL);
    if (atomic_load(&state) == STARTED) {
        atomic_store(&state, INHERITED);
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork);
}

static int32_t load_table(tspan_error *error) {
    static const struct {
        const char *symbol;
        size_t offset;
        bool is_required;
    } entries[] = {
#define REQUIRED(name) {SYMBOL(name), offsetof(tsi_driver, name), true},
        TSI_DRIVER_REQUIRED(REQUIRED)
#undef REQUIRED
            {"cuStreamGetCaptureInfo_v2", offsetof(tsi_driver, stream_get_capture_info), true},
        {"cuKernelGetParamInfo", offsetof(tsi_driver, kernel_get_parameter), false},
        {"cuStreamGetCtx_v2", offsetof(tsi_driver, stream_get_contexts), false},
        {"cuCtxFromGreenCtx", offsetof(tsi_driver, context_from_green), false},
    };

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return tsi_fail(error, TSPAN_DRIVER,
                        "no CUDA driver (%s); install NVIDIA's driver, or keep to CPU memory",
                        dlerror());
    }
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        void *address = dlsym(library, entries[i].symbol);
        if (!address && entries[i].is_required) {
            return tsi_fail(error, TSPAN_DRIVER,
                            "the CUDA driver lacks %s; install one for CUDA 12 or later",
                            entries[i].symbol);
        }
        __builtin_memcpy((char *)&tsi_cu + entries[i].offset, &address, sizeof address);
    }
    return TSPAN_OK;
}

/* A failure is not remembered: it may have been a transient one. */
static int32_t start(tspan_error *error) {
    TSI_TRY(load_table(error));
    tsi_module_pin();
    const CUresult result = tsi_cu.cuInit(0);
    if (result == CUDA_ERROR_NOT_INITIALIZED) {
        tsi_error_set(error, TSPAN_DRIVER, result,
                      "cuInit failed, as it does when a parent process has used CUDA: " AFTER_FORK);
        return TSPAN_DRIVER;
    }
    TSI_TRY(tsi_driver_status(result, "cuInit", error));
    TSI_TRY(TSI_CU(error, cuDeviceGetCount, &gpu_count));
    gpu_count = gpu_count < TSI_MAX_GPUS ? gpu_count : TSI_MAX_GPUS;
    atomic_store_explicit(&state, STARTED, memory_order_release);
    return TSPAN_OK;
}

bool tsi_driver_started(void) {
    return atomic_load_explicit(&state, memory_order_acquire) == STARTED;
}

int32_t tsi_driver_start(tspan_error *error) {
    if (TSI_LIKELY(tsi_driver_started())) {
        return TSPAN_OK;
    }
    if (atomic_load(&state) == INHERITED) {
        return tsi_fail(error, TSPAN_DRIVER, "the parent process has used CUDA, and " AFTER_FORK);
    }
    pthread_mutex_lock(&start_lock);
    const int32_t status = tsi_driver_started() ? TSPAN_OK : start(error);
    pthread_mutex_unlock(&start_lock);
    return status;
}

int32_t tsi_driver_check_gpu(int32_t device_id, tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    if (device_id < 0 || device_id >= gpu_count) {
        return tsi_fail(error, TSPAN_INVALID,
                        "there is no GPU %d: this process sees %d, counted from 0 (see "
                        "CUDA_VISIBLE_DEVICES)",
                        device_id, gpu_count);
    }
    return TSPAN_OK;
}

int32_t tsi_gpu_census(int32_t *driver_version, int32_t *count, tspan_error *error) {
    TSI_TRY(tsi_driver_start(error));
    *count = gpu_count;
    return TSI_CU(error, cuDriverGetVersion, driver_version);
}

int32_t tsi_driver_fail(tspan_error *error, CUresult result, const char *function) {
    const bool is_capture = result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                            result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    const int32_t status = result == CUDA_ERROR_OUT_OF_MEMORY ? TSPAN_NO_MEMORY
                           : is_capture                       ? TSPAN_CAPTURING
                                                              : TSPAN_DRIVER;
    const char *name = NULL;
    const char *text = NULL;
    tsi_cu.cuGetErrorName(result, &name);
    tsi_cu.cuGetErrorString(result, &text);
    tsi_error_set(error, status, result, "%s failed with %s (%d): %s", function,
                  name ? name : "an unknown error", result, text ? text : "no description");
    return status;
}
