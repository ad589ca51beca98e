/* Between tensors and OrtValues. Call runtime_require first. */
#ifndef ONNXRUNTIME_VALUE_H
#define ONNXRUNTIME_VALUE_H

#include "runtime.h"

/* What a tensor must meet to be wrapped. An OrtValue has no strides. */
#define VALUE_NEEDS (TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED)

/* The types that both sides have; ends with 0. */
extern const tspan_dtype value_dtypes[];

/* A tensor over a borrowed value, which shares the ownership of its memory. `flags` are those of
 * tspan_owner. */
int32_t value_unwrap(const OrtValue *value, uint32_t flags, tspan_tensor **tensor,
                     tspan_error *error);

/* A new value that holds a reference to `tensor`. */
int32_t value_wrap(tspan_tensor *tensor, OrtValue **value, tspan_error *error);

int32_t value_allocate(const tspan_info *info, OrtValue **value, tspan_error *error);

#endif
