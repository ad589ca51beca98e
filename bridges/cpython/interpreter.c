/* The GIL, exceptions, and releases that survive the interpreter's shutdown. */
#include "cpython.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* How long shutdown waits for releases on other threads. One may be stuck in a __del__. */
#define EXIT_WAIT_MILLISECONDS 2000

static bool watching_exit; /* guarded by the GIL */
static pthread_t exiting_thread;
static atomic_bool exiting;
static atomic_int releases_under_way;
static atomic_bool collect_is_queued;

/* The exiting thread may go on using Python until it is finalised. */
static bool is_running(void) {
    return Py_IsInitialized() &&
           (!atomic_load(&exiting) || pthread_equal(exiting_thread, pthread_self()));
}

/* A thread that asks for the GIL during finalisation is killed or hangs, and the stable ABI of 3.11
 * cannot tell when that is near. An atexit handler comes too soon, since a later one may wait for a
 * thread that still uses tensors. But atexit drops its handlers after the last has run, and this is
 * the destructor of a capsule that ours holds. Unless ours has run, they were merely cleared. */
static void shut_out_threads(PyObject *capsule) {
    if (!PyCapsule_GetContext(capsule)) {
        return;
    }
    exiting_thread = pthread_self();
    atomic_store(&exiting, true);
    for (int waited = 0; atomic_load(&releases_under_way) > 0 && waited < EXIT_WAIT_MILLISECONDS;
         waited++) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(thread);
    }
    tpy_core->collect(0);
}

static PyObject *on_exit_hook(PyObject *capsule, PyObject *unused) {
    (void)unused;
    return PyCapsule_SetContext(capsule, &exiting) == 0 ? Py_NewRef(Py_None) : NULL;
}

/* The threads that were releasing are not in the child. */
static void on_fork_child(void) {
    atomic_store(&releases_under_way, 0);
}

int32_t tpy_watch_exit(void) {
    static PyMethodDef definition = {"tensorspan_on_exit", on_exit_hook, METH_NOARGS, NULL};
    PyObject *add = tpy_find("atexit", "register");
    PyObject *capsule = add ? PyCapsule_New(&exiting, NULL, shut_out_threads) : NULL;
    PyObject *hook = capsule ? PyCFunction_New(&definition, capsule) : NULL;
    PyObject *result = hook ? PyObject_CallFunctionObjArgs(add, hook, NULL) : NULL;
    watching_exit = result != NULL;
    Py_XDECREF(result);
    Py_XDECREF(hook);
    Py_XDECREF(capsule);
    Py_XDECREF(add);
    if (!watching_exit) {
        return TPY_RAISED;
    }
    pthread_atfork(NULL, NULL, on_fork_child);
    return TSPAN_OK;
}

int32_t tpy_enter(PyGILState_STATE *gil, tspan_error *error) {
    /* Python's own threads go on until it stops them, as they do in any other call. */
    if (!is_running() && !(Py_IsInitialized() && PyGILState_GetThisThreadState())) {
        tpy_fail(error, TSPAN_FRAMEWORK, "Python has not been started, or is shutting down");
        return TSPAN_FRAMEWORK;
    }
    *gil = PyGILState_Ensure();
    if (!watching_exit && tpy_watch_exit() != TSPAN_OK) {
        return tpy_leave(*gil, TPY_RAISED, error);
    }
    return TSPAN_OK;
}

int32_t tpy_leave(PyGILState_STATE gil, int32_t status, tspan_error *error) {
    if (status == TPY_RAISED) {
        status = tpy_catch(error, TSPAN_FRAMEWORK, "python");
    }
    PyGILState_Release(gil);
    return status;
}

void *tpy_unlock(void) {
    return PyEval_SaveThread();
}

void tpy_relock(void *thread) {
    PyEval_RestoreThread(thread);
}

int32_t tpy_fail(tspan_error *error, int32_t status, const char *format, ...) {
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        error->status = status;
        error->code = 0;
        (void)vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
    return status;
}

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

int32_t tpy_catch(tspan_error *error, int32_t status, const char *context) {
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (!type) {
        return tpy_fail(error, status, "%s: a call failed without an exception", context);
    }
    PyErr_NormalizeException(&type, &value, &traceback);
    if (PyErr_GivenExceptionMatches(type, PyExc_BufferError)) {
        status = TSPAN_REFUSED;
    } else if (PyErr_GivenExceptionMatches(type, PyExc_MemoryError)) {
        status = TSPAN_NO_MEMORY;
    }
    PyObject *name = take_as_utf8(PyType_GetName((PyTypeObject *)type));
    PyObject *text = take_as_utf8(PyObject_Str(value));
    tpy_fail(error, status, "%s: %s: %s", context, name ? PyBytes_AsString(name) : "exception",
             text ? PyBytes_AsString(text) : "(unprintable)");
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

/* An array that was handed back and forth in a loop holds each one before it, and releasing that
 * chain by recursion would overflow the stack. So a deep release is left to one that is under way.
 */
static void release_nested(void (*release)(void *context), void *context) {
    enum { MAX_DEPTH = 16 };
    static struct postponed {
        struct postponed *next;
        void (*release)(void *context);
        void *context;
    } * postponed;
    static int depth; /* like the list, guarded by the GIL */

    struct postponed *entry = depth >= MAX_DEPTH ? malloc(sizeof *entry) : NULL;
    if (entry) {
        *entry = (struct postponed){postponed, release, context};
        postponed = entry;
        return;
    }
    depth++;
    release(context);
    while ((entry = postponed)) {
        postponed = entry->next;
        entry->release(entry->context);
        free(entry);
    }
    depth--;
}

void tpy_release_with(void (*release)(void *context), void *context) {
    /* Counted before the test, so that shutdown either is seen here or waits for this release. */
    atomic_fetch_add(&releases_under_way, 1);
    if (is_running()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        release_nested(release, context);
        PyGILState_Release(gil);
    }
    atomic_fetch_sub(&releases_under_way, 1);
}

static void drop_reference(void *object) {
    Py_XDECREF((PyObject *)object);
}

void tpy_release(void *object) {
    tpy_release_with(drop_reference, object);
}

static int collect_now(void *unused) {
    (void)unused;
    atomic_store(&collect_is_queued, false);
    tpy_core->collect(0);
    return 0;
}

void tpy_collect_soon(void) {
    atomic_fetch_add(&releases_under_way, 1);
    if (is_running() && !atomic_exchange(&collect_is_queued, true) &&
        Py_AddPendingCall(collect_now, NULL) != 0) {
        atomic_store(&collect_is_queued, false);
    }
    atomic_fetch_sub(&releases_under_way, 1);
}
