/* The listed ranges never overlap. A new one replaces those that it meets and grows to cover them,
 * which is sound because its stream is first made to wait for them. */
#include "tensor/pending.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/fork.h"
#include "base/log.h"
#include "tensor/guard.h"

/* The addresses [start, end), as a node of a treap that is sorted by them. */
typedef struct range {
    uintptr_t start;
    uintptr_t end;
    struct range *left;
    struct range *right;
    bool is_listed;
    tsi_hold *hold;
    tspan_tensor *tensor;
} range;

struct tsi_hold {
    atomic_uint references; /* its guard's, and one for each thread that is using `event` */
    uint64_t number;        /* never reused; 0 unless it lists its ranges */
    uint32_t generation;
    tsi_event *event;
    int64_t nbytes;
    int64_t count;
    range ranges[];
};

atomic_size_t tsi_pending_holds;

/* `list_lock` guards the treap and its ranges, and nothing is called under it. `start_lock` is
 * taken first, and keeps other ranges from being listed between a hold's waits and its own listing.
 * The driver calls made under it never wait for the GPU. */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static range *listed;
static uint64_t last_number;

/* The events are the parent's. */
static void after_fork_in_child(void) {
    pthread_mutex_init(&start_lock, NULL);
    pthread_mutex_init(&list_lock, NULL);
    listed = NULL;
    atomic_store(&tsi_pending_holds, 0);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* ---- The treap ----------------------------------------------------------------------------- */

static uint64_t priority_of(const range *node) {
    const uint64_t mixed = (uintptr_t)node * UINT64_C(0x9E3779B97F4A7C15);
    return (mixed ^ mixed >> 32) * UINT64_C(0x9E3779B97F4A7C15);
}

/* All of `low` lies below all of `high`. */
static range *join(range *low, range *high) {
    if (!low || !high) {
        return low ? low : high;
    }
    if (priority_of(low) > priority_of(high)) {
        low->right = join(low->right, high);
        return low;
    }
    high->left = join(low, high->left);
    return high;
}

/* Splits a tree into what lies below `gap` and what lies above. The ranges in between are dropped,
 * and `gap` grows to cover them. */
static void split(range *tree, range *gap, range **low, range **high) {
    range *none;
    if (!tree) {
        *low = *high = NULL;
    } else if (tree->end <= gap->start) {
        *low = tree;
        split(tree->right, gap, &tree->right, high);
    } else if (tree->start >= gap->end) {
        *high = tree;
        split(tree->left, gap, low, &tree->left);
    } else {
        tree->is_listed = false;
        gap->start = tree->start < gap->start ? tree->start : gap->start;
        gap->end = tree->end > gap->end ? tree->end : gap->end;
        split(tree->left, gap, low, &none);
        split(tree->right, gap, &none, high);
    }
}

static void set_listed(range *self, bool is_listed) {
    range *low;
    range *high;
    split(listed, self, &low, &high);
    self->left = self->right = NULL;
    self->is_listed = is_listed;
    listed = join(join(low, is_listed ? self : NULL), high);
}

/* The lowest listed range that meets `sought`. */
static const range *find_first(const range *sought) {
    const range *found = NULL;
    for (const range *node = listed; node;) {
        found = node->end > sought->start ? node : found;
        node = node->end > sought->start ? node->left : node->right;
    }
    return found && found->start < sought->end ? found : NULL;
}

/* ---- Waiting ------------------------------------------------------------------------------- */

static range range_of(const tspan_tensor *tensor) {
    int64_t low;
    int64_t high;
    tsi_layout_span(&tensor->info, &low, &high);
    const uintptr_t data = (uintptr_t)tensor->info.data;
    return (range){.start = data + (uintptr_t)low, .end = data + (uintptr_t)high};
}

static void drop_reference(tsi_hold *hold) {
    if (atomic_fetch_sub_explicit(&hold->references, 1, memory_order_acq_rel) == 1) {
        if (hold->event && hold->generation == tsi_generation) {
            tsi_gpu_mark_release(hold->event);
        }
        free(hold);
    }
}

/* A reference to the first hold that is pending in `sought`, which is left with what follows it. */
static tsi_hold *take_next(range *sought) {
    pthread_mutex_lock(&list_lock);
    const range *found = find_first(sought);
    tsi_hold *hold = found ? found->hold : NULL;
    if (hold) {
        atomic_fetch_add_explicit(&hold->references, 1, memory_order_relaxed);
        sought->start = found->end;
    }
    pthread_mutex_unlock(&list_lock);
    return hold;
}

static int32_t await_hold(const tsi_waiter *waiter, const tsi_hold *hold, tspan_error *error) {
    bool passed;
    TSI_TRY(tsi_gpu_mark_query(hold->event, false, &passed, error));
    if (passed) {
        return TSPAN_OK;
    }
    if (tsi_stream_is_cuda(waiter->ref.stream)) {
        return tsi_gpu_mark_order(waiter->ref, hold->event, error);
    }
    TSI_LOG(TSI_LOG_WAIT, "the host waits for a non-blocking copy");
    void *state = tsi_unlock(waiter->request);
    const int32_t status = tsi_gpu_mark_query(hold->event, true, &passed, error);
    tsi_relock(waiter->request, state);
    return status;
}

int32_t tsi_pending_order(tsi_waiter *waiter, const tspan_tensor *tensor, tspan_error *error) {
    range sought = range_of(tensor);
    int32_t status = TSPAN_OK;
    tsi_hold *hold;
    while (status == TSPAN_OK && sought.start < sought.end && (hold = take_next(&sought))) {
        if (hold->number != waiter->last_hold) {
            status = await_hold(waiter, hold, error);
            waiter->last_hold = status == TSPAN_OK ? hold->number : 0;
        }
        drop_reference(hold);
    }
    return status;
}

/* ---- Holding ------------------------------------------------------------------------------- */

tsi_hold *tsi_hold_create(int64_t capacity) {
    tsi_hold *hold = malloc(sizeof *hold + (size_t)capacity * sizeof *hold->ranges);
    if (hold) {
        *hold = (tsi_hold){.references = 1, .generation = tsi_generation};
    }
    return hold;
}

void tsi_hold_add(tsi_hold *hold, tspan_tensor *tensor) {
    range *added = &hold->ranges[hold->count++];
    *added = range_of(tensor);
    added->hold = hold;
    added->tensor = tspan_tensor_retain(tensor);
    hold->nbytes += (int64_t)(added->end - added->start);
}

static void end_hold(void *context) {
    tsi_hold *hold = context;
    if (hold->number != 0 && hold->generation == tsi_generation) {
        pthread_mutex_lock(&list_lock);
        for (range *each = hold->ranges; each < hold->ranges + hold->count; each++) {
            if (each->is_listed) {
                set_listed(each, false);
            }
        }
        pthread_mutex_unlock(&list_lock);
        atomic_fetch_sub(&tsi_pending_holds, 1);
    }
    for (int64_t i = 0; i < hold->count; i++) {
        tspan_tensor_release(hold->ranges[i].tensor);
    }
    drop_reference(hold);
}

/* With `start_lock` held. */
static int32_t list_hold(tsi_hold *hold, tsi_stream_ref ref, tspan_error *error) {
    tsi_waiter waiter = {.ref = ref};
    for (int64_t i = 0; i < hold->count && tsi_any_pending(); i++) {
        TSI_TRY(tsi_pending_order(&waiter, hold->ranges[i].tensor, error));
    }
    TSI_TRY(tsi_gpu_mark(ref, &hold->event, error));
    hold->number = ++last_number;
    atomic_fetch_add(&tsi_pending_holds, 1);
    pthread_mutex_lock(&list_lock);
    for (int64_t i = 0; i < hold->count; i++) {
        set_listed(&hold->ranges[i], true);
    }
    pthread_mutex_unlock(&list_lock);
    return TSPAN_OK;
}

/* The hold becomes the owner of a tensor, which a guard keeps. That tensor has as many bytes as are
 * held, so that the program is asked to collect when they are many. */
int32_t tsi_hold_start(tsi_hold *hold, tsi_stream_ref ref, tsi_stream_owner *stream_owner,
                       bool lists, tspan_error *error) {
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = 1,
                                 .data = hold,
                                 .shape = &hold->nbytes,
                                 .strides = &(int64_t){0},
                                 .dtype = TSPAN_UINT8};
    const tspan_owner owner = {.size = sizeof owner, .context = hold, .release = end_hold};
    tspan_tensor *holder;
    int32_t status = tsi_tensor_create(&buffer, 1, &owner, &holder, error);
    if (status != TSPAN_OK) {
        end_hold(hold);
        return status;
    }
    if (lists) {
        pthread_mutex_lock(&start_lock);
        status = list_hold(hold, ref, error);
        pthread_mutex_unlock(&start_lock);
    }
    if (status == TSPAN_OK) {
        status = tsi_guard_now(holder, ref, stream_owner, error);
    }
    tspan_tensor_release(holder);
    return status;
}
