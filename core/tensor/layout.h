/* Checking a shape and its strides, for the code that makes a tensor. */
#ifndef TSI_TENSOR_LAYOUT_H
#define TSI_TENSOR_LAYOUT_H

#include "base/error.h"
#include "tensor/tensor.h"

static inline int32_t tsi_layout_check_rank(const int64_t *shape, int32_t ndim,
                                            tspan_error *error) {
    if (TSI_UNLIKELY(ndim < 0 || ndim > TSPAN_MAX_NDIM)) {
        return tsi_fail(error, TSPAN_INVALID, "`ndim` is %d; a shape has 0 to %d axes", ndim,
                        TSPAN_MAX_NDIM);
    }
    if (TSI_UNLIKELY(!shape && ndim > 0)) {
        return tsi_fail(error, TSPAN_INVALID, "`shape` is NULL, but `ndim` is %d", ndim);
    }
    return TSPAN_OK;
}

/* Fills in the axes, data, count, bytes, TSPAN_ROW_MAJOR and stride traits of a root or view
 * whose `ndim` and `item_size` are set. No arithmetic on the result can overflow. */
int32_t tsi_layout_adopt(tspan_tensor *tensor, const tspan_buffer *buffer, int64_t stride_unit,
                         tspan_error *error);

#endif
