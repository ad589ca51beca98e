/* The C figures of tests/bench/hosts.py: lines of a name, a tab and nanoseconds. */
#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorspan_ffi.h"

enum { CALLS = 5000, ROUNDS = 25 };

static tspan_error error;
static float items[2][16];
static tspan_tensor *tensors[2];
static tspan_bridge *numpy, *torch;
static void *in_numpy, *in_torch;
static const tspan_ffi_function *query, *copy_into;

static void check(int32_t status) {
    if (status != TSPAN_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static tspan_tensor *view(float *data) {
    static const int64_t shape[] = {4, 4};
    const tspan_buffer buffer = {
        .size = sizeof buffer, .ndim = 2, .data = data, .shape = shape, .dtype = TSPAN_FLOAT32};
    tspan_tensor *tensor;
    check(tspan_tensor_from_buffer(&buffer, NULL, &tensor, &error));
    return tensor;
}

static void *export(tspan_bridge *bridge) {
    void *object;
    check(tspan_bridge_export(bridge, tensors[0], NULL, &object, &error));
    return object;
}

static void import(tspan_bridge *bridge, void *object) {
    tspan_tensor *tensor;
    check(tspan_bridge_import(bridge, object, NULL, &tensor, &error));
    tspan_tensor_release(tensor);
}

static void lend(void) {
    tspan_tensor_release(view(items[0]));
}

static void through_dlpack(void) {
    DLManagedTensorVersioned *managed;
    tspan_tensor *back;
    check(tspan_tensor_to_dlpack(tensors[0], NULL, &managed, &error));
    check(tspan_tensor_from_dlpack(managed, NULL, &back, &error));
    tspan_tensor_release(back);
}

static void to_numpy(void) {
    tspan_bridge_release(numpy, export(numpy));
}

static void from_numpy(void) {
    import(numpy, in_numpy);
}

static void to_torch(void) {
    tspan_bridge_release(torch, export(torch));
}

static void from_torch(void) {
    import(torch, in_torch);
}

static void query_directly(void) {
    int32_t idle;
    check(tspan_stream_query(0, TSPAN_STREAM_HOST, &idle, &error));
}

static void query_by_libffi(void) {
    const tspan_ffi_value arguments[] = {{.type = TSPAN_FFI_I32},
                                         {.type = TSPAN_FFI_STREAM, .integer = TSPAN_STREAM_HOST}};
    tspan_ffi_value idle;
    check(tspan_ffi_call(query, arguments, 2, &idle, 1, &error));
}

static void copy_directly(void) {
    check(tspan_tensor_copy_into(tensors[0], tensors[1], TSPAN_STREAM_UNSPECIFIED, &error));
}

static void copy_by_libffi(void) {
    const tspan_ffi_value arguments[] = {{.type = TSPAN_FFI_TENSOR, .pointer = tensors[0]},
                                         {.type = TSPAN_FFI_TENSOR, .pointer = tensors[1]},
                                         {.type = TSPAN_FFI_STREAM}};
    check(tspan_ffi_call(copy_into, arguments, 3, NULL, 0, &error));
}

static void set_up(void) {
    tspan_bridge *libpython;
    const tspan_ffi_function *start;
    check(tspan_bridge_open("libpython", &libpython, &error));
    check(tspan_ffi_find(libpython, "start", &start, &error));
    check(tspan_ffi_call(start, &(tspan_ffi_value){.type = TSPAN_FFI_STR, .pointer = ""}, 1, NULL,
                         0, &error));
    check(tspan_bridge_open("numpy", &numpy, &error));
    check(tspan_bridge_open("torch", &torch, &error));
    check(tspan_ffi_find(NULL, "tspan_stream_query", &query, &error));
    check(tspan_ffi_find(NULL, "tspan_tensor_copy_into", &copy_into, &error));
    tensors[0] = view(items[0]);
    tensors[1] = view(items[1]);
    in_numpy = export(numpy);
    in_torch = export(torch);
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void) {
    struct {
        const char *name;
        void (*run)(void);
        double best;
    } cases[] = {
        {.name = "lend the host's memory", lend},
        {.name = "to DLPack and back", through_dlpack},
        {.name = "to NumPy", to_numpy},
        {.name = "from NumPy", from_numpy},
        {.name = "to torch", to_torch},
        {.name = "from torch", from_torch},
        {.name = "tspan_stream_query, direct", query_directly},
        {.name = "tspan_stream_query, libffi", query_by_libffi},
        {.name = "tspan_tensor_copy_into, direct", copy_directly},
        {.name = "tspan_tensor_copy_into, libffi", copy_by_libffi},
    };
    const size_t count = sizeof cases / sizeof cases[0];
    set_up();
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            const double start = nanoseconds();
            for (int call = 0; call < CALLS; call++) {
                cases[i].run();
            }
            const double each = (nanoseconds() - start) / CALLS;
            cases[i].best = round == 0 || each < cases[i].best ? each : cases[i].best;
        }
    }
    for (size_t i = 0; i < count; i++) {
        printf("%s\t%.1f\n", cases[i].name, cases[i].best);
    }
    return 0;
}
