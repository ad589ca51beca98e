/* Bridges that are made while the program runs: by register_bridge, or for an extension's type.
 * The rules of binding.h hold here too. */
#ifndef TSP_REGISTRY_H
#define TSP_REGISTRY_H

#include "binding.h"
#include "include/tensorspan_python.h"

/* A registered framework. The GIL guards it, and it lives as long as the process. */
typedef struct tsp_framework tsp_framework;
struct tsp_framework {
    tspan_bridge_table table; /* the declarations; the registry fills in the rest */
    tspan_bridge *bridge;
    PyObject *classes; /* as for isinstance */

    /* As in the table, but with the GIL held. They may return TPY_RAISED. */
    int32_t (*import_object)(const tsp_framework *self, PyObject *object,
                             const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error);
    int32_t (*export_tensor)(const tsp_framework *self, tspan_tensor *tensor, void **object);

    PyObject *view, *wrap;       /* of register_bridge, or NULL */
    tspan_python_type extension; /* of an extension's type, or zero */
};

/* ---- registry.c ---------------------------------------------------------------------------- */

/* Copies `given`, with its name and dtypes, and takes new references to its objects. A name may be
 * registered again with the same declarations, as when a notebook's cell runs twice. */
int tsp_register(const tsp_framework *given);

/* The latest framework whose classes include the object's, or NULL. Sets no exception. */
const tsp_framework *tsp_registered_for(PyObject *object);

/* The extension's type from which `type` derives, or NULL. Sets no exception. */
const tsp_framework *tsp_extension_for(PyTypeObject *type);

/* ---- outside_bridges.c --------------------------------------------------------------------- */

int tsp_outside_bridges_init(PyObject *module);

/* tspan_bridge_open and tspan_bridge_find, which also know the entry points of installed packages.
 * If one fails, the first leaves its exception set, for tsp_raise to make the cause. */
int32_t tsp_open_bridge(const char *name, tspan_bridge **bridge, tspan_error *error);
int32_t tsp_find_bridge(PyObject *object, tspan_bridge **bridge, tspan_error *error);

/* ---- extension.c --------------------------------------------------------------------------- */

/* Adds the capsule of tensorspan_python.h. */
int tsp_extension_init(PyObject *module);

#endif
