/* A peer's tree. The first byte says how many tensors its message has. What the parser accepts must
 * pass as a sender's tree too, have a path for its nodes, and encode to the very same bytes. */
#include "fuzz/input.h"
#include "share/tree.h"

static void check_nodes(tspan_node *nodes, int64_t count, int64_t tensor_count) {
    static char placeholder; /* nothing here looks inside a tensor */
    int64_t tensor_nodes = 0, counted;
    for (int64_t index = 0; index < count; index++) {
        if (nodes[index].kind == TSPAN_NODE_TENSOR) {
            REQUIRE(nodes[index].integer >= 0 && nodes[index].integer < tensor_count);
            nodes[index].tensor = (tspan_tensor *)(void *)&placeholder;
            tensor_nodes++;
        }
    }
    REQUIRE(tsi_tree_check(nodes, count, 0, &counted, NULL) == TSPAN_OK && counted == tensor_nodes);
    char path[40];
    REQUIRE(tspan_tree_path(nodes, count - 1, 0, path, sizeof path, NULL) == TSPAN_OK);
    REQUIRE(strlen(path) < sizeof path && (count > 1 || path[0] == '\0'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = {data, size};
    uint8_t tensor_count;
    draw(&in, &tensor_count, sizeof tensor_count);
    const char *bytes = (const char *)in.next;
    int64_t count;
    if (tsi_tree_parse(bytes, (int64_t)in.left, tensor_count, &count, NULL) != TSPAN_OK) {
        return 0;
    }
    tspan_node *nodes = malloc((size_t)count * sizeof *nodes);
    tsi_tree_read(bytes, (int64_t)in.left, nodes);
    check_nodes(nodes, count, tensor_count);

    char *encoded = malloc(size);
    char *end = encoded;
    for (int64_t index = 0; index < count; index++) {
        end = tsi_node_write(end, &nodes[index]);
    }
    REQUIRE(end == encoded + in.left && memcmp(encoded, bytes, in.left) == 0);
    free(encoded);
    free(nodes);
    return 0;
}
