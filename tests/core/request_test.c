/* Sharing, copying or refusing. */
#include "support/support.h"
#include "tensorspan_share.h"

static _Alignas(64) float items[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};

TestSuite(request, .fini = require_clean_driver);

/* Takes `source`, which must be refused with these words, and be copied to these three values. */
static void assert_needs_a_copy(tspan_tensor *source, tspan_request *request, const char *words,
                                const float *values) {
    tspan_tensor *tensor;
    ASSERT_FAILS(tspan_tensor_require(source, request, &tensor, &error), TSPAN_REFUSED, words);
    ASSERT_FAILS(tspan_tensor_require(source, request, &tensor, &error), TSPAN_REFUSED,
                 "TSPAN_COPY_IF_NEEDED");
    request->copy = TSPAN_COPY_IF_NEEDED;
    tensor = must_require(source, request);
    cr_assert_eq(INFO(tensor)->flags, TSPAN_ROW_MAJOR);
    cr_assert_eq((uintptr_t)INFO(tensor)->data % 256, 0);
    cr_assert_arr_eq(INFO(tensor)->data, values, 3 * sizeof *values, "%s", words);
    tspan_tensor_release(tensor);
    tspan_tensor_release(source);
}

#define VALUES(...) ((const float[]){__VA_ARGS__})

Test(request, each_obstacle_is_named_and_mended_by_a_copy) {
    assert_needs_a_copy(host_vector(items + 2, 3, -4, NULL), REQUEST(.flags = TSPAN_NEED_FORWARD),
                        "axis 0 has a negative stride", VALUES(2, 1, 0));
    assert_needs_a_copy(host_vector(items, 3, 8, NULL), REQUEST(.flags = TSPAN_NEED_ROW_MAJOR),
                        "row-major", VALUES(0, 2, 4));
    assert_needs_a_copy(host_vector(items + 5, 3, 0, NULL), REQUEST(.flags = TSPAN_NEED_DENSE),
                        "repeat items", VALUES(5, 5, 5));
    assert_needs_a_copy(host_vector(items + 4, 3, 4, NULL), REQUEST(.alignment = 64),
                        "aligned to 64", VALUES(4, 5, 6));
    assert_needs_a_copy(host_vector(items, 3, 4, OWNER(.flags = TSPAN_READONLY)),
                        REQUEST(.flags = TSPAN_NEED_WRITABLE), "TSPAN_IGNORE_READONLY",
                        VALUES(0, 1, 2));
    assert_needs_a_copy(host_vector(items + 1, 3, 4, OWNER(.flags = TSPAN_NEGATED)), REQUEST(),
                        "negative bit", VALUES(-1, -2, -3));
    assert_needs_a_copy(host_vector(items, 3, 4, NULL), REQUEST(.flags = TSPAN_NEED_SHARED),
                        "shared memory", VALUES(0, 1, 2));

    _Alignas(4) unsigned char bytes[16] = {0};
    memcpy(bytes + 1, items + 1, 12);
    assert_needs_a_copy(host_vector(bytes + 1, 3, 4, NULL),
                        REQUEST(.flags = TSPAN_NEED_ITEM_ALIGNED), "aligned to 4", VALUES(1, 2, 3));
    memcpy(bytes, "\x3f\x80\0\0\x40\0\0\0\x40\x40\0\0", 13);
    assert_needs_a_copy(host_vector(bytes, 3, 4, OWNER(.flags = TSPAN_BYTESWAPPED)), REQUEST(),
                        "byte order", VALUES(1, 2, 3));
    cr_assert_eq(fake_cuda_count("calls"), 0, "CPU work must not start the driver");
}

Test(request, if_needed_never_copies_what_can_be_shared) {
    tspan_tensor *transposed =
        must_import(BUFFER(.data = items, .ndim = 3, .shape = AXES(3, 1, 2),
                           .strides = AXES(4, 400, 12), .dtype = TSPAN_FLOAT32),
                    OWNER(.flags = TSPAN_READONLY));
    tspan_request *request = REQUEST(.copy = TSPAN_COPY_IF_NEEDED, .alignment = 64,
                                     .dtype = TSPAN_FLOAT32, .device_type = TSPAN_CPU,
                                     .flags = TSPAN_NEED_DENSE | TSPAN_NEED_FORWARD |
                                              TSPAN_NEED_ITEM_ALIGNED | TSPAN_IGNORE_READONLY);
    tspan_tensor *same = must_require(transposed, request);
    cr_assert(INFO(same)->data == items && INFO(same)->flags == TSPAN_READONLY);
    request->flags |= TSPAN_NEED_WRITABLE;
    tspan_tensor *writable = must_require(transposed, request);
    cr_assert(INFO(writable)->data == items && INFO(writable)->flags == 0);
    request->copy = TSPAN_COPY_ALWAYS;
    tspan_tensor *copy = must_require(transposed, request);
    cr_assert_arr_eq(INFO(copy)->data, VALUES(0, 3, 1, 4, 2, 5), 6 * sizeof(float));
    tspan_tensor_release(transposed);
    tspan_tensor_release(same);
    tspan_tensor_release(writable);
    tspan_tensor_release(copy);
}

Test(request, an_encoding_can_be_kept_as_a_flag) {
    tspan_tensor *source = host_vector(items, 3, 4, OWNER(.flags = TSPAN_NEGATED));
    tspan_tensor *kept = must_require(source, REQUEST(.flags = TSPAN_KEEP_ENCODING));
    cr_assert(INFO(kept)->data == items && (INFO(kept)->flags & TSPAN_NEGATED));
    tspan_tensor_release(source);
    tspan_tensor_release(kept);
}

Test(request, a_type_is_never_converted) {
    tspan_tensor *source = host_vector(items, 3, 4, NULL);
    tspan_tensor *tensor;
    ASSERT_FAILS(tspan_tensor_copy(source, REQUEST(.dtype = TSPAN_INT32), &tensor, &error),
                 TSPAN_REFUSED, "needs int32, but the tensor is float32");
    tspan_tensor_release(source);
}

Test(request, which_memory_serves_which_device) {
    static const int32_t kinds[] = {TSPAN_CPU, TSPAN_PINNED, TSPAN_CUDA, TSPAN_MANAGED};
    static const char *const serves[] = {"y---", "yy--", "--y-", "y-yy"};
    for (int from = 0; from < 4; from++) {
        tspan_tensor *source = gpu_vector(from ? fake_cuda_alloc(1, kinds[from], GPU_BYTES) : items,
                                          kinds[from], 1, NULL);
        tspan_tensor *tensor;
        for (int to = 0; to < 4; to++) {
            const tspan_request *request = REQUEST(.device_type = kinds[to], .device_id = 1);
            if (serves[from][to] == 'y') {
                tensor = must_require(source, request);
                cr_assert(INFO(tensor)->data == INFO(source)->data &&
                          INFO(tensor)->device_type == kinds[to]);
                tspan_tensor_release(tensor);
            } else {
                ASSERT_FAILS(tspan_tensor_require(source, request, &tensor, &error), TSPAN_REFUSED,
                             "is on device");
            }
        }
        ASSERT_FAILS(
            tspan_tensor_require(source, REQUEST(.device_type = TSPAN_CUDA), &tensor, &error),
            TSPAN_REFUSED, "needs it on cuda:0");
        tspan_tensor_release(source);
    }
}

Test(request, empty_is_aligned_and_may_have_no_items) {
    tspan_tensor *tensor;
    ASSERT_OK(tspan_tensor_empty(AXES(3, 5), 2, TSPAN_INT16, NULL, &tensor, &error));
    cr_assert(INFO(tensor)->nbytes == 30 && (uintptr_t)INFO(tensor)->data % 256 == 0);
    cr_assert_not(tspan_tensor_is_shared(tensor));
    tspan_tensor_release(tensor);
    ASSERT_OK(tspan_tensor_empty(AXES(3, 0), 2, TSPAN_INT16,
                                 REQUEST(.device_type = TSPAN_CUDA, .device_id = 1), &tensor,
                                 &error));
    cr_assert(INFO(tensor)->count == 0 && INFO(tensor)->device_id == 1);
    tspan_tensor_release(tensor);
    ASSERT_FAILS(tspan_tensor_empty(AXES(-3), 1, TSPAN_INT16, NULL, &tensor, &error), TSPAN_INVALID,
                 "`shape[0]`");
    ASSERT_FAILS(tspan_tensor_empty(AXES(3), 1, 0, NULL, &tensor, &error), TSPAN_INVALID,
                 "`dtype`");
    ASSERT_FAILS(tspan_tensor_empty(AXES(INT64_C(1) << 60), 1, TSPAN_INT8, NULL, &tensor, &error),
                 TSPAN_NO_MEMORY, "memory");
}

static void *no_lock(void) {
    return NULL;
}

Test(request, malformed_requests_name_the_field) {
    const struct {
        const tspan_request *request;
        const char *words;
    } cases[] = {
        {REQUEST(.flags = 0x80000000), "`request.flags`"},
        {REQUEST(.copy = 4), "`request.copy`"},
        {REQUEST(.alignment = 24), "`request.alignment`"},
        {REQUEST(.alignment = 512), "`request.alignment`"},
        {REQUEST(.reserved = 1), "`request.reserved`"},
        {REQUEST(.unlock = no_lock), "`relock`"},
        {REQUEST(.stream_release = count_call), "`request.stream_release`"},
        {REQUEST(.device_type = TSPAN_CUDA, .device_id = -2), "`device_id`"},
        {REQUEST(.stream = -3), "`stream`"},
        {REQUEST(.producer_stream = 17), "`producer_stream`"},
        {&(tspan_request){0}, "`request.size`"},
    };
    tspan_tensor *source = host_vector(items, 3, 4, NULL);
    tspan_tensor *tensor;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ASSERT_FAILS(tspan_tensor_require(source, cases[i].request, &tensor, &error), TSPAN_INVALID,
                     cases[i].words);
    }
    ASSERT_FAILS(tspan_tensor_require(NULL, NULL, &tensor, &error), TSPAN_INVALID, "`source`");
    tspan_tensor_release(source);
}
