/* From a paddle.Tensor or a DenseTensor to a tspan_tensor. */
#ifndef PADDLE_IMPORT_H
#define PADDLE_IMPORT_H

#include "framework.h"

/* Finds what paddle_import uses. Call it after paddle_load. */
void paddle_import_load(void);

/* tspan_bridge_table.import_object. */
int32_t paddle_import(void *object, const tspan_request *request, tspan_tensor **tensor,
                      tspan_error *error);

#endif
