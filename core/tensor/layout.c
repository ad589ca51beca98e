#include "tensor/layout.h"

#include <inttypes.h>

#include "base/error.h"
#include "tensor/dtype.h"

/* Multiplies `dense` by an axis's extent. An extent of 0 counts as 1, so that the other axes of an
 * empty tensor are held to the same bound, and its row-major strides exist. */
static inline int32_t grow(int64_t *dense, int64_t extent, int32_t axis, tspan_error *error) {
    if (TSI_UNLIKELY(extent < 0)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`shape[%d]` is %" PRId64 "; an extent cannot be negative", axis, extent);
    }
    if (TSI_UNLIKELY(extent > 1 && __builtin_mul_overflow(*dense, extent, dense))) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`shape[%d]` is %" PRId64
                        ", with which the size in bytes overflows 63 bits",
                        axis, extent);
    }
    return TSPAN_OK;
}

int32_t tsi_layout_nbytes(const int64_t *shape, int32_t ndim, tspan_dtype dtype, int64_t *nbytes,
                          tspan_error *error) {
    TSI_TRY(tsi_layout_check_rank(shape, ndim, error));
    int64_t dense = tspan_dtype_size(dtype);
    if (dense == 0) {
        return tsi_dtype_fail(dtype, error);
    }
    bool is_empty = false;
    for (int32_t axis = ndim - 1; axis >= 0; axis--) {
        TSI_TRY(grow(&dense, shape[axis], axis, error));
        is_empty |= shape[axis] == 0;
    }
    *nbytes = is_empty ? 0 : dense;
    return TSPAN_OK;
}

static int32_t fail_stride(const tspan_buffer *buffer, int32_t axis, tspan_error *error) {
    return tsi_fail(error, TSPAN_INVALID,
                    "`strides[%d]` is %" PRId64 ", with which an offset overflows 63 bits", axis,
                    buffer->strides[axis]);
}

static int32_t check_address(const void *data, int64_t low, int64_t high, tspan_error *error) {
    const uintptr_t address = (uintptr_t)data;
    if (TSI_UNLIKELY(address == 0)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`data` is NULL, but the tensor has items; it has no memory to share");
    }
    if (TSI_UNLIKELY(address <= (uint64_t)-low || (uint64_t)high > UINTPTR_MAX - address)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "from `data` at %p, `shape` and `strides` reach outside the address space",
                        data);
    }
    return TSPAN_OK;
}

/* The slow half of tsi_layout_adopt, for strides that are given and not all row-major. */
static int32_t adopt_strides(tspan_tensor *tensor, const tspan_buffer *buffer, int64_t stride_unit,
                             tspan_error *error) {
    tspan_info *info = &tensor->info;
    int64_t *strides = tensor->axes + info->ndim;
    int64_t low = 0;
    int64_t span = info->item_size;
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        int64_t stride;
        if (__builtin_mul_overflow(buffer->strides[axis], stride_unit, &stride) ||
            stride == INT64_MIN) {
            return fail_stride(buffer, axis, error);
        }
        const uint32_t traits =
            (stride < 0 ? TSI_HAS_NEGATIVE_STRIDE : 0) |
            (stride_unit == 1 && stride % info->item_size ? TSI_HAS_PARTIAL_STRIDE : 0);
        if (info->count == 0 || info->shape[axis] == 1) {
            /* This stride is never used, so an awkward one need not cost a refusal or a copy. */
            strides[axis] = traits ? strides[axis] : stride;
            continue;
        }
        int64_t reach;
        if (__builtin_mul_overflow(stride < 0 ? -stride : stride, info->shape[axis] - 1, &reach) ||
            __builtin_add_overflow(span, reach, &span)) {
            return fail_stride(buffer, axis, error);
        }
        low -= stride < 0 ? reach : 0;
        tensor->traits |= traits;
        if (stride != strides[axis]) {
            info->flags &= ~TSPAN_ROW_MAJOR;
            strides[axis] = stride;
        }
    }
    return info->count ? check_address(info->data, low, low + span, error) : TSPAN_OK;
}

int32_t tsi_layout_adopt(tspan_tensor *tensor, const tspan_buffer *buffer, int64_t stride_unit,
                         tspan_error *error) {
    tspan_info *info = &tensor->info;
    int64_t *shape = tensor->axes;
    int64_t *strides = shape + info->ndim;
    const int64_t *given = buffer->strides;
    int64_t dense = info->item_size;
    uint64_t count = 1;
    bool differs = false;
    for (int32_t axis = info->ndim - 1; axis >= 0; axis--) {
        const int64_t extent = buffer->shape[axis];
        int64_t stride;
        differs |=
            given && (__builtin_mul_overflow(given[axis], stride_unit, &stride) || stride != dense);
        shape[axis] = extent;
        strides[axis] = dense;
        TSI_TRY(grow(&dense, extent, axis, error));
        count *= (uint64_t)extent;
    }
    info->shape = shape;
    info->strides = strides;
    info->count = (int64_t)count;
    info->nbytes = count ? dense : 0;
    info->data = count ? buffer->data : NULL;
    info->flags |= TSPAN_ROW_MAJOR;
    if (differs) {
        return adopt_strides(tensor, buffer, stride_unit, error);
    }
    return count ? check_address(info->data, 0, dense, error) : TSPAN_OK;
}

void tsi_layout_span(const tspan_info *info, int64_t *low, int64_t *high) {
    *low = 0;
    *high = info->count ? info->item_size : 0;
    for (int32_t axis = 0; info->count && axis < info->ndim; axis++) {
        const int64_t reach = info->strides[axis] * (info->shape[axis] - 1);
        *(reach < 0 ? low : high) += reach;
    }
}

bool tsi_layout_is_dense(const tspan_info *info) {
    if (info->flags & TSPAN_ROW_MAJOR) {
        return true;
    }
    /* Some axis must step over exactly the block that the faster ones have filled. */
    for (int64_t block = info->item_size; block < info->nbytes;) {
        int32_t axis = 0;
        while (axis < info->ndim && (info->shape[axis] == 1 || info->strides[axis] != block)) {
            axis++;
        }
        if (axis == info->ndim) {
            return false;
        }
        block *= info->shape[axis];
    }
    return true;
}

bool tsi_layout_is_column_major(const tspan_info *info) {
    int64_t dense = info->item_size;
    for (int32_t axis = 0; info->count > 0 && axis < info->ndim; dense *= info->shape[axis++]) {
        if (info->shape[axis] > 1 && info->strides[axis] != dense) {
            return false;
        }
    }
    return true;
}
