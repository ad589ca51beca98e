/* PyTorch 2.6 and later. From 2.10 on, tensors pass through DLPack's C exchange table. Before that
 * they are read by their attributes and made from capsules, which is slower. */
#include "torch.h"

enum { OLDEST_MAJOR = 2, OLDEST_MINOR = 6 };

PyObject *torch_module;
PyObject *torch_tensor_class;
DLDeviceType torch_gpu_type;
const DLPackExchangeAPI *torch_exchange;

static PyObject *from_capsule;

static int32_t check_version(tspan_error *error) {
    PyObject *version = tpy_get(torch_module, "__version__");
    PyObject *oldest = version ? Py_BuildValue("(ii)", OLDEST_MAJOR, OLDEST_MINOR) : NULL;
    /* The version is a str that knows how to compare itself with a tuple. */
    const int is_too_old = oldest ? PyObject_RichCompareBool(version, oldest, Py_LT) : -1;
    Py_XDECREF(oldest);
    Py_XDECREF(version);
    if (is_too_old > 0) {
        return support_fail(error, TSPAN_FRAMEWORK,
                            "this torch is too old; upgrade to torch %d.%d or later", OLDEST_MAJOR,
                            OLDEST_MINOR);
    }
    return is_too_old < 0 ? TPY_RAISED : TSPAN_OK;
}

static int32_t load(tspan_error *error) {
    torch_module = PyImport_ImportModule("torch");
    if (!(torch_tensor_class = tpy_get(torch_module, "Tensor"))) {
        return TPY_RAISED;
    }
    bool is_rocm;
    SUPPORT_TRY(tpy_take_bool(tpy_get_path(torch_module, "version.hip"), &is_rocm));
    torch_gpu_type = is_rocm ? kDLROCM : kDLCUDA;
    const DLPackExchangeAPI *exchange = tpy_exchange_of(torch_tensor_class);
    if (exchange && exchange->dltensor_from_py_object_no_sync) {
        torch_exchange = exchange;
        torch_shortcuts_load();
    } else {
        SUPPORT_TRY(check_version(error));
        if (!(from_capsule = tpy_get_path(torch_module, "_C._from_dlpack"))) {
            return TPY_RAISED;
        }
    }
    SUPPORT_TRY(torch_describe_load());
    SUPPORT_TRY(torch_import_load());
    SUPPORT_TRY(torch_refusals_load());
    SUPPORT_TRY(torch_allocator_load());
    return torch_gpu_load();
}

/* The float8 and float4 types, which DLPack numbers after bool. Each has items of one byte. */
static bool is_small_float(tspan_dtype dtype) {
    return (dtype & 0xFFU) > kDLBool;
}

static bool is_plain(const tspan_info *info) {
    return !is_small_float(info->dtype) &&
           (info->device_type != TSPAN_CUDA || torch_gpu_is_started());
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (!torch_dtype_object(info->dtype)) {
        char name[TSPAN_NAME_SIZE] = "";
        tpy_core->dtype_name(info->dtype, name, NULL);
        return support_fail(error, TSPAN_REFUSED,
                            "this torch has no dtype %s; upgrade torch, or view the tensor as "
                            "integers first",
                            name);
    }
    return info->device_type == TSPAN_CUDA ? torch_require_gpu(error) : TSPAN_OK;
}

static int32_t export_by_capsule(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_dtype dtype = tpy_core->tensor_info(tensor)->dtype;
    PyObject *capsule;
    SUPPORT_TRY(tpy_export_legacy_capsule(tensor, TSPAN_STREAM_UNSPECIFIED, &capsule, error));
    if (is_small_float(dtype)) { /* torch has had these types for longer than its DLPack code */
        tpy_legacy_capsule_layout(capsule)->dtype = (DLDataType){kDLUInt, 8, 1};
    }
    PyObject *result = PyObject_CallFunctionObjArgs(from_capsule, capsule, NULL);
    Py_DECREF(capsule);
    if (result && is_small_float(dtype)) {
        PyObject *bytes = result;
        result = PyObject_CallMethod(bytes, "view", "O", torch_dtype_object(dtype));
        Py_DECREF(bytes);
    }
    return tpy_return(result, object);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    SUPPORT_TRY(torch_warn_if_tracing());
    if (!torch_exchange) {
        return export_by_capsule(tensor, object, error);
    }
    DLManagedTensorVersioned *managed;
    SUPPORT_TRY(tpy_core->tensor_to_dlpack(tensor, NULL, &managed, error));
    return tpy_exchange_wrap(torch_exchange, managed, object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "torch",
            .streams = TSPAN_STREAMS_CURRENT,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_FORWARD | TSPAN_NEED_ITEM_STRIDES |
                     TSPAN_NEED_ITEM_ALIGNED,
            .dtypes = torch_dtypes,
            .import_object = torch_import,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = torch_allocate,
            .current_stream = torch_current_stream,
            .allocate_devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED,
            .list_streams = torch_list_streams,
        },
    .class_module = "torch",
    .class_name = "Tensor",
    .load = load,
    .is_plain = is_plain,
};

TPY_DEFINE_ENTRY(BRIDGE)
