/* JAX. Its arrays are immutable, and it would copy or narrow what it cannot share. */
#include "cpython.h"

#include <stdatomic.h>

#define XLA_HOST_ALIGNMENT 64 /* below it, JAX copies */
#define XLA_GPU_ALIGNMENT 16  /* below it, JAX shares but its kernels refuse the array */

static PyObject *jax;
static PyObject *config;
static PyObject *from_dlpack;
static PyObject *wrap_capsule; /* the function under from_dlpack, where this JAX has it */
static atomic_bool gpu_is_usable;

static int32_t load(tspan_error *error) {
    (void)error;
    bool found = (jax = PyImport_ImportModule("jax")) && (config = tpy_get(jax, "config")) &&
                 (from_dlpack = tpy_find("jax.dlpack", "from_dlpack"));
    wrap_capsule = Py_XNewRef(tpy_find_loaded("jaxlib._jax", "dlpack_managed_tensor_to_buffer"));
    return found ? TSPAN_OK : TPY_RAISED;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    /* The buffer is far the cheaper, but is only for the CPU and for NumPy's own types. */
    int32_t status = tpy_import_buffer(object, TSPAN_READONLY, tensor, error);
    if (status == TSPAN_OK) {
        return status;
    }
    PyErr_Clear();
    status = tpy_import_protocol(object, request, TSPAN_READONLY, tensor, error);
    if (status == TPY_RAISED) {
        return tpy_catch(error, TSPAN_REFUSED,
                         "JAX cannot share this array (it may be sharded or deleted)");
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
        return tpy_fail(error, TSPAN_REFUSED,
                        "JAX would narrow this 64-bit type without x64 mode; call "
                        "jax.config.update(\"jax_enable_x64\", True), or convert the type first");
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

/* On the CPU, from_dlpack spends most of its time failing to get a stream. This skips that. */
static int32_t export_to_cpu(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyObject *devices = PyObject_CallMethod(jax, "local_devices", "Os", Py_None, "cpu");
    PyObject *device = devices ? PySequence_GetItem(devices, 0) : NULL;
    Py_XDECREF(devices);
    PyObject *capsule;
    int32_t status = device ? tpy_export_legacy_capsule(tensor, &capsule, error) : TPY_RAISED;
    if (status == TSPAN_OK) {
        status = tpy_return(PyObject_CallFunction(wrap_capsule, "NOOOi", capsule, device, Py_None,
                                                  Py_False, TSPAN_CPU),
                            object);
    }
    Py_XDECREF(device);
    return status;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    if (wrap_capsule && tpy_core->tensor_info(tensor)->device_type == TSPAN_CPU) {
        int32_t status = export_to_cpu(tensor, object, error);
        if (status != TPY_RAISED || !PyErr_ExceptionMatches(PyExc_TypeError)) {
            return status;
        }
        PyErr_Clear(); /* this JAX's function has other parameters */
    }
    /* JAX never writes, so the read-only mark, which older versions cannot read, may be left out.
     */
    PyObject *lender = tpy_lender_of(tensor, TSPAN_IGNORE_READONLY);
    PyObject *array =
        lender ? PyObject_CallFunctionObjArgs(from_dlpack, lender, Py_None, Py_False, NULL) : NULL;
    Py_XDECREF(lender);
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
    .load = load,
    .is_plain = is_plain,
};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    return tpy_bridge_entry(&BRIDGE, core, table);
}
