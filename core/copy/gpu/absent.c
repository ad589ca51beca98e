#include "copy/gpu/entry.h"

int32_t tsi_device_allocate(tsi_site site, int64_t nbytes, void **data, tsi_keeper *keeper,
                            uint32_t *flags, tspan_error *error) {
    (void)site, (void)nbytes, (void)data, (void)keeper, (void)flags;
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
