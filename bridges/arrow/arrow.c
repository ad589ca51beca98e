/* pyarrow's Array and ChunkedArray, through the C Data Interface. */
#include "cpython.h"

#include "tensorspan_arrow.h"

#define TOO_MANY_AXES "the Arrow array has more than %d axes; flatten it"

static PyObject *chunked_type;
static PyObject *integer_type;
static PyObject *float_type;
static PyObject *fixed_list_type;
static PyObject *import_from_c;
static PyObject *dlpack_keywords; /* NULL once pyarrow has proved too old for them */

static int32_t load(tspan_error *error) {
    (void)error;
    const bool found = (chunked_type = tpy_find("pyarrow", "ChunkedArray")) &&
                       (integer_type = tpy_find("pyarrow", "IntegerArray")) &&
                       (float_type = tpy_find("pyarrow", "FloatingPointArray")) &&
                       (fixed_list_type = tpy_find("pyarrow", "FixedSizeListArray")) &&
                       (import_from_c = tpy_find("pyarrow", "Array._import_from_c")) &&
                       (dlpack_keywords = Py_BuildValue("{s(ii)}", "max_version", 1, 0));
    return found ? TSPAN_OK : TPY_RAISED;
}

static bool is_instance(PyObject *object, PyObject *type) {
    return PyObject_TypeCheck(object, (PyTypeObject *)type);
}

static void leave_to_capsule(struct ArrowArray *array) {
    array->release = NULL;
}

/* pyarrow's release may take the GIL, which is unsafe at exit. So the array stays in its capsule,
 * and the tensor owns that. */
static int32_t import_capsules(PyObject *pair, tspan_tensor **tensor, tspan_error *error) {
    PyObject *capsule = pair ? PyTuple_GetItem(pair, 1) : NULL;
    const struct ArrowArray *array = capsule ? PyCapsule_GetPointer(capsule, "arrow_array") : NULL;
    const struct ArrowSchema *schema =
        array ? PyCapsule_GetPointer(PyTuple_GetItem(pair, 0), "arrow_schema") : NULL;
    if (!schema) {
        return TPY_RAISED;
    }
    struct ArrowArray borrowed = *array;
    borrowed.release = array->release ? leave_to_capsule : NULL;
    const tspan_owner owner = {.size = sizeof owner, .context = capsule, .release = tpy_release};
    const int32_t status = tpy_core->tensor_from_arrow(schema, &borrowed, &owner, tensor, error);
    if (status == TSPAN_OK) {
        Py_INCREF(capsule);
    }
    return status;
}

/* pyarrow describes a vector of numbers in half the time through DLPack. If it declines, as it does
 * for nulls, this gives NULL, perhaps with an exception, and the general route finds the reason. */
static PyObject *vector_capsule(PyObject *array) {
    if (!dlpack_keywords || !(is_instance(array, float_type) || is_instance(array, integer_type))) {
        return NULL;
    }
    PyObject *method = tpy_get(array, "__dlpack__");
    PyObject *capsule = method ? tpy_call_keywords(method, Py_XNewRef(dlpack_keywords)) : NULL;
    if (!capsule && PyErr_Occurred() == (method ? PyExc_TypeError : PyExc_AttributeError)) {
        Py_CLEAR(dlpack_keywords);
    }
    Py_XDECREF(method);
    return capsule;
}

static int32_t import_block(PyObject *array, tspan_tensor **tensor, tspan_error *error) {
    static const tspan_owner terms = {.size = sizeof terms, .flags = TSPAN_READONLY};
    PyObject *capsule = vector_capsule(array);
    SUPPORT_TRY(tpy_clear_error());
    PyObject *pair = capsule ? NULL : tpy_call_method(array, "__arrow_c_array__");
    const int32_t status = capsule ? tpy_import_capsule(capsule, &terms, tensor, error)
                                   : import_capsules(pair, tensor, error);
    Py_XDECREF(pair);
    Py_XDECREF(capsule);
    return status;
}

/* ---- Lists whose type does not fix their length -------------------------------------------- */

/* What taking the lists off an array has found. */
typedef struct levels {
    int64_t shape[TSPAN_MAX_NDIM];
    int32_t ndim;
    bool has_varying_type;
} levels;

static bool is_list(PyObject *array) {
    static const char *const names[] = {"ListArray", "LargeListArray", "ListViewArray",
                                        "LargeListViewArray", "FixedSizeListArray"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if ((PyObject *)Py_TYPE(array) == tpy_find_loaded("pyarrow.lib", names[i])) {
            return true; /* not a subclass, which a map is */
        }
    }
    return false;
}

static int32_t read_common_length(PyObject *lists, int64_t *length, tspan_error *error) {
    PyObject *lengths = tpy_call_method(lists, "value_lengths");
    PyObject *distinct = tpy_call_method(lengths, "unique");
    const Py_ssize_t count = distinct ? PyObject_Size(distinct) : -1;
    int32_t status = count < 0 ? TPY_RAISED : TSPAN_OK;
    *length = 0;
    if (count == 1) {
        PyObject *scalar = PySequence_GetItem(distinct, 0);
        status = tpy_take_int(tpy_call_method(scalar, "as_py"), length);
        Py_XDECREF(scalar);
    } else if (count > 1) {
        status =
            support_fail(error, TSPAN_REFUSED,
                         "the Arrow lists have %zd different lengths, and a tensor's rows have "
                         "one; hand over their flatten() and value_lengths() separately",
                         count);
    }
    Py_XDECREF(distinct);
    Py_XDECREF(lengths);
    return status;
}

static int32_t add_level(PyObject *lists, levels *found, tspan_error *error) {
    bool has_nulls;
    SUPPORT_TRY(tpy_take_bool(tpy_get(lists, "null_count"), &has_nulls));
    if (has_nulls) {
        return support_fail(error, TSPAN_REFUSED,
                            "the Arrow lists have nulls, which a tensor cannot represent; fill or "
                            "drop them first");
    }
    if (found->ndim == TSPAN_MAX_NDIM) {
        return support_fail(error, TSPAN_REFUSED, TOO_MANY_AXES, TSPAN_MAX_NDIM);
    }
    int64_t *length = &found->shape[found->ndim++];
    if (is_instance(lists, fixed_list_type)) {
        return tpy_take_int(tpy_get_path(lists, "type.list_size"), length);
    }
    found->has_varying_type = true;
    return read_common_length(lists, length, error);
}

/* Splits the first axis of `items` into the levels' axes. */
static int32_t reshape(tspan_tensor *items, levels *found, tspan_tensor **tensor,
                       tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(items);
    if (found->ndim + info->ndim - 1 > TSPAN_MAX_NDIM) {
        return support_fail(error, TSPAN_REFUSED, TOO_MANY_AXES, TSPAN_MAX_NDIM);
    }
    for (int32_t axis = 1; axis < info->ndim; axis++) {
        found->shape[found->ndim++] = info->shape[axis];
    }
    return tpy_core->tensor_reshape(items, found->shape, found->ndim, tensor, error);
}

static int32_t import_items(PyObject *array, levels *found, bool may_copy, tspan_tensor **tensor,
                            tspan_error *error) {
    tspan_tensor *items;
    SUPPORT_TRY(import_block(array, &items, error));
    /* Whether such lists could be shared depends on their contents, so that is never promised. */
    const int32_t status =
        may_copy || !found->has_varying_type
            ? reshape(items, found, tensor, error)
            : tpy_refuse_without_copy(
                  "the Arrow lists are of one length, but only a fixed-size list is "
                  "shared",
                  error);
    tpy_core->tensor_release(items);
    return status;
}

static int32_t import_lists(PyObject *lists, bool may_copy, tspan_tensor **tensor,
                            tspan_error *error) {
    levels found = {.shape = {PyObject_Size(lists)}, .ndim = 1};
    PyObject *array = Py_NewRef(lists);
    int32_t status = TSPAN_OK;
    while (status == TSPAN_OK && is_list(array) &&
           (status = add_level(array, &found, error)) == TSPAN_OK) {
        PyObject *inner = tpy_call_method(array, "flatten");
        Py_DECREF(array);
        array = inner;
        status = inner ? TSPAN_OK : TPY_RAISED;
    }
    if (status == TSPAN_OK) {
        status = import_items(array, &found, may_copy, tensor, error);
    }
    Py_XDECREF(array);
    return status;
}

/* ---- The bridge ---------------------------------------------------------------------------- */

static int32_t import_array(PyObject *array, bool may_copy, tspan_tensor **tensor,
                            tspan_error *error) {
    const int32_t status = import_block(array, tensor, error);
    return status == TSPAN_REFUSED && is_list(array) ? import_lists(array, may_copy, tensor, error)
                                                     : status;
}

/* A table's column is chunked, though it mostly has one chunk. */
static int32_t join_chunks(PyObject *chunked, bool may_copy, PyObject **array, tspan_error *error) {
    int64_t count;
    SUPPORT_TRY(tpy_take_int(tpy_get(chunked, "num_chunks"), &count));
    if (count > 1 && !may_copy) {
        support_error_set(error, TSPAN_REFUSED, 0,
                          "the array is in %lld chunks, and a tensor is in one piece, such as "
                          "combine_chunks() makes",
                          (long long)count);
        return tpy_refuse_without_copy(error->message, error);
    }
    *array = count == 1 ? PyObject_CallMethod(chunked, "chunk", "i", 0)
                        : tpy_call_method(chunked, "combine_chunks");
    return *array ? TSPAN_OK : TPY_RAISED;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    const bool may_copy = request->flags & TSPAN_IMPORT_MAY_COPY;
    if (!is_instance(object, chunked_type)) {
        return import_array(object, may_copy, tensor, error);
    }
    PyObject *whole = NULL;
    SUPPORT_TRY(join_chunks(object, may_copy, &whole, error));
    const int32_t status = import_array(whole, may_copy, tensor, error);
    Py_DECREF(whole);
    return status;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    struct ArrowSchema schema;
    struct ArrowArray array;
    const int32_t status = tpy_core->tensor_to_arrow(tensor, NULL, &schema, &array, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *result = PyObject_CallFunction(import_from_c, "NN", PyLong_FromVoidPtr(&array),
                                             PyLong_FromVoidPtr(&schema));
    if (schema.release) {
        schema.release(&schema);
    }
    if (array.release) {
        array.release(&array);
    }
    return tpy_return(result, object);
}

static const tpy_bridge BRIDGE = {
    .table =
        {
            .name = "arrow",
            .streams = TSPAN_STREAMS_NONE,
            .devices = TSPAN_ON_CPU,
            .needs = TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED,
            .dtypes =
                (const tspan_dtype[]){TSPAN_FLOAT32, TSPAN_FLOAT64, TSPAN_FLOAT16, TSPAN_INT64,
                                      TSPAN_INT32, TSPAN_INT16, TSPAN_INT8, TSPAN_UINT64,
                                      TSPAN_UINT32, TSPAN_UINT16, TSPAN_UINT8, 0},
            .import_object = import_object,
            .export_tensor = export_tensor,
        },
    .class_module = "pyarrow.lib",
    .class_name = "Array",
    .second_class_name = "ChunkedArray",
    .load = load,
};

TPY_DEFINE_ENTRY(BRIDGE)
