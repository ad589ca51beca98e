/* The published functions, with which a host that is not Python imports and calls.
 * docs/embedding.md describes them. */
#ifndef PYTHON_CALLS_H
#define PYTHON_CALLS_H

#include "tensorspan_bridge.h"

#define CALLS_COUNT 26
extern const tspan_function calls_published[CALLS_COUNT];

#endif
