/* Between Lua values and the nodes of a message's tree. */
#include <math.h>

#include "binding.h"

#include "tensorspan_tree.h"

/* ---- Sending ------------------------------------------------------------------------------- */

/* A container's value is its length. A string is borrowed, and a tensor is left for later. */
static void read_node(lua_State *L, int index, tspan_node *node) {
    size_t length = 0;
    switch (node->kind) {
    case TSPAN_NODE_NONE:
    case TSPAN_NODE_TENSOR:
        break;
    case TSPAN_NODE_BOOL:
        node->integer = lua_toboolean(L, index);
        break;
    case TSPAN_NODE_FLOAT:
        node->real = lua_tonumber(L, index);
        break;
    case TSPAN_NODE_STRING:
    case TSPAN_NODE_BYTES:
        node->data = lua_tolstring(L, index, &length);
        node->integer = (int64_t)length;
        break;
    default:
        node->integer = tsl_check_integer(L, index, "a number to send", INT64_MIN, INT64_MAX);
    }
}

static tspan_node *push_nodes(lua_State *L, int kinds, int values, int count) {
    tspan_node *nodes = lua_newuserdata(L, (size_t)count * sizeof *nodes);
    const int top = lua_gettop(L);
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, kinds, i + 1);
        lua_rawgeti(L, values, i + 1);
        nodes[i] = (tspan_node){.kind = (int32_t)lua_tointeger(L, top + 1)};
        read_node(L, top + 2, &nodes[i]);
        lua_settop(L, top);
    }
    /* Tensors are read once nothing more is allocated, which could run a finalizer. */
    for (int i = 0; i < count; i++) {
        if (nodes[i].kind == TSPAN_NODE_TENSOR) {
            lua_rawgeti(L, values, i + 1);
            nodes[i].tensor = tsl_check_tensor(L, top + 1);
            lua_pop(L, 1);
        }
    }
    return nodes;
}

static int message_send(lua_State *L) {
    enum { CHANNEL = 1, KINDS, VALUES, META, COPY, NON_BLOCKING, TIMEOUT };
    lua_settop(L, TIMEOUT);
    luaL_checktype(L, KINDS, LUA_TTABLE);
    luaL_checktype(L, VALUES, LUA_TTABLE);
    tspan_ffi_value meta;
    if (!tsl_value_read(L, META, TSPAN_FFI_BYTES, &meta) ||
        (meta.type != TSPAN_FFI_STR && meta.type != TSPAN_FFI_BYTES &&
         meta.type != TSPAN_FFI_BUFFER)) {
        tsl_fail_type(L, META, "`meta`", "a string or a Buffer");
    }
    const int32_t copy = lua_isnil(L, COPY) ? TSPAN_COPY_IF_NEEDED : tsl_check_copy(L, COPY);
    const uint32_t flags =
        TSPAN_COUNT_FROM_ONE |
        (tsl_check_boolean(L, NON_BLOCKING, "`non_blocking`") ? TSPAN_NON_BLOCKING : 0);
    const int64_t timeout = tsl_check_integer(L, TIMEOUT, "`timeout`", TSPAN_FOREVER, INT64_MAX);
    tsl_tidy(L);
    const int count = (int)lua_rawlen(L, KINDS);
    const tspan_node *nodes = push_nodes(L, KINDS, VALUES, count);
    const tsl_handle *channel = tsl_handle_test(L, CHANNEL);
    if (!channel || channel->value.type != TSPAN_FFI_CHANNEL) {
        tsl_fail_type(L, CHANNEL, "the sender", "a Channel");
    }
    tspan_error error;
    tsl_check(L,
              tspan_channel_send_tree(channel->value.pointer, nodes, count, meta.pointer,
                                      meta.integer, copy, flags, timeout, &error),
              &error);
    lua_pushboolean(L, true);
    return 1;
}

/* ---- Receiving ----------------------------------------------------------------------------- */

enum { MESSAGE = 1, TENSORS /* the handles so far, by their index in the message */ };

static void push_tensor(lua_State *L, const tspan_node *node) {
    lua_rawgeti(L, TENSORS, (int)node->integer + 1);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        tsl_handle *handle = tsl_handle_new(L, TSL_TENSOR, 0);
        tsl_handle_set_tensor(handle, tspan_tensor_retain(node->tensor));
        lua_pushvalue(L, -1);
        lua_rawseti(L, TENSORS, (int)node->integer + 1);
    }
}

static void push_leaf(lua_State *L, const tspan_node *node) {
    switch (node->kind) {
    case TSPAN_NODE_NONE:
        lua_pushlightuserdata(L, NULL);
        break;
    case TSPAN_NODE_BOOL:
        lua_pushboolean(L, node->integer != 0);
        break;
    case TSPAN_NODE_INT:
        tsl_push_integer(L, node->integer);
        break;
    case TSPAN_NODE_FLOAT:
        lua_pushnumber(L, node->real);
        break;
    case TSPAN_NODE_COMPLEX:
        tsl_push_complex(L, node->real, node->imaginary);
        break;
    case TSPAN_NODE_TENSOR:
        push_tensor(L, node);
        break;
    default:
        lua_pushlstring(L, node->integer > 0 ? node->data : "", (size_t)node->integer);
    }
}

/* Returns the node after this one's last. The core has bounded the depth. */
static const tspan_node *push_tree(lua_State *L, const tspan_node *node) {
    const bool is_dict = node->kind == TSPAN_NODE_DICT;
    if (!is_dict && node->kind != TSPAN_NODE_LIST && node->kind != TSPAN_NODE_TUPLE) {
        push_leaf(L, node);
        return node + 1;
    }
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    const int count = (int)node++->integer;
    lua_createtable(L, is_dict ? 0 : count, is_dict ? count : 0);
    for (int i = 0; i < count; i++) {
        if (!is_dict) {
            lua_pushinteger(L, i + 1);
        } else if (node->kind == TSPAN_NODE_FLOAT && isnan(node->real)) {
            tsl_fail(L, TSPAN_REFUSED, "the message has the key NaN, which no table can hold");
        } else {
            node = push_tree(L, node);
        }
        node = push_tree(L, node);
        lua_rawset(L, -3);
    }
    return node;
}

/* The tree and the metadata of a message that no finalizer can reach. */
static int message_read(lua_State *L) {
    const tspan_message *message = tsl_handle_check(L, MESSAGE, TSL_MESSAGE)->value.pointer;
    lua_settop(L, MESSAGE);
    lua_newtable(L);
    push_tree(L, tspan_message_nodes(message));
    const size_t size = (size_t)tspan_message_meta_size(message);
    lua_pushlstring(L, size > 0 ? tspan_message_meta(message) : "", size);
    return 2;
}

const luaL_Reg tsl_message_functions[] = {
    {"message_send", message_send},
    {"message_read", message_read},
    {0},
};
