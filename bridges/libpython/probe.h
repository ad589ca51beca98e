/* Asking a Python, in a process of its own, how to embed it.
 *
 * An interpreter that fails to start exits its process, so it has to start elsewhere first.
 */
#ifndef LIBPYTHON_PROBE_H
#define LIBPYTHON_PROBE_H

#include <stddef.h>

#include "tensorspan.h"

/* The fields point into `output`, and come in the order in which probe.py writes them. */
typedef struct probe_answer {
    const char *executable;
    const char *code_points; /* of `executable`, in decimal */
    const char *libpython;
    const char *libstdcxx;     /* the environment's own, or "" */
    const char *torch_support; /* the library that finds torch's dependencies, or "" */
    size_t length;
    char output[32768];
} probe_answer;

/* Runs `python`, a path or a name on PATH, with no shell. Blocks. TSPAN_FRAMEWORK, TSPAN_SYSTEM. */
int32_t probe_run(const char *python, probe_answer *answer, tspan_error *error);

#endif
