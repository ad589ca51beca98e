/* C functions, made at run time, that call a handler with tagged values. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { FAILURE_NONE, FAILURE_BUSY, FAILURE_KEPT };

struct tspan_ffi_closure {
    tspan_ffi_function *function;
    ffi_closure *trampoline;
    void *address;
    tspan_ffi_handler handler;
    void *context;
    uint32_t flags;
    pthread_t thread;
    atomic_int failure_state;
    tspan_error failure;
};

/* libffi's allocator has a lock and no fork handler, so no fork may begin while a thread is in it.
 */
static pthread_mutex_t allocator_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_allocator(void) {
    pthread_mutex_lock(&allocator_lock);
}

static void unlock_allocator(void) {
    pthread_mutex_unlock(&allocator_lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_allocator, unlock_allocator, unlock_allocator);
}

static void load_arguments(const tspan_ffi_function *function, void **c_arguments,
                           tspan_ffi_value *arguments) {
    for (int32_t i = 0; i < function->info.argument_count; i++) {
        const tsf_place *place = &function->argument_places[i];
        const int32_t type = function->arguments[i].type;
        arguments[i] = tsf_value_load(type, c_arguments[place->index], NULL);
        if (type == TSPAN_FFI_BYTES) {
            arguments[i].type = type; /* also when there are none, at NULL */
            arguments[i].integer =
                tsf_value_load(place->count_type, c_arguments[place->index + 1], NULL).integer;
        }
    }
}

static void store_returned(const tspan_ffi_function *function, tsf_cell cell, void *returned) {
    const ffi_type *type = function->c_result;
    if (tsf_is_widened(type)) {
        const int32_t given = function->returns_status ? TSPAN_FFI_I32 : function->results[0].type;
        *(ffi_sarg *)returned = tsf_value_load(given, &cell, NULL).integer;
    } else if (type != &ffi_type_void) {
        memcpy(returned, &cell, type->size);
    }
}

/* Checks every result before it writes any. */
static int32_t store_results(const tspan_ffi_function *function, const tspan_ffi_value *results,
                             void **c_arguments, tsf_cell *returned, tspan_error *error) {
    const int32_t count = function->info.result_count;
    tsf_cell cells[TSPAN_FFI_MAX_PARAMETERS + 1];
    for (int32_t i = 0; i < count; i++) {
        const tsf_site site = {function, &function->results[i], "result", i, -1, NULL};
        TSF_TRY(tsf_value_store(&results[i], site.parameter->type, &site, &cells[i], error));
    }
    for (int32_t i = 0; i < count; i++) {
        const int32_t index = function->result_places[i].index;
        void *output = index == TSF_RETURNED ? returned : *(void **)c_arguments[index];
        if (output) {
            memcpy(output, &cells[i], tsf_types[function->results[i].type].c_type->size);
        }
    }
    return TSPAN_OK;
}

static int32_t run_handler(const tspan_ffi_closure *closure, void **c_arguments, tsf_cell *returned,
                           tspan_error *error) {
    if ((closure->flags & TSPAN_FFI_THIS_THREAD) &&
        !pthread_equal(closure->thread, pthread_self())) {
        return tsf_fail(error, TSPAN_REFUSED,
                        "a callback was called on another thread than the one that made it, where "
                        "its runtime cannot run");
    }
    const tspan_ffi_function *function = closure->function;
    const tspan_ffi_info *info = &function->info;
    tspan_ffi_value arguments[TSPAN_FFI_MAX_PARAMETERS];
    tspan_ffi_value results[TSPAN_FFI_MAX_PARAMETERS + 1];
    load_arguments(function, c_arguments, arguments);
    memset(results, 0, (size_t)info->result_count * sizeof results[0]);
    error->status = TSPAN_OK;
    error->message[0] = '\0';
    const int32_t status = closure->handler(closure->context, arguments, info->argument_count,
                                            results, info->result_count, error);
    if (status != TSPAN_OK) {
        tsf_error_complete(error, status, info->name);
        return status;
    }
    return store_results(function, results, c_arguments, returned, error);
}

static void report(tspan_ffi_closure *closure, void **c_arguments, const tspan_error *error) {
    int state = FAILURE_NONE;
    if (atomic_compare_exchange_strong(&closure->failure_state, &state, FAILURE_BUSY)) {
        closure->failure = *error;
        atomic_store(&closure->failure_state, FAILURE_KEPT);
    }
    const int32_t index = closure->function->error_index;
    tspan_error *callers = index == TSF_ABSENT ? NULL : *(tspan_error **)c_arguments[index];
    if (callers) {
        *callers = *error;
    }
}

static void enter(ffi_cif *cif, void *returned, void **c_arguments, void *context) {
    (void)cif;
    tspan_ffi_closure *closure = context;
    tspan_error error;
    tsf_cell result = {.i64 = 0};
    const int32_t status = run_handler(closure, c_arguments, &result, &error);
    if (status != TSPAN_OK) {
        report(closure, c_arguments, &error);
    }
    if (closure->function->returns_status) {
        result.i32 = status;
    }
    store_returned(closure->function, result, returned);
}

/* Whatever would have to outlive the handler, or change owners in it, is left out. */
static int32_t check_signature(const tspan_ffi_function *function, tspan_error *error) {
    bool possible = function->array_count == 0;
    for (int32_t i = 0; i < function->info.argument_count; i++) {
        const tspan_ffi_parameter *argument = &function->arguments[i];
        possible &=
            tsf_type_is(argument->type, TSF_CLOSURE_TAKES) && !(argument->flags & TSPAN_FFI_OWNED);
    }
    for (int32_t i = 0; i < function->info.result_count; i++) {
        possible &= tsf_type_is(function->results[i].type, TSF_CLOSURE_GIVES);
    }
    return possible ? TSPAN_OK
                    : tsf_fail(error, TSPAN_REFUSED,
                               "a callback borrows numbers, ptr, str, tensor and u8[], and gives "
                               "numbers and ptr, so it cannot be %s",
                               function->info.signature);
}

static int32_t prepare(tspan_ffi_closure *closure, const char *signature, tspan_error *error) {
    TSF_TRY(tsf_function_new("a callback", signature, "", &closure->function, error));
    TSF_TRY(check_signature(closure->function, error));
    lock_allocator();
    closure->trampoline = ffi_closure_alloc(sizeof(ffi_closure), &closure->address);
    unlock_allocator();
    if (!closure->trampoline) {
        return tsf_fail_memory(error, "a callback's code");
    }
    if (ffi_prep_closure_loc(closure->trampoline, &closure->function->cif, enter, closure,
                             closure->address) != FFI_OK) {
        return tsf_fail(error, TSPAN_REFUSED, "libffi cannot make the callback %s", signature);
    }
    return TSPAN_OK;
}

int32_t tspan_ffi_closure_new(const char *signature, tspan_ffi_handler handler, void *context,
                              uint32_t flags, tspan_ffi_closure **closure, tspan_error *error) {
    if (!signature || !handler || !closure) {
        return tsf_fail_null(error, !signature ? "signature" : !handler ? "handler" : "closure");
    }
    if (flags & ~TSPAN_FFI_THIS_THREAD) {
        return tsf_fail(error, TSPAN_INVALID, "unknown closure flags 0x%x", flags);
    }
    tspan_ffi_closure *made = calloc(1, sizeof *made);
    if (!made) {
        return tsf_fail_memory(error, "a callback");
    }
    made->handler = handler;
    made->context = context;
    made->flags = flags;
    made->thread = pthread_self();
    const int32_t status = prepare(made, signature, error);
    if (status != TSPAN_OK) {
        tspan_ffi_closure_free(made);
        return status;
    }
    *closure = made;
    return TSPAN_OK;
}

void *tspan_ffi_closure_address(const tspan_ffi_closure *closure) {
    return closure ? closure->address : NULL;
}

const tspan_ffi_function *tsf_closure_function(const tspan_ffi_closure *closure) {
    return closure->function;
}

int32_t tspan_ffi_closure_check(tspan_ffi_closure *closure, tspan_error *error) {
    if (!closure) {
        return tsf_fail_null(error, "closure");
    }
    int state = FAILURE_KEPT;
    if (!atomic_compare_exchange_strong(&closure->failure_state, &state, FAILURE_BUSY)) {
        return TSPAN_OK;
    }
    const int32_t status = closure->failure.status;
    if (error) {
        *error = closure->failure;
    }
    atomic_store(&closure->failure_state, FAILURE_NONE);
    return status;
}

void tspan_ffi_closure_free(tspan_ffi_closure *closure) {
    if (!closure) {
        return;
    }
    if (closure->trampoline) {
        lock_allocator();
        ffi_closure_free(closure->trampoline);
        unlock_allocator();
    }
    tspan_ffi_free(closure->function);
    free(closure);
}
