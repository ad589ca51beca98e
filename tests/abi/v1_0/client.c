/* client BRIDGE: a program as one was written for 1.0. It takes a column-major matrix through every
 * struct of the ABI, and checks it after each. It needs a CUDA driver. */
#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan_ffi.h"
#include "tensorspan_share.h"

static tspan_error error;
static int releases;

static void require(int holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d failed; last error: %s\n", line, error.message);
        exit(EXIT_FAILURE);
    }
}

#define CHECK(condition) require((condition) != 0, __LINE__)
#define OK(call) CHECK((call) == TSPAN_OK)
#define REQUEST(...) (&(tspan_request){.size = sizeof(tspan_request), __VA_ARGS__})

static void count_release(void *context) {
    tspan_tensor_release(context);
    releases++;
}

static void check_and_release(tspan_tensor *tensor) {
    tspan_tensor *plain;
    OK(tspan_tensor_copy(tensor, REQUEST(.device_type = TSPAN_CPU), &plain, &error));
    const tspan_info *info = tspan_tensor_info(plain);
    CHECK(info->ndim == 2 && info->shape[0] == 2 && info->strides[0] == 12 && info->nbytes == 24);
    CHECK(info->dtype == TSPAN_INT32 && info->flags == TSPAN_ROW_MAJOR);
    CHECK(memcmp(info->data, (int32_t[]){1, 2, 3, 4, 5, 6}, 24) == 0);
    tspan_tensor_release(plain);
    tspan_tensor_release(tensor);
}

static void convert(tspan_tensor *matrix) {
    tspan_tensor *result;
    DLManagedTensorVersioned *managed;
    OK(tspan_tensor_to_dlpack(matrix, NULL, &managed, &error));
    OK(tspan_tensor_from_dlpack(managed, NULL, &result, &error));
    check_and_release(result);

    tspan_tensor *on_gpu;
    tspan_cai cai = {.size = sizeof cai};
    OK(tspan_tensor_copy(matrix, REQUEST(.device_type = TSPAN_CUDA), &on_gpu, &error));
    OK(tspan_tensor_to_cai(on_gpu, 3, &cai, &error));
    CHECK(cai.version == 3 && strcmp(cai.typestr, "<i4") == 0);
    const tspan_owner owner = {.size = sizeof owner, .context = on_gpu, .release = count_release};
    OK(tspan_tensor_from_cai(&cai, &owner, &result, &error));
    check_and_release(result);
}

static void use_bridge(const char *path, tspan_tensor *matrix) {
    tspan_bridge *bridge;
    tspan_bridge *found;
    void *object;
    tspan_tensor *result;
    OK(tspan_bridge_open(path, &bridge, &error));
    CHECK(tspan_bridge_export(bridge, matrix, NULL, &object, &error) == TSPAN_REFUSED);
    OK(tspan_bridge_export(bridge, matrix, REQUEST(.copy = TSPAN_COPY_IF_NEEDED), &object, &error));
    OK(tspan_bridge_find("labelled", object, &found, &error));
    OK(tspan_bridge_import(found, object, NULL, &result, &error));
    tspan_bridge_release(bridge, object);
    check_and_release(result);

    tspan_stream_info stream = {.size = sizeof stream};
    OK(tspan_bridge_current_stream(bridge, TSPAN_CUDA, 0, &stream, &error));
    CHECK(stream.stream == TSPAN_STREAM_LEGACY);

    const tspan_ffi_function *function;
    const tspan_ffi_value argument = {.type = TSPAN_FFI_TENSOR, .pointer = matrix};
    tspan_ffi_value bytes;
    OK(tspan_ffi_find(bridge, "count_bytes", &function, &error));
    CHECK(tspan_ffi_describe(function)->arguments[0].type == TSPAN_FFI_TENSOR);
    OK(tspan_ffi_call(function, &argument, 1, &bytes, 1, &error));
    CHECK(bytes.integer == 24);
}

static void use_channel(tspan_tensor *matrix) {
    const tspan_channel_options options = {.size = sizeof options, .max_bytes = 1 << 20};
    tspan_channel *ends[2];
    tspan_message *message;
    tspan_tensor *result;
    OK(tspan_channel_pair(&options, &ends[0], &ends[1], &error));
    OK(tspan_channel_send(ends[0], &matrix, 1, "hi", 2, TSPAN_COPY_IF_NEEDED, 0, &error));
    OK(tspan_channel_recv(ends[1], NULL, TSPAN_FOREVER, &message, &error));
    CHECK(tspan_message_meta_size(message) == 2);
    OK(tspan_message_tensor(message, 0, &result, &error));
    tspan_message_release(message);
    tspan_channel_close(ends[0]);
    tspan_channel_close(ends[1]);
    check_and_release(result);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int32_t items[] = {1, 4, 2, 5, 3, 6};
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .data = items,
                                 .ndim = 2,
                                 .shape = (int64_t[]){2, 3},
                                 .strides = (int64_t[]){4, 8},
                                 .dtype = TSPAN_INT32};
    const tspan_owner owner = {.size = sizeof owner, .release = count_release};
    tspan_tensor *matrix;
    OK(tspan_tensor_from_buffer(&buffer, &owner, &matrix, &error));
    convert(matrix);
    use_bridge(argv[1], matrix);
    use_channel(matrix);
    check_and_release(matrix);
    CHECK(tspan_collect(1) == 0 && releases == 2);
    return 0;
}
