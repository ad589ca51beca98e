/* PyTorch 2.10 and later, through DLPack's C exchange table.
 *
 * The table checks nothing and its exports hold the tensor, not the storage, which `t.data = ...`
 * can swap. So the bridge makes the checks, and holds the storage.
 */
#include "allocator.h"

#include <stdatomic.h>
#include <string.h>

#define LARGEST_OFFSET (UINT64_C(1) << 40)
#define NO_MEMORY_BEHIND                                                                           \
    "the torch tensor has items but no memory: it is a fake or a wrapper, or its storage was "     \
    "freed; pass the real tensor"

static tpy_accessor requires_grad = {.name = "requires_grad"};
static tpy_accessor is_conj = {.name = "is_conj", .is_method = true};
static tpy_accessor is_neg = {.name = "is_neg", .is_method = true};
static tpy_accessor untyped_storage = {.name = "untyped_storage", .is_method = true};

static const DLPackExchangeAPI *exchange;
static PyObject *cuda_module;
static PyObject *get_current_device; /* NULL unless torch was built for CUDA */
static atomic_bool gpu_is_usable;

static int32_t load_cuda(void) {
    bool built_for_cuda;
    if (tpy_take_bool(tpy_find("torch", "version.cuda"), &built_for_cuda) != TSPAN_OK) {
        return TPY_RAISED;
    }
    cuda_module = tpy_find("torch", "cuda");
    if (cuda_module && built_for_cuda) {
        /* The public function is a Python wrapper of this one. */
        get_current_device = Py_XNewRef(tpy_find_loaded("torch._C", "_cuda_getDevice"));
        if (!get_current_device) {
            get_current_device = tpy_get(cuda_module, "current_device");
        }
    }
    return PyErr_Occurred() ? TPY_RAISED : TSPAN_OK;
}

static int32_t load(tspan_error *error) {
    PyObject *tensor_class = tpy_find("torch", "Tensor");
    if (!tensor_class) {
        return TPY_RAISED;
    }
    exchange = PyType_Check(tensor_class) ? tpy_exchange_of(tensor_class) : NULL;
    tpy_accessor_bind(&requires_grad, tensor_class);
    tpy_accessor_bind(&is_conj, tensor_class);
    tpy_accessor_bind(&is_neg, tensor_class);
    tpy_accessor_bind(&untyped_storage, tensor_class);
    Py_DECREF(tensor_class);
    if (!exchange || !exchange->dltensor_from_py_object_no_sync) {
        return support_fail(
            error, TSPAN_FRAMEWORK,
            "this torch has no DLPack exchange table; upgrade to torch 2.10 or later");
    }
    SUPPORT_TRY(torch_allocator_load());
    return load_cuda();
}

static int32_t read_flag(const tpy_accessor *query, PyObject *object, uint32_t flag,
                         uint32_t *flags) {
    bool set = false;
    int32_t status = tpy_take_bool(tpy_accessor_read(query, object), &set);
    *flags |= set ? flag : 0;
    return status;
}

/* torch calls pinned memory plain CPU memory. Only once it has started CUDA can there be any, and
 * only then may the driver be asked. A copy into it may be pending on the current stream. */
static int32_t find_pinned(DLTensor *description, tspan_owner *owner) {
    PyObject *name = tpy_name("_initialized");
    if (!name) {
        return TPY_RAISED;
    }
    int32_t type;
    int32_t id;
    if (PyDict_GetItem(PyModule_GetDict(cuda_module), name) != Py_True || !description->data ||
        tpy_core->device_of(description->data, &type, &id, NULL) != TSPAN_OK ||
        type != TSPAN_PINNED) {
        return TSPAN_OK;
    }
    int64_t gpu;
    description->device.device_type = kDLCUDAHost;
    if (tpy_take_int(PyObject_CallNoArgs(get_current_device), &gpu) != TSPAN_OK) {
        return TPY_RAISED;
    }
    return tpy_exchange_stream(exchange, (int32_t)gpu, &owner->stream);
}

static bool has_items(const DLTensor *description) {
    for (int32_t axis = 0; axis < description->ndim; axis++) {
        if (description->shape[axis] == 0) {
            return false;
        }
    }
    return true;
}

/* Where the storage has no memory, torch gives the tensor's offset in it as the address. Asking the
 * storage is slow, so it is done only for an address that is low enough to be an offset. */
static int32_t check_memory(PyObject *storage, const DLTensor *description, tspan_error *error) {
    void *start = description->data;
    if ((uint64_t)(uintptr_t)start >= LARGEST_OFFSET || !has_items(description)) {
        return TSPAN_OK;
    }
    if (start && tpy_take_address(tpy_call_method(storage, "data_ptr"), &start) != TSPAN_OK) {
        return tpy_catch(error, TSPAN_REFUSED, NO_MEMORY_BEHIND);
    }
    return start ? TSPAN_OK : support_fail(error, TSPAN_REFUSED, NO_MEMORY_BEHIND);
}

static int32_t refuse_undescribed(tspan_error *error) {
    int32_t status = tpy_catch(error, TSPAN_REFUSED,
                               "torch cannot share this tensor (dequantize() a quantized one, "
                               "unbind() a nested one, give a meta one a device)");
    error->message[strcspn(error->message, "\n")] = '\0'; /* a stack trace follows */
    return status;
}

/* Reads the layout and all that it leaves out. The description points into the tensor, so it is
 * read again after a query that drops the GIL. */
static int32_t describe(PyObject *object, DLTensor *description, tspan_owner *owner,
                        tspan_error *error) {
    if (read_flag(&is_neg, object, TSPAN_NEGATED, &owner->flags) != TSPAN_OK) {
        return TPY_RAISED;
    }
    if (exchange->dltensor_from_py_object_no_sync(object, description) != 0) {
        return refuse_undescribed(error);
    }
    if (description->dtype.code == kDLComplex &&
        (read_flag(&is_conj, object, TSPAN_CONJUGATED, &owner->flags) != TSPAN_OK ||
         exchange->dltensor_from_py_object_no_sync(object, description) != 0)) {
        return TPY_RAISED;
    }
    int32_t status = check_memory(owner->context, description, error);
    if (status != TSPAN_OK) {
        return status;
    }
    if (description->device.device_type == kDLCUDA) {
        SUPPORT_TRY(torch_describe_allocator(owner));
        return tpy_exchange_stream(exchange, description->device.device_id, &owner->stream);
    }
    return get_current_device ? find_pinned(description, owner) : TSPAN_OK;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    if (!(request->flags & TSPAN_DETACH)) {
        bool needs_gradients;
        if (tpy_take_bool(tpy_accessor_read(&requires_grad, object), &needs_gradients) !=
            TSPAN_OK) {
            return TPY_RAISED;
        }
        if (needs_gradients) {
            return tpy_refuse_gradients(error);
        }
    }
    PyObject *storage = tpy_accessor_read(&untyped_storage, object);
    if (!storage) {
        return tpy_catch(error, TSPAN_REFUSED,
                         "the torch tensor is not one strided block; try to_dense()");
    }
    DLTensor description;
    tspan_owner owner = {.size = sizeof owner, .context = storage, .release = tpy_release};
    int32_t status = describe(object, &description, &owner, error);
    if (status == TSPAN_OK) {
        owner.stream_release = tpy_permanent(owner.stream);
        status = tpy_import_dltensor(&description, &owner, tensor, error);
    }
    if (status != TSPAN_OK) {
        Py_DECREF(storage);
    }
    return status;
}

/* Starts torch's CUDA state, which the exchange table counts on. False if there is no GPU for it.
 */
static int32_t start_gpu(bool *usable) {
    *usable = atomic_load_explicit(&gpu_is_usable, memory_order_relaxed);
    if (*usable || !get_current_device) {
        return TSPAN_OK;
    }
    int32_t status = tpy_take_bool(tpy_call_method(cuda_module, "is_available"), usable);
    if (status == TSPAN_OK && *usable) {
        bool ignored;
        status = tpy_take_bool(tpy_call_method(cuda_module, "init"), &ignored);
        atomic_store(&gpu_is_usable, status == TSPAN_OK);
    }
    return status;
}

static int32_t require_gpu(tspan_error *error) {
    bool usable;
    int32_t status = start_gpu(&usable);
    if (status == TSPAN_OK && !usable) {
        return support_fail(error, TSPAN_REFUSED,
                            "this torch cannot use CUDA; install a CUDA build, or ask for "
                            "device=\"cpu\"");
    }
    return status;
}

static bool is_plain(const tspan_info *info) {
    return info->device_type != TSPAN_CUDA ||
           atomic_load_explicit(&gpu_is_usable, memory_order_relaxed);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    (void)info;
    return require_gpu(error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    DLManagedTensorVersioned *managed;
    int32_t status = tpy_core->tensor_to_dlpack(tensor, NULL, &managed, error);
    return status != TSPAN_OK ? status : tpy_exchange_wrap(exchange, managed, object);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    if (info->device_type == TSPAN_PINNED) {
        SUPPORT_TRY(require_gpu(error));
    }
    return torch_allocate(info, object, error);
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    bool usable = true;
    int32_t status = info->device_type == TSPAN_CUDA ? require_gpu(error) : start_gpu(&usable);
    if (status != TSPAN_OK) {
        return status;
    }
    if (!usable) {
        *info = (tspan_stream_info){info->size, TSPAN_CPU, .stream = TSPAN_STREAM_HOST};
        return TSPAN_OK;
    }
    int64_t gpu = info->device_id;
    if ((info->device_type != TSPAN_CUDA || gpu == TSPAN_ANY_GPU) &&
        tpy_take_int(PyObject_CallNoArgs(get_current_device), &gpu) != TSPAN_OK) {
        return TPY_RAISED;
    }
    info->device_type = TSPAN_CUDA;
    info->device_id = (int32_t)gpu;
    status = tpy_exchange_stream(exchange, info->device_id, &info->stream);
    info->release = tpy_permanent(info->stream);
    return status;
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "torch",
            .streams = TSPAN_STREAMS_CURRENT,
            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
            .needs = TSPAN_NEED_WRITABLE | TSPAN_NEED_FORWARD | TSPAN_NEED_ITEM_STRIDES |
                     TSPAN_NEED_ITEM_ALIGNED,
            .dtypes = (const tspan_dtype[]){TPY_NUMPY_DTYPES, TSPAN_BFLOAT16, TSPAN_COMPLEX32,
                                            TSPAN_FLOAT8_E4M3FN, TSPAN_FLOAT8_E4M3FNUZ,
                                            TSPAN_FLOAT8_E5M2, TSPAN_FLOAT8_E5M2FNUZ,
                                            TSPAN_FLOAT8_E8M0FNU, TSPAN_FLOAT4_E2M1FN_X2, 0},
            .import_object = import_object,
            .check = check,
            .export_tensor = export_tensor,
            .allocate = allocate,
            .current_stream = current_stream,
            .allocate_devices = TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED,
            .list_streams = torch_list_streams,
        },
    .class_module = "torch",
    .class_name = "Tensor",
    .load = load,
    .is_plain = is_plain,
};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    return tpy_bridge_entry(&BRIDGE, core, table);
}
