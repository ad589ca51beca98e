/* Streams, and what keeps them alive. */
#include <string.h>

#include "binding.h"

tspan_stream tsl_check_stream(lua_State *L, int index, tspan_tensor **keeper) {
    static const struct {
        const char *name;
        tspan_stream stream;
    } named[] = {
        {"host", TSPAN_STREAM_HOST},
        {"legacy", TSPAN_STREAM_LEGACY},
        {"per_thread", TSPAN_STREAM_PER_THREAD},
        {"unordered", TSPAN_STREAM_UNORDERED},
    };
    *keeper = NULL;
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
        return TSPAN_STREAM_UNSPECIFIED;
    case LUA_TUSERDATA: {
        const tsl_handle *handle = tsl_handle_check(L, index, TSL_STREAM);
        *keeper = handle->value.pointer;
        return handle->value.integer;
    }
    case LUA_TSTRING:
        for (size_t i = 0; i < sizeof named / sizeof named[0]; i++) {
            if (strcmp(lua_tostring(L, index), named[i].name) == 0) {
                return named[i].stream;
            }
        }
        tsl_fail(L, TSPAN_INVALID,
                 "no stream is named \"%.100s\"; the names are host, legacy, per_thread and "
                 "unordered",
                 lua_tostring(L, index));
    default:
        return tspan_stream_from_cuda(tsl_check_pointer(L, index, "a stream's handle"));
    }
}

static void set_stream(tsl_handle *handle, tspan_stream stream, int32_t device_id) {
    handle->value = (tspan_ffi_value){.type = TSPAN_FFI_STREAM, .integer = stream};
    handle->device_id = device_id;
}

void tsl_push_stream(lua_State *L, int index) {
    tsl_handle *handle = tsl_handle_new(L, TSL_STREAM, 0);
    tspan_tensor *tensor = tsl_check_tensor(L, index);
    const tspan_info *info = tspan_tensor_info(tensor);
    set_stream(handle, info->stream, info->stream_device_id);
    if (info->stream > TSPAN_STREAM_PER_THREAD) {
        handle->value.pointer = tspan_tensor_retain(tensor);
    }
}

/* Gives `owner` to a tensor with no items, as the stream's keeper. */
static void keep(lua_State *L, tsl_handle *handle, const tspan_owner *owner) {
    static const int64_t length = 0;
    static const tspan_buffer nothing = {
        .size = sizeof nothing, .ndim = 1, .shape = &length, .dtype = TSPAN_UINT8};
    if (!owner->release) {
        return;
    }
    tspan_tensor *keeper;
    tspan_error error;
    if (tspan_tensor_from_buffer(&nothing, owner, &keeper, &error) != TSPAN_OK) {
        owner->release(owner->context);
        tsl_raise(L, &error);
    }
    handle->value.pointer = keeper;
}

static int stream_new(lua_State *L) {
    enum { DEVICE, OWNER };
    static const char *const names[] = {"device", "owner", NULL};
    lua_settop(L, 2);
    if (lua_isnil(L, 1) || lua_type(L, 1) == LUA_TUSERDATA) {
        tsl_fail_type(L, 1, "the stream", "a CUDA stream's handle or a name");
    }
    const int first = tsl_options_push(L, 2, names);
    int32_t device_type;
    int32_t device_id = 0;
    tsl_check_device(L, first + DEVICE, &device_type, &device_id);
    tsl_handle *handle = tsl_handle_new(L, TSL_STREAM, 0);
    tspan_tensor *none;
    set_stream(handle, tsl_check_stream(L, 1, &none), device_id);
    tspan_owner owner = {.size = sizeof owner};
    tsl_lend(L, first + OWNER, &owner);
    keep(L, handle, &owner);
    return 1;
}

static int stream_current(lua_State *L) {
    tspan_bridge *bridge = tsl_check_bridge(L, 1);
    int32_t device_type = 0;
    int32_t device_id = 0;
    tsl_check_device(L, 2, &device_type, &device_id);
    tsl_tidy(L);
    tsl_handle *handle = tsl_handle_new(L, TSL_STREAM, 0);
    tspan_stream_info info = {.size = sizeof info};
    tspan_error error;
    tsl_check(L, tspan_bridge_current_stream(bridge, device_type, device_id, &info, &error),
              &error);
    set_stream(handle, info.stream, info.device_id);
    keep(L, handle,
         &(tspan_owner){
             .size = sizeof(tspan_owner), .context = info.context, .release = info.release});
    return 1;
}

/* The tspan_stream of anything that names a stream, and its device's id. */
static int stream_unpack(lua_State *L) {
    tspan_tensor *keeper;
    const tspan_stream stream = tsl_check_stream(L, 1, &keeper);
    const tsl_handle *handle = tsl_handle_test(L, 1);
    tsl_push_integer(L, stream);
    if (handle) {
        lua_pushinteger(L, handle->device_id);
    }
    return handle ? 2 : 1;
}

const luaL_Reg tsl_stream_functions[] = {
    {"stream_new", stream_new},
    {"stream_current", stream_current},
    {"stream_unpack", stream_unpack},
    {0},
};
