#include "rig.h"

#include <cuda.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static uint64_t gpus;
static CUcontext contexts[2];
static CUstream side_streams[2];

void require(bool holds, const char *what, const char *detail) {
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

rig_plan rig_start(int argc, char **argv) {
    require(argc == 4, "the arguments", "FIRST_SEED CASES MOST_ITEMS");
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
    gpus = (uint64_t)count;
    return (rig_plan){strtoull(argv[1], NULL, 10), strtoull(argv[2], NULL, 10),
                      strtoll(argv[3], NULL, 10)};
}

void rig_finish(rig_plan plan) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int64_t (*fake_count)(const char *);
    *(void **)&fake_count = dlsym(driver, "fake_cuda_count");
    require(fake_count == NULL || fake_count("misuses") == 0, "the driver", "was misused");
    printf("%" PRIu64 " cases match on %" PRIu64 " GPU(s)\n", plan.cases, gpus);
}

static uint64_t place_count(void) {
    return sizeof places / sizeof *places - 2 + gpus;
}

uint64_t rig_route_count(void) {
    return place_count() * place_count();
}

tspan_stream rig_stream(uint64_t number) {
    return number % 2 ? tspan_stream_from_cuda(side_streams[number / 2 % gpus])
                      : TSPAN_STREAM_UNSPECIFIED;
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

void trial_begin(trial *self, const layout_case *copy, uint64_t route) {
    *self = (trial){.copy = *copy,
                    .from = &places[route % place_count()],
                    .to = &places[route / place_count() % place_count()],
                    .input = malloc((size_t)(copy->source.bytes + 2 * copy->destination.bytes))};
    require(self->input != NULL, "malloc", "out of memory");
    self->before = self->input + copy->source.bytes;
    layout_fill_source(copy, self->input);
    layout_fill(~copy->seed, self->before, copy->destination.bytes);
}

const char *trial_describe(const trial *self) {
    static char text[1200];
    snprintf(text, sizeof text, "%s to %s, %s", self->from->name, self->to->name,
             layout_describe(&self->copy));
    return text;
}

static void load_side(const layout_case *copy, const layout_side *side, const place *where,
                      const char *bytes, void **memory, tspan_tensor **tensor) {
    *memory = allocate(where, (size_t)side->bytes);
    move(where, *memory, bytes, (size_t)side->bytes, false);
    tspan_error error;
    require(layout_wrap(copy, side, *memory, where->label, where->gpu, tensor, &error) == TSPAN_OK,
            "an import", error.message);
}

void trial_load(trial *self) {
    const layout_case *copy = &self->copy;
    load_side(copy, &copy->source, self->from, self->input, &self->source_memory, &self->source);
    load_side(copy, &copy->destination, self->to, self->before, &self->memory, &self->destination);
}

void trial_end(trial *self, bool was_copied) {
    const size_t bytes = (size_t)self->copy.destination.bytes;
    char *found = self->before + bytes;
    if (is_host(self->to)) { /* a non-blocking copy may still be writing there */
        tspan_collect(1);
    }
    move(self->to, found, self->memory, bytes, true);
    if (was_copied) {
        layout_reference(&self->copy, self->input, self->before);
    }
    require(memcmp(found, self->before, bytes) == 0, trial_describe(self),
            was_copied ? "differs from the reference" : "was written");

    tspan_tensor_release(self->source);
    tspan_tensor_release(self->destination);
    require(tspan_collect(1) == 0, trial_describe(self), "left releases waiting");
    deallocate(self->from, self->source_memory);
    deallocate(self->to, self->memory);
    free(self->input);
}
