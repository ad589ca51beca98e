/* Many hand-overs in one call, and views and writes as C sees them. */
#include "support/support.h"
#include "tensor/tensor.h"
#include "tensorspan_batch.h"

TestSuite(batch, .fini = require_clean_driver);

enum { COUNT = 20 };

static void release_all(tspan_tensor **tensors, int count) {
    for (int i = 0; i < count; i++) {
        tspan_tensor_release(tensors[i]);
    }
}

Test(batch, each_pair_of_streams_is_ordered_once_and_the_stream_is_held_by_all) {
    void *producers[] = {fake_cuda_stream_create(0), fake_cuda_stream_create(0)};
    void *consumer = fake_cuda_stream_create(0);
    tspan_tensor *sources[COUNT], *results[COUNT];
    for (int i = 0; i < COUNT; i++) {
        void *data = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
        fake_cuda_fill(0, producers[i % 2], data, 7, GPU_BYTES);
        sources[i] = gpu_vector(data, TSPAN_CUDA, 0, OWNER(.stream = stream_of(producers[i % 2])));
    }
    int stream_releases = 0;
    const int64_t waits = fake_cuda_count("cuStreamWaitEvent");
    ASSERT_OK(tspan_batch_require(sources, COUNT,
                                  REQUEST(.stream = stream_of(consumer),
                                          .stream_context = &stream_releases,
                                          .stream_release = count_call),
                                  results, NULL, &error));
    cr_assert_eq(fake_cuda_count("cuStreamWaitEvent") - waits, 2);
    fake_cuda_finish(0, consumer);
    for (int i = 0; i < COUNT; i++) {
        cr_assert_eq(*(char *)INFO(results[i])->data, 7);
    }
    release_all(results, COUNT - 1);
    cr_assert_eq(stream_releases, 0);
    tspan_tensor_release(results[COUNT - 1]);
    cr_assert_eq(stream_releases, 1);
    release_all(sources, COUNT);
}

Test(batch, a_refusal_names_the_tensor_and_takes_nothing) {
    float items[] = {1, 2, 3};
    tspan_tensor *sources[] = {host_vector(items, 3, 4, NULL), host_vector(items + 2, 3, -4, NULL)};
    tspan_tensor *results[2] = {0};
    int64_t failed;
    int stream_releases = 0;
    const tspan_request *request =
        REQUEST(.flags = TSPAN_NEED_FORWARD, .stream = TSPAN_STREAM_HOST,
                .stream_context = &stream_releases, .stream_release = count_call);
    ASSERT_FAILS(tspan_batch_require(sources, 2, request, results, &failed, &error), TSPAN_REFUSED,
                 "negative stride");
    cr_assert(failed == 1 && !results[0] && stream_releases == 0);
    ASSERT_FAILS(tspan_batch_require((tspan_tensor *[]){sources[0], NULL}, 2, NULL, results,
                                     &failed, &error),
                 TSPAN_INVALID, "`sources[1]`");
    ASSERT_FAILS(tspan_batch_require(sources, -1, NULL, results, &failed, &error), TSPAN_INVALID,
                 "`count`");
    ASSERT_FAILS(tspan_batch_export(NULL, sources, 2, NULL, (void **)results, &failed, &error),
                 TSPAN_INVALID, "`bridge`");
    cr_assert_eq(failed, -1);
    ASSERT_OK(tspan_batch_require(NULL, 0, request, NULL, NULL, &error));
    cr_assert_eq(stream_releases, 1);
    release_all(sources, 2);
}

Test(batch, tied_sources_share_a_copy_and_only_their_kind_is_converted) {
    float items[] = {1, 2, 3};
    tspan_tensor *sources[4] = {host_vector(items, 3, 4, NULL), host_vector(items, 2, 4, NULL),
                                host_vector(items, 3, 4, NULL)};
    ASSERT_OK(tspan_tensor_reinterpret(sources[0], TSPAN_INT32, &sources[3], &error));
    tspan_tensor *results[4];
    ASSERT_OK(tspan_batch_require(sources, 4,
                                  REQUEST(.flags = TSPAN_CONVERT | TSPAN_SAME_KIND,
                                          .dtype = TSPAN_FLOAT64, .copy = TSPAN_COPY_IF_CHANGED),
                                  results, NULL, &error));
    cr_assert(results[0] == results[2] && results[0] != results[1] && results[3] == sources[3]);
    cr_assert_eq(((double *)INFO(results[2])->data)[2], 3);
    release_all(results, 4);
    release_all(sources, 4);
}

Test(batch, a_dtype_is_converted_only_with_the_flag) {
    float items[] = {1};
    tspan_tensor *source = host_vector(items, 1, 4, NULL), *result;
    tspan_error error;
    cr_assert_eq(tspan_tensor_copy(source, REQUEST(.dtype = TSPAN_INT8), &result, &error),
                 TSPAN_REFUSED);
    cr_assert_eq(error.code, TSPAN_REASON_DTYPE);
    tspan_tensor_release(source);
}

Test(batch, a_view_of_a_view_does_not_hold_it) {
    float items[6] = {0, 1, 2, 3, 4, 5};
    int releases = 0;
    tspan_tensor *view = host_vector(items, 6, 4, OWNER(COUNTED(&releases)));
    for (int i = 0; i < 1000; i++) {
        tspan_tensor *next;
        ASSERT_OK(tspan_tensor_slice(view, 0, 5, 6, -1, &next, &error));
        tspan_tensor_release(view);
        view = next;
    }
    cr_assert_eq(view->parent, view->root);
    tspan_tensor *item;
    ASSERT_OK(tspan_tensor_select(view, 0, 4, &item, &error));
    ASSERT_FAILS(tspan_tensor_select(view, 0, 6, &item, &error), TSPAN_INVALID, "length is 6");
    ASSERT_FAILS(tspan_tensor_slice(view, 0, 1, 3, INT64_MAX, &item, &error), TSPAN_INVALID, "fit");
    tspan_tensor_release(view);
    cr_assert(INFO(item)->ndim == 0 && *(float *)INFO(item)->data == 4 && releases == 0);
    tspan_tensor_release(item);
    cr_assert_eq(releases, 1);
}

Test(batch, a_write_through_a_view_tells_the_owner) {
    float items[4] = {0};
    int writes = 0;
    tspan_tensor *whole =
        host_vector(items, 4, 4, OWNER(.context = &writes, .written = count_call));
    tspan_tensor *part;
    ASSERT_OK(tspan_tensor_slice(whole, 0, 0, 2, 1, &part, &error));
    tspan_tensor_mark_written(part);
    tspan_tensor_mark_written(NULL);
    cr_assert_eq(writes, 1);
    tspan_tensor_release(part);
    tspan_tensor_release(whole);
}
