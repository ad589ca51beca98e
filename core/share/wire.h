/* The wire format, which docs/wire-format.md specifies, and its parser. */
#ifndef TSI_SHARE_WIRE_H
#define TSI_SHARE_WIRE_H

#include "memory/segment.h"

#define TSI_WIRE_MAGIC 0x4E505354U /* "TSPN" on a little-endian machine */

/* The latest. A message has version 2 only if it uses what version 1 lacks. */
#define TSI_WIRE_VERSION 2

#define TSI_WIRE_PACKET_SIZE 65536
#define TSI_WIRE_BODY_SIZE (INT64_C(32) << 20)
#define TSI_WIRE_BODY_SIZE_2 (INT64_C(256) << 20)
#define TSI_WIRE_SEGMENTS_2 16000 /* whose carriers still fit in one packet */
#define TSI_WIRE_DIRECT_FDS 64    /* segments' descriptors in one packet; more go by carriers */
#define TSI_WIRE_SLOTS 256

/* Flags of a header. Each says that a descriptor is attached; they come first, in this order. */
#define TSI_WIRE_HAS_LEDGER 0x1U
#define TSI_WIRE_BODY_IN_FILE 0x2U

typedef struct tsi_wire_header {
    uint32_t magic;
    uint16_t version;
    uint16_t flags;
    uint32_t segment_count;
    uint32_t tensor_count;
    int64_t body_size;
    int64_t meta_size;
    int64_t cost; /* what the receiver adds to the ledger */
    tsi_id ledger;
    int64_t tree_size; /* 0: the message is a plain list */
} tsi_wire_header;

/* A flag of a segment: it holds unrelated tensors, so its descriptor must not be passed on. */
#define TSI_WIRE_PACKED 0x1U

typedef struct tsi_wire_segment {
    tsi_id id;
    tsi_id gpu;
    int64_t size;    /* 0: no memory and no descriptor; it only names an empty tensor's GPU */
    uint64_t serial; /* not 0: on loan, and answered in this slot of the ledger */
    uint32_t slot;
    int32_t device_type;
    uint32_t flags;
    uint32_t fence; /* 0: the sender has waited for all work on it */
} tsi_wire_segment;

#define TSI_WIRE_INLINE (-1)

/* Flags of a tensor. */
#define TSI_WIRE_READONLY 0x1U
#define TSI_WIRE_STRIDED 0x2U
#define TSI_WIRE_LOD 0x4U /* version 2 */

typedef struct tsi_wire_tensor {
    int32_t segment; /* an index, or TSI_WIRE_INLINE */
    tspan_dtype dtype;
    int32_t ndim;
    uint32_t flags;
    int64_t offset; /* of the first item, in the segment or among the inline items */
    int64_t axes[]; /* the shape; then, if it is strided, the strides; then any LoD */
} tsi_wire_tensor;

typedef struct tsi_wire_lod {
    int64_t levels;
    int64_t count;   /* of the offsets in all levels */
    int64_t words[]; /* each level's size, then the offsets */
} tsi_wire_lod;

_Static_assert(sizeof(tsi_wire_header) == 64 && sizeof(tsi_wire_segment) == 64 &&
                   sizeof(tsi_wire_tensor) == 24,
               "the wire format is fixed");

/* The parts of a body that has passed every check but that of a LoD's values, which unpacking
 * makes. */
typedef struct tsi_wire_body {
    const tsi_wire_segment *segments;
    const tsi_wire_tensor *tensors; /* step with tsi_wire_next */
    const char *tree;
    const char *meta;
    const char *items;
    int64_t node_count; /* of the tree */
    int32_t fd_count;   /* segments that have a descriptor */
} tsi_wire_body;

static inline bool tsi_wire_fits_packet(const tsi_wire_header *header) {
    return (int64_t)sizeof *header + header->body_size <= TSI_WIRE_PACKET_SIZE;
}

static inline int64_t tsi_wire_tensor_size(int32_t ndim, bool strided) {
    return (int64_t)sizeof(tsi_wire_tensor) + (int64_t)ndim * (strided ? 16 : 8);
}

static inline int64_t tsi_wire_lod_size(int64_t levels, int64_t count) {
    return (int64_t)sizeof(tsi_wire_lod) + (levels + count) * (int64_t)sizeof(int64_t);
}

/* Where the record's LoD is, if it has one, and otherwise its end. */
static inline const tsi_wire_lod *tsi_wire_lod_of(const tsi_wire_tensor *tensor) {
    return (const void *)((const char *)tensor +
                          tsi_wire_tensor_size(tensor->ndim, tensor->flags & TSI_WIRE_STRIDED));
}

static inline const tsi_wire_tensor *tsi_wire_next(const tsi_wire_tensor *tensor) {
    const tsi_wire_lod *lod = tsi_wire_lod_of(tensor);
    return (const void *)((const char *)lod + (tensor->flags & TSI_WIRE_LOD
                                                   ? tsi_wire_lod_size(lod->levels, lod->count)
                                                   : 0));
}

/* How many descriptors of the packet itself stand for that many of segments. */
static inline int32_t tsi_wire_attached(int32_t fd_count) {
    return fd_count <= TSI_WIRE_DIRECT_FDS ? fd_count : (fd_count - 1) / TSI_WIRE_DIRECT_FDS + 1;
}

#define tsi_wire_fail(error, ...)                                                                  \
    tsi_fail(error, TSPAN_PROTOCOL, "not a valid tensorspan message: " __VA_ARGS__)

/* These give TSPAN_OK or TSPAN_PROTOCOL. `bytes` is aligned to 8 and holds the header's body_size.
 */
int32_t tsi_wire_read_header(const void *packet, int64_t size, tsi_wire_header *header,
                             tspan_error *error);
int32_t tsi_wire_read_body(const tsi_wire_header *header, const void *bytes, tsi_wire_body *body,
                           tspan_error *error);

#endif
