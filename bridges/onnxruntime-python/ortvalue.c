/* The OrtValue of ONNX Runtime's Python package.
 *
 * One that was made from a NumPy array does not own its memory, so an import holds the Python
 * object. It reads the attributes, since older releases' DLPack calls bool uint8. An export goes
 * through DLPack, so that the memory is held by the C++ value, which an IOBinding keeps.
 */
#include "cpython.h"

/* By their numbers in onnx.TensorProto.DataType. */
static const tspan_dtype ELEMENT_TYPES[] = {
    [1] = TSPAN_FLOAT32,
    [2] = TSPAN_UINT8,
    [3] = TSPAN_INT8,
    [4] = TSPAN_UINT16,
    [5] = TSPAN_INT16,
    [6] = TSPAN_INT32,
    [7] = TSPAN_INT64,
    [9] = TSPAN_BOOL,
    [10] = TSPAN_FLOAT16,
    [11] = TSPAN_FLOAT64,
    [12] = TSPAN_UINT32,
    [13] = TSPAN_UINT64,
    [16] = TSPAN_BFLOAT16,
    [17] = TSPAN_FLOAT8_E4M3FN,
    [18] = TSPAN_FLOAT8_E4M3FNUZ,
    [19] = TSPAN_FLOAT8_E5M2,
    [20] = TSPAN_FLOAT8_E5M2FNUZ,
    [24] = TSPAN_FLOAT8_E8M0FNU,
};

static const tspan_dtype DTYPES[] = {TSPAN_FLOAT32,
                                     TSPAN_FLOAT64,
                                     TSPAN_FLOAT16,
                                     TSPAN_BFLOAT16,
                                     TSPAN_INT64,
                                     TSPAN_INT32,
                                     TSPAN_INT16,
                                     TSPAN_INT8,
                                     TSPAN_UINT64,
                                     TSPAN_UINT32,
                                     TSPAN_UINT16,
                                     TSPAN_UINT8,
                                     TSPAN_BOOL,
                                     TSPAN_FLOAT8_E4M3FN,
                                     TSPAN_FLOAT8_E4M3FNUZ,
                                     TSPAN_FLOAT8_E5M2,
                                     TSPAN_FLOAT8_E5M2FNUZ,
                                     TSPAN_FLOAT8_E8M0FNU,
                                     0};

static PyObject *value_class;
static PyObject *native_class;

static int32_t load(tspan_error *error) {
    (void)error;
    const bool found = (value_class = tpy_find("onnxruntime", "OrtValue")) &&
                       (native_class = tpy_find("onnxruntime.capi._pybind_state", "OrtValue"));
    return found ? TSPAN_OK : TPY_RAISED;
}

static int32_t read_dtype(PyObject *value, tspan_dtype *dtype, tspan_error *error) {
    bool is_tensor;
    SUPPORT_TRY(tpy_take_bool(tpy_call_method(value, "has_value"), &is_tensor));
    if (is_tensor) {
        SUPPORT_TRY(tpy_take_bool(tpy_call_method(value, "is_tensor"), &is_tensor));
    }
    if (!is_tensor) {
        return support_fail(error, TSPAN_REFUSED,
                            "the OrtValue is a sequence, a map, sparse or without a value, and "
                            "only a dense tensor can be shared");
    }
    int64_t number;
    SUPPORT_TRY(tpy_take_int(tpy_call_method(value, "element_type"), &number));
    const bool is_listed = (uint64_t)number < sizeof ELEMENT_TYPES / sizeof *ELEMENT_TYPES;
    if (!is_listed || !(*dtype = ELEMENT_TYPES[number])) {
        return support_fail(error, TSPAN_REFUSED,
                            "the OrtValue has ONNX element type %lld, which tensorspan does not "
                            "carry: its items are strings, or less than a byte",
                            (long long)number);
    }
    return TSPAN_OK;
}

static bool is_text(PyObject *object, const char *text) {
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, text) == 0;
}

static int32_t read_place(PyObject *value, tspan_buffer *buffer, tspan_error *error) {
    PyObject *device = tpy_call_method(value, "device_name");
    if (!device) {
        return TPY_RAISED;
    }
    const bool on_cpu = is_text(device, "cpu");
    const bool on_gpu = is_text(device, "cuda");
    Py_DECREF(device);
    if (!on_cpu && !on_gpu) {
        return support_fail(error, TSPAN_REFUSED,
                            "the OrtValue is on neither the CPU nor a CUDA GPU");
    }
    SUPPORT_TRY(tpy_take_address(tpy_call_method(value, "data_ptr"), &buffer->data));
    if (on_gpu) { /* the value does not say which, and the driver does */
        buffer->device_type = TSPAN_CUDA;
        tpy_refine_place(buffer);
    }
    return TSPAN_OK;
}

/* ONNX Runtime wraps a read-only array as it does any other. */
static int32_t read_flags(PyObject *value, uint32_t *flags) {
    bool is_writable = true;
    PyObject *array = tpy_get_optional(value, "_numpy_obj");
    int32_t status = PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
    if (array && array != Py_None) {
        status = tpy_take_bool(tpy_get_path(array, "flags.writeable"), &is_writable);
    }
    Py_XDECREF(array);
    *flags = is_writable ? 0 : TSPAN_READONLY;
    return status;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    int64_t shape[TSPAN_MAX_NDIM];
    tspan_buffer buffer = {.size = sizeof buffer, .shape = shape};
    tspan_owner owner = {.size = sizeof owner, .context = object, .release = tpy_release};
    SUPPORT_TRY(read_dtype(object, &buffer.dtype, error));
    SUPPORT_TRY(read_place(object, &buffer, error));
    SUPPORT_TRY(read_flags(object, &owner.flags));
    PyObject *extents = tpy_call_method(object, "shape");
    const int32_t status = tpy_read_axes(extents, "shape()", shape, &buffer.ndim, error);
    Py_XDECREF(extents);
    SUPPORT_TRY(status);
    SUPPORT_TRY(tpy_core->tensor_from_buffer(&buffer, &owner, tensor, error));
    Py_INCREF((PyObject *)object);
    return TSPAN_OK;
}

static bool is_plain(const tspan_info *info) {
    return info->device_type != TSPAN_CUDA;
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    (void)info;
    PyObject *list = tpy_find("onnxruntime", "get_available_providers");
    PyObject *providers = list ? PyObject_CallNoArgs(list) : NULL;
    PyObject *cuda = providers ? tpy_name("CUDAExecutionProvider") : NULL;
    const int has_cuda = cuda ? PySequence_Contains(providers, cuda) : -1;
    Py_XDECREF(providers);
    Py_XDECREF(list);
    if (has_cuda == 0) {
        return support_fail(error, TSPAN_REFUSED,
                            "this ONNX Runtime cannot use CUDA; install onnxruntime-gpu, or ask "
                            "for device=\"cpu\"");
    }
    return has_cuda < 0 ? TPY_RAISED : TSPAN_OK;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyObject *capsule;
    SUPPORT_TRY(tpy_export_legacy_capsule(tensor, TSPAN_STREAM_UNSPECIFIED, &capsule, error));
    tpy_legacy_capsule_layout(capsule)->strides = NULL; /* it misjudges those of an empty tensor */
    PyObject *native = PyObject_CallMethod(native_class, "from_dlpack", "O", capsule);
    Py_DECREF(capsule);
    if (!native) {
        return tpy_catch(error, TSPAN_REFUSED,
                         "this ONNX Runtime cannot borrow such a tensor (newer releases take more "
                         "types)");
    }
    return tpy_return(PyObject_CallFunction(value_class, "N", native), object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "onnxruntime-python",
            .streams = TSPAN_STREAMS_NONE,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED,
            .dtypes = DTYPES,
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
        },
    .class_module = "onnxruntime",
    .class_name = "OrtValue",
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
