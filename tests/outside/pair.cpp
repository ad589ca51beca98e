/* An extension in C++ whose type is static, and holds its two items in itself. */
#include <tensorspan_python.h>

#include <cstring>

namespace {

struct Pair {
    PyObject ob_base;
    int32_t items[2];
};

PyTypeObject pair_type;

int describe(PyObject *self, tspan_buffer *buffer, tspan_owner *owner) {
    static const int64_t shape[] = {2};
    buffer->data = reinterpret_cast<Pair *>(self)->items;
    buffer->shape = shape;
    buffer->ndim = 1;
    buffer->dtype = TSPAN_INT32;
    owner->flags = TSPAN_READONLY;
    return 0;
}

PyObject *wrap(PyTypeObject *type, const tspan_info *info, PyObject *) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && info->nbytes == sizeof(Pair::items)) {
        std::memcpy(reinterpret_cast<Pair *>(self)->items, info->data, sizeof(Pair::items));
    }
    return self;
}

int add_protocols(bool is_whole) {
    tspan_python_type declared{};
    declared.size = sizeof declared;
    declared.name = "pair";
    declared.describe = describe;
    declared.wrap = is_whole ? wrap : nullptr;
    return tspan_python_add_protocols(reinterpret_cast<PyObject *>(&pair_type), &declared);
}

PyObject *declare_nothing(PyObject *, PyObject *) {
    return add_protocols(false) < 0 ? nullptr : Py_NewRef(Py_None);
}

PyObject *refuse(PyObject *, PyObject *) {
    const tspan_error error = {TSPAN_REFUSED, 0, "100%s"};
    return tspan_python_raise(&error);
}

} // namespace

PyMODINIT_FUNC PyInit_pair() {
    static PyMethodDef functions[] = {{"declare_nothing", declare_nothing, METH_NOARGS, nullptr},
                                      {"refuse", refuse, METH_NOARGS, nullptr},
                                      {}};
    static PyModuleDef definition = {
        PyModuleDef_HEAD_INIT, "pair", nullptr, -1, functions, nullptr, nullptr, nullptr, nullptr};
    Py_SET_REFCNT(&pair_type, 1);
    pair_type.tp_name = "pair.Pair";
    pair_type.tp_basicsize = sizeof(Pair);
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &pair_type) < 0 || add_protocols(true) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
