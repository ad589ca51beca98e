/* Between tspan_dtype and numpy.dtype, which NumPy, CuPy and Numba all use. */
#include "cpython.h"

#define RECENT_SLOTS 16

static const tspan_dtype KNOWN[] = {TPY_NUMPY_DTYPES, TPY_ML_DTYPES};
#define KNOWN_COUNT (sizeof KNOWN / sizeof KNOWN[0])

/* NumPy numbers the types that other packages register from here on. */
#define FIRST_USER_TYPE_NUMBER 256

bool tpy_dtype_is_builtin(tspan_dtype dtype) {
    uint32_t code = dtype & 0xFFU;
    return code != kDLBfloat && code <= kDLBool;
}

static int32_t make_descriptor(tspan_dtype dtype, PyObject **descriptor, tspan_error *error) {
    char name[TSPAN_NAME_SIZE];
    int32_t status = tpy_core->dtype_name(dtype, name, error);
    if (status != TSPAN_OK) {
        return status;
    }
    bool builtin = tpy_dtype_is_builtin(dtype);
    PyObject *scalar = builtin ? PyUnicode_FromString(name) : tpy_find("ml_dtypes", name);
    if (!scalar && (PyErr_ExceptionMatches(PyExc_ImportError) ||
                    PyErr_ExceptionMatches(PyExc_AttributeError))) {
        PyErr_Clear();
        return support_fail(error, TSPAN_REFUSED,
                            "NumPy has no dtype %s of its own; install or upgrade ml_dtypes", name);
    }
    PyObject *make = scalar ? tpy_find("numpy", "dtype") : NULL;
    *descriptor = make ? PyObject_CallFunctionObjArgs(make, scalar, NULL) : NULL;
    Py_XDECREF(make);
    Py_XDECREF(scalar);
    return *descriptor ? TSPAN_OK : TPY_RAISED;
}

int32_t tpy_dtype_to_numpy(tspan_dtype dtype, PyObject **descriptor, tspan_error *error) {
    static PyObject *descriptors[KNOWN_COUNT];
    for (size_t i = 0; i < KNOWN_COUNT; i++) {
        if (KNOWN[i] == dtype) {
            *descriptor = descriptors[i];
            int32_t status = *descriptor ? TSPAN_OK : make_descriptor(dtype, descriptor, error);
            descriptors[i] = status == TSPAN_OK ? *descriptor : descriptors[i];
            return status;
        }
    }
    return support_fail(error, TSPAN_REFUSED, "NumPy has no dtype for the type %#x", dtype);
}

static int32_t refuse_descriptor(PyObject *descriptor, tspan_error *error) {
    PyObject *printed = PyObject_Str(descriptor);
    const char *text = printed ? PyUnicode_AsUTF8AndSize(printed, NULL) : NULL;
    int32_t status =
        text ? support_fail(error, TSPAN_REFUSED,
                            "the dtype %.200s is not one that tensorspan carries; convert "
                            "it to a plain number with astype or view",
                            text)
             : TPY_RAISED;
    Py_XDECREF(printed);
    return status;
}

/* A registered type's typestr misleads ("<V2", "<f1"), so it is known by its name. */
static int32_t read_user_type(PyObject *descriptor, const char *name, tspan_dtype *dtype,
                              uint32_t *flags, tspan_error *error) {
    int64_t item_size;
    bool native;
    if (tpy_take_int(tpy_get(descriptor, "itemsize"), &item_size) != TSPAN_OK ||
        tpy_take_bool(tpy_get(descriptor, "isnative"), &native) != TSPAN_OK) {
        return TPY_RAISED;
    }
    if (tpy_core->dtype_parse(name, dtype, NULL) != TSPAN_OK ||
        tpy_core->dtype_size(*dtype) != item_size) {
        return refuse_descriptor(descriptor, error);
    }
    *flags = native || item_size == 1 ? 0 : TSPAN_BYTESWAPPED;
    return TSPAN_OK;
}

static int32_t read_descriptor(PyObject *descriptor, tspan_dtype *dtype, uint32_t *flags,
                               tspan_error *error) {
    int64_t number;
    if (tpy_take_int(tpy_get(descriptor, "num"), &number) != TSPAN_OK) {
        return TPY_RAISED;
    }
    bool user_type = number >= FIRST_USER_TYPE_NUMBER || number < 0;
    PyObject *string = tpy_get(descriptor, user_type ? "name" : "str");
    const char *text = string ? PyUnicode_AsUTF8AndSize(string, NULL) : NULL;
    int32_t status = TPY_RAISED;
    if (text && user_type) {
        status = read_user_type(descriptor, text, dtype, flags, error);
    } else if (text) {
        bool carried = tpy_core->dtype_parse_typestr(text, dtype, flags, NULL) == TSPAN_OK;
        status = carried ? TSPAN_OK : refuse_descriptor(descriptor, error);
    }
    Py_XDECREF(string);
    return status;
}

int32_t tpy_dtype_from_numpy(PyObject *descriptor, tspan_dtype *dtype, uint32_t *flags,
                             tspan_error *error) {
    /* Nearly every array has one of a few shared descriptors. Each entry holds its own. */
    static struct recent {
        PyObject *descriptor;
        tspan_dtype dtype;
        uint32_t flags;
    } recent[RECENT_SLOTS];
    static unsigned next;

    if (!descriptor) {
        return TPY_RAISED;
    }
    for (size_t i = 0; i < RECENT_SLOTS; i++) {
        if (recent[i].descriptor == descriptor) {
            *dtype = recent[i].dtype;
            *flags = recent[i].flags;
            return TSPAN_OK;
        }
    }
    Py_INCREF(descriptor);
    PyObject *dropped = descriptor;
    int32_t status = read_descriptor(descriptor, dtype, flags, error);
    if (status == TSPAN_OK) {
        struct recent *slot = &recent[next++ % RECENT_SLOTS];
        dropped = slot->descriptor;
        *slot = (struct recent){descriptor, *dtype, *flags};
    }
    Py_XDECREF(dropped);
    return status;
}
