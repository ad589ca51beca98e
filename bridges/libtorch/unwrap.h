#ifndef LIBTORCH_UNWRAP_H
#define LIBTORCH_UNWRAP_H

#include "shim.h"

/* The bridge's import_object. */
int32_t unwrap(void *object, const tspan_request *request, tspan_tensor **tensor,
               tspan_error *error);

#endif
