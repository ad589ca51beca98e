/* Entering Python from callbacks, which run on any thread and perhaps after it has gone.
 *
 * A thread that asks for the GIL during finalisation is killed or hangs, and the stable ABI of 3.11
 * cannot tell when that has begun. So an atexit function shuts the door while the interpreter is
 * whole, and waits for those inside. What other threads release later is left to the system.
 */
#include "binding.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* A daemon thread may be stuck in a destructor for good, and that must not stop the exit. */
enum { EXIT_PATIENCE_MS = 2000 };

static atomic_int threads_inside;
static atomic_bool exiting;
static pthread_t exiting_thread;

bool tsp_enter(PyGILState_STATE *state) {
    atomic_fetch_add(&threads_inside, 1);
    /* The exiting thread may still have other atexit functions to run. */
    if (atomic_load(&exiting) &&
        !(pthread_equal(pthread_self(), exiting_thread) && Py_IsInitialized())) {
        atomic_fetch_sub(&threads_inside, 1);
        return false;
    }
    *state = PyGILState_Ensure();
    return true;
}

void tsp_leave(PyGILState_STATE state) {
    PyGILState_Release(state);
    atomic_fetch_sub(&threads_inside, 1);
}

void tsp_object_release(void *object) {
    PyGILState_STATE state;
    if (tsp_enter(&state)) {
        Py_DECREF((PyObject *)object);
        tsp_leave(state);
    }
}

void tsp_release(tspan_tensor *tensor) {
    if (!PyErr_Occurred()) {
        tspan_tensor_release(tensor);
        return;
    }
    /* Some deleters are Python functions, which must not start with an exception set. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    tspan_tensor_release(tensor);
    PyErr_Restore(type, value, traceback);
}

void *tsp_unlock(void) {
    return PyEval_SaveThread();
}

void tsp_relock(void *thread) {
    PyEval_RestoreThread(thread);
}

static PyObject *shut_the_door(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    void *thread = tsp_unlock();
    tspan_collect(0);
    exiting_thread = pthread_self();
    atomic_store(&exiting, true);
    for (int waited = 0; waited < EXIT_PATIENCE_MS && atomic_load(&threads_inside) > 0; waited++) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    tsp_relock(thread);
    return Py_NewRef(Py_None);
}

static void forget_other_threads(void) {
    atomic_store(&threads_inside, 0);
}

int tsp_lifetime_init(void) {
    static PyMethodDef at_exit = {"tensorspan_exit", shut_the_door, METH_NOARGS, NULL};
    if (pthread_atfork(NULL, NULL, forget_other_threads) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    PyObject *atexit = PyImport_ImportModule("atexit");
    if (atexit == NULL) {
        return -1;
    }
    PyObject *result =
        PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&at_exit, NULL));
    Py_DECREF(atexit);
    if (result == NULL) {
        return -1;
    }
    Py_DECREF(result);
    return 0;
}
