/* A framework's own allocator, behind the core's interface. */
#include "bridge/bridge.h"

static bool allocates_on(const tspan_bridge_table *table, int32_t device_type) {
    const uint32_t devices =
        table->allocate_devices ? table->allocate_devices : TSPAN_ON_CPU | TSPAN_ON_CUDA;
    return (devices >> device_type) & 1;
}

/* Imports the new object, and refuses memory that will not do: it may be less aligned than asked.
 */
static int32_t import_new(const tsi_framework_allocator *self, void *object,
                          const tsi_allocation *wanted, tspan_tensor **tensor, tspan_error *error) {
    const uint32_t order = wanted->layout.strides ? TSPAN_NEED_COLUMN_MAJOR : TSPAN_NEED_ROW_MAJOR;
    const tspan_request needs = {.size = sizeof needs,
                                 .flags = TSPAN_NEED_WRITABLE | TSPAN_NEED_ITEM_ALIGNED | order,
                                 .alignment = self->alignment,
                                 .device_type = wanted->layout.device_type,
                                 .device_id = wanted->layout.device_id};
    static const tspan_request as_it_is = {.size = sizeof as_it_is};
    tspan_tensor *imported;
    TSI_TRY(self->table->import_object(object, &as_it_is, &imported, error));
    if (imported->info.dtype != wanted->layout.dtype ||
        tsi_check_sharing(imported, &needs, self->table->name, NULL) != TSPAN_OK) {
        tspan_tensor_release(imported);
        return TSPAN_REFUSED;
    }
    if (imported->info.device_type == TSPAN_CPU) {
        tsi_advise_huge_pages(imported->info.data, wanted->nbytes);
    } else if (imported->info.device_type == TSPAN_PINNED && tsi_tensor_is_unique(imported)) {
        tsi_tensor_rebind(imported, TSPAN_STREAM_HOST); /* nothing is pending on new host memory */
    }
    if (tsi_tensor_is_unique(imported)) {
        imported->written = NULL; /* autograd has yet to see it */
    }
    *tensor = imported;
    return TSPAN_OK;
}

static int32_t allocate_in_framework(tsi_framework_allocator *self, const tsi_allocation *wanted,
                                     tspan_tensor **tensor, tspan_error *error) {
    const tspan_buffer *layout = &wanted->layout;
    if (!allocates_on(self->table, layout->device_type)) {
        return TSPAN_REFUSED;
    }
    const int64_t item_size = tspan_dtype_size(layout->dtype);
    tspan_info info = {.size = sizeof info,
                       .shape = layout->shape,
                       .strides = layout->strides,
                       .ndim = layout->ndim,
                       .dtype = layout->dtype,
                       .device_type = layout->device_type,
                       .device_id = layout->device_id,
                       .item_size = item_size,
                       .count = wanted->nbytes / item_size,
                       .nbytes = wanted->nbytes};
    if (self->source) {
        info.lod_levels = self->source->lod_levels;
        info.lod_sizes = self->source->lod_sizes;
        info.lod_offsets = self->source->lod_offsets;
    }
    void *object;
    TSI_TRY(self->table->allocate(&info, &object, error));
    const int32_t status = import_new(self, object, wanted, tensor, error);
    if (status == TSPAN_OK) {
        self->object = object;
    } else {
        self->table->release_object(object);
    }
    return status;
}

static int32_t allocate(tsi_allocator *self, const tsi_allocation *wanted, tspan_tensor **tensor,
                        tspan_error *error) {
    const int32_t status =
        allocate_in_framework((tsi_framework_allocator *)self, wanted, tensor, error);
    return status == TSPAN_REFUSED || status == TSPAN_NOT_A_TENSOR
               ? tsi_private_allocator.allocate(&tsi_private_allocator, wanted, tensor, error)
               : status;
}

void tsi_framework_allocator_init(tsi_framework_allocator *self, const tspan_bridge_table *table,
                                  tsi_handover *handover, const tspan_tensor *source,
                                  bool is_wanted) {
    *self = (tsi_framework_allocator){
        {allocate}, table, source ? &source->info : NULL, handover->request.alignment, NULL};
    if (is_wanted && table->allocate && !(handover->request.flags & TSPAN_NEED_SHARED)) {
        handover->allocator = &self->base;
    }
}

void tsi_framework_allocator_close(tsi_framework_allocator *self, tsi_handover *handover) {
    handover->allocator = NULL;
    if (self->object) {
        self->table->release_object(self->object);
    }
}

int32_t tspan_bridge_empty(tspan_bridge *bridge, const int64_t *shape, int32_t ndim,
                           tspan_dtype dtype, const tspan_request *request, tspan_tensor **tensor,
                           tspan_error *error) {
    if (!bridge || !tensor) {
        return tsi_fail_null(error, bridge ? "tensor" : "bridge");
    }
    TSI_ENSURE_ERROR(error);
    tsi_handover handover;
    tspan_info info = {.size = sizeof info, .shape = shape, .ndim = ndim, .dtype = dtype};
    TSI_TRY(tsi_handover_begin(&handover, request, "the consumer", error));
    TSI_TRY(tsi_layout_nbytes(shape, ndim, dtype, &info.nbytes, error));
    info.item_size = tspan_dtype_size(dtype);
    info.count = info.nbytes / info.item_size;
    TSI_TRY(tsi_bridge_choose_device(&bridge->table, NULL, &handover.request, error));
    TSI_TRY(tsi_bridge_check_accepted(&bridge->table, &handover.request, &info, error));

    tsi_framework_allocator allocator;
    tsi_framework_allocator_init(&allocator, &bridge->table, &handover, NULL, true);
    const int32_t status = tsi_handover_empty(&handover, shape, ndim, dtype, tensor, error);
    tsi_framework_allocator_close(&allocator, &handover);
    return tsi_handover_end(&handover, status);
}
