/* Tensors as DLPack capsules and as CAI tables. */
#include <dlpack/dlpack.h>

#include "binding.h"

/* (a tensor that DLPack can describe, whether to use the unversioned struct) */
static int to_dlpack(lua_State *L) {
    /* So a capsule's finalizer can call the deleter. */
    static const tspan_request request = {.size = sizeof request, .flags = TSPAN_RELEASE_LATER};
    lua_settop(L, 2);
    tsl_handle *capsule = tsl_handle_new(L, TSL_CAPSULE, 0);
    capsule->legacy = lua_toboolean(L, 2);
    tspan_tensor *tensor = tsl_check_tensor(L, 1);
    DLManagedTensor *legacy = NULL;
    DLManagedTensorVersioned *versioned = NULL;
    tspan_error error;
    tsl_check(L,
              capsule->legacy ? tspan_tensor_to_dlpack_legacy(tensor, &request, &legacy, &error)
                              : tspan_tensor_to_dlpack(tensor, &request, &versioned, &error),
              &error);
    capsule->value = (tspan_ffi_value){.type = TSPAN_FFI_PTR,
                                       .integer = tspan_tensor_info(tensor)->stream,
                                       .pointer = legacy ? (void *)legacy : (void *)versioned};
    return 1;
}

void tsl_capsule_delete(const tsl_handle *capsule) {
    if (capsule->legacy) {
        DLManagedTensor *managed = capsule->value.pointer;
        managed->deleter(managed);
    } else {
        DLManagedTensorVersioned *managed = capsule->value.pointer;
        managed->deleter(managed);
    }
}

static int capsule_take(lua_State *L) {
    tsl_handle *capsule = tsl_handle_check(L, 1, TSL_CAPSULE);
    tsl_handle_check_unpinned(L, capsule);
    lua_pushlightuserdata(L, capsule->value.pointer);
    capsule->value = (tspan_ffi_value){0};
    tsl_state_of(L)->close_count++;
    return 1;
}

/* The fields that a Tensor does not have by itself: version, typestr, stream, and whether the
 * strides are given. */
static int to_cai(lua_State *L) {
    const int32_t version =
        lua_isnoneornil(L, 2) ? 0 : (int32_t)tsl_check_integer(L, 2, "CAI `version`", 2, 3);
    tspan_tensor *tensor = tsl_check_tensor(L, 1);
    tspan_cai cai = {.size = sizeof cai};
    tspan_error error;
    tsl_check(L, tspan_tensor_to_cai(tensor, version, &cai, &error), &error);
    lua_pushinteger(L, cai.version);
    lua_pushstring(L, cai.typestr);
    if (cai.stream == TSPAN_STREAM_UNSPECIFIED) {
        lua_pushnil(L);
    } else if (cai.stream == TSPAN_STREAM_HOST) {
        lua_pushboolean(L, false);
    } else {
        tsl_push_integer(L, cai.stream);
    }
    lua_pushboolean(L, cai.strides != NULL);
    return 4;
}

const luaL_Reg tsl_export_functions[] = {
    {"to_dlpack", to_dlpack},
    {"capsule_take", capsule_take},
    {"to_cai", to_cai},
    {0},
};
