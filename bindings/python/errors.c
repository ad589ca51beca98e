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

#define ALLOW_A_COPY "allow a copy with copy=None"

/* The way out of a refusal in Python's words; NULL if the message's own will do. */
static const char *advice_for(const tspan_error *error, const char *instead_of_a_copy) {
    if (error->status != TSPAN_REFUSED || error->code <= 0) {
        return NULL;
    }
    if (error->code <= TSPAN_REASON_DTYPE && instead_of_a_copy != NULL) {
        return instead_of_a_copy;
    }
    switch (error->code) {
    case TSPAN_REASON_READONLY:
        return ALLOW_A_COPY ", or promise not to write with ignore_readonly=True";
    case TSPAN_REASON_NOT_SHARED:
        return "allocate it with shared=True or, on a channel, " ALLOW_A_COPY;
    case TSPAN_REASON_NO_SUCH_DTYPE:
        return "convert it by naming another dtype=";
    case TSPAN_REASON_GRADIENTS:
        return "pass detach=True to share its values alone";
    default:
        return error->code <= TSPAN_REASON_DTYPE ? ALLOW_A_COPY : NULL;
    }
}

/* Some messages that have no reason name an option as C does. Takes `message`. */
static PyObject *rename_option(PyObject *message, const char *text, size_t length) {
    static const char *const options[][2] = {{"with TSPAN_ANY_USER", "with any_user=True"},
                                             {"with TSPAN_COPY_ALWAYS", "with copy=True"},
                                             {"with TSPAN_CONVERT", "with dtype="}};
    for (size_t i = 0; message != NULL && i < sizeof options / sizeof *options; i++) {
        if (memmem(text, length, options[i][0], strlen(options[i][0])) != NULL) {
            PyObject *renamed =
                PyObject_CallMethod(message, "replace", "ss", options[i][0], options[i][1]);
            Py_DECREF(message);
            return renamed;
        }
    }
    return message;
}

static PyObject *message_of(const tspan_error *error, const char *way_out) {
    const char *advice = advice_for(error, way_out);
    Py_ssize_t length = (Py_ssize_t)strnlen(error->message, sizeof error->message);
    const char *end = advice != NULL ? memrchr(error->message, ';', (size_t)length) : NULL;
    /* A message may have been cut inside a character, or quote bytes that are not text. */
    PyObject *cause = PyUnicode_DecodeUTF8(error->message,
                                           end != NULL ? end - error->message : length, "replace");
    if (cause == NULL || advice == NULL) {
        return rename_option(cause, error->message, (size_t)length);
    }
    PyObject *message = PyUnicode_FromFormat("%U; %s", cause, advice);
    Py_DECREF(cause);
    return message;
}

static PyObject *exception_of(const tspan_error *error, const char *way_out) {
    PyObject *message = message_of(error, way_out);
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

PyObject *tsp_raise_advising(const tspan_error *error, const char *way_out) {
    /* An exception that a bridge left set is the cause, unless it asks the program to stop. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return NULL;
    }
    /* A bridge that caught a Ctrl-C or a sys.exit() has left a call that raises it again. */
    if (!PyErr_Occurred() && Py_MakePendingCalls() < 0) {
        return NULL;
    }
    PyObject *cause = PyErr_Occurred() ? take_pending() : NULL;
    PyObject *exception = exception_of(error, way_out);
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

PyObject *tsp_raise(const tspan_error *error) {
    return tsp_raise_advising(error, NULL);
}

int tsp_prefix_exception(PyObject *path) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *args = path != NULL ? tpy_get(value, "args") : NULL;
    if (args != NULL && PyTuple_Size(args) == 1 && PyUnicode_Check(PyTuple_GetItem(args, 0))) {
        PyObject *named =
            Py_BuildValue("(N)", PyUnicode_FromFormat("%U: %U", path, PyTuple_GetItem(args, 0)));
        if (named != NULL) {
            (void)PyObject_SetAttrString(value, "args", named);
            Py_DECREF(named);
        }
    }
    Py_XDECREF(args);
    Py_XDECREF(path);
    PyErr_Restore(type, value, traceback);
    return -1;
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
