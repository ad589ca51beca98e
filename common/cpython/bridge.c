/* Puts a tpy_bridge's functions behind the GIL, and recognises its objects. */
#include "cpython.h"

#include <pthread.h>
#include <stdatomic.h>

#include "support/signals.h"

#define VERDICT_SLOTS 64

const tspan_core *tpy_core;

static const tpy_bridge *self;
static tspan_bridge_table published;
static bool loaded; /* guarded by the GIL */

/* Classes that were asked about, with the answer in the low bit. The core asks every bridge in
 * turn, so these are read without the GIL. Each entry holds its class, lest the address be reused.
 */
static _Atomic uintptr_t verdicts[VERDICT_SLOTS];

static _Atomic uintptr_t *verdict_slot(const PyTypeObject *type) {
    return &verdicts[((uint64_t)(uintptr_t)type * 0x9E3779B97F4A7C15U >> 32) % VERDICT_SLOTS];
}

static bool derives_from(PyTypeObject *type, const char *module, const char *name) {
    PyObject *base = name ? tpy_find_loaded(module ? module : self->class_module, name) : NULL;
    /* If the base is not defined yet, a class that already exists cannot derive from it. */
    return base && PyType_Check(base) && PyType_IsSubtype(type, (PyTypeObject *)base);
}

static bool judge_class(PyTypeObject *type) {
    bool ours = derives_from(type, NULL, self->class_name) ||
                derives_from(type, self->second_class_module, self->second_class_name);
    Py_INCREF((PyObject *)type);
    uintptr_t evicted = atomic_exchange(verdict_slot(type), (uintptr_t)type | ours);
    Py_XDECREF((PyObject *)(evicted & ~(uintptr_t)1));
    return ours;
}

static int32_t recognise(void *object) {
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    uintptr_t verdict = atomic_load_explicit(verdict_slot(type), memory_order_relaxed);
    if ((verdict & ~(uintptr_t)1) == (uintptr_t)type) {
        return (int32_t)(verdict & 1);
    }
    PyGILState_STATE gil;
    if (tpy_enter(&gil, NULL) != TSPAN_OK) {
        return 0;
    }
    bool ours = self->table.recognise ? self->table.recognise(object) : judge_class(type);
    tpy_leave(gil, TSPAN_OK, NULL);
    return ours;
}

static int32_t leave(PyGILState_STATE gil, int32_t status, tspan_error *error) {
    if (status == TPY_RAISED) {
        status = tpy_catch(error, TSPAN_FRAMEWORK, published.name);
    }
    PyGILState_Release(gil);
    return status;
}

static int32_t enter(PyGILState_STATE *gil, tspan_error *error) {
    int32_t status = tpy_enter(gil, error);
    if (status != TSPAN_OK || loaded) {
        return status;
    }
    support_signals signals;
    support_signals_save(&signals);
    status = self->load ? self->load(error) : TSPAN_OK;
    support_signals_restore(&signals);
    if (status != TSPAN_OK) {
        return leave(*gil, status, error);
    }
    loaded = true;
    return TSPAN_OK;
}

static int32_t refuse_object(PyObject *object, tspan_error *error) {
    PyGILState_STATE gil;
    int32_t status = tpy_enter(&gil, error);
    if (status != TSPAN_OK) {
        return status;
    }
    PyObject *name = PyType_GetQualName(Py_TYPE(object));
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    status = text ? support_fail(error, TSPAN_NOT_A_TENSOR,
                                 "an object of type '%s' is not a tensor that the %s bridge takes",
                                 text, published.name)
                  : TPY_RAISED;
    Py_XDECREF(name);
    return leave(gil, status, error);
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    if (!recognise(object)) {
        return refuse_object(object, error);
    }
    PyGILState_STATE gil;
    int32_t status = enter(&gil, error);
    if (status != TSPAN_OK) {
        return status;
    }
    return leave(gil, self->table.import_object(object, request, tensor, error), error);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    if (self->is_plain && self->is_plain(info)) {
        return TSPAN_OK;
    }
    PyGILState_STATE gil;
    int32_t status = enter(&gil, error);
    return status != TSPAN_OK ? status : leave(gil, self->table.check(info, error), error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    PyGILState_STATE gil;
    int32_t status = enter(&gil, error);
    if (status != TSPAN_OK) {
        return status;
    }
    return leave(gil, self->table.export_tensor(tensor, object, error), error);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    PyGILState_STATE gil;
    int32_t status = enter(&gil, error);
    if (status != TSPAN_OK) {
        return status;
    }
    return leave(gil, self->table.allocate(info, object, error), error);
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    PyGILState_STATE gil;
    int32_t status = enter(&gil, error);
    return status != TSPAN_OK ? status : leave(gil, self->table.current_stream(info, error), error);
}

static int32_t list_streams(int32_t device_id, tspan_stream *streams, int32_t *count,
                            tspan_error *error) {
    PyGILState_STATE gil;
    SUPPORT_TRY(enter(&gil, error));
    return leave(gil, self->table.list_streams(device_id, streams, count, error), error);
}

/* It runs on behalf of a release, and only after an export has loaded the framework. Once Python is
 * shutting down, the memory stays held. */
static int32_t synchronize(tspan_error *error) {
    PyGILState_STATE gil;
    if (!tpy_enter_to_release(&gil)) {
        return support_fail(error, TSPAN_FRAMEWORK, "Python is shutting down");
    }
    int32_t status = self->table.synchronize(error);
    if (status == TPY_RAISED) {
        status = tpy_catch(error, TSPAN_FRAMEWORK, published.name);
    }
    tpy_leave_release(gil);
    return status;
}

int32_t tpy_bridge_entry(const tpy_bridge *bridge, const tspan_core *core,
                         const tspan_bridge_table **table) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!self) {
        self = bridge;
        tpy_core = core;
        published = bridge->table;
        published.size = sizeof published;
        published.version_major = TSPAN_VERSION_MAJOR;
        published.kind = "PyObject";
        published.recognise = recognise;
        published.import_object = published.import_object ? import_object : NULL;
        published.check = published.check ? check : NULL;
        published.export_tensor = published.export_tensor ? export_tensor : NULL;
        published.allocate = published.allocate ? allocate : NULL;
        published.release_object = tpy_release;
        published.current_stream = published.current_stream ? current_stream : NULL;
        published.list_streams = published.list_streams ? list_streams : NULL;
        published.synchronize = published.synchronize ? synchronize : NULL;
    }
    pthread_mutex_unlock(&lock);
    *table = &published;
    return TSPAN_OK;
}
