/* A whole extension. Its type has DLPack, the CUDA Array Interface, the buffer protocol, pickling
 * by descriptor and Array.from_any, and tensorspan.to(x, "tinyarray") makes one. */
#include <tensorspan_python.h>

typedef struct {
    PyObject ob_base;
    tspan_tensor *tensor;
} Array;

static PyType_Slot slots[] = {
    {Py_bf_getbuffer, tspan_python_get_buffer}, {Py_tp_dealloc, tspan_python_dealloc}, {0, NULL}};
static PyType_Spec spec = {"tinyarray.Array", sizeof(Array), 0, Py_TPFLAGS_BASETYPE, slots};
static const tspan_python_type protocols = {.size = sizeof protocols,
                                            .tensor_offset = offsetof(Array, tensor),
                                            .name = "tinyarray",
                                            .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
                                            .streams = TSPAN_STREAMS_PER_OBJECT};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tinyarray"};

PyMODINIT_FUNC PyInit_tinyarray(void) {
    PyObject *type = PyType_FromSpec(&spec);
    const int failed = tspan_python_add_protocols(type, &protocols);
    PyObject *module = failed ? NULL : PyModule_Create(&definition);
    if (module && PyModule_AddObjectRef(module, "Array", type) < 0) {
        Py_CLEAR(module);
    }
    Py_XDECREF(type);
    return module;
}
