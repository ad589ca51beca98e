#include "loans.h"

#include <pthread.h>
#include <stdlib.h>

#define BUCKETS 4096

/* An address that Paddle's table has a deleter for. Freed only under the GIL. */
typedef struct loan {
    DLManagedTensorVersioned outer; /* what Paddle has */
    DLManagedTensorVersioned *inner;
    tspan_tensor *tensor;
    const tspan_info *info; /* the tensor's */
    tspan_tensor *trigger;  /* an empty tensor whose release frees the loan */
    PyObject *borrowers[2]; /* weak references to Paddle tensors over the loan */
    struct loan *next;
} loan;

/* Guards the chains, and is never held across a call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static loan *buckets[BUCKETS];

static loan **link_of(const void *address) {
    loan **link = &buckets[((uint64_t)(uintptr_t)address * 0x9E3779B97F4A7C15U >> 32) % BUCKETS];
    while (*link && (*link)->info->data != address) {
        link = &(*link)->next;
    }
    return link;
}

static loan *loan_find(const void *address) {
    pthread_mutex_lock(&lock);
    loan *found = *link_of(address);
    pthread_mutex_unlock(&lock);
    return found;
}

/* False if the address has a loan already. */
static bool loan_insert(loan *self) {
    pthread_mutex_lock(&lock);
    loan **link = link_of(self->info->data);
    bool vacant = *link == NULL;
    if (vacant) {
        *link = self;
    }
    pthread_mutex_unlock(&lock);
    return vacant;
}

/* Paddle's deleter. */
static void loan_end(DLManagedTensorVersioned *outer) {
    loan *self = outer->manager_ctx;
    pthread_mutex_lock(&lock);
    *link_of(self->info->data) = self->next;
    pthread_mutex_unlock(&lock);
    tpy_core->tensor_release_later(self->trigger);
    tpy_collect_soon();
}

static void loan_free(void *context) {
    loan *self = context;
    Py_XDECREF(self->borrowers[0]);
    Py_XDECREF(self->borrowers[1]);
    self->inner->deleter(self->inner);
    tpy_core->tensor_release(self->tensor);
    free(self);
}

static void loan_release(void *self) {
    tpy_release_with(loan_free, self);
}

static int32_t loan_create(tspan_tensor *tensor, loan **created, tspan_error *error) {
    loan *self = calloc(1, sizeof *self);
    if (!self) {
        return support_fail_memory(error, "a loan to Paddle");
    }
    int32_t status = tpy_core->tensor_to_dlpack(tensor, NULL, &self->inner, error);
    if (status != TSPAN_OK) {
        free(self);
        return status;
    }
    const tspan_buffer nothing = {
        .size = sizeof nothing, .ndim = 1, .shape = (const int64_t[]){0}, .dtype = TSPAN_UINT8};
    const tspan_owner owner = {.size = sizeof owner, .context = self, .release = loan_release};
    status = tpy_core->tensor_from_buffer(&nothing, &owner, &self->trigger, error);
    if (status != TSPAN_OK) {
        loan_free(self);
        return status;
    }
    self->tensor = tpy_core->tensor_retain(tensor);
    self->info = tpy_core->tensor_info(tensor);
    self->outer = *self->inner;
    self->outer.manager_ctx = self; /* Paddle skips the deleter if this is NULL */
    self->outer.deleter = loan_end;
    *created = self;
    return TSPAN_OK;
}

/* Remembers a Paddle tensor over an address's loan, if it still has one. A missing borrower only
 * means that a later export takes another way. */
static void add_borrower(const void *address, int slot, PyObject *object) {
    PyObject *reference = PyWeakref_NewRef(object, NULL);
    loan *self = reference ? loan_find(address) : NULL;
    if (self) {
        PyObject *replaced = self->borrowers[slot];
        self->borrowers[slot] = reference;
        reference = replaced;
    }
    Py_XDECREF(reference);
    PyErr_Clear();
}

static int64_t span_bytes(const tspan_info *info) {
    int64_t low;
    int64_t high;
    tpy_span_of(info, &low, &high);
    return high;
}

/* A live Paddle tensor whose allocation is a loan that covers `info`, or NULL. */
static PyObject *find_borrower(const DLPackExchangeAPI *exchange, const tspan_info *info) {
    for (int slot = 0; slot < 2; slot++) {
        const loan *self = loan_find(info->data);
        if (!self || self->info->dtype != info->dtype || self->info->stream != info->stream ||
            self->info->device_type != info->device_type ||
            span_bytes(self->info) < span_bytes(info)) {
            return NULL;
        }
        PyObject *borrower =
            self->borrowers[slot] ? PyObject_CallNoArgs(self->borrowers[slot]) : NULL;
        /* Its user may have given it other memory since. */
        DLTensor now;
        if (borrower && borrower != Py_None &&
            exchange->dltensor_from_py_object_no_sync(borrower, &now) == 0 &&
            now.data == info->data && now.dtype.code == (info->dtype & 0xFFU) &&
            now.dtype.bits == info->item_size * 8) {
            return borrower;
        }
        Py_XDECREF(borrower);
        PyErr_Clear();
    }
    return NULL;
}

/* A view with `info`'s layout of a Paddle tensor that starts at its address. Takes `base`. */
static PyObject *take_view(PyObject *base, const tspan_info *info) {
    int64_t strides[TSPAN_MAX_NDIM];
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        strides[axis] = info->strides[axis] / info->item_size;
    }
    PyObject *view =
        base ? PyObject_CallMethod(base, "as_strided", "NN", tpy_tuple_of(info->shape, info->ndim),
                                   tpy_tuple_of(strides, info->ndim))
             : NULL;
    Py_XDECREF(base);
    return view;
}

/* The bytes that a host tensor spans, as a NumPy array that holds it. */
static int32_t export_span(tspan_tensor *tensor, void **array, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    const int64_t length = span_bytes(info);
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = 1,
                                 .data = info->data,
                                 .shape = &length,
                                 .dtype = TSPAN_UINT8};
    const tspan_owner owner = {
        .size = sizeof owner, .context = tensor, .release = tpy_release_tensor};
    tspan_bridge *numpy;
    tspan_tensor *span;
    int32_t status = tpy_core->bridge_open("numpy", &numpy, error);
    if (status == TSPAN_OK) {
        status = tpy_core->tensor_from_buffer(&buffer, &owner, &span, error);
    }
    if (status == TSPAN_OK) {
        tpy_core->tensor_retain(tensor);
        status = tpy_core->bridge_export(numpy, span, NULL, array, error);
        tpy_core->tensor_release(span);
    }
    return status;
}

/* Paddle can end a chain of views in these types, but takes no view of them. */
static bool has_no_views(tspan_dtype dtype) {
    return dtype == TSPAN_UINT32 || dtype == TSPAN_UINT64;
}

/* Takes `base`. */
static PyObject *take_as_type(PyObject *base, PyObject *paddle, const char *name) {
    PyObject *view =
        base ? PyObject_CallMethod(base, "view", "N", tpy_get_path(paddle, name)) : NULL;
    Py_XDECREF(base);
    return view;
}

/* Paddle's one other way to borrow memory, which has no table but is for the CPU only. */
static int32_t lend_through_numpy(tspan_tensor *tensor, void **object, tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    char name[TSPAN_NAME_SIZE];
    void *array = NULL;
    int32_t status = tpy_core->dtype_name(info->dtype, name, error);
    if (status != TSPAN_OK || (status = export_span(tensor, &array, error)) != TSPAN_OK) {
        return status;
    }
    PyObject *paddle = PyImport_ImportModule("paddle");
    PyObject *make = tpy_get(paddle, "Tensor");
    PyObject *bytes = NULL;
    if (make) {
        bytes = tpy_call_keywords(make, Py_BuildValue("{sOsNsO}", "value", array, "place",
                                                      tpy_call_method(paddle, "CPUPlace"),
                                                      "zero_copy", Py_True));
    }
    bool by_signed = has_no_views(info->dtype); /* "uint32" by way of "int32" */
    PyObject *view = take_view(take_as_type(bytes, paddle, by_signed ? name + 1 : name), info);
    if (by_signed) {
        view = take_as_type(view, paddle, name);
    }
    Py_XDECREF(make);
    Py_XDECREF(paddle);
    Py_DECREF((PyObject *)array);
    return tpy_return(view, object);
}

static int32_t lend_again(const DLPackExchangeAPI *exchange, tspan_tensor *tensor, void **object,
                          tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    PyObject *borrower = has_no_views(info->dtype) ? NULL : find_borrower(exchange, info);
    if (borrower) {
        int32_t status = tpy_return(take_view(tpy_call_method(borrower, "detach"), info), object);
        if (status == TSPAN_OK) {
            add_borrower(info->data, 0, borrower);
            add_borrower(info->data, 1, *object);
        }
        Py_DECREF(borrower);
        return status;
    }
    if (info->device_type != TSPAN_CUDA) {
        return lend_through_numpy(tensor, object, error);
    }
    return support_fail(
        error, TSPAN_REFUSED,
        "Paddle still has an earlier tensor at this address, and cannot borrow one GPU "
        "address twice; drop that tensor and its views, or pass copy=True");
}

/* An empty tensor has no memory to hold, and all of them have one address. */
static int32_t lend_empty(const DLPackExchangeAPI *exchange, tspan_tensor *tensor, void **object,
                          tspan_error *error) {
    static DLManagedTensorVersioned unowned; /* Paddle reads its manager_ctx later */
    DLManagedTensorVersioned *managed;
    int32_t status = tpy_core->tensor_to_dlpack(tensor, NULL, &managed, error);
    if (status != TSPAN_OK) {
        return status;
    }
    unowned.version = managed->version;
    unowned.dl_tensor = managed->dl_tensor;
    void *result = NULL;
    bool failed = exchange->managed_tensor_to_py_object_no_sync(&unowned, &result) != 0;
    managed->deleter(managed);
    return tpy_return(failed ? NULL : result, object);
}

int32_t paddle_lend(const DLPackExchangeAPI *exchange, tspan_tensor *tensor, void **object,
                    tspan_error *error) {
    const tspan_info *info = tpy_core->tensor_info(tensor);
    if (info->count == 0) {
        return lend_empty(exchange, tensor, object, error);
    }
    loan *self;
    int32_t status = loan_create(tensor, &self, error);
    if (status != TSPAN_OK) {
        return status;
    }
    if (!loan_insert(self)) {
        tpy_core->tensor_release(self->trigger);
        return lend_again(exchange, tensor, object, error);
    }
    status = tpy_exchange_wrap(exchange, &self->outer, object);
    if (status == TSPAN_OK) {
        add_borrower(info->data, 0, *object);
    }
    return status;
}
