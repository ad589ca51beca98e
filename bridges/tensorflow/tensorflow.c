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

/* TensorFlow's number for each of CUDA's GPUs. `check` fills it before an export to one. */
enum { MOST_GPUS = 128, HIDDEN = -1 };
static int32_t gpu_numbers[MOST_GPUS];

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

/* TensorFlow keeps some tensors of a GPU, those of int32 above all, in host memory. And it numbers
 * its GPUs by itself. */
static void correct_device(PyObject *capsule) {
    DLTensor *layout = tpy_legacy_capsule_layout(capsule);
    int32_t type;
    int32_t id;
    if (layout && layout->device.device_type == kDLCUDA && layout->data &&
        tpy_core->device_of(layout->data, &type, &id, NULL) == TSPAN_OK) {
        layout->device = (DLDevice){(DLDeviceType)type, id};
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

/* tensorflow.name(argument) */
static PyObject *call_api(const char *name, PyObject *argument) {
    PyObject *function = argument ? tpy_find("tensorflow", name) : NULL;
    PyObject *result = function ? PyObject_CallFunctionObjArgs(function, argument, NULL) : NULL;
    Py_XDECREF(function);
    return result;
}

/* How many of TensorFlow's GPUs are on a physical one: none if it is hidden, several if it is
 * split. */
static int32_t count_logical_gpus(PyObject *physical, PyObject *visible, int32_t *count) {
    *count = physical ? PySequence_Contains(visible, physical) : -1;
    if (*count <= 0) {
        return *count < 0 ? TPY_RAISED : TSPAN_OK;
    }
    PyObject *parts = call_api("config.get_logical_device_configuration", physical);
    *count = !parts ? -1 : parts == Py_None ? 1 : (int32_t)PyObject_Size(parts);
    Py_XDECREF(parts);
    return *count < 0 ? TPY_RAISED : TSPAN_OK;
}

/* Fills `gpu_numbers`. Physical GPUs are in CUDA's order, and logical ones follow that. */
static int32_t number_gpus(void) {
    PyObject *all = call_api("config.list_physical_devices", tpy_name("GPU"));
    PyObject *visible = all ? call_api("config.get_visible_devices", tpy_name("GPU")) : NULL;
    const Py_ssize_t physical_count = visible ? PyObject_Size(all) : -1;
    int32_t status = physical_count < 0 ? TPY_RAISED : TSPAN_OK;
    for (int32_t id = 0, next = 0; status == TSPAN_OK && id < MOST_GPUS; id++) {
        int32_t count = 0;
        if (id < physical_count) {
            PyObject *physical = PySequence_GetItem(all, id);
            status = count_logical_gpus(physical, visible, &count);
            Py_XDECREF(physical);
        }
        gpu_numbers[id] = count > 0 ? next : HIDDEN;
        next += count;
    }
    Py_XDECREF(visible);
    Py_XDECREF(all);
    return status;
}

static int32_t refuse_hidden_gpu(int32_t device_id, tspan_error *error) {
    int32_t other = 0;
    while (other < MOST_GPUS - 1 && gpu_numbers[other] == HIDDEN) {
        other++;
    }
    return support_fail(error, TSPAN_REFUSED,
                        "cuda:%d is not among TensorFlow's visible devices; ask for "
                        "device=\"cuda:%d\", or add it to tf.config.set_visible_devices",
                        device_id, other);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (info->dtype == TSPAN_INT32) {
        return support_fail(
            error, TSPAN_REFUSED,
            "TensorFlow expects int32 tensors in host memory; ask for device=\"cpu\"");
    }
    /* Listing the logical devices starts TensorFlow, after which they cannot change. */
    bool has_gpu;
    SUPPORT_TRY(tpy_take_bool(call_api("config.list_logical_devices", tpy_name("GPU")), &has_gpu));
    if (!has_gpu) {
        return support_fail(error, TSPAN_REFUSED,
                            "this TensorFlow cannot use CUDA; install a CUDA build, or ask for "
                            "device=\"cpu\"");
    }
    SUPPORT_TRY(number_gpus());
    const bool is_visible = info->device_id >= 0 && info->device_id < MOST_GPUS &&
                            gpu_numbers[info->device_id] != HIDDEN;
    return is_visible ? TSPAN_OK : refuse_hidden_gpu(info->device_id, error);
}

/* The eager context's handle, or NULL, perhaps with an exception, if the public function has to
 * start or find it. */
static PyObject *find_context(void) {
    PyObject *context = from_capsule ? tpy_get(context_module, "_context") : NULL;
    PyObject *handle = tpy_get(context, "_context_handle");
    Py_XDECREF(context);
    if (!handle || handle == Py_None) {
        Py_CLEAR(handle);
    }
    return handle;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyObject *capsule;
    SUPPORT_TRY(tpy_export_legacy_capsule(tensor, TSPAN_STREAM_UNSPECIFIED, &capsule, error));
    DLDevice *device = &tpy_legacy_capsule_layout(capsule)->device;
    if (device->device_type == kDLCUDA) {
        device->device_id = gpu_numbers[device->device_id];
    }
    PyObject *context = find_context();
    if (tpy_clear_error() != TSPAN_OK) {
        Py_DECREF(capsule);
        return TPY_RAISED;
    }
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

TPY_DEFINE_ENTRY(BRIDGE)
