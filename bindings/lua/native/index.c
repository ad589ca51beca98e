/* Checked access to a tensor's items, with indices from 1. The tensor is the first argument. */
#include <inttypes.h>
#include <string.h>

#include "binding.h"

#define ENCODINGS (TSPAN_BYTESWAPPED | TSPAN_CONJUGATED | TSPAN_NEGATED)

/* The description, once the host may touch the memory. */
static const tspan_info *reach(lua_State *L, bool writing) {
    tspan_tensor *tensor = tsl_check_tensor(L, 1);
    const tspan_info *info = tspan_tensor_info(tensor);
    if (info->device_type == TSPAN_CUDA) {
        tsl_fail(L, TSPAN_REFUSED, "the tensor is on cuda:%" PRId32 "; copy it to \"cpu\" first",
                 info->device_id);
    }
    if (writing && (info->flags & TSPAN_READONLY)) {
        tsl_fail(L, TSPAN_REFUSED, "the tensor is read-only; write to a copy");
    }
    tsl_item_check_dtype(L, info->dtype);
    if (info->device_type != TSPAN_CPU || info->stream != TSPAN_STREAM_HOST ||
        (info->flags & ENCODINGS)) {
        /* The core waits for pending work and non-blocking copies, or refuses an encoding. */
        static const tspan_request host = {.size = sizeof host, .stream = TSPAN_STREAM_HOST};
        tspan_tensor *ready;
        tspan_error error;
        if (tspan_tensor_require(tensor, &host, &ready, &error) != TSPAN_OK) {
            tsl_push_error(L, &error, false);
            lua_error(L);
        }
        tspan_tensor_release(ready);
    }
    return info;
}

/* ---- One item ------------------------------------------------------------------------------ */

/* Takes plain numbers only, so that no Lua code runs while the caller holds `info`. */
static int64_t offset_on_axis(lua_State *L, int index, const tspan_info *info, int32_t axis) {
    if (lua_type(L, index) != LUA_TNUMBER) {
        tsl_fail_type(L, index, "an index", "a number");
    }
    return (tsl_check_integer(L, index, "the index", 1, info->shape[axis]) - 1) *
           info->strides[axis];
}

/* The indices are the `count` arguments after the tensor. */
static char *locate(lua_State *L, const tspan_info *info, int count) {
    if (count != info->ndim) {
        tsl_fail(L, TSPAN_INVALID, "the tensor takes %" PRId32 " %s, not %d", info->ndim,
                 info->ndim == 1 ? "index" : "indices", count);
    }
    int64_t offset = 0;
    for (int32_t axis = 0; axis < count; axis++) {
        offset += offset_on_axis(L, axis + 2, info, axis);
    }
    return (char *)info->data + offset;
}

static void push_item(lua_State *L, const tspan_info *info, const char *at) {
    tsl_item item;
    memcpy(item.bytes, at, (size_t)info->item_size);
    tsl_item_push(L, item, info->dtype);
}

static int get(lua_State *L) {
    const tspan_info *info = reach(L, false);
    push_item(L, info, locate(L, info, lua_gettop(L) - 1));
    return 1;
}

static int set(lua_State *L) {
    const int value = lua_gettop(L);
    const tspan_dtype dtype = tspan_tensor_info(tsl_check_tensor(L, 1))->dtype;
    tsl_item_check_dtype(L, dtype);
    const tsl_item item = tsl_item_read(L, value, dtype);
    const tspan_info *info = reach(L, true);
    memcpy(locate(L, info, value - 2), item.bytes, (size_t)info->item_size);
    tspan_tensor_mark_written(tsl_check_tensor(L, 1));
    return 0;
}

/* tensor[i]: an item, or a view of the axes that remain. */
static int at(lua_State *L) {
    lua_settop(L, 2);
    return tspan_tensor_info(tsl_check_tensor(L, 1))->ndim <= 1 ? get(L)
                                                                : tsl_push_selection(L, 0, 2);
}

/* ---- All items ----------------------------------------------------------------------------- */

/* Pushes a handle of its own, which no finalizer that runs during the walk can close. */
static tsl_handle *begin_walk(lua_State *L, bool writing, const tspan_info **info) {
    luaL_checkstack(L, TSPAN_MAX_NDIM + LUA_MINSTACK, NULL);
    tsl_handle *handle = tsl_handle_new(L, TSL_TENSOR, 0);
    *info = reach(L, writing);
    tsl_handle_set_tensor(handle, tspan_tensor_retain(tsl_check_tensor(L, 1)));
    return handle;
}

static int axis_length(lua_State *L, const tspan_info *info, int32_t axis) {
    if (info->shape[axis] > INT32_MAX) {
        tsl_fail(L, TSPAN_REFUSED, "axis %" PRId32 " is too long for a table", axis + 1);
    }
    return (int)info->shape[axis];
}

static void push_axis(lua_State *L, const tspan_info *info, int32_t axis, int64_t offset) {
    if (axis == info->ndim) {
        push_item(L, info, (const char *)info->data + offset);
        return;
    }
    const int length = axis_length(L, info, axis);
    lua_createtable(L, length, 0);
    for (int i = 0; i < length; i++) {
        push_axis(L, info, axis + 1, offset + i * info->strides[axis]);
        lua_rawseti(L, -2, i + 1);
    }
}

static int totable(lua_State *L) {
    const tspan_info *info;
    lua_settop(L, 1);
    tsl_handle *walk = begin_walk(L, false, &info);
    push_axis(L, info, 0, 0);
    tspan_ffi_value_release(&walk->value);
    return 1;
}

/* Writes, and pops, the value on top of the stack. */
static void fill_axis(lua_State *L, const tspan_info *info, int32_t axis, int64_t offset) {
    const int top = lua_gettop(L);
    if (axis == info->ndim) {
        const tsl_item item = tsl_item_read(L, top, info->dtype);
        memcpy((char *)info->data + offset, item.bytes, (size_t)info->item_size);
    } else {
        const int length = axis_length(L, info, axis);
        if (!lua_istable(L, top) || lua_rawlen(L, top) != (size_t)length) {
            tsl_fail(L, TSPAN_INVALID, "every value at depth %" PRId32 " must be a list of %d",
                     axis + 1, length);
        }
        for (int i = 0; i < length; i++) {
            lua_rawgeti(L, top, i + 1);
            fill_axis(L, info, axis + 1, offset + i * info->strides[axis]);
        }
    }
    lua_pop(L, 1);
}

static int fill(lua_State *L) {
    const tspan_info *info;
    lua_settop(L, 2);
    tsl_handle *walk = begin_walk(L, true, &info);
    tspan_tensor_mark_written(walk->value.pointer); /* first, since a bad value ends it midway */
    lua_pushvalue(L, 2);
    fill_axis(L, info, 0, 0);
    tspan_ffi_value_release(&walk->value);
    return 0;
}

/* The bytes of a row-major tensor that no finalizer can reach. */
static int bytes(lua_State *L) {
    const tspan_info *info = reach(L, false);
    luaL_argcheck(L, info->flags & TSPAN_ROW_MAJOR, 1, "not row-major");
    lua_pushlstring(L, info->data ? info->data : "", (size_t)info->nbytes);
    return 1;
}

const luaL_Reg tsl_index_functions[] = {
    {"tensor_get", get},
    {"tensor_set", set},
    {"tensor_at", at},
    {"tensor_totable", totable},
    {"tensor_fill", fill},
    {"tensor_bytes", bytes},
    {0},
};
