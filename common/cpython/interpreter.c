/* The GIL, and releases that survive the interpreter's shutdown. */
#include "cpython.h"

#include <pthread.h>
#include <stdatomic.h>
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
        return support_fail(error, TSPAN_FRAMEWORK,
                            "Python has not been started, or is shutting down");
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

bool tpy_enter_to_release(PyGILState_STATE *gil) {
    /* Counted before the test, so that shutdown either is seen here or waits for this release. */
    atomic_fetch_add(&releases_under_way, 1);
    if (!is_running()) {
        atomic_fetch_sub(&releases_under_way, 1);
        return false;
    }
    *gil = PyGILState_Ensure();
    return true;
}

void tpy_leave_release(PyGILState_STATE gil) {
    PyGILState_Release(gil);
    atomic_fetch_sub(&releases_under_way, 1);
}

void tpy_release_with(void (*release)(void *context), void *context) {
    PyGILState_STATE gil;
    if (tpy_enter_to_release(&gil)) {
        release_nested(release, context);
        tpy_leave_release(gil);
    }
}

void tpy_notify(int32_t (*function)(void *context), void *context) {
    PyGILState_STATE gil;
    if (tpy_enter_to_release(&gil)) {
        TPY_WITH_EXCEPTION_ASIDE({
            if (function(context) == TPY_RAISED) {
                tpy_catch(NULL, TSPAN_FRAMEWORK, "python");
            }
        });
        tpy_leave_release(gil);
    }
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

void tpy_release_tensor(void *tensor) {
    tpy_core->tensor_release(tensor);
}
