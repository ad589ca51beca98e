/* Sends seeded random layouts along every route that involves a GPU, and compares each with the
 * reference loop. It runs on whichever driver it finds, and needs nothing else.
 *
 *     copy_gpu_random FIRST_SEED CASES MOST_ITEMS
 */
#include <cuda.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layouts.h"

typedef struct place {
    const char *name;
    int32_t label;  /* what the tensor says */
    int32_t memory; /* what it is */
    int32_t gpu;
} place;

static const place places[] = {
    {"cuda:0", TSPAN_CUDA, TSPAN_CUDA, 0},        {"cpu", TSPAN_CPU, TSPAN_CPU, 0},
    {"pinned", TSPAN_PINNED, TSPAN_PINNED, 0},    {"pinned as cpu", TSPAN_CPU, TSPAN_PINNED, 0},
    {"managed", TSPAN_MANAGED, TSPAN_MANAGED, 0}, {"cuda:1", TSPAN_CUDA, TSPAN_CUDA, 1},
};

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuDeviceGetCount)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocManaged)                                                                           \
    X(cuMemFree)                                                                                   \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemcpyAsync)                                                                               \
    X(cuStreamCreate)                                                                              \
    X(cuStreamSynchronize)

static struct {
#define MEMBER(name) __typeof__(name) *(name);
    FUNCTIONS(MEMBER)
} cu;

static CUcontext contexts[2];
static CUstream side_streams[2];

static void require(bool holds, const char *what, const char *detail) {
    if (!holds) {
        fprintf(stderr, "%s: %s\n", what, detail);
        exit(EXIT_FAILURE);
    }
}

#define CUDA(call) require(cu.call == CUDA_SUCCESS, #call, "failed")
#define TEXT(name) #name
#define LOAD(name)                                                                                 \
    *(void **)&cu.name = dlsym(driver, TEXT(name));                                                \
    require(cu.name != NULL, #name, "is missing");

/* Returns how many GPUs it will use. */
static int start(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    require(driver != NULL, "libcuda.so.1", "cannot be loaded");
    FUNCTIONS(LOAD)
    int count;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    count = count < 2 ? count : 2;
    for (int gpu = 0; gpu < count; gpu++) {
        CUDA(cuDevicePrimaryCtxRetain(&contexts[gpu], gpu));
        CUDA(cuCtxPushCurrent(contexts[gpu]));
        CUDA(cuStreamCreate(&side_streams[gpu], CU_STREAM_NON_BLOCKING));
        CUDA(cuCtxPopCurrent(NULL));
    }
    return count;
}

/* Of the exact size, so that a sanitizer sees any access beyond it. */
static void *allocate(const place *where, size_t bytes) {
    void *memory = NULL;
    CUDA(cuCtxPushCurrent(contexts[where->gpu]));
    if (where->memory == TSPAN_CUDA) {
        CUDA(cuMemAlloc((CUdeviceptr *)&memory, bytes));
    } else if (where->memory == TSPAN_MANAGED) {
        CUDA(cuMemAllocManaged((CUdeviceptr *)&memory, bytes, CU_MEM_ATTACH_GLOBAL));
    } else if (where->memory == TSPAN_PINNED) {
        CUDA(cuMemHostAlloc(&memory, bytes, 0));
    } else {
        memory = malloc(bytes);
    }
    CUDA(cuCtxPopCurrent(NULL));
    require(memory != NULL, "malloc", "out of memory");
    return memory;
}

static void deallocate(const place *where, void *memory) {
    CUDA(cuCtxPushCurrent(contexts[where->gpu]));
    if (where->memory == TSPAN_PINNED) {
        CUDA(cuMemFreeHost(memory));
    } else if (where->memory == TSPAN_CPU) {
        free(memory);
    } else {
        CUDA(cuMemFree((CUdeviceptr)memory));
    }
    CUDA(cuCtxPopCurrent(NULL));
}

static bool is_host(const place *where) {
    return where->memory == TSPAN_CPU || where->memory == TSPAN_PINNED;
}

/* On the stream to which layout_wrap binds the place's tensors. Only a read waits for it. */
static void move(const place *where, void *to, const void *from, size_t bytes, bool wait) {
    if (is_host(where)) {
        memcpy(to, from, bytes);
        return;
    }
    CUDA(cuCtxPushCurrent(contexts[where->gpu]));
    CUDA(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, NULL));
    if (wait) {
        CUDA(cuStreamSynchronize(NULL));
    }
    CUDA(cuCtxPopCurrent(NULL));
}

static void check_case(const layout_case *copy, const place *from, const place *to,
                       tspan_stream stream) {
    const size_t source_bytes = (size_t)copy->source.bytes;
    const size_t bytes = (size_t)copy->destination.bytes;
    char *input = malloc(source_bytes + 3 * bytes);
    require(input != NULL, "malloc", "out of memory");
    char *before = input + source_bytes;
    char *expected = before + bytes;
    char *found = expected + bytes;
    layout_fill(copy->seed, input, (int64_t)(source_bytes + bytes));
    memcpy(expected, before, bytes);
    layout_reference(copy, input, expected);

    void *source_memory = allocate(from, source_bytes);
    void *memory = allocate(to, bytes);
    move(from, source_memory, input, source_bytes, false);
    move(to, memory, before, bytes, false);

    char route[1200];
    snprintf(route, sizeof route, "%s to %s, %s", from->name, to->name, layout_describe(copy));
    tspan_tensor *source = NULL;
    tspan_tensor *destination = NULL;
    tspan_error error;
    const bool copied =
        !layout_wrap(copy, &copy->source, source_memory, from->label, from->gpu, &source, &error) &&
        !layout_wrap(copy, &copy->destination, memory, to->label, to->gpu, &destination, &error) &&
        !tspan_tensor_copy_into(source, destination, stream, &error);
    require(copied, route, error.message);
    move(to, found, memory, bytes, true);
    require(memcmp(found, expected, bytes) == 0, route, "differs from the reference");

    tspan_tensor_release(source);
    tspan_tensor_release(destination);
    require(tspan_collect(1) == 0, route, "left releases waiting");
    deallocate(from, source_memory);
    deallocate(to, memory);
    free(input);
}

static int64_t draw(uint64_t *state, int64_t count) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)(*state >> 33) % count;
}

static void lay_out(uint64_t *state, const layout_case *copy, bool even, layout_side *side) {
    int32_t order[LAYOUT_MAX_NDIM] = {0};
    for (int32_t i = 1; i < copy->ndim; i++) {
        const int64_t other = draw(state, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    int64_t stride = copy->item_size;
    for (int32_t i = 0; i < copy->ndim; i++) {
        side->strides[order[i]] = draw(state, 8) == 0 ? -stride : stride;
        stride *= copy->shape[order[i]] + (draw(state, 8) == 0 ? (even ? 16 : 1) : 0);
    }
    side->skew = even ? 0 : draw(state, 16) * copy->item_size;
    layout_place(copy, side);
}

/* Few random layouts fill a tile, and fewer still have rows of whole chunks. These do both. */
static void make_transposition(layout_case *copy, int64_t most_items) {
    uint64_t state = copy->seed * UINT64_C(0x9E3779B97F4A7C15);
    const bool even = draw(&state, 2);
    most_items /= (copy->item_size + 15) / 16;
    copy->ndim = 2 + (int32_t)draw(&state, 3);
    copy->count = 1;
    for (int32_t i = 0; i < copy->ndim; i++) {
        const int64_t room = most_items / copy->count;
        const int64_t wanted = 1 + draw(&state, draw(&state, 2) ? 8 : 300);
        int64_t extent = i == copy->ndim - 1 ? room - draw(&state, room / 2 + 1) : wanted;
        extent = extent > room ? room : extent;
        copy->shape[i] = extent < 1 ? 1 : even && extent > 16 ? extent / 16 * 16 : extent;
        copy->count *= copy->shape[i];
    }
    lay_out(&state, copy, even, &copy->source);
    lay_out(&state, copy, even, &copy->destination);
}

int main(int argc, char **argv) {
    require(argc == 4, "usage", "copy_gpu_random FIRST_SEED CASES MOST_ITEMS");
    const uint64_t first = strtoull(argv[1], NULL, 10);
    const uint64_t cases = strtoull(argv[2], NULL, 10);
    const int64_t most_items = strtoll(argv[3], NULL, 10);
    const uint64_t gpus = (uint64_t)start();
    const uint64_t place_count = sizeof places / sizeof *places - 2 + gpus;

    /* The kernels have most cases, so two copies in three stay on one GPU. */
    for (uint64_t seed = first; seed < first + cases; seed++) {
        const uint64_t pair = seed % 3 == 0 ? seed / 3 : 0;
        const uint64_t choice = seed / 3 / (place_count * place_count) + seed % 3;
        layout_case copy;
        layout_random(seed, most_items, &copy);
        if (seed % 3 == 2) {
            make_transposition(&copy, most_items);
        }
        check_case(&copy, &places[pair % place_count], &places[pair / place_count % place_count],
                   choice % 2 ? tspan_stream_from_cuda(side_streams[choice / 2 % gpus])
                              : TSPAN_STREAM_UNSPECIFIED);
    }

    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int64_t (*fake_count)(const char *);
    *(void **)&fake_count = dlsym(driver, "fake_cuda_count");
    require(fake_count == NULL || fake_count("misuses") == 0, "the driver", "was misused");
    printf("%" PRIu64 " cases match on %" PRIu64 " GPU(s)\n", cases, gpus);
    return EXIT_SUCCESS;
}
