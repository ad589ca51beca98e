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
 * Since 1.1, these describe a function or a CUDA kernel that knows nothing of tensorspan:
 *
 *   bool i8 u8 i16 u16 f32   passed by value
 *   array<T, EXTENT, ...>    const T *, to row-major items. T is such a number's word, f16, bf16 or
 *                            a dtype's name. An extent is a number, or the name of a dim
 *   mut array<...>           T *, which the function writes
 *   out array<...>           T *, to a new tensor that becomes a result
 *   dim NAME, dim<T> NAME    an int64_t or T that the shapes give. A name may come twice
 *   stream                   beside an array: the CUstream of the first one. It makes the function
 *                            a GPU's; without it, the arrays must be in memory that the CPU reaches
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
/* Since 1.1. A value of the five after BOOL that the library gives is widened: to I32, U32 or F64.
 */
#define TSPAN_FFI_BOOL 20 /* integer: 0 or 1 */
#define TSPAN_FFI_I8 21   /* integer */
#define TSPAN_FFI_U8 22   /* integer */
#define TSPAN_FFI_I16 23  /* integer */
#define TSPAN_FFI_U16 24  /* integer */
#define TSPAN_FFI_F32 25  /* real */
#define TSPAN_FFI_ANY 26  /* of a parameter only: see tspan_ffi_library_function */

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
/* Since 1.1. An array<...> is a TSPAN_FFI_TENSOR parameter with the first of these. */
#define TSPAN_FFI_ARRAY 0x4U
#define TSPAN_FFI_WRITTEN 0x8U /* mut array<...> */

/* An argument or result, as a binding sees it. Never grows. */
typedef struct tspan_ffi_parameter {
    const char *name;   /* "" if it has none */
    const char *detail; /* NAME of ptr<NAME>, SIG of callback<SIG>, the inside of array<>, or "" */
    int32_t type;
    int32_t item_type; /* of a TSPAN_FFI_LIST, whose items TSPAN_FFI_OPTIONAL is then about */
    uint32_t flags;
    int32_t least_size; /* N of mut u8[N], else 0 */
} tspan_ffi_parameter;

/* Since 1.1. One axis of an array<...>. Never grows. */
typedef struct tspan_ffi_extent {
    const char *name; /* of its dim; "" for a number */
    int64_t size;     /* that number */
    int32_t argument; /* the argument, and the axis of it, that give the dim; -1 for a number */
    int32_t axis;
} tspan_ffi_extent;

/* Since 1.1. The type and shape of an array<...>; all zero for another parameter. Never grows. */
typedef struct tspan_ffi_array {
    tspan_dtype dtype;
    int32_t ndim;
    const tspan_ffi_extent *extents;
} tspan_ffi_array;

/* Flags of tspan_ffi_info, since 1.1. */
#define TSPAN_FFI_KERNEL 0x1U   /* its last three arguments are grid, block and shared_bytes */
#define TSPAN_FFI_VARIADIC 0x2U /* its one argument is a list of the caller's arguments */

/* What a function is. The library fills it, and later versions append to it. */
typedef struct tspan_ffi_info {
    uint32_t size;
    int32_t argument_count; /* what the caller supplies: all but out, error, dim and an array's
                               stream */
    int32_t result_count;   /* the result, unless it is void or status, and then each `out` */
    int32_t reserved;
    const tspan_ffi_parameter *arguments;
    const tspan_ffi_parameter *results;
    const char *name;
    const char *signature;
    const char *summary;
    tspan_bridge *bridge; /* NULL for the core */
    /* Since 1.1. */
    const tspan_ffi_array *argument_arrays; /* one for each argument */
    const tspan_ffi_array *result_arrays;   /* one for each result */
    uint32_t flags;
    uint32_t padding;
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
 *   f32               any number within its range, which is rounded
 *   array<...>        a TENSOR, or any bridge's OBJECT, of that type and shape. One that is not
 *                     row-major or aligned is copied; as `mut`, that or a read-only one is refused
 *   ptr               NULL, BUFFER or, with no <NAME>, OBJECT. What it points to is not checked
 *   u8[]              BUFFER, or STR with its length
 *   object            only an object whose bridge is of the same kind
 *   callback<SIG>     only a closure whose signature has the same types
 * Anything else, or a wrong count, is TSPAN_INVALID, and the function is not called.
 *
 * Arrays are ordered as tspan_call_run says. If the first is an OBJECT, the result for each `out
 * array` is an OBJECT of the same bridge, from that framework's allocator; otherwise a TENSOR. */
TSPAN_API int32_t tspan_ffi_call(const tspan_ffi_function *function,
                                 const tspan_ffi_value *arguments, int32_t argument_count,
                                 tspan_ffi_value *results, int32_t result_capacity,
                                 tspan_error *error);

/* A flag of tspan_ffi_options: check the arguments' count, types and shapes, but not where their
 * memory is, and call nothing. No result is written. */
#define TSPAN_FFI_CHECK_ONLY 0x1U

/* Since 1.1. NULL counts as all zero. */
typedef struct tspan_ffi_options {
    uint32_t size;
    uint32_t flags; /* TSPAN_FFI_CHECK_ONLY, and TSPAN_DETACH for every import */
    /* Unless NULL, one tensor or object for each `out array`, in place of a new one. It is checked
     * as a `mut array` is, and its result is TSPAN_FFI_NULL. */
    const tspan_ffi_value *outputs;
    int64_t output_count;
    /* As in tspan_request. They are called around the function too. */
    void *(*unlock)(void);
    void (*relock)(void *unlock_result);
} tspan_ffi_options;

/* Since 1.1. tspan_ffi_call with options. */
TSPAN_API int32_t tspan_ffi_call_with(const tspan_ffi_function *function,
                                      const tspan_ffi_value *arguments, int32_t argument_count,
                                      tspan_ffi_value *results, int32_t result_capacity,
                                      const tspan_ffi_options *options, tspan_error *error);

/* ---- Libraries, since 1.1 ------------------------------------------------------------------ */

/* A shared library, or a module of GPU code. It and its functions live as long as the process, and
 * asking again gives the same ones, so there is nothing to free. */
typedef struct tspan_ffi_library tspan_ffi_library;

/* Loads a shared library, PTX, a cubin or a fatbin. A name with no slash is tried on the loader's
 * path, and then in the current folder. TSPAN_SYSTEM: no such file. TSPAN_DRIVER. */
TSPAN_API int32_t tspan_ffi_library_open(const char *path, tspan_ffi_library **library,
                                         tspan_error *error);

/* A function of a shared library, whose signature the caller vouches for. TSPAN_NOT_FOUND: no such
 * symbol. TSPAN_FRAMEWORK: it is built for tvm-ffi, whose own library cannot be loaded.
 *
 * A function that is built for tvm-ffi needs no signature. With NULL it is TSPAN_FFI_VARIADIC: its
 * list takes nulls, numbers, str, dtype, ptr, bytes, tensors, objects and lists of those. Every
 * writable tensor counts as written. Its one result may be null, a number, str, dtype, a tensor or
 * object as for `out array`, or a list of those. A list's items and a string's bytes are stored in
 * the rest of `results`, so give room for 33; the caller releases each item. With a signature it is
 * checked like any other, but runs where its first array is, and is not passed a dim or stream. */
TSPAN_API int32_t tspan_ffi_library_function(tspan_ffi_library *library, const char *name,
                                             const char *signature,
                                             const tspan_ffi_function **function,
                                             tspan_error *error);

/* A kernel of a module, as a function that launches it. The signature gives void and takes numbers,
 * ptr, dim and arrays. Three arguments follow its own: `grid` and `block`, each a number or a list
 * of up to three, and `shared_bytes`. TSPAN_NOT_FOUND, TSPAN_DRIVER. */
TSPAN_API int32_t tspan_ffi_library_kernel(tspan_ffi_library *library, const char *name,
                                           const char *signature,
                                           const tspan_ffi_function **function, tspan_error *error);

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
