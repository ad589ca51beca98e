/* Which addresses the fake driver knows, and memory for tests. */
#include <stdlib.h>
#include <string.h>

#include "internal.h"
#include "tensorspan.h"

typedef struct node {
    fake_range range;
    uint64_t id;
    struct node *next;
} node;

static node *ranges;

void fake_range_add(fake_range range) {
    FAKE_LOCK();
    node *fresh = malloc(sizeof *fresh);
    static uint64_t last_id;
    *fresh = (node){range, ++last_id, ranges};
    ranges = fresh;
}

void fake_range_remove(const void *base) {
    FAKE_LOCK();
    for (node **link = &ranges; *link; link = &(*link)->next) {
        node *found = *link;
        if (found->range.base == base) {
            *link = found->next;
            free(found);
            return;
        }
    }
    fake_misuse(CUDA_ERROR_INVALID_VALUE, "freed memory that was not allocated");
}

fake_range *fake_range_find(const void *address) {
    FAKE_LOCK();
    for (node *each = ranges; each; each = each->next) {
        if ((uintptr_t)address - (uintptr_t)each->range.base < each->range.size) {
            return &each->range;
        }
    }
    return NULL;
}

uint64_t fake_range_id(const void *address) {
    FAKE_LOCK();
    const node *found = (const node *)fake_range_find(address);
    return found ? found->id : 0;
}

void *fake_cuda_alloc(int32_t gpu, int32_t device_type, int64_t bytes) {
    void *memory;
    if (posix_memalign(&memory, 256, (size_t)bytes) != 0) {
        return NULL;
    }
    memset(memory, 0, (size_t)bytes);
    fake_range_add((fake_range){memory, (size_t)bytes, gpu, device_type, fake_primary(gpu), 0});
    fake_tally("allocations", 1);
    return memory;
}

void fake_cuda_free(void *address) {
    fake_range_remove(address);
    fake_tally("allocations", -1);
    free(address);
}

int32_t fake_cuda_can_reach(int32_t gpu, const void *address) {
    FAKE_LOCK();
    const fake_range *range = fake_range_find(address);
    return range && (range->context || (range->peers >> gpu & 1) ||
                     (range->device_type == TSPAN_CUDA && range->gpu == gpu));
}

static CUresult get_attribute(CUpointer_attribute attribute, void *value, CUdeviceptr address) {
    static const fake_range unknown = {.gpu = -2};
    const fake_range *found = fake_range_find((void *)(uintptr_t)address);
    const fake_range *range = found ? found : &unknown;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = range->context;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !found                               ? 0
                             : range->device_type == TSPAN_PINNED ? CU_MEMORYTYPE_HOST
                                                                  : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = range->device_type == TSPAN_MANAGED;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = range->gpu;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = found ? address : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = fake_range_id((void *)(uintptr_t)address);
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(void **)value = range->base;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range->size;
        return CUDA_SUCCESS;
    default:
        return fake_misuse(CUDA_ERROR_NOT_SUPPORTED, "a pointer attribute that it does not model");
    }
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    FAKE_CALL();
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < count && result == CUDA_SUCCESS; i++) {
        result = get_attribute(attributes[i], values[i], address);
    }
    return result;
}
