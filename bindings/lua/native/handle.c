/* The life of a handle: made closed, filled, and then closed by the program or finalized. */
#include <stdio.h>
#include <string.h>

#include "binding.h"

#define BUFFER_ALIGNMENT 64 /* the most that a framework asks of host memory */

const char *const tsl_kind_names[TSL_KIND_COUNT] = {
    [TSL_TENSOR] = "Tensor",   [TSL_OBJECT] = "Object",   [TSL_BUFFER] = "Buffer",
    [TSL_STREAM] = "Stream",   [TSL_CHANNEL] = "Channel", [TSL_LISTENER] = "Listener",
    [TSL_MESSAGE] = "Message", [TSL_CAPSULE] = "Capsule", [TSL_PREPARED] = "Prepared",
    [TSL_RESULT] = "Result",
};

tsl_kind tsl_kind_of_type(int32_t type) {
    switch (type) {
    case TSPAN_FFI_TENSOR:
        return TSL_TENSOR;
    case TSPAN_FFI_OBJECT:
        return TSL_OBJECT;
    case TSPAN_FFI_CHANNEL:
        return TSL_CHANNEL;
    case TSPAN_FFI_LISTENER:
        return TSL_LISTENER;
    case TSPAN_FFI_MESSAGE:
        return TSL_MESSAGE;
    default:
        return TSL_KIND_COUNT;
    }
}

tsl_handle *tsl_handle_new(lua_State *L, tsl_kind kind, size_t extra) {
#if LUA_VERSION_NUM >= 504
    tsl_handle *handle = lua_newuserdatauv(L, sizeof *handle + extra, 0);
#else
    tsl_handle *handle = lua_newuserdata(L, sizeof *handle + extra);
#endif
    *handle = (tsl_handle){.kind = kind};
    tsl_push_reference(L, tsl_state_of(L)->metatables[kind]);
    lua_setmetatable(L, -2);
    return handle;
}

tsl_handle *tsl_handle_test(lua_State *L, int index) {
    if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) {
        return NULL;
    }
    const void *metatable = lua_topointer(L, -1);
    lua_pop(L, 1);
    const tsl_state *state = tsl_state_of(L);
    for (int i = 0; i < TSL_KIND_COUNT; i++) {
        if (metatable == state->metatable_addresses[i]) {
            return lua_touserdata(L, index);
        }
    }
    return NULL;
}

tsl_handle *tsl_handle_check(lua_State *L, int index, tsl_kind kind) {
    tsl_handle *handle = tsl_handle_test(L, index);
    if (!handle || handle->kind != kind) {
        char wanted[32];
        snprintf(wanted, sizeof wanted, "%s %s", kind == TSL_OBJECT ? "an" : "a",
                 tsl_kind_names[kind]);
        tsl_fail_type(L, index, "the argument", wanted);
    }
    if (!handle->value.type) {
        tsl_fail(L, TSPAN_INVALID, "the %s is closed", tsl_kind_names[kind]);
    }
    return handle;
}

void tsl_handle_check_unpinned(lua_State *L, const tsl_handle *handle) {
    if (handle->pins > 0) {
        tsl_fail(L, TSPAN_REFUSED, "a call in progress uses this %s; close it when that returns",
                 tsl_kind_names[handle->kind]);
    }
}

static tsl_handle *check_any(lua_State *L) {
    tsl_handle *handle = tsl_handle_test(L, 1);
    if (!handle) {
        tsl_fail_type(L, 1, "the argument", "a handle of tensorspan's");
    }
    return handle;
}

static void queue_value(tspan_ffi_value *value) {
    for (int64_t i = 0; value->type == TSPAN_FFI_LIST && i < value->integer; i++) {
        queue_value((tspan_ffi_value *)value->pointer + i);
    }
    tspan_ffi_value_release_later(value);
}

/* The collector can run inside a callback, under a framework's lock, so this only queues. */
static void queue_release(tsl_state *state, tsl_handle *handle) {
    switch (handle->kind) {
    case TSL_STREAM:
        tspan_tensor_release_later(handle->value.pointer);
        break;
    case TSL_CAPSULE:
        tsl_capsule_delete(handle);
        break;
    case TSL_PREPARED:
        tspan_ffi_free(handle->value.pointer);
        break;
    default:
        queue_value(&handle->value);
    }
    handle->value = (tspan_ffi_value){0};
    state->has_garbage = true;
}

static int finalize(lua_State *L) {
    tsl_handle *handle = check_any(L);
    tsl_state *state = tsl_state_of(L);
    state->has_finalized = true;
    if (handle->value.type && handle->pins == 0) {
        queue_release(state, handle);
    }
    return 0;
}

static int close_handle(lua_State *L) {
    tsl_handle *handle = check_any(L);
    if (!handle->value.type || handle->kind == TSL_BUFFER) {
        return 0;
    }
    tsl_handle_check_unpinned(L, handle);
    tsl_state *state = tsl_state_of(L);
    state->close_count++;
    if (handle->kind == TSL_TENSOR) {
        tspan_error error;
        tsl_check(L, tspan_tensor_close(handle->value.pointer, &error), &error);
        handle->value = (tspan_ffi_value){0};
    } else if (tsl_kind_of_type(handle->value.type) == handle->kind) {
        tspan_ffi_value_release(&handle->value);
    } else {
        queue_release(state, handle);
    }
    tsl_tidy(L);
    return 0;
}

static int is_closed(lua_State *L) {
    lua_pushboolean(L, !check_any(L)->value.type);
    return 1;
}

/* ---- What only one kind has ---------------------------------------------------------------- */

static int buffer_new(lua_State *L) {
    size_t length = 0;
    const char *bytes = lua_type(L, 1) == LUA_TSTRING ? lua_tolstring(L, 1, &length) : NULL;
    if (!bytes) {
        length = (size_t)tsl_check_integer(L, 1, "a buffer's size", 0, PTRDIFF_MAX / 2);
    }
    tsl_handle *handle = tsl_handle_new(L, TSL_BUFFER, length + BUFFER_ALIGNMENT - 1);
    char *data = (char *)(handle + 1);
    data += -(uintptr_t)data % BUFFER_ALIGNMENT;
    handle->value = (tspan_ffi_value){
        .type = TSPAN_FFI_BUFFER,
        .integer = (int64_t)length,
        .pointer = bytes ? memcpy(data, bytes, length) : memset(data, 0, length),
    };
    return 1;
}

static int buffer_size(lua_State *L) {
    tsl_push_integer(L, tsl_handle_check(L, 1, TSL_BUFFER)->value.integer);
    return 1;
}

static int buffer_bytes(lua_State *L) {
    const tspan_ffi_value *buffer = &tsl_handle_check(L, 1, TSL_BUFFER)->value;
    lua_pushlstring(L, buffer->pointer, (size_t)buffer->integer);
    return 1;
}

/* Whether two open handles are of one object. */
static int object_equals(lua_State *L) {
    const tsl_handle *left = tsl_handle_test(L, 1);
    const tsl_handle *right = tsl_handle_test(L, 2);
    lua_pushboolean(L, left && right && left->value.type == TSPAN_FFI_OBJECT &&
                           right->value.type == TSPAN_FFI_OBJECT &&
                           left->value.pointer == right->value.pointer);
    return 1;
}

/* The bridge that gave the object. */
static int object_bridge(lua_State *L) {
    tsl_push_bridge(L, tsl_handle_check(L, 1, TSL_OBJECT)->value.bridge);
    return 1;
}

/* The bridge that knows it best: what the bridge `python` gives may be torch's. */
static int object_framework(lua_State *L) {
    const tspan_ffi_value *object = &tsl_handle_check(L, 1, TSL_OBJECT)->value;
    tspan_bridge *bridge = object->bridge;
    tspan_bridge_find(tspan_bridge_kind(bridge), object->pointer, &bridge, NULL);
    tsl_push_bridge(L, bridge);
    return 1;
}

const luaL_Reg tsl_handle_functions[] = {
    {"finalize", finalize},
    {"close", close_handle},
    {"is_closed", is_closed},
    {"buffer_new", buffer_new},
    {"buffer_size", buffer_size},
    {"buffer_bytes", buffer_bytes},
    {"object_equals", object_equals},
    {"object_bridge", object_bridge},
    {"object_framework", object_framework},
    {0},
};
