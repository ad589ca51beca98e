/* Finding and listing the functions of the core and of bridges. */
#include "binding.h"

/* Replaces the handle on top of the stack with a Lua function that calls what it holds. */
static int wrap(lua_State *L, tsl_handle *handle, const tspan_ffi_function *function) {
    handle->value = (tspan_ffi_value){.type = TSPAN_FFI_PTR, .pointer = (void *)function};
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, -2);
    lua_pushcclosure(L, tsl_call, 2);
    return 1;
}

static int core(lua_State *L) {
    tsl_push_bridge(L, NULL);
    return 1;
}

static int find(lua_State *L) {
    tspan_bridge *bridge = tsl_check_bridge(L, 1);
    const char *name = tsl_check_string(L, 2, "a function's name");
    const tspan_ffi_function *function;
    tspan_error error;
    tsl_check(L, tspan_ffi_find(bridge, name, &function, &error), &error);
    /* The library owns it, so this handle has no metatable and no finalizer. */
    return wrap(L, lua_newuserdata(L, sizeof(tsl_handle)), function);
}

static int prepare(lua_State *L) {
    enum { NAME, BRIDGE };
    static const char *const names[] = {"name", "bridge", NULL};
    lua_settop(L, 3);
    const int first = tsl_options_push(L, 3, names);
    const tspan_function description = {
        .name = lua_isnil(L, first + NAME) ? NULL : tsl_check_string(L, first + NAME, "`name`"),
        .signature = tsl_check_string(L, 2, "the signature"),
        .address = (void (*)(void))tsl_check_pointer(L, 1, "the function"),
    };
    tspan_bridge *bridge =
        lua_isnil(L, first + BRIDGE) ? NULL : tsl_check_bridge(L, first + BRIDGE);
    tsl_handle *handle = tsl_handle_new(L, TSL_PREPARED, 0);
    tspan_ffi_function *function;
    tspan_error error;
    tsl_check(L, tspan_ffi_prepare(&description, bridge, &function, &error), &error);
    return wrap(L, handle, function);
}

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static int functions(lua_State *L) {
    tspan_bridge *bridge = tsl_check_bridge(L, 1);
    const int32_t count = tspan_ffi_count(bridge);
    lua_createtable(L, count, 0);
    for (int32_t i = 0; i < count; i++) {
        const tspan_ffi_function *function;
        tspan_error error;
        tsl_check(L, tspan_ffi_at(bridge, i, &function, &error), &error);
        const tspan_ffi_info *info = tspan_ffi_describe(function);
        lua_createtable(L, 0, 3);
        set_text(L, "name", info->name);
        set_text(L, "signature", info->signature);
        set_text(L, "summary", info->summary);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

const luaL_Reg tsl_function_functions[] = {
    {"core", core}, {"find", find}, {"prepare", prepare}, {"functions", functions}, {0},
};
