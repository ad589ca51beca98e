/* What a Channel and a Listener have in common: blocking calls, closing, and their options. */
#include "sharing.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

#define SECOND INT64_C(1000000000)

/* A wait ends this often, to notice a close by another thread, or a signal that another took. */
#define SLICE (SECOND / 10)

static unsigned forks;

static void count_fork(void) {
    forks++;
}

int tsp_endpoint_init(void) {
    if (pthread_atfork(NULL, NULL, count_fork) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

PyObject *tsp_endpoint_wrap(PyTypeObject *type, void *handle, void (*close)(void *handle),
                            int32_t fd, int64_t max_bytes) {
    tsp_endpoint *self = (tsp_endpoint *)PyType_GenericAlloc(type, 0);
    if (self == NULL) {
        close(handle);
        return NULL;
    }
    self->handle = handle;
    self->close = close;
    self->fd = fd;
    self->max_bytes = max_bytes;
    return (PyObject *)self;
}

/* A forked child has none of the threads that were inside. */
static int *users_of(tsp_endpoint *self) {
    if (self->forks != forks) {
        self->forks = forks;
        self->users = 0;
    }
    return &self->users;
}

static void finish_closing(tsp_endpoint *self) {
    void *handle = self->handle;
    if (self->closed && handle != NULL && *users_of(self) == 0) {
        self->handle = NULL;
        void *thread = tpy_unlock(); /* a channel may wait for its non-blocking sends */
        self->close(handle);
        tpy_relock(thread);
    }
}

static int check_open(PyObject *object) {
    if (!((tsp_endpoint *)object)->closed) {
        return 0;
    }
    tsp_raise(&(tspan_error){TSPAN_SYSTEM, EBADF, "this end has been closed"});
    return -1;
}

/* ---- Arguments ----------------------------------------------------------------------------- */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

int tsp_parse_timeout(PyObject *timeout, int64_t *nanoseconds) {
    *nanoseconds = TSPAN_FOREVER;
    if (!tsp_is_given(timeout)) {
        return 0;
    }
    double seconds = PyFloat_AsDouble(timeout);
    if (seconds == -1 && PyErr_Occurred()) {
        return PyErr_ExceptionMatches(PyExc_TypeError)
                   ? tsp_raise_type("timeout", "seconds or None", timeout)
                   : -1;
    }
    if (!(seconds >= 0)) {
        PyErr_Format(PyExc_ValueError, "timeout must be at least 0, or None to wait, not %R",
                     timeout);
        return -1;
    }
    if (seconds < 4e9) {
        *nanoseconds = (int64_t)(seconds * SECOND);
    }
    return 0;
}

static int parse_integer(PyObject *value, const char *what, int64_t least, int64_t most,
                         int64_t *number) {
    if (!PyIndex_Check(value) || PyBool_Check(value)) {
        return tsp_raise_type(what, "an int", value);
    }
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (*number >= least && *number <= most) {
        return 0;
    }
    if (!PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "%s must be from %lld to %lld, not %R", what,
                     (long long)least, (long long)most, value);
    }
    return -1;
}

int tsp_parse_options(PyObject *max_bytes, PyObject *any_user, tspan_channel_options *options) {
    *options = (tspan_channel_options){.size = sizeof *options};
    if (tsp_is_given(max_bytes) &&
        parse_integer(max_bytes, "max_bytes", 1, INT64_MAX, &options->max_bytes) < 0) {
        return -1;
    }
    return tsp_parse_flag(any_user, TSPAN_ANY_USER, &options->flags);
}

int tsp_parse_fd(PyObject *value, int32_t *fd) {
    int64_t number = 0;
    int result = parse_integer(value, "fd", 0, INT32_MAX, &number);
    *fd = (int32_t)number;
    return result;
}

/* ---- Calls --------------------------------------------------------------------------------- */

static int32_t try_once(tsp_endpoint *self, int64_t deadline, tsp_attempt *attempt, void *arguments,
                        tspan_error *error) {
    int64_t left = deadline == INT64_MAX ? SLICE : deadline - now();
    ++*users_of(self);
    void *handle = self->handle;
    void *thread = tpy_unlock();
    int32_t status = attempt(handle, arguments, left < 0 ? 0 : left < SLICE ? left : SLICE, error);
    tpy_relock(thread);
    --self->users;
    finish_closing(self);
    return status;
}

int tsp_endpoint_call(PyObject *self, PyObject *timeout, tsp_attempt *attempt, void *arguments,
                      PyObject *gone) {
    int64_t limit;
    if (tsp_parse_timeout(timeout, &limit) < 0) {
        return -1;
    }
    const int64_t deadline = limit == TSPAN_FOREVER ? INT64_MAX : now() + limit;
    while (check_open(self) == 0) {
        tspan_error error;
        int32_t status = try_once((tsp_endpoint *)self, deadline, attempt, arguments, &error);
        if (status == TSPAN_OK) {
            return 0;
        }
        if (status == TSPAN_CLOSED && gone != NULL) {
            PyErr_SetString(gone, error.message);
            break;
        }
        if (status != TSPAN_INTERRUPTED && (status != TSPAN_TIMEOUT || now() >= deadline)) {
            tsp_raise(&error);
            break;
        }
        if (PyErr_CheckSignals() < 0) {
            break;
        }
    }
    return -1;
}

PyObject *tsp_endpoint_async(const char *name, PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *module = PyImport_ImportModule("tensorspan._asyncio");
    PyObject *method = module != NULL ? PyObject_GetAttrString(module, name) : NULL;
    PyObject *bound = method != NULL ? PyObject_CallMethod(method, "__get__", "(O)", self) : NULL;
    PyObject *coroutine = bound != NULL ? PyObject_Call(bound, args, keywords) : NULL;
    Py_XDECREF(bound);
    Py_XDECREF(method);
    Py_XDECREF(module);
    return coroutine;
}

/* ---- Members ------------------------------------------------------------------------------- */

PyObject *tsp_endpoint_close(PyObject *object, PyObject *Py_UNUSED(unused)) {
    tsp_endpoint *self = (tsp_endpoint *)object;
    self->closed = true;
    finish_closing(self);
    return Py_NewRef(Py_None);
}

void tsp_endpoint_dealloc(PyObject *object) {
    tsp_endpoint *self = (tsp_endpoint *)object;
    PyTypeObject *type = Py_TYPE(object);
    if (self->weak_references != NULL) {
        PyObject_ClearWeakRefs(object);
    }
    self->closed = true;
    finish_closing(self);
    PyObject_Free(object);
    Py_DECREF(type);
}

PyObject *tsp_endpoint_repr(PyObject *object) {
    const tsp_endpoint *self = (tsp_endpoint *)object;
    PyObject *name = PyType_GetName(Py_TYPE(object));
    if (name == NULL) {
        return NULL;
    }
    PyObject *text = self->closed ? PyUnicode_FromFormat("<tensorspan.%U closed>", name)
                                  : PyUnicode_FromFormat("<tensorspan.%U fd=%d>", name, self->fd);
    Py_DECREF(name);
    return text;
}

PyObject *tsp_endpoint_fileno(PyObject *object, PyObject *Py_UNUSED(unused)) {
    return check_open(object) == 0 ? PyLong_FromLong(((tsp_endpoint *)object)->fd) : NULL;
}

PyObject *tsp_endpoint_enter(PyObject *object, PyObject *Py_UNUSED(unused)) {
    return check_open(object) == 0 ? Py_NewRef(object) : NULL;
}

PyMemberDef tsp_endpoint_members[] = {
    {"closed", T_BOOL, offsetof(tsp_endpoint, closed), READONLY, "Whether close() was called."},
    {"_max_bytes", T_LONGLONG, offsetof(tsp_endpoint, max_bytes), READONLY, "0 for the default."},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(tsp_endpoint, weak_references), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};
