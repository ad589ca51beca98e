/* The bridges that are made while the program runs. A bridge's functions get no context from the
 * core, so each of a fixed number of slots has functions of its own. */
#include "registry.h"

#include <stdlib.h>
#include <string.h>

#define EIGHT_SLOTS(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
/* The indices are octal. */
#define SLOTS(X)                                                                                   \
    EIGHT_SLOTS(X, 00)                                                                             \
    EIGHT_SLOTS(X, 01)                                                                             \
    EIGHT_SLOTS(X, 02)                                                                             \
    EIGHT_SLOTS(X, 03)                                                                             \
    EIGHT_SLOTS(X, 04) EIGHT_SLOTS(X, 05) EIGHT_SLOTS(X, 06) EIGHT_SLOTS(X, 07)
enum { SLOT_COUNT = 64 };

static tsp_framework frameworks[SLOT_COUNT];
static int framework_count;

static bool is_instance(const tsp_framework *self, PyObject *object) {
    PyObject *classes = Py_NewRef(self->classes); /* the check may run code that replaces them */
    const int answer = PyObject_IsInstance(object, classes);
    Py_DECREF(classes);
    if (answer < 0) {
        tpy_catch(NULL, TSPAN_FRAMEWORK, self->table.name);
    }
    return answer > 0;
}

const tsp_framework *tsp_registered_for(PyObject *object) {
    for (int i = framework_count - 1; i >= 0; i--) {
        if (is_instance(&frameworks[i], object)) {
            return &frameworks[i];
        }
    }
    return NULL;
}

const tsp_framework *tsp_extension_for(PyTypeObject *type) {
    for (int i = framework_count - 1; i >= 0; i--) {
        if (frameworks[i].extension.size &&
            PyType_IsSubtype(type, (PyTypeObject *)frameworks[i].classes)) {
            return &frameworks[i];
        }
    }
    return NULL;
}

/* ---- What the core calls, on any thread ---------------------------------------------------- */

static int32_t leave(const tsp_framework *self, PyGILState_STATE gil, int32_t status,
                     tspan_error *error) {
    if (status == TPY_RAISED) {
        status = tpy_catch(error, TSPAN_FRAMEWORK, self->table.name);
    }
    return tpy_leave(gil, status, error);
}

static int32_t recognise(const tsp_framework *self, PyObject *object) {
    PyGILState_STATE gil;
    if (tpy_enter(&gil, NULL) != TSPAN_OK) {
        return 0;
    }
    const bool is_ours = is_instance(self, object);
    tpy_leave(gil, TSPAN_OK, NULL);
    return is_ours;
}

static int32_t import_object(const tsp_framework *self, PyObject *object,
                             const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    PyGILState_STATE gil;
    SUPPORT_TRY(tpy_enter(&gil, error));
    const int32_t status =
        is_instance(self, object)
            ? self->import_object(self, object, request, tensor, error)
            : support_fail(error, TSPAN_NOT_A_TENSOR,
                           "the object is not a tensor that the %s bridge takes", self->table.name);
    return leave(self, gil, status, error);
}

static int32_t export_tensor(const tsp_framework *self, tspan_tensor *tensor, void **object,
                             tspan_error *error) {
    PyGILState_STATE gil;
    SUPPORT_TRY(tpy_enter(&gil, error));
    return leave(self, gil, self->export_tensor(self, tensor, object), error);
}

#define DEFINE_SLOT(index)                                                                         \
    static int32_t recognise_##index(void *object) {                                               \
        return recognise(&frameworks[index], object);                                              \
    }                                                                                              \
    static int32_t import_##index(void *object, const tspan_request *request,                      \
                                  tspan_tensor **tensor, tspan_error *error) {                     \
        return import_object(&frameworks[index], object, request, tensor, error);                  \
    }                                                                                              \
    static int32_t export_##index(tspan_tensor *tensor, void **object, tspan_error *error) {       \
        return export_tensor(&frameworks[index], tensor, object, error);                           \
    }
SLOTS(DEFINE_SLOT)

#define LIST_SLOT(index) {recognise_##index, import_##index, export_##index},
static const struct {
    int32_t (*recognise)(void *);
    int32_t (*import_object)(void *, const tspan_request *, tspan_tensor **, tspan_error *);
    int32_t (*export_tensor)(tspan_tensor *, void **, tspan_error *);
} slots[SLOT_COUNT] = {SLOTS(LIST_SLOT)};

/* ---- Registering --------------------------------------------------------------------------- */

/* With the 0 that ends them. */
static size_t size_of_dtypes(const tspan_dtype *dtypes) {
    size_t count = 0;
    while (dtypes != NULL && dtypes[count++] != 0) {
    }
    return count * sizeof *dtypes;
}

static bool declare_the_same(const tspan_bridge_table *a, const tspan_bridge_table *b) {
    const size_t size = size_of_dtypes(a->dtypes);
    return a->streams == b->streams && a->devices == b->devices && a->needs == b->needs &&
           a->host_alignment == b->host_alignment && a->max_ndim == b->max_ndim &&
           a->check_sharing == b->check_sharing && size == size_of_dtypes(b->dtypes) &&
           (size == 0 || memcmp(a->dtypes, b->dtypes, size) == 0);
}

/* Leaves the table and the bridge as they are. */
static void take_behaviour(tsp_framework *self, const tsp_framework *given) {
    const tsp_framework old = *self;
    self->classes = Py_NewRef(given->classes);
    self->import_object = given->import_object;
    self->export_tensor = given->export_tensor;
    self->view = Py_XNewRef(given->view);
    self->wrap = Py_XNewRef(given->wrap);
    self->extension = given->extension;
    Py_XDECREF(old.classes);
    Py_XDECREF(old.view);
    Py_XDECREF(old.wrap);
}

static int replace(tsp_framework *self, const tsp_framework *given) {
    /* The core has its own copy of the declarations, and a type's instances need their slot. */
    if (self->extension.size || !declare_the_same(&self->table, &given->table)) {
        PyErr_Format(PyExc_ValueError,
                     "the bridge '%s' is already registered, %s; choose another name, or start a "
                     "new process",
                     self->table.name,
                     self->extension.size ? "for an extension's type" : "with other needs");
        return -1;
    }
    take_behaviour(self, given);
    return 0;
}

/* A plugin that is not loaded yet counts too, or the outcome would depend on what came first. */
static int check_name_is_free(const char *name) {
    for (int32_t i = tspan_bridge_count() - 1; i >= 0; i--) {
        if (strcmp(tspan_bridge_name_at(i), name) == 0) {
            PyErr_Format(PyExc_ValueError, "there is already a bridge named '%s'; choose another",
                         name);
            return -1;
        }
    }
    if (framework_count == SLOT_COUNT) {
        PyErr_Format(PyExc_RuntimeError,
                     "a process can register at most %d bridges; give one of them several classes",
                     (int)SLOT_COUNT);
        return -1;
    }
    return 0;
}

/* The GIL is held from when the next slot is filled until it is counted. */
static int32_t next_slot_entry(const tspan_core *Py_UNUSED(core), const tspan_bridge_table **table,
                               tspan_error *Py_UNUSED(error)) {
    *table = &frameworks[framework_count].table;
    return TSPAN_OK;
}

static int add(const tsp_framework *given) {
    const size_t dtypes_size = size_of_dtypes(given->table.dtypes);
    const size_t name_size = strlen(given->table.name) + 1;
    char *kept = malloc(dtypes_size + name_size);
    if (kept == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    tsp_framework *self = &frameworks[framework_count];
    tspan_bridge_table *table = &self->table;
    *table = given->table;
    table->size = sizeof *table;
    table->version_major = TSPAN_VERSION_MAJOR;
    table->kind = "PyObject";
    table->dtypes = dtypes_size ? memcpy(kept, table->dtypes, dtypes_size) : NULL;
    table->name = memcpy(kept + dtypes_size, table->name, name_size);
    table->recognise = slots[framework_count].recognise;
    table->import_object = slots[framework_count].import_object;
    table->export_tensor = slots[framework_count].export_tensor;
    table->release_object = tpy_release;
    tspan_error error;
    if (tspan_bridge_register(next_slot_entry, &self->bridge, &error) != TSPAN_OK) {
        free(kept);
        tsp_raise(&error);
        return -1;
    }
    take_behaviour(self, given);
    framework_count++;
    return 0;
}

int tsp_register(const tsp_framework *given) {
    for (int i = 0; i < framework_count; i++) {
        if (strcmp(frameworks[i].table.name, given->table.name) == 0) {
            return replace(&frameworks[i], given);
        }
    }
    return check_name_is_free(given->table.name) < 0 ? -1 : add(given);
}
