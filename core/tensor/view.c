/* Views: children that describe some of their parent's memory in another way. */
#include <inttypes.h>
#include <string.h>

#include "tensor/dtype.h"
#include "tensor/layout.h"

/* A view that is being worked out. It starts as its source. */
typedef struct view {
    int32_t ndim;
    tspan_dtype dtype;
    int64_t offset;    /* of its first item from the source's, in bytes */
    bool is_row_major; /* then `strides` is not read */
    bool keeps_axis_0; /* and so the source's LoD */
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t strides[TSPAN_MAX_NDIM];
} view;

static int32_t begin(view *self, const tspan_tensor *source, tspan_tensor **tensor,
                     tspan_error *error) {
    if (!source || !tensor) {
        return tsi_fail_null(error, source ? "tensor" : "source");
    }
    const tspan_info *info = &source->info;
    self->ndim = info->ndim;
    self->dtype = info->dtype;
    self->offset = 0;
    self->is_row_major = self->keeps_axis_0 = false;
    memcpy(self->shape, info->shape, sizeof(int64_t) * (size_t)info->ndim);
    memcpy(self->strides, info->strides, sizeof(int64_t) * (size_t)info->ndim);
    return TSPAN_OK;
}

static int32_t check_bounds(const tspan_info *source, const tspan_info *made, int64_t offset,
                            tspan_error *error) {
    int64_t first, end, low, high;
    tsi_layout_span(source, &first, &end);
    tsi_layout_span(made, &low, &high);
    if (made->count > 0 && low < first - offset) {
        return tsi_fail(error, TSPAN_INVALID,
                        "from `offset` %" PRId64 ", `strides` reach %" PRId64
                        " bytes back, which is before the start of the memory",
                        offset, -low);
    }
    if (made->count > 0 && high > end - offset) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`shape` and `strides` need %" PRId64 " bytes from `offset` %" PRId64
                        ", and the memory has only %" PRId64 " there",
                        high, offset, end - offset);
    }
    return TSPAN_OK;
}

static int32_t finish(const view *self, tspan_tensor *source, tspan_tensor **tensor,
                      tspan_error *error) {
    const tspan_info *from = &source->info;
    if (self->dtype != from->dtype && (from->flags & TSI_ENCODING)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the tensor is byte-swapped or has a lazy sign or conjugate, so its bytes "
                        "are not its values; copy it first");
    }
    const bool keeps_lod = from->lod_levels > 0 && self->keeps_axis_0;
    tspan_tensor *child = tsi_tensor_derive_view(source, tsi_axes_size(self->ndim), keeps_lod);
    if (!child) {
        return tsi_fail_memory(error, "a tensor handle");
    }
    /* An empty source has no address. Its view may have no items, which check_bounds says best. */
    const uintptr_t start = (uintptr_t)(from->data ? from->data : source);
    const tspan_buffer layout = {.data = (void *)(start + (uintptr_t)self->offset),
                                 .shape = self->shape,
                                 .strides = self->is_row_major ? NULL : self->strides};
    child->traits &= ~(uint32_t)(TSI_HAS_NEGATIVE_STRIDE | TSI_HAS_PARTIAL_STRIDE);
    child->info.ndim = self->ndim;
    child->info.dtype = self->dtype;
    child->info.item_size = tspan_dtype_size(self->dtype);
    int32_t status = tsi_layout_adopt(child, &layout, 1, error);
    if (status == TSPAN_OK) {
        status = check_bounds(from, &child->info, self->offset, error);
    }
    if (status != TSPAN_OK) {
        child->info.count = 0; /* so that its release waits for nothing */
        tspan_tensor_release(child);
        return status;
    }
    *tensor = child;
    return TSPAN_OK;
}

/* ---- Reshaping ----------------------------------------------------------------------------- */

/* Sets the view's shape, working out an extent of -1. */
static int32_t set_shape(view *self, const tspan_info *from, const int64_t *shape, int32_t ndim,
                         tspan_error *error) {
    TSI_TRY(tsi_layout_check_rank(shape, ndim, error));
    int32_t open_axis = -1;
    for (int32_t axis = 0; axis < ndim; axis++) {
        const bool is_open = shape[axis] == -1 && open_axis < 0;
        open_axis = is_open ? axis : open_axis;
        self->shape[axis] = is_open ? 1 : shape[axis];
    }
    self->ndim = ndim;
    int64_t count;
    TSI_TRY(tsi_layout_nbytes(self->shape, ndim, TSPAN_UINT8, &count, error));
    if (open_axis >= 0 && count > 0 && from->count % count == 0) {
        self->shape[open_axis] = from->count / count;
    } else if (open_axis >= 0 || count != from->count) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the tensor has %" PRId64 " items, and `shape` has %s%" PRId64, from->count,
                        open_axis >= 0 ? "a multiple of " : "", count);
    }
    return TSPAN_OK;
}

/* Walks both shapes from the last axis. A block is a run of the source's axes that continue each
 * other, and so act as one; each new axis has to lie within a block. */
static bool find_strides(view *self, const tspan_info *from) {
    int32_t next = from->ndim - 1;
    int64_t left = 1; /* positions of the block that no new axis has taken */
    int64_t stride = from->item_size;
    for (int32_t axis = self->ndim - 1; axis >= 0; axis--) {
        const int64_t extent = self->shape[axis];
        for (; left % extent != 0; next--) {
            int64_t block;
            if (left == 1) {
                stride = from->strides[next];
            } else if (from->shape[next] > 1 && (__builtin_mul_overflow(stride, left, &block) ||
                                                 block != from->strides[next])) {
                return false;
            }
            left *= from->shape[next];
        }
        self->strides[axis] = stride;
        left /= extent;
        stride *= left > 1 ? extent : 1;
    }
    return true;
}

int32_t tspan_tensor_reshape(tspan_tensor *source, const int64_t *shape, int32_t ndim,
                             tspan_tensor **tensor, tspan_error *error) {
    view self;
    TSI_TRY(begin(&self, source, tensor, error));
    const tspan_info *from = &source->info;
    TSI_TRY(set_shape(&self, from, shape, ndim, error));
    self.is_row_major = from->flags & TSPAN_ROW_MAJOR;
    if (!self.is_row_major && !find_strides(&self, from)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "no strides give this `shape` over the tensor's memory; copy it first");
    }
    self.keeps_axis_0 = ndim > 0 && from->ndim > 0 && self.shape[0] == from->shape[0];
    return finish(&self, source, tensor, error);
}

int32_t tspan_tensor_permute(tspan_tensor *source, const int64_t *axes, int32_t ndim,
                             tspan_tensor **tensor, tspan_error *error) {
    view self;
    TSI_TRY(begin(&self, source, tensor, error));
    const tspan_info *from = &source->info;
    if (ndim != from->ndim || (!axes && ndim > 0)) {
        return tsi_fail(error, TSPAN_INVALID, "`axes` has %d entries, and the tensor has %d axes",
                        axes ? ndim : 0, from->ndim);
    }
    uint64_t seen = 0;
    for (int32_t i = 0; i < ndim; i++) {
        if (axes[i] < 0 || axes[i] >= ndim || (seen >> axes[i] & 1)) {
            return tsi_fail(error, TSPAN_INVALID,
                            "`axes[%d]` is %" PRId64 "; list each axis from 0 to %d once", i,
                            axes[i], ndim - 1);
        }
        seen |= UINT64_C(1) << axes[i];
        self.shape[i] = from->shape[axes[i]];
        self.strides[i] = from->strides[axes[i]];
    }
    self.keeps_axis_0 = ndim > 0 && axes[0] == 0;
    return finish(&self, source, tensor, error);
}

/* ---- Slicing ------------------------------------------------------------------------------- */

static int32_t narrow(view *self, int32_t axis, int64_t start, int64_t count, int64_t step,
                      tspan_error *error) {
    if (axis < 0 || axis >= self->ndim) {
        return tsi_fail(error, TSPAN_INVALID, "`axis` is %d, and the tensor has %d axes", axis,
                        self->ndim);
    }
    if (count < 0 || step == 0) {
        return tsi_fail(error, TSPAN_INVALID, step ? "`count` is negative" : "`step` is 0");
    }
    const int64_t extent = self->shape[axis];
    int64_t last = start;
    if (count > 0 &&
        (start < 0 || start >= extent || __builtin_mul_overflow(count - 1, step, &last) ||
         __builtin_add_overflow(start, last, &last) || last < 0 || last >= extent)) {
        return tsi_fail(error, TSPAN_INVALID,
                        "%" PRId64 " positions from %" PRId64 " in steps of %" PRId64
                        " do not fit axis %d, whose length is %" PRId64,
                        count, start, step, axis, extent);
    }
    self->keeps_axis_0 = axis > 0;
    self->shape[axis] = count;
    /* The strides of an empty tensor are not bounded, and are never used. */
    for (int32_t other = 0; other < self->ndim; other++) {
        self->is_row_major |= self->shape[other] == 0;
    }
    if (!self->is_row_major) {
        self->offset = start * self->strides[axis];
        self->strides[axis] *= count > 1 ? step : 1;
    }
    return TSPAN_OK;
}

int32_t tspan_tensor_slice(tspan_tensor *source, int32_t axis, int64_t start, int64_t count,
                           int64_t step, tspan_tensor **tensor, tspan_error *error) {
    view self;
    TSI_TRY(begin(&self, source, tensor, error));
    TSI_TRY(narrow(&self, axis, start, count, step, error));
    return finish(&self, source, tensor, error);
}

int32_t tspan_tensor_select(tspan_tensor *source, int32_t axis, int64_t index,
                            tspan_tensor **tensor, tspan_error *error) {
    view self;
    TSI_TRY(begin(&self, source, tensor, error));
    TSI_TRY(narrow(&self, axis, index, 1, 1, error));
    for (self.ndim--; axis < self.ndim; axis++) {
        self.shape[axis] = self.shape[axis + 1];
        self.strides[axis] = self.strides[axis + 1];
    }
    return finish(&self, source, tensor, error);
}

/* ---- Other types and layouts --------------------------------------------------------------- */

int32_t tspan_tensor_reinterpret(tspan_tensor *source, tspan_dtype dtype, tspan_tensor **tensor,
                                 tspan_error *error) {
    view self;
    TSI_TRY(begin(&self, source, tensor, error));
    const tspan_info *from = &source->info;
    const int64_t item_size = tspan_dtype_size(dtype);
    const int32_t last = from->ndim - 1;
    if (item_size == 0) {
        return tsi_dtype_fail(dtype, error);
    }
    if (item_size != from->item_size) {
        if (last < 0 || from->shape[last] * from->item_size % item_size != 0) {
            return tsi_fail(error, TSPAN_INVALID,
                            "the last axis must hold a whole number of %s items; reshape it first",
                            TSI_DTYPE(dtype));
        }
        if (from->count > 0 && from->shape[last] > 1 && from->strides[last] != from->item_size) {
            return tsi_fail(error, TSPAN_REFUSED,
                            "the item size can change only along a dense last axis; copy it first");
        }
        self.shape[last] = from->shape[last] * from->item_size / item_size;
        self.strides[last] = item_size;
    }
    self.dtype = dtype;
    self.keeps_axis_0 = last > 0 || item_size == from->item_size;
    return finish(&self, source, tensor, error);
}

int32_t tspan_tensor_as_strided(tspan_tensor *source, const int64_t *shape, int32_t ndim,
                                tspan_dtype dtype, const int64_t *strides, int32_t stride_count,
                                int64_t offset, tspan_tensor **tensor, tspan_error *error) {
    view self;
    int64_t nbytes, first, end;
    TSI_TRY(begin(&self, source, tensor, error));
    TSI_TRY(tsi_layout_nbytes(shape, ndim, dtype, &nbytes, error));
    if (stride_count != 0 && (stride_count != ndim || !strides)) {
        return tsi_fail(error, TSPAN_INVALID, "`strides` has %d entries, and `shape` has %d",
                        strides ? stride_count : 0, ndim);
    }
    tsi_layout_span(&source->info, &first, &end);
    if (offset < first || offset > end) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`offset` is %" PRId64 ", and the memory goes from %" PRId64 " to %" PRId64,
                        offset, first, end);
    }
    self.ndim = ndim;
    self.dtype = dtype;
    self.offset = offset;
    self.is_row_major = stride_count == 0;
    for (int32_t axis = 0; axis < ndim; axis++) {
        self.shape[axis] = shape[axis];
        self.strides[axis] = self.is_row_major ? 0 : strides[axis];
    }
    return finish(&self, source, tensor, error);
}
