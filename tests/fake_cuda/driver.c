/* The fake driver's lock, counts, injected failures and start-up. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pid_t initialised_by;
static bool is_in_host_function;

static struct {
    char name[64];
    int64_t value;
} tallies[256];

static struct {
    int64_t calls_left;
    CUresult result;
} failure;

int fake_lock(void) {
    return pthread_mutex_lock(&lock);
}

void fake_unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

static void reset_lock(void) {
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, reset_lock);
}

/* A function is counted under its plain name, whichever version of it cuda.h has picked. */
static int64_t *find_tally(const char *what) {
    const char *version = strstr(what, "_v");
    const size_t length = version ? (size_t)(version - what) : strlen(what);
    size_t i = 0;
    while (tallies[i].name[0] &&
           (strncmp(tallies[i].name, what, length) != 0 || tallies[i].name[length])) {
        if (++i == sizeof tallies / sizeof *tallies) {
            abort();
        }
    }
    if (!tallies[i].name[0]) {
        snprintf(tallies[i].name, sizeof tallies[i].name, "%.*s", (int)length, what);
    }
    return &tallies[i].value;
}

void fake_tally(const char *what, int64_t change) {
    FAKE_LOCK();
    *find_tally(what) += change;
}

int64_t fake_cuda_count(const char *what) {
    FAKE_LOCK();
    return *find_tally(what);
}

CUresult fake_misuse(CUresult result, const char *what) {
    fprintf(stderr, "fake CUDA driver: %s\n", what);
    fake_tally("misuses", 1);
    return result;
}

int64_t fake_cuda_fail_call(int64_t nth, int32_t result) {
    FAKE_LOCK();
    const int64_t left = failure.calls_left;
    failure.calls_left = nth;
    failure.result = (CUresult)result;
    return left;
}

/* Calls that give something back cannot fail in a working driver, and no caller could recover. */
static bool can_fail(const char *function) {
    static const char *const exempt[] = {"Pop", "Destroy", "Free", "Release", "Unmap", "Exchange"};
    for (size_t i = 0; i < sizeof exempt / sizeof *exempt; i++) {
        if (strstr(function, exempt[i])) {
            return false;
        }
    }
    return true;
}

void fake_run_host_function(CUhostFn function, void *argument) {
    is_in_host_function = true;
    function(argument);
    is_in_host_function = false;
}

CUresult fake_begin(const char *function) {
    if (is_in_host_function) {
        return fake_misuse(CUDA_ERROR_NOT_PERMITTED, "a driver call in a host function");
    }
    fake_tally("calls", 1);
    fake_tally(function, 1);
    if (failure.calls_left > 0 && can_fail(function) && --failure.calls_left == 0) {
        return failure.result;
    }
    if (!initialised_by && strcmp(function, "cuInit") == 0) {
        initialised_by = getpid();
    }
    return initialised_by == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuInit(unsigned flags) {
    FAKE_CALL();
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    FAKE_CALL();
    *version = 12090;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
    *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
    *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the fake driver said no";
    return CUDA_SUCCESS;
}
