/* Stands in for vmm.c in a build without CUDA. */
#include "share/memory.h"

int32_t tsi_vmm_create(tsi_segment *segment, tspan_error *error) {
    (void)segment;
    return tsi_gpu_absent(error);
}

int32_t tsi_vmm_import(tsi_segment *segment, int fd, tspan_error *error) {
    (void)segment, (void)fd;
    return tsi_gpu_absent(error);
}

void tsi_vmm_unmap(const tsi_segment *segment) {
    (void)segment;
}

int32_t tsi_vmm_clear(tsi_site site, int64_t bytes, tspan_error *error) {
    (void)site, (void)bytes;
    return tsi_gpu_absent(error);
}

int32_t tsi_vmm_uuid(int32_t device_id, tsi_id *uuid, tspan_error *error) {
    (void)device_id, (void)uuid;
    return tsi_gpu_absent(error);
}

int32_t tsi_vmm_find(tsi_id uuid, int32_t *device_id, tspan_error *error) {
    (void)uuid, (void)device_id;
    return tsi_gpu_absent(error);
}
