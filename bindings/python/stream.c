/* The Stream type, and `stream=` arguments. */
#include "binding.h"

typedef struct stream_object {
    PyObject ob_base;
    tspan_stream_info info;
} stream_object;

static PyTypeObject *stream_type;

static const tspan_stream_info *info_of(PyObject *self) {
    return &((stream_object *)self)->info;
}

static void let_go(const tspan_stream_info *info) {
    if (info->release != NULL) {
        TPY_WITH_EXCEPTION_ASIDE(info->release(info->context));
    }
}

PyObject *tsp_stream_wrap(const tspan_stream_info *info) {
    stream_object *self = PyObject_New(stream_object, stream_type);
    if (self == NULL) {
        let_go(info);
        return NULL;
    }
    self->info = *info;
    return (PyObject *)self;
}

static void stream_dealloc(PyObject *self) {
    let_go(info_of(self));
    PyObject_Free(self);
    Py_DECREF(stream_type);
}

/* ---- Arguments ----------------------------------------------------------------------------- */

static int parse_handle(PyObject *value, tspan_stream *stream) {
    if (!PyLong_Check(value) || PyBool_Check(value)) {
        return tsp_raise_type("a stream's handle", "an int", value);
    }
    int overflow;
    long long handle = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow != 0 || handle < TSPAN_STREAM_UNORDERED) {
        PyErr_Format(PyExc_ValueError, "stream %R is neither a CUDA stream's handle nor -1", value);
        return -1;
    }
    *stream = handle < 0 ? TSPAN_STREAM_UNORDERED : tspan_stream_from_cuda((void *)handle);
    return 0;
}

/* The handle in what __cuda_stream__ gives. Early drafts made it an attribute, not a method. */
static PyObject *handle_by_protocol(PyObject *member) {
    PyObject *pair = PyTuple_Check(member) ? Py_NewRef(member) : PyObject_CallNoArgs(member);
    if (pair == NULL) {
        return NULL;
    }
    PyObject *handle = NULL;
    if (PyTuple_Check(pair) && PyTuple_Size(pair) == 2 &&
        PyObject_Not(PyTuple_GetItem(pair, 0)) > 0) {
        handle = Py_NewRef(PyTuple_GetItem(pair, 1));
    } else {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "__cuda_stream__ must give (0, handle), not %R", pair);
    }
    Py_DECREF(pair);
    return handle;
}

static PyObject *handle_of_foreign(PyObject *value) {
    PyObject *member = tpy_get_optional(value, "__cuda_stream__");
    if (member != NULL) {
        PyObject *handle = handle_by_protocol(member);
        Py_DECREF(member);
        return handle;
    }
    if (PyErr_Occurred()) {
        return NULL;
    }
    /* Streams from before the protocol. Memory has a `ptr` too, but cannot wait for an event. */
    if (PyObject_HasAttrString(value, "cuda_stream")) {
        return PyObject_GetAttrString(value, "cuda_stream");
    }
    if (PyObject_HasAttrString(value, "ptr") && PyObject_HasAttrString(value, "wait_event")) {
        return PyObject_GetAttrString(value, "ptr");
    }
    tsp_raise_type("stream", "a Stream, an int or a framework's CUDA stream", value);
    return NULL;
}

int tsp_parse_stream(PyObject *value, tspan_stream *stream) {
    if (!tsp_is_given(value)) {
        *stream = TSPAN_STREAM_UNSPECIFIED;
        return 0;
    }
    if (Py_IS_TYPE(value, stream_type)) {
        *stream = info_of(value)->stream;
        return 0;
    }
    PyObject *handle = PyLong_Check(value) ? Py_NewRef(value) : handle_of_foreign(value);
    int result = handle != NULL ? parse_handle(handle, stream) : -1;
    Py_XDECREF(handle);
    return result;
}

int tsp_request_set_stream(tspan_request *request, PyObject *value) {
    if (tsp_parse_stream(value, &request->stream) < 0) {
        return -1;
    }
    if (request->stream > TSPAN_STREAM_PER_THREAD && !PyLong_Check(value)) {
        request->stream_context = Py_NewRef(value);
        request->stream_release = tpy_release;
    }
    return 0;
}

void tsp_request_abandon(tspan_request *request) {
    Py_XDECREF((PyObject *)request->stream_context);
    request->stream_context = NULL;
    request->stream_release = NULL;
}

/* ---- Members ------------------------------------------------------------------------------- */

static PyObject *stream_handle(PyObject *self, void *Py_UNUSED(unused)) {
    void *handle;
    tspan_error error;
    if (tspan_stream_to_cuda(info_of(self)->stream, &handle, &error) != TSPAN_OK) {
        return PyErr_Format(PyExc_AttributeError, "%R has no cuda_stream: %s", self, error.message);
    }
    return PyLong_FromVoidPtr(handle);
}

static PyObject *stream_protocol(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("(iN)", 0, stream_handle(self, NULL));
}

static PyObject *stream_query(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const tspan_stream_info *info = info_of(self);
    int32_t idle;
    tspan_error error;
    if (tspan_stream_query(info->device_id, info->stream, &idle, &error) != TSPAN_OK) {
        return tsp_raise(&error);
    }
    return PyBool_FromLong(idle);
}

static PyObject *stream_synchronize(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const tspan_stream_info *info = info_of(self);
    tspan_error error;
    void *thread = tpy_unlock();
    int32_t status = tspan_stream_synchronize(info->device_id, info->stream, &error);
    tpy_relock(thread);
    return status == TSPAN_OK ? Py_NewRef(Py_None) : tsp_raise(&error);
}

static PyObject *stream_wait(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames) {
    static tsp_signature signature = {"wait", 1, 1, {"other"}, {NULL}};
    PyObject *other = NULL;
    tspan_stream awaited;
    if (tsp_parse(&signature, args, nargs, kwnames, &other) < 0 ||
        tsp_parse_stream(other, &awaited) < 0) {
        return NULL;
    }
    if (awaited == TSPAN_STREAM_UNSPECIFIED) {
        tsp_raise_type("other", "a stream", other);
        return NULL;
    }
    const tspan_stream_info *info = info_of(self);
    int32_t other_id = info_of(Py_IS_TYPE(other, stream_type) ? other : self)->device_id;
    tspan_error error;
    void *thread = info->stream == TSPAN_STREAM_HOST ? tpy_unlock() : NULL;
    int32_t status = tspan_stream_wait(info->device_id, info->stream, other_id, awaited, &error);
    if (thread != NULL) {
        tpy_relock(thread);
    }
    return status == TSPAN_OK ? Py_NewRef(Py_None) : tsp_raise(&error);
}

static PyObject *stream_repr(PyObject *self) {
    const tspan_stream_info *info = info_of(self);
    if (info->stream < 0) {
        return PyUnicode_FromString("<tensorspan.Stream host>");
    }
    const int gpu = info->device_id == TSPAN_ANY_GPU ? 0 : info->device_id;
    if (info->stream <= TSPAN_STREAM_PER_THREAD) {
        return PyUnicode_FromFormat("<tensorspan.Stream %s on cuda:%d>",
                                    info->stream == TSPAN_STREAM_LEGACY ? "default" : "per-thread",
                                    gpu);
    }
    return PyUnicode_FromFormat("<tensorspan.Stream %p on cuda:%d>", (void *)info->stream, gpu);
}

static PyObject *stream_compare(PyObject *self, PyObject *other, int operation) {
    if (!Py_IS_TYPE(other, stream_type) || (operation != Py_EQ && operation != Py_NE)) {
        return Py_NewRef(Py_NotImplemented);
    }
    const tspan_stream_info *left = info_of(self), *right = info_of(other);
    bool is_default = left->stream > 0 && left->stream <= TSPAN_STREAM_PER_THREAD;
    bool same =
        left->stream == right->stream && (!is_default || left->device_id == right->device_id);
    return PyBool_FromLong(same == (operation == Py_EQ));
}

static Py_hash_t stream_hash(PyObject *self) {
    return (Py_hash_t)((uint64_t)info_of(self)->stream >> 4);
}

static PyMethodDef stream_methods[] = {
    {"__cuda_stream__", stream_protocol, METH_NOARGS,
     "__cuda_stream__($self, /)\n--\n\nThe CUDA stream protocol: (0, cuda_stream)."},
    {"query", stream_query, METH_NOARGS,
     "query($self, /)\n--\n\nWhether all work queued on the stream is done."},
    {"synchronize", stream_synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nBlock until all work queued on the stream is done."},
    {"wait", TSP_FASTCALL(stream_wait),
     "wait($self, /, other)\n--\n\n"
     "Make later work on this stream wait for what is queued on `other` now."},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef stream_attributes[] = {
    {"cuda_stream", stream_handle, NULL,
     "The raw handle, 0 for the default stream. The host's stream has none.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

int tsp_stream_init(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A CUDA stream, which this object keeps alive, or the host's."},
        {Py_tp_dealloc, stream_dealloc},
        {Py_tp_repr, stream_repr},
        {Py_tp_richcompare, stream_compare},
        {Py_tp_hash, stream_hash},
        {Py_tp_methods, stream_methods},
        {Py_tp_getset, stream_attributes},
        {0, NULL},
    };
    static PyType_Spec spec = {
        .name = "tensorspan.Stream",
        .basicsize = sizeof(stream_object),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    stream_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return stream_type != NULL ? PyModule_AddType(module, stream_type) : -1;
}
