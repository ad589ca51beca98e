/* Stands in for the files of this folder that need CUDA, in a build without it. */
#include "memory/allocate.h"
#include "memory/shareable.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int32_t tsi_gpu_pool_allocate(const tsi_allocation *wanted, tspan_tensor **tensor,
                              tspan_error *error) {
    return tsi_gpu_absent(error);
}

void tsi_gpu_pool_trim(void) {
}

int32_t tsi_pinned_allocate(int64_t nbytes, void **data, tsi_deleter *deleter, tspan_error *error) {
    return tsi_gpu_absent(error);
}

void tsi_pinned_trim(void) {
}

int32_t tsi_vmm_create(tsi_segment *segment, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_vmm_import(tsi_segment *segment, int fd, tspan_error *error) {
    return tsi_gpu_absent(error);
}

void tsi_vmm_unmap(int32_t device_id, char *base, int64_t size) {
}

bool tsi_host_register(int32_t device_id, char *base, int64_t size, bool *is_ours) {
    return false;
}

void tsi_host_unregister(int32_t device_id, char *base) {
}

int32_t tsi_vmm_clear(tsi_stream_ref ref, int64_t bytes, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_vmm_uuid(int32_t device_id, tsi_id *uuid, tspan_error *error) {
    return tsi_gpu_absent(error);
}

int32_t tsi_vmm_find(tsi_id uuid, int32_t *device_id, tspan_error *error) {
    return tsi_gpu_absent(error);
}
