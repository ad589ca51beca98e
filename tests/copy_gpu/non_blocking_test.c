/* A non-blocking copy waits for no GPU work, keeps its tensors alive, and is awaited by whoever
 * takes them next. */
#include <cuda.h>
#include <dlpack/dlpack.h>
#include <pthread.h>
#include <stdlib.h>

#include "grid.h"
#include "tensorspan_batch.h"
#include "tensorspan_call.h"
#include "tensorspan_share.h"

TestSuite(non_blocking, .fini = require_clean_driver);

enum { ROWS = 150, COLUMNS = 70, ORDERS = 3 };

static void start_copy(tspan_tensor *source, tspan_tensor *destination) {
    const int64_t waits = fake_cuda_count("host waits");
    ASSERT_OK(
        tspan_batch_copy_into(&source, 1, &destination, 1, TSPAN_NON_BLOCKING, 0, NULL, &error));
    cr_assert_eq(fake_cuda_count("host waits"), waits);
}

/* Another import of a grid's memory, which is bound to no stream. */
static tspan_tensor *unbound(const grid *matrix, int32_t device_type, int *releases) {
    const tspan_info *info = INFO(matrix->tensor);
    return must_import(BUFFER(.data = info->data, .ndim = 2, .shape = info->shape,
                              .strides = info->strides, .dtype = info->dtype,
                              .device_type = device_type, .device_id = info->device_id),
                       OWNER(COUNTED(releases), .stream = TSPAN_STREAM_HOST));
}

static void free_grids(grid *first, grid *second) {
    cr_assert_eq(tspan_collect(1), 0);
    grid_free(first);
    grid_free(second);
}

/* The source's first and last values are written by queued work, as is the destination's first. */
static void check_order(place from, place to, enum order order, int64_t rows) {
    grid source = grid_make(from, order, rows, COLUMNS);
    grid destination = grid_make(to, BY_ROWS, rows, COLUMNS);
    grid_fill_later(&source, 1);
    grid_fill_later(&destination, 2);
    start_copy(source.tensor, destination.tensor);
    cr_assert(grid_holds(&destination, 0));
    grid_fill_later(&source, 3);
    grid_finish(order == BY_ROWS ? &source : &destination);
    grid_finish(&destination);
    cr_assert(grid_holds(&destination, 1), "from %d to %d", from.type, to.type);
    free_grids(&source, &destination);
}

Test(non_blocking, it_runs_in_the_order_of_both_streams) {
    const place routes[][2] = {{CPU, GPU(0)}, {PINNED, GPU(1)}, {GPU(1), PINNED}, {GPU(0), GPU(1)}};
    for (size_t i = 0; i < sizeof routes / sizeof *routes * ORDERS; i++) {
        check_order(routes[i / ORDERS][0], routes[i / ORDERS][1], i % ORDERS, ROWS);
        check_order(routes[i / ORDERS][0], routes[i / ORDERS][1], i % ORDERS, 5000);
    }
}

Test(non_blocking, a_download_to_pageable_memory_is_complete_on_return) {
    grid source = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid destination = grid_make(CPU, BY_ROWS, ROWS, COLUMNS);
    grid_fill_later(&source, 1);
    ASSERT_OK(tspan_batch_copy_into(&source.tensor, 1, &destination.tensor, 1, TSPAN_NON_BLOCKING,
                                    0, NULL, &error));
    cr_assert(grid_holds(&destination, 1));
    free_grids(&source, &destination);
}

Test(non_blocking, a_large_upload_pins_its_own_size_only_behind_other_work) {
    grid source = grid_make(CPU, BY_ROWS, 17, MIB);
    grid destination = grid_make(GPU(0), BY_ROWS, 17, MIB);
    ASSERT_OK(tspan_option_set(TSPAN_OPTION_STAGING_BYTES, 8 * MIB, &error));
    ASSERT_OK(tspan_batch_copy_into(&source.tensor, 1, &destination.tensor, 1, TSPAN_NON_BLOCKING,
                                    0, NULL, &error));
    cr_assert_leq(fake_cuda_count("most pinned bytes"), 8 * MIB);
    fake_cuda_fill(0, destination.stream, destination.memory, 1, 1);
    start_copy(source.tensor, destination.tensor);
    cr_assert_geq(fake_cuda_count("most pinned bytes"), source.bytes);
    free_grids(&source, &destination);
}

Test(non_blocking, a_loop_of_uploads_reuses_its_block) {
    grid source = grid_make(CPU, BY_ROWS, ROWS, COLUMNS);
    grid destination = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    for (int i = 0; i < 20; i++) {
        start_copy(source.tensor, destination.tensor);
        grid_finish(&destination);
    }
    cr_assert_eq(fake_cuda_count("cuMemHostAlloc"), 1);
    free_grids(&source, &destination);
}

static void check_held(place where, int32_t label, bool is_source) {
    grid gpu = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid other = grid_make(where, BY_ROWS, ROWS, COLUMNS);
    int releases = 0;
    tspan_tensor *lent = unbound(&other, label, &releases);
    start_copy(is_source ? lent : gpu.tensor, is_source ? gpu.tensor : lent);
    tspan_tensor_release(lent);
    cr_assert(tspan_collect(0) > 0 && releases == 0);
    grid_finish(&gpu);
    cr_assert(tspan_collect(0) == 0 && releases == 1);
    free_grids(&gpu, &other);
}

Test(non_blocking, memory_with_no_stream_is_held_until_the_copy_ends) {
    for (int is_source = 0; is_source < 2; is_source++) {
        check_held(PINNED, TSPAN_PINNED, is_source);
        check_held(PINNED, TSPAN_CPU, is_source);
        check_held(GPU(0), TSPAN_CUDA, is_source);
    }
}

Test(non_blocking, registered_memory_counts_as_pinned) {
    grid gpu = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid host = grid_make(CPU, BY_ROWS, ROWS, COLUMNS);
    CUcontext context;
    cr_assert(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0 &&
              cuCtxPushCurrent(context) == 0);
    cr_assert(cuMemHostRegister(host.memory, (size_t)host.bytes, CU_MEMHOSTREGISTER_PORTABLE) == 0);
    grid_number(&gpu);
    start_copy(gpu.tensor, host.tensor);
    cr_assert(grid_holds(&host, 0) && tspan_collect(0) > 0);
    tspan_tensor_release(must_require(host.tensor, REQUEST(.device_type = TSPAN_CPU)));
    cr_assert(is_numbered(host.tensor) && cuMemHostUnregister(host.memory) == 0);
    free_grids(&gpu, &host);
}

/* ---- Taking the result --------------------------------------------------------------------- */

static void take_on_the_host(tspan_tensor *result) {
    tspan_tensor_release(must_require(result, REQUEST(.stream = TSPAN_STREAM_HOST)));
}

static void take_on_a_stream(tspan_tensor *result) {
    void *stream = fake_cuda_stream_create(1);
    tspan_tensor *bound = must_require(result, REQUEST(.stream = stream_of(stream)));
    cr_assert_not(is_numbered(result));
    fake_cuda_finish(1, stream);
    tspan_tensor_release(bound);
}

static void take_by_dlpack(tspan_tensor *result) {
    DLManagedTensorVersioned *managed;
    ASSERT_OK(tspan_tensor_to_dlpack(result, NULL, &managed, &error));
    managed->deleter(managed);
}

static void take_by_cai(tspan_tensor *result) {
    tspan_cai cai = {.size = sizeof cai};
    ASSERT_OK(tspan_tensor_to_cai(result, 3, &cai, &error));
}

static void take_a_copy(tspan_tensor *result) {
    tspan_tensor *copy;
    ASSERT_OK(tspan_tensor_copy(result, REQUEST(.device_type = TSPAN_CPU), &copy, &error));
    cr_assert(is_numbered(copy));
    tspan_tensor_release(copy);
}

static void take_by_another_non_blocking_copy(tspan_tensor *result) {
    grid next = grid_make(GPU(1), BY_ROWS, ROWS, COLUMNS);
    start_copy(result, next.tensor);
    grid_finish(&next);
    cr_assert(is_numbered(next.tensor));
    grid_free(&next);
}

static void take_one_item_anew(tspan_tensor *result) {
    const tspan_info *info = INFO(result);
    tspan_tensor *last = must_import(BUFFER(.data = (char *)info->data + info->nbytes - 1,
                                            .dtype = TSPAN_UINT8, .device_type = info->device_type),
                                     OWNER(.stream = TSPAN_STREAM_HOST));
    take_on_the_host(last);
    tspan_tensor_release(last);
}

static int32_t do_nothing(void *context, int32_t device_id, tspan_stream stream,
                          tspan_error *error) {
    (void)context, (void)device_id, (void)stream, (void)error;
    return TSPAN_OK;
}

static void take_in_a_call(tspan_tensor *result) {
    const tspan_call call = {.size = sizeof call,
                             .device_type =
                                 INFO(result)->device_type == TSPAN_CUDA ? TSPAN_CUDA : TSPAN_CPU,
                             .tensors = &result,
                             .tensor_count = 1,
                             .run = do_nothing};
    ASSERT_OK(tspan_call_run(&call, &error));
}

Test(non_blocking, whoever_takes_the_result_is_ordered_after_it) {
    void (*const takers[])(tspan_tensor *) = {
        take_on_the_host, take_on_a_stream,   take_by_dlpack,
        take_by_cai,      take_a_copy,        take_by_another_non_blocking_copy,
        take_in_a_call,   take_one_item_anew,
    };
    for (size_t i = 0; i < 2 * sizeof takers / sizeof *takers; i++) {
        const place to = i % 2 ? GPU(0) : PINNED;
        grid source = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
        grid destination = grid_make(to, BY_ROWS, ROWS, COLUMNS);
        grid_number(&source);
        int releases = 0;
        tspan_tensor *result = unbound(&destination, to.type, &releases);
        start_copy(source.tensor, result);
        tspan_tensor_release(must_require(result, NULL)); /* which says nothing of any use */
        tspan_tensor_release(must_require(result, REQUEST(.stream = TSPAN_STREAM_UNORDERED)));
        cr_assert(grid_holds(&destination, 0));
        takers[i / 2](result);
        cr_assert(is_numbered(result), "taker %d, on device type %d", (int)i / 2, to.type);
        tspan_tensor_release(result);
        free_grids(&source, &destination);
    }
}

Test(non_blocking, a_send_of_shared_memory_waits_for_it) {
    grid source = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid_number(&source);
    tspan_tensor *shared;
    ASSERT_OK(tspan_tensor_empty(
        AXES(ROWS, COLUMNS), 2, TSPAN_UINT32,
        REQUEST(.flags = TSPAN_NEED_SHARED, .device_type = TSPAN_CUDA, .stream = TSPAN_STREAM_HOST),
        &shared, &error));
    tspan_channel *ends[2];
    ASSERT_OK(tspan_channel_pair(NULL, &ends[0], &ends[1], &error));
    start_copy(source.tensor, shared);
    cr_assert_not(is_numbered(shared));
    ASSERT_OK(tspan_channel_send(ends[0], &shared, 1, NULL, 0, TSPAN_COPY_NEVER, -1, &error));
    cr_assert(is_numbered(shared));
    tspan_channel_close(ends[0]);
    tspan_channel_close(ends[1]);
    tspan_tensor_release(shared);
    cr_assert_eq(tspan_collect(1), 0);
    grid_free(&source);
}

Test(non_blocking, a_write_to_a_pinned_source_waits_for_its_upload) {
    grid source = grid_make(PINNED, BY_ROWS, ROWS, COLUMNS);
    grid destination = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid zeros = grid_make(CPU, BY_ROWS, ROWS, COLUMNS);
    grid_number(&source);
    int releases = 0;
    tspan_tensor *lent = unbound(&source, TSPAN_CPU, &releases);
    start_copy(lent, destination.tensor);
    ASSERT_OK(tspan_tensor_copy_into(zeros.tensor, lent, 0, &error));
    cr_assert(is_numbered(destination.tensor) && grid_holds(&source, 0));
    tspan_tensor_release(lent);
    grid_free(&zeros);
    free_grids(&source, &destination);
}

Test(non_blocking, a_capture_cannot_wait_for_it) {
    grid source = grid_make(GPU(0), BY_ROWS, ROWS, COLUMNS);
    grid destination = grid_make(PINNED, BY_ROWS, ROWS, COLUMNS);
    int releases = 0;
    tspan_tensor *result = unbound(&destination, TSPAN_PINNED, &releases);
    start_copy(source.tensor, result);
    void *stream = fake_cuda_stream_create(0);
    tspan_tensor *bound;
    fake_cuda_capture_begin(stream);
    ASSERT_FAILS(tspan_tensor_require(result, REQUEST(.stream = stream_of(stream)), &bound, &error),
                 TSPAN_CAPTURING, "non-blocking copy");
    cr_assert(fake_cuda_capture_end(stream));
    tspan_tensor_release(result);
    free_grids(&source, &destination);
}

/* Random stretches of one buffer are filled from random streams. Reading any stretch must show the
 * last copy that was queued to each of its items. */
static void *fill_and_read_stretches(void *seed) {
    enum { ITEMS = 300, SOURCES = 5 };
    unsigned state = (unsigned)(uintptr_t)seed;
    grid host = grid_make(PINNED, BY_ROWS, 1, ITEMS);
    grid sources[SOURCES];
    for (int i = 0; i < SOURCES; i++) {
        sources[i] = grid_make(GPU(i % 2), BY_ROWS, 1, ITEMS);
        grid_fill_later(&sources[i], (uint8_t)i);
    }
    uint32_t expected[ITEMS] = {0};
    for (int step = 0; step < 2000; step++) {
        const int64_t count = 1 + rand_r(&state) % 12;
        const int64_t first = rand_r(&state) % (ITEMS - count);
        const int chosen = rand_r(&state) % SOURCES;
        tspan_tensor *pair[] = {grid_slice(&sources[chosen], 0, count, 1),
                                must_import(BUFFER(.data = host.memory + first, .ndim = 1,
                                                   .shape = &count, .dtype = TSPAN_UINT32),
                                            NULL)};
        if (step % 20 == 19) {
            take_on_the_host(pair[1]);
            cr_assert(memcmp(host.memory + first, expected + first, 4 * (size_t)count) == 0);
        }
        ASSERT_OK(tspan_batch_copy_into(pair, 1, pair + 1, 1, TSPAN_NON_BLOCKING, 0, NULL, &error));
        memset(expected + first, chosen, 4 * (size_t)count);
        release_all(pair, 2);
    }
    take_on_the_host(host.tensor);
    cr_assert(memcmp(host.memory, expected, sizeof expected) == 0);
    for (int i = 0; i < SOURCES; i++) {
        grid_free(&sources[i]);
    }
    grid_free(&host);
    return NULL;
}

Test(non_blocking, overlapping_copies_keep_their_order_on_several_threads) {
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++) {
        cr_assert(pthread_create(&threads[i], NULL, fill_and_read_stretches, (void *)i) == 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
    }
    cr_assert_eq(tspan_collect(1), 0);
}
