#include "memory/allocate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "stream/order.h"
#include "tensor/release.h"

#define SMALL_PAGE ((uintptr_t)4096)
#define HUGE_PAGE ((size_t)2 << 20)

static bool wants_huge_pages(int64_t nbytes) {
    return (uint64_t)nbytes >= 2 * HUGE_PAGE;
}

/* Faulting in small pages takes longer than the copy that fills them. */
void tsi_advise_huge_pages(void *data, int64_t nbytes) {
    if (wants_huge_pages(nbytes)) {
        const size_t skipped = -(uintptr_t)data % SMALL_PAGE;
        (void)madvise((char *)data + skipped, (size_t)nbytes - skipped, MADV_HUGEPAGE);
    }
}

static int32_t heap_allocate(int64_t nbytes, void **data, tsi_deleter *deleter,
                             tspan_error *error) {
    const size_t alignment = wants_huge_pages(nbytes) ? HUGE_PAGE : TSI_ALIGNMENT;

    /* Unlike aligned_alloc, malloc has a per-thread cache and reuses large blocks whole. */
    char *block = (uint64_t)nbytes < SIZE_MAX / 2 ? malloc((size_t)nbytes + alignment) : NULL;
    if (block == NULL) {
        return tsi_fail(error, TSPAN_NO_MEMORY, "out of memory for %" PRId64 " bytes on the CPU",
                        nbytes);
    }
    *data = block + (-(uintptr_t)block & (alignment - 1));
    *deleter = (tsi_deleter){block, free};
    tsi_advise_huge_pages(*data, nbytes);
    return TSPAN_OK;
}

static int32_t allocate_on_host(const tsi_allocation *wanted, tspan_tensor **tensor,
                                tspan_error *error) {
    tspan_buffer buffer = wanted->layout;
    tsi_deleter deleter;
    TSI_TRY((buffer.device_type == TSPAN_PINNED ? tsi_pinned_allocate : heap_allocate)(
        wanted->nbytes, &buffer.data, &deleter, error));
    const tspan_owner owner = {
        .size = sizeof owner, .context = deleter.context, .release = deleter.release};
    const int32_t status = tsi_tensor_create(&buffer, 1, &owner, tensor, error);
    if (status != TSPAN_OK) {
        deleter.release(deleter.context);
    }
    return status;
}

static int32_t allocate_private(tsi_allocator *self, const tsi_allocation *wanted,
                                tspan_tensor **tensor, tspan_error *error) {
    (void)self;
    if (wanted->nbytes == 0) {
        const tspan_owner nobody = {.size = sizeof nobody, .stream = wanted->stream};
        return tsi_tensor_create(&wanted->layout, 1, &nobody, tensor, error);
    }
    if (wanted->layout.device_type == TSPAN_MANAGED) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "tensorspan reads and writes managed memory but does not allocate it: ask "
                        "for the device \"cuda\", \"pinned\" or \"cpu\"");
    }
    TSI_TRY((wanted->layout.device_type == TSPAN_CUDA ? tsi_gpu_pool_allocate
                                                      : allocate_on_host)(wanted, tensor, error));
    (*tensor)->traits |= TSI_OWN_MEMORY;
    return TSPAN_OK;
}

tsi_allocator tsi_private_allocator = {allocate_private};

bool tsi_reclaim(int failures, const tspan_request *request) {
    if (failures > 2 || (failures == 2 && atomic_load(&tsi_backlog) == 0)) {
        return false;
    }
    void *state = tsi_unlock(request);
    tsi_collect(failures == 2);
    tsi_gpu_pool_trim();
    tsi_relock(request, state);
    return true;
}

int32_t tsi_allocate(tsi_allocator *allocator, const tsi_allocation *wanted,
                     const tspan_request *request, tspan_tensor **tensor, tspan_error *error) {
    int32_t status;
    int failures = 0;
    do {
        status = allocator->allocate(allocator, wanted, tensor, error);
    } while (status == TSPAN_NO_MEMORY && tsi_reclaim(++failures, request));
    return status;
}

int64_t tspan_collect(int32_t wait) {
    const int64_t unfinished = tsi_collect(wait != 0);
    if (wait) {
        tsi_pinned_trim();
    }
    return unfinished;
}
