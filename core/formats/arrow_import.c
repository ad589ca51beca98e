/* From an ArrowArray: down through its lists to the items, narrowing the range at each level. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/arrow.h"
#include "tensor/release.h"

typedef struct descent {
    int64_t first; /* the slots of the current level that the tensor covers */
    int64_t count;
    int32_t ndim;
    int64_t shape[TSPAN_MAX_NDIM]; /* physical, so row-major */
    int64_t order[TSPAN_MAX_NDIM]; /* the physical axis behind each of the tensor's */
} descent;

static bool has_null(const uint8_t *validity, int64_t first, int64_t end) {
    while (first < end) {
        const bool is_whole_byte = first % 8 == 0 && end - first >= 8;
        const unsigned bits = is_whole_byte ? 0xFFU : 1U << first % 8;
        if ((validity[first / 8] & bits) != bits) {
            return true;
        }
        first += is_whole_byte ? 8 : 1;
    }
    return false;
}

static int32_t check_structure(const struct ArrowSchema *schema, const struct ArrowArray *array,
                               bool is_list, tspan_error *error) {
    if (schema->n_children != is_list || array->n_children != is_list ||
        (is_list && (!schema->children || !array->children))) {
        return tsi_fail(error, TSPAN_INVALID, "an Arrow %s",
                        is_list ? "list must have one child" : "number must have no children");
    }
    if (array->n_buffers != 2 - is_list || !array->buffers) {
        return tsi_fail(error, TSPAN_INVALID, "an Arrow %s",
                        is_list ? "fixed-size list must have one buffer"
                                : "number must have two buffers");
    }
    return TSPAN_OK;
}

/* Moves the range by the level's offset. A slice's parent may count nulls that lie outside it. */
static int32_t enter_level(const struct ArrowArray *array, descent *at, tspan_error *error) {
    if (array->offset < 0 || array->length < 0 || array->length > INT64_MAX - array->offset) {
        return tsi_fail(error, TSPAN_INVALID,
                        "an Arrow array has the `offset` %" PRId64 " and the `length` %" PRId64,
                        array->offset, array->length);
    }
    if (at->count > array->length || at->first > array->length - at->count) {
        return tsi_fail(error, TSPAN_INVALID,
                        "an Arrow list's child has the `length` %" PRId64 ", which is too short",
                        array->length);
    }
    at->first += array->offset;
    const uint8_t *validity = array->buffers[0];
    if (array->null_count != 0 &&
        (validity ? has_null(validity, at->first, at->first + at->count) : array->null_count > 0)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the Arrow array has nulls, which a tensor cannot represent; fill or drop "
                        "them first");
    }
    return TSPAN_OK;
}

static int32_t read_list_size(const char *format, int64_t *size, tspan_error *error) {
    const char *next = format + strlen(TSI_ARROW_LIST);
    if (!tsi_arrow_number_read(&next, next + strlen(next), INT32_MAX, size) || *next != '\0') {
        return tsi_fail(error, TSPAN_INVALID, "`schema.format` is \"%.32s\", which has no size",
                        format);
    }
    return TSPAN_OK;
}

/* Adds the axes of one list, and turns the range into that of its child. */
static int32_t add_axes(descent *at, const tsi_arrow_cell *cell, int64_t size, tspan_error *error) {
    if (at->ndim + cell->ndim > TSPAN_MAX_NDIM) {
        return tsi_fail(error, TSPAN_REFUSED, "the Arrow array has more than %d axes; flatten it",
                        TSPAN_MAX_NDIM);
    }
    int64_t items;
    TSI_TRY(tsi_layout_nbytes(cell->shape, cell->ndim, TSPAN_UINT8, &items, error));
    if (items != size) {
        return tsi_fail(error, TSPAN_INVALID,
                        "an Arrow tensor's shape has %" PRId64 " items, and its list has %" PRId64,
                        items, size);
    }
    if (__builtin_mul_overflow(at->first, size, &at->first) ||
        __builtin_mul_overflow(at->count, size, &at->count)) {
        return tsi_fail(error, TSPAN_INVALID, "an Arrow list's item count overflows 63 bits");
    }
    for (int32_t axis = 0; axis < cell->ndim; axis++) {
        at->shape[at->ndim + axis] = cell->shape[axis];
        at->order[at->ndim + axis] = at->ndim + cell->permutation[axis];
    }
    at->ndim += cell->ndim;
    return TSPAN_OK;
}

/* Goes down one level. `dtype` is left as 0 unless that is the last. */
static int32_t descend(const struct ArrowSchema *schema, const struct ArrowArray *array,
                       descent *at, tspan_dtype *dtype, tspan_error *error) {
    if (!schema || !array || !schema->release || !array->release || !schema->format) {
        return tsi_fail(error, TSPAN_INVALID,
                        "an Arrow schema or array is missing, or has been released or moved");
    }
    if (schema->dictionary || array->dictionary) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "the Arrow array holds indices into a dictionary; decode it first");
    }
    bool is_tensor;
    tsi_arrow_cell cell;
    TSI_TRY(tsi_arrow_extension_read(schema->metadata, &is_tensor, &cell, error));
    const bool is_list = strncmp(schema->format, TSI_ARROW_LIST, strlen(TSI_ARROW_LIST)) == 0;
    if (is_tensor && !is_list) {
        return tsi_fail(error, TSPAN_INVALID, "an Arrow tensor must be a fixed-size list");
    }
    int64_t size = 0;
    TSI_TRY(is_list ? read_list_size(schema->format, &size, error)
                    : tsi_arrow_dtype_of(schema->format, dtype, error));
    TSI_TRY(check_structure(schema, array, is_list, error));
    TSI_TRY(enter_level(array, at, error));
    if (!is_tensor) {
        cell.ndim = 1;
        cell.shape[0] = size;
        cell.permutation[0] = 0;
    }
    return is_list ? add_axes(at, &cell, size, error) : TSPAN_OK;
}

static int32_t create(const descent *at, const void *items, tspan_dtype dtype,
                      const tspan_owner *owner, tspan_tensor **tensor, tspan_error *error) {
    int64_t nbytes;
    TSI_TRY(tsi_layout_nbytes(at->shape, at->ndim, dtype, &nbytes, error));
    int64_t step = tspan_dtype_size(dtype);
    uintptr_t address = 0;
    if (items && (__builtin_mul_overflow(at->first, step, &address) ||
                  __builtin_add_overflow(address, (uintptr_t)items, &address))) {
        return tsi_fail(error, TSPAN_INVALID, "`offset` takes the items past the address space");
    }
    int64_t steps[TSPAN_MAX_NDIM];
    for (int32_t axis = at->ndim - 1; axis >= 0; axis--) {
        steps[axis] = step;
        step *= at->shape[axis] > 0 ? at->shape[axis] : 1;
    }
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t strides[TSPAN_MAX_NDIM];
    for (int32_t axis = 0; axis < at->ndim; axis++) {
        shape[axis] = at->shape[at->order[axis]];
        strides[axis] = steps[at->order[axis]];
    }
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = at->ndim,
                                 .data = (void *)address,
                                 .shape = shape,
                                 .strides = strides,
                                 .dtype = dtype};
    return tsi_tensor_create(&buffer, 1, owner, tensor, error);
}

static int32_t import(const struct ArrowSchema *schema, const struct ArrowArray *array,
                      const tspan_owner *owner, tspan_tensor **tensor, tspan_error *error) {
    descent at;
    at.first = 0;
    at.count = at.shape[0] = array->length;
    at.ndim = 1;
    at.order[0] = 0;
    /* A tensor with the shape [] adds no axis, so the limit on axes does not end a cycle. */
    for (int32_t level = 0; level < TSPAN_MAX_NDIM; level++) {
        tspan_dtype dtype = 0;
        TSI_TRY(descend(schema, array, &at, &dtype, error));
        if (dtype) {
            return create(&at, array->buffers[1], dtype, owner, tensor, error);
        }
        schema = schema->children[0];
        array = array->children[0];
    }
    return tsi_fail(error, TSPAN_REFUSED, "the Arrow array has more than %d levels; flatten it",
                    TSPAN_MAX_NDIM);
}

static void release_moved(void *context) {
    struct ArrowArray *moved = context;
    moved->release(moved);
    free(moved);
}

int32_t tspan_tensor_from_arrow(const struct ArrowSchema *schema, struct ArrowArray *array,
                                const tspan_owner *owner, tspan_tensor **tensor,
                                tspan_error *error) {
    if (!schema || !array || !tensor) {
        return tsi_fail_null(error, !schema ? "schema" : !array ? "array" : "tensor");
    }
    struct ArrowArray *moved = malloc(sizeof *moved);
    if (!moved) {
        return tsi_fail_memory(error, "an Arrow array");
    }
    const int32_t status = import(schema, array, owner, tensor, error);
    if (status != TSPAN_OK) {
        free(moved);
        return status;
    }
    *moved = *array;
    array->release = NULL;
    (*tensor)->info.flags |= TSPAN_READONLY;
    (*tensor)->managed = (tsi_deleter){moved, release_moved};
    tsi_collect_some();
    return TSPAN_OK;
}
