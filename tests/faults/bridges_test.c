/* Loading and using bridges under every fault. The bridge's objects are tensors. */
#include <stdlib.h>

#include "sweep.h"
#include "tensorspan_batch.h"

static tspan_stream current;

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    return tspan_tensor_require(object, NULL, tensor, error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    return tspan_tensor_require(tensor, NULL, (tspan_tensor **)object, error);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    return tspan_tensor_empty(info->shape, info->ndim, info->dtype,
                              REQUEST(.device_type = info->device_type, .stream = current),
                              (tspan_tensor **)object, error);
}

static void release_object(void *object) {
    tspan_tensor_release(object);
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    (void)error;
    info->device_type = TSPAN_CUDA;
    info->device_id = 0;
    info->stream = current;
    info->release = end_loan;
    return start_loan(TSPAN_OK);
}

static int32_t entry(const tspan_core *core, const tspan_bridge_table **out, tspan_error *error) {
    static const tspan_bridge_table table = {.size = sizeof table,
                                             .version_major = TSPAN_VERSION_MAJOR,
                                             .name = "mirror",
                                             .kind = "tspan_tensor",
                                             .streams = TSPAN_STREAMS_CURRENT,
                                             .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
                                             .import_object = import_object,
                                             .export_tensor = export_tensor,
                                             .allocate = allocate,
                                             .release_object = release_object,
                                             .current_stream = current_stream};
    (void)core;
    (void)error;
    *out = &table;
    return TSPAN_OK;
}

static int32_t hand_over(scene *made, tspan_error *error) {
    tspan_tensor **tensors = made->tensors;
    tspan_bridge *bridge;
    current = made->streams[1];
    TRY(tspan_bridge_register(entry, &bridge, error));
    TRY(make_sample(made, 4, 0, &tensors[0], error));
    TRY(tspan_bridge_export(bridge, tensors[0], NULL, (void **)&tensors[1], error));
    TRY(start_loan(tspan_bridge_import(
        bridge, tensors[1],
        REQUEST(.copy = TSPAN_COPY_ALWAYS, .stream = made->streams[0], .stream_release = end_loan),
        &tensors[2], error)));
    TRY(tspan_bridge_empty(bridge, AXES(2), 1, TSPAN_UINT8,
                           REQUEST(.device_type = made->device_type), &tensors[3], error));
    tspan_stream_info stream = {.size = sizeof stream};
    TRY(tspan_bridge_current_stream(bridge, TSPAN_CUDA, 0, &stream, error));
    stream.release(stream.context);
    return check_sample(tensors[2], error);
}

Test(faults, hand_overs) {
    ASSERT_SURVIVES(hand_over, TSPAN_CPU);
    ASSERT_SURVIVES(hand_over, TSPAN_CUDA);
}

static int32_t find_by_object(scene *made, tspan_error *error) {
    (void)made;
    tspan_bridge *found;
    tspan_bridge *opened;
    TRY(tspan_bridge_find("string", "good", &found, error));
    TRY(tspan_bridge_open("good", &opened, error));
    EXPECT(found == opened);
    return TSPAN_OK;
}

static int32_t report(scene *made, tspan_error *error) {
    (void)made;
    int64_t length;
    TRY(tspan_report(TSPAN_REPORT_JSON, NULL, 0, &length, error));
    EXPECT(length > 0);
    return TSPAN_OK;
}

Test(faults, loading) {
    setenv("TENSORSPAN_BRIDGE_PATH", PLUGIN_DIR, 1);
    ASSERT_SURVIVES(find_by_object, TSPAN_CPU);
    ASSERT_SURVIVES(report, TSPAN_CPU);
}

static int32_t hand_over_batch(scene *made, tspan_error *error) {
    tspan_tensor **tensors = made->tensors;
    tspan_bridge *bridge;
    current = made->streams[1];
    TRY(tspan_bridge_register(entry, &bridge, error));
    TRY(make_sample(made, 4, 0, &tensors[0], error));
    TRY(make_sample(made, 2, 0, &tensors[1], error));
    tspan_tensor *sources[] = {tensors[0], tensors[1], tensors[0]};
    int64_t first[3];
    TRY(tspan_batch_find_ties(sources, 3, first, error));
    EXPECT(first[1] == 1 && first[2] == 0);
    void *objects[3];
    TRY(tspan_batch_export(bridge, sources, 3, REQUEST(.copy = TSPAN_COPY_ALWAYS), objects, NULL,
                           error));
    memcpy((void *)&tensors[2], (void *)objects, sizeof objects);
    TRY(start_loan(tspan_batch_require(
        &tensors[2], 3, REQUEST(.stream = made->streams[0], .stream_release = end_loan),
        &tensors[5], NULL, error)));
    TRY(check_sample(tensors[6], error));
    return check_sample(tensors[7], error);
}

Test(faults, batch_hand_overs) {
    ASSERT_SURVIVES(hand_over_batch, TSPAN_CPU);
    ASSERT_SURVIVES(hand_over_batch, TSPAN_CUDA);
}
