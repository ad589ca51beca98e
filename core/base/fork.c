#include "base/fork.h"

#include <pthread.h>

uint32_t tsi_generation;

static void count_fork(void) {
    tsi_generation++;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}
