/* Lists of tensors in one call of the core. When the core fails, each function returns nil, the
 * error, and the position of the tensor that was the cause, if one was. */
#include "binding.h"

#include "tensorspan_batch.h"

/* Allocates nothing, so no finalizer can close a tensor that it has read. */
static void read_tensors(lua_State *L, int list, int count, tspan_tensor **tensors) {
    const int item = lua_gettop(L) + 1;
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, list, i + 1);
        tensors[i] = tsl_check_tensor(L, item);
        lua_pop(L, 1);
    }
}

static void read_request(lua_State *L, int index, tspan_request *request) {
    const tsl_state *state = tsl_state_of(L);
    uint32_t close_count;
    do {
        close_count = state->close_count;
        tsl_read_request(L, index, request);
    } while (close_count != state->close_count);
}

static int push_failure(lua_State *L, const tspan_error *error, int64_t failed, bool may_copy) {
    lua_pushnil(L);
    tsl_push_error(L, error, may_copy);
    if (failed < 0) {
        return 2;
    }
    tsl_push_integer(L, failed + 1);
    return 3;
}

/* The arrays are parts of one userdata. */
typedef struct batch {
    int count;
    int64_t *first;         /* for each source, the first one that is tied to it */
    tspan_tensor **tensors; /* the sources, and then only the distinct ones */
    void **results;         /* for the distinct ones */
} batch;

/* `failed` counts among all the sources. */
static int32_t hand_over_distinct(const batch *b, tspan_bridge *bridge,
                                  const tspan_request *request, int64_t *failed,
                                  tspan_error *error) {
    int32_t status = tspan_batch_find_ties(b->tensors, b->count, b->first, error);
    if (status != TSPAN_OK) {
        return status;
    }
    int64_t distinct = 0;
    for (int i = 0; i < b->count; i++) {
        if (b->first[i] == i) {
            b->tensors[distinct++] = b->tensors[i];
        }
    }
    int64_t culprit = -1;
    status = bridge ? tspan_batch_export(bridge, b->tensors, distinct, request, b->results,
                                         &culprit, error)
                    : tspan_batch_require(b->tensors, distinct, request,
                                          (tspan_tensor **)b->results, &culprit, error);
    for (int i = 0; culprit >= 0; i++) {
        culprit -= b->first[i] == i;
        *failed = i;
    }
    return status;
}

/* Fills the list of closed handles on top of the stack. Tied sources get the same handle. */
static void fill_handles(lua_State *L, const batch *b, tspan_bridge *bridge) {
    const int32_t type = bridge ? TSPAN_FFI_OBJECT : TSPAN_FFI_TENSOR;
    void **result = b->results;
    for (int i = 0; i < b->count; i++) {
        lua_rawgeti(L, -1, (int)b->first[i] + 1);
        if (b->first[i] == i) {
            ((tsl_handle *)lua_touserdata(L, -1))->value =
                (tspan_ffi_value){.type = type, .pointer = *result++, .bridge = bridge};
        }
        lua_rawseti(L, -2, i + 1);
    }
}

/* (tensors, request, bridge): a list of the bridge's objects or, with no bridge, of tensors. */
static int batch_hand_over(lua_State *L) {
    lua_settop(L, 3);
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    tspan_bridge *bridge = lua_isnil(L, 3) ? NULL : tsl_check_bridge(L, 3);
    tsl_tidy(L);
    batch b = {.count = (int)lua_rawlen(L, 1)};
    b.first = lua_newuserdata(L, (size_t)b.count * (sizeof *b.first + 2 * sizeof(void *)));
    b.tensors = (tspan_tensor **)(b.first + b.count);
    b.results = (void **)(b.tensors + b.count);
    lua_createtable(L, b.count, 0);
    for (int i = 0; i < b.count; i++) {
        tsl_handle_new(L, bridge ? TSL_OBJECT : TSL_TENSOR, 0);
        lua_rawseti(L, -2, i + 1);
    }
    tspan_request request;
    read_request(L, 2, &request);
    read_tensors(L, 1, b.count, b.tensors);
    request.flags |= request.flags & TSPAN_CONVERT ? TSPAN_SAME_KIND : 0;
    request.stream_release =
        tspan_tensor_retain(request.stream_context) ? TSL_RELEASE_TENSOR : NULL;

    int64_t failed = -1;
    tspan_error error;
    if (hand_over_distinct(&b, bridge, &request, &failed, &error) != TSPAN_OK) {
        tspan_tensor_release(request.stream_context);
        return push_failure(L, &error, failed, true);
    }
    fill_handles(L, &b, bridge);
    return 1;
}

/* (sources, destinations, request): true. Of the request, only the stream and the flags count. */
static int batch_copy_into(lua_State *L) {
    for (int index = 1; index <= 3; index++) {
        luaL_checktype(L, index, LUA_TTABLE);
    }
    tsl_tidy(L);
    const int count = (int)lua_rawlen(L, 1);
    tspan_tensor **tensors = lua_newuserdata(L, 2 * (size_t)count * sizeof(void *));
    tspan_request request;
    read_request(L, 3, &request);
    read_tensors(L, 1, count, tensors);
    read_tensors(L, 2, count, tensors + count);
    int64_t failed = -1;
    tspan_error error;
    if (tspan_batch_copy_into(tensors, count, tensors + count, count,
                              request.flags & (TSPAN_CONVERT | TSPAN_NON_BLOCKING), request.stream,
                              &failed, &error) != TSPAN_OK) {
        return push_failure(L, &error, failed, false);
    }
    lua_pushboolean(L, true);
    return 1;
}

const luaL_Reg tsl_batch_functions[] = {
    {"batch_hand_over", batch_hand_over},
    {"batch_copy_into", batch_copy_into},
    {0},
};
