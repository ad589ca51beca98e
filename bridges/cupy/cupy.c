/* CuPy 13 and later, through its attributes and constructors.
 *
 * Its DLPack export rounds strides, and its imports block the host or cost several times as much.
 */
#include "cpython.h"

enum { OLDEST_GENERATION = 2 };

static PyObject *array_class;
static PyObject *pointer_class;
static PyObject *unowned_class;
static PyObject *pooled_class;
static PyObject *async_class;
static PyObject *device_class;
static PyObject *get_current_stream;
static PyObject *get_current_device;

static tpy_accessor array_data = {.name = "data"};
static tpy_accessor array_shape = {.name = "shape"};
static tpy_accessor array_strides = {.name = "strides"};
static tpy_accessor array_dtype = {.name = "dtype"};
static tpy_accessor array_is_row_major = {.name = "_c_contiguous"};
static tpy_accessor pointer_address = {.name = "ptr"};
static tpy_accessor pointer_gpu = {.name = "device_id"};
static tpy_accessor pointer_memory = {.name = "mem"};

/* The constructor is a Python wrapper that costs more than these two steps of its base class. Where
 * this CuPy has them, they are called. */
static newfunc base_new;
static PyObject *base_init;

static void find_constructor_steps(void) {
    PyTypeObject *base = PyType_GetSlot((PyTypeObject *)array_class, Py_tp_base);
    base_new = (newfunc)PyType_GetSlot(base, Py_tp_new);
    base_init = base_new ? tpy_get((PyObject *)base, "_init") : NULL;
    PyErr_Clear();
}

/* When its pool is exhausted, CuPy runs a full garbage collection and tries once more. Memory that
 * waits for a stream is garbage too. */
static PyObject *on_garbage_collection(PyObject *unused, PyObject *arguments) {
    (void)unused;
    PyObject *phase;
    PyObject *details;
    if (!PyArg_ParseTuple(arguments, "UO!", &phase, &PyDict_Type, &details)) {
        return NULL;
    }
    PyObject *generation = PyDict_GetItemString(details, "generation");
    if (generation && PyLong_AsLong(generation) == OLDEST_GENERATION) {
        tpy_core->collect(0);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int32_t watch_garbage_collection(void) {
    static PyMethodDef definition = {"tensorspan_collect", on_garbage_collection, METH_VARARGS,
                                     NULL};
    PyObject *callbacks = tpy_find("gc", "callbacks");
    PyObject *callback = callbacks ? PyCFunction_New(&definition, NULL) : NULL;
    const bool added = callback && PyList_Append(callbacks, callback) == 0;
    Py_XDECREF(callback);
    Py_XDECREF(callbacks);
    return added ? TSPAN_OK : TPY_RAISED;
}

static int32_t load(tspan_error *error) {
    (void)error;
    bool found = (array_class = tpy_find("cupy", "ndarray")) &&
                 (pointer_class = tpy_find("cupy", "cuda.MemoryPointer")) &&
                 (unowned_class = tpy_find("cupy", "cuda.UnownedMemory")) &&
                 (pooled_class = tpy_find("cupy", "cuda.memory.PooledMemory")) &&
                 (async_class = tpy_find("cupy", "cuda.MemoryAsync")) &&
                 (device_class = tpy_find("cupy", "cuda.Device")) &&
                 (get_current_stream = tpy_find("cupy", "cuda.get_current_stream")) &&
                 (get_current_device = tpy_find("cupy", "cuda.runtime.getDevice"));
    if (!found) {
        return TPY_RAISED;
    }
    tpy_accessor_bind(&array_data, array_class);
    tpy_accessor_bind(&array_shape, array_class);
    tpy_accessor_bind(&array_strides, array_class);
    tpy_accessor_bind(&array_dtype, array_class);
    tpy_accessor_bind(&array_is_row_major, array_class);
    tpy_accessor_bind(&pointer_address, pointer_class);
    tpy_accessor_bind(&pointer_gpu, pointer_class);
    tpy_accessor_bind(&pointer_memory, pointer_class);
    find_constructor_steps();
    return watch_garbage_collection();
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    (void)error;
    int64_t gpu = info->device_id;
    if ((info->device_type != TSPAN_CUDA || gpu == TSPAN_ANY_GPU) &&
        tpy_take_int(PyObject_CallNoArgs(get_current_device), &gpu) != TSPAN_OK) {
        return TPY_RAISED;
    }
    info->device_id = (int32_t)gpu;
    PyObject *number = PyLong_FromLongLong(gpu);
    PyObject *stream =
        number ? PyObject_CallFunctionObjArgs(get_current_stream, number, NULL) : NULL;
    Py_XDECREF(number);
    return tpy_take_stream(stream, "ptr", info);
}

static int32_t find_and_mark_lent_tensor(void *array) {
    PyObject *pointer = tpy_accessor_read(&array_data, array);
    PyObject *memory = tpy_get(pointer, "mem");
    PyObject *keeper = tpy_get(memory, "_owner");
    tspan_tensor *lent = keeper ? tpy_kept_tensor(keeper) : NULL;
    if (lent) {
        tpy_core->tensor_mark_written(lent);
    }
    const int32_t status = keeper ? TSPAN_OK : TPY_RAISED;
    Py_XDECREF(keeper);
    Py_XDECREF(memory);
    Py_XDECREF(pointer);
    return status;
}

/* A write to an array that was exported is a write to the tensor under it. */
static void pass_on_write(void *array) {
    tpy_notify(find_and_mark_lent_tensor, array);
}

/* Reads the address and device of a MemoryPointer, and what its kind of memory says of the owner.
 */
static int32_t read_pointer(PyObject *pointer, tspan_buffer *place, tspan_owner *owner,
                            tspan_error *error) {
    if (!PyObject_TypeCheck(pointer, (PyTypeObject *)pointer_class)) {
        return support_fail(error, TSPAN_INVALID,
                            "the CuPy array has no data; initialise it first");
    }
    int64_t gpu;
    PyObject *memory;
    if (tpy_take_address(tpy_accessor_read(&pointer_address, pointer), &place->data) != TSPAN_OK ||
        tpy_take_int(tpy_accessor_read(&pointer_gpu, pointer), &gpu) != TSPAN_OK ||
        !(memory = tpy_accessor_read(&pointer_memory, pointer))) {
        return TPY_RAISED;
    }
    PyObject *kind = (PyObject *)Py_TYPE(memory);
    owner->flags = kind == pooled_class || kind == async_class ? TSPAN_STREAM_ORDERED : 0;
    owner->written = kind == unowned_class ? pass_on_write : NULL;
    Py_DECREF(memory);
    place->device_type = TSPAN_CUDA;
    place->device_id = (int32_t)gpu;
    return TSPAN_OK;
}

static PyObject *read_strides(PyObject *array) {
    bool is_row_major;
    if (tpy_take_bool(tpy_accessor_read(&array_is_row_major, array), &is_row_major) != TSPAN_OK) {
        return NULL;
    }
    return is_row_major ? Py_NewRef(Py_None) : tpy_accessor_read(&array_strides, array);
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    tspan_buffer place = {.size = sizeof place};
    tspan_owner owner = {.size = sizeof owner, .context = object, .release = tpy_release};
    PyObject *pointer = tpy_accessor_read(&array_data, object);
    int32_t status = pointer ? read_pointer(pointer, &place, &owner, error) : TPY_RAISED;
    Py_XDECREF(pointer);
    tspan_stream_info stream = {sizeof stream, TSPAN_CUDA, .device_id = place.device_id};
    if (status != TSPAN_OK || (status = current_stream(&stream, error)) != TSPAN_OK) {
        return status;
    }
    owner.stream = stream.stream;
    owner.stream_context = stream.context;
    owner.stream_release = stream.release;
    tpy_refine_place(&place);
    PyObject *shape = tpy_accessor_read(&array_shape, object);
    PyObject *strides = shape ? read_strides(object) : NULL;
    PyObject *descriptor = strides ? tpy_accessor_read(&array_dtype, object) : NULL;
    status = tpy_import_attributes(shape, strides, descriptor, &place, &owner, tensor, error);
    if (status == TSPAN_OK) {
        Py_INCREF((PyObject *)object);
    } else {
        Py_XDECREF((PyObject *)stream.context);
    }
    return status;
}

static bool is_plain(const tspan_info *info) {
    return tpy_dtype_is_builtin(info->dtype);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    PyObject *descriptor;
    return tpy_dtype_to_numpy(info->dtype, &descriptor, error);
}

static PyObject *make_pointer(tspan_tensor *tensor, const tspan_info *info) {
    int64_t gpu = info->device_id;
    if (info->device_type == TSPAN_PINNED &&
        tpy_take_int(PyObject_CallNoArgs(get_current_device), &gpu) != TSPAN_OK) {
        return NULL;
    }
    int64_t low;
    int64_t high;
    tpy_span_of(info, &low, &high);
    PyObject *memory =
        PyObject_CallFunction(unowned_class, "LLNL", (long long)(intptr_t)info->data + low,
                              (long long)(high - low), tpy_keeper_of(tensor), (long long)gpu);
    return memory ? PyObject_CallFunction(pointer_class, "NL", memory, (long long)-low) : NULL;
}

/* The constructor's arguments. `order` may be NULL. */
static PyObject *make_array(PyObject *shape, PyObject *descriptor, PyObject *pointer,
                            PyObject *strides, PyObject *order) {
    if (!base_init) {
        return PyObject_CallFunctionObjArgs(array_class, shape, descriptor, pointer, strides, order,
                                            NULL);
    }
    PyObject *nothing = PyTuple_New(0);
    PyObject *array = nothing ? base_new((PyTypeObject *)array_class, nothing, NULL) : NULL;
    PyObject *result = array ? PyObject_CallFunctionObjArgs(base_init, array, shape, descriptor,
                                                            pointer, strides, order, NULL)
                             : NULL;
    if (!result) {
        Py_CLEAR(array);
    }
    Py_XDECREF(result);
    Py_XDECREF(nothing);
    return array;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *pointer = make_pointer(tensor, info);
    PyObject *shape = pointer ? tpy_tuple_of(info->shape, info->ndim) : NULL;
    PyObject *strides = NULL;
    if (shape) {
        strides = info->flags & TSPAN_ROW_MAJOR ? Py_NewRef(Py_None)
                                                : tpy_tuple_of(info->strides, info->ndim);
    }
    PyObject *array = strides ? make_array(shape, descriptor, pointer, strides, NULL) : NULL;
    Py_XDECREF(strides);
    Py_XDECREF(shape);
    Py_XDECREF(pointer);
    return tpy_return(array, object);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    int64_t current;
    SUPPORT_TRY(tpy_take_int(PyObject_CallNoArgs(get_current_device), &current));
    /* CuPy allocates by order, not by strides. Those that the core gives are column-major. */
    PyObject *order = tpy_name(info->strides ? "F" : "C");
    PyObject *shape = order ? tpy_tuple_of(info->shape, info->ndim) : NULL;
    PyObject *array = NULL;
    if (shape && current == info->device_id) {
        array = make_array(shape, descriptor, Py_None, Py_None, order);
    } else if (shape) {
        PyObject *device = PyObject_CallFunction(device_class, "i", info->device_id);
        array = tpy_call_within(device, array_class,
                                device ? PyTuple_Pack(5, shape, descriptor, Py_None, Py_None, order)
                                       : NULL);
    }
    Py_XDECREF(shape);
    return tpy_return(array, object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "cupy",
            .streams = TSPAN_STREAMS_CURRENT,
            .devices = TSPAN_ON_CUDA | TSPAN_ON_PINNED | TSPAN_ON_MANAGED,
            /* CuPy would wrap a misaligned item, and its first kernel would end the context. */
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_ITEM_STRIDES | TSPAN_NEED_ITEM_ALIGNED,
            .dtypes = (const tspan_dtype[]){TPY_NUMPY_DTYPES, TSPAN_BFLOAT16, 0},
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = allocate,
            .current_stream = current_stream,
        },
    .class_module = "cupy",
    .class_name = "ndarray",
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
