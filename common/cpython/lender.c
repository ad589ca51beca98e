/* The object that holds a tensor for a framework. It is a minimal DLPack producer too, for
 * consumers that take no bare capsule. */
#include "cpython.h"

typedef struct lender {
    PyObject head;
    tspan_tensor *tensor;
    uint32_t flags;
} lender;

static _Atomic(PyTypeObject *) lender_type;

static void lender_dealloc(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    tpy_core->tensor_release(((lender *)object)->tensor);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *lender_device(PyObject *object, PyObject *unused) {
    (void)unused;
    return tpy_dlpack_device(tpy_core->tensor_info(((lender *)object)->tensor));
}

/* Fills in what the keywords of __dlpack__ ask for. */
static bool read_request(const tspan_info *info, PyObject *stream, PyObject *device, PyObject *copy,
                         tspan_request *request) {
    if (device != Py_None &&
        !PyArg_Parse(device, "(ii)", &request->device_type, &request->device_id)) {
        return false;
    }
    request->copy = copy == Py_True    ? TSPAN_COPY_ALWAYS
                    : copy == Py_False ? TSPAN_COPY_NEVER
                                       : (device != Py_None ? TSPAN_COPY_IF_NEEDED : 0);
    return tpy_read_dlpack_stream(stream, info, request) == TSPAN_OK;
}

static PyObject *lender_dlpack(PyObject *object, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    const lender *self = (lender *)object;
    PyObject *stream = Py_None;
    PyObject *version = Py_None;
    PyObject *device = Py_None;
    PyObject *copy = Py_None;
    int major = 0;
    int minor = 0;
    tspan_request request = {
        .size = sizeof request, .flags = self->flags, .unlock = tpy_unlock, .relock = tpy_relock};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__", names, &stream,
                                     &version, &device, &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        !read_request(tpy_core->tensor_info(self->tensor), stream, device, copy, &request)) {
        return NULL;
    }
    tspan_error error;
    PyObject *capsule = NULL;
    int32_t status = tpy_export_capsule(self->tensor, &request, major >= 1, &capsule, &error);
    if (status != TSPAN_OK && status != TPY_RAISED) {
        PyErr_Format(status == TSPAN_REFUSED     ? PyExc_BufferError
                     : status == TSPAN_NO_MEMORY ? PyExc_MemoryError
                                                 : PyExc_RuntimeError,
                     "%s", error.message);
    }
    return capsule;
}

static PyObject *make_type(void) {
    static PyMethodDef methods[] = {
        {"__dlpack__", (PyCFunction)(void (*)(void))lender_dlpack, METH_VARARGS | METH_KEYWORDS,
         "Exports the tensor as a DLPack capsule."},
        {"__dlpack_device__", lender_device, METH_NOARGS, "The DLPack device type and id."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, lender_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"tensorspan.DLPackTensor", sizeof(lender), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return PyType_FromSpec(&spec);
}

PyObject *tpy_lender_of(tspan_tensor *tensor, uint32_t flags) {
    if (!lender_type) {
        lender_type = (PyTypeObject *)make_type();
    }
    lender *self = lender_type ? PyObject_New(lender, lender_type) : NULL;
    if (self) {
        self->tensor = tpy_core->tensor_retain(tensor);
        self->flags = flags;
    }
    return (PyObject *)self;
}

PyObject *tpy_keeper_of(tspan_tensor *tensor) {
    return tpy_lender_of(tensor, 0);
}

tspan_tensor *tpy_kept_tensor(PyObject *object) {
    return Py_IS_TYPE(object, lender_type) ? ((lender *)object)->tensor : NULL;
}
