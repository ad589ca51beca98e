/* The Tensor type: one reference to a tspan_tensor. Its exchange protocols are in protocols.c. */
#include "binding.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <structmember.h>

#include "tensorspan_share.h"

PyTypeObject *tsp_tensor_type;

PyObject *tsp_tensor_wrap(tspan_tensor *tensor) {
    tsp_tensor *self = PyObject_New(tsp_tensor, tsp_tensor_type);
    if (self == NULL) {
        tsp_release(tensor);
        return NULL;
    }
    self->handle = tensor;
    self->lent = NULL;
    self->stream_owner = NULL;
    self->weak_references = NULL;
    self->cai_version = 2;
    return (PyObject *)self;
}

PyObject *tsp_tensor_wrap_result(tspan_tensor *tensor, const tspan_request *request) {
    const bool is_bound = tspan_tensor_info(tensor)->stream == request->stream;
    PyObject *result = tsp_tensor_wrap(tensor);
    if (result != NULL && is_bound) {
        ((tsp_tensor *)result)->stream_owner = Py_XNewRef((PyObject *)request->stream_context);
    }
    return result;
}

static tspan_tensor *borrow(PyObject *self) {
    tspan_tensor *handle = ((tsp_tensor *)self)->handle;
    if (handle == NULL) {
        PyErr_SetString(PyExc_ValueError, "the Tensor is closed");
    }
    return handle;
}

tspan_tensor *tsp_tensor_unwrap(PyObject *self) {
    return tspan_tensor_retain(borrow(self));
}

const tspan_info *tsp_tensor_info(PyObject *self) {
    return tspan_tensor_info(borrow(self));
}

static void tensor_dealloc(PyObject *object) {
    tsp_tensor *self = (tsp_tensor *)object;
    if (self->weak_references != NULL) {
        PyObject_ClearWeakRefs(object);
    }
    tsp_release(self->handle);
    if (self->lent != NULL) {
        tsp_release(self->lent);
    }
    Py_XDECREF(self->stream_owner);
    PyObject_Free(object);
    Py_DECREF(tsp_tensor_type);
}

/* ---- Attributes ---------------------------------------------------------------------------- */

enum attribute {
    SHAPE,
    STRIDES,
    DTYPE,
    DEVICE,
    DATA_PTR,
    IS_READONLY,
    IS_SHARED,
    NDIM,
    LOD,
    SIZE,
    NBYTES
};

static PyObject *describe(tspan_tensor *handle, enum attribute attribute) {
    const tspan_info *info = tspan_tensor_info(handle);
    char name[TSPAN_NAME_SIZE];
    tspan_error error;
    switch (attribute) {
    case SHAPE:
        return tpy_tuple_of(info->shape, info->ndim);
    case STRIDES:
        return tpy_tuple_of(info->strides, info->ndim);
    case DTYPE:
        return tspan_dtype_name(info->dtype, name, &error) == TSPAN_OK ? PyUnicode_FromString(name)
                                                                       : tsp_raise(&error);
    case DEVICE:
        return tspan_device_name(info->device_type, info->device_id, name, &error) == TSPAN_OK
                   ? PyUnicode_FromString(name)
                   : tsp_raise(&error);
    case DATA_PTR:
        return PyLong_FromVoidPtr(info->data);
    case IS_READONLY:
        return PyBool_FromLong(info->flags & TSPAN_READONLY);
    case IS_SHARED:
        return PyBool_FromLong(tspan_tensor_is_shared(handle));
    case NDIM:
        return PyLong_FromLong(info->ndim);
    case LOD:
        return tpy_lod_of(info);
    case SIZE:
        return PyLong_FromLongLong(info->count);
    default:
        return PyLong_FromLongLong(info->nbytes);
    }
}

/* Holds the handle, because any allocation can run a finalizer that closes the Tensor. */
static PyObject *tensor_attribute(PyObject *self, void *attribute) {
    tspan_tensor *handle = tsp_tensor_unwrap(self);
    PyObject *value = handle != NULL ? describe(handle, (enum attribute)(intptr_t)attribute) : NULL;
    tsp_release(handle);
    return value;
}

static PyObject *tensor_stream(PyObject *object, void *Py_UNUSED(unused)) {
    tsp_tensor *self = (tsp_tensor *)object;
    const tspan_info *info = tsp_tensor_info(object);
    if (info == NULL) {
        return NULL;
    }
    tspan_stream_info stream = {.size = sizeof stream,
                                .device_type = info->device_type,
                                .device_id = info->stream_device_id,
                                .stream = info->stream};
    /* Holding the tensor is the last resort: in a loop over empty(stream=last.stream), each tensor
     * would keep all those before it. */
    if (self->stream_owner != NULL) {
        stream.context = Py_NewRef(self->stream_owner);
        stream.release = tpy_release;
    } else if (info->stream > TSPAN_STREAM_PER_THREAD) {
        stream.context = tspan_tensor_retain(self->handle);
        stream.release = tpy_release_tensor;
    }
    return tsp_stream_wrap(&stream);
}

static PyObject *tensor_repr(PyObject *self) {
    tspan_tensor *handle = tspan_tensor_retain(((tsp_tensor *)self)->handle);
    if (handle == NULL) {
        return PyUnicode_FromString("<tensorspan.Tensor closed>");
    }
    const tspan_info *info = tspan_tensor_info(handle);
    PyObject *shape = describe(handle, SHAPE);
    PyObject *strides = shape != NULL ? describe(handle, STRIDES) : NULL;
    PyObject *text = NULL;
    if (strides != NULL) {
        char dtype[TSPAN_NAME_SIZE] = "", device[TSPAN_NAME_SIZE] = "", address[20];
        snprintf(address, sizeof address, "%" PRIxPTR, (uintptr_t)info->data);
        tspan_dtype_name(info->dtype, dtype, NULL);
        tspan_device_name(info->device_type, info->device_id, device, NULL);
        text = PyUnicode_FromFormat("<tensorspan.Tensor %s shape=%R strides=%R on %s at 0x%s%s%s>",
                                    dtype, shape, strides, device, address,
                                    info->flags & TSPAN_READONLY ? " readonly" : "",
                                    tspan_tensor_is_shared(handle) ? " shared" : "");
    }
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    tsp_release(handle);
    return text;
}

static PyObject *tensor_record_stream(PyObject *self, PyObject *stream) {
    tspan_request request = tsp_request();
    if (tsp_request_set_stream(&request, stream) < 0) {
        return NULL;
    }
    tspan_tensor *handle = tsp_tensor_unwrap(self);
    tspan_error error;
    const bool recorded =
        handle != NULL && tspan_tensor_record_stream(handle, &request, &error) == TSPAN_OK;
    if (!recorded) {
        tsp_request_abandon(&request);
    }
    tsp_release(handle);
    return recorded ? Py_NewRef(Py_None) : handle != NULL ? tsp_raise(&error) : NULL;
}

/* ---- For Pillow and other readers of NumPy's array interface -------------------------------- */

static PyObject *tensor_tobytes(PyObject *self, PyObject *Py_UNUSED(unused)) {
    tspan_request request = tsp_request();
    request.flags = TSPAN_NEED_ROW_MAJOR;
    request.copy = TSPAN_COPY_IF_NEEDED;
    request.device_type = TSPAN_CPU;
    tspan_tensor *dense = tsp_import(self, &request);
    const tspan_info *info = tspan_tensor_info(dense);
    PyObject *bytes = dense != NULL ? PyBytes_FromStringAndSize(info->data, info->nbytes) : NULL;
    tsp_release(dense);
    return bytes;
}

/* The strides are always given: Pillow then calls tobytes, and not for a buffer with no type. */
static PyObject *tensor_array_interface(PyObject *object, void *Py_UNUSED(unused)) {
    tsp_tensor *self = (tsp_tensor *)object;
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) < 0) {
        if (PyErr_ExceptionMatches(PyExc_BufferError) || PyErr_ExceptionMatches(PyExc_ValueError)) {
            PyErr_SetString(PyExc_AttributeError,
                            "the Tensor has no __array_interface__: it is "
                            "closed, on a GPU, or of a type that NumPy lacks");
        }
        return NULL;
    }
    if (self->lent == NULL) {
        self->lent = tspan_tensor_retain(self->handle);
    }
    const char *format = view.format;
    const int kind = *format == 'Z'            ? 'c'
                     : *format == '?'          ? 'b'
                     : strchr("efd", *format)  ? 'f'
                     : strchr("bhil", *format) ? 'i'
                                               : 'u';
    PyObject *interface = Py_BuildValue(
        "{sN sN sN s(NO) si}", "shape", tpy_tuple_of(view.shape, view.ndim), "strides",
        tpy_tuple_of(view.strides, view.ndim), "typestr",
        PyUnicode_FromFormat("%c%c%zd", view.itemsize == 1 ? '|' : '<', kind, view.itemsize),
        "data", PyLong_FromVoidPtr(view.buf), view.readonly ? Py_True : Py_False, "version", 3);
    PyBuffer_Release(&view);
    return interface;
}

/* ---- Closing ------------------------------------------------------------------------------- */

static PyObject *tensor_close(PyObject *object, PyObject *Py_UNUSED(unused)) {
    tsp_tensor *self = (tsp_tensor *)object;
    tspan_tensor *handle = self->handle;
    if (handle == NULL) {
        return Py_NewRef(Py_None);
    }
    self->handle = NULL;
    tspan_error error;
    void *thread = tspan_tensor_info(handle)->stream != TSPAN_STREAM_HOST ? tpy_unlock() : NULL;
    int32_t status = tspan_tensor_close(handle, &error);
    if (thread != NULL) {
        tpy_relock(thread);
    }
    if (status != TSPAN_OK) {
        self->handle = handle;
        return tsp_raise(&error);
    }
    Py_CLEAR(self->stream_owner);
    return Py_NewRef(Py_None);
}

static PyObject *tensor_enter(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return borrow(self) != NULL ? Py_NewRef(self) : NULL;
}

/* ---- The type ------------------------------------------------------------------------------ */

static PyMethodDef tensor_methods[] = {
    {"close", tensor_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Order the producer's stream after this one's, and drop this handle.\n\n"
     "Whatever was made from the Tensor stays valid. Closing twice does nothing."},
    {"record_stream", tensor_record_stream, METH_O,
     "record_stream($self, stream, /)\n--\n\n"
     "Say that the memory is also used on `stream`, which orders nothing.\n\n"
     "Once this Tensor and all that was made from it are gone, the memory is kept until that\n"
     "stream has finished the work that it has by then."},
    {"reshape", tsp_tensor_reshape, METH_O,
     "reshape($self, shape, /)\n--\n\nA view under another shape, of which one extent may be -1."},
    {"permute", tsp_tensor_permute, METH_O,
     "permute($self, axes, /)\n--\n\nA view with its axes in this order."},
    {"slice", (PyCFunction)(void (*)(void))tsp_tensor_slice, METH_VARARGS | METH_KEYWORDS,
     "slice($self, /, axis, start=None, stop=None, step=None)\n--\n\n"
     "A view of start:stop:step along one axis."},
    {"reinterpret", tsp_tensor_reinterpret, METH_O,
     "reinterpret($self, dtype, /)\n--\n\nA view of the same bytes as another type."},
    {"with_lod", tsp_tensor_with_lod, METH_O,
     "with_lod($self, lod, /)\n--\n\nA view with these sequence offsets; [] for none."},
    {"tobytes", tensor_tobytes, METH_NOARGS,
     "tobytes($self, /)\n--\n\nThe items in row-major order."},
    {"__enter__", tensor_enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", tensor_close, METH_VARARGS, "__exit__($self, /, *exception)\n--\n\n"},
    {"__reduce_ex__", tsp_tensor_reduce, METH_O,
     "__reduce_ex__($self, protocol, /)\n--\n\nPickle by value, out of band from protocol 5 on."},
    {"__dlpack__", TSP_FASTCALL(tsp_tensor_dlpack),
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=False)\n--\n\n"
     "A DLPack capsule, ordered on the consumer's `stream`."},
    {"__dlpack_device__", tsp_tensor_dlpack_device, METH_NOARGS,
     "__dlpack_device__($self, /)\n--\n\nDLPack's (device type, device id)."},
    {"__array__", TSP_FASTCALL(tsp_tensor_array),
     "__array__($self, /, dtype=None, copy=None)\n--\n\n"
     "A NumPy array of the Tensor's own type. Copies only for copy=True."},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef tensor_attributes[] = {
    {"shape", tensor_attribute, NULL, "The extent of each axis.", (void *)SHAPE},
    {"strides", tensor_attribute, NULL, "Each axis's step in bytes, with its sign.",
     (void *)STRIDES},
    {"dtype", tensor_attribute, NULL, "The item type's name, as 'float32'.", (void *)DTYPE},
    {"device", tensor_attribute, NULL, "'cpu', 'pinned', 'managed' or 'cuda:N'.", (void *)DEVICE},
    {"data_ptr", tensor_attribute, NULL, "The first item's address; 0 if empty.", (void *)DATA_PTR},
    {"readonly", tensor_attribute, NULL, "Whether writing is forbidden.", (void *)IS_READONLY},
    {"shared", tensor_attribute, NULL, "Whether another process can map it.", (void *)IS_SHARED},
    {"ndim", tensor_attribute, NULL, "The number of axes.", (void *)NDIM},
    {"lod", tensor_attribute, NULL, "Paddle's sequence offsets, a list for each level.",
     (void *)LOD},
    {"size", tensor_attribute, NULL, "The number of items.", (void *)SIZE},
    {"nbytes", tensor_attribute, NULL, "The items' bytes, without gaps.", (void *)NBYTES},
    {"stream", tensor_stream, NULL, "The Stream on which the memory may be used now.", NULL},
    {"__cuda_array_interface__", tsp_tensor_cai, NULL, "For GPU memory only.", NULL},
    {"__array_interface__", tensor_array_interface, NULL, "For host memory only.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMemberDef tensor_members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(tsp_tensor, weak_references), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

int tsp_tensor_init(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A handle on a tensor's memory, from view(), copy() or empty()."},
        {Py_tp_dealloc, tensor_dealloc},
        {Py_tp_repr, tensor_repr},
        {Py_tp_methods, tensor_methods},
        {Py_tp_getset, tensor_attributes},
        {Py_tp_members, tensor_members},
        {Py_bf_getbuffer, tsp_tensor_get_buffer},
        {Py_bf_releasebuffer, tsp_tensor_release_buffer},
        {0, NULL},
    };
    static PyType_Spec spec = {
        .name = "tensorspan.Tensor",
        .basicsize = sizeof(tsp_tensor),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    tsp_tensor_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return tsp_tensor_type != NULL ? PyModule_AddType(module, tsp_tensor_type) : -1;
}
