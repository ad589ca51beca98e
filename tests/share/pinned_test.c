/* A receiver that registers its CPU segments as pinned memory, on the fake driver. */
#include "share/peers.h"

enum { LARGE = 1 << 17 };

static tspan_channel *sender;
static tspan_channel *receiver;

static void open_pair(void) {
    ASSERT_OK(tspan_channel_pair(NULL, &sender, &receiver, &error));
    ASSERT_OK(tspan_channel_pin_memory(receiver, TSPAN_ANY_GPU, &error));
}

static void close_pair(void) {
    tspan_channel_close(sender);
    tspan_channel_close(receiver);
    REQUIRE(tspan_collect(1) == 0 && count_mappings() == 0);
    require_clean_driver();
}

TestSuite(pinned, .init = open_pair, .fini = close_pair);

static tspan_tensor *pass(int64_t size, int value) {
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_empty(&size, 1, TSPAN_UINT8, NULL, &tensor, &error));
    if (size > 0) {
        memset(INFO(tensor)->data, value, (size_t)size);
    }
    send_one(sender, tensor, TSPAN_COPY_IF_NEEDED);
    tspan_tensor_release(tensor);
    return receive_one(receiver, NULL);
}

static int last_byte(const tspan_tensor *tensor) {
    return ((const char *)INFO(tensor)->data)[INFO(tensor)->nbytes - 1];
}

Test(pinned, a_recycled_segment_is_registered_once_and_unregistered_with_its_mapping) {
    for (int value = 1; value < 10; value++) {
        tspan_tensor *tensor = pass(LARGE, value);
        cr_assert(INFO(tensor)->device_type == TSPAN_PINNED && last_byte(tensor) == value);
        cr_assert(INFO(tensor)->stream == TSPAN_STREAM_HOST && tspan_tensor_is_shared(tensor));
        tspan_tensor_release(tensor);
    }
    cr_assert_eq(fake_cuda_count("cuMemHostRegister"), 1);
    tspan_channel_close(receiver);
    receiver = NULL;
    cr_assert_eq(fake_cuda_count("pinned bytes"), 0);
}

Test(pinned, small_and_empty_tensors_are_pinned_too) {
    for (int64_t size = 0; size <= 8; size += 8) {
        tspan_tensor *tensor = pass(size, 5);
        cr_assert(INFO(tensor)->device_type == TSPAN_PINNED && (!size || last_byte(tensor) == 5));
        tspan_tensor_release(tensor);
    }
}

Test(pinned, a_segment_is_not_recycled_under_an_upload) {
    void *stream = fake_cuda_stream_create(0);
    char *uploaded = fake_cuda_alloc(0, TSPAN_CUDA, LARGE);
    tspan_tensor *first = pass(LARGE, 1);
    const void *address = INFO(first)->data;
    fake_cuda_copy(0, stream, uploaded, address, LARGE);
    ASSERT_OK(tspan_tensor_record_stream(first, REQUEST(.stream = stream_of(stream)), &error));
    tspan_tensor_release(first);

    tspan_tensor *second = pass(LARGE, 2);
    fake_cuda_finish(0, stream);
    cr_assert_eq(uploaded[LARGE - 1], 1);
    tspan_tensor *third = pass(LARGE, 3);
    cr_assert_eq(INFO(third)->data, address);
    tspan_tensor_release(second);
    tspan_tensor_release(third);
}

Test(pinned, memory_that_cannot_be_pinned_arrives_as_the_cpus) {
    fake_cuda_limit_memory(TSPAN_PINNED, 0);
    for (int64_t size = 8; size <= LARGE; size *= 128) {
        tspan_tensor *tensor = pass(size, 4);
        cr_assert(INFO(tensor)->device_type == TSPAN_CPU && last_byte(tensor) == 4);
        tspan_tensor_release(tensor);
    }
}

Test(pinned, a_gpu_that_is_not_there_is_refused) {
    tspan_error error;
    cr_assert_neq(tspan_channel_pin_memory(receiver, FAKE_GPUS, &error), TSPAN_OK);
    cr_assert_eq(tspan_channel_pin_memory(NULL, 0, &error), TSPAN_INVALID);
}
