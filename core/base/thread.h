#ifndef TSI_BASE_THREAD_H
#define TSI_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* A number for the calling thread. It is never 0 and, unlike a pthread_t, is not reused. */
uint32_t tsi_thread_id(void);

/* Starts a detached thread. False if the system has none to give. */
bool tsi_thread_start(void *(*run)(void *argument), void *argument);

/* The same for a thread that the caller joins before the core can be unloaded. */
bool tsi_thread_start_joinable(pthread_t *thread, void *(*run)(void *argument), void *argument);

#endif
