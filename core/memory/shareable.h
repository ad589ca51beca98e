/* The two kinds of shareable memory, as the kernel and the driver give them. */
#ifndef TSI_MEMORY_SHAREABLE_H
#define TSI_MEMORY_SHAREABLE_H

#include "memory/segment.h"

/* ---- memfd.c ---- */

/* A memfd of exactly `size` bytes, sealed against any change of size. */
int32_t tsi_memfd_create(int64_t size, int *fd, tspan_error *error);

/* TSPAN_PROTOCOL unless no access to the first `size` bytes can ever raise SIGBUS. */
int32_t tsi_memfd_check(int fd, int64_t size, tspan_error *error);

int32_t tsi_memfd_map(int fd, int64_t size, char **base, tspan_error *error);

int32_t tsi_fd_inode(int fd, uint64_t *inode, tspan_error *error);

/* Whether this descriptor can stay open without crowding out the application's own. */
bool tsi_fd_is_affordable(int fd);

/* ---- vmm.c, or absent.c in a build without CUDA ---- */

/* Allocates and maps on `device_id`, rounding the size up. Sets the UUID, base and descriptor. */
int32_t tsi_vmm_create(tsi_segment *segment, tspan_error *error);

/* Maps a borrowed descriptor on the GPU with the segment's UUID. Sets the device and base. */
int32_t tsi_vmm_import(tsi_segment *segment, int fd, tspan_error *error);

/* Within a scope: maps pinned host memory near a GPU, rounding the size up. Unlike cuMemFreeHost,
 * unmapping it waits for nothing. False if the driver cannot do this, or has no memory. */
bool tsi_vmm_map_pinned(int32_t device_id, int64_t *size, char **base);

void tsi_vmm_unmap(int32_t device_id, char *base, int64_t size);

/* Page-locks mapped CPU memory for every GPU, in this GPU's context. False if the driver will not.
 * `is_ours` is false if it was registered already; otherwise unregister it before unmapping it. */
bool tsi_host_register(int32_t device_id, char *base, int64_t size, bool *is_ours);
void tsi_host_unregister(int32_t device_id, char *base);

/* Zeroes the GPU memory at `ref.address`, in the order of its stream, which may be any GPU's. */
int32_t tsi_vmm_clear(tsi_stream_ref ref, int64_t bytes, tspan_error *error);

int32_t tsi_vmm_uuid(int32_t device_id, tsi_id *uuid, tspan_error *error);

/* TSPAN_REFUSED: this process sees no such GPU. */
int32_t tsi_vmm_find(tsi_id uuid, int32_t *device_id, tspan_error *error);

#endif
