#include "copy/copy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "copy/gpu/entry.h"

#define HUGE_PAGE ((size_t)2 << 20)

static int32_t host_allocate(int64_t nbytes, void **data, tsi_keeper *keeper, tspan_error *error) {
    /* Faulting in small pages takes longer than the copy that fills them. */
    const bool huge = (uint64_t)nbytes >= 2 * HUGE_PAGE;
    const size_t alignment = huge ? HUGE_PAGE : TSI_ALIGNMENT;

    /* Unlike aligned_alloc, malloc has a per-thread cache and reuses large blocks whole. */
    char *block = (uint64_t)nbytes < SIZE_MAX / 2 ? malloc((size_t)nbytes + alignment) : NULL;
    if (block == NULL) {
        return tsi_fail(error, TSPAN_NO_MEMORY, "out of memory for %" PRId64 " bytes on the CPU",
                        nbytes);
    }
    *data = block + (-(uintptr_t)block & (alignment - 1));
    *keeper = (tsi_keeper){block, free};
    if (huge) {
        (void)madvise(*data, (size_t)nbytes, MADV_HUGEPAGE); /* only advice */
    }
    return TSPAN_OK;
}

int32_t tsi_allocate(const tspan_buffer *layout, int64_t nbytes, tspan_stream stream,
                     tspan_tensor **tensor, tspan_error *error) {
    tspan_buffer buffer = *layout;
    tspan_owner owner = {.size = sizeof owner, .stream = stream};
    tsi_keeper keeper;
    buffer.strides = NULL;

    switch (layout->device_type) {
    case TSPAN_CUDA:
        return tsi_device_allocate(&buffer, nbytes, stream, tensor, error);
    case TSPAN_PINNED:
        TSI_TRY(tsi_pinned_allocate(nbytes, &buffer.data, &keeper, error));
        break;
    case TSPAN_MANAGED:
        return tsi_fail(error, TSPAN_REFUSED,
                        "tensorspan reads and writes managed memory but does not allocate it: ask "
                        "for the device \"cuda\", \"pinned\" or \"cpu\"");
    default:
        TSI_TRY(host_allocate(nbytes, &buffer.data, &keeper, error));
    }

    owner.context = keeper.context;
    owner.release = keeper.release;
    const int32_t status = tsi_tensor_create(&buffer, 1, &owner, tensor, error);
    if (status != TSPAN_OK) {
        keeper.release(keeper.context);
    }
    return status;
}
