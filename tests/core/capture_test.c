/* No call of ours breaks a CUDA graph capture. */
#include "support/support.h"

static char *memory;
static void *captured;
static void *other;
static int releases;

static void set_up(void) {
    memory = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
    captured = fake_cuda_stream_create(0);
    other = fake_cuda_stream_create(0);
}

TestSuite(capture, .init = set_up, .fini = require_clean_driver);

static tspan_tensor *on(void *stream) {
    return gpu_vector(memory, TSPAN_CUDA, 0,
                      OWNER(COUNTED(&releases), .stream = stream_of(stream)));
}

Test(capture, a_same_stream_hand_over_works_and_its_release_is_parked) {
    fake_cuda_capture_begin(captured);
    tspan_tensor *source = on(captured);
    tspan_tensor_release(must_require(source, REQUEST(.stream = stream_of(captured))));
    tspan_tensor_release(source);
    cr_assert(tspan_collect(1) == 1 && releases == 0);
    cr_assert(fake_cuda_capture_end(captured));
    cr_assert(tspan_collect(0) == 0 && releases == 1);
}

Test(capture, other_streams_can_be_polled_and_awaited_meanwhile) {
    fake_cuda_fill(0, other, memory, 1, 1);
    tspan_tensor_release(on(other));
    fake_cuda_capture_begin(captured);
    int32_t idle;
    ASSERT_OK(tspan_stream_query(0, stream_of(other), &idle, &error));
    cr_assert(!idle && tspan_collect(0) == 1 && tspan_collect(1) == 0);
    cr_assert(fake_cuda_capture_end(captured));
}

Test(capture, a_host_wait_is_refused_by_name) {
    tspan_tensor *source = on(captured);
    fake_cuda_capture_begin(captured);
    int32_t idle;
    tspan_cai cai = {.size = sizeof cai};
    ASSERT_FAILS(tspan_tensor_to_cai(source, 2, &cai, &error), TSPAN_CAPTURING, "graph capture");
    ASSERT_FAILS(tspan_stream_query(0, stream_of(captured), &idle, &error), TSPAN_CAPTURING,
                 "graph capture");
    ASSERT_FAILS(tspan_stream_synchronize(0, stream_of(captured), &error), TSPAN_CAPTURING,
                 "graph capture");
    cr_assert(fake_cuda_capture_end(captured));
    tspan_tensor_release(source);
}

Test(capture, a_producer_outside_the_graph_must_have_finished) {
    tspan_tensor *source = on(other);
    fake_cuda_fill(0, other, memory, 1, 1);
    fake_cuda_capture_begin(captured);
    const tspan_request *request = REQUEST(.stream = stream_of(captured));
    tspan_tensor *view;
    ASSERT_FAILS(tspan_tensor_require(source, request, &view, &error), TSPAN_CAPTURING,
                 "let the producer finish");
    fake_cuda_finish(0, other);
    view = must_require(source, request);
    cr_assert(fake_cuda_capture_end(captured));
    tspan_tensor_release(view);
    tspan_tensor_release(source);
}

Test(capture, a_side_stream_can_join_and_the_legacy_stream_cannot) {
    tspan_tensor *source = on(captured);
    fake_cuda_capture_begin(captured);
    tspan_tensor *view;
    ASSERT_FAILS(
        tspan_tensor_require(source, REQUEST(.stream = TSPAN_STREAM_LEGACY), &view, &error),
        TSPAN_CAPTURING, "capturing stream");
    view = must_require(source, REQUEST(.stream = stream_of(other)));
    ASSERT_OK(tspan_tensor_close(view, &error));
    cr_assert(fake_cuda_capture_end(captured));
    tspan_tensor_release(source);
    cr_assert(tspan_collect(0) == 0 && releases == 1);
}

Test(capture, dropping_a_view_joins_the_stream_that_it_forked) {
    tspan_tensor *source = on(captured);
    fake_cuda_capture_begin(captured);
    tspan_tensor *view = must_require(source, REQUEST(.stream = stream_of(other)));
    fake_cuda_fill(0, other, memory, 1, 1);
    tspan_tensor_release(view);
    cr_assert(fake_cuda_capture_end(captured));
    tspan_tensor_release(source);
}

Test(capture, a_stream_that_nothing_could_join_back_is_refused) {
    tspan_tensor *source = on(captured);
    fake_cuda_capture_begin(captured);
    tspan_tensor *view;
    ASSERT_FAILS(tspan_tensor_require(
                     source, REQUEST(.stream = stream_of(other), .flags = TSPAN_TRANSIENT_STREAM),
                     &view, &error),
                 TSPAN_CAPTURING, "unjoined");
    fake_cuda_fill(0, other, memory, 1, 1);
    cr_assert(fake_cuda_capture_end(captured));
    tspan_tensor_release(source);
}
