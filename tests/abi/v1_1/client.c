/* client BRIDGE: a program as one was written for 1.1. It takes a matrix through what that release
 * added, and checks it after each step. It needs a CUDA driver. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan_batch.h"
#include "tensorspan_call.h"
#include "tensorspan_ffi.h"
#include "tensorspan_push.h"
#include "tensorspan_tree.h"

static _Thread_local tspan_error error;

static void require(int holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d failed; last error: %s\n", line, error.message);
        exit(EXIT_FAILURE);
    }
}

#define CHECK(condition) require((condition) != 0, __LINE__)
#define OK(call) CHECK((call) == TSPAN_OK)
#define REQUEST(...) (&(tspan_request){.size = sizeof(tspan_request), __VA_ARGS__})
#define AXES(...) ((const int64_t[]){__VA_ARGS__})

static int32_t items[] = {1, 2, 3, 4, 5, 6};

static void check_and_release(tspan_tensor *tensor) {
    tspan_tensor *plain;
    OK(tspan_tensor_copy(
        tensor, REQUEST(.flags = TSPAN_CONVERT, .dtype = TSPAN_INT32, .device_type = TSPAN_CPU),
        &plain, &error));
    const tspan_info *info = tspan_tensor_info(plain);
    CHECK(info->ndim == 2 && info->shape[0] == 2 && memcmp(info->data, items, sizeof items) == 0);
    tspan_tensor_release(plain);
    tspan_tensor_release(tensor);
}

static tspan_tensor *take_views(tspan_tensor *vector) {
    tspan_tensor *views[7];
    OK(tspan_tensor_as_strided(vector, AXES(6), 1, TSPAN_UINT32, AXES(-4), 1, 20, &views[0],
                               &error));
    OK(tspan_tensor_slice(views[0], 0, 5, 6, -1, &views[1], &error));
    OK(tspan_tensor_reshape(views[1], AXES(2, 1, -1), 3, &views[2], &error));
    OK(tspan_tensor_permute(views[2], AXES(1, 0, 2), 3, &views[3], &error));
    OK(tspan_tensor_select(views[3], 0, 0, &views[4], &error));
    OK(tspan_tensor_reinterpret(views[4], TSPAN_INT32, &views[5], &error));
    OK(tspan_tensor_with_lod(views[5], AXES(3), 1, AXES(0, 1, 2), 3, &views[6], &error));
    for (int i = 0; i < 6; i++) {
        tspan_tensor_release(views[i]);
    }
    return views[6];
}

static void use_batches(tspan_tensor *matrix) {
    tspan_tensor *sources[] = {matrix, matrix};
    tspan_tensor *results[2];
    int64_t first[2];
    OK(tspan_batch_find_ties(sources, 2, first, &error));
    OK(tspan_batch_require(sources, 2,
                           REQUEST(.flags = TSPAN_CONVERT | TSPAN_SAME_KIND | TSPAN_NON_BLOCKING,
                                   .copy = TSPAN_COPY_IF_CHANGED, .dtype = TSPAN_INT64,
                                   .device_type = TSPAN_CUDA),
                           results, NULL, &error));
    CHECK(first[1] == 0 && results[0] == results[1]);
    CHECK(tspan_tensor_info(results[0])->dtype == TSPAN_INT64);
    OK(tspan_tensor_record_stream(results[0], REQUEST(.stream = TSPAN_STREAM_LEGACY), &error));
    check_and_release(results[0]);
    check_and_release(results[1]);
}

static int32_t count_run(void *runs, int32_t device_id, tspan_stream stream, tspan_error *failure) {
    (void)device_id;
    (void)failure;
    *(int *)runs += stream == TSPAN_STREAM_HOST;
    return TSPAN_OK;
}

static void use_bridge(const char *path, tspan_tensor *matrix) {
    tspan_bridge *bridge;
    void *object;
    tspan_tensor *result;
    int64_t failed;
    OK(tspan_bridge_open(path, &bridge, &error));
    tspan_request *request = REQUEST(.flags = TSPAN_NEED_COLUMN_MAJOR);
    CHECK(tspan_batch_export(bridge, &matrix, 1, request, &object, &failed, &error) ==
          TSPAN_REFUSED);
    CHECK(failed == 0 && error.code == TSPAN_REASON_STRIDES);
    request->copy = TSPAN_COPY_IF_NEEDED;
    OK(tspan_batch_export(bridge, &matrix, 1, request, &object, &failed, &error));
    OK(tspan_bridge_import(bridge, object, NULL, &result, &error));
    tspan_bridge_release(bridge, object);
    CHECK(tspan_tensor_info(result)->strides[0] == 4);

    int runs = 0;
    OK(tspan_batch_copy_into(&matrix, 1, &result, 1, 0, TSPAN_STREAM_UNSPECIFIED, NULL, &error));
    OK(tspan_call_run(&(tspan_call){.size = sizeof(tspan_call),
                                    .tensors = &result,
                                    .tensor_count = 1,
                                    .written = 1,
                                    .run = count_run,
                                    .context = &runs},
                      &error));
    const tspan_ffi_function *function;
    tspan_ffi_value writes;
    OK(tspan_ffi_find(bridge, "count_writes", &function, &error));
    OK(tspan_ffi_call_with(function, NULL, 0, &writes, 1,
                           &(tspan_ffi_options){.size = sizeof(tspan_ffi_options)}, &error));
    CHECK(runs == 1 && writes.integer == 2);
    check_and_release(result);
}

static tspan_channel *ends[2];
static const char *const name = "weight";

static void *push(void *matrix) {
    tspan_tensor *tensor = matrix;
    OK(tspan_channel_push(ends[0], &name, 1, &tensor, 1, 0, TSPAN_FOREVER, &error));
    return NULL;
}

static void use_channel(tspan_tensor *matrix) {
    const tspan_node nodes[] = {{.kind = TSPAN_NODE_DICT, .integer = 1},
                                {.kind = TSPAN_NODE_STRING, .integer = 1, .data = "x"},
                                {.kind = TSPAN_NODE_TENSOR, .tensor = matrix}};
    tspan_message *message;
    OK(tspan_channel_pair(NULL, &ends[0], &ends[1], &error));
    OK(tspan_channel_send_tree(ends[0], nodes, 3, NULL, 0, TSPAN_COPY_IF_NEEDED, 0, 0, &error));
    OK(tspan_channel_recv(ends[1], NULL, TSPAN_FOREVER, &message, &error));
    CHECK(tspan_message_node_count(message) == 3);
    tspan_tensor *result = tspan_tensor_retain(tspan_message_nodes(message)[2].tensor);
    tspan_message_release(message);
    const tspan_info *info = tspan_tensor_info(result);
    CHECK(info->lod_levels == 1 && info->lod_sizes[0] == 3 && info->lod_offsets[2] == 2);
    check_and_release(result);

    pthread_t sender;
    OK(tspan_tensor_empty(AXES(2, 3), 2, TSPAN_INT32, NULL, &result, &error));
    CHECK(pthread_create(&sender, NULL, push, matrix) == 0);
    OK(tspan_channel_pull(ends[1], &name, 1, &result, 1, TSPAN_FOREVER, &error));
    CHECK(pthread_join(sender, NULL) == 0);
    tspan_channel_close(ends[0]);
    tspan_channel_close(ends[1]);
    check_and_release(result);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const tspan_buffer buffer = {
        .size = sizeof buffer, .data = items, .ndim = 1, .shape = AXES(6), .dtype = TSPAN_INT32};
    tspan_tensor *vector;
    OK(tspan_tensor_from_buffer(&buffer, NULL, &vector, &error));
    tspan_tensor *matrix = take_views(vector);
    tspan_tensor_release(vector);
    use_batches(matrix);
    use_bridge(argv[1], matrix);
    use_channel(matrix);
    check_and_release(matrix);
    CHECK(tspan_collect(1) == 0);
    return 0;
}
