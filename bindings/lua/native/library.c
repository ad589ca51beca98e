/* The functions and kernels of a loaded library. A call may end with a table of options. */
#include "binding.h"

/* A table there is a list, unless it has a name among its keys. */
static bool ends_with_names(lua_State *L) {
    const int top = lua_gettop(L);
    if (top == 0 || !lua_istable(L, top)) {
        return false;
    }
    lua_pushnil(L);
    const bool has_name = lua_next(L, top) && lua_type(L, top + 1) == LUA_TSTRING;
    lua_settop(L, top);
    return has_name;
}

/* Replaces the first `count` values on the stack with a list of them, which may hold nil. */
static void pack_arguments(lua_State *L, int count) {
    lua_createtable(L, count, 1);
    for (int i = 1; i <= count; i++) {
        lua_pushvalue(L, 1);
        lua_rawseti(L, -2, i);
        lua_remove(L, 1);
    }
    lua_insert(L, 1);
}

/* Counts the arguments that come before the options. */
static int count_arguments(lua_State *L, const tspan_ffi_info *info) {
    const int given = lua_gettop(L) - ends_with_names(L);
    if (info->flags & TSPAN_FFI_VARIADIC) {
        return given;
    }
    const int wanted = info->argument_count - (info->flags & TSPAN_FFI_KERNEL ? 3 : 0);
    if (lua_gettop(L) == wanted + 1 && lua_istable(L, -1)) {
        return wanted;
    }
    const bool ends_with_struct = wanted > 0 && info->arguments[wanted - 1].type == TSPAN_FFI_PTR;
    if ((ends_with_struct ? lua_gettop(L) : given) != wanted) {
        tsl_fail(L, TSPAN_INVALID, "%.100s takes %d argument%s, not %d: %.600s", info->name, wanted,
                 wanted == 1 ? "" : "s", given, info->signature);
    }
    return wanted;
}

static int call_with_options(lua_State *L) {
    enum { GRID, BLOCK, SHARED_BYTES, OUT, DETACH };
    static const char *const names[] = {"grid", "block", "shared_bytes", "out", "detach", NULL};
    const tspan_ffi_function *function = lua_touserdata(L, lua_upvalueindex(2));
    const tspan_ffi_info *info = tspan_ffi_describe(function);
    const int skipped = info->flags & TSPAN_FFI_KERNEL ? 0 : OUT;
    const int count = count_arguments(L, info);

    /* The values of the options take the table's place, so a kernel's follow its own arguments. */
    lua_settop(L, count + 1);
    const int first = tsl_options_push(L, count + 1, names + skipped) - skipped - 1;
    lua_remove(L, count + 1);
    if (info->flags & TSPAN_FFI_KERNEL) {
        if (lua_isnil(L, first + GRID) || lua_isnil(L, first + BLOCK)) {
            tsl_fail(L, TSPAN_INVALID,
                     "%.100s is a kernel; end its arguments with { grid = ..., block = ... }",
                     info->name);
        }
        if (lua_isnil(L, first + SHARED_BYTES)) {
            lua_pushinteger(L, 0);
            lua_replace(L, first + SHARED_BYTES);
        }
    }
    tsl_call_options options = {
        .flags = tsl_check_boolean(L, first + DETACH, "`detach`") ? TSPAN_DETACH : 0,
        .variadic_count = count,
    };
    if (info->flags & TSPAN_FFI_VARIADIC) {
        pack_arguments(L, count);
    }
    lua_pop(L, 1);
    options.outputs = lua_isnil(L, -1) ? 0 : lua_gettop(L);
    return tsl_call_with(L, function, &options);
}

static int library_open(lua_State *L) {
    tspan_ffi_library *library;
    tspan_error error;
    tsl_check(L, tspan_ffi_library_open(tsl_check_string(L, 1, "the path"), &library, &error),
              &error);
    lua_pushlightuserdata(L, library);
    return 1;
}

/* (library, name, signature, whether it is a kernel). Functions live as long as the process. */
static int library_find(lua_State *L) {
    tspan_ffi_library *library = tsl_check_pointer(L, 1, "the library");
    const char *name = tsl_check_string(L, 2, "the name");
    const bool is_kernel = lua_toboolean(L, 4);
    const char *signature =
        lua_isnil(L, 3) && !is_kernel ? NULL : tsl_check_string(L, 3, "the signature");
    const tspan_ffi_function *function;
    tspan_error error;
    tsl_check(L,
              is_kernel ? tspan_ffi_library_kernel(library, name, signature, &function, &error)
                        : tspan_ffi_library_function(library, name, signature, &function, &error),
              &error);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushlightuserdata(L, (void *)function);
    lua_pushcclosure(L, call_with_options, 2);
    return 1;
}

const luaL_Reg tsl_library_functions[] = {
    {"library_open", library_open},
    {"library_find", library_find},
    {0},
};
