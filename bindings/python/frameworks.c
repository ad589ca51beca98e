/* Finding the bridge for a name or an object, and going through it. */
#include "registry.h"

#include <stdio.h>
#include <string.h>

enum { CACHE_SIZE = 16 };

/* Bridges by the identity of a str or a type. It holds its keys, so no address is reused. */
typedef struct cache {
    PyObject *keys[CACHE_SIZE];
    tspan_bridge *bridges[CACHE_SIZE];
    unsigned oldest;
} cache;

static cache by_name, by_type;

static tspan_bridge *cache_get(const cache *self, const void *key) {
    for (int i = 0; i < CACHE_SIZE; i++) {
        if (self->keys[i] == key) {
            return self->bridges[i];
        }
    }
    return NULL;
}

static void cache_put(cache *self, PyObject *key, tspan_bridge *bridge) {
    unsigned slot = self->oldest++ % CACHE_SIZE;
    PyObject *evicted = self->keys[slot];
    self->keys[slot] = Py_NewRef(key);
    self->bridges[slot] = bridge;
    Py_XDECREF(evicted);
}

tspan_bridge *tsp_bridge_named(PyObject *name) {
    tspan_bridge *bridge = cache_get(&by_name, name);
    if (bridge != NULL) {
        return bridge;
    }
    const char *text = tsp_parse_text(name, "framework");
    if (text == NULL) {
        return NULL;
    }
    tspan_error error;
    const int32_t status = tsp_open_bridge(text, &bridge, &error);
    if (status != TSPAN_OK || strcmp(tspan_bridge_kind(bridge), "PyObject") != 0) {
        /* A framework with a C bridge, too, has "-python" after the name of its other. */
        char other[80];
        snprintf(other, sizeof other, "%s-python", text);
        if (PyErr_Occurred() || tspan_bridge_open(other, &bridge, NULL) != TSPAN_OK) {
            status != TSPAN_OK
                ? tsp_raise(&error)
                : PyErr_Format(PyExc_ValueError, "the bridge %R is for %s, not for Python objects",
                               name, tspan_bridge_kind(bridge));
            return NULL;
        }
    }
    cache_put(&by_name, name, bridge);
    return bridge;
}

int tsp_raise_not_a_tensor(PyObject *object, bool is_container) {
    PyObject *name = PyType_GetQualName(Py_TYPE(object));
    if (name != NULL) {
        PyErr_Format(PyExc_TypeError,
                     "an object of type '%U' is not a tensor%s; give a framework's dense array, or "
                     "an object that speaks DLPack, an array interface or the buffer protocol. "
                     "`python -m tensorspan` lists the bridges",
                     name, is_container ? ", and holds none" : "");
        Py_DECREF(name);
    }
    return -1;
}

tspan_bridge *tsp_bridge_of(PyObject *object) {
    tspan_bridge *bridge;
    tspan_error error;
    const int32_t status = tsp_find_bridge(object, &bridge, &error);
    if (status == TSPAN_OK) {
        return bridge;
    }
    if (status != TSPAN_NOT_A_TENSOR || PyErr_Occurred()) {
        tsp_raise(&error);
    } else if (Py_MakePendingCalls() == 0) { /* which raises a Ctrl-C that a bridge has caught */
        tsp_raise_not_a_tensor(object, false);
    }
    return NULL;
}

bool tsp_is_known_tensor(PyObject *object) {
    return cache_get(&by_type, Py_TYPE(object)) != NULL;
}

bool tsp_is_tensor(PyObject *object) {
    tspan_bridge *bridge;
    return tsp_find_bridge(object, &bridge, NULL) == TSPAN_OK;
}

/* A bridge may know only some objects of a type, so the cache is a guess, which its import checks.
 * A fallback would accept objects that another bridge knows better, and is never guessed. */
static tspan_tensor *import_unguessed(PyObject *object, const tspan_request *request,
                                      const char *way_out) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    tspan_bridge *bridge = tsp_bridge_of(object);
    if (bridge == NULL) {
        return NULL;
    }
    if (!(tspan_bridge_describe(bridge)->flags & TSPAN_BRIDGE_FALLBACK) &&
        cache_get(&by_type, type) == NULL) {
        cache_put(&by_type, type, bridge);
    }
    tspan_tensor *tensor;
    tspan_error error;
    if (tspan_bridge_import(bridge, object, request, &tensor, &error) != TSPAN_OK) {
        tsp_raise_advising(&error, way_out);
        return NULL;
    }
    return tensor;
}

static tspan_tensor *import_object(PyObject *object, const tspan_request *request,
                                   const char *way_out) {
    tspan_bridge *guess = cache_get(&by_type, Py_TYPE(object));
    if (guess != NULL) {
        tspan_tensor *tensor;
        tspan_error error;
        int32_t status = tspan_bridge_import(guess, object, request, &tensor, &error);
        if (status == TSPAN_OK) {
            return tensor;
        }
        if (status != TSPAN_NOT_A_TENSOR || PyErr_Occurred()) {
            tsp_raise_advising(&error, way_out);
            return NULL;
        }
    }
    return import_unguessed(object, request, way_out);
}

tspan_tensor *tsp_import(PyObject *object, const tspan_request *request) {
    /* The callers that keep an encoding are those that go on to copy, if `copy=` allows it. */
    return import_object(object, request,
                         request->flags & TSPAN_KEEP_ENCODING
                             ? NULL
                             : "tensorspan.copy() can make one that will do");
}

tspan_tensor *tsp_import_out(PyObject *out, const tspan_request *request) {
    tspan_request as_it_is = tsp_request();
    as_it_is.flags = request->flags & ~(TSPAN_CONVERT | TSPAN_NON_BLOCKING);
    as_it_is.device_type = request->device_type;
    as_it_is.device_id = request->device_id;
    return import_object(out, &as_it_is, "that tensor is `out`: give another, or none");
}

PyObject *tsp_export(tspan_bridge *bridge, tspan_tensor *tensor, const tspan_request *request) {
    void *object;
    tspan_error error;
    if (tspan_bridge_export(bridge, tensor, request, &object, &error) != TSPAN_OK) {
        return tsp_raise(&error);
    }
    return object;
}
