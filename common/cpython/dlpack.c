/* DLPack's three Python forms: capsules, __dlpack__, and the C exchange table. */
#include "cpython.h"

#include <string.h>

/* The newest DLPack whose types the core knows, whichever header the build found. */
#define NEWEST_MINOR_VERSION 3

static const char VERSIONED[] = "dltensor_versioned";
static const char LEGACY[] = "dltensor";

/* ---- Imports ------------------------------------------------------------------------------- */

static void delete_versioned(void *context) {
    DLManagedTensorVersioned *managed = context;
    if (managed->deleter) {
        TPY_WITH_EXCEPTION_ASIDE(managed->deleter(managed));
    }
}

static void delete_legacy(void *context) {
    DLManagedTensor *managed = context;
    if (managed->deleter) {
        TPY_WITH_EXCEPTION_ASIDE(managed->deleter(managed));
    }
}

/* The owner of an import: a producer's struct of either kind, and perhaps the producer. */
typedef struct loan {
    void *managed;
    void (*delete_managed)(void *managed);
    PyObject *source;
} loan;

static void end_loan(void *context) {
    const loan self = *(loan *)context;
    PyMem_Free(context);
    self.delete_managed(self.managed);
    Py_XDECREF(self.source);
}

static void release_loan(void *context) {
    tpy_release_with(end_loan, context);
}

int32_t tpy_import_dltensor(const DLTensor *description, const tspan_owner *owner,
                            tspan_tensor **tensor, tspan_error *error) {
    DLManagedTensorVersioned borrowed = {.version = {1, 0}, .dl_tensor = *description};
    return tpy_core->tensor_from_dlpack(&borrowed, owner, tensor, error);
}

/* A copy of the struct without its deleter, which must run by way of tpy_release_with. Of one with
 * another major version only the head may be read, and the core refuses it. */
static DLManagedTensorVersioned borrow(const void *managed, bool versioned) {
    if (!versioned) {
        const DLManagedTensor *legacy = managed;
        return (DLManagedTensorVersioned){.version = {1, 0}, .dl_tensor = legacy->dl_tensor};
    }
    const DLManagedTensorVersioned *current = managed;
    DLManagedTensorVersioned borrowed = {.version = current->version};
    if (current->version.major == DLPACK_MAJOR_VERSION) {
        borrowed.flags = current->flags;
        borrowed.dl_tensor = current->dl_tensor;
    }
    return borrowed;
}

/* Takes `managed` on success only. `source` may be NULL. */
static int32_t import_struct(PyObject *source, void *managed, bool versioned,
                             const tspan_owner *terms, tspan_tensor **tensor, tspan_error *error) {
    loan *held = PyMem_Malloc(sizeof *held);
    if (!held) {
        return support_fail_memory(error, "a tensor's owner");
    }
    *held = (loan){managed, versioned ? delete_versioned : delete_legacy, source};
    tspan_owner owner = *terms;
    owner.context = held;
    owner.release = release_loan;
    DLManagedTensorVersioned borrowed = borrow(managed, versioned);
    const int32_t status = tpy_core->tensor_from_dlpack(&borrowed, &owner, tensor, error);
    if (status == TSPAN_OK) {
        Py_XINCREF(source);
    } else {
        PyMem_Free(held);
    }
    return status;
}

int32_t tpy_import_managed_from(PyObject *source, DLManagedTensorVersioned *managed,
                                const tspan_owner *terms, tspan_tensor **tensor,
                                tspan_error *error) {
    int32_t status = import_struct(source, managed, true, terms, tensor, error);
    if (status != TSPAN_OK) {
        delete_versioned(managed);
    }
    return status;
}

static int32_t import_capsule(PyObject *source, PyObject *capsule, const tspan_owner *terms,
                              tspan_tensor **tensor, tspan_error *error) {
    const char *name = PyCapsule_CheckExact(capsule) ? PyCapsule_GetName(capsule) : NULL;
    bool versioned = name && strcmp(name, VERSIONED) == 0;
    bool legacy = name && !versioned && strcmp(name, LEGACY) == 0;
    if (name && !versioned && !legacy &&
        strncmp(name, "used_dltensor", strlen("used_dltensor")) == 0) {
        return support_fail(error, TSPAN_INVALID,
                            "the DLPack capsule has been used already; each can be imported once");
    }
    if (!versioned && !legacy) {
        return support_fail(error, TSPAN_NOT_A_TENSOR,
                            "expected a capsule named 'dltensor_versioned' or 'dltensor'");
    }
    /* Marked first: an import may run other tensors' deleters, and so let another thread in. */
    void *managed = PyCapsule_GetPointer(capsule, name);
    PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    int32_t status = import_struct(source, managed, versioned, terms, tensor, error);
    if (status != TSPAN_OK) {
        PyCapsule_SetName(capsule, name);
    }
    return status;
}

int32_t tpy_import_capsule(PyObject *capsule, const tspan_owner *terms, tspan_tensor **tensor,
                           tspan_error *error) {
    return import_capsule(NULL, capsule, terms, tensor, error);
}

static int32_t read_device_type(PyObject *object, int64_t *device_type, tspan_error *error) {
    PyObject *device = tpy_call_method(object, "__dlpack_device__");
    if (!device && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear(); /* a stream of None suits every device */
        return TSPAN_OK;
    }
    if (!device) {
        return TPY_RAISED;
    }
    int32_t status = tpy_take_int(PySequence_GetItem(device, 0), device_type);
    Py_DECREF(device);
    return status == TSPAN_OK ? status : tpy_catch(error, TSPAN_INVALID, "__dlpack_device__");
}

/* Calls __dlpack__, and again without the newer keywords if the producer does not know them. */
static PyObject *ask_for_capsule(PyObject *object, tspan_stream stream) {
    PyObject *method = tpy_get(object, "__dlpack__");
    PyObject *keywords = NULL;
    if (method) {
        keywords = Py_BuildValue("{ONO(ii)OO}", tpy_name("stream"),
                                 stream ? PyLong_FromLongLong(stream) : Py_NewRef(Py_None),
                                 tpy_name("max_version"), DLPACK_MAJOR_VERSION,
                                 NEWEST_MINOR_VERSION, tpy_name("copy"), Py_False);
    }
    PyObject *capsule = tpy_call_keywords(method, Py_XNewRef(keywords));
    static const char *const newest_first[] = {"copy", "max_version"};
    for (size_t i = 0; i < 2 && keywords && !capsule && PyErr_ExceptionMatches(PyExc_TypeError);
         i++) {
        PyErr_Clear();
        if (PyDict_DelItemString(keywords, newest_first[i]) == 0) {
            capsule = tpy_call_keywords(method, Py_NewRef(keywords));
        }
    }
    Py_XDECREF(keywords);
    Py_XDECREF(method);
    return capsule;
}

/* The producer never says where its work is. So it orders the consumer's own stream if the result
 * is sure to be bound to that, and else the legacy stream, which outlives everything. */
tspan_stream tpy_choose_stream(const tspan_request *request, tspan_stream *producer) {
    if (request->producer_stream > TSPAN_STREAM_PER_THREAD) {
        return *producer = request->producer_stream;
    }
    if (request->stream > TSPAN_STREAM_PER_THREAD && request->copy == TSPAN_COPY_NEVER &&
        request->device_type == 0 && !(request->flags & TSPAN_TRANSIENT_STREAM)) {
        *producer = TSPAN_STREAM_HOST;
        return request->stream;
    }
    return *producer = TSPAN_STREAM_LEGACY;
}

int32_t tpy_import_protocol(PyObject *object, const tspan_request *request, uint32_t flags,
                            tspan_tensor **tensor, tspan_error *error) {
    int64_t device_type = 0;
    int32_t status = read_device_type(object, &device_type, error);
    if (status != TSPAN_OK) {
        return status;
    }
    tspan_owner terms = {.size = sizeof terms, .flags = flags};
    tspan_stream stream = TSPAN_STREAM_UNSPECIFIED;
    if (device_type == TSPAN_CUDA || device_type == TSPAN_MANAGED) {
        stream = tpy_choose_stream(request, &terms.stream);
    }
    PyObject *capsule = ask_for_capsule(object, stream);
    if (!capsule) {
        return PyErr_ExceptionMatches(PyExc_TypeError)
                   ? tpy_catch(error, TSPAN_NOT_A_TENSOR, "__dlpack__")
                   : TPY_RAISED;
    }
    status = import_capsule(object, capsule, &terms, tensor, error);
    Py_DECREF(capsule);
    if (status == TSPAN_NOT_A_TENSOR) {
        return support_fail(error, TSPAN_INVALID, "__dlpack__ did not return a DLPack capsule");
    }
    return status;
}

/* ---- The exchange table -------------------------------------------------------------------- */

const DLPackExchangeAPI *tpy_exchange_of(PyObject *type) {
    PyObject *name = tpy_name("__dlpack_c_exchange_api__");
    PyObject *capsule = name && PyObject_HasAttr(type, name) ? PyObject_GetAttr(type, name) : NULL;
    const DLPackExchangeAPIHeader *header =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (header && header->version.major != DLPACK_MAJOR_VERSION) {
        header = header->prev_api;
    }
    return (const DLPackExchangeAPI *)header;
}

int32_t tpy_exchange_stream(const DLPackExchangeAPI *exchange, int32_t device_id,
                            tspan_stream *stream) {
    void *handle = NULL;
    if (exchange->current_work_stream(kDLCUDA, device_id, &handle) != 0) {
        return TPY_RAISED;
    }
    *stream = tpy_core->stream_from_cuda(handle);
    return TSPAN_OK;
}

/* DLPack does not say who owns a tensor that a framework has failed to wrap, and the frameworks
 * differ by where they fail. So for the length of the call a stand-in tells if the deleter runs. */
typedef struct watch {
    void *manager_ctx;
    void (*deleter)(DLManagedTensorVersioned *managed);
    bool is_over;
} watch;

static void end_watch(DLManagedTensorVersioned *managed) {
    watch *self = managed->manager_ctx;
    managed->manager_ctx = self->manager_ctx;
    managed->deleter = self->deleter;
    self->is_over = true;
}

static void delete_watched(DLManagedTensorVersioned *managed) {
    /* A framework that has kept this function's address may call it after the watch. */
    if (managed->deleter == delete_watched) {
        end_watch(managed);
    }
    if (managed->deleter) {
        managed->deleter(managed);
    }
}

int32_t tpy_exchange_wrap(const DLPackExchangeAPI *exchange, DLManagedTensorVersioned *managed,
                          void **object) {
    watch self = {managed->manager_ctx, managed->deleter, false};
    managed->manager_ctx = &self;
    managed->deleter = delete_watched;
    void *result = NULL;
    bool failed = exchange->managed_tensor_to_py_object_no_sync(managed, &result) != 0;
    if (!self.is_over) {
        end_watch(managed);
        if (failed) {
            delete_versioned(managed);
        }
    }
    return tpy_return(failed ? NULL : result, object);
}

/* ---- Exports ------------------------------------------------------------------------------- */

PyObject *tpy_dlpack_device(const tspan_info *info) {
    const int64_t pair[] = {info->device_type,
                            info->device_type == TSPAN_CUDA ? info->device_id : 0};
    return tpy_tuple_of(pair, 2);
}

int32_t tpy_read_dlpack_stream(PyObject *stream, const tspan_info *info, tspan_request *request) {
    int32_t place = request->device_type ? request->device_type : info->device_type;
    if (!stream || stream == Py_None) {
        /* NumPy reads pinned and managed memory on the host, and names no stream. */
        request->stream = place == TSPAN_CUDA ? TSPAN_STREAM_LEGACY : TSPAN_STREAM_HOST;
        return TSPAN_OK;
    }
    if (!PyLong_Check(stream) || PyBool_Check(stream)) {
        PyErr_Format(PyExc_TypeError, "stream must be an int or None, not %R", stream);
        return TPY_RAISED;
    }
    int overflow;
    request->stream = PyLong_AsLongLongAndOverflow(stream, &overflow);
    if (overflow || request->stream < TSPAN_STREAM_UNORDERED) {
        PyErr_Format(PyExc_ValueError, "stream %R is neither a CUDA stream's handle nor -1",
                     stream);
        return TPY_RAISED;
    }
    if (place == TSPAN_CPU && request->stream != TSPAN_STREAM_UNORDERED) {
        PyErr_SetString(PyExc_ValueError, "stream must be None for CPU memory");
        return TPY_RAISED;
    }
    if (request->stream == 0) {
        PyErr_SetString(PyExc_ValueError, "DLPack forbids stream 0: the default stream is 1");
        return TPY_RAISED;
    }
    /* Nothing keeps a bare handle's stream alive. */
    request->flags |= request->stream > TSPAN_STREAM_PER_THREAD ? TSPAN_TRANSIENT_STREAM : 0;
    return TSPAN_OK;
}

static void destroy_unused_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, VERSIONED)) {
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
    } else if (PyCapsule_IsValid(capsule, LEGACY)) {
        delete_legacy(PyCapsule_GetPointer(capsule, LEGACY));
    }
}

int32_t tpy_export_capsule(tspan_tensor *tensor, const tspan_request *request, bool versioned,
                           PyObject **capsule, tspan_error *error) {
    DLManagedTensorVersioned *current = NULL;
    DLManagedTensor *legacy = NULL;
    int32_t status = versioned ? tpy_core->tensor_to_dlpack(tensor, request, &current, error)
                               : tpy_core->tensor_to_dlpack_legacy(tensor, request, &legacy, error);
    if (status != TSPAN_OK) {
        return status;
    }
    void *managed = versioned ? (void *)current : (void *)legacy;
    *capsule = PyCapsule_New(managed, versioned ? VERSIONED : LEGACY, destroy_unused_capsule);
    if (!*capsule) {
        (versioned ? delete_versioned : delete_legacy)(managed);
        return TPY_RAISED;
    }
    return TSPAN_OK;
}

DLTensor *tpy_legacy_capsule_layout(PyObject *capsule) {
    DLManagedTensor *managed =
        PyCapsule_IsValid(capsule, LEGACY) ? PyCapsule_GetPointer(capsule, LEGACY) : NULL;
    return managed ? &managed->dl_tensor : NULL;
}

int32_t tpy_export_legacy_capsule(tspan_tensor *tensor, tspan_stream stream, PyObject **capsule,
                                  tspan_error *error) {
    const tspan_request request = {.size = sizeof request,
                                   .flags = TSPAN_IGNORE_READONLY | TSPAN_TRANSIENT_STREAM,
                                   .stream = stream};
    return tpy_export_capsule(tensor, &request, false, capsule, error);
}
