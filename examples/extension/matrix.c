/* A type with memory and fields of its own gets the same protocols from two functions. doubled()
 * takes any framework's tensor and gives one back. */
#include <tensorspan_python.h>

typedef struct {
    PyObject ob_base;
    float *items;
    int64_t shape[2];
    PyObject *base; /* keeps `items` alive; NULL if they are the Matrix's own */
} Matrix;

/* ---- For tensorspan ------------------------------------------------------------------------ */

static int describe(PyObject *self, tspan_buffer *buffer, tspan_owner *Py_UNUSED(owner)) {
    buffer->data = ((Matrix *)self)->items;
    buffer->shape = ((Matrix *)self)->shape;
    buffer->ndim = 2;
    buffer->dtype = TSPAN_FLOAT32;
    return 0;
}

static PyObject *wrap(PyTypeObject *type, const tspan_info *info, PyObject *base) {
    Matrix *self = info->ndim == 2 ? (Matrix *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        *self = (Matrix){self->ob_base, info->data, {info->shape[0], info->shape[1]}, base};
        Py_INCREF(base);
    }
    return info->ndim == 2 ? (PyObject *)self : PyErr_Format(PyExc_BufferError, "it needs 2 axes");
}

static const tspan_python_type protocols = {.size = sizeof protocols,
                                            .name = "tinymatrix",
                                            .describe = describe,
                                            .wrap = wrap,
                                            .dtypes = (const tspan_dtype[]){TSPAN_FLOAT32, 0},
                                            .needs = TSPAN_NEED_ROW_MAJOR |
                                                     TSPAN_NEED_ITEM_ALIGNED | TSPAN_NEED_WRITABLE};

/* ---- The type ------------------------------------------------------------------------------ */

static PyObject *matrix_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    int rows, columns;
    if (!PyArg_ParseTuple(args, "ii:Matrix", &rows, &columns)) {
        return NULL;
    }
    if (rows < 0 || columns < 0) {
        return PyErr_Format(PyExc_ValueError, "a Matrix cannot be %d by %d", rows, columns);
    }
    float *items = PyMem_Calloc((size_t)rows * (size_t)columns, sizeof *items);
    Matrix *self = (Matrix *)(items ? PyType_GenericAlloc(type, 0) : PyErr_NoMemory());
    if (!self) {
        PyMem_Free(items);
        return NULL;
    }
    *self = (Matrix){self->ob_base, items, {rows, columns}, NULL};
    return (PyObject *)self;
}

static void matrix_dealloc(PyObject *object) {
    Matrix *self = (Matrix *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyMem_Free(self->base ? NULL : self->items);
    Py_XDECREF(self->base);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* ---- A function for every framework -------------------------------------------------------- */

static PyObject *doubled(PyObject *Py_UNUSED(module), PyObject *x) {
    const tspan_request needs = {.size = sizeof needs,
                                 .flags = TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED,
                                 .copy = TSPAN_COPY_IF_NEEDED,
                                 .dtype = TSPAN_FLOAT32,
                                 .device_type = TSPAN_CPU,
                                 .stream = TSPAN_STREAM_HOST};
    tspan_tensor *input = tspan_python_import(x, &needs);
    const tspan_info *in = tspan_python_info(input);
    tspan_tensor *output = in ? tspan_python_empty(x, in->shape, in->ndim, in->dtype, NULL) : NULL;
    PyObject *result = NULL;
    if (output) {
        float *out = tspan_python_info(output)->data;
        for (int64_t i = 0; i < in->count; i++) {
            out[i] = 2 * ((const float *)in->data)[i];
        }
        result = tspan_python_export(output, x);
    }
    tspan_python_release(output);
    tspan_python_release(input);
    return result;
}

PyMODINIT_FUNC PyInit_tinymatrix(void) {
    static PyType_Slot slots[] = {{Py_tp_new, matrix_new},
                                  {Py_tp_dealloc, matrix_dealloc},
                                  {Py_bf_getbuffer, tspan_python_get_buffer},
                                  {0, NULL}};
    static PyType_Spec spec = {"tinymatrix.Matrix", sizeof(Matrix), 0, Py_TPFLAGS_DEFAULT, slots};
    static PyMethodDef functions[] = {
        {"doubled", doubled, METH_O, "doubled(x, /)\n--\n\n2 * x in float32, on the CPU."},
        {NULL, NULL, 0, NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tinymatrix",
                                     .m_methods = functions};
    PyObject *type = PyType_FromSpec(&spec);
    const int failed = tspan_python_add_protocols(type, &protocols);
    PyObject *module = failed ? NULL : PyModule_Create(&definition);
    if (module && PyModule_AddObjectRef(module, "Matrix", type) < 0) {
        Py_CLEAR(module);
    }
    Py_XDECREF(type);
    return module;
}
