/* The extension's entry. Its state is the process's, as the core's is. */
#include "registry.h"
#include "tree.h"

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT,
        .m_name = "tensorspan._native",
        .m_doc = "The compiled part of tensorspan.",
        .m_size = -1,
    };
    PyObject *module = PyModule_Create(&definition);
    if (module == NULL) {
        return NULL;
    }
    if (PyModule_AddStringConstant(module, "__version__", tspan_version()) < 0 ||
        PyModule_AddFunctions(module, tsp_tensor_functions) < 0 ||
        PyModule_AddFunctions(module, tsp_view_functions) < 0 ||
        PyModule_AddFunctions(module, tsp_tree_functions) < 0 ||
        PyModule_AddFunctions(module, tsp_process_functions) < 0 ||
        PyModule_AddFunctions(module, tsp_pickle_functions) < 0 || tsp_tensor_init(module) < 0 ||
        tsp_stream_init(module) < 0 || tsp_bridge_init() < 0 || tsp_sharing_init(module) < 0 ||
        tsp_outside_bridges_init(module) < 0 || tsp_extension_init(module) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
