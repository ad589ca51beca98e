/* What the files of the module tensorspan.native share.
 *
 * Lua raises errors by longjmp, so nothing here holds a resource across a call that can raise: it
 * goes into a handle first, whose finalizer then answers for it. Stack indices are absolute.
 */
#ifndef TSL_BINDING_H
#define TSL_BINDING_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>

#include "tensorspan_ffi.h"
#include "tensorspan_share.h"

#if LUA_VERSION_NUM < 502
#define lua_rawlen lua_objlen
#endif
#ifndef LUA_GCISRUNNING
#define LUA_GCISRUNNING 9 /* LuaJIT has it, but may be given a module built with 5.1's headers */
#endif

#pragma GCC visibility push(hidden)

/* ---- The module's state -------------------------------------------------------------------- */

typedef enum tsl_kind {
    TSL_TENSOR,
    TSL_OBJECT,
    TSL_BUFFER,
    TSL_STREAM,
    TSL_CHANNEL,
    TSL_LISTENER,
    TSL_MESSAGE,
    TSL_CAPSULE,
    TSL_PREPARED,
    TSL_RESULT, /* a tvm-ffi function's, until each part has a handle of its own */
    TSL_KIND_COUNT
} tsl_kind;

/* One for each Lua state. Its ints are references in the registry. */
typedef struct tsl_state {
    tspan_ffi_queue *queue;  /* NULL once the Lua state is closing */
    bool has_garbage;        /* a finalizer has queued a release */
    bool has_finalized;      /* one has run, even if only on a closed handle */
    int least_heap_kib;      /* since the last full collection of ours */
    int64_t hidden_bytes;    /* that views have come to hold since then */
    const void *last_hidden; /* the memory that was last added to those */
    uint32_t close_count;    /* changes whenever a handle is closed */
    const void *metatable_addresses[TSL_KIND_COUNT];
    int metatables[TSL_KIND_COUNT];
    int bridges;      /* from a bridge's table to its address, and back */
    int new_error;    /* of tensorspan.errors */
    int box, unbox;   /* of tensorspan.cdata */
    int run_callback; /* made ahead, since a callback must not raise */
} tsl_state;

/* Every function of the module has the state as its first upvalue. */
static inline tsl_state *tsl_state_of(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(1));
}

static inline void tsl_push_reference(lua_State *L, int reference) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
}

/* Finishes what finalizers have queued, and lets go of the values whose loans have ended. */
void tsl_tidy(lua_State *L);

/* Notes that handles which the program may never see, as in x[i][j][k], hold a tensor's memory. */
void tsl_count_hidden_memory(lua_State *L, const tspan_info *info);

/* Makes `owner` keep the value at `index` alive, unless that is nil. */
void tsl_lend(lua_State *L, int index, tspan_owner *owner);

/* ---- Errors -------------------------------------------------------------------------------- */

/* `may_copy`: the call takes the option `copy`, so a refusal's advice may name it. */
void tsl_push_error(lua_State *L, const tspan_error *error, bool may_copy);

_Noreturn void tsl_raise(lua_State *L, const tspan_error *error);

__attribute__((format(printf, 3, 4))) _Noreturn void tsl_fail(lua_State *L, int32_t status,
                                                              const char *format, ...);

/* "`what` must be `wanted`, not ...", about the value at `index`. */
_Noreturn void tsl_fail_type(lua_State *L, int index, const char *what, const char *wanted);

static inline void tsl_check(lua_State *L, int32_t status, const tspan_error *error) {
    if (status != TSPAN_OK) {
        tsl_raise(L, error);
    }
}

/* ---- Handles ------------------------------------------------------------------------------- */

/* Every userdata of ours. `value` is what it passes as in a call, or TSPAN_FFI_NULL once closed.
 *
 * A stream's `pointer` is a tensor that keeps the stream alive, or NULL: a tensor is counted, can
 * be released from a finalizer, and outlives the Lua state. A capsule's `integer` is its stream. */
typedef struct tsl_handle {
    tspan_ffi_value value;
    tsl_kind kind;
    int32_t pins;      /* calls in progress that use it, and may call back into Lua */
    int32_t device_id; /* of a stream */
    bool is_counted;   /* a tensor's memory has been given to tsl_count_hidden_memory */
    bool legacy;       /* a capsule holds the unversioned struct */
} tsl_handle;

extern const char *const tsl_kind_names[TSL_KIND_COUNT];

/* Pushes a closed handle, with `extra` bytes after it. */
tsl_handle *tsl_handle_new(lua_State *L, tsl_kind kind, size_t extra);

/* NULL if the value is not a handle. */
tsl_handle *tsl_handle_test(lua_State *L, int index);

/* An open handle of this kind, or an error. */
tsl_handle *tsl_handle_check(lua_State *L, int index, tsl_kind kind);

static inline tspan_tensor *tsl_check_tensor(lua_State *L, int index) {
    return tsl_handle_check(L, index, TSL_TENSOR)->value.pointer;
}

static inline void tsl_handle_set_tensor(tsl_handle *handle, tspan_tensor *tensor) {
    handle->value = (tspan_ffi_value){.type = TSPAN_FFI_TENSOR, .pointer = tensor};
}

/* Raises if a call in progress uses the handle. */
void tsl_handle_check_unpinned(lua_State *L, const tsl_handle *handle);

/* The kind that owns results of this type, or TSL_KIND_COUNT. */
tsl_kind tsl_kind_of_type(int32_t type);

/* tspan_tensor_release, as an owner's release function. It is the core's own code, which stays
 * when Lua unloads this module. */
#define TSL_RELEASE_TENSOR ((void (*)(void *))tspan_tensor_release)

void tsl_capsule_delete(const tsl_handle *capsule);

/* ---- Values -------------------------------------------------------------------------------- */

/* Reads a number, string, pointer, cdata, bridge or handle; false for anything else, a closed
 * handle included. `wanted` is the type that it is meant for, or TSPAN_FFI_NULL. */
bool tsl_value_read(lua_State *L, int index, int32_t wanted, tspan_ffi_value *value);

/* Whether it is a table whose keys are 1 to its length, and no other. */
bool tsl_is_list(lua_State *L, int index);

/* Pushes any value that needs no release. */
void tsl_value_push(lua_State *L, const tspan_ffi_value *value);

void tsl_push_integer(lua_State *L, int64_t integer);
void tsl_push_integers(lua_State *L, const int64_t *integers, int32_t count);
void tsl_push_complex(lua_State *L, double re, double im);
void tsl_push_bridge(lua_State *L, tspan_bridge *bridge);

/* These raise an error that names `what`. */
int64_t tsl_check_integer(lua_State *L, int index, const char *what, int64_t least, int64_t most);
int32_t tsl_check_integers(lua_State *L, int index, const char *what,
                           int64_t integers[TSPAN_MAX_NDIM]);
bool tsl_check_boolean(lua_State *L, int index, const char *what);
const char *tsl_check_string(lua_State *L, int index, const char *what);
void *tsl_check_pointer(lua_State *L, int index, const char *what);
tspan_dtype tsl_check_dtype(lua_State *L, int index);
void tsl_check_device(lua_State *L, int index, int32_t *type, int32_t *id);
tspan_bridge *tsl_check_bridge(lua_State *L, int index);

/* `keeper` gets a borrowed tensor that keeps the stream alive, or NULL. */
tspan_stream tsl_check_stream(lua_State *L, int index, tspan_tensor **keeper);

/* Pushes a view of the Tensor at 1: of the position on `axis` that is at `index`. Returns 1. */
int tsl_push_selection(lua_State *L, int32_t axis, int index);

/* Pushes the stream of the Tensor at `index`. */
void tsl_push_stream(lua_State *L, int index);

/* ---- Tables of options --------------------------------------------------------------------- */

/* Pushes the value, or nil, of each name in a NULL-ended list, and returns the first one's index.
 * The table may be nil. A key that is not in the list is an error. */
int tsl_options_push(lua_State *L, int index, const char *const *names);

/* The TSPAN_COPY_* of the option `copy`. */
int32_t tsl_check_copy(lua_State *L, int index);

/* `stream_context` gets the stream's keeper, borrowed; `stream_release` is left NULL. */
void tsl_read_request(lua_State *L, int index, tspan_request *request);

void tsl_read_channel_options(lua_State *L, int index, tspan_channel_options *options);

/* ---- Items --------------------------------------------------------------------------------- */

typedef struct tsl_item {
    unsigned char bytes[16];
} tsl_item;

/* Raises unless Lua has values for items of this type. */
void tsl_item_check_dtype(lua_State *L, tspan_dtype dtype);
tsl_item tsl_item_read(lua_State *L, int index, tspan_dtype dtype);
void tsl_item_push(lua_State *L, tsl_item item, tspan_dtype dtype);

/* ---- Callbacks ----------------------------------------------------------------------------- */

typedef struct tsl_callback {
    lua_State *L;
    const tsl_state *state;
    int function; /* where it is on the stack; a failure replaces it with the error */
    bool failed;
    tspan_ffi_closure *closure;
} tsl_callback;

/* Makes the closure. Never raises. */
int32_t tsl_callback_open(tsl_callback *callback, const char *signature, tspan_error *error);

/* The function behind tsl_state.run_callback. */
int tsl_callback_run(lua_State *L);

/* ---- What each file adds to the module ----------------------------------------------------- */

extern const luaL_Reg tsl_handle_functions[], tsl_value_functions[], tsl_function_functions[],
    tsl_import_functions[], tsl_export_functions[], tsl_tensor_functions[], tsl_index_functions[],
    tsl_stream_functions[], tsl_library_functions[], tsl_view_functions[], tsl_batch_functions[],
    tsl_message_functions[];

/* ---- Calls --------------------------------------------------------------------------------- */

typedef struct tsl_call_options {
    uint32_t flags;     /* of tspan_ffi_options */
    int outputs;        /* on the stack: a tensor, or a list of them, for the `out` arrays; or 0 */
    int variadic_count; /* the length of a variadic function's one list, which may end in nil */
} tsl_call_options;

/* Calls a function on the values at the bottom of the stack, and returns its count of results. */
int tsl_call_with(lua_State *L, const tspan_ffi_function *function,
                  const tsl_call_options *options);

/* Calls the function in the handle that is its second upvalue. */
int tsl_call(lua_State *L);

#pragma GCC visibility pop

#endif
