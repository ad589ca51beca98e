/* Conversions, streams and copies under every fault. */
#include <dlpack/dlpack.h>

#include "sweep.h"
#include "tensorspan_arrow.h"
#include "tensorspan_batch.h"

#define LOAN_ON(on) OWNER(.release = end_loan, .stream = (on))

static int32_t through_dlpack(scene *made, tspan_error *error) {
    tspan_tensor **tensors = made->tensors;
    TRY(make_sample(made, 4, 0, &tensors[0], error));
    DLManagedTensorVersioned *managed;
    TRY(start_loan(tspan_tensor_to_dlpack(
        tensors[0], REQUEST(.stream = made->streams[1], .stream_release = end_loan), &managed,
        error)));
    int32_t status =
        tspan_tensor_from_dlpack(managed, LOAN_ON(made->streams[1]), &tensors[1], error);
    if (start_loan(status) != TSPAN_OK) {
        managed->deleter(managed);
        return status;
    }
    DLManagedTensor *legacy;
    TRY(tspan_tensor_to_dlpack_legacy(tensors[0], NULL, &legacy, error));
    status = tspan_tensor_from_dlpack_legacy(legacy, LOAN_ON(made->streams[0]), &tensors[2], error);
    if (start_loan(status) != TSPAN_OK) {
        legacy->deleter(legacy);
        return status;
    }
    TRY(check_sample(tensors[1], error));
    return check_sample(tensors[2], error);
}

Test(faults, dlpack) {
    ASSERT_SURVIVES(through_dlpack, TSPAN_CPU);
    ASSERT_SURVIVES(through_dlpack, TSPAN_CUDA);
}

static int32_t through_cai(scene *made, tspan_error *error) {
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    tspan_cai cai = {.size = sizeof cai};
    TRY(tspan_tensor_to_cai(made->tensors[0], 2, &cai, error));
    TRY(start_loan(
        tspan_tensor_from_cai(&cai, OWNER(.stream = made->streams[1], .stream_release = end_loan),
                              &made->tensors[1], error)));
    int32_t device_type;
    int32_t device_id;
    TRY(tspan_device_of(cai.data, &device_type, &device_id, error));
    EXPECT(device_type == made->device_type);
    return check_sample(made->tensors[1], error);
}

Test(faults, cai) {
    ASSERT_SURVIVES(through_cai, TSPAN_CUDA);
    ASSERT_SURVIVES(through_cai, TSPAN_PINNED);
}

static int32_t through_arrow(scene *made, tspan_error *error) {
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    struct ArrowSchema schema;
    struct ArrowArray array;
    TRY(tspan_tensor_to_arrow(made->tensors[0], REQUEST(.copy = TSPAN_COPY_IF_NEEDED), &schema,
                              &array, error));
    const int32_t status =
        tspan_tensor_from_arrow(&schema, &array, LOAN_ON(0), &made->tensors[1], error);
    schema.release(&schema);
    if (start_loan(status) != TSPAN_OK) {
        array.release(&array);
        return status;
    }
    return check_sample(made->tensors[1], error);
}

Test(faults, arrow) {
    ASSERT_SURVIVES(through_arrow, TSPAN_CPU);
    ASSERT_SURVIVES(through_arrow, TSPAN_CUDA);
}

static int32_t between_streams(scene *made, tspan_error *error) {
    const tspan_stream *streams = made->streams;
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    TRY(start_loan(tspan_tensor_require(made->tensors[0],
                                        REQUEST(.stream = streams[1], .stream_release = end_loan),
                                        &made->tensors[1], error)));
    TRY(start_loan(tspan_tensor_record_stream(
        made->tensors[1], REQUEST(.stream = streams[2], .stream_release = end_loan), error)));
    TRY(tspan_tensor_close(made->tensors[1], error));
    made->tensors[1] = NULL;
    TRY(tspan_stream_wait(1, streams[2], 0, streams[0], error));
    TRY(tspan_stream_synchronize(1, streams[2], error));
    int32_t idle;
    TRY(tspan_stream_query(1, streams[2], &idle, error));
    EXPECT(idle);
    return TSPAN_OK;
}

Test(faults, streams) {
    ASSERT_SURVIVES(between_streams, TSPAN_CUDA);
}

/* Into a column-major destination, so that kernels and staging take part. */
static int32_t copy_to(scene *made, int32_t device_type, int32_t gpu, int64_t rows,
                       tspan_error *error) {
    tspan_tensor **tensors = made->tensors;
    TRY(make_sample(made, rows, 0, &tensors[0], error));
    const int64_t *shape = INFO(tensors[0])->shape;
    TRY(tspan_tensor_empty(
        shape, 2, TSPAN_UINT8,
        REQUEST(.device_type = device_type, .device_id = gpu, .stream = made->streams[1 + gpu]),
        &tensors[1], error));
    TRY(start_loan(tspan_tensor_from_buffer(
        BUFFER(.data = INFO(tensors[1])->data, .ndim = 2, .shape = shape, .strides = AXES(1, rows),
               .dtype = TSPAN_UINT8, .device_type = device_type, .device_id = gpu),
        LOAN_ON(made->streams[1 + gpu]), &tensors[2], error)));
    TRY(tspan_tensor_copy_into(tensors[0], tensors[2], 0, error));
    return check_sample(tensors[2], error);
}

static int32_t copy_to_cpu(scene *made, tspan_error *error) {
    return copy_to(made, TSPAN_CPU, 0, 32, error);
}

static int32_t copy_to_pinned(scene *made, tspan_error *error) {
    return copy_to(made, TSPAN_PINNED, 0, 32, error);
}

static int32_t copy_to_gpu(scene *made, tspan_error *error) {
    return copy_to(made, TSPAN_CUDA, 0, 32, error);
}

static int32_t copy_to_other_gpu(scene *made, tspan_error *error) {
    return copy_to(made, TSPAN_CUDA, 1, 32, error);
}

static void sweep_copies_from(int32_t device_type) {
    ASSERT_SURVIVES(copy_to_cpu, device_type);
    ASSERT_SURVIVES(copy_to_pinned, device_type);
    ASSERT_SURVIVES(copy_to_gpu, device_type);
}

Test(faults, copies_from_the_cpu) {
    sweep_copies_from(TSPAN_CPU);
}

Test(faults, copies_from_pinned_memory) {
    sweep_copies_from(TSPAN_PINNED);
}

Test(faults, copies_from_a_gpu) {
    sweep_copies_from(TSPAN_CUDA);
    ASSERT_SURVIVES(copy_to_other_gpu, TSPAN_CUDA);
}

static int32_t copy_in_a_capture(scene *made, tspan_error *error) {
    TRY(make_sample(made, 4, 0, &made->tensors[0], error));
    void *stream = (void *)made->streams[0];
    void *graph = fake_cuda_capture_begin(stream);
    int32_t status = tspan_tensor_copy(made->tensors[0], REQUEST(.stream = made->streams[0]),
                                       &made->tensors[1], error);
    if (fake_cuda_capture_end(stream) && status == TSPAN_OK) {
        EXPECT(fake_cuda_graph_launch(graph, stream));
        status = check_sample(made->tensors[1], error);
    }
    fake_cuda_graph_destroy(graph);
    return status;
}

Test(faults, captured_copies) {
    ASSERT_SURVIVES(copy_in_a_capture, TSPAN_CUDA);
}

static int32_t copy_on_threads(scene *made, tspan_error *error) {
    TRY(make_sample(made, 1 << 17, 0, &made->tensors[0], error));
    return check_sample(made->tensors[0], error);
}

Test(faults, large_copies) {
    ASSERT_SURVIVES(copy_on_threads, TSPAN_CPU);
}

static int32_t copy_onto_itself(scene *made, tspan_error *error) {
    tspan_tensor **tensors = made->tensors;
    TRY(make_sample(made, 4, 0, &tensors[0], error));
    const tspan_info *info = INFO(tensors[0]);
    TRY(tspan_tensor_from_buffer(BUFFER(.data = (char *)info->data + info->nbytes - 1, .ndim = 2,
                                        .shape = info->shape, .strides = AXES(-info->shape[1], -1),
                                        .dtype = TSPAN_UINT8, .device_type = info->device_type),
                                 OWNER(.stream = info->stream), &tensors[1], error));
    TRY(tspan_batch_copy_into(tensors, 1, tensors + 1, 1, 0, 0, NULL, error));
    return check_sample(tensors[1], error);
}

Test(faults, overlapping_copies) {
    ASSERT_SURVIVES(copy_onto_itself, TSPAN_CPU);
    ASSERT_SURVIVES(copy_onto_itself, TSPAN_CUDA);
}
