/* Tables of options. A misspelt key is an error, since ignoring it could mean a copy or a race. */
#include <string.h>

#include "binding.h"

/* Gives the position in `names` of the key that lua_next has pushed. */
static int find_key(lua_State *L, const char *const *names) {
    const int index = lua_gettop(L) - 1;
    const char *key = tsl_check_string(L, index, "an option's name");
    for (int i = 0; names[i]; i++) {
        if (names[i][0] == key[0] && strcmp(names[i], key) == 0) {
            return i;
        }
    }
    luaL_Buffer known;
    luaL_buffinit(L, &known);
    for (int i = 0; names[i]; i++) {
        luaL_addstring(&known, i > 0 ? ", " : "");
        luaL_addstring(&known, names[i]);
    }
    luaL_pushresult(&known);
    tsl_fail(L, TSPAN_INVALID, "unknown option `%.100s`; the options are %s", key,
             lua_tostring(L, -1));
}

int tsl_options_push(lua_State *L, int index, const char *const *names) {
    const bool given = !lua_isnoneornil(L, index);
    if (given && !lua_istable(L, index)) {
        tsl_fail_type(L, index, "the options", "a table");
    }
    const int first = lua_gettop(L) + 1;
    int count = 0;
    while (names[count]) {
        count++;
    }
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    lua_settop(L, first + count - 1);
    if (given) {
        lua_pushnil(L);
        while (lua_next(L, index)) {
            lua_replace(L, first + find_key(L, names));
        }
    }
    return first;
}

int32_t tsl_check_copy(lua_State *L, int index) {
    if (lua_isboolean(L, index)) {
        return lua_toboolean(L, index) ? TSPAN_COPY_ALWAYS : TSPAN_COPY_NEVER;
    }
    if (lua_type(L, index) != LUA_TSTRING || strcmp(lua_tostring(L, index), "if_needed") != 0) {
        tsl_fail(L, TSPAN_INVALID, "`copy` must be false, \"if_needed\" or true");
    }
    return TSPAN_COPY_IF_NEEDED;
}

static uint32_t check_order(lua_State *L, int index) {
    const char *order = tsl_check_string(L, index, "`order`");
    if (strcmp(order, "C") != 0 && strcmp(order, "F") != 0) {
        tsl_fail(L, TSPAN_INVALID, "`order` must be \"C\" or \"F\", not \"%.100s\"", order);
    }
    return *order == 'C' ? TSPAN_NEED_ROW_MAJOR : TSPAN_NEED_COLUMN_MAJOR;
}

#define REQUEST_FLAGS(X)                                                                           \
    X("writable", TSPAN_NEED_WRITABLE)                                                             \
    X("row_major", TSPAN_NEED_ROW_MAJOR)                                                           \
    X("dense", TSPAN_NEED_DENSE)                                                                   \
    X("forward", TSPAN_NEED_FORWARD)                                                               \
    X("item_strides", TSPAN_NEED_ITEM_STRIDES)                                                     \
    X("item_aligned", TSPAN_NEED_ITEM_ALIGNED)                                                     \
    X("shared", TSPAN_NEED_SHARED)                                                                 \
    X("ignore_readonly", TSPAN_IGNORE_READONLY)                                                    \
    X("convert", TSPAN_CONVERT)                                                                    \
    X("non_blocking", TSPAN_NON_BLOCKING)                                                          \
    X("detach", TSPAN_DETACH)                                                                      \
    X("keep_encoding", TSPAN_KEEP_ENCODING)
#define FLAG_NAME(name, bit) name,
#define FLAG_BIT(name, bit) bit,

void tsl_read_request(lua_State *L, int index, tspan_request *request) {
    enum { STREAM, COPY, DEVICE, DTYPE, ALIGNMENT, PRODUCER_STREAM, ORDER, FIRST_FLAG };
    static const char *const names[] = {
        "stream",    "copy",
        "device",    "dtype",
        "alignment", "producer_stream",
        "order",     REQUEST_FLAGS(FLAG_NAME) NULL,
    };
    static const uint32_t bits[] = {REQUEST_FLAGS(FLAG_BIT)};

    *request = (tspan_request){.size = sizeof *request};
    const int value = lua_gettop(L) + 2;
    tspan_tensor *keeper;
    bool has_copy = false;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const int key = find_key(L, names);
        switch (key) {
        case STREAM:
            request->stream = tsl_check_stream(L, value, &keeper);
            request->stream_context = keeper;
            break;
        case COPY:
            request->copy = tsl_check_copy(L, value);
            has_copy = true;
            break;
        case DEVICE:
            tsl_check_device(L, value, &request->device_type, &request->device_id);
            break;
        case DTYPE:
            request->dtype = tsl_check_dtype(L, value);
            break;
        case ALIGNMENT:
            request->alignment = (int32_t)tsl_check_integer(L, value, "`alignment`", 1, 256);
            break;
        case PRODUCER_STREAM:
            request->producer_stream = tsl_check_stream(L, value, &keeper);
            break;
        case ORDER:
            request->flags |= check_order(L, value);
            break;
        default:
            request->flags |= tsl_check_boolean(L, value, names[key]) ? bits[key - FIRST_FLAG] : 0;
        }
    }
    if (!has_copy && (request->flags & TSPAN_CONVERT)) {
        request->copy = TSPAN_COPY_IF_CHANGED;
    }
}

void tsl_read_channel_options(lua_State *L, int index, tspan_channel_options *options) {
    enum { MAX_BYTES, ANY_USER };
    static const char *const names[] = {"max_bytes", "any_user", NULL};
    const int first = tsl_options_push(L, index, names);
    *options = (tspan_channel_options){.size = sizeof *options};
    if (!lua_isnil(L, first + MAX_BYTES)) {
        options->max_bytes = tsl_check_integer(L, first + MAX_BYTES, "`max_bytes`", 1, INT64_MAX);
    }
    options->flags = tsl_check_boolean(L, first + ANY_USER, "`any_user`") ? TSPAN_ANY_USER : 0;
    lua_settop(L, first - 1);
}
