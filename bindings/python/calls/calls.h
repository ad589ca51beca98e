/* What the files of the extension tensorspan._calls share. The rules of binding.h hold here too.
 * It only converts values: every check of a call is in libtensorspan_ffi. */
#ifndef TSP_CALLS_H
#define TSP_CALLS_H

#include "binding.h"
#include "tensorspan_ffi.h"

/* The Python side of one call. */
typedef struct tsc_call {
    const tspan_ffi_info *info;
    PyObject *kept; /* a list of what the values point into, or NULL until there is any */
    /* Whose value is being converted, for messages. */
    const char *role;
    const char *name;
    Py_ssize_t position;
} tsc_call;

/* ---- arguments.c --------------------------------------------------------------------------- */

/* Converts an object for a parameter. The value borrows from the object and from `call->kept`. */
int tsc_read(tsc_call *call, PyObject *object, const tspan_ffi_parameter *parameter,
             tspan_ffi_value *value);

/* Room for `count` values that lasts until the call ends. */
tspan_ffi_value *tsc_allocate(tsc_call *call, Py_ssize_t count);

/* ---- results.c ----------------------------------------------------------------------------- */

/* A Python object, which takes over whatever the value owns, on failure too. */
PyObject *tsc_take(tspan_ffi_value *value);

/* Releases what the value owns, even while an exception is set. */
void tsc_discard(tspan_ffi_value *result);

/* ---- callable.c ---------------------------------------------------------------------------- */

#define TSC_LIBRARY_CAPSULE "tensorspan library"

int tsc_callable_init(PyObject *module);

#endif
