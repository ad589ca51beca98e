/* LoD, Paddle's "level of detail": offsets that cut axis 0 into sequences, and those into groups.
 */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "tensor/tensor.h"

/* `end` is the number of things that the level cuts up: the next level's sequences, or rows. */
static int32_t check_level(int32_t level, const int64_t *offsets, int64_t size, int64_t end,
                           bool is_last, tspan_error *error) {
    if (offsets[0] != 0) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`lod[%d][0]` is %" PRId64 "; a level holds offsets, not lengths, and so "
                        "starts with 0",
                        level, offsets[0]);
    }
    for (int64_t i = 1; i < size; i++) {
        if (offsets[i] < offsets[i - 1]) {
            return tsi_fail(error, TSPAN_INVALID,
                            "`lod[%d][%" PRId64 "]` is %" PRId64 ", after %" PRId64
                            "; offsets cannot decrease",
                            level, i, offsets[i], offsets[i - 1]);
        }
    }
    if (offsets[size - 1] != end) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`lod[%d]` ends with %" PRId64 ", and must end with %" PRId64 ", %s", level,
                        offsets[size - 1], end,
                        is_last ? "the length of axis 0" : "the next level's number of sequences");
    }
    return TSPAN_OK;
}

static int32_t check_sizes(const int64_t *sizes, int32_t levels, int64_t count,
                           tspan_error *error) {
    int64_t left = count;
    for (int32_t level = 0; level < levels && left >= 0; level++) {
        if (sizes[level] < 2) {
            return tsi_fail(error, TSPAN_INVALID,
                            "`lod[%d]` has %" PRId64 " offsets; a level needs at least 2", level,
                            sizes[level]);
        }
        left -= sizes[level];
    }
    return left == 0 ? TSPAN_OK
                     : tsi_fail(error, TSPAN_INVALID,
                                "the `lod` levels' sizes do not add up to its %" PRId64 " offsets",
                                count);
}

static int32_t check_offsets(const tspan_info *info, tspan_error *error) {
    const int64_t *offsets = info->lod_offsets;
    for (int32_t level = 0; level < info->lod_levels; offsets += info->lod_sizes[level++]) {
        const bool is_last = level == info->lod_levels - 1;
        const int64_t end = is_last ? info->shape[0] : info->lod_sizes[level + 1] - 1;
        TSI_TRY(check_level(level, offsets, info->lod_sizes[level], end, is_last, error));
    }
    return TSPAN_OK;
}

int32_t tspan_tensor_with_lod(tspan_tensor *source, const int64_t *sizes, int32_t levels,
                              const int64_t *offsets, int64_t count, tspan_tensor **tensor,
                              tspan_error *error) {
    if (!source || !tensor) {
        return tsi_fail_null(error, source ? "tensor" : "source");
    }
    if (levels < 0 || count > INT64_MAX / 32 || (levels > 0 && (!sizes || !offsets))) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the `lod` has %d levels and %" PRId64 " offsets, or a NULL array", levels,
                        count);
    }
    const int32_t ndim = source->info.ndim;
    if (levels > 0 && ndim == 0) {
        return tsi_fail(error, TSPAN_INVALID, "a `lod` cuts up axis 0, and the tensor has no axes");
    }
    TSI_TRY(check_sizes(sizes, levels, count, error));
    const size_t words = (size_t)levels + (size_t)count;
    tspan_tensor *child =
        tsi_tensor_derive_view(source, tsi_axes_size(ndim) + sizeof(int64_t) * words, false);
    if (!child) {
        return tsi_fail_memory(error, "a tensor's LoD");
    }
    tspan_info *info = &child->info;
    int64_t *room = child->axes + 2 * (size_t)ndim;
    info->shape = memcpy(child->axes, info->shape, sizeof(int64_t) * (size_t)ndim);
    info->strides = memcpy(child->axes + ndim, info->strides, sizeof(int64_t) * (size_t)ndim);
    if (levels > 0) {
        info->lod_levels = levels;
        info->lod_sizes = memcpy(room, sizes, sizeof(int64_t) * (size_t)levels);
        info->lod_offsets = memcpy(room + levels, offsets, sizeof(int64_t) * (size_t)count);
    }
    /* The copy is what is checked, since the caller's arrays may be another process's to change. */
    int32_t status = check_sizes(info->lod_sizes, levels, count, error);
    if (status == TSPAN_OK) {
        status = check_offsets(info, error);
    }
    if (status != TSPAN_OK) {
        tspan_tensor_release(child);
        return status;
    }
    *tensor = child;
    return TSPAN_OK;
}

int32_t tsi_tensor_inherit_lod(tspan_tensor **tensor, const tspan_info *from, tspan_error *error) {
    tspan_tensor *bare = *tensor;
    TSI_TRY(tspan_tensor_with_lod(bare, from->lod_sizes, from->lod_levels, from->lod_offsets,
                                  tsi_lod_count(from), tensor, error));
    tspan_tensor_release(bare);
    return TSPAN_OK;
}
