/* Any CAI description is refused with its owner untouched, or survives a round trip. */
#include "fake_cuda.h"
#include "input.h"

static void round_trip(tspan_tensor *tensor, int32_t version) {
    tspan_cai cai = {.size = sizeof cai};
    tspan_tensor *back;
    tspan_error error;
    if (tspan_tensor_to_cai(tensor, version, &cai, &error) == TSPAN_OK) {
        REQUIRE(tspan_tensor_from_cai(&cai, NULL, &back, &error) == TSPAN_OK);
        require_same(tspan_tensor_info(tensor), tspan_tensor_info(back));
        tspan_tensor_release(back);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char *memory;
    memory = memory ? memory : fake_cuda_alloc(1, TSPAN_CUDA, 64);
    input in = {data, size};
    tspan_cai cai = {.size = sizeof cai};
    draw(&in, cai.typestr, sizeof cai.typestr);
    cai.version = (int32_t)draw_number(&in);
    cai.data = draw_number(&in) >= 0 ? memory : (void *)(uintptr_t)draw_number(&in);
    cai.mask = draw_number(&in) == -1 ? memory : NULL;
    cai.stream = draw_number(&in) % 4096; /* nobody can tell a made-up handle from a real one */
    cai.readonly = (int32_t)draw_number(&in);
    cai.dtype = (tspan_dtype)draw_number(&in);
    cai.ndim = (int32_t)draw_number(&in);
    int64_t *shape = draw_axes(&in, cai.ndim);
    int64_t *strides = draw_axes(&in, cai.ndim);
    cai.shape = shape;
    cai.strides = strides;
    int releases = 0;
    const tspan_owner owner = {.size = sizeof owner,
                               .flags = (uint32_t)draw_number(&in),
                               .context = &releases,
                               .release = count_release};

    tspan_tensor *tensor;
    tspan_error error = {0};
    const int32_t status = tspan_tensor_from_cai(&cai, &owner, &tensor, &error);
    free(shape);
    free(strides);
    if (status == TSPAN_OK) {
        require_sound(tspan_tensor_info(tensor));
        round_trip(tensor, (int32_t)draw_number(&in));
        tspan_tensor_release(tensor);
        REQUIRE(tspan_collect(1) == 0);
    }
    REQUIRE(status == TSPAN_OK ? releases == 1 : releases == 0 && error.message[0]);
    return 0;
}
