/* Streams and memory that belong to another thread, GPU or context than it would seem. */
#include <cuda.h>
#include <pthread.h>

#include "support/support.h"

#define PER_THREAD ((void *)TSPAN_STREAM_PER_THREAD)

static char *memory;
static char *seen;
static int releases;

static void set_up(void) {
    memory = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
    seen = fake_cuda_alloc(0, TSPAN_CUDA, GPU_BYTES);
}

TestSuite(contexts, .init = set_up, .fini = require_clean_driver);

static void *on_another_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    void *result;
    cr_assert(!pthread_create(&thread, NULL, run, argument) && !pthread_join(thread, &result));
    return result;
}

static int read_on(void *stream) {
    fake_cuda_copy(0, stream, seen, memory, GPU_BYTES);
    fake_cuda_finish(0, stream);
    return seen[0];
}

static void enter_gpu(int32_t gpu) {
    CUcontext context;
    cr_assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, gpu) && !cuCtxPushCurrent(context));
}

/* Takes `source` over on the thread's own default stream, or imports if that is NULL, and writes.
 */
static void *write_on_own_stream(void *source) {
    tspan_tensor *tensor =
        source ? must_require(source, REQUEST(.stream = TSPAN_STREAM_PER_THREAD))
               : gpu_vector(memory, TSPAN_CUDA, 0, OWNER(.stream = TSPAN_STREAM_PER_THREAD));
    fake_cuda_fill(0, PER_THREAD, memory, source ? 8 : 7, GPU_BYTES);
    return tensor;
}

Test(contexts, per_thread_streams_are_ordered_between_threads_both_ways) {
    tspan_tensor *theirs = on_another_thread(write_on_own_stream, NULL);
    tspan_tensor *mine = must_require(theirs, REQUEST(.stream = TSPAN_STREAM_PER_THREAD));
    cr_assert_eq(read_on(PER_THREAD), 7);

    const int64_t calls = fake_cuda_count("calls");
    tspan_tensor_release(must_require(mine, REQUEST(.stream = TSPAN_STREAM_PER_THREAD)));
    cr_assert_eq(fake_cuda_count("calls"), calls, "within one thread there is nothing to order");

    ASSERT_OK(tspan_tensor_close(on_another_thread(write_on_own_stream, mine), &error));
    cr_assert_eq(read_on(PER_THREAD), 8);
    cr_assert_eq(fake_cuda_count("host waits"), 0);
    tspan_tensor_release(mine);
    tspan_tensor_release(theirs);
}

Test(contexts, a_pinned_tensors_default_stream_keeps_its_gpu) {
    char *pinned = fake_cuda_alloc(0, TSPAN_PINNED, GPU_BYTES);
    enter_gpu(1);
    fake_cuda_fill(1, NULL, pinned, 7, GPU_BYTES);
    tspan_tensor *source =
        gpu_vector(pinned, TSPAN_PINNED, 0, OWNER(.stream = TSPAN_STREAM_LEGACY));
    cr_assert_eq(INFO(source)->stream_device_id, 1);

    enter_gpu(0);
    tspan_tensor *view = must_require(source, REQUEST(.stream = TSPAN_STREAM_LEGACY));
    cr_assert(INFO(view)->stream_device_id == 0 && pinned[0] == 0);
    tspan_tensor_release(must_require(view, REQUEST(.device_type = TSPAN_CPU)));
    cr_assert_eq(pinned[0], 7);
    tspan_tensor_release(view);
    tspan_tensor_release(source);
}

Test(contexts, a_green_contexts_stream_is_ordered_and_awaited) {
    void *green = fake_cuda_green_stream_create(0);
    fake_cuda_fill(0, NULL, memory, 7, GPU_BYTES);
    tspan_tensor *source = gpu_vector(memory, TSPAN_CUDA, 0, OWNER(COUNTED(&releases)));
    tspan_tensor *view = must_require(source, REQUEST(.stream = stream_of(green)));
    cr_assert_eq(read_on(green), 7);
    fake_cuda_fill(0, green, memory, 8, GPU_BYTES);
    tspan_tensor_release(source);
    tspan_tensor_release(view);
    cr_assert(tspan_collect(0) == 1 && releases == 0);
    cr_assert(tspan_collect(1) == 0 && releases == 1);
}

/* Uploads, transposes on the GPU, and drops the result while another stream reads it. */
static void work_and_leave_releases_parked(void) {
    static const char items[] = {1, 2, 3, 4};
    void *streams[] = {fake_cuda_stream_create(0), fake_cuda_stream_create(0)};
    tspan_tensor *host = must_import(
        BUFFER(.data = (void *)items, .ndim = 2, .shape = AXES(2, 2), .dtype = TSPAN_UINT8), NULL);
    tspan_tensor *steps[4];
    ASSERT_OK(tspan_tensor_copy(host, REQUEST(.device_type = TSPAN_PINNED), &steps[0], &error));
    ASSERT_OK(tspan_tensor_copy(steps[0], REQUEST(.device_type = TSPAN_CUDA), &steps[1], &error));
    steps[2] =
        must_import(BUFFER(.data = INFO(steps[1])->data, .ndim = 2, .shape = AXES(2, 2),
                           .strides = AXES(1, 2), .dtype = TSPAN_UINT8, .device_type = TSPAN_CUDA),
                    NULL);
    ASSERT_OK(
        tspan_tensor_copy(steps[2], REQUEST(.stream = stream_of(streams[0])), &steps[3], &error));
    tspan_tensor *view = must_require(steps[3], REQUEST(.stream = stream_of(streams[1])));
    fake_cuda_finish(0, streams[1]);
    cr_assert_arr_eq(INFO(view)->data, ((char[]){1, 3, 2, 4}), 4);
    fake_cuda_fill(0, streams[1], INFO(view)->data, 0, 4);
    tspan_tensor_release(host);
    for (int i = 0; i < 4; i++) {
        tspan_tensor_release(steps[i]);
    }
    tspan_tensor_release(view);
    cr_assert_eq(tspan_collect(0), 1);
}

Test(contexts, work_goes_on_after_a_reset_with_releases_parked) {
    for (int round = 0; round < 4; round++) {
        if (round == 2) {
            enter_gpu(0); /* from here on the thread's own context is the one that is destroyed */
        }
        work_and_leave_releases_parked();
        fake_cuda_reset(0);
    }
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("gpu bytes") == 0);
}

static int32_t allocate(uint32_t flags, void *stream, tspan_tensor **tensor, tspan_error *error) {
    return tspan_tensor_empty(
        AXES(GPU_BYTES), 1, TSPAN_UINT8,
        REQUEST(.flags = flags, .device_type = TSPAN_CUDA, .stream = stream_of(stream)), tensor,
        error);
}

Test(contexts, our_memory_serves_another_gpu_and_its_streams) {
    void *stream = fake_cuda_stream_create(1);
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        tspan_tensor *tensor;
        ASSERT_OK(allocate(is_shared ? TSPAN_NEED_SHARED : 0, stream, &tensor, &error));
        const char *data = INFO(tensor)->data;
        cr_assert(fake_cuda_can_reach(0, data) && fake_cuda_can_reach(1, data));
        fake_cuda_finish(1, stream);
        cr_assert(!is_shared || data[GPU_BYTES] == 0,
                  "the padding is cleared in the stream's order");
        tspan_tensor_release(tensor);
    }
    cr_assert_eq(fake_cuda_count("host waits"), 0);
}

Test(contexts, a_gpu_that_cannot_share_is_refused_by_name) {
    tspan_tensor *tensor;
    fake_cuda_withdraw(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    ASSERT_FAILS(allocate(TSPAN_NEED_SHARED, NULL, &tensor, &error), TSPAN_REFUSED,
                 "file descriptor");
    fake_cuda_withdraw(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    ASSERT_FAILS(allocate(TSPAN_NEED_SHARED, NULL, &tensor, &error), TSPAN_REFUSED,
                 "virtual memory management");
}

Test(contexts, the_cpu_gets_no_managed_memory_that_it_would_fault_on) {
    fake_cuda_withdraw(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
    char *managed = fake_cuda_alloc(0, TSPAN_MANAGED, GPU_BYTES);
    managed[0] = 7;
    tspan_tensor *source = gpu_vector(managed, TSPAN_MANAGED, 0, NULL);
    tspan_tensor *copy;
    ASSERT_FAILS(tspan_tensor_require(source, REQUEST(.device_type = TSPAN_CPU), &copy, &error),
                 TSPAN_REFUSED, "concurrent managed access");
    copy = must_require(source, REQUEST(.device_type = TSPAN_CPU, .copy = TSPAN_COPY_IF_NEEDED));
    cr_assert(INFO(copy)->data != managed && *(char *)INFO(copy)->data == 7);
    tspan_tensor_release(copy);
    tspan_tensor_release(source);
}

Test(contexts, closing_skips_a_stream_that_may_be_dead) {
    void *transient = fake_cuda_stream_create(0);
    void *writer = fake_cuda_stream_create(0);
    tspan_tensor *source = gpu_vector(memory, TSPAN_CUDA, 0, NULL);
    tspan_tensor *middle = must_require(
        source, REQUEST(.stream = stream_of(transient), .flags = TSPAN_TRANSIENT_STREAM));
    tspan_tensor *view = must_require(middle, REQUEST(.stream = stream_of(writer)));
    tspan_tensor_release(middle);
    fake_cuda_stream_destroy(transient);
    fake_cuda_fill(0, writer, memory, 7, GPU_BYTES);
    ASSERT_OK(tspan_tensor_close(view, &error));
    cr_assert_eq(read_on(NULL), 7);
    tspan_tensor_release(source);
}

Test(contexts, a_tensor_on_a_gpu_that_does_not_exist_is_released) {
    tspan_tensor_release(gpu_vector((void *)4096, TSPAN_CUDA, 9, NULL));
    cr_assert_eq(tspan_collect(0), 0);
}
