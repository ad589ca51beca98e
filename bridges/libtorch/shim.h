/* PyTorch's stable C shim, found at run time. Its own headers are C++, so these are ours. */
#ifndef LIBTORCH_SHIM_H
#define LIBTORCH_SHIM_H

#include <stdbool.h>
#include <stddef.h>

#include "support/failure.h"
#include "tensorspan_bridge.h"

typedef struct AtenTensorOpaque *AtenTensorHandle;

/* A function that returns int32_t gives 0 on success. */
typedef struct shim_table {
    int32_t (*is_defined)(AtenTensorHandle, bool *);
    int32_t (*get_layout)(AtenTensorHandle, int32_t *);
    int32_t (*get_dtype)(AtenTensorHandle, int32_t *);
    int32_t (*get_device_type)(AtenTensorHandle, int32_t *);
    int32_t (*get_device_index)(AtenTensorHandle, int32_t *);
    int32_t (*get_dim)(AtenTensorHandle, int64_t *);
    int32_t (*get_sizes)(AtenTensorHandle, int64_t **);
    int32_t (*get_strides)(AtenTensorHandle, int64_t **);
    int32_t (*get_data_ptr)(AtenTensorHandle, void **);
    int32_t (*get_storage_offset)(AtenTensorHandle, int64_t *);
    int32_t (*get_current_device_index)(int32_t *);
    bool (*grad_mode_is_enabled)(void);
    void (*grad_mode_set_enabled)(bool);
    int32_t (*new_tensor_handle)(AtenTensorHandle, AtenTensorHandle *);
    int32_t (*delete_tensor_object)(AtenTensorHandle);
    int32_t (*as_strided)(AtenTensorHandle, const int64_t *sizes, const int64_t *strides,
                          AtenTensorHandle *);
    int32_t (*empty_strided)(int64_t ndim, const int64_t *sizes, const int64_t *strides,
                             int32_t dtype, int32_t device_type, int32_t device_index,
                             AtenTensorHandle *);
    int32_t (*from_blob)(void *data, int64_t ndim, const int64_t *sizes, const int64_t *strides,
                         int64_t storage_offset, int32_t dtype, int32_t device_type,
                         int32_t device_index, AtenTensorHandle *, int32_t layout,
                         const uint8_t *metadata, int64_t metadata_size,
                         void (*deleter)(void *data, void *context), void *context);
    /* It takes the tensors on `stack`, and leaves its results there. */
    int32_t (*call_dispatcher)(const char *name, const char *overload, uint64_t *stack,
                               uint64_t caller_version);
    const char *(*last_exception)(void); /* NULL before 2.13 */

    /* torch's numbers are not part of its ABI, so they are asked for. */
    int32_t cpu;
    int32_t cuda;
    int32_t strided;
} shim_table;

extern const tspan_core *core;
extern const tspan_dtype shim_dtypes[]; /* ends with 0 */

/* Fills `shim`. Call it before anything below. */
int32_t shim_require(tspan_error *error);
extern shim_table shim;

/* Turns a call's result into a status. `task` reads after "cannot". */
int32_t shim_check(int32_t result, const char *task, tspan_error *error);

/* Calls an operator of one borrowed tensor. A tensor result is a new handle. */
int32_t shim_apply(const char *name, AtenTensorHandle tensor, uint64_t *result, tspan_error *error);

int32_t shim_dtype_to_torch(tspan_dtype dtype, int32_t *number, tspan_error *error);
int32_t shim_dtype_from_torch(int32_t number, tspan_dtype *dtype, tspan_error *error);

/* TSPAN_REFUSED: this libtorch was built without CUDA. */
int32_t shim_cuda_require(tspan_error *error);

/* The calling thread's current stream. torch pools its streams and never destroys them. */
int32_t shim_stream_get(int32_t device_id, tspan_stream *stream, tspan_error *error);

#endif
