/* Every route gives the right values, in the right order with other work. */
#include <cuda.h>
#include <pthread.h>

#include "grid.h"

TestSuite(routes, .fini = require_clean_driver);

enum { ROWS = 150, COLUMNS = 70, PLACES = 5, ORDERS = 3 };

static bool is_host(place where) {
    return where.type == TSPAN_CPU || where.type == TSPAN_PINNED;
}

static void on_every_route(void (*check)(place from, place to)) {
    const place places[PLACES] = {CPU, PINNED, GPU(0), GPU(1), MANAGED};
    for (int i = 0; i < PLACES * PLACES; i++) {
        check(places[i / PLACES], places[i % PLACES]);
    }
}

#define ROUTE "from %d:%d to %d:%d", from.type, from.gpu, to.type, to.gpu

static void check_layouts(place from, place to) {
    for (int i = 0; i < ORDERS * ORDERS; i++) {
        grid source = grid_make(from, i / ORDERS, ROWS, COLUMNS);
        grid destination = grid_make(to, i % ORDERS, ROWS, COLUMNS);
        grid_number(&source);
        const int64_t waits = fake_cuda_count("host waits");
        ASSERT_OK(grid_copy(&source, &destination, &error));
        if (!is_host(from) && !is_host(to)) {
            cr_assert(fake_cuda_count("host waits") == waits && grid_holds(&destination, 0), ROUTE);
            grid_finish(&destination);
        }
        cr_assert(is_numbered(destination.tensor), ROUTE);
        grid_free(&source);
        grid_free(&destination);
    }
    cr_assert_eq(fake_cuda_count("gpu bytes"), 0, ROUTE);
}

Test(routes, copies_with_the_host_are_complete_on_return_and_others_never_block) {
    on_every_route(check_layouts);
}

static void check_new_memory(place from, place to) {
    if (to.type == TSPAN_MANAGED) {
        return;
    }
    grid source = grid_make(from, BY_COLUMNS, ROWS, COLUMNS);
    grid_number(&source);
    tspan_tensor *copy;
    ASSERT_OK(tspan_tensor_copy(source.tensor, REQUEST(.device_type = to.type, .device_id = to.gpu),
                                &copy, &error));
    const tspan_info *info = INFO(copy);
    ASSERT_OK(tspan_stream_synchronize(to.gpu, info->stream, &error));
    cr_assert(is_numbered(copy) && (info->flags & TSPAN_ROW_MAJOR), ROUTE);
    place found;
    ASSERT_OK(tspan_device_of(info->data, &found.type, &found.gpu, &error));
    cr_assert(found.type == to.type && found.gpu == to.gpu, ROUTE);
    cr_assert((uintptr_t)info->data % 256 == 0, ROUTE);
    tspan_tensor_release(copy);
    grid_free(&source);
}

Test(routes, a_new_copy_is_row_major_and_where_it_was_asked_for) {
    on_every_route(check_new_memory);
}

/* Lets only the source's stream run, then only the destination's, then the rest. If any of the four
 * waits is missing, the snapshot or the destination ends up with another value than 1. */
static bool keeps_order(place from, place to, enum order order, tspan_stream stream,
                        bool source_first) {
    grid source = grid_make(from, order, ROWS, COLUMNS);
    grid destination = grid_make(to, BY_ROWS, ROWS, COLUMNS);
    grid snapshot = grid_make(CPU, BY_ROWS, ROWS, COLUMNS);
    grid_fill_later(&source, 1);
    grid_fill_later(&destination, 2);
    ASSERT_OK(tspan_tensor_copy_into(source.tensor, destination.tensor, stream, &error));
    grid_fill_later(&source, 3);
    if (destination.stream) {
        fake_cuda_copy(to.gpu, destination.stream, snapshot.memory, destination.memory,
                       snapshot.bytes);
    }
    grid_finish(source_first ? &source : &destination);
    grid_finish(source_first ? &destination : &source);
    for (int32_t gpu = 0; gpu < FAKE_GPUS; gpu++) {
        ASSERT_OK(tspan_stream_synchronize(gpu, stream ? stream : TSPAN_STREAM_LEGACY, &error));
    }
    const bool kept =
        grid_holds(&destination, 1) && (!destination.stream || grid_holds(&snapshot, 1));
    grid_free(&source);
    grid_free(&destination);
    grid_free(&snapshot);
    return kept;
}

static void check_order(place from, place to) {
    const tspan_stream streams[] = {TSPAN_STREAM_UNSPECIFIED, TSPAN_STREAM_LEGACY,
                                    TSPAN_STREAM_PER_THREAD, stream_of(fake_cuda_stream_create(0)),
                                    stream_of(fake_cuda_stream_create(1))};
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++) {
        for (int variant = 0; variant < ORDERS * 2; variant++) {
            cr_assert(keeps_order(from, to, variant / 2, streams[i], variant % 2), ROUTE);
        }
    }
}

Test(routes, both_tensors_streams_are_ordered_before_and_after) {
    on_every_route(check_order);
}

Test(routes, that_order_comes_from_stream_waits) {
    const tspan_stream third = stream_of(fake_cuda_stream_create(0));
    fake_cuda_drop_waits(1);
    cr_assert_not(keeps_order(GPU(0), GPU(0), BY_ROWS, third, false));
    cr_assert_not(keeps_order(GPU(0), CPU, BY_ROWS, third, false));
}

Test(routes, a_download_leaves_other_streams_alone) {
    grid source = grid_make(GPU(0), BY_ROWS, 1100, 1000);
    grid destination = grid_make(CPU, BY_ROWS, 1100, 1000);
    grid bystander = grid_make(GPU(0), BY_ROWS, 1, 1);
    grid_fill_later(&bystander, 1);
    grid_fill_later(&source, 2);
    ASSERT_OK(grid_copy(&source, &destination, &error));
    cr_assert(grid_holds(&destination, 2) && grid_holds(&bystander, 0));
    grid_free(&source);
    grid_free(&destination);
    grid_free(&bystander);
}

Test(routes, a_copy_for_the_host_stream_is_complete_on_return) {
    grid source = grid_make(GPU(0), BY_COLUMNS, ROWS, COLUMNS);
    grid destination = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid_number(&source);
    ASSERT_OK(tspan_tensor_copy_into(source.tensor, destination.tensor, TSPAN_STREAM_HOST, &error));
    cr_assert(is_numbered(destination.tensor));
    grid_free(&source);
    grid_free(&destination);
}

Test(routes, a_source_with_no_stream_is_packed_on_its_own_gpu) {
    grid source = grid_make(GPU(1), WITH_GAPS, ROWS, COLUMNS);
    grid destination = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid_number(&source);
    tspan_tensor *idle = must_require(source.tensor, REQUEST(.stream = TSPAN_STREAM_HOST));
    ASSERT_OK(tspan_tensor_copy_into(idle, destination.tensor, 0, &error));
    grid_finish(&destination);
    cr_assert(is_numbered(destination.tensor));
    tspan_tensor_release(idle);
    grid_free(&source);
    grid_free(&destination);
}

Test(routes, a_matrix_is_transposed_onto_itself) {
    grid matrix = grid_make(GPU(0), BY_ROWS, ROWS, ROWS);
    grid_number(&matrix);
    tspan_tensor *turned =
        must_import(BUFFER(.data = matrix.memory, .ndim = 2, .shape = AXES(ROWS, ROWS),
                           .strides = AXES(4, INT64_C(4) * ROWS), .dtype = TSPAN_UINT32,
                           .device_type = TSPAN_CUDA),
                    OWNER(.stream = stream_of(matrix.stream)));
    ASSERT_OK(tspan_tensor_copy_into(matrix.tensor, turned, 0, &error));
    grid_finish(&matrix);
    cr_assert(is_numbered(turned) && fake_cuda_count("gpu bytes") == 0);
    tspan_tensor_release(turned);
    grid_free(&matrix);
}

static void *copy_there_and_back(void *source) {
    tspan_tensor *copy;
    tspan_tensor *host;
    ASSERT_OK(tspan_tensor_copy(source, NULL, &copy, &error));
    ASSERT_OK(tspan_tensor_copy(copy, REQUEST(.device_type = TSPAN_CPU), &host, &error));
    cr_assert(INFO(copy)->device_id == 1 && is_numbered(host));
    tspan_tensor_release(copy);
    tspan_tensor_release(host);
    CUcontext left;
    cr_assert(cuCtxGetCurrent(&left) == CUDA_SUCCESS && left == NULL);
    return NULL;
}

Test(routes, a_new_thread_keeps_to_the_second_gpu) {
    grid source = grid_make(GPU(1), BY_COLUMNS, 1100, 1000);
    grid_number(&source);
    pthread_t thread;
    cr_assert(pthread_create(&thread, NULL, copy_there_and_back, source.tensor) == 0);
    pthread_join(thread, NULL);
    cr_assert(fake_cuda_count("contexts 0") == 0 && fake_cuda_count("pinned bytes") > 0);
    grid_free(&source);
}
