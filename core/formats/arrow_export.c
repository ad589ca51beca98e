/* To an ArrowArray. A consumer may move a child out and release its parent, so each level owns
 * what it points to, and it is the level of the items that holds the tensor. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/arrow.h"
#include "handover/handover.h"

typedef struct item_data {
    const void *buffers[2];
    tspan_tensor *tensor;
    void (*release)(tspan_tensor *);
} item_data;

typedef struct list_data {
    const void *buffers[1];
    struct ArrowArray *children[1];
    struct ArrowArray items;
} list_data;

typedef struct list_type {
    struct ArrowSchema *children[1];
    struct ArrowSchema items;
    char format[32];
    char metadata[];
} list_type;

static void release_item_type(struct ArrowSchema *schema) {
    schema->release = NULL;
}

static void release_list_type(struct ArrowSchema *schema) {
    free(schema->private_data);
    schema->release = NULL;
}

static void release_item_data(struct ArrowArray *array) {
    const item_data data = *(item_data *)array->private_data;
    free(array->private_data);
    array->release = NULL;
    data.release(data.tensor);
}

static void release_list_data(struct ArrowArray *array) {
    list_data *data = array->private_data;
    array->release = NULL;
    if (data->items.release) {
        data->items.release(&data->items);
    }
    free(data);
}

static void describe_items(item_data *data, const char *format, struct ArrowSchema *schema,
                           struct ArrowArray *array) {
    const tspan_info *info = &data->tensor->info;
    data->buffers[0] = NULL;
    data->buffers[1] = info->data;
    /* With this name and flag, the type equals the one that Arrow itself would make. */
    *schema = (struct ArrowSchema){.format = format,
                                   .name = info->ndim > 1 ? "item" : "",
                                   .flags = ARROW_FLAG_NULLABLE,
                                   .release = release_item_type};
    *array = (struct ArrowArray){.length = info->count,
                                 .n_buffers = 2,
                                 .buffers = data->buffers,
                                 .release = release_item_data,
                                 .private_data = data};
}

/* Makes what `schema` and `array` hold the child of a list. */
static void wrap_in_list(list_type *type, list_data *data, const tspan_info *info, int64_t size,
                         struct ArrowSchema *schema, struct ArrowArray *array) {
    *type = (list_type){.children = {&type->items}, .items = *schema};
    *data = (list_data){.children = {&data->items}, .items = *array};
    snprintf(type->format, sizeof type->format, TSI_ARROW_LIST "%" PRId64, size);
    tsi_arrow_extension_write(info->shape + 1, info->ndim - 1, type->metadata);
    *schema = (struct ArrowSchema){.format = type->format,
                                   .name = "",
                                   .metadata = type->metadata,
                                   .flags = ARROW_FLAG_NULLABLE,
                                   .n_children = 1,
                                   .children = type->children,
                                   .release = release_list_type,
                                   .private_data = type};
    *array = (struct ArrowArray){.length = info->shape[0],
                                 .n_buffers = 1,
                                 .n_children = 1,
                                 .buffers = data->buffers,
                                 .children = data->children,
                                 .release = release_list_data,
                                 .private_data = data};
}

static int32_t count_row(const tspan_info *info, int64_t *size, tspan_error *error) {
    if (info->ndim == 0) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the tensor has no axis, and Arrow needs one for its rows; reshape it");
    }
    TSI_TRY(tsi_layout_nbytes(info->shape + 1, info->ndim - 1, TSPAN_UINT8, size, error));
    if (*size > INT32_MAX) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "a row has %" PRId64 " items, and Arrow's limit is %d; reshape the tensor",
                        *size, INT32_MAX);
    }
    return TSPAN_OK;
}

static int32_t add_needs(tspan_request *request, tspan_error *error) {
    request->flags |= TSPAN_NEED_ROW_MAJOR | TSPAN_NEED_ITEM_ALIGNED;
    request->flags &= ~TSPAN_KEEP_ENCODING;
    request->device_type = request->device_type ? request->device_type : TSPAN_CPU;
    if (request->stream != TSPAN_STREAM_UNORDERED) {
        request->stream = TSPAN_STREAM_HOST;
    }
    if (!tsi_is_host(request->device_type)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "an ArrowArray cannot be on device %s; name the CPU, or use DLPack",
                        TSI_DEVICE(request->device_type, request->device_id));
    }
    return TSPAN_OK;
}

int32_t tspan_tensor_to_arrow(tspan_tensor *source, const tspan_request *request,
                              struct ArrowSchema *schema, struct ArrowArray *array,
                              tspan_error *error) {
    if (!source || !schema || !array) {
        return tsi_fail_null(error, !source ? "source" : !schema ? "schema" : "array");
    }
    const tspan_info *info = &source->info;
    tsi_handover handover;
    const char *format;
    int64_t row_size;
    TSI_TRY(tsi_handover_begin(&handover, request, "Arrow", error));
    TSI_TRY(add_needs(&handover.request, error));
    TSI_TRY(tsi_arrow_format_of(info->dtype, &format, error));
    TSI_TRY(count_row(info, &row_size, error));

    const bool is_list = info->ndim > 1;
    item_data *items = malloc(sizeof *items);
    list_data *list = is_list ? malloc(sizeof *list) : NULL;
    list_type *type = is_list ? malloc(sizeof *type + TSI_ARROW_METADATA_SIZE(info->ndim)) : NULL;
    const int32_t status = !items || (is_list && (!list || !type))
                               ? tsi_fail_memory(error, "an Arrow array")
                               : tsi_handover_run(&handover, source, &items->tensor, error);
    tsi_handover_end(&handover, status);
    if (status != TSPAN_OK) {
        free(type);
        free(list);
        free(items);
        return status;
    }
    items->release = handover.request.flags & TSPAN_RELEASE_LATER ? tspan_tensor_release_later
                                                                  : tspan_tensor_release;
    describe_items(items, format, schema, array);
    if (is_list) {
        wrap_in_list(type, list, info, row_size, schema, array);
    }
    return TSPAN_OK;
}
