#include "shortage.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef void *thread_main(void *argument);

/* The linker also wraps what a sanitizer's library refers to, and refuses hidden names for that. */
#pragma GCC visibility push(default)
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, thread_main *, void *);
int __wrap_pthread_create(pthread_t *, const pthread_attr_t *, thread_main *, void *);
#pragma GCC visibility pop

static _Atomic int64_t blocks_left = INT64_MAX;
static _Atomic int64_t threads_left = INT64_MAX;
static _Atomic int64_t refusals;
static _Atomic int64_t threads_started;

static bool grant(_Atomic int64_t *left) {
    const bool granted = (*left)-- > 0;
    refusals += !granted;
    return granted;
}

void *__wrap_malloc(size_t size) {
    return grant(&blocks_left) ? __real_malloc(size) : NULL;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, thread_main *start,
                          void *argument) {
    if (!grant(&threads_left)) {
        return EAGAIN;
    }
    threads_started++;
    return __real_pthread_create(thread, attributes, start, argument);
}

void shortage_grant_blocks(int64_t count) {
    blocks_left = count;
}

void shortage_grant_threads(int64_t count) {
    threads_left = count;
}

int64_t shortage_end(void) {
    blocks_left = threads_left = INT64_MAX;
    return atomic_exchange(&refusals, 0);
}

int64_t shortage_threads_started(void) {
    return threads_started;
}
