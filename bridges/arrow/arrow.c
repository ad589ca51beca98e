/* pyarrow's Array and ChunkedArray, through the C Data Interface. */
#include "cpython.h"

#include "tensorspan_arrow.h"

static PyObject *chunked_type;
static PyObject *integer_type;
static PyObject *float_type;
static PyObject *import_from_c;
static PyObject *dlpack_keywords; /* NULL once pyarrow has proved too old for them */

static int32_t load(tspan_error *error) {
    (void)error;
    const bool found = (chunked_type = tpy_find("pyarrow", "ChunkedArray")) &&
                       (integer_type = tpy_find("pyarrow", "IntegerArray")) &&
                       (float_type = tpy_find("pyarrow", "FloatingPointArray")) &&
                       (import_from_c = tpy_find("pyarrow", "Array._import_from_c")) &&
                       (dlpack_keywords = Py_BuildValue("{s(ii)}", "max_version", 1, 0));
    return found ? TSPAN_OK : TPY_RAISED;
}

static bool is_instance(PyObject *object, PyObject *type) {
    return PyObject_TypeCheck(object, (PyTypeObject *)type);
}

/* A table's column is chunked, though it mostly has one chunk. */
static int32_t only_chunk(PyObject *chunked, PyObject **array, tspan_error *error) {
    int64_t count;
    if (tpy_take_int(tpy_get(chunked, "num_chunks"), &count) != TSPAN_OK) {
        return TPY_RAISED;
    }
    if (count > 1) {
        return support_fail(
            error, TSPAN_REFUSED,
            "the array is in %lld chunks, and a tensor is in one piece; copy them into "
            "one with combine_chunks()",
            (long long)count);
    }
    *array = count == 1 ? PyObject_CallMethod(chunked, "chunk", "i", 0)
                        : tpy_call_method(chunked, "combine_chunks");
    return *array ? TSPAN_OK : TPY_RAISED;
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
 * for nulls, this gives NULL with no exception set, and the general route finds the reason. */
static PyObject *vector_capsule(PyObject *array) {
    if (!dlpack_keywords || !(is_instance(array, float_type) || is_instance(array, integer_type))) {
        return NULL;
    }
    PyObject *method = tpy_get(array, "__dlpack__");
    PyObject *capsule = method ? tpy_call_keywords(method, Py_XNewRef(dlpack_keywords)) : NULL;
    if (!capsule && (!method || PyErr_Occurred() == PyExc_TypeError)) {
        Py_CLEAR(dlpack_keywords);
    }
    PyErr_Clear();
    Py_XDECREF(method);
    return capsule;
}

static int32_t import_array(PyObject *array, tspan_tensor **tensor, tspan_error *error) {
    static const tspan_owner terms = {.size = sizeof terms, .flags = TSPAN_READONLY};
    PyObject *capsule = vector_capsule(array);
    PyObject *pair = capsule ? NULL : tpy_call_method(array, "__arrow_c_array__");
    const int32_t status = capsule ? tpy_import_capsule(capsule, &terms, tensor, error)
                                   : import_capsules(pair, tensor, error);
    Py_XDECREF(pair);
    Py_XDECREF(capsule);
    return status;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    if (!is_instance(object, chunked_type)) {
        return import_array(object, tensor, error);
    }
    PyObject *chunk = NULL;
    int32_t status = only_chunk(object, &chunk, error);
    if (status == TSPAN_OK) {
        status = import_array(chunk, tensor, error);
        Py_DECREF(chunk);
    }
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

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    return tpy_bridge_entry(&BRIDGE, core, table);
}
