#include "handle.h"

#include <pthread.h>
#include <search.h>
#include <stdint.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *open_handles;

static int address_compare(const void *left, const void *right) {
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

bool handle_open(handle *self, void (*destroy)(handle *)) {
    self->destroy = destroy;
    atomic_init(&self->references, 1);
    pthread_mutex_lock(&lock);
    const bool listed = tsearch(self, &open_handles, address_compare) != NULL;
    pthread_mutex_unlock(&lock);
    return listed;
}

bool handle_is_open(const void *object) {
    pthread_mutex_lock(&lock);
    const bool listed = tfind(object, &open_handles, address_compare) != NULL;
    pthread_mutex_unlock(&lock);
    return listed;
}

handle *handle_borrow(void *object, void (*destroy)(handle *)) {
    handle *self = object;
    pthread_mutex_lock(&lock);
    if (tfind(object, &open_handles, address_compare) != NULL && self->destroy == destroy) {
        atomic_fetch_add(&self->references, 1);
    } else {
        self = NULL;
    }
    pthread_mutex_unlock(&lock);
    return self;
}

void handle_return(handle *self) {
    if (atomic_fetch_sub(&self->references, 1) == 1) {
        self->destroy(self);
    }
}

bool handle_close(void *object) {
    pthread_mutex_lock(&lock);
    const bool listed = tdelete(object, &open_handles, address_compare) != NULL;
    pthread_mutex_unlock(&lock);
    if (listed) {
        handle_return(object);
    }
    return listed;
}
