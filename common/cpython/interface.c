/* Imports from __cuda_array_interface__, __array_interface__ and NumPy-like attributes. */
#include "cpython.h"

#include <string.h>

#define CAI_NAME "__cuda_array_interface__"
#define ARRAY_INTERFACE_NAME "__array_interface__"

/* What both dicts say in the same way. `cai` points into the arrays. */
typedef struct description {
    tspan_cai cai;
    tspan_dtype dtype;
    uint32_t flags;
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t strides[TSPAN_MAX_NDIM];
} description;

/* Borrowed; NULL if the key is missing. */
static PyObject *entry_of(PyObject *interface, const char *key) {
    PyObject *string = tpy_name(key);
    PyErr_Clear();
    return string ? PyDict_GetItem(interface, string) : NULL;
}

static bool is_given(PyObject *entry) {
    return entry && entry != Py_None;
}

static int32_t read_layout(PyObject *shape, PyObject *strides, description *out,
                           tspan_error *error) {
    int32_t status = tpy_read_axes(shape, "shape", out->shape, &out->cai.ndim, error);
    out->cai.shape = out->shape;
    if (status != TSPAN_OK || !is_given(strides)) {
        return status;
    }
    int32_t count = 0;
    status = tpy_read_axes(strides, "strides", out->strides, &count, error);
    out->cai.strides = out->strides;
    if (status == TSPAN_OK && count != out->cai.ndim) {
        return support_fail(error, TSPAN_INVALID, "strides has %d entries but shape has %d", count,
                            out->cai.ndim);
    }
    return status;
}

static int32_t read_typestr(PyObject *typestr, tspan_dtype dtype, description *out,
                            tspan_error *error) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(typestr, &length);
    if (!text || strlen(text) != (size_t)length || (size_t)length >= sizeof out->cai.typestr) {
        PyErr_Clear();
        return support_fail(error, TSPAN_INVALID, "typestr must be a short string such as '<f4'");
    }
    memcpy(out->cai.typestr, text, (size_t)length + 1);
    out->cai.dtype = out->dtype = dtype;
    out->flags = 0;
    return dtype ? TSPAN_OK : tpy_core->dtype_parse_typestr(text, &out->dtype, &out->flags, error);
}

static int32_t read_version(PyObject *version, description *out, tspan_error *error) {
    int64_t number;
    if (tpy_take_int(Py_NewRef(version), &number) != TSPAN_OK) {
        return tpy_catch(error, TSPAN_INVALID, "version");
    }
    if (number < 0 || number > INT32_MAX) {
        return support_fail(error, TSPAN_INVALID, "version %lld is out of range",
                            (long long)number);
    }
    out->cai.version = (int32_t)number;
    return TSPAN_OK;
}

static int32_t read_common(PyObject *interface, const char *name, tspan_dtype dtype,
                           description *out, tspan_error *error) {
    static const char *const required[] = {"shape", "typestr", "version"};
    out->cai = (tspan_cai){.size = sizeof out->cai};
    for (size_t i = 0; i < sizeof required / sizeof required[0]; i++) {
        if (!entry_of(interface, required[i])) {
            return support_fail(error, TSPAN_INVALID, "%s lacks the key '%s'", name, required[i]);
        }
    }
    if (is_given(entry_of(interface, "mask"))) {
        return support_fail(error, TSPAN_REFUSED,
                            "%s has a mask, which would be lost; fill the masked items first",
                            name);
    }
    int32_t status = read_version(entry_of(interface, "version"), out, error);
    if (status == TSPAN_OK) {
        status = read_typestr(entry_of(interface, "typestr"), dtype, out, error);
    }
    if (status == TSPAN_OK) {
        status =
            read_layout(entry_of(interface, "shape"), entry_of(interface, "strides"), out, error);
    }
    return status;
}

static int32_t read_data_pair(PyObject *data, description *out, tspan_error *error) {
    if (!PyTuple_Check(data) || PyTuple_Size(data) != 2) {
        return support_fail(error, TSPAN_INVALID,
                            "data must be a pair: the address, and read-only");
    }
    bool readonly;
    if (tpy_take_address(Py_NewRef(PyTuple_GetItem(data, 0)), &out->cai.data) != TSPAN_OK ||
        tpy_take_bool(Py_NewRef(PyTuple_GetItem(data, 1)), &readonly) != TSPAN_OK) {
        return tpy_catch(error, TSPAN_INVALID, "data");
    }
    out->cai.readonly = readonly;
    return TSPAN_OK;
}

static int32_t read_stream(PyObject *stream, tspan_stream *out, tspan_error *error) {
    if (stream == Py_None) {
        *out = TSPAN_STREAM_HOST;
        return TSPAN_OK;
    }
    if (tpy_take_int(Py_NewRef(stream), out) != TSPAN_OK) {
        return tpy_catch(error, TSPAN_INVALID, "stream");
    }
    if (*out <= 0) {
        return support_fail(error, TSPAN_INVALID,
                            CAI_NAME " has stream %lld, which it forbids; 1 is the legacy default "
                                     "stream, and None means that nothing is pending",
                            (long long)*out);
    }
    return TSPAN_OK;
}

/* The owner of an import: `object`, and a copy of its dict. The copy keeps alive what only the dict
 * refers to, and cannot change while __index__ methods run. */
static int32_t hold(PyObject *object, PyObject *interface, const char *name, PyObject **held,
                    tspan_error *error) {
    if (!interface) {
        return TPY_RAISED;
    }
    if (!PyDict_Check(interface)) {
        return support_fail(error, TSPAN_INVALID, "%s must be a dict", name);
    }
    *held = PyDict_Copy(interface);
    PyObject *key = *held ? tpy_name("tensorspan owner") : NULL;
    return key && PyDict_SetItem(*held, key, object) == 0 ? TSPAN_OK : TPY_RAISED;
}

static int32_t import_cai(PyObject *held, tspan_dtype dtype, const tspan_owner *terms,
                          tspan_tensor **tensor, tspan_error *error) {
    description read;
    tspan_owner owner = *terms;
    PyObject *data = entry_of(held, "data");
    PyObject *stream = entry_of(held, "stream");
    int32_t status = read_common(held, CAI_NAME, dtype, &read, error);
    if (status == TSPAN_OK) {
        status = data ? read_data_pair(data, &read, error)
                      : support_fail(error, TSPAN_INVALID, CAI_NAME " lacks the key 'data'");
    }
    if (status == TSPAN_OK && stream && (read.cai.version >= 3 || stream != Py_None)) {
        /* Before version 3 the key has no meaning, but a stream that is named is a better guess
         * than the legacy one. */
        status =
            read_stream(stream, read.cai.version >= 3 ? &read.cai.stream : &owner.stream, error);
    }
    if (status != TSPAN_OK) {
        return status;
    }
    owner.flags |= read.flags;
    owner.context = held;
    owner.release = tpy_release;
    return tpy_core->tensor_from_cai(&read.cai, &owner, tensor, error);
}

int32_t tpy_import_cai(PyObject *object, PyObject *interface, tspan_dtype dtype,
                       const tspan_owner *terms, tspan_tensor **tensor, tspan_error *error) {
    PyObject *held = NULL;
    int32_t status = hold(object, interface, CAI_NAME, &held, error);
    if (status == TSPAN_OK) {
        status = import_cai(held, dtype, terms, tensor, error);
    }
    if (status != TSPAN_OK) {
        Py_XDECREF(held);
    }
    return status;
}

/* Checks that the described items lie within `length` bytes, from `offset` on. */
static int32_t check_bounds(const tspan_buffer *buffer, int64_t offset, int64_t length,
                            tspan_error *error) {
    tspan_tensor *probe;
    int32_t status = tpy_core->tensor_from_buffer(buffer, NULL, &probe, error);
    if (status != TSPAN_OK) {
        return status;
    }
    int64_t low;
    int64_t high;
    tpy_span_of(tpy_core->tensor_info(probe), &low, &high);
    tpy_core->tensor_release(probe);
    if (low < -offset || high > length - offset) {
        return support_fail(error, TSPAN_INVALID,
                            "shape, strides and offset reach outside the %lld bytes of data",
                            (long long)length);
    }
    return TSPAN_OK;
}

/* The form of __array_interface__ in which the memory is another object's buffer. */
static int32_t read_data_buffer(PyObject *held, PyObject *exporter, tspan_buffer *buffer,
                                bool *readonly, tspan_error *error) {
    int64_t offset = 0;
    PyObject *entry = entry_of(held, "offset");
    if (is_given(entry) && tpy_take_int(Py_NewRef(entry), &offset) != TSPAN_OK) {
        return tpy_catch(error, TSPAN_INVALID, "offset");
    }
    /* The memoryview keeps a bytearray from being resized for as long as the dict lives. */
    Py_buffer view;
    PyObject *memory = PyMemoryView_FromObject(exporter);
    bool opened = memory && PyDict_SetItemString(held, "data", memory) == 0 &&
                  PyObject_GetBuffer(memory, &view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(memory);
    if (!opened) {
        return tpy_catch(error, TSPAN_INVALID, "data");
    }
    char *start = view.buf;
    int64_t length = view.len;
    *readonly = view.readonly;
    PyBuffer_Release(&view);
    if (offset < 0 || offset > length) {
        return support_fail(error, TSPAN_INVALID, "offset %lld is outside the %lld bytes of data",
                            (long long)offset, (long long)length);
    }
    buffer->data = start + offset;
    return check_bounds(buffer, offset, length, error);
}

static int32_t import_array_interface(PyObject *object, PyObject *held, tspan_dtype dtype,
                                      int32_t device_type, const tspan_owner *terms,
                                      tspan_tensor **tensor, tspan_error *error) {
    description read;
    int32_t status = read_common(held, ARRAY_INTERFACE_NAME, dtype, &read, error);
    if (status != TSPAN_OK) {
        return status;
    }
    tspan_buffer buffer = {.size = sizeof buffer,
                           .ndim = read.cai.ndim,
                           .shape = read.cai.shape,
                           .strides = read.cai.strides,
                           .dtype = read.dtype,
                           .device_type = device_type};
    PyObject *data = entry_of(held, "data");
    bool readonly = false;
    if (data && PyTuple_Check(data)) {
        status = read_data_pair(data, &read, error);
        buffer.data = read.cai.data;
        readonly = read.cai.readonly;
    } else {
        status = read_data_buffer(held, is_given(data) ? data : object, &buffer, &readonly, error);
    }
    tspan_owner owner = *terms;
    owner.flags |= read.flags | (readonly ? TSPAN_READONLY : 0);
    owner.context = held;
    owner.release = tpy_release;
    return status != TSPAN_OK ? status
                              : tpy_core->tensor_from_buffer(&buffer, &owner, tensor, error);
}

int32_t tpy_import_array_interface(PyObject *object, PyObject *interface, tspan_dtype dtype,
                                   int32_t device_type, const tspan_owner *terms,
                                   tspan_tensor **tensor, tspan_error *error) {
    PyObject *held = NULL;
    int32_t status = hold(object, interface, ARRAY_INTERFACE_NAME, &held, error);
    if (status == TSPAN_OK) {
        status = import_array_interface(object, held, dtype, device_type, terms, tensor, error);
    }
    if (status != TSPAN_OK) {
        Py_XDECREF(held);
    }
    return status;
}

int32_t tpy_import_attributes(PyObject *shape, PyObject *strides, PyObject *descriptor,
                              const tspan_buffer *place, const tspan_owner *owner,
                              tspan_tensor **tensor, tspan_error *error) {
    description read;
    read.cai.strides = NULL;
    int32_t status = shape && strides
                         ? tpy_dtype_from_numpy(descriptor, &read.dtype, &read.flags, error)
                         : TPY_RAISED;
    if (status == TSPAN_OK) {
        status = read_layout(shape, strides, &read, error);
    }
    Py_XDECREF(descriptor);
    Py_XDECREF(strides);
    Py_XDECREF(shape);
    if (status != TSPAN_OK) {
        return status;
    }
    tspan_buffer buffer = *place;
    buffer.ndim = read.cai.ndim;
    buffer.shape = read.cai.shape;
    buffer.strides = read.cai.strides;
    buffer.dtype = read.dtype;
    tspan_owner flagged = *owner;
    flagged.flags |= read.flags;
    return tpy_core->tensor_from_buffer(&buffer, &flagged, tensor, error);
}

void tpy_refine_place(tspan_buffer *place) {
    int32_t type;
    int32_t id;
    if (place->data && tpy_core->device_of(place->data, &type, &id, NULL) == TSPAN_OK &&
        type != TSPAN_CPU) {
        place->device_type = type;
        place->device_id = id;
    }
}
