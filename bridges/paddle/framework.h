/* What the bridge uses of Paddle, the same for every release and build. */
#ifndef PADDLE_FRAMEWORK_H
#define PADDLE_FRAMEWORK_H

#include "cpython.h"

#define PADDLE_MAX_NDIM 9

/* Set by paddle_load. */
typedef struct paddle_framework {
    PyObject *module;
    PyObject *core; /* paddle.base.core */
    PyTypeObject *tensor_class;
    const DLPackExchangeAPI *exchange; /* NULL before Paddle 3.3, which is reached by capsules */
    bool has_cuda;                     /* without it, asking for a stream crashes */
    bool has_rocm;                     /* its memory is labelled as CUDA's */
} paddle_framework;

extern paddle_framework paddle;

int32_t paddle_load(void);

/* False if the calling thread is in static mode. */
int32_t paddle_is_eager(bool *is_eager);

/* TSPAN_REFUSED unless this build works on CUDA. */
int32_t paddle_require_cuda(tspan_error *error);

/* The GPU that Paddle is set to use, or TSPAN_ANY_GPU if it is set to none. */
int32_t paddle_current_gpu(int32_t *gpu);

/* Fills in Paddle's current stream on a GPU, with a keeper. For TSPAN_ANY_GPU that is Paddle's
 * current GPU, or else GPU 0. Needs `has_cuda`. */
int32_t paddle_current_stream(int32_t gpu, tspan_stream_info *info);

/* Memory as Paddle is told of it, in both of DLPack's structs. Paddle keeps a pointer to it, and
 * calls `deleter`, unless that is NULL, on any thread and under a lock of its own. */
typedef struct paddle_managed {
    void (*deleter)(void *context);
    void *context;
    DLManagedTensorVersioned versioned;
    DLManagedTensor legacy;
} paddle_managed;

/* A new paddle.Tensor over `info`'s address, with its layout, type and device. `info->strides` may
 * be NULL for row-major. Read loans.c before giving this an address that is in use. */
PyObject *paddle_wrap(paddle_managed *managed, const tspan_info *info);

/* A new paddle.Tensor with `info`'s layout and type, over the allocation of `flat`, which has one
 * axis and that type. It is no view as autograd counts them. */
PyObject *paddle_share(PyObject *flat, const tspan_info *info);

/* A new paddle.Tensor for an `info` that has no items. */
PyObject *paddle_make_empty(const tspan_info *info);

#endif
