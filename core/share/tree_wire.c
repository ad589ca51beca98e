/* A tree as bytes, which docs/wire-format.md specifies: for each node its kind in one byte, a value
 * whose size the kind decides, and then any data. Nothing is aligned. */
#include <string.h>

#include "base/error.h"
#include "share/tree.h"
#include "share/wire.h"

typedef union node_value {
    uint8_t truth;
    uint32_t count; /* of items or bytes, or a tensor's index */
    int64_t integer;
    double parts[2];
} node_value;

static int64_t value_size(int32_t kind) {
    switch (kind) {
    case TSPAN_NODE_NONE:
        return 0;
    case TSPAN_NODE_BOOL:
        return 1;
    case TSPAN_NODE_INT:
    case TSPAN_NODE_FLOAT:
        return 8;
    case TSPAN_NODE_COMPLEX:
        return 16;
    default:
        return 4;
    }
}

static bool is_floating(int32_t kind) {
    return kind == TSPAN_NODE_FLOAT || kind == TSPAN_NODE_COMPLEX;
}

int64_t tsi_node_size(const tspan_node *node) {
    return 1 + value_size(node->kind) + (tsi_node_has_data(node) ? node->integer : 0);
}

char *tsi_node_write(char *at, const tspan_node *node) {
    node_value value = {.parts = {node->real, node->imaginary}};
    if (node->kind == TSPAN_NODE_BOOL) {
        value.truth = (uint8_t)node->integer;
    } else if (node->kind == TSPAN_NODE_INT) {
        value.integer = node->integer;
    } else if (!is_floating(node->kind)) {
        value.count = (uint32_t)node->integer;
    }
    const int64_t size = value_size(node->kind);
    at[0] = (char)node->kind;
    memcpy(at + 1, &value, (size_t)size);
    if (tsi_node_has_data(node) && node->integer > 0) {
        memcpy(at + 1 + size, node->data, (size_t)node->integer);
    }
    return at + tsi_node_size(node);
}

/* Gives the end of the node, or NULL if that is past `end`. There is at least one byte. */
static const char *read_node(const char *at, const char *end, tspan_node *node) {
    *node = (tspan_node){.kind = (uint8_t)*at++};
    const int64_t size = value_size(node->kind);
    if (end - at < size) {
        return NULL;
    }
    node_value value = {.parts = {0, 0}};
    memcpy(&value, at, (size_t)size);
    at += size;
    if (is_floating(node->kind)) {
        node->real = value.parts[0];
        node->imaginary = value.parts[1];
    } else {
        node->integer = node->kind == TSPAN_NODE_INT    ? value.integer
                        : node->kind == TSPAN_NODE_BOOL ? value.truth
                                                        : value.count;
    }
    if (!tsi_node_has_data(node)) {
        return at;
    }
    node->data = at;
    return end - at < node->integer ? NULL : at + node->integer;
}

int32_t tsi_tree_parse(const char *bytes, int64_t size, int64_t tensor_count, int64_t *node_count,
                       tspan_error *error) {
    tsi_walk walk;
    tsi_walk_begin(&walk);
    int64_t tensors_seen = 0;
    for (const char *at = bytes, *end = bytes + size; at < end;) {
        tspan_node node;
        at = read_node(at, end, &node);
        const char *problem = at ? tsi_walk_step(&walk, &node) : "it ends within a node";
        if (problem) {
            return tsi_wire_fail(error, "in its tree, %s", problem);
        }
        if (node.kind == TSPAN_NODE_TENSOR) {
            if (node.integer > tensors_seen) {
                return tsi_wire_fail(error, "its tree names a tensor out of order");
            }
            tensors_seen += node.integer == tensors_seen;
        }
    }
    if (!tsi_walk_is_complete(&walk) || tensors_seen != tensor_count) {
        return tsi_wire_fail(error, "its tree is incomplete, or does not name just its tensors");
    }
    *node_count = walk.nodes;
    return TSPAN_OK;
}

void tsi_tree_read(const char *bytes, int64_t size, tspan_node *nodes) {
    for (const char *at = bytes, *end = bytes + size; at && at < end; nodes++) {
        at = read_node(at, end, nodes);
    }
}
