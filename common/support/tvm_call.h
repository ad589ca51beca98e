/* What libtensorspan_ffi and the plugin "tvm_ffi" say to each other. They are released together, so
 * this is no part of the ABI. */
#ifndef SUPPORT_TVM_CALL_H
#define SUPPORT_TVM_CALL_H

#include <dlpack/dlpack.h>

#include "tensorspan_ffi.h"

typedef struct support_tvm_call {
    void *function;
    /* No object is among them, at any depth: each has become a TSPAN_FFI_TENSOR. */
    const tspan_ffi_value *arguments;
    int32_t argument_count;
    int32_t device_id;
    tspan_stream stream; /* TSPAN_STREAM_HOST on the CPU */

    /* The result comes first. Its items and strings use the rest. */
    tspan_ffi_value *results;
    int32_t result_capacity;

    void *context;
    /* The function's allocator. */
    int32_t (*allocate)(void *context, const DLTensor *prototype, tspan_tensor **tensor,
                        tspan_error *error);
    /* Makes an owned result of a tensor that the function gave. Takes `managed`, on failure too. */
    int32_t (*adopt)(void *context, DLManagedTensorVersioned *managed, tspan_ffi_value *value,
                     tspan_error *error);
    void (*release)(tspan_ffi_value *value);
} support_tvm_call;

/* The plugin's published functions, in order, and their types. */
enum { SUPPORT_TVM_LOAD, SUPPORT_TVM_FIND, SUPPORT_TVM_CALL, SUPPORT_TVM_FUNCTIONS };

typedef int32_t support_tvm_load_fn(tspan_error *error);
typedef int32_t support_tvm_find_fn(const char *path, const char *name, void **function,
                                    tspan_error *error);
typedef int32_t support_tvm_call_fn(const support_tvm_call *call, tspan_error *error);

#endif
