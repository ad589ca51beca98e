/* The tensor handle.
 *
 * An import makes a root, which holds the owner of the memory. A hand-over to another stream makes
 * a child, which holds its parent and shares its shape and strides. So a chain of hand-overs is
 * released link by link, each once its own stream has passed the release. A view is a child with a
 * description of its own.
 *
 * A handle that anybody else has seen never changes, except in its atomic fields. The functions
 * that say "private" take one that only the caller has.
 */
#ifndef TSI_TENSOR_TENSOR_H
#define TSI_TENSOR_TENSOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/device.h"
#include "cuda/gpu.h"

#define TSI_ENCODING (TSPAN_BYTESWAPPED | TSPAN_CONJUGATED | TSPAN_NEGATED)

enum tsi_trait {
    TSI_HAS_NEGATIVE_STRIDE = 0x01,
    TSI_HAS_PARTIAL_STRIDE = 0x02,  /* not a multiple of the item size */
    TSI_RELEASES_AT_ONCE = 0x04,    /* the release need not, or cannot, wait for the stream */
    TSI_ON_TRANSIENT_STREAM = 0x08, /* nobody guarantees that the stream is still alive */
    /* The rest are not inherited by children. */
    TSI_FORKED_CAPTURE = 0x10,  /* making it pulled its stream into its parent's graph capture */
    TSI_FREED_ON_STREAM = 0x20, /* the owner queues a free, which a capture must not record */
    TSI_OWN_MEMORY = 0x40,      /* the library allocated or mapped it */
    TSI_MADE_IN_CAPTURE = 0x80, /* the graph of the capture `capture_id` holds the memory too */
    TSI_ONLY_DESCRIBES = 0x100, /* a view that is bound as its parent is, so others can skip it */
    TSI_HOLDS_SEGMENT = 0x200,  /* the sender cannot reuse a GPU segment until it is released */
};

typedef struct tsi_deleter {
    void *context;
    void (*release)(void *context);
} tsi_deleter;

/* Keeps a stream alive for every tensor bound to it, a copy that outlives its source included. */
typedef struct tsi_stream_owner {
    atomic_uint references;
    tsi_deleter deleter;
} tsi_stream_owner;

struct tspan_tensor {
    tspan_info info;
    atomic_size_t references;
    uint32_t traits;
    uint32_t generation; /* tsi_generation when its root was made */
    /* If the stream was named as "per-thread": that thread's id. `info.stream` is then the legacy
     * stream, which orders with it. */
    uint32_t thread;
    atomic_bool has_export_buffer;
    tspan_tensor *parent; /* a reference */
    tspan_tensor *root;   /* the end of the chain of parents; a root's is itself */
    tsi_stream_owner *stream_owner;
    tspan_tensor *next; /* in a root's guards or, once dead, in a queue of releases */
    tsi_event *event;   /* once dead, the point that its stream has to pass */

    /* Of a root. */
    tsi_deleter managed; /* a DLPack or Arrow struct, and the call of its deleter */
    tsi_deleter owner;
    tsi_record_stream_fn *record_stream; /* the owner's */
    void (*written)(void *context);      /* likewise */
    _Atomic(tspan_tensor *) guards;      /* see guard.h */
    uint64_t capture_id;                 /* unset without TSI_MADE_IN_CAPTURE */
    int64_t axes[]; /* the shape, the strides, then a root's export buffer or a LoD */
};

/* Most tensors are exported once, so a root has a buffer for one export at a time, which saves that
 * export an allocation: TSI_EXPORT_HEAD bytes and a copy of the axes. */
#define TSI_EXPORT_HEAD 96

static inline size_t tsi_axes_size(int32_t ndim) {
    return 2 * sizeof(int64_t) * (size_t)ndim;
}

/* NULL if there is none or it is in use. Otherwise it is the caller's, until it is returned. */
static inline void *tsi_tensor_take_export_buffer(tspan_tensor *tensor) {
    return atomic_exchange_explicit(&tensor->has_export_buffer, false, memory_order_acquire)
               ? (char *)tensor->axes + tsi_axes_size(tensor->info.ndim)
               : NULL;
}

static inline void tsi_tensor_return_export_buffer(tspan_tensor *tensor) {
    atomic_store_explicit(&tensor->has_export_buffer, true, memory_order_release);
}

/* As a `stride_unit`: the item size. */
#define TSI_ITEMS 0

/* Checks a description and makes a root of it. `buffer` has this version's size, and its strides
 * count units of `stride_unit` bytes. `owner` may be NULL. Runs no foreign code. */
int32_t tsi_tensor_create(const tspan_buffer *buffer, int64_t stride_unit, const tspan_owner *owner,
                          tspan_tensor **tensor, tspan_error *error);

/* Checks ndim, shape and type, and gives the bytes of a dense tensor with them. */
int32_t tsi_layout_nbytes(const int64_t *shape, int32_t ndim, tspan_dtype dtype, int64_t *nbytes,
                          tspan_error *error);

/* The bytes that a tensor touches lie in [data + *low, data + *high). Both are 0 if it is empty. */
void tsi_layout_span(const tspan_info *info, int64_t *low, int64_t *high);

/* True if the items fill their span exactly once, in some order of the axes, all forwards. */
bool tsi_layout_is_dense(const tspan_info *info);

/* True if the items are dense, with the first axis fastest. */
bool tsi_layout_is_column_major(const tspan_info *info);

/* How many offsets the LoD has, in all its levels. */
static inline int64_t tsi_lod_count(const tspan_info *info) {
    int64_t count = 0;
    for (int32_t level = 0; level < info->lod_levels; level++) {
        count += info->lod_sizes[level];
    }
    return count;
}

/* Replaces a reference by one to a view that has the LoD of `from`. A failure changes nothing. */
int32_t tsi_tensor_inherit_lod(tspan_tensor **tensor, const tspan_info *from, tspan_error *error);

/* A child that differs from `parent` in nothing yet, and orders nothing. NULL if out of memory. */
tspan_tensor *tsi_tensor_derive(tspan_tensor *parent);

/* The same for a view, with `room` bytes in `axes`. The caller gives it a shape and strides of its
 * own there before `source` can go: unless it keeps the LoD, it may hold only the source's parent.
 */
tspan_tensor *tsi_tensor_derive_view(tspan_tensor *source, size_t room, bool keeps_lod);

/* Frees a private root, leaving the memory and the stream to the caller's owners. */
void tsi_tensor_abandon(tspan_tensor *tensor);

/* The tspan_info.stream_device_id of this memory on a stream that the calling thread names now. */
static inline int32_t tsi_stream_device(int32_t device_type, int32_t device_id,
                                        tspan_stream stream) {
    if (device_type != TSPAN_PINNED) {
        return device_id;
    }
    return stream == TSPAN_STREAM_LEGACY ? tsi_gpu_of_thread() : TSPAN_ANY_GPU;
}

/* Binds a private tensor to a CUDA stream or the host, and orders nothing. */
void tsi_tensor_rebind(tspan_tensor *tensor, tspan_stream stream);

/* A stream owner with one reference. NULL if out of memory. */
tsi_stream_owner *tsi_stream_owner_create(tsi_deleter deleter);

/* Drops a reference; after the last, runs the deleter if there is one. Ignores NULL. */
void tsi_stream_owner_release(tsi_stream_owner *stream_owner);

/* Gives a private tensor a new reference to `stream_owner`, which may be NULL, for its own. */
void tsi_tensor_set_stream_owner(tspan_tensor *tensor, tsi_stream_owner *stream_owner);

static inline bool tsi_tensor_is_unique(const tspan_tensor *tensor) {
    return atomic_load_explicit(&tensor->references, memory_order_acquire) == 1;
}

/* Where the tensor's pending work is. Pinned memory serves every GPU, so its address says whose
 * default stream is meant only if nothing else does. */
static inline tsi_stream_ref tsi_tensor_stream(const tspan_tensor *tensor) {
    const tspan_info *info = &tensor->info;
    const bool by_address =
        info->device_type != TSPAN_PINNED || info->stream_device_id == TSPAN_ANY_GPU;
    return (tsi_stream_ref){info->stream_device_id, by_address ? info->data : NULL, info->stream};
}

/* The nearest ancestor that is bound to another stream, and one that is sure to be alive. */
const tspan_tensor *tsi_tensor_producer(const tspan_tensor *tensor);

#endif
