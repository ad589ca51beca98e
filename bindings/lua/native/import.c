/* Tensors from Lua's own memory, from pointers, from DLPack and from CAI. */
#include <inttypes.h>
#include <string.h>

#include "binding.h"

/* An import in the making. */
typedef struct import {
    tsl_handle *result;
    tspan_tensor *tensor;
    tspan_owner owner;
    tspan_error error;
} import;

/* The last step that can raise: from here the import holds the Lua values at `owner` and `stream`,
 * either of which may be nil. */
static void begin(lua_State *L, import *i, int owner, int stream, bool readonly) {
    tsl_tidy(L);
    i->result = tsl_handle_new(L, TSL_TENSOR, 0);
    i->owner = (tspan_owner){.size = sizeof i->owner, .flags = readonly ? TSPAN_READONLY : 0};
    tspan_tensor *keeper;
    i->owner.stream = tsl_check_stream(L, stream, &keeper);
    tsl_lend(L, owner, &i->owner);
    if (keeper) {
        i->owner.stream_context = tspan_tensor_retain(keeper);
        i->owner.stream_release = TSL_RELEASE_TENSOR;
    }
}

static int finish(lua_State *L, const import *i, int32_t status) {
    if (status != TSPAN_OK) {
        if (i->owner.release) {
            i->owner.release(i->owner.context);
        }
        tspan_tensor_release(i->owner.stream_context);
        tsl_raise(L, &i->error);
    }
    tsl_handle_set_tensor(i->result, i->tensor);
    return 1;
}

/* ---- Native memory ------------------------------------------------------------------------- */

typedef struct layout {
    int32_t ndim;
    const int64_t *strides; /* NULL for row-major */
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t given_strides[TSPAN_MAX_NDIM];
} layout;

static void read_strides(lua_State *L, int index, layout *to) {
    to->strides = NULL;
    if (lua_isnil(L, index)) {
        return;
    }
    const int32_t count = tsl_check_integers(L, index, "`strides`", to->given_strides);
    if (count != to->ndim) {
        tsl_fail(L, TSPAN_INVALID, "`shape` has %" PRId32 " axes, but `strides` has %" PRId32,
                 to->ndim, count);
    }
    to->strides = to->given_strides;
}

static tspan_buffer describe(const layout *from, void *data, tspan_dtype dtype) {
    return (tspan_buffer){.size = sizeof(tspan_buffer),
                          .ndim = from->ndim,
                          .data = data,
                          .shape = from->shape,
                          .strides = from->strides,
                          .dtype = dtype};
}

/* The core has checked that none of this overflows. */
static bool lies_within(const tspan_info *info, int64_t before, int64_t after) {
    int64_t low = 0;
    int64_t high = info->item_size;
    for (int32_t axis = 0; info->count > 0 && axis < info->ndim; axis++) {
        const int64_t reach = (info->shape[axis] - 1) * info->strides[axis];
        *(reach < 0 ? &low : &high) += reach;
    }
    return info->count == 0 || (low >= -before && high <= after);
}

/* (memory, options, the type of its items if they have one) */
static int from_memory(lua_State *L) {
    enum { DTYPE, SHAPE, STRIDES, OFFSET, READONLY };
    static const char *const names[] = {"dtype", "shape", "strides", "offset", "readonly", NULL};
    lua_settop(L, 4);
    tspan_ffi_value memory;
    if (!tsl_value_read(L, 1, TSPAN_FFI_BYTES, &memory) ||
        (memory.type != TSPAN_FFI_STR && memory.type != TSPAN_FFI_BYTES &&
         memory.type != TSPAN_FFI_BUFFER)) {
        tsl_fail_type(L, 1, "the source", "a Tensor, an Object, a Buffer, a string or a C array");
    }
    const int first = tsl_options_push(L, 2, names);
    const int named = lua_isnil(L, first + DTYPE) ? 3 : first + DTYPE;
    const tspan_dtype dtype = lua_isnil(L, named) ? TSPAN_UINT8 : tsl_check_dtype(L, named);
    const int64_t offset =
        lua_isnil(L, first + OFFSET)
            ? 0
            : tsl_check_integer(L, first + OFFSET, "`offset`", 0, memory.integer);
    const int64_t rest = memory.integer - offset;
    layout given;
    if (!lua_isnil(L, first + SHAPE)) {
        given.ndim = tsl_check_integers(L, first + SHAPE, "`shape`", given.shape);
    } else if (rest % tspan_dtype_size(dtype) == 0) {
        given.ndim = 1;
        given.shape[0] = rest / tspan_dtype_size(dtype);
    } else {
        tsl_fail(L, TSPAN_INVALID, "%" PRId64 " bytes are no whole number of items; give a `shape`",
                 rest);
    }
    read_strides(L, first + STRIDES, &given);
    const bool readonly = tsl_check_boolean(L, first + READONLY, "`readonly`");

    const tspan_buffer buffer = describe(&given, (char *)memory.pointer + offset, dtype);
import i;
    begin(L, &i, 1, 4, readonly || memory.type != TSPAN_FFI_BUFFER);
    finish(L, &i, tspan_tensor_from_buffer(&buffer, &i.owner, &i.tensor, &i.error));
    if (!lies_within(tspan_tensor_info(i.tensor), offset, rest)) {
        tspan_ffi_value_release(&i.result->value);
        tsl_fail(L, TSPAN_INVALID,
                 "the `shape`, `strides` and `offset` reach outside the source's %" PRId64 " bytes",
                 memory.integer);
    }
    return 1;
}

static int from_pointer(lua_State *L) {
    enum { DTYPE, SHAPE, STRIDES, READONLY, DEVICE, STREAM, OWNER };
    static const char *const names[] = {"dtype",  "shape",  "strides", "readonly",
                                        "device", "stream", "owner",   NULL};
    lua_settop(L, 2);
    void *data = tsl_check_pointer(L, 1, "the source");
    const int first = tsl_options_push(L, 2, names);
    layout given;
    given.ndim = tsl_check_integers(L, first + SHAPE, "`shape`", given.shape);
    read_strides(L, first + STRIDES, &given);
    tspan_buffer buffer = describe(&given, data, tsl_check_dtype(L, first + DTYPE));
    tsl_check_device(L, first + DEVICE, &buffer.device_type, &buffer.device_id);
    /* With no other owner the source is held, which is enough if it is a Buffer or a C array. */
    const int owner =
        lua_isnil(L, first + OWNER) && lua_type(L, 1) >= LUA_TUSERDATA ? 1 : first + OWNER;
import i;
    begin(L, &i, owner, first + STREAM, tsl_check_boolean(L, first + READONLY, "`readonly`"));
    return finish(L, &i, tspan_tensor_from_buffer(&buffer, &i.owner, &i.tensor, &i.error));
}

/* ---- DLPack -------------------------------------------------------------------------------- */

static int from_dlpack(lua_State *L) {
    enum { STREAM, LEGACY };
    static const char *const names[] = {"stream", "legacy", NULL};
    lua_settop(L, 3);
    const int first = tsl_options_push(L, 2, names);
    bool legacy = tsl_check_boolean(L, first + LEGACY, "`legacy`");
    tsl_handle *capsule =
        lua_type(L, 1) == LUA_TUSERDATA ? tsl_handle_check(L, 1, TSL_CAPSULE) : NULL;
    void *managed = capsule ? NULL : tsl_check_pointer(L, 1, "the source");
    if (capsule) {
        tsl_handle_check_unpinned(L, capsule);
    }
import i;
    begin(L, &i, 3, first + STREAM, false);
    if (capsule) {
        managed = capsule->value.pointer;
        legacy = capsule->legacy;
        i.owner.stream = i.owner.stream ? i.owner.stream : capsule->value.integer;
    }
    finish(L, &i,
           legacy ? tspan_tensor_from_dlpack_legacy(managed, &i.owner, &i.tensor, &i.error)
                  : tspan_tensor_from_dlpack(managed, &i.owner, &i.tensor, &i.error));
    if (capsule) {
        capsule->value = (tspan_ffi_value){0};
        tsl_state_of(L)->close_count++;
    }
    return 1;
}

/* ---- The CUDA Array Interface -------------------------------------------------------------- */

static int push_field(lua_State *L, const char *name) {
    lua_getfield(L, 1, name);
    return lua_gettop(L);
}

static void read_cai_data(lua_State *L, tspan_cai *cai) {
    const int data = push_field(L, "data");
    if (!lua_istable(L, data)) {
        tsl_fail_type(L, data, "CAI `data`", "{address, readonly}");
    }
    lua_rawgeti(L, data, 1);
    lua_rawgeti(L, data, 2);
    cai->data = tsl_check_pointer(L, data + 1, "the address in CAI `data`");
    cai->readonly = tsl_check_boolean(L, data + 2, "the flag in CAI `data`");
}

static void read_cai_type(lua_State *L, tspan_cai *cai) {
    const char *typestr = tsl_check_string(L, push_field(L, "typestr"), "CAI `typestr`");
    const size_t size = strlen(typestr) + 1;
    if (size > sizeof cai->typestr) {
        tsl_fail(L, TSPAN_INVALID, "CAI `typestr` is \"%.100s\", which is too long", typestr);
    }
    memcpy(cai->typestr, typestr, size);
    const int dtype = push_field(L, "dtype");
    cai->dtype = lua_isnil(L, dtype) ? 0 : tsl_check_dtype(L, dtype);
}

/* A table has no None that differs from an absent key, so false stands for it. */
static tspan_stream read_cai_stream(lua_State *L) {
    const int stream = push_field(L, "stream");
    if (!lua_toboolean(L, stream)) {
        return lua_isnil(L, stream) ? TSPAN_STREAM_UNSPECIFIED : TSPAN_STREAM_HOST;
    }
    return tsl_check_integer(L, stream, "CAI `stream`", 1, INT64_MAX);
}

static int from_cai(lua_State *L) {
    enum { STREAM, OWNER };
    static const char *const names[] = {"stream", "owner", NULL};
    if (!lua_istable(L, 1)) {
        tsl_fail_type(L, 1, "the interface", "a table");
    }
    lua_settop(L, 2);
    const int first = tsl_options_push(L, 2, names);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    layout given;
    given.ndim = tsl_check_integers(L, push_field(L, "shape"), "CAI `shape`", given.shape);
    read_strides(L, push_field(L, "strides"), &given);
    tspan_cai cai = {
        .size = sizeof cai, .shape = given.shape, .strides = given.strides, .ndim = given.ndim};
    cai.version = (int32_t)tsl_check_integer(L, push_field(L, "version"), "CAI `version`", 0, 3);
    cai.mask = lua_toboolean(L, push_field(L, "mask")) ? &cai : NULL;
    cai.stream = read_cai_stream(L);
    read_cai_data(L, &cai);
    read_cai_type(L, &cai);
import i;
    begin(L, &i, first + OWNER, first + STREAM, false);
    return finish(L, &i, tspan_tensor_from_cai(&cai, &i.owner, &i.tensor, &i.error));
}

const luaL_Reg tsl_import_functions[] = {
    {"from_memory", from_memory},
    {"from_pointer", from_pointer},
    {"from_dlpack", from_dlpack},
    {"from_cai", from_cai},
    {0},
};
