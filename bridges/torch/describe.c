/* A torch tensor's address, type and layout: from the exchange table, or before torch 2.10 from its
 * attributes. Those releases' DLPack capsules lack float8, and some change strides. */
#include "torch.h"

const tspan_dtype torch_dtypes[] = {TPY_NUMPY_DTYPES,       TSPAN_BFLOAT16,
                                    TSPAN_COMPLEX32,        TSPAN_FLOAT8_E4M3FN,
                                    TSPAN_FLOAT8_E4M3FNUZ,  TSPAN_FLOAT8_E5M2,
                                    TSPAN_FLOAT8_E5M2FNUZ,  TSPAN_FLOAT8_E8M0FNU,
                                    TSPAN_FLOAT4_E2M1FN_X2, 0};

static PyObject *dtype_objects[TORCH_DTYPE_COUNT + 1];

static tpy_accessor shape = {.name = "shape"};
static tpy_accessor dtype = {.name = "dtype"};
static tpy_accessor is_cpu = {.name = "is_cpu"};
static tpy_accessor is_cuda = {.name = "is_cuda"};
static tpy_accessor data_ptr = {.name = "data_ptr", .is_method = true};
static tpy_accessor get_device = {.name = "get_device", .is_method = true};

int32_t torch_describe_load(void) {
    for (size_t i = 0; torch_dtypes[i]; i++) {
        char name[TSPAN_NAME_SIZE] = ""; /* torch's name for each type is the same as ours */
        tpy_core->dtype_name(torch_dtypes[i], name, NULL);
        dtype_objects[i] = Py_XNewRef(tpy_find_loaded("torch", name));
    }
    tpy_accessor *const accessors[] = {&shape, &dtype, &is_cpu, &is_cuda, &data_ptr, &get_device};
    for (size_t i = 0; i < sizeof accessors / sizeof(tpy_accessor *); i++) {
        tpy_accessor_bind(accessors[i], torch_tensor_class);
    }
    return TSPAN_OK;
}

PyObject *torch_dtype_object(tspan_dtype wanted) {
    size_t i = 0;
    while (torch_dtypes[i] && torch_dtypes[i] != wanted) {
        i++;
    }
    return dtype_objects[i];
}

static int32_t read_dtype(PyObject *object, DLDataType *type) {
    PyObject *given = tpy_accessor_read(&dtype, object);
    if (!given) {
        return TPY_RAISED;
    }
    size_t i = 0;
    while (torch_dtypes[i] && dtype_objects[i] != given) {
        i++;
    }
    const tspan_dtype found = torch_dtypes[i];
    if (!found) {
        PyErr_Format(PyExc_TypeError, "%R is not a type that tensorspan carries", given);
    }
    Py_DECREF(given);
    *type = torch_dlpack_dtype(found);
    return found ? TSPAN_OK : TPY_RAISED;
}

static int32_t read_device(PyObject *object, DLDevice *device) {
    bool is_there;
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&is_cpu, object), &is_there));
    if (is_there) {
        *device = (DLDevice){kDLCPU, 0};
        return TSPAN_OK;
    }
    SUPPORT_TRY(tpy_take_bool(tpy_accessor_read(&is_cuda, object), &is_there));
    if (!is_there) {
        PyErr_SetString(PyExc_ValueError, "the device is neither the CPU nor a CUDA GPU");
        return TPY_RAISED;
    }
    int64_t id;
    SUPPORT_TRY(tpy_take_int(tpy_accessor_read(&get_device, object), &id));
    *device = (DLDevice){torch_gpu_type, (int32_t)id};
    return TSPAN_OK;
}

/* Drops the reference to `sequence`. */
static int32_t take_axes(PyObject *sequence, const char *name, int64_t *values, int32_t *count,
                         tspan_error *error) {
    const int32_t status = tpy_read_axes(sequence, name, values, count, error);
    Py_XDECREF(sequence);
    return status;
}

static int32_t read_attributes(PyObject *object, torch_description *description,
                               tspan_error *error) {
    DLTensor *layout = &description->layout;
    *layout = (DLTensor){.shape = description->axes[0], .strides = description->axes[1]};
    int32_t count;
    SUPPORT_TRY(read_dtype(object, &layout->dtype));
    SUPPORT_TRY(read_device(object, &layout->device));
    SUPPORT_TRY(
        take_axes(tpy_accessor_read(&shape, object), "shape", layout->shape, &layout->ndim, error));
    SUPPORT_TRY(
        take_axes(tpy_call_method(object, "stride"), "stride()", layout->strides, &count, error));
    if (count != layout->ndim) {
        return support_fail(error, TSPAN_INVALID, "stride() has %d entries but shape has %d", count,
                            layout->ndim);
    }
    return tpy_take_address(tpy_accessor_read(&data_ptr, object), &layout->data);
}

int32_t torch_describe(PyObject *object, torch_description *description, tspan_error *error) {
    if (!torch_exchange) {
        return read_attributes(object, description, error);
    }
    const bool failed =
        !torch_shortcut_describe(object, &description->layout) &&
        torch_exchange->dltensor_from_py_object_no_sync(object, &description->layout) != 0;
    return failed ? TPY_RAISED : TSPAN_OK;
}
