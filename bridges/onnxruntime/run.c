#include <inttypes.h>

#include "model.h"
#include "value.h"

/* A run's values. It becomes a handle if the host asks for every output. */
typedef struct run {
    handle handle;
    size_t input_count;
    size_t output_count;
    uint32_t *output_flags;
    OrtValue **outputs;
    OrtValue *inputs[];
} run;

static void inputs_release(run *self) {
    for (size_t i = 0; i < self->input_count; i++) {
        ort->ReleaseValue(self->inputs[i]);
    }
    self->input_count = 0;
}

static void run_destroy(handle *base) {
    run *self = (run *)base;
    inputs_release(self);
    for (size_t i = 0; i < self->output_count; i++) {
        ort->ReleaseValue(self->outputs[i]);
    }
    free(self);
}

static run *run_create(size_t input_count, size_t output_count) {
    run *self = calloc(1, sizeof *self + (input_count + output_count) * sizeof(OrtValue *) +
                              output_count * sizeof(uint32_t));
    if (self != NULL) {
        self->input_count = input_count;
        self->output_count = output_count;
        self->outputs = self->inputs + input_count;
        self->output_flags = (uint32_t *)(self->outputs + output_count);
    }
    return self;
}

static int32_t argument_wrap(tspan_tensor *tensor, uint32_t needs, OrtValue **value,
                             tspan_error *error) {
    const tspan_info *info = core->tensor_info(tensor);
    if (info->device_type == TSPAN_CUDA) {
        return support_fail(error, TSPAN_REFUSED,
                            "it is on a GPU, and the model runs on the CPU; pass a copy");
    }
    if (!(info->flags & TSPAN_ROW_MAJOR)) {
        return support_fail(error, TSPAN_REFUSED, "it is not row-major; pass a copy");
    }
    const tspan_request request = {
        .size = sizeof request, .flags = VALUE_NEEDS | needs, .stream = TSPAN_STREAM_HOST};
    tspan_tensor *ready = NULL;
    SUPPORT_TRY(core->tensor_require(tensor, &request, &ready, error));
    const int32_t status = value_wrap(ready, value, error);
    core->tensor_release(ready);
    return status;
}

static int32_t arguments_wrap(const char *role, const name_list *names,
                              tspan_tensor *const *tensors, int64_t count, uint32_t needs,
                              OrtValue **values, tspan_error *error) {
    SUPPORT_TRY(support_array_check(tensors, count, role, error));
    if ((size_t)count != names->count) {
        return support_fail(error, TSPAN_INVALID,
                            "`%s` has %" PRId64 " tensors, and the model has %zu", role, count,
                            names->count);
    }
    for (size_t i = 0; i < names->count; i++) {
        tspan_error cause;
        const int32_t status = argument_wrap(tensors[i], needs, &values[i], &cause);
        if (status != TSPAN_OK) {
            support_error_set(error, status, cause.code, "`%s[%zu]` (%s): %s", role, i,
                              names->names[i], cause.message);
            return status;
        }
    }
    return TSPAN_OK;
}

/* Both are dense. */
static bool spans_overlap(const tspan_info *left, const tspan_info *right) {
    const uintptr_t left_start = (uintptr_t)left->data;
    const uintptr_t right_start = (uintptr_t)right->data;
    return left_start < right_start + (uintptr_t)right->nbytes &&
           right_start < left_start + (uintptr_t)left->nbytes;
}

/* Kernels take their outputs to be memory of their own, and nothing writes an output that is simply
 * one of the model's inputs. */
static int32_t destinations_check(const model *owner, tspan_tensor *const *inputs,
                                  tspan_tensor *const *outputs, tspan_error *error) {
    for (size_t i = 0; i < owner->outputs.count; i++) {
        const tspan_info *output = core->tensor_info(outputs[i]);
        bool overlaps = false;
        for (size_t k = 0; k < owner->inputs.count; k++) {
            overlaps |= spans_overlap(output, core->tensor_info(inputs[k]));
            if (strcmp(owner->outputs.names[i], owner->inputs.names[k]) == 0) {
                return support_fail(error, TSPAN_REFUSED,
                                    "the output %s is an input of the model; use run_model_all",
                                    owner->outputs.names[i]);
            }
        }
        for (size_t k = 0; k < i; k++) {
            overlaps |= spans_overlap(output, core->tensor_info(outputs[k]));
        }
        if (overlaps) {
            return support_fail(
                error, TSPAN_REFUSED,
                "`outputs[%zu]` overlaps another argument; give it memory of its own", i);
        }
    }
    return TSPAN_OK;
}

/* A model may hand an input back as an output, and must not make it writable that way. */
static uint32_t output_flags(OrtValue *output, tspan_tensor *const *inputs, size_t input_count) {
    tspan_info start = {.nbytes = 1};
    for (size_t i = 0; i < input_count; i++) {
        const tspan_info *input = core->tensor_info(inputs[i]);
        if (input->flags & TSPAN_READONLY) {
            ort->ReleaseStatus(ort->GetTensorMutableData(output, &start.data));
            if (spans_overlap(&start, input)) {
                return TSPAN_READONLY;
            }
        }
    }
    return 0;
}

/* What the host passed. */
typedef struct call {
    tspan_tensor *const *inputs;
    int64_t input_count;
    enum { FIRST_OUTPUT, ALL_OUTPUTS, GIVEN_OUTPUTS } wanted;
    tspan_tensor *const *outputs;
    int64_t output_count;
    const char *const *output_names; /* `output_count` of them; NULL for the model's own */
} call;

static int32_t run_fill(run *self, const model *owner, const call *given, tspan_error *error) {
    SUPPORT_TRY(arguments_wrap("inputs", &owner->inputs, given->inputs, given->input_count, 0,
                               self->inputs, error));
    if (given->wanted == GIVEN_OUTPUTS) {
        SUPPORT_TRY(arguments_wrap("outputs", &owner->outputs, given->outputs, given->output_count,
                                   TSPAN_NEED_WRITABLE, self->outputs, error));
        SUPPORT_TRY(destinations_check(owner, given->inputs, given->outputs, error));
    }
    SUPPORT_TRY(
        runtime_check(ort->Run(owner->session, NULL, (const char *const *)owner->inputs.names,
                               (const OrtValue *const *)self->inputs, self->input_count,
                               given->output_names ? given->output_names
                                                   : (const char *const *)owner->outputs.names,
                               self->output_count, self->outputs),
                      "run the model", error));
    for (size_t i = 0; i < self->output_count; i++) {
        self->output_flags[i] = output_flags(self->outputs[i], given->inputs, self->input_count);
    }
    inputs_release(self);
    return TSPAN_OK;
}

static int32_t run_perform(void *object, const call *given, run **result, tspan_error *error) {
    model *owner = NULL;
    SUPPORT_TRY(model_borrow(object, &owner, error));
    const size_t output_count = given->output_names ? (size_t)given->output_count
                                : given->wanted == FIRST_OUTPUT && owner->outputs.count > 0
                                    ? 1
                                    : owner->outputs.count;
    run *self = run_create(owner->inputs.count, output_count);
    const int32_t status =
        self != NULL ? run_fill(self, owner, given, error) : support_fail_memory(error, "a run");
    handle_return(&owner->handle);
    if (status == TSPAN_OK) {
        *result = self;
    } else if (self != NULL) {
        run_destroy(&self->handle);
    }
    return status;
}

static int32_t output_unwrap(const run *self, int64_t index, tspan_tensor **output,
                             tspan_error *error) {
    if (index < 0 || (size_t)index >= self->output_count) {
        return support_fail(error, TSPAN_INVALID,
                            "there is no output %" PRId64 ": the model has %zu, counted from 0",
                            index, self->output_count);
    }
    return value_unwrap(self->outputs[index], self->output_flags[index], output, error);
}

int32_t run_first(void *object, tspan_tensor *const *inputs, int64_t input_count,
                  tspan_tensor **output, tspan_error *error) {
    if (output == NULL) {
        return support_fail_null(error, "output");
    }
    run *self = NULL;
    SUPPORT_TRY(run_perform(object, &(call){inputs, input_count, FIRST_OUTPUT, NULL, 0, NULL},
                            &self, error));
    const int32_t status = output_unwrap(self, 0, output, error);
    run_destroy(&self->handle);
    return status;
}

int32_t run_into(void *object, tspan_tensor *const *inputs, int64_t input_count,
                 tspan_tensor *const *outputs, int64_t output_count, tspan_error *error) {
    const call given = {inputs, input_count, GIVEN_OUTPUTS, outputs, output_count, NULL};
    run *self = NULL;
    SUPPORT_TRY(run_perform(object, &given, &self, error));
    run_destroy(&self->handle);
    return TSPAN_OK;
}

static int32_t run_to_handle(void *object, const call *given, void **outputs, tspan_error *error) {
    if (outputs == NULL) {
        return support_fail_null(error, "outputs");
    }
    run *self = NULL;
    SUPPORT_TRY(run_perform(object, given, &self, error));
    if (!handle_open(&self->handle, run_destroy)) {
        run_destroy(&self->handle);
        return support_fail_memory(error, "a run");
    }
    *outputs = self;
    return TSPAN_OK;
}

int32_t run_all(void *object, tspan_tensor *const *inputs, int64_t input_count, void **outputs,
                tspan_error *error) {
    return run_to_handle(object, &(call){inputs, input_count, ALL_OUTPUTS, NULL, 0, NULL}, outputs,
                         error);
}

/* Puts the named inputs in the model's order, in `ordered`, which arrives all NULL. */
static int32_t names_resolve(const model *owner, const char *const *names, const call *given,
                             tspan_tensor **ordered, tspan_error *error) {
    size_t index;
    for (int64_t i = 0; i < given->input_count; i++) {
        SUPPORT_TRY(names_find(&owner->inputs, "input", names[i], &index, error));
        if (ordered[index] != NULL) {
            return support_fail(error, TSPAN_INVALID, "the input \"%s\" is given twice", names[i]);
        }
        ordered[index] = given->inputs[i];
    }
    for (index = 0; index < owner->inputs.count; index++) {
        if (ordered[index] == NULL) {
            return support_fail(error, TSPAN_INVALID, "the model also needs the input \"%s\"",
                                owner->inputs.names[index]);
        }
    }
    for (int64_t i = 0; i < given->output_count; i++) {
        SUPPORT_TRY(names_find(&owner->outputs, "output", given->output_names[i], &index, error));
    }
    return TSPAN_OK;
}

int32_t run_by_name(void *object, const char *const *input_names, int64_t name_count,
                    tspan_tensor *const *inputs, int64_t input_count,
                    const char *const *output_names, int64_t output_count, void **outputs,
                    tspan_error *error) {
    SUPPORT_TRY(support_array_check(input_names, name_count, "input_names", error));
    SUPPORT_TRY(support_array_check(inputs, input_count, "inputs", error));
    SUPPORT_TRY(support_array_check(output_names, output_count, "output_names", error));
    if (name_count != input_count) {
        return support_fail(error, TSPAN_INVALID,
                            "there are %" PRId64 " `input_names` and %" PRId64 " `inputs`",
                            name_count, input_count);
    }
    model *owner = NULL;
    SUPPORT_TRY(model_borrow(object, &owner, error));
    call given = {inputs, input_count,  ALL_OUTPUTS,
                  NULL,   output_count, output_count > 0 ? output_names : NULL};
    tspan_tensor **ordered = calloc(owner->inputs.count + 1, sizeof(void *));
    int32_t status = ordered != NULL ? names_resolve(owner, input_names, &given, ordered, error)
                                     : support_fail_memory(error, "a run");
    if (status == TSPAN_OK) {
        given.inputs = ordered;
        status = run_to_handle(object, &given, outputs, error);
    }
    free((void *)ordered);
    handle_return(&owner->handle);
    return status;
}

int32_t run_output_get(void *outputs, int64_t index, tspan_tensor **output, tspan_error *error) {
    if (output == NULL) {
        return support_fail_null(error, "output");
    }
    run *self = (run *)handle_borrow(outputs, run_destroy);
    if (self == NULL) {
        return support_fail(error, TSPAN_INVALID,
                            "`outputs` did not come from run_model_all, or has been released");
    }
    const int32_t status = output_unwrap(self, index, output, error);
    handle_return(&self->handle);
    return status;
}
