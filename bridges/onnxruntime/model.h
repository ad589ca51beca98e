/* The published functions, which open and run a model. docs/embedding.md describes them. */
#ifndef ONNXRUNTIME_MODEL_H
#define ONNXRUNTIME_MODEL_H

#include "handle.h"
#include "runtime.h"

typedef struct name_list {
    size_t count;
    char **names;
} name_list;

typedef struct model {
    handle handle;
    OrtSession *session;
    name_list inputs;
    name_list outputs;
} model;

int32_t model_open(const char *path, void **object, tspan_error *error);

int32_t model_open_with_threads(const char *path, int32_t threads, void **object,
                                tspan_error *error);
int32_t model_list_inputs(void *object, tspan_tensor **names, tspan_error *error);
int32_t model_list_outputs(void *object, tspan_tensor **names, tspan_error *error);

/* Fails with a message that lists the names, if this is not among them. */
int32_t names_find(const name_list *list, const char *role, const char *name, size_t *index,
                   tspan_error *error);

/* Checks that `object` is an open model. The caller gives its handle to handle_return. */
int32_t model_borrow(void *object, model **self, tspan_error *error);

int32_t run_first(void *object, tspan_tensor *const *inputs, int64_t input_count,
                  tspan_tensor **output, tspan_error *error);
int32_t run_into(void *object, tspan_tensor *const *inputs, int64_t input_count,
                 tspan_tensor *const *outputs, int64_t output_count, tspan_error *error);
int32_t run_all(void *object, tspan_tensor *const *inputs, int64_t input_count, void **outputs,
                tspan_error *error);
int32_t run_by_name(void *object, const char *const *input_names, int64_t name_count,
                    tspan_tensor *const *inputs, int64_t input_count,
                    const char *const *output_names, int64_t output_count, void **outputs,
                    tspan_error *error);
int32_t run_output_get(void *outputs, int64_t index, tspan_tensor **output, tspan_error *error);

#endif
