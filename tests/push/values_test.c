/* Updates that succeed: layouts, devices, streams, ties and memory. */
#include <stdlib.h>

#include "sides.h"

TestSuite(values, .fini = require_clean_driver, .timeout = 120);

typedef struct place {
    int32_t device_type;
    int32_t gpu;
} place;

static const place places[] = {
    {TSPAN_CPU, 0}, {TSPAN_PINNED, 0}, {TSPAN_CUDA, 0}, {TSPAN_CUDA, 1}, {TSPAN_MANAGED, 0}};

enum { RANK = 3 };

/* Zeroed int32 items with the axes in a rotated order, some of them reversed or with gaps. */
static tspan_tensor *scattered(const int64_t *shape, place where, unsigned *seed) {
    int64_t strides[RANK], size = sizeof(int32_t), offset = 0;
    const int first = rand_r(seed) % RANK;
    for (int i = 0; i < RANK; i++) {
        const int axis = (first + RANK - i) % RANK;
        const bool reversed = rand_r(seed) % 4 == 0;
        strides[axis] = reversed ? -size : size;
        offset += reversed ? size * (shape[axis] - 1) : 0;
        size *= shape[axis] + (rand_r(seed) % 4 == 0);
    }
    const bool on_cpu = where.device_type == TSPAN_CPU;
    char *memory =
        on_cpu ? calloc(1, (size_t)size) : fake_cuda_alloc(where.gpu, where.device_type, size);
    return must_import(BUFFER(.data = memory + offset, .ndim = RANK, .shape = shape,
                              .strides = strides, .dtype = TSPAN_INT32,
                              .device_type = where.device_type, .device_id = where.gpu),
                       OWNER(.context = memory, .release = on_cpu ? free : fake_cuda_free));
}

static int32_t *item_at(const tspan_tensor *tensor, int64_t index) {
    const tspan_info *info = INFO(tensor);
    char *at = info->data;
    for (int axis = RANK - 1; axis >= 0; axis--) {
        at += index % info->shape[axis] * info->strides[axis];
        index /= info->shape[axis];
    }
    return (int32_t *)(void *)at;
}

static void update_between(place from, place to, unsigned seed) {
    const int64_t shapes[MOST_TENSORS][RANK] = {{2, 3, 1500}, {700, 2, 3}, {3, 70, 11}, {1, 1, 5}};
    side pusher = {.names = {"d", "c", "b", "a"}, .buffer_bytes = 1 + rand_r(&seed) % 20000};
    side puller = {.names = {"a", "b", "c", "d"}};
    for (int i = 0; i < MOST_TENSORS; i++) {
        pusher.tensors[i] = scattered(shapes[i], from, &seed);
        puller.tensors[MOST_TENSORS - 1 - i] = scattered(shapes[i], to, &seed);
        for (int32_t item = 0; item < INFO(pusher.tensors[i])->count; item++) {
            *item_at(pusher.tensors[i], item) = item * MOST_TENSORS + i + 1;
        }
    }
    ASSERT_UPDATES(&pusher, &puller);
    int64_t wrong = 0;
    for (int i = 0; i < MOST_TENSORS; i++) {
        const tspan_tensor *written = puller.tensors[MOST_TENSORS - 1 - i];
        for (int32_t item = 0; item < INFO(written)->count; item++) {
            wrong += *item_at(written, item) != item * MOST_TENSORS + i + 1;
        }
    }
    cr_assert_eq(wrong, 0, "from device type %d to %d", from.device_type, to.device_type);
    free_side(&pusher);
    free_side(&puller);
}

Test(values, any_layouts_and_devices_through_small_buffers) {
    const unsigned count = sizeof places / sizeof *places;
    for (unsigned seed = 0; seed < 2 * count * count; seed++) {
        update_between(places[seed % count], places[seed / count % count], seed);
    }
}

Test(values, pending_work_on_both_sides_comes_first) {
    enum { BYTES = 10000 };
    side sides[2] = {{.names = {"w"}, .buffer_bytes = 4096}, {.names = {"w"}}};
    void *streams[2], *seen = fake_cuda_alloc(0, TSPAN_CUDA, 1);
    for (int i = 0; i < 2; i++) {
        tspan_tensor *idle = filled(BYTES, 1, TSPAN_CUDA);
        streams[i] = fake_cuda_stream_create(0);
        sides[i].tensors[0] = must_require(idle, REQUEST(.stream = stream_of(streams[i])));
        tspan_tensor_release(idle);
    }
    fake_cuda_fill(0, streams[0], INFO(sides[0].tensors[0])->data, 7, BYTES);
    fake_cuda_copy(0, streams[1], seen, INFO(sides[1].tensors[0])->data, 1);
    ASSERT_UPDATES(&sides[0], &sides[1]);
    cr_assert_eq(count_bytes(sides[1].tensors[0], 7), BYTES);
    cr_assert_eq(*(uint8_t *)seen, 1);
    free_side(&sides[0]);
    free_side(&sides[1]);
    tspan_collect(1);
}

Test(values, tied_weights_travel_once) {
    enum { BYTES = 3 << 20 };
    tspan_tensor *weight = filled(BYTES, 7, TSPAN_CUDA), *shared = filled(BYTES, 0, TSPAN_CUDA);
    side pusher = {.names = {"a", "b", "c"},
                   .tensors = {weight, tspan_tensor_retain(weight), tspan_tensor_retain(weight)}};
    side puller = {.names = {"a", "b", "c"},
                   .tensors = {shared, filled(BYTES, 0, TSPAN_CUDA), tspan_tensor_retain(shared)}};
    pusher.buffer_bytes = BYTES;
    ASSERT_UPDATES(&pusher, &puller);
    cr_assert_eq(count_bytes(shared, 7) + count_bytes(puller.tensors[1], 7), INT64_C(2) * BYTES);
    cr_assert_eq(fake_cuda_count("cuMemCreate"), 1, "it all fits one buffer");
    free_side(&pusher);
    free_side(&puller);
}

Test(values, scalars_empty_tensors_and_empty_lists) {
    side pusher = {0}, puller = {0};
    ASSERT_UPDATES(&pusher, &puller);
    int32_t from = 5, to = 0;
    pusher.names[0] = puller.names[1] = "";
    pusher.names[1] = puller.names[0] = "none";
    pusher.tensors[0] = must_import(BUFFER(.data = &from, .dtype = TSPAN_INT32), NULL);
    puller.tensors[1] = must_import(BUFFER(.data = &to, .dtype = TSPAN_INT32), NULL);
    pusher.tensors[1] = host_vector(NULL, 0, 4, NULL);
    puller.tensors[0] = host_vector(NULL, 0, 4, NULL);
    ASSERT_UPDATES(&pusher, &puller);
    cr_assert_eq(to, 5);
    free_side(&pusher);
    free_side(&puller);
}

enum { REFRESHES = 1000, MODEL_BYTES = 10000 };

static void push_many_times(tspan_channel *channel) {
    side pusher = {channel, {"w"}, {filled(MODEL_BYTES, 0, TSPAN_CUDA)}, .buffer_bytes = 4096};
    for (int round = 0; round < REFRESHES; round++) {
        memset(INFO(pusher.tensors[0])->data, round, MODEL_BYTES);
        REQUIRE(push_side(&pusher, PATIENCE) == TSPAN_OK);
        REQUIRE(fake_cuda_count("cuMemCreate") == 2);
    }
}

Test(values, a_thousand_refreshes_use_the_same_two_buffers) {
    const peer trainer = peer_start(push_many_times, NULL);
    side puller = {trainer.channel, {"w"}, {filled(MODEL_BYTES, 0, TSPAN_CUDA)}, .status = 0};
    const int before = count_mappings() + count_descriptors();
    for (int round = 0; round < REFRESHES; round++) {
        cr_assert_eq(pull_side(&puller, PATIENCE), TSPAN_OK, "%s", puller.error.message);
        cr_assert_eq(count_bytes(puller.tensors[0], (uint8_t)round), MODEL_BYTES);
    }
    cr_assert_eq(fake_cuda_count("cuMemImportFromShareableHandle"), 2);
    cr_assert_leq(count_mappings() + count_descriptors(), before + 8);
    cr_assert_eq(peer_wait(trainer), 0);
    free_side(&puller);
}
