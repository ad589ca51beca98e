/* A bridge as one was written for 1.1. Its objects are tensors, which count the writes to them. */
#include <stddef.h>

#include "tensorspan_bridge.h"

static const tspan_core *core;
static int64_t writes;

static void release_object(void *object) {
    core->tensor_release(object);
}

static void count_write(void *object) {
    (void)object;
    writes++;
}

static int32_t import_object(void *object, const tspan_request *request, tspan_tensor **tensor,
                             tspan_error *error) {
    (void)request;
    const tspan_info *info = core->tensor_info(object);
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .data = info->data,
                                 .ndim = info->ndim,
                                 .shape = info->shape,
                                 .strides = info->strides,
                                 .dtype = info->dtype};
    const tspan_owner owner = {
        .size = sizeof owner, .context = object, .release = release_object, .written = count_write};
    const int32_t status = core->tensor_from_buffer(&buffer, &owner, tensor, error);
    if (status == TSPAN_OK) {
        core->tensor_retain(object);
    }
    return status;
}

static int32_t check_sharing(const tspan_info *info, tspan_error *error) {
    if (info->ndim == 0 || info->strides[0] != 0) {
        return TSPAN_OK;
    }
    *error = (tspan_error){TSPAN_REFUSED, 0, "its rows are all one"};
    return TSPAN_REFUSED;
}

static int32_t export_tensor(tspan_tensor *tensor, void **object, tspan_error *error) {
    return core->tensor_with_lod(tensor, NULL, 0, NULL, 0, (tspan_tensor **)object, error);
}

static int32_t allocate(const tspan_info *info, void **object, tspan_error *error) {
    const tspan_request request = {.size = sizeof request,
                                   .flags = info->strides ? TSPAN_NEED_COLUMN_MAJOR : 0};
    return core->tensor_empty(info->shape, info->ndim, info->dtype, &request,
                              (tspan_tensor **)object, error);
}

static int64_t count_writes(void) {
    return writes;
}

int32_t tspan_bridge_entry(const tspan_core *given, const tspan_bridge_table **out,
                           tspan_error *error) {
    static const tspan_function functions[] = {
        {"count_writes", "i64()", "The writes so far.", (void (*)(void))count_writes}};
    static const tspan_bridge_table table = {.size = sizeof table,
                                             .version_major = TSPAN_VERSION_MAJOR,
                                             .name = "frozen",
                                             .kind = "tspan_tensor",
                                             .devices = TSPAN_ON_CPU,
                                             .function_count = 1,
                                             .functions = functions,
                                             .import_object = import_object,
                                             .export_tensor = export_tensor,
                                             .allocate = allocate,
                                             .release_object = release_object,
                                             .allocate_devices = TSPAN_ON_CPU,
                                             .check_sharing = check_sharing};
    if (given->size < sizeof *given) {
        *error = (tspan_error){TSPAN_NOT_FOUND, 0, "this bridge needs tensorspan 1.1"};
        return TSPAN_NOT_FOUND;
    }
    core = given;
    *out = &table;
    return TSPAN_OK;
}
