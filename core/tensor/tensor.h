/* The tensor handle.
 *
 * An import makes a root, which holds the owner. A hand-over to another stream makes a child, which
 * holds its parent and shares its shape and strides. So a chain of hand-overs is released link by
 * link, each once its own stream has passed the release.
 */
#ifndef TSI_TENSOR_TENSOR_H
#define TSI_TENSOR_TENSOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "cuda/gpu.h"
#include "tensorspan.h"

#define TSI_ENCODING (TSPAN_BYTESWAPPED | TSPAN_CONJUGATED | TSPAN_NEGATED)

enum tsi_trait {
    TSI_HAS_NEGATIVE_STRIDE = 0x1,
    TSI_HAS_PARTIAL_STRIDE = 0x2,  /* not a multiple of the item size */
    TSI_RELEASES_AT_ONCE = 0x4,    /* the release need not, or cannot, wait for the stream */
    TSI_ON_TRANSIENT_STREAM = 0x8, /* nobody has vouched for the stream */
};

typedef struct tsi_keeper {
    void *context;
    void (*release)(void *context);
} tsi_keeper;

/* Keeps a stream alive for every tensor bound to it, a copy that outlives its source included. */
typedef struct tsi_stream_hold {
    atomic_uint references;
    tsi_keeper keeper;
} tsi_stream_hold;

struct tspan_tensor {
    tspan_info info;
    atomic_size_t references;
    uint32_t traits;
    uint32_t generation;
    atomic_bool has_room;
    tspan_tensor *parent;
    tsi_keeper managed; /* a DLPack struct and the call of its deleter */
    tsi_keeper owner;
    tsi_stream_hold *hold;
    tspan_tensor *next; /* once dead, in a queue of releases */
    tsi_event *event;   /* once dead, the point that its stream has to pass */
    int64_t axes[];     /* a root's shape, then its strides, then its room */
};

/* Most tensors are exported once, so a root has room for one export at a time, which saves that
 * export an allocation: TSI_ROOM_HEAD bytes and a copy of the axes. */
#define TSI_ROOM_HEAD 96

static inline size_t tsi_axes_size(int32_t ndim) {
    return 2 * sizeof(int64_t) * (size_t)ndim;
}

static inline void *tsi_tensor_room(tspan_tensor *tensor) {
    return (char *)tensor->axes + tsi_axes_size(tensor->info.ndim);
}

/* True if the caller now has the room, until it gives it back. */
static inline bool tsi_tensor_take_room(tspan_tensor *tensor) {
    return atomic_exchange_explicit(&tensor->has_room, false, memory_order_acquire);
}

static inline void tsi_tensor_return_room(tspan_tensor *tensor) {
    atomic_store_explicit(&tensor->has_room, true, memory_order_release);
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

/* A child that differs from `parent` in nothing yet, and orders nothing. NULL if out of memory. */
tspan_tensor *tsi_tensor_derive(tspan_tensor *parent);

/* Frees a tensor that nobody else has seen, leaving its owner and stream keeper with the caller. */
void tsi_tensor_abandon(tspan_tensor *tensor);

/* Gives a tensor that nobody else has seen a new hold on its stream. */
int32_t tsi_tensor_hold_stream(tspan_tensor *tensor, tsi_keeper keeper, tspan_error *error);

/* Makes a tensor that nobody else has seen share `hold`, which may be NULL, in place of its own. */
void tsi_tensor_share_hold(tspan_tensor *tensor, tsi_stream_hold *hold);

/* Binds a tensor that nobody else has seen to another stream, and orders nothing. */
void tsi_tensor_rebind(tspan_tensor *tensor, tspan_stream stream);

static inline bool tsi_tensor_is_unique(const tspan_tensor *tensor) {
    return atomic_load_explicit(&tensor->references, memory_order_acquire) == 1;
}

/* Releases that are queued or wait for a stream. */
extern atomic_size_t tsi_backlog;
void tsi_collect_backlog(void);

/* An import's share of tspan_collect: constant work, amortised. It may run foreign deleters. */
static inline void tsi_collect_some(void) {
    if (__builtin_expect(atomic_load_explicit(&tsi_backlog, memory_order_relaxed) != 0, 0)) {
        tsi_collect_backlog();
    }
}

/* Where the tensor's pending work is. Pinned memory belongs to no GPU: its address tells. */
static inline tsi_site tsi_tensor_site(const tspan_tensor *tensor) {
    const tspan_info *info = &tensor->info;
    return (tsi_site){info->device_type == TSPAN_PINNED ? TSPAN_ANY_GPU : info->device_id,
                      info->data, info->stream};
}

/* True for memory that the CPU is the first to use: CPU and pinned. */
static inline bool tsi_is_host(int32_t device_type) {
    return device_type == TSPAN_CPU || device_type == TSPAN_PINNED;
}

#endif
