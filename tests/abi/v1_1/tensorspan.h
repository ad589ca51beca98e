/* tensorspan: hand a tensor to any framework, language or process.
 *
 * Every format converts to one counted, immutable handle, tspan_tensor, and from it. These rules
 * hold in all tensorspan headers, so a function's comment gives only what it adds to them.
 *
 * Errors     A function that can fail returns TSPAN_OK or another status, and describes the failure
 *            in `error` unless that is NULL. Any of them can return TSPAN_INVALID and
 *            TSPAN_NO_MEMORY. Outputs are written on success only. Nothing prints, aborts or exits.
 * Ownership  It passes on success only. A tensor argument is borrowed. A tensor output is a new
 *            reference, which the caller gives to tspan_tensor_release.
 * Threads    Any thread may call any function, on the same object too.
 * Blocking   A function blocks only where its comment says so.
 * Structs    Set `size` to the struct's sizeof and leave the rest zero for "unspecified". Unknown
 *            flags, and non-zero fields from a newer header, are refused.
 * Callbacks  A release function runs at most once, on any thread, inside any call that releases,
 *            imports or collects; never under a tensorspan lock or in a CUDA host function.
 */
#ifndef TENSORSPAN_H
#define TENSORSPAN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define TSPAN_API __attribute__((visibility("default")))
#else
#define TSPAN_API
#endif

#define TSPAN_VERSION_MAJOR 1
#define TSPAN_VERSION_MINOR 1
#define TSPAN_VERSION_PATCH 0

/* The running library's version, as "1.1.0". Static storage. */
TSPAN_API const char *tspan_version(void);

/* ---- Errors -------------------------------------------------------------------------------- */

#define TSPAN_OK 0
#define TSPAN_INVALID 1      /* a malformed argument or description */
#define TSPAN_REFUSED 2      /* well formed, but cannot be shared or represented as asked */
#define TSPAN_NOT_A_TENSOR 3 /* the object is no tensor of this bridge */
#define TSPAN_NO_MEMORY 4
#define TSPAN_DRIVER 5    /* CUDA is missing or failed; `code` is the CUresult, if any */
#define TSPAN_CAPTURING 6 /* the call would break a CUDA graph capture */
#define TSPAN_NOT_FOUND 7 /* no such bridge or function, or its plugin cannot be used */
#define TSPAN_FRAMEWORK 8 /* the framework behind a bridge is missing or failed */
#define TSPAN_SYSTEM 9    /* a system call failed; `code` is errno */
#define TSPAN_TIMEOUT 10
#define TSPAN_CLOSED 11      /* the peer is gone */
#define TSPAN_INTERRUPTED 12 /* a signal arrived first; call again to go on */
#define TSPAN_PROTOCOL 13    /* the peer sent something that is not a valid message */

/* Since 1.1. The `code` of a TSPAN_REFUSED that another request would mend; of any other it is 0.
 * The message then ends with "; " and the way out in C's words, which a binding replaces with its
 * own. Allowing a copy mends the first seven. */
#define TSPAN_REASON_DEVICE 1
#define TSPAN_REASON_ENCODING 2 /* byte-swapped, or lazily conjugated or negated */
#define TSPAN_REASON_STRIDES 3
#define TSPAN_REASON_ALIGNMENT 4
#define TSPAN_REASON_READONLY 5
#define TSPAN_REASON_NOT_SHARED 6
#define TSPAN_REASON_FRAMEWORK 7     /* a limit that only a bridge knows */
#define TSPAN_REASON_DTYPE 8         /* allow a conversion, and a copy */
#define TSPAN_REASON_NO_SUCH_DTYPE 9 /* the framework lacks the type: ask for another */
#define TSPAN_REASON_GRADIENTS 10    /* give TSPAN_DETACH */

/* Caller-owned, needs no initialising, and never grows. */
typedef struct tspan_error {
    int32_t status;
    int32_t code;
    char message[1016]; /* NUL-terminated: the cause and the way out */
} tspan_error;

/* A status's name, as "refused"; "unknown" for any other number. Static storage. */
TSPAN_API const char *tspan_status_name(int32_t status);

/* ---- Types --------------------------------------------------------------------------------- */

/* DLPack's type as one number: code | bits << 8 | lanes << 16. An item is whole bytes. */
typedef uint32_t tspan_dtype;

#define TSPAN_BOOL 0x00010806U
#define TSPAN_INT8 0x00010800U
#define TSPAN_INT16 0x00011000U
#define TSPAN_INT32 0x00012000U
#define TSPAN_INT64 0x00014000U
#define TSPAN_UINT8 0x00010801U
#define TSPAN_UINT16 0x00011001U
#define TSPAN_UINT32 0x00012001U
#define TSPAN_UINT64 0x00014001U
#define TSPAN_FLOAT16 0x00011002U
#define TSPAN_FLOAT32 0x00012002U
#define TSPAN_FLOAT64 0x00014002U
#define TSPAN_BFLOAT16 0x00011004U
#define TSPAN_COMPLEX32 0x00012005U
#define TSPAN_COMPLEX64 0x00014005U
#define TSPAN_COMPLEX128 0x00018005U
#define TSPAN_FLOAT8_E3M4 0x00010807U
#define TSPAN_FLOAT8_E4M3 0x00010808U
#define TSPAN_FLOAT8_E4M3B11FNUZ 0x00010809U
#define TSPAN_FLOAT8_E4M3FN 0x0001080AU
#define TSPAN_FLOAT8_E4M3FNUZ 0x0001080BU
#define TSPAN_FLOAT8_E5M2 0x0001080CU
#define TSPAN_FLOAT8_E5M2FNUZ 0x0001080DU
#define TSPAN_FLOAT8_E8M0FNU 0x0001080EU
#define TSPAN_FLOAT4_E2M1FN_X2 0x00020411U

#define TSPAN_NAME_SIZE 32 /* bytes that hold any type's or device's name */

/* Bytes in one item; 0 if `dtype` is not a type that tensorspan carries. */
TSPAN_API int64_t tspan_dtype_size(tspan_dtype dtype);

/* Writes a name such as "float32" or, with lanes, "float32_x4", in TSPAN_NAME_SIZE bytes. */
TSPAN_API int32_t tspan_dtype_name(tspan_dtype dtype, char *name, tspan_error *error);

/* Reads such a name. */
TSPAN_API int32_t tspan_dtype_parse(const char *name, tspan_dtype *dtype, tspan_error *error);

/* Reads a NumPy or CAI typestr such as "<f4". `flags` gets TSPAN_BYTESWAPPED or 0.
 * TSPAN_REFUSED: it names no type that tensorspan carries (strings, objects, "<V2"). */
TSPAN_API int32_t tspan_dtype_parse_typestr(const char *typestr, tspan_dtype *dtype,
                                            uint32_t *flags, tspan_error *error);

/* ---- Devices ------------------------------------------------------------------------------- */

/* Device types, numbered as in DLPack. The id is a CUDA ordinal, and 0 for CPU and pinned. */
#define TSPAN_CPU 1
#define TSPAN_CUDA 2
#define TSPAN_PINNED 3
#define TSPAN_MANAGED 13

/* As an id in a request: the source's GPU, else the target framework's current one, else the
 * calling thread's, else GPU 0. */
#define TSPAN_ANY_GPU (-1)

/* Writes "cpu", "pinned", "managed" or "cuda:N" in TSPAN_NAME_SIZE bytes. */
TSPAN_API int32_t tspan_device_name(int32_t device_type, int32_t device_id, char *name,
                                    tspan_error *error);

/* Reads such a name. Plain "cuda" gives TSPAN_ANY_GPU, and "gpu" stands for "cuda". */
TSPAN_API int32_t tspan_device_parse(const char *name, int32_t *device_type, int32_t *device_id,
                                     tspan_error *error);

/* Asks the driver where an address is; one that it does not know is TSPAN_CPU. Starts the driver.
 * TSPAN_DRIVER. */
TSPAN_API int32_t tspan_device_of(const void *address, int32_t *device_type, int32_t *device_id,
                                  tspan_error *error);

/* ---- Streams ------------------------------------------------------------------------------- */

/* A CUstream's address, or one of the values below. As an argument it always means "the stream on
 * which I will use this". Do not cast a CUstream: NULL would become "unspecified". */
typedef int64_t tspan_stream;

#define TSPAN_STREAM_UNSPECIFIED 0
#define TSPAN_STREAM_LEGACY 1       /* the device's legacy default stream */
#define TSPAN_STREAM_PER_THREAD 2   /* the calling thread's; a tensor keeps it as the legacy one */
#define TSPAN_STREAM_UNORDERED (-1) /* do not order anything: the caller does */
#define TSPAN_STREAM_HOST (-2)      /* no stream: nothing is pending, or wait until nothing is */

/* The tspan_stream of a CUstream or cudaStream_t. NULL gives TSPAN_STREAM_LEGACY. */
TSPAN_API tspan_stream tspan_stream_from_cuda(void *cuda_stream);

/* The handle to launch on; NULL for the legacy stream. TSPAN_REFUSED: not a CUDA stream. */
TSPAN_API int32_t tspan_stream_to_cuda(tspan_stream stream, void **cuda_stream, tspan_error *error);

/* In these three, a device id says whose default stream is meant, and TSPAN_STREAM_HOST is always
 * idle. TSPAN_DRIVER, TSPAN_CAPTURING. */

/* Sets `idle` to 1 if all work queued on the stream is done, else to 0. */
TSPAN_API int32_t tspan_stream_query(int32_t device_id, tspan_stream stream, int32_t *idle,
                                     tspan_error *error);

/* Blocks until all work queued on the stream is done. */
TSPAN_API int32_t tspan_stream_synchronize(int32_t device_id, tspan_stream stream,
                                           tspan_error *error);

/* Makes later work on `stream` wait for what is queued on `other` now. Blocks only if `stream` is
 * TSPAN_STREAM_HOST. */
TSPAN_API int32_t tspan_stream_wait(int32_t device_id, tspan_stream stream, int32_t other_device_id,
                                    tspan_stream other, tspan_error *error);

/* ---- Tensors ------------------------------------------------------------------------------- */

typedef struct tspan_tensor tspan_tensor;

#define TSPAN_MAX_NDIM 64

/* Flags of tspan_info. All but TSPAN_ROW_MAJOR are also flags of tspan_owner. */
#define TSPAN_READONLY 0x01U
#define TSPAN_BYTESWAPPED 0x02U /* stored in the other byte order */
#define TSPAN_CONJUGATED 0x04U  /* the value is the conjugate of what is stored */
#define TSPAN_NEGATED 0x08U     /* the value is the negative of what is stored */
#define TSPAN_ROW_MAJOR 0x10U   /* dense, with the last axis fastest */

/* What a tensor is. The library fills it, and later versions append to it. */
typedef struct tspan_info {
    uint32_t size;
    uint32_t flags;
    void *data; /* the item at index 0, ..., 0; NULL when there are no items */
    const int64_t *shape;
    const int64_t *strides; /* in bytes; may be negative or zero */
    int32_t ndim;
    tspan_dtype dtype;
    int32_t device_type;
    int32_t device_id;
    int64_t item_size;
    int64_t count;       /* items */
    int64_t nbytes;      /* count * item_size */
    tspan_stream stream; /* where the memory may be used now; TSPAN_STREAM_HOST if anywhere */
    /* Since 1.1. Whose default stream `stream` is, if it is one: `device_id`, but for pinned memory
     * the GPU that was current when the tensor was made, or TSPAN_ANY_GPU if none was. */
    int32_t stream_device_id;
    /* Since 1.1. The LoD: see tspan_tensor_with_lod. The arrays are NULL if it has no levels. */
    int32_t lod_levels;
    const int64_t *lod_sizes;   /* how many offsets each level has */
    const int64_t *lod_offsets; /* those of each level in turn */
} tspan_info;

/* The description, valid while the reference is. NULL for NULL. */
TSPAN_API const tspan_info *tspan_tensor_info(const tspan_tensor *tensor);

/* Adds a reference and returns `tensor`. NULL for NULL. */
TSPAN_API tspan_tensor *tspan_tensor_retain(tspan_tensor *tensor);

/* Drops a reference; ignores NULL. After the last one the owner is released: at once, or by a later
 * call if the tensor's stream has not yet passed this point. */
TSPAN_API void tspan_tensor_release(tspan_tensor *tensor);

/* The same, but it only queues: no lock, no driver call, no callback. For finalizers. */
TSPAN_API void tspan_tensor_release_later(tspan_tensor *tensor);

/* Orders the producer's stream after the tensor's, so that the producer sees what was written
 * through it, and then drops the reference. Blocks if the producer has no stream and work is
 * pending. TSPAN_DRIVER, TSPAN_CAPTURING. */
TSPAN_API int32_t tspan_tensor_close(tspan_tensor *tensor, tspan_error *error);

/* Finishes the releases that were queued or were waiting for a stream, and returns how many are
 * unfinished, on any thread. Imports do a little of this by themselves. If `wait` is not 0, blocks
 * for every stream that is not capturing, and for up to a second for other threads' release
 * functions; it may also wait for the whole GPU, to free surplus pinned memory. */
TSPAN_API int64_t tspan_collect(int32_t wait);

/* Since 1.1. Sets the process's one function that is called when tspan_collect would free much
 * memory, so that a program which makes no further call gets it back. NULL sets none. It runs on
 * any thread, also in a CUDA host function, so it may only schedule the call. */
typedef void (*tspan_collect_fn)(void);
TSPAN_API void tspan_set_collect_callback(tspan_collect_fn callback);

/* ---- Views (since 1.1) --------------------------------------------------------------------- */

/* Each gives a tensor over the source's memory, with its stream and flags, and never copies. Axes
 * and positions count from 0. A view that leaves axis 0 as it is keeps the LoD; others have none.
 */

/* The same items in row-major order, under another shape. One extent may be -1, for what is left.
 * TSPAN_REFUSED: no strides can express it. */
TSPAN_API int32_t tspan_tensor_reshape(tspan_tensor *source, const int64_t *shape, int32_t ndim,
                                       tspan_tensor **tensor, tspan_error *error);

/* Axis i of the result is axis `axes[i]` of the source. */
TSPAN_API int32_t tspan_tensor_permute(tspan_tensor *source, const int64_t *axes, int32_t ndim,
                                       tspan_tensor **tensor, tspan_error *error);

/* `count` positions of one axis: `start`, `start + step` and so on. `step` may be negative. */
TSPAN_API int32_t tspan_tensor_slice(tspan_tensor *source, int32_t axis, int64_t start,
                                     int64_t count, int64_t step, tspan_tensor **tensor,
                                     tspan_error *error);

/* One position of an axis, without that axis. */
TSPAN_API int32_t tspan_tensor_select(tspan_tensor *source, int32_t axis, int64_t index,
                                      tspan_tensor **tensor, tspan_error *error);

/* The same bytes as another type. A different item size changes the length of the last axis.
 * TSPAN_REFUSED: that axis then is not dense, or the source has an encoding flag. */
TSPAN_API int32_t tspan_tensor_reinterpret(tspan_tensor *source, tspan_dtype dtype,
                                           tspan_tensor **tensor, tspan_error *error);

/* Any layout whose bytes lie between the source's lowest and highest. `offset`, from the source's
 * first item, and `strides` are in bytes. `stride_count` is `ndim`, or 0 for row-major. */
TSPAN_API int32_t tspan_tensor_as_strided(tspan_tensor *source, const int64_t *shape, int32_t ndim,
                                          tspan_dtype dtype, const int64_t *strides,
                                          int32_t stride_count, int64_t offset,
                                          tspan_tensor **tensor, tspan_error *error);

/* The source with another LoD, or with none if `levels` is 0. A LoD (Paddle's "level of detail")
 * cuts axis 0 into sequences. Each level has two or more offsets, which start at 0 and never
 * decrease. The last level's count rows, and end at `shape[0]`; any other's count the next level's
 * sequences, and end at their number. The arrays, which are as in tspan_info, are copied.
 *
 * Hand-overs and copies to new memory keep a LoD. Formats and frameworks without one drop it. */
TSPAN_API int32_t tspan_tensor_with_lod(tspan_tensor *source, const int64_t *sizes, int32_t levels,
                                        const int64_t *offsets, int64_t count,
                                        tspan_tensor **tensor, tspan_error *error);

/* ---- Imports ------------------------------------------------------------------------------- */

/* A flag of tspan_owner: `release` may run while work is pending on the owner's own stream, because
 * its allocator reuses memory in that stream's order. */
#define TSPAN_STREAM_ORDERED 0x100U

/* Who keeps imported memory alive, and what its format cannot say. NULL counts as all zero: the
 * caller then keeps the memory alive for as long as the tensor and everything made from it. */
typedef struct tspan_owner {
    uint32_t size;
    uint32_t flags;
    void *context;
    void (*release)(void *context);
    /* Where the producer's work is queued. Unspecified: the legacy stream for CUDA and managed
     * memory, else none. The stream must live until `stream_release` is called or, if that is NULL,
     * until `release` is. */
    tspan_stream stream;
    void *stream_context;
    void (*stream_release)(void *stream_context);
    /* Since 1.1, and optional: for an allocator that can wait for a stream itself, as torch's can.
     * It is called, like a release function, when a release meets a busy stream. Giving TSPAN_OK
     * promises that the memory is not reused before all work that is on `stream` when `release`
     * runs. The release then does not wait. `stream` lasts as long as its CUDA context. */
    int32_t (*record_stream)(void *context, int32_t device_id, tspan_stream stream);
    /* Since 1.1, and optional: tells the producer of a write, which autograd has to know of. It is
     * called like a release function, by tspan_tensor_mark_written. */
    void (*written)(void *context);
} tspan_owner;

/* Native memory. */
typedef struct tspan_buffer {
    uint32_t size;
    int32_t ndim;
    void *data;
    const int64_t *shape;
    const int64_t *strides; /* in bytes; NULL for row-major */
    tspan_dtype dtype;
    int32_t device_type; /* unspecified: TSPAN_CPU */
    int32_t device_id;
    int32_t reserved;
} tspan_buffer;

/* The CUDA Array Interface's dict, field for field. */
typedef struct tspan_cai {
    uint32_t size;
    int32_t version;
    void *data;
    const int64_t *shape;
    const int64_t *strides; /* in bytes; NULL for None */
    const void *mask;       /* NULL for None; anything else is refused */
    tspan_stream stream;    /* version 3. Unspecified if absent, TSPAN_STREAM_HOST for None */
    char typestr[16];
    int32_t ndim;
    int32_t readonly;
    tspan_dtype dtype; /* not in the dict: if set, the real type behind a typestr such as "<V2" */
    int32_t reserved;
} tspan_cai;

struct DLManagedTensor; /* from <dlpack/dlpack.h> */
struct DLManagedTensorVersioned;

/* Each import checks the whole description, copies shape and strides, and never reads an item.
 * TSPAN_REFUSED: a device, a sub-byte item or a DLPack version that tensorspan does not carry. */

TSPAN_API int32_t tspan_tensor_from_buffer(const tspan_buffer *buffer, const tspan_owner *owner,
                                           tspan_tensor **tensor, tspan_error *error);

/* The tensor takes `managed` and will call its deleter, and after that the owner's release. */
TSPAN_API int32_t tspan_tensor_from_dlpack(struct DLManagedTensorVersioned *managed,
                                           const tspan_owner *owner, tspan_tensor **tensor,
                                           tspan_error *error);
TSPAN_API int32_t tspan_tensor_from_dlpack_legacy(struct DLManagedTensor *managed,
                                                  const tspan_owner *owner, tspan_tensor **tensor,
                                                  tspan_error *error);

/* Reads versions 0 to 3 and asks the driver where the memory is. The owner's stream counts when the
 * dict has none. The other byte order is refused unless the owner has TSPAN_BYTESWAPPED.
 * TSPAN_DRIVER. */
TSPAN_API int32_t tspan_tensor_from_cai(const tspan_cai *cai, const tspan_owner *owner,
                                        tspan_tensor **tensor, tspan_error *error);

/* ---- Hand-overs, exports and copies -------------------------------------------------------- */

#define TSPAN_COPY_NEVER 0
#define TSPAN_COPY_IF_NEEDED 1
#define TSPAN_COPY_ALWAYS 2
#define TSPAN_COPY_IF_CHANGED 3 /* since 1.1: if needed, once the device or type is another */

/* Flags of tspan_request: needs, which a copy can meet, */
#define TSPAN_NEED_WRITABLE 0x01U
#define TSPAN_NEED_ROW_MAJOR 0x02U
#define TSPAN_NEED_DENSE 0x04U        /* no gap, overlap or reversal, in any axis order */
#define TSPAN_NEED_FORWARD 0x08U      /* no negative stride */
#define TSPAN_NEED_ITEM_STRIDES 0x10U /* strides that are multiples of the item size */
#define TSPAN_NEED_ITEM_ALIGNED 0x20U /* an address aligned for the item type */
#define TSPAN_NEED_SHARED 0x40U       /* memory that another process can map */
#define TSPAN_NEED_COLUMN_MAJOR 0x80U /* since 1.1: dense, first axis fastest; new memory too */
/* and options. */
#define TSPAN_IGNORE_READONLY 0x0100U  /* let read-only memory meet TSPAN_NEED_WRITABLE */
#define TSPAN_DETACH 0x0200U           /* import a tensor that needs gradients */
#define TSPAN_KEEP_ENCODING 0x0400U    /* accept BYTESWAPPED, CONJUGATED and NEGATED as flags */
#define TSPAN_TRANSIENT_STREAM 0x0800U /* `stream` may die first: order no release on it */
#define TSPAN_RELEASE_LATER 0x1000U    /* an exported DLPack deleter only queues */
/* Since 1.1. */
#define TSPAN_CONVERT 0x2000U      /* a copy may convert the items to another type */
#define TSPAN_NON_BLOCKING 0x4000U /* a copy to a GPU or to pinned memory waits for no GPU work */
/* With TSPAN_CONVERT: `dtype` counts only for its own kind (bool, integer, floating, complex). */
#define TSPAN_SAME_KIND 0x8000U
/* An import may copy an object that is not one strided block. A `copy` that allows one adds it. */
#define TSPAN_IMPORT_MAY_COPY 0x10000U

/* What a consumer needs. NULL counts as all zero: as it is, where it is, on its own stream. */
typedef struct tspan_request {
    uint32_t size;
    uint32_t flags;
    int32_t copy;      /* TSPAN_COPY_* */
    int32_t alignment; /* of the first item: a power of two up to 256 */
    tspan_dtype dtype; /* any other type is refused, unless `flags` has TSPAN_CONVERT */
    int32_t device_type;
    int32_t device_id;
    int32_t reserved;
    /* The stream must live until `stream_release` is called or, if that is NULL, until the result
     * and all made from it have been released, which tspan_collect may have to finish.
     * `stream_release` may be called before the function returns. */
    tspan_stream stream;
    void *stream_context;
    void (*stream_release)(void *stream_context);
    /* For tspan_bridge_import: where the object's work is queued, if the caller knows better than
     * the bridge. It must live until the result has been released, in the same sense. */
    tspan_stream producer_stream;
    /* Called around a host wait or a long copy, so that a caller who holds a lock can drop it.
     * They fit PyEval_SaveThread and PyEval_RestoreThread. Give both or neither. */
    void *(*unlock)(void);
    void (*relock)(void *unlock_result);
} tspan_request;

/* The functions below that take a request share memory if that meets it, copy if it allows that,
 * and otherwise give TSPAN_REFUSED. The result is ordered after the source's pending work. They
 * block for a copy that involves the host, and when work is pending and the consumer is
 * TSPAN_STREAM_HOST or the CPU. TSPAN_DRIVER, TSPAN_CAPTURING, TSPAN_SYSTEM. */

/* A tensor that meets the request and is bound to its stream. */
TSPAN_API int32_t tspan_tensor_require(tspan_tensor *source, const tspan_request *request,
                                       tspan_tensor **tensor, tspan_error *error);

/* The caller owns `managed` and calls its deleter once. The legacy struct cannot say "read-only",
 * so it adds TSPAN_NEED_WRITABLE. */
TSPAN_API int32_t tspan_tensor_to_dlpack(tspan_tensor *source, const tspan_request *request,
                                         struct DLManagedTensorVersioned **managed,
                                         tspan_error *error);
TSPAN_API int32_t tspan_tensor_to_dlpack_legacy(tspan_tensor *source, const tspan_request *request,
                                                struct DLManagedTensor **managed,
                                                tspan_error *error);

/* Fills `cai`, whose `size` the caller has set; it is valid while the reference is. `version` is 2,
 * 3, or 0 for 2. Version 2 names no stream, so it blocks while work is pending. TSPAN_REFUSED: CPU
 * memory, or an encoding flag. TSPAN_DRIVER, TSPAN_CAPTURING. */
TSPAN_API int32_t tspan_tensor_to_cai(tspan_tensor *source, int32_t version, tspan_cai *cai,
                                      tspan_error *error);

/* New, uninitialised, row-major memory, aligned to 256 bytes, on the request's device (unspecified:
 * the CPU) and stream. */
TSPAN_API int32_t tspan_tensor_empty(const int64_t *shape, int32_t ndim, tspan_dtype dtype,
                                     const tspan_request *request, tspan_tensor **tensor,
                                     tspan_error *error);

/* A row-major copy with plain values, whatever the request's `copy` says. A copy to the host is
 * complete on return. */
TSPAN_API int32_t tspan_tensor_copy(tspan_tensor *source, const tspan_request *request,
                                    tspan_tensor **tensor, tspan_error *error);

/* Copies between tensors of one shape and type, in any layouts and places; they may overlap. GPU
 * work goes on `stream` (unspecified: the destination's, else the source's), and both tensors'
 * streams are ordered before and after it. Blocks if either side is on the host. A mismatch, a
 * lack of memory, or a destination that is read-only or has two items at one address (both
 * TSPAN_REFUSED) leaves the destination untouched. TSPAN_DRIVER, TSPAN_CAPTURING. */
TSPAN_API int32_t tspan_tensor_copy_into(tspan_tensor *source, tspan_tensor *destination,
                                         tspan_stream stream, tspan_error *error);

/* Since 1.1. Tells the tensor's producer that its memory has been written, or that a write is
 * queued. tensorspan's own copies and calls do this themselves. Ignores NULL. */
TSPAN_API void tspan_tensor_mark_written(tspan_tensor *tensor);

/* Since 1.1. Says that the tensor's memory is also used on the request's stream: its owner is not
 * released until that stream has passed the last release. Orders nothing. Only the request's stream
 * fields count, and its `device_id` if it names TSPAN_CUDA: whose default stream is meant. */
TSPAN_API int32_t tspan_tensor_record_stream(tspan_tensor *tensor, const tspan_request *request,
                                             tspan_error *error);

/* ---- Frameworks ---------------------------------------------------------------------------- */

/* A loaded plugin that knows one framework's objects. It lives as long as the process. Its
 * functions run the framework's code, so they may block on its locks (Python bridges take the GIL
 * themselves) and give TSPAN_FRAMEWORK. */
typedef struct tspan_bridge tspan_bridge;

/* Finds a bridge by name ("torch") in TENSORSPAN_BRIDGE_PATH, then in the folder "tensorspan"
 * beside this library; or by the absolute path of its file. TSPAN_NOT_FOUND lists what was tried.
 */
TSPAN_API int32_t tspan_bridge_open(const char *name, tspan_bridge **bridge, tspan_error *error);

/* Finds the bridge whose framework made `object`, among those of its `kind`: "PyObject",
 * "AtenTensorHandle", "OrtValue". TSPAN_NOT_A_TENSOR. */
TSPAN_API int32_t tspan_bridge_find(const char *kind, void *object, tspan_bridge **bridge,
                                    tspan_error *error);

/* Searches for bridges without loading them, and returns how many are known. */
TSPAN_API int32_t tspan_bridge_count(void);

/* Static strings; NULL for an index out of range, or for NULL. */
TSPAN_API const char *tspan_bridge_name_at(int32_t index);
TSPAN_API const char *tspan_bridge_name(const tspan_bridge *bridge);
TSPAN_API const char *tspan_bridge_kind(const tspan_bridge *bridge);

/* tspan_tensor_require, from a borrowed object of the bridge's kind. TSPAN_NOT_A_TENSOR. */
TSPAN_API int32_t tspan_bridge_import(tspan_bridge *bridge, void *object,
                                      const tspan_request *request, tspan_tensor **tensor,
                                      tspan_error *error);

/* tspan_tensor_require with the framework's needs added, to a new object that the caller owns. An
 * unspecified stream is the framework's current one, and a copy is then made in the framework's own
 * memory, where it has an allocator. */
TSPAN_API int32_t tspan_bridge_export(tspan_bridge *bridge, tspan_tensor *source,
                                      const tspan_request *request, void **object,
                                      tspan_error *error);

/* Drops an object that came from this bridge, as Py_DECREF would. Ignores NULL. */
TSPAN_API void tspan_bridge_release(tspan_bridge *bridge, void *object);

/* tspan_tensor_empty from the framework's own allocator, where it has one that can be used. */
TSPAN_API int32_t tspan_bridge_empty(tspan_bridge *bridge, const int64_t *shape, int32_t ndim,
                                     tspan_dtype dtype, const tspan_request *request,
                                     tspan_tensor **tensor, tspan_error *error);

/* A stream, its device, and what keeps it alive. */
typedef struct tspan_stream_info {
    uint32_t size;
    int32_t device_type;
    int32_t device_id;
    int32_t reserved;
    tspan_stream stream;
    void *context;
    void (*release)(void *context); /* unless NULL, call it once when done with the stream */
} tspan_stream_info;

/* Fills `info`, whose `size` the caller has set, with the framework's current stream on a device
 * (unspecified: its default one). The CPU's is TSPAN_STREAM_HOST. TSPAN_REFUSED: the framework has
 * no current CUDA stream. */
TSPAN_API int32_t tspan_bridge_current_stream(tspan_bridge *bridge, int32_t device_type,
                                              int32_t device_id, tspan_stream_info *info,
                                              tspan_error *error);

/* ---- The process --------------------------------------------------------------------------- */

#define TSPAN_OPTION_THREADS 1       /* most threads a copy uses; 0 follows the CPU affinity */
#define TSPAN_OPTION_STAGING_BYTES 2 /* most pinned memory kept for transfers */

/* Process-wide. They start from TENSORSPAN_THREADS and TENSORSPAN_STAGING_BYTES. */
TSPAN_API int32_t tspan_option_set(int32_t option, int64_t value, tspan_error *error);
TSPAN_API int32_t tspan_option_get(int32_t option, int64_t *value, tspan_error *error);

#define TSPAN_REPORT_JSON 0x1U

/* Describes the version, driver, GPUs and bridges, as snprintf would: writes at most `capacity`
 * bytes and sets `length` to the whole text's. Starts the driver and loads every bridge. */
TSPAN_API int32_t tspan_report(uint32_t flags, char *text, int64_t capacity, int64_t *length,
                               tspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
