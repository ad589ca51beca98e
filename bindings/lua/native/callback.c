/* Lua functions as C callbacks, for the length of one call and on its thread. */
#include <stdio.h>

#include "binding.h"

typedef struct invocation {
    const tspan_ffi_value *arguments;
    int32_t argument_count;
    tspan_ffi_value *results;
    int32_t result_count;
} invocation;

/* Runs in protected mode, with the invocation and the program's function on the stack. */
int tsl_callback_run(lua_State *L) {
    const invocation *call = lua_touserdata(L, 1);
    luaL_checkstack(L, call->argument_count + call->result_count + LUA_MINSTACK, NULL);
    for (int32_t i = 0; i < call->argument_count; i++) {
        const tspan_ffi_value *argument = &call->arguments[i];
        if (argument->type == TSPAN_FFI_TENSOR) {
            tsl_handle *handle = tsl_handle_new(L, TSL_TENSOR, 0);
            tsl_handle_set_tensor(handle, tspan_tensor_retain(argument->pointer));
        } else {
            tsl_value_push(L, argument);
        }
    }
    lua_call(L, call->argument_count, call->result_count);
    for (int32_t i = 0; i < call->result_count; i++) {
        /* A string or a handle could be collected as soon as this returns. */
        const int type = lua_type(L, i + 2);
        if (type == LUA_TSTRING || type == LUA_TUSERDATA ||
            !tsl_value_read(L, i + 2, TSPAN_FFI_NULL, &call->results[i])) {
            tsl_fail_type(L, i + 2, "a callback's result", "a number or a pointer");
        }
    }
    return 0;
}

static int32_t handle(void *context, const tspan_ffi_value *arguments, int32_t argument_count,
                      tspan_ffi_value *results, int32_t result_count, tspan_error *error) {
    tsl_callback *callback = context;
    lua_State *L = callback->L;
    if (!callback->failed) {
        invocation call = {arguments, argument_count, results, result_count};
        tsl_push_reference(L, callback->state->run_callback);
        lua_pushlightuserdata(L, &call);
        lua_pushvalue(L, callback->function);
        if (lua_pcall(L, 2, 0, 0) == 0) {
            return TSPAN_OK;
        }
        lua_replace(L, callback->function);
        callback->failed = true;
    }
    snprintf(error->message, sizeof error->message, "a Lua callback raised an error");
    return TSPAN_FRAMEWORK;
}

int32_t tsl_callback_open(tsl_callback *callback, const char *signature, tspan_error *error) {
    return tspan_ffi_closure_new(signature, handle, callback, TSPAN_FFI_THIS_THREAD,
                                 &callback->closure, error);
}
