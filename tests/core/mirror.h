/* A bridge whose framework is tensorspan itself: its objects are tensors, so a test can see just
 * what the bridge was given. A test changes `table` before it first calls `mirror`. */
#ifndef TESTS_CORE_MIRROR_H
#define TESTS_CORE_MIRROR_H

#include <stdbool.h>

#include "support/support.h"
#include "tensorspan_bridge.h"

static char *memory;
static void *producer;
static void *current;
static int stream_holds;
static int allocations;
static void *allocated; /* the newest object from `allocate`, not held */
static bool export_fails;
static const void *refused_address;
static tspan_bridge_table table;

static int32_t refuse(tspan_error *error, const char *message) {
    *error = (tspan_error){.status = TSPAN_REFUSED};
    memcpy(error->message, message, strlen(message));
    return TSPAN_REFUSED;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    cr_assert(request && error);
    *tensor = tspan_tensor_retain(object);
    return TSPAN_OK;
}

static int32_t check(const tspan_info *info, tspan_error *error) {
    return info->dtype == TSPAN_INT64 ? refuse(error, "x64 is off") : TSPAN_OK;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    if (export_fails || (refused_address && INFO(tensor)->data == refused_address)) {
        return refuse(error, "the framework said no");
    }
    *object = tspan_tensor_retain(tensor);
    return TSPAN_OK;
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    allocations++;
    const int32_t status =
        tspan_tensor_empty(info->shape, info->ndim, info->dtype,
                           REQUEST(.device_type = info->device_type, .stream = stream_of(current)),
                           (tspan_tensor **)object, error);
    allocated = status == TSPAN_OK ? *object : NULL;
    return status;
}

static void release_object(void *object) {
    tspan_tensor_release(object);
}

static void drop_hold(void *unused) {
    (void)unused;
    stream_holds--;
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    (void)error;
    stream_holds++;
    info->device_type = TSPAN_CUDA;
    info->device_id = 0;
    info->stream = stream_of(current);
    info->release = drop_hold;
    return TSPAN_OK;
}

static int32_t entry(const tspan_core *core, const tspan_bridge_table **out, tspan_error *error) {
    (void)core;
    (void)error;
    *out = &table;
    return TSPAN_OK;
}

static void set_up(void) {
    memory = fake_cuda_alloc(0, TSPAN_CUDA, (int64_t)2 * GPU_BYTES);
    producer = fake_cuda_stream_create(0);
    current = fake_cuda_stream_create(0);
    table = (tspan_bridge_table){.size = sizeof table,
                                 .version_major = TSPAN_VERSION_MAJOR,
                                 .name = "mirror",
                                 .kind = "tspan_tensor",
                                 .streams = TSPAN_STREAMS_CURRENT,
                                 .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
                                 .import_object = import_object,
                                 .check = check,
                                 .export_tensor = export_tensor,
                                 .allocate = allocate,
                                 .release_object = release_object,
                                 .current_stream = current_stream};
}

static tspan_bridge *mirror(void) {
    tspan_bridge *bridge = NULL;
    ASSERT_OK(tspan_bridge_register(entry, &bridge, &error));
    return bridge;
}

/* These two take `source`. */
static tspan_tensor *exported(tspan_tensor *source, const tspan_request *request) {
    void *object = NULL;
    ASSERT_OK(tspan_bridge_export(mirror(), source, request, &object, &error));
    tspan_tensor_release(source);
    return object;
}

static void assert_refused(tspan_tensor *source, const tspan_request *request, const char *words) {
    void *object;
    ASSERT_FAILS(tspan_bridge_export(mirror(), source, request, &object, &error), TSPAN_REFUSED,
                 words);
    tspan_tensor_release(source);
}

static tspan_tensor *being_filled(int32_t device_type) {
    char *data = device_type == TSPAN_CUDA ? memory : fake_cuda_alloc(0, device_type, GPU_BYTES);
    fake_cuda_fill(0, producer, data, 7, GPU_BYTES);
    return gpu_vector(data, device_type, 0, OWNER(.stream = stream_of(producer)));
}

#endif
