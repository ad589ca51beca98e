/* tvm-ffi's C API as one table, and what this plugin's files share. */
#ifndef TVM_BRIDGE_RUNTIME_H
#define TVM_BRIDGE_RUNTIME_H

#include <stddef.h>
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#include "support/failure.h"
#include "support/tvm_call.h"

#define TVM_FUNCTIONS(X)                                                                           \
    X(BytesFromByteArray)                                                                          \
    X(EnvSetDLPackManagedTensorAllocator)                                                          \
    X(EnvSetStream)                                                                                \
    X(ErrorMoveFromRaised)                                                                         \
    X(FunctionCall)                                                                                \
    X(FunctionGetGlobal)                                                                           \
    X(ObjectDecRef)                                                                                \
    X(StringFromByteArray)                                                                         \
    X(TensorFromDLPackVersioned)                                                                   \
    X(TensorToDLPackVersioned)

typedef struct tvm_runtime {
#define TVM_MEMBER(name) __typeof__(TVMFFI##name) *(name);
    TVM_FUNCTIONS(TVM_MEMBER)
#undef TVM_MEMBER
    /* Functions from its registry. */
    void *load_module, *get_function, *make_array, *array_size, *array_item;
} tvm_runtime;

extern tvm_runtime tvm;
extern const tspan_core *core;

/* What follows an object's header. */
#define TVM_CELL(type, object) ((type *)((char *)(object) + sizeof(TVMFFIObject)))

/* TSPAN_OK for 0. Otherwise it takes the thread's raised error and describes that. */
int32_t tvm_check(int result, tspan_error *error);

static inline void tvm_release(const TVMFFIAny *value) {
    if (value->type_index >= kTVMFFIStaticObjectBegin) {
        tvm.ObjectDecRef(value->v_obj);
    }
}

/* Calls a function with these values. The result is owned. */
int32_t tvm_call_with(void *function, const tspan_ffi_value *values, int64_t count,
                      TVMFFIAny *result, tspan_error *error);

/* Writes the call's results from a borrowed value. */
int32_t tvm_give_result(const support_tvm_call *call, const TVMFFIAny *result, tspan_error *error);

#endif
