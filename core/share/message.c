#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "share/message.h"

static void describe_list(tspan_node *nodes, int64_t count) {
    nodes[0] = (tspan_node){.kind = TSPAN_NODE_LIST, .integer = count};
    for (int64_t index = 0; index < count; index++) {
        nodes[1 + index] = (tspan_node){.kind = TSPAN_NODE_TENSOR, .integer = index};
    }
}

tspan_message *tsi_message_create(const tsi_wire_header *header, const tsi_wire_body *body) {
    const int64_t node_count = header->tree_size ? body->node_count : 1 + header->tensor_count;
    const size_t nodes_at = (size_t)tsi_round_up(
        (int64_t)(sizeof(tspan_message) + header->tensor_count * sizeof(tspan_tensor *)), 8);
    const size_t meta_at = nodes_at + (size_t)node_count * sizeof(tspan_node);
    char *block = malloc(meta_at + (size_t)(header->meta_size + header->tree_size));
    if (!block) {
        return NULL;
    }
    tspan_message *message = (void *)block;
    *message = (tspan_message){
        .meta_size = header->meta_size,
        .meta = memcpy(block + meta_at, body->meta, (size_t)header->meta_size),
        .node_count = node_count,
        .nodes = (void *)(block + nodes_at),
    };
    if (header->tree_size) {
        tsi_tree_read(
            memcpy(message->meta + header->meta_size, body->tree, (size_t)header->tree_size),
            header->tree_size, message->nodes);
    } else {
        describe_list(message->nodes, header->tensor_count);
    }
    return message;
}

void tsi_message_link(tspan_message *message) {
    for (tspan_node *node = message->nodes; node < message->nodes + message->node_count; node++) {
        if (node->kind == TSPAN_NODE_TENSOR) {
            node->tensor = message->tensors[node->integer];
        }
    }
}

const tspan_node *tspan_message_nodes(const tspan_message *message) {
    return message ? message->nodes : NULL;
}

int64_t tspan_message_node_count(const tspan_message *message) {
    return message ? message->node_count : 0;
}

int64_t tspan_message_count(const tspan_message *message) {
    return message ? message->count : 0;
}

int32_t tspan_message_tensor(const tspan_message *message, int64_t index, tspan_tensor **tensor,
                             tspan_error *error) {
    if (!message || !tensor) {
        return tsi_fail_null(error, message ? "tensor" : "message");
    }
    if (index < 0 || index >= message->count) {
        return tsi_fail(error, TSPAN_INVALID,
                        "there is no tensor %" PRId64 " in a message of %" PRId64, index,
                        message->count);
    }
    *tensor = tspan_tensor_retain(message->tensors[index]);
    return TSPAN_OK;
}

const void *tspan_message_meta(const tspan_message *message) {
    return message ? message->meta : NULL;
}

int64_t tspan_message_meta_size(const tspan_message *message) {
    return message ? message->meta_size : 0;
}

void tspan_message_release(tspan_message *message) {
    for (int64_t index = 0; index < tspan_message_count(message); index++) {
        tspan_tensor_release(message->tensors[index]);
    }
    free(message);
}
