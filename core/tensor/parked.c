/* Dead handles that wait for a stream, in one queue for each stream.
 *
 * A stream passes its events in order, so only the first of a queue is ever asked. That makes the
 * cost of a poll independent of how many are parked, and keeps a slow stream from holding up the
 * others. A handle in the wrong queue would only be late: each waits for its own event.
 */
#include <pthread.h>
#include <stdlib.h>

#include "stream/order.h"
#include "tensor/release.h"

enum { BUCKETS = 256 };

typedef struct queue {
    tspan_stream stream;
    int32_t device_id;
    tspan_tensor *first;
    tspan_tensor *last;
    size_t length;
    int users;      /* threads that are in `drain`, and so keep it from being freed */
    bool is_polled; /* one of them is asking the driver about `first`, which is therefore its own */
    struct queue *same_bucket;
    struct queue *previous; /* in the ring of all queues */
    struct queue *next;
} queue;

/* Guards all of the state below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t poll_ended = PTHREAD_COND_INITIALIZER;
static queue *buckets[BUCKETS];
static size_t queue_count;

/* The ring's permanent member. It takes the handles for which no queue could be allocated. */
static queue overflow = {.previous = &overflow, .next = &overflow};
static queue *cursor = &overflow; /* goes round the ring, one queue for each step */
static queue *latest = &overflow; /* where the last handle went: in a loop, the next to pass */

/* The queues are leaked: another thread may have been changing them. */
static void after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&poll_ended, NULL);
    for (int i = 0; queue_count > 0 && i < BUCKETS; i++) {
        buckets[i] = NULL;
    }
    queue_count = 0;
    overflow = (queue){.previous = &overflow, .next = &overflow};
    cursor = latest = &overflow;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static queue **link_to(tspan_stream stream, int32_t device_id) {
    queue **link = &buckets[((uint64_t)stream * UINT64_C(0x9E3779B97F4A7C15) >> 32) % BUCKETS];
    while (*link && ((*link)->stream != stream || (*link)->device_id != device_id)) {
        link = &(*link)->same_bucket;
    }
    return link;
}

static queue *queue_for(const tspan_info *info) {
    queue **link = link_to(info->stream, info->stream_device_id);
    if (!*link && (*link = malloc(sizeof **link))) {
        **link = (queue){.stream = info->stream,
                         .device_id = info->stream_device_id,
                         .previous = overflow.previous,
                         .next = &overflow};
        overflow.previous->next = *link;
        overflow.previous = *link;
        queue_count++;
    }
    return *link ? *link : &overflow;
}

static void free_if_unused(queue *self) {
    if (self == &overflow || self->first || self->users > 0) {
        return;
    }
    *link_to(self->stream, self->device_id) = self->same_bucket;
    self->previous->next = self->next;
    self->next->previous = self->previous;
    cursor = cursor == self ? self->previous : cursor;
    latest = latest == self ? &overflow : latest;
    queue_count--;
    free(self);
}

static void append(queue *self, tspan_tensor *dead) {
    dead->next = NULL;
    *(self->first ? &self->last->next : &self->first) = dead;
    self->last = dead;
    self->length++;
}

void tsi_park(tspan_tensor *dead) {
    atomic_fetch_add(&tsi_backlog, 1);
    pthread_mutex_lock(&lock);
    latest = queue_for(&dead->info);
    append(latest, dead);
    pthread_mutex_unlock(&lock);
}

/* Asks about the first handle, with the lock dropped. False if the queue must go on waiting. */
static bool advance(queue *self, bool wait) {
    tspan_tensor *dead = self->first;
    const bool had_event = dead->event != NULL;
    self->is_polled = true;
    pthread_mutex_unlock(&lock);
    const enum tsi_progress progress = tsi_release_progress(dead, wait);
    pthread_mutex_lock(&lock);
    self->is_polled = false;
    pthread_cond_broadcast(&poll_ended);

    /* One that was parked during a capture gets its event now, which is its stream's newest. */
    const bool goes_to_back = progress == TSI_PENDING && !had_event && dead->event;
    if (progress == TSI_PENDING && !goes_to_back) {
        return false;
    }
    self->first = dead->next;
    self->length--;
    if (goes_to_back) {
        append(self, dead);
        return true;
    }
    tsi_finish_begin();
    pthread_mutex_unlock(&lock);
    tsi_finish(dead, progress, wait);
    pthread_mutex_lock(&lock);
    return true;
}

/* Finishes the handles at the front that have passed, and returns the next queue of the ring. The
 * lock is held on entry and on return, but not in between. */
static queue *drain(queue *self, bool wait) {
    self->users++;
    for (size_t left = self->length; left > 0; left--) {
        while (wait && self->is_polled) {
            pthread_cond_wait(&poll_ended, &lock);
        }
        if (!self->first || self->is_polled || !advance(self, wait)) {
            break;
        }
    }
    self->users--;
    queue *next = self->next;
    free_if_unused(self);
    return next;
}

void tsi_parked_step(void) {
    pthread_mutex_lock(&lock);
    drain(latest, false);
    cursor = cursor->next == &overflow && !overflow.first ? overflow.next : cursor->next;
    if (cursor != latest) {
        drain(cursor, false);
    }
    pthread_mutex_unlock(&lock);
}

/* New queues join at the end, so the count bounds a sweep that other threads keep extending. */
void tsi_parked_sweep(bool wait) {
    pthread_mutex_lock(&lock);
    size_t left = queue_count;
    for (queue *each = drain(&overflow, wait); each != &overflow && left > 0; left--) {
        each = drain(each, wait);
    }
    pthread_mutex_unlock(&lock);
}
