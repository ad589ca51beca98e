/* A call from Lua through libtensorspan_ffi, which checks the arguments once they are values. */
#include <stdio.h>
#include <string.h>

#include "binding.h"

#define SCRATCH_VALUES 32 /* longer lists go to Lua's heap */
#define DEEPEST_LIST 16   /* more than libtensorspan_ffi takes, and an end to a cycle */
#define RESULT_CAPACITY (TSPAN_FFI_MAX_PARAMETERS + 1)

typedef struct call {
    lua_State *L;
    const tspan_ffi_info *info;
    const tsl_call_options *given;
    tspan_ffi_options options;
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

/* Lists nest only among the arguments of a variadic function. */
static void read_list(call *c, int position, int index, int count, int depth,
                      tspan_ffi_value *list) {
    lua_State *L = c->L;
    const int32_t type = c->info->arguments[position].item_type;
    tspan_ffi_value *items = allocate(c, (size_t)count * sizeof *items);
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, index, i + 1);
        const int top = lua_gettop(L);
        if (type == TSPAN_FFI_ANY && depth < DEEPEST_LIST && tsl_is_list(L, top)) {
            luaL_checkstack(L, LUA_MINSTACK, NULL);
            read_list(c, position, top, (int)lua_rawlen(L, top), depth + 1, &items[i]);
        } else if (!tsl_value_read(L, top, type, &items[i])) {
            fail_argument(c, position, i + 1, top,
                          type == TSPAN_FFI_ANY ? "a tensor, a plain value or a list of those"
                                                : tspan_ffi_type_name(type));
        }
        lua_remove(L, top);
    }
    *list = (tspan_ffi_value){.type = TSPAN_FFI_LIST, .integer = count, .pointer = items};
}

static void push_output(const call *c, int number) {
    if (lua_istable(c->L, c->given->outputs)) {
        lua_rawgeti(c->L, c->given->outputs, number + 1);
    } else {
        lua_pushvalue(c->L, c->given->outputs);
    }
}

static void read_outputs(call *c) {
    lua_State *L = c->L;
    const int index = c->given->outputs;
    const int count = lua_istable(L, index) ? (int)lua_rawlen(L, index) : 1;
    tspan_ffi_value *outputs = allocate(c, (size_t)count * sizeof *outputs);
    for (int i = 0; i < count; i++) {
        push_output(c, i);
        if (!tsl_value_read(L, lua_gettop(L), TSPAN_FFI_TENSOR, &outputs[i])) {
            tsl_fail_type(L, lua_gettop(L), "`out`", "a tensor or a list of tensors");
        }
        lua_pop(L, 1);
    }
    c->options.outputs = outputs;
    c->options.output_count = count;
}

/* A table stands for a list, or for one of the structs that hold options. */
static bool read_table(call *c, int position, tspan_ffi_value *value) {
    const tspan_ffi_parameter *parameter = &c->info->arguments[position];
    if (parameter->type == TSPAN_FFI_LIST) {
        const int count = c->info->flags & TSPAN_FFI_VARIADIC ? c->given->variadic_count
                                                              : (int)lua_rawlen(c->L, position + 1);
        read_list(c, position, position + 1, count, 0, value);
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
        } else if ((c->info->arguments[i].flags & TSPAN_FFI_ARRAY) &&
                   (c->arguments[i].type == TSPAN_FFI_BUFFER ||
                    c->arguments[i].type == TSPAN_FFI_BYTES)) {
            fail_argument(c, i, 0, i + 1, "a tensor, which tensorspan.view makes of memory");
        } else if (type == LUA_TUSERDATA) {
            check_handle(c, i);
        }
    }
    if (c->given->outputs) {
        read_outputs(c);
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
        if (c->info->flags & TSPAN_FFI_VARIADIC) {
            const size_t size = RESULT_CAPACITY * sizeof *c->results;
            c->results = (tspan_ffi_value *)(tsl_handle_new(L, TSL_RESULT, size) + 1);
        } else if (kind == TSL_KIND_COUNT) {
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
            tsl_handle *handle = lua_touserdata(L, c->first_result + i);
            handle->value = c->results[i];
            if (handle->kind == TSL_TENSOR && handle->value.type == TSPAN_FFI_OBJECT) {
                /* An `out array` is an object if the first array is. */
                handle->kind = TSL_OBJECT;
                tsl_push_reference(L, tsl_state_of(L)->metatables[TSL_OBJECT]);
                lua_setmetatable(L, c->first_result + i);
            }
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
    const int32_t status = tspan_ffi_call_with(function, c->arguments, c->info->argument_count,
                                               c->results, RESULT_CAPACITY, &c->options, error);
    if (status == TSPAN_OK) {
        settle(c);
    } else {
        tspan_tensor_release(keeper);
    }
    return status;
}

/* Pushes a variadic function's result, and takes from it what needs a handle. */
static void push_any(lua_State *L, tspan_ffi_value *value) {
    const tsl_kind kind = tsl_kind_of_type(value->type);
    if (kind != TSL_KIND_COUNT) {
        tsl_handle_new(L, kind, 0)->value = *value;
        *value = (tspan_ffi_value){0};
    } else if (value->type == TSPAN_FFI_LIST) {
        luaL_checkstack(L, LUA_MINSTACK, NULL);
        lua_createtable(L, (int)value->integer, 0);
        for (int i = 0; i < value->integer; i++) {
            push_any(L, (tspan_ffi_value *)value->pointer + i);
            lua_rawseti(L, -2, i + 1);
        }
    } else {
        tsl_value_push(L, value);
    }
}

static int push_results(const call *c) {
    const int count = c->info->result_count;
    lua_settop(c->L, c->first_result + count - 1);
    if (c->info->flags & TSPAN_FFI_VARIADIC) {
        push_any(c->L, &((tsl_handle *)lua_touserdata(c->L, c->first_result))->value);
        return 1;
    }
    for (int i = 0, output = 0; i < count; i++) {
        if (c->given->outputs && (c->info->results[i].flags & TSPAN_FFI_ARRAY)) {
            push_output(c, output++);
            lua_replace(c->L, c->first_result + i);
        } else if (!(c->info->results[i].flags & TSPAN_FFI_OWNED) || !c->results[i].type) {
            tsl_value_push(c->L, &c->results[i]);
            lua_replace(c->L, c->first_result + i);
        }
    }
    return count;
}

static bool may_copy(const tspan_ffi_info *info) {
    bool found = false;
    for (int i = 0; i < info->argument_count; i++) {
        found |= strcmp(info->arguments[i].detail, "tspan_request") == 0;
    }
    return found;
}

int tsl_call_with(lua_State *L, const tspan_ffi_function *function,
                  const tsl_call_options *options) {
    tspan_ffi_value results[RESULT_CAPACITY];
    call c;
    c.L = L;
    c.given = options;
    c.options = (tspan_ffi_options){.size = sizeof c.options, .flags = options->flags};
    c.results = results;
    c.info = tspan_ffi_describe(function);
    tspan_error error;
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
    if (status != TSPAN_OK) {
        tsl_push_error(L, &error, may_copy(c.info));
        return lua_error(L);
    }
    return push_results(&c);
}

int tsl_call(lua_State *L) {
    const tsl_handle *handle = lua_touserdata(L, lua_upvalueindex(2));
    const tspan_ffi_function *function = handle->value.pointer;
    if (!function) {
        tsl_fail(L, TSPAN_INVALID, "the function has been finalized");
    }
    if (lua_gettop(L) != tspan_ffi_describe(function)->argument_count) {
        tspan_error error;
        tspan_ffi_call(function, NULL, lua_gettop(L), NULL, 0, &error);
        tsl_raise(L, &error);
    }
    return tsl_call_with(L, function, &(const tsl_call_options){0});
}
