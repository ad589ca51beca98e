/* From a tspan_error to a Python exception. */
#include "binding.h"

#include <errno.h>
#include <string.h>

static PyObject *class_of(int32_t status) {
    switch (status) {
    case TSPAN_INVALID:
    case TSPAN_NOT_FOUND:
        return PyExc_ValueError;
    case TSPAN_REFUSED:
        return PyExc_BufferError;
    case TSPAN_NOT_A_TENSOR:
        return PyExc_TypeError;
    case TSPAN_NO_MEMORY:
        return PyExc_MemoryError;
    default:
        return PyExc_RuntimeError;
    }
}

/* Not 0 for the statuses that become an OSError, which picks its subclass by this number. */
static int errno_of(const tspan_error *error) {
    switch (error->status) {
    case TSPAN_SYSTEM:
        return error->code != 0 ? error->code : EIO;
    case TSPAN_TIMEOUT:
        return ETIMEDOUT;
    case TSPAN_CLOSED:
        return EPIPE;
    case TSPAN_INTERRUPTED:
        return EINTR;
    case TSPAN_PROTOCOL:
        return EPROTO;
    default:
        return 0;
    }
}

static PyObject *exception_of(const tspan_error *error) {
    /* A message may have been cut inside a character, or quote bytes that are not text. */
    Py_ssize_t length = (Py_ssize_t)strnlen(error->message, sizeof error->message);
    PyObject *message = PyUnicode_DecodeUTF8(error->message, length, "replace");
    if (message == NULL) {
        return NULL;
    }
    int number = errno_of(error);
    return number != 0 ? PyObject_CallFunction(PyExc_OSError, "iN", number, message)
                       : PyObject_CallFunction(class_of(error->status), "N", message);
}

static PyObject *take_pending(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(value, traceback);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

PyObject *tsp_raise(const tspan_error *error) {
    /* An exception that a bridge left set is the cause, unless it asks the program to stop. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return NULL;
    }
    /* A bridge that caught a Ctrl-C or a sys.exit() has left a call that raises it again. */
    if (!PyErr_Occurred() && Py_MakePendingCalls() < 0) {
        return NULL;
    }
    PyObject *cause = PyErr_Occurred() ? take_pending() : NULL;
    PyObject *exception = exception_of(error);
    if (exception != NULL) {
        if (cause != NULL) {
            PyException_SetCause(exception, Py_NewRef(cause));
        }
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    Py_XDECREF(cause);
    return NULL;
}

int tsp_raise_type(const char *what, const char *expected, PyObject *object) {
    PyErr_Clear();
    PyObject *name = PyType_GetQualName(Py_TYPE(object));
    if (name != NULL) {
        PyErr_Format(PyExc_TypeError, "%s must be %s, not %U", what, expected, name);
        Py_DECREF(name);
    }
    return -1;
}
