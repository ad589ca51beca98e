#include "import.h"

#include <stdlib.h>
#include <string.h>

#include "lod.h"

static tpy_accessor is_dense = {.name = "is_dense", .is_method = true};
static tpy_accessor stop_gradient = {.name = "stop_gradient"};
static tpy_accessor get_tensor = {.name = "get_tensor", .is_method = true};
static tpy_accessor detach = {.name = "detach", .is_method = true};

void paddle_import_load(void) {
    PyObject *tensor_class = (PyObject *)paddle.tensor_class;
    tpy_accessor_bind(&is_dense, tensor_class);
    tpy_accessor_bind(&stop_gradient, tensor_class);
    tpy_accessor_bind(&get_tensor, tensor_class);
    tpy_accessor_bind(&detach, tensor_class);
}

/* ---- The owner ----------------------------------------------------------------------------- */

/* One of the two structs holds the allocation, whatever becomes of the tensor. */
typedef struct source {
    DLManagedTensorVersioned *versioned;
    DLManagedTensor *legacy;
    PyObject *alias; /* shares a paddle.Tensor's inplace version, but not its graph or attributes */
} source;

static void source_free(void *context) {
    source *self = context;
    Py_XDECREF(self->alias);
    if (self->versioned) {
        self->versioned->deleter(self->versioned);
    } else if (self->legacy) {
        self->legacy->deleter(self->legacy);
    }
    free(self);
}

static void source_release(void *context) {
    tpy_release_with(source_free, context);
}

static int32_t bump_version(void *context) {
    bool ignored;
    return tpy_take_bool(tpy_call_method(((source *)context)->alias, "_bump_inplace_version"),
                         &ignored);
}

static void source_written(void *context) {
    tpy_notify(bump_version, context);
}

/* detach() crashes in static mode, where the tensor itself has to do. */
static PyObject *make_alias(PyObject *object) {
    bool is_eager;
    if (paddle_is_eager(&is_eager) != TSPAN_OK) {
        return NULL;
    }
    return is_eager ? tpy_accessor_read(&detach, object) : Py_NewRef(object);
}

/* ---- Reading a tensor ---------------------------------------------------------------------- */

/* Paddle's exports check neither of these, and read any tensor as if it were dense. */
static int32_t check_tensor(PyObject *object, const tspan_request *request, tspan_error *error) {
    bool dense;
    bool detached = true;
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&is_dense, object), &dense));
    if (!dense) {
        return support_fail(error, TSPAN_REFUSED,
                            "the Paddle tensor is not one strided block; pass its to_dense() if it "
                            "is sparse, or its _local_value() if it is distributed");
    }
    if (!(request->flags & TSPAN_DETACH)) {
        SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&stop_gradient, object), &detached));
    }
    return detached ? TSPAN_OK : support_refuse_gradients(error);
}

/* Older releases describe both 8-bit floating-point types as kDLFloat. */
static int32_t settle_float8(PyObject *dense, DLDataType *dtype) {
    PyObject *type = tpy_call_method(dense, "_dtype");
    PyObject *name = tpy_get(type, "name");
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    if (text) {
        dtype->code = strstr(text, "E5M2") ? kDLFloat8_e5m2 : kDLFloat8_e4m3fn;
    }
    Py_XDECREF(name);
    Py_XDECREF(type);
    return text ? TSPAN_OK : TPY_RAISED;
}

static int32_t take_capsule(PyObject *dense, source *self, DLTensor *description) {
    PyObject *capsule = tpy_call_method(dense, "_to_dlpack");
    self->legacy = capsule ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    if (self->legacy) {
        PyCapsule_SetName(capsule, "used_dltensor");
        *description = self->legacy->dl_tensor;
    }
    Py_XDECREF(capsule);
    if (self->legacy && description->dtype.code == kDLFloat && description->dtype.bits == 8) {
        return settle_float8(dense, &description->dtype);
    }
    return self->legacy ? TSPAN_OK : TPY_RAISED;
}

static int32_t refuse_no_memory(tspan_error *error) {
    return support_fail(error, TSPAN_REFUSED,
                        "the Paddle tensor holds no memory: it has never been given values, or "
                        "they have been cleared");
}

static int32_t hold_by_capsule(PyObject *dense, source *self, DLTensor *description,
                               tspan_error *error) {
    bool has_memory;
    SUPPORT_TRY(tpy_take_bool(tpy_call_method(dense, "_is_initialized"), &has_memory));
    if (!has_memory) {
        return refuse_no_memory(error);
    }
    return take_capsule(dense, self, description) == TSPAN_OK
               ? TSPAN_OK
               : tpy_catch(error, TSPAN_REFUSED, "Paddle cannot share this tensor");
}

/* Makes `self` hold the allocation. `dense` is `object`, or the DenseTensor within it, or NULL if
 * that has not been asked for. */
static int32_t hold_memory(PyObject *object, PyObject *dense, source *self, DLTensor *description,
                           tspan_error *error) {
    DLManagedTensorVersioned *versioned;
    if (paddle.exchange && object != dense &&
        paddle.exchange->managed_tensor_from_py_object_no_sync(object, &versioned) == 0) {
        self->versioned = versioned;
        *description = versioned->dl_tensor;
        return TSPAN_OK;
    }
    SUPPORT_TRY(tpy_clear_error()); /* the slower route fails for the same cause, and can name it */
    dense = dense ? Py_NewRef(dense) : tpy_accessor_read(&get_tensor, object);
    const int32_t status = hold_by_capsule(dense, self, description, error);
    Py_XDECREF(dense);
    return status;
}

/* A copy into pinned memory may be pending on the stream of the current GPU. */
static int32_t find_stream(DLDevice device, tspan_owner *owner, tspan_error *error) {
    if (device.device_type == kDLCPU) {
        return TSPAN_OK;
    }
    if (paddle.has_rocm) {
        return support_fail(error, TSPAN_REFUSED,
                            "the Paddle tensor is in ROCm's memory, which tensorspan does not "
                            "support; pass its cpu()");
    }
    tspan_stream_info current = {.size = sizeof current};
    if (paddle.has_cuda) {
        SUPPORT_TRY(paddle_current_stream(
            device.device_type == kDLCUDA ? device.device_id : TSPAN_ANY_GPU, &current));
    }
    owner->stream = current.stream;
    owner->stream_context = current.context;
    owner->stream_release = current.release;
    return TSPAN_OK;
}

static int32_t import_values(PyObject *object, PyObject *dense, tspan_tensor **tensor,
                             tspan_error *error) {
    source *self = calloc(1, sizeof *self);
    if (!self) {
        return support_fail_memory(error, "a Paddle tensor's owner");
    }
    tspan_owner owner = {.size = sizeof owner, .context = self, .release = source_release};
    DLTensor description;
    int32_t status = hold_memory(object, dense, self, &description, error);
    if (status == TSPAN_OK && object != dense) {
        self->alias = make_alias(object);
        owner.written = source_written;
        status = self->alias ? TSPAN_OK : TPY_RAISED;
    }
    if (status == TSPAN_OK) {
        status = find_stream(description.device, &owner, error);
    }
    if (status == TSPAN_OK) {
        status = tpy_import_dltensor(&description, &owner, tensor, error);
    }
    if (status != TSPAN_OK) {
        Py_XDECREF((PyObject *)owner.stream_context);
        TPY_WITH_EXCEPTION_ASIDE(source_free(self));
    }
    return status;
}

static int32_t import_dense(PyObject *object, PyObject *dense, tspan_tensor **tensor,
                            tspan_error *error) {
    PyObject *lod = tpy_call_method(dense, "lod");
    tspan_tensor *imported = NULL;
    int32_t status = lod ? import_values(object, dense, &imported, error) : TPY_RAISED;
    if (status == TSPAN_OK) {
        status = paddle_lod_import(lod, &imported, error);
    }
    if (status == TSPAN_OK) {
        *tensor = imported;
    } else {
        TPY_WITH_EXCEPTION_ASIDE(tpy_core->tensor_release(imported));
    }
    Py_XDECREF(lod);
    return status;
}

int32_t paddle_import(void *object, const tspan_request *request, tspan_tensor **tensor,
                      tspan_error *error) {
    if (!PyObject_TypeCheck((PyObject *)object, paddle.tensor_class)) {
        return import_dense(object, object, tensor, error);
    }
    SUPPORT_TRY(check_tensor(object, request, error));
    if (paddle_lod_is_absent(object)) {
        return import_values(object, NULL, tensor, error);
    }
    PyObject *dense = tpy_accessor_read(&get_tensor, object);
    if (!dense) {
        return TPY_RAISED;
    }
    paddle_lod_learn(object, dense);
    const int32_t status = import_dense(object, dense, tensor, error);
    Py_DECREF(dense);
    return status;
}
