/* Loading libpython and starting it, without disturbing the host. Calls must not overlap. */
#ifndef LIBPYTHON_INTERPRETER_H
#define LIBPYTHON_INTERPRETER_H

#include <stdbool.h>

#include "probe.h"

/* True if an interpreter is running. Its symbols are then visible to the Python bridges. */
bool interpreter_attach(void);

/* Starts the one that `answer` describes, for the life of the process, and drops the GIL. */
int32_t interpreter_start(const probe_answer *answer, tspan_error *error);

#endif
