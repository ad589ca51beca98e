/* JAX. Its arrays are immutable, and it would copy or narrow what it cannot share. */
#include "cpython.h"

#include <stdatomic.h>

#define XLA_HOST_ALIGNMENT 64 /* below it, JAX copies */
#define XLA_GPU_ALIGNMENT 16  /* below it, JAX shares but its kernels refuse the array */

#define TRACER_MODULE "jax._src.core"

static PyObject *jax;
static PyObject *config;
static PyObject *from_dlpack;
static PyObject *tracer_class;
static atomic_bool gpu_is_usable;

/* The public functions are Python wrappers that cost several times as much as the work. Where this
 * JAX has the functions under them, those are called. */
static PyObject *to_capsule;
static PyObject *from_capsule;

static int32_t load(tspan_error *error) {
    (void)error;
    bool found = (jax = PyImport_ImportModule("jax")) && (config = tpy_get(jax, "config")) &&
                 (from_dlpack = tpy_find("jax.dlpack", "from_dlpack")) &&
                 (tracer_class = tpy_find(TRACER_MODULE, "Tracer"));
    if (!found) {
        return TPY_RAISED;
    }
    to_capsule = Py_XNewRef(tpy_find_loaded("jaxlib._jax", "buffer_to_dlpack_managed_tensor"));
    from_capsule = Py_XNewRef(tpy_find_loaded("jaxlib._jax", "dlpack_managed_tensor_to_buffer"));
    return TSPAN_OK;
}

/* The one shard of an array that is all on one CUDA GPU, else NULL, perhaps with an exception. JAX
 * calls other makers' GPUs "gpu" too, so none counts until one is known to be CUDA's. An export of
 * the array itself, unlike the shard's, would not outlast its delete(). */
static PyObject *find_gpu_shard(PyObject *array) {
    if (!to_capsule || !atomic_load_explicit(&gpu_is_usable, memory_order_relaxed)) {
        return NULL;
    }
    int64_t devices = 0;
    PyObject *sharding = tpy_get(array, "_sharding");
    tpy_take_int(tpy_get(sharding, "num_devices"), &devices);
    PyObject *shard = devices == 1 ? tpy_call_method(array, "_fully_replicated_shard") : NULL;
    PyObject *platform = tpy_call_method(shard, "platform");
    if (!platform || !PyUnicode_Check(platform) ||
        PyUnicode_CompareWithASCIIString(platform, "gpu") != 0) {
        Py_CLEAR(shard);
    }
    Py_XDECREF(platform);
    Py_XDECREF(sharding);
    return shard;
}

static int32_t import_from_gpu(PyObject *shard, const tspan_request *request, tspan_tensor **tensor,
                               tspan_error *error) {
    tspan_owner terms = {.size = sizeof terms, .flags = TSPAN_READONLY};
    tspan_stream stream = tpy_choose_stream(request, &terms.stream);
    PyObject *capsule = PyObject_CallFunction(to_capsule, "OL", shard, (long long)stream);
    int32_t status = capsule ? tpy_import_capsule(capsule, &terms, tensor, error) : TPY_RAISED;
    Py_XDECREF(capsule);
    return status;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    if (PyObject_TypeCheck((PyObject *)object, (PyTypeObject *)tracer_class)) {
        return support_fail(error, TSPAN_NOT_A_TENSOR,
                            "a JAX tracer, as inside jit, grad or vmap, has no memory; hand the "
                            "array over outside the transform, or in a function that "
                            "jax.pure_callback calls (under grad, within a jax.custom_vjp)");
    }
    /* Neither short way suits every array. The buffer is for the CPU and NumPy's own types. */
    PyObject *shard = find_gpu_shard(object);
    if (!shard) {
        SUPPORT_TRY(tpy_clear_error());
    }
    int32_t status = shard ? import_from_gpu(shard, request, tensor, error)
                           : tpy_import_buffer(object, TSPAN_READONLY, tensor, error);
    Py_XDECREF(shard);
    if (status == TSPAN_OK) {
        return status;
    }
    SUPPORT_TRY(tpy_clear_error());
    status = tpy_import_protocol(object, request, TSPAN_READONLY, tensor, error);
    if (status == TPY_RAISED) {
        return tpy_catch(error, TSPAN_REFUSED,
                         "JAX cannot share this array (it may be deleted, or be sharded and need "
                         "jax.device_put to one device)");
    }
    if (status == TSPAN_OK && tpy_core->tensor_info(*tensor)->device_type == TSPAN_CUDA) {
        atomic_store(&gpu_is_usable, true);
    }
    return status;
}

static bool needs_x64(tspan_dtype dtype) {
    return dtype == TSPAN_INT64 || dtype == TSPAN_UINT64 || dtype == TSPAN_FLOAT64 ||
           dtype == TSPAN_COMPLEX128;
}

static bool needs_gpu_check(const tspan_info *info) {
    return info->device_type == TSPAN_CUDA &&
           !atomic_load_explicit(&gpu_is_usable, memory_order_relaxed);
}

static bool is_plain(const tspan_info *info) {
    return !needs_x64(info->dtype) && !needs_gpu_check(info);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    bool x64 = true;
    if (needs_x64(info->dtype) && tpy_take_bool(tpy_get(config, "jax_enable_x64"), &x64)) {
        return TPY_RAISED;
    }
    if (!x64) {
        return support_refuse(error, TSPAN_REASON_NO_SUCH_DTYPE,
                              "JAX would narrow this 64-bit type without x64 mode, which "
                              "jax.config.update(\"jax_enable_x64\", True) turns on; ask for "
                              "another `dtype`, with TSPAN_CONVERT");
    }
    if (needs_gpu_check(info)) {
        PyObject *devices = PyObject_CallMethod(jax, "devices", "s", "cuda");
        if (!devices) {
            return tpy_catch(error, TSPAN_REFUSED,
                             "this JAX cannot use CUDA; install its CUDA plugin, or ask for "
                             "device=\"cpu\"");
        }
        Py_DECREF(devices);
        atomic_store(&gpu_is_usable, true);
    }
    return TSPAN_OK;
}

static PyObject *find_device(const tspan_info *info) {
    bool on_gpu = info->device_type == TSPAN_CUDA;
    PyObject *devices =
        PyObject_CallMethod(jax, "local_devices", "Os", Py_None, on_gpu ? "cuda" : "cpu");
    PyObject *first = devices ? PySequence_GetItem(devices, 0) : NULL;
    Py_XDECREF(devices);
    if (!on_gpu) {
        return first;
    }
    PyObject *client = tpy_get(first, "client");
    PyObject *device =
        client ? PyObject_CallMethod(client, "device_from_local_hardware_id", "i", info->device_id)
               : NULL;
    Py_XDECREF(client);
    Py_XDECREF(first);
    return device;
}

static int32_t export_to_device(tspan_tensor *tensor, PyObject *device, void **object,
                                tspan_error *error) {
    int32_t device_type = tpy_core->tensor_info(tensor)->device_type;
    tspan_stream stream = TSPAN_STREAM_UNSPECIFIED;
    if (device_type == TSPAN_CUDA &&
        tpy_take_int(tpy_call_method(device, "get_stream_for_external_ready_events"), &stream)) {
        return TPY_RAISED;
    }
    PyObject *capsule;
    int32_t status = tpy_export_legacy_capsule(tensor, stream, &capsule, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *handle = stream ? PyLong_FromLongLong(stream) : Py_NewRef(Py_None);
    return tpy_return(PyObject_CallFunction(from_capsule, "NONOi", capsule, device, handle,
                                            Py_False, device_type),
                      object);
}

static int32_t wrap(tspan_tensor *tensor, void **object, tspan_error *error) {
    if (from_capsule) {
        PyObject *device = find_device(tpy_core->tensor_info(tensor));
        int32_t status = device ? export_to_device(tensor, device, object, error) : TPY_RAISED;
        Py_XDECREF(device);
        if (status != TPY_RAISED || !PyErr_ExceptionMatches(PyExc_TypeError)) {
            return status;
        }
        PyErr_Clear(); /* this JAX's function has other parameters */
    }
    /* The read-only mark, which older versions cannot read, may be left out. */
    PyObject *lender = tpy_lender_of(tensor, TSPAN_IGNORE_READONLY);
    PyObject *array =
        lender ? PyObject_CallFunctionObjArgs(from_dlpack, lender, Py_None, Py_False, NULL) : NULL;
    Py_XDECREF(lender);
    return tpy_return(array, object);
}

/* On a GPU, JAX writes results over borrowed memory that is donated to a computation. It refuses to
 * while the array has an export, so the array is given one to keep. */
static int32_t forbid_donation(PyObject *array) {
    PyObject *method = tpy_get(array, "__dlpack__");
    PyObject *capsule =
        method ? tpy_call_keywords(method, Py_BuildValue("{si}", "stream", TSPAN_STREAM_LEGACY))
               : NULL;
    bool kept = capsule && PyObject_SetAttrString(array, "_tensorspan_export", capsule) == 0;
    Py_XDECREF(capsule);
    Py_XDECREF(method);
    return kept ? TSPAN_OK : TPY_RAISED;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    void *array = NULL;
    int32_t status = wrap(tensor, &array, error);
    if (status != TSPAN_OK) {
        return status;
    }
    if (info->device_type != TSPAN_CPU && (info->flags & TSPAN_READONLY) && info->count > 0 &&
        forbid_donation(array) != TSPAN_OK) {
        Py_CLEAR(array);
    }
    return tpy_return(array, object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "jax",
            .streams = TSPAN_STREAMS_DLPACK,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_DENSE,
            .host_alignment = XLA_HOST_ALIGNMENT,
            .gpu_alignment = XLA_GPU_ALIGNMENT,
            .dtypes = (const tspan_dtype[]){TPY_NUMPY_DTYPES, TPY_ML_DTYPES, 0},
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
        },
    .class_module = "jax",
    .class_name = "Array",
    .second_class_name = "Tracer",
    .second_class_module = TRACER_MODULE,
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
