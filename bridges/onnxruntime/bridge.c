/* ONNX Runtime through its C API, with no Python. */
#include "model.h"
#include "value.h"

static int32_t recognise(void *object) {
    return !handle_is_open(object);
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    if (handle_is_open(object)) {
        return support_fail(error, TSPAN_NOT_A_TENSOR,
                            "the object is a model or a run's outputs; get_output gives a tensor");
    }
    SUPPORT_TRY(runtime_require(error));
    return value_unwrap(object, 0, tensor, error);
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    (void)info;
    return runtime_require(error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    OrtValue *value = NULL;
    SUPPORT_TRY(runtime_require(error));
    SUPPORT_TRY(value_wrap(tensor, &value, error));
    *object = value;
    return TSPAN_OK;
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    OrtValue *value = NULL;
    SUPPORT_TRY(runtime_require(error));
    SUPPORT_TRY(value_allocate(info, &value, error));
    *object = value;
    return TSPAN_OK;
}

static void release_object(void *object) {
    if (!handle_close(object) && runtime_require(NULL) == TSPAN_OK) {
        ort->ReleaseValue(object);
    }
}

static const tspan_function functions[] = {
    {"open_model", "status(str path, out object model, error)",
     "Loads an ONNX file, to run on the CPU.", (void (*)(void))model_open},
    {"run_model", "status(object model, tensor[] inputs, out tensor output, error)",
     "Runs the model and gives its first output.", (void (*)(void))run_first},
    {"run_model_into", "status(object model, tensor[] inputs, tensor[] outputs, error)",
     "Runs the model and writes every output into the caller's tensors.", (void (*)(void))run_into},
    {"run_model_all", "status(object model, tensor[] inputs, out object outputs, error)",
     "Runs the model and gives every output, for get_output.", (void (*)(void))run_all},
    {"get_output", "status(object outputs, i64 index, out tensor output, error)",
     "Gives one output of run_model_all, counted from 0.", (void (*)(void))run_output_get},
    {"open_model_with_threads", "status(str path, i32 threads, out object model, error)",
     "open_model, with this many threads for each operator.",
     (void (*)(void))model_open_with_threads},
    {"run_model_by_name",
     "status(object model, str[] input_names, tensor[] inputs, str[] output_names, "
     "out object outputs, error)",
     "Runs the model and gives the named outputs, or all, for get_output.",
     (void (*)(void))run_by_name},
    {"list_inputs", "status(object model, out tensor names, error)",
     "The inputs' names, each followed by a NUL.", (void (*)(void))model_list_inputs},
    {"list_outputs", "status(object model, out tensor names, error)",
     "The outputs' names, each followed by a NUL.", (void (*)(void))model_list_outputs},
};

static const tspan_bridge_table bridge = {
    .size = sizeof bridge,
    .version_major = TSPAN_VERSION_MAJOR,
    .name = "onnxruntime",
    .kind = "OrtValue",
    .streams = TSPAN_STREAMS_NONE,
    .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
    .needs = VALUE_NEEDS | TSPAN_NEED_WRITABLE,
    .dtypes = value_dtypes,
    .function_count = sizeof functions / sizeof functions[0],
    .functions = functions,
    .recognise = recognise,
    .import_object = import_object,
    .check = check,
    .export_tensor = export_tensor,
    .allocate = allocate,
    .release_object = release_object,
};

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)error;
    core = given;
    *table = &bridge;
    return TSPAN_OK;
}
