/* From a Python exception to a tspan_error. */
#include "cpython.h"

#include <pthread.h>
#include <stdlib.h>

#include "support/library.h"

/* Takes the reference to `text`, and gives it back as bytes; NULL if either step has failed. */
static PyObject *take_as_utf8(PyObject *text) {
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
    Py_XDECREF(text);
    PyErr_Clear();
    return bytes;
}

typedef struct stop {
    PyObject *exception;
    pthread_t thread;
} stop;

/* A pending call, so it runs on the main thread, which is the one that signal handlers stop. */
static int raise_stop(void *context) {
    stop *self = context;
    bool is_ours = pthread_equal(self->thread, pthread_self());
    if (is_ours) {
        PyErr_SetObject((PyObject *)Py_TYPE(self->exception), self->exception);
    }
    Py_DECREF(self->exception);
    free(self);
    return is_ours ? -1 : 0;
}

/* An error's text cannot carry a Ctrl-C or a sys.exit() to the Python code that called us, so the
 * exception is raised again at the next chance. A caller that is not Python has the text. */
static void stop_soon(PyObject *exception) {
    stop *self = PyEval_GetFrame() ? malloc(sizeof *self) : NULL;
    if (!self) {
        return;
    }
    *self = (stop){Py_NewRef(exception), pthread_self()};
    if (Py_AddPendingCall(raise_stop, self) != 0) {
        Py_DECREF(exception);
        free(self);
    }
}

int32_t tpy_clear_error(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return TPY_RAISED;
    }
    PyErr_Clear();
    return TSPAN_OK;
}

int32_t tpy_catch(tspan_error *error, int32_t status, const char *context) {
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (!type) {
        return support_fail(error, status, "%s: a call failed without an exception", context);
    }
    PyErr_NormalizeException(&type, &value, &traceback);
    if (PyErr_GivenExceptionMatches(type, PyExc_BufferError)) {
        status = TSPAN_REFUSED;
    } else if (PyErr_GivenExceptionMatches(type, PyExc_MemoryError)) {
        status = TSPAN_NO_MEMORY;
    }
    PyObject *name = take_as_utf8(PyType_GetName((PyTypeObject *)type));
    PyObject *text = take_as_utf8(PyObject_Str(value));
    support_error_set(error, status, 0, "%s: %s: %s", context,
                      name ? PyBytes_AsString(name) : "exception",
                      text ? PyBytes_AsString(text) : "(unprintable)");
    support_library_explain(error);
    if (!PyErr_GivenExceptionMatches(type, PyExc_Exception)) {
        stop_soon(value);
    }
    Py_XDECREF(text);
    Py_XDECREF(name);
    Py_XDECREF(traceback);
    Py_XDECREF(value);
    Py_DECREF(type);
    return status;
}
