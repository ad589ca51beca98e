/* Trees, non-blocking sends and the descriptor for room under every fault. */
#include "sweep.h"
#include "tensorspan_tree.h"

#define PATIENCE INT64_C(10000000000)

static int32_t send_a_tree(scene *made, tspan_error *error) {
    TRY(tspan_channel_pair(NULL, &made->channels[0], &made->channels[1], error));
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    const tspan_node nodes[] = {
        {.kind = TSPAN_NODE_DICT, .integer = 1},
        {.kind = TSPAN_NODE_STRING, .integer = 4, .data = "tied"},
        {.kind = TSPAN_NODE_LIST, .integer = 2},
        {.kind = TSPAN_NODE_TENSOR, .tensor = made->tensors[0]},
        {.kind = TSPAN_NODE_TENSOR, .tensor = made->tensors[0]},
    };
    char path[32];
    TRY(tspan_tree_path(nodes, 4, 0, path, sizeof path, error));
    EXPECT(strcmp(path, "['tied'][1]") == 0);
    TRY(tspan_channel_send_tree(made->channels[0], nodes, 5, NULL, 0, TSPAN_COPY_IF_NEEDED, 0,
                                PATIENCE, error));
    TRY(tspan_channel_recv(made->channels[1], NULL, PATIENCE, &made->message, error));
    const tspan_node *arrived = tspan_message_nodes(made->message);
    EXPECT(tspan_message_node_count(made->message) == 5 && arrived[3].tensor == arrived[4].tensor);
    return check_sample(arrived[4].tensor, error);
}

Test(faults, trees) {
    ASSERT_SURVIVES(send_a_tree, TSPAN_CPU);
    ASSERT_SURVIVES(send_a_tree, TSPAN_CUDA);
}

static int32_t send_without_blocking(scene *made, tspan_error *error) {
    const tspan_channel_options options = {.size = sizeof options, .max_bytes = 1};
    int32_t room;
    TRY(tspan_channel_pair(&options, &made->channels[0], &made->channels[1], error));
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    const tspan_node node = {.kind = TSPAN_NODE_TENSOR, .tensor = made->tensors[0]};
    TRY(tspan_channel_send_tree(made->channels[0], &node, 1, NULL, 0, TSPAN_COPY_IF_NEEDED,
                                TSPAN_NON_BLOCKING, PATIENCE, error));
    TRY(tspan_channel_flush(made->channels[0], PATIENCE, error));
    TRY(tspan_channel_room_fd(made->channels[0], &room, error));
    TRY(tspan_channel_recv(made->channels[1], NULL, PATIENCE, &made->message, error));
    return check_sample(tspan_message_nodes(made->message)->tensor, error);
}

Test(faults, non_blocking_sends) {
    ASSERT_SURVIVES(send_without_blocking, TSPAN_CUDA);
}
