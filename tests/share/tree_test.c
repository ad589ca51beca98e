/* Trees as a binding gives them: what only a caller in C can get wrong, and paths. */
#include "share/peers.h"
#include "tensorspan_tree.h"

#define NODE(name, ...) ((tspan_node){.kind = TSPAN_NODE_##name, __VA_ARGS__})
#define TEXT(name, text) NODE(name, .integer = sizeof(text) - 1, .data = (text))
#define TREE(...)                                                                                  \
    (tspan_node[]){__VA_ARGS__}, sizeof((tspan_node[]){__VA_ARGS__}) / sizeof(tspan_node)

static tspan_channel *sender;
static tspan_channel *receiver;

static void open_pair(void) {
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
}

static void close_pair(void) {
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    REQUIRE(count_mappings() == 0);
}

TestSuite(tree, .init = open_pair, .fini = close_pair);

#define SEND(...) send_tree(&error, __VA_ARGS__)

static int32_t send_tree(tspan_error *error, const tspan_node *nodes, int64_t count,
                         uint32_t flags) {
    return tspan_channel_send_tree(sender, nodes, count, NULL, 0, TSPAN_COPY_NEVER, flags, 0,
                                   error);
}

#define ASSERT_INVALID(words, ...) ASSERT_FAILS(SEND(TREE(__VA_ARGS__), 0), TSPAN_INVALID, words)

Test(tree, malformed_nodes_are_refused_by_their_path) {
    const tspan_node pair = NODE(LIST, .integer = 2), none = NODE(NONE);
    ASSERT_INVALID("tree[1]: the nodes end", pair, none);
    ASSERT_INVALID("follow the end", none, none);
    ASSERT_INVALID("tree[1]: a node has an unknown kind", pair, none, {.kind = 13});
    ASSERT_INVALID("unknown kind or field", NODE(NONE, .reserved = 1));
    ASSERT_INVALID("tree[0]: its `tensor` is NULL", pair, NODE(TENSOR), none);
    ASSERT_INVALID("`data` is NULL", NODE(BYTES, .integer = 1));
    ASSERT_INVALID("negative", NODE(BYTES, .integer = -1));
    ASSERT_INVALID("neither 0 nor 1", NODE(BOOL, .integer = 2));
    ASSERT_INVALID("items", NODE(DICT, .integer = INT64_MAX));
    ASSERT_INVALID("digits", TEXT(BIG_INT, "-"));
    ASSERT_INVALID("a key holds", NODE(DICT, .integer = 1), NODE(LIST), none);
    ASSERT_FAILS(SEND(NULL, 1, 0), TSPAN_INVALID, "nodes");
    ASSERT_FAILS(SEND(&none, 0, 0), TSPAN_INVALID, "nodes end");
    ASSERT_FAILS(SEND(&none, 1, 2), TSPAN_INVALID, "flags");
    tspan_message *message;
    ASSERT_FAILS(tspan_channel_recv(receiver, NULL, 0, &message, &error), TSPAN_TIMEOUT, "time");
}

Test(tree, a_string_must_be_utf8) {
    ASSERT_OK(SEND(TREE(TEXT(STRING, "a\0\xc2\x80\xed\x9f\xbf\xf4\x8f\xbf\xbf")), 0));
    const char *const wrong[] = {"\x80",         "\xc0\x80",         "\xe2\x82",        "\xc2(",
                                 "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80"};
    for (size_t index = 0; index < sizeof wrong / sizeof *wrong; index++) {
        ASSERT_INVALID(
            "UTF-8", NODE(STRING, .integer = (int64_t)strlen(wrong[index]), .data = wrong[index]));
    }
}

Test(tree, paths_count_from_0_or_from_1) {
    tspan_tensor *private;
    ASSERT_OK(tspan_tensor_empty(NULL, 0, TSPAN_INT8, NULL, &private, &error));
    const tspan_node nodes[] = {NODE(DICT, .integer = 1), TEXT(STRING, "%s"),
                                NODE(TUPLE, .integer = 2), NODE(NONE),
                                NODE(TENSOR, .tensor = private)};
    ASSERT_FAILS(SEND(nodes, 5, 0), TSPAN_REFUSED, "tree['%s'][1] is not in shared");
    ASSERT_FAILS(SEND(nodes, 5, TSPAN_COUNT_FROM_ONE), TSPAN_REFUSED, "tree['%s'][2] is");
    const char *const paths[] = {"", "", "['%s']", "['%s'][", "['%s']["};
    for (int64_t count = 0; count < 5; count++) {
        char path[8];
        ASSERT_OK(tspan_tree_path(nodes, count, 0, path, sizeof path, &error));
        cr_assert_str_eq(path, paths[count]);
    }
    tspan_tensor_release(private);
}

Test(tree, a_plain_message_reads_as_a_list) {
    tspan_tensor *tensor;
    tspan_message *message;
    ASSERT_OK(tspan_tensor_empty(NULL, 0, TSPAN_INT8, NULL, &tensor, &error));
    ASSERT_OK(tspan_channel_send(sender, &tensor, 1, NULL, 0, TSPAN_COPY_ALWAYS, 0, &error));
    tspan_tensor_release(tensor);
    ASSERT_OK(tspan_channel_recv(receiver, NULL, 0, &message, &error));
    const tspan_node *nodes = tspan_message_nodes(message);
    cr_assert(tspan_message_node_count(message) == 2 && nodes[0].kind == TSPAN_NODE_LIST);
    cr_assert(nodes[0].integer == 1 && INFO(nodes[1].tensor)->dtype == TSPAN_INT8);
    tspan_message_release(message);
    cr_assert(!tspan_message_nodes(NULL) && !tspan_message_node_count(NULL));
}
