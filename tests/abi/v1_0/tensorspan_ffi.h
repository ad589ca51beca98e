/* libtensorspan_ffi: what a language binding needs beside the core. It calls the core's functions,
 * and those that bridges publish, by name and with checked arguments, through libffi. It also makes
 * callbacks, and takes back memory that a host has lent. The rules of tensorspan.h hold here too.
 *
 * A signature is the one described at tspan_function in tensorspan_bridge.h, with these additions:
 *
 *   bridge channel listener message   pointers to the tspan_ type of that name, borrowed
 *   T?             str, tensor, object, a handle or a callback that may be NULL; a ptr always may
 *   own T          the function takes this tensor, object, handle or ptr if it succeeds
 *   ptr<NAME>      a pointer to the C type NAME, such as ptr<tspan_request>
 *   callback<SIG>  a pointer to a function with the signature SIG, borrowed for the call
 *   T[i32]         as T[], with an int32_t count
 *   u8[]           bytes, and their count
 *   mut u8[]       bytes that the function writes, and their count
 *   mut u8[N]      the same with no count: there must be at least N
 *
 * The result may be any type that `out` can have, and is owned in the same way. The caller closes
 * an output channel or listener, and releases an output message. Parameters' names are optional. An
 * object belongs to the publishing bridge or, after a `bridge` parameter, to that one.
 */
#ifndef TENSORSPAN_FFI_H
#define TENSORSPAN_FFI_H

#include "tensorspan_bridge.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Values -------------------------------------------------------------------------------- */

/* Types of values and parameters, with the fields of tspan_ffi_value that each uses. */
#define TSPAN_FFI_NULL 0      /* none: a null pointer of any type */
#define TSPAN_FFI_I32 1       /* integer */
#define TSPAN_FFI_U32 2       /* integer */
#define TSPAN_FFI_I64 3       /* integer */
#define TSPAN_FFI_U64 4       /* integer, as the same 64 bits */
#define TSPAN_FFI_STREAM 5    /* integer */
#define TSPAN_FFI_DTYPE 6     /* integer */
#define TSPAN_FFI_F64 7       /* real */
#define TSPAN_FFI_PTR 8       /* pointer */
#define TSPAN_FFI_STR 9       /* pointer; integer is 0, or a length that must hold no NUL */
#define TSPAN_FFI_TENSOR 10   /* pointer */
#define TSPAN_FFI_OBJECT 11   /* pointer, and the bridge that it came from */
#define TSPAN_FFI_BRIDGE 12   /* pointer */
#define TSPAN_FFI_CHANNEL 13  /* pointer */
#define TSPAN_FFI_LISTENER 14 /* pointer */
#define TSPAN_FFI_MESSAGE 15  /* pointer */
#define TSPAN_FFI_CALLBACK 16 /* pointer, to a tspan_ffi_closure */
#define TSPAN_FFI_BYTES 17    /* pointer, to `integer` read-only bytes: u8[] */
#define TSPAN_FFI_BUFFER 18   /* pointer, to `integer` writable bytes: mut u8[] */
#define TSPAN_FFI_LIST 19     /* pointer, to `integer` tspan_ffi_values: T[] */

/* An argument or result. Fields that its type does not use are ignored. Never grows. */
typedef struct tspan_ffi_value {
    int32_t type;
    int32_t reserved;
    int64_t integer;
    double real;
    void *pointer;
    tspan_bridge *bridge;
} tspan_ffi_value;

/* A type's name, as "tensor"; "unknown" for any other number. Static storage. */
TSPAN_API const char *tspan_ffi_type_name(int32_t type);

/* Gives up an owned tensor, object, channel, listener or message, and sets the value to
 * TSPAN_FFI_NULL. Leaves other types alone, and ignores NULL. An object may block on its
 * framework's locks. */
TSPAN_API void tspan_ffi_value_release(tspan_ffi_value *value);

/* The same, but it only queues: no lock of ours or of a framework, no callback. For finalizers.
 * tspan_ffi_collect, or the next tspan_ffi_call of a bridge's function, finishes it. */
TSPAN_API void tspan_ffi_value_release_later(tspan_ffi_value *value);

/* Finishes those releases, which may block on a framework's locks, and then is tspan_collect. */
TSPAN_API int64_t tspan_ffi_collect(int32_t wait);

/* ---- Functions ----------------------------------------------------------------------------- */

/* A function whose signature has been parsed and whose call has been prepared. Immutable. */
typedef struct tspan_ffi_function tspan_ffi_function;

#define TSPAN_FFI_MAX_PARAMETERS 32 /* C parameters of one function */

/* Flags of tspan_ffi_parameter. */
#define TSPAN_FFI_OPTIONAL 0x1U /* may be TSPAN_FFI_NULL */
#define TSPAN_FFI_OWNED 0x2U    /* an argument that is taken, or a result to be released */

/* An argument or result, as a binding sees it. Never grows. */
typedef struct tspan_ffi_parameter {
    const char *name;   /* "" if it has none */
    const char *detail; /* NAME of ptr<NAME>, SIG of callback<SIG>, else "" */
    int32_t type;
    int32_t item_type; /* of a TSPAN_FFI_LIST, whose items TSPAN_FFI_OPTIONAL is then about */
    uint32_t flags;
    int32_t least_size; /* N of mut u8[N], else 0 */
} tspan_ffi_parameter;

/* What a function is. The library fills it, and later versions append to it. */
typedef struct tspan_ffi_info {
    uint32_t size;
    int32_t argument_count; /* what the caller supplies: every parameter but `out` and `error` */
    int32_t result_count;   /* the result, unless it is void or status, and then each `out` */
    int32_t reserved;
    const tspan_ffi_parameter *arguments;
    const tspan_ffi_parameter *results;
    const char *name;
    const char *signature;
    const char *summary;
    tspan_bridge *bridge; /* NULL for the core */
} tspan_ffi_info;

/* In these three a NULL bridge is the core, whose functions have their C names, as
 * "tspan_stream_query". What they give lives as long as the process. TSPAN_NOT_FOUND: no such name
 * or index. TSPAN_INVALID: the bridge published a malformed signature. */
TSPAN_API int32_t tspan_ffi_count(tspan_bridge *bridge);
TSPAN_API int32_t tspan_ffi_at(tspan_bridge *bridge, int32_t index,
                               const tspan_ffi_function **function, tspan_error *error);
TSPAN_API int32_t tspan_ffi_find(tspan_bridge *bridge, const char *name,
                                 const tspan_ffi_function **function, tspan_error *error);

/* Prepares any C function, whose signature the caller vouches for. The strings are copied. `bridge`
 * is that of its objects, or NULL. The caller gives the result to tspan_ffi_free. */
TSPAN_API int32_t tspan_ffi_prepare(const tspan_function *description, tspan_bridge *bridge,
                                    tspan_ffi_function **function, tspan_error *error);

/* Frees what tspan_ffi_prepare gave, which no other thread may be using. Ignores NULL. */
TSPAN_API void tspan_ffi_free(tspan_ffi_function *function);

/* The description, valid while the function is. NULL for NULL. */
TSPAN_API const tspan_ffi_info *tspan_ffi_describe(const tspan_ffi_function *function);

/* Checks the arguments, calls the function, and returns its status (TSPAN_OK if it has none). It
 * blocks if the function does. `results` has room for `result_capacity` values, at least the
 * function's result_count; each gets its parameter's type, or TSPAN_FFI_NULL for a null pointer.
 *
 * A parameter takes a value of its own type, and also:
 *   an integer type   any integer type or whole F64 that is in range; a dtype takes its name as STR
 *   f64               any integer that it holds exactly
 *   ptr               NULL, BUFFER or, with no <NAME>, OBJECT. What it points to is not checked
 *   u8[]              BUFFER, or STR with its length
 *   object            only an object whose bridge is of the same kind
 *   callback<SIG>     only a closure whose signature has the same types
 * Anything else, or a wrong count, is TSPAN_INVALID, and the function is not called. */
TSPAN_API int32_t tspan_ffi_call(const tspan_ffi_function *function,
                                 const tspan_ffi_value *arguments, int32_t argument_count,
                                 tspan_ffi_value *results, int32_t result_capacity,
                                 tspan_error *error);

/* ---- Closures ------------------------------------------------------------------------------ */

/* A C function, made at run time, that hands its arguments to a handler as values. */
typedef struct tspan_ffi_closure tspan_ffi_closure;

/* Gets the signature's arguments, borrowed, and fills its results, which arrive as TSPAN_FFI_NULL
 * and are checked as the arguments of a call are. `error` is never NULL. It must return: no longjmp
 * or exception may pass through it. If it fails, a closure with a status returns that, and any
 * other returns zero. */
typedef int32_t (*tspan_ffi_handler)(void *context, const tspan_ffi_value *arguments,
                                     int32_t argument_count, tspan_ffi_value *results,
                                     int32_t result_count, tspan_error *error);

/* A flag of tspan_ffi_closure_new: on any thread but the one that made it, the closure fails with
 * TSPAN_REFUSED and the handler is not run. For runtimes that belong to one thread. */
#define TSPAN_FFI_THIS_THREAD 0x1U

/* The caller frees the closure. Its arguments may be numbers, ptr, str, tensor and u8[], and its
 * results numbers and ptr; TSPAN_REFUSED for any other. */
TSPAN_API int32_t tspan_ffi_closure_new(const char *signature, tspan_ffi_handler handler,
                                        void *context, uint32_t flags, tspan_ffi_closure **closure,
                                        tspan_error *error);

/* The address to call, valid while the closure is. NULL for NULL. */
TSPAN_API void *tspan_ffi_closure_address(const tspan_ffi_closure *closure);

/* Gives the closure's first failure since the last check, from any thread, or TSPAN_OK. */
TSPAN_API int32_t tspan_ffi_closure_check(tspan_ffi_closure *closure, tspan_error *error);

/* Nothing may be calling it, or call it later. Ignores NULL. */
TSPAN_API void tspan_ffi_closure_free(tspan_ffi_closure *closure);

/* ---- Lending a host's memory --------------------------------------------------------------- */

/* A framework may let go of memory on any thread, under any lock, and after the host's runtime has
 * gone, so no host code can serve as a release function. The host keeps its object alive under a
 * token, lends it through a queue, and drops the object when it drains that token. */
typedef struct tspan_ffi_queue tspan_ffi_queue;

/* The caller closes the queue. */
TSPAN_API int32_t tspan_ffi_queue_new(tspan_ffi_queue **queue, tspan_error *error);

/* Starts a loan, and sets `context` and `release` in `owner`, whose `size` the caller has set. The
 * loan ends with one call of tspan_ffi_queue_release: the tensor's, or the caller's if the import
 * fails. The pair also serves as `stream_context` and `stream_release`. */
TSPAN_API int32_t tspan_ffi_queue_lend(tspan_ffi_queue *queue, int64_t token, tspan_owner *owner,
                                       tspan_error *error);

/* That release function: it queues the loan's token. It takes no lock and cannot fail, and it is
 * safe on any thread and after the queue is closed. Ignores NULL. */
TSPAN_API void tspan_ffi_queue_release(void *context);

/* Writes at most `capacity` tokens of loans that have ended, each once, and returns how many. With
 * none queued it costs one load. */
TSPAN_API int64_t tspan_ffi_queue_drain(tspan_ffi_queue *queue, int64_t *tokens, int64_t capacity);

/* How many loans have been started and not yet drained. 0 for NULL. */
TSPAN_API int64_t tspan_ffi_queue_count(const tspan_ffi_queue *queue);

/* Gives up the queue, which no other thread may be lending from or draining. Loans may end later;
 * their tokens are dropped, and the last one frees the queue. Ignores NULL. */
TSPAN_API void tspan_ffi_queue_close(tspan_ffi_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
