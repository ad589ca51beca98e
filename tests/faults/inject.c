#include "inject.h"

#include <cuda.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fake_cuda.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static _Atomic int64_t calls_left[FAULT_KINDS];

void fault_arm(enum fault kind, int64_t nth) {
    if (kind == FAULT_DRIVER_CALL) {
        fake_cuda_fail_call(nth, CUDA_ERROR_UNKNOWN);
    }
    calls_left[kind] = nth;
}

bool fault_disarm(enum fault kind) {
    const int64_t left = atomic_exchange(&calls_left[kind], 0);
    return (kind == FAULT_DRIVER_CALL ? fake_cuda_fail_call(0, 0) : left) <= 0;
}

static bool fails(enum fault kind) {
    if (calls_left[kind] <= 0 || --calls_left[kind] != 0) {
        return false;
    }
    errno = kind == FAULT_ALLOCATION ? ENOMEM : EIO;
    return true;
}

/* A set and not a count, because the library also frees what libc has allocated. */
static _Atomic(void *) blocks[4096];
static _Atomic int64_t mapped_pages;

static bool replace_block(void *old, void *fresh) {
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        void *expected = old;
        if (blocks[i] == old && atomic_compare_exchange_strong(&blocks[i], &expected, fresh)) {
            return true;
        }
    }
    return false;
}

static void *remember(void *block) {
    if (block && !replace_block(NULL, block)) {
        abort();
    }
    return block;
}

void *__real_malloc(size_t);
void *__real_calloc(size_t, size_t);
void *__real_realloc(void *, size_t);
void *__real_aligned_alloc(size_t, size_t);
int __real_posix_memalign(void **, size_t, size_t);
void __real_free(void *);

void *__wrap_malloc(size_t size) {
    return fails(FAULT_ALLOCATION) ? NULL : remember(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails(FAULT_ALLOCATION) ? NULL : remember(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size) {
    if (fails(FAULT_ALLOCATION)) {
        return NULL;
    }
    replace_block(block, NULL);
    return remember(__real_realloc(block, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return fails(FAULT_ALLOCATION) ? NULL : remember(__real_aligned_alloc(alignment, size));
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    const int code =
        fails(FAULT_ALLOCATION) ? ENOMEM : __real_posix_memalign(block, alignment, size);
    remember(code == 0 ? *block : NULL);
    return code;
}

void __wrap_free(void *block) {
    replace_block(block, NULL);
    __real_free(block);
}

/* Each of these takes at most six integers or pointers, which travel in registers. */
#define WRAP(name)                                                                                 \
    long __real_##name(long, long, long, long, long, long);                                        \
    long __wrap_##name(long a, long b, long c, long d, long e, long f) {                           \
        return fails(FAULT_SYSTEM_CALL) ? -1 : __real_##name(a, b, c, d, e, f);                    \
    }

SYSTEM_CALLS

void *__real_mmap(void *, size_t, int, int, int, off_t);
int __real_munmap(void *, size_t);
void *__real_dlopen(const char *, int);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static int64_t pages_in(size_t size) {
    return ((int64_t)size + getpagesize() - 1) / getpagesize();
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    void *mapping = fails(FAULT_SYSTEM_CALL)
                        ? MAP_FAILED
                        : __real_mmap(address, size, protection, flags, fd, offset);
    mapped_pages += mapping == MAP_FAILED || (flags & MAP_FIXED) ? 0 : pages_in(size);
    return mapping;
}

int __wrap_munmap(void *address, size_t size) {
    mapped_pages -= pages_in(size);
    return __real_munmap(address, size);
}

void *__wrap_dlopen(const char *path, int flags) {
    return __real_dlopen(fails(FAULT_SYSTEM_CALL) ? "/dev/null" : path, flags);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    return fails(FAULT_SYSTEM_CALL) ? EAGAIN
                                    : __real_pthread_create(thread, attributes, start, argument);
}

const char *const resource_names[] = {"heap blocks", "descriptors", "mapped pages",
                                      "driver allocations", "driver events"};

void count_resources(int64_t counts[RESOURCE_KINDS]) {
    counts[0] = counts[1] = 0;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        counts[0] += blocks[i] != NULL;
    }
    for (int fd = 0; fd < 128; fd++) {
        counts[1] += fcntl(fd, F_GETFD) >= 0;
    }
    counts[2] = mapped_pages;
    counts[3] = fake_cuda_count("allocations");
    counts[4] = fake_cuda_count("events");
}
