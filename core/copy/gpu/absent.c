#include "copy/gpu/entry.h"

int32_t tsi_device_allocate(const tspan_buffer *layout, int64_t nbytes, tspan_stream stream,
                            tspan_tensor **tensor, tspan_error *error) {
    (void)layout, (void)nbytes, (void)stream, (void)tensor;
    return tsi_gpu_absent(error);
}

int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_keeper *keeper, tspan_error *error) {
    (void)nbytes, (void)data, (void)keeper;
    return tsi_gpu_absent(error);
}

int32_t tsi_gpu_copy(tspan_tensor *source, tspan_tensor *destination, tspan_stream stream,
                     tspan_error *error) {
    (void)source, (void)destination, (void)stream;
    return tsi_gpu_absent(error);
}
