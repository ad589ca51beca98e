#include "memory/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "memory/allocate.h"
#include "memory/shareable.h"
#include "tensorspan_share.h"

static bool is_on_gpu(const tsi_segment *segment) {
    return segment->identity.device_type == TSPAN_CUDA;
}

/* False for GPU memory that was mapped before a fork: it is the parent's. */
static bool is_mapped_here(const tsi_segment *segment) {
    return segment->base && (!is_on_gpu(segment) || segment->generation == tsi_generation);
}

static tsi_segment *segment_new(const tsi_identity *identity, bool recycled) {
    tsi_segment *segment = malloc(sizeof *segment);
    if (segment) {
        *segment = (tsi_segment){.identity = *identity,
                                 .generation = tsi_generation,
                                 .recycled = recycled,
                                 .fd = -1,
                                 .pinned_by = -1,
                                 .references = 1};
    }
    return segment;
}

void tsi_segment_destroy(tsi_segment *segment) {
    if (segment->pinned_by >= 0) {
        tsi_host_unregister(segment->pinned_by, segment->base);
    }
    if (is_mapped_here(segment)) {
        TSI_LOG(TSI_LOG_SHARE, "unmapping the segment at %p", (void *)segment->base);
        if (is_on_gpu(segment)) {
            tsi_vmm_unmap(segment->device_id, segment->base, segment->identity.size);
        } else {
            munmap(segment->base, (size_t)segment->identity.size);
        }
    }
    if (segment->fd >= 0) {
        close(segment->fd);
    }
    free(segment);
}

/* Registers a segment whose mapping gave `status`, or destroys it. */
static int32_t publish(tsi_segment *segment, int32_t status, const char *verb, tsi_segment **out) {
    if (status != TSPAN_OK) {
        tsi_segment_destroy(segment);
        return status;
    }
    TSI_LOG(TSI_LOG_SHARE, "%s a %s segment of %" PRId64 " bytes at %p", verb,
            is_on_gpu(segment) ? "GPU" : "CPU", segment->identity.size, (void *)segment->base);
    tsi_share_lock();
    tsi_registry_add(segment);
    tsi_share_unlock();
    *out = segment;
    return TSPAN_OK;
}

static int32_t allocate(tsi_segment *segment, tspan_error *error) {
    tsi_identity *identity = &segment->identity;
    if (getrandom(&identity->id, sizeof identity->id, 0) != sizeof identity->id) {
        return tsi_fail_errno(error, errno, "cannot draw an id for shared memory");
    }
    if (is_on_gpu(segment)) {
        TSI_TRY(tsi_vmm_create(segment, error));
    } else {
        identity->size = tsi_round_up(identity->size, 4096);
        TSI_TRY(tsi_memfd_create(identity->size, &segment->fd, error));
        TSI_TRY(tsi_memfd_map(segment->fd, identity->size, &segment->base, error));
    }
    return tsi_fd_inode(segment->fd, &segment->inode, error);
}

int32_t tsi_segment_create(int32_t device_type, int32_t device_id, int64_t size, bool recycled,
                           tsi_segment **segment, tspan_error *error) {
    if (size > TSI_MAX_SEGMENT_SIZE) {
        return tsi_fail(error, TSPAN_NO_MEMORY, "cannot share %" PRId64 " bytes", size);
    }
    const tsi_identity identity = {.size = size, .device_type = device_type};
    tsi_segment *created = segment_new(&identity, recycled);
    if (!created) {
        return tsi_fail_memory(error, "a segment");
    }
    created->device_id = device_id;
    return publish(created, allocate(created, error), "created", segment);
}

static int32_t map(tsi_segment *segment, int fd, tspan_error *error) {
    if (is_on_gpu(segment)) {
        return tsi_vmm_import(segment, fd, error);
    }
    TSI_TRY(tsi_memfd_check(fd, segment->identity.size, error));
    return tsi_memfd_map(fd, segment->identity.size, &segment->base, error);
}

bool tsi_segment_matches(const tsi_segment *segment, const tsi_identity *identity, uint64_t inode) {
    return tsi_id_equal(segment->identity.id, identity->id) && segment->inode == inode &&
           segment->identity.size == identity->size &&
           segment->identity.device_type == identity->device_type && is_mapped_here(segment);
}

int32_t tsi_segment_import(const tsi_identity *identity, int fd, bool recycled,
                           tsi_segment **segment, tspan_error *error) {
    uint64_t inode;
    TSI_TRY(tsi_fd_inode(fd, &inode, error));
    tsi_share_lock();
    tsi_segment *known = recycled ? NULL : tsi_registry_find(identity, inode);
    if (known) {
        known->references++;
    }
    tsi_share_unlock();
    if (known) {
        *segment = known;
        return TSPAN_OK;
    }
    tsi_segment *imported = segment_new(identity, recycled);
    if (!imported) {
        return tsi_fail_memory(error, "a segment");
    }
    imported->inode = inode;
    return publish(imported, map(imported, fd, error), "mapped", segment);
}

void tsi_segment_keep_fd(tsi_segment *segment, int fd) {
    int kept = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    const bool affordable = kept >= 0 && tsi_fd_is_affordable(kept);
    tsi_share_lock();
    if (affordable && segment->fd < 0) {
        segment->fd = kept;
        kept = -1;
    }
    tsi_share_unlock();
    if (kept >= 0) {
        close(kept);
    }
    if (!affordable) {
        TSI_LOG(TSI_LOG_SHARE, "short of descriptors: passing on %p will take a copy",
                (void *)segment->base);
    }
}

bool tsi_segment_pin(tsi_segment *segment, int32_t device_id) {
    tsi_share_lock();
    const bool was_pinned = segment->pinned_by >= 0;
    tsi_share_unlock();
    bool is_ours = false;
    if (!was_pinned &&
        !tsi_host_register(device_id, segment->base, segment->identity.size, &is_ours)) {
        TSI_LOG(TSI_LOG_SHARE, "the driver will not pin the segment at %p", (void *)segment->base);
        return false;
    }
    if (is_ours) {
        tsi_share_lock();
        segment->pinned_by = device_id;
        tsi_share_unlock();
    }
    return true;
}

int32_t tsi_segment_clear(tsi_segment *segment, int64_t from, int64_t to, tspan_stream stream,
                          tspan_error *error) {
    if (from >= to) {
        return TSPAN_OK;
    }
    if (is_on_gpu(segment)) {
        const tsi_stream_ref ref = {segment->device_id, segment->base + from, stream};
        return tsi_vmm_clear(ref, to - from, error);
    }
    memset(segment->base + from, 0, (size_t)(to - from));
    return TSPAN_OK;
}

void tsi_segment_drop(tsi_segment *segment) {
    if (--segment->references > 0) {
        return;
    }
    if (segment->lease.end) {
        segment->lease.end(segment);
    } else {
        tsi_registry_remove(segment);
    }
}

void tsi_segment_release(tsi_segment *segment) {
    if (segment) {
        tsi_share_lock();
        tsi_segment_drop(segment);
        tsi_share_unlock();
    }
}

tsi_segment *tsi_segment_of(const tspan_tensor *tensor) {
    const tspan_info *info = &tensor->info;
    if (info->count == 0) {
        return NULL;
    }
    int64_t low, high;
    tsi_layout_span(info, &low, &high);
    const char *first = (const char *)info->data + low;

    tsi_share_lock();
    tsi_segment *segment = tsi_registry_at(first);
    if (segment && segment->fd >= 0 && is_on_gpu(segment) == (info->device_type == TSPAN_CUDA) &&
        high - low <= segment->identity.size - (first - segment->base)) {
        segment->references++;
    } else {
        segment = NULL;
    }
    tsi_share_unlock();
    return segment;
}

static void release_owner(void *segment) {
    tsi_segment_release(segment);
}

int32_t tsi_segment_tensor(tsi_segment *segment, int64_t offset, tspan_buffer layout,
                           tspan_owner owner, tspan_tensor **tensor, tspan_error *error) {
    layout.size = sizeof layout;
    layout.data = segment ? segment->base + offset : NULL;
    owner.size = sizeof owner;
    owner.context = segment;
    owner.release = release_owner;
    TSI_TRY(tsi_tensor_create(&layout, 1, &owner, tensor, error));
    (*tensor)->traits |= TSI_OWN_MEMORY;
    if (segment) {
        tsi_share_lock();
        segment->references++;
        tsi_share_unlock();
    }
    return TSPAN_OK;
}

int32_t tsi_segment_check_device(int32_t device_type, tspan_error *error) {
    if (device_type != TSPAN_CPU && device_type != TSPAN_CUDA) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "%s memory cannot be shared between processes; use \"cpu\" or \"cuda\"",
                        device_type == TSPAN_PINNED ? "pinned" : "managed");
    }
    return TSPAN_OK;
}

static int32_t allocate_shared(tsi_allocator *self, const tsi_allocation *wanted,
                               tspan_tensor **tensor, tspan_error *error) {
    (void)self;
    const tspan_buffer *layout = &wanted->layout;
    const int64_t nbytes = wanted->nbytes;
    const tspan_stream stream = wanted->stream;
    TSI_TRY(tsi_segment_check_device(layout->device_type, error));
    tsi_segment *segment = NULL;
    if (nbytes > 0) {
        TSI_TRY(tsi_segment_create(layout->device_type, layout->device_id, nbytes, false, &segment,
                                   error));
    }
    tspan_tensor *created = NULL;
    int32_t status =
        tsi_segment_tensor(segment, 0, *layout, (tspan_owner){.stream = stream}, &created, error);
    if (status == TSPAN_OK && segment && is_on_gpu(segment)) {
        /* A peer maps the whole segment, and the driver does not promise that it starts as zero. */
        status = tsi_segment_clear(segment, nbytes, segment->identity.size, stream, error);
    }
    tsi_segment_release(segment);
    if (status != TSPAN_OK) {
        tspan_tensor_release(created);
        return status;
    }
    *tensor = created;
    return TSPAN_OK;
}

tsi_allocator tsi_shared_allocator = {allocate_shared};

int32_t tspan_tensor_is_shared(const tspan_tensor *tensor) {
    if (!tensor) {
        return 0;
    }
    if (tensor->info.count == 0) {
        /* It has no address to look up, so its origin decides. */
        return tensor->root->owner.release == release_owner;
    }
    tsi_segment *segment = tsi_segment_of(tensor);
    tsi_segment_release(segment);
    return segment != NULL;
}
