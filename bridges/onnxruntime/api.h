/* The part of ONNX Runtime's C API that this bridge calls, so that it builds without that project's
 * headers. The API only grows at its end. tests/package/declarations_test.py holds every name here
 * to the real onnxruntime_c_api.h. */
#ifndef ONNXRUNTIME_API_H
#define ONNXRUNTIME_API_H

#include <stddef.h>
#include <stdint.h>

typedef struct OrtEnv OrtEnv;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtValue OrtValue;

typedef enum {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED = 0,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 = 2,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8 = 3,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16 = 4,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16 = 5,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 = 6,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 = 7,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL = 9,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 = 10,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE = 11,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32 = 12,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64 = 13,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16 = 16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN = 17,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ = 18,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2 = 19,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ = 20
} ONNXTensorElementDataType;

typedef enum { ONNX_TYPE_SEQUENCE = 2 } ONNXType;
typedef enum { ORT_LOGGING_LEVEL_FATAL = 4 } OrtLoggingLevel;
typedef enum { ORT_OK = 0 } OrtErrorCode;
typedef enum { OrtDeviceAllocator = 0 } OrtAllocatorType;
typedef enum { OrtMemTypeDefault = 0 } OrtMemType;
typedef enum { OrtMemoryInfoDeviceType_CPU = 0 } OrtMemoryInfoDeviceType;

/* As of version 22. The runtime reads later members only if `version` says that they are there. */
typedef struct OrtAllocator {
    uint32_t version;
    void *(*Alloc)(struct OrtAllocator *, size_t);
    void (*Free)(struct OrtAllocator *, void *);
    const OrtMemoryInfo *(*Info)(const struct OrtAllocator *);
    void *(*Reserve)(struct OrtAllocator *, size_t);
} OrtAllocator;

/* The real table is a struct of several hundred function pointers. This places one at its index. */
#define ORT_MEMBER(index, result, name, ...)                                                       \
    struct {                                                                                       \
        void *before_##name[index];                                                                \
        result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */                      \
    }

typedef union OrtApi {
    ORT_MEMBER(1, OrtErrorCode, GetErrorCode, const OrtStatus *);
    ORT_MEMBER(2, const char *, GetErrorMessage, const OrtStatus *);
    ORT_MEMBER(3, OrtStatus *, CreateEnv, OrtLoggingLevel, const char *, OrtEnv **);
    ORT_MEMBER(7, OrtStatus *, CreateSession, const OrtEnv *, const char *,
               const OrtSessionOptions *, OrtSession **);
    ORT_MEMBER(9, OrtStatus *, Run, OrtSession *, const OrtRunOptions *, const char *const *,
               const OrtValue *const *, size_t, const char *const *, size_t, OrtValue **);
    ORT_MEMBER(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **);
    ORT_MEMBER(22, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int);
    ORT_MEMBER(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int);
    ORT_MEMBER(30, OrtStatus *, SessionGetInputCount, const OrtSession *, size_t *);
    ORT_MEMBER(31, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *);
    ORT_MEMBER(36, OrtStatus *, SessionGetInputName, const OrtSession *, size_t, OrtAllocator *,
               char **);
    ORT_MEMBER(37, OrtStatus *, SessionGetOutputName, const OrtSession *, size_t, OrtAllocator *,
               char **);
    ORT_MEMBER(48, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *, size_t,
               ONNXTensorElementDataType, OrtValue **);
    ORT_MEMBER(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *,
               size_t, const int64_t *, size_t, ONNXTensorElementDataType, OrtValue **);
    ORT_MEMBER(50, OrtStatus *, IsTensor, const OrtValue *, int *);
    ORT_MEMBER(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **);
    ORT_MEMBER(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *,
               ONNXTensorElementDataType *);
    ORT_MEMBER(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *);
    ORT_MEMBER(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *,
               size_t);
    ORT_MEMBER(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *,
               OrtTensorTypeAndShapeInfo **);
    ORT_MEMBER(68, OrtStatus *, CreateMemoryInfo, const char *, OrtAllocatorType, int, OrtMemType,
               OrtMemoryInfo **);
    ORT_MEMBER(69, OrtStatus *, CreateCpuMemoryInfo, OrtAllocatorType, OrtMemType,
               OrtMemoryInfo **);
    ORT_MEMBER(71, OrtStatus *, MemoryInfoGetName, const OrtMemoryInfo *, const char **);
    ORT_MEMBER(72, OrtStatus *, MemoryInfoGetId, const OrtMemoryInfo *, int *);
    ORT_MEMBER(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **);
    ORT_MEMBER(82, OrtStatus *, CreateValue, const OrtValue *const *, size_t, ONNXType,
               OrtValue **);
    ORT_MEMBER(93, void, ReleaseStatus, OrtStatus *);
    ORT_MEMBER(94, void, ReleaseMemoryInfo, OrtMemoryInfo *);
    ORT_MEMBER(95, void, ReleaseSession, OrtSession *);
    ORT_MEMBER(96, void, ReleaseValue, OrtValue *);
    ORT_MEMBER(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *);
    ORT_MEMBER(100, void, ReleaseSessionOptions, OrtSessionOptions *);
    ORT_MEMBER(192, OrtStatus *, HasValue, const OrtValue *, int *);
    ORT_MEMBER(194, OrtStatus *, GetTensorMemoryInfo, const OrtValue *, const OrtMemoryInfo **);
    ORT_MEMBER(225, void, MemoryInfoGetDeviceType, const OrtMemoryInfo *,
               OrtMemoryInfoDeviceType *);
    ORT_MEMBER(292, OrtStatus *, CreateTensorWithDataAndDeleterAsOrtValue, OrtAllocator *, void *,
               size_t, const int64_t *, size_t, ONNXTensorElementDataType, OrtValue **);
} OrtApi;

typedef struct OrtApiBase {
    const OrtApi *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
} OrtApiBase;

#endif
