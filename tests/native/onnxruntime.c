/* The onnxruntime bridge against the real library, in a process that has no Python. It runs in the
 * folder that write_models.py has filled. */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <string.h>

#include "harness.h"

static tspan_bridge *bridge;
static const OrtApi *ort;

static int32_t (*open_model)(const char *, void **, tspan_error *);
static int32_t (*run_model)(void *, tspan_tensor *const *, int64_t, tspan_tensor **, tspan_error *);
static int32_t (*run_model_into)(void *, tspan_tensor *const *, int64_t, tspan_tensor *const *,
                                 int64_t, tspan_error *);
static int32_t (*run_model_all)(void *, tspan_tensor *const *, int64_t, void **, tspan_error *);
static int32_t (*get_output)(void *, int64_t, tspan_tensor **, tspan_error *);

static _Alignas(16) float values[] = {5, 7, 1, 2, 0, 0, 0, 0};

static tspan_tensor *vector(int first, int64_t count, int64_t stride, uint32_t flags) {
    return lend(values + first, TSPAN_FLOAT32, 1, &count, &stride, flags);
}

/* Slot i of `values`, as a vector of two items. */
static tspan_tensor *slot(int index) {
    return vector(2 * index, 2, 4, 0);
}

static void release_all(tspan_tensor **tensors, int count) {
    for (int i = 0; i < count; i++) {
        tspan_tensor_release(tensors[i]);
    }
}

static void *model_named(const char *path) {
    void *model = NULL;
    OK(open_model(path, &model, &error));
    return model;
}

static void *address_of(OrtValue *value) {
    void *address = NULL;
    CHECK(ort->GetTensorMutableData(value, &address) == NULL);
    return address;
}

/* These two take what they are given. */
static OrtValue *wrap(tspan_tensor *tensor, const tspan_request *request) {
    void *value = NULL;
    OK(tspan_bridge_export(bridge, tensor, request, &value, &error));
    tspan_tensor_release(tensor);
    return value;
}

static tspan_tensor *unwrap(OrtValue *value) {
    tspan_tensor *tensor = NULL;
    OK(tspan_bridge_import(bridge, value, NULL, &tensor, &error));
    ort->ReleaseValue(value);
    return tensor;
}

#define CHECK_VALUES(taken, ...)                                                                   \
    do {                                                                                           \
        tspan_tensor *checked = (taken);                                                           \
        CHECK(HOLDS(checked, __VA_ARGS__));                                                        \
        tspan_tensor_release(checked);                                                             \
    } while (0)

static void a_missing_library_is_an_error(void) {
    const char *named = getenv("TENSORSPAN_ONNXRUNTIME");
    CHECK(named != NULL);
    char *path = strdup(named);
    void *model = NULL;
    setenv("TENSORSPAN_ONNXRUNTIME", "/no/such/file", 1);
    FAILS(open_model("pair.onnx", &model, &error), TSPAN_FRAMEWORK, "set TENSORSPAN_ONNXRUNTIME");
    setenv("TENSORSPAN_ONNXRUNTIME", path, 1);
    tspan_bridge_release(bridge, model_named("pair.onnx"));

    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    CHECK(library != NULL && dlsym(library, "Py_Initialize") == NULL);
    ort = ((const OrtApiBase *(*)(void))dlsym(library, "OrtGetApiBase"))()->GetApi(22);
    free(path);
}

/* ---- Values -------------------------------------------------------------------------------- */

static void every_type_and_shape_comes_back_unchanged(void) {
    const int64_t shape[] = {2, 0, 3, 1};
    const int32_t ranges[][2] = {{2, 2}, {0, 3}, {1, 1}, {0, 0}};
    for (const tspan_dtype *dtype = tspan_bridge_describe(bridge)->dtypes; *dtype != 0; dtype++) {
        for (int i = 0; i < COUNT(ranges); i++) {
            const int64_t *axes = shape + ranges[i][0];
            const int32_t ndim = ranges[i][1];
            tspan_tensor *back = unwrap(wrap(lend(values, *dtype, ndim, axes, NULL, 0), NULL));
            const tspan_info *info = tspan_tensor_info(back);
            CHECK(info->dtype == *dtype && info->ndim == ndim);
            CHECK(memcmp(info->shape, axes, (size_t)ndim * sizeof *axes) == 0);
            CHECK(info->count == 0 || (info->data == values && loans == 1));
            tspan_tensor_release(back);
            CHECK(loans == 0);
        }
    }
}

static tspan_tensor *copy_after_refusal(tspan_tensor *tensor, const char *words) {
    void *value = NULL;
    FAILS(tspan_bridge_export(bridge, tensor, NULL, &value, &error), TSPAN_REFUSED, words);
    CHECK(value == NULL && loans == 1);
    value = wrap(tensor, REQUEST(.copy = TSPAN_COPY_IF_NEEDED));
    CHECK(loans == 0);
    return unwrap(value);
}

static void what_a_value_cannot_represent_needs_a_copy(void) {
    CHECK_VALUES(copy_after_refusal(vector(2, 3, -4, 0), "negative stride"), 1, 7, 5);
    CHECK_VALUES(copy_after_refusal(vector(0, 2, 8, 0), "row-major"), 5, 1);
    CHECK_VALUES(copy_after_refusal(vector(0, 2, 0, 0), "row-major"), 5, 5);
    CHECK_VALUES(copy_after_refusal(vector(0, 2, 4, TSPAN_READONLY), "read-only"), 5, 7);
}

static void an_import_outlives_a_value_of_onnx_runtimes_own(void) {
    enum { BYTES = 8 << 20 };
    OrtAllocator *allocator = NULL;
    CHECK(ort->GetAllocatorWithDefaultOptions(&allocator) == NULL);
    const int64_t before = resident_bytes();
    for (int i = 0; i < 100; i++) {
        OrtValue *value = NULL;
        CHECK(ort->CreateTensorAsOrtValue(allocator, AXES(BYTES), 1,
                                          ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &value) == NULL);
        void *address = address_of(value);
        tspan_tensor *tensor = unwrap(value);
        CHECK(tspan_tensor_info(tensor)->data == address);
        memset(address, 1, BYTES);
        tspan_tensor_release(tensor);
    }
    CHECK(resident_bytes() - before < 50 * (int64_t)BYTES);
}

/* A value only describes its memory, so no GPU is needed. */
static void a_gpu_value_keeps_its_device(void) {
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = 1,
                                 .data = values,
                                 .shape = AXES(2),
                                 .dtype = TSPAN_FLOAT32,
                                 .device_type = TSPAN_CUDA,
                                 .device_id = 1};
    const tspan_owner owner = {.size = sizeof owner, .stream = TSPAN_STREAM_HOST};
    tspan_tensor *tensor = NULL;
    OK(tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error));
    tensor = unwrap(wrap(tensor, NULL));
    const tspan_info *info = tspan_tensor_info(tensor);
    CHECK(info->data == values && info->device_type == TSPAN_CUDA && info->device_id == 1);

    void *model = model_named("echo.onnx");
    tspan_tensor *output = NULL;
    FAILS(run_model(model, &tensor, 1, &output, &error), TSPAN_REFUSED, "runs on the CPU");
    tspan_bridge_release(bridge, model);
    tspan_tensor_release(tensor);
}

/* ---- Models -------------------------------------------------------------------------------- */

static void outputs_outlive_the_model(void) {
    void *model = model_named("pair.onnx");
    tspan_tensor *inputs[] = {vector(0, 2, 4, TSPAN_READONLY), slot(1)};
    tspan_tensor *first = NULL;
    tspan_tensor *second = NULL;
    void *outputs = NULL;
    OK(run_model(model, inputs, 2, &first, &error));
    OK(run_model_all(model, inputs, 2, &outputs, &error));
    tspan_bridge_release(bridge, model);
    release_all(inputs, 2);
    CHECK(loans == 0);

    OK(get_output(outputs, 1, &second, &error));
    FAILS(get_output(outputs, 2, &second, &error), TSPAN_INVALID, "no output 2");
    FAILS(get_output(outputs, -1, &second, &error), TSPAN_INVALID, "no output -1");
    tspan_bridge_release(bridge, outputs);
    CHECK(!(tspan_tensor_info(first)->flags & TSPAN_READONLY));
    CHECK_VALUES(first, 6, 9);
    CHECK_VALUES(second, 4, 5);
}

static void outputs_go_into_the_callers_memory(void) {
    void *model = model_named("pair.onnx");
    tspan_tensor *all[] = {
        slot(0), slot(1), slot(2), slot(3), vector(4, 2, 4, TSPAN_READONLY), vector(4, 1, 4, 0)};
    OK(run_model_into(model, all, 2, all + 2, 2, &error));
    CHECK(values[4] == 6 && values[5] == 9 && values[6] == 4 && values[7] == 5);
    FAILS(run_model_into(model, all, 2, all + 1, 2, &error), TSPAN_REFUSED, "overlaps");
    FAILS(run_model_into(model, all, 2, all + 3, 2, &error), TSPAN_REFUSED, "read-only");
    FAILS(run_model_into(model, all, 2, all + 2, 1, &error), TSPAN_INVALID, "the model has 2");
    FAILS(run_model_into(model, all, 2, (tspan_tensor *[]){all[5], all[3]}, 2, &error),
          TSPAN_FRAMEWORK, "Add");
    tspan_bridge_release(bridge, model);
    release_all(all, COUNT(all));
    CHECK(loans == 0);
}

static void an_input_that_comes_back_stays_read_only(void) {
    void *model = model_named("echo.onnx");
    tspan_tensor *input = vector(0, 2, 4, TSPAN_READONLY);
    tspan_tensor *output = slot(2);
    FAILS(run_model_into(model, &input, 1, &output, 1, &error), TSPAN_REFUSED, "is an input");
    tspan_tensor_release(output);
    OK(run_model(model, &input, 1, &output, &error));
    tspan_tensor_release(input);
    const tspan_info *info = tspan_tensor_info(output);
    CHECK(info->data == values && (info->flags & TSPAN_READONLY) && loans == 1);
    tspan_tensor_release(output);
    tspan_bridge_release(bridge, model);
    CHECK(loans == 0);
}

static void a_constant_output_is_the_callers_own(void) {
    void *model = model_named("constant.onnx");
    tspan_tensor *output = slot(2);
    OK(run_model_into(model, NULL, 0, &output, 1, &error));
    CHECK_VALUES(output, 1, 2);
    OK(run_model(model, NULL, 0, &output, &error));
    *(float *)tspan_tensor_info(output)->data = 9;
    tspan_tensor_release(output);
    OK(run_model(model, NULL, 0, &output, &error));
    tspan_bridge_release(bridge, model);
    CHECK_VALUES(output, 1, 2);
}

static void bad_calls_are_errors(void) {
    void *model = NULL;
    FAILS(open_model("%s%n.onnx", &model, &error), TSPAN_FRAMEWORK, "%s%n.onnx");
    FAILS(open_model("CTestTestfile.cmake", &model, &error), TSPAN_FRAMEWORK, "open the model");
    FAILS(open_model(NULL, &model, &error), TSPAN_INVALID, "`path` is NULL");

    model = model_named("no_tensors.onnx");
    tspan_tensor *inputs[] = {slot(0), vector(0, 2, 8, 0),
                              lend(values, TSPAN_INT32, 1, AXES(2), NULL, 0), NULL};
    tspan_tensor *output = NULL;
    void *outputs = NULL;
    FAILS(run_model(model, inputs, 2, &output, &error), TSPAN_INVALID, "the model has 1");
    FAILS(run_model(model, inputs + 1, 1, &output, &error), TSPAN_REFUSED, "(x): it is not row-");
    FAILS(run_model(model, inputs + 2, 1, &output, &error), TSPAN_FRAMEWORK, "int32");
    FAILS(run_model(model, inputs + 3, 1, &output, &error), TSPAN_INVALID, "`inputs[0]` is NULL");
    CHECK(run_model(model, inputs + 1, 1, &output, NULL) == TSPAN_REFUSED);

    OK(run_model_all(model, inputs, 1, &outputs, &error));
    FAILS(get_output(outputs, 0, &output, &error), TSPAN_REFUSED, "string");
    FAILS(get_output(outputs, 1, &output, &error), TSPAN_NOT_A_TENSOR, "sequence");
    FAILS(get_output(model, 0, &output, &error), TSPAN_INVALID, "run_model_all");
    FAILS(run_model(outputs, inputs, 1, &output, &error), TSPAN_INVALID, "open_model");
    FAILS(tspan_bridge_import(bridge, model, NULL, &output, &error), TSPAN_NOT_A_TENSOR, "model");
    tspan_bridge_release(bridge, outputs);
    tspan_bridge_release(bridge, model);
    FAILS(run_model(model, inputs, 1, &output, &error), TSPAN_INVALID, "released");
    release_all(inputs, COUNT(inputs));
    CHECK(output == NULL && loans == 0);
}

static void *run_often(void *model) {
    for (int i = 0; i < 1000; i++) {
        tspan_tensor *inputs[] = {slot(0), slot(1)};
        tspan_tensor *output = NULL;
        OK(run_model(model, inputs, 2, &output, &error));
        release_all(inputs, 2);
        CHECK_VALUES(output, 6, 9);
    }
    return NULL;
}

static void threads_share_a_model(void) {
    void *model = model_named("pair.onnx");
    on_threads(4, run_often, model);
    tspan_bridge_release(bridge, model);
    CHECK(loans == 0);
}

static void a_model_runs_by_name(void) {
    int32_t (*open_model_with_threads)(const char *, int32_t, void **, tspan_error *);
    int32_t (*list_outputs)(void *, tspan_tensor **, tspan_error *);
    int32_t (*run_model_by_name)(void *, const char *const *, int64_t, tspan_tensor *const *,
                                 int64_t, const char *const *, int64_t, void **, tspan_error *);
    BIND(bridge, open_model_with_threads);
    BIND(bridge, list_outputs);
    BIND(bridge, run_model_by_name);
    void *model, *outputs;
    tspan_tensor *result, *inputs[] = {slot(1), slot(0)};
    FAILS(open_model_with_threads("pair.onnx", -1, &model, &error), TSPAN_INVALID, "`threads`");
    OK(open_model_with_threads("pair.onnx", 1, &model, &error));
    OK(list_outputs(model, &result, &error));
    CHECK(tspan_tensor_info(result)->count == 8 &&
          !memcmp(tspan_tensor_info(result)->data, "Add\0Sub", 8));
    tspan_tensor_release(result);

    const char *names[] = {"b", "a", "a", "Sub"};
    OK(run_model_by_name(model, names, 2, inputs, 2, names + 3, 1, &outputs, &error));
    OK(get_output(outputs, 0, &result, &error));
    CHECK(HOLDS(result, 4, 5));
    tspan_tensor_release(result);
    tspan_bridge_release(bridge, outputs);
    FAILS(run_model_by_name(model, names, 1, inputs, 1, NULL, 0, &outputs, &error), TSPAN_INVALID,
          "also needs the input \"a\"");
    FAILS(run_model_by_name(model, names + 1, 2, inputs, 2, NULL, 0, &outputs, &error),
          TSPAN_INVALID, "twice");
    FAILS(run_model_by_name(model, names, 2, inputs, 2, names, 1, &outputs, &error), TSPAN_INVALID,
          "no output \"b\"; it has \"Add\", \"Sub\"");
    release_all(inputs, 2);
    tspan_bridge_release(bridge, model);
    CHECK(loans == 0);
}

int main(void) {
    bridge = open_bridge("onnxruntime");
    BIND(bridge, open_model);
    BIND(bridge, run_model);
    BIND(bridge, run_model_into);
    BIND(bridge, run_model_all);
    BIND(bridge, get_output);
    RUN(a_missing_library_is_an_error);
    RUN(every_type_and_shape_comes_back_unchanged);
    RUN(what_a_value_cannot_represent_needs_a_copy);
    RUN(an_import_outlives_a_value_of_onnx_runtimes_own);
    RUN(a_gpu_value_keeps_its_device);
    RUN(outputs_outlive_the_model);
    RUN(outputs_go_into_the_callers_memory);
    RUN(an_input_that_comes_back_stays_read_only);
    RUN(a_constant_output_is_the_callers_own);
    RUN(bad_calls_are_errors);
    RUN(a_model_runs_by_name);
    RUN(threads_share_a_model);
    return 0;
}
