/* NumPy, through the part of its C API that versions 1 and 2 lay out alike. */
#include "cpython.h"

/* The start of PyArrayObject. */
typedef struct numpy_array {
    PyObject head;
    char *data;
    int ndim;
    int64_t *shape;
    int64_t *strides;
    PyObject *base;
    PyObject *descriptor;
    int flags;
} numpy_array;

#define ARRAY_WRITEABLE 0x0400U
#define ARRAY_WARN_ON_WRITE 0x80000000U /* results of broadcast_arrays, soon to be read-only */

/* Positions in the table _ARRAY_API. */
#define API_ABI_VERSION 0
#define API_ARRAY_TYPE 2
#define API_NEW_FROM_DESCRIPTOR 94
#define API_SET_BASE 282

#define NEWEST_ABI_MAJOR 2
#define NUMPY_1_MAX_NDIM 32

static unsigned abi_major;
static PyTypeObject *array_type;
static PyObject *(*array_new)(PyTypeObject *type, PyObject *stolen_descriptor, int ndim,
                              const int64_t *shape, const int64_t *strides, void *data, int flags,
                              PyObject *prototype);
static int (*array_set_base)(PyObject *array, PyObject *stolen_base);

static int32_t load(tspan_error *error) {
    PyObject *capsule = tpy_find("numpy", "_core._multiarray_umath._ARRAY_API");
    if (!capsule && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        capsule = tpy_find("numpy", "core._multiarray_umath._ARRAY_API");
    }
    void **api = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    Py_XDECREF(capsule);
    if (!api) {
        return TPY_RAISED;
    }
    abi_major = ((unsigned (*)(void))api[API_ABI_VERSION])() >> 24;
    if (abi_major > NEWEST_ABI_MAJOR) {
        return support_fail(
            error, TSPAN_FRAMEWORK,
            "this NumPy has C ABI %u, and the bridge knows 1 and 2; upgrade tensorspan", abi_major);
    }
    array_type = api[API_ARRAY_TYPE];
    array_new = api[API_NEW_FROM_DESCRIPTOR];
    array_set_base = api[API_SET_BASE];
    return TSPAN_OK;
}

static bool is_masked(PyObject *object) {
    PyObject *masked = tpy_find_loaded("numpy.ma", "MaskedArray");
    return masked && PyType_Check(masked) && PyObject_TypeCheck(object, (PyTypeObject *)masked);
}

/* The tensor that an array was exported over, or NULL. An array's base never changes. */
static tspan_tensor *lent_tensor(const numpy_array *array) {
    PyObject *base = array->base;
    while (base && Py_IS_TYPE(base, array_type)) {
        base = ((const numpy_array *)base)->base;
    }
    return base ? tpy_kept_tensor(base) : NULL;
}

static void pass_on_write(void *array) {
    tpy_core->tensor_mark_written(lent_tensor(array));
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    const numpy_array *array = object;
    if (!Py_IS_TYPE((PyObject *)object, array_type) && is_masked(object)) {
        return support_fail(error, TSPAN_REFUSED,
                            "a masked array's mask would be lost; pass its filled() or its data");
    }
    tspan_buffer buffer = {.size = sizeof buffer};
    tspan_owner owner = {.size = sizeof owner, .context = object, .release = tpy_release};
    int32_t status = tpy_dtype_from_numpy(array->descriptor, &buffer.dtype, &owner.flags, error);
    if (status != TSPAN_OK) {
        return status;
    }
    if (((unsigned)array->flags & (ARRAY_WRITEABLE | ARRAY_WARN_ON_WRITE)) != ARRAY_WRITEABLE) {
        owner.flags |= TSPAN_READONLY;
    }
    owner.written = lent_tensor(array) ? pass_on_write : NULL;
    buffer.ndim = array->ndim;
    buffer.data = array->data;
    buffer.shape = array->shape;
    buffer.strides = array->strides;
    status = tpy_core->tensor_from_buffer(&buffer, &owner, tensor, error);
    if (status == TSPAN_OK) {
        Py_INCREF((PyObject *)object);
    }
    return status;
}

static bool is_plain(const tspan_info *info) {
    return info->ndim <= NUMPY_1_MAX_NDIM && tpy_dtype_is_builtin(info->dtype);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (info->ndim > NUMPY_1_MAX_NDIM && abi_major < 2) {
        return support_fail(error, TSPAN_REFUSED, "%d axes need NumPy 2", info->ndim);
    }
    PyObject *descriptor;
    return tpy_dtype_to_numpy(info->dtype, &descriptor, error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    /* Given NULL, NumPy would allocate, and take the flags to mean column-major. */
    static _Alignas(16) char no_items[16];

    const tspan_info *info = tpy_core->tensor_info(tensor);
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *array = array_new(array_type, Py_NewRef(descriptor), info->ndim, info->shape,
                                info->strides, info->data ? info->data : no_items,
                                info->flags & TSPAN_READONLY ? 0 : ARRAY_WRITEABLE, NULL);
    PyObject *keeper = array ? tpy_keeper_of(tensor) : NULL;
    if (!keeper || array_set_base(array, keeper) != 0) {
        Py_CLEAR(array);
    }
    return tpy_return(array, object);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    PyObject *descriptor;
    int32_t status = tpy_dtype_to_numpy(info->dtype, &descriptor, error);
    if (status != TSPAN_OK) {
        return status;
    }
    return tpy_return(array_new(array_type, Py_NewRef(descriptor), info->ndim, info->shape,
                                info->strides, NULL, 0, NULL),
                      object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "numpy",
            .streams = TSPAN_STREAMS_NONE,
            .devices = TSPAN_ON_CPU,
            .dtypes = (const tspan_dtype[]){TPY_NUMPY_DTYPES, TPY_ML_DTYPES, 0},
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = allocate,
        },
    .class_module = "numpy",
    .class_name = "ndarray",
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
