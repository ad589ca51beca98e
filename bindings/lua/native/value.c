/* Between Lua values and those of libtensorspan_ffi. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "binding.h"

#define LUAJIT_TCDATA 10

/* ---- From Lua ------------------------------------------------------------------------------ */

static void read_number(lua_State *L, int index, int32_t wanted, tspan_ffi_value *value) {
#if LUA_VERSION_NUM >= 503
    /* Lua keeps an unsigned integer as the signed one with the same bits. */
    if (lua_isinteger(L, index)) {
        value->type = wanted == TSPAN_FFI_U64 ? TSPAN_FFI_U64 : TSPAN_FFI_I64;
        value->integer = lua_tointeger(L, index);
        return;
    }
#endif
    value->type = TSPAN_FFI_F64;
    value->real = lua_tonumber(L, index);
#if LUA_VERSION_NUM < 503
    /* LuaJIT has one type of number, so where any type will do, a whole one is an integer. */
    const double real = value->real;
    if (wanted == TSPAN_FFI_ANY && fabs(real) <= 0x1p53 && real == floor(real)) {
        *value = (tspan_ffi_value){.type = TSPAN_FFI_I64, .integer = (int64_t)real};
    }
#endif
}

static bool read_cdata(lua_State *L, int index, tspan_ffi_value *value) {
    tsl_push_reference(L, tsl_state_of(L)->unbox);
    lua_pushvalue(L, index);
    lua_call(L, 1, 3);
    const char *type = lua_tostring(L, -3);
    for (int32_t i = TSPAN_FFI_I32; type && !value->type && i <= TSPAN_FFI_BUFFER; i++) {
        value->type = strcmp(type, tspan_ffi_type_name(i)) == 0 ? i : TSPAN_FFI_NULL;
    }
    if (value->type) {
        memcpy(&value->integer, lua_tostring(L, -2), sizeof value->integer);
    }
    if (value->type >= TSPAN_FFI_PTR) {
        value->pointer = (void *)(intptr_t)value->integer;
        value->integer = (int64_t)lua_tonumber(L, -1);
    }
    lua_pop(L, 3);
    return value->type != TSPAN_FFI_NULL;
}

static bool read_bridge(lua_State *L, int index, tspan_ffi_value *value) {
    tsl_push_reference(L, tsl_state_of(L)->bridges);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    const bool found = lua_islightuserdata(L, -1);
    value->type = TSPAN_FFI_BRIDGE;
    value->pointer = lua_touserdata(L, -1);
    lua_pop(L, 2);
    return found;
}

bool tsl_value_read(lua_State *L, int index, int32_t wanted, tspan_ffi_value *value) {
    *value = (tspan_ffi_value){0};
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
        return true;
    case LUA_TBOOLEAN:
        value->type = TSPAN_FFI_BOOL;
        value->integer = lua_toboolean(L, index);
        return wanted == TSPAN_FFI_BOOL || wanted == TSPAN_FFI_ANY;
    case LUA_TNUMBER:
        read_number(L, index, wanted, value);
        return true;
    case LUA_TSTRING: {
        size_t length;
        value->type = TSPAN_FFI_STR;
        value->pointer = (void *)lua_tolstring(L, index, &length);
        value->integer = (int64_t)length;
        return true;
    }
    case LUA_TLIGHTUSERDATA:
        value->type = TSPAN_FFI_PTR;
        value->pointer = lua_touserdata(L, index);
        return true;
    case LUA_TUSERDATA: {
        const tsl_handle *handle = tsl_handle_test(L, index);
        if (handle) {
            *value = handle->value;
        }
        return value->type != TSPAN_FFI_NULL;
    }
    case LUA_TTABLE:
        return read_bridge(L, index, value);
    case LUAJIT_TCDATA:
        return read_cdata(L, index, value);
    default:
        return false;
    }
}

bool tsl_is_list(lua_State *L, int index) {
    if (!lua_istable(L, index)) {
        return false;
    }
    const lua_Number length = (lua_Number)lua_rawlen(L, index);
    lua_Number count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const lua_Number key = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
        if (key < 1 || key > length || key != floor(key)) {
            lua_pop(L, 2);
            return false;
        }
        count++;
    }
    return count == length;
}

int64_t tsl_check_integer(lua_State *L, int index, const char *what, int64_t least, int64_t most) {
    tspan_ffi_value value;
    if (!tsl_value_read(L, index, TSPAN_FFI_I64, &value) ||
        (value.type != TSPAN_FFI_I64 && value.type != TSPAN_FFI_U64 &&
         value.type != TSPAN_FFI_F64)) {
        tsl_fail_type(L, index, what, "an integer");
    }
    bool fits = value.type == TSPAN_FFI_I64 || value.integer >= 0;
    if (value.type == TSPAN_FFI_F64) {
        fits = value.real >= -0x1p63 && value.real < 0x1p63;
        value.integer = fits ? (int64_t)value.real : 0;
        fits = fits && (double)value.integer == value.real;
    } else {
        value.real = fits ? (double)value.integer : (double)(uint64_t)value.integer;
    }
    if (!fits || value.integer < least || value.integer > most) {
        tsl_fail(L, TSPAN_INVALID,
                 "%s must be an integer from %" PRId64 " to %" PRId64 ", not %.17g", what, least,
                 most, value.real);
    }
    return value.integer;
}

int32_t tsl_check_integers(lua_State *L, int index, const char *what,
                           int64_t integers[TSPAN_MAX_NDIM]) {
    if (!lua_istable(L, index)) {
        tsl_fail_type(L, index, what, "a list of integers");
    }
    const size_t count = lua_rawlen(L, index);
    if (count > TSPAN_MAX_NDIM) {
        tsl_fail(L, TSPAN_INVALID, "%s has %zu axes; the most is %d", what, count, TSPAN_MAX_NDIM);
    }
    const int item = lua_gettop(L) + 1;
    for (int i = 0; i < (int)count; i++) {
        lua_rawgeti(L, index, i + 1);
        integers[i] = tsl_check_integer(L, item, "each length and stride", INT64_MIN, INT64_MAX);
        lua_pop(L, 1);
    }
    return (int32_t)count;
}

bool tsl_check_boolean(lua_State *L, int index, const char *what) {
    if (!lua_isnoneornil(L, index) && !lua_isboolean(L, index)) {
        tsl_fail_type(L, index, what, "true or false");
    }
    return lua_toboolean(L, index);
}

const char *tsl_check_string(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TSTRING) {
        tsl_fail_type(L, index, what, "a string");
    }
    size_t length;
    const char *text = lua_tolstring(L, index, &length);
    if (strlen(text) != length) {
        tsl_fail(L, TSPAN_INVALID, "%s holds a NUL, which would cut it short", what);
    }
    return text;
}

void *tsl_check_pointer(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) == LUA_TNUMBER) {
        return (void *)(intptr_t)tsl_check_integer(L, index, what, 0, INTPTR_MAX);
    }
    tspan_ffi_value value;
    if (tsl_value_read(L, index, TSPAN_FFI_PTR, &value)) {
        if (value.type == TSPAN_FFI_I64 || value.type == TSPAN_FFI_U64) {
            return (void *)(intptr_t)value.integer;
        }
        if (value.type == TSPAN_FFI_PTR || value.type == TSPAN_FFI_BYTES ||
            value.type == TSPAN_FFI_BUFFER) {
            return value.pointer;
        }
    }
    tsl_fail_type(L, index, what, "a pointer or an address");
}

tspan_dtype tsl_check_dtype(lua_State *L, int index) {
    tspan_dtype dtype;
    tspan_error error;
    tsl_check(L, tspan_dtype_parse(tsl_check_string(L, index, "`dtype`"), &dtype, &error), &error);
    return dtype;
}

void tsl_check_device(lua_State *L, int index, int32_t *type, int32_t *id) {
    if (!lua_isnoneornil(L, index)) {
        tspan_error error;
        const char *name = tsl_check_string(L, index, "`device`");
        tsl_check(L, tspan_device_parse(name, type, id, &error), &error);
    }
}

tspan_bridge *tsl_check_bridge(lua_State *L, int index) {
    tspan_ffi_value value;
    if (!lua_istable(L, index) || !read_bridge(L, index, &value)) {
        tsl_fail_type(L, index, "the argument", "a bridge");
    }
    return value.pointer;
}

/* ---- To Lua -------------------------------------------------------------------------------- */

static void push_bits(lua_State *L, int64_t bits, bool is_unsigned) {
#if LUA_VERSION_NUM >= 503
    (void)is_unsigned;
    lua_pushinteger(L, bits);
#else
    const int64_t exact = INT64_C(1) << 53;
    if (bits <= exact && bits >= (is_unsigned ? 0 : -exact)) {
        lua_pushnumber(L, (double)bits);
        return;
    }
    tsl_push_reference(L, tsl_state_of(L)->box);
    lua_pushlstring(L, (const char *)&bits, sizeof bits);
    lua_pushboolean(L, is_unsigned);
    lua_call(L, 2, 1);
#endif
}

void tsl_push_integer(lua_State *L, int64_t integer) {
    push_bits(L, integer, false);
}

void tsl_push_integers(lua_State *L, const int64_t *integers, int32_t count) {
    /* They are a tensor's, and any allocation may run a finalizer that closes it. */
    int64_t copy[TSPAN_MAX_NDIM];
    for (int32_t i = 0; i < count; i++) {
        copy[i] = integers[i];
    }
    lua_createtable(L, count, 0);
    for (int32_t i = 0; i < count; i++) {
        tsl_push_integer(L, copy[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

/* A bridge is a table, so that its functions are found as fast as any field. */
void tsl_push_bridge(lua_State *L, tspan_bridge *bridge) {
    tsl_push_reference(L, tsl_state_of(L)->bridges);
    const int bridges = lua_gettop(L);
    lua_pushlightuserdata(L, bridge);
    lua_rawget(L, bridges);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_getfield(L, bridges, "metatable");
        lua_setmetatable(L, -2);
        lua_pushvalue(L, -1);
        lua_pushlightuserdata(L, bridge);
        lua_rawset(L, bridges);
        lua_pushlightuserdata(L, bridge);
        lua_pushvalue(L, -2);
        lua_rawset(L, bridges);
    }
    lua_remove(L, bridges);
}

void tsl_value_push(lua_State *L, const tspan_ffi_value *value) {
    switch (value->type) {
    case TSPAN_FFI_NULL:
        lua_pushnil(L);
        break;
    case TSPAN_FFI_BOOL:
        lua_pushboolean(L, value->integer != 0);
        break;
    case TSPAN_FFI_F64:
        lua_pushnumber(L, value->real);
        break;
    case TSPAN_FFI_PTR:
        lua_pushlightuserdata(L, value->pointer);
        break;
    case TSPAN_FFI_STR:
    case TSPAN_FFI_BYTES:
        lua_pushlstring(L, value->integer > 0 ? value->pointer : "",
                        value->integer > 0 ? (size_t)value->integer : 0);
        break;
    case TSPAN_FFI_BRIDGE:
        tsl_push_bridge(L, value->pointer);
        break;
    default:
        push_bits(L, value->integer, value->type == TSPAN_FFI_U64);
    }
}

static int pointer(lua_State *L) {
    lua_pushlightuserdata(L, tsl_check_pointer(L, 1, "the argument"));
    return 1;
}

static int address(lua_State *L) {
    const void *at = lua_type(L, 1) == LUA_TSTRING ? lua_tostring(L, 1)
                                                   : tsl_check_pointer(L, 1, "the argument");
    tsl_push_integer(L, (intptr_t)at);
    return 1;
}

/* The length of a list; nil for any other value. */
static int list_length(lua_State *L) {
    if (tsl_is_list(L, 1)) {
        tsl_push_integer(L, (int64_t)lua_rawlen(L, 1));
    } else {
        lua_pushnil(L);
    }
    return 1;
}

const luaL_Reg tsl_value_functions[] = {
    {"list_length", list_length}, {"pointer", pointer}, {"address", address}, {0}};
