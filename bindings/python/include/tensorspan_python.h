/* tensorspan for CPython extensions: take any framework's tensor, give one back, and give a type of
 * your own DLPack, the CUDA Array Interface, the buffer protocol and pickling. New in 1.1.
 *
 * An extension that uses only this header links nothing. It reaches the core of the installed
 * package `tensorspan`, which it imports on first use. It may be C or C++, and may use the stable
 * ABI. Every function needs the GIL, and fails by returning NULL or -1 with an exception set.
 */
#ifndef TENSORSPAN_PYTHON_H
#define TENSORSPAN_PYTHON_H

#include <Python.h>

#include <stddef.h>

#include "tensorspan_bridge.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How an extension type holds a tensor, and which tensors it can hold. */
typedef struct tspan_python_type {
    uint32_t size;

    /* For a type whose instances hold a `tspan_tensor *`: that member's offset. tensorspan then
     * makes the instances, and `describe` and `wrap` are NULL. See tspan_python_dealloc. */
    uint32_t tensor_offset;

    /* The name of its bridge, as in tensorspan.to(x, name). */
    const char *name;

    /* Says where an instance's items are. `buffer` and `owner` arrive zeroed but for their sizes.
     * The owner's flags and stream may be set. Unless its `release` is set too, the tensor holds
     * `self`, which must keep the memory where it is for as long as it lives. Returns 0 or -1. */
    int (*describe)(PyObject *self, tspan_buffer *buffer, tspan_owner *owner);

    /* A new instance of `type`, which may be a subclass, over memory that meets the needs below.
     * It must keep a reference to `base`, which keeps the memory and `info` alive. */
    PyObject *(*wrap)(PyTypeObject *type, const tspan_info *info, PyObject *base);

    /* These are as in tspan_bridge_table, but `devices` is TSPAN_ON_CPU if unspecified, and
     * `streams` is TSPAN_STREAMS_NONE or TSPAN_STREAMS_PER_OBJECT. */
    const tspan_dtype *dtypes;
    uint32_t devices;
    uint32_t needs;
    int32_t streams;
    int32_t alignment;
    int32_t max_ndim;
    int32_t reserved;
} tspan_python_type;

/* What the package offers in a capsule. Later versions append to it. Use the functions below. */
typedef struct tspan_python_api {
    uint32_t size;
    uint32_t reserved;
    const tspan_core *core;
    tspan_tensor *(*import_object)(PyObject *, const tspan_request *);
    tspan_tensor *(*empty_like)(PyObject *, const int64_t *, int32_t, tspan_dtype,
                                const tspan_request *);
    PyObject *(*export_like)(tspan_tensor *, PyObject *);
    void (*release)(tspan_tensor *);
    PyObject *(*raise_error)(const tspan_error *);
    int (*add_protocols)(PyObject *, const tspan_python_type *);
    int (*get_buffer)(PyObject *, Py_buffer *, int);
    void (*dealloc)(PyObject *);
} tspan_python_api;

#define TSPAN_PYTHON_CAPSULE "tensorspan._native._C_API"

/* Imports the package. It cannot fail once any function has succeeded, or a tensor exists. */
static inline const tspan_python_api *tspan_python(void) {
    static const tspan_python_api *api;
    if (!api) {
        /* A release or a deallocation may come first in its file, with an exception set. */
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyObject *package = PyImport_ImportModule("tensorspan");
        api = package ? (const tspan_python_api *)PyCapsule_Import(TSPAN_PYTHON_CAPSULE, 0) : NULL;
        Py_XDECREF(package);
        if (type) {
            PyErr_Restore(type, value, traceback);
        }
    }
    return api;
}

/* ---- Any framework's tensors --------------------------------------------------------------- */

/* A new reference to a tensor over any object that tensorspan.view takes, which meets the request.
 * That may be NULL. The GIL is dropped around waits and long copies. */
static inline tspan_tensor *tspan_python_import(PyObject *object, const tspan_request *request) {
    return tspan_python() ? tspan_python()->import_object(object, request) : NULL;
}

/* tspan_bridge_empty from the framework that made `like`: its memory, on its current stream. */
static inline tspan_tensor *tspan_python_empty(PyObject *like, const int64_t *shape, int32_t ndim,
                                               tspan_dtype dtype, const tspan_request *request) {
    return tspan_python() ? tspan_python()->empty_like(like, shape, ndim, dtype, request) : NULL;
}

/* A new object over a borrowed tensor, of the framework that made `like`. If that is NULL, or only
 * speaks a protocol, as a bytearray does, the result is a tensorspan.Tensor. Never copies. */
static inline PyObject *tspan_python_export(tspan_tensor *tensor, PyObject *like) {
    return tspan_python() ? tspan_python()->export_like(tensor, like) : NULL;
}

/* tspan_tensor_info. */
static inline const tspan_info *tspan_python_info(const tspan_tensor *tensor) {
    return tensor ? tspan_python()->core->tensor_info(tensor) : NULL;
}

/* tspan_tensor_release, which may be called with an exception set. */
static inline void tspan_python_release(tspan_tensor *tensor) {
    if (tensor) {
        tspan_python()->release(tensor);
    }
}

/* Raises the exception that the package raises for this error. Always returns NULL. */
static inline PyObject *tspan_python_raise(const tspan_error *error) {
    return tspan_python() ? tspan_python()->raise_error(error) : NULL;
}

/* ---- A type of your own -------------------------------------------------------------------- */

/* Gives a type __dlpack__, __dlpack_device__, __cuda_array_interface__, __array__, __reduce_ex__
 * and the class method from_any, except those that it defines itself, and registers its bridge.
 * `type` is borrowed, and may be NULL with an exception set. `declared` is copied. */
static inline int tspan_python_add_protocols(PyObject *type, const tspan_python_type *declared) {
    return type && tspan_python() ? tspan_python()->add_protocols(type, declared) : -1;
}

/* The slot Py_bf_getbuffer of such a type. It needs no Py_bf_releasebuffer. */
static inline int tspan_python_get_buffer(PyObject *self, Py_buffer *view, int flags) {
    return tspan_python() ? tspan_python()->get_buffer(self, view, flags) : -1;
}

/* The slot Py_tp_dealloc of a type that has a `tensor_offset`, and nothing else to free. */
static inline void tspan_python_dealloc(PyObject *self) {
    tspan_python()->dealloc(self);
}

#ifdef __cplusplus
}
#endif

#endif
