#include "model.h"

#include <pthread.h>
#include <stdio.h>

/* The process has one environment. If the host made it first, its logging settings stand. */
static int32_t environment_get(OrtEnv **result, tspan_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static OrtEnv *environment;
    OrtStatus *failure = NULL;
    pthread_mutex_lock(&lock);
    if (environment == NULL) {
        failure = ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "tensorspan", &environment);
    }
    *result = environment;
    pthread_mutex_unlock(&lock);
    return runtime_check(failure, "start", error);
}

static int32_t session_open(const char *path, int32_t threads, OrtSession **session,
                            tspan_error *error) {
    OrtEnv *environment = NULL;
    OrtSessionOptions *options = NULL;
    SUPPORT_TRY(environment_get(&environment, error));
    OrtStatus *result = ort->CreateSessionOptions(&options);
    if (result == NULL) {
        /* Failures come back as errors, so nothing needs printing. */
        result = ort->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL);
    }
    if (result == NULL) {
        result = ort->SetIntraOpNumThreads(options, threads);
    }
    if (result == NULL) {
        result = ort->CreateSession(environment, path, options, session);
    }
    ort->ReleaseSessionOptions(options);
    return runtime_check(result, "open the model", error);
}

static int32_t names_read(const OrtSession *session, bool inputs, name_list *list,
                          tspan_error *error) {
    size_t count = 0;
    SUPPORT_TRY(runtime_check(
        (inputs ? ort->SessionGetInputCount : ort->SessionGetOutputCount)(session, &count),
        "describe the model", error));
    list->names = calloc(count + 1, sizeof *list->names);
    if (list->names == NULL) {
        return support_fail_memory(error, "a model");
    }
    for (; list->count < count; list->count++) {
        SUPPORT_TRY(
            runtime_check((inputs ? ort->SessionGetInputName : ort->SessionGetOutputName)(
                              session, list->count, runtime_allocator, &list->names[list->count]),
                          "describe the model", error));
    }
    return TSPAN_OK;
}

static void names_free(name_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        runtime_allocator->Free(runtime_allocator, list->names[i]);
    }
    free(list->names);
}

static void model_destroy(handle *base) {
    model *self = (model *)base;
    names_free(&self->inputs);
    names_free(&self->outputs);
    ort->ReleaseSession(self->session);
    free(self);
}

static int32_t model_fill(model *self, const char *path, int32_t threads, tspan_error *error) {
    SUPPORT_TRY(session_open(path, threads, &self->session, error));
    SUPPORT_TRY(names_read(self->session, true, &self->inputs, error));
    SUPPORT_TRY(names_read(self->session, false, &self->outputs, error));
    return handle_open(&self->handle, model_destroy) ? TSPAN_OK
                                                     : support_fail_memory(error, "a model");
}

int32_t model_open(const char *path, void **object, tspan_error *error) {
    return model_open_with_threads(path, 0, object, error);
}

int32_t model_open_with_threads(const char *path, int32_t threads, void **object,
                                tspan_error *error) {
    if (threads < 0 || threads > 4096) {
        return support_fail(error, TSPAN_INVALID, "`threads` is %d; give 0 to 4096", threads);
    }
    if (path == NULL || object == NULL) {
        return support_fail_null(error, path == NULL ? "path" : "model");
    }
    SUPPORT_TRY(runtime_require(error));
    model *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return support_fail_memory(error, "a model");
    }
    const int32_t status = model_fill(self, path, threads, error);
    if (status != TSPAN_OK) {
        model_destroy(&self->handle);
        return status;
    }
    *object = self;
    return TSPAN_OK;
}

int32_t model_borrow(void *object, model **self, tspan_error *error) {
    *self = (model *)handle_borrow(object, model_destroy);
    if (*self == NULL) {
        return support_fail(error, TSPAN_INVALID,
                            "`model` did not come from open_model, or has been released");
    }
    return TSPAN_OK;
}

int32_t names_find(const name_list *list, const char *role, const char *name, size_t *index,
                   tspan_error *error) {
    char known[600] = "";
    for (*index = 0; *index < list->count; ++*index) {
        if (strcmp(list->names[*index], name) == 0) {
            return TSPAN_OK;
        }
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s\"%s\"", used ? ", " : "",
                 list->names[*index]);
    }
    return support_fail(error, TSPAN_INVALID, "the model has no %s \"%.200s\"; it has %s", role,
                        name, known);
}

static int32_t names_join(const name_list *list, tspan_tensor **names, tspan_error *error) {
    int64_t size = 0;
    for (size_t i = 0; i < list->count; i++) {
        size += (int64_t)strlen(list->names[i]) + 1;
    }
    SUPPORT_TRY(core->tensor_empty(&size, 1, TSPAN_UINT8, NULL, names, error));
    char *next = core->tensor_info(*names)->data;
    for (size_t i = 0; i < list->count; i++) {
        next = stpcpy(next, list->names[i]) + 1;
    }
    return TSPAN_OK;
}

static int32_t model_list(void *object, bool inputs, tspan_tensor **names, tspan_error *error) {
    model *self = NULL;
    SUPPORT_TRY(model_borrow(object, &self, error));
    const int32_t status = names_join(inputs ? &self->inputs : &self->outputs, names, error);
    handle_return(&self->handle);
    return status;
}

int32_t model_list_inputs(void *object, tspan_tensor **names, tspan_error *error) {
    return model_list(object, true, names, error);
}

int32_t model_list_outputs(void *object, tspan_tensor **names, tspan_error *error) {
    return model_list(object, false, names, error);
}
