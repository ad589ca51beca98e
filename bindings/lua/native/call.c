/* A call from Lua through libtensorspan_ffi, which checks the arguments once they are values. */
#include <stdio.h>
#include <string.h>

#include "binding.h"

#define SCRATCH_VALUES 32 /* longer lists go to Lua's heap */

typedef struct call {
    lua_State *L;
    const tspan_ffi_info *info;
    tspan_ffi_value arguments[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_value *results;
    tspan_ffi_value scratch[SCRATCH_VALUES];
    size_t scratch_used;
    tspan_request *request;
    tsl_callback callbacks[TSPAN_FFI_MAX_PARAMETERS];
    int callback_count;
    int first_result; /* on the stack: a handle for each result that will need one, else nil */
    int pinned;       /* on the stack, if there are callbacks: all that the arguments refer to */
} call;

/* ---- Arguments ----------------------------------------------------------------------------- */

/* Memory that lasts until the call returns. */
static void *allocate(call *c, size_t size) {
    const size_t count = (size + sizeof c->scratch[0] - 1) / sizeof c->scratch[0];
    if (count > SCRATCH_VALUES - c->scratch_used) {
        luaL_checkstack(c->L, LUA_MINSTACK, NULL);
        return lua_newuserdata(c->L, size);
    }
    c->scratch_used += count;
    return &c->scratch[c->scratch_used - count];
}

/* `item` counts from 1 within a list, and is 0 for the argument itself. */
_Noreturn static void fail_argument(const call *c, int position, int item, int index,
                                    const char *wanted) {
    char prefix[32] = "";
    if (item > 0) {
        snprintf(prefix, sizeof prefix, "item %d of ", item);
    }
    const char *name = c->info->arguments[position].name;
    char what[256];
    snprintf(what, sizeof what, "%.100s: %sargument %d%s%.80s%s", c->info->name, prefix,
             position + 1, *name ? " (" : "", name, *name ? ")" : "");
    tsl_fail_type(c->L, index, what, wanted);
}

static void read_list(call *c, int position, tspan_ffi_value *list) {
    lua_State *L = c->L;
    const int32_t type = c->info->arguments[position].item_type;
    const int count = (int)lua_rawlen(L, position + 1);
    tspan_ffi_value *items = allocate(c, (size_t)count * sizeof *items);
    const int top = lua_gettop(L) + 1;
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, position + 1, i + 1);
        if (!tsl_value_read(L, top, type, &items[i])) {
            fail_argument(c, position, i + 1, top, tspan_ffi_type_name(type));
        }
        lua_pop(L, 1);
    }
    *list = (tspan_ffi_value){.type = TSPAN_FFI_LIST, .integer = count, .pointer = items};
}

/* A table stands for a list, or for one of the structs that hold options. */
static bool read_table(call *c, int position, tspan_ffi_value *value) {
    const tspan_ffi_parameter *parameter = &c->info->arguments[position];
    if (parameter->type == TSPAN_FFI_LIST) {
        read_list(c, position, value);
        return true;
    }
    *value = (tspan_ffi_value){.type = TSPAN_FFI_PTR};
    if (strcmp(parameter->detail, "tspan_request") == 0) {
        value->pointer = c->request = allocate(c, sizeof(tspan_request));
        tsl_read_request(c->L, position + 1, c->request);
    } else if (strcmp(parameter->detail, "tspan_channel_options") == 0) {
        value->pointer = allocate(c, sizeof(tspan_channel_options));
        tsl_read_channel_options(c->L, position + 1, value->pointer);
    }
    return value->pointer != NULL;
}

static void check_handle(const call *c, int position) {
    const tspan_ffi_parameter *parameter = &c->info->arguments[position];
    const tsl_handle *handle = lua_touserdata(c->L, position + 1);
    if (handle->kind == TSL_CAPSULE && *parameter->detail &&
        strcmp(parameter->detail,
               handle->legacy ? "DLManagedTensor" : "DLManagedTensorVersioned") != 0) {
        fail_argument(c, position, 0, position + 1, parameter->detail);
    }
    if (!(parameter->flags & TSPAN_FFI_OWNED)) {
        return;
    }
    tsl_handle_check_unpinned(c->L, handle);
    for (int i = 0; i < position; i++) {
        if ((c->info->arguments[i].flags & TSPAN_FFI_OWNED) &&
            lua_rawequal(c->L, i + 1, position + 1)) {
            tsl_fail(c->L, TSPAN_INVALID, "%s takes over arguments %d and %d, so they must differ",
                     c->info->name, i + 1, position + 1);
        }
    }
}

static void read_arguments(call *c) {
    lua_State *L = c->L;
    c->scratch_used = 0;
    c->request = NULL;
    c->callback_count = 0;
    for (int i = 0; i < c->info->argument_count; i++) {
        const int32_t wanted = c->info->arguments[i].type;
        const int type = lua_type(L, i + 1);
        if (type == LUA_TFUNCTION && wanted == TSPAN_FFI_CALLBACK) {
            c->callbacks[c->callback_count++] =
                (tsl_callback){.L = L, .state = tsl_state_of(L), .function = i + 1};
        } else if (type == LUA_TTABLE && read_table(c, i, &c->arguments[i])) {
            continue;
        } else if (!tsl_value_read(L, i + 1, wanted, &c->arguments[i])) {
            fail_argument(c, i, 0, i + 1, tspan_ffi_type_name(wanted));
        } else if (type == LUA_TUSERDATA) {
            check_handle(c, i);
        }
    }
}

/* ---- Callbacks ----------------------------------------------------------------------------- */

/* A callback may close a handle, or empty a list, that the function is still using. */
static void gather_pinned(call *c) {
    lua_State *L = c->L;
    lua_newtable(L);
    c->pinned = lua_gettop(L);
    int count = 0;
    for (int i = 1; i <= c->info->argument_count; i++) {
        if (!lua_istable(L, i)) {
            lua_pushvalue(L, i);
            lua_rawseti(L, c->pinned, ++count);
            continue;
        }
        for (lua_pushnil(L); lua_next(L, i);) {
            lua_rawseti(L, c->pinned, ++count);
        }
    }
}

static void change_pins(const call *c, int change) {
    lua_State *L = c->L;
    for (lua_pushnil(L); lua_next(L, c->pinned); lua_pop(L, 1)) {
        tsl_handle *handle = tsl_handle_test(L, lua_gettop(L));
        if (handle) {
            handle->pins += change;
        }
    }
}

static int32_t open_callbacks(call *c, tspan_error *error) {
    change_pins(c, +1);
    for (int i = 0; i < c->callback_count; i++) {
        tsl_callback *callback = &c->callbacks[i];
        const int position = callback->function - 1;
        const int32_t status =
            tsl_callback_open(callback, c->info->arguments[position].detail, error);
        if (status != TSPAN_OK) {
            return status;
        }
        c->arguments[position] =
            (tspan_ffi_value){.type = TSPAN_FFI_CALLBACK, .pointer = callback->closure};
    }
    return TSPAN_OK;
}

/* Raises a callback's failure, even one that the function could not be told about. */
static void close_callbacks(const call *c) {
    change_pins(c, -1);
    int raised = 0;
    tspan_error error = {.status = TSPAN_OK};
    for (int i = c->callback_count - 1; i >= 0; i--) {
        const tsl_callback *callback = &c->callbacks[i];
        raised = callback->failed ? callback->function : raised;
        if (callback->closure) {
            tspan_ffi_closure_check(callback->closure, &error);
            tspan_ffi_closure_free(callback->closure);
        }
    }
    if (raised) {
        lua_pushvalue(c->L, raised);
        lua_error(c->L);
    }
    tsl_check(c->L, error.status, &error);
}

/* ---- The call ------------------------------------------------------------------------------ */

static void prepare(call *c) {
    lua_State *L = c->L;
    c->first_result = lua_gettop(L) + 1;
    for (int i = 0; i < c->info->result_count; i++) {
        const tsl_kind kind = tsl_kind_of_type(c->info->results[i].type);
        if (kind == TSL_KIND_COUNT) {
            lua_pushnil(L);
        } else {
            tsl_handle_new(L, kind, 0);
        }
    }
    /* Any allocation may run a program's finalizer, which may close a handle that has been read. */
    const tsl_state *state = tsl_state_of(L);
    uint32_t close_count;
    do {
        close_count = state->close_count;
        lua_settop(L, c->first_result + c->info->result_count - 1);
        read_arguments(c);
        if (c->callback_count > 0) {
            gather_pinned(c);
        }
    } while (close_count != state->close_count);
}

/* Passes ownership both ways. Never raises. */
static void settle(const call *c) {
    lua_State *L = c->L;
    for (int i = 0; i < c->info->argument_count; i++) {
        if ((c->info->arguments[i].flags & TSPAN_FFI_OWNED) &&
            lua_type(L, i + 1) == LUA_TUSERDATA) {
            ((tsl_handle *)lua_touserdata(L, i + 1))->value = (tspan_ffi_value){0};
            tsl_state_of(L)->close_count++;
        }
    }
    for (int i = 0; i < c->info->result_count; i++) {
        if (c->info->results[i].flags & TSPAN_FFI_OWNED) {
            ((tsl_handle *)lua_touserdata(L, c->first_result + i))->value = c->results[i];
        }
    }
}

static int32_t invoke(call *c, const tspan_ffi_function *function, tspan_error *error) {
    /* Only the core is known to call a request's stream_release exactly once. */
    tspan_tensor *keeper = NULL;
    if (c->request && c->request->stream_context && !c->info->bridge) {
        keeper = tspan_tensor_retain(c->request->stream_context);
        c->request->stream_release = TSL_RELEASE_TENSOR;
    }
    const int32_t status = tspan_ffi_call(function, c->arguments, c->info->argument_count,
                                          c->results, c->info->result_count, error);
    if (status == TSPAN_OK) {
        settle(c);
    } else {
        tspan_tensor_release(keeper);
    }
    return status;
}

static int push_results(const call *c) {
    const int count = c->info->result_count;
    lua_settop(c->L, c->first_result + count - 1);
    for (int i = 0; i < count; i++) {
        if (!(c->info->results[i].flags & TSPAN_FFI_OWNED) || !c->results[i].type) {
            tsl_value_push(c->L, &c->results[i]);
            lua_replace(c->L, c->first_result + i);
        }
    }
    return count;
}

int tsl_call(lua_State *L) {
    const tsl_handle *handle = lua_touserdata(L, lua_upvalueindex(2));
    const tspan_ffi_function *function = handle->value.pointer;
    if (!function) {
        tsl_fail(L, TSPAN_INVALID, "the function has been finalized");
    }
    tspan_ffi_value results[TSPAN_FFI_MAX_PARAMETERS + 1];
    call c;
    c.L = L;
    c.results = results;
    c.info = tspan_ffi_describe(function);
    tspan_error error;
    if (lua_gettop(L) != c.info->argument_count) {
        tspan_ffi_call(function, NULL, lua_gettop(L), NULL, 0, &error);
        tsl_raise(L, &error);
    }
    if (c.info->result_count > LUA_MINSTACK / 4) {
        luaL_checkstack(L, c.info->result_count + LUA_MINSTACK, NULL);
    }
    tsl_tidy(L);
    prepare(&c);

    int32_t status = c.callback_count > 0 ? open_callbacks(&c, &error) : TSPAN_OK;
    if (status == TSPAN_OK) {
        status = invoke(&c, function, &error);
    }
    if (c.callback_count > 0) {
        close_callbacks(&c);
    }
    tsl_check(L, status, &error);
    return push_results(&c);
}
