/* Any chain of views is refused, or stays within its buffer with a LoD that fits. */
#include "input.h"

enum { BYTES = 96 };

static int32_t take_lod(input *in, tspan_tensor *source, tspan_tensor **view, tspan_error *error) {
    const int32_t levels = (int32_t)draw_number(in) % 8;
    const int32_t count = (int32_t)draw_number(in) % 64;
    int64_t *sizes = draw_axes(in, levels);
    int64_t *offsets = draw_axes(in, count);
    const int32_t status =
        tspan_tensor_with_lod(source, sizes, levels, offsets, count, view, error);
    free(sizes);
    free(offsets);
    return status;
}

static int32_t take_view(input *in, tspan_tensor *source, tspan_tensor **view, tspan_error *error) {
    static const tspan_dtype dtypes[] = {TSPAN_UINT8, TSPAN_INT16, TSPAN_FLOAT64, 0};
    const uint64_t kind = (uint64_t)draw_number(in) % 7;
    const tspan_dtype dtype = dtypes[(uint64_t)draw_number(in) % 4];
    const int32_t count = (int32_t)draw_number(in);
    const int64_t start = draw_number(in), length = draw_number(in), step = draw_number(in);
    int64_t *axes = draw_axes(in, kind < 3 ? count : 0);
    int64_t *strides = draw_axes(in, kind == 2 ? count : 0);
    const int32_t status =
        kind == 0   ? tspan_tensor_reshape(source, axes, count, view, error)
        : kind == 1 ? tspan_tensor_permute(source, axes, count, view, error)
        : kind == 2 ? tspan_tensor_as_strided(source, axes, count, dtype, strides,
                                              strides ? count : 0, start, view, error)
        : kind == 3 ? tspan_tensor_slice(source, count, start, length, step, view, error)
        : kind == 4 ? tspan_tensor_select(source, count, start, view, error)
        : kind == 5 ? tspan_tensor_reinterpret(source, dtype, view, error)
                    : take_lod(in, source, view, error);
    free(axes);
    free(strides);
    return status;
}

static void require_within(const tspan_info *info, const char *memory) {
    int64_t low = info->count ? (const char *)info->data - memory : 0;
    int64_t high = info->count ? low + info->item_size : 0;
    for (int32_t axis = 0; info->count && axis < info->ndim; axis++) {
        const int64_t reach = info->strides[axis] * (info->shape[axis] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    REQUIRE(low >= 0 && high <= BYTES);
    int64_t offsets = 0;
    for (int32_t level = 0; level < info->lod_levels; level++) {
        offsets += info->lod_sizes[level];
    }
    REQUIRE(offsets == 0 || (info->ndim > 0 && info->lod_offsets[offsets - 1] == info->shape[0]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char memory[BYTES];
    input in = {data, size};
    int releases = 0;
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = 2,
                                 .data = memory,
                                 .shape = (const int64_t[]){4, BYTES / 4},
                                 .dtype = TSPAN_UINT8};
    const tspan_owner owner = {
        .size = sizeof owner, .context = &releases, .release = count_release};
    tspan_tensor *tensor;
    REQUIRE(tspan_tensor_from_buffer(&buffer, &owner, &tensor, NULL) == TSPAN_OK);
    while (in.left > 0) {
        tspan_tensor *view;
        tspan_error error = {0};
        if (take_view(&in, tensor, &view, &error) != TSPAN_OK) {
            REQUIRE(error.message[0]);
            continue;
        }
        tspan_tensor_release(tensor);
        tensor = view;
        require_sound(tspan_tensor_info(tensor));
        require_within(tspan_tensor_info(tensor), memory);
    }
    tspan_tensor_release(tensor);
    REQUIRE(releases == 1);
    return 0;
}
