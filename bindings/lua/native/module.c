/* Opening and closing the module, its errors, and the loans of Lua values. */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "binding.h"

#define MODULE "tensorspan.native"
#define SMALL_HEAP_KIB 2048
#define LITTLE_HIDDEN_BYTES (16 << 20)

/* ---- Errors -------------------------------------------------------------------------------- */

void tsl_push_error(lua_State *L, const tspan_error *error, bool may_copy) {
    tsl_push_reference(L, tsl_state_of(L)->new_error);
    lua_pushstring(L, tspan_status_name(error->status));
    lua_pushstring(L, error->message);
    lua_pushinteger(L, error->code);
    lua_pushboolean(L, may_copy);
    lua_call(L, 4, 1);
}

void tsl_raise(lua_State *L, const tspan_error *error) {
    tsl_push_error(L, error, true);
    lua_error(L);
    __builtin_unreachable();
}

void tsl_fail(lua_State *L, int32_t status, const char *format, ...) {
    tspan_error error = {.status = status};
    va_list values;
    va_start(values, format);
    vsnprintf(error.message, sizeof error.message, format, values);
    va_end(values);
    tsl_raise(L, &error);
}

void tsl_fail_type(lua_State *L, int index, const char *what, const char *wanted) {
    const tsl_handle *handle = tsl_handle_test(L, index);
    tsl_fail(L, TSPAN_INVALID, "%s must be %s, not %s%s", what, wanted,
             handle && !handle->value.type ? "a closed " : "",
             handle ? tsl_kind_names[handle->kind] : luaL_typename(L, index));
}

/* ---- Loans --------------------------------------------------------------------------------- */

static void finish_releases(lua_State *L, tsl_state *state) {
    if (state->has_garbage) {
        state->has_garbage = false;
        tspan_ffi_collect(0);
    }
    int64_t tokens[64];
    int64_t count;
    while ((count = tspan_ffi_queue_drain(state->queue, tokens, 64)) > 0) {
        while (count > 0) {
            luaL_unref(L, LUA_REGISTRYINDEX, (int)tokens[--count]);
        }
    }
}

/* A dead handle outlives the cycle that finalizes it, and what it had borrowed outlives one more.
 * Lua counts both as live and so puts off each cycle for longer than the last, without bound. A
 * full collection whenever the heap has tripled ends that, at a constant cost for each byte. */
static void check_heap(lua_State *L, tsl_state *state) {
    if (lua_gc(L, LUA_GCISRUNNING, 0) <= 0) {
        return;
    }
    const int kib = lua_gc(L, LUA_GCCOUNT, 0);
    if (kib < state->least_heap_kib) {
        state->least_heap_kib = kib;
    } else if (kib / 3 > state->least_heap_kib && kib > SMALL_HEAP_KIB) {
        lua_gc(L, LUA_GCCOLLECT, 0);
        finish_releases(L, state);
        lua_gc(L, LUA_GCCOLLECT, 0);
        lua_gc(L, LUA_GCRESTART, 0); /* or 5.4.4 keeps the pace of the larger heap */
        state->least_heap_kib = lua_gc(L, LUA_GCCOUNT, 0);
    }
}

/* Memory that is still held cannot be given out again, so the same address is the same memory. */
void tsl_count_hidden_memory(lua_State *L, const tspan_info *info) {
    tsl_state *state = tsl_state_of(L);
    if (info->data != state->last_hidden &&
        __builtin_add_overflow(state->hidden_bytes, info->nbytes, &state->hidden_bytes)) {
        state->hidden_bytes = INT64_MAX;
    }
    state->last_hidden = info->data;
}

/* A dead view is a few bytes to Lua, however much it holds. A full collection whenever views have
 * come to hold more than the heap frees that, again at a constant cost for each byte. */
static void check_hidden_memory(lua_State *L, tsl_state *state) {
    if (lua_gc(L, LUA_GCISRUNNING, 0) > 0 &&
        state->hidden_bytes / 1024 > lua_gc(L, LUA_GCCOUNT, 0)) {
        state->hidden_bytes = 0;
        lua_gc(L, LUA_GCCOLLECT, 0);
    }
}

void tsl_tidy(lua_State *L) {
    tsl_state *state = tsl_state_of(L);
    if (state->hidden_bytes > LITTLE_HIDDEN_BYTES) {
        check_hidden_memory(L, state);
    }
    finish_releases(L, state);
    if (state->has_finalized) {
        state->has_finalized = false;
        check_heap(L, state);
    }
}

void tsl_lend(lua_State *L, int index, tspan_owner *owner) {
    if (lua_isnoneornil(L, index)) {
        return;
    }
    /* A Tensor can be closed, so its memory is held and not its handle. */
    const tsl_handle *handle = tsl_handle_test(L, index);
    if (handle && handle->kind == TSL_TENSOR) {
        owner->context = tspan_tensor_retain(tsl_check_tensor(L, index));
        owner->release = TSL_RELEASE_TENSOR;
        return;
    }
    tspan_ffi_queue *queue = tsl_state_of(L)->queue;
    if (!queue) {
        tsl_fail(L, TSPAN_REFUSED, "the Lua state is closing, so it cannot lend its memory");
    }
    lua_pushvalue(L, index);
    const int token = luaL_ref(L, LUA_REGISTRYINDEX);
    tspan_error error;
    if (tspan_ffi_queue_lend(queue, token, owner, &error) != TSPAN_OK) {
        luaL_unref(L, LUA_REGISTRYINDEX, token);
        tsl_raise(L, &error);
    }
}

static int collect(lua_State *L) {
    const int64_t waiting = tspan_ffi_collect(lua_toboolean(L, 1));
    tsl_tidy(L);
    tsl_push_integer(L, waiting);
    return 1;
}

static int loans(lua_State *L) {
    tsl_tidy(L);
    tsl_push_integer(L, tspan_ffi_queue_count(tsl_state_of(L)->queue));
    return 1;
}

/* Seconds on a clock that never jumps, for timeouts. */
static int now(lua_State *L) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    lua_pushnumber(L, (double)time.tv_sec + (double)time.tv_nsec * 1e-9);
    return 1;
}

/* ---- The module ---------------------------------------------------------------------------- */

/* The state is older than every handle, so a closing Lua state finalizes it after them. */
static int close_state(lua_State *L) {
    tsl_state *state = lua_touserdata(L, 1);
    tspan_ffi_collect(0);
    tspan_ffi_queue_close(state->queue);
    state->queue = NULL;
    return 0;
}

static int require_function(lua_State *L, const char *module, const char *name) {
    lua_getglobal(L, "require");
    lua_pushstring(L, module);
    lua_call(L, 1, 1);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

static tsl_state *push_state(lua_State *L) {
    tsl_state *state = lua_newuserdata(L, sizeof *state);
    *state = (tsl_state){0};
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_state);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);

    tspan_error error;
    if (tspan_ffi_queue_new(&state->queue, &error) != TSPAN_OK) {
        luaL_error(L, "%s", error.message);
    }
    state->new_error = require_function(L, "tensorspan.errors", "new");
    state->box = require_function(L, "tensorspan.cdata", "box");
    state->unbox = require_function(L, "tensorspan.cdata", "unbox");
    lua_newtable(L);
    state->bridges = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushvalue(L, -1);
    lua_pushcclosure(L, tsl_callback_run, 1);
    state->run_callback = luaL_ref(L, LUA_REGISTRYINDEX);
    return state;
}

/* Adds to the module, which is on top of the state on the stack. */
static void add_functions(lua_State *L, const luaL_Reg *functions) {
    for (; functions->name; functions++) {
        lua_pushvalue(L, -2);
        lua_pushcclosure(L, functions->func, 1);
        lua_setfield(L, -2, functions->name);
    }
}

/* The Lua modules fill these in. Bridges are plain tables, and share the last. */
static void add_metatables(lua_State *L, tsl_state *state) {
    for (int kind = 0; kind < TSL_KIND_COUNT; kind++) {
        lua_newtable(L);
        if (kind != TSL_BUFFER) {
            lua_getfield(L, -2, "finalize");
            lua_setfield(L, -2, "__gc");
        }
        state->metatable_addresses[kind] = lua_topointer(L, -1);
        lua_pushvalue(L, -1);
        state->metatables[kind] = luaL_ref(L, LUA_REGISTRYINDEX);
        lua_setfield(L, -2, tsl_kind_names[kind]);
    }
    tsl_push_reference(L, state->bridges);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, "Bridge");
    lua_setfield(L, -2, "metatable");
    lua_pop(L, 1);
}

TSPAN_API int luaopen_tensorspan_native(lua_State *L);

int luaopen_tensorspan_native(lua_State *L) {
    static const luaL_Reg own[] = {{"collect", collect}, {"loans", loans}, {"now", now}, {0}};
    static const luaL_Reg *const parts[] = {
        own,
        tsl_handle_functions,
        tsl_value_functions,
        tsl_function_functions,
        tsl_import_functions,
        tsl_export_functions,
        tsl_tensor_functions,
        tsl_index_functions,
        tsl_stream_functions,
        tsl_library_functions,
        tsl_view_functions,
        tsl_batch_functions,
        tsl_message_functions,
    };
    /* A program that reloads its modules gets the same one, so its handles stay valid. */
    lua_getfield(L, LUA_REGISTRYINDEX, MODULE);
    if (lua_istable(L, -1)) {
        return 1;
    }
    tsl_state *state = push_state(L);
    lua_newtable(L);
    for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++) {
        add_functions(L, parts[i]);
    }
    add_metatables(L, state);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, MODULE);
    return 1;
}
