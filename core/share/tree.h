/* Trees: the rules that a sender's nodes and a peer's bytes must both follow, and their encoding.
 */
#ifndef TSI_SHARE_TREE_H
#define TSI_SHARE_TREE_H

#include <stdbool.h>

#include "tensorspan_tree.h"

static inline bool tsi_node_has_data(const tspan_node *node) {
    return node->kind == TSPAN_NODE_STRING || node->kind == TSPAN_NODE_BYTES ||
           node->kind == TSPAN_NODE_BIG_INT;
}

/* ---- tree.c ---- */

/* A container whose items have not all been seen. A dict has two items for each key. */
typedef struct tsi_open_container {
    int32_t kind;
    bool in_key;
    int64_t items;
    int64_t finished; /* items that have been seen with all that they contain */
    int64_t key;      /* the index of a dict's latest key */
} tsi_open_container;

/* A pass over nodes in pre-order, without recursion. */
typedef struct tsi_walk {
    int64_t nodes;
    int64_t leaves;
    int32_t depth;
    tsi_open_container open[TSPAN_MAX_DEPTH];
} tsi_walk;

static inline void tsi_walk_begin(tsi_walk *walk) {
    walk->nodes = walk->leaves = walk->depth = 0;
}

static inline bool tsi_walk_is_complete(const tsi_walk *walk) {
    return walk->nodes > 0 && walk->depth == 0;
}

/* Moves past a node and gives NULL, or says what is wrong with it. Does not read its `tensor`. */
const char *tsi_walk_step(tsi_walk *walk, const tspan_node *node);

/* A path by value, for messages. */
typedef struct tsi_path {
    char text[256];
} tsi_path;

/* The path of the node at `index`. Those before it are valid. `flags` as for tspan_tree_path. */
tsi_path tsi_tree_path(const tspan_node *nodes, int64_t index, uint32_t flags);

/* Checks a sender's tree, and counts its tensor nodes. */
int32_t tsi_tree_check(const tspan_node *nodes, int64_t count, uint32_t flags,
                       int64_t *tensor_count, tspan_error *error);

/* ---- tree_wire.c ---- */

/* The bytes that a checked node takes. */
int64_t tsi_node_size(const tspan_node *node);

/* Writes a checked node and gives its end. A tensor's `integer` is the index of its record. */
char *tsi_node_write(char *at, const tspan_node *node);

/* Checks a peer's tree, for a message with that many tensors, and counts its nodes. TSPAN_PROTOCOL.
 */
int32_t tsi_tree_parse(const char *bytes, int64_t size, int64_t tensor_count, int64_t *node_count,
                       tspan_error *error);

/* Reads the nodes of a tree that has passed tsi_tree_parse. They point into `bytes`. */
void tsi_tree_read(const char *bytes, int64_t size, tspan_node *nodes);

#endif
