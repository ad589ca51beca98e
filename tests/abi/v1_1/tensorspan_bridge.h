/* The plugin ABI: how a bridge teaches tensorspan one framework's objects.
 *
 * A bridge is a shared library named tspan_bridge_NAME.so that exports tspan_bridge_entry. It links
 * neither tensorspan nor its framework. It declares what the framework accepts, and the core
 * chooses between sharing, copying and refusing. The rules of tensorspan.h hold here too; in
 * addition the core never passes a bridge a NULL or short `request`, or a NULL `error`.
 */
#ifndef TENSORSPAN_BRIDGE_H
#define TENSORSPAN_BRIDGE_H

#include "tensorspan.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ArrowSchema; /* from tensorspan_arrow.h */
struct ArrowArray;

/* The core's functions: each is the tspan_ function of that name. Later versions append to it, so a
 * bridge that needs a later member checks `size` or `version_minor` first. */
typedef struct tspan_core {
    uint32_t size;
    uint32_t version_major;
    uint32_t version_minor;
    uint32_t reserved;

    int64_t (*dtype_size)(tspan_dtype);
    int32_t (*dtype_name)(tspan_dtype, char *, tspan_error *);
    int32_t (*dtype_parse)(const char *, tspan_dtype *, tspan_error *);
    int32_t (*dtype_parse_typestr)(const char *, tspan_dtype *, uint32_t *, tspan_error *);
    int32_t (*device_of)(const void *, int32_t *, int32_t *, tspan_error *);

    tspan_stream (*stream_from_cuda)(void *);
    int32_t (*stream_to_cuda)(tspan_stream, void **, tspan_error *);
    int32_t (*stream_query)(int32_t, tspan_stream, int32_t *, tspan_error *);
    int32_t (*stream_synchronize)(int32_t, tspan_stream, tspan_error *);
    int32_t (*stream_wait)(int32_t, tspan_stream, int32_t, tspan_stream, tspan_error *);

    const tspan_info *(*tensor_info)(const tspan_tensor *);
    tspan_tensor *(*tensor_retain)(tspan_tensor *);
    void (*tensor_release)(tspan_tensor *);
    void (*tensor_release_later)(tspan_tensor *);
    int64_t (*collect)(int32_t);

    int32_t (*tensor_from_buffer)(const tspan_buffer *, const tspan_owner *, tspan_tensor **,
                                  tspan_error *);
    int32_t (*tensor_from_dlpack)(struct DLManagedTensorVersioned *, const tspan_owner *,
                                  tspan_tensor **, tspan_error *);
    int32_t (*tensor_from_dlpack_legacy)(struct DLManagedTensor *, const tspan_owner *,
                                         tspan_tensor **, tspan_error *);
    int32_t (*tensor_from_cai)(const tspan_cai *, const tspan_owner *, tspan_tensor **,
                               tspan_error *);
    int32_t (*tensor_require)(tspan_tensor *, const tspan_request *, tspan_tensor **,
                              tspan_error *);
    int32_t (*tensor_to_dlpack)(tspan_tensor *, const tspan_request *,
                                struct DLManagedTensorVersioned **, tspan_error *);
    int32_t (*tensor_to_dlpack_legacy)(tspan_tensor *, const tspan_request *,
                                       struct DLManagedTensor **, tspan_error *);
    int32_t (*tensor_to_cai)(tspan_tensor *, int32_t, tspan_cai *, tspan_error *);
    int32_t (*tensor_empty)(const int64_t *, int32_t, tspan_dtype, const tspan_request *,
                            tspan_tensor **, tspan_error *);

    int32_t (*bridge_open)(const char *, tspan_bridge **, tspan_error *);
    int32_t (*bridge_find)(const char *, void *, tspan_bridge **, tspan_error *);
    int32_t (*bridge_import)(tspan_bridge *, void *, const tspan_request *, tspan_tensor **,
                             tspan_error *);
    int32_t (*bridge_export)(tspan_bridge *, tspan_tensor *, const tspan_request *, void **,
                             tspan_error *);

    int32_t (*tensor_from_arrow)(const struct ArrowSchema *, struct ArrowArray *,
                                 const tspan_owner *, tspan_tensor **, tspan_error *);
    int32_t (*tensor_to_arrow)(tspan_tensor *, const tspan_request *, struct ArrowSchema *,
                               struct ArrowArray *, tspan_error *);

    /* Since 1.1. */
    int32_t (*tensor_record_stream)(tspan_tensor *, const tspan_request *, tspan_error *);
    void (*tensor_mark_written)(tspan_tensor *);
    int32_t (*tensor_reshape)(tspan_tensor *, const int64_t *, int32_t, tspan_tensor **,
                              tspan_error *);
    int32_t (*tensor_permute)(tspan_tensor *, const int64_t *, int32_t, tspan_tensor **,
                              tspan_error *);
    int32_t (*tensor_slice)(tspan_tensor *, int32_t, int64_t, int64_t, int64_t, tspan_tensor **,
                            tspan_error *);
    int32_t (*tensor_select)(tspan_tensor *, int32_t, int64_t, tspan_tensor **, tspan_error *);
    int32_t (*tensor_reinterpret)(tspan_tensor *, tspan_dtype, tspan_tensor **, tspan_error *);
    int32_t (*tensor_as_strided)(tspan_tensor *, const int64_t *, int32_t, tspan_dtype,
                                 const int64_t *, int32_t, int64_t, tspan_tensor **, tspan_error *);
    int32_t (*tensor_with_lod)(tspan_tensor *, const int64_t *, int32_t, const int64_t *, int64_t,
                               tspan_tensor **, tspan_error *);
} tspan_core;

/* A function that a bridge publishes, for hosts to call through libtensorspan_ffi. Never grows.
 *
 * `signature` reads like "status(object session, tensor[] inputs, out tensor result, error)":
 *
 *   status     as the result: an int32_t status. The result may also be void, a number, str or ptr
 *   i32 u32 i64 u64 f64 stream dtype ptr    passed by value
 *   str        const char *, NUL-terminated; as an output it has static storage
 *   tensor     tspan_tensor *, borrowed
 *   object     void *, borrowed: an object of the publishing bridge
 *   T[]        two C parameters, const T * and an int64_t count
 *   out T      T *. The caller owns an output tensor, and gives an object to tspan_bridge_release
 *   error      tspan_error *, last; the host supplies it
 */
typedef struct tspan_function {
    const char *name;
    const char *signature;
    const char *summary;
    void (*address)(void);
} tspan_function;

/* How a framework names streams, and so what the core does before export_tensor. */
#define TSPAN_STREAMS_NONE 0       /* it cannot be told: the core waits on the host */
#define TSPAN_STREAMS_CURRENT 1    /* the core binds the tensor to current_stream's answer */
#define TSPAN_STREAMS_PER_OBJECT 2 /* the bridge gives the new object the tensor's stream */
#define TSPAN_STREAMS_DLPACK 3     /* the bridge orders the stream that __dlpack__ is given */

/* Bits of tspan_bridge_table.devices. */
#define TSPAN_ON_CPU 0x0002U
#define TSPAN_ON_CUDA 0x0004U
#define TSPAN_ON_PINNED 0x0008U
#define TSPAN_ON_MANAGED 0x2000U

/* A flag of tspan_bridge_table: tspan_bridge_find asks this bridge only after all others. */
#define TSPAN_BRIDGE_FALLBACK 0x1U

/* What a bridge gives the core. It, and all it points to, lives as long as the process. Any
 * function may be NULL, and may be called from any thread. */
typedef struct tspan_bridge_table {
    uint32_t size;
    uint32_t version_major; /* TSPAN_VERSION_MAJOR when the bridge was built */
    const char *name;       /* NAME in the file's name */
    const char *kind;       /* the C type behind its `void *object`, such as "PyObject" */
    uint32_t flags;
    int32_t streams; /* TSPAN_STREAMS_* */

    /* What export_tensor accepts. Pinned memory is presented as CPU memory, and managed memory as
     * CUDA or else CPU memory, to a framework that lacks their bit. */
    uint32_t devices;
    uint32_t needs; /* TSPAN_NEED_* */
    int32_t host_alignment;
    int32_t gpu_alignment;
    int32_t max_ndim;
    int32_t function_count;
    const tspan_dtype *dtypes; /* ends with 0; NULL for every type */
    const tspan_function *functions;

    /* Non-zero if the framework made this object. Never loads the framework to find out. */
    int32_t (*recognise)(void *object);

    /* A tensor over a borrowed object's memory, which keeps that memory alive by itself, with its
     * flags and the producer's stream. It copies only under TSPAN_IMPORT_MAY_COPY, and only what is
     * not one strided block. It checks that the object is its own, and heeds TSPAN_DETACH.
     * The core sees to the rest of the request, and keeps `stream_release`. */
    int32_t (*import_object)(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error);

    /* Refuses, before any copy is made, what depends on the framework's version or settings.
     * `info` has the shape and type, and the device that the tensor will be on. */
    int32_t (*check)(const tspan_info *info, tspan_error *error);

    /* A new object over a borrowed tensor that meets all of the above. Never copies. If it gives
     * TSPAN_REFUSED and the request allows a copy, the core tries again with one. */
    int32_t (*export_tensor)(tspan_tensor *tensor, void **object, tspan_error *error);

    /* A new, writable, row-major object of this shape, type and device, on the current stream.
     * Since 1.1 `info` may also have a LoD, and column-major `strides` in place of NULL. The core
     * makes the framework's copies in it. On TSPAN_REFUSED, or if the layout is not the one that
     * was asked for, it uses memory of its own. */
    int32_t (*allocate)(const tspan_info *info, void **object, tspan_error *error);

    void (*release_object)(void *object);

    /* Fills in `stream`, `context` and `release`. `info` arrives with the device that was asked
     * for, TSPAN_CUDA or unspecified; the bridge settles an unspecified type and TSPAN_ANY_GPU. */
    int32_t (*current_stream)(tspan_stream_info *info, tspan_error *error);

    /* The rest is new in 1.1. */

    uint32_t allocate_devices; /* TSPAN_ON_*: where `allocate` works. 0: on the CPU and CUDA */
    uint32_t reserved;

    /* Refuses to share a tensor, for a cause that a copy would mend and `needs` cannot express. */
    int32_t (*check_sharing)(const tspan_info *info, tspan_error *error);

    /* The framework cannot guard memory that it did not allocate. So when tensorspan's own GPU
     * memory, or any pinned memory, has been exported, its release also waits for these two. */

    /* Lists every stream that the framework has or will have on a GPU, none of which it may ever
     * destroy. `count` arrives as the room in `streams`. It is called once for each GPU. */
    int32_t (*list_streams)(int32_t device_id, tspan_stream *streams, int32_t *count,
                            tspan_error *error);

    /* For a framework that lets go of a tensor while its work on it is queued, on a stream that it
     * does not reveal: blocks until that work is done. It guards exported GPU memory of any owner,
     * and runs on a thread of the core's or in a tspan_collect that waits. */
    int32_t (*synchronize)(tspan_error *error);
} tspan_bridge_table;

/* The one symbol of a plugin. It runs when the file is loaded, which may be only to ask what it
 * recognises: it keeps `core`, returns the table, and neither loads the framework nor calls the
 * core. It may run again in a race, with the same `core`. */
typedef int32_t (*tspan_bridge_entry_fn)(const tspan_core *core, const tspan_bridge_table **table,
                                         tspan_error *error);
TSPAN_API int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                                     tspan_error *error);

/* Adds a bridge that is linked into the program. TSPAN_NOT_FOUND: its table cannot be used, or
 * another bridge with its name is loaded. */
TSPAN_API int32_t tspan_bridge_register(tspan_bridge_entry_fn entry, tspan_bridge **bridge,
                                        tspan_error *error);

/* The bridge's declarations and published functions, as a full-sized table. NULL for NULL. */
TSPAN_API const tspan_bridge_table *tspan_bridge_describe(const tspan_bridge *bridge);

#ifdef __cplusplus
}
#endif

#endif
