/* Views and LoD under every fault. */
#include "sweep.h"

static int32_t there_and_back(scene *made, tspan_error *error) {
    tspan_tensor **views = made->tensors;
    TRY(make_sample(made, 4, 0, &views[0], error));
    TRY(tspan_tensor_reshape(views[0], AXES(4, 1, -1), 3, &views[1], error));
    TRY(tspan_tensor_permute(views[1], AXES(1, 0, 2), 3, &views[2], error));
    TRY(tspan_tensor_select(views[2], 0, 0, &views[3], error));
    TRY(tspan_tensor_reinterpret(views[3], TSPAN_INT32, &views[4], error));
    TRY(tspan_tensor_as_strided(views[4], AXES(4, 64), 2, TSPAN_UINT8, AXES(64, -1), 2, 63,
                                &views[5], error));
    TRY(tspan_tensor_with_lod(views[5], AXES(3), 1, AXES(0, 1, 4), 3, &views[6], error));
    TRY(tspan_tensor_slice(views[6], 1, 63, 64, -1, &views[7], error));
    TRY(tspan_tensor_copy(views[7], NULL, &views[8], error));
    tspan_tensor_mark_written(views[8]);
    EXPECT(INFO(views[8])->lod_levels == 1 && INFO(views[8])->lod_offsets[2] == 4);
    return check_sample(views[8], error);
}

Test(faults, views) {
    ASSERT_SURVIVES(there_and_back, TSPAN_CPU);
    ASSERT_SURVIVES(there_and_back, TSPAN_CUDA);
}
