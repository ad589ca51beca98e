/* Any DLPack struct is refused with its deleter untouched, or survives a round trip. */
#include <dlpack/dlpack.h>

#include "input.h"

static void count_deletion(DLManagedTensorVersioned *managed) {
    count_release(managed->manager_ctx);
}

static void round_trip(tspan_tensor *tensor, input *in) {
    const tspan_request request = {.size = sizeof request,
                                   .flags = (uint32_t)draw_number(in) & ~TSPAN_NEED_WRITABLE,
                                   .alignment = (int32_t)draw_number(in)};
    DLManagedTensorVersioned *exported;
    tspan_tensor *back;
    tspan_error error;
    if (tspan_tensor_to_dlpack(tensor, &request, &exported, &error) == TSPAN_OK) {
        REQUIRE(tspan_tensor_from_dlpack(exported, NULL, &back, &error) == TSPAN_OK);
        require_same(tspan_tensor_info(tensor), tspan_tensor_info(back));
        tspan_tensor_release(back);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = {data, size};
    int deletions = 0;
    DLManagedTensorVersioned managed = {.manager_ctx = &deletions, .deleter = count_deletion};
    DLTensor *source = &managed.dl_tensor;
    managed.version.major = (uint32_t)draw_number(&in);
    managed.flags = (uint64_t)draw_number(&in);
    source->device.device_type = (DLDeviceType)draw_number(&in);
    source->device.device_id = (int32_t)draw_number(&in);
    draw(&in, &source->dtype, sizeof source->dtype);
    source->data = (void *)(uintptr_t)draw_number(&in);
    source->byte_offset = (uint64_t)draw_number(&in);
    source->ndim = (int32_t)draw_number(&in);
    source->shape = draw_axes(&in, source->ndim);
    source->strides = draw_axes(&in, source->ndim);

    tspan_tensor *tensor;
    tspan_error error = {0};
    const int32_t status = tspan_tensor_from_dlpack(&managed, NULL, &tensor, &error);
    free(source->shape);
    free(source->strides);
    if (status == TSPAN_OK) {
        require_sound(tspan_tensor_info(tensor));
        round_trip(tensor, &in);
        tspan_tensor_release(tensor);
        REQUIRE(tspan_collect(1) == 0);
    }
    REQUIRE(status == TSPAN_OK ? deletions == 1 : deletions == 0 && error.message[0]);
    return 0;
}
