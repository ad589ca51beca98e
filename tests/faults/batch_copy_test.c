/* Batches of copies under every fault. */
#include "sweep.h"
#include "tensorspan_batch.h"

enum { PAIRS = 3 };

/* To a GPU as int32, round a ring there, and back to uint8 with a check of the range. */
static int32_t there_and_back(scene *made, uint32_t flags, tspan_error *error) {
    tspan_tensor **result = made->tensors;
    tspan_tensor **samples = result + 1;
    tspan_tensor **wide = samples + PAIRS;
    TRY(tspan_tensor_empty(AXES(4, 64), 2, TSPAN_UINT8, REQUEST(.device_type = made->device_type),
                           result, error));
    for (int i = 0; i < PAIRS; i++) {
        TRY(make_sample(made, 4, 0, &samples[i], error));
        TRY(tspan_tensor_empty(
            AXES(4, 64), 2, TSPAN_INT32,
            REQUEST(.device_type = TSPAN_CUDA, .device_id = 1, .stream = made->streams[2]),
            &wide[i], error));
    }
    tspan_tensor *rotated[PAIRS] = {wide[1], wide[2], wide[0]};
    TRY(tspan_batch_copy_into(samples, PAIRS, wide, PAIRS, flags, 0, NULL, error));
    TRY(tspan_batch_copy_into(wide, PAIRS, rotated, PAIRS, flags, 0, NULL, error));
    TRY(tspan_batch_copy_into(wide, PAIRS, result, PAIRS, flags, 0, NULL, error));
    TRY(check_sample(*result, error));

    /* A failure can make a copy take a staging chunk, so every run takes one. */
    return tspan_batch_copy_into(samples, PAIRS, wide, PAIRS, TSPAN_CONVERT, 0, NULL, error);
}

static int32_t blocking(scene *made, tspan_error *error) {
    return there_and_back(made, TSPAN_CONVERT, error);
}

static int32_t non_blocking(scene *made, tspan_error *error) {
    return there_and_back(made, TSPAN_CONVERT | TSPAN_NON_BLOCKING, error);
}

Test(faults, batch_copies) {
    ASSERT_SURVIVES(blocking, TSPAN_CPU);
    ASSERT_SURVIVES(blocking, TSPAN_CUDA);
}

Test(faults, non_blocking_batch_copies) {
    ASSERT_SURVIVES(non_blocking, TSPAN_CPU);
    ASSERT_SURVIVES(non_blocking, TSPAN_PINNED);
}
