/* The libtorch bridge against the real library, in a process that has no Python. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

static tspan_bridge *bridge;
static void *library;
static _Alignas(16) float values[12];

/* ---- torch itself, as the witness ---------------------------------------------------------- */

static void *shim(const char *name) {
    void *address = dlsym(library, name);
    CHECK(address != NULL);
    return address;
}

static int32_t constant(const char *getter) {
    return ((int32_t(*)(void))shim(getter))();
}

static void *address_of(void *handle) {
    void *address = NULL;
    CHECK(((int32_t(*)(void *, void **))shim("aoti_torch_get_data_ptr"))(handle, &address) == 0);
    return address;
}

static void *empty(int64_t count, const char *device) {
    int32_t (*make)(int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, void **) =
        shim("aoti_torch_empty_strided");
    void *handle = NULL;
    CHECK(make(1, &count, AXES(1), constant("aoti_torch_dtype_float32"), constant(device), -1,
               &handle) == 0);
    return handle;
}

static void *share(void *handle) {
    void *other = NULL;
    CHECK(((int32_t(*)(void *, void **))shim("aoti_torch_new_tensor_handle"))(handle, &other) == 0);
    return other;
}

/* Takes the handle. The operator's other argument, if it has one, is None. */
static void *apply(const char *name, void *handle) {
    int32_t (*call)(const char *, const char *, uint64_t *) = shim("aoti_torch_call_dispatcher");
    uint64_t stack[2] = {(uintptr_t)handle, 0};
    CHECK(call(name, "", stack) == 0);
    return (void *)(uintptr_t)stack[0];
}

static float sum_of(void *handle) {
    void *sum = apply("aten::sum", share(handle));
    const float result = *(float *)address_of(sum);
    tspan_bridge_release(bridge, sum);
    return result;
}

/* ---- Hand-overs ---------------------------------------------------------------------------- */

static void values_reset(void) {
    for (int i = 0; i < COUNT(values); i++) {
        values[i] = (float)i + 1;
    }
}

static tspan_tensor *vector(int first, int64_t count, int64_t stride, uint32_t flags) {
    values_reset();
    return lend(values + first, TSPAN_FLOAT32, 1, &count, &stride, flags);
}

/* These two take what they are given. */
static void *wrap(tspan_tensor *tensor, const tspan_request *request) {
    void *handle = NULL;
    OK(tspan_bridge_export(bridge, tensor, request, &handle, &error));
    tspan_tensor_release(tensor);
    return handle;
}

static tspan_tensor *unwrap(void *handle, const tspan_request *request) {
    tspan_tensor *tensor = NULL;
    OK(tspan_bridge_import(bridge, handle, request, &tensor, &error));
    tspan_bridge_release(bridge, handle);
    return tensor;
}

#define ALLOW_A_COPY REQUEST(.copy = TSPAN_COPY_IF_NEEDED)

#define CHECK_VALUES(taken, ...)                                                                   \
    do {                                                                                           \
        tspan_tensor *checked = (taken);                                                           \
        CHECK(HOLDS(checked, __VA_ARGS__));                                                        \
        tspan_tensor_release(checked);                                                             \
        CHECK(loans == 0);                                                                         \
    } while (0)

static void a_missing_library_is_an_error(void) {
    const char *named = getenv("TENSORSPAN_LIBTORCH");
    CHECK(named != NULL);
    char *path = strdup(named);
    tspan_tensor *tensor = vector(0, 3, 4, 0);
    void *handle = NULL;
    setenv("TENSORSPAN_LIBTORCH", "/no/such/file", 1);
    FAILS(tspan_bridge_export(bridge, tensor, NULL, &handle, &error), TSPAN_FRAMEWORK,
          "set TENSORSPAN_LIBTORCH");
    setenv("TENSORSPAN_LIBTORCH", "libc.so.6", 1);
    FAILS(tspan_bridge_export(bridge, tensor, NULL, &handle, &error), TSPAN_FRAMEWORK,
          "is not libtorch");
    setenv("TENSORSPAN_LIBTORCH", path, 1);
    tspan_bridge_release(bridge, wrap(tensor, NULL));
    library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    CHECK(library != NULL && loans == 0 && dlsym(library, "Py_Initialize") == NULL);
    free(path);
}

static void torch_reads_and_writes_lent_memory(void) {
    void *handle = wrap(vector(0, 3, 8, 0), NULL);
    tspan_bridge *found = NULL;
    OK(tspan_bridge_find("AtenTensorHandle", handle, &found, &error));
    CHECK(found == bridge && address_of(handle) == values && sum_of(handle) == 1 + 3 + 5);
    handle = apply("aten::neg_", handle);
    CHECK(values[0] == -1 && values[1] == 2 && values[4] == -5 && loans == 1);
    CHECK_VALUES(unwrap(handle, NULL), -1, -3, -5);

    handle = wrap(vector(1, 10, 0, 0), NULL);
    CHECK(address_of(handle) == values + 1 && sum_of(handle) == 20);
    tspan_bridge_release(bridge, handle);
    CHECK(loans == 0);
}

static void *copy_after_refusal(tspan_tensor *tensor, const char *words) {
    void *handle = NULL;
    FAILS(tspan_bridge_export(bridge, tensor, NULL, &handle, &error), TSPAN_REFUSED, words);
    CHECK(handle == NULL && loans == 1);
    handle = wrap(tensor, ALLOW_A_COPY);
    CHECK(loans == 0);
    return handle;
}

static void what_torch_cannot_represent_needs_a_copy(void) {
    void *handle = copy_after_refusal(vector(2, 3, -4, 0), "axis 0 has a negative stride");
    CHECK_VALUES(unwrap(handle, NULL), 3, 2, 1);
    handle = copy_after_refusal(vector(0, 2, 4, TSPAN_READONLY), "read-only");
    CHECK_VALUES(unwrap(handle, NULL), 1, 2);

    tspan_tensor *tensor = vector(0, 2, 5, 0);
    memcpy((char *)values + 5, &(float){7}, sizeof(float));
    CHECK_VALUES(unwrap(copy_after_refusal(tensor, "multiple of the item size"), NULL), 1, 7);

    uint32_t one = __builtin_bswap32(0x3F800000);
    tensor = lend(&one, TSPAN_FLOAT32, 0, NULL, NULL, TSPAN_BYTESWAPPED);
    CHECK_VALUES(unwrap(copy_after_refusal(tensor, "byte order"), NULL), 1);

    handle = wrap(vector(0, 2, 4, TSPAN_READONLY), REQUEST(.flags = TSPAN_IGNORE_READONLY));
    CHECK(address_of(handle) == values);
    CHECK_VALUES(unwrap(handle, NULL), 1, 2);
}

static void every_type_comes_back_unchanged(void) {
    const tspan_dtype *dtypes = tspan_bridge_describe(bridge)->dtypes;
    size_t (*size_of)(int32_t) = shim("aoti_torch_dtype_element_size");
    int32_t (*type_of)(void *, int32_t *) = shim("aoti_torch_get_dtype");
    for (; *dtypes != 0; dtypes++) {
        void *handle = wrap(lend(values, *dtypes, 1, AXES(3), NULL, 0), NULL);
        int32_t number = 0;
        CHECK(type_of(handle, &number) == 0);
        CHECK((int64_t)size_of(number) == tspan_dtype_size(*dtypes));
        tspan_tensor *back = unwrap(handle, NULL);
        CHECK(tspan_tensor_info(back)->dtype == *dtypes && tspan_tensor_info(back)->data == values);
        tspan_tensor_release(back);
    }
    tspan_tensor *unnamed = lend(values, TSPAN_FLOAT8_E3M4, 1, AXES(3), NULL, 0);
    void *handle = NULL;
    FAILS(tspan_bridge_export(bridge, unnamed, ALLOW_A_COPY, &handle, &error), TSPAN_REFUSED,
          "float8_e3m4");
    tspan_tensor_release(unnamed);
    CHECK(loans == 0);
}

static void empty_and_scalar_shapes_are_kept(void) {
    const int64_t shape[] = {2, 0, 3};
    const int32_t ranges[][2] = {{0, 3}, {1, 1}, {0, 0}};
    for (int i = 0; i < COUNT(ranges); i++) {
        const int64_t *axes = shape + ranges[i][0];
        const int32_t ndim = ranges[i][1];
        tspan_tensor *back =
            unwrap(wrap(lend(values, TSPAN_INT16, ndim, axes, NULL, 0), NULL), NULL);
        const tspan_info *info = tspan_tensor_info(back);
        CHECK(info->ndim == ndim && info->dtype == TSPAN_INT16);
        CHECK(memcmp(info->shape, axes, (size_t)ndim * sizeof *axes) == 0);
        tspan_tensor_release(back);
        CHECK(loans == 0);
    }
}

static void a_lazy_conjugate_or_sign_is_never_lost(void) {
    values_reset();
    void *conjugate =
        apply("aten::conj", wrap(lend(values, TSPAN_COMPLEX64, 1, AXES(1), NULL, 0), NULL));
    void *imaginary = apply("aten::imag", share(conjugate));
    tspan_tensor *tensor = NULL;
    CHECK(address_of(conjugate) == values && address_of(imaginary) == values + 1);
    FAILS(tspan_bridge_import(bridge, conjugate, NULL, &tensor, &error), TSPAN_REFUSED,
          "conjugate");
    FAILS(tspan_bridge_import(bridge, imaginary, NULL, &tensor, &error), TSPAN_REFUSED, "negative");

    tensor = unwrap(conjugate, ALLOW_A_COPY);
    const float *parts = tspan_tensor_info(tensor)->data;
    CHECK(parts[0] == 1 && parts[1] == -2);
    tspan_tensor_release(tensor);
    CHECK_VALUES(unwrap(imaginary, ALLOW_A_COPY), -2);
}

static void gradients_need_detach(void) {
    void (*set_grad_mode)(bool) = shim("aoti_torch_grad_mode_set_enabled");
    bool (*grad_mode)(void) = shim("aoti_torch_grad_mode_is_enabled");
    void *handle = wrap(vector(0, 2, 4, 0), NULL);
    CHECK(((int32_t(*)(void *, bool))shim("torch_set_requires_grad"))(handle, true) == 0);
    for (int enabled = 0; enabled < 2; enabled++) {
        set_grad_mode(enabled);
        tspan_tensor *tensor = unwrap(share(handle), REQUEST(.flags = TSPAN_DETACH));
        CHECK(tspan_tensor_info(tensor)->data == values);
        tspan_tensor_release(tensor);
        FAILS(tspan_bridge_import(bridge, handle, ALLOW_A_COPY, &tensor, &error), TSPAN_REFUSED,
              "TSPAN_DETACH");
        CHECK(grad_mode() == enabled);
    }
    tspan_bridge_release(bridge, handle);
    CHECK(loans == 0);
}

static void an_import_outlives_changes_to_its_source(void) {
    values_reset();
    void *handle = wrap(lend(values, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, 0), NULL);
    tspan_tensor *tensor = unwrap(share(handle), NULL);
    handle = apply("aten::set_", apply("aten::t_", handle));
    CHECK(address_of(handle) != values);
    tspan_bridge_release(bridge, handle);
    CHECK(loans == 1 && tspan_tensor_info(tensor)->shape[0] == 2);
    CHECK_VALUES(tensor, 1, 2, 3, 4, 5, 6);
}

static void tensors_without_plain_memory_are_refused(void) {
    void *handles[] = {empty(3, "aoti_torch_device_type_meta"),
                       apply("aten::to_sparse_csr",
                             wrap(lend(values, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, 0), NULL)),
                       NULL};
    CHECK(((int32_t(*)(void **))shim("aoti_torch_new_uninitialized_tensor"))(&handles[2]) == 0);
    tspan_tensor *tensor = NULL;
    FAILS(tspan_bridge_import(bridge, handles[0], NULL, &tensor, &error), TSPAN_REFUSED, "neither");
    FAILS(tspan_bridge_import(bridge, handles[1], NULL, &tensor, &error), TSPAN_REFUSED, "sparse");
    FAILS(tspan_bridge_import(bridge, handles[2], NULL, &tensor, &error), TSPAN_NOT_A_TENSOR,
          "undefined");
    for (int i = 0; i < COUNT(handles); i++) {
        tspan_bridge_release(bridge, handles[i]);
    }
    CHECK(loans == 0);
}

static void a_build_without_cuda_says_so(void) {
    tspan_stream_info info = {.size = sizeof info};
    OK(tspan_bridge_current_stream(bridge, 0, 0, &info, &error));
    CHECK(info.device_type == TSPAN_CPU && info.stream == TSPAN_STREAM_HOST);
    FAILS(tspan_bridge_current_stream(bridge, TSPAN_CUDA, 0, &info, &error), TSPAN_REFUSED,
          "no CUDA support");
}

static void torch_allocates(void) {
    tspan_tensor *tensor = NULL;
    OK(tspan_bridge_empty(bridge, AXES(2, 1), 2, TSPAN_FLOAT32, NULL, &tensor, &error));
    memcpy(tspan_tensor_info(tensor)->data, (float[]){3, 4}, 2 * sizeof(float));
    void *handle = wrap(tensor, NULL);
    CHECK(sum_of(handle) == 7);
    tspan_bridge_release(bridge, handle);
}

static void memory_stays_flat(void) {
    enum { BYTES = 8 << 20 };
    const int64_t before = resident_bytes();
    for (int i = 0; i < 100; i++) {
        tspan_tensor *tensor = unwrap(empty(BYTES / 4, "aoti_torch_device_type_cpu"), NULL);
        memset(tspan_tensor_info(tensor)->data, 1, BYTES);
        tspan_tensor_release(tensor);
    }
    const int64_t between = resident_bytes();
    CHECK(between - before < 16 * (int64_t)BYTES);
    for (int i = 0; i < 100000; i++) {
        tspan_tensor_release(unwrap(wrap(vector(0, 3, 4, 0), NULL), NULL));
    }
    CHECK(resident_bytes() - between < 1 << 20 && loans == 0);
}

static void *import_often_and_release(void *handle) {
    for (int i = 0; i < 1000; i++) {
        tspan_tensor_release(unwrap(share(handle), NULL));
    }
    return NULL;
}

static void *release(void *handle) {
    tspan_bridge_release(bridge, handle);
    return NULL;
}

static void any_thread_may_import_and_release(void) {
    void *handle = wrap(vector(0, 3, 4, 0), NULL);
    on_threads(4, import_often_and_release, handle);
    CHECK(loans == 1);
    on_threads(1, release, handle);
    CHECK(loans == 0);
}

int main(void) {
    bridge = open_bridge("libtorch");
    RUN(a_missing_library_is_an_error);
    RUN(torch_reads_and_writes_lent_memory);
    RUN(what_torch_cannot_represent_needs_a_copy);
    RUN(every_type_comes_back_unchanged);
    RUN(empty_and_scalar_shapes_are_kept);
    RUN(a_lazy_conjugate_or_sign_is_never_lost);
    RUN(gradients_need_detach);
    RUN(an_import_outlives_changes_to_its_source);
    RUN(tensors_without_plain_memory_are_refused);
    RUN(a_build_without_cuda_says_so);
    RUN(torch_allocates);
    RUN(memory_stays_flat);
    RUN(any_thread_may_import_and_release);
    return 0;
}
