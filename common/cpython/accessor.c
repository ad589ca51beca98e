/* Reads members of a framework's extension types without looking them up. */
#include "cpython.h"

#include <string.h>

static bool bind_in(tpy_accessor *self, PyTypeObject *type) {
    for (PyMethodDef *m = PyType_GetSlot(type, Py_tp_methods); m && m->ml_name; m++) {
        if (strcmp(m->ml_name, self->name) == 0) {
            self->method = self->is_method && m->ml_flags == METH_NOARGS ? m->ml_meth : NULL;
            return true;
        }
    }
    for (PyGetSetDef *g = PyType_GetSlot(type, Py_tp_getset); g && g->name; g++) {
        if (strcmp(g->name, self->name) == 0) {
            self->closure = g->closure;
            self->get = self->is_method ? NULL : g->get;
            return true;
        }
    }
    return false;
}

void tpy_accessor_bind(tpy_accessor *self, PyObject *class) {
    PyTypeObject *type = class && PyType_Check(class) ? (PyTypeObject *)class : NULL;
    while (type && !bind_in(self, type)) {
        type = PyType_GetSlot(type, Py_tp_base);
    }
}

PyObject *tpy_accessor_read(const tpy_accessor *self, PyObject *object) {
    if (self->get) {
        return self->get(object, self->closure);
    }
    if (self->method) {
        return self->method(object, NULL);
    }
    return self->is_method ? tpy_call_method(object, self->name) : tpy_get(object, self->name);
}
