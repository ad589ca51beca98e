/* A bridge as one was written for 1.0. Its objects are tensors with a label. */
#include <stdlib.h>

#include "tensorspan_bridge.h"

typedef struct labelled {
    int32_t label;
    tspan_tensor *tensor;
} labelled;

enum { LABEL = 100 };

static const tspan_core *core;

static int32_t recognise(void *object) {
    return ((labelled *)object)->label == LABEL;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    return core->tensor_require(((labelled *)object)->tensor, NULL, tensor, error);
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    labelled *made = malloc(sizeof *made);
    if (!made) {
        *error = (tspan_error){TSPAN_NO_MEMORY, 0, "out of memory"};
        return TSPAN_NO_MEMORY;
    }
    *made = (labelled){LABEL, core->tensor_retain(tensor)};
    *object = made;
    return TSPAN_OK;
}

static void release_object(void *object) {
    core->tensor_release(((labelled *)object)->tensor);
    free(object);
}

static int32_t current_stream(tspan_stream_info *info, tspan_error *error) {
    (void)error;
    info->device_type = TSPAN_CUDA;
    info->device_id = 0;
    info->stream = core->stream_from_cuda(NULL);
    return TSPAN_OK;
}

static int64_t count_bytes(tspan_tensor *tensor) {
    const tspan_info *info = core->tensor_info(tensor);
    return info->count * core->dtype_size(info->dtype);
}

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **out,
                           tspan_error *error) {
    static const tspan_dtype dtypes[] = {TSPAN_INT32, 0};
    static const tspan_function functions[] = {
        {"count_bytes", "i64(tensor)", "A tensor's bytes.", (void (*)(void))count_bytes}};
    static const tspan_bridge_table table = {.size = sizeof table,
                                             .version_major = TSPAN_VERSION_MAJOR,
                                             .name = "frozen",
                                             .kind = "labelled",
                                             .streams = TSPAN_STREAMS_CURRENT,
                                             .devices = TSPAN_ON_CPU | TSPAN_ON_CUDA,
                                             .needs = TSPAN_NEED_ROW_MAJOR,
                                             .function_count = 1,
                                             .dtypes = dtypes,
                                             .functions = functions,
                                             .recognise = recognise,
                                             .import_object = import_object,
                                             .export_tensor = export_tensor,
                                             .release_object = release_object,
                                             .current_stream = current_stream};
    (void)error;
    core = given;
    *out = &table;
    return TSPAN_OK;
}
