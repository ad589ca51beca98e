/* A tensor's fields. */
#include "binding.h"

static const tspan_info *info_of(lua_State *L) {
    return tspan_tensor_info(tsl_check_tensor(L, 1));
}

static int shape(lua_State *L) {
    const tspan_info *info = info_of(L);
    tsl_push_integers(L, info->shape, info->ndim);
    return 1;
}

static int strides(lua_State *L) {
    const tspan_info *info = info_of(L);
    tsl_push_integers(L, info->strides, info->ndim);
    return 1;
}

static int dtype(lua_State *L) {
    char name[TSPAN_NAME_SIZE];
    tspan_error error;
    tsl_check(L, tspan_dtype_name(info_of(L)->dtype, name, &error), &error);
    lua_pushstring(L, name);
    return 1;
}

static int device(lua_State *L) {
    const tspan_info *info = info_of(L);
    char name[TSPAN_NAME_SIZE];
    tspan_error error;
    tsl_check(L, tspan_device_name(info->device_type, info->device_id, name, &error), &error);
    lua_pushstring(L, name);
    return 1;
}

static int data_ptr(lua_State *L) {
    tsl_push_integer(L, (intptr_t)info_of(L)->data);
    return 1;
}

static int ndim(lua_State *L) {
    lua_pushinteger(L, info_of(L)->ndim);
    return 1;
}

static int size(lua_State *L) {
    tsl_push_integer(L, info_of(L)->count);
    return 1;
}

static int nbytes(lua_State *L) {
    tsl_push_integer(L, info_of(L)->nbytes);
    return 1;
}

static int readonly(lua_State *L) {
    lua_pushboolean(L, (info_of(L)->flags & TSPAN_READONLY) != 0);
    return 1;
}

static int stream(lua_State *L) {
    lua_settop(L, 1);
    tsl_push_stream(L, 1);
    return 1;
}

/* The description is read anew after each allocation, whose finalizers may close the tensor. */
static int lod(lua_State *L) {
    const int32_t levels = info_of(L)->lod_levels;
    if (levels == 0) {
        lua_pushnil(L);
        return 1;
    }
    lua_createtable(L, levels, 0);
    int64_t position = 0;
    for (int32_t level = 0; level < levels; level++) {
        lua_newtable(L);
        for (int i = 0; i < info_of(L)->lod_sizes[level]; i++) {
            tsl_push_integer(L, info_of(L)->lod_offsets[position++]);
            lua_rawseti(L, -2, i + 1);
        }
        lua_rawseti(L, -2, level + 1);
    }
    return 1;
}

static int length(lua_State *L) {
    const tspan_info *info = info_of(L);
    if (info->ndim == 0) {
        tsl_fail(L, TSPAN_INVALID, "a tensor with no axes has no length; read it with get()");
    }
    tsl_push_integer(L, info->shape[0]);
    return 1;
}

const luaL_Reg tsl_tensor_functions[] = {
    {"tensor_shape", shape},
    {"tensor_strides", strides},
    {"tensor_dtype", dtype},
    {"tensor_device", device},
    {"tensor_data_ptr", data_ptr},
    {"tensor_ndim", ndim},
    {"tensor_size", size},
    {"tensor_nbytes", nbytes},
    {"tensor_readonly", readonly},
    {"tensor_stream", stream},
    {"tensor_length", length},
    {"tensor_lod", lod},
    {0},
};
