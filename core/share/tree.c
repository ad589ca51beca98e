/* What makes nodes a tree, and the path of one of them. */
#include "share/tree.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "share/wire.h"

#define MOST_DIGITS 4000 /* languages take quadratic time to read them */
#define MOST_KEY_BYTES 100

/* As Unicode defines it: no overlong form, no surrogate, nothing past U+10FFFF. */
static bool is_utf8(const uint8_t *text, int64_t size) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (int64_t at = 0; at < size;) {
        uint32_t point = text[at++];
        if (point < 0x80) {
            continue;
        }
        const int more = (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0);
        if (more == 0 || point >= 0xF8 || size - at < more) {
            return false;
        }
        point &= 0x3FU >> more;
        for (const int64_t end = at + more; at < end; at++) {
            if ((text[at] & 0xC0) != 0x80) {
                return false;
            }
            point = point << 6 | (text[at] & 0x3FU);
        }
        if (point < least[more] || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) {
            return false;
        }
    }
    return true;
}

static bool is_decimal(const char *text, int64_t size) {
    const int64_t first = size > 0 && text[0] == '-';
    int64_t at = first;
    while (at < size && text[at] >= '0' && text[at] <= '9') {
        at++;
    }
    return at == size && size > first && size - first <= MOST_DIGITS;
}

static bool is_container(int32_t kind) {
    return kind == TSPAN_NODE_LIST || kind == TSPAN_NODE_TUPLE || kind == TSPAN_NODE_DICT;
}

static const char *check_data(const tspan_node *node) {
    if (node->integer < 0 || node->integer > TSI_WIRE_BODY_SIZE_2) {
        return "its length is negative or over 256 MiB; send that much as a uint8 tensor";
    }
    if (node->integer > 0 && !node->data) {
        return "its `data` is NULL";
    }
    if (node->kind == TSPAN_NODE_STRING && !is_utf8(node->data, node->integer)) {
        return "the string is not UTF-8; send it as bytes";
    }
    if (node->kind == TSPAN_NODE_BIG_INT && !is_decimal(node->data, node->integer)) {
        return "the integer is not 1 to 4,000 decimal digits";
    }
    return NULL;
}

static const char *check_node(const tspan_node *node, bool in_key) {
    const int32_t kind = node->kind;
    if (kind < TSPAN_NODE_NONE || kind > TSPAN_NODE_DICT || node->reserved) {
        return "a node has an unknown kind or field";
    }
    if (in_key &&
        (kind == TSPAN_NODE_TENSOR || kind == TSPAN_NODE_LIST || kind == TSPAN_NODE_DICT)) {
        return "a key holds a tensor, a list or a dict; use strings, numbers or tuples of them";
    }
    if (kind == TSPAN_NODE_BOOL && node->integer != 0 && node->integer != 1) {
        return "the bool is neither 0 nor 1";
    }
    if (is_container(kind) && (node->integer < 0 || node->integer > TSPAN_MAX_NODES)) {
        return "a container holds 0 to 1,000,000 items";
    }
    return tsi_node_has_data(node) ? check_data(node) : NULL;
}

static bool expects_key(const tsi_open_container *container) {
    return container->kind == TSPAN_NODE_DICT && container->finished % 2 == 0;
}

static const char *check_limits(const tsi_walk *walk, const tspan_node *node, bool is_leaf) {
    if (tsi_walk_is_complete(walk)) {
        return "nodes follow the end of the tree";
    }
    if (walk->nodes == TSPAN_MAX_NODES || (is_leaf && walk->leaves == TSPAN_MAX_LEAVES)) {
        return "a tree holds at most 100,000 leaves and 1,000,000 nodes; send several messages, or "
               "put the numbers in a tensor";
    }
    if (is_container(node->kind) && walk->depth == TSPAN_MAX_DEPTH) {
        return "containers are nested more than 64 deep, or one contains itself";
    }
    return NULL;
}

const char *tsi_walk_step(tsi_walk *walk, const tspan_node *node) {
    tsi_open_container *parent = walk->depth > 0 ? &walk->open[walk->depth - 1] : NULL;
    const bool is_key = parent && expects_key(parent);
    const bool in_key = is_key || (parent && parent->in_key);
    const bool is_leaf = !in_key && !is_container(node->kind);
    const char *problem = check_limits(walk, node, is_leaf);
    problem = problem ? problem : check_node(node, in_key);
    if (problem) {
        return problem;
    }
    if (is_key) {
        parent->key = walk->nodes;
    }
    walk->nodes++;
    walk->leaves += is_leaf;
    if (is_container(node->kind) && node->integer > 0) {
        walk->open[walk->depth++] = (tsi_open_container){
            .kind = node->kind,
            .in_key = in_key,
            .items = node->integer * (node->kind == TSPAN_NODE_DICT ? 2 : 1),
        };
        return NULL;
    }
    while (walk->depth > 0 &&
           ++walk->open[walk->depth - 1].finished == walk->open[walk->depth - 1].items) {
        walk->depth--;
    }
    return NULL;
}

/* ---- Paths ---- */

__attribute__((format(printf, 2, 3))) static void append(tsi_path *path, const char *format, ...) {
    const size_t used = strlen(path->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path->text + used, sizeof path->text - used, format, arguments);
    va_end(arguments);
}

static void append_key(tsi_path *path, const tspan_node *key) {
    const bool has_data = tsi_node_has_data(key) && key->integer > 0;
    const char *data = has_data ? key->data : "";
    const int length = has_data ? (int)tsi_clamp(key->integer, 0, MOST_KEY_BYTES) : 0;
    switch (key->kind) {
    case TSPAN_NODE_STRING:
    case TSPAN_NODE_BYTES:
        append(path, "['%.*s']", length, data);
        break;
    case TSPAN_NODE_BIG_INT:
        append(path, "[%.*s]", length, data);
        break;
    case TSPAN_NODE_INT:
    case TSPAN_NODE_BOOL:
        append(path, "[%" PRId64 "]", key->integer);
        break;
    case TSPAN_NODE_FLOAT:
        append(path, "[%g]", key->real);
        break;
    default:
        append(path, "[...]");
    }
}

/* Of the node that the walk would see next. */
static tsi_path path_of(const tsi_walk *walk, const tspan_node *nodes, uint32_t flags) {
    tsi_path path = {""};
    for (int32_t level = 0; level < walk->depth && !expects_key(&walk->open[level]); level++) {
        const tsi_open_container *container = &walk->open[level];
        if (container->kind == TSPAN_NODE_DICT) {
            append_key(&path, &nodes[container->key]);
        } else {
            append(&path, "[%" PRId64 "]",
                   container->finished + (flags & TSPAN_COUNT_FROM_ONE ? 1 : 0));
        }
    }
    return path;
}

static int32_t fail_at(const tsi_walk *walk, const tspan_node *nodes, uint32_t flags,
                       const char *problem, tspan_error *error) {
    return tsi_fail(error, TSPAN_INVALID, "tree%s: %s", path_of(walk, nodes, flags).text, problem);
}

static int32_t walk_over(tsi_walk *walk, const tspan_node *nodes, int64_t count, uint32_t flags,
                         tspan_error *error) {
    tsi_walk_begin(walk);
    for (int64_t index = 0; index < count; index++) {
        const tspan_node *node = &nodes[index];
        const char *problem = node->kind == TSPAN_NODE_TENSOR && !node->tensor
                                  ? "its `tensor` is NULL"
                                  : tsi_walk_step(walk, node);
        if (problem) {
            return fail_at(walk, nodes, flags, problem, error);
        }
    }
    return TSPAN_OK;
}

tsi_path tsi_tree_path(const tspan_node *nodes, int64_t index, uint32_t flags) {
    tsi_walk walk;
    (void)walk_over(&walk, nodes, index, flags, NULL);
    return path_of(&walk, nodes, flags);
}

int32_t tsi_tree_check(const tspan_node *nodes, int64_t count, uint32_t flags,
                       int64_t *tensor_count, tspan_error *error) {
    tsi_walk walk;
    TSI_TRY(walk_over(&walk, nodes, count, flags, error));
    if (!tsi_walk_is_complete(&walk)) {
        return fail_at(&walk, nodes, flags, "the nodes end before the tree does", error);
    }
    *tensor_count = 0;
    for (int64_t index = 0; index < count; index++) {
        *tensor_count += nodes[index].kind == TSPAN_NODE_TENSOR;
    }
    return TSPAN_OK;
}

int32_t tspan_tree_path(const tspan_node *nodes, int64_t count, uint32_t flags, char *text,
                        int64_t capacity, tspan_error *error) {
    if ((count > 0 && !nodes) || !text) {
        return tsi_fail_null(error, text ? "nodes" : "text");
    }
    if (count < 0 || capacity < 1 || flags & ~TSPAN_COUNT_FROM_ONE) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`count` is negative, `capacity` is below 1, or `flags` has unknown bits");
    }
    tsi_walk walk;
    TSI_TRY(walk_over(&walk, nodes, count, flags, error));
    snprintf(text, (size_t)capacity, "%s", path_of(&walk, nodes, flags).text);
    return TSPAN_OK;
}
