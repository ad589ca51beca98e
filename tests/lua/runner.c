/* runner SCRIPT [ARGUMENT...]: an interpreter with Lua linked in, as a game or a service has. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

static int add_traceback(lua_State *L) {
    const char *message =
        luaL_callmeta(L, 1, "__tostring") ? lua_tostring(L, -1) : lua_tostring(L, 1);
    luaL_traceback(L, L, message, 1);
    return 1;
}

int main(int argc, char **argv) {
    lua_State *L = argc > 1 ? luaL_newstate() : NULL;
    if (!L) {
        fputs("usage: runner SCRIPT [ARGUMENT...]\n", stderr);
        return 2;
    }
    luaL_openlibs(L);
    lua_pushcfunction(L, add_traceback);
    const int handler = lua_gettop(L);
    int failed = luaL_loadfile(L, argv[1]);
    if (!failed) {
        for (int i = 2; i < argc; i++) {
            lua_pushstring(L, argv[i]);
        }
        failed = lua_pcall(L, argc - 2, 0, handler);
    }
    if (failed) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    }
    lua_close(L);
    return failed != 0;
}
