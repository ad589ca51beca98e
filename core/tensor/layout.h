/* Checking a shape and its strides, for the code that makes a tensor. */
#ifndef TSI_TENSOR_LAYOUT_H
#define TSI_TENSOR_LAYOUT_H

#include "tensor/tensor.h"

int32_t tsi_layout_check_rank(const int64_t *shape, int32_t ndim, tspan_error *error);

/* Fills in the axes, data, count, bytes, TSPAN_ROW_MAJOR and stride traits of a root whose
 * `ndim` and `item_size` are set. No arithmetic on the result can overflow. */
int32_t tsi_layout_adopt(tspan_tensor *tensor, const tspan_buffer *buffer, int64_t stride_unit,
                         tspan_error *error);

#endif
