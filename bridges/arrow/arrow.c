/* pyarrow's Array and ChunkedArray, through the C Data Interface. */
#include "cpython.h"

#include "tensorspan_arrow.h"

static PyObject *chunked_type;
static PyObject *import_from_c;

static int32_t load(tspan_error *error) {
    (void)error;
    chunked_type = tpy_find("pyarrow", "ChunkedArray");
    import_from_c = chunked_type ? tpy_find("pyarrow", "Array._import_from_c") : NULL;
    return import_from_c ? TSPAN_OK : TPY_RAISED;
}

/* A table's column is chunked, though it mostly has one chunk. */
static int32_t only_chunk(PyObject *chunked, PyObject **array, tspan_error *error) {
    int64_t count;
    if (tpy_take_int(tpy_get(chunked, "num_chunks"), &count) != TSPAN_OK) {
        return TPY_RAISED;
    }
    if (count > 1) {
        return tpy_fail(error, TSPAN_REFUSED,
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

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    PyObject *chunk = NULL;
    if (PyObject_TypeCheck((PyObject *)object, (PyTypeObject *)chunked_type)) {
        const int32_t status = only_chunk(object, &chunk, error);
        if (status != TSPAN_OK) {
            return status;
        }
    }
    PyObject *pair = tpy_call_method(chunk ? chunk : object, "__arrow_c_array__");
    const int32_t status = import_capsules(pair, tensor, error);
    Py_XDECREF(pair);
    Py_XDECREF(chunk);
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
