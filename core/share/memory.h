/* The two kinds of shareable memory, as the kernel and the driver give them. */
#ifndef TSI_SHARE_MEMORY_H
#define TSI_SHARE_MEMORY_H

#include "share/segment.h"

/* ---- memfd.c ---- */

/* A memfd of exactly `size` bytes, sealed against any change of size. */
int32_t tsi_memfd_create(int64_t size, int *fd, tspan_error *error);

/* TSPAN_PROTOCOL unless no access to the first `size` bytes can ever raise SIGBUS. */
int32_t tsi_memfd_check(int fd, int64_t size, tspan_error *error);

int32_t tsi_memfd_map(int fd, int64_t size, char **base, tspan_error *error);

int32_t tsi_fd_inode(int fd, uint64_t *inode, tspan_error *error);

/* Whether this descriptor can stay open without crowding out the application's own. */
bool tsi_fd_is_affordable(int fd);

/* ---- vmm.c, or vmm_absent.c in a build without CUDA ---- */

/* Allocates and maps on `device_id`, rounding the size up. Sets the UUID, base and descriptor. */
int32_t tsi_vmm_create(tsi_segment *segment, tspan_error *error);

/* Maps a borrowed descriptor on the GPU with the segment's UUID. Sets the device and base. */
int32_t tsi_vmm_import(tsi_segment *segment, int fd, tspan_error *error);

void tsi_vmm_unmap(const tsi_segment *segment);

int32_t tsi_vmm_clear(tsi_site site, int64_t bytes, tspan_error *error);

int32_t tsi_vmm_uuid(int32_t device_id, tsi_id *uuid, tspan_error *error);

/* TSPAN_REFUSED: this process sees no such GPU. */
int32_t tsi_vmm_find(tsi_id uuid, int32_t *device_id, tspan_error *error);

#endif
