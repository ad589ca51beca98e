/* Paddle keeps DLPack deleters in one table, keyed by address. An import overwrites the address's
 * entry, and the first of its allocations to end runs that entry, under the table's lock, and
 * erases it. The others end unnoticed.
 *
 * So the loans of an address form a queue, and only the first can end: it is *watched*. The bridge
 * keeps a tensor over each later one, which is thereby *waiting*. When the watched loan has ended,
 * the bridge restores the table's entry by one more import, which it keeps, and watches the next.
 *
 * Lending from a lower address instead would be wrong: Tensor.numpy() reads a whole allocation, and
 * as_strided() counts from its start.
 *
 * The GIL guards everything but `watched`. Any call into Paddle may let another thread in.
 */
#include "loans.h"

#include <stdatomic.h>
#include <stdlib.h>

#define BUCKETS 4096

/* One of Paddle's allocations. */
typedef struct loan {
    paddle_managed managed;
    tspan_info flat;        /* the memory as one axis */
    int64_t length;         /* that axis */
    tspan_tensor *tensor;   /* keeps the memory alive */
    tspan_tensor *trigger;  /* an empty tensor whose release finishes the loan */
    PyObject *keeper;       /* while it waits: a paddle.Tensor of `flat` */
    PyObject *registration; /* the import that has restored the table's entry for it, if any */
    struct queue *queue;    /* NULL until it is in one */
    struct loan *next;
} loan;

/* The loans of one address, oldest first. It lives while it has loans or users. */
typedef struct queue {
    void *address;
    loan *first;
    _Atomic(loan *) watched; /* `first`, or NULL once that has ended */
    int32_t users;
    struct queue *next;
} queue;

/* ---- Queues -------------------------------------------------------------------------------- */

static queue **link_of(const void *address) {
    static queue *buckets[BUCKETS];
    queue **link = &buckets[((uint64_t)(uintptr_t)address * 0x9E3779B97F4A7C15U >> 32) % BUCKETS];
    while (*link && (*link)->address != address) {
        link = &(*link)->next;
    }
    return link;
}

static queue *queue_open(void *address) {
    queue **link = link_of(address);
    if (!*link && !(*link = calloc(1, sizeof **link))) {
        return NULL;
    }
    (*link)->address = address;
    (*link)->users++;
    return *link;
}

static void queue_close(queue *self) {
    if (--self->users == 0 && !self->first) {
        *link_of(self->address) = self->next;
        free(self);
    }
}

static void queue_append(queue *self, loan *added) {
    loan **link = &self->first;
    while (*link) {
        link = &(*link)->next;
    }
    *link = added;
    added->queue = self;
}

/* Paddle's deleter. It only queues the release, which may drop another of Paddle's tensors and
 * would then deadlock. */
static void end_watched(void *context) {
    const loan *ended = atomic_exchange(&((queue *)context)->watched, NULL);
    if (ended) {
        tpy_core->tensor_release_later(ended->trigger);
        tpy_collect_soon();
    }
}

/* Lets the first loan, which has been waiting, end. If Paddle is out of memory it waits on. */
static void watch_first(queue *self) {
    loan *first = self->first;
    first->registration = paddle_wrap(&first->managed, &first->flat);
    if (first->registration) {
        atomic_store(&self->watched, first);
        Py_CLEAR(first->keeper);
    }
    PyErr_Clear();
}

/* ---- Loans --------------------------------------------------------------------------------- */

static void leave_queue(loan *self) {
    queue *left = self->queue;
    left->users++;
    Py_CLEAR(self->registration); /* while none is watched, so that its end is ignored */
    left->first = self->next;
    if (left->first) {
        watch_first(left);
    }
    queue_close(left);
}

static void loan_finish(void *context) {
    loan *self = context;
    if (self->queue) {
        TPY_WITH_EXCEPTION_ASIDE(leave_queue(self));
    }
    tpy_core->tensor_release(self->tensor);
    free(self);
}

static void release_trigger(void *context) {
    tpy_release_with(loan_finish, context);
}

static int64_t bytes_spanned(const tspan_info *info) {
    int64_t low;
    int64_t high;
    tpy_span_of(info, &low, &high);
    return high;
}

/* A loan of the memory that `info` spans, which `holder` keeps alive. It is in no queue yet. */
static int32_t loan_create(queue *line, const tspan_info *info, tspan_tensor *holder,
                           loan **created, tspan_error *error) {
    loan *self = calloc(1, sizeof *self);
    if (!self) {
        return support_fail_memory(error, "a loan to Paddle");
    }
    self->managed = (paddle_managed){.deleter = end_watched, .context = line};
    self->tensor = tpy_core->tensor_retain(holder);
    self->length = bytes_spanned(info) / info->item_size;
    self->flat = (tspan_info){.data = info->data,
                              .shape = &self->length,
                              .ndim = 1,
                              .dtype = info->dtype,
                              .device_type = info->device_type,
                              .device_id = info->device_id,
                              .item_size = info->item_size,
                              .nbytes = self->length * info->item_size};
    const tspan_buffer nothing = {
        .size = sizeof nothing, .ndim = 1, .shape = (const int64_t[]){0}, .dtype = TSPAN_UINT8};
    const tspan_owner owner = {.size = sizeof owner, .context = self, .release = release_trigger};
    const int32_t status = tpy_core->tensor_from_buffer(&nothing, &owner, &self->trigger, error);
    if (status != TSPAN_OK) {
        loan_finish(self);
        return status;
    }
    *created = self;
    return TSPAN_OK;
}

/* ---- Lending an address again -------------------------------------------------------------- */

/* A loan that has not ended and spans all of `info`: a waiting one of its type and device if there
 * is one. */
static loan *find_cover(queue *line, const tspan_info *info, bool *can_be_shared) {
    const int64_t bytes = bytes_spanned(info);
    loan *cover = NULL;
    for (loan *each = line->first; each && !*can_be_shared; each = each->next) {
        const tspan_info *flat = &each->flat;
        if (flat->nbytes >= bytes && (each->keeper || each == atomic_load(&line->watched))) {
            cover = each;
            *can_be_shared = each->keeper && flat->dtype == info->dtype &&
                             flat->device_type == info->device_type &&
                             flat->device_id == info->device_id;
        }
    }
    return cover;
}

/* Queues a waiting loan, and gives a new reference to its keeper. */
static int32_t add_waiting(queue *line, const tspan_info *info, tspan_tensor *holder,
                           PyObject **flat, tspan_error *error) {
    loan *added;
    SUPPORT_TRY(loan_create(line, info, holder, &added, error));
    if (!(added->keeper = paddle_wrap(&added->managed, &added->flat))) {
        TPY_WITH_EXCEPTION_ASIDE(tpy_core->tensor_release(added->trigger));
        return TPY_RAISED;
    }
    *flat = Py_NewRef(added->keeper);
    queue_append(line, added);
    if (line->first == added) { /* the others have finished meanwhile */
        watch_first(line);
    }
    return TSPAN_OK;
}

/* The holder of an earlier loan may be bound to another stream than Paddle will now use. */
static int32_t record_current_stream(tspan_tensor *holder, const tspan_info *info,
                                     tspan_error *error) {
    if (info->device_type == TSPAN_CPU || !paddle.has_cuda) {
        return TSPAN_OK;
    }
    tspan_stream_info current = {.size = sizeof current};
    SUPPORT_TRY(paddle_current_stream(
        info->device_type == TSPAN_CUDA ? info->device_id : TSPAN_ANY_GPU, &current));
    const tspan_request request = {.size = sizeof request,
                                   .device_type = TSPAN_CUDA,
                                   .device_id = current.device_id,
                                   .stream = current.stream,
                                   .stream_context = current.context,
                                   .stream_release = current.release};
    const int32_t status = tpy_core->tensor_record_stream(holder, &request, error);
    if (status != TSPAN_OK && current.release) {
        current.release(current.context);
    }
    return status;
}

/* Makes the paddle.Tensor itself, though not its views, hold `tensor`. Takes `object`. */
static PyObject *attach(PyObject *object, tspan_tensor *tensor) {
    PyObject *name = object ? tpy_name("_tensorspan_source") : NULL;
    PyObject *keeper = name ? tpy_keeper_of(tensor) : NULL;
    if (!keeper || PyObject_SetAttr(object, name, keeper) != 0) {
        Py_CLEAR(object);
    }
    Py_XDECREF(keeper);
    return object;
}

/* A tensor that lies within an earlier loan may have come from it, and hold it. If a loan that
 * waits for that one held the tensor, neither would ever end. So it shares the earlier holder. */
static int32_t lend_again(queue *line, tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    bool can_be_shared = false;
    const loan *cover = find_cover(line, info, &can_be_shared);
    PyObject *flat = can_be_shared ? Py_NewRef(cover->keeper) : NULL;
    tspan_tensor *holder = tpy_core->tensor_retain(cover ? cover->tensor : tensor);

    int32_t status = holder == tensor ? TSPAN_OK : record_current_stream(holder, info, error);
    if (status == TSPAN_OK && !flat) {
        status = add_waiting(line, info, holder, &flat, error);
    }
    if (status == TSPAN_OK) {
        PyObject *shared = paddle_share(flat, info);
        status = tpy_return(holder == tensor ? shared : attach(shared, tensor), object);
    }
    Py_XDECREF(flat);
    tpy_core->tensor_release(holder);
    return status;
}

static int32_t lend_first(queue *line, tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    loan *added;
    SUPPORT_TRY(loan_create(line, info, tensor, &added, error));
    if (line->first || line->users > 1) { /* making the trigger has run a release that lends */
        tpy_core->tensor_release(added->trigger);
        return lend_again(line, tensor, object, error);
    }
    queue_append(line, added);
    atomic_store(&line->watched, added);
    PyObject *wrapped = paddle_wrap(&added->managed, info);
    if (!wrapped && atomic_load(&line->watched) == added) {
        end_watched(line);
    }
    return tpy_return(wrapped, object);
}

int32_t paddle_lend(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    if (info->count == 0) {
        return tpy_return(paddle_make_empty(info), object);
    }
    queue *line = queue_open(info->data);
    if (!line) {
        return support_fail_memory(error, "a loan to Paddle");
    }
    const int32_t status = (line->first ? lend_again : lend_first)(line, tensor, object, error);
    queue_close(line);
    return status;
}
