#include "runtime.h"

#include "support/library.h"

const tspan_core *core;
const OrtApi *ort;
OrtMemoryInfo *runtime_cpu;
OrtAllocator *runtime_allocator;

int32_t runtime_check(OrtStatus *result, const char *task, tspan_error *error) {
    if (result == NULL) {
        return TSPAN_OK;
    }
    support_error_set(error, TSPAN_FRAMEWORK, (int32_t)ort->GetErrorCode(result),
                      "ONNX Runtime cannot %s: %s", task, ort->GetErrorMessage(result));
    ort->ReleaseStatus(result);
    return TSPAN_FRAMEWORK;
}

OrtStatus *runtime_value_hold(const OrtValue *value, OrtValue **holder) {
    return ort->CreateValue(&value, 1, ONNX_TYPE_SEQUENCE, holder);
}

static const OrtMemoryInfo *probe_info(const OrtAllocator *allocator) {
    (void)allocator;
    return runtime_cpu;
}

static void probe_free(OrtAllocator *allocator, void *freed) {
    (void)allocator;
    *(bool *)freed = true;
}

/* That sequences share is not documented, and every import's lifetime rests on it. */
static int32_t holding_verify(const char *version, tspan_error *error) {
    OrtAllocator probe = {.version = RUNTIME_API_VERSION, .Free = probe_free, .Info = probe_info};
    bool freed = false;
    OrtValue *value = NULL;
    OrtValue *holder = NULL;
    SUPPORT_TRY(runtime_check(ort->CreateTensorWithDataAndDeleterAsOrtValue(
                                  &probe, &freed, sizeof freed, &(int64_t){1}, 1,
                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, &value),
                              "make a tensor", error));
    const int32_t status =
        runtime_check(runtime_value_hold(value, &holder), "hold a tensor", error);
    ort->ReleaseValue(value);
    const bool held = !freed;
    ort->ReleaseValue(holder);
    if (status == TSPAN_OK && !(held && freed)) {
        return support_fail(error, TSPAN_FRAMEWORK,
                            "ONNX Runtime %s offers no way to keep a tensor's memory alive; use "
                            "another version, such as 1.24",
                            version);
    }
    return status;
}

static int32_t api_bind(void *handle, tspan_error *error) {
    const OrtApiBase *(*get_base)(void) = NULL;
    if (!support_symbol_find(handle, "OrtGetApiBase", &get_base)) {
        return support_fail(error, TSPAN_FRAMEWORK, "ONNX Runtime lacks OrtGetApiBase");
    }
    /* The version is read first, because GetApi prints when it is asked for too much. */
    const char *version = get_base()->GetVersionString();
    char *rest = NULL;
    const long major = strtol(version, &rest, 10);
    const long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    const bool recent = major > 1 || minor >= RUNTIME_API_VERSION;
    ort = recent ? get_base()->GetApi(RUNTIME_API_VERSION) : NULL;
    if (ort == NULL) {
        return support_fail(error, TSPAN_FRAMEWORK,
                            "ONNX Runtime is version %s, and tensorspan needs 1.%d or later",
                            version, RUNTIME_API_VERSION);
    }
    if (runtime_cpu == NULL) {
        SUPPORT_TRY(runtime_check(
            ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &runtime_cpu),
            "describe the CPU", error));
    }
    SUPPORT_TRY(runtime_check(ort->GetAllocatorWithDefaultOptions(&runtime_allocator),
                              "give its allocator", error));
    return holding_verify(version, error);
}

int32_t runtime_require(tspan_error *error) {
    static support_library library = {
        .title = "ONNX Runtime",
        .soname = "libonnxruntime.so.1",
        .symbol = "OrtGetApiBase",
        .variable = "TENSORSPAN_ONNXRUNTIME",
        .bind = api_bind,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return support_library_require(&library, error);
}
