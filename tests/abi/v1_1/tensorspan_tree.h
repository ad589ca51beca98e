/* Trees on a channel: nested containers whose leaves are tensors and plain values. New in 1.1.
 *
 * A tree is an array of nodes in pre-order: a container comes first, and then each of its items
 * with all that it contains. A dict's items are a key, its value, the next key, and so on. So
 * {"x": tensor, "ids": [1, 2]} is DICT 2, STRING "x", TENSOR, STRING "ids", LIST 2, INT 1, INT 2.
 *
 * The rules of tensorspan_share.h hold here too.
 */
#ifndef TENSORSPAN_TREE_H
#define TENSORSPAN_TREE_H

#include "tensorspan_share.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TSPAN_MAX_LEAVES 100000 /* in one tree; keys do not count */
#define TSPAN_MAX_NODES 1000000
#define TSPAN_MAX_DEPTH 64 /* containers inside one another */

/* A node's kind, and the fields that it uses. The others are ignored, and arrive as zero. */
#define TSPAN_NODE_NONE 1
#define TSPAN_NODE_BOOL 2    /* `integer`: 0 or 1 */
#define TSPAN_NODE_INT 3     /* `integer` */
#define TSPAN_NODE_BIG_INT 4 /* `integer` bytes at `data`: an optional "-", 1 to 4,000 digits */
#define TSPAN_NODE_FLOAT 5   /* `real` */
#define TSPAN_NODE_COMPLEX 6 /* `real` and `imaginary` */
#define TSPAN_NODE_STRING 7  /* `integer` bytes of UTF-8 at `data`, with no NUL after them */
#define TSPAN_NODE_BYTES 8   /* `integer` bytes at `data` */
#define TSPAN_NODE_TENSOR 9  /* `tensor`. On arrival, `integer` is its index in the message */
#define TSPAN_NODE_LIST 10   /* `integer` items follow */
#define TSPAN_NODE_TUPLE 11  /* likewise */
#define TSPAN_NODE_DICT                                                                            \
    12 /* `integer` keys and values follow. No key holds a tensor, list or dict */

/* It borrows what it points to, and never grows. */
typedef struct tspan_node {
    int32_t kind;
    int32_t reserved;
    int64_t integer;
    double real;
    double imaginary;
    const void *data;
    tspan_tensor *tensor;
} tspan_node;

/* A flag of the two functions below: paths count items from 1, as Lua and Julia do. */
#define TSPAN_COUNT_FROM_ONE 0x1U

/* tspan_channel_send for a tree. An error names the path of the node that caused it. Leaves that
 * describe the same items in the same way are sent once, and arrive as one tensor.
 *
 * A list or tuple of up to TSPAN_MAX_TENSORS tensors and nothing else goes exactly as
 * tspan_channel_send sends it, so it arrives as a list. Release 1.0 refuses any other tree.
 *
 * `flags` may also have TSPAN_NON_BLOCKING: the snapshots of GPU tensors are only queued, each on
 * its tensor's stream, and the message leaves when they and all work before them are done. The
 * call still waits for room, and this process's messages keep their order. See tspan_channel_flush.
 */
TSPAN_API int32_t tspan_channel_send_tree(tspan_channel *channel, const tspan_node *nodes,
                                          int64_t count, const void *meta, int64_t meta_size,
                                          int32_t copy, uint32_t flags, int64_t timeout,
                                          tspan_error *error);

/* The tree of any message, valid while the message is. It has passed every check, so a walk needs
 * none. What tspan_channel_send sent is a list. */
TSPAN_API const tspan_node *tspan_message_nodes(const tspan_message *message);
TSPAN_API int64_t tspan_message_node_count(const tspan_message *message);

/* Writes the path of the node that comes after the first `count` of a tree, such as "['ids'][1]",
 * for a binding's own errors. A key has the path of its dict, and the root an empty one. The text
 * ends with a NUL, and is cut to fit. */
TSPAN_API int32_t tspan_tree_path(const tspan_node *nodes, int64_t count, uint32_t flags,
                                  char *text, int64_t capacity, tspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
