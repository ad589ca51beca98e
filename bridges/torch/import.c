/* From a torch tensor. Its description leaves much unchecked, so every check is made here. */
#include "torch.h"

#include <inttypes.h>
#include <string.h>

#define REFILL "hand it over before that, or once the storage is resized and filled"

static tpy_accessor requires_grad = {.name = "requires_grad"};
static tpy_accessor is_conj = {.name = "is_conj", .is_method = true};
static tpy_accessor is_neg = {.name = "is_neg", .is_method = true};
static tpy_accessor untyped_storage = {.name = "untyped_storage", .is_method = true};
static tpy_accessor storage_address = {.name = "data_ptr", .is_method = true};
static tpy_accessor storage_is_resizable = {.name = "resizable", .is_method = true};

static PyObject *forward_ad_globals;
static PyObject *level_key;
static PyObject *increment_version;

int32_t torch_import_load(void) {
    PyObject *storage_class = tpy_get(torch_module, "UntypedStorage");
    if (!storage_class) {
        return TPY_RAISED;
    }
    tpy_accessor_bind(&storage_address, storage_class);
    tpy_accessor_bind(&storage_is_resizable, storage_class);
    Py_DECREF(storage_class);
    tpy_accessor *const accessors[] = {&requires_grad, &is_conj, &is_neg, &untyped_storage};
    for (size_t i = 0; i < sizeof accessors / sizeof(tpy_accessor *); i++) {
        tpy_accessor_bind(accessors[i], torch_tensor_class);
    }
    const bool found = (forward_ad_globals = tpy_find("torch.autograd.forward_ad", "__dict__")) &&
                       (level_key = tpy_name("_current_level")) &&
                       (increment_version = tpy_get_path(torch_module, "_C._increment_version"));
    return found ? TSPAN_OK : TPY_RAISED;
}

/* ---- The owner ----------------------------------------------------------------------------- */

/* The storage keeps the memory, and a second tensor shares the version counter by which autograd
 * learns of a write. The imported tensor itself is not held: its `data`, its attributes or its
 * graph may come to hold this owner, in a cycle that nothing would free. */
typedef struct source {
    PyObject *storage;
    PyObject *detached;     /* that second tensor, where `counter` cannot be */
    torch_counter *counter; /* kept while the record is a spare; may be NULL */
    bool is_counted;        /* `counter` has the imported tensor's */
    struct source *next_spare;
} source;

/* Records that are free, enough for the leaves of a large tree. The GIL guards them. */
enum { MOST_SPARES = 1024 };
static source *spares;
static int spare_count;

static source *new_source(void) {
    source *self = spares;
    if (!self) {
        return PyMem_Calloc(1, sizeof *self);
    }
    spares = self->next_spare;
    spare_count--;
    return self;
}

static void drop_source(void *context) {
    const source self = *(source *)context;
    if (spare_count < MOST_SPARES) {
        *(source *)context = (source){.counter = self.counter, .next_spare = spares};
        spares = context;
        spare_count++;
    } else {
        torch_shortcut_free_counter(self.counter);
        PyMem_Free(context);
    }
    Py_XDECREF(self.detached);
    Py_XDECREF(self.storage);
}

static int32_t hold_counter(PyObject *object, source *held) {
    const int32_t status = torch_shortcut_share_counter(object, &held->counter);
    held->is_counted = status == TSPAN_OK;
    if (status == TSPAN_NOT_FOUND && !(held->detached = tpy_call_method(object, "detach"))) {
        return TPY_RAISED;
    }
    return TSPAN_OK;
}

static void release_source(void *context) {
    tpy_release_with(drop_source, context);
}

static int32_t record_stream(void *context, int32_t device_id, tspan_stream stream) {
    return torch_record_stream(((source *)context)->storage, device_id, stream);
}

/* torch passes over an inference tensor, which has no counter and which autograd cannot save. */
static int32_t count_write(void *context) {
    bool ignored;
    return tpy_take_bool(
        PyObject_CallFunction(increment_version, "((O))", ((source *)context)->detached), &ignored);
}

static void written(void *context) {
    const source *self = context;
    if (self->is_counted) {
        torch_shortcut_count_write(self->counter);
    } else if (self->detached) {
        tpy_notify(count_write, context);
    }
}

/* ---- The memory ---------------------------------------------------------------------------- */

static uint64_t item_size_of(const DLTensor *layout) {
    return (uint64_t)layout->dtype.bits * layout->dtype.lanes / 8;
}

/* The bytes from the first item to the end of the last. torch has no negative strides. */
static uint64_t span_of(const DLTensor *layout) {
    uint64_t items = 1;
    for (int32_t axis = 0; axis < layout->ndim; axis++) {
        if (layout->shape[axis] == 0) {
            return 0;
        }
        items += (uint64_t)(layout->shape[axis] - 1) * (uint64_t)layout->strides[axis];
    }
    return items * item_size_of(layout);
}

/* Where the storage has no memory, `start` is 0 or this raises. */
static int32_t read_storage(PyObject *object, PyObject *storage, const DLTensor *layout,
                            uint64_t *start, int64_t *size) {
    int64_t offset;
    if (torch_shortcut_storage(object, size, &offset)) {
        *start = (uintptr_t)layout->data + layout->byte_offset - offset * item_size_of(layout);
        return TSPAN_OK;
    }
    void *address;
    SUPPORT_TRY(tpy_take_address(tpy_accessor_read(&storage_address, storage), &address));
    *start = (uintptr_t)address;
    *size = PyObject_Size(storage);
    return *size < 0 ? TPY_RAISED : TSPAN_OK;
}

/* Storage can be resized under its tensors, which then describe memory that is not there. */
static int32_t check_storage(PyObject *object, PyObject *storage, const DLTensor *layout,
                             tspan_error *error) {
    const uint64_t span = span_of(layout);
    if (span == 0) {
        return TSPAN_OK;
    }
    uint64_t start;
    int64_t size;
    if (read_storage(object, storage, layout, &start, &size) != TSPAN_OK) {
        return tpy_catch(error, TSPAN_REFUSED, "the torch tensor has items but no memory");
    }
    if (!start || !layout->data) {
        return support_fail(
            error, TSPAN_REFUSED,
            "the torch tensor has items but no memory, as its storage was freed; " REFILL);
    }
    const uint64_t offset = (uintptr_t)layout->data + layout->byte_offset - start;
    if (offset > (uint64_t)size || span > (uint64_t)size - offset) {
        return support_fail(error, TSPAN_REFUSED,
                            "the torch tensor needs %" PRIu64 " bytes of storage, and its storage "
                            "has been shrunk to %" PRId64 "; " REFILL,
                            offset + span, size);
    }
    return TSPAN_OK;
}

static int32_t refuse_undescribed(tspan_error *error) {
    int32_t status = tpy_catch(error, TSPAN_REFUSED,
                               "torch cannot share this tensor (dequantize() a quantized one, "
                               "unbind() a nested one, make a meta one again on a real device)");
    error->message[strcspn(error->message, "\n")] = '\0'; /* a stack trace follows */
    return status;
}

static int32_t describe_place(PyObject *storage, DLTensor *layout, tspan_owner *owner) {
    if (layout->device.device_type != kDLCUDA) {
        return torch_find_pinned(layout, &owner->stream);
    }
    /* Storage that cannot be resized is foreign: the allocator neither orders nor guards it. */
    bool is_its_own;
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&storage_is_resizable, storage), &is_its_own));
    if (is_its_own) {
        owner->flags |= TSPAN_STREAM_ORDERED;
        owner->record_stream = record_stream;
    }
    return torch_stream_on(layout->device.device_id, &owner->stream);
}

/* The tensor takes `held`, on success only. */
static int32_t import_values(PyObject *object, torch_marks marks, source *held,
                             tspan_tensor **tensor, tspan_error *error) {
    if (!(held->storage = tpy_accessor_read(&untyped_storage, object))) {
        return tpy_catch(error, TSPAN_REFUSED,
                         "the torch tensor is not one strided block; try to_dense()");
    }
    torch_description description;
    const int32_t status = torch_describe(object, &description, error);
    if (status != TSPAN_OK) {
        return status == TPY_RAISED ? refuse_undescribed(error) : status;
    }
    tspan_owner owner = {
        .size = sizeof owner, .context = held, .release = release_source, .written = written};
    owner.flags = marks.is_neg ? TSPAN_NEGATED : 0;
    if (marks.is_conj && description.layout.dtype.code == kDLComplex) {
        owner.flags |= TSPAN_CONJUGATED;
    }
    SUPPORT_TRY(check_storage(object, held->storage, &description.layout, error));
    SUPPORT_TRY(describe_place(held->storage, &description.layout, &owner));
    owner.stream_release = owner.stream ? tpy_permanent(owner.stream) : NULL;
    return tpy_import_dltensor(&description.layout, &owner, tensor, error);
}

/* ---- Gradients ----------------------------------------------------------------------------- */

/* A tensor can have a tangent only inside forward_ad.dual_level, whose level is -1 elsewhere. */
static int32_t read_is_dual(PyObject *object, bool *is_dual) {
    PyObject *level = PyDict_GetItemWithError(forward_ad_globals, level_key);
    if (level && PyLong_AsLong(level) == -1) {
        *is_dual = false;
        return TSPAN_OK;
    }
    PyObject *unpack = tpy_find("torch.autograd.forward_ad", "unpack_dual");
    PyObject *parts = unpack ? PyObject_CallFunctionObjArgs(unpack, object, NULL) : NULL;
    PyObject *tangent = tpy_get(parts, "tangent");
    const int32_t status = tangent ? TSPAN_OK : TPY_RAISED;
    *is_dual = tangent != Py_None;
    Py_XDECREF(tangent);
    Py_XDECREF(parts);
    Py_XDECREF(unpack);
    return status;
}

static int32_t read_marks(PyObject *object, torch_marks *marks) {
    const int32_t status = torch_shortcut_marks(object, marks);
    if (status != TSPAN_NOT_FOUND) {
        return status;
    }
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&requires_grad, object), &marks->requires_grad));
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&is_neg, object), &marks->is_neg));
    return tpy_take_bool(tpy_accessor_read(&is_conj, object), &marks->is_conj);
}

static int32_t import(PyObject *object, bool may_detach, tspan_tensor **tensor,
                      tspan_error *error) {
    torch_marks marks;
    bool is_dual = false;
    SUPPORT_TRY(torch_warn_if_tracing());
    SUPPORT_TRY(read_marks(object, &marks));
    if (!may_detach) {
        SUPPORT_TRY(read_is_dual(object, &is_dual));
    }
    source *held = new_source();
    if (!held) {
        return support_fail_memory(error, "a tensor's owner");
    }
    tspan_tensor *values = NULL;
    int32_t status = import_values(object, marks, held, &values, error);
    if (status != TSPAN_OK) {
        TPY_WITH_EXCEPTION_ASIDE(drop_source(held));
        return status;
    }
    /* Refused last, so that detach=True is advised only where it is enough. */
    status = (marks.requires_grad || is_dual) && !may_detach ? support_refuse_gradients(error)
                                                             : hold_counter(object, held);
    if (status != TSPAN_OK) {
        TPY_WITH_EXCEPTION_ASIDE(tpy_core->tensor_release(values));
        return status;
    }
    *tensor = values;
    return TSPAN_OK;
}

int32_t torch_import(void *object, const tspan_request *request, tspan_tensor **tensor,
                     tspan_error *error) {
    const int32_t status = import(object, request->flags & TSPAN_DETACH, tensor, error);
    return status == TSPAN_OK ? status : torch_explain_failure(object, status, error);
}
