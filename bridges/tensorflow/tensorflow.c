/* TensorFlow's eager tensors, through legacy DLPack capsules. They are immutable, and TensorFlow
 * can neither name a stream nor be told of one. */
#include "cpython.h"

#define EIGEN_ALIGNMENT 64 /* the import does not check it, and a kernel then aborts */

/* The types, as numbered in types.proto, that TensorFlow's export aborts on. */
enum { DT_STRING = 7, DT_RESOURCE = 20, DT_VARIANT = 21 };

static PyObject *to_dlpack;
static PyObject *from_dlpack;
static tpy_accessor type_number = {.name = "_datatype_enum", .is_method = true};

/* The public functions are Python wrappers that cost as much as the work. Where this TensorFlow has
 * the functions under them, those are called. */
static PyObject *from_capsule;
static PyObject *context_module;

static int32_t load(tspan_error *error) {
    (void)error;
    if (!(from_dlpack = tpy_find("tensorflow", "experimental.dlpack.from_dlpack"))) {
        return TPY_RAISED;
    }
    tpy_accessor_bind(&type_number,
                      tpy_find_loaded("tensorflow.python.framework.ops", "EagerTensor"));
    const char *native = "tensorflow.python.pywrap_tfe";
    from_capsule = Py_XNewRef(tpy_find_loaded(native, "TFE_FromDlpackCapsule"));
    context_module = Py_XNewRef(tpy_find_loaded("tensorflow.python.eager", "context"));
    to_dlpack = Py_XNewRef(tpy_find_loaded(native, "TFE_ToDlpackCapsule"));
    if (!to_dlpack) {
        to_dlpack = tpy_find("tensorflow", "experimental.dlpack.to_dlpack");
    }
    return to_dlpack ? TSPAN_OK : TPY_RAISED;
}

/* TensorFlow keeps some tensors of a GPU, those of int32 above all, in host memory. */
static void correct_device(PyObject *capsule) {
    DLManagedTensor *managed =
        PyCapsule_IsValid(capsule, "dltensor") ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    int32_t type;
    int32_t id;
    if (managed && managed->dl_tensor.device.device_type == kDLCUDA && managed->dl_tensor.data &&
        tpy_core->device_of(managed->dl_tensor.data, &type, &id, NULL) == TSPAN_OK) {
        managed->dl_tensor.device = (DLDevice){(DLDeviceType)type, id};
    }
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    int64_t type;
    if (tpy_take_int(tpy_accessor_read(&type_number, object), &type) != TSPAN_OK) {
        return TPY_RAISED;
    }
    if (type == DT_STRING || type == DT_RESOURCE || type == DT_VARIANT) {
        return support_fail(
            error, TSPAN_REFUSED,
            "a TensorFlow tensor of strings, resources or variants holds no numbers");
    }
    PyObject *capsule = PyObject_CallFunctionObjArgs(to_dlpack, object, NULL);
    if (!capsule) {
        return tpy_catch(error, TSPAN_REFUSED, "TensorFlow cannot share this tensor");
    }
    correct_device(capsule);
    /* The export has waited for the device. */
    const tspan_owner terms = {
        .size = sizeof terms, .flags = TSPAN_READONLY, .stream = TSPAN_STREAM_HOST};
    int32_t status = tpy_import_capsule(capsule, &terms, tensor, error);
    Py_DECREF(capsule);
    return status;
}

static bool is_plain(const tspan_info *info) {
    return info->device_type != TSPAN_CUDA;
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (info->dtype == TSPAN_INT32) {
        return support_fail(
            error, TSPAN_REFUSED,
            "TensorFlow expects int32 tensors in host memory; ask for device=\"cpu\"");
    }
    bool has_gpu = false;
    PyObject *list = tpy_find("tensorflow", "config.list_logical_devices");
    int32_t status = tpy_take_bool(list ? PyObject_CallFunction(list, "s", "GPU") : NULL, &has_gpu);
    Py_XDECREF(list);
    if (status == TSPAN_OK && !has_gpu) {
        return support_fail(error, TSPAN_REFUSED,
                            "this TensorFlow cannot use CUDA; install a CUDA build, or ask for "
                            "device=\"cpu\"");
    }
    return status;
}

/* The eager context's handle, or NULL if the public function has to start or find it. */
static PyObject *find_context(void) {
    PyObject *context = from_capsule ? tpy_get(context_module, "_context") : NULL;
    PyObject *handle = tpy_get(context, "_context_handle");
    Py_XDECREF(context);
    if (!handle || handle == Py_None) {
        PyErr_Clear();
        Py_CLEAR(handle);
    }
    return handle;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyObject *capsule;
    int32_t status = tpy_export_legacy_capsule(tensor, TSPAN_STREAM_UNSPECIFIED, &capsule, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *context = find_context();
    PyObject *result = context ? PyObject_CallFunctionObjArgs(from_capsule, capsule, context, NULL)
                               : PyObject_CallFunctionObjArgs(from_dlpack, capsule, NULL);
    Py_XDECREF(context);
    Py_DECREF(capsule);
    return tpy_return(result, object);
}

/* TensorFlow drops a kernel's inputs as soon as it has queued the kernel. */
static int32_t synchronize(tspan_error *error) {
    (void)error;
    bool ignored;
    PyObject *sync_devices = tpy_find("tensorflow", "test.experimental.sync_devices");
    const int32_t status =
        tpy_take_bool(sync_devices ? PyObject_CallNoArgs(sync_devices) : NULL, &ignored);
    Py_XDECREF(sync_devices);
    return status;
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "tensorflow",
            .streams = TSPAN_STREAMS_NONE,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_ROW_MAJOR,
            .host_alignment = EIGEN_ALIGNMENT,
            .gpu_alignment = EIGEN_ALIGNMENT,
            .dtypes = (const tspan_dtype[]){TPY_NUMPY_DTYPES, TSPAN_BFLOAT16, 0},
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
            .synchronize = synchronize,
        },
    .class_module = "tensorflow.python.framework.ops",
    .class_name = "EagerTensor",
    .load = load,
    .is_plain = is_plain,
};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    return tpy_bridge_entry(&BRIDGE, core, table);
}
