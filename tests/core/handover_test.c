/* What the core makes of a bridge's declarations. */
#include "mirror.h"
#include "tensorspan_batch.h"

static _Alignas(64) float items[16] = {0, 1, 2};

TestSuite(handover, .init = set_up, .fini = require_clean_driver);

/* Takes the tensor, and checks how it is presented and that its stream sees the fill. */
static void assert_filled(tspan_tensor *tensor, int32_t device_type, void *stream) {
    const tspan_info *info = INFO(tensor);
    cr_assert_eq(info->device_type, device_type);
    cr_assert_eq(info->stream, stream ? stream_of(stream) : TSPAN_STREAM_HOST);
    if (stream) {
        fake_cuda_finish(0, stream);
    }
    cr_assert_eq(*(char *)info->data, 7);
    tspan_bridge_release(mirror(), tensor);
    cr_assert(tspan_collect(1) == 0 && stream_holds == 0);
}

Test(handover, declared_limits_are_refused_in_the_frameworks_name) {
    table.needs = TSPAN_NEED_FORWARD | TSPAN_NEED_WRITABLE;
    table.host_alignment = 8;
    table.max_ndim = 1;
    table.dtypes = (const tspan_dtype[]){TSPAN_FLOAT32, TSPAN_INT64, 0};
    const tspan_request *may_copy = REQUEST(.copy = TSPAN_COPY_IF_NEEDED);
    assert_refused(host_vector(items + 2, 3, -4, NULL), NULL, "which mirror cannot represent");
    assert_refused(host_vector(items + 1, 3, 4, NULL), NULL,
                   "mirror needs an address aligned to 8");
    assert_refused(host_vector(items, 3, 4, OWNER(.flags = TSPAN_READONLY)), NULL, "read-only");
    assert_refused(must_import(BUFFER(.data = items, .dtype = TSPAN_BOOL), NULL), may_copy,
                   "mirror has no dtype bool");
    assert_refused(must_import(BUFFER(.data = items, .dtype = TSPAN_INT64), NULL), may_copy, "x64");
    assert_refused(
        must_import(BUFFER(.data = items, .dtype = TSPAN_FLOAT32, .ndim = 2, .shape = AXES(1, 1)),
                    NULL),
        may_copy, "at most 1 axes");

    tspan_tensor *copy = exported(host_vector(items + 2, 3, -4, NULL), may_copy);
    cr_assert_arr_eq(INFO(copy)->data, ((float[]){2, 1, 0}), 3 * sizeof(float));
    tspan_tensor_release(copy);
    cr_assert_eq(fake_cuda_count("calls"), 0, "CPU work must not start the driver");
}

Test(handover, the_current_stream_is_ordered_and_held) {
    tspan_tensor *tensor = exported(being_filled(TSPAN_CUDA), NULL);
    cr_assert(stream_holds == 1 && fake_cuda_count("host waits") == 0);
    assert_filled(tensor, TSPAN_CUDA, current);
}

Test(handover, a_batch_holds_the_current_stream_once_until_its_last_tensor_goes) {
    tspan_tensor *sources[] = {being_filled(TSPAN_CUDA), being_filled(TSPAN_CUDA),
                               being_filled(TSPAN_CUDA)};
    void *objects[3];
    export_fails = true;
    ASSERT_FAILS(tspan_batch_export(mirror(), sources, 3, NULL, objects, NULL, &error),
                 TSPAN_REFUSED, "said no");
    cr_assert(tspan_collect(1) == 0 && stream_holds == 0);

    export_fails = false;
    ASSERT_OK(tspan_batch_export(mirror(), sources, 3, NULL, objects, NULL, &error));
    cr_assert_eq(stream_holds, 1);
    for (int i = 0; i < 3; i++) {
        cr_assert_eq(INFO(objects[i])->stream, stream_of(current));
        tspan_tensor_release(sources[i]);
    }
    tspan_bridge_release(mirror(), objects[0]);
    tspan_bridge_release(mirror(), objects[1]);
    cr_assert(tspan_collect(1) == 0 && stream_holds == 1);
    assert_filled(objects[2], TSPAN_CUDA, current);
}

Test(handover, a_named_stream_comes_before_the_current_one) {
    void *named = fake_cuda_stream_create(0);
    assert_filled(exported(being_filled(TSPAN_CUDA), REQUEST(.stream = stream_of(named))),
                  TSPAN_CUDA, named);
}

Test(handover, a_framework_with_no_streams_gets_a_host_wait) {
    table.streams = TSPAN_STREAMS_NONE;
    assert_filled(exported(being_filled(TSPAN_CUDA), NULL), TSPAN_CUDA, NULL);
}

Test(handover, a_stream_for_each_object_is_the_tensors_own) {
    table.streams = TSPAN_STREAMS_PER_OBJECT;
    assert_filled(exported(being_filled(TSPAN_CUDA), NULL), TSPAN_CUDA, producer);
    tspan_tensor *ready =
        exported(gpu_vector(memory, TSPAN_CUDA, 0, OWNER(.stream = TSPAN_STREAM_HOST)), NULL);
    cr_assert_eq(INFO(ready)->stream, TSPAN_STREAM_LEGACY);
    tspan_tensor_release(ready);
}

Test(handover, pinned_and_managed_memory_are_presented_as_cpu_and_cuda) {
    assert_filled(exported(being_filled(TSPAN_PINNED), NULL), TSPAN_CPU, NULL);
    assert_filled(exported(being_filled(TSPAN_PINNED), REQUEST(.device_type = TSPAN_PINNED)),
                  TSPAN_CPU, NULL);
    assert_filled(exported(being_filled(TSPAN_MANAGED), NULL), TSPAN_CUDA, current);
}

Test(handover, a_host_framework_takes_managed_memory_and_a_copy_of_cuda_memory) {
    table.devices = TSPAN_ON_CPU;
    assert_filled(exported(being_filled(TSPAN_MANAGED), NULL), TSPAN_CPU, NULL);
    assert_filled(exported(being_filled(TSPAN_CUDA), REQUEST(.copy = TSPAN_COPY_IF_NEEDED)),
                  TSPAN_CPU, NULL);
    assert_refused(gpu_vector(memory, TSPAN_CUDA, 0, NULL), NULL, "mirror needs it on cpu");
    assert_refused(host_vector(items, 3, 4, NULL), REQUEST(.device_type = TSPAN_CUDA),
                   "cannot hold a tensor on device cuda:0");
}

Test(handover, managed_memory_that_is_misaligned_for_the_framework_is_copied_to_the_gpu) {
    table.devices = TSPAN_ON_CUDA | TSPAN_ON_MANAGED;
    table.gpu_alignment = 16;
    char *managed = fake_cuda_alloc(0, TSPAN_MANAGED, GPU_BYTES + 1);
    tspan_tensor *copy = exported(gpu_vector(managed + 1, TSPAN_MANAGED, 0, NULL),
                                  REQUEST(.copy = TSPAN_COPY_IF_NEEDED));
    cr_assert_eq(INFO(copy)->device_type, TSPAN_CUDA);
    tspan_tensor_release(copy);
}

Test(handover, a_gpu_framework_takes_pinned_memory_and_a_copy_of_cpu_memory) {
    table.devices = TSPAN_ON_CUDA | TSPAN_ON_PINNED;
    memset(items, 7, sizeof items);
    assert_refused(host_vector(items, 3, 4, NULL), NULL, "mirror needs it on cuda");
    cr_assert_eq(fake_cuda_count("calls"), 0, "a refusal must not start the driver");
    assert_filled(exported(being_filled(TSPAN_PINNED), NULL), TSPAN_PINNED, current);
    assert_filled(exported(host_vector(items, 3, 4, NULL), REQUEST(.copy = TSPAN_COPY_IF_NEEDED)),
                  TSPAN_CUDA, current);
}

Test(handover, a_failed_export_takes_nothing_and_leaks_nothing) {
    export_fails = true;
    int keeper_calls = 0;
    assert_refused(being_filled(TSPAN_CUDA), NULL, "said no");
    for (int32_t copy = TSPAN_COPY_NEVER; copy <= TSPAN_COPY_ALWAYS; copy++) {
        assert_refused(being_filled(TSPAN_CUDA),
                       REQUEST(.copy = copy, .stream = stream_of(current),
                               .stream_context = &keeper_calls, .stream_release = count_call),
                       "said no");
    }
    cr_assert(tspan_collect(1) == 0 && stream_holds == 0 && keeper_calls == 0);
}

Test(handover, an_import_can_be_told_the_producers_stream) {
    fake_cuda_fill(0, producer, memory, 7, GPU_BYTES);
    tspan_tensor *object = gpu_vector(memory, TSPAN_CUDA, 0, NULL);
    tspan_tensor *tensor;
    ASSERT_OK(tspan_bridge_import(
        mirror(), object,
        REQUEST(.stream = stream_of(current), .producer_stream = stream_of(producer)), &tensor,
        &error));
    cr_assert_eq(INFO(object)->stream, TSPAN_STREAM_LEGACY, "a tensor is immutable");
    tspan_tensor_release(object);
    assert_filled(tensor, TSPAN_CUDA, current);
}

Test(handover, a_copy_keeps_its_sources_stream_only_if_that_can_be_kept_alive) {
    tspan_tensor *held = gpu_vector(memory, TSPAN_CUDA, 0,
                                    OWNER(.stream = stream_of(producer), .stream_context = producer,
                                          .stream_release = fake_cuda_stream_destroy));
    tspan_tensor *bare = gpu_vector(memory, TSPAN_CUDA, 0, OWNER(.stream = stream_of(current)));
    tspan_tensor *copies[2];
    ASSERT_OK(tspan_tensor_copy(held, NULL, &copies[0], &error));
    ASSERT_OK(tspan_tensor_copy(bare, NULL, &copies[1], &error));
    cr_assert_eq(INFO(copies[0])->stream, stream_of(producer));
    cr_assert_eq(INFO(copies[1])->stream, TSPAN_STREAM_LEGACY);
    tspan_tensor_release(held);
    tspan_tensor_release(bare);
    cr_assert_eq(tspan_collect(1), 0);
    fake_cuda_stream_destroy(current);
    tspan_tensor_release(copies[0]);
    tspan_tensor_release(copies[1]);
    cr_assert(tspan_collect(1) == 0 && fake_cuda_count("misuses") == 0);
}

Test(handover, empty_uses_the_frameworks_allocator_where_it_can) {
    tspan_tensor *tensor;
    ASSERT_OK(tspan_bridge_empty(mirror(), AXES(2, 3), 2, TSPAN_INT8, NULL, &tensor, &error));
    cr_assert(allocations == 1 && INFO(tensor)->nbytes == 6);
    tspan_tensor_release(tensor);
    ASSERT_OK(tspan_bridge_empty(mirror(), AXES(2), 1, TSPAN_INT8,
                                 REQUEST(.flags = TSPAN_NEED_SHARED), &tensor, &error));
    cr_assert_eq(allocations, 1);
    tspan_tensor_release(tensor);
    ASSERT_FAILS(tspan_bridge_empty(mirror(), AXES(2), 1, TSPAN_INT64, NULL, &tensor, &error),
                 TSPAN_REFUSED, "x64");
}

Test(handover, current_stream_of_a_gpu_and_of_the_cpu) {
    tspan_stream_info info = {.size = sizeof info};
    ASSERT_OK(tspan_bridge_current_stream(mirror(), 0, 0, &info, &error));
    cr_assert(info.stream == stream_of(current) && info.release == drop_hold);
    ASSERT_OK(tspan_bridge_current_stream(mirror(), TSPAN_CPU, 0, &info, &error));
    cr_assert(info.stream == TSPAN_STREAM_HOST && !info.release);
}

Test(handover, what_a_bridge_lacks_is_refused) {
    table = (tspan_bridge_table){
        .size = sizeof table, .version_major = TSPAN_VERSION_MAJOR, .name = "bare", .kind = "none"};
    tspan_stream_info info = {.size = sizeof info};
    tspan_tensor *tensor;
    assert_refused(host_vector(items, 3, 4, NULL), NULL, "cannot make tensors");
    ASSERT_FAILS(tspan_bridge_import(mirror(), items, NULL, &tensor, &error), TSPAN_REFUSED,
                 "cannot import");
    ASSERT_FAILS(tspan_bridge_current_stream(mirror(), TSPAN_CUDA, 0, &info, &error), TSPAN_REFUSED,
                 "no current CUDA stream");
    ASSERT_OK(tspan_bridge_current_stream(mirror(), 0, 0, &info, &error));
    cr_assert(info.device_type == TSPAN_CPU && info.stream == TSPAN_STREAM_HOST);
}
